"""The orders in which an epoch can go through a data set."""

from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Protocol

import numpy as np

from rocal import _native
from rocal._dtypes import Array
from rocal.graph.rows import RowIds, random_key
from rocal.graph.table import BLOCKS_AT_ONCE
from rocal.loaders.sampling.arguments import Sampling
from rocal.loaders.sampling.shards import Shard


class Order(Protocol):
    """The sequence of an epoch's `size` rows. It keeps no state, so any part can be asked for."""

    size: int

    def rows(self, epoch: int, shard: Shard, places: Array) -> RowIds:
        """The rows at some places in a shard, which count from the shard's start."""


class InOrder:
    """Each sample once, as the data set lists them."""

    def __init__(self, size: int) -> None:
        self.size = size

    def rows(self, epoch: int, shard: Shard, places: Array) -> RowIds:
        return RowIds(shard.start + places)


class Shuffled:
    """Each sample once, in a new order every epoch."""

    def __init__(self, size: int, sampling: Sampling, seed: int) -> None:
        self.size = size
        seeds = (sampling.order_seed, sampling.shuffle_seed, seed)
        self._seed = next(each for each in seeds if each is not None)
        self._sampling = sampling

    def rows(self, epoch: int, shard: Shard, places: Array) -> RowIds:
        within = random_key("order", self._seed, epoch, shard.number)
        indices = shard.start + _native.permute(within, max(shard.size, 1), places)
        if self._sampling.deals_again:
            indices = _native.permute(self._deal_key(epoch), self.size, indices)
        return RowIds(indices)

    def _deal_key(self, epoch: int) -> int:
        """The key that assigns samples to shards. Ranks may each have their own `seed`, so it must
        not depend on that."""
        return random_key("shards", self._sampling.shuffle_seed or 0, epoch)


class ShuffledByBlocks(Shuffled):
    """Each sample once, in an order that lets a store read many neighbours in one request.

    Blocks of consecutive samples are shuffled, and a shard's stretch of them is cut into lanes of
    equal length. The epoch goes in rounds, each of which takes the next sample of every lane, in a
    new order. So a batch has samples from many blocks, and a block is used up in a few rounds.
    """

    def __init__(self, size: int, sampling: Sampling, seed: int, block_size: int) -> None:
        super().__init__(size, sampling, seed)
        self._block_size = min(block_size, max(size, 1))

    def rows(self, epoch: int, shard: Shard, places: Array) -> RowIds:
        size, within = max(shard.size, 1), random_key("order", self._seed, epoch, shard.number)
        places = (_across_lanes(within, size, places) + random_key(within) % size) % size
        if self._sampling.deals_again:
            return RowIds(self._by_blocks(self._deal_key(epoch), self.size, shard.start + places))
        return RowIds(shard.start + self._by_blocks(within, size, places))

    def _by_blocks(self, key: int, size: int, places: Array) -> Array:
        """A permutation that keeps blocks whole. The key also decides where they begin."""
        blocks, inside = np.divmod(places, self._block_size)
        count = size // self._block_size
        whole = blocks < count  # The samples that are left over stay last.
        blocks[whole] = _native.permute(key, max(count, 1), blocks[whole])
        return (blocks * self._block_size + inside + key % size) % size


def _across_lanes(key: int, size: int, places: Array) -> Array:
    """Where each place lies in a line of `size` that is read in lanes. Some have one more round."""
    length, longer = divmod(size, BLOCKS_AT_ONCE)
    rounds, lanes = np.divmod(places, BLOCKS_AT_ONCE)
    order = np.argsort(rounds, kind="stable")
    numbers, firsts = np.unique(rounds[order], return_index=True)
    for number, own in zip(numbers.tolist(), np.split(order, firsts[1:]), strict=False):
        count = BLOCKS_AT_ONCE if number < length else longer
        lanes[own] = _native.permute(random_key(key, number), count, lanes[own])
    return lanes * length + np.minimum(lanes, longer) + rounds


class Picked:
    """Applies another order to some chosen samples of a data set."""

    def __init__(self, inner: Order, picked: RowIds) -> None:
        self.size, self._inner, self._picked = inner.size, inner, picked

    def rows(self, epoch: int, shard: Shard, places: Array) -> RowIds:
        return self._picked.select(self._inner.rows(epoch, shard, places).indices)


class Listed:
    """One epoch's rows, as they are given."""

    def __init__(self, line: RowIds) -> None:
        self.size, self._line = len(line.indices), line

    def rows(self, epoch: int, shard: Shard, places: Array) -> RowIds:
        return self._line.select(shard.start + places)


class Dealt:
    """One epoch's rows, dealt out like cards: each shard in turn takes a batch.

    The rows that are left for the last step are shared evenly. The line is made when it is first
    needed.
    """

    def __init__(self, size: int, line: Callable[[], RowIds], shards: int, batch_size: int) -> None:
        self.size, self._make_line = size, line
        self._shards, self._batch_size = shards, batch_size
        self._in_full_steps = size // (shards * batch_size) * batch_size  # Of each shard's rows.

    @cached_property
    def line(self) -> RowIds:
        return self._make_line()

    def rows(self, epoch: int, shard: Shard, places: Array) -> RowIds:
        return self.line.select(self.in_line(shard, places))

    def in_line(self, shard: Shard, places: Array) -> Array:
        """Where some places of a shard lie in the whole line."""
        steps, rows = np.divmod(places, self._batch_size)
        early = (steps * self._shards + shard.number) * self._batch_size + rows
        late = shard.start + places + (self._shards - shard.number - 1) * self._in_full_steps
        return np.where(places < self._in_full_steps, early, late)


class Grouped:
    """Another order's rows, arranged so that most batches hold samples of one group."""

    def __init__(self, inner: Order, groups: Array, batch_size: int) -> None:
        self.size = inner.size
        self._inner, self._groups, self._batch_size = inner, groups, batch_size
        self._arranged = lru_cache(maxsize=1)(self._arrange)

    def rows(self, epoch: int, shard: Shard, places: Array) -> RowIds:
        return self._arranged(epoch, shard).select(places)

    def _arrange(self, epoch: int, shard: Shard) -> RowIds:
        """Each group fills a batch of its own, which is given out when it is full. The leftover
        rows come last."""
        rows, size = self._inner.rows(epoch, shard, np.arange(max(shard.used, 1))), self._batch_size
        groups = self._groups[rows.indices]
        members = [np.flatnonzero(groups == group) for group in np.unique(groups)]
        full = [own[: len(own) - len(own) % size].reshape(-1, size) for own in members]
        rest = [own[batches.size :] for own, batches in zip(members, full, strict=True)]
        batches = np.concatenate(full)
        return rows.select(np.concatenate([batches[batches[:, -1].argsort()].reshape(-1), *rest]))
