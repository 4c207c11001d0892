"""The GPU back end. Batches run on a few streams at once, so uploads overlap kernels."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import partial
from itertools import groupby
from operator import attrgetter
from typing import cast

from rocal import _native
from rocal._dlpack import CUDA
from rocal._dtypes import Array
from rocal.backends.arrays import ArrayTask
from rocal.backends.base import Backend
from rocal.backends.gpu.arrays import add_array_tasks
from rocal.backends.gpu.balance import Balance
from rocal.backends.gpu.decoding import Decoding
from rocal.backends.gpu.device import Gpu
from rocal.backends.gpu.frames import convert_frames
from rocal.backends.gpu.launches import ABSOLUTE, Launches
from rocal.backends.gpu.memory import GpuPool
from rocal.backends.gpu.numbers import place_numbers
from rocal.backends.gpu.stages import add_stages
from rocal.backends.gpu.sub_batches import split
from rocal.backends.memory import Buffer
from rocal.backends.probe import JobLabel
from rocal.backends.scratch import Slots, scratch_slots
from rocal.backends.some_rows import EarlierTry, joined_copies, store_outputs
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
from rocal.backends.waiting import Work, at_a_time
from rocal.errors import DeviceError

_STREAMS = 6
_SUB_BATCHES_AT_ONCE = 5
_LAUNCH = attrgetter("launch")

Faults = dict[int, Fault]  # By row.
Turns = list[list[PixelTask]]  # The tasks of a turn are one launch.


class GpuBackend(Backend):
    """Runs a wave as a native launch list on one stream. Host threads read the files.

    Each stream has a thread of its own, which makes the driver's calls and then sleeps until the
    GPU has finished.
    """

    # Reading, planning, uploading and the kernels each take about as long as a batch may.
    batches_in_progress = 5
    device_memory: GpuPool

    def __init__(self, gpu: Gpu, threads: int) -> None:
        super().__init__(threads, GpuPool(gpu, pinned=True))
        self.gpu = gpu
        self.device = gpu.device
        self.device_memory = GpuPool(gpu, pinned=False)
        with gpu.active():
            self._handles = [gpu.driver.create_stream() for _ in range(_STREAMS)]
        self._streams = _native.Streams(gpu.native, self._handles)
        self._launchers = self.start_threads(_STREAMS, self.threads)
        self._balance = Balance(self.thread_count)
        self.counters |= {"decoded_on_gpu": 0, "decoded_on_host": 0, "handed_back_by_gpu": 0}

    def describe(self) -> str:
        driver, noun = self.gpu.driver, "thread" if self.thread_count == 1 else "threads"
        return f"{driver.name} ({driver.architecture}), {self.thread_count} host {noun}"

    def active(self) -> AbstractContextManager[object]:
        return self.gpu.active()

    def memory(self) -> dict[str, int]:
        return super().memory() | {"device_bytes": self.device_memory.nbytes}

    def bytes_taken(self) -> tuple[int, int]:
        return self.host_memory.taken, self.device_memory.taken

    def steady_clock(self) -> float:
        return super().steady_clock() - self.device_memory.allocating_seconds

    def free_bytes(self) -> int:
        return self.gpu.driver.free_bytes()

    def open_video_engine(self) -> _native.VideoEngine | None:
        return _native.open_nvdec(self.gpu.native) if self.device[0] == CUDA else None

    def begin(self, batches: int) -> None:
        self.device_memory.reclaim(batches)

    def new_buffer(self, nbytes: int) -> Buffer:
        return self.device_memory.take(nbytes)

    def free_idle_memory(self) -> None:
        self.host_memory.trim()
        self.device_memory.trim()

    def run(
        self, tasks: Sequence[Task], rows: int, earlier: EarlierTry | None = None, batches: int = 1
    ) -> Work[None]:
        launches, pixel_tasks = self._launches(), []
        for task in tasks:
            if isinstance(task, PlaceTask):
                place_numbers(launches, task)
            elif isinstance(task, LoadTask):
                _load(launches, task.images)
            elif not isinstance(task, ArrayTask):
                pixel_tasks.append(task)
        if array_tasks := [task for task in tasks if isinstance(task, ArrayTask)]:
            add_array_tasks(launches, array_tasks)
        anywhere = (0, ABSOLUTE)
        launches.hold(earlier)
        store_outputs(
            pixel_tasks, earlier, self.new_buffer, partial(launches.copy, anywhere, anywhere)
        )
        turns = _turns(pixel_tasks)
        slots = scratch_slots(turns)
        sub_batches = split(pixel_tasks, slots, rows, earlier, batches)
        if len(sub_batches) == 1 and sub_batches[0][1] is pixel_tasks:
            faults = yield from self._run_rows(launches, range(rows), turns, slots)
        else:
            launches.hold(tasks)
            yield from self._launch(launches)
            works = (
                self._run_rows(self._launches(), own, _turns(each)) for own, each in sub_batches
            )
            faults = {
                row: f
                for each in (yield from at_a_time(works, _SUB_BATCHES_AT_ONCE))
                for row, f in each.items()
            }
        if faults:
            raise BadSamples(faults)

    def _run_rows(
        self, launches: Launches, rows: Sequence[int], turns: Turns, slots: Slots | None = None
    ) -> Work[Faults]:
        launches.hold(turns)
        for slot in scratch_slots(turns) if slots is None else slots:
            start, space = launches.work.reserve_scratch(max(images.nbytes for images in slot))
            for images in slot:  # A sub-batch's images keep their offsets, so this may wrap.
                launches.scratch[images] = (start - int(images.offsets[0])) % 2**64, space
        decodings = []
        for turn in turns:
            if isinstance(task := turn[0], DecodeTask):
                decodings.append(Decoding(self, self._balance, launches, task))
                yield from decodings[-1].share_out(self.spare_seconds_per_row * len(rows))
            elif isinstance(task, ConvertTask):
                yield from convert_frames(self, launches, task)
            else:
                add_stages(launches, cast(list[StageTask], turn))
        # Stages wait for the host's images. They do not wait to hear how the GPU's decoding went,
        # as it nearly always goes well.
        on_host = [each.on_host() for each in decodings if each.host_rows]
        on_gpu = self._launch(launches, with_stages=not on_host)
        yield from at_a_time([on_gpu, *on_host], 1 + len(on_host)) if on_host else on_gpu
        launches.drop_inputs()
        for decoding in decodings:
            decoding.take_back()
            yield from decoding.on_host()
            decoding.upload()
        if launches.inputs:
            yield from self._launch(launches)
        return {row: f for each in decodings[::-1] for row, f in each.faults(rows).items()}

    def _launch(self, launches: Launches, with_stages: bool = True) -> Work[None]:
        if labels := launches.inputs + launches.stages * with_stages:
            job = launches.job(self._streams, with_stages)
            yield from self.wait_for(job, JobLabel(False, labels, on_gpu=True), self._launchers)
            _check(job)

    def run_now(self, task: StageTask, device: tuple[int, int]) -> None:
        with self.active():
            self.begin(1)
            launches, target = self._launches(), task.target
            staging = None if device == self.device else launches.device(target.nbytes)
            launches.scratch[target] = (staging or target).address, ABSOLUTE
            add_stages(launches, [task])
            job = launches.job(_native.Streams(self.gpu.native, [self.gpu.copy_stream]))
            try:
                self.probe.begin_job(job, JobLabel(False, [task], on_gpu=True))
                _native.ThreadPool(0).run(job)
            finally:
                self.probe.end_job(job)
            _check(job)
        if staging:
            self.gpu.copy_now(target.address, staging.address, target.nbytes)

    def duplicate(self, data: Array | Buffer) -> Array | Buffer:
        if not isinstance(data, Buffer):
            return super().duplicate(data)
        copied = self.allocate(data.nbytes)
        self.gpu.copy_now(copied.address, data.address, data.nbytes)
        return copied

    def copy(
        self, targets: Array, sources: Array, sizes: Array, owned: object, node: str
    ) -> Work[None]:
        launches, anywhere = self._launches(), (0, ABSOLUTE)
        launches.hold(owned)
        launches.copy(anywhere, anywhere, joined_copies(targets, sources, sizes))
        return self._launch(launches)

    def on_host(self, buffer: Buffer) -> Array:
        copied = self.host_memory.take(buffer.nbytes)
        self.gpu.copy_now(copied.address, buffer.address, buffer.nbytes)
        return copied.array()

    def allocate(self, nbytes: int) -> Buffer:
        with self.lock, self.active():
            self.begin(1)
            return self.new_buffer(nbytes)

    def close(self) -> None:
        self._launchers.close()
        super().close()
        self.device_memory.close()
        with self.active():
            while self._handles:
                self.gpu.driver.destroy_stream(self._handles.pop())

    def _launches(self) -> Launches:
        return Launches(self.gpu, self.device_memory, self.host_memory)


def _turns(tasks: Sequence[PixelTask]) -> Turns:
    """The tasks in an order that they can run in, with the stages that share a launch together."""
    stages = sorted((task for task in tasks if isinstance(task, StageTask)), key=_LAUNCH)
    others: Turns = [[task] for task in tasks if not isinstance(task, StageTask)]
    return others + [list(turn) for _, turn in groupby(stages, _LAUNCH)]


def _load(launches: Launches, images: Images) -> None:
    assert images.buffer
    pinned, end = images.buffer, int((images.offsets + images.sample_bytes).max())
    launches.hold(pinned)
    images.store_in(launches.device(end))
    launches.copy((images.address, ABSOLUTE), (pinned.address, ABSOLUTE), [(0, 0, end)])


def _check(job: _native.Job) -> None:
    try:
        job.failures()
    except _native.GpuError as error:
        raise DeviceError(str(error)) from None
