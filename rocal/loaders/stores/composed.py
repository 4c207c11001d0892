"""File sets that belong to no single store: files in memory, and a mixture of several sets."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TypeVar

import numpy as np

from rocal import limits
from rocal._dtypes import Array
from rocal.backends.base import Backend
from rocal.backends.tasks import Files
from rocal.backends.waiting import Work
from rocal.graph.open_file import OpenFile
from rocal.graph.rows import Rows
from rocal.loaders.stores.arena import copy_job
from rocal.loaders.stores.file_set import (
    FileSet,
    Locate,
    Locations,
    WholeFiles,
    for_some,
    unknown_sizes,
    why_not_fetched,
)

T = TypeVar("T")


class MemoryFiles(WholeFiles):
    """Files that lie in the process's memory already."""

    def __init__(self, spans: Array, owner: object) -> None:
        """`spans` has each file's address and size. `owner` keeps that memory."""
        super().__init__(spans[:, 1])
        self._spans, self._owner = spans, owner

    def read(self, backend: Backend, rows: Rows, locate: Locate) -> Work[Files]:
        spans = self._spans[locate(rows.samples).files]
        too_large = spans[:, 1] > limits.current().file_bytes
        rows.refuse_where(too_large, lambda row: why_not_fetched(spans[row, 1]))
        return self._filler.fill(backend, rows, partial(copy_job, spans, self._owner))


class MixedFiles(WholeFiles):
    """Each file is in one of several sets, as when a column has both paths and URLs."""

    def __init__(self, sets: Sequence[FileSet], owners: Array, numbers: Array) -> None:
        """`owners` has each file's set, and `numbers` its number there."""
        super().__init__(unknown_sizes(len(owners)))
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
        return (yield from self._filler.fill(backend, rows, partial(copy_job, spans, parts)))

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
