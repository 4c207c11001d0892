"""Calls rocal's own decoders for JPEG, PNG and WebP, where their pixels need more work in Python.

That is for scaling, and for conversions that depend on the whole image.
"""

import struct

import numpy as np

from rocal import _native
from rocal._dtypes import Array
from rocal.backends.tasks import PixelType
from rocal.loaders.decoders.images.picture import Picture, UnreadableError, Wanted
from rocal.types import Color, DType

Window = tuple[tuple[int, int], tuple[int, int], int, int]  # Start, size, eighths and orientation.

_COLORS = {Color.RGB: "rgb", Color.BGR: "bgr", Color.GRAY: "gray", Color.RAW: "gray"}
PNG_COLOR_TYPE_AT = 25
_PNG_WITHOUT_ALPHA = {0: [Color.RAW], 2: [Color.RGB]}  # By colour type.


def pixel_type(color: Color, dtype: DType) -> PixelType:
    return PixelType(_COLORS[color], raw=color == Color.RAW, wide=dtype == DType.UINT16)


def read_window(file: Array, header: np.void, type: PixelType, window: Window) -> Array | None:
    """None if native code does not decode such a file to such pixels."""
    pixels = _native.decode_window(file, np.array(header), type.native(), *window)
    if isinstance(pixels, str):
        raise UnreadableError(pixels)
    return pixels


def read(file: Array, header: np.void, wanted: Wanted) -> Picture | None:
    """None for a file that is left to another library, such as an animated WebP."""
    whole = (0, 0), (int(header["height"]), int(header["width"])), 8, 1
    dtype = DType.UINT16 if header["bits"] == 16 else DType.UINT8
    for color in _colors_to_try(file, header, wanted):
        if (pixels := read_window(file, header, pixel_type(color, dtype), whole)) is not None:
            claimed = _png_bits(file, pixels) if dtype == DType.UINT16 else None
            return Picture(pixels, claimed_bits=claimed)
    return None


def _colors_to_try(file: Array, header: np.void, wanted: Wanted) -> list[Color]:
    if not wanted.unchanged:
        return [Color.RAW, Color.RGB] if wanted.raw else [Color.RGB]
    format = _native.IMAGE_FORMATS[header["format"]]
    if format == "JPEG":
        return [Color.GRAY if header["components"] == 1 else Color.RGB]
    # The native decoders drop alpha, which the other kinds of PNG and any WebP file may have.
    return _PNG_WITHOUT_ALPHA.get(file[PNG_COLOR_TYPE_AT], []) if format == "PNG" else []


def _png_bits(file: Array, pixels: Array) -> int | None:
    """The depth that a 16-bit file's sBIT chunk gives its values, if it has one."""
    at = 8
    while (chunk := struct.unpack_from(">I4sB", file.data, at))[1] not in (b"sBIT", b"IDAT"):
        at += 12 + chunk[0]
    length, name, bits = chunk
    if name != b"sBIT" or not length or not 8 <= bits < 16:
        return None
    # PNG tells a writer to scale such values up to 16 bits, which leaves the low bits of a dark
    # pixel at 0 or 1. Some writers do not.
    return bits if (pixels % 2 ** (16 - bits) > 1).any() else 16
