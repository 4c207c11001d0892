"""Times work on a GPU's streams by events, without ever waiting for it."""

import time
from collections import deque
from typing import NamedTuple

from rocal.backends.gpu.device import Fence, Gpu
from rocal.views.spans import GPU, Activity, Spans


class _Lap(NamedTuple):
    """A piece of work on a stream, and the event that marks its start."""

    name: str
    stream: int
    step: int
    start: Fence


class Stopwatch:
    """Every call belongs inside `with gpu.active():`."""

    def __init__(self, gpu: Gpu, spans: Spans, origin: int) -> None:
        self._gpu = gpu
        self._spans = spans
        self._open: _Lap | None = None
        self._queued: deque[tuple[_Lap, Fence]] = deque()
        self._ends: dict[int, int] = {}  # Of each stream's latest span.
        # One event that passes at a known time ties the GPU's clock to the host's.
        self._base = Fence.after(gpu, gpu.copy_stream, timed=True)
        gpu.driver.synchronize(gpu.copy_stream)
        self._base_time = time.perf_counter_ns() - origin

    def lap(self, stream: int, step: int, name: str | None) -> None:
        event = Fence.after(self._gpu, stream, timed=True)
        if name is None and self._open and self._open.stream == stream:
            self._queued.append((self._open, event))
        self._open = None if name is None else _Lap(name, stream, step, event)

    def collect(self) -> None:
        while self._queued and self._queued[0][1].done():
            self._add(*self._queued.popleft())

    def stop(self) -> None:
        """Work that has not finished by now is left out."""
        for lap, end in self._queued:
            if end.done():
                self._add(lap, end)
        self._queued.clear()

    def _add(self, lap: _Lap, end: Fence) -> None:
        # Drivers give float32, which is coarse far from the base. Spans must still not overlap.
        start = self._base_time + self._between(self._base, lap.start)
        start = max(start, self._ends.get(lap.stream, 0))
        self._ends[lap.stream] = stop = start + self._between(lap.start, end)
        self._spans.add(Activity(GPU, lap.name), lap.stream, lap.step, start, stop)

    def _between(self, start: Fence, end: Fence) -> int:
        return round(1e6 * self._gpu.driver.milliseconds_between(start.event, end.event))
