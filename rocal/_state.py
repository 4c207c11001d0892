"""The stored form of a pipeline's position. Every version must stay readable."""

import math
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from rocal._built import Built, Settings
from rocal.errors import ArgumentError, DataError, GraphError
from rocal.nodes.parameter import parameters_in

VERSION = 1


def state_of(built: Built, settings: Settings, epoch: int, step: int) -> dict[str, Any]:
    program, sampling = built.program, asdict(built.sampler.sampling)
    policy = sampling.pop("last_batch_policy")
    values = {name: each.value for name, each in parameters_in(program.declared).items()}
    return {
        "version": VERSION,
        "epoch": epoch,
        "step": step,
        "data": "-".join(source.fingerprint() for source in program.sources.values()),
        "graph": program.fingerprint(),
        "seed": settings.seed,
        "batch_size": settings.batch_size,
        "last_batch_policy": policy and str(policy),
        **sampling,
        **({"parameters": values} if values else {}),
    }


def check_state(saved: object, current: Mapping[str, Any], steps: int | None) -> tuple[int, int]:
    """The epoch and step of a saved state, if it suits the pipeline's `current` one.

    `steps` is None if the length of an epoch is unknown.
    """
    if not isinstance(saved, Mapping) or "version" not in saved:
        raise ArgumentError("this is not a state from Pipeline.state_dict()")
    if saved["version"] != VERSION:
        raise ArgumentError(
            f"the state has version {saved['version']!r}, and this rocal reads version {VERSION}"
        )
    if missing := [key for key in current if key not in saved]:
        raise ArgumentError(f"the state lacks {', '.join(missing)}")
    if saved["data"] != current["data"]:
        raise DataError("the state was saved with another data set: its files or labels differ")
    if saved["graph"] != current["graph"]:
        raise GraphError("the state was saved with another graph: its ops or arguments differ")
    # Ranks keep in step, so one rank's state serves the others, whatever their seeds.
    free = {"version", "data", "graph", "epoch", "step", "shard_id", "parameters"}
    for key in sorted(current.keys() - free):
        if saved[key] != current[key] and (
            key != "seed" or saved["shard_id"] == current["shard_id"]
        ):
            raise GraphError(
                f"the state was saved with {key}={saved[key]}, and the pipeline has {current[key]}"
            )
    if "parameters" in current and not (
        isinstance(values := saved["parameters"], Mapping)
        and values.keys() == current["parameters"].keys()
    ):
        raise ArgumentError(f"the state's parameters {values!r} are not the pipeline's")
    epoch, step = saved["epoch"], saved["step"]
    last = math.inf if steps is None else steps
    if not (type(epoch) is type(step) is int and 0 <= epoch < 2**32 and 0 <= step <= last):
        raise ArgumentError(f"the state's epoch {epoch!r} or step {step!r} is out of range")
    return epoch, step
