"""Evaluates a program for callers on any thread, with no epoch and nothing made in advance.

The callers share one back end. Each holds its lock only while it plans, which needs the GIL anyway,
and waits for its jobs without it.
"""

import os
import threading
from collections.abc import Callable
from typing import TypeVar

from rocal import _native
from rocal.backends.base import Backend
from rocal.backends.probe import JobLabel
from rocal.backends.tasks import DecodeTask
from rocal.backends.waiting import Work
from rocal.errors import RocalError
from rocal.runtime.scheduler import Scheduler

T = TypeVar("T")

_JPEG = _native.IMAGE_FORMATS.index("JPEG")


class SharedBackend:
    """A back end that several threads of one process use at once."""

    def __init__(self, backend: Backend, read_timeout: float) -> None:
        self.backend = backend
        self._read_timeout = read_timeout
        self._process = os.getpid()
        self._calls: set[object] = set()  # Those in progress.
        self._closed = False
        self._open_backends = [backend]  # Emptied by the first to close it.

    def run(self, work: Work[T], *, one_row: bool, reads_storage: bool) -> T:
        """Waking a thread and being woken by it can take a fifth of a small image's time. So the
        caller runs a job itself, if no other thread could share it and nothing in it can hang."""

        def runs_here(label: JobLabel) -> bool:
            if label.on_gpu:  # The launchers take turns at the streams if there are many callers.
                return len(self._calls) == 1
            stalls = label.reads and reads_storage
            return one_row and not stalls and not any(map(_may_call_python, label.tasks))

        locked, call = self._locked(work, runs_here), object()
        try:
            self._calls.add(call)
            if self._closed:
                raise RocalError("the transform is closed")
            next(locked)
            return Scheduler(self.backend, self._read_timeout).run(locked)
        except StopIteration as stop:  # It had nothing to wait for.
            return stop.value
        finally:
            locked.close()
            self._calls.discard(call)
            if self._closed:
                self.close()

    def close(self) -> None:
        """Calls that are in progress finish first: the last of them closes the back end."""
        self._closed = True
        if self._calls or os.getpid() != self._process:
            return
        if _native.on_worker_thread():  # The garbage collector can run anywhere.
            return threading.Thread(target=self.close).start()
        with self.backend.lock, self.backend.active():
            while self._open_backends:
                self._open_backends.pop().close()

    def _locked(self, work: Work[T], runs_here: Callable[[JobLabel], bool]) -> Work[T]:
        backend, thrown = self.backend, None
        try:
            while True:
                with backend.lock, backend.active():
                    backend.runs_on_caller = runs_here
                    try:
                        awaited = work.throw(thrown) if thrown else next(work)
                    except StopIteration as stop:
                        return stop.value
                    finally:
                        thrown = None
                try:
                    while not awaited.done():
                        yield awaited
                except RocalError as stalled:
                    thrown = stalled
        finally:
            if work.gi_frame:  # type: ignore[attr-defined]
                with backend.lock, backend.active():
                    work.close()


def _may_call_python(task: object) -> bool:
    """Ctrl-C must not be raised inside a native job, which would take it for a codec's failure."""
    if not isinstance(task, DecodeTask):
        return False
    type, formats = task.spec.pixel_type, task.files.samples["header"]["format"]
    return type is None or type.raw or type.wide or formats[0] != _JPEG
