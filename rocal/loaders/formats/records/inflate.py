"""Caches a decompressed copy of each compressed file, so that it can be read out of order.

A copy appears whole or not at all. The file's index has a checksum for each record, and every read
is checked against it. So a build can trust a copy without reading it first.
"""

import os
import struct
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path

import numpy as np

from rocal import _native, limits
from rocal._cache import (
    FileVersion,
    cache_folder,
    entry_path,
    if_possible,
    private_file,
    private_folder,
)
from rocal._dtypes import Array
from rocal._shortage import reraise_unless_bad_sample
from rocal.errors import DataError
from rocal.runtime.file_lock import file_lock
from rocal.runtime.reading import CHUNK_BYTES, chunks_of, opened, progress, reading

UNUSED_SECONDS = 30 * 24 * 3600

_DRAFT_SECONDS = 3600  # Untouched for so long, a draft was left by a process that was killed.
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS
_FED_BYTES = 32 << 10  # zlib copies the input that it has not used, at the end of every stream.

Report = Callable[[float], None]  # Is told what share of a compressed file has been inflated.


def unreported(share: float) -> None:
    """A Report for callers that show no progress."""
    pass


def is_compressed(start: bytes) -> bool:
    """Whether a file starts with a gzip or a zlib header."""
    if start.startswith(b"\x1f\x8b\x08"):
        return True
    return len(start) > 1 and start[0] & 0x8F == 8 and int.from_bytes(start[:2]) % 31 == 0


class PlainCopy:
    """The decompressed copy of one file. A new version of the file replaces the same copy."""

    folder_name = "inflated-v1"

    def __init__(self, original: str, real_path: str, report: Report = unreported) -> None:
        with reading(cache_folder()):
            self._stem = entry_path(private_folder(self.folder_name), os.fsencode(real_path))
        self._original, self._report = original, report
        self.path = self._stem.with_suffix(".plain")

    def lock(self) -> AbstractContextManager[bool]:
        return file_lock(self._stem)

    def use(self, least_bytes: int) -> bool:
        """Whether the copy exists and has at least this size.

        This also marks it as recently used.
        """
        size = -1
        with if_possible(), reading(self.path):
            size = self.path.stat().st_size
            os.utime(self.path)
        return size >= least_bytes

    def checksums(self, ranges: Array) -> Array | None:
        """The CRC-32C of the records at these offsets and sizes, or None if they cannot be read."""
        try:
            with reading(self.path):
                return _native.checksums(os.fsencode(self.path), ranges, progress)
        except RuntimeError:
            return None

    def repair(self, ranges: Array, checksums: Array) -> None:
        """Makes the copy again, unless these records are sound or another rank has just done so."""

        def is_sound() -> bool:
            found = self.checksums(ranges)
            return found is not None and np.array_equal(found, checksums)

        if not is_sound():
            with self.lock():
                if not is_sound():
                    self.write()

    def write(self) -> None:
        try:
            _remove_unused(self.path.parent)
            with private_file(self.path) as file:
                for chunk in self.contents():
                    with reading(self.path):
                        file.write(chunk)
        except OSError as error:
            raise self.unusable(str(error.strerror)) from None

    def contents(self) -> Iterator[bytes | memoryview]:
        return _inflated(self._original, self._report)

    def unusable(self, cause: str) -> DataError:
        error = DataError.about(
            self._original,
            f" is compressed, and its plain copy cannot be written to {self.path.parent}: {cause}. "
            "Make room, or set ROCAL_CACHE_DIR to another folder",
        )
        error.passing = True
        return error

    def migrate(self, version: FileVersion, tail: bytes) -> bool:
        """Takes over a copy that an earlier version made, and returns whether there was a good one.

        Such a copy is named after its file's size and time. It is good if it matches the checksum
        at the end of the compressed file, whose last bytes are `tail`.
        """
        with if_possible():
            old = self._stem.with_suffix(f".{version.size}-{version.mtime_ns}")
            if tail.endswith(_trailers_for(old)):
                old.replace(self.path)
                return True
            old.unlink()
        return False


def _trailers_for(plain: Path) -> tuple[bytes, ...]:
    """How a gzip and a zlib stream of a file would end."""
    crc, adler, size = 0, 1, 0
    with opened(plain) as file:
        for chunk in chunks_of(file):
            crc, adler, size = zlib.crc32(chunk, crc), zlib.adler32(chunk, adler), size + len(chunk)
    # gzip's trailer for nothing is zeros, which may also pad any file.
    return (struct.pack("<II", crc, size % 2**32), struct.pack(">I", adler)) if size else ()


def _remove_unused(folder: Path) -> None:
    """Deletes copies that have not been used for a month, and drafts that were never finished.

    That means looking at every file, so it is done at most once an hour.
    """
    swept = folder / ".swept"
    with reading(folder):
        if swept.exists() and abs(time.time() - swept.stat().st_mtime) < _DRAFT_SECONDS:
            return
        folder.mkdir(0o700, parents=True, exist_ok=True)
        with if_possible():  # The disk may be full until this is done.
            swept.touch(0o600)
        paths = list(folder.iterdir())
    for path in paths:
        with if_possible(), reading(path):
            status = path.stat()
            idle = time.time() - max(status.st_atime, status.st_mtime)
            if idle > (_DRAFT_SECONDS if path.suffix == ".draft" else UNUSED_SECONDS):
                path.unlink()


def _inflated(path: str, report: Report) -> Iterator[bytes]:
    """Yields the decompressed contents of a gzip or zlib file, in chunks."""
    stream, pending, total = zlib.decompressobj(_GZIP_OR_ZLIB), b"", 0
    try:
        with opened(path) as file:
            with reading(path):
                size = max(os.fstat(file.fileno()).st_size, 1)
            chunks = (
                chunk[start : start + _FED_BYTES]
                for chunk in chunks_of(file)
                for start in range(0, len(chunk), _FED_BYTES)
            )
            while pending := pending or next(chunks, b""):
                if stream.eof:  # Zeros may pad a file, and another stream may be joined to it.
                    if not (pending := pending.lstrip(b"\0")):
                        continue
                    stream = zlib.decompressobj(_GZIP_OR_ZLIB)
                chunk = stream.decompress(pending, CHUNK_BYTES)
                pending = stream.unused_data if stream.eof else stream.unconsumed_tail
                if (total := total + len(chunk)) > limits.current().inflated_bytes:
                    limit = limits.current()._describe("inflated_bytes")
                    raise DataError.about(path, f" inflates past {limit}")
                report(min(file.tell() / size, 1))
                yield chunk
    except (OSError, zlib.error) as error:
        reraise_unless_bad_sample(error)
        raise DataError(f"cannot decompress {path}: {getattr(error, 'strerror', error)}") from None
    if not stream.eof:
        raise DataError(f"cannot decompress {path}: the file is cut short")
