"""What the two back ends share: the thread pool, host memory, and decoding on the host."""

import threading
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar

import numpy as np

from rocal import _native
from rocal._dlpack import HOST
from rocal._dtypes import Array
from rocal._interrupts import reraise_interrupt
from rocal.backends.arrays import ArrayTask
from rocal.backends.borrowed import choose_codecs
from rocal.backends.memory import Buffer, Pool, bytes_at
from rocal.backends.probe import JobLabel, Probe
from rocal.backends.some_rows import EarlierTry
from rocal.backends.tasks import (
    BadSamples,
    DecodeTask,
    Fault,
    Images,
    PixelFormat,
    PixelTask,
    StageTask,
    Task,
)
from rocal.backends.threads import usable_cores
from rocal.backends.waiting import Work
from rocal.errors import RocalError

T = TypeVar("T")

choose_codecs()


class Backend(ABC):
    """Runs a batch's tasks on one device. It owns the threads and the memory that they use."""

    device: tuple[int, int] = HOST  # As DLPack names it.
    # Kept in flight beside those that the user wants ready: one being read, one being made.
    batches_in_progress = 2

    def __init__(self, threads: int, host_memory: Pool) -> None:
        self.thread_count = threads or usable_cores()
        self.threads = self.start_threads(self.thread_count)
        self.host_memory = self.device_memory = host_memory
        self.counters: defaultdict[str, float] = defaultdict(int)
        self.spare_seconds_per_row = 0.0  # The training loop's own time, for each sample.
        self.probe = Probe()
        self.call_seconds: defaultdict[str, float] = defaultdict(float)  # In Python ops, by name.
        self._services: dict[Hashable, Any] = {}
        self.lock = threading.RLock()  # Held while memory is taken from the pools.
        # If set, it picks the jobs that the thread which waits for them is to run itself.
        self.runs_on_caller: Callable[[JobLabel], bool] | None = None

    @property
    def on_gpu(self) -> bool:
        return self.device != HOST

    @abstractmethod
    def describe(self) -> str: ...

    @abstractmethod
    def run(
        self, tasks: Sequence[Task], rows: int, earlier: EarlierTry | None = None, batches: int = 1
    ) -> Work[None]:
        """Does a batch's tasks in order. Raises BadSamples if some rows cannot be made.

        Each task has a whole number of images for each of `rows`, which are independent. All
        the others are made, even if some cannot be. The rows are those of so many `batches`.
        """

    @abstractmethod
    def run_now(self, task: StageTask, device: tuple[int, int]) -> None:
        """Runs a stage ahead of any batch, into the user's memory on `device`, and waits."""

    def begin(self, batches: int) -> None:  # noqa: B027
        """Is called before each wave, with the number of batches that the wave makes."""

    def new_buffer(self, nbytes: int) -> Buffer:
        """Memory on the back end's device, for a batch that is being planned."""
        return self.host_memory.take(nbytes)

    def bytes_taken(self) -> tuple[int, int]:
        """The host's and the GPU's memory that its pools have ever lent."""
        return self.host_memory.taken, 0

    def steady_clock(self) -> float:
        """A clock in seconds that stands still while the pools grow, which they do only at
        first."""
        return time.perf_counter() - self.host_memory.allocating_seconds

    def free_bytes(self) -> int:
        """The GPU's free memory, or 0 on the CPU."""
        return 0

    def free_idle_memory(self) -> None:
        self.host_memory.trim()

    def lay_out(self, format: PixelFormat, sizes: Array, rows: int, *, is_output: bool) -> Images:
        """Gives images of these sizes their offsets. `rows` is as in `run`."""
        return Images.lay_out(format, sizes, is_output=is_output)

    def new_output(self, format: PixelFormat, sizes: Array) -> Images:
        images = Images.lay_out(format, sizes, is_output=True)
        images.store_in(self.allocate(images.nbytes))
        return images

    def allocate(self, nbytes: int) -> Buffer:
        """Memory on the back end's device, for use outside a batch."""
        with self.lock:
            return self.host_memory.take(nbytes)

    def duplicate(self, data: Array | Buffer) -> Array | Buffer:
        """A copy on the same device."""
        return np.array(data)

    def copy(
        self, targets: Array, sources: Array, sizes: Array, owned: object, node: str
    ) -> Work[None]:
        """Copies some pieces, by address, to or from the device. `owned` keeps their memory."""
        return self.copy_on_host(targets, sources, sizes, owned, node)

    def copy_on_host(
        self, targets: Array, sources: Array, sizes: Array, owned: object, node: str
    ) -> Work[None]:
        targets, sources, sizes = map(np.ascontiguousarray, (targets, sources, sizes))
        return self.run_job(_native.copy_bytes(targets, sources, sizes, owned), [node])

    def on_host(self, buffer: Buffer) -> Array:
        """The bytes of one of the device's buffers, which is complete."""
        return buffer.array()

    def active(self) -> AbstractContextManager[object]:
        """Wraps every use of the device."""
        return nullcontext()

    def open_video_engine(self) -> _native.VideoEngine | None:
        """The device's hardware for decoding video, if rocal can drive any."""
        return None

    def service(self, owner: Hashable, start: Callable[[], T]) -> T:
        """Something that lives as long as the back end, such as a reader's worker processes.

        It is started when its owner first asks for it, and its `close()` is called at the end.
        """
        if owner not in self._services:
            self._services[owner] = start()
        return self._services[owner]

    def end_service(self, owner: Hashable) -> None:
        if service := self._services.pop(owner, None):
            service.close()

    def memory(self) -> dict[str, int]:
        return {"host_bytes": self.host_memory.nbytes}

    def stats(self) -> dict[str, float]:
        return {**self.counters, **self.memory()}

    def close(self) -> None:
        self.threads.close()
        while self._services:
            self._services.popitem()[1].close()
        _native.release_abandoned()
        self.host_memory.close()

    def run_job(
        self, job: _native.Job, tasks: Sequence[PixelTask | ArrayTask | str], *, reads: bool = False
    ) -> Work[None]:
        """Waits for a native job. `tasks` is as in JobLabel. One that `reads` goes first."""
        yield from self.wait_for(job, JobLabel(reads, tasks), self.threads)
        counter = "read_thread_seconds" if reads else "work_thread_seconds"
        self.counters[counter] += job.thread_seconds()
        try:
            failures = job.failures()
        except RuntimeError as error:
            fault = RocalError(f"a worker thread failed: {error}")
            fault.passing = True  # As when a codec cannot be imported for want of descriptors.
            raise fault from None
        if failures:
            # Of pixel tasks, only a decode can find a sample bad.
            nodes = [each if isinstance(each, str) else getattr(each, "node", "") for each in tasks]
            raise BadSamples(
                {
                    row: Fault(nodes[task], why, frame)
                    for row, (task, frame, why) in failures.items()
                }
            )

    def wait_for(
        self, job: _native.Job, label: JobLabel, threads: _native.ThreadPool
    ) -> Work[None]:
        try:
            self.probe.begin_job(job, label)
            if self.runs_on_caller and self.runs_on_caller(label):
                yield _OnCaller(job)
            else:
                threads.submit(job, label.reads)
                yield job
        finally:
            job.cancel()
            self.probe.end_job(job)

    @staticmethod
    def start_threads(count: int, partner: _native.ThreadPool | None = None) -> _native.ThreadPool:
        try:
            return _native.ThreadPool(count, partner)
        except RuntimeError as error:
            reraise_interrupt(error)
            raise RocalError(f"cannot start {count} threads ({error}). Lower num_threads") from None


class _OnCaller:
    """A job that runs on the first thread to ask whether it is done."""

    def __init__(self, job: _native.Job) -> None:
        self._job = job

    def done(self) -> bool:
        if not self._job.done():
            _native.ThreadPool(0).run(self._job)
        return True


def add_decode(work: _native.Work, task: DecodeTask, place: tuple[int, bool]) -> None:
    """Has worker threads decode a task's files into `place`."""
    files, samples, spec = task.files, task.samples, task.spec

    def fallback(row: int, address: int) -> str | None:
        pixels = spec.fallback(files[row], files.samples["header"][row], samples[row])
        if isinstance(pixels, str):
            return pixels
        rows = np.ascontiguousarray(pixels).reshape(len(pixels), -1).view(np.uint8)
        row_bytes = int(samples["target_row_bytes"][row])
        target = bytes_at(address, len(rows) * row_bytes).reshape(len(rows), row_bytes)
        target[:, : rows.shape[1]] = rows
        return None

    type = spec.pixel_type and spec.pixel_type.native()
    encoded = files.buffer.address, files.samples
    work.add_decode(*encoded, samples, type, fallback, spec.class_map, place)
