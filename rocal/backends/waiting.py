"""What work waits for. It yields each such thing, so that one thread can drive many batches."""

import os
from collections.abc import Generator, Iterable, Mapping
from itertools import islice
from typing import Any, Protocol, TypeVar

T = TypeVar("T")

POLL_SECONDS = 0.05  # How long Ctrl-C may go unnoticed.


class Waitable(Protocol):
    """A native job wakes whoever waits for it. Anything else has `poll_seconds`.

    One that reads files has `stall()`: None, or the age in seconds and the path of its oldest read.
    One that is awaited without a back end has `sleep(seconds)`, which may return early.
    One with a `waker` has that too, and wakes for anything that has the same `waker`.
    """

    def done(self) -> bool: ...


Work = Generator[Waitable, None, T]  # It yields what it waits for, and returns its result.


class AnyOf(list[Waitable]):
    """Is done when one of some others is, or if there are none."""

    def done(self) -> bool:
        return not self or any(each.done() for each in self)

    @property
    def poll_seconds(self) -> float:
        return min(map(poll_seconds, self), default=POLL_SECONDS)

    def stall(self) -> tuple[float, str | bytes] | None:
        return max(filter(None, map(_stall, self)), key=lambda stall: stall[0], default=None)


def wait_for_any(running: Mapping[Work[Any], Waitable]) -> Work[None]:
    """Waits until one of them can go on. A timeout is raised in the one that has stalled."""
    try:
        yield AnyOf(running.values())
    except Exception as timeout:
        max(running, key=lambda work: (_stall(running[work]) or (0,))[0]).throw(timeout)
        raise


def at_a_time(works: Iterable[Work[T]], count: int) -> Work[list[T]]:
    """Runs `count` of them at a time, and returns their results in the order of finishing.

    It needs a scheduler that has a back end to sleep on.
    """
    waiting, results = iter(works), list[T]()
    running: dict[Work[T], Waitable] = {}
    try:
        while True:
            running |= dict.fromkeys(islice(waiting, count - len(running)), AnyOf())
            if not running:
                return results
            yield from wait_for_any(running)
            for work in [work for work, awaited in running.items() if awaited.done()]:
                try:
                    running[work] = next(work)
                except StopIteration as stop:
                    results.append(stop.value)
                    del running[work]
    finally:
        for work in running:
            work.close()


def poll_seconds(awaited: Waitable | None) -> float:
    """How long to sleep on the thread pool before looking at it again."""
    return getattr(awaited, "poll_seconds", POLL_SECONDS)


def share_a_waker(awaited: Iterable[Waitable | None]) -> bool:
    """Whether sleeping on one of them serves for all, so that none needs to be polled."""
    wakers = {getattr(each, "waker", None) for each in awaited}
    return len(wakers) == 1 and None not in wakers


def stalled_path(awaited: Waitable | None, timeout: float) -> str | None:
    """The file that it has spent over `timeout` seconds on, if any."""
    stall = _stall(awaited)
    return os.fsdecode(stall[1]) if stall and stall[0] > timeout else None


def _stall(awaited: Waitable | None) -> tuple[float, str | bytes] | None:
    return getattr(awaited, "stall", lambda: None)()
