"""Reads outside any batch, as while a pipeline is built, under Ctrl-C and `read_timeout`.

A call to a dead mount ignores signals. So such work runs on a thread that can be left behind.
"""

import contextlib
import contextvars
import functools
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, TypeVar

from rocal.backends.waiting import Work
from rocal.graph.node import Node, verifying
from rocal.runtime.reading import ThreadStatus, own_status
from rocal.runtime.scheduler import run_for

P = ParamSpec("P")
T = TypeVar("T")
R = TypeVar("R")

_BRIEF_SECONDS = 0.005
_GRACE_SECONDS = 0.3  # For threads that are not stuck to clean up.


def watched(declaration: Callable[P, R]) -> Callable[P, R]:
    """Decorates an op's declaration that reads storage, so that it can time out."""

    @functools.wraps(declaration)
    def watching(*inputs: P.args, **keywords: P.kwargs) -> R:
        return watch(verifying(), lambda: declaration(*inputs, **keywords))

    return watching


def watch(node: Node, work: Callable[[], R]) -> R:
    return watch_each(node, lambda _: work(), [None], threads=1)[0]


def watch_each(node: Node, work: Callable[[T], R], items: Sequence[T], threads: int) -> list[R]:
    """Calls `work` on each item, in threads. If several fail, the first item's error is raised."""
    return run_for(node, in_threads(work, items, threads))


def in_threads(
    work: Callable[[T], R], items: Sequence[T], threads: int, *, brief: bool = False
) -> Work[list[R]]:
    """`watch_each`, as a part of a batch.

    Work that is usually `brief` is first waited for on the spot. Behind a busy training loop it
    would otherwise cost its batch a whole step.
    """
    pool = _WatchedThreads(work, items)
    try:
        pool.start(threads)
        if brief:
            pool.sleep(_BRIEF_SECONDS)
        yield pool
        return pool.results()
    finally:
        pool.abandon()


class _WatchedThreads:
    """Threads that work through some items. Unlike a ThreadPoolExecutor's, they can be left behind
    when the interpreter exits."""

    poll_seconds = 1e-3

    def __init__(self, work: Callable[[Any], Any], items: Sequence[Any]) -> None:
        self._work = work
        self._waiting = deque(enumerate(items))
        self._results: list[Any] = [None] * len(items)
        self._errors: dict[int, BaseException] = {}
        self._statuses: list[ThreadStatus] = []

    def start(self, threads: int) -> None:
        for _ in range(min(threads, len(self._results))):
            status, run = ThreadStatus(), contextvars.copy_context().run
            self._statuses.append(status)
            threading.Thread(None, run, "rocal-watched", (self._serve, status), daemon=True).start()

    def done(self) -> bool:
        """The items after one that has failed no longer matter."""
        end = min(list(self._errors), default=len(self._results))
        return all(status.ended or status.item > end for status in self._statuses)

    def sleep(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        for status in self._statuses:
            if not status.ended:
                status.running.acquire(timeout=max(until - time.monotonic(), 0))

    def stall(self) -> tuple[float, str] | None:
        now = time.monotonic()
        reads = ((now - each.since, path) for each in self._statuses if (path := each.path))
        return max(reads, default=None)

    def results(self) -> list[Any]:
        if self._errors:
            raise self._errors.pop(min(list(self._errors)))
        return self._results

    def abandon(self) -> None:
        for status in self._statuses:
            status.abandoned = True
        self.sleep(_GRACE_SECONDS)

    def _serve(self, status: ThreadStatus) -> None:
        own_status.set(status)
        with contextlib.suppress(IndexError):  # There are no more.
            while not (self._errors or status.abandoned):
                status.item, item = self._waiting.popleft()
                try:
                    self._results[status.item] = self._work(item)
                except BaseException as error:
                    self._errors[status.item] = error
        status.ended = True
        status.running.release()
