"""The processes that run PyAV.

The parent has no thread for them: requests wait in each one's socket, and replies are collected
when someone asks.
"""

import contextlib
import errno
import json
import signal
import socket
import subprocess
import time
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from rocal import limits
from rocal.backends.memory import Buffer
from rocal.errors import RocalError, printable
from rocal.runtime.processes import SharedMemory, WorkerProcess, await_message, kill

MAX_MESSAGE_BYTES = 1 << 16
FRAMES_PER_REQUEST = 1024  # Keeps it within a message.
READY = b"ready"  # Sent at the start, and now and then while a long scan goes well.
# Problems that are no fault of the video.
OUT_OF_MEMORY, OUT_OF_DESCRIPTORS = "out of memory", "out of file descriptors"
_HARDWARE_WORKERS = 6  # Each holds a CUDA context, which takes GPU memory.
_START_SECONDS = 10  # What a worker may take over its imports, beyond `read_timeout`.
_STUCK_SECONDS = 1  # A worker that spends this long on an unwanted request is replaced.


@dataclass(eq=False)
class Request:
    """Asks a worker to index a video, or to decode some of its frames into `memory`."""

    body: dict[str, Any]
    memory: Buffer | None = None  # Stays on loan until the worker has finished with it.
    cost: int = 1
    retried: bool = False
    wanted: bool = True  # False once its batch is dropped.
    problem: str | None = None  # None until it is answered, then empty if all went well.


def check_shortages(requests: Iterable[Request]) -> None:
    for request in requests:
        if request.problem in (OUT_OF_MEMORY, OUT_OF_DESCRIPTORS):
            message = printable(f"a video worker ran {request.problem} for {request.body['path']}")
            if request.problem == OUT_OF_MEMORY:
                raise MemoryError(message)
            raise OSError(errno.EMFILE, message)


class _Worker(WorkerProcess):
    """One process, with the requests that it has been sent and those that wait for room."""

    def __init__(self) -> None:
        super().__init__(f"{__package__}.worker")
        self.channel.setblocking(False)
        self.ready = False
        self.sent: deque[Request] = deque()
        self.waiting: deque[Request] = deque()
        self.load = 0
        self._since = 0.0  # When it was last seen to be idle, or to answer.

    def exchange(self) -> bool:
        """Collects replies and sends what the socket has room for. False if the process is gone."""
        try:
            while reply := self.channel.recv(MAX_MESSAGE_BYTES):
                self._since = time.monotonic()
                if reply == READY:
                    self.ready = True
                else:
                    self.answer(reply.decode().strip())
            return False
        except BlockingIOError:
            pass
        except ConnectionError:
            return False
        if not self.sent:
            self._since = time.monotonic()
        try:
            while self.waiting:
                request = self.waiting[0]
                memory = [request.memory.owner[0].fileno()] if request.memory else []
                message = json.dumps(request.body | {"limits": vars(limits.current())})
                socket.send_fds(self.channel, [message.encode()], memory)
                self.sent.append(self.waiting.popleft())
        except (BlockingIOError, ConnectionError):
            pass
        return True

    def answer(self, problem: str) -> None:
        request = self.sent.popleft()
        request.problem, request.memory = problem, None
        self.load -= request.cost

    def busy_seconds(self) -> float:
        """How long its present request has taken, less the time that it may take to start."""
        if not self.sent:
            return 0
        return time.monotonic() - self._since - (0 if self.ready else _START_SECONDS)

    def busy_with(self) -> str:
        path = self.sent[0].body["path"]
        return path if self.ready else f"{path}, whose worker process has not started"


class Workers:
    """Shares requests among up to `count` processes, and replaces those that crash or hang."""

    def __init__(self, count: int) -> None:
        self.memory = SharedMemory()
        self._count = count
        self.running: list[_Worker] = []
        self._exchanging = self._ended = False
        self._failed_starts = 0

    def submit(self, requests: list[Request]) -> "Replies":
        self._check_not_ended()
        self._assign(requests)
        self.exchange()
        return Replies(self, requests)

    def exchange(self) -> None:
        self._check_not_ended()
        if self._exchanging:  # Ctrl-C cut the last call short, so replies may be out of step.
            self._replace(list(self.running))
        self._exchanging = True
        for worker in [worker for worker in self.running if not worker.exchange()]:
            self._check_not_ended()
            self._note_death(worker)
            self._replace([worker])
        slow = (worker for worker in self.running if worker.busy_seconds() > _STUCK_SECONDS)
        if stuck := [worker for worker in slow if not worker.sent[0].wanted]:
            self._replace(stuck)
        self._exchanging = False

    def end(self) -> None:
        """Kills the processes, from any thread. The thread that uses them then gets an error."""
        self._ended = True
        processes = [worker.process for worker in self.running]
        for process in processes:
            process.kill()
        for process in processes:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_STUCK_SECONDS / len(processes))

    def close(self) -> None:
        kill(self.running)
        self.running.clear()
        self.memory.close()

    def _check_not_ended(self) -> None:
        if self._ended:
            raise RocalError("the pipeline is closed")

    def _note_death(self, worker: _Worker) -> None:
        """A start and a request each get a second try, as something else may have killed it."""
        status = worker.process.wait()
        if not worker.ready:
            self._failed_starts += 1
            if status >= 0 or self._failed_starts > self._count:
                self._failed_starts = 0
                error = RocalError(
                    f"a video worker could not start (exit status {status}): is PyAV installed, "
                    "and is there memory for another process?"
                )
                error.passing = True
                raise error
        elif worker.sent and not worker.sent[0].retried:
            worker.sent[0].retried = True
        elif worker.sent and status == -signal.SIGKILL:  # As Linux does when memory runs out.
            worker.answer(OUT_OF_MEMORY)
        elif worker.sent:
            worker.answer(f"the decoder crashed on it (exit status {status})")

    def _assign(self, requests: list[Request]) -> None:
        for request in requests:
            count = self._count
            if request.body.get("gpu") is not None:
                count = min(count, _HARDWARE_WORKERS)
            if len(self.running) < count and all(worker.load for worker in self.running):
                self.running.append(_Worker())
            worker = min(self.running[:count], key=lambda worker: worker.load)
            worker.waiting.append(request)
            worker.load += request.cost

    def _replace(self, workers: list[_Worker]) -> None:
        kill(workers)
        self.running = [worker for worker in self.running if worker not in workers]
        self._assign([r for worker in workers for r in (*worker.sent, *worker.waiting) if r.wanted])


class Replies:
    """What a batch waits for: the answers to its requests. It is a Waitable."""

    poll_seconds = 2e-3

    def __init__(self, workers: Workers, requests: list[Request]) -> None:
        self._workers = workers
        self._open = list(requests)

    def done(self) -> bool:
        self._workers.exchange()
        while self._open and self._open[-1].problem is not None:
            self._open.pop()
        return not self._open

    def stall(self) -> tuple[float, str] | None:
        busy = [w for w in self._workers.running if w.sent and w.sent[0] in self._open]
        return max(((w.busy_seconds(), w.busy_with()) for w in busy), default=None)

    def sleep(self, seconds: float) -> None:
        await_message(self._workers.running, seconds)
