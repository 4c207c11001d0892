"""Fills a decoder's images on the GPU. The host decodes the files that the GPU does not."""

from collections.abc import Sequence

import numpy as np

from rocal import _native
from rocal.backends.base import Backend, add_decode
from rocal.backends.gpu.jpeg import launch_jpeg
from rocal.backends.gpu.queue import Queue
from rocal.backends.tasks import BadSamples, DecodeTask, Fault
from rocal.backends.waiting import Work


class Decoding:
    """One DecodeTask under way. It shares out the files between the GPU and the host."""

    def __init__(self, backend: Backend, queue: Queue, task: DecodeTask) -> None:
        self._backend = backend
        self._queue = queue
        self._task = task
        self._plan: _native.JpegPlan | None = None
        self._failures: dict[int, Fault] = {}  # By image.

    def start(self) -> Work[None]:
        """Queues all the decoding. The GPU works on its files while the host does on the others."""
        rows, spec = range(len(self._task.samples)), self._task.spec
        if spec.jpeg_color and not spec.on_host:
            self._plan = launch_jpeg(self._queue, self._task, spec.jpeg_color)
        host_rows = self._plan.host_rows() if self._plan else rows
        self._backend.counters["decoded_on_gpu"] += len(rows) - len(host_rows)
        yield from self._on_host(host_rows)

    def repair(self) -> Work[bool]:
        """Once the stream has finished, has the host decode the files that the GPU found damaged
        or too slow to synchronise. True if there were any."""
        rows = self._plan.failed_rows() if self._plan else []
        self._backend.counters["decoded_on_gpu"] -= len(rows)
        self._backend.counters["handed_back_by_gpu"] += len(rows)
        yield from self._on_host(rows)
        return bool(rows)

    def faults(self, rows: Sequence[int]) -> dict[int, Fault]:
        """By row, if the task's images are those of `rows`."""
        bad = BadSamples(self._failures).by_sequence(len(self._task.samples) // len(rows))
        return {rows[row]: fault for row, fault in bad.faults.items()}

    def _on_host(self, wanted: Sequence[int]) -> Work[None]:
        if not wanted:
            return
        self._backend.counters["decoded_on_host"] += len(wanted)
        rows, target = np.asarray(wanted), self._task.target
        sizes = target.sample_bytes[rows]
        ends = np.add.accumulate(sizes)
        task = self._task.select(rows, target)
        task.samples["target_offset"] = ends - sizes
        staging = self._queue.pinned(int(ends[-1]))
        work = _native.Work(len(rows))
        add_decode(work, task, (staging.address, False))
        try:
            yield from self._backend.run_job(work.job((task, staging)), [task])
        except BadSamples as bad:
            self._failures |= {wanted[row]: reason for row, reason in bad.faults.items()}

        # Neighbouring images go in one copy.
        gaps = target.offsets[rows] - (ends - sizes)
        firsts = np.flatnonzero(np.diff(gaps, prepend=-1))
        starts = [*(ends - sizes)[firsts].tolist(), int(ends[-1])]
        for i, offset in enumerate(target.offsets[rows[firsts]].tolist()):
            nbytes = starts[i + 1] - starts[i]
            self._queue.copy(target.address + offset, staging.address + starts[i], nbytes)
