"""Shares an unsharded pipeline among ranks as accelerate does: they take turns at its batches.

A *round* is one batch for each rank. On two ranks, rank 0 takes batches 0, 2 and 4, and rank 1
takes 1, 3 and 5. So the rows that are gathered from all ranks come in the pipeline's own order, and
any filler lies at the very end, where `gather_for_metrics` cuts it off.
"""

from dataclasses import dataclass

from rocal._dtypes import Array
from rocal.core.ranks import Rank
from rocal.graph.rows import RowIds
from rocal.loaders.sampling.sampler import IndexSampler, Sampler
from rocal.runtime.batches import Position, RowSampler
from rocal.types import LastBatch


@dataclass
class Turns(RowSampler):
    """Chooses the rows of one rank's batches, so that its prefetcher makes only those.

    Positions count the batches of the unsharded pipeline. A round is known by the position of its
    first batch.
    """

    sampler: Sampler
    rank: Rank
    # For an epoch that was resumed on another number of ranks: its number, and the first step of
    # its rounds modulo the number of ranks. In other epochs the rounds start at step 0.
    shift: tuple[int, int] | None = None

    def __post_init__(self) -> None:
        self.settles_late = self.sampler.settles_late
        self.drops = self.sampler.sampling.last_batch_policy == LastBatch.DROP

    @property
    def steps(self) -> int:
        rounds, spare = divmod(self.sampler.steps, self.rank.total)
        return rounds + 1 if spare and not self.drops else rounds

    def batches_in(self, first: Position) -> int:
        """How many ranks have a batch of their own in a round. It is 0 if the round is dropped."""
        count = self._batches_from(first, self.rank.total)
        return 0 if self.drops and count < self.rank.total else count

    def next_round(self, first: Position) -> Position | None:
        """None after the epoch's last round."""
        ranks = self.rank.total
        following = first._replace(step=first.step + ranks)
        exists = self._batches_from(first, ranks + 1) > ranks and self.batches_in(following)
        return following if exists else None

    def own_batch(self, first: Position) -> Position:
        """This rank's batch in a round. A rank that has none repeats the round's last one, as
        filler."""
        return first._replace(step=first.step + min(self.rank.number, self.batches_in(first) - 1))

    def real_rows(self, first: Position) -> list[int]:
        """For each batch of a round, how many of its rows are not filler."""
        steps = range(first.step, first.step + self.batches_in(first))
        return [int(self.sampler.rows(first._replace(step=step))[1].sum()) for step in steps]

    def rows(self, position: Position) -> tuple[RowIds, Array]:
        first = self._round_of(position)
        # Gathering needs as many rows from every rank. But where a sampler makes batches of
        # several sizes, filling them up would put filler in front of real rows.
        fills = not self.next_round(first) and all(
            count == self.sampler.batch_size for count in self.real_rows(first)[:-1]
        )
        rows, valid = self.sampler.rows(position._replace(filled=position.filled or fills))
        return rows, valid & (position.step - first.step == self.rank.number)

    def after(self, position: Position, count: int = 1) -> Position | None:
        first = self._round_of(position)
        for _ in range(count):
            following = self.next_round(first) or self._next_epoch(first)
            if not following or not self.batches_in(following):
                return None
            first = following
        return self.own_batch(first)

    def substitute(self, epoch: int, index: int, attempt: int) -> int | None:
        return self.sampler.substitute(epoch, index, attempt)

    def _round_of(self, position: Position) -> Position:
        start = self.shift[1] if self.shift and self.shift[0] == position.epoch else 0
        return position._replace(step=position.step - (position.step - start) % self.rank.total)

    def _next_epoch(self, last_round: Position) -> Position | None:
        """The first position of the next epoch. A round that is dropped may come before it."""
        return self.sampler.after(last_round, self._batches_from(last_round, 2 * self.rank.total))

    def _batches_from(self, first: Position, most: int) -> int:
        """How many batches the epoch has from this one on, counted up to `most`."""

        def has(later: int) -> bool:
            position = self.sampler.after(first, later)
            return position is not None and position.epoch == first.epoch

        # An iterable must be asked step by step, as it raises for a position far past its end.
        if isinstance(self.sampler, IndexSampler) and has(most - 1):
            return most
        return next((later for later in range(1, most) if not has(later)), most)
