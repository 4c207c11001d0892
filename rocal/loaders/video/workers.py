"""The processes that run PyAV, and the shared memory that they decode into.

They are plain child processes, so the user's script needs no `__main__` guard. The parent has no
thread for them: requests wait in each one's socket, and replies are collected when someone asks.
"""

import json
import mmap
import os
import select
import socket
import subprocess
import sys
from collections import deque
from dataclasses import dataclass
from typing import Any

import numpy as np

from rocal.backends.memory import Block, Buffer, Pool
from rocal.errors import RocalError

MAX_MESSAGE_BYTES = 1 << 16
READY = b"ready"
_HARDWARE_WORKERS = 6  # Each holds a CUDA context, which takes GPU memory.


class SharedMemory(Pool):
    """Each block is an anonymous file, whose descriptor is the buffer's `owner[0]`."""

    def _allocate(self, capacity: int) -> Block:
        file = open(os.memfd_create("rocal-frames"), "r+b", buffering=0)  # noqa: SIM115
        file.truncate(capacity)
        mapping = np.frombuffer(mmap.mmap(file.fileno(), capacity), np.uint8)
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
    problem: str | None = None  # None until it is answered, then empty if all went well.


class _Worker:
    def __init__(self) -> None:
        self.channel, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self.channel.setblocking(False)
        self.ready = False
        self.sent: deque[Request] = deque()
        self.waiting: deque[Request] = deque()
        self.load = 0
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
                if reply == READY:
                    self.ready = True
                else:
                    self.answer(reply.decode().strip())
            return False
        except BlockingIOError:
            pass
        except ConnectionError:
            return False
        try:
            while self.waiting:
                request = self.waiting[0]
                memory = [request.memory.owner[0].fileno()] if request.memory else []
                socket.send_fds(self.channel, [json.dumps(request.body).encode()], memory)
                self.sent.append(self.waiting.popleft())
        except (BlockingIOError, ConnectionError):
            pass
        return True

    def answer(self, problem: str) -> None:
        request = self.sent.popleft()
        request.problem, request.memory = problem, None
        self.load -= request.cost

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()
        self.channel.close()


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
            for worker in list(self._workers):
                self._replace(worker)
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
            self._replace(worker)
        self._exchanging = False

    def wait(self, replies: "Replies") -> None:
        while not replies.done():
            waiting = select.poll()
            for worker in self._workers:
                waiting.register(worker.channel, select.POLLIN)
            waiting.poll(50)

    def close(self) -> None:
        while self._workers:
            self._workers.pop().stop()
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

    def _replace(self, worker: _Worker) -> None:
        worker.stop()
        self._workers.remove(worker)
        self._assign([*worker.sent, *worker.waiting])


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
