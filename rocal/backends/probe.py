"""Where a back end and its scheduler say what they do, in case a trace is listening."""

from collections.abc import Generator, Sequence
from typing import Any, NamedTuple, Protocol

from rocal import _native
from rocal.backends.arrays import ArrayTask
from rocal.backends.tasks import PixelTask
from rocal.backends.waiting import Waitable


class JobLabel(NamedTuple):
    """Says what a native job does, so that a trace can name its spans."""

    reads: bool
    # A string is a node, as errors name it, or on a GPU "upload".
    tasks: Sequence[PixelTask | ArrayTask | str]
    on_gpu: bool = False


class Listener(Protocol):
    """What a trace implements. `step` is a batch's number, and `started` a
    `time.perf_counter()`."""

    def advance(self, step: int, batch: Generator[Waitable, None, Any]) -> Waitable:
        """Does `next(batch)`."""

    def waited(self, step: int, awaited: Waitable | None, started: float) -> None: ...

    def taken(self, step: int, started: float) -> None: ...

    def job_ended(self, job: _native.Job, label: JobLabel) -> None: ...


class Probe:
    """Passes on what a back end does to the trace that is listening, if there is one."""

    def __init__(self) -> None:
        self.listener: Listener | None = None
        self.jobs: dict[_native.Job, JobLabel] = {}  # Those under way: a trace may begin on them.

    def begin_job(self, job: _native.Job, label: JobLabel) -> None:
        self.jobs[job] = label
        if self.listener:
            job.start_timing()

    def end_job(self, job: _native.Job) -> None:
        if (label := self.jobs.pop(job, None)) and self.listener:
            self.listener.job_ended(job, label)
