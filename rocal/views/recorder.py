"""Listens to a back end's probe, and turns what it hears into spans with the user's names."""

import time
from collections import Counter, deque
from collections.abc import Generator
from typing import Any, NamedTuple

from rocal import _native
from rocal.backends.base import Backend
from rocal.backends.gpu.backend import GpuBackend
from rocal.backends.gpu.device import Fence, Gpu
from rocal.backends.probe import JobLabel
from rocal.backends.tasks import ConvertTask, DecodeTask, PixelTask
from rocal.backends.waiting import Waitable
from rocal.compiler.program import Program
from rocal.views.spans import GPU, NO_STEP, PYTHON, THREADS, Activity, Spans

NEXT, _PLAN = Activity(PYTHON, "next"), Activity(PYTHON, "plan")
# By the package of what is awaited, which a pipeline without it never imports.
_PROCESSES = {"rocal.loaders.decoders.video": "video", "rocal.plugin": "Ray"}


class Recorder:
    """A probe's listener. Every call is made with the back end's lock held and its GPU active."""

    def __init__(self, program: Program, backend: Backend, spans: Spans) -> None:
        self._probe = backend.probe
        self._spans = spans
        self._step = NO_STEP  # That of the batch which is being planned.
        self._origin, self._native_origin = time.perf_counter_ns(), _native.nanoseconds()
        self._nodes = {str(node): node.name for node in program.nodes}
        self._stages = _stage_names(program)
        gpu = backend.gpu if isinstance(backend, GpuBackend) else None
        self._stopwatch = gpu and Stopwatch(gpu, spans, self._origin)
        self._probe.listener = self
        for job in list(self._probe.jobs):
            job.start_timing()

    def stop(self) -> None:
        self._probe.listener = None
        for job, label in list(self._probe.jobs.items()):
            self.job_ended(job, label)
        if self._stopwatch:
            self._stopwatch.stop()

    def advance(self, step: int, batch: Generator[Waitable, None, Any]) -> Waitable:
        self._step, started = step, time.perf_counter()
        try:
            return next(batch)
        finally:
            self._step = NO_STEP
            self._add_python(_PLAN, step, started)

    def waited(self, step: int, awaited: Waitable | None, started: float) -> None:
        self._add_python(Activity(PYTHON, f"wait for {self._cause(awaited)}"), step, started)

    def taken(self, step: int, started: float) -> None:
        if self._stopwatch:
            self._stopwatch.collect()
        self._add_python(NEXT, step, started)

    def job_ended(self, job: _native.Job, label: JobLabel) -> None:
        if not len(spans := job.take_spans()):
            return
        names = [self._task_name(task, label.reads) for task in label.tasks] or ["copy frames"]
        activities = [Activity(THREADS, name) for name in names]
        times = spans[:, 2:].T - self._native_origin
        self._spans.add_many(activities, spans[:, 1], spans[:, 0], self._step, times)

    def lap(self, stream: int, work: PixelTask | str | None) -> None:
        assert self._stopwatch
        name = work if work is None or isinstance(work, str) else self._task_name(work)
        self._stopwatch.lap(stream, self._step, name)

    def _add_python(self, activity: Activity, step: int, started: float) -> None:
        start, end = (round(1e9 * each) - self._origin for each in (started, time.perf_counter()))
        self._spans.add(activity, 0, step, start, end)

    def _cause(self, awaited: Waitable | None) -> str:
        if isinstance(awaited, _native.Job):
            label = self._probe.jobs.get(awaited)
            return "read" if label and label.reads else "threads"
        if isinstance(awaited, Fence):
            return "GPU"
        module = type(awaited).__module__
        return next((n for start, n in _PROCESSES.items() if module.startswith(start)), "read")

    def _task_name(self, task: PixelTask | str, reads: bool = False) -> str:
        if isinstance(task, str):
            return f"{'read' if reads else 'compute'} {self._nodes[task].removesuffix('.read')}"
        if isinstance(task, DecodeTask):
            return f"decode {self._nodes[task.node]}"
        if isinstance(task, ConvertTask):
            return "convert frames"
        stage = self._stages.get(id(task.spec))
        return "copy out" if stage is None else f"stage {stage}"


class _Lap(NamedTuple):
    """A piece of work on a stream, and the event that marks its start."""

    name: str
    stream: int
    step: int
    start: Fence


class Stopwatch:
    """Times work on a GPU's streams by events, without ever waiting for it."""

    def __init__(self, gpu: Gpu, spans: Spans, origin: int) -> None:
        self._gpu = gpu
        self._spans = spans
        self._open: _Lap | None = None
        self._queued: deque[tuple[_Lap, Fence]] = deque()
        self._ends: dict[int, int] = {}  # Of each stream's latest span.
        # One event that passes at a known time ties the GPU's clock to the host's.
        self._base = Fence.after(gpu, gpu.copy_stream, timed=True)
        gpu.driver.synchronize(gpu.copy_stream)
        self._base_time = time.perf_counter_ns() - origin

    def lap(self, stream: int, step: int, name: str | None) -> None:
        event = Fence.after(self._gpu, stream, timed=True)
        if name is None and self._open and self._open.stream == stream:
            self._queued.append((self._open, event))
        self._open = None if name is None else _Lap(name, stream, step, event)

    def collect(self) -> None:
        while self._queued and self._queued[0][1].done():
            self._add(*self._queued.popleft())

    def stop(self) -> None:
        """Work that has not finished by now is left out."""
        for lap, end in self._queued:
            if end.done():
                self._add(lap, end)
        self._queued.clear()

    def _add(self, lap: _Lap, end: Fence) -> None:
        # Drivers give float32, which is coarse far from the base. Spans must still not overlap.
        start = self._base_time + self._between(self._base, lap.start)
        start = max(start, self._ends.get(lap.stream, 0))
        self._ends[lap.stream] = stop = start + self._between(lap.start, end)
        self._spans.add(Activity(GPU, lap.name), lap.stream, lap.step, start, stop)

    def _between(self, start: Fence, end: Fence) -> int:
        return round(1e6 * self._gpu.driver.milliseconds_between(start.event, end.event))


def _stage_names(program: Program) -> dict[int, str]:
    """By the identity of their specs, as two stages may have equal ones."""
    names, seen = {}, Counter[str]()
    for stage in program.stages:
        name = " + ".join(dict.fromkeys(node.name for node in stage.fused.nodes))
        seen[name] += 1  # One op may take several stages.
        names[id(stage.spec)] = name if seen[name] == 1 else f"{name} ({seen[name]})"
    return names
