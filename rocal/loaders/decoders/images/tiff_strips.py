"""Unpacks the strips or tiles of a TIFF image.

tifffile could do this, but it needs the 80 MB package imagecodecs for LZW, PackBits, Zstandard and
odd depths. Without that package it also puts no limit on what a strip inflates to.
"""

import sys
import zlib
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from rocal import _native, limits
from rocal._dtypes import Array
from rocal.loaders.decoders.images.picture import UnreadableError

_NO_COMPRESSION = 1
YCBCR = 6  # A value of PhotometricInterpretation.
_BYTE_COUNT_TAGS = {279, 325}  # StripByteCounts and TileByteCounts.
_DIFFERENCES, _FLOAT_DIFFERENCES = 2, 3  # Predictors.
_MIRRORED_BYTES = np.packbits(np.unpackbits(np.arange(256, dtype=np.uint8)), bitorder="little")
_DAMAGED = "the TIFF data is damaged or cut short, inside a strip or a tile"


class Strips:
    """Where an image's strips or tiles lie in its file. Here a tile counts as a strip.

    `page` is tifffile's. Strips that reach past the file or the limits are refused at once.
    """

    def __init__(self, page: Any, file: Array) -> None:
        self._page, self._file = page, file
        height, width = page.imagelength, page.imagewidth
        self._planes = page.samplesperpixel if page.planarconfig == 2 else 1
        if self._planes > 1 and page.imagedepth > 1:
            raise UnreadableError("it is a volume, not an image")
        self._rows = page.tilelength if page.is_tiled else page.rowsperstrip or height
        self._columns = page.tilewidth if page.is_tiled else width
        self._down, self._across = -(-height // self._rows), -(-width // self._columns)
        count = self._down * self._across
        padding = count * self._rows * self._columns - height * width
        if padding > limits.current().image_pixels:
            limit = limits.current()._describe("image_pixels")
            raise UnreadableError(f"its tiles of {self._columns}x{self._rows} are past {limit}")
        if len(page.dataoffsets) < count * self._planes:
            raise UnreadableError(_DAMAGED)

        unpacked_sizes = np.full((self._planes, count), self._strip_bytes(self._rows))
        if not page.is_tiled:
            unpacked_sizes[:, -1] = self._strip_bytes(height - (count - 1) * self._rows)
        unpacked_sizes = unpacked_sizes.ravel()
        offsets = np.array(page.dataoffsets[: len(unpacked_sizes)], np.int64)
        sizes = np.array(page.databytecounts[: len(unpacked_sizes)], np.int64)
        if page.compression == _NO_COMPRESSION:  # Writers get these sizes wrong.
            sizes = unpacked_sizes
        elif len(unpacked_sizes) == 1 and not (
            sizes[0] and _BYTE_COUNT_TAGS & set(page.tags.keys())
        ):
            sizes = len(file) - offsets  # No size is stated.
        if ((offsets <= 0) | (sizes < 0) | (sizes > len(file) - offsets)).any():
            raise UnreadableError(_DAMAGED)
        # A strip's offset and size in the file, and its offset and size once it is unpacked.
        self._table = np.stack(
            [offsets, sizes, unpacked_sizes.cumsum() - unpacked_sizes, unpacked_sizes], axis=1
        )

    def _strip_bytes(self, rows: int) -> int:
        page, columns = self._page, self._columns
        samples = page.samplesperpixel // self._planes
        if samples == 3 and page.photometric == YCBCR:  # A block of pixels shares two chromas.
            across, down = page.subsampling or (2, 2)
            rows, columns, samples = -(-rows // down), -(-columns // across), across * down + 2
        return rows * -(-columns * samples * page.bitspersample // 8)

    @property
    def unpacked_bytes(self) -> int:
        return int(self._table[:, 3].sum())

    def unpacked(self) -> Array:
        """The bytes of every strip, one after another."""
        file = _MIRRORED_BYTES[self._file] if self._page.fillorder == 2 else self._file
        target = np.empty(self.unpacked_bytes, np.uint8)
        if not UNPACKERS[self._page.compression](file, self._table, target):
            raise UnreadableError(_DAMAGED)
        return target

    def samples(self) -> Array:
        """The image's values, as [height, width, bands]."""
        page = self._page
        dtype, bits = page.dtype, page.bitspersample
        whole_words = dtype is not None and bits == 8 * dtype.itemsize and dtype.kind in "uif"
        if not whole_words and not (page.sampleformat == 1 and bits < 16):
            kind = getattr(page.sampleformat, "name", "UINT")
            raise UnreadableError(f"rocal cannot read TIFF samples of {bits} bits of type {kind}")
        rows = self.unpacked().reshape(-1, self._strip_bytes(1))
        bands = page.samplesperpixel // self._planes
        if whole_words:
            values = self._words(rows, bands)
        else:
            values = _packed_values(rows, bits, self._columns * bands)
        strip_rows = (self._down, self._across, self._rows) if page.is_tiled else (1, 1, -1)
        values = values.reshape(self._planes, *strip_rows, self._columns, bands)
        values = values.transpose(1, 3, 2, 4, 0, 5)
        image = values.reshape(-1, self._across * self._columns, page.samplesperpixel)
        return image[: page.imagelength, : page.imagewidth]

    def _words(self, rows: Array, bands: int) -> Array:
        """Values of 8, 16, 32 or 64 bits. With a predictor, each is stored as its difference from
        the one to its left."""
        page, dtype = self._page, self._page.dtype
        predictor = 1 if page.compression == _NO_COMPRESSION else page.predictor
        if predictor == _FLOAT_DIFFERENCES:
            # A row holds the high bytes of all its values, then their second bytes, and so on.
            rows = rows.reshape(len(rows), -1, bands).cumsum(axis=1, dtype=np.uint8)
            rows = rows.reshape(len(rows), dtype.itemsize, -1).swapaxes(1, 2).copy()
            return rows.view(dtype.newbyteorder(">")).astype(dtype)
        values = rows.view(dtype.newbyteorder(page.parent.byteorder)).astype(dtype, copy=False)
        if predictor == _DIFFERENCES:
            words = values.view(f"u{dtype.itemsize}").reshape(len(rows), -1, bands)
            words.cumsum(axis=1, dtype=words.dtype, out=words)
        elif predictor != 1:
            raise UnreadableError(f"rocal cannot undo TIFF's predictor {predictor}")
        return values


def _packed_values(rows: Array, bits: int, count: int) -> Array:
    """`count` values from each row, which do not start at whole bytes."""
    digits = np.unpackbits(rows, axis=1, count=count * bits).reshape(len(rows), count, bits)
    values: Array = digits[..., 0].astype(np.uint8 if bits < 8 else np.uint16)
    for place in range(1, bits):
        values <<= 1
        values |= digits[..., place]
    return values


def _copy(file: Array, table: Array, target: Array) -> bool:
    source, room = file.data, target.data
    for offset, size, start, _ in table.tolist():
        room[start : start + size] = source[offset : offset + size]
    return True


def _inflate(decompressor: Callable[[], Any], file: Array, table: Array, target: Array) -> bool:
    # Inflating goes on past a strip's size, so as to reach its checksum: the last strip may be
    # padded, and damage may make any strip longer.
    most = 2 * int(table[0, 3]) + 1024
    source, room = file.data, target.data
    for offset, size, start, unpacked_size in table.tolist():
        strip = decompressor().decompress(source[offset : offset + size], most)
        if len(strip) < unpacked_size:
            return False
        room[start : start + unpacked_size] = memoryview(strip)[:unpacked_size]
    return True


def _lzma() -> Any:
    import lzma  # Some builds of Python lack it.

    return lzma.LZMADecompressor()


def _zstandard() -> Any:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return zstd.ZstdDecompressor()


# By the number of the compression. Each takes the file, the table of strips and the target. If a
# strip is damaged, it returns False or raises its library's error.
UNPACKERS: dict[int, Callable[[Array, Array, Array], bool]] = {
    _NO_COMPRESSION: _copy,
    5: _native.unpack_lzw,
    8: partial(_inflate, zlib.decompressobj),
    32773: _native.unpack_packbits,
    32946: partial(_inflate, zlib.decompressobj),
    34925: partial(_inflate, _lzma),
    50000: partial(_inflate, _zstandard),
}
