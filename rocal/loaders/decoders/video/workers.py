"""The processes that run PyAV.

The parent has no thread for them: requests wait in each one's socket, and replies are collected
when someone asks.
"""

import contextlib
import json
import signal
import socket
import subprocess
import threading
import time
import weakref
from collections import deque

from rocal.backends.memory import Buffer
from rocal.errors import RocalError
from rocal.loaders.decoders.video.messages import (
    MAX_MESSAGE_BYTES,
    OUT_OF_DESCRIPTORS,
    OUT_OF_MEMORY,
    READY,
    Job,
    Reply,
)
from rocal.runtime.processes import (
    SharedMemory,
    WorkerProcess,
    await_message,
    kill,
    new_message,
)

_START_SECONDS = 10  # What a worker may take over its imports, beyond `read_timeout`.
_STUCK_SECONDS = 1  # A worker that spends this long on an unwanted request is replaced.
_MAX_SENT = 16  # To one worker. Linux limits the descriptors that wait in sockets.
_FRESH_SECONDS = 1e-3  # The sockets are polled no more often than this.


class Request:
    """A job that has been given to the workers. It is a Waitable."""

    poll_seconds = 2e-3

    def __init__(self, workers: "Workers", job: Job, memory: Buffer | None, cost: int) -> None:
        self.job = job
        self.memory = memory  # Stays on loan until the worker has finished with it.
        self.cost = cost
        self.retried = False
        self.wanted = True  # False once its batch is dropped.
        self.reply: Reply | None = None
        self.attached = b""  # The file that came with the reply.
        self._workers = weakref.proxy(workers)

    def done(self) -> bool:
        if self.reply is None:
            self._workers.exchange()
        return self.reply is not None

    def stall(self) -> tuple[float, str] | None:
        own = (each for each in self._workers.running if each.sent and each.sent[0] is self)
        return next(((each.busy_seconds(), each.busy_with()) for each in own), None)


class _Worker(WorkerProcess):
    """One process, with the requests that it has been sent and those that wait for room."""

    def __init__(self) -> None:
        super().__init__(f"{__package__}.worker")
        self.channel.setblocking(False)
        self.ready = False
        self.sent: deque[Request] = deque()
        self.waiting: deque[Request] = deque()
        self.load = 0  # The cost of all those.
        self._since = 0.0  # When it was last seen to be idle, or to answer.

    def exchange(self) -> bool:
        """Collects replies and sends what the socket has room for. False if the process is gone."""
        try:
            while self._receive():
                pass
            return False
        except BlockingIOError:
            pass
        except ConnectionError:
            return False
        if not self.sent:
            self._since = time.monotonic()
        with contextlib.suppress(BlockingIOError, ConnectionError):
            while self.waiting and len(self.sent) < _MAX_SENT:
                if not (request := self.waiting[0]).wanted:  # Its job's pieces may be gone.
                    self.load -= self.waiting.popleft().cost
                    continue
                with new_message(request.job) as message:
                    files = [message, request.memory.owner[0]] if request.memory else [message]
                    socket.send_fds(self.channel, [b"job"], [file.fileno() for file in files])
                self.sent.append(self.waiting.popleft())
        return True

    def _receive(self) -> bool:
        message, descriptors, flags, _ = socket.recv_fds(self.channel, MAX_MESSAGE_BYTES, 1)
        self._since = time.monotonic()
        for descriptor in descriptors:
            with open(descriptor, "rb") as file:
                file.seek(0)
                self.sent[0].attached = file.read()
        if message == READY:
            self.ready = True
        elif message:
            lost = flags & socket.MSG_CTRUNC
            self.answer(Reply(OUT_OF_DESCRIPTORS) if lost else Reply(*json.loads(message)))
        return bool(message)

    def answer(self, reply: Reply) -> None:
        request = self.sent.popleft()
        request.reply, request.memory = reply, None
        self.load -= request.cost

    def busy_seconds(self) -> float:
        """How long its present request has taken, less the time that it may take to start."""
        if not self.sent:
            return 0
        return time.monotonic() - self._since - (0 if self.ready else _START_SECONDS)

    def busy_with(self) -> str:
        path = self.sent[0].job.file.path or "a video in memory"
        return path if self.ready else f"{path}, whose worker process has not started"


class Workers:
    """Shares requests among up to `count` processes, and replaces those that crash or hang."""

    def __init__(self, count: int) -> None:
        self.memory = SharedMemory()
        self._count = count
        self.running: list[_Worker] = []
        self._exchanging = self._ended = False
        self._failed_starts = 0
        self._exchanged = 0.0
        self._lock = threading.RLock()

    def submit(self, job: Job, memory: Buffer | None, cost: int) -> Request:
        with self._lock:
            self._check_not_ended()
            self._assign([request := Request(self, job, memory, cost)])
            self._exchange(readable=[])
        return request

    def exchange(self) -> None:
        """Many requests are polled at once, and one look at the sockets serves them all."""
        with self._lock:  # The callers of a transform poll from their own threads.
            if time.monotonic() - self._exchanged >= _FRESH_SECONDS:
                self._check_not_ended()
                self._exchange(await_message(self.running, 0))
                self._exchanged = time.monotonic()

    def _exchange(self, readable: list[WorkerProcess]) -> None:
        """Collects the replies of the `readable` workers, and sends any waiting requests."""
        if self._exchanging:  # Ctrl-C cut the last call short, so replies may be out of step.
            self._replace(list(self.running))
        self._exchanging = True
        due = (worker for worker in self.running if worker.waiting or worker in readable)
        for worker in [worker for worker in due if not worker.exchange()]:
            self._check_not_ended()
            self._handle_exit(worker)
            self._replace([worker])
        unwanted = (worker for worker in self.running if worker.sent and not worker.sent[0].wanted)
        if stuck := [worker for worker in unwanted if worker.busy_seconds() > _STUCK_SECONDS]:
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

    def _handle_exit(self, worker: _Worker) -> None:
        """Decides what a worker's death means. A failed start and a failed request each get a
        second try, as something else may have killed the worker."""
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
            worker.answer(Reply(OUT_OF_MEMORY))
        elif worker.sent:
            worker.answer(Reply(f"the decoder crashed on it (exit status {status})"))

    def _assign(self, requests: list[Request]) -> None:
        for request in requests:
            if len(self.running) < self._count and all(worker.load for worker in self.running):
                self.running.append(_Worker())
            worker = min(self.running, key=lambda worker: worker.load)
            worker.waiting.append(request)
            worker.load += request.cost

    def _replace(self, workers: list[_Worker]) -> None:
        kill(workers)
        self.running = [worker for worker in self.running if worker not in workers]
        self._assign([r for worker in workers for r in (*worker.sent, *worker.waiting) if r.wanted])
