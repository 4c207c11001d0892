"""Blocks of objects, in a folder of bounded size that processes share.

An entry is a block's bytes. It appears whole, by a rename, and a reader that has opened it is not
troubled by its removal. Writers take turns to update a file that holds the folder's size.
"""

import contextlib
import os
import time
from pathlib import Path

from rocal._cache import private_file
from rocal.runtime.file_lock import file_lock

BLOCK_BYTES = 4 << 20
KEPT_SHARE = 0.9  # Of the limit, after making room. That lists the folder, so it has to be rare.

_PAGE_BYTES = 4096
_LOCK_SECONDS = 5
_LOCK, _TALLY = ".lock", ".size"
_REST_SECONDS = 30  # After a write has failed.


class BlockCache:
    """Keeps blocks by name, and removes those that were used longest ago to make room."""

    def __init__(self, folder: Path, limit: int) -> None:
        self._folder = folder
        self._limit = limit
        self._resting_until = 0.0

    def can_keep(self, nbytes: int) -> bool:
        return nbytes <= self._limit * KEPT_SHARE and time.monotonic() >= self._resting_until

    def read(self, name: str, size: int, offset: int, count: int) -> bytes | None:
        """Part of an entry. None if it is missing, or is not of this size."""
        if not self._limit:
            return None
        try:
            entry = os.open(f"{self._folder}/{name}", os.O_RDONLY)
        except OSError:
            return None
        data = None
        with contextlib.suppress(OSError):
            if os.fstat(entry).st_size == size:
                data = os.pread(entry, count, offset)
                os.utime(entry)
        os.close(entry)
        return data

    def write(self, name: str, data: bytes) -> None:
        """Does nothing if the folder cannot be written to."""
        if not self.can_keep(_footprint(len(data))):
            return
        with file_lock(self._folder / _LOCK, _LOCK_SECONDS) as locked, contextlib.suppress(OSError):
            if locked:  # Or else its holder may be a process that was suspended.
                self._count(_footprint(len(data)))
                with private_file(self._folder / name) as entry:
                    entry.write(data)
                return
        self._resting_until = time.monotonic() + _REST_SECONDS

    def _count(self, needed: int) -> None:
        """Comes before the write, so that a writer that is killed leaves the count too high."""
        with open(os.open(self._folder / _TALLY, os.O_RDWR | os.O_CREAT, 0o600), "r+b") as tally:
            used = int(counted) if (counted := tally.read()).isdigit() else self._limit
            if used + needed > self._limit:
                used = self._shrink_to(int(self._limit * KEPT_SHARE) - needed)
            os.pwrite(tally.fileno(), b"%020d" % (used + needed), 0)

    def _shrink_to(self, target: int) -> int:
        """Removes the entries that were used longest ago. Returns the size that is left."""
        with os.scandir(self._folder) as listed:
            entries = [(each.stat(), each.path) for each in listed if each.name[0] != "."]
        used = sum(_footprint(status.st_size) for status, _ in entries)
        for status, path in sorted(entries, key=lambda entry: entry[0].st_mtime_ns):
            if used <= target:
                break
            os.unlink(path)
            used -= _footprint(status.st_size)
        return used


def _footprint(size: int) -> int:
    return -(-size // _PAGE_BYTES) * _PAGE_BYTES
