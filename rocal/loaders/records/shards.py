"""The files that hold a data set's records."""

import os
from collections.abc import Callable, Generator
from functools import partial
from typing import Any, Protocol

from rocal import _native
from rocal._dtypes import Array
from rocal.backends.base import Backend
from rocal.backends.waiting import Waitable
from rocal.graph.node import verifying
from rocal.graph.rows import Rows
from rocal.graph.watch import reading, watch_each
from rocal.loaders.records.index import Format, RecordIndex, index_files
from rocal.loaders.records.listing import given_paths, list_files
from rocal.loaders.remote.shards import RemoteShards
from rocal.loaders.remote.urls import is_url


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

    def records(self, indices: list[int]) -> list[bytes]:
        """Reads outside any batch. A record that is unreadable is empty."""


def find_shards(format: Format, path: object, storage_options: object) -> Shards:
    given = given_paths(path)
    if any(map(is_url, given)):
        return RemoteShards(format, given, storage_options)
    return _LocalShards(format, given)


class _LocalShards:
    def __init__(self, format: Format, given: list[str]) -> None:
        self._format, self._node = format, verifying()
        self.root, self.paths = list_files(given, format.in_folder)

    def scan(self) -> list[RecordIndex]:
        self._plain_paths, indexes = zip(*index_files(self._format, self.paths), strict=True)
        return list(indexes)

    def open(self, ranges: Array) -> _native.RecordReader:
        paths = [os.fsencode(plain) for plain in self._plain_paths]
        self._ranges = ranges
        self._reader = _native.RecordReader(self._format.native, paths, ranges)
        return self._reader

    def prepare(
        self, backend: Backend, rows: Rows, kept: dict[Any, Any]
    ) -> Generator[Waitable, None, Callable[..., _native.Job]]:
        yield from ()
        if "shards" not in backend.services:
            backend.services["shards"] = _native.OpenFiles()
        return partial(self._reader.read, backend.services["shards"], rows.samples)

    def records(self, indices: list[int]) -> list[bytes]:
        return watch_each(self._node, self._record, self._ranges[indices].tolist(), threads=1)

    def _record(self, place: list[int]) -> bytes:
        file, offset, size = place
        try:
            with reading(path := self._plain_paths[file]), open(path, "rb") as stored:
                return os.pread(stored.fileno(), size, offset)
        except OSError:
            return b""
