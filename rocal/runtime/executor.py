"""Keeps several batches in flight, from the caller's own thread.

A batch is a generator that yields whatever it has to wait for. Each `take` moves every batch as far
as it can go without waiting, then sleeps on the native pool until the first is finished. A Python
background thread would instead stall whenever the training loop holds the GIL.
"""

import os
import threading
import time
from collections import deque
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import NamedTuple, Protocol, runtime_checkable

from rocal import _native
from rocal._dtypes import Array
from rocal.backends.base import Backend
from rocal.backends.probe import Listener
from rocal.backends.tasks import BadSamples
from rocal.backends.waiting import POLL_SECONDS, Waitable, poll_seconds, stalled_path
from rocal.compiler.program import Program
from rocal.errors import DataError, RocalError
from rocal.graph.rows import Rows
from rocal.runtime.outputs import Output
from rocal.runtime.planner import BatchPlan
from rocal.runtime.watch import timed_out

_CLOSE_SECONDS = 5  # How long to wait for another thread to come out of the user's own code.
_MAX_SUBSTITUTES = 1000  # For one row.


class Position(NamedTuple):
    epoch: int
    step: int
    filled: bool  # Whether a short last batch is filled up.


class Sampler(Protocol):
    @property
    def steps(self) -> int: ...

    def rows(self, epoch: int, step: int, filled: bool) -> tuple[Array, Array]: ...

    def substitute(self, epoch: int, index: int, attempt: int) -> int: ...


@runtime_checkable
class OpenEnded(Protocol):
    """A sampler that finds the end of an epoch only by getting there."""

    def has(self, step: int) -> bool: ...


class Skipped(NamedTuple):
    """A sample that on_error="skip" replaced."""

    path: str
    reason: str
    index: int  # type: ignore[assignment]  # Its position in the data set.


@dataclass(slots=True)
class Result:
    outputs: list[Output]
    indices: Array
    valid: Array
    skipped: list[Skipped]
    rows: Rows  # For rocAL's getters.


class _Stalled(Exception):
    """Thrown into a batch, with a path, as only the batch knows which node is reading."""


def _samples_after(sampler: Sampler, position: Position) -> Iterator[Array]:
    for number in count(position.step + 1):
        epochs, step = divmod(number, sampler.steps)
        yield sampler.rows(position.epoch + epochs, step, position.filled)[0]


class _Flight:
    def __init__(self, position: Position, steps: Generator[Waitable, None, Result]) -> None:
        self.position = position
        self.steps = steps
        self.awaited: Waitable | None = None
        self.outcome: Result | Exception | None = None

    def advance(self, listener: Listener | None) -> None:
        try:
            while self.outcome is None and (self.awaited is None or self.awaited.done()):
                self.awaited = (
                    listener.advance(self.position.step, self.steps)
                    if listener
                    else next(self.steps)
                )
        except StopIteration as stop:
            self.outcome, self.awaited = stop.value, None
        except Exception as error:  # It is raised when this batch's turn comes.
            self.outcome, self.awaited = error, None

    def check_reads(self, timeout: float) -> None:
        if path := stalled_path(self.awaited, timeout):
            self.steps.throw(_Stalled(path))


class Executor:
    """Makes a program's batches in order, a few ahead of the one that is asked for."""

    _stride = 1  # How far apart the batches are that it will be asked for.

    def __init__(
        self,
        program: Program,
        backend: Backend,
        sampler: Sampler,
        seed: int,
        depth: int,
        skip: bool,
        read_timeout: float,
    ) -> None:
        self.backend = backend
        self.process = os.getpid()
        self._program = program
        self._sampler = sampler
        self._open_ended = sampler if isinstance(sampler, OpenEnded) else None
        self._substitutes = _MAX_SUBSTITUTES if self._open_ended else len(program.source)
        self._seed = seed
        self.depth = depth + backend.batches_in_progress + len(program.waves) - 1
        self._skip = skip
        self._read_timeout = read_timeout
        self._flights: deque[_Flight] = deque()
        self._settings = program.settings()  # Those that the flights were begun with.
        self._changes_in_a_row = 0
        self._closed = False

    def start(self, position: Position) -> None:
        """Begins to prefetch."""
        with self.backend.lock, self.backend.active():
            self._note_settings()
            self._fill(position, self.depth)

    def reseed(self, seed: int, sampler: Sampler) -> None:
        with self.backend.lock, self.backend.active():
            self._drop_flights()
            self._seed, self._sampler = seed, sampler

    def take(self, position: Position) -> Result:
        with self.backend.lock, self.backend.active():
            self._check_open()
            _native.release_abandoned()
            started = time.perf_counter()
            try:
                outcome = self._finish(position)
            except BaseException:  # An interrupt may have cut any batch short.
                self._drop_flights()
                raise
            finally:
                if self._closed:  # By a thread that may not have waited.
                    self.close()
            self.backend.counters["next_seconds"] += time.perf_counter() - started
            if listener := self.backend.probe.listener:
                listener.taken(position.step, started)
        if isinstance(outcome, Result):
            return outcome
        try:
            raise outcome
        finally:
            del outcome  # Or the traceback's frames and the error would keep each other alive.

    def close(self) -> None:
        if os.getpid() != self.process:
            return
        if _native.on_worker_thread():  # The garbage collector can run anywhere.
            threading.Thread(target=self.close).start()
            return
        self._closed = True  # A thread that is waiting for a batch sees this, and lets go.
        if not self.backend.lock.acquire(timeout=_CLOSE_SECONDS):
            self.backend.threads.close()
            return
        try:
            with self.backend.active():
                self._drop_flights()
                self.backend.close()
        finally:
            self.backend.lock.release()

    def _check_open(self) -> None:
        if self._closed:
            raise RocalError("the pipeline is closed")

    def _finish(self, position: Position) -> Result | Exception:
        threads, counters = self.backend.threads, self.backend.counters
        listener = self.backend.probe.listener
        self._note_settings()
        # Where settings change before every batch, prefetching only takes threads from this one.
        depth = 0 if self._changes_in_a_row > 1 else self.depth
        self._fill(position, max(depth, 1))
        first, waited = self._flights[0], 0.0
        while True:
            self._check_open()
            seen = threads.jobs_finished()
            for flight in self._flights:
                flight.advance(listener)
            if first.outcome is not None:
                break
            if waited > self._read_timeout:
                for flight in self._flights:  # A later batch's reads may hold every thread.
                    flight.check_reads(self._read_timeout)
            started = time.perf_counter()
            threads.wait_for_progress(seen, poll_seconds(first.awaited))
            slept = time.perf_counter() - started
            counters["wait_seconds"] += slept
            if listener:
                listener.waited(position.step, first.awaited, started)
            waited += min(slept, 2 * POLL_SECONDS)  # Any more, and the process was suspended.
        self._flights.popleft()
        self._fill(self._after(position), depth)
        return first.outcome

    def _note_settings(self) -> None:
        before, self._settings = self._settings, self._program.settings()
        if before == self._settings:
            self._changes_in_a_row = 0
        else:
            self._changes_in_a_row += 1
            self._drop_flights()

    def _fill(self, position: Position | None, depth: int) -> None:
        """Puts `position` first in flight, and the batches that follow it behind."""
        if self._flights and self._flights[0].position != position:
            self._drop_flights()
        while len(self._flights) < depth:
            if self._flights:
                position = self._after(self._flights[-1].position)
            if position is None:
                break
            self._flights.append(_Flight(position, self._make(position)))
            self._flights[-1].advance(self.backend.probe.listener)

    def _after(self, position: Position) -> Position | None:
        if self._open_ended:
            step = position.step + 1
            return position._replace(step=step) if self._open_ended.has(step) else None
        epoch, step = divmod(position.step + self._stride, self._sampler.steps)
        if epoch and self._program.runs_user_code:
            return None
        return Position(position.epoch + epoch, step, position.filled)

    def _drop_flights(self) -> None:
        while self._flights:
            self._flights.pop().steps.close()

    def _make(self, position: Position) -> Generator[Waitable, None, Result]:
        program, backend = self._program, self.backend
        wanted, valid = self._sampler.rows(*position)
        indices = wanted
        coming = tuple if self._open_ended else partial(_samples_after, self._sampler, position)
        kept: dict[object, object] = {}
        skipped: list[Skipped] = []
        attempts: dict[int, int] = {}
        while True:
            rows = Rows(self._seed, position.epoch, indices, coming)
            try:
                outputs = yield from BatchPlan(program, backend, rows).run(kept)
                return Result(outputs, indices, valid, skipped, rows)
            except BadSamples as bad:
                faults, error = sorted(bad.faults.items()), bad.__cause__
            except _Stalled as stalled:
                raise timed_out(rows.node, str(stalled)) from None
            except MemoryError as refusal:
                raise MemoryError(
                    f"out of host memory, with {backend.host_memory.nbytes >> 20} MiB held by this "
                    "pipeline and its batches. Lower batch_size, prefetch_queue_depth or "
                    "num_threads, or keep fewer batches"
                ) from refusal
            indices = indices.copy()
            for row, fault in faults:
                index = int(indices[row])
                label, cause, path = fault.node, fault.cause, program.path_of(index, fault)
                attempt = attempts[row] = attempts.get(row, 0) + 1
                if not self._skip or attempt > min(self._substitutes, _MAX_SUBSTITUTES):
                    message = f"{label} cannot read {path}: {cause}. {self._advice()}"
                    raise DataError(message) from error if row == faults[0][0] else None
                skipped.append(Skipped(path, f"{label}: {cause}", index))
                indices[row] = self._sampler.substitute(position.epoch, int(wanted[row]), attempt)
                valid[row] = False

    def _advice(self) -> str:
        if self._skip:
            return "No readable sample was found to take its place."
        return 'Replace the file, or pass on_error="skip".'
