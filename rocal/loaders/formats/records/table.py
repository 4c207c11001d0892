"""A data set whose samples are byte ranges in some files."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from rocal import _native, limits
from rocal._dtypes import Array
from rocal.backends.base import Backend
from rocal.backends.tasks import BadSamples, Files
from rocal.backends.waiting import Work
from rocal.errors import DataError
from rocal.graph.actions import Read
from rocal.graph.info import Kind, TensorInfo
from rocal.graph.rows import Rows
from rocal.graph.table import Table, digest_of
from rocal.loaders.formats.paths import common_folder, shown_if_url
from rocal.loaders.formats.records.index import Format, RecordIndex, index_stored
from rocal.loaders.formats.records.listing import find_shards
from rocal.loaders.formats.records.partial_reads import PartialRecord, read_partially
from rocal.loaders.formats.records.shards import DiskShards
from rocal.loaders.stores.arena import ArenaFiller
from rocal.loaders.stores.disk import DISK
from rocal.loaders.stores.file_set import Fetched, Locations
from rocal.loaders.stores.names import Names

_MAX_READS = 10  # Of one batch, while its files change or their copies are damaged.
_KEEPS_FAILING = (
    "its plain copy in the cache is damaged each time that it is made. Set ROCAL_CACHE_DIR to a "
    "folder on another disk"
)
_OUTLINED_BYTES = 1024  # Of a string: enough to tell text from a file.


class ValueKind(IntEnum):
    """What a field's values are. The numbers are those of csrc/cpu/formats/records/format.h."""

    NONE = 0
    STRINGS = 1
    FLOATS = 2
    INTEGERS = 3


class Outline(NamedTuple):
    """A summary of one field of one record, which is enough to infer its type."""

    kind: ValueKind
    length: int
    start: bytes  # Of its first string.


@dataclass(slots=True)
class RecordBatch:
    """A batch of records in memory, and where each wanted field lies in them."""

    files: Files  # The buffer that holds the records.
    places: Array  # _native.FIELD_PLACE [fields, rows].
    encoded: Array  # _native.ENCODED_SAMPLE [fields that are files, rows].
    partials: list[PartialRecord]  # For each row, if some fields were left out.


def _joined_checksums(indexes: list[RecordIndex]) -> Array:
    """A checksum for each record, or 0 if it is not in a plain copy. Empty if none is."""
    if all(index.checksums is None for index in indexes):
        return np.zeros(0, np.uint32)
    return np.concatenate(
        [
            np.zeros(len(i.ranges), np.uint32) if i.checksums is None else i.checksums
            for i in indexes
        ]
    )


class RecordTable(Table):
    """Reads batches of records from some shards, and finds the fields that the graph wants."""

    def __init__(
        self,
        format: Format,
        path: object,
        storage_options: object,
        select: Callable[[list[str], list[RecordIndex]], Array] | None = None,
    ) -> None:
        """`select(paths, indexes)` tells which of all the files' records to keep."""
        self.format = format
        store, self.root, found = find_shards(path, storage_options, format.in_folder)
        self.store = store

        self._paths = [shown_if_url(file.path) for file in found]
        if format.scan_local and store is not DISK:
            raise DataError(f"{self.root} must be on a disk, where its library can open it")
        self._disk = DiskShards(format, self._paths) if store is DISK else None
        if self._disk:
            self.files, indexes = self._disk.scan()
        else:
            self.files = store.open(found)
            indexes = self.files.scan(partial(index_stored, format.name))
        counts = [len(index.ranges) for index in indexes]
        if not sum(counts):
            raise DataError(f"there are no {format.record}s in {self.root}")
        self._firsts = np.cumsum([0, *counts])
        files = np.arange(len(counts)).repeat(counts)
        # A row for each record: the number of its file, its offset and its size.
        self._ranges = np.column_stack([files, np.concatenate([i.ranges for i in indexes])])
        self._checksums = _joined_checksums(indexes)
        self._keys = b"".join(index.keys for index in indexes)
        self._numbers: Array | range = range(len(files))  # Among all records, kept or not.
        if select:
            self._numbers = np.flatnonzero(select(self._paths, indexes))
            self._ranges = self._ranges[self._numbers]
            if len(self._checksums):
                self._checksums = self._checksums[self._numbers]

        self._reader = _native.RecordReader(format.native, self._ranges, self._checksums)
        self._fields = self._encoded_fields = 0
        self._left_out: set[bytes] = set()  # Fields that are not read with their records.
        self._filler = ArenaFiller()
        self._outlines: dict[int, dict[str, Outline] | None] = {}

    def __len__(self) -> int:
        return len(self._ranges)

    def path(self, index: int, frame: int = 0) -> str:
        file, number = self._place(index)
        place = f"{self._paths[file]}, {self.format.record} {number}"
        return f"{place} ({key})" if (key := self._key(index)) else place

    def name(self, index: int) -> str:
        file, number = self._place(index)
        return self._key(index) or f"{self._file_names[file]}:{number}"

    def _place(self, index: int) -> tuple[int, int]:
        """The number of a sample's file, and the number of its record in that file."""
        file = self._ranges[index, 0]
        return file, self._numbers[index] - self._firsts[file]

    def _key(self, index: int) -> str:
        return self._split_keys[self._numbers[index]] if self._keys else ""

    @cached_property
    def _split_keys(self) -> Names:
        return Names(np.frombuffer(self._keys, np.uint8))

    @cached_property
    def _file_names(self) -> list[str]:
        folder = common_folder(self._paths)
        return [os.path.relpath(path, folder) for path in self._paths]

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the files' names, and of their records' places and keys."""
        names = os.fsencode("\0".join(self._file_names))
        return digest_of(names, self._ranges.astype("<i8", order="C"), self._keys)

    def shuffle_block_size(self, sharded: bool) -> int:
        return self.files.shuffle_block_size(float(self._ranges[:, 2].mean()), sharded)

    def contents(self) -> Read:
        return Read(TensorInfo.opaque(Kind.RECORDS), self._read)

    def want(self, key: str, kind: ValueKind, *, encoded: bool) -> tuple[int, int]:
        """Asks later reads to find this field, and if it is `encoded`, to parse its header.

        Returns the field's rows in RecordBatch's `places` and `encoded`.
        """
        row, encoded_row = self._fields, self._encoded_fields if encoded else -1
        names = [os.fsencode(name) for name in self.format.stored_names(key)]
        self._reader.want(names, kind, encoded_row)
        self._fields += 1
        self._encoded_fields += encoded
        return row, encoded_row

    def leave_out(self, key: str) -> None:
        """Asks later reads to skip a field of files.

        Only tar files allow that. A record in a plain copy is still read whole, so that its
        checksum can be verified.
        """
        if self.format.native is _native.TAR and not len(self._checksums):
            self._left_out.update(map(os.fsencode, self.format.stored_names(key)))

    def left_out(self, batch: RecordBatch, rows: Rows, key: str) -> dict[int, tuple[int, int, int]]:
        """By row: the file, offset and size of the field, where its record was read without it."""
        names, found = [*map(os.fsencode, self.format.stored_names(key))], {}
        for row, record in enumerate(batch.partials):
            if name := next((name for name in names if name in record.left_out), None):
                found[row] = int(self._ranges[rows.samples[row], 0]), *record.left_out[name]
        return found

    def _read(self, backend: Backend, rows: Rows) -> Work[RecordBatch]:
        """Reads a batch of records.

        It tries again if a shard has changed or a plain copy is damaged.
        """
        indices, kept, key = rows.samples, rows.kept, (rows.node, "fields")
        if key not in kept:
            kept[key] = (
                np.empty((self._fields, len(indices)), _native.FIELD_PLACE),
                np.empty((self._encoded_fields, len(indices)), _native.ENCODED_SAMPLE),
            )
        places, encoded = kept[key]
        partials, fetched = list[PartialRecord](), None  # A disk needs no fetching.
        if self._left_out:
            ranges = self._ranges[indices]
            if self._disk:
                yield from self._disk.check(backend, ranges[:, 0])
            partials = yield from read_partially(backend, rows, self.files, ranges, self._left_out)
            records = [np.frombuffer(each.record, np.uint8) for each in partials]
            spans = np.array([(each.ctypes.data, len(each)) for each in records], np.int64)
            fetched = Fetched(ranges, spans, [records])
        elif not self._disk:
            fetched = yield from self.files.fetch(
                backend, rows, lambda samples: Locations(*self._ranges[samples].T)
            )

        def job_for(files: Files, missing: Array) -> _native.Job:
            targets = missing, files.arena, places, encoded, files.buffer
            if fetched:
                return self._reader.copy(fetched.spans, fetched, *targets)
            assert self._disk
            return self._reader.read(self._disk.opened(backend), indices, *targets)

        for _ in range(_MAX_READS):
            try:
                files = yield from self._filler.fill(backend, rows, job_for)
                return RecordBatch(files, places, encoded, partials)
            except BadSamples as bad:
                # These are no fault of a sample's, so they must not get one skipped.
                changed = [row for row, f in bad.faults.items() if f.cause == _native.SHARD_CHANGED]
                damaged = [row for row, f in bad.faults.items() if f.cause == _native.COPY_DAMAGED]
                if not (self._disk and (changed or damaged)):
                    raise
            if changed:
                self._disk.confirm(backend, self._ranges[indices[changed], 0])
                continue
            try:
                self._disk.repair(self._ranges[indices[damaged]], self._checksums[indices[damaged]])
            except DataError as error:
                raise error.at(rows.node) from None
            backend.end_service(self._disk)  # It has the old copy open.
        cause = "the file keeps changing" if changed else _KEEPS_FAILING
        raise DataError.in_file(self.path(indices[(changed or damaged)[0]]), cause, rows.node)

    def values(self, batch: RecordBatch, places: Array, kind: int) -> Any:
        """All the rows' values, joined: an array of numbers, or a list of bytes."""
        return self._reader.values(batch.files.buffer.address, places, kind)

    def outlines(self, indices: list[int]) -> dict[int, dict[str, Outline] | None]:
        """Some records' fields. None for one that cannot be read, which its batch will report."""
        new = [index for index in indices if index not in self._outlines]
        max_bytes = limits.current().file_bytes
        if small := [index for index in new if self._ranges[index, 2] <= max_bytes]:
            if self._disk and len(self._checksums):
                self._disk.repair(self._ranges[small], self._checksums[small])
            records = zip(small, self.files.read_now(self._ranges[small]), strict=True)
            # One that cannot be read now is tried again next time.
            self._outlines |= {index: self._outline(record) for index, record in records if record}
        return {index: self._outlines.get(index) for index in indices}

    def _outline(self, record: bytes) -> dict[str, Outline] | None:
        try:
            fields = self.format.native.outline(record, _OUTLINED_BYTES)
        except RuntimeError:
            return None
        return {
            os.fsdecode(name): Outline(ValueKind(kind), length, start)
            for name, (kind, length, start) in fields.items()
        }

    def survey(self, count: int, max_bytes: int) -> dict[int, dict[str, Outline] | None]:
        """The outlines of up to `count` records, from the first to the last, by index."""
        count = min(count, len(self), max(2, int(max_bytes / (self._ranges[:, 2].mean() + 1))))
        indices = np.linspace(0, len(self) - 1, count).round().astype(int).tolist()
        return self.outlines(indices)
