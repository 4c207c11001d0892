"""The GPU back end. Batches take turns on a few streams, so uploads overlap kernels."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from itertools import cycle

import numpy as np

from rocal import _native
from rocal._dtypes import Array
from rocal.backends.base import Backend, Steps, add_decode
from rocal.backends.gpu.device import Gpu
from rocal.backends.gpu.memory import GpuPool
from rocal.backends.gpu.queue import Queue
from rocal.backends.gpu.stages import launch_stage
from rocal.backends.memory import Buffer
from rocal.backends.tasks import DecodeTask, PlaceTask, StageTask, Task

_STREAMS = 4


class GpuBackend(Backend):
    def __init__(self, gpu: Gpu, threads: int) -> None:
        super().__init__(threads, GpuPool(gpu, pinned=True))
        self.gpu = gpu
        self.device = gpu.device
        self._device_memory = GpuPool(gpu, pinned=False)
        with gpu.active():
            self._streams = [gpu.driver.create_stream() for _ in range(_STREAMS)]
        self._turns = cycle(self._streams)

    def describe(self) -> str:
        driver = self.gpu.driver
        return f"{driver.name} ({driver.architecture}), {self.thread_count} host threads"

    def active(self) -> AbstractContextManager[object]:
        return self.gpu.active()

    def memory(self) -> dict[str, int]:
        return super().memory() | {"device_bytes": self._device_memory.nbytes}

    def run(self, tasks: Sequence[Task], rows: int) -> Steps:
        with self._queue(next(self._turns)) as queue:
            for task in tasks:
                if isinstance(task, DecodeTask):
                    yield from self._decode(queue, task)
                elif isinstance(task, PlaceTask):
                    task.data = queue.upload(np.ascontiguousarray(task.data))
                else:
                    task.target.store_in(queue.device(task.target.nbytes))
                    launch_stage(queue, task, task.target.address)
            yield queue.fence()

    def run_now(self, task: StageTask, device: tuple[int, int]) -> None:
        target = task.target
        with self.active(), self._queue(self.gpu.copy_stream) as queue:
            if device == self.device:
                launch_stage(queue, task, target.address)
            else:
                staging = queue.device(target.nbytes)
                launch_stage(queue, task, staging.address)
                queue.copy(target.address, staging.address, target.nbytes)

    def duplicate(self, data: Array | Buffer) -> Array | Buffer:
        if not isinstance(data, Buffer):
            return super().duplicate(data)
        copied = self.allocate(data.nbytes)
        self.gpu.copy_now(copied.address, data.address, data.nbytes)
        return copied

    def allocate(self, nbytes: int) -> Buffer:
        with self.lock, self.active(), self._queue(self.gpu.copy_stream) as queue:
            return queue.device(nbytes)

    def close(self) -> None:
        super().close()
        self._device_memory.close()
        with self.active():
            while self._streams:
                self.gpu.driver.destroy_stream(self._streams.pop())

    def _queue(self, stream: int) -> Queue:
        return Queue(self.gpu, stream, self._device_memory, self.host_memory)

    def _decode(self, queue: Queue, task: DecodeTask) -> Steps:
        target = task.target
        staging = queue.pinned(target.nbytes)
        work = _native.Work(len(task.samples))
        add_decode(work, task, (staging.address, False))
        yield from self.run_job(work.job((task, staging)), [task.node], "work_thread_seconds")
        target.store_in(queue.device(target.nbytes))
        queue.copy(target.address, staging.address, target.nbytes)
