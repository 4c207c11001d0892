"""Decides how many batches are made together, and how many such groups are in flight.

Planning costs Python about the same for 32 rows as for 1,000. So where it takes a real share of the
loop's time, neighbouring batches are planned, read and launched as one group. No result depends on
that. A group needs more memory, so a loop that can spare the time goes on with single batches.
"""

import math
from collections import deque
from statistics import median, median_low
from typing import Any, NamedTuple

from rocal.runtime.batches import BatchMaker
from rocal.runtime.scheduler import Flight

MAX_ROWS, MAX_BATCHES = 1024, 32  # The largest group.
# Grouping starts when planning takes this share of the loop's time, and aims at a quarter of it.
NOTICED_SHARE = 0.02
# The memory for all that is in flight. The pools may add a quarter to it, as headroom.
HOST_BYTES, DEVICE_BYTES = 2400 << 20, 4 << 30
# Groups may instead have this much of the GPU's memory, up to a share of what training leaves free.
_MAX_GROUPED_BYTES, _SHARE_OF_FREE = 12 << 30, 1 / 5
# In flight: one being read, two on the GPU and one ready. More ride out threads that wake late.
_GROUPS, _MAX_GROUPS = 4, 6
_MEASURED_FLIGHTS = 8


class _Cost(NamedTuple):
    """What one batch of a flight has taken."""

    host_bytes: float
    device_bytes: float
    seconds: float  # Of planning.
    period: float  # The seconds since the flight before it was handed out.
    spare: float  # Those of them that the loop spent outside the pipeline.


class Pacing:
    """Watches what batches cost, and sets `together` and `flights` by that."""

    def __init__(self, maker: BatchMaker) -> None:
        self.together = 1  # The batches in a group.
        self._maker = maker
        self._later_waves = len(maker.program.waves) - 1
        self._grouped_bytes: float | None = None  # It is settled when groups are first wanted.
        self._fit_grouped = 0.0  # The batches that those bytes have room for.
        self._costs: deque[_Cost] = deque(maxlen=_MEASURED_FLIGHTS)
        self._least = max(maker.depth, 2) + self._later_waves
        # Pinned memory is slow to get and to give back, so a GPU starts with few.
        self._that_fit = self._least if maker.backend.on_gpu else math.inf
        self._handed_out = maker.backend.steady_clock()
        self.spare_seconds = 0.0  # The loop's time outside the pipeline since then.

    @property
    def flights(self) -> int:
        if self.together > 1:
            wanted = _MAX_GROUPS + self._later_waves + (self._maker.depth - 1) // self.together
            return max(min(wanted, int(self._fit_grouped / self.together)), _GROUPS)
        return int(min(self._maker.in_flight, self._that_fit))

    def note(self, flight: Flight[Any], batches: int, rows: int) -> None:
        """Records the cost of a finished flight, which made `batches` batches of `rows` rows."""
        backend = self._maker.backend
        before, self._handed_out = self._handed_out, backend.steady_clock()
        spare, self.spare_seconds = self.spare_seconds, 0.0
        whole = *flight.bytes_taken, flight.seconds, self._handed_out - before, spare
        self._costs.append(_Cost(*(each / batches for each in whole)))
        hosts, devices, seconds, periods, spares = zip(*self._costs, strict=True)
        backend.spare_seconds_per_row = median_low(spares) / rows
        fitting = min(HOST_BYTES / (max(hosts) + 1), DEVICE_BYTES / (max(devices) + 1))
        self._that_fit = max(fitting, self._least)
        if len(seconds) < _MEASURED_FLIGHTS or not self._maker.can_group:
            return
        # Medians, because the first batches also compile kernels and allocate memory.
        share = median(seconds) / median(periods)
        if self.together > 1 or share > NOTICED_SHARE:
            most = self._max_together(median(hosts), median(devices), rows)
            if self.together == 1:
                self.together = min(most, math.ceil(4 * share / NOTICED_SHARE))
            elif self.together > 1.5 * most:  # The samples have grown.
                self.together = most

    def stop_grouping(self) -> None:
        """Goes back to single batches for good. This is for when memory has run out."""
        self.together, self._grouped_bytes = 1, 0

    def _max_together(self, host_bytes: float, device_bytes: float, rows: int) -> int:
        if self._grouped_bytes is None:
            free = self._maker.backend.free_bytes()
            self._grouped_bytes = min(free * _SHARE_OF_FREE, _MAX_GROUPED_BYTES)
        fitting = min(HOST_BYTES / (host_bytes + 1), self._grouped_bytes / (device_bytes + 1))
        self._fit_grouped = fitting
        most = min(fitting / (_GROUPS + self._later_waves), MAX_ROWS // rows, MAX_BATCHES)
        return max(int(most), 1)
