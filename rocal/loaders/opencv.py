"""Decodes through OpenCV what libjpeg-turbo does not. Worker threads call this."""

import struct
import zlib
from collections.abc import Iterator

import numpy as np

from rocal import _native
from rocal._dtypes import Array
from rocal.types import Color, DType

_TIFF_PHOTOMETRIC, _TIFF_ORIENTATION, _TIFF_BITS = 262, 274, 258
_TIFF_BLACK_IS_ZERO, _TIFF_PALETTE = 1, 3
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
    except (cv2.error, struct.error, IndexError):
        return f"the {format} data is damaged or unsupported"
    (top, left), (height, width) = sample["start"], sample["size"]
    return _upright(pixels, sample["orientation"])[top : top + height, left : left + width]


def _decode_stored(color: Color, dtype: DType, file: Array, format: str) -> Array:
    import cv2

    raw = color == Color.RAW
    if raw or format == "TIFF":
        file = np.frombuffer(_edited(bytearray(file), format, raw), np.uint8)
    # A JPEG file's grey is its luma plane. Other files' is weighed from their colours, below.
    luma = color == Color.GRAY and format == "JPEG"
    flags = cv2.IMREAD_GRAYSCALE if luma else cv2.IMREAD_COLOR
    pixels = cv2.imdecode(file, flags | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION)
    if pixels is None:
        raise _Refused(f"the {format} data is damaged, cut short or unsupported")
    if pixels.dtype not in (np.uint8, np.uint16):
        raise _Refused(f"its samples are {pixels.dtype}, and only 8 and 16 bits are supported")
    if pixels.dtype == np.uint16 and dtype != DType.UINT16:
        if raw:
            raise _Refused('it has 16-bit values: pass output_dtype="uint16"')
        pixels = pixels >> 8
    pixels = pixels.astype(dtype, copy=False)

    if raw:
        if (pixels != pixels[..., :1]).any():
            raise _Refused("it is a colour image, and RAW needs palette indices or grey levels")
        return pixels[..., 0] // _grey_stretch(file, format)
    if color == Color.BGR or luma:
        return pixels
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY if color == Color.GRAY else cv2.COLOR_BGR2RGB)


def _upright(pixels: Array, orientation: int) -> Array:
    if orientation in (3, 4, 6, 7):
        pixels = pixels[::-1]
    if orientation in (2, 3, 7, 8):
        pixels = pixels[:, ::-1]
    return pixels.swapaxes(0, 1) if orientation >= 5 else pixels


def _edited(file: bytearray, format: str, raw: bool) -> bytearray:
    """OpenCV always applies palettes, and always turns TIFF files. A copy of the file is edited so
    that it does neither: palette entry i becomes the grey i."""
    if format == "TIFF":
        for tag, at, short in _tiff_entries(file):
            if tag == _TIFF_ORIENTATION:
                short.pack_into(file, at, 1)
            elif (
                raw and tag == _TIFF_PHOTOMETRIC and short.unpack_from(file, at) == (_TIFF_PALETTE,)
            ):
                short.pack_into(file, at, _TIFF_BLACK_IS_ZERO)
    elif format == "PNG" and file[25] == _PNG_PALETTE:
        at = 8
        while file[at + 4 : at + 8] != b"PLTE":
            at += 12 + struct.unpack_from(">I", file, at)[0]
        (length,) = struct.unpack_from(">I", file, at)
        chunk = b"PLTE" + _grey_ramp(length // 3, 3)
        file[at + 4 : at + 12 + length] = chunk + struct.pack(">I", zlib.crc32(chunk))
    elif format == "BMP":
        pixels_at, header_bytes = struct.unpack_from("<II", file, 10)
        entry_bytes, bits_at = (3, 24) if header_bytes == 12 else (4, 28)
        if file[bits_at] <= 8:
            start = 14 + header_bytes
            ramp = _grey_ramp((pixels_at - start) // entry_bytes, entry_bytes)
            file[start : start + len(ramp)] = ramp
    elif format == "GIF":
        raise _Refused("RAW cannot read GIF files; save them as PNG")
    return file


def _grey_ramp(entries: int, entry_bytes: int) -> bytes:
    return bytes(level for level in range(min(entries, 256)) for _ in range(entry_bytes))


def _tiff_entries(file: bytearray) -> Iterator[tuple[int, int, struct.Struct]]:
    """Each tag of the first directory, where its value is, and how to read a short there."""
    order = ">" if file[:2] == b"MM" else "<"
    short = struct.Struct(order + "H")
    (start,) = struct.unpack_from(order + "I", file, 4)
    for at in range(start + 2, start + 2 + 12 * short.unpack_from(file, start)[0], 12):
        yield short.unpack_from(file, at)[0], at + 8, short


def _grey_stretch(file: Array, format: str) -> int:
    """What OpenCV multiplies greys of under 8 bits by."""
    bits = 8
    if format == "PNG" and file[25] != _PNG_PALETTE:
        bits = int(file[24])
    elif format == "TIFF":
        data = bytearray(file)
        entries = _tiff_entries(data)
        bits = next((s.unpack_from(data, at)[0] for tag, at, s in entries if tag == _TIFF_BITS), 1)
    return 255 // (2**bits - 1) if bits in (1, 2, 4) else 1
