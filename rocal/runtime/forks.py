"""Forked copies of this process, which run the user's code as DataLoader's workers do.

A fork has the user's objects already, so nothing need be pickled and no script needs a `__main__`
guard. All workers take their requests from one socket, so the first that is free gets the next.
Each request and each reply is a file in memory, whose arrays the other side uses where they lie.
"""

import contextlib
import errno
import gc
import io
import mmap
import os
import pickle
import select
import signal
import socket
import struct
import sys
import time
import traceback
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

import numpy as np

from rocal import _native
from rocal._interrupts import Finalize
from rocal.errors import RocalError
from rocal.runtime.processes import anonymous_file

_ALIGNMENT = 64
_COPIED_BELOW = 1 << 16  # A smaller file is read, which is quicker than mapping it.
_ORPHAN_CHECK_SECONDS, _KILL_SECONDS = 1.0, 2.0
_IDLE = -1
_NUMBER = struct.Struct("q")

Item = tuple[Any, ...]  # What a worker is to make. It starts with a sample's index, for messages.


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
        """It raises what was no fault of an item's, such as a lack of memory."""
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
    """So many processes, each of which calls `make` on the items that it is sent."""

    def __init__(self, count: int, make: Callable[[Item], Any], node: str) -> None:
        self.count, self._node = count, node
        self._channel, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        # For each worker: the item that it is making, and when it began that.
        self._busy = np.frombuffer(mmap.mmap(-1, 16 * count), np.float64).reshape(count, 2)
        self._busy[:, 0] = _IDLE
        self._awaited: dict[int, Replies] = {}
        self._unsent: deque[tuple[int, Sequence[Item]]] = deque()
        self._written: dict[int, io.FileIO] = {}  # A request that the socket had no room for.
        self._requests, self._exchanging, self._has_news = 0, False, False
        self._children: list[int] = []
        self.close = Finalize(self, _end, os.getpid(), self._children, self._channel, self._written)
        with theirs, _quietly():
            for number in range(count):
                if not (child := os.fork()):
                    _serve(theirs, self._channel, make, self._busy[number])
                self._children.append(child)
        self._channel.setblocking(False)

    @property
    def usable(self) -> bool:
        """False once a worker has died, or Ctrl-C may have lost a reply."""
        return self.close.alive and not self._exchanging

    def submit(self, items: Sequence[Item]) -> Replies:
        """A batch is cut finely enough for all the workers to share it."""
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
                doing = "" if item == _IDLE else f" while it made sample {item}"
                killed = ", as when memory runs out" * (status == -signal.SIGKILL)
                raise self._failure(f"a worker process ended{doing} (exit status {status}{killed})")
        self._exchanging = False

    def stall(self) -> tuple[float, str] | None:
        now, busy = time.monotonic(), self._busy.tolist()
        return max(
            ((now - t, f"sample {item:.0f}") for item, t in busy if item != _IDLE), default=None
        )

    def sleep(self, seconds: float) -> None:
        """Until a reply comes. One may have come for a batch since that was last looked at."""
        if not self._has_news and self.close.alive:
            waiting = select.poll()
            waiting.register(self._channel, select.POLLIN | select.POLLOUT * bool(self._unsent))
            waiting.poll(seconds * 1000)
        self._has_news = False

    def _send_next(self) -> None:
        number, items = self._unsent[0]
        if number in self._awaited:
            self._written[number] = self._written.get(number) or _dump(items)
            _send(self._channel, number, self._written[number])
        self._unsent.popleft()
        if file := self._written.pop(number, None):
            file.close()

    def _receive(self) -> bool:
        message, descriptors, _, _ = socket.recv_fds(self._channel, _NUMBER.size, 1)
        if message and not descriptors:
            raise OSError(errno.EMFILE, "Too many open files to take a worker's reply")
        for descriptor in descriptors:
            try:
                (number,) = _NUMBER.unpack(message)
                if replies := self._awaited.pop(number, None):
                    replies.parts[number] = _load(descriptor)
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


def _serve(
    channel: socket.socket, parents: socket.socket, make: Callable[[Item], Any], busy: Any
) -> NoReturn:
    """The whole life of a worker. It must never return into the code that forked it."""
    status = 1
    try:
        parent = os.getppid()
        parents.close()
        _become_worker()
        channel.settimeout(_ORPHAN_CHECK_SECONDS)
        while os.getppid() == parent:  # Another fork of the parent could keep the socket open.
            with contextlib.suppress(TimeoutError):
                message, descriptors, _, _ = socket.recv_fds(channel, _NUMBER.size, 1)
                if not message:
                    break
                items = _load(descriptors[0])
                os.close(descriptors[0])
                _reply(channel, _NUMBER.unpack(message)[0], _make_all(make, items, busy))
        status = 0
    except ConnectionError:
        pass
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(status)


def _become_worker() -> None:
    gc.freeze()  # The parent's garbage may hold its GPU memory, its threads or its files.
    sys.setprofile(None)
    signal.set_wakeup_fd(-1)
    for number in signal.valid_signals():
        if callable(signal.getsignal(number)):  # The parent's may save a checkpoint.
            signal.signal(number, signal.SIG_DFL)
    # Signals to the whole job, such as Ctrl-C, are the parent's to handle.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(number, signal.SIG_IGN)
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)
    if opencv := sys.modules.get("cv2"):
        opencv.setNumThreads(0)  # This turns its own threads off.


def _make_all(make: Callable[[Item], Any], items: Sequence[Item], busy: Any) -> Any:
    results = []
    try:
        for item in items:
            busy[:] = item[0], time.monotonic()
            results.append(make(item))
    except Exception as error:
        return portable(error)
    finally:
        busy[0] = _IDLE
        sys.stdout.flush()
    return results


def portable(error: BaseException) -> BaseException:
    """An error that survives pickling, with its traceback as a note."""
    note = f"In a worker process:\n{''.join(traceback.format_exception(error))}"
    try:
        copied = pickle.loads(pickle.dumps(error))
    except Exception:
        copied = RuntimeError(f"{type(error).__name__}: {error}")
    copied.add_note(note)
    return copied


def _reply(channel: socket.socket, number: int, results: Any) -> None:
    with _dump(results) as file:
        while True:
            with contextlib.suppress(TimeoutError, BlockingIOError):  # The parent reads in next().
                return _send(channel, number, file)


def _send(channel: socket.socket, number: int, file: io.FileIO) -> None:
    """Raises TimeoutError or BlockingIOError if there is no room for it yet."""
    try:
        socket.send_fds(channel, [_NUMBER.pack(number)], [file.fileno()])
    except OSError as error:
        if error.errno != errno.ETOOMANYREFS:  # Linux limits the files that a user has under way.
            raise
        time.sleep(Replies.poll_seconds)
        raise BlockingIOError from None


def _dump(value: Any) -> io.FileIO:
    """The file has a count, that many sizes, and then the pickle and each of its arrays."""
    buffers: list[pickle.PickleBuffer] = []
    parts = [memoryview(pickle.dumps(value, 5, buffer_callback=buffers.append))]
    parts += [buffer.raw() for buffer in buffers]
    head = struct.pack(f"{len(parts) + 1}q", len(parts), *map(len, parts))
    file = anonymous_file("rocal-samples")
    try:
        with open(file.fileno(), "wb", closefd=False) as writer:
            for part in (memoryview(head), *parts):
                writer.writelines([part, bytes(-len(part) % _ALIGNMENT)])
    except BaseException:
        file.close()
        raise
    return file


def _load(descriptor: int) -> Any:
    size = os.fstat(descriptor).st_size
    if size < _COPIED_BELOW:
        data = memoryview(os.pread(descriptor, size, 0))
    else:
        data = _native.map_file(descriptor, size).data
    (count,), parts = _NUMBER.unpack_from(data), []
    start = _NUMBER.size * (count + 1)
    for length in struct.unpack_from(f"{count}q", data, _NUMBER.size):
        start += -start % _ALIGNMENT
        parts.append(data[start : start + length])
        start += length
    return pickle.loads(parts[0], buffers=parts[1:])
