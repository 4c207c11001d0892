"""Calls rocal's own decoders for JPEG, PNG and WebP, where their pixels need more work in Python.

That is for scaling, and for conversions that depend on the whole image.
"""

import struct

import numpy as np

from rocal import _native
from rocal._dtypes import Array
from rocal.backends.tasks import PixelType
from rocal.loaders.decoders.images.picture import (
    Picture,
    UnreadableError,
    Wanted,
    damaged,
    format_of,
    size_of,
)
from rocal.loaders.decoders.scale import FULL
from rocal.types import Color, DType

Window = tuple[tuple[int, int], tuple[int, int], int, int]  # Start, size, eighths and orientation.

_COLORS = {Color.RGB: "rgb", Color.BGR: "bgr", Color.GRAY: "gray", Color.RAW: "gray"}
_PNG_COLOR_TYPE_AT = 25
_PNG_COLOR, _PNG_PALETTE, _PNG_ALPHA = 2, 1, 4  # The flags that make up a colour type.


def pixel_type(color: Color, dtype: DType) -> PixelType:
    return PixelType(_COLORS[color], raw=color == Color.RAW, wide=dtype == DType.UINT16)


def read_window(file: Array, header: np.void, type: PixelType, window: Window) -> Array | None:
    """Decodes a window. None if native code cannot make this type of pixels from the file."""
    pixels = _native.decode_window(file, np.array(header), type.native(), *window)
    if isinstance(pixels, str):
        raise UnreadableError(pixels)
    return pixels


def read(file: Array, header: np.void, wanted: Wanted) -> Picture | None:
    """Decodes a whole image. None if another library must, as for an animated WebP file."""
    dtype = DType.UINT16 if header["bits"] == 16 else DType.UINT8
    if wanted.unchanged:
        return _own_channels(file, header, dtype)
    for color in (Color.RAW, Color.RGB) if wanted.raw else (Color.RGB,):
        if (pixels := _read_whole(file, header, pixel_type(color, dtype))) is not None:
            claimed = _png_bits(file, pixels) if dtype == DType.UINT16 else None
            return Picture(pixels, claimed_bits=claimed)
    return None


def _read_whole(file: Array, header: np.void, type: PixelType) -> Array | None:
    return read_window(file, header, type, ((0, 0), size_of(header), FULL, 1))


def _own_channels(file: Array, header: np.void, dtype: DType) -> Picture | None:
    """For UNCHANGED: the channels that the file has, with a palette's colours looked up."""
    format = format_of(header)
    if format == "WebP":  # Its native decoder drops alpha.
        return None
    if format == "JPEG":
        kind, color = 0, Color.GRAY if header["components"] == 1 else Color.RGB
    else:
        kind = int(file[_PNG_COLOR_TYPE_AT])
        color = Color.RGB if kind & _PNG_COLOR and not kind & _PNG_PALETTE else Color.RAW
    pixels = _read_whole(
        file, header, pixel_type(color, dtype)._replace(alpha=bool(kind & _PNG_ALPHA))
    )
    assert pixels is not None
    return Picture(_png_palette(file)[pixels[..., 0]] if kind & _PNG_PALETTE else pixels)


def _png_chunk(file: Array, name: bytes) -> Array:
    """The data of a chunk that comes before the pixels. It is empty if there is none."""
    at = 8  # After the signature. A chunk has a length, a name, its data and a checksum.
    while True:
        length, found = struct.unpack_from(">I4s", file.data, at)
        if found == name:
            return file[at + 8 : at + 8 + length]
        if found == b"IDAT":
            return file[:0]
        at += 12 + length


def _png_palette(file: Array) -> Array:
    """Each index's colour, and its alpha if any has one. An index past the palette is black."""
    colors, alphas = _png_chunk(file, b"PLTE"), _png_chunk(file, b"tRNS")[:256]
    if not 0 < len(colors) <= 3 * 256 or len(colors) % 3:
        raise damaged("PNG")
    table = np.full((256, 4), (0, 0, 0, 255), np.uint8)
    table[: len(colors) // 3, :3], table[: len(alphas), 3] = colors.reshape(-1, 3), alphas
    return table if len(alphas) else table[:, :3]


def _png_bits(file: Array, pixels: Array) -> int | None:
    """The depth that a 16-bit file's sBIT chunk gives its values, if it has one."""
    bits = int(stated[0]) if len(stated := _png_chunk(file, b"sBIT")) else 0
    if not 8 <= bits < 16:
        return None
    # PNG tells a writer to scale such values up to 16 bits, which leaves the low bits of a dark
    # pixel at 0 or 1. Some writers do not.
    return bits if (pixels % 2 ** (16 - bits) > 1).any() else 16
