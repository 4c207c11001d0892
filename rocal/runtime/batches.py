"""Makes the batches of an epoch: the sampler picks rows, and the program is evaluated on them."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rocal._dtypes import Array
from rocal.backends.base import Backend
from rocal.backends.waiting import Work
from rocal.compiler.program import Program
from rocal.errors import DataError
from rocal.graph.actions import Call
from rocal.graph.rows import RowIds, Rows
from rocal.runtime.evaluate import BadSample, evaluate
from rocal.runtime.outputs import Output

_MAX_SUBSTITUTES = 1000  # How many stand-ins are tried for one bad row.


class Position(NamedTuple):
    """Which batch is meant."""

    epoch: int
    step: int
    filled: bool  # Whether a short last batch is filled up.


class RowSampler(ABC):
    """What the runtime needs of a sampler. See loaders/sampling for the rest."""

    # Whether an epoch depends on objects that the user may change until it begins.
    settles_late = False

    @property
    @abstractmethod
    def steps(self) -> int:
        """The number of batches in an epoch. Raises TypeError for an iterable of unknown length."""

    @abstractmethod
    def rows(self, position: Position) -> tuple[RowIds, Array]:
        """A batch's rows, and which of them are not filler."""

    def full_batches(self, position: Position) -> int:
        """How many batches from this one on `joined_rows` can give."""
        return 0

    def joined_rows(self, position: Position, count: int) -> tuple[RowIds, Array]:
        """`rows` of several batches of one size, one after another."""
        raise NotImplementedError

    @abstractmethod
    def after(self, position: Position, count: int = 1) -> Position | None:
        """The batch that comes `count` later. None if that cannot be known yet."""

    @abstractmethod
    def substitute(self, epoch: int, index: int, attempt: int) -> int | None:
        """The sample to try in place of a bad one. None once there is no other."""

    def coming(self, position: Position) -> Iterator[Array]:
        """The samples of the batches that follow, for stores that read ahead."""
        while following := self.after(position):
            yield self.rows(position := following)[0].indices


@dataclass(slots=True)
class MadeBatch:
    """A batch of an epoch."""

    position: Position
    outputs: Sequence[Output]
    samples: Array  # Each row's position in the data set.
    valid: Array  # False for filler, and for the stand-ins of bad samples.
    bad: list[BadSample]
    rows: Rows | None  # With the value of every node, if the maker `keeps_rows`.


class BatchMaker:
    """Makes batches in this process. A subclass may have them made elsewhere, as Ray's does."""

    def __init__(
        self, program: Program, backend: Backend, depth: int, skip: bool, batch_size: int
    ) -> None:
        self.program, self.backend, self.depth = program, backend, depth
        # A cache waits for its misses, or on a GPU for its upload, and then for a copy.
        waves = sum(len(each.waves) + 2 * len(each.caches) for each in program.with_branches)
        # Arrays may wait to be decoded, and on the CPU have a job of their own.
        waves += sum(bool(each.arrays.on_device) for each in program.with_branches)
        # How many to keep in flight, so that `depth` of them are ready.
        self.in_flight = depth + backend.batches_in_progress + waves - 1
        workers = sum(table.workers for table in program.all_tables.values())
        self.in_flight += 2 * workers // batch_size
        for call in (n.action for each in program.with_branches for n in each.nodes):
            if isinstance(call, Call) and call.workers:  # Waiting for them is one more turn.
                self.in_flight += 1 + 2 * call.workers // (1 if call.whole_batches else batch_size)
        # rocAL's getters need a batch's files and all its values. A loop needs only its outputs.
        self.keeps_rows = True
        self._skip, self._reads_ahead = skip, False

    @property
    def can_group(self) -> bool:
        """Whether `make` takes a count. Stores that read ahead do so batch by batch, and video is
        planned clip by clip, so a group of it would only take more memory."""
        alone = self.keeps_rows or self._reads_ahead or self.program.runs_user_code
        alone |= self.program.decodes_video
        return self.backend.on_gpu and not (alone or self.program.branches)

    def make(
        self, sampler: RowSampler, seed: int, position: Position, count: int = 1
    ) -> Work[list[MadeBatch]]:
        """Makes `count` batches from `position` on, as one group."""
        wanted, valid = (
            sampler.joined_rows(position, count) if count > 1 else sampler.rows(position)
        )
        attempts = Counter[int]()

        def replace_bad(ids: RowIds, bad: list[BadSample]) -> RowIds:
            indices = ids.indices.copy()
            for each in bad:
                attempts[each.row] += 1
                first = int(wanted.indices[each.row])
                indices[each.row] = self._stand_in(
                    sampler, position, first, attempts[each.row], each
                )
                valid[each.row] = False
            return ids._replace(indices=indices)

        def coming() -> Iterator[Array]:
            self._reads_ahead = True
            return sampler.coming(position)

        epoch, step, filled = position
        result = yield from evaluate(
            self.program,
            self.backend,
            wanted.from_step(step, count)._replace(valid=valid),
            replace_bad,
            seed=seed,
            epoch=epoch,
            coming=coming,
            batches=count,
        )
        rows, size = result.rows if self.keeps_rows and count == 1 else None, len(valid) // count
        columns = result.batches, result.rows.samples.reshape(count, -1), valid.reshape(count, -1)
        made = [
            MadeBatch(Position(epoch, step + number, filled), outputs, samples, own_valid, [], rows)
            for number, (outputs, samples, own_valid) in enumerate(zip(*columns, strict=True))
        ]
        for each in result.bad:
            made[each.row // size].bad.append(each._replace(row=each.row % size))
        return made

    def hand_out(self, batch: MadeBatch) -> MadeBatch:
        """A subclass's last chance to work on a batch, just before the loop gets it."""
        return batch

    def close(self) -> None:
        self.backend.close()

    def _stand_in(
        self, sampler: RowSampler, position: Position, index: int, attempt: int, bad: BadSample
    ) -> int:
        advice = ("" if bad.advised else ". Replace the file") + ', or pass on_error="skip".'
        if self._skip:
            other = sampler.substitute(position.epoch, index, attempt)
            if other is not None and attempt <= _MAX_SUBSTITUTES:
                return other
            advice = ". No readable sample was found to take its place."
        raise DataError.in_file(bad.path, bad.cause + advice, bad.node)
