"""The GPU back end. Batches take turns on a few streams, so uploads overlap kernels."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from itertools import cycle

import numpy as np

from rocal._dtypes import Array
from rocal.backends.base import Backend
from rocal.backends.gpu.decoding import Decoding
from rocal.backends.gpu.device import Gpu
from rocal.backends.gpu.frames import convert_frames
from rocal.backends.gpu.memory import GpuPool
from rocal.backends.gpu.queue import Queue
from rocal.backends.gpu.stages import launch_stages
from rocal.backends.gpu.sub_batches import split
from rocal.backends.memory import Buffer
from rocal.backends.scratch import scratch_slots
from rocal.backends.some_rows import EarlierTry, store_outputs
from rocal.backends.tasks import (
    BadSamples,
    ConvertTask,
    DecodeTask,
    Fault,
    Images,
    LoadTask,
    PixelTask,
    PlaceTask,
    StageTask,
    Task,
)
from rocal.backends.waiting import Work

_STREAMS = 6


class GpuBackend(Backend):
    """Runs a batch as uploads and kernel launches on one stream. Host threads read the files."""

    # Reading, planning, uploading and the kernels each take about as long as a batch may.
    batches_in_progress = 5

    def __init__(self, gpu: Gpu, threads: int) -> None:
        super().__init__(threads, GpuPool(gpu, pinned=True))
        self.gpu = gpu
        self.device = gpu.device
        self._device_memory = GpuPool(gpu, pinned=False)
        with gpu.active():
            self._streams = [gpu.driver.create_stream() for _ in range(_STREAMS)]
        self._stream_cycle = cycle(self._streams)

    def describe(self) -> str:
        driver, noun = self.gpu.driver, "thread" if self.thread_count == 1 else "threads"
        return f"{driver.name} ({driver.architecture}), {self.thread_count} host {noun}"

    def active(self) -> AbstractContextManager[object]:
        return self.gpu.active()

    def memory(self) -> dict[str, int]:
        return super().memory() | {"device_bytes": self._device_memory.nbytes}

    def run(
        self, tasks: Sequence[Task], rows: int, earlier: EarlierTry | None = None
    ) -> Work[None]:
        failures: dict[int, Fault] = {}
        with self._queue(next(self._stream_cycle)) as queue:
            pixel_tasks = []
            for task in tasks:
                if isinstance(task, PlaceTask):
                    task.data = _place(queue, task.data)
                elif isinstance(task, LoadTask):
                    _load(queue, task.images)
                else:
                    pixel_tasks.append(task)
            store_outputs(pixel_tasks, earlier, queue.device, queue.copy)
            for own_rows, own_tasks in split(pixel_tasks, rows, earlier):
                for decoding in (yield from self._run_sub_batch(queue, own_tasks))[::-1]:
                    failures |= decoding.faults(own_rows)
                queue.release()
        if failures:
            raise BadSamples(failures)

    def _run_sub_batch(self, queue: Queue, tasks: Sequence[PixelTask]) -> Work[list[Decoding]]:
        for slot in scratch_slots(tasks):
            address = queue.device(max(images.nbytes for images in slot)).address
            for images in slot:
                images.address = address - int(images.offsets[0])
        decodings = [Decoding(self, queue, task) for task in tasks if isinstance(task, DecodeTask)]
        stages = [task for task in tasks if isinstance(task, StageTask)]
        for decoding in decodings:
            yield from decoding.start()
        for task in tasks:
            if isinstance(task, ConvertTask):
                yield from convert_frames(self, queue, task)
        yield from _run_stages(queue, stages)
        # Stages do not wait to hear how decoding went, as it nearly always goes well.
        repaired = False
        for decoding in decodings:
            repaired |= yield from decoding.repair()
        if repaired:
            yield from _run_stages(queue, stages)
        return decodings

    def run_now(self, task: StageTask, device: tuple[int, int]) -> None:
        target = task.target
        with self.active(), self._queue(self.gpu.copy_stream) as queue:
            if device == self.device:
                launch_stages(queue, [task], target.address)
            else:
                staging = queue.device(target.nbytes)
                launch_stages(queue, [task], staging.address)
                queue.copy(target.address, staging.address, target.nbytes)

    def duplicate(self, data: Array | Buffer) -> Array | Buffer:
        if not isinstance(data, Buffer):
            return super().duplicate(data)
        copied = self.allocate(data.nbytes)
        self.gpu.copy_now(copied.address, data.address, data.nbytes)
        return copied

    def on_host(self, buffer: Buffer) -> Array:
        copied = self.host_memory.take(buffer.nbytes)
        self.gpu.copy_now(copied.address, buffer.address, buffer.nbytes)
        return copied.array()

    def allocate(self, nbytes: int) -> Buffer:
        with self.lock, self.active():
            self._device_memory.reclaim()
            return self._device_memory.take(nbytes)

    def close(self) -> None:
        super().close()
        self._device_memory.close()
        with self.active():
            while self._streams:
                self.gpu.driver.destroy_stream(self._streams.pop())

    def _queue(self, stream: int) -> Queue:
        self._device_memory.reclaim()
        return Queue(self.gpu, stream, self._device_memory, self.host_memory, self.probe)


def _place(queue: Queue, data: Array | Buffer) -> Buffer:
    if isinstance(data, Buffer):
        return queue.upload_pinned(data, data.nbytes)
    return queue.upload(np.ascontiguousarray(data))


def _load(queue: Queue, images: Images) -> None:
    assert images.buffer
    end = int((images.offsets + images.sample_bytes).max())
    images.store_in(queue.upload_pinned(images.buffer, end))


def _run_stages(queue: Queue, stages: Sequence[StageTask]) -> Work[None]:
    launch_stages(queue, stages)
    yield queue.fence()
