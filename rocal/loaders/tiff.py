"""Checks a TIFF file's strips or tiles, where OpenCV passes over libtiff's errors."""

import struct
import zlib
from enum import IntEnum

import numpy as np

from rocal import _native
from rocal._dtypes import Array

_NONE, _LZW, _JPEG, _PACKBITS = 1, 5, 7, 32773
_DEFLATE = (8, 32946)
_YCBCR = 6
_TYPES = {1: "u1", 3: "u2", 4: "u4", 6: "u1", 7: "u1", 8: "u2", 9: "u4", 16: "u8"}
_MIRRORED = np.packbits(np.unpackbits(np.arange(256, dtype=np.uint8)), bitorder="little")


class Tag(IntEnum):
    WIDTH = 256
    HEIGHT = 257
    BITS = 258
    COMPRESSION = 259
    PHOTOMETRIC = 262
    FILL_ORDER = 266
    STRIP_OFFSETS = 273
    ORIENTATION = 274
    SAMPLES = 277
    ROWS_PER_STRIP = 278
    STRIP_SIZES = 279
    PLANAR = 284
    PALETTE = 320
    TILE_WIDTH = 322
    TILE_HEIGHT = 323
    TILE_OFFSETS = 324
    TILE_SIZES = 325
    EXTRA_SAMPLES = 338
    JPEG_TABLES = 347
    SUBSAMPLING = 530


class Directory:
    """The first image's tags. A malformed one raises struct.error or IndexError."""

    def __init__(self, file: memoryview) -> None:
        self._file = file
        self.order = order = ">" if file[:2] == b"MM" else "<"
        (start,) = struct.unpack_from(order + "I", file, 4)
        (count,) = struct.unpack_from(order + "H", file, start)
        entries = reversed(range(start + 2, start + 2 + 12 * count, 12))  # The first one counts.
        # Where each tag's value is, or else the offset of its values.
        self.places = {struct.unpack_from(order + "H", file, at)[0]: at + 8 for at in entries}

    def numbers(self, *tags: Tag) -> list[int]:
        """Those of the first of these tags that the file has."""
        if not (at := next(filter(None, map(self.places.get, tags)), None)):
            return []
        kind, count, offset = struct.unpack_from(self.order + "HII", self._file, at - 6)
        dtype = np.dtype(self.order + _TYPES.get(kind, "u1"))
        start = at if count * dtype.itemsize <= 4 else offset
        count = min(count, (len(self._file) - start) // dtype.itemsize)
        return np.frombuffer(self._file, dtype, count, start).tolist() if count > 0 else []

    def number(self, tag: Tag, default: int) -> int:
        return next(iter(self.numbers(tag)), 0) or default


def is_sound(file: Array) -> bool:
    """For a file that OpenCV has decoded, and whose image and tiles are thus of a bearable size."""
    tags = Directory(file.data)
    offsets = tags.numbers(Tag.TILE_OFFSETS, Tag.STRIP_OFFSETS)
    if (needs := _unpacked_sizes(tags, len(offsets))) is None:
        return False
    compression, sizes = (
        tags.number(Tag.COMPRESSION, _NONE),
        tags.numbers(Tag.TILE_SIZES, Tag.STRIP_SIZES),
    )
    if compression == _NONE:  # Writers get these sizes wrong, and libtiff mends them.
        sizes = needs
    elif len(needs) == 1 and not any(sizes):
        sizes = [max(len(file) - offsets[0], 0)]
    strips = list(zip(offsets, sizes, needs, strict=False))
    if len(strips) < len(needs) or any(at + size > len(file) for at, size, _ in strips):
        return False
    if compression == _JPEG:
        tables = bytes(number & 255 for number in tags.numbers(Tag.JPEG_TABLES))
        return all(_is_jpeg(tables, file[at : at + size].tobytes()) for at, size, _ in strips)
    if tags.number(Tag.FILL_ORDER, 1) == 2:
        file = _MIRRORED[file]
    if compression in _DEFLATE:
        return all(_inflates(file[at : at + size], need, needs[0]) for at, size, need in strips)
    if compression == _LZW:
        return _native.lzw_strips_are_sound(file, np.array(strips))
    return compression != _PACKBITS or _native.packbits_strips_are_sound(file, np.array(strips))


def _unpacked_sizes(tags: Directory, most: int) -> list[int] | None:
    """The bytes in each strip or tile. None if the image needs more than `most` of them."""
    height, width = tags.number(Tag.HEIGHT, 1), tags.number(Tag.WIDTH, 1)
    bits, samples = tags.number(Tag.BITS, 1), tags.number(Tag.SAMPLES, 1)
    planes, samples = (samples, 1) if tags.number(Tag.PLANAR, 1) == 2 else (1, samples)
    rows = tags.number(Tag.TILE_HEIGHT, min(tags.number(Tag.ROWS_PER_STRIP, height), height))
    columns = tags.number(Tag.TILE_WIDTH, width)
    count = -(-height // rows) * -(-width // columns)
    if count * planes > most:
        return None
    across = down = 1
    if samples == 3 and tags.number(Tag.PHOTOMETRIC, 0) == _YCBCR:  # Blocks share two chromas.
        across, down, *_ = (max(side, 1) for side in (*tags.numbers(Tag.SUBSAMPLING), 2, 2))
        samples = across * down + 2
    line = -(-(-(-columns // across) * samples * bits) // 8)
    last = rows if Tag.TILE_WIDTH in tags.places else height - (count - 1) * rows
    return ([-(-rows // down) * line] * (count - 1) + [-(-last // down) * line]) * planes


def _inflates(strip: Array, need: int, whole: int) -> bool:
    """It reads on for the checksum, as a last strip may be padded and damage may lengthen one."""
    try:
        return len(zlib.decompressobj().decompress(strip.data, 2 * whole + 1024)) >= need
    except zlib.error:
        return False


def _is_jpeg(tables: bytes, strip: bytes) -> bool:
    import cv2

    whole = tables[:-2] + strip[2:] if tables else strip  # Less an end marker and a start marker.
    flags = cv2.IMREAD_REDUCED_GRAYSCALE_8
    return (
        strip[:2] == b"\xff\xd8" and cv2.imdecode(np.frombuffer(whole, np.uint8), flags) is not None
    )
