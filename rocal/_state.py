"""The stored form of a pipeline's position. Every version must stay readable."""

import math
from collections.abc import Mapping
from typing import Any

from rocal.errors import ArgumentError, DataError, GraphError

VERSION = 1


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
