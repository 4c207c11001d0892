"""Says which samples make up each batch of each epoch."""

from abc import abstractmethod
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from rocal import _native
from rocal._dtypes import Array
from rocal.compiler.program import Program
from rocal.errors import GraphError
from rocal.graph.node import declaring
from rocal.graph.rows import RowIds, random_key
from rocal.graph.table import Table
from rocal.loaders.sampling.arguments import Sampling
from rocal.loaders.sampling.binding import lineup_for
from rocal.loaders.sampling.epochs import Division, Epoch
from rocal.loaders.sampling.lineup import Lineup, PlainLineup, Settled
from rocal.loaders.sampling.selection import SELECTION_ARGUMENTS, Selection
from rocal.runtime.batches import Position, RowSampler
from rocal.types import LastBatch

_EPOCHS_KEPT = 2  # The present one, and the next, which prefetching runs on into.


class Stint(NamedTuple):
    """Some steps of an epoch that were taken before it was resumed with another batch size or
    number of ranks."""

    steps: int
    batch_size: int
    num_shards: int
    shard_size: int
    stick_to_shard: bool | None
    wants_filler: bool

    def division(self, present: Division) -> Division:
        """The division that was in force during these steps."""
        drops = present.sampling.last_batch_policy == LastBatch.DROP
        sampling = replace(
            present.sampling,
            shard_id=0,
            num_shards=self.num_shards,
            shard_size=self.shard_size,
            stick_to_shard=self.stick_to_shard,
            pad_last_batch=self.wants_filler,
            last_batch_policy=LastBatch.DROP if drops else None,
        )
        return Division(sampling, self.batch_size, present.seed)


@dataclass(frozen=True)
class Memory:
    """What a sampler must remember, beyond the graph and the position, to give the same batches
    again."""

    # The consecutive samples that its shuffle keeps together. The default depends on the machine.
    block_size: int | None = None
    epoch: int = 0  # The epoch that `stints` and `settled` belong to.
    stints: tuple[Stint, ...] = ()
    settled: Settled = field(default_factory=dict)


class Sampler(RowSampler):
    """Tells a pipeline which rows each batch has. Its properties describe the present epoch."""

    shards_itself = False  # Whether the user's own sampler gives each rank other samples.

    def __init__(self, sampling: Sampling, batch_size: int) -> None:
        self.sampling, self.batch_size = sampling, batch_size
        self.memory = Memory(block_size=1)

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

    @property
    def follows_seed(self) -> bool:
        """Whether the pipeline's `seed` has a part in the order."""
        return False

    def has(self, step: int) -> bool:
        """Whether the present epoch has such a batch."""
        return step < self.steps

    def padding(self, step: int) -> int:
        """How many rows a batch is short of the batch size, unless it is filled."""
        return 0 if self.has(step + 1) else -self.length % self.batch_size

    def move_to(self, epoch: int, step: int) -> None:
        """Tells the sampler which batch is the next to be handed out."""

    def check_resumable(self, epoch: int, step: int) -> bool:
        """Whether an epoch has such a step. It may raise if it knows a better reason."""
        return step <= self.steps


class IndexSampler(Sampler):
    """Samples a data set that can be read by index. A batch is a function of its position.

    If an epoch was resumed with another batch size or number of ranks, it has only the rows that
    the earlier `stints` left. Its steps are then numbered so that it ends at the usual one, and
    `len(pipe)` does not change.
    """

    def __init__(self, lineup: Lineup, division: Division, memory: Memory) -> None:
        super().__init__(division.sampling, division.batch_size)
        self.lineup, self.division = lineup, division
        self.settles_late, self.shards_itself = lineup.settles_late, lineup.shards_itself
        self.memory = replace(memory, block_size=lineup.block_size)
        self._epochs: dict[int, tuple[int, Epoch]] = {}  # Each with its first step.
        self._expected: Epoch | None = None
        self._step = 0

    @property
    def first_step(self) -> int:
        return self._present()[0]

    @property
    def steps(self) -> int:
        first, epoch = self._present()
        return first + epoch.steps

    @property
    def length(self) -> int:
        first, epoch = self._present()
        return first * self.batch_size + epoch.length

    @property
    def uneven(self) -> bool:
        return self._present()[1].uneven

    @property
    def forces_filler(self) -> bool:
        return self._present()[1].forces_filler

    @property
    def ends_short(self) -> bool:
        return self._present()[1].ends_short

    @property
    def follows_seed(self) -> bool:
        return self.lineup.follows_seed(self._divisions()[0])

    def has(self, step: int) -> bool:
        first, epoch = self._epoch(self.memory.epoch)
        return step < first + epoch.steps

    def padding(self, step: int) -> int:
        first, epoch = self._epoch(self.memory.epoch)
        return epoch.padding(step - first)

    def move_to(self, epoch: int, step: int) -> None:
        memory = self.memory
        if epoch != memory.epoch or (step == 0 and self._step > 0):  # An epoch begins, or restarts.
            if memory.stints or self.settles_late:
                self._epochs.clear()
            self.memory, self._expected = Memory(memory.block_size, epoch), None
        self._step = step

    def rows(self, position: Position) -> tuple[RowIds, Array]:
        first, epoch = self._epoch(position.epoch)
        return epoch.rows(position.step - first, position.filled)

    def full_batches(self, position: Position) -> int:
        first, epoch = self._epoch(position.epoch)
        return epoch.full_batches(position.step - first)

    def joined_rows(self, position: Position, count: int) -> tuple[RowIds, Array]:
        first, epoch = self._epoch(position.epoch)
        return epoch.joined_rows(position.step - first, count)

    def after(self, position: Position, count: int = 1) -> Position | None:
        number, step = position.epoch, position.step + count
        while True:
            first, epoch = self._epoch(number)
            if step < first + epoch.steps:
                return Position(number, step, position.filled)
            if self.settles_late:
                return None
            number, step = number + 1, step - first - epoch.steps

    def substitute(self, epoch: int, index: int, attempt: int) -> int | None:
        pool = self._epoch(epoch)[1].stand_ins(index)
        if attempt > len(pool):
            return None
        key, place = random_key("substitute", epoch, index), np.array([attempt % len(pool)])
        return int(pool[_native.permute(key, len(pool), place)[0]])

    def _divisions(self) -> list[Division]:
        """The present epoch's divisions: each earlier stint's, and then the current one."""
        return [*(stint.division(self.division) for stint in self.memory.stints), self.division]

    def _present(self) -> tuple[int, Epoch]:
        """The present epoch and its first step, for questions about its length.

        This avoids making the real epoch where it can, because that would settle it.
        """
        memory = self.memory
        if memory.epoch in self._epochs or memory.stints:
            return self._epoch(memory.epoch)
        if not self._expected:
            with declaring(self.lineup.selection.reader):
                self._expected = self.lineup.expected(memory.epoch, self.division, memory.settled)
            self._check_has_batches(self._expected)
        return 0, self._expected

    def _epoch(self, number: int) -> tuple[int, Epoch]:
        """An epoch and its first step. The latest ones are cached."""
        if (found := self._epochs.get(number)) is None:
            with declaring(self.lineup.selection.reader):
                found = self._divide(number)
            others = [each for each in self._epochs if each != self.memory.epoch]
            for old in others[: max(len(self._epochs) + 1 - _EPOCHS_KEPT, 0)]:
                del self._epochs[old]
            self._epochs[number] = found
        return found

    def _divide(self, number: int) -> tuple[int, Epoch]:
        memory = self.memory if number == self.memory.epoch else Memory()
        if not memory.stints:
            epoch = self.lineup.epoch(number, self.division, memory.settled)
            return 0, self._check_has_batches(epoch)
        first, *later = self._divisions()
        epoch = self.lineup.epoch(number, first, memory.settled)
        for stint, division in zip(memory.stints, later, strict=True):
            epoch = epoch.rest(stint.steps, division)
        usual = self.lineup.expected(number, self.division, memory.settled)
        return max(usual.steps - epoch.steps, 0), epoch

    def _check_has_batches(self, epoch: Epoch) -> Epoch:
        if not epoch.steps:
            problem = 'last_batch_policy="drop" leaves no batch for each rank'
            raise GraphError(problem).at(self.lineup.selection.reader)
        return epoch


class StreamTable(Table):
    """A data set that can only be read from start to end, and so brings its own sampler."""

    @abstractmethod
    def sampler(self, sampling: Sampling, batch_size: int) -> Sampler: ...


def sampler_for(program: Program, division: Division, memory: Memory) -> Sampler:
    """Makes a pipeline's sampler. The program's first table decides the samples, and the others are
    read in step with it."""
    if isinstance(program.table, StreamTable):
        if given := [name for name in SELECTION_ARGUMENTS if name in program.reader.arguments]:
            problem = f"{given[0]} needs samples that can be taken by index, unlike an iterable's"
            raise GraphError(problem).at(program.reader)
        return program.table.sampler(division.sampling, division.batch_size)
    lineup = lineup_for(Selection(program), division.sampling, memory.block_size)
    sampler = IndexSampler(lineup, division, memory)
    _ = sampler.steps  # It raises now if there can be no batches.
    return sampler


def resampled(sampler: IndexSampler, division: Division, memory: Memory) -> IndexSampler:
    """A sampler of the same samples with other settings. It saves selecting them again."""
    lineup = sampler.lineup
    if isinstance(lineup, PlainLineup) and memory.block_size != lineup.block_size:
        lineup = PlainLineup(lineup.selection, sampler.sampling, memory.block_size)
    return IndexSampler(lineup, division, memory)
