"""Reads outside any batch, as while a pipeline is built, under Ctrl-C and `read_timeout`.

A call to a dead mount ignores signals. So such work runs on a thread that can be left behind, and
says what it is `reading`. Time spent on anything else never counts.
"""

import contextlib
import contextvars
import functools
import io
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any, BinaryIO, ParamSpec, TypeVar

from rocal import _native
from rocal.backends.waiting import POLL_SECONDS, Waitable, poll_seconds, stalled_path
from rocal.errors import ReadTimeoutError
from rocal.graph.node import Node, verifying

P = ParamSpec("P")
T = TypeVar("T")
R = TypeVar("R")

CHUNK_BYTES = 1 << 20  # So that a long read is not taken for a stalled one.

_SUSPENDED_SECONDS = 1  # A poll that takes longer shows that the whole process stood still.
_GRACE_SECONDS = 0.3  # For threads that are not stuck to clean up.


def timed_out(node: Node, path: str) -> ReadTimeoutError:
    return ReadTimeoutError(
        f"{node} has waited over {node.read_timeout:g} s to read {path}. "
        "Check the storage, or give Pipeline a larger read_timeout"
    )


def wait_for(node: Node, awaited: Waitable, sleep: Callable[[float], object]) -> None:
    """`sleep(seconds)` may return early."""
    since = time.monotonic()
    while not awaited.done():
        progress()
        asleep = time.monotonic()
        sleep(POLL_SECONDS)
        if (now := time.monotonic()) - asleep > _SUSPENDED_SECONDS:
            since = now
        if now - since > node.read_timeout and (path := stalled_path(awaited, node.read_timeout)):
            raise timed_out(node, path)


def wait_on_pool(node: Node, awaited: Waitable, threads: _native.ThreadPool) -> None:
    def sleep(_: float) -> None:
        seen = threads.jobs_finished()
        if not awaited.done():
            threads.wait_for_progress(seen, poll_seconds(awaited))

    wait_for(node, awaited, sleep)


def watched(declaration: Callable[P, R]) -> Callable[P, R]:
    """For a declaration, or a part of one, that looks at storage."""

    @functools.wraps(declaration)
    def watching(*inputs: P.args, **keywords: P.kwargs) -> R:
        return watch(verifying(), lambda: declaration(*inputs, **keywords))

    return watching


def watch(node: Node, work: Callable[[], R]) -> R:
    return watch_each(node, lambda _: work(), [None], threads=1)[0]


def watch_each(node: Node, work: Callable[[T], R], items: Sequence[T], threads: int) -> list[R]:
    """Each item's result. Of several errors, the first item's is raised."""
    crew = _Crew(work, items)
    try:
        crew.start(threads)
        wait_for(node, crew, crew.sleep)
        return crew.results()
    finally:
        crew.dismiss()


@contextlib.contextmanager
def reading(path: str | os.PathLike[str]) -> Iterator[None]:
    """Times a block, from its start or its latest `progress()`."""
    place = _place.get() or _UNWATCHED
    progress()
    outer, place.path = place.path, os.fspath(path)
    try:
        yield
    finally:
        place.since, place.path = time.monotonic(), outer


def progress() -> None:
    """Says that storage has answered. This ends work that nobody waits for any more."""
    if place := _place.get():
        if place.dismissed:
            raise _Dismissed
        place.since = time.monotonic()


def opened(path: str | os.PathLike[str]) -> io.BufferedReader:
    with reading(path):
        return open(path, "rb")


def chunks_of(file: BinaryIO) -> Iterator[bytes]:
    """The rest of a file."""
    while True:
        with reading(file.name):
            chunk = file.read(CHUNK_BYTES)
        if not chunk:
            return
        yield chunk


class _Dismissed(BaseException):
    pass


class _Place:
    """What others can see of a thread."""

    def __init__(self) -> None:
        self.item = -1
        self.path = ""
        self.since = 0.0
        self.dismissed = False
        self.ended = threading.Event()  # Ctrl-C inside Thread.join marks a live thread as ended.


_UNWATCHED = _Place()
_place: contextvars.ContextVar[_Place | None] = contextvars.ContextVar("place", default=None)


class _Crew:
    """Unlike those of a ThreadPoolExecutor, its threads do not hold up the interpreter's exit."""

    def __init__(self, work: Callable[[Any], Any], items: Sequence[Any]) -> None:
        self._work = work
        self._waiting = deque(enumerate(items))
        self._results: list[Any] = [None] * len(items)
        self._errors: dict[int, BaseException] = {}
        self._places: list[_Place] = []

    def start(self, threads: int) -> None:
        for _ in range(min(threads, len(self._results))):
            place, run = _Place(), contextvars.copy_context().run
            self._places.append(place)
            threading.Thread(None, run, "rocal-watched", (self._serve, place), daemon=True).start()

    def done(self) -> bool:
        """The items after one that has failed no longer matter."""
        end = min(list(self._errors), default=len(self._results))
        return all(place.ended.is_set() or place.item > end for place in self._places)

    def sleep(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        for place in self._places:
            place.ended.wait(until - time.monotonic())

    def stall(self) -> tuple[float, str] | None:
        now = time.monotonic()
        return max(((now - p.since, path) for p in self._places if (path := p.path)), default=None)

    def results(self) -> list[Any]:
        if self._errors:
            raise self._errors.pop(min(list(self._errors)))
        return self._results

    def dismiss(self) -> None:
        for place in self._places:
            place.dismissed = True
        self.sleep(_GRACE_SECONDS)

    def _serve(self, place: _Place) -> None:
        _place.set(place)
        with contextlib.suppress(IndexError):  # There are no more.
            while not (self._errors or place.dismissed):
                place.item, item = self._waiting.popleft()
                try:
                    self._results[place.item] = self._work(item)
                except BaseException as error:
                    self._errors[place.item] = error
        place.ended.set()
