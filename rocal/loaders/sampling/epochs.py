"""One epoch's rows, divided among the ranks and cut into batches."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rocal._dtypes import Array
from rocal.graph.rows import RowIds, random_key
from rocal.loaders.sampling.arguments import Sampling
from rocal.loaders.sampling.order import Dealt, Grouped, Listed, Order
from rocal.loaders.sampling.shards import Shard, Sharding
from rocal.types import LastBatch

# The samples that may take a bad one's place, given its index.
StandIns = Callable[[int], Array | range]

_LONGEST_RUN = 1024  # `full_batches` looks no further ahead, as no group has more batches.


class Division(NamedTuple):
    """The settings that divide an epoch into batches: all but the data and the epoch's number."""

    sampling: Sampling
    batch_size: int
    seed: int

    @property
    def own_seed_counts(self) -> bool:
        """Whether the pipeline's `seed` may seed an order that all ranks must agree on.

        It may not if there are several ranks, because each may have its own `seed`.
        """
        return self.sampling.shuffle_seed is None and self.sampling.num_shards == 1

    def key(self, *parts: object) -> int:
        """The random key for the draws of an order that all ranks must agree on."""
        own = self.seed if self.sampling.order_seed is None else self.sampling.order_seed
        seed = own if self.own_seed_counts else self.sampling.shuffle_seed or 0
        return random_key("sampler", seed, *parts)


class Epoch(ABC):
    """One rank's batches of one epoch. Its attributes are those of `Sampler`."""

    length: int
    steps: int
    uneven: bool
    forces_filler: bool
    ends_short: bool
    stand_ins: StandIns

    @abstractmethod
    def rows(self, step: int, filled: bool) -> tuple[RowIds, Array]:
        """A batch's rows, and which of them are not filler."""

    @abstractmethod
    def padding(self, step: int) -> int:
        """How many rows a batch is short of the batch size, unless it is filled."""

    @abstractmethod
    def full_batches(self, step: int) -> int:
        """How many batches from this one on `joined_rows` can give."""

    @abstractmethod
    def joined_rows(self, step: int, count: int) -> tuple[RowIds, Array]:
        """As `rows`, for `count` full batches at once."""

    @abstractmethod
    def rest(self, steps: int, division: Division) -> "Epoch":
        """The rows that no rank has had after so many steps, divided anew."""


class RowEpoch(Epoch):
    """An epoch in which each rank cuts its own part of an order into batches of one size."""

    def __init__(
        self,
        number: int,
        order: Order,
        division: Division,
        stand_ins: StandIns,
        groups: Array | None = None,
    ) -> None:
        """`groups` has a group for each sample. Where possible, a batch is all of one group."""
        self._number, self._groups, self.stand_ins = number, groups, stand_ins
        self._sampling, self._batch_size = division.sampling, division.batch_size
        self._order = order if groups is None else Grouped(order, groups, self._batch_size)
        self._sharding = sharding = Sharding(order.size, self._sampling, self._batch_size)
        self._shard = sharding.shard(number)
        self.length, self.steps = sharding.length, -(-sharding.length // self._batch_size)
        self.uneven = sharding.shortest < sharding.longest and not self._sampling.wants_filler
        self.forces_filler = self.uneven and sharding.shortest < self.steps
        self.ends_short = self.uneven or bool(self.length % self._batch_size)

    def rows(self, step: int, filled: bool) -> tuple[RowIds, Array]:
        start, end = step * self._batch_size, (step + 1) * self._batch_size
        if not filled:
            start, end = self._unfilled(self._shard, start, end)
        return self._rows_at(np.arange(start, end))

    def padding(self, step: int) -> int:
        return max((step + 1) * self._batch_size - self.length, 0)

    def full_batches(self, step: int) -> int:
        """An epoch's last batch may be short, or take a row from the one before it."""
        return self.steps - 2 - step

    def joined_rows(self, step: int, count: int) -> tuple[RowIds, Array]:
        return self._rows_at(np.arange(step * self._batch_size, (step + count) * self._batch_size))

    def all_rows(self) -> RowIds:
        return self._rows_at(np.arange(self.length))[0]

    def rest(self, steps: int, division: Division) -> Epoch:
        order, taken = self._order, steps * self._batch_size
        shards = map(self._sharding.numbered, range(self._sampling.num_shards))
        left = [(s, np.arange(self._unfilled(s, taken, taken)[0], s.used)) for s in shards]
        left = [(shard, places) for shard, places in left if len(places)]
        size, sampling = sum(len(places) for _, places in left), division.sampling
        drops_all = sampling.last_batch_policy == LastBatch.DROP and (
            -(-size // sampling.num_shards) < division.batch_size
        )
        if drops_all or not size:
            return NoBatches()
        division = division._replace(sampling=replace(sampling, shard_size=-1))
        rest: Order
        if isinstance(order, Dealt):  # The user's order goes on.
            line = order.line.select(np.sort(np.concatenate([order.in_line(*e) for e in left])))
            rest = Dealt(size, lambda: line, sampling.num_shards, division.batch_size)
        else:  # Each old shard stays together, and so do the blocks that it was reading.
            rest = Listed(RowIds.joined([order.rows(self._number, *each) for each in left]))
        return RowEpoch(self._number, rest, division, self.stand_ins, self._groups)

    def _unfilled(self, shard: Shard, start: int, end: int) -> tuple[int, int]:
        """Narrows a batch's places in the shard, to leave out filler that nobody asked for."""
        if self.uneven and shard.used >= self.steps:
            start, end = without_filler(start, end, shard.used, self.length)
        return start, min(end, self.length)

    def _rows_at(self, places: Array) -> tuple[RowIds, Array]:
        shard = self._shard
        valid = places < shard.used
        real = max(shard.used, 1)  # An empty shard borrows its neighbour's first sample as filler.
        if places[-1] >= real:
            places = np.minimum(places, real - 1) if self._sampling.repeats_last else places % real
        return self._order.rows(self._number, shard, places), valid


def without_filler(start: int, end: int, real: int, length: int) -> tuple[int, int]:
    """A batch's start and end in a shard that has `real` rows, where the longest has `length`.

    All ranks must take the same steps, so a last batch that would be empty takes a row from the one
    before.
    """
    return min(start, real - 1), real if end >= length else min(end, real - 1)


class Batches(NamedTuple):
    """An epoch's batches, for all ranks."""

    rows: RowIds
    bounds: Array  # Where each batch starts, and where the last one ends.
    # A batch may be cut in two at a multiple of this many rows. With 0 it must stay whole.
    unit: int = 0


# Makes batches of the rows that an epoch has left, for another batch size or number of ranks.
Rebatch = Callable[[Batches, Division], Batches]


class BatchEpoch(Epoch):
    """An epoch whose batches a sampler has put together. The ranks take them in turn."""

    def __init__(
        self,
        number: int,
        batches: Batches,
        division: Division,
        stand_ins: StandIns,
        rebatch: Rebatch = lambda batches, division: batches,
    ) -> None:
        self._number, self._rebatch, self.stand_ins = number, rebatch, stand_ins
        sampling, self._batch_size = division.sampling, division.batch_size
        self._sampling, shards, bounds = sampling, sampling.num_shards, batches.bounds
        spare = (len(bounds) - 1) % shards
        if sampling.last_batch_policy == LastBatch.DROP:
            bounds = bounds[: len(bounds) - spare]
        elif spare and batches.unit and not sampling.wants_filler:
            bounds = _cut_last(bounds, shards - spare, batches.unit)
        self._batches, self._sizes = batches._replace(bounds=bounds), np.diff(bounds)
        count, full = len(self._sizes), bool((self._sizes == self._batch_size).all())
        # The numbers of this rank's batches. All ranks have as many, so the last may be filler.
        self._own = np.arange(sampling.shard_number(number), count + -count % shards, shards)
        self.steps, self.ends_short = len(self._own), not full
        self.length = int(self._sizes[::shards].sum())
        self.uneven = shards > 1 and not full and sampling.last_batch_policy != LastBatch.FILL
        self.forces_filler = bool(count % shards) and not sampling.wants_filler

    def rows(self, step: int, filled: bool) -> tuple[RowIds, Array]:
        count, number = len(self._sizes), int(self._own[step])
        real = number < count
        if not real:
            number = count - 1 if self._sampling.repeats_last else number % count
        start, size = self._batches.bounds[number], self._sizes[number]
        places = np.arange(self._batch_size if filled else size)
        valid = (places < size) & real
        places = np.minimum(places, size - 1) if self._sampling.repeats_last else places % size
        return self._batches.rows.select(start + places), valid

    def padding(self, step: int) -> int:
        return self._batch_size - len(self.rows(step, False)[1])

    def full_batches(self, step: int) -> int:
        coming = self._own[step : min(step + _LONGEST_RUN, self.steps - 1)]
        return int(np.cumprod(self._sizes[coming] == self._batch_size).sum())

    def joined_rows(self, step: int, count: int) -> tuple[RowIds, Array]:
        starts = self._batches.bounds[self._own[step : step + count]]
        places = (starts[:, None] + np.arange(self._batch_size)).reshape(-1)
        return self._batches.rows.select(places), np.ones(len(places), bool)

    def rest(self, steps: int, division: Division) -> Epoch:
        rows, bounds, unit = self._batches
        if len(bounds := bounds[steps * self._sampling.num_shards :]) < 2:
            return NoBatches()
        left = Batches(rows.select(np.arange(bounds[0], bounds[-1])), bounds - bounds[0], unit)
        batches = self._rebatch(left, division)
        return BatchEpoch(self._number, batches, division, self.stand_ins, self._rebatch)


def _cut_last(bounds: Array, count: int, unit: int) -> Array:
    """Splits `count` of the last batches in two, so that every rank gets one in the last step.

    If the batches are too small for that, it splits none.
    """
    cut = bounds
    while count:
        units = np.diff(cut) // unit
        if not len(wide := np.flatnonzero(units > 1)[-count:]):
            return bounds
        cut = np.insert(cut, wide + 1, cut[wide] + units[wide] // 2 * unit)
        count -= len(wide)
    return cut


class NoBatches(BatchEpoch):
    """What is left of an epoch that is over."""

    def __init__(self) -> None:
        nothing = Batches(RowIds(np.zeros(0, np.int64)), np.zeros(1, np.int64))
        super().__init__(0, nothing, Division(Sampling(), 1, 0), lambda index: range(0))
