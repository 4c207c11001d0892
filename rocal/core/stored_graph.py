"""A graph as JSON values, from which another process can declare it again.

Loading looks each op up by name among rocal's own, and gives it plain data. So unlike a pickle, it
runs no code that comes with the graph. docs/stored-formats.md describes the format.
"""

import base64
import contextlib
import importlib
import os
import pkgutil
from collections.abc import Callable, Mapping
from enum import Enum, EnumType
from typing import Any

import numpy as np

from rocal import loaders, types
from rocal.errors import ArgumentError, GraphError, without_secrets
from rocal.graph.branches import Enclosed
from rocal.graph.declare import STORED_OPS
from rocal.graph.graph import Graph
from rocal.graph.node import Edge, Node, Op
from rocal.loaders.formats.records.specs import Spec
from rocal.loaders.formats.table.reader import TableData
from rocal.loaders.sampling.selection import Subset
from rocal.nodes.detection.anchors import AnchorSet
from rocal.nodes.tensor.parameter import Parameter

_WITH_CODE = {"pointwise"}  # The ops that compile one of their arguments.
_BUILTIN_TYPES = {each.__name__: each for each in (bool, int, float, str, bytes)}
_CONSTANTS = {
    name: each
    for name, each in vars(types).items()
    if isinstance(each, EnumType) and each.__module__ == types.__name__
}
_ADVICE = "Use pickle for a pipeline that goes only to your own processes"


def store_graph(graph: Graph) -> dict[str, Any]:
    encoder, names = _Encoder(), {op: name for name, op in STORED_OPS.items()}

    def stored(node: Node) -> dict[str, Any]:
        if node.op not in names or names[node.op] in _WITH_CODE:
            raise GraphError(f"it is code of your own, which cannot be serialised. {_ADVICE}").at(
                node
            )
        arguments = {}
        for key, value in node.arguments.items():
            try:
                if key == "storage_options" and value:
                    raise ArgumentError("may hold credentials. Set those in the environment")
                arguments[key] = encoder.encode(value)
            except ArgumentError as error:
                raise GraphError(f"it cannot be serialised, as its {key} {error}").at(
                    node
                ) from None
        return {
            "op": names[node.op],
            "name": node.name,
            "origin": node.origin,
            "arguments": arguments,
            "published": {key: each.name for key, each in node.published.items()},
            "label_fields": encoder.encode(node.label_fields),
        }

    return {
        "nodes": list(map(stored, graph.nodes)),
        "outputs": [node.name for node in graph.outputs],
        "outline": encoder.encode(graph.outline),
    }


def load_graph(stored: Mapping[str, Any], graph: Graph) -> None:
    """Declares the nodes in an empty graph. It raises for what `store_graph` cannot have
    written."""
    decoder = _Decoder()
    for each in stored["nodes"]:
        arguments = {key: decoder.decode(value) for key, value in each["arguments"].items()}
        node = decoder.nodes[each["name"]] = graph.add(
            _op(each["op"]), arguments, each["name"]
        ).node
        node.origin, node.label_fields = str(each["origin"]), decoder.decode(each["label_fields"])
    for each in stored["nodes"]:
        published = {key: decoder.nodes[name] for key, name in each["published"].items()}
        decoder.nodes[each["name"]].published = published
    graph.outputs = [decoder.nodes[name] for name in stored["outputs"]]
    graph.outline = decoder.decode(stored["outline"])


def _op(name: str) -> Op:
    """Readers and decoders are imported on first use, so their ops may not be known yet."""
    importlib.import_module("rocal.fn")
    modules = pkgutil.walk_packages(loaders.__path__, f"{loaders.__name__}.", lambda name: None)
    while name not in STORED_OPS and (module := next(modules, None)):
        if module.name.split(".")[2] in ("decoders", "formats"):
            with contextlib.suppress(ImportError):  # It needs an extra.
                importlib.import_module(module.name)
    if name not in STORED_OPS or name in _WITH_CODE:
        raise ArgumentError(f"it has the op {name!r}, which this rocal cannot load")
    return STORED_OPS[name]


class _Encoder:
    """Numbers, text and lists stay as they are. Anything else becomes {its kind: its contents}."""

    def __init__(self) -> None:
        self._parameters: dict[Parameter, int] = {}  # Nodes may share one.

    def encode(self, value: Any) -> Any:
        value = os.fspath(value) if isinstance(value, os.PathLike) else value
        value = value.item() if isinstance(value, np.generic) else value
        if isinstance(value, str) and without_secrets(value) != value:
            raise ArgumentError("has a URL with credentials. Set those in the environment")
        if isinstance(value, Enum) and type(value).__module__ == types.__name__:
            return {"constant": [type(value).__name__, value.value]}
        if value is None or isinstance(value, int | float | str):
            return value
        if isinstance(value, list):
            return list(map(self.encode, value))
        kind, contents = self._taken_apart(value)
        return {kind: self.encode(contents)}

    def _taken_apart(self, value: Any) -> tuple[str, Any]:
        match value:
            case Edge():
                return "edge", value.node.name
            case Enclosed():
                return "branches", [[node.name for node in own] for own in value.branches]
            case Parameter():
                number = self._parameters.setdefault(value, len(self._parameters))
                return "parameter", [number, value.dtype, value.value]
            case Spec():
                return "field", [value.type, value.shape, value.default, sorted(value.beside)]
            case Subset():
                return "subset", value.values
            case TableData():
                return "table", value.data
            case AnchorSet():
                return "anchors", [value.corners, value.relative]
            case tuple():
                return "tuple", list(value)
            case range():
                return "range", [value.start, value.stop, value.step]
            case Mapping():
                return "dict", [list(pair) for pair in value.items()]
            case bytes():
                return "bytes", base64.b64encode(value).decode()
            case np.ndarray() if value.dtype.kind in "biufU":
                return "array", [value.dtype.str, list(value.shape), value.tobytes()]
            case type() if value in _BUILTIN_TYPES.values():
                return "type", value.__name__
            case type() | np.dtype() if np.dtype(value).kind in "biuf":
                return "constant", ["DType", np.dtype(value).name]
        if str(value).startswith("torch.") and type(value).__name__ == "dtype":
            return "constant", ["DType", str(value).removeprefix("torch.")]
        what = type(getattr(value, "sampler", value)).__name__
        raise ArgumentError(f"has a {what}, which is not plain data. {_ADVICE}")


class _Decoder:
    """The reverse of _Encoder."""

    def __init__(self) -> None:
        self.nodes: dict[str, Node] = {}  # Those so far.
        self._parameters: dict[int, Parameter] = {}
        self._makers: dict[str, Callable[[Any], Any]] = {
            "edge": lambda name: Edge(self.nodes[name]),
            "branches": lambda names: Enclosed(
                tuple(tuple(self.nodes[name] for name in own) for own in names)
            ),
            "parameter": lambda each: self._parameters.setdefault(each[0], Parameter(*each[1:])),
            "field": lambda each: Spec(each[0], each[1], each[2], beside=frozenset(each[3])),
            "subset": Subset,
            "table": TableData,
            "anchors": lambda each: AnchorSet.of(*each),
            "tuple": tuple,
            "range": lambda each: range(*each),
            "dict": dict,
            "bytes": base64.b64decode,
            "array": lambda each: np.frombuffer(each[2], each[0]).reshape(each[1]).copy(),
            "type": _BUILTIN_TYPES.__getitem__,
            "constant": lambda each: _CONSTANTS[each[0]](each[1]),
        }

    def decode(self, stored: Any) -> Any:
        if isinstance(stored, list):
            return list(map(self.decode, stored))
        if not isinstance(stored, dict):
            return stored
        [(kind, contents)] = stored.items()
        return self._makers[kind](self.decode(contents))
