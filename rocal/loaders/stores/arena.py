"""Reads a batch into one buffer, whose size is chosen before the samples' sizes are known."""

from collections.abc import Callable

import numpy as np

from rocal import _native
from rocal._dtypes import Array
from rocal.backends.base import Backend
from rocal.backends.tasks import BadSamples, Files
from rocal.backends.waiting import Work
from rocal.graph.rows import Rows

_HEADROOM = 1.125  # Over the largest batch so far.


class ArenaFiller:
    """Remembers how large a reader's batches get, so that most are read at the first try."""

    def __init__(self) -> None:
        self._batch_bytes = 0

    def fill(
        self, backend: Backend, rows: Rows, job_for: Callable[[Files, Array], _native.Job]
    ) -> Work[Files]:
        """Reads the rows that no earlier try has. `job_for(files, rows)` reads some."""
        node, kept, indices = rows.node, rows.kept, rows.indices
        if node not in kept:
            kept[node] = self._prepare(backend, len(indices))
        files: Files = kept[node]
        while len(missing := np.flatnonzero(files.indices != indices)):
            job, unread = job_for(files, missing), {}
            try:
                yield from backend.run_job(job, [str(node)], reads=True)
            except BadSamples as bad:
                unread = {int(missing[i]): reason for i, reason in bad.faults.items()}
            files.indices[missing] = indices[missing]
            if files.arena.used() > files.buffer.nbytes:  # Now their sizes are known: start again.
                self._batch_bytes = int(files.arena.used() * _HEADROOM)
                files = kept[node] = self._prepare(backend, len(indices))
            elif unread:
                files.indices[list(unread)] = -1
                raise BadSamples(unread).by_sequence(rows.frames)
        return files

    def _prepare(self, backend: Backend, rows: int) -> Files:
        buffer = backend.host_memory.take(self._batch_bytes)
        arena = _native.Arena(buffer.address, buffer.nbytes)
        return Files(buffer, arena, np.zeros(rows, _native.ENCODED_SAMPLE), np.full(rows, -1))
