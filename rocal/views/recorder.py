"""Listens to a back end's probe, and turns what it hears into spans with the user's names."""

import time
from collections import Counter
from collections.abc import Generator
from typing import Any

from rocal import _native
from rocal.backends.arrays import ArrayTask
from rocal.backends.base import Backend
from rocal.backends.probe import JobLabel
from rocal.backends.tasks import ConvertTask, DecodeTask, PixelTask
from rocal.backends.waiting import AnyOf, Waitable
from rocal.compiler.program import Program
from rocal.views.spans import GPU, NO_STEP, PYTHON, THREADS, Activity, Spans

NEXT, _PLAN = Activity(PYTHON, "next"), Activity(PYTHON, "plan")
# What a wait for other processes is called. They are known by their package's name, and not by
# their class, so that a pipeline which does not use them never imports them.
_PROCESSES = {"rocal.loaders.decoders.video": "video", "rocal.plugin": "Ray"}


class Recorder:
    """Records the work that a probe reports. Every call is made with the back end's lock held."""

    def __init__(self, program: Program, backend: Backend, spans: Spans) -> None:
        self._probe = backend.probe
        self._spans = spans
        self._step = NO_STEP  # That of the batch which is being planned.
        self._origin, self._native_origin = time.perf_counter_ns(), _native.nanoseconds()
        self._nodes = {
            str(node): node.name for each in program.with_branches for node in each.nodes
        }
        self._stages = _stage_names(program)
        self._probe.listener = self
        for job in list(self._probe.jobs):
            job.start_timing()

    def stop(self) -> None:
        self._probe.listener = None
        for job, label in list(self._probe.jobs.items()):
            self.job_ended(job, label)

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
        self._add_python(NEXT, step, started)

    def job_ended(self, job: _native.Job, label: JobLabel) -> None:
        if not len(spans := job.take_spans()):
            return
        names = [self._task_name(task, label) for task in label.tasks] or ["copy frames"]
        activities = [Activity(GPU if label.on_gpu else THREADS, name) for name in names]
        times = spans[:, 2:].T - self._native_origin
        self._spans.add_many(activities, spans[:, 1], spans[:, 0], self._step, times)

    def _add_python(self, activity: Activity, step: int, started: float) -> None:
        start, end = (round(1e9 * each) - self._origin for each in (started, time.perf_counter()))
        self._spans.add(activity, 0, step, start, end)

    def _cause(self, awaited: Waitable | None) -> str:
        while isinstance(awaited, AnyOf) and awaited:
            awaited = awaited[0]
        if isinstance(awaited, _native.Job):
            label = self._probe.jobs.get(awaited) or JobLabel(False, ())
            if label.reads:
                return "read"
            return "GPU" if label.on_gpu else "threads"
        module = type(awaited).__module__
        return next((n for start, n in _PROCESSES.items() if module.startswith(start)), "read")

    def _task_name(self, task: PixelTask | ArrayTask | str, label: JobLabel) -> str:
        if isinstance(task, str):
            if label.on_gpu:
                return task
            verb = "read" if label.reads else "compute"
            return f"{verb} {self._nodes[task].removesuffix('.read')}"
        if isinstance(task, ArrayTask):
            return f"compute {task.name}"
        if isinstance(task, DecodeTask):
            return f"decode {self._nodes[task.node]}"
        if isinstance(task, ConvertTask):
            return "convert frames"
        stage = self._stages.get(id(task.spec))
        return "copy out" if stage is None else f"stage {stage}"


def _stage_names(program: Program) -> dict[int, str]:
    """Each stage's name, by the `id` of its spec. Two stages may have specs that are equal."""
    names, seen = {}, Counter[str]()
    programs = [*(cache.program for cache in program.caches.values()), program]
    for stage in (stage for each in programs for stage in each.stages):
        name = " + ".join(dict.fromkeys(node.name for node in stage.fused.nodes))
        seen[name] += 1  # One op may take several stages.
        names[id(stage.spec)] = name if seen[name] == 1 else f"{name} ({seen[name]})"
    return names
