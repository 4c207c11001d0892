"""The stored form of a pipeline's position. Every version must stay readable."""

import contextlib
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

from rocal.compiler.program import Program
from rocal.core import state_v1
from rocal.core.engine import Engine
from rocal.errors import ArgumentError, DataError, GraphError
from rocal.graph import description
from rocal.graph.arguments import integer
from rocal.graph.node import Node
from rocal.loaders.sampling.sampler import IndexSampler
from rocal.loaders.sampling.shards import Sharding
from rocal.nodes.tensor.parameter import parameters_in

VERSION = 2

# What divides an epoch into steps, and so may change between epochs. Each has its least value.
_DIVISION = {"batch_size": 1, "num_shards": 1, "shard_size": -1}


def state_of(engine: Engine) -> dict[str, Any]:
    engine.follow_length()
    program, sampling = engine.program, asdict(engine.sampler.sampling)
    policy = sampling.pop("last_batch_policy")
    del sampling["shuffle_block_size"]  # The one in use goes in, and a full shuffle has none.
    if engine.sampler.block_size > 1:
        sampling["shuffle_block_size"] = engine.sampler.block_size
    values = {name: each.value for name, each in parameters_in(program.declared).items()}
    return {
        "version": VERSION,
        "epoch": engine.cursor.epoch,
        "step": engine.cursor.resume_step,
        "data": "-".join(table.fingerprint for table in program.tables.values()),
        "graph": {name: dict(arguments) for name, arguments in program.description.items()},
        "outputs": [node.name for node in program.outputs],
        "seed": engine.settings.seed,
        "batch_size": engine.settings.batch_size,
        "last_batch_policy": policy and str(policy),
        **sampling,
        "pad_last_batch": engine.sampler.sampling.repeats_last,
        **({"parameters": values} if values else {}),
    }


def load(saved: Any, engine: Engine) -> None:
    """Changes nothing unless the whole state suits the pipeline."""
    saved, current = _plain(saved), state_of(engine)
    _check(saved, current, engine.program)
    epoch, step = saved["epoch"], saved["step"]
    whole = type(epoch) is type(step) is int and 0 <= epoch < 2**32 and step >= 0
    if whole and step:
        step = _step_now(saved, current, engine)
    engine.tell_sampler()
    if not (whole and engine.sampler.check_resumable(epoch, step)):
        raise ArgumentError(f"the state's epoch {epoch!r} or step {step!r} is out of range")
    block_size = _block_size(saved, step, engine)
    parameters = parameters_in(engine.program.declared)
    values = {each: each.checked(saved["parameters"][key]) for key, each in parameters.items()}
    for parameter, value in values.items():
        parameter.update(value)
    engine.set_block_size(block_size)
    engine.seek(epoch, step)


def _block_size(saved: Mapping[str, Any], step: int, engine: Engine) -> int:
    """The state's order goes on. Only between epochs can the user ask for another."""
    then = integer("the state's shuffle_block_size", saved.get("shuffle_block_size", 1), 1)
    given = engine.sampler.sampling.shuffle_block_size
    if given not in (None, then) and step and engine.sampler.has(step):
        raise GraphError(
            f"the state was saved with shuffle_block_size={then}, and the pipeline has {given}. "
            "That may change only between epochs"
        )
    return given or then


def _plain(value: Any) -> Any:
    """Checkpoint libraries may give numbers and text back as NumPy's or a framework's."""
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    return value.tolist() if hasattr(value, "tolist") else value


def _step_now(saved: Mapping[str, Any], current: Mapping[str, Any], engine: Engine) -> int:
    """The saved step, or if epochs are now divided otherwise and it ended one, their last."""
    if not (changed := [key for key in _DIVISION if not _agree(key, saved, current)]):
        return int(saved["step"])
    with contextlib.suppress(ArgumentError, GraphError):  # No pipeline can have saved such values.
        size, shards, limit = (integer(key, saved[key], least) for key, least in _DIVISION.items())
        if isinstance(sampler := engine.sampler, IndexSampler):
            then = replace(sampler.sampling, num_shards=shards, shard_size=limit)
            if saved["step"] == -(-Sharding(sampler.samples, then, size).length // size):
                return sampler.steps
    key = changed[0]
    raise GraphError(
        f"the state was saved with {key}={saved[key]}, and the pipeline has {current[key]}. That "
        "may change only between epochs: load a state from an epoch's end, or call "
        f"set_epoch({saved['epoch']}) in place of load_state_dict() to begin this epoch again"
    )


def _check(saved: object, current: Mapping[str, Any], program: Program) -> None:
    if not isinstance(saved, Mapping) or "version" not in saved:
        raise ArgumentError("this is not a state from Pipeline.state_dict()")
    if saved["version"] not in (1, VERSION):
        raise ArgumentError(
            f"the state has version {saved['version']!r}, and this rocal reads 1 and {VERSION}"
        )
    saved = {"order_seed": None, **saved}  # Version 1 has none.
    if missing := [key for key in current if key not in (*saved, "outputs", "shuffle_block_size")]:
        raise ArgumentError(f"the state lacks {', '.join(missing)}")
    advice = ". CHANGELOG.md has the upgrade steps" if saved["version"] == 1 else ""
    if saved["data"] != current["data"]:
        raise DataError(
            f"the state was saved with another data set than {_other_reader(saved, program)} "
            f"has: its files or labels differ{advice}"
        )
    if difference := _graph_difference(saved, current, program):
        raise GraphError(f"the state was saved with another graph: {difference}{advice}")
    free = {"version", "data", "graph", "outputs", "epoch", "step", "shard_id", "parameters"}
    free.add("shuffle_block_size")
    for key in sorted(current.keys() - free - _DIVISION.keys()):
        if not _agree(key, saved, current):
            raise GraphError(
                f"the state was saved with {key}={saved[key]}, and the pipeline has {current[key]}"
            )
    if "parameters" in current and not (
        isinstance(values := saved["parameters"], Mapping)
        and values.keys() == current["parameters"].keys()
    ):
        raise ArgumentError(f"the state's parameters {values!r} are not the pipeline's")


def _other_reader(saved: Mapping[str, Any], program: Program) -> Node:
    pairs = zip(program.tables.items(), str(saved["data"]).split("-"), strict=False)
    changed = (node for (node, table), then in pairs if table.fingerprint != then)
    return next(changed, program.reader)


def _graph_difference(
    saved: Mapping[str, Any], current: Mapping[str, Any], program: Program
) -> str | None:
    graph, outputs = saved["graph"], saved.get("outputs")
    if saved["version"] == 1:
        return state_v1.difference(graph, program.declared, program.outputs)
    if not (isinstance(graph, Mapping) and all(isinstance(n, Mapping) for n in graph.values())):
        raise ArgumentError(f"the state's graph is {graph!r}, which describes none")
    if found := description.difference(graph, program.declared):
        return found
    same = isinstance(outputs, list | tuple) and list(outputs) == current["outputs"]
    return None if same else f"its outputs were {outputs}, and are now {current['outputs']}"


def _agree(key: str, saved: Mapping[str, Any], current: Mapping[str, Any]) -> bool:
    """Whether a setting gives the same samples in each step, however it was written."""
    both = saved[key], current[key]
    if both[0] == both[1]:
        return True
    match key:
        case "seed" | "order_seed":  # Ranks keep in step, so one rank's state serves the others.
            return bool(saved["shard_id"] != current["shard_id"])
        case "last_batch_policy":  # The default is one of these, by how the batches are taken.
            return None in both and ("partial" in both or "fill" in both)
        case "stick_to_shard":
            fixed = not current["random_shuffle"] and False not in both
            return fixed or current["num_shards"] == 1
        case "shard_size":
            return all(size in (-1, 0) for size in both)
    return False
