"""The files that hold a data set's records."""

import os
from collections.abc import Callable, Generator
from functools import partial
from typing import Any, Protocol

import numpy as np

from rocal import _native
from rocal._dtypes import Array
from rocal.backends.base import Backend
from rocal.backends.waiting import Waitable
from rocal.errors import DataError
from rocal.graph.node import verifying
from rocal.graph.rows import Rows
from rocal.loaders.formats.records.index import Format, LocalShard, RecordIndex, index_files
from rocal.loaders.formats.records.listing import given_paths, list_files
from rocal.loaders.stores.remote.remote import Remote
from rocal.loaders.stores.remote.shards import RemoteShards
from rocal.loaders.stores.urls import is_url
from rocal.runtime.watch import reading, watch_each


class Shards(Protocol):
    """`scan` is called first, and then `open`."""

    root: str
    paths: list[str]

    def scan(self) -> list[RecordIndex]: ...

    def open(self, ranges: Array) -> _native.RecordReader:
        """`ranges` has each record's file, offset and size."""

    def prepare(
        self, backend: Backend, rows: Rows, kept: dict[Any, Any]
    ) -> Generator[Waitable, None, Callable[..., _native.Job]]:
        """Gives `job_for(rows, arena, places, encoded, owned)`, which reads some of a batch."""

    def confirm(self, samples: Array) -> None:
        """Raises DataError unless these samples' files, of a new version, hold the same."""

    def records(self, indices: list[int]) -> list[bytes]:
        """Reads outside any batch. A record that is unreadable is empty."""


def find_shards(format: Format, path: object, storage_options: object) -> Shards:
    given = given_paths(path)
    if any(map(is_url, given)):
        return RemoteShards(format, given, Remote(storage_options))
    return _LocalShards(format, given)


class _LocalShards:
    """Files of records on a file system. See Shards."""

    def __init__(self, format: Format, given: list[str]) -> None:
        self._format, self._node = format, verifying()
        self.root, self.paths = list_files(given, format.in_folder)
        self._service_name = f"shards {id(self)}"
        self._revision = 0  # Counts the changes to `_shards`.

    def scan(self) -> list[RecordIndex]:
        indexed = index_files(self._node, self._format, self.paths)
        self._shards = [shard for shard, _ in indexed]
        return [index for _, index in indexed]

    def open(self, ranges: Array) -> _native.RecordReader:
        self._ranges = ranges
        self._reader = _native.RecordReader(self._format.native, ranges)
        return self._reader

    def prepare(
        self, backend: Backend, rows: Rows, kept: dict[Any, Any]
    ) -> Generator[Waitable, None, Callable[..., _native.Job]]:
        yield from ()
        if (name := f"{self._service_name} {self._revision}") not in backend.services:
            for stale in [
                key for key in backend.services if key.startswith(f"{self._service_name} ")
            ]:
                backend.services.pop(stale).close()
            backend.services[name] = _native.OpenFiles(list(map(_for_native, self._shards)))
        return partial(self._reader.read, backend.services[name], rows.samples)

    def confirm(self, samples: Array) -> None:
        numbers = np.unique(self._ranges[samples, 0]).tolist()
        paths = [self._shards[number].path for number in numbers]
        try:
            indexed = index_files(self._node, self._format, paths)
            for number, (shard, _) in zip(numbers, indexed, strict=True):
                if shard.contents != self._shards[number].contents:
                    raise DataError(f"{self.paths[number]} has other records now")
                self._revision += shard != self._shards[number]
                self._shards[number] = shard
        except DataError as error:
            raise DataError(
                f"{self._node}: a shard has changed since the pipeline was built: {error}. "
                "Build the pipeline again"
            ) from None

    def records(self, indices: list[int]) -> list[bytes]:
        return watch_each(self._node, self._record, self._ranges[indices].tolist(), threads=1)

    def _record(self, place: list[int]) -> bytes:
        file, offset, size = place
        path = self._shards[file].plain_copy or self._shards[file].path
        try:
            with reading(path), open(path, "rb") as stored:
                return os.pread(stored.fileno(), size, offset)
        except OSError:
            return b""


def _for_native(shard: LocalShard) -> tuple[bytes, bytes, tuple[int, int, int, int]]:
    """See OpenFiles::Shard in csrc/cpu/io/open_files.h."""
    path, copy = os.fsencode(shard.path), os.fsencode(shard.plain_copy)
    return (copy, path, shard.version) if copy else (path, b"", shard.version)
