"""Decoders turn encoded files into images."""

from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from rocal import _native
from rocal._dtypes import FLOAT_DTYPES, Array
from rocal.backends.tasks import DecodeSpec
from rocal.errors import ArgumentError, DataError
from rocal.graph.actions import Decode, Transform
from rocal.graph.arguments import edge_of, flag, integer
from rocal.graph.declare import op, sharing
from rocal.graph.headers import readable_headers, scan_headers, upright_sizes
from rocal.graph.info import UNBOUNDED, Extent, TensorInfo, bounded
from rocal.graph.moves import Crop
from rocal.graph.node import Edge, or_default, part
from rocal.graph.ragged import as_ragged
from rocal.graph.rows import Rows
from rocal.loaders.decoders.images.bit_depth import RangeSurvey
from rocal.loaders.decoders.images.decode import JPEG_COLORS, decode
from rocal.loaders.decoders.images.picture import Wanted
from rocal.loaders.decoders.reader_arguments import agree_on_annotations, agree_on_feature
from rocal.loaders.decoders.scale import FULL, Scaling, scaled, scaled_moves
from rocal.loaders.formats.edges import Path, agree_on_root, source_of
from rocal.loaders.sampling.sampler import SAMPLING_ARGUMENTS, given_sampling
from rocal.nodes.image.crop import random_window
from rocal.nodes.support.image_op import transform
from rocal.nodes.support.objects import plain_numbers
from rocal.types import Color, DecoderType, DecodeSize, Device, DType, LastBatch, Layout

__all__ = ["image", "image_random_crop", "image_slice"]

_JPEG = _native.IMAGE_FORMATS.index("JPEG")
_DTYPES = [DType.UINT8, DType.UINT16, DType.FLOAT32]
_HINTS = (
    *("file_root", "path", "annotations_file", "index_path", "user_feature_key_map"),
    *("decoder_type", *SAMPLING_ARGUMENTS),
)


def _decode(
    files: Edge,
    crop: Crop | None,
    *,
    output_type: Color | str = Color.RGB,
    output_dtype: DType | str = DType.UINT8,
    significant_bits: int | None = None,
    adjust_orientation: bool | None = None,
    min_decoded_size: int | tuple[int, int] | None = None,
    max_decoded_width: int | None = None,
    max_decoded_height: int | None = None,
    decode_size_policy: DecodeSize | str | None = None,
    device: Device | str | None = None,
    decoder_type: DecoderType | str | None = None,
    file_root: Path = "",
    path: Path = "",
    annotations_file: Path = "",
    index_path: Path = "",
    user_feature_key_map: Mapping[str, str] | None = None,
    random_shuffle: bool | None = None,
    shard_id: int | None = None,
    num_shards: int | None = None,
    last_batch_policy: LastBatch | str | None = None,
    pad_last_batch: bool | None = None,
    stick_to_shard: bool | None = None,
    shard_size: int | None = None,
) -> Decode | Transform:
    sampling = given_sampling(locals())
    source = source_of(edge_of("encoded files", files))
    agree_on_root(source, file_root=file_root, path=path)
    agree_on_annotations(files, annotations_file)
    agree_on_feature(files, user_feature_key_map)
    DecoderType._parse(decoder_type, "decoder_type", default=DecoderType.TJPEG)
    color = Color._parse(output_type, "output_type")
    wanted = _wanted(color, output_dtype, significant_bits)
    # DALI calls decoding on a GPU "mixed".
    on_host = Device._parse("gpu" if device in (None, "mixed") else device, "device") == Device.CPU
    turned = flag("adjust_orientation", or_default("adjust_orientation", adjust_orientation, True))

    @cache
    def all_sizes() -> Array:
        heights, widths, orientations = scan_headers(files)
        if not len(heights):
            raise DataError(f"none of the files in {source.root} is a readable image")
        return upright_sizes(heights, widths, orientations if turned else 1)

    scaling = Scaling.parse(
        max_decoded_height, max_decoded_width, decode_size_policy, min_decoded_size, all_sizes
    )

    @cache
    def extent(scan: bool) -> Extent:
        if scaling and (not scan or scaling.enlarges or np.isfinite(scaling.cap).all()):
            return Extent(scaling.cap, exact=False, scanned=scan)
        if not scan:
            return UNBOUNDED
        sizes = np.unique(all_sizes(), axis=1).astype(float)
        return Extent(sizes, exact=not (crop or scaling), scanned=True)

    frames = files.info.sequence_length
    info = bounded(TensorInfo.in_color(wanted.color, wanted.dtype, frames=frames), extent(False))
    survey = RangeSurvey(files)
    needs_survey = wanted.dtype == DType.UINT8 and not wanted.raw and not wanted.significant_bits
    plan = partial(_plan, files, crop, turned, scaling, survey if needs_survey else None)
    spec, whole = _spec(wanted, survey, on_host), partial(_whole_sizes, files, turned)
    in_blocks = partial(_scaled_by_libjpeg, files, wanted)
    moves = scaled_moves(plan, whole, in_blocks, crop) if scaling else (crop,) if crop else ()
    action = Decode(info, files, spec, plan, extent, sampling, whole, moves)
    if color == Color.RGB_PLANAR:
        return transform(part(action), [], wanted.dtype, output_layout=Layout.NCHW)
    return action


def _wanted(color: Color, output_dtype: DType | str, significant_bits: int | None) -> Wanted:
    dtype = DType._parse(output_dtype, "output_dtype", _DTYPES)
    if significant_bits is not None:
        significant_bits = integer("significant_bits", significant_bits, 8, 16)
        if dtype != DType.UINT8 or color == Color.RAW:
            raise ArgumentError(
                "significant_bits scales 16-bit files to uint8, but RAW and the other output "
                "dtypes give values as they are stored. Leave it out"
            )
    return Wanted(Color.RGB if color == Color.RGB_PLANAR else color, dtype, significant_bits)


def _spec(wanted: Wanted, survey: RangeSurvey, on_host: bool) -> DecodeSpec:
    def in_python(file: Array, header: np.void, sample: np.void) -> Array | str:
        return decode(wanted, survey.full_range, file, header, sample)

    jpeg_color = JPEG_COLORS.get(wanted.color) if wanted.dtype == DType.UINT8 else None
    return DecodeSpec(jpeg_color, in_python, on_host)


def _scaled_by_libjpeg(files: Edge, wanted: Wanted, rows: Rows) -> Array:
    """RAW is scaled after it is decoded, with the nearest filter."""
    return np.logical_and(rows[files].samples["header"]["format"] == _JPEG, not wanted.raw)


def _whole_sizes(files: Edge, turned: bool, rows: Rows) -> Array:
    headers = rows[files].samples["header"]
    return upright_sizes(headers["height"], headers["width"], turned and headers["orientation"])


def _plan(
    files: Edge,
    crop: Crop | None,
    turned: bool,
    scaling: Scaling | None,
    survey: RangeSurvey | None,
    rows: Rows,
) -> tuple[Array, Array, Array | int, Array | int]:
    headers = readable_headers(rows, files)
    if survey:
        survey.prepare(rows)
    orientations = headers["orientation"] if turned else 1
    whole = upright_sizes(headers["height"], headers["width"], orientations)
    # A source may know the sizes that its annotations were made for.
    if check_sizes := getattr(source_of(files), "check_sizes", None):
        check_sizes(rows, whole, headers["orientation"], turned)
    start, size = crop.window(rows, whole) if crop else (np.zeros_like(whole), whole)
    if not scaling:
        return start, size, FULL, orientations
    eighths = scaling.eighths(size, headers["format"] == _JPEG)
    if not eighths.all():
        cause = "even an eighth of {}x{} pixels is over max_decoded_width or max_decoded_height"
        rows.refuse({int(r): cause.format(*size[::-1, r]) for r in np.flatnonzero(eighths == 0)})
    return start * eighths // FULL, scaled(size, eighths), eighths, orientations


@op("decoders.image", hints=_HINTS)
@sharing(_decode)
def image(files: Edge, **options: Any) -> Decode | Transform:
    """Decodes JPEG, PNG, WebP, AVIF, JPEG 2000, TIFF, BMP, GIF, TGA and PNM files to NHWC.

    The bytes decide the format. `output_type` is RGB, BGR, GRAY, RGB_PLANAR for NCHW, or RAW for
    one channel of palette indices or unscaled grey levels. Alpha is dropped, and an animation gives
    its first frame. Images are turned upright, as their EXIF or XMP data says, unless
    `adjust_orientation` is False.

    With `output_dtype="uint16"` values are as stored, and so they are with "float32", which is for
    TIFF files of floats or of signed or 32-bit integers. Otherwise 16-bit files give their high
    byte. If they hold 10-, 12- or 14-bit data and do not say so, give that as `significant_bits`.

    `min_decoded_size` lets a JPEG file be decoded at 1/2, 1/4 or 1/8 scale while it stays at least
    that large. `max_decoded_width` and `max_decoded_height` shrink larger images by eighths.
    docs/migrating.md has `decode_size_policy`. The arguments from `file_root` on repeat the
    reader's, as in rocAL, and must agree with them. `decoder_type` is accepted and ignored, because
    every decoder gives the same pixels.

    A GPU pipeline decodes baseline JPEG files on the GPU. `device="cpu"` has the host decode them
    instead, to the same pixels.
    """
    return _decode(files, None, **options)


@op("decoders.image_random_crop", hints=_HINTS)
@sharing(_decode)
def image_random_crop(
    files: Edge,
    *,
    random_area: Sequence[float] = (0.08, 1.0),
    random_aspect_ratio: Sequence[float] = (0.8, 1.25),
    num_attempts: int = 10,
    **options: Any,
) -> Decode | Transform:
    """Decodes a random window, drawn as in `random_resized_crop`. Takes `image`'s arguments too."""
    return _decode(files, random_window(random_area, random_aspect_ratio, num_attempts), **options)


@op("decoders.image_slice", hints=_HINTS)
@sharing(_decode)
def image_slice(
    files: Edge,
    anchor: Edge | None = None,
    shape: Edge | None = None,
    *,
    random_area: Sequence[float] = (0.08, 1.0),
    random_aspect_ratio: Sequence[float] = (0.75, 1.33333),
    num_attempts: int = 100,
    **options: Any,
) -> Decode | Transform:
    """Decodes the window at `anchor` (x, y) of `shape` (width, height), in whole pixels, as
    `random_bbox_crop` gives them. `follow` keeps the boxes that are centred in it.

    Without them it is `image_random_crop`, with wider aspect ratios and more attempts by default.
    With them, no random window is drawn, so its three arguments change nothing.
    """
    drawn = random_window(random_area, random_aspect_ratio, num_attempts)
    if anchor is None and shape is None:
        return _decode(files, drawn, **options)
    return _decode(files, _given_window(anchor, shape), **options)


def _given_window(anchor: object, shape: object) -> Crop:
    edges = plain_numbers("anchor", anchor), plain_numbers("shape", shape)
    for edge in edges:
        if edge.info.max_shape not in ((2,), None) or edge.info.dtype in FLOAT_DTYPES:
            raise ArgumentError(f"anchor and shape must be two integers each, unlike {edge.node}")

    def window(rows: Rows, sizes: Array) -> tuple[Array, Array]:
        values = [as_ragged(rows[edge]) for edge in edges]
        if (odd := np.any([v.shapes.prod(axis=1) != 2 for v in values], axis=0)).any():
            samples = np.flatnonzero(odd.repeat(rows.frames)).tolist()
            rows.refuse(dict.fromkeys(samples, "its anchor and shape are not two numbers each"))
        pairs = (v.flat.astype(np.int64).reshape(-1, 2).repeat(rows.frames, axis=0) for v in values)
        start, size = (pair.T[::-1].copy() for pair in pairs)
        if len(wrong := np.flatnonzero(((start < 0) | (size < 1) | (size > sizes - start)).any(0))):
            cause = "the window of {}x{} at ({}, {}) is not inside its {}x{} pixels"
            numbers = np.vstack([size[::-1], start[::-1], sizes[::-1]])
            rows.refuse({int(row): cause.format(*numbers[:, row]) for row in wrong})
        return start, size

    return Crop(window, lambda extent: extent._replace(exact=False), by_centres=True)
