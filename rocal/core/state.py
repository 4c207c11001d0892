"""The stored form of a pipeline's position. Every version must stay readable."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from rocal.compiler.program import Program
from rocal.core import state_v1
from rocal.core.engine import Engine
from rocal.core.state_position import resumed
from rocal.errors import ArgumentError, DataError, GraphError
from rocal.graph import description
from rocal.graph.arguments import integer
from rocal.graph.node import Node
from rocal.loaders.sampling.sampler import IndexSampler, Sampler, resampled
from rocal.nodes.tensor.parameter import parameters_in

VERSION = 2

# The settings that divide an epoch into steps. They may change between saving and loading.
_DIVISION = ("batch_size", "num_shards", "shard_size")
# A state may lack these keys.
_OPTIONAL = ("shuffle_block_size", "samples", "settled", "stints", "wants_filler")


def state_of(engine: Engine) -> dict[str, Any]:
    engine.follow_length()
    program, sampling = engine.program, asdict(engine.sampler.sampling)
    block_size = engine.sampler.memory.block_size or 1
    policy = sampling.pop("last_batch_policy")
    del sampling["shuffle_block_size"]  # The one in use goes in, and a full shuffle has none.
    if block_size > 1:
        sampling["shuffle_block_size"] = block_size
    values = {name: each.value for name, each in parameters_in(program.all_declared).items()}
    return {
        "version": VERSION,
        "epoch": engine.cursor.epoch,
        "step": engine.cursor.resume_step,
        "data": "-".join(program.fingerprints().values()),
        "graph": {name: dict(arguments) for name, arguments in program.description.items()},
        "outputs": [node.name for node in program.outputs],
        "seed": engine.settings.seed,
        "batch_size": engine.settings.batch_size,
        "last_batch_policy": policy and str(policy),
        **sampling,
        "pad_last_batch": engine.sampler.sampling.repeats_last,
        **({"parameters": values} if values else {}),
        **{key: value for key, value in _of_sampler(engine.sampler).items() if value},
    }


def _of_sampler(sampler: Sampler) -> dict[str, Any]:
    """The sampler's keys. The state leaves out those that are empty."""
    if not isinstance(sampler, IndexSampler):
        return {}
    return {
        "samples": sampler.lineup.identity(),
        "settled": sampler.lineup.save(sampler.memory.settled),
        "stints": [stint._asdict() for stint in sampler.memory.stints],
        "wants_filler": sampler.sampling.wants_filler and sampler.sampling.num_shards > 1,
    }


def load(saved: Any, engine: Engine) -> None:
    """Moves the pipeline to a saved position. If the state does not fit, nothing is changed."""
    saved, current = _plain(saved), state_of(engine)
    _check(saved, current, engine.program)
    epoch, step = saved["epoch"], saved["step"]
    sampler, changed = engine.sampler, [k for k in _DIVISION if not _agree(k, saved, current)]
    out_of_range = ArgumentError(f"the state's epoch {epoch!r} or step {step!r} is out of range")
    if not (type(epoch) is type(step) is int and 0 <= epoch < 2**32 and step >= 0):
        raise out_of_range
    parameters = parameters_in(engine.program.all_declared)
    values = {each: each.checked(saved["parameters"][key]) for key, each in parameters.items()}
    engine.tell_sampler()
    if isinstance(sampler, IndexSampler):
        block_size = integer(
            "the state's shuffle_block_size", saved.get("shuffle_block_size", 1), 1
        )
        memory, step = resumed(saved, sampler, block_size, divided_alike=not changed)
        _check_block_size(resampled(sampler, sampler.division, memory), block_size, step)
        sampler.lineup.resume(saved.get("settled", {}))
    elif changed and step:
        raise GraphError(
            f"the state was saved with {changed[0]}={saved[changed[0]]}, and the pipeline has "
            f"{current[changed[0]]}. For an iterable that may change only between epochs: load a "
            f"state from an epoch's end, or call set_epoch({epoch}) in place of load_state_dict() "
            "to begin this epoch again"
        )
    elif sampler.check_resumable(epoch, step):
        memory = sampler.memory
    else:
        raise out_of_range
    for parameter, value in values.items():
        parameter.update(value)
    engine.resume(epoch, step, memory)


def _check_block_size(sampler: IndexSampler, then: int, step: int) -> None:
    """An epoch must keep its order, so the block size may change only between epochs."""
    given = sampler.sampling.shuffle_block_size
    if given not in (None, then) and (step or sampler.memory.stints) and sampler.has(step):
        raise GraphError(
            f"the state was saved with shuffle_block_size={then}, and the pipeline has {given}. "
            "That may change only between epochs"
        )


def _plain(value: Any) -> Any:
    """Checkpoint libraries may give numbers and text back as NumPy's or a framework's."""
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value


def _check(saved: object, current: Mapping[str, Any], program: Program) -> None:
    if not isinstance(saved, Mapping) or "version" not in saved:
        raise ArgumentError("this is not a state from Pipeline.state_dict()")
    if saved["version"] not in (1, VERSION):
        raise ArgumentError(
            f"the state has version {saved['version']!r}, and this rocal reads 1 and {VERSION}"
        )
    saved = {"order_seed": None, **saved}  # Version 1 has none.
    if missing := [key for key in current if key not in (*saved, "outputs", *_OPTIONAL)]:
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
    _check_samples(saved, current, program)
    for key in sorted(current.keys() - {*free, *_DIVISION, *_OPTIONAL}):
        if not _agree(key, saved, current):
            raise GraphError(
                f"the state was saved with {key}={saved[key]}, and the pipeline has {current[key]}"
            )
    if "parameters" in current and not (
        isinstance(values := saved["parameters"], Mapping)
        and values.keys() == current["parameters"].keys()
    ):
        raise ArgumentError(f"the state's parameters {values!r} are not the pipeline's")


def _check_samples(saved: Mapping[str, Any], current: Mapping[str, Any], program: Program) -> None:
    for key in ("samples", "settled"):
        by_reader = saved.get(key, {})
        if not isinstance(by_reader, Mapping) or not all(
            isinstance(e, Mapping) for e in by_reader.values()
        ):
            raise ArgumentError(f"the state has {key}={by_reader!r:.80}, which rocal did not save")
    for node in program.all_tables:
        then, now = (each.get("samples", {}).get(node.name, {}) for each in (saved, current))
        if then.get("kept") != now.get("kept"):
            raise DataError(
                f"the state was saved with other samples than {node} keeps: its subset or where "
                "differs. To go on with these, call set_epoch() in place of load_state_dict()"
            )
        for key in (key for key in {**then, **now} if then.get(key) != now.get(key)):
            raise GraphError(
                f"the state was saved with {key}={then.get(key)}, and {node} has {now.get(key)}"
            )


def _other_reader(saved: Mapping[str, Any], program: Program) -> Node:
    pairs = zip(program.fingerprints().items(), str(saved["data"]).split("-"), strict=False)
    changed = (node for (node, now), then in pairs if now != then)
    return next(changed, program.reader)


def _graph_difference(
    saved: Mapping[str, Any], current: Mapping[str, Any], program: Program
) -> str | None:
    graph, outputs = saved["graph"], saved.get("outputs")
    if saved["version"] == 1:
        return state_v1.difference(graph, program.declared, program.outputs)
    if not (isinstance(graph, Mapping) and all(isinstance(n, Mapping) for n in graph.values())):
        raise ArgumentError(f"the state's graph is {graph!r}, which describes none")
    if found := description.difference(graph, program.all_declared):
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
