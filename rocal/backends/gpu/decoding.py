"""Fills a decoder's images on the GPU. The host decodes the files that the GPU does not."""

from collections.abc import Sequence

import numpy as np

from rocal import _native
from rocal.backends.base import Backend, add_decode
from rocal.backends.gpu.launches import ABSOLUTE, Launches
from rocal.backends.tasks import BadSamples, DecodeTask, Fault
from rocal.backends.waiting import Work

JPEG_SOURCE = '#include "hip/jpeg/decoder.hip"'


class Decoding:
    """One DecodeTask under way. It shares out the files between the GPU and the host."""

    def __init__(self, backend: Backend, launches: Launches, task: DecodeTask) -> None:
        self._backend = backend
        self._launches = launches
        self._task = task
        self._plan: _native.JpegPlan | None = None
        self._failures: dict[int, Fault] = {}  # By image.

    def start(self) -> Work[None]:
        """Lists the decoding of the GPU's files, and has the host decode the others."""
        rows, spec = range(len(self._task.samples)), self._task.spec
        if (type := spec.pixel_type) and not (type.raw or type.wide or spec.on_host):
            self._plan = self._on_gpu(type.color)
        host_rows = self._plan.host_rows() if self._plan else rows
        self._backend.counters["decoded_on_gpu"] += len(rows) - len(host_rows)
        yield from self._on_host(host_rows)

    def repair(self) -> Work[None]:
        """Once the launches have run, has the host decode the files that the GPU found damaged
        or too slow to synchronise."""
        rows = self._plan.failed_rows() if self._plan else []
        self._backend.counters["decoded_on_gpu"] -= len(rows)
        self._backend.counters["handed_back_by_gpu"] += len(rows)
        yield from self._on_host(rows)

    def faults(self, rows: Sequence[int]) -> dict[int, Fault]:
        """By row, if the task's images are those of `rows`."""
        bad = BadSamples(self._failures).by_sequence(len(self._task.samples) // len(rows))
        return {rows[row]: fault for row, fault in bad.faults.items()}

    def _on_gpu(self, color: str) -> _native.JpegPlan:
        """The files were read into pinned memory, so they are uploaded as they lie."""
        launches, task, rows = self._launches, self._task, len(self._task.samples)
        table = launches.pinned(_native.JpegPlan.max_table_bytes(rows)).address
        plan = _native.JpegPlan(
            task.files.samples, task.samples, getattr(_native.Color, color), table
        )
        if len(plan.host_rows()) < rows:
            module = launches.gpu.module(JPEG_SOURCE, lambda: JPEG_SOURCE)
            kernels, files = [*map(module.kernel, _native.JPEG_KERNELS)], task.files.buffer.address
            launches.work.add_jpeg(plan, kernels, files, table, launches.place(task.target))
            launches.inputs += "upload", task
        return plan

    def _on_host(self, wanted: Sequence[int]) -> Work[None]:
        if not wanted:
            return
        self._backend.counters["decoded_on_host"] += len(wanted)
        rows, target = np.asarray(wanted), self._task.target
        sizes = target.sample_bytes[rows]
        ends = np.add.accumulate(sizes)
        task = self._task.select(rows, target)
        task.samples["target_offset"] = ends - sizes
        staging = self._launches.pinned(int(ends[-1]))
        work = _native.Work(len(rows))
        add_decode(work, task, (staging.address, False))
        try:
            yield from self._backend.run_job(work.job((task, staging)), [task])
        except BadSamples as bad:
            self._failures |= {wanted[row]: reason for row, reason in bad.faults.items()}

        # Neighbouring images go in one copy.
        gaps = target.offsets[rows] - (ends - sizes)
        firsts = np.flatnonzero(np.diff(gaps, prepend=-1))
        starts = (ends - sizes)[firsts]
        pieces = np.c_[target.offsets[rows[firsts]], starts, np.diff(starts, append=ends[-1])]
        self._launches.copy(
            self._launches.place(target), (staging.address, ABSOLUTE), pieces.tolist()
        )
