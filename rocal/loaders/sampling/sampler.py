"""The last step of sampling: cutting a shard into batches, with filler where it is wanted."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from rocal import _native
from rocal._dtypes import Array
from rocal.graph.rows import RowIds, random_key
from rocal.graph.table import Table
from rocal.loaders.sampling.arguments import Sampling
from rocal.loaders.sampling.order import Grouped, InOrder, Order, Shuffled, ShuffledByBlocks
from rocal.loaders.sampling.shards import Shard, Sharding
from rocal.runtime.batches import Position, RowSampler


class Sampler(RowSampler):
    """Says which samples make up each batch of each epoch."""

    block_size = 1  # The consecutive samples that its shuffle keeps together.

    def __init__(self, sampling: Sampling, batch_size: int) -> None:
        self.sampling, self.batch_size = sampling, batch_size

    @property
    @abstractmethod
    def length(self) -> int:
        """The rows in the longest shard's epoch. TypeError if only its end will tell."""

    @property
    def steps(self) -> int:
        return -(-self.length // self.batch_size)

    @property
    @abstractmethod
    def uneven(self) -> bool:
        """Whether some rank's last batch, unless it is filled, may be shorter than the others'."""

    @property
    @abstractmethod
    def forces_filler(self) -> bool:
        """Whether some rank has fewer samples than steps, and gets filler that nobody asked for."""

    @property
    def ends_short(self) -> bool:
        """Whether filling may make a difference to some rank's batches."""
        return True

    def has(self, step: int) -> bool:
        """Whether the present epoch has such a batch."""
        return step < self.steps

    def move_to(self, epoch: int, step: int) -> None:
        """Hears which batch is the next to be handed out. Only a sampler with state needs to."""

    def check_resumable(self, epoch: int, step: int) -> bool:
        """Whether an epoch has such a step. It may raise if it knows a better reason."""
        return step <= self.steps


class IndexSampler(Sampler):
    """Samples a data set that can be read by index. A batch is a function of its position."""

    def __init__(self, order: Order, sampling: Sampling, batch_size: int, samples: int) -> None:
        """`samples` is how many the data set has, which an order need not yield."""
        super().__init__(sampling, batch_size)
        self.samples, self._order = samples, order
        self._sharding = Sharding(order.size, sampling, batch_size)

    @property
    def length(self) -> int:
        return self._sharding.length

    @property
    def uneven(self) -> bool:
        return self._sharding.shortest < self._sharding.longest and not self.sampling.wants_filler

    @property
    def forces_filler(self) -> bool:
        return self.uneven and self._sharding.shortest < self.steps

    @property
    def ends_short(self) -> bool:
        return self.uneven or bool(self.length % self.batch_size)

    def rows(self, position: Position) -> tuple[RowIds, Array]:
        epoch, step, filled = position
        shard = self._sharding.shard(epoch)
        start, end = step * self.batch_size, (step + 1) * self.batch_size
        if not filled and self.uneven and shard.used >= self.steps:
            start, end = without_filler(start, end, shard.used, self.length)
        return self._rows_at(
            epoch, shard, np.arange(start, end if filled else min(end, self.length))
        )

    def full_batches(self, position: Position) -> int:
        """An epoch's last batch may be short, or take a row from the one before it."""
        return self.steps - 2 - position.step

    def joined_rows(self, position: Position, count: int) -> tuple[RowIds, Array]:
        places = np.arange(
            position.step * self.batch_size, (position.step + count) * self.batch_size
        )
        return self._rows_at(position.epoch, self._sharding.shard(position.epoch), places)

    def _rows_at(self, epoch: int, shard: Shard, places: Array) -> tuple[RowIds, Array]:
        valid = places < shard.used
        real = max(shard.used, 1)  # An empty shard borrows its neighbour's first sample as filler.
        if places[-1] >= real:
            places = np.minimum(places, real - 1) if self.sampling.repeats_last else places % real
        return self._order.rows(epoch, shard, places), valid

    def after(self, position: Position, count: int = 1) -> Position:
        epochs, step = divmod(position.step + count, self.steps)
        return Position(position.epoch + epochs, step, position.filled)

    def substitute(self, epoch: int, index: int, attempt: int) -> int | None:
        if attempt > self.samples:
            return None
        key, place = random_key("substitute", epoch, index), np.array([attempt % self.samples])
        return int(_native.permute(key, self.samples, place)[0])


def without_filler(start: int, end: int, real: int, length: int) -> tuple[int, int]:
    """A batch's places in a shard that has `real` rows, where the longest has `length`.

    A last batch that would be empty takes a row from the one before.
    """
    return min(start, real - 1), real if end >= length else min(end, real - 1)


class StreamTable(Table):
    """A data set that can only be read from start to end, and so brings its own sampler."""

    @abstractmethod
    def sampler(self, sampling: Sampling, batch_size: int) -> Sampler: ...


def sampler_for(
    tables: Sequence[Table],
    sampling: Sampling,
    batch_size: int,
    seed: int,
    block_size: int | None = None,
) -> Sampler:
    """The first table decides the samples, and the others are read in step with it.

    `block_size` is that of an earlier sampler whose order this one goes on with.
    """
    if isinstance(first := tables[0], StreamTable):
        return first.sampler(sampling, batch_size)
    size, sharded = len(first), sampling.num_shards > 1
    order: Order
    if sampling.random_shuffle:
        block_size = sampling.shuffle_block_size or block_size
        block_size = block_size or max(table.shuffle_block_size(sharded) for table in tables)
        if block_size > 1:
            order = ShuffledByBlocks(size, sampling, seed, block_size)
        else:
            order = Shuffled(size, sampling, seed)
    else:
        order, block_size = InOrder(size), 1
    if grouped := [table.groups for table in tables if table.groups is not None]:
        order = Grouped(order, grouped[0], batch_size)
    sampler = IndexSampler(order, sampling, batch_size, size)
    sampler.block_size = block_size
    return sampler
