"""What work waits for. It yields each such thing, so that one thread can drive many batches."""

import os
from collections.abc import Generator
from typing import Protocol, TypeVar

T = TypeVar("T")

POLL_SECONDS = 0.05  # How long Ctrl-C may go unnoticed.


class Waitable(Protocol):
    """A native job wakes whoever waits for it. Anything else has `poll_seconds`.

    One that reads files has `stall()`: None, or the age in seconds and the path of its oldest read.
    One that is awaited without a back end has `sleep(seconds)`, which may return early.
    """

    def done(self) -> bool: ...


Work = Generator[Waitable, None, T]  # It yields what it waits for, and returns its result.


def poll_seconds(awaited: Waitable | None) -> float:
    """How long to sleep on the thread pool before looking at it again."""
    return getattr(awaited, "poll_seconds", POLL_SECONDS)


def stalled_path(awaited: Waitable | None, timeout: float) -> str | None:
    """The file that it has spent over `timeout` seconds on, if any."""
    stall = getattr(awaited, "stall", lambda: None)()
    return os.fsdecode(stall[1]) if stall and stall[0] > timeout else None
