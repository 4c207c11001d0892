"""Describes a graph in plain JSON values, so that a saved state can tell if it has changed."""

import hashlib
import inspect
import re
from collections.abc import Iterator, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from rocal.errors import without_secrets
from rocal.graph.node import Edge, Node, edges_in

_ADDRESS = re.compile(r" at 0x[0-9a-f]+")  # In an object's repr. It differs from run to run.
_LONGEST_TEXT = 80
# The arguments for which one number stands for the same on every side or channel.
_ONE_FOR_ALL = {"size", "crop", "max_size", "min_decoded_size", "kernel_size", "align", "border"}
_ONE_FOR_ALL |= {"mean", "std", "stddev", "means", "stds", "value", "fill_value", "fill_values"}

# For each node's name: its op under "op", and the text of each argument that is not the default.
Description = dict[str, dict[str, str]]


def describe(nodes: Sequence[Node]) -> Description:
    return {node.name: {"op": node.op.op_name, **dict(_arguments(node))} for node in nodes}


def difference(saved: Mapping[str, Any], nodes: Sequence[Node]) -> str | None:
    """Says in words how the nodes first differ from a `saved` description. None if they do not."""
    current = describe(nodes)
    if lacking := [name for name in saved if name not in current]:
        return f"it had a node '{lacking[0]}', which this pipeline lacks"
    for node in nodes:
        if node.name not in saved:
            return f"it had no {node}"
        defaults = {key: _text(key, value) for key, value in defaults_of(node).items()}
        then = {key: text for key, text in saved[node.name].items() if text != defaults.get(key)}
        now = current[node.name]
        for key in {**then, **now}:
            if then.get(key) != now.get(key):
                old, new = (each.get(key, "its default") for each in (then, now))
                return f"in {node}, {key} was {old}, and is now {new}"
    return None


def defaults_of(node: Node) -> dict[str, Any]:
    """The default of each of a node's arguments. Hints and required arguments are left out."""
    return {
        key: node.settled[key][1] if key in node.settled else parameter.default
        for key, parameter in inspect.signature(node.op).parameters.items()
        if parameter.default is not parameter.empty and key not in (*node.op.hints, "name")
    }


def plain_value(value: Any) -> object:
    """An argument as JSON can hold it. Version 1 of the state has a hash of exactly this."""
    if isinstance(value, Edge):
        return {"edge": value.node.name}
    if isinstance(value, type) and issubclass(value, np.generic):
        return np.dtype(value).name
    if hasattr(value, "tolist"):
        return plain_value(value.tolist())
    if isinstance(value, list | tuple):
        return [plain_value(item) for item in value]
    if isinstance(value, dict) and list(edges_in(value)):
        return {str(key): plain_value(item) for key, item in value.items()}
    if isinstance(value, Real):
        return float(value)
    text = value if isinstance(value, str) else _ADDRESS.sub("", str(value))
    return text.lower().removeprefix("torch.")


def _arguments(node: Node) -> Iterator[tuple[str, str]]:
    """The name and the text of each argument that differs from its default."""
    defaults = defaults_of(node)
    given = {key: value for key, value in node.arguments.items() if key not in node.op.hints}
    given |= {key: value for key, (value, _) in node.settled.items() if key in defaults}
    for key, value in given.items():
        if key in defaults and defaults[key] is None and isinstance(value, list) and not value:
            continue  # This is how rocAL leaves a list out.
        if key not in defaults or _text(key, value) != _text(key, defaults[key]):
            yield key, _text(key, value)


def _text(key: str, value: object) -> str:
    """An argument as short text without secrets. A long one is replaced by its hash."""
    plain = plain_value(value)
    if (
        key in _ONE_FOR_ALL
        and isinstance(plain, list)
        and plain
        and plain.count(plain[0]) == len(plain)
    ):
        plain = plain[0]
    if len(text := _written(plain)) <= _LONGEST_TEXT:
        return without_secrets(text)
    digest = hashlib.blake2b(text.encode(errors="replace"), digest_size=8).hexdigest()
    return f"#{digest}"


def _written(plain: object) -> str:
    if isinstance(plain, list):
        return f"[{', '.join(map(_written, plain))}]"
    if isinstance(plain, dict) and plain.keys() == {"edge"}:
        return f"<{plain['edge']}>"
    if isinstance(plain, dict):
        return _written([f"{key}: {_written(item)}" for key, item in sorted(plain.items())])
    return str(plain).removesuffix(".0") if isinstance(plain, float) else str(plain)
