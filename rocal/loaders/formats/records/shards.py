"""The files that hold a data set's records, in any store."""

import os
from collections.abc import Callable
from functools import partial

import numpy as np

from rocal import _native
from rocal._dtypes import Array
from rocal.backends.base import Backend
from rocal.backends.waiting import Work
from rocal.errors import DataError
from rocal.graph.node import verifying
from rocal.graph.rows import Rows
from rocal.loaders.formats.records.index import Format, LocalShard, RecordIndex, index_files
from rocal.loaders.formats.records.stored_index import index_stored
from rocal.loaders.stores.disk import DISK
from rocal.loaders.stores.file_set import File, Locations
from rocal.loaders.stores.store import Store

# Takes rows, an arena, the tables of RecordBatch and what owns them, and reads those rows.
JobFor = Callable[..., _native.Job]


class Shards:
    """Indexes shards, and fetches their records, through their store."""

    def __init__(self, format: Format, store: Store, files: list[File]) -> None:
        self._format, self._files = format, store.open(files)

    def scan(self) -> list[RecordIndex]:
        return self._files.scan(partial(index_stored, self._format.name))

    def prepare(
        self, backend: Backend, rows: Rows, reader: _native.RecordReader, ranges: Array
    ) -> Work[JobFor]:
        """`ranges` has the file, offset and size of every record in the data set."""
        fetched = yield from self._files.fetch(backend, rows, lambda at: Locations(*ranges[at].T))
        return partial(reader.copy, fetched.spans, fetched)

    def confirm(self, backend: Backend, numbers: Array) -> None:
        """Raises DataError unless these files, which have a new version, hold the same records."""

    def records(self, ranges: Array) -> list[bytes]:
        """Reads outside any batch. A record that is unreadable is empty."""
        return self._files.read_now(ranges)


class DiskShards(Shards):
    """On a disk, shards may be compressed, and native threads read records straight into place."""

    def __init__(self, format: Format, files: list[File]) -> None:
        self._format, self._node = format, verifying()
        self._paths = [file.path for file in files]

    def scan(self) -> list[RecordIndex]:
        indexed = index_files(self._node, self._format, self._paths)
        self._shards = [shard for shard, _ in indexed]
        self._files = DISK.open([File(each.plain_copy or each.path, 0) for each in self._shards])
        return [index for _, index in indexed]

    def prepare(
        self, backend: Backend, rows: Rows, reader: _native.RecordReader, ranges: Array
    ) -> Work[JobFor]:
        yield from ()
        opened = backend.service(self, lambda: _native.OpenFiles([*map(_for_native, self._shards)]))
        return partial(reader.read, opened, rows.samples)

    def confirm(self, backend: Backend, numbers: Array) -> None:
        changed = np.unique(numbers).tolist()
        try:
            indexed = index_files(self._node, self._format, [self._shards[n].path for n in changed])
            for number, (shard, _) in zip(changed, indexed, strict=True):
                if shard.contents != self._shards[number].contents:
                    raise DataError(f"{self._paths[number]} has other records now")
                self._shards[number] = shard
        except DataError as error:
            raise DataError(
                f"a shard has changed since the pipeline was built: {error}. "
                "Build the pipeline again"
            ).at(self._node) from None
        backend.end_service(self)


def _for_native(shard: LocalShard) -> tuple[bytes, bytes, tuple[int, int, int, int]]:
    """See OpenFiles::Shard in the native code."""
    path, copy = os.fsencode(shard.path), os.fsencode(shard.plain_copy)
    return (copy, path, shard.version) if copy else (path, b"", shard.version)
