"""Keeps the next few batches in flight, so that they are ready when they are asked for."""

import atexit
import math
import os
import sys
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable
from typing import TypeVar

from rocal import _native
from rocal._interrupts import destructor
from rocal._shortage import is_shortage
from rocal.backends.gpu.driver import OutOfMemoryError
from rocal.errors import RocalError
from rocal.runtime.batches import BatchMaker, MadeBatch, Position, RowSampler
from rocal.runtime.pacing import Pacing
from rocal.runtime.scheduler import Flight, Scheduler

T = TypeVar("T")

_CLOSE_SECONDS = 5  # How long to wait for another thread to come out of the user's own code.
# A parameter that has changed may soon change again, so grouping pauses for this many groups.
_GROUPS_OF_PATIENCE = 8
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
        self.pacing = Pacing(maker)
        # Each one's key is its first batch's position, and how many batches it makes.
        self._flights = self.scheduler.flights
        self._ready: deque[MadeBatch] = deque()  # The rest of the group that is being handed out.
        self._alone = 0  # How many of the next batches must not be grouped.
        self._has_grouped = False
        self._taken = math.inf  # When the latest batch was handed out.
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
            if not self._ready:
                self._fill(position, self.pacing.flights)

        self._exclusively(fill)

    def restart(self, sampler: RowSampler, seed: int) -> None:
        """Drops what is in flight, and goes on with another sampler or seed."""
        self._sampler, self._seed = sampler, seed
        self._exclusively(self._drop_all)

    def take(self, position: Position, with_rows: bool = True) -> MadeBatch:
        started = time.perf_counter()
        self.pacing.spare_seconds += max(started - self._taken, 0)
        made = None if with_rows else self._take_ready(position)
        outcome = made or self._exclusively(lambda: self._next(position, with_rows))
        if listener := self.backend.probe.listener:
            with self.backend.lock:
                listener.taken(position.step, started)
        self._taken = time.perf_counter()
        return self.maker.hand_out(outcome.result()[0] if isinstance(outcome, Flight) else outcome)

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
                self._drop_all()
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

    def _take_ready(self, position: Position) -> MadeBatch | None:
        """The usual case within a group, which needs no call to the GPU's driver."""
        with self.backend.lock:
            ready, scheduler = self._ready, self.scheduler
            if not ready or ready[0].position != position or self._settings:
                return None
            return None if scheduler.closed or scheduler.can_advance() else ready.popleft()

    def _next(self, position: Position, with_rows: bool) -> MadeBatch | Flight[list[MadeBatch]]:
        """The batch, or the flight that holds its error. That must not cancel the other flights."""
        self._note_settings()
        if with_rows and not self.maker.keeps_rows:
            self._drop_all()
        self.maker.keeps_rows = with_rows
        if self._ready and self._ready[0].position == position:
            self.scheduler.advance()
            return self._ready.popleft()
        return self._finish(position)

    def _finish(self, position: Position) -> MadeBatch | Flight[list[MadeBatch]]:
        _native.release_abandoned()
        self._ready.clear()
        prefetched = bool(self._flights) and self._flights[0].key[0] == position
        # Where settings change before every batch, prefetching only takes threads from this one.
        ahead = self._changes_in_a_row <= 1
        self._fill(position, max(self.pacing.flights if ahead else 0, 1))
        flight = self.scheduler.finish_oldest()
        count, ran_out = flight.key[1], isinstance(flight.error, MemoryError | OutOfMemoryError)
        # A single batch may also lack memory because the groups around it hold so much.
        if (flight.error and count > 1) or (ran_out and self.pacing.together > 1):
            if ran_out:
                self.pacing.stop_grouping()
            # One by one, each batch gets its own outcome.
            flight.error, self._alone = None, count
            self.scheduler.cancel()
            return self._finish(position)
        if prefetched and flight.error and self._may_have_passed(flight.error):
            flight.error = None
            work = self.maker.make(self._sampler, self._seed, position)
            self.scheduler.start_first(work, position.step, (position, 1))
            flight = self.scheduler.finish_oldest()
        if not flight.error:
            self._ready.extend(flight.result())
            self._note_cost(flight)
        following = self._flights[0].key[0] if self._flights else self._after(*flight.key)
        self._fill(following, self.pacing.flights if ahead else 0)
        return flight if flight.error else self._ready.popleft()

    def _note_cost(self, flight: Flight[list[MadeBatch]]) -> None:
        count = len(self._ready)
        self.pacing.note(flight, count, len(self._ready[0].valid))
        if count > 1 and not self._has_grouped:  # The blocks of single batches are too small now.
            self._has_grouped = True
            self.backend.free_idle_memory()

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
            self._alone = _GROUPS_OF_PATIENCE * self.pacing.together
            self._drop_all()

    def _drop_all(self) -> None:
        self._ready.clear()
        self.scheduler.cancel()

    def _fill(self, position: Position | None, depth: int) -> None:
        """Puts `position` first in flight, and the batches that follow it behind."""
        if self._flights and self._flights[0].key[0] != position:
            self.scheduler.cancel()
        while len(self._flights) < depth:
            if self._flights:
                position = self._after(*self._flights[-1].key)
            if position is None:
                break
            count = self._group_size(position)
            work = self.maker.make(self._sampler, self._seed, position, count)
            self.scheduler.start(work, position.step, (position, count))

    def _group_size(self, position: Position) -> int:
        if self._alone:
            self._alone -= 1
        elif self.pacing.together > 1 and self.maker.can_group:
            return max(min(self.pacing.together, self._sampler.full_batches(position)), 1)
        return 1

    def _after(self, position: Position, count: int) -> Position | None:
        following = self._sampler.after(position, count * self._stride)
        if following and following.epoch != position.epoch and self._program.runs_user_code:
            return None
        return following


def _close_all() -> None:
    for reference in list(_open):
        if prefetcher := reference():
            prefetcher.close()
