"""fn.decoders.image, image_random_crop and image_slice."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from rocal import _native
from rocal._dtypes import FLOAT_DTYPES, Array
from rocal.backends.tasks import MAX_IMAGE_BYTES
from rocal.errors import ArgumentError
from rocal.graph.actions import Decode, Transform
from rocal.graph.arguments import edge_of, flag, integer
from rocal.graph.declare import op, sharing
from rocal.graph.geometry import image_sizes
from rocal.graph.info import UNBOUNDED, Extent, TensorInfo
from rocal.graph.moves import Crop, Move, Pad, Resample
from rocal.graph.node import Edge, or_default, part, settle
from rocal.graph.ragged import as_ragged
from rocal.graph.rows import Rows
from rocal.graph.walk import table_of
from rocal.loaders.decoders.decoder import Decoder
from rocal.loaders.decoders.images.decode import decode
from rocal.loaders.decoders.images.native import pixel_type
from rocal.loaders.decoders.images.picture import Wanted
from rocal.loaders.decoders.reader_arguments import agree_with_reader
from rocal.loaders.decoders.scale import FULL, Scaling, scaled
from rocal.loaders.decoders.survey import any_has_full_range, scan_sizes
from rocal.loaders.decoders.unchanged import as_in_files
from rocal.loaders.sampling.arguments import SAMPLING_ARGUMENTS, sampling_arguments, take_sampling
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
_ROW_PADDING = 16  # The most bytes that a row of an image may have after its pixels.
JPEG = _native.IMAGE_FORMATS.index("JPEG")
# By EXIF orientation: whether the upright image runs against the stored one, down and across.
_REVERSED = np.array([np.isin(range(9), (3, 4, 7, 8)), np.isin(range(9), (2, 3, 6, 7))])


class ImageDecoder(Decoder):
    """Decodes every image format that rocal knows.

    Native code decodes most JPEG, PNG and WebP files without calling Python. `decode` is called for
    the rest.
    """

    scaling: Scaling | None = None

    def __init__(self, files: Edge, wanted: Wanted, crop: Crop | None, turned: bool) -> None:
        """`turned` says whether images are turned upright, as their EXIF data says."""
        super().__init__(files)
        self._wanted, self._crop, self._turned = wanted, crop, turned
        self._table = table_of(files)
        # Whether the data set uses all 16 bits. None until a 16-bit file makes that matter.
        guesses_depth = wanted.dtype == DType.UINT8 and not (
            wanted.raw or wanted.unchanged or wanted.significant_bits
        )
        self._full_range = None if guesses_depth else False
        self.all_sizes = cache(lambda: scan_sizes(files, turned))

    def sizes(self, rows: Rows) -> Array:
        sizes = image_sizes(rows, self.files.node, self._turned)
        if channels := self._wanted.channels:
            row_bytes = sizes[1] * channels * np.dtype(self._wanted.dtype).itemsize + _ROW_PADDING
            cause = (
                f"with {channels} channels it takes 2 GiB or more, which is too much for an image"
            )
            rows.refuse_where(sizes[0] * row_bytes > MAX_IMAGE_BYTES, cause)
        return sizes

    def decode(self, file: Array, header: np.void, window: np.void) -> Array | str:
        return decode(self._wanted, bool(self._full_range), file, header, window)

    def plan(self, rows: Rows) -> tuple[Array, Array, Array | int, Array | int]:
        whole, headers = self.sizes(rows), rows[self.files].samples["header"]
        if self._full_range is None and (headers["bits"] == 16).any():
            self._full_range = any_has_full_range(self.files)
        self._table.check_sizes(rows, whole, headers["orientation"], self._turned)
        orientations = headers["orientation"] if self._turned else 1
        start, size = (
            self._crop.window(rows, whole) if self._crop else (np.zeros_like(whole), whole)
        )
        if not self.scaling:
            return start, size, FULL, orientations
        eighths = self.scaling.eighths(size, headers["format"] == JPEG)
        cause = "even an eighth of {}x{} pixels is over max_decoded_width or max_decoded_height"
        rows.refuse_where(eighths == 0, lambda row: cause.format(*size[::-1, row]), "Raise them")
        return start * eighths // FULL, scaled(size, eighths), eighths, orientations

    def extent(self, scan: bool) -> Extent:
        scaling = self.scaling
        if scaling and (not scan or scaling.enlarges or np.isfinite(scaling.cap).all()):
            return Extent(scaling.cap, exact=False, scanned=scan)
        if not scan:
            return UNBOUNDED
        sizes = np.unique(self.all_sizes(), axis=1).astype(float)
        return Extent(sizes, exact=not (self._crop or scaling), scanned=True)

    def moves(self) -> tuple[Move, ...]:
        """Describes the decoder's cropping and scaling as moves, which annotations can follow.

        libjpeg-turbo scales whole blocks of 8 pixels, so scaling is a pad to whole blocks, a
        resample and a crop. Along a side that the orientation reverses, the padding comes first.
        """
        crop, plan = self._crop, self.plan
        if not self.scaling:
            return (crop,) if crop else ()

        def reversed_sides(rows: Rows) -> Array:
            return _REVERSED[:, plan(rows)[3]].reshape(2, -1)

        def blocks(rows: Rows, sizes: Array) -> tuple[Array, Array]:
            is_jpeg = rows[self.files].samples["header"]["format"] == JPEG
            extra = -sizes % FULL * (is_jpeg & (not self._wanted.raw))  # RAW is scaled afterwards.
            return extra * reversed_sides(rows), sizes + extra

        def window(rows: Rows, sizes: Array) -> tuple[Array, Array]:
            start, size, eighths, _ = plan(rows)
            return start + (sizes - scaled(self.sizes(rows), eighths)) * reversed_sides(rows), size

        def unknown(extent: Extent) -> Extent:
            return UNBOUNDED

        return (
            Pad(blocks, unknown, fill=()),
            Resample(lambda rows, sizes: scaled(sizes, plan(rows)[2]), unknown, "triangle", True),
            Crop(window, unknown, bool(crop and crop.by_centres), bool(crop and crop.drawn)),
        )


@sharing(agree_with_reader, sampling_arguments)
def _decode(
    files: Edge,
    crop: Crop | None,
    *,
    output_type: Color | str = Color.RGB,
    output_dtype: DType | str | None = None,
    channels: int | None = None,
    significant_bits: int | None = None,
    adjust_orientation: bool | None = None,
    min_decoded_size: int | tuple[int, int] | None = None,
    max_decoded_width: int | None = None,
    max_decoded_height: int | None = None,
    decode_size_policy: DecodeSize | str | None = None,
    device: Device | str | None = None,
    decoder_type: DecoderType | str | None = None,
    **options: Any,
) -> Decode | Transform:
    """The declaration that the three ops share. They differ only in `crop`."""
    agree_with_reader(files, **take_sampling(options))
    DecoderType._parse(decoder_type, "decoder_type", default=DecoderType.TJPEG)
    color = Color._parse(output_type, "output_type", Color)
    wanted = _wanted(files, color, output_dtype, channels, significant_bits)
    # DALI calls decoding on a GPU "mixed".
    device = "gpu" if device in (None, "mixed") else device
    on_host = Device._parse(device, "device") == Device.CPU
    decoder = ImageDecoder(files, wanted, crop, parse_adjust_orientation(adjust_orientation))
    cap = {"max_decoded_height": max_decoded_height, "max_decoded_width": max_decoded_width}
    decoder.scaling = Scaling.parse(cap, decode_size_policy, min_decoded_size, decoder.all_sizes)
    if decoder.scaling and wanted.unchanged:
        raise ArgumentError("UNCHANGED images cannot be decoded at another scale. Use fn.resize")
    info = TensorInfo.in_color(wanted.color, wanted.dtype, frames=files.info.sequence_length)
    if wanted.channels:
        info = TensorInfo.images(
            info.dtype, info.layout, wanted.channels, frames=info.sequence_length
        )
    in_python = wanted.unchanged or wanted.dtype == DType.FLOAT32
    native_type = None if in_python else pixel_type(wanted.color, wanted.dtype)
    action = decoder.action(info, decoder.moves(), pixel_type=native_type, on_host=on_host)
    if color == Color.RGB_PLANAR:
        return transform(part(action), [], wanted.dtype, output_layout=Layout.NCHW)
    return action


def parse_adjust_orientation(adjust_orientation: bool | None) -> bool:
    return flag("adjust_orientation", or_default("adjust_orientation", adjust_orientation, True))


def _wanted(
    files: Edge,
    color: Color,
    output_dtype: object,
    channels: int | None,
    significant_bits: int | None,
) -> Wanted:
    """Checks the arguments that decide the pixels' channels and values."""
    dtype = DType._parse(output_dtype, "output_dtype", _DTYPES, default=DType.UINT8)
    if significant_bits is not None:
        significant_bits = integer("significant_bits", significant_bits, 8, 16)
        if dtype != DType.UINT8 or color in (Color.RAW, Color.UNCHANGED):
            raise ArgumentError(
                "significant_bits scales 16-bit files to uint8, but RAW, UNCHANGED and the other "
                "output dtypes give values as they are stored. Leave it out"
            )
    if color == Color.UNCHANGED:
        given = None if output_dtype is None else dtype
        return as_in_files(edge_of("encoded files", files), channels, given)
    if channels is not None:
        raise ArgumentError('channels goes with output_type="UNCHANGED"')
    settle("output_dtype", dtype, DType.UINT8)
    return Wanted(Color.RGB if color == Color.RGB_PLANAR else color, dtype, significant_bits)


@op("decoders.image", hints=_HINTS)
@sharing(_decode)
def image(files: Edge, **options: Any) -> Decode | Transform:
    """Decodes JPEG, PNG, WebP, AVIF, JPEG 2000, TIFF, BMP, GIF, TGA and PNM files to NHWC.

    A file's bytes decide its format, whatever its name. An animation gives its first frame. Images
    are turned upright, as their EXIF or XMP data says, unless `adjust_orientation` is False.

    `output_type` is RGB, BGR, GRAY, RGB_PLANAR for NCHW, or RAW for one channel of palette indices
    or unscaled grey levels. These all drop alpha. UNCHANGED gives the files' own channels, alpha
    included, with the values that they store. All files must then have the same number of channels.
    rocal finds that number and the dtype from a few of the files, unless you give them as
    `channels` and `output_dtype`.

    For the other types, `output_dtype` is uint8 by default, and 16-bit files give their high byte.
    If they hold 10-, 12- or 14-bit data and do not say so, give that depth as `significant_bits`.
    "uint16" keeps the values as they are stored. So does "float32", which is for TIFF files of
    floats or of signed or 32-bit integers.

    `min_decoded_size` saves time by letting a JPEG file be decoded at 1/2, 1/4 or 1/8 scale, as
    long as it stays at least that large. `max_decoded_width` and `max_decoded_height` shrink larger
    images, in steps of an eighth, until they fit. `decode_size_policy` can take that limit from the
    data set, or enlarge smaller images too. See docs/rocal-calls.md.

    A GPU pipeline decodes JPEG and PNG files on the GPU. `device="cpu"` has the host decode them
    instead, to the same pixels. `decoder_type` is accepted and ignored, because every decoder gives
    the same pixels.

    The arguments from `file_root` on are for rocAL's scripts, which repeat the reader's arguments
    to the decoder. If you give them, they must agree with the reader's.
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
    """Decodes a random window of each image, drawn as in `random_resized_crop`.

    `random_area` is the range of the window's share of the image's area, and `random_aspect_ratio`
    is the range of its width over its height. Up to `num_attempts` windows are drawn, until one
    fits in the image. The other arguments are those of `fn.decoders.image`.
    """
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
    """Decodes a given window of each image.

    `anchor` is the window's top left corner as (x, y), and `shape` is its (width, height). Both are
    edges of whole pixels, as `random_bbox_crop` gives them. `follow` keeps the boxes whose centres
    are in the window.

    Without `anchor` and `shape` this is `image_random_crop`, with wider aspect ratios and more
    attempts by default. With them, `random_area`, `random_aspect_ratio` and `num_attempts` change
    nothing. The other arguments are those of `fn.decoders.image`.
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
        cause, advice = "its anchor and shape are not two numbers each", "Correct anchor or shape"
        rows.refuse_where(odd.repeat(rows.frames), cause, advice)
        pairs = (v.flat.astype(np.int64).reshape(-1, 2).repeat(rows.frames, axis=0) for v in values)
        start, size = (pair.T[::-1].copy() for pair in pairs)
        rows.refuse_where(
            np.any((start < 0) | (size < 1) | (size > sizes - start), axis=0),
            lambda row: _OUTSIDE.format(*size[::-1, row], *start[::-1, row], *sizes[::-1, row]),
            advice,
        )
        return start, size

    return Crop(window, no_larger, by_centres=True)
