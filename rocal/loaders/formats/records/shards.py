"""The local files that hold a data set's records, which may change while they are read."""

import os
from functools import partial

import numpy as np

from rocal import _native
from rocal._cache import file_version, if_possible
from rocal._dtypes import Array
from rocal.backends.base import Backend
from rocal.backends.waiting import Work
from rocal.errors import DataError
from rocal.graph.node import verifying
from rocal.loaders.formats.records.index import Format, LocalShard, RecordIndex, index_local
from rocal.loaders.stores.disk import DiskFiles
from rocal.loaders.stores.file_set import FileSet
from rocal.loaders.stores.names import Names
from rocal.runtime.bars import progress_bar, with_bar
from rocal.runtime.reading import reading
from rocal.runtime.scheduler import run_for
from rocal.runtime.watch import in_threads, watch

_SCAN_THREADS = 16  # They mostly wait for storage.


class DiskShards:
    """Shards that native threads read straight into a batch. They may be compressed."""

    def __init__(self, format: Format, paths: list[str]) -> None:
        self._format, self._paths, self._node = format, paths, verifying()

    def scan(self) -> tuple[FileSet, list[RecordIndex]]:
        """The files to read, which are plain copies of any compressed ones, and their indexes."""
        indexed = self._index(self._paths)
        self._shards = [shard for shard, _ in indexed]
        files = DiskFiles("", Names.of(map(_file_to_read, self._shards)))
        return files, [index for _, index in indexed]

    def opened(self, backend: Backend) -> _native.OpenFiles:
        """The open files, which a back end keeps from batch to batch."""
        return backend.service(self, lambda: _native.OpenFiles([*map(_for_native, self._shards)]))

    def check(self, backend: Backend, numbers: Array) -> Work[None]:
        """Calls `confirm` for any of these files that has a new version.

        Reads through `opened` notice a new version themselves, so this is only for other reads.
        """

        def has_changed(number: int) -> bool:
            with if_possible(), reading(path := self._shards[number].path):
                return file_version(path) != self._shards[number].version
            return False  # Reading it will say what is wrong.

        numbers = np.unique(numbers)
        changed = yield from in_threads(has_changed, numbers.tolist(), threads=1, brief=True)
        if any(changed):
            self.confirm(backend, numbers[changed])

    def confirm(self, backend: Backend, numbers: Array) -> None:
        """Raises DataError unless these files, which have a new version, hold the same records."""
        changed = np.unique(numbers).tolist()
        try:
            indexed = self._index([self._shards[number].path for number in changed])
            for number, (shard, _) in zip(changed, indexed, strict=True):
                if shard.contents != self._shards[number].contents:
                    raise DataError(f"{self._paths[number]} has other records now")
                self._shards[number] = shard
        except DataError as error:
            if error.passing:
                raise error.at(self._node) from None
            raise DataError(
                f"a shard has changed since the pipeline was built: {error}. "
                "Build the pipeline again"
            ).at(self._node) from None
        backend.end_service(self)

    def repair(self, ranges: Array, checksums: Array) -> None:
        """Makes each plain copy again in which one of these records is damaged.

        `ranges` has their files, offsets and sizes.
        """
        for number in np.unique(ranges[:, 0]).tolist():
            if copy := self._shards[number].plain_copy:
                own = ranges[:, 0] == number
                watch(self._node, partial(copy.repair, ranges[own, 1:], checksums[own]))

    def _index(self, paths: list[str]) -> list[tuple[LocalShard, RecordIndex]]:
        shares = np.zeros(len(paths))  # How much of each file is done.

        def index(number: int) -> tuple[LocalShard, RecordIndex]:
            indexed = index_local(self._format, paths[number], partial(shares.put, number))
            shares[number] = 1
            return indexed

        work = in_threads(index, range(len(paths)), _SCAN_THREADS)
        bar = progress_bar("Indexing", len(paths), "shard", unit_scale=True)
        return run_for(self._node, with_bar(work, bar, shares.sum))


def _file_to_read(shard: LocalShard) -> str:
    return str(shard.plain_copy.path) if shard.plain_copy else shard.path


def _for_native(shard: LocalShard) -> tuple[bytes, bytes, tuple[int, int, int, int]]:
    """See OpenFiles::Shard in the native code."""
    original = shard.path if shard.plain_copy else ""
    return os.fsencode(_file_to_read(shard)), os.fsencode(original), shard.version
