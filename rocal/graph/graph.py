"""A graph as the user declares it, and its verification."""

import contextlib
import inspect
import os
import threading
import weakref
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from rocal.errors import GraphError
from rocal.graph.node import Edge, Node, Op
from rocal.graph.outline import Outline, keys_of, leaves_of, outline_of, subscripts, without_empties

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


class _Declaring(threading.local):
    """The graphs that a thread is adding nodes to."""

    def __init__(self) -> None:
        self.open: list[Graph] = []
        # As in rocAL, a graph stays current after its block, for as long as its pipeline lives.
        self.latest: Callable[[], Graph | None] = lambda: None


_declaring = _Declaring()


def current_graph() -> "Graph":
    """The graph that an `fn.*` call on this thread adds its node to."""
    graph = _declaring.open[-1] if _declaring.open else _declaring.latest()
    if graph is None:
        raise GraphError("call ops inside `with pipe:` or in a @pipeline_def function")
    return graph


def user_line() -> str:
    """The file and line of the innermost caller outside rocal, such as "train.py:14"."""
    frame = inspect.currentframe()
    while frame and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    return f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}" if frame else "?"


class Graph:
    """The nodes that the user has declared, and which of them are the outputs."""

    def __init__(self, read_timeout: float) -> None:
        self.nodes: list[Node] = []  # Each comes after its inputs.
        self.outputs: list[Node] = []
        self.outline: Outline = ()  # How the outputs are nested in a batch.
        self.sealed = False
        self._read_timeout = read_timeout
        self._calls: Counter[str] = Counter()

    def enter(self) -> None:
        _declaring.open.append(self)

    def leave(self) -> None:
        _declaring.open.remove(self)
        _declaring.latest = weakref.ref(self)

    @contextlib.contextmanager
    def aside(self) -> Iterator[None]:
        """Adds the nodes that a block declares to this graph, without making it the latest one."""
        _declaring.open.append(self)
        try:
            yield
        finally:
            _declaring.open.remove(self)

    def add(self, op: Op, arguments: dict[str, Any], name: str | None) -> Edge:
        self._check_open()
        self._calls[op.op_name] += 1
        if name is None:
            ordinal = self._calls[op.op_name]
            name = op.op_name if ordinal == 1 else f"{op.op_name}#{ordinal}"
        self.nodes.append(Node(op, arguments, str(name), user_line(), self._read_timeout))
        return Edge(self.nodes[-1])

    def set_outputs(self, outputs: Sequence[object]) -> None:
        self._check_open()
        is_one_dict = len(outputs) == 1 and isinstance(outputs[0], Mapping)
        nested = outputs[0] if is_one_dict else tuple(outputs)
        outline, nodes = without_empties(outline_of(nested)) or (), []
        for key, output in zip(keys_of(outline), leaves_of(nested, outline), strict=True):
            if not isinstance(output, Edge):
                raise GraphError(
                    f"{user_line()}: output {key[0]!r}{subscripts(key[1:])} must be the result of "
                    f"an fn.* call, not a {type(output).__name__}"
                )
            with self.aside():
                nodes.append(output._used_by(None, {}).node)
        self.outputs, self.outline = nodes, outline

    def close(self) -> None:
        """Stops whatever its nodes have started, such as worker processes."""
        for node in self.nodes:
            for close in node.closers:
                close()

    def verify(self) -> None:
        """Runs every node's declaration, even if no output needs it, and refuses a wrong graph."""
        if not self.outputs:
            raise GraphError("the pipeline has no outputs: return them, or call set_outputs()")
        members = set(self.nodes)
        for node in self.outputs:
            if node not in members:
                raise GraphError(f"an output comes from {node}, which is in another pipeline")
        by_name: dict[str, Node] = {}
        for node in self.nodes:
            if by_name.setdefault(node.name, node) is not node:
                raise GraphError(
                    f"{node} has the name of {by_name[node.name]}, and would repeat its draws"
                )
            for source in node.inputs:
                if source not in members:
                    raise GraphError(f"{node} uses {source}, which is in another pipeline")
            _ = node.action

    def change(self, node: Node, **arguments: Any) -> None:
        """Gives a node other arguments. It is verified afresh, with all that depends on it."""
        node.arguments |= arguments
        stale = {node}
        for each in self.nodes:
            if each in stale or stale.intersection(each.inputs):
                stale.add(each)
                vars(each).pop("action", None)

    def _check_open(self) -> None:
        if self.sealed:
            raise GraphError(f"{user_line()}: the pipeline is built, so its graph cannot change")
