"""File sets that are not one store's: files in memory, and files of several sets."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TypeVar

import numpy as np

from rocal import _native, limits
from rocal._dtypes import Array
from rocal.backends.base import Backend
from rocal.backends.tasks import Files
from rocal.backends.waiting import Work
from rocal.graph.open_file import OpenFile
from rocal.graph.rows import Rows
from rocal.loaders.stores.file_set import FileSet, Locate, Locations, WholeFiles, for_some

T = TypeVar("T")


class MemoryFiles(WholeFiles):
    """Files that lie in the process's memory already."""

    def __init__(self, spans: Array, owner: object) -> None:
        """`spans` has each file's address and size. `owner` keeps that memory."""
        super().__init__(spans[:, 1])
        self._spans, self._owner = spans, owner

    def read(self, backend: Backend, rows: Rows, locate: Locate) -> Work[Files]:
        spans, allowed = self._spans[locate(rows.samples).files], limits.current()
        rows.refuse_where(
            spans[:, 1] > allowed.file_bytes,
            lambda row: f"at {spans[row, 1]} bytes it is past {allowed._describe('file_bytes')}",
        )

        def job_for(files: Files, missing: Array) -> _native.Job:
            owned = files.buffer, self._owner
            return _native.copy_files(spans, missing, files.arena, files.samples, owned)

        return self._filler.fill(backend, rows, job_for)


class MixedFiles(WholeFiles):
    """Each file is in one of several sets, as when a column has both paths and URLs."""

    def __init__(self, sets: Sequence[FileSet], owners: Array, numbers: Array) -> None:
        """`owners` has each file's set, and `numbers` its number there."""
        super().__init__(np.broadcast_to(np.iinfo(np.int64).max, len(owners)))
        self._sets, self._owners, self._numbers = sets, owners, numbers

    def read(self, backend: Backend, rows: Rows, locate: Locate) -> Work[Files]:
        parts = yield from self._by_set(
            rows, locate, lambda files, at, own: files.read(backend, own, at)
        )
        spans = np.empty((len(rows), 2), np.int64)
        for places, part in parts:
            spans[places] = np.c_[
                part.buffer.address + part.samples["offset"], part.samples["size"]
            ]

        def job_for(files: Files, missing: Array) -> _native.Job:
            owned = files.buffer, parts
            return _native.copy_files(spans, missing, files.arena, files.samples, owned)

        return (yield from self._filler.fill(backend, rows, job_for))

    def open(self, backend: Backend, rows: Rows, locate: Locate) -> Work[list[OpenFile]]:
        parts = yield from self._by_set(
            rows, locate, lambda files, at, own: files.open(backend, own, at)
        )
        by_row = {row: file for part in parts for row, file in zip(*part, strict=True)}
        return [by_row[row] for row in range(len(rows))]

    def _by_set(
        self, rows: Rows, locate: Locate, ask: Callable[[FileSet, Locate, Rows], Work[T]]
    ) -> Work[list[tuple[Array, T]]]:
        """The rows that are in each set, and what it gives for them."""
        owners, parts = self._owners[locate(rows.samples).files], []

        def within(samples: Array) -> Locations:
            return Locations(self._numbers[locate(samples).files])

        for owner in np.unique(owners).tolist():
            places = np.flatnonzero(owners == owner)
            work = partial(ask, self._sets[owner], within)
            coming = partial(self._coming, rows, locate, owner)
            parts.append((places, (yield from for_some(rows, places, work, coming))))
        return parts

    def _coming(self, rows: Rows, locate: Locate, owner: int) -> Iterator[Array]:
        return (each[self._owners[locate(each).files] == owner] for each in rows.coming())
