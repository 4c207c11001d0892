"""File sets that are not one store's: files in memory, and files of several sets."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from rocal import _native, limits
from rocal._dtypes import Array
from rocal.backends.base import Backend
from rocal.backends.tasks import BadSamples, Files
from rocal.backends.waiting import Work
from rocal.graph.rows import Rows
from rocal.loaders.stores.file_set import FileSet, Locate, Locations, WholeFiles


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
        owners, parts = self._owners[locate(rows.samples).files], []
        spans = np.empty((len(owners), 2), np.int64)
        for owner in np.unique(owners).tolist():
            places = np.flatnonzero(owners == owner)
            # A stand-in may be in another set, so nothing is kept from one try to the next.
            own = Rows(
                rows.seed,
                rows.epoch,
                rows.ids.select(places),
                partial(self._coming, rows, locate, owner),
            )
            own.node = rows.node
            try:
                part = yield from self._sets[owner].read(
                    backend, own, lambda samples: Locations(self._numbers[locate(samples).files])
                )
            except BadSamples as bad:
                raise BadSamples(
                    {int(places[row]): each for row, each in bad.faults.items()}
                ) from None
            spans[places] = np.c_[
                part.buffer.address + part.samples["offset"], part.samples["size"]
            ]
            parts.append(part)

        def job_for(files: Files, missing: Array) -> _native.Job:
            owned = files.buffer, parts
            return _native.copy_files(spans, missing, files.arena, files.samples, owned)

        return (yield from self._filler.fill(backend, rows, job_for))

    def _coming(self, rows: Rows, locate: Locate, owner: int) -> Iterator[Array]:
        return (each[self._owners[locate(each).files] == owner] for each in rows.coming())
