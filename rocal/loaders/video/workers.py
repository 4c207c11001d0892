"""The processes that run PyAV, and the shared memory that they decode into.

They are plain child processes, so the user's script needs no `__main__` guard. The parent has no
thread for them: requests wait in each one's socket, and replies are collected when someone asks.
"""

import contextlib
import errno
import json
import mmap
import os
import select
import socket
import subprocess
import sys
import time
from collections import deque
from dataclasses import dataclass
from typing import Any

import numpy as np

from rocal import limits
from rocal.backends.memory import Block, Buffer, Pool
from rocal.errors import RocalError

MAX_MESSAGE_BYTES = 1 << 16
READY = b"ready"
_HARDWARE_WORKERS = 6  # Each holds a CUDA context, which takes GPU memory.
_STUCK_SECONDS = 1  # A worker that spends this long on an unwanted request is replaced.
_KILL_SECONDS = 0.5  # A process that takes longer to die is stuck in the kernel.


class SharedMemory(Pool):
    """Each block is an anonymous file, whose descriptor is the buffer's `owner[0]`."""

    def _allocate(self, capacity: int) -> Block:
        file = open(os.memfd_create("rocal-frames"), "r+b", buffering=0)  # noqa: SIM115
        file.truncate(capacity)
        try:
            mapping = np.frombuffer(mmap.mmap(file.fileno(), capacity), np.uint8)
        except OSError as error:
            file.close()
            raise MemoryError if error.errno == errno.ENOMEM else error from None
        return Block(mapping.ctypes.data, capacity, (file, mapping))

    def _free(self, block: Block) -> None:
        block.owner[0].close()
        super()._free(block)


@dataclass(eq=False)
class Request:
    body: dict[str, Any]
    memory: Buffer | None = None  # Stays on loan until the worker has finished with it.
    cost: int = 1
    retried: bool = False
    wanted: bool = True  # False once its batch is dropped.
    problem: str | None = None  # None until it is answered, then empty if all went well.


class _Worker:
    def __init__(self) -> None:
        self.channel, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self.channel.setblocking(False)
        self.ready = False
        self.sent: deque[Request] = deque()
        self.waiting: deque[Request] = deque()
        self.load = 0
        self._since = 0.0  # When it was last seen to be idle, or to answer.
        paths = os.pathsep.join(map(os.path.abspath, sys.path))
        with theirs:
            self.process = subprocess.Popen(
                [
                    sys.executable,
                    "-Pm",
                    f"{__package__}.worker",
                    str(theirs.fileno()),
                    str(os.getpid()),
                ],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env=os.environ | {"PYTHONPATH": paths, "OPENBLAS_NUM_THREADS": "1"},
                process_group=0,  # Ctrl-C is the parent's to handle.
            )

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


def _stop(workers: list[_Worker]) -> None:
    for worker in workers:
        worker.process.kill()
        worker.channel.close()
    deadline = time.monotonic() + _KILL_SECONDS
    for worker in workers:
        with contextlib.suppress(subprocess.TimeoutExpired):
            worker.process.wait(deadline - time.monotonic())


class Workers:
    """Each process holds one decoder at a time."""

    def __init__(self, count: int) -> None:
        self.memory = SharedMemory()
        self._count = count
        self._workers: list[_Worker] = []
        self._exchanging = False

    def submit(self, requests: list[Request]) -> "Replies":
        self._assign(requests)
        self.exchange()
        return Replies(self, requests)

    def exchange(self) -> None:
        if self._exchanging:  # Ctrl-C cut the last call short, so replies may be out of step.
            self._replace(list(self._workers))
        self._exchanging = True
        for worker in [worker for worker in self._workers if not worker.exchange()]:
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
        slow = (worker for worker in self._workers if worker.busy_seconds() > _STUCK_SECONDS)
        if stuck := [worker for worker in slow if not worker.sent[0].wanted]:
            self._replace(stuck)
        self._exchanging = False

    def stall(self, requests: list[Request]) -> tuple[float, str] | None:
        busy = [worker for worker in self._workers if worker.sent and worker.sent[0] in requests]
        return max(((w.busy_seconds(), w.sent[0].body["path"]) for w in busy), default=None)

    def wait(self, replies: "Replies") -> None:
        while not replies.done():
            waiting = select.poll()
            for worker in self._workers:
                waiting.register(worker.channel, select.POLLIN)
            waiting.poll(50)

    def close(self) -> None:
        _stop(self._workers)
        self._workers.clear()
        self.memory.close()

    def _assign(self, requests: list[Request]) -> None:
        for request in requests:
            count = self._count
            if request.body.get("gpu") is not None:
                count = min(count, _HARDWARE_WORKERS)
            if len(self._workers) < count and all(worker.load for worker in self._workers):
                self._workers.append(_Worker())
            worker = min(self._workers[:count], key=lambda worker: worker.load)
            worker.waiting.append(request)
            worker.load += request.cost

    def _replace(self, workers: list[_Worker]) -> None:
        _stop(workers)
        self._workers = [worker for worker in self._workers if worker not in workers]
        self._assign([r for worker in workers for r in (*worker.sent, *worker.waiting) if r.wanted])


class Replies:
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
        return self._workers.stall(self._open)
