"""Decoders turn encoded files into images."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rocal._dtypes import FLOAT_DTYPES, Array
from rocal.errors import ArgumentError
from rocal.graph.actions import Decode, Transform
from rocal.graph.arguments import edge_of, flag, integer
from rocal.graph.declare import op, sharing
from rocal.graph.info import TensorInfo
from rocal.graph.moves import Crop
from rocal.graph.node import Edge, or_default, part
from rocal.graph.ragged import as_ragged
from rocal.graph.rows import Rows
from rocal.loaders.decoders.images.decode import JPEG_COLORS
from rocal.loaders.decoders.images.decoder import ImageDecoder
from rocal.loaders.decoders.images.picture import Wanted
from rocal.loaders.decoders.reader_arguments import (
    agree_on_annotations,
    agree_on_feature,
    agree_on_root,
)
from rocal.loaders.decoders.scale import Scaling
from rocal.loaders.sampling.arguments import SAMPLING_ARGUMENTS, sampling_arguments, take_sampling
from rocal.loaders.stores.registry import Path
from rocal.nodes.image.crop import no_larger, random_window
from rocal.nodes.support.image_op import transform
from rocal.nodes.support.objects import plain_numbers
from rocal.types import Color, DecoderType, DecodeSize, Device, DType, Layout

__all__ = ["image", "image_random_crop", "image_slice"]

_DTYPES = [DType.UINT8, DType.UINT16, DType.FLOAT32]
_OUTSIDE = "the window of {}x{} at ({}, {}) is not inside its {}x{} pixels"
_HINTS = (
    *("file_root", "path", "annotations_file", "index_path", "user_feature_key_map"),
    *("decoder_type", *SAMPLING_ARGUMENTS),
)


@sharing(sampling_arguments)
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
    **options: Any,
) -> Decode | Transform:
    take_sampling(options)
    agree_on_root(edge_of("encoded files", files), file_root=file_root, path=path)
    agree_on_annotations(files, annotations_file)
    agree_on_feature(files, user_feature_key_map)
    DecoderType._parse(decoder_type, "decoder_type", default=DecoderType.TJPEG)
    color = Color._parse(output_type, "output_type")
    wanted = _wanted(color, output_dtype, significant_bits)
    # DALI calls decoding on a GPU "mixed".
    on_host = Device._parse("gpu" if device in (None, "mixed") else device, "device") == Device.CPU
    turned = flag("adjust_orientation", or_default("adjust_orientation", adjust_orientation, True))
    decoder = ImageDecoder(files, wanted, crop, turned)
    decoder.scaling = Scaling.parse(
        max_decoded_height,
        max_decoded_width,
        decode_size_policy,
        min_decoded_size,
        decoder.all_sizes,
    )
    action = decoder.action(
        TensorInfo.in_color(wanted.color, wanted.dtype, frames=files.info.sequence_length),
        decoder.moves(),
        jpeg_color=JPEG_COLORS.get(wanted.color) if wanted.dtype == DType.UINT8 else None,
        on_host=on_host,
    )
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
        odd = np.any([v.shapes.prod(axis=1) != 2 for v in values], axis=0)
        rows.refuse_where(odd.repeat(rows.frames), "its anchor and shape are not two numbers each")
        pairs = (v.flat.astype(np.int64).reshape(-1, 2).repeat(rows.frames, axis=0) for v in values)
        start, size = (pair.T[::-1].copy() for pair in pairs)
        rows.refuse_where(
            ((start < 0) | (size < 1) | (size > sizes - start)).any(axis=0),
            lambda row: _OUTSIDE.format(*size[::-1, row], *start[::-1, row], *sizes[::-1, row]),
        )
        return start, size

    return Crop(window, no_larger, by_centres=True)
