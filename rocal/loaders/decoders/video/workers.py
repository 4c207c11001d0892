"""The processes that run PyAV.

The parent has no thread for them: requests wait in each one's socket, and replies are collected
when someone asks.
"""

import json
import socket
import time
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from rocal import limits
from rocal.backends.memory import Buffer
from rocal.errors import RocalError
from rocal.runtime.processes import SharedMemory, WorkerProcess, await_message, kill

MAX_MESSAGE_BYTES = 1 << 16
FRAMES_PER_REQUEST = 1024  # Keeps it within a message.
READY = b"ready"  # Sent at the start, and now and then while a long scan goes well.
OUT_OF_MEMORY = "out of memory"  # A problem that is no fault of the video.
_HARDWARE_WORKERS = 6  # Each holds a CUDA context, which takes GPU memory.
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


def check_memory(requests: Iterable[Request]) -> None:
    for request in requests:
        if request.problem == OUT_OF_MEMORY:
            raise MemoryError(f"a video worker ran out of memory for {request.body['path']}")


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
        """How long its present request has taken."""
        return time.monotonic() - self._since if self.ready and self.sent else 0


class Workers:
    """Shares requests among up to `count` processes, and replaces those that crash or hang."""

    def __init__(self, count: int) -> None:
        self.memory = SharedMemory()
        self._count = count
        self.running: list[_Worker] = []
        self._exchanging = False

    def submit(self, requests: list[Request]) -> "Replies":
        self._assign(requests)
        self.exchange()
        return Replies(self, requests)

    def exchange(self) -> None:
        if self._exchanging:  # Ctrl-C cut the last call short, so replies may be out of step.
            self._replace(list(self.running))
        self._exchanging = True
        for worker in [worker for worker in self.running if not worker.exchange()]:
            status = worker.process.wait()
            if not worker.ready and status >= 0:
                raise RocalError(
                    f"a video worker could not start (exit status {status}): is PyAV installed?"
                )
            if worker.sent and not worker.sent[0].retried:
                worker.sent[0].retried = True  # Something else may have killed it.
            elif worker.sent:
                worker.answer(f"the decoder crashed on it (exit status {status})")
            self._replace([worker])
        slow = (worker for worker in self.running if worker.busy_seconds() > _STUCK_SECONDS)
        if stuck := [worker for worker in slow if not worker.sent[0].wanted]:
            self._replace(stuck)
        self._exchanging = False

    def close(self) -> None:
        kill(self.running)
        self.running.clear()
        self.memory.close()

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
        return max(((w.busy_seconds(), w.sent[0].body["path"]) for w in busy), default=None)

    def sleep(self, seconds: float) -> None:
        await_message(self._workers.running, seconds)
