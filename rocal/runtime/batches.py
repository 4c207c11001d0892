"""Makes one batch of an epoch: the sampler picks its rows, and the program is evaluated on them."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from rocal._dtypes import Array
from rocal.backends.base import Backend
from rocal.backends.waiting import Work
from rocal.compiler.program import Program
from rocal.errors import DataError
from rocal.graph.rows import RowIds
from rocal.runtime.evaluate import BadSample, Result, evaluate

_MOST_SUBSTITUTES = 1000  # For one row.


class Position(NamedTuple):
    """Which batch is meant."""

    epoch: int
    step: int
    filled: bool  # Whether a short last batch is filled up.


class RowSampler(ABC):
    """What the runtime needs of a sampler. See loaders/sampling for the rest."""

    @property
    @abstractmethod
    def steps(self) -> int:
        """The batches in an epoch. TypeError if only its end will tell."""

    @abstractmethod
    def rows(self, position: Position) -> tuple[RowIds, Array]:
        """A batch's rows, and which of them are not filler."""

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
class MadeBatch(Result):
    """A result that belongs to an epoch."""

    valid: Array  # False for filler, and for the stand-ins of bad samples.


class BatchMaker:
    """Makes batches in this process. A subclass may have them made elsewhere, as Ray's does."""

    def __init__(self, program: Program, backend: Backend, depth: int, skip: bool) -> None:
        self.program, self.backend = program, backend
        # How many to keep in flight, so that `depth` of them are ready.
        self.in_flight = depth + backend.batches_in_progress + len(program.waves) - 1
        self._skip = skip

    def make(self, sampler: RowSampler, seed: int, position: Position) -> Work[MadeBatch]:
        wanted, valid = sampler.rows(position)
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

        coming, epoch = partial(sampler.coming, position), position.epoch
        result = yield from evaluate(
            self.program, self.backend, wanted, replace_bad, seed=seed, epoch=epoch, coming=coming
        )
        return MadeBatch(result.outputs, result.rows, result.bad, valid)

    def hand_out(self, batch: MadeBatch) -> MadeBatch:
        """The last step, for a batch whose turn has come."""
        return batch

    def close(self) -> None:
        self.backend.close()

    def _stand_in(
        self, sampler: RowSampler, position: Position, index: int, attempt: int, bad: BadSample
    ) -> int:
        advice = ("" if bad.advised else ". Replace the file") + ', or pass on_error="skip".'
        if self._skip:
            other = sampler.substitute(position.epoch, index, attempt)
            if other is not None and attempt <= _MOST_SUBSTITUTES:
                return other
            advice = ". No readable sample was found to take its place."
        raise DataError.in_file(bad.path, bad.cause + advice, bad.node)
