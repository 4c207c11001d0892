"""The CPU back end: one thread takes a sample through every task."""

import ctypes
from collections.abc import Sequence
from functools import cache

import numpy as np

from rocal import _native
from rocal._dlpack import HOST
from rocal._dtypes import STORAGE, Array
from rocal.backends.arrays import MAX_SOURCES, Arrays, ArrayTask, aligned
from rocal.backends.base import Backend, add_decode
from rocal.backends.compiled_steps import compile_step
from rocal.backends.gpu.device import gpu_of
from rocal.backends.memory import Pool
from rocal.backends.scratch import scratch_slots
from rocal.backends.some_rows import EarlierTry, select_rows, store_outputs
from rocal.backends.tasks import (
    BadSamples,
    ConvertTask,
    DecodeTask,
    Images,
    PixelFormat,
    PixelTask,
    PlaceTask,
    StageSpec,
    StageTask,
    Task,
)
from rocal.backends.waiting import Work


class CpuBackend(Backend):
    """Runs a batch as one native job, with a row for each sample."""

    def __init__(self, threads: int) -> None:
        super().__init__(threads, Pool())

    def describe(self) -> str:
        noun = "thread" if self.thread_count == 1 else "threads"
        return f"CPU ({_native.simd_level()}), {self.thread_count} {noun}"

    def lay_out(self, format: PixelFormat, sizes: Array, rows: int, *, is_output: bool) -> Images:
        images = super().lay_out(format, sizes, rows, is_output=is_output)
        # Each row in turn has its thread's scratch memory to itself.
        if rows > 1 and not is_output:
            offsets = images.offsets.reshape(rows, -1)
            images.offsets[:] = (offsets - offsets[:, :1]).reshape(-1)
        return images

    def run(
        self, tasks: Sequence[Task], rows: int, earlier: EarlierTry | None = None, batches: int = 1
    ) -> Work[None]:
        for task in tasks:
            if isinstance(task, PlaceTask):
                task.placed = [np.asarray(task.data)]
        if array_tasks := [task for task in tasks if isinstance(task, ArrayTask)]:
            yield from self.run_job(_array_job(array_tasks), array_tasks)
        pixel_tasks = [task for task in tasks if isinstance(task, PixelTask)]
        store_outputs(pixel_tasks, earlier, self.host_memory.take, _copy)
        if not earlier:
            return (yield from self._run_rows(pixel_tasks, rows))
        left = np.flatnonzero(~earlier.made)
        try:
            yield from self._run_rows(select_rows(pixel_tasks, left, rows), len(left))
        except BadSamples as bad:
            raise BadSamples({int(left[row]): each for row, each in bad.faults.items()}) from None

    def _run_rows(self, tasks: Sequence[PixelTask], rows: int) -> Work[None]:
        if not (tasks and rows):
            return
        work = _native.Work(rows)
        scratch: dict[Images, tuple[int, bool]] = {}
        for slot in scratch_slots([[task] for task in tasks]):
            nbytes = max(images.end for images in slot)
            scratch |= dict.fromkeys(slot, work.reserve_scratch(nbytes))

        def location(images: Images) -> tuple[int, bool]:
            return scratch.get(images) or (images.address, False)

        for task in tasks:
            target = location(task.target)
            if isinstance(task, DecodeTask):
                add_decode(work, task, target)
            elif isinstance(task, ConvertTask):
                format, table = task.target.format, task.frames.samples
                element_bytes = STORAGE[format.dtype].itemsize
                work.add_convert(table, task.samples, format.channels, element_bytes, target)
            else:
                stage = _native_stage(task.spec)
                sources, others = (
                    [location(i) for i in each] for each in (task.sources, task.others)
                )
                work.add_stage(stage, task.samples, task.args, sources, others, target)
        yield from self.run_job(work.job(tasks), tasks)

    def run_now(self, task: StageTask, device: tuple[int, int]) -> None:
        target = task.target
        staging = None if device == HOST else self.host_memory.take(target.nbytes)
        work = _native.Work(len(task.samples))
        source, result = (task.sources[0].address, False), ((staging or target).address, False)
        work.add_stage(_native_stage(task.spec), task.samples, task.args, [source], [], result)
        job = work.job(task)
        self.threads.run(job)
        job.failures()
        if staging:
            gpu_of(device).copy_now(target.address, staging.address, target.nbytes)


def _array_job(tasks: Sequence[ArrayTask]) -> _native.Job:
    """Each row in turn has its thread's scratch memory to itself."""
    scratch: dict[Arrays, int] = {}
    end = 0
    for slot in scratch_slots([[task] for task in tasks]):
        scratch |= dict.fromkeys(slot, end)
        end += aligned(max(int(arrays.sample_bytes.max()) for arrays in slot))
    listed = []
    for task in tasks:
        in_scratch = [False] * (1 + MAX_SOURCES)
        for column, arrays in enumerate(task.operands):
            if arrays in scratch:
                task.table[:, column], in_scratch[column] = scratch[arrays], True
            else:
                start = 0 if arrays.host is None else arrays.host.ctypes.data
                task.table[:, column] = arrays.offsets + start
        listed.append((getattr(_native.ArrayKernel, task.kernel), task.table, in_scratch))
    work_bytes = max(task.work_bytes for task in tasks)
    return _native.run_array_tasks(listed, end, end + work_bytes, tasks)


def _copy(copies: Sequence[Sequence[int]]) -> None:
    for target, source, nbytes in copies:
        ctypes.memmove(target, source, nbytes)


@cache
def _native_stage(spec: StageSpec) -> _native.Stage:
    gather, channels = spec.gather, spec.source.channels
    gathering = _native.StageGather(
        getattr(_native.Gather, gather.kind),
        getattr(_native.Filter, gather.filter),
        gather.antialias,
        getattr(_native.Map, gather.map),
        getattr(_native.Edges, gather.edges),
        *gather.taps,
        gather.first_arg,
    )
    steps = [
        _native.StageStep(
            getattr(_native.Step, "add" if code else name),
            first_arg,
            when_arg,
            compile_step(name, code, channels) if code else 0,
        )
        for name, first_arg, when_arg, code in spec.steps
    ]
    source, target, other = (
        _native.StageFormat(getattr(_native.Element, each.dtype), each.planar, each.channels)
        for each in (spec.source, spec.target, spec.other or spec.source)
    )
    return _native.Stage(source, target, other, spec.paired, gathering, spec.measuring_arg, steps)
