"""Batches from an iterable, whose length is known only at its end.

A sample's index is its position in the iterable. Shards take turns: each *round* of `num_shards`
samples gives every shard one row, unless the iterable ends before that shard's turn.
"""

import os
from collections.abc import Iterator, Sized
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rocal._dtypes import Array
from rocal.errors import DataError, GraphError, RocalError
from rocal.graph.rows import RowIds
from rocal.loaders.formats.external.feed import Failure, Feed
from rocal.loaders.formats.external.samples import BadValue, Sample
from rocal.loaders.formats.external.table import PythonTable
from rocal.loaders.sampling.arguments import Sampling
from rocal.loaders.sampling.epochs import without_filler
from rocal.loaders.sampling.sampler import Sampler, StreamTable
from rocal.runtime.batches import Position
from rocal.types import LastBatch

_REPLAYABLE = "a generator function, or an object that can be iterated again"
_END, _NOTHING = object(), object()


class Stream(PythonTable, StreamTable):
    """The samples of an iterable. They cannot be taken by index, so its sampler holds them."""

    _sampler: "StreamSampler | None" = None

    def __init__(self, feed: Feed, node: str) -> None:
        super().__init__(feed)
        self._node = node

    def __len__(self) -> int:
        raise GraphError(
            f"{self._node} reads an iterable, which can be neither read in step with another "
            "reader nor scanned for the size of its images. Resize them, or use a map-style source"
        )

    def sampler(self, sampling: Sampling, batch_size: int) -> "StreamSampler":
        if sampling.random_shuffle:
            raise GraphError(
                f"{self._node}: random_shuffle needs samples that can be taken by index. Shuffle "
                "inside the iterable, or use a data set with __getitem__ and __len__"
            )
        self._sampler = self._sampler or StreamSampler(self.feed, self._node, batch_size, sampling)
        return self._sampler

    def _samples(self, indices: list[int]) -> list[Sample | BadValue]:
        assert self._sampler
        return [self._sampler.sample(index) for index in indices]


@dataclass
class _Pass:
    """One run through the iterable, as far as it has got."""

    values: Iterator[Any]
    shard: int
    process: int = field(default_factory=os.getpid)
    count: int = 0  # Of the samples that it has given.
    arrived: Any = _NOTHING  # The next one, from when it is given until it has been put away.
    ended: bool = False
    failure: BadValue | None = None
    # The shard's samples, from just before the batch that is next to be handed out.
    held: dict[int, Sample | BadValue] = field(default_factory=dict)
    # Its first batch and the very first sample, for filler and stand-ins.
    spare: dict[int, Sample | BadValue] = field(default_factory=dict)


class StreamSampler(Sampler):
    """Cuts an iterable into batches.

    It keeps each sample until its batch is handed out, so none is lost.

    It never looks into the next epoch, since the user may prepare the iterable between epochs.
    """

    def __init__(self, feed: Feed, node: str, batch_size: int, sampling: Sampling) -> None:
        super().__init__(sampling, batch_size)
        self._feed, self._node = feed, node
        self._shards = sampling.num_shards
        self._pass: _Pass | None = None
        self._epoch = self._step = 0  # Of the next batch to be handed out.
        self._origin = 0  # The epoch's first round. A one-shot iterator goes on where it was left.

    @property
    def steps(self) -> int:
        if self.sampling.shard_size <= 0 and not isinstance(self._feed.samples, Sized):
            raise TypeError(f"{self._node} reads an iterable of unknown length")
        return super().steps

    @property
    def length(self) -> int:
        """The rows in the epoch, as far as that is known."""
        if self.sampling.shard_size > 0:
            length = self.sampling.shard_size
        elif self._pass and self._pass.ended:
            length = self._rounds(self._pass.count)
        elif isinstance(self._feed.samples, Sized):
            length = self._rounds(len(self._feed.samples))
        else:
            raise TypeError(f"{self._node} reads an iterable of unknown length")
        drops = self.sampling.last_batch_policy == LastBatch.DROP
        return length - length % self.batch_size if drops else length

    @property
    def uneven(self) -> bool:
        """Whether shards may have different numbers of samples.

        They may, while the length is unknown.
        """
        return self._shards > 1 and not self.sampling.wants_filler

    @property
    def forces_filler(self) -> bool:
        """Whether a shard has too few samples for its steps.

        That is known only at the iterable's end.
        """
        current = self._pass
        if not (self.uneven and current and current.ended and not current.failure):
            return False
        return current.count // self._shards - self._origin < super().steps

    def check_resumable(self, epoch: int, step: int) -> bool:
        if self._feed.one_shot and step and (epoch, step) != (self._epoch, self._step):
            raise RocalError(
                f"{self._node} reads a one-shot iterator, which cannot be replayed up to the saved "
                f"position. Give it {_REPLAYABLE}"
            )
        return True

    def move_to(self, epoch: int, step: int) -> None:
        """Says which batch is the next to be handed out."""
        if epoch != self._epoch or step < self._step:
            if self._feed.one_shot:
                self._origin = self._next_round()
            else:
                self._pass = None
        self._epoch, self._step = epoch, step
        if current := self._pass:
            # Filler may repeat the row before the batch, or the iterable's last sample.
            first = min((self._next_round() - 1) * self._shards, current.count - self._shards)
            current.held = {i: sample for i, sample in current.held.items() if i >= first}

    def has(self, step: int) -> bool:
        """Whether the present epoch has such a batch. This takes its samples, if it must."""
        if not step:  # Its rows raise if there are none.
            return True
        start = step * self.batch_size
        current = self._read_rows(start + self.batch_size)
        if current.failure and self._rounds(current.count + 1) > start:
            return self.sampling.shard_size <= 0 or start < self.length  # That batch raises.
        if not current.ended and self.sampling.shard_size <= 0:
            return True
        if start - self.batch_size >= max(self.length, 1) and not current.failure:
            raise DataError(f"{self._node}: the iterable ends before the saved position")
        return start < self.length and not current.failure and self._rounds(current.count) > 0

    def rows(self, position: Position) -> tuple[RowIds, Array]:
        epoch, step, filled = position
        start, end = step * self.batch_size, (step + 1) * self.batch_size
        current = self._read_rows(end)
        if (failure := current.failure) and self._rounds(current.count + 1) <= self._limited(end):
            raise DataError(
                f"{self._node} cannot read sample {current.count}: {failure}. The iterator cannot "
                "go on after that"
            ) from failure.__cause__
        if current.ended and self._rounds(current.count) <= 0:
            why = "is used up" if self._feed.one_shot else f"gave no samples in epoch {epoch}"
            raise DataError(f"{self._node}: the iterator {why}. Give it {_REPLAYABLE}")
        length = self.length if current.ended or self.sampling.shard_size > 0 else end
        if not length:
            raise GraphError(f'{self._node}: last_batch_policy="drop" leaves no batch')
        if not filled and self.uneven:
            start, end = self._without_filler(start, end)
        places = np.arange(start, end if filled else min(end, length))
        indices = (self._origin + places) * self._shards + current.shard
        valid = (places < length) & (indices < current.count)
        if not valid.all():
            first = [i for i in current.spare if i % self._shards == current.shard] or [0]
            if self.sampling.repeats_last:
                indices[~valid] = max(current.held, default=first[-1])
            else:
                past_end = places[~valid] - min(self._own_rows(current), length)
                indices[~valid] = np.take(first, past_end, mode="wrap")
        return RowIds(indices), valid

    def after(self, position: Position, count: int = 1) -> Position | None:
        step = position.step + count
        return position._replace(step=step) if self.has(step) else None

    def substitute(self, epoch: int, index: int, attempt: int) -> int:
        """A stand-in for a bad sample: one of its batch, or else one of the first samples."""
        place = max(index // self._shards - self._origin, 0)
        start = place - place % self.batch_size
        current = self._read_rows(start + self.batch_size)
        places = start + (place + np.arange(1, self.batch_size)) % self.batch_size
        mates = (self._origin + places) * self._shards + current.shard
        choices = [*(i for i in mates.tolist() if i in current.held), *current.spare]
        return choices[(attempt - 1) % len(choices)]

    def sample(self, index: int) -> Sample | BadValue:
        current = self._read_rows(index // self._shards - self._origin + 1)
        return current.held[index] if index in current.held else current.spare[index]

    def _without_filler(self, start: int, end: int) -> tuple[int, int]:
        """A batch's places, if the shard has a sample for every step."""
        current = self._read_rows(end + 1)
        real = self._own_rows(current)
        if not current.ended or current.failure or real < super().steps:
            return start, end
        return without_filler(start, end, real, self.length)

    def _own_rows(self, current: _Pass) -> int:
        """How many samples the shard has had in this epoch."""
        return -((current.shard - current.count) // self._shards) - self._origin

    def _rounds(self, count: int) -> int:
        """How many of this epoch's rounds the iterable's first `count` samples have begun."""
        return -(-count // self._shards) - self._origin

    def _limited(self, rows: int) -> int:
        return min(rows, self.sampling.shard_size) if self.sampling.shard_size > 0 else rows

    def _next_round(self) -> int:
        """The round in which the batch that is next to be handed out starts."""
        return self._origin + self._limited(self._step * self.batch_size)

    def _read_rows(self, rows: int) -> _Pass:
        """Reads until the shard has this many rows of the epoch.

        It starts a pass if there is none.
        """
        current = self._pass
        if not current or (current.process != os.getpid() and not self._feed.one_shot):
            shard = self.sampling.shard_number(self._epoch)
            current = self._pass = _Pass(self._feed.open(self._epoch), shard)
        self._read(current, (self._origin + self._limited(rows)) * self._shards)
        return current

    def _pull(self, current: _Pass) -> None:
        """Sets `current.arrived`. Nothing here is a call, so only the user's code can raise."""
        try:
            for value in current.values:
                current.arrived = value
                return
            current.arrived = _END
        except BaseException as error:
            # That has ended a generator. Unless the iterable is at fault, a new pass can go on.
            current.ended = True
            self._pass = current if self._feed.one_shot else None
            current.failure = Failure(f"it was ended by {error!r}")
            if not isinstance(error, Exception):
                raise
            current.arrived, self._pass = Failure.raised(error, "the source"), current

    def _read(self, current: _Pass, count: int) -> None:
        """Reads until the pass has given `count` samples, and keeps those of this shard."""
        shards, spares = self._shards, self.batch_size * self._shards
        wanted = (self._next_round() - 1) * shards
        while current.count < count and not current.ended:
            if current.arrived is _NOTHING:
                self._pull(current)
            index, value = current.count, current.arrived
            if value is _END or isinstance(value, Failure):
                current.ended, current.failure = True, value if isinstance(value, Failure) else None
                return
            own = index % shards == current.shard
            if not index or (own and index < spares):
                value = current.spare[index] = self._feed.take(value)
            if own and index >= wanted:
                current.held[index] = self._feed.take(value)
            elif own and self.sampling.shard_size > 0:  # It may turn out to be the filler.
                current.held = {index: self._feed.take(value)}
            current.count, current.arrived = index + 1, _NOTHING
