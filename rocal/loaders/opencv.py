"""Decodes through OpenCV what libjpeg-turbo does not. Worker threads call this."""

import re
import struct
import zlib
from collections.abc import Callable

import numpy as np

from rocal import _native
from rocal._dtypes import Array
from rocal.loaders import tiff
from rocal.loaders.tiff import Tag
from rocal.types import Color, DType

_GIF_EXTENSION, _GIF_FRAME_CONTROL = 0x21, 0xF9
_PNM_HEADER = re.compile(rb"P\d(?:(?:\s|#[^\r\n]*+)++(\d{1,9}+)){3}")  # Width, height, white.
_PNG_PALETTE = 3


class _Refused(Exception):
    pass


def decode(
    color: Color, dtype: DType, file: Array, header: np.void, sample: np.void
) -> Array | str:
    """The wanted window, upright, as [H, W, C]; or why there is none."""
    import cv2

    format = _native.IMAGE_FORMATS[header["format"]]
    try:
        pixels = _decode_stored(color, dtype, file, format)
        if pixels.shape[:2] != (header["height"], header["width"]):
            raise _Refused(f"the {format} data does not have the size that its header gives")
        if (eighths := int(sample["eighths"])) != 8:
            height, width = (-(-side * eighths // 8) for side in pixels.shape[:2])
            method = cv2.INTER_NEAREST_EXACT if color == Color.RAW else cv2.INTER_AREA
            pixels = cv2.resize(pixels, (width, height), interpolation=method)
    except _Refused as refusal:
        return str(refusal)
    except (cv2.error, struct.error, IndexError) as error:
        if "Insufficient memory" in str(error):  # Threads share the attributes of a cv2.error.
            raise MemoryError from None
        return f"the {format} data is damaged, cut short or unsupported"
    (top, left), (height, width) = sample["start"], sample["size"]
    return _upright(pixels, sample["orientation"])[top : top + height, left : left + width]


def _decode_stored(color: Color, dtype: DType, file: Array, format: str) -> Array:
    import cv2

    raw = color == Color.RAW
    gain = None
    if edit := _EDITS.get(format):
        gain = edit(edited := bytearray(file), raw)
        file = np.frombuffer(edited, np.uint8)
    # A JPEG file's grey is its luma plane. Other files' is weighed from their colours, below.
    luma = color == Color.GRAY and format == "JPEG"
    flags = cv2.IMREAD_GRAYSCALE if luma else cv2.IMREAD_COLOR
    pixels = cv2.imdecode(file, flags | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION)
    if pixels is None:
        raise _Refused(f"the {format} data is damaged, cut short or unsupported")
    if format == "TIFF" and not tiff.is_sound(file):
        raise _Refused("the TIFF data is damaged or cut short, inside a strip or a tile")
    if pixels.dtype not in (np.uint8, np.uint16):
        raise _Refused(f"its samples are {pixels.dtype}, and only 8 and 16 bits are supported")
    if gain and raw:
        pixels = np.rint(pixels * gain).astype(pixels.dtype)
    elif gain and dtype == DType.UINT8:
        pixels = np.rint(np.minimum(pixels * gain, 255)).astype(np.uint8)
    if pixels.dtype == np.uint16 and dtype != DType.UINT16:
        if raw:
            raise _Refused('it has 16-bit values: pass output_dtype="uint16"')
        pixels = pixels >> 8
    pixels = pixels.astype(dtype, copy=False)

    if raw:
        if (pixels != pixels[..., :1]).any():
            raise _Refused("it is a colour image, and RAW needs palette indices or grey levels")
        return pixels[..., 0]
    if color == Color.BGR or luma:
        return pixels
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY if color == Color.GRAY else cv2.COLOR_BGR2RGB)


def _upright(pixels: Array, orientation: int) -> Array:
    if orientation in (3, 4, 6, 7):
        pixels = pixels[::-1]
    if orientation in (2, 3, 7, 8):
        pixels = pixels[:, ::-1]
    return pixels.swapaxes(0, 1) if orientation >= 5 else pixels


def _edit_png(file: bytearray, raw: bool) -> float | None:
    if not raw:
        return None
    bits, colour_type = file[24:26]
    if colour_type != _PNG_PALETTE:
        return (2**bits - 1) / 255 if bits < 8 else None
    at = 8
    while file[at + 4 : at + 8] != b"PLTE":
        at += 12 + struct.unpack_from(">I", file, at)[0]
    (length,) = struct.unpack_from(">I", file, at)
    chunk = b"PLTE" + _grey_ramp(length // 3, 3)
    file[at + 4 : at + 12 + length] = chunk + struct.pack(">I", zlib.crc32(chunk))
    return None


def _edit_bmp(file: bytearray, raw: bool) -> None:
    pixels_at, header_bytes = struct.unpack_from("<II", file, 10)
    entry_bytes, bits_at = (3, 24) if header_bytes == 12 else (4, 28)
    if raw and file[bits_at] <= 8:
        start = 14 + header_bytes
        ramp = _grey_ramp((pixels_at - start) // entry_bytes, entry_bytes)
        file[start : start + len(ramp)] = ramp


def _edit_gif(file: bytearray, raw: bool) -> None:
    def pass_palette(flags: int, start: int) -> int:
        entries = 2 << (flags & 7) if flags & 0x80 else 0
        if raw:
            file[start : start + 3 * entries] = _grey_ramp(entries, 3)
        return start + 3 * entries

    at = pass_palette(file[10], 13)
    while file[at] == _GIF_EXTENSION:
        if file[at + 1] == _GIF_FRAME_CONTROL:
            file[at + 3] &= ~1  # No entry is transparent.
        at += 2
        while file[at]:
            at += 1 + file[at]
        at += 1
    pass_palette(file[at + 9], at + 10)  # The first frame's own.


def _edit_tiff(file: bytearray, raw: bool) -> float | None:
    tags = tiff.Directory(memoryview(file))
    for tag in (Tag.ORIENTATION, Tag.EXTRA_SAMPLES):  # Already upright, and multiplied by alpha.
        if tag in tags.places:
            struct.pack_into(tags.order + "H", file, tags.places[tag], 1)
    if not raw:
        return None
    bits = tags.number(Tag.BITS, 1)
    if Tag.PALETTE not in tags.places:
        return 1 / 255 if bits == 1 else None
    (at,) = struct.unpack_from(tags.order + "I", file, tags.places[Tag.PALETTE])
    ramp = _grey_ramp(2 ** min(bits, 8), 2) * 3  # 16-bit reds, then greens, then blues.
    struct.pack_into(f"{len(ramp)}s", file, at, ramp)
    return None


def _edit_pnm(file: bytearray, raw: bool) -> float | None:
    if file[1] in b"14":  # Bitmaps state no white.
        return 1 / 255 if raw else None
    if not (header := _PNM_HEADER.match(file)) or not 0 < (white := int(header[1])) < 2**16:
        raise _Refused("the PNM header is damaged")
    file[header.start(1) : header.end(1)] = b"255" if white < 256 else b"65535"
    return None if raw or white in (255, 65535) else 255 / white


def _grey_ramp(entries: int, entry_bytes: int) -> bytes:
    return bytes(level for level in range(min(entries, 256)) for _ in range(entry_bytes))


# OpenCV turns TIFF files, blends some transparent pixels, applies palettes and stretches some grey
# levels, and has no switches for these. So a copy of the file is edited until it has no reason to:
# for RAW, palette entry i becomes the grey i. An edit returns the gain that takes OpenCV's levels
# to the wanted ones, if they still differ.
_EDITS: dict[str, Callable[[bytearray, bool], float | None]] = {
    "PNG": _edit_png,
    "BMP": _edit_bmp,
    "GIF": _edit_gif,
    "TIFF": _edit_tiff,
    "PNM": _edit_pnm,
}
