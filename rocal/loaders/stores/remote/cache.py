"""Blocks of objects, in a folder of bounded size that processes share.

An entry is a block's bytes, and then a checksum for each slice of them, so that a small read checks
little more than it needs. It appears whole, by a rename, and a reader that has opened it is not
troubled by its removal. Writers take turns to update a file that holds the folder's size.
"""

import contextlib
import os
import struct
import time
from pathlib import Path

from rocal import _native
from rocal._cache import private_file
from rocal.runtime.file_lock import file_lock

FOLDER, _VERSION_1_FOLDER = "remote-v2", "remote-v1"
BLOCK_BYTES = 4 << 20
KEPT_SHARE = 0.9  # Of the limit, after making room. That lists the folder, so it has to be rare.

_SLICE_BYTES = 16 << 10
_CHECKSUM_BYTES = 4
_PAGE_BYTES = 4096
_LOCK_SECONDS = 5
_LOCK, _SIZE_FILE = ".lock", ".size"
_PAUSE_SECONDS = 30  # After a write has failed.


class BlockCache:
    """Keeps blocks by name, and removes those that were used longest ago to make room."""

    def __init__(self, folder: Path, limit: int) -> None:
        self._folder, self._old_folder = folder, folder.with_name(_VERSION_1_FOLDER)
        self._limit = limit
        self._paused_until = 0.0

    def can_keep(self, nbytes: float) -> bool:
        return nbytes <= self._limit * KEPT_SHARE and time.monotonic() >= self._paused_until

    def read(self, name: str, size: int, offset: int, count: int) -> bytes | None:
        """Part of a block of `size` bytes. None if it is missing, or is damaged there."""
        if self._limit:
            with contextlib.suppress(OSError):
                try:
                    return self._read(name, size, offset, count)
                except FileNotFoundError:
                    self._migrate(name, size)
                    return self._read(name, size, offset, count)
        return None

    def write(self, name: str, data: bytes) -> None:
        """Does nothing if the folder cannot be written to."""
        checksums = _checksums(name, data, 0)
        if not self.can_keep(needed := _footprint(len(data) + len(checksums))):
            return
        with file_lock(self._folder / _LOCK, _LOCK_SECONDS) as locked, contextlib.suppress(OSError):
            if locked:  # Or else its holder may be a process that was suspended.
                self._count(needed)
                with private_file(self._folder / name) as entry:
                    entry.writelines([data, checksums])
                return
        self._paused_until = time.monotonic() + _PAUSE_SECONDS

    def _read(self, name: str, size: int, offset: int, count: int) -> bytes | None:
        first, last = offset // _SLICE_BYTES, (offset + count - 1) // _SLICE_BYTES
        start, end = first * _SLICE_BYTES, min((last + 1) * _SLICE_BYTES, size)
        entry = os.open(path := f"{self._folder}/{name}", os.O_RDONLY)
        try:
            data = os.pread(entry, end - start, start)
            wanted = (last + 1 - first) * _CHECKSUM_BYTES
            stored = os.pread(entry, wanted, size + first * _CHECKSUM_BYTES)
            if len(stored) != wanted or stored != _checksums(name, data, first):
                os.unlink(path)
                return None
            with contextlib.suppress(OSError):  # A folder that cannot be written to is still read.
                os.utime(entry)
        finally:
            os.close(entry)
        return data[offset - start : offset - start + count]

    def _migrate(self, name: str, size: int) -> None:
        """Gives an entry of version 1 its checksums. Two processes that do so write the same."""
        with open(old := f"{self._old_folder}/{name}", "r+b") as entry:
            if os.fstat(entry.fileno()).st_size == size:
                entry.write(_checksums(name, entry.read(size), 0))
        self._folder.mkdir(0o700, exist_ok=True)
        os.replace(old, self._folder / name)

    def _count(self, needed: int) -> None:
        """Adds an entry to the folder's recorded size, and makes room for it if need be.

        This comes before the write, so a writer that is killed leaves the count too high and not
        too low.
        """
        with open(
            os.open(self._folder / _SIZE_FILE, os.O_RDWR | os.O_CREAT, 0o600), "r+b"
        ) as size_file:
            used = int(counted) if (counted := size_file.read(20)).isdigit() else self._limit
            if used + needed > self._limit:
                used = self._shrink_to(int(self._limit * KEPT_SHARE) - needed)
            os.pwrite(size_file.fileno(), b"%020d" % (used + needed), 0)

    def _shrink_to(self, target: int) -> int:
        """Removes the entries that were used longest ago. Returns the size that is left."""
        entries = []
        for folder in (self._old_folder, self._folder):
            with contextlib.suppress(FileNotFoundError, PermissionError):
                for path in folder.glob("[!.]*"):
                    with contextlib.suppress(FileNotFoundError):  # Readers move and remove some.
                        entries.append((path.stat(), path))
        used = sum(_footprint(status.st_size) for status, _ in entries)
        for status, path in sorted(entries, key=lambda entry: entry[0].st_mtime_ns):
            if used <= target:
                break
            path.unlink(missing_ok=True)
            used -= _footprint(status.st_size)
        return used


def _checksums(name: str, data: bytes, first: int) -> bytes:
    """The checksums of the slices from number `first` on. They also cover the entry's name and each
    slice's number."""
    salt = _native.crc32c(name.encode(), False)
    sums = [
        _native.crc32c(data[start : start + _SLICE_BYTES], False) ^ salt ^ number
        for number, start in enumerate(range(0, len(data), _SLICE_BYTES), first)
    ]
    return struct.pack(f"<{len(sums)}I", *sums)


def _footprint(size: int) -> int:
    return -(-size // _PAGE_BYTES) * _PAGE_BYTES
