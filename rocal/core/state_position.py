"""Resumes an epoch with another batch size or number of ranks.

A stint is a run of steps with one such division. A state lists the epoch's earlier stints, from
which every rank can work out the samples that are left.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from rocal.errors import ArgumentError, GraphError
from rocal.graph.arguments import flag, integer, optional_flag
from rocal.loaders.sampling.epochs import Division
from rocal.loaders.sampling.sampler import IndexSampler, Memory, Stint, resampled

_MAX_STINTS = 10_000


def _present_stint(sampler: IndexSampler) -> Stint:
    """The sampler's own division, with no steps taken."""
    sampling = sampler.sampling
    sizes = sampler.batch_size, sampling.num_shards, sampling.shard_size
    return Stint(0, *sizes, sampling.stick_to_shard, sampling.wants_filler)


def resumed(
    saved: Mapping[str, Any], sampler: IndexSampler, block_size: int, divided_alike: bool
) -> tuple[Memory, int]:
    """The memory and the step with which a sampler gives the rest of the saved epoch."""
    epoch, step, present = saved["epoch"], saved["step"], sampler.division
    listed = saved.get("stints", [])
    if not isinstance(listed, list | tuple) or len(listed) > _MAX_STINTS:
        raise ArgumentError(f"the state's stints are {listed!r:.80}, which is no list of them")
    stints = tuple(map(_parsed, listed))
    memory = Memory(block_size, epoch, stints)
    if not step and not stints:
        return memory, 0
    # Version 1 always evened out the shards with filler.
    filler = saved["version"] == 1 or saved.get("wants_filler", False)
    last = (
        _present_stint(sampler)
        if divided_alike
        else _parsed({**saved, "steps": 0, "wants_filler": filler})
    )
    first = (*stints, last)[0].division(present)
    memory = replace(memory, settled=sampler.lineup.restore(saved.get("settled", {}), epoch, first))
    then = resampled(sampler, present if divided_alike else last.division(present), memory)
    if not then.first_step <= step <= then.steps:
        raise ArgumentError(f"the state's epoch {epoch!r} or step {step!r} is out of range")
    over = step == then.steps
    if not over and any(each.num_shards != present.sampling.num_shards for each in (*stints, last)):
        _check_seeds(saved, sampler, first, (*stints, last))
    if divided_alike:
        return memory, step
    if over:
        memory = replace(memory, stints=())
    elif step > then.first_step:
        memory = replace(memory, stints=(*stints, last._replace(steps=step - then.first_step)))
    if memory.stints and sampler.shards_itself:
        raise _refusal(epoch, "the reader's sampler gives each rank a part of its own")
    now = resampled(sampler, present, memory)
    return memory, now.steps if over else now.first_step


def _parsed(saved: Any) -> Stint:
    if not isinstance(saved, Mapping) or not saved.keys() >= set(Stint._fields):
        raise ArgumentError(f"the state has the stint {saved!r:.80}, which describes none")
    least = {"steps": 0, "batch_size": 1, "num_shards": 1, "shard_size": -1}
    steps, size, shards, limit = (
        integer(f"the state's {key}", saved[key], low, 2**40) for key, low in least.items()
    )
    sticks = optional_flag("the state's stick_to_shard", saved["stick_to_shard"])
    filler = flag("the state's wants_filler", saved["wants_filler"])
    return Stint(steps, size, shards, limit, sticks, filler)


def _check_seeds(
    saved: Mapping[str, Any], sampler: IndexSampler, first: Division, stints: tuple[Stint, ...]
) -> None:
    """Each rank works out what all the others have had, and so needs the seeds that they had.

    A state has only one rank's seed. Unless it says that they shared it, the proof is that a rank
    finds its own seed in another rank's state. Rank 0 may leave that proof to the other ranks.
    """
    if not sampler.lineup.follows_seed(first):
        return
    epoch, sampling, shared = saved["epoch"], sampler.sampling, saved.get("shared_seed")
    own = sampler.division.seed, sampling.order_seed
    if shared is False or own != (saved["seed"], saved.get("order_seed")):
        raise _refusal(
            epoch,
            "the ranks differ in their seeds, which decide the order. Give the reader a "
            "shuffle_seed from the start of a run",
        )
    # If the number of ranks has changed before in this epoch, the seeds were compared then.
    if shared or any(stint.num_shards != first.sampling.num_shards for stint in stints):
        return
    is_own = saved["shard_id"] == sampling.shard_id and first.sampling.num_shards > 1
    if is_own and (sampling.shard_id > 0 or sampling.num_shards == 1):
        other = "rank 0's state on every rank" if sampling.shard_id else "rank 1's state"
        raise _refusal(
            epoch,
            "a rank's own state does not show whether the other ranks had its seed, which decides "
            f"the order. Load {other}, or if they all had one seed, add "
            '"shared_seed": True to the state',
        )


def _refusal(epoch: int, cause: str) -> GraphError:
    return GraphError(
        f"the rest of the state's epoch cannot be divided anew, as {cause}. Or call "
        f"set_epoch({epoch}) in place of load_state_dict() to begin this epoch again"
    )
