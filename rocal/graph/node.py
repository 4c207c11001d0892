"""Nodes, and the edges that users pass from op to op."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NoReturn, Protocol

from rocal.errors import ArgumentError, DataError, GraphError
from rocal.graph.actions import Action
from rocal.graph.info import TensorInfo


class Op(Protocol):
    """What `declare.op` makes: the `fn.*` function, with its declaration attached."""

    op_name: str
    hints: frozenset[str]  # Arguments that never affect results.

    def declaration(self, **arguments: Any) -> Action: ...

    def __call__(self, *inputs: Any, **arguments: Any) -> "Edge": ...


@dataclass(eq=False)
class Node:
    op: Op
    arguments: dict[str, Any]  # Those that the user gave.
    name: str  # Unique in its graph. It keys the node's random draws.
    origin: str  # The user's file and line.

    def __str__(self) -> str:
        return f"node '{self.name}' ({self.origin})"

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "action"}

    @property
    def inputs(self) -> list["Node"]:
        return [edge.node for edge in edges_in(list(self.arguments.values()))]

    @cached_property
    def action(self) -> Action:
        """Verifies the node, and those before it, on first use."""
        for node in self.inputs:
            _ = node.action
        try:
            return self.op.declaration(**self.arguments)
        except ArgumentError as error:
            raise GraphError(f"{self}: {error}") from None
        except DataError as error:
            raise DataError(f"{self}: {error}") from None


class Edge:
    """A node's result, to pass to other ops or to `set_outputs`. It holds no data."""

    def __init__(self, node: Node) -> None:
        self.node = node

    @property
    def info(self) -> TensorInfo:
        info = self.node.action.info
        assert info is not None
        return info

    def __repr__(self) -> str:
        return f"<Edge from {self.node}>"

    def __bool__(self) -> NoReturn:
        raise GraphError(
            f"{self.node} has no value while the graph is declared, so `if` cannot test it. "
            "Pass it to an op's argument, such as `mirror=`"
        )


def edges_in(value: object) -> Iterator[Edge]:
    if isinstance(value, Edge):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from edges_in(item)
