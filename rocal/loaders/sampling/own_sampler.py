"""A sampler of the user's own, such as one of torch's: any iterable of indices, or of batches."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sized
from dataclasses import replace
from typing import Any

import numpy as np

from rocal._dtypes import Array
from rocal.errors import ArgumentError, DataError, GraphError
from rocal.graph.ragged import bounds
from rocal.graph.rows import RowIds
from rocal.loaders.sampling.epochs import BatchEpoch, Batches, Division, Epoch
from rocal.loaders.sampling.lineup import Settled
from rocal.loaders.sampling.selection import GivenSampler, Selection
from rocal.loaders.sampling.strategy import SamplerLineup, digest
from rocal.runtime.seeding import seeded_for_now

# A sampler without a length is taken to be endless once it has passed both of these.
_MAX_ROWS, _MAX_ROWS_A_SAMPLE = 2**22, 16


class OwnLineup(SamplerLineup):
    """Goes through the user's sampler once for each epoch, when that epoch begins.

    The global random generators are seeded meanwhile, so that every rank and a resumed run get the
    same indices.
    """

    settles_late = True

    def __init__(self, selection: Selection, given: GivenSampler) -> None:
        super().__init__(selection)
        self._given, self._sampler, self.makes_batches = given, given.sampler, given.batched
        self._argument = "batch_sampler" if given.batched else "sampler"
        iterable = isinstance(self._sampler, Iterable) or hasattr(self._sampler, "__getitem__")
        if not iterable or isinstance(self._sampler, str | type):
            items = "lists of indices" if given.batched else "indices"
            raise ArgumentError(
                f"{self._argument} must be one of rocal.samplers, or an iterable of {items}, not "
                f"{self._sampler!r}"
            )
        self.description = f"a {self._argument} of your own"
        # torch's BatchSampler has the one that shuffles inside it.
        self._parts: list[Any] = [self._sampler, getattr(self._sampler, "sampler", None)]
        self.shards_itself = any(getattr(each, "num_replicas", 1) > 1 for each in self._parts)

    def epoch(self, number: int, division: Division, settled: Settled) -> Epoch:
        if self.name not in settled:
            settled[self.name] = self._draw_epoch(number, division)
        return self._divided(number, division, settled[self.name])

    def expected(self, number: int, division: Division, settled: Settled) -> Epoch:
        if self.name in settled or not (length := self._stated_length()):
            return self.epoch(number, division, settled)
        unknown = RowIds(np.broadcast_to(0, length))
        return self._divided(number, division, Batches(unknown, np.arange(length + 1)))

    def save(self, settled: Settled) -> dict[str, dict[str, Any]]:
        if self.name not in settled or self.shards_itself:  # One rank's state serves the others.
            return {}
        return {self.name: {"order": self._digest(settled[self.name])}}

    def restore(self, saved: Mapping[str, Any], number: int, division: Division) -> Settled:
        wanted, listed = saved.get(self.name, {}).get("order"), self._given.latest
        if listed is None or self._digest(listed) != wanted:
            listed = self._draw_epoch(number, division)
        if wanted not in (None, self._digest(listed)):
            raise GraphError(
                f"its {self._argument} gives epoch {number} another order than when the state was "
                f"saved. Set it up as it was then, or call set_epoch({number}) in place of "
                "load_state_dict() to begin this epoch again"
            ).at(self.selection.reader)
        return {self.name: listed}

    def _divided(self, number: int, division: Division, listed: Batches) -> Epoch:
        rows = listed.rows
        if not self.makes_batches:
            return self.dealt(number, division, len(rows.indices), lambda: rows)
        if (longest := np.diff(listed.bounds).max()) > division.batch_size:
            raise GraphError(
                f"its batch_sampler gave a batch of {longest}, and batch_size is "
                f"{division.batch_size}. Make batch_size that of the largest batch"
            ).at(self.selection.reader)
        return BatchEpoch(number, listed, division, lambda index: rows.indices)

    def _digest(self, listed: Batches) -> str:
        return digest(np.r_[listed.rows.indices, listed.bounds if self.makes_batches else 0])

    def _stated_length(self) -> int | None:
        """The sampler's length, or None. torch's base classes have a `__len__` that raises."""
        with contextlib.suppress(TypeError, NotImplementedError):
            return len(self._sampler)
        return None

    def _draw_epoch(self, number: int, division: Division) -> Batches:
        """Gets an epoch's indices from the sampler, and checks them."""
        given = self._given
        takes_epoch = any(hasattr(each, "set_epoch") for each in self._parts)
        is_fixed = isinstance(self._sampler, list | tuple | range | np.ndarray)
        if not (takes_epoch or is_fixed):
            # It may have a generator of its own, which each earlier epoch would have moved on.
            for earlier in range(given.passes, number):
                self._iterate(earlier, division)
        items = self._iterate(number, division)
        given.passes = number + 1
        try:
            given.latest = self._checked(items, number)
        except ArgumentError as error:
            raise GraphError(f"its {self._argument} {error}").at(self.selection.reader) from None
        return given.latest

    def _iterate(self, number: int, division: Division) -> Any:
        """Goes through the sampler once, and returns its items. Raises if it seems endless."""
        if isinstance(self._sampler, np.ndarray):
            return self._sampler
        sampling = division.sampling
        most = max(_MAX_ROWS, _MAX_ROWS_A_SAMPLE * len(self.selection), self._stated_length() or 0)
        if self.makes_batches and not self._stated_length():
            most //= division.batch_size
        wanted = sampling.shard_size * sampling.num_shards if sampling.shard_size > 0 else None
        # Ranks that each have their own part need not agree, and so keep their own seeds.
        if self.shards_itself:
            division = division._replace(sampling=replace(sampling, num_shards=1))
        with seeded_for_now(division.key(self.name, number)):
            for part in self._parts:
                if hasattr(part, "set_epoch"):
                    part.set_epoch(number)
            items = list(_copies(itertools.islice(self._sampler, wanted or most + 1)))
        if not wanted and len(items) > most:
            raise GraphError(
                f"its {self._argument} seems to have no end. Give it a __len__ and an end, or give "
                "a sampler's reader shard_size, the rows that each rank takes in an epoch"
            ).at(self.selection.reader)
        return items

    def _checked(self, items: Any, number: int) -> Batches:
        if not len(items):
            problem = f"its {self._argument} gave nothing in epoch {number}"
            if isinstance(self._sampler, Iterator):
                problem += ". A generator is used up by one epoch"
            raise DataError(problem).at(self.selection.reader)
        if _is_batch(items[0]) != self.makes_batches:
            other = "sampler" if self.makes_batches else "batch_sampler"
            raise ArgumentError(f"gave {items[0]!r:.60}: pass it as {other}")
        try:
            batches = [batch for batch in items if len(batch)] if self.makes_batches else [items]
            places: Array = np.array([*itertools.chain(*batches)] if self.makes_batches else items)
        except (TypeError, ValueError):
            raise ArgumentError("gave a mixture of indices and lists of indices") from None
        if places.ndim != 1 or places.dtype.kind not in "iu":
            raise ArgumentError(f"must give whole numbers, not {places.dtype}")
        if len(outside := places[(places < 0) | (places >= len(self.selection))]):
            kept = "" if self.selection.kept is None else ". It counts among those that are kept"
            raise ArgumentError(
                f"gave {outside[0]}, and there are {len(self.selection)} samples{kept}"
            )
        counts = np.array([len(batch) for batch in batches])
        return Batches(self.rows_at(places.astype(np.int64)), bounds(counts))


def _copies(items: Iterable[Any]) -> Iterator[Any]:
    """Copies the items as plain numbers and lists, since a sampler may reuse a list for its next
    batch."""
    for item in items:
        if type(item) is int:
            yield item
        elif hasattr(item, "tolist"):
            yield item.tolist()
        else:
            yield [*_copies(item)] if isinstance(item, list | tuple | range) else item


def _is_batch(item: object) -> bool:
    return isinstance(item, Sized) and not isinstance(item, str)
