"""Keeps an uncompressed copy of a column of embedded files in the cache.

Parquet compresses many rows together, so a single row cannot be read from it quickly. A copy has
each row's bytes, then each row's size and CRC-32, and then a footer, as docs/stored-formats.md
describes. Every read is checked against its checksum, and a damaged copy is made again.
"""

import hashlib
import os
import struct
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from rocal import _native, limits
from rocal._cache import FileVersion, file_version, if_possible
from rocal._dtypes import Array
from rocal.errors import DataError
from rocal.graph.node import verifying
from rocal.graph.outline import Key
from rocal.graph.ragged import bounds
from rocal.loaders.formats.records.inflate import PlainCopy
from rocal.loaders.formats.table.sources import FileSource
from rocal.loaders.stores.disk import DISK
from rocal.loaders.stores.file_set import MISSING, File
from rocal.loaders.stores.members import Archive, LocalMembers
from rocal.loaders.stores.urls import identity, is_url, shown
from rocal.runtime.bars import progress_bar
from rocal.runtime.reading import opened, reading
from rocal.runtime.watch import watch_each

_MAGIC = b"rocalCv1"
_FOOTER = struct.Struct("<32sqI8s")  # The file's version, the rows, the index's CRC-32, _MAGIC.
_ENTRY = np.dtype([("size", "<i8"), ("checksum", "<u4")])
_ROWS_AT_ONCE, _THREADS = 32, 4
_REMOTE = FileVersion(0, 0, 0, 0)  # In place of the version of a file that is not on a disk.


class ColumnCopy(PlainCopy):
    """The copy of one column of one file."""

    folder_name = "columns-v1"

    def __init__(self, source: FileSource, file: File, key: Key) -> None:
        place = identity(file.path) if is_url(file.path) else os.path.realpath(file.path)
        super().__init__(shown(file.path), "\0".join([place, *key]))
        self._source, self._file, self._key = source, file, key
        self.version = file_version(file.path) if source.store is DISK else _REMOTE
        # A store that tells no version gets a new copy for each build.
        told = self.version if source.store is DISK else file.version or os.urandom(8).hex()
        self._stamp = _stamp_of(file.size, told)
        self._on_rows: Any = None

    def index(self, rows: int, bar: Any) -> Array:
        """Each row's size and checksum. It makes the copy first, if there is none."""
        if (entries := self._stored_index(rows)) is None:
            with self.lock():  # Another rank may make it meanwhile.
                if (entries := self._stored_index(rows)) is None:
                    return self._make(rows, bar)
        bar.update(rows)
        return entries

    def _make(self, rows: int, bar: Any) -> Array:
        self._on_rows = bar.update
        self.write()
        self._on_rows = None
        if (entries := self._stored_index(rows)) is None:
            raise self.unusable("it cannot be read back")
        return entries

    def write_again(self) -> None:
        """Replaces a copy that is damaged or gone."""
        if self.version != _REMOTE:
            Archive(self._original, self._original, self.version).confirm()
        with self.lock():
            self.write()

    def contents(self) -> Iterator[bytes | memoryview]:
        entries, total, allowed = list[tuple[int, int]](), 0, limits.current()
        for piece in self._source.pieces(self._file, self._key, _ROWS_AT_ONCE):
            for chunk in piece.chunks:
                spans, data = byte_spans(chunk)
                parts = [data[start : start + max(size, 0)] for start, size in spans.tolist()]
                entries += zip(spans[:, 1].tolist(), map(zlib.crc32, parts), strict=True)
                if (total := total + sum(map(len, parts))) > allowed.inflated_bytes:
                    raise DataError.about(
                        self._original, f" inflates past {allowed._describe('inflated_bytes')}"
                    )
                yield from parts
            if self._on_rows:
                self._on_rows(len(piece))
        index = np.array(entries, _ENTRY).tobytes()
        yield index + _FOOTER.pack(self._stamp, len(entries), zlib.crc32(index), _MAGIC)

    def _stored_index(self, rows: int) -> Array | None:
        """The index at the copy's end, or None if the copy is missing, damaged or stale."""
        tail = rows * _ENTRY.itemsize + _FOOTER.size
        if not self.use(tail):
            return None
        with if_possible(), opened(self.path) as file, reading(self.path):
            start = file.seek(-tail, os.SEEK_END)
            index, footer = file.read(tail - _FOOTER.size), file.read()
            entries = np.frombuffer(index, _ENTRY)
            sound = footer == _FOOTER.pack(self._stamp, rows, zlib.crc32(index), _MAGIC)
            if sound and entries["size"].clip(0).sum() == start:
                return entries
        return None


def _stamp_of(size: int, version: object) -> bytes:
    return hashlib.sha256(f"{size} {version}".encode()).digest()


def byte_spans(values: pa.Array) -> tuple[Array, memoryview]:
    """Each value's start and size within some bytes. The size of a null is MISSING."""
    if not (pa.types.is_binary(values.type) or pa.types.is_large_binary(values.type)):
        values = values.cast(pa.large_binary())
    _, offsets, data = values.buffers()
    dtype = np.int64 if pa.types.is_large_binary(values.type) else np.int32
    first = values.offset
    ends = np.frombuffer(offsets or bytes(8), dtype)[first : first + len(values) + 1]
    sizes = np.where(np.asarray(values.is_null()), MISSING, np.diff(ends))
    return np.c_[ends[:-1], sizes].astype(np.int64), memoryview(data or b"")


def copied_files(source: FileSource, key: Key) -> LocalMembers:
    """The files that are embedded in a column, to be read from its copies."""
    copies = [ColumnCopy(source, file, key) for file in source.files]
    counts = np.diff(source.starts).tolist()
    threads = _THREADS if source.store is DISK else 1
    with progress_bar(f"Unpacking {key[0]}", len(source), "row") as bar:

        def index(number: int) -> Array:
            return copies[number].index(counts[number], bar)

        indexes = watch_each(verifying(), index, range(len(copies)), threads)
    members = np.zeros(len(source), _native.MEMBER)
    members["archive"] = np.arange(len(copies)).repeat(counts)
    members["offset"] = np.concatenate([bounds(each["size"].clip(0))[:-1] for each in indexes])
    members["size"] = members["packed_size"] = np.concatenate([each["size"] for each in indexes])
    members["span"], members["method"] = members["size"].clip(0), _native.BARE
    members["checksum"] = np.concatenate([each["checksum"] for each in indexes])
    archives = [
        Archive(str(copy.path), _original(path, copy), copy.version, copy.write_again)
        for copy, path in zip(copies, source.paths, strict=True)
    ]
    return LocalMembers(archives, members)


def _original(path: str, copy: ColumnCopy) -> str:
    return path if copy.version == _REMOTE else os.path.abspath(path)
