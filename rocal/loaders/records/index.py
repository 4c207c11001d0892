"""Where each record lies. Scans of large files are kept in the cache folder."""

import json
import os
import stat
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Self

import numpy as np

from rocal import _native
from rocal._cache import cache_folder, entry_path, read_entry, write_entry
from rocal._dtypes import Array
from rocal.errors import DataError
from rocal.loaders.records.inflate import is_compressed, plain_copy

VERSION = 1
CACHED_FROM_BYTES = 8 << 20  # A smaller file is scanned about as quickly as an entry is found.

_SCAN_THREADS = 16  # They mostly wait for storage.
_START_BYTES = 512


@dataclass(frozen=True)
class Format:
    name: str
    native: _native.RecordFormat
    record: str  # What its users call a record, and a field.
    field: str
    in_folder: Callable[[str], bool]  # Whether a file with this lower-case name holds records.
    stored_names: Callable[[str], list[str]]  # The fields that a key stands for, best first.


@dataclass(frozen=True)
class RecordIndex:
    stamp: str  # The file's size and time of change.
    ranges: Array  # int64 [records, 2]: offset and size.
    # For tar files: each record's key, and its fields with a "/" after each. A NUL ends each.
    keys: bytes
    layouts: bytes

    def to_bytes(self) -> bytes:
        """A line of JSON, then the rest."""
        head = {"stamp": self.stamp, "records": len(self.ranges), "key_bytes": len(self.keys)}
        ranges = self.ranges.astype("<i8").tobytes()
        return b"".join([json.dumps(head).encode(), b"\n", ranges, self.keys, self.layouts])

    @classmethod
    def from_bytes(cls, stored: bytes) -> Self:
        line, _, rest = stored.partition(b"\n")
        head = json.loads(line)
        ranges = np.frombuffer(rest, "<i8", 2 * head["records"]).reshape(-1, 2)
        text = rest[ranges.nbytes :]
        return cls(head["stamp"], ranges, text[: head["key_bytes"]], text[head["key_bytes"] :])


def index_files(format: Format, paths: list[str]) -> list[tuple[str, RecordIndex]]:
    """For each file: the one to read, which may be a plain copy, and its index."""
    stopped = threading.Event()

    def check() -> None:
        if stopped.is_set():
            raise CancelledError

    pool = ThreadPoolExecutor(_SCAN_THREADS, "rocal-scan")
    try:
        return list(pool.map(lambda path: _index_file(format, path, check), paths))
    finally:
        stopped.set()
        pool.shutdown(cancel_futures=True)


def _index_file(format: Format, path: str, check: Callable[[], None]) -> tuple[str, RecordIndex]:
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            raise DataError(f"cannot read {path}: it is not a regular file")
        with open(path, "rb", buffering=0) as file:
            start = file.read(_START_BYTES)
    except OSError as error:
        raise DataError(f"cannot read {path}: {error.strerror}") from None
    stamp = f"{status.st_size}-{status.st_mtime_ns}"
    # A record's length can look like a zlib header, so the format's own checksum has first say.
    compressed = not format.native.recognises(start) and is_compressed(start)
    plain = plain_copy(path, stamp, check) if compressed else os.path.abspath(path)

    folder = cache_folder() / f"{format.name}-index-v{VERSION}"
    entry = entry_path(folder, os.fsencode(os.path.realpath(path)))
    cached = status.st_size >= CACHED_FROM_BYTES
    stored = cached and read_entry(entry)
    if stored and (index := RecordIndex.from_bytes(stored)).stamp == stamp:
        return plain, index
    try:
        index = RecordIndex(stamp, *format.native.scan(os.fsencode(plain), check))
    except RuntimeError as error:
        stub = start.startswith(b"version https://git-lfs")
        advice = ". It is a Git LFS stub: run `git lfs pull`" * stub
        raise DataError(f"cannot read {path}: {error}{advice}") from None
    if cached:
        write_entry(entry, index.to_bytes())
    return plain, index
