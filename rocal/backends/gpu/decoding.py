"""Fills a decoder's images on the GPU. The host decodes the files that the GPU does not."""

from collections.abc import Sequence

import numpy as np

from rocal import _native
from rocal.backends.base import Backend, add_decode
from rocal.backends.gpu.balance import Balance
from rocal.backends.gpu.launches import ABSOLUTE, Launches, Place
from rocal.backends.some_rows import joined_copies
from rocal.backends.tasks import BadSamples, DecodeTask, Fault
from rocal.backends.waiting import Work

SOURCES = [f'#include "{source}"' for source, _ in _native.GPU_DECODERS]


def encoded_batch(task: DecodeTask) -> _native.DecodeBatch | None:
    """None if all of the task is the host's."""
    if task.spec.on_host or not task.spec.pixel_type:
        return None
    files, type = task.files, task.spec.pixel_type.native()
    return _native.DecodeBatch(files.buffer.address, files.samples, task.samples, type)


class Decoding:
    """One DecodeTask under way. It shares out the files between the GPU and the host."""

    def __init__(
        self, backend: Backend, balance: Balance, launches: Launches, task: DecodeTask
    ) -> None:
        self._backend, self._balance = backend, balance
        self._launches = launches
        self._task = task
        self._plan: _native.DecodePlan | None = None
        self.host_rows: Sequence[int] = range(len(task.samples))  # Those that it has yet to decode.
        self._expected_seconds = 0.0  # For the files that the host takes by choice.
        self._staged: list[tuple[Place, list[list[int]]]] = []  # What it has decoded, as copies.
        self._failures: dict[int, Fault] = {}  # By image.

    def share_out(self, spare_seconds: float) -> Work[None]:
        """Lists the decoding of the GPU's files. They lie in pinned memory, and go as they are."""
        if not (batch := encoded_batch(self._task)):
            return
        launches = self._launches
        plan = self._plan = _native.DecodePlan(batch)
        table = launches.pinned(plan.share_out(self._chosen_for_host(plan, spare_seconds)))
        if job := plan.describe(table.address, (self._task, table)):
            yield from self._backend.run_job(job, [self._task.node], reads=True)
        self.host_rows = plan.host_rows()
        if decoders := plan.decoders_in_use():
            launches.work.add_decoding(
                plan, [*map(self._kernels, decoders)], launches.place(self._task.target)
            )
            launches.inputs += "upload", self._task
        self._backend.counters["decoded_on_gpu"] += len(self._task.samples) - len(self.host_rows)

    def take_back(self) -> None:
        """Once the launches have run, gives the host the files that the GPU has given up on."""
        self.host_rows = self._plan.failed_rows() if self._plan else []
        self._backend.counters["decoded_on_gpu"] -= len(self.host_rows)
        self._backend.counters["handed_back_by_gpu"] += len(self.host_rows)

    def on_host(self) -> Work[None]:
        """Decodes `host_rows` into pinned memory. The GPU may be running the launches meanwhile."""
        wanted, self.host_rows = self.host_rows, []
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
        job = work.job((task, staging))
        try:
            yield from self._backend.run_job(job, [task])
        except BadSamples as bad:
            self._failures |= {wanted[row]: reason for row, reason in bad.faults.items()}
        if self._expected_seconds:
            self._balance.note(self._expected_seconds, job.thread_seconds())
            self._expected_seconds = 0

        pieces = joined_copies(target.offsets[rows], ends - sizes, sizes)
        self._staged.append(((staging.address, ABSOLUTE), pieces))

    def upload(self) -> None:
        """Lists the copies of what the host has decoded."""
        while self._staged:
            self._launches.copy(self._launches.place(self._task.target), *self._staged.pop())

    def faults(self, rows: Sequence[int]) -> dict[int, Fault]:
        """By row, if the task's images are those of `rows`."""
        bad = BadSamples(self._failures).by_sequence(len(self._task.samples) // len(rows))
        return {rows[row]: fault for row, fault in bad.faults.items()}

    def _chosen_for_host(self, plan: _native.DecodePlan, spare_seconds: float) -> list[int]:
        if not (offers := plan.offers()):
            return []
        rows, host_seconds, gpu_seconds = offers
        chosen = self._balance.for_host(host_seconds, gpu_seconds, spare_seconds)
        self._expected_seconds = float(host_seconds[chosen].sum())
        return [*map(int, rows[chosen])]

    def _kernels(self, decoder: int) -> list[int]:
        module = self._launches.gpu.module(SOURCES[decoder], lambda: SOURCES[decoder])
        return [*map(module.kernel, _native.GPU_DECODERS[decoder][1])]
