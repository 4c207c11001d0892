"""Keeps the next few batches in flight, so that they are ready when they are asked for."""

import os
import threading
import time

from rocal import _native
from rocal.errors import RocalError
from rocal.runtime.batches import BatchMaker, MadeBatch, Position, RowSampler
from rocal.runtime.scheduler import Flight, Scheduler

_CLOSE_SECONDS = 5  # How long to wait for another thread to come out of the user's own code.


class Prefetcher:
    """Hands out batches by position. It expects each to be `stride` after the one before."""

    def __init__(self, maker: BatchMaker, sampler: RowSampler, seed: int, stride: int = 1) -> None:
        self.maker, self.backend, self._program = maker, maker.backend, maker.program
        self.scheduler = Scheduler(maker.backend, maker.program.reader.read_timeout)
        self.process = os.getpid()
        self._sampler, self._seed, self._stride = sampler, seed, stride
        self._flights = self.scheduler.flights  # Each one's key is its position.
        self._settings = self._program.settings()  # Those that the flights were begun with.
        self._changes_in_a_row = 0

    def start(self, position: Position) -> None:
        with self.backend.lock, self.backend.active():
            self._note_settings()
            try:
                self._fill(position, self.maker.in_flight)
            except BaseException:
                self.scheduler.cancel()
                raise

    def restart(self, sampler: RowSampler, seed: int) -> None:
        """Drops what is in flight, and goes on with another sampler or seed."""
        with self.backend.lock, self.backend.active():
            self.scheduler.cancel()
            self._sampler, self._seed = sampler, seed

    def take(self, position: Position) -> MadeBatch:
        with self.backend.lock, self.backend.active():
            if self.scheduler.closed:
                raise RocalError("the pipeline is closed")
            _native.release_abandoned()
            started = time.perf_counter()
            try:
                flight = self._finish(position)
            except BaseException:  # An interrupt may have cut any batch short.
                self.scheduler.cancel()
                raise
            finally:
                if self.scheduler.closed:  # By a thread that may not have waited.
                    self.close()
            self.backend.counters["next_seconds"] += time.perf_counter() - started
            if listener := self.backend.probe.listener:
                listener.taken(position.step, started)
        return self.maker.hand_out(flight.result())

    def close(self) -> None:
        if os.getpid() != self.process:
            return
        if _native.on_worker_thread():  # The garbage collector can run anywhere.
            threading.Thread(target=self.close).start()
            return
        self.scheduler.closed = True  # A thread that is waiting for a batch sees this, and lets go.
        if not self.backend.lock.acquire(timeout=_CLOSE_SECONDS):
            self.backend.threads.close()
            return
        try:
            with self.backend.active():
                self.scheduler.cancel()
                self.maker.close()
        finally:
            self.backend.lock.release()

    def _finish(self, position: Position) -> Flight[MadeBatch]:
        self._note_settings()
        # Where settings change before every batch, prefetching only takes threads from this one.
        depth = 0 if self._changes_in_a_row > 1 else self.maker.in_flight
        self._fill(position, max(depth, 1))
        flight = self.scheduler.finish_oldest()
        self._fill(self._flights[0].key if self._flights else self._after(position), depth)
        return flight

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
