"""Runs several pieces of work at once, from the caller's own thread. All of rocal waits here.

A piece of work, such as a batch, is a generator that yields whatever it has to wait for: a native
job, which may be a GPU's, or another process's reply. The scheduler moves each as far as it goes
without waiting, and then sleeps. A Python background thread would instead stall whenever the
training loop holds the GIL.
"""

import time
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, Generic, TypeVar

from rocal._interrupts import reraise_interrupt
from rocal.backends.base import Backend
from rocal.backends.probe import Listener
from rocal.backends.waiting import (
    POLL_SECONDS,
    Waitable,
    Work,
    poll_seconds,
    share_a_waker,
    stalled_path,
)
from rocal.errors import ReadTimeoutError, RocalError
from rocal.graph.node import Node
from rocal.runtime.reading import progress

T = TypeVar("T")

_SUSPENDED_SECONDS = 1  # A sleep that takes longer shows that the whole process stood still.


class Stalled(ReadTimeoutError):
    """Thrown into work whose read has timed out, as only the work knows which node is reading."""

    path: str

    def for_node(self, node: Node) -> ReadTimeoutError:
        return ReadTimeoutError(
            f"{node} has waited over {node.read_timeout:g} s to read {self.path}. "
            "Check the storage, or give Pipeline a larger read_timeout"
        )


class Flight(Generic[T]):
    """One piece of work that has been started. An error waits here until its turn comes."""

    def __init__(self, work: Work[T], step: int, key: Any) -> None:
        self.work = work
        self.step = step  # For a trace: the batch's number in its epoch.
        self.key = key  # What its owner knows it by.
        self.awaited: Waitable | None = None
        self.finished = False
        self.error: Exception | None = None
        self.seconds = 0.0  # The time that the caller's thread has spent on it.
        self.bytes_taken = (0, 0)  # From the back end's pools: see Backend.bytes_taken.
        self._result: Any = None

    def can_advance(self) -> bool:
        return not self.finished and (self.awaited is None or self.awaited.done())

    def advance(self, backend: Backend | None) -> None:
        """Runs the work until it has to wait."""
        if not self.can_advance():
            return
        if backend is None:
            return self._advance(None)
        (host, device), started = backend.bytes_taken(), backend.steady_clock()
        self._advance(backend.probe.listener)
        self.seconds += backend.steady_clock() - started
        now, own = backend.bytes_taken(), self.bytes_taken
        self.bytes_taken = own[0] + now[0] - host, own[1] + now[1] - device

    def _advance(self, listener: Listener | None) -> None:
        try:
            while self.can_advance():
                self.awaited = (
                    listener.advance(self.step, self.work) if listener else next(self.work)
                )
        except StopIteration as stop:
            self._result, self.awaited, self.finished = stop.value, None, True
        except Exception as error:
            reraise_interrupt(error)
            self.error, self.awaited, self.finished = error, None, True

    def result(self) -> T:
        if self.error is None:
            return self._result
        try:
            raise self.error
        finally:
            self.error = None  # Or it and its traceback's frames would keep each other alive.


class Scheduler:
    """Holds work in flight, oldest first. It sleeps on the back end's threads, if it has one."""

    def __init__(self, backend: Backend | None, read_timeout: float) -> None:
        self.flights: deque[Flight[Any]] = deque()
        self.read_timeout = read_timeout
        self.closed = False  # Another thread may set this, to end a wait.
        self._backend = backend

    def start(self, work: Work[Any], step: int = 0, key: Any = None) -> None:
        self.flights.append(flight := Flight(work, step, key))
        flight.advance(self._backend)

    def can_advance(self) -> bool:
        return any(map(Flight.can_advance, self.flights))

    def advance(self) -> None:
        for flight in self.flights:
            flight.advance(self._backend)

    def start_first(self, work: Work[Any], step: int, key: Any) -> None:
        """Starts work ahead of all that is in flight."""
        self.flights.appendleft(Flight(work, step, key))

    def finish_oldest(self) -> Flight[Any]:
        self._wait_for_one_of([self.flights[0]])
        return self.flights.popleft()

    def each(self, works: Iterable[Work[T]], at_once: int) -> Iterator[T]:
        """The results of many pieces of work, as they finish."""
        waiting = iter(works)
        try:
            while True:
                for work in islice(waiting, at_once - len(self.flights)):
                    self.start(work)
                if not self.flights:
                    return
                self.flights.remove(finished := self._wait_for_one_of(self.flights))
                yield finished.result()
        finally:
            self.cancel()

    def run(self, work: Work[T]) -> T:
        [result] = self.each([work], 1)
        return result

    def cancel(self) -> None:
        while self.flights:
            self.flights.pop().work.close()

    def _wait_for_one_of(self, wanted: Iterable[Flight[Any]]) -> Flight[Any]:
        backend, waited = self._backend, 0.0
        listener = backend.probe.listener if backend else None
        while True:
            if self.closed:
                raise RocalError("the pipeline is closed")
            jobs_finished = backend.threads.jobs_finished() if backend else 0
            self.advance()
            for flight in wanted:
                if flight.finished:
                    return flight
            if waited > self.read_timeout:
                self._check_reads()
            slept = self._sleep(jobs_finished, listener)
            waited = waited + slept if slept < _SUSPENDED_SECONDS else 0.0

    def _sleep(self, jobs_finished: int, listener: Listener | None) -> float:
        """Sleeps until a native job ends, or it is time to poll. Returns the seconds slept."""
        progress()
        oldest, started = self.flights[0], time.perf_counter()
        backend = self._backend
        if backend and not share_a_waker(f.awaited for f in self.flights if not f.finished):
            backend.threads.wait_for_progress(jobs_finished, poll_seconds(oldest.awaited))
        else:
            oldest.awaited.sleep(POLL_SECONDS)  # type: ignore[union-attr]
        if backend:
            backend.counters["wait_seconds"] += time.perf_counter() - started
        if listener:
            listener.waited(oldest.step, oldest.awaited, started)
        return time.perf_counter() - started

    def _check_reads(self) -> None:
        for flight in self.flights:  # A later batch's reads may hold every thread.
            if path := stalled_path(flight.awaited, self.read_timeout):
                stalled = Stalled(f"reading {path} has stalled for {self.read_timeout:g} s")
                stalled.path = path
                flight.work.throw(stalled)


def run_for(node: Node, work: Work[T], backend: Backend | None = None) -> T:
    """Does one piece of work outside any batch, under the node's `read_timeout`."""
    try:
        return Scheduler(backend, node.read_timeout).run(work)
    except Stalled as stalled:
        raise stalled.for_node(node) from None


def wait_for(node: Node, awaited: Waitable) -> None:
    run_for(node, (each for each in [awaited]))
