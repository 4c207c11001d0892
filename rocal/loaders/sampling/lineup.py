"""A lineup is a way of sampling, which makes each epoch of one pipeline.

The plain one takes every kept sample once. Each class in `rocal.samplers` has another.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from rocal import _native
from rocal._dtypes import Array
from rocal.graph.rows import RowIds
from rocal.loaders.sampling.arguments import Sampling
from rocal.loaders.sampling.epochs import Division, Epoch, RowEpoch
from rocal.loaders.sampling.order import InOrder, Order, Picked, Shuffled, ShuffledByBlocks
from rocal.loaders.sampling.selection import Selection

# The user may change a sampler between epochs. An epoch *settles* by copying what it needs from
# the sampler, such as its weights or its indices. This holds those copies, by the reader's name.
Settled = dict[str, Any]


class Lineup(ABC):
    """A way of sampling, bound to the samples of one pipeline."""

    # Whether an epoch depends on objects that the user may change until it begins.
    settles_late = False
    block_size = 1  # The consecutive samples that its shuffle keeps together.
    shards_itself = False  # Whether it gives each rank other samples without being told to.

    def __init__(self, selection: Selection) -> None:
        self.selection, self.name = selection, selection.reader.name
        tables = selection.program.tables.values()
        self.groups = next((table.groups for table in tables if table.groups is not None), None)

    @abstractmethod
    def epoch(self, number: int, division: Division, settled: Settled) -> Epoch:
        """Makes this rank's batches of an epoch. It notes in `settled` what it takes from the
        user's objects."""

    def expected(self, number: int, division: Division, settled: Settled) -> Epoch:
        """An epoch with the same number of steps, for `len(pipe)`. It need not settle anything."""
        return self.epoch(number, division, settled)

    def follows_seed(self, division: Division) -> bool:
        """Whether the pipeline's own `seed` has a part in the order."""
        return division.own_seed_counts

    def identity(self) -> dict[str, dict[str, Any]]:
        """By reader: the facts that must be the same for a saved state to be loaded."""
        digest = self.selection.digest
        return {self.name: {"kept": digest}} if digest else {}

    def save(self, settled: Settled) -> dict[str, dict[str, Any]]:
        """By reader: what a state needs beyond the position, as JSON's values."""
        return {}

    def restore(self, saved: Mapping[str, Any], number: int, division: Division) -> Settled:
        """Rebuilds what was settled when `save` gave this. It raises if that is impossible."""
        return {}

    def resume(self, saved: Mapping[str, Any]) -> None:  # noqa: B027
        """Puts the user's objects back as they were, once the whole state is known to suit."""

    def rows_at(self, places: Array) -> RowIds:
        """The rows for some places in the selection. It numbers a sample's repeats, so that each
        gets its own draws."""
        indices = self.selection.indices(places)
        occurrences = _native.occurrences(indices, self.selection.total)
        return RowIds(indices, occurrences=occurrences if occurrences.any() else 0)


def usual_block_size(selection: Selection, sharded: bool) -> int:
    return max(table.shuffle_block_size(sharded) for table in selection.program.tables.values())


class PlainLineup(Lineup):
    """The kept samples, in order or shuffled."""

    def __init__(self, selection: Selection, sampling: Sampling, block_size: int | None) -> None:
        """`block_size` is that of an earlier lineup whose order this one must continue, or None."""
        super().__init__(selection)
        if sampling.random_shuffle:
            stated = sampling.shuffle_block_size or block_size
            self.block_size = stated or usual_block_size(selection, sampling.num_shards > 1)

    def epoch(self, number: int, division: Division, settled: Settled) -> Epoch:
        kept = self.selection.kept
        pool = range(len(self.selection)) if kept is None else kept
        order = self.order(division.sampling, division.seed)
        return RowEpoch(number, order, division, lambda index: pool, self.groups)

    def follows_seed(self, division: Division) -> bool:
        return division.sampling.random_shuffle and division.sampling.shuffle_seed is None

    def order(self, sampling: Sampling, seed: int) -> Order:
        size = len(self.selection)
        order: Order = InOrder(size)
        if self.block_size > 1:
            order = ShuffledByBlocks(size, sampling, seed, self.block_size)
        elif sampling.random_shuffle:
            order = Shuffled(size, sampling, seed)
        return order if self.selection.kept is None else Picked(order, self._kept_rows)

    @cached_property
    def _kept_rows(self) -> RowIds:
        """The kept samples with their repeats numbered, as a subset may name a sample twice."""
        return self.rows_at(np.arange(len(self.selection)))
