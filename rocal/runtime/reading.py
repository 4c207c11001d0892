"""Lets work on a watched thread say which file it is reading, so that a stall can be named.

Time spent on anything else never counts towards `read_timeout`. See watch.py for the threads.
"""

import contextlib
import io
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import BinaryIO

CHUNK_BYTES = 1 << 20  # So that a long read is not taken for a stalled one.


class Abandoned(BaseException):
    """Ends work that nobody waits for any more."""


class ThreadStatus:
    """What a watched thread is doing, as the thread that waits for it sees that."""

    def __init__(self) -> None:
        self.item = -1
        self.path = ""
        self.since = 0.0
        self.abandoned = False
        self.ended = False
        # Held until it has ended. Ctrl-C can break Thread.join and Event.wait, but not a lock.
        self.running = threading.Lock()
        self.running.acquire()


_UNWATCHED = ThreadStatus()
own_status: ContextVar[ThreadStatus | None] = ContextVar("own_status", default=None)
# Tells other processes of this thread's progress, while it holds a lock that they may wait for.
on_progress: ContextVar[Callable[[], None] | None] = ContextVar("on_progress", default=None)


@contextlib.contextmanager
def reading(path: str | os.PathLike[str]) -> Iterator[None]:
    """Times a block, from its start or its latest `progress()`."""
    status = own_status.get() or _UNWATCHED
    progress()
    outer, status.path = status.path, os.fspath(path)
    try:
        yield
    finally:
        status.since, status.path = time.monotonic(), outer


def progress() -> None:
    """Says that storage has answered. It raises Abandoned if nobody waits for the answer."""
    if status := own_status.get():
        if status.abandoned:
            raise Abandoned
        status.since = time.monotonic()
    if tell := on_progress.get():
        tell()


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
