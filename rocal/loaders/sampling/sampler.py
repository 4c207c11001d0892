"""Which samples make up each batch. It keeps no state: a batch is a function of its position."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from rocal import _native
from rocal._dtypes import Array
from rocal.errors import GraphError
from rocal.graph.actions import Dataset, Decode, Load, Source
from rocal.graph.arguments import flag, integer
from rocal.graph.node import Node
from rocal.graph.rows import random_key
from rocal.types import LastBatch


@dataclass(frozen=True)
class Sampling:
    random_shuffle: bool = False
    shuffle_seed: int | None = None
    shard_id: int = 0
    num_shards: int = 1
    last_batch_policy: LastBatch | None = None
    pad_last_batch: bool | None = None
    stick_to_shard: bool | None = None
    shard_size: int = -1
    order_seed: int | None = None  # A reader's own `seed`, which never decides the deal.

    @property
    def repeats_last(self) -> bool:
        """Whether filler is the shard's last sample, rather than its first ones."""
        return self.pad_last_batch is not False

    @property
    def wants_filler(self) -> bool:
        """Whether the user has asked for every shard to have the same number of rows."""
        full = self.last_batch_policy in (LastBatch.FILL, LastBatch.DROP)
        return full or bool(self.pad_last_batch) or self.shard_size > 0


_CHECKS: dict[str, Any] = {
    "random_shuffle": flag,
    "shuffle_seed": integer,
    "shard_id": lambda name, value: integer(name, value, 0),
    "num_shards": lambda name, value: integer(name, value, 1),
    "last_batch_policy": lambda name, value: LastBatch._parse(value, name),
    "pad_last_batch": flag,
    "stick_to_shard": flag,
    "shard_size": lambda name, value: integer(name, value, -1),
}
SAMPLING_ARGUMENTS = tuple(_CHECKS)


def given_sampling(arguments: dict[str, Any]) -> dict[str, Any]:
    """The sampler's arguments among an op's, checked. Those that are None were not given."""
    return {
        name: check(name, arguments[name])
        for name, check in _CHECKS.items()
        if arguments.get(name) is not None
    }


def given_sequence_sampling(arguments: dict[str, Any]) -> dict[str, Any]:
    """rocAL's sequence readers have `num_shards` and no `shard_id`, and give every process all."""
    given = given_sampling(arguments)
    if "shard_id" not in given:
        given.pop("num_shards", None)
    return given


def merge_sampling(nodes: Iterable[Node], rank: tuple[int, int] | None) -> Sampling:
    """Readers and decoders may each give any of the arguments, if they agree.

    In a distributed pipeline, `rank` is the process's number and how many there are.
    """
    shard = {"shard_id": rank[0], "num_shards": rank[1]} if rank else {}
    values: dict[str, Any] = dict(shard)
    givers: dict[str, Node] = {}
    for node in nodes:
        if isinstance(node.action, Dataset | Decode | Load):
            # A sequence reader's lone `num_shards` is among its arguments only.
            given = {**node.arguments, **node.action.sampling}
            for name, value in shard.items():
                if given.get(name, value) != value:
                    raise GraphError(
                        f"{node} has {name}={given[name]}, but the pipeline is distributed and "
                        f"this process is rank {shard['shard_id']} of {shard['num_shards']}. "
                        "Leave out shard_id and num_shards"
                    )
            for name, value in node.action.sampling.items():
                if values.setdefault(name, value) != value:
                    raise GraphError(
                        f"{node} has {name}={value}, but {givers[name]} has {name}={values[name]}"
                    )
                givers.setdefault(name, node)
    if not values.get("random_shuffle"):
        values.pop("order_seed", None)
    sampling = Sampling(**values)
    if sampling.num_shards > 1 and "shard_id" not in values:
        raise GraphError(
            f"{givers['num_shards']} has num_shards={sampling.num_shards} and no shard_id, so "
            "every process would read the first shard. Give it shard_id=rank as well, or leave "
            "both out and pass distributed=True to the pipeline"
        )
    if sampling.shard_id >= sampling.num_shards:
        raise GraphError(
            f"{givers['shard_id']}: shard_id must be below num_shards, which is "
            f"{sampling.num_shards}, not {sampling.shard_id}"
        )
    return sampling


def check_sharded(nodes: Sequence[Node], ranks: int) -> None:
    """For a pipeline that does not say whether it is distributed, in a job of so many ranks."""
    for node in nodes:
        action = node.action
        if isinstance(action, Dataset | Decode | Load) and "shard_id" in action.sampling:
            return
        if isinstance(action, Dataset) and action.shards_itself:
            return
    raise GraphError(
        f"this job has {ranks} ranks, and {nodes[0]} would give all of them the same batches. Pass "
        "distributed=True to the pipeline, or shard_id and num_shards to the reader. If this rank "
        "is to read everything, or its data is its own already, pass distributed=False"
    )


def groups_of(sources: Iterable[Source]) -> Array | None:
    """A source may have `groups`: a number for each sample, which its batch should share."""
    offered = (getattr(source, "groups", None) for source in sources)
    return next((groups for groups in offered if groups is not None), None)


def _grouped_order(groups: Array, batch_size: int) -> Array:
    """Deals places out to a batch for each group. Each comes when it is full, the rest last."""
    members = [np.flatnonzero(groups == group) for group in np.unique(groups)]
    full = [own[: len(own) - len(own) % batch_size].reshape(-1, batch_size) for own in members]
    rest = [own[batches.size :] for own, batches in zip(members, full, strict=True)]
    batches = np.concatenate(full)
    return np.concatenate([batches[batches[:, -1].argsort()].reshape(-1), *rest])


class _Shard(NamedTuple):
    number: int
    start: int
    size: int


class ShardSampler:
    def __init__(
        self, size: int, batch_size: int, seed: int, sampling: Sampling, groups: Array | None = None
    ) -> None:
        self.sampling = sampling
        self._groups = groups
        # Prefetching runs on into the next epoch.
        self._grouped = lru_cache(maxsize=2)(self._group)
        self.size = size
        self._batch_size = batch_size
        seeds = (sampling.order_seed, sampling.shuffle_seed, seed)
        self._order_seed = next(each for each in seeds if each is not None)
        # Every shard counts as long as the longest, so that all ranks take the same steps.
        longest = -(-size // sampling.num_shards)
        self.length = sampling.shard_size if sampling.shard_size > 0 else longest
        if sampling.last_batch_policy == LastBatch.DROP:
            if self.length < batch_size:
                raise GraphError(
                    f'last_batch_policy="drop" leaves no batch: a shard has {self.length} samples '
                    f"and batch_size is {batch_size}"
                )
            self.length -= self.length % batch_size
        self.steps = -(-self.length // batch_size)
        shortest = size // sampling.num_shards
        # Whether some rank's last batch, unless it is filled, has fewer rows than the others'.
        self.uneven = not sampling.wants_filler and shortest < longest
        # Whether some rank has fewer samples than steps, and gets filler that nobody asked for.
        self.forces_filler = self.uneven and shortest < self.steps

    @property
    def ends_short(self) -> bool:
        """Whether filling makes a difference to some rank's batches."""
        return self.uneven or bool(self.length % self._batch_size)

    def rows(self, epoch: int, step: int, filled: bool) -> tuple[Array, Array]:
        """A batch's data set indices, and which of its rows are not filler."""
        start, end = step * self._batch_size, (step + 1) * self._batch_size
        real = min(self._shard(epoch).size, self.length)
        if not filled and self.uneven and real >= self.steps:
            # A last batch that would be empty takes a row from the one before.
            start, end = (
                min(start, real - 1),
                real if step == self.steps - 1 else min(end, real - 1),
            )
        places = np.arange(start, end if filled else min(end, self.length))
        valid = places < real
        real = max(real, 1)  # An empty shard borrows its neighbour's first sample as filler.
        if end > real:
            last = real - 1
            places = np.minimum(places, last) if self.sampling.repeats_last else places % real
        if self._groups is None:
            return self._indices(epoch, places), valid
        return self._grouped(epoch, real)[places], valid

    def _shard(self, epoch: int) -> _Shard:
        number, shards = self.sampling.shard_id, self.sampling.num_shards
        if self.sampling.stick_to_shard is False:
            number = (number + epoch) % shards
        start = number * self.size // shards
        return _Shard(number, start, (number + 1) * self.size // shards - start)

    def _indices(self, epoch: int, places: Array) -> Array:
        """The samples at some places of the shard's order."""
        sampling, shard = self.sampling, self._shard(epoch)
        if not sampling.random_shuffle:
            return shard.start + places
        order = random_key("order", self._order_seed, epoch, shard.number)
        indices = shard.start + _native.permute(order, max(shard.size, 1), places)
        if sampling.num_shards > 1 and not sampling.stick_to_shard:
            # Ranks may each have their own `seed`, so it must play no part in who gets a sample.
            deal = random_key("shards", sampling.shuffle_seed or 0, epoch)
            indices = _native.permute(deal, self.size, indices)
        return indices

    def _group(self, epoch: int, count: int) -> Array:
        """The same samples as without groups, in another order."""
        assert self._groups is not None
        indices = self._indices(epoch, np.arange(count))
        return indices[_grouped_order(self._groups[indices], self._batch_size)]

    def substitute(self, epoch: int, index: int, attempt: int) -> int:
        """The sample to try in place of a bad one. `size` attempts go through them all."""
        place = np.array([attempt % self.size])
        return int(_native.permute(random_key("substitute", epoch, index), self.size, place)[0])
