"""Keeps the next few batches in flight, so that they are ready when they are asked for."""

import atexit
import os
import sys
import threading
import time
import weakref
from collections.abc import Callable
from typing import TypeVar

from rocal import _native
from rocal._interrupts import destructor
from rocal._shortage import is_shortage
from rocal.errors import RocalError
from rocal.runtime.batches import BatchMaker, MadeBatch, Position, RowSampler
from rocal.runtime.scheduler import Flight, Scheduler

T = TypeVar("T")

_CLOSE_SECONDS = 5  # How long to wait for another thread to come out of the user's own code.
# Only weak references: a batch in flight may lead, through the user's code, back to its pipeline.
_open: set["weakref.ref[Prefetcher]"] = set()


class Prefetcher:
    """Hands out batches by position. It expects each to be `stride` after the one before.

    It closes when it is collected, or the interpreter exits.
    """

    def __init__(self, maker: BatchMaker, sampler: RowSampler, seed: int, stride: int = 1) -> None:
        self.maker, self.backend, self._program = maker, maker.backend, maker.program
        self.scheduler = Scheduler(maker.backend, maker.program.reader.read_timeout)
        self._sampler, self._seed, self._stride = sampler, seed, stride
        self._flights = self.scheduler.flights  # Each one's key is its position.
        self._settings = self._program.settings()  # Those that the flights were begun with.
        self._changes_in_a_row = 0
        self._shut = False  # Whether closing is complete.
        self.process = os.getpid()
        _open.add(weakref.ref(self, _open.discard))
        # Last in, first out: this must come before the exit of a library that `maker` has started.
        atexit.unregister(_close_all)
        atexit.register(_close_all)

    @destructor
    def __del__(self, _is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        # By the interpreter's last steps it has been closed. Ctrl-C can cut __init__ short.
        if not _is_finalizing() and hasattr(self, "process"):
            self.close()

    def start(self, position: Position) -> None:
        def fill() -> None:
            self._note_settings()
            self._fill(position, self.maker.in_flight)

        self._exclusively(fill)

    def restart(self, sampler: RowSampler, seed: int) -> None:
        """Drops what is in flight, and goes on with another sampler or seed."""
        self._sampler, self._seed = sampler, seed
        self._exclusively(self.scheduler.cancel)

    def take(self, position: Position) -> MadeBatch:
        return self.maker.hand_out(self._exclusively(lambda: self._finish(position)).result())

    def close(self) -> None:
        if os.getpid() != self.process:
            return
        if self._shut:
            _native.release_abandoned()  # A stuck read may have come back since.
            return
        if _native.on_worker_thread():  # The garbage collector can run anywhere.
            self.scheduler.cancel()  # Now, or the collector would do so beside that thread.
            threading.Thread(target=self.close).start()
            return
        self.scheduler.closed = True  # A thread that is waiting for a batch sees this, and lets go.
        lock = self.backend.lock
        if lock._is_owned():  # type: ignore[attr-defined]
            return  # A signal handler has called, in the middle of our own work. That closes later.
        if not lock.acquire(timeout=_CLOSE_SECONDS):
            self.backend.threads.close()
            return
        try:
            with self.backend.active():
                self.scheduler.cancel()
                self.maker.close()
            self._shut = True
        finally:
            lock.release()

    def _exclusively(self, work: Callable[[], T]) -> T:
        try:
            with self.backend.lock, self.backend.active():
                if self.scheduler.closed:
                    raise RocalError("the pipeline is closed")
                try:
                    return work()
                except BaseException:  # An interrupt may have cut any batch short.
                    self.scheduler.cancel()
                    raise
        finally:
            if self.scheduler.closed:  # By a thread or a handler that could not wait.
                self.close()

    def _finish(self, position: Position) -> Flight[MadeBatch]:
        _native.release_abandoned()
        started = time.perf_counter()
        self._note_settings()
        prefetched = bool(self._flights) and self._flights[0].key == position
        # Where settings change before every batch, prefetching only takes threads from this one.
        depth = 0 if self._changes_in_a_row > 1 else self.maker.in_flight
        self._fill(position, max(depth, 1))
        flight = self.scheduler.finish_oldest()
        if prefetched and flight.error and self._may_have_passed(flight.error):
            flight.error = None
            work = self.maker.make(self._sampler, self._seed, position)
            self.scheduler.start_first(work, position.step, position)
            flight = self.scheduler.finish_oldest()
        self._fill(self._flights[0].key if self._flights else self._after(position), depth)
        self.backend.counters["next_seconds"] += time.perf_counter() - started
        if listener := self.backend.probe.listener:
            listener.taken(position.step, started)
        return flight

    def _may_have_passed(self, error: Exception) -> bool:
        """Whether to try again a batch that failed before it was asked for, as in an outage.

        A second try must not hide what the user's own code has raised.
        """
        passing = error.passing if isinstance(error, RocalError) else is_shortage(error)
        return passing or not self._program.runs_user_code

    def _note_settings(self) -> None:
        before, self._settings = self._settings, self._program.settings()
        if before == self._settings:
            self._changes_in_a_row = 0
        else:
            self._changes_in_a_row += 1
            self.scheduler.cancel()

    def _fill(self, position: Position | None, depth: int) -> None:
        """Puts `position` first in flight, and the batches that follow it behind."""
        if self._flights and self._flights[0].key != position:
            self.scheduler.cancel()
        while len(self._flights) < depth:
            if self._flights:
                position = self._after(self._flights[-1].key)
            if position is None:
                break
            work = self.maker.make(self._sampler, self._seed, position)
            self.scheduler.start(work, position.step, position)

    def _after(self, position: Position) -> Position | None:
        following = self._sampler.after(position, self._stride)
        if following and following.epoch != position.epoch and self._program.runs_user_code:
            return None
        return following


def _close_all() -> None:
    for reference in list(_open):
        if prefetcher := reference():
            prefetcher.close()
