"""From a file's bytes to the window that a batch wants: read, convert, scale, turn and crop."""

import numpy as np

from rocal._dtypes import Array
from rocal.loaders.decoders.images import native, opencv, pillow, tiff
from rocal.loaders.decoders.images.levels import own_dtype, to_levels, uses_full_range
from rocal.loaders.decoders.images.picture import (
    Picture,
    UnreadableError,
    Wanted,
    format_of,
    size_of,
)
from rocal.loaders.decoders.room import check_room
from rocal.loaders.decoders.scale import FULL
from rocal.types import Color, DType

NOT_GREY = "it is a colour image, and RAW needs palette indices or grey levels"

_NATIVE_FORMATS = ("JPEG", "PNG", "WebP")
_CODEC_BYTES = 64 << 20  # For a codec's library, threads and tables.
_MAX_BYTES_A_PIXEL = 32  # OpenJPEG holds four int32 channels twice.


def decode(
    wanted: Wanted, full_range: bool, file: Array, header: np.void, sample: np.void
) -> Array | str:
    """Returns the wanted window, upright, as [H, W, C]. For a bad file it returns the reason.

    `sample` has the window, the scale and the orientation. `full_range` is as in `to_levels`.
    """
    start, size = sample["start"].tolist(), sample["size"].tolist()
    eighths, orientation = int(sample["eighths"]), int(sample["orientation"])
    try:
        if format_of(header) == "JPEG" and not (wanted.raw or wanted.unchanged):
            type = native.pixel_type(wanted.color, DType.UINT8)
            window = native.read_window(file, header, type, (start, size, eighths, orientation))
            assert window is not None
            return to_levels(Picture(window), wanted, full_range).astype(wanted.dtype.value)
        picture = _read(file, header, wanted)
        wanted.check_channels(picture.pixels.shape[2])
        pixels = to_levels(picture, wanted, full_range)
        with opencv.memory_errors():
            pixels = _scaled(_in_color(pixels, picture.bgr, wanted.color), eighths, wanted.raw)
    except UnreadableError as error:
        return str(error)
    (top, left), (height, width) = start, size
    window = _upright(pixels, orientation)[top : top + height, left : left + width]
    return window.astype(wanted.dtype.value, copy=False)


def has_full_range(file: Array, header: np.void) -> bool:
    """Whether a file has values that only a true 16-bit image would have."""
    as_stored = Wanted(Color.BGR, DType.UINT16)
    try:
        return header["bits"] == 16 and uses_full_range(_read(file, header, as_stored))
    except UnreadableError:
        return False


def own_form(file: Array, header: np.void) -> tuple[int, DType] | str:
    """The number of channels and the dtype that UNCHANGED finds in a file, or why it finds none."""
    if not header["format"]:
        return str(header["problem"].decode())
    try:
        pixels = _read(file, header, Wanted(Color.UNCHANGED, DType.FLOAT32)).pixels
    except UnreadableError as error:
        return str(error)
    return pixels.shape[2], own_dtype(pixels)


def _read(file: Array, header: np.void, wanted: Wanted) -> Picture:
    """Reads a whole image, and tries once more if that fails.

    Most codecs report a failed allocation as damage. So a file is blamed only if there is enough
    memory to decode it and it still fails again, since another thread may have held that memory the
    first time.
    """
    for _ in range(2):
        try:
            return _read_once(file, header, wanted)
        except UnreadableError as error:
            cause = str(error)  # Its traceback holds the memory of this try.
        _check_room_for(file, header)
    raise UnreadableError(cause)


def _check_room_for(file: Array, header: np.void) -> None:
    height, width = size_of(header)
    check_room(_CODEC_BYTES + 2 * len(file) + _MAX_BYTES_A_PIXEL * height * width)


def _read_once(file: Array, header: np.void, wanted: Wanted) -> Picture:
    """Passes the file to the library that reads its format."""
    format, size = format_of(header), size_of(header)
    if format in _NATIVE_FORMATS and (picture := native.read(file, header, wanted)):
        return picture
    if format == "TIFF":
        picture = tiff.read(file, size, wanted)
    elif format in ("TGA", "WebP") or header["needs_pillow"]:
        picture = pillow.read(file, header, format, wanted)
    else:
        try:
            picture = opencv.read(file, header, format, wanted)
        except UnreadableError:
            if format not in ("AVIF", "JPEG 2000"):
                raise
            # Pillow reads more kinds of these, but it comes second because it holds the GIL.
            _check_room_for(file, header)  # Its AVIF decoder may crash if memory runs out.
            picture = pillow.read(file, header, format, wanted)
    if picture.pixels.shape[:2] != size:
        raise UnreadableError(f"the {format} data does not have the size that its header gives")
    return picture


def _in_color(pixels: Array, bgr: bool, color: Color) -> Array:
    import cv2

    if color == Color.UNCHANGED:
        return pixels
    one_channel = color in (Color.GRAY, Color.RAW)
    if pixels.shape[2] == 1:
        return pixels if one_channel else cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)
    if color == Color.RAW:
        if not np.array_equal(pixels[..., 1:], pixels[..., :2], equal_nan=True):
            raise UnreadableError(NOT_GREY)
        return pixels[..., :1]
    if color == Color.GRAY:
        return cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY if bgr else cv2.COLOR_RGB2GRAY)
    return pixels if bgr == (color == Color.BGR) else cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)


def _scaled(pixels: Array, eighths: int, raw: bool) -> Array:
    import cv2

    if eighths == FULL:
        return pixels
    height, width = (-(-side * eighths // FULL) for side in pixels.shape[:2])
    method = cv2.INTER_NEAREST_EXACT if raw else cv2.INTER_AREA
    return cv2.resize(pixels, (width, height), interpolation=method)


def _upright(pixels: Array, orientation: int) -> Array:
    """Applies an EXIF orientation, from 1 to 8."""
    if orientation in (3, 4, 6, 7):
        pixels = pixels[::-1]
    if orientation in (2, 3, 7, 8):
        pixels = pixels[:, ::-1]
    return pixels.swapaxes(0, 1) if orientation >= 5 else pixels
