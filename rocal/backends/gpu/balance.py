"""Chooses which PNG and progressive JPEG files the host decodes, so that the GPU need not.

One group of threads works through such a file, so a large one can keep a batch waiting. And what
the host decodes takes nothing from training. The pixels are the same either way.
"""

import time
from collections import deque
from statistics import median

import numpy as np

from rocal._dtypes import Array

_FILES_AT_ONCE = 256  # About so many of them fill a large GPU.
# The threads must also read files, which takes most of their time if the loop is waiting for them.
_SHARE_AT_LEISURE, _SHARE_IN_A_HURRY = 0.7, 0.25
_NEARLY_AS_SOON = 1.2  # A smaller gain is not worth more of the host's time.
_MEASURED_JOBS = 7


class Balance:
    """Keeps track of how busy the host's threads are, and how fast."""

    host_helps = True  # A check of the GPU's decoders turns this off, so that they get every file.

    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._busy_until = 0.0
        # For the latest jobs, the time that they took over the time that was expected.
        self._slowness = deque([1.0], _MEASURED_JOBS)

    def for_host(self, host_seconds: Array, gpu_seconds: Array, spare_seconds: float) -> Array:
        """The indices of the files that the host is to decode, given what each would take alone.

        It takes the slowest files first: as many as finish the batch soonest, or more if it can do
        them in the `spare_seconds` that the training loop spends on its own work.
        """
        if not self.host_helps:
            return np.empty(0, np.int64)
        now = time.perf_counter()
        backlog = max(self._busy_until - now, 0)
        host_seconds = host_seconds * median(self._slowness)
        order = np.argsort(-gpu_seconds)
        movable = host_seconds[order] <= max(spare_seconds, gpu_seconds[order[0]])
        order, staying = order[movable], gpu_seconds[order[~movable]]

        # Entry n of each array is for a host that takes the first n.
        none = np.zeros(1)
        host, gpu = np.append(none, host_seconds[order]), np.append(gpu_seconds[order], none)
        work = host.cumsum() / self._threads
        at_leisure, in_a_hurry = (
            backlog + work / each for each in (_SHARE_AT_LEISURE, _SHARE_IN_A_HURRY)
        )
        host_done = np.maximum(in_a_hurry, np.maximum.accumulate(host))
        gpu_work = (gpu_seconds.sum() - gpu.cumsum() + gpu) / _FILES_AT_ONCE
        done = np.maximum(host_done, np.maximum(gpu, staying.max(initial=0)) + gpu_work)

        soonest = int((done <= done.min() * _NEARLY_AS_SOON).argmax())
        in_time = int(at_leisure[1:].searchsorted(spare_seconds))
        self._busy_until = now + (in_a_hurry[soonest] if soonest > in_time else at_leisure[in_time])
        if not soonest and not in_time:
            self._slowness.append(1)  # So that one slow spell does not rule the host out for good.
        return order[: max(soonest, in_time)]

    def note(self, expected_seconds: float, seconds: float) -> None:
        """Records how long the threads took over the files of one call to `for_host`."""
        self._slowness.append(seconds / expected_seconds)
