"""Reads AVIF, JPEG 2000, BMP, GIF and PNM files through OpenCV."""

import contextlib
import re
import struct
from collections.abc import Callable, Iterator

import numpy as np

from rocal._dtypes import Array
from rocal.loaders.decoders.images.picture import Picture, UnreadableError, Wanted, damaged
from rocal.loaders.decoders.images.quiet import quiet_opencv
from rocal.types import DType

_GIF_EXTENSION, _GIF_FRAME_CONTROL = 0x21, 0xF9
_PNM_HEADER = re.compile(rb"P\d(?:(?:\s|#[^\r\n]*+)++(\d{1,9}+)){3}")  # Width, height, white.


@contextlib.contextmanager
def memory_errors() -> Iterator[None]:
    """Raises MemoryError if OpenCV runs out of memory, which is no fault of the file."""
    import cv2

    try:
        yield
    except cv2.error as error:
        if "Insufficient memory" in str(error):  # Threads share the attributes of a cv2.error.
            raise MemoryError from None
        raise


def imdecode(file: Array, format: str, own_channels: bool = False) -> Array:
    """Decodes a file at its own depth, and ignores its orientation.

    The result is BGR. With `own_channels` it may also be grey or BGRA.
    """
    import cv2

    flags = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
    flags = cv2.IMREAD_UNCHANGED if own_channels else flags
    with contextlib.suppress(cv2.error), memory_errors(), quiet_opencv():
        if (pixels := cv2.imdecode(file, flags)) is not None:
            return np.atleast_3d(pixels)
    raise damaged(format)


def read(file: Array, header: np.void, format: str, wanted: Wanted) -> Picture:
    if wanted.unchanged:
        return Picture(_own_channels(file, format))
    gain, bits = None, int(header["bits"])
    if edit := _EDITS.get(format):
        edited = bytearray(file)
        try:
            gain = edit(edited, wanted.raw)
        except (struct.error, IndexError):
            raise damaged(format) from None
        file = np.frombuffer(edited, np.uint8)
    pixels = imdecode(file, format)
    if gain and wanted.raw:
        pixels = np.rint(pixels * gain).astype(pixels.dtype)
    elif gain and wanted.dtype == DType.UINT8:
        pixels = np.rint(np.minimum(pixels * gain, 255)).astype(np.uint8)
    return Picture(pixels, bgr=True, bits=bits)


def _own_channels(file: Array, format: str) -> Array:
    import cv2

    if format == "PNM":
        _edit_pnm(edited := bytearray(file), raw=True)
        file = np.frombuffer(edited, np.uint8)
    pixels = imdecode(file, format, own_channels=True)
    swap = {3: cv2.COLOR_BGR2RGB, 4: cv2.COLOR_BGRA2RGBA}.get(pixels.shape[2])
    return pixels if swap is None else cv2.cvtColor(pixels, swap, dst=pixels)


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


def _edit_pnm(file: bytearray, raw: bool) -> float | None:
    if file[1] in b"14":  # Bitmaps state no white.
        return 1 / 255 if raw else None
    if not (header := _PNM_HEADER.match(file)) or not 0 < (white := int(header[1])) < 2**16:
        raise UnreadableError("the PNM header is damaged")
    file[header.start(1) : header.end(1)] = b"255" if white < 256 else b"65535"
    return None if raw or white in (255, 65535) else 255 / white


def _grey_ramp(entries: int, entry_bytes: int) -> bytes:
    return bytes(level for level in range(min(entries, 256)) for _ in range(entry_bytes))


# OpenCV blends some transparent pixels, applies palettes and stretches some grey levels, and has no
# switches for these. So a copy of the file is edited until it has no reason to: for RAW, palette
# entry i becomes the grey i. An edit returns the gain that takes OpenCV's levels to the wanted
# ones, if they still differ.
_EDITS: dict[str, Callable[[bytearray, bool], float | None]] = {
    "BMP": _edit_bmp,
    "GIF": _edit_gif,
    "PNM": _edit_pnm,
}
