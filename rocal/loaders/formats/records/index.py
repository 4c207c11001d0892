"""Finds where each record lies in its file. The indexes of large files are kept in the cache."""

import hashlib
import json
import os
import stat
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from rocal import _native
from rocal._cache import (
    FileVersion,
    cache_folder,
    entry_path,
    file_version,
    private_folder,
    read_entry,
    write_entry,
)
from rocal._dtypes import Array
from rocal.errors import DataError
from rocal.loaders.formats.messages import as_data_errors
from rocal.loaders.formats.records.inflate import PlainCopy, Report, is_compressed, unreported
from rocal.loaders.stores.file_set import Scanned
from rocal.loaders.stores.urls import identity, shown
from rocal.runtime.file_lock import file_lock
from rocal.runtime.reading import progress, reading

VERSION = 1
CACHED_FROM_BYTES = 8 << 20  # A smaller file is scanned about as quickly as an entry is found.

START_BYTES = 512  # Enough to tell what a file is.

_END_BYTES = 16 << 10  # At each end of a file. More than the padding of a tar file.
_LEAST_TAR_SAMPLE, _LONGEST_TAR_END = 2 * 512, 22 * 512  # In bytes. A tar block has 512.


@dataclass(frozen=True)
class Format:
    """A kind of file of records, such as TFRecord or tar."""

    name: str
    native: _native.RecordFormat
    in_folder: Callable[[str], bool]  # Whether a file with this lower-case name holds records.
    # What the format's users call a record and a field, for messages.
    record: str = "record"
    field: str = "field"
    # The names under which a field may be stored, best first, given the user's key for it.
    stored_names: Callable[[str], list[str]] = lambda key: [key]
    # Finds a file's records in place of `native`. It raises RuntimeError if the file is bad.
    scan_local: Callable[[str], tuple[Array, bytes, bytes]] | None = None

    def scan(self, path: str) -> tuple[Array, bytes, bytes]:
        """Finds a local file's records. Returns the `ranges`, `keys` and `layouts` of its index."""
        if self.scan_local:
            return self.scan_local(path)
        return self.native.scan(os.fsencode(path), progress)


@dataclass(frozen=True)
class RecordIndex:
    """Where the records of one file lie, and their keys."""

    stamp: str  # The version of the file that it was made from.
    ranges: Array  # int64 [records, 2]: offset and size.
    # For tar files: each record's key, and its fields with a "/" after each. A NUL ends each.
    # An LMDB has only keys. RecordIO has only a letter for each record, which tells its role.
    keys: bytes
    layouts: bytes
    checksums: Array | None = None  # For a plain copy: each record's CRC-32C.

    def to_bytes(self) -> bytes:
        """The stored form, which docs/stored-formats.md describes."""
        head = {"stamp": self.stamp, "records": len(self.ranges), "key_bytes": len(self.keys)}
        tables = self.ranges.astype("<i8").tobytes()
        if self.checksums is not None:
            head["checksums"] = True
            tables += self.checksums.astype("<u4").tobytes()
        return b"".join([json.dumps(head).encode(), b"\n", tables, self.keys, self.layouts])

    @classmethod
    def from_bytes(cls, stored: bytes) -> Self:
        line, _, rest = stored.partition(b"\n")
        head = json.loads(line)
        ranges = np.frombuffer(rest, "<i8", 2 * head["records"]).reshape(-1, 2)
        end, checksums = ranges.nbytes, None
        if head.get("checksums"):
            checksums = np.frombuffer(rest, "<u4", len(ranges), end)
            end += checksums.nbytes
        keys_end = end + head["key_bytes"]
        return cls(head["stamp"], ranges, rest[end:keys_end], rest[keys_end:], checksums)


class IndexEntry:
    """The cache's place for the index of a file. `stamp` tells the file's versions apart."""

    def __init__(self, format: str, file: str, stamp: str) -> None:
        with reading(cache_folder()):
            folder = private_folder(f"{format}-index-v{VERSION}")
        self.path = entry_path(folder, os.fsencode(file))
        self._stamp = stamp

    def load(self) -> RecordIndex | None:
        with reading(self.path):
            stored = read_entry(self.path)
        index = RecordIndex.from_bytes(stored) if stored else None
        return index if index and index.stamp == self._stamp else None

    def save(self, index: RecordIndex) -> RecordIndex:
        with reading(self.path):
            write_entry(self.path, index.to_bytes())
        return index


def _scanned(
    path: str, stamp: str, start: bytes, scan: Callable[[], tuple[Array, bytes, bytes]]
) -> RecordIndex:
    """Makes an index with `scan`, and explains a failure. `start` is the file's first bytes."""
    if not start:
        raise DataError.in_file(
            path,
            "it is empty, as an unfinished download is. Fetch it again, or "
            "name only the other files",
        )
    try:
        return RecordIndex(stamp, *scan())
    except RuntimeError as error:
        stub = start.startswith(b"version https://git-lfs")
        advice = ". It is a Git LFS stub: run `git lfs pull`" if stub else ""
        raise DataError.in_file(path, f"{error}{advice}") from None


class LocalShard(NamedTuple):
    """A local file of records, as it was when it was indexed."""

    path: str  # Absolute.
    plain_copy: PlainCopy | None  # The file to read in its place, if it is compressed.
    version: FileVersion
    # A digest of its index and its two ends. If only the version changes, as after `chmod` or
    # `touch`, the data set is still the same.
    contents: bytes


def index_local(
    format: Format, path: str, report: Report = unreported
) -> tuple[LocalShard, RecordIndex]:
    """Indexes a file on a disk, which may be compressed."""
    with as_data_errors(path), reading(path):
        real_path = os.path.realpath(path)
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise DataError.in_file(path, "it is not a regular file")
        with open(path, "rb", buffering=0) as file:
            version = file_version(file.fileno())
            head = file.read(_END_BYTES)
            tail = os.pread(file.fileno(), _END_BYTES, max(version.size - _END_BYTES, 0))
    native, stamp, start = format.native, str(version), head[:START_BYTES]
    # A record's length can look like a zlib header, so the format's own checksum is tried first.
    compressed = not native.recognises(start) and is_compressed(start)
    absolute = os.path.abspath(path)
    copy = PlainCopy(absolute, real_path, report) if compressed else None

    def scan() -> RecordIndex:
        with reading(plain := copy.path if copy else path):
            return _scanned(path, stamp, start, lambda: format.scan(os.fspath(plain)))

    if copy:
        entry = IndexEntry(format.name, real_path, stamp)
        if not (index := _index_of_copy(entry, copy)):
            with copy.lock():  # Another rank may make both meanwhile.
                if not (index := _index_of_copy(entry, copy)):
                    if not copy.migrate(version, tail):
                        copy.write()
                    index = entry.save(_with_checksums(scan(), copy))
    elif version.size < CACHED_FROM_BYTES:
        index = scan()
    else:
        entry = IndexEntry(format.name, real_path, stamp)
        index = entry.load() or entry.save(scan())
    contents = hashlib.sha256(head + tail + replace(index, stamp="").to_bytes()).digest()
    return LocalShard(absolute, copy, version, contents), index


def _index_of_copy(entry: IndexEntry, copy: PlainCopy) -> RecordIndex | None:
    """The cached index of a plain copy, or None if either is missing.

    A copy that has lost its index is made again, as there are no checksums to verify it with.
    """
    if not (index := entry.load()) or index.checksums is None:
        return None
    return index if copy.use(index.ranges.sum(axis=1).max(initial=0)) else None


def _with_checksums(index: RecordIndex, copy: PlainCopy) -> RecordIndex:
    if (checksums := copy.checksums(index.ranges)) is None:
        raise copy.unusable("it cannot be read back")
    return replace(index, checksums=checksums)


def index_stored(format: str, shard: Scanned) -> RecordIndex:
    """Indexes a file through its store's reads. For URLs this runs in a fetcher process."""
    stamp = f"{shard.key}-zeros-checked"
    if not shard.file.version:
        return _scan_stored(format, shard, stamp)
    entry = IndexEntry(format, identity(shard.file.path), stamp)
    earlier = IndexEntry(format, shown(shard.file.path), stamp)  # Named without the URL's query.
    if index := entry.load() or earlier.load() or _unchecked_index(format, shard):
        return index
    with file_lock(entry.path.with_suffix(".lock")):
        return entry.load() or entry.save(_scan_stored(format, shard, stamp))


def _unchecked_index(format: str, shard: Scanned) -> RecordIndex | None:
    """An index that an earlier version cached, if it can be trusted. That saves a download.

    That version's scan passed over runs of zeros without reporting them. So its index is used only
    if the records leave no gap in which a sample could have been lost.
    """
    index = IndexEntry(format, shown(shard.file.path), shard.key).load()
    if not index or not len(index.ranges):
        return None
    starts, ends = index.ranges[:, 0], index.ranges.sum(axis=1)
    widest_gap, tail = (starts - np.append(0, ends[:-1])).max(), shard.file.size - ends[-1]
    return index if widest_gap < _LEAST_TAR_SAMPLE and tail < _LONGEST_TAR_END else None


def _scan_stored(format: str, shard: Scanned, stamp: str) -> RecordIndex:
    native: _native.RecordFormat = getattr(_native, format.upper())
    path, size = shown(shard.file.path), shard.file.size
    start = shard.window(0, min(size, START_BYTES))[1][:START_BYTES] if size else b""
    if not native.recognises(start) and is_compressed(start):
        raise DataError.in_file(
            path,
            "it is compressed, so it cannot be read out of order. Store it decompressed, or copy "
            "it to a local disk",
        )

    def window(offset: int, count: int) -> tuple[int, bytes]:
        progress()  # For those who wait for the lock.
        return shard.window(offset, count)

    return _scanned(path, stamp, start, lambda: native.scan_fetched(size, window))
