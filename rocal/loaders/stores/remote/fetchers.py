"""Runs the fetcher processes. A thread would not do, as it stalls behind a busy training loop.

A request is a number on a socket, with an anonymous file that holds a message: a function's name in
jobs.py and its arguments. The fetcher overwrites the message with the outcome, and sends the number
back. A number without a file cancels its request.
"""

import contextlib
import copy
import itertools
import os
import socket
import time
from typing import Any

import numpy as np

from rocal._dtypes import Array
from rocal._interrupts import Finalize
from rocal.backends.memory import Buffer
from rocal.errors import DataError, RocalError
from rocal.loaders.stores.remote.settings import Settings
from rocal.runtime.processes import (
    WorkerProcess,
    await_message,
    kill,
    new_message,
    read_message,
)

NUMBER_BYTES = 8
HEARTBEAT_SECONDS = 1
_MAX_SENT = 32  # To one fetcher. Neither side's socket fills, so neither blocks.


def passing_error(message: str) -> DataError:
    """For a failure that is no fault of the data, so that its batch is tried again."""
    error = DataError(message)
    error.passing = True
    return error


class Request:
    """One job that a fetcher was asked to do. It can be waited for."""

    poll_seconds = 2e-3

    def __init__(self, fetchers: "Fetchers", body: object, memory: Buffer | None) -> None:
        self.body = body
        self.memory = memory  # Stays on loan until the fetcher has finished with it.
        self.retried = self.answered = self.cancelled = False
        self.outcome: Any = None
        self._fetchers = fetchers

    def done(self) -> bool:
        if not self.answered:
            self._fetchers.exchange()
        return self.answered

    def stall(self) -> tuple[float, str] | None:
        return self._fetchers.stall()

    def sleep(self, seconds: float) -> None:
        self._fetchers.sleep(seconds)

    def addresses(self, sizes: Array) -> Array:
        """Where the ranges that a "fetch" job was given will lie."""
        assert self.memory
        return self.memory.address + np.cumsum(sizes) - sizes

    @property
    def failed(self) -> bool:
        return self.cancelled or isinstance(self.outcome, Exception)

    def cancel(self) -> None:
        """It is still answered, once the fetcher has let go of its memory."""
        if not self.answered:
            self.cancelled = True
            self._fetchers.cancel(self)

    def renew(self) -> None:
        """Asks again, if it has failed for a reason that may have passed."""
        if not self.cancelled and getattr(self.outcome, "passing", False):
            self.outcome, self.retried, self.answered = None, False, False
            self._fetchers.send(self)

    def result(self) -> Any:
        """Returns the job's result, or raises its error. The request must be done."""
        if isinstance(self.outcome, DataError):
            raise copy.copy(self.outcome)  # The original would keep each traceback's frames.
        if isinstance(self.outcome, MemoryError):
            raise MemoryError("a fetcher ran out of memory")
        return self.outcome


class _Process(WorkerProcess):
    """One fetcher, and the requests that it has yet to answer."""

    def __init__(self, settings: Settings) -> None:
        self.sent: dict[bytes, tuple[Request, Any]] = {}
        self._heartbeat = new_message(settings)  # The fetcher keeps touching it.
        self._made_ns = os.fstat(self._heartbeat.fileno()).st_mtime_ns
        super().__init__(f"{__package__}.fetcher", self._heartbeat.fileno())

    def has_started(self) -> bool:
        return os.fstat(self._heartbeat.fileno()).st_mtime_ns != self._made_ns

    def silent_seconds(self) -> float:
        return time.time() - os.fstat(self._heartbeat.fileno()).st_mtime - HEARTBEAT_SECONDS

    def send(self, number: bytes, request: Request) -> None:
        message = new_message(request.body)
        self.sent[number] = request, message
        files = [message, request.memory.owner[0]] if request.memory else [message]
        with contextlib.suppress(ConnectionError):  # `collect` finds that it has gone.
            socket.send_fds(self.channel, [number], [file.fileno() for file in files])

    def collect(self) -> bool:
        """False if the process has gone."""
        try:
            while number := self.channel.recv(NUMBER_BYTES, socket.MSG_DONTWAIT):
                request, message = self.sent[number]
                request.outcome, request.answered = read_message(message.fileno()), True
                del self.sent[number]
                message.close()
        except BlockingIOError:
            return True
        except ConnectionError:
            pass
        return False

    def stop(self) -> None:
        kill([self])
        self._heartbeat.close()
        for _, message in self.sent.values():
            message.close()


def _stop(processes: list[_Process], owner: int) -> None:
    while processes and os.getpid() == owner:
        processes.pop().stop()


class Fetchers:
    """A pool of fetchers. Another starts whenever all are busy, until there are `most`."""

    def __init__(self, settings: Settings) -> None:
        self.most = 1
        self.owner = os.getpid()
        self._settings = settings
        self._numbers = itertools.count()
        self._processes: list[_Process] = []
        self._waiting: list[Request] = []
        self._exchanging = False
        self.close = Finalize(self, _stop, self._processes, self.owner)

    def submit(self, job: str, *arguments: object, memory: Buffer | None = None) -> Request:
        self.send(request := Request(self, (job, arguments), memory))
        return request

    def send(self, request: Request) -> None:
        self._waiting.append(request)
        self.exchange()

    def cancel(self, request: Request) -> None:
        if request in self._waiting:
            self._waiting.remove(request)
            request.answered = True
        for process in self._processes:
            for number in [n for n, (each, _) in process.sent.items() if each is request]:
                with contextlib.suppress(ConnectionError):
                    process.channel.send(number)

    def exchange(self) -> None:
        """Collects the replies, replaces dead fetchers, and sends the requests that are waiting."""
        if not self.close.alive:
            raise RocalError("the pipeline is closed")
        interrupted, self._exchanging = self._exchanging, True  # Ctrl-C may have lost a reply.
        for process in [each for each in self._processes if interrupted or not each.collect()]:
            self._replace(process, crashed=not interrupted)
        while self._waiting:
            if len(self._processes) < self.most and all(each.sent for each in self._processes):
                self._processes.append(_Process(self._settings))
            process = min(self._processes, key=lambda each: len(each.sent))
            if len(process.sent) >= _MAX_SENT:
                break
            process.send(next(self._numbers).to_bytes(NUMBER_BYTES), self._waiting[0])
            del self._waiting[0]
        self._exchanging = False

    def sleep(self, seconds: float) -> None:
        await_message(self._processes, seconds)

    def stall(self) -> tuple[float, str] | None:
        """How long a fetcher has been silent, and what it is waiting for. None if none is.

        A fetcher times its own requests out, so once it has started, only the cache can block it.
        """
        for process in self._silent():
            late = "from its store, because a fetcher process has not started"
            what = str(self._settings.cache_folder) if process.has_started() else late
            return process.silent_seconds(), what
        return None

    def replace_silent(self) -> None:
        for process in self._silent():
            self._replace(process, crashed=False)

    def _silent(self) -> list[_Process]:
        longest = self._settings.timeout_seconds
        return [each for each in self._processes if each.sent and each.silent_seconds() > longest]

    def _replace(self, process: _Process, crashed: bool) -> None:
        process.stop()
        self._processes.remove(process)
        for request, _ in process.sent.values():
            if crashed and request.retried:
                status = process.process.returncode
                request.outcome = passing_error(f"a fetcher ended twice (exit status {status})")
                request.answered = True
            else:
                request.retried |= crashed
                self._waiting.append(request)
