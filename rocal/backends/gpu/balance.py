"""Chooses which PNG and progressive JPEG files the host decodes, so that the GPU need not.

One group of threads works through such a file, which takes the GPU about a millisecond for each
that it could have spent on training. The pixels are the same either way.
"""

import time
from collections import deque
from statistics import median

import numpy as np

from rocal._dtypes import Array

_FILES_AT_ONCE = 256  # About so many of them fill a large GPU.
_SHARE_OF_SPARE_TIME = 0.7  # The threads must also read files.
_NEARLY_AS_SOON = 1.2  # A smaller gain is not worth more of the host's time.
_MEASURED_JOBS = 7


class Balance:
    """Keeps track of how busy the host's threads are, and how fast."""

    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._busy_until = 0.0
        # For the latest jobs, the time that they took over the time that was expected.
        self._slowness = deque([1.0], _MEASURED_JOBS)

    def for_host(self, host_seconds: Array, gpu_seconds: Array, spare_seconds: float) -> Array:
        """The indices of the files that the host is to decode, given what each would take alone.

        It takes the slowest files first: as many as finish the batch soonest, or more if it can do
        them in the `spare_seconds` that the training loop spends elsewhere.
        """
        now = time.perf_counter()
        backlog = max(self._busy_until - now, 0)
        host_seconds = host_seconds * median(self._slowness)
        order = np.argsort(-gpu_seconds)
        movable = host_seconds[order] <= max(spare_seconds, gpu_seconds[order[0]])
        order, staying = order[movable], gpu_seconds[order[~movable]]

        # Entry n of each is for a host that takes the first n.
        host, gpu = np.append(0, host_seconds[order]), np.append(gpu_seconds[order], 0)
        load = backlog + host.cumsum() / self._threads
        host_done = np.maximum(load, np.maximum.accumulate(host))
        gpu_load = (gpu_seconds.sum() - gpu.cumsum() + gpu) / _FILES_AT_ONCE
        gpu_done = np.maximum(gpu, staying.max(initial=0)) + gpu_load
        done = np.maximum(host_done, gpu_done)
        soonest = int((done <= done.min() * _NEARLY_AS_SOON).argmax())
        count = max(soonest, int(load[1:].searchsorted(spare_seconds * _SHARE_OF_SPARE_TIME)))
        self._busy_until = now + load[count]
        if not count:
            self._slowness.append(1)  # So that one slow spell does not rule the host out for good.
        return order[:count]

    def note(self, expected_seconds: float, seconds: float) -> None:
        """Hears how long the threads took over the files of one call to `for_host`."""
        self._slowness.append(seconds / expected_seconds)
