"""Fetches the samples of the coming batches before they are needed, and neighbours together.

A request costs far more than its bytes. So when a sample comes near its turn, it is fetched in one
*run* with the samples that lie beside it in its file and are wanted soon after. An order that is
shuffled by blocks, or not at all, has long runs. In a full shuffle most samples are alone.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from rocal._dtypes import Array
from rocal.loaders.stores.remote.fetchers import Request

_NEAR_SAMPLES, _NEAR_BATCHES, _NEAR_BYTES = 2048, 64, 256 << 20  # Outlasts a few retries.
_STEPS = 8  # The near samples are topped up when this part of them has been used.
_MAX_BATCHES = 2048  # That are looked through for neighbours.
_GAP_BYTES = 4096  # Between two samples of a run, such as a tar file's padding.
_RUN_BYTES = 8 << 20
_REQUEST_BYTES = 32 << 20  # Of the runs that share a buffer and a fetcher.


class Reach(NamedTuple):
    """How far to look into the coming samples: so many samples or bytes, whichever is reached
    first."""

    samples: int = 0
    nbytes: int = 0


class Prefetched(NamedTuple):
    """For each row of a batch: the request that brings it, and where it will be."""

    requests: Array
    addresses: Array


class ReadAhead:
    """The ranges of the coming samples in their order, and the requests for the nearest."""

    def __init__(
        self,
        batches: Iterator[Array],
        batch_size: int,
        window: Reach,
        submit: Callable[[Array], Request],
    ) -> None:
        """`window` is how far past the near samples to look for their neighbours."""
        self._batches, self._submit = batches, submit
        self._near = Reach(min(_NEAR_SAMPLES, _NEAR_BATCHES * batch_size), _NEAR_BYTES)
        samples = min(self._near.samples + window.samples, _MAX_BATCHES * batch_size)
        self._far = Reach(samples, _NEAR_BYTES + window.nbytes)
        self._ranges: Array = np.empty((0, 3), np.int64)  # The file, offset and size of each.
        self._requests: Array = np.empty(0, object)  # A buffer is freed with its last sample.
        self._addresses: Array = np.empty(0, np.int64)  # 0 until it is requested.
        self._until_next_step = 0  # In samples.
        self._step(batch_size)

    def take(self, ranges: Array) -> Prefetched | None:
        """Returns the requests that hold a batch, and forgets any samples that came before it.

        Returns None if the batch is not among the coming ones.
        """
        count = len(ranges)
        starts = (self._ranges[: self._near.samples, :2] == ranges[0, :2]).all(axis=1).nonzero()[0]
        same = (at for at in starts if np.array_equal(self._ranges[at : at + count], ranges))
        if (start := next(same, None)) is None:
            return None
        self._drop(start)
        if self._until_next_step < count:
            self._step(count)
        prefetched = Prefetched(self._requests[:count].copy(), self._addresses[:count])
        self._drop(count)
        if self._until_next_step < count:
            self._step(count)
        return prefetched

    def cancel(self) -> None:
        for request in set(self._requests) - {None}:
            request.cancel()

    def _drop(self, count: int) -> None:
        self._requests[:count] = None
        self._ranges, self._requests = self._ranges[count:], self._requests[count:]
        self._addresses = self._addresses[count:]
        self._until_next_step -= count

    def _step(self, batch_size: int) -> None:
        """Requests every run that has a sample in the next batch, or near enough after it."""
        self._extend(batch_size)
        within_bytes = np.searchsorted(np.cumsum(self._ranges[:, 2]), self._near.nbytes)
        near = min(int(within_bytes), self._near.samples)
        self._until_next_step = max(near // _STEPS, batch_size)
        if not len(waiting := np.flatnonzero(self._addresses == 0)):
            return
        runs, run_of = _runs(self._ranges[waiting])
        firsts = np.sort(np.unique(run_of, return_index=True)[1])
        queue = run_of[firsts]  # The runs in the order that they are needed.
        due = np.searchsorted(waiting[firsts], max(near, batch_size))
        requests, addresses = np.empty(len(runs), object), np.zeros(len(runs), np.int64)
        totals, start = np.append(0, np.cumsum(runs[queue, 2])), 0
        while start < due:  # The last is filled up too, as a pool reuses buffers of like sizes.
            end = int(np.searchsorted(totals, totals[start] + _REQUEST_BYTES, "right")) - 1
            group = queue[start : max(end, start + 1)]
            requests[group] = request = self._submit(runs[group])
            addresses[group] = request.addresses(runs[group, 2])
            start += len(group)
        offsets = self._ranges[waiting, 1] - runs[run_of, 1]
        self._requests[waiting] = requests[run_of]
        self._addresses[waiting] = np.where(addresses[run_of], addresses[run_of] + offsets, 0)

    def _extend(self, least: int) -> None:
        """Lists more of the coming samples: at least `least`, and enough to reach the far limit."""
        parts, far = [self._ranges], self._far
        samples, nbytes = len(self._ranges), self._ranges[:, 2].sum()
        while samples < least or (samples < far.samples and nbytes < far.nbytes):
            if (ranges := next(self._batches, None)) is None:
                break
            parts.append(ranges)
            samples, nbytes = samples + len(ranges), nbytes + ranges[:, 2].sum()
        added, self._ranges = samples - len(self._ranges), np.concatenate(parts)
        self._requests = np.concatenate([self._requests, np.empty(added, object)])
        self._addresses = np.concatenate([self._addresses, np.zeros(added, np.int64)])


def _runs(ranges: Array) -> tuple[Array, Array]:
    """Joins ranges that are neighbours or the same. Returns the runs, and each range's run."""
    order = np.lexsort((ranges[:, 1], ranges[:, 0]))
    files, starts, sizes = ranges[order].T
    ends, begins = starts + sizes, np.ones(len(order), bool)
    begins[1:] = (files[1:] != files[:-1]) | (starts[1:] > ends[:-1] + _GAP_BYTES)
    into_run = starts - starts[begins][np.cumsum(begins) - 1]
    begins[_changes(into_run // _RUN_BYTES)] = True
    firsts, run_of = np.flatnonzero(begins), np.empty_like(order)
    run_of[order] = np.cumsum(begins) - 1
    lengths = np.maximum.reduceat(ends, firsts) - starts[firsts]
    return np.c_[files[firsts], starts[firsts], lengths], run_of


def _changes(values: Array) -> Array:
    """The places whose value differs from the one before."""
    return np.flatnonzero(np.diff(values)) + 1
