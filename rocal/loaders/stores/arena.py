"""Reads a batch into one buffer, whose size is chosen before the samples' sizes are known."""

import bisect
from collections import deque
from collections.abc import Callable

import numpy as np

from rocal import _native
from rocal._dtypes import Array
from rocal.backends.base import Backend
from rocal.backends.tasks import BadSamples, Files
from rocal.backends.waiting import Work
from rocal.graph.rows import Rows

_HEADROOM = 1.125
_REMEMBERED_BATCHES = 32
_ALWAYS_PLAUSIBLE_BYTES = 4 << 20


class ArenaFiller:
    """Remembers how large a reader's batches get, so that most are read at the first try."""

    def __init__(self) -> None:
        self._recent: deque[float] = deque(maxlen=_REMEMBERED_BATCHES)  # Each one's bytes per row.

    def fill(
        self, backend: Backend, rows: Rows, job_for: Callable[[Files, Array], _native.Job]
    ) -> Work[Files]:
        """Reads a batch. If it is tried again, only the rows whose samples have changed are read.

        `job_for(files, missing)` returns a native job that reads the rows `missing` into `files`.
        """
        node, kept, indices = rows.node, rows.kept, rows.indices
        if node not in kept:
            kept[node] = empty_files(backend, len(indices), self._likely_bytes(len(indices)))
        files: Files = kept[node]
        while len(missing := np.flatnonzero(files.indices != indices)):
            job, unread = job_for(files, missing), {}
            try:
                yield from backend.run_job(job, [str(node)], reads=True)
            except BadSamples as bad:
                unread = {int(missing[i]): reason for i, reason in bad.faults.items()}
            files.indices[missing] = indices[missing]
            self._recent.append((used := files.arena.used()) / len(indices))
            if used > files.buffer.nbytes:  # Now their sizes are known: start again.
                files = kept[node] = empty_files(backend, len(indices), used)
            elif unread:
                files.indices[list(unread)] = -1
                raise BadSamples(unread).by_sequence(rows.frames)
        return files

    def _likely_bytes(self, rows: int) -> float:
        """The size of the largest recent batch that was not far above the median."""
        sizes = sorted(self._recent) or [0]
        plausible = 2 * sizes[len(sizes) // 2] + _ALWAYS_PLAUSIBLE_BYTES / rows
        return rows * sizes[bisect.bisect(sizes, plausible) - 1]


def copy_job(spans: Array, owner: object, files: Files, missing: Array) -> _native.Job:
    """A `job_for` for files that are in memory already, once its first two arguments are bound.

    `spans` has each row's address and size, and `owner` keeps that memory alive.
    """
    return _native.copy_files(spans, missing, files.arena, files.samples, (files.buffer, owner))


def empty_files(backend: Backend, rows: int, nbytes: float) -> Files:
    buffer = backend.host_memory.take(int(nbytes * _HEADROOM))
    arena = _native.Arena(buffer.address, buffer.nbytes)
    return Files(buffer, arena, np.zeros(rows, _native.ENCODED_SAMPLE), np.full(rows, -1))
