"""The order of `fn.interleave`, whose branches each have a lineup of their own."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from rocal import _native
from rocal._dtypes import Array
from rocal.errors import GraphError
from rocal.graph.ragged import bounds, owners, places
from rocal.graph.rows import RowIds
from rocal.loaders.sampling.arguments import Sampling, own_order
from rocal.loaders.sampling.epochs import Division, Epoch, RowEpoch
from rocal.loaders.sampling.lineup import Lineup, PlainLineup, Settled, usual_block_size
from rocal.loaders.sampling.order import Listed
from rocal.loaders.sampling.selection import Selection
from rocal.loaders.sampling.shards import Shard
from rocal.loaders.sampling.strategy import SamplerLineup


class InterleavedLineup(Lineup):
    """Spreads each branch's share of the rows evenly over the epoch, and so over its batches."""

    def __init__(
        self, selection: Selection, lineup_for: Callable[[Selection, Sampling, int], Lineup]
    ) -> None:
        super().__init__(selection)
        branches, arguments = selection.branches, selection.reader.arguments
        self._orders = [own_order(branch.program.sampled_by) for branch in branches]
        self._lineups = [
            # All ranks line up every branch, so the blocks must not depend on the machine.
            lineup_for(branch, order, usual_block_size(branch, sharded=True))
            for branch, order in zip(branches, self._orders, strict=True)
        ]
        for each in self._lineups:
            batched = isinstance(each, SamplerLineup) and each.makes_batches
            if batched or each.groups is not None or each.shards_itself:
                raise GraphError(
                    f"{selection.reader} mixes single rows, so it cannot keep the batches or the "
                    f"shards that {each.selection.reader} makes"
                )
        self.settles_late = any(each.settles_late for each in self._lineups)
        self._firsts = bounds(np.array([branch.total for branch in branches]))
        self._weights, self._size = arguments.get("weights"), arguments.get("num_samples")

    def epoch(self, number: int, division: Division, settled: Settled) -> Epoch:
        epochs = [
            lineup.epoch(number, self._alone(branch, division), settled)
            for branch, lineup in enumerate(self._lineups)
        ]
        counts = self._counts(epochs)
        parts = [
            self._firsts[branch] + self._indices(branch, epochs[branch], number, count, division)
            for branch, count in enumerate(counts.tolist())
        ]
        # A branch's n rows get n evenly spaced times from 0 to 1, and all rows are sorted by time.
        times = (places(counts) + 0.5) / counts[owners(counts)]
        indices = np.concatenate(parts)[np.argsort(times, kind="stable")]
        rows = RowIds(indices, occurrences=_native.occurrences(indices, self.selection.total))

        def stand_ins(index: int) -> Array:
            branch = int(self._firsts.searchsorted(index, "right")) - 1
            own = epochs[branch].stand_ins(index - int(self._firsts[branch]))
            return self._firsts[branch] + (np.arange(len(own)) if isinstance(own, range) else own)

        return RowEpoch(number, Listed(rows), division, stand_ins)

    def expected(self, number: int, division: Division, settled: Settled) -> Epoch:
        epochs = [
            lineup.expected(number, self._alone(branch, division), settled)
            for branch, lineup in enumerate(self._lineups)
        ]
        unknown = RowIds(np.broadcast_to(0, self._counts(epochs).sum()))
        return RowEpoch(number, Listed(unknown), division, lambda index: range(0))

    def identity(self) -> dict[str, dict[str, Any]]:
        found: dict[str, dict[str, Any]] = {}
        for lineup, order in zip(self._lineups, self._orders, strict=True):
            found |= {lineup.name: {}} | lineup.identity()
            found[lineup.name]["random_shuffle"] = order.random_shuffle
            if lineup.block_size > 1:
                found[lineup.name]["shuffle_block_size"] = lineup.block_size
        return found

    def save(self, settled: Settled) -> dict[str, dict[str, Any]]:
        return {name: own for each in self._lineups for name, own in each.save(settled).items()}

    def restore(self, saved: Mapping[str, Any], number: int, division: Division) -> Settled:
        settled: Settled = {}
        for branch, lineup in enumerate(self._lineups):
            settled |= lineup.restore(saved, number, self._alone(branch, division))
        return settled

    def resume(self, saved: Mapping[str, Any]) -> None:
        for lineup in self._lineups:
            lineup.resume(saved)

    def _alone(self, branch: int, division: Division) -> Division:
        """The division for one branch by itself. It has one shard, as every rank needs the whole
        branch, in the same order."""
        sampling = replace(self._orders[branch], shuffle_seed=division.key(self.name, branch))
        return Division(sampling, division.batch_size, 0)

    def _counts(self, epochs: list[Epoch]) -> Array:
        """How many rows each branch gets. Rounding the running total keeps their sum exact."""
        lengths = np.array([epoch.length for epoch in epochs])
        weights = lengths if self._weights is None else np.array(self._weights, float)
        ends = np.cumsum(weights) / weights.sum() * (self._size or lengths.sum())
        return np.diff(np.rint(ends).astype(np.int64), prepend=0)

    def _indices(
        self, branch: int, epoch: Epoch, number: int, count: int, division: Division
    ) -> Array:
        """The `count` samples that a branch gives to epoch `number`, as indices in its own data
        set."""
        lineup, size = self._lineups[branch], epoch.length
        if not isinstance(lineup, PlainLineup):
            assert isinstance(epoch, RowEpoch)
            return np.resize(epoch.all_rows().indices, count)
        # It goes on where the last epoch stopped, so that a large branch is seen whole in time.
        order = lineup.order(self._alone(branch, division).sampling, 0)
        start, end, whole = number * count, (number + 1) * count, Shard(0, 0, size, size)
        parts = [
            order.rows(
                at // size, whole, np.arange(max(start - at, 0), min(end - at, size))
            ).indices
            for at in range(start - start % size, end, size)
        ]
        return np.concatenate([np.zeros(0, np.int64), *parts])
