"""Forked copies of this process, which run the user's code as DataLoader's workers do.

A fork has the user's objects already, so nothing need be pickled and no script needs a `__main__`
guard. All workers take their requests from one socket, so the first that is free gets the next.
This is the parent's side. fork_worker.py has the worker's, and fork_messages.py what they send.
"""

import contextlib
import errno
import io
import mmap
import os
import select
import signal
import socket
import sys
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from rocal._interrupts import Finalize
from rocal.errors import RocalError
from rocal.runtime.fork_messages import NUMBER, Item, dump, load, send
from rocal.runtime.fork_worker import IDLE, serve

_KILL_SECONDS = 2.0


class Replies:
    """The results of some items, as they come in. It is a Waitable."""

    poll_seconds = 1e-3

    def __init__(self, workers: "Forks", numbers: list[int]) -> None:
        self.waker, self._numbers = workers, numbers
        self.parts: dict[int, Any] = {}  # By the number of their request.

    def done(self) -> bool:
        if len(self.parts) < len(self._numbers):
            self.waker.exchange()
        return len(self.parts) == len(self._numbers)

    def results(self) -> list[Any]:
        """The results, in order. It raises any error that no item is to blame for."""
        for part in self.parts.values():
            if isinstance(part, BaseException):
                raise part
        return [result for number in self._numbers for result in self.parts[number]]

    def cancel(self) -> None:
        self.waker.forget(self._numbers)

    def stall(self) -> tuple[float, str] | None:
        return self.waker.stall()

    def sleep(self, seconds: float) -> None:
        self.waker.sleep(seconds)


class Forks:
    """A pool of `count` processes, each of which calls `make` on the items that it is sent."""

    def __init__(self, count: int, make: Callable[[Item], Any], node: str) -> None:
        self.count, self._node = count, node
        self._channel, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        # For each worker: the item that it is making, and when it began that.
        self._busy = np.frombuffer(mmap.mmap(-1, 16 * count), np.float64).reshape(count, 2)
        self._busy[:, 0] = IDLE
        self._awaited: dict[int, Replies] = {}
        self._unsent: deque[tuple[int, Sequence[Item]]] = deque()
        self._written: dict[int, io.FileIO] = {}  # A request that the socket had no room for.
        self._requests, self._exchanging, self._has_news = 0, False, False
        self._children: list[int] = []
        self.close = Finalize(self, _end, os.getpid(), self._children, self._channel, self._written)
        with theirs, _quietly():
            for number in range(count):
                if not (child := os.fork()):
                    serve(theirs, self._channel, make, self._busy[number])
                self._children.append(child)
        self._channel.setblocking(False)

    @property
    def usable(self) -> bool:
        """False once a worker has died, or Ctrl-C may have lost a reply."""
        return self.close.alive and not self._exchanging

    def submit(self, items: Sequence[Item]) -> Replies:
        """Sends a batch's items, in requests that are small enough for all the workers to share."""
        size = max(len(items) // (2 * self.count), 1)
        starts, first = range(0, len(items), size), self._requests
        self._requests += len(starts)
        replies = Replies(self, list(range(first, self._requests)))
        for number, start in enumerate(starts, first):
            self._awaited[number] = replies
            self._unsent.append((number, items[start : start + size]))
        self.exchange()
        return replies

    def forget(self, numbers: Sequence[int]) -> None:
        for number in numbers:
            self._awaited.pop(number, None)

    def exchange(self) -> None:
        """Collects replies, and sends what the socket has room for."""
        if not self.close.alive:
            raise self._failure("the worker processes have ended")
        self._exchanging = True
        with contextlib.suppress(BlockingIOError, ConnectionError):
            while self._receive():
                self._has_news = True
        with contextlib.suppress(BlockingIOError, ConnectionError):
            while self._unsent:
                self._send_next()
        for number, child in enumerate(self._children):
            if (status := _ended(child)) is not None:
                item, self._children[number] = int(self._busy[number, 0]), 0
                self.close()
                doing = "" if item == IDLE else f" while it made sample {item}"
                killed = ", as when memory runs out" if status == -signal.SIGKILL else ""
                raise self._failure(f"a worker process ended{doing} (exit status {status}{killed})")
        self._exchanging = False

    def stall(self) -> tuple[float, str] | None:
        now, busy = time.monotonic(), self._busy.tolist()
        return max(
            ((now - t, f"sample {item:.0f}") for item, t in busy if item != IDLE), default=None
        )

    def sleep(self, seconds: float) -> None:
        """Sleeps until a reply comes. It returns at once if one has come since the last call."""
        if not self._has_news and self.close.alive:
            waiting = select.poll()
            waiting.register(self._channel, select.POLLIN | (select.POLLOUT if self._unsent else 0))
            waiting.poll(seconds * 1000)
        self._has_news = False

    def _send_next(self) -> None:
        number, items = self._unsent[0]
        if number in self._awaited:
            self._written[number] = self._written.get(number) or dump(items)
            send(self._channel, number, self._written[number])
        self._unsent.popleft()
        if file := self._written.pop(number, None):
            file.close()

    def _receive(self) -> bool:
        message, descriptors, _, _ = socket.recv_fds(self._channel, NUMBER.size, 1)
        if message and not descriptors:
            raise OSError(errno.EMFILE, "Too many open files to take a worker's reply")
        for descriptor in descriptors:
            try:
                (number,) = NUMBER.unpack(message)
                if replies := self._awaited.pop(number, None):
                    replies.parts[number] = load(descriptor)
            finally:
                os.close(descriptor)
        return bool(message)

    def _failure(self, problem: str) -> RocalError:
        error = RocalError(problem).at(self._node)
        error.passing = True
        return error


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """Python and JAX warn of any fork in a process with threads. A worker uses none of those."""
    sys.stdout.flush()
    sys.stderr.flush()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r".*fork\(\)")
        yield


def _ended(child: int) -> int | None:
    try:
        found, status = os.waitpid(child, os.WNOHANG)
    except ChildProcessError:  # The program's own handler has waited for it.
        return 1
    return os.waitstatus_to_exitcode(status) if found else None


def _end(
    owner: int, children: list[int], channel: socket.socket, written: dict[int, io.FileIO]
) -> None:
    channel.close()
    for file in written.values():
        file.close()
    living = [child for child in children if child] if os.getpid() == owner else []
    for child in living:
        with contextlib.suppress(ProcessLookupError):
            os.kill(child, signal.SIGKILL)
    deadline = time.monotonic() + _KILL_SECONDS
    while (living := [c for c in living if _ended(c) is None]) and time.monotonic() < deadline:
        time.sleep(1e-3)
