"""The arguments that say how a data set is sampled. Every reader takes them, and decoders too."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rocal.errors import ArgumentError, GraphError
from rocal.graph.arguments import flag, integer
from rocal.graph.declare import sharing
from rocal.graph.node import Node, verifying
from rocal.types import LastBatch


def sharding_arguments(
    *,
    shuffle_seed: int | None = None,
    shard_id: int | None = None,
    num_shards: int | None = None,
    last_batch_policy: LastBatch | str | None = None,
    pad_last_batch: bool | None = None,
    shard_size: int | None = None,
) -> None:
    """Declares the sampling arguments that `fn.interleave` takes too, for all of its branches."""


@sharing(sharding_arguments)
def sampling_arguments(
    *,
    random_shuffle: bool | None = None,
    shuffle_block_size: int | None = None,
    stick_to_shard: bool | None = None,
) -> None:
    """Declares the sampling arguments, for `@sharing` to add to an op. See docs/sampling.md."""


_CHECKS: dict[str, Any] = {
    "random_shuffle": flag,
    "shuffle_seed": integer,
    "shuffle_block_size": lambda name, value: integer(name, value, 1),
    "shard_id": lambda name, value: integer(name, value, 0),
    "num_shards": lambda name, value: integer(name, value, 1),
    "last_batch_policy": lambda name, value: LastBatch._parse(value, name),
    "pad_last_batch": flag,
    "stick_to_shard": flag,
    "shard_size": lambda name, value: integer(name, value, -1),
}
SAMPLING_ARGUMENTS = tuple(_CHECKS)
# The branches of `fn.interleave` each have their own of these, and share the rest.
_PER_BRANCH = ("random_shuffle", "shuffle_block_size", "order_seed")


@dataclass(frozen=True)
class Sampling:
    """A pipeline's sampling arguments, gathered from all its nodes."""

    random_shuffle: bool = False
    shuffle_seed: int | None = None
    shuffle_block_size: int | None = None  # As the user gave it. See Memory.block_size.
    shard_id: int = 0
    num_shards: int = 1
    last_batch_policy: LastBatch | None = None
    pad_last_batch: bool | None = None
    stick_to_shard: bool | None = None
    shard_size: int = -1
    order_seed: int | None = None  # A reader's own `seed`. It never decides who gets a sample.

    @property
    def repeats_last(self) -> bool:
        """Whether filler is the shard's last sample, rather than its first ones."""
        return self.pad_last_batch is not False

    @property
    def deals_again(self) -> bool:
        """Whether a shuffle moves samples from shard to shard."""
        return self.num_shards > 1 and not self.stick_to_shard

    @property
    def wants_filler(self) -> bool:
        """Whether the user has asked for every shard to have the same number of rows."""
        full = self.last_batch_policy in (LastBatch.FILL, LastBatch.DROP)
        return full or bool(self.pad_last_batch) or self.shard_size > 0

    def shard_number(self, epoch: int) -> int:
        """The shard that this rank reads in an epoch. With `stick_to_shard=False`, it moves on by
        one in each epoch."""
        moves = epoch if self.stick_to_shard is False else 0
        return (self.shard_id + moves) % self.num_shards


def take_pad_last_batch_repeated(value: object) -> None:
    """For a declaration that has rocAL's other name for `pad_last_batch`."""
    if value is None:
        return
    repeated = flag("pad_last_batch_repeated", value)
    if verifying().sampling.setdefault("pad_last_batch", repeated) != repeated:
        raise ArgumentError("pad_last_batch and pad_last_batch_repeated differ: give one of them")


def take_sampling(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """For a declaration: checks its sampling arguments, and notes them as its node's `sampling`.

    Returns the other arguments.
    """
    given = {name: value for name, value in arguments.items() if name in _CHECKS}
    verifying().sampling = {name: _CHECKS[name](name, value) for name, value in given.items()}
    return {name: value for name, value in arguments.items() if name not in given}


def merge_sampling(
    nodes: Iterable[Node], in_branches: Iterable[Node], rank: tuple[int, int] | None
) -> Sampling:
    """Gathers the sampling arguments of a pipeline's readers and decoders, which must agree.

    The nodes `in_branches` of an `fn.interleave` keep the arguments of their order to themselves.
    In a distributed pipeline, `rank` is the process's number and how many there are.
    """
    shared = {n: {k: v for k, v in n.sampling.items() if k not in _PER_BRANCH} for n in in_branches}
    return _merged(shared | {node: node.sampling for node in nodes}, rank)


def own_order(nodes: Iterable[Node]) -> Sampling:
    """Gathers the arguments that decide the order within one branch of `fn.interleave`."""
    stated = {n: {k: n.sampling[k] for k in _PER_BRANCH if k in n.sampling} for n in nodes}
    return _merged(stated, None)


def _merged(stated: Mapping[Node, Mapping[str, Any]], rank: tuple[int, int] | None) -> Sampling:
    shard = {"shard_id": rank[0], "num_shards": rank[1]} if rank else {}
    values: dict[str, Any] = dict(shard)
    given_by: dict[str, Node] = {}
    for node, own in stated.items():
        # A sequence reader's lone `num_shards` is among its arguments only.
        given = {**node.arguments, **own}
        for name, value in shard.items():
            if given.get(name, value) != value:
                raise GraphError(
                    f"{node} has {name}={given[name]}, but the pipeline is distributed and "
                    f"this process is rank {shard['shard_id']} of {shard['num_shards']}. "
                    "Leave out shard_id and num_shards"
                )
        for name, value in own.items():
            if values.setdefault(name, value) != value:
                raise GraphError(
                    f"{node} has {name}={value}, but {given_by[name]} has {name}={values[name]}"
                )
            given_by.setdefault(name, node)
    if not values.get("random_shuffle"):
        values.pop("order_seed", None)
        if values.get("shuffle_block_size", 1) > 1:
            raise GraphError("shuffle_block_size needs random_shuffle=True").at(
                given_by["shuffle_block_size"]
            )
    sampling = Sampling(**values)
    if sampling.num_shards > 1 and "shard_id" not in values:
        raise GraphError(
            f"{given_by['num_shards']} has num_shards={sampling.num_shards} and no shard_id, so "
            "every process would read the first shard. Give it shard_id=rank as well, or leave "
            "both out and pass distributed=True to the pipeline"
        )
    if sampling.shard_id >= sampling.num_shards:
        raise GraphError(
            f"shard_id must be below num_shards, which is {sampling.num_shards}, not "
            f"{sampling.shard_id}"
        ).at(given_by["shard_id"])
    return sampling


def check_sharded(nodes: Sequence[Node], ranks: int) -> None:
    """Raises if all the ranks of a job would read the same samples.

    This is for a pipeline that does not say whether it is distributed.
    """
    if not any("shard_id" in node.sampling for node in nodes):
        raise GraphError(
            f"this job has {ranks} ranks, and {nodes[0]} would give all of them the same batches. "
            "Pass distributed=True to the pipeline, or shard_id and num_shards to the reader. If "
            "this rank is to read everything, or its data is its own already, pass "
            "distributed=False"
        )
