"""Nodes, and the edges that users pass from op to op."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, NoReturn, Protocol, TypeVar

from rocal._dtypes import Array
from rocal.backends.base import Backend
from rocal.backends.waiting import Work
from rocal.errors import ArgumentError, DataError, GraphError
from rocal.graph.actions import Action, Compute, FileField, ImageAction, Transform
from rocal.graph.annotations import Annotation, AnnotationKind, Derivation
from rocal.graph.array_steps import OnDevice, Signal
from rocal.graph.branches import Enclosed
from rocal.graph.info import Extent, TensorInfo
from rocal.graph.open_file import OpenFile
from rocal.graph.ordering import inputs_first
from rocal.graph.rows import Rows
from rocal.graph.table import FieldReaders

T = TypeVar("T")


class Op(Protocol):
    """What `declare.op` makes: the `fn.*` function, with its declaration attached."""

    __qualname__: str
    op_name: str
    hints: frozenset[str]  # Arguments that never affect results.

    def declaration(self, **arguments: Any) -> Action: ...

    def __call__(self, *inputs: Any, **arguments: Any) -> "Edge": ...


@dataclass(eq=False)
class Node:
    """One call of an op in a graph.

    Other ops know a node by its `info` and by the accessors after it, never by its action's class.
    """

    op: Op
    arguments: dict[str, Any]  # Those that the user gave.
    name: str  # Unique in its graph. It keys the node's random draws.
    origin: str  # The user's file and line.
    read_timeout: float = math.inf  # Its pipeline's.
    # A data set's edges that rocAL's getters return, by name.
    published: dict[str, "Node"] = field(default_factory=dict)
    parts: list["Node"] = field(default_factory=list)  # See `part`.
    settled: dict[str, tuple[Any, Any]] = field(default_factory=dict)  # See `settle`.
    sampling: dict[str, Any] = field(default_factory=dict)  # Its sampling arguments, checked.
    # For a data set whose fields only its edges can read: these, in place of `Table.fields`.
    fields: FieldReaders | None = None
    label_fields: list[Any] = field(default_factory=list)  # Those that hold classes.
    class_names: Sequence[str] = ()  # For the result of `fn.class_ids`.
    # For a node that reads a part of its data set that the table's own fingerprint leaves out.
    fingerprint: Callable[[], str] | None = None
    # What ends the processes that it has started. Closing its pipeline calls these.
    closers: list[Callable[[], object]] = field(default_factory=list)

    def __str__(self) -> str:
        return f"node '{self.name}' ({self.origin})"

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name != "action"}
        return state | {"parts": [], "closers": [], "fingerprint": None}

    @property
    def inputs(self) -> list["Node"]:
        return [edge.node for edge in edges_in(list(self.arguments.values()))]

    @property
    def enclosed(self) -> Enclosed | None:
        """For a node of `fn.interleave`: the nodes of each branch that it stands for."""
        return next((each for each in self.arguments.values() if isinstance(each, Enclosed)), None)

    @cached_property
    def action(self) -> Action:
        """Verifies the node, and those before it, on first use."""
        for node in inputs_first(self, _unverified_inputs)[:-1]:
            _ = node.action
        self.parts = []
        with declaring(self):
            return self.op.declaration(**self.arguments)

    @property
    def info(self) -> TensorInfo:
        return self.action.info

    def extent(self, scan: bool = False) -> Extent:
        """For images: bounds on their sizes. With `scan` it may read the whole data set."""
        return self.find_extent(scan)

    @property
    def find_extent(self) -> Callable[[bool], Extent]:
        """The function behind `extent`, for another action to take over or to build on."""
        assert isinstance(self.action, ImageAction)
        return self.action.extent

    def file_path(self, index: int) -> str | None:
        """For files: a sample's, if it is not the one that the data set names."""
        return self.action.path(index) if isinstance(self.action, FileField) else None

    def file_name(self, index: int) -> str | None:
        """The same file's path from its folder."""
        return self.action.name(index) if isinstance(self.action, FileField) else None

    def opener(self) -> Callable[[Backend, Rows], Work[list[OpenFile]]]:
        """For files: what opens each row's, for an op that reads only pieces of them."""
        assert isinstance(self.action, FileField)
        self.action.expect_pieces()
        return self.action.open

    def samples_with_files(self) -> Array | None:
        """For files: a bool for each sample, if those that have none are to be left out."""
        return self.action.wanted() if isinstance(self.action, FileField) else None

    @property
    def follows(self) -> "Node | None":
        """For a mask that this node moved to match some images: those images."""
        return self.action.follows if isinstance(self.action, Transform) else None

    @property
    def largest(self) -> Callable[[], tuple[int, ...]] | None:
        """For numbers whose shape varies: a function that reads the data set to bound the shape.

        It is None if the shape is fixed, or if no bound can be found.
        """
        return self.action.largest if isinstance(self.action, Compute) else None

    @property
    def same_in_batch(self) -> bool:
        """For numbers: whether the samples of any one batch are sure to have the same."""
        return isinstance(self.action, Compute) and self.action.same_in_batch

    @property
    def by_epoch(self) -> bool:
        """For numbers: whether they are a schedule, which has no meaning without epochs."""
        return isinstance(self.action, Compute) and self.action.by_epoch

    @property
    def possible(self) -> Array | None:
        """For numbers: every value that a sample can have, if the user has listed them."""
        return self.action.possible if isinstance(self.action, Compute) else None

    @property
    def on_device(self) -> OnDevice | None:
        """For numbers that a kernel can make: how."""
        return self.action.on_device if isinstance(self.action, Compute) else None

    @property
    def signal(self) -> Signal | None:
        """For audio, and what is worked out from it: its rate, as far as that is known."""
        return self.on_device.signal if self.on_device else None

    @property
    def annotation(self) -> Annotation | None:
        """For boxes, keypoints and the like: what they are, and which images they are drawn on."""
        return self.action.annotation if isinstance(self.action, Compute) else None

    @property
    def annotation_kind(self) -> AnnotationKind | None:
        return self.annotation.kind if self.annotation else None

    @property
    def derivation(self) -> Derivation | None:
        """For numbers that stand for another node's: that node, and what was done to them."""
        return self.action.derivation if isinstance(self.action, Compute) else None


def _unverified_inputs(node: Node) -> list[Node]:
    return [each for each in node.inputs if "action" not in vars(each)]


_verifying: ContextVar[Node] = ContextVar("verifying")


@contextmanager
def declaring(node: Node) -> Iterator[None]:
    """Runs a block as a node's declaration. Errors that name no node yet will name this one."""
    try:
        with verifying_as(node):
            yield
    except ArgumentError as error:
        raise GraphError(error.problem).at(node) from None
    except DataError as error:
        if error._names_node:
            raise
        raise error.at(node) from error.__cause__


@contextmanager
def verifying_as(node: Node) -> Iterator[None]:
    """Makes `verifying()` return a node for the length of a block."""
    outer = _verifying.set(node)
    try:
        yield
    finally:
        _verifying.reset(outer)


def verifying() -> Node:
    """The node whose declaration is running."""
    return _verifying.get()


def settle(argument: str, value: T, default: object) -> T:
    """Records what an argument turned out to mean, and what leaving it out would have meant.

    A declaration calls this so that saved states compare meanings and not spellings. Then "bicubic"
    matches "cubic", and "uint8" matches a dtype that was left to follow the input's. Returns
    `value`.
    """
    verifying().settled[argument] = (value, default)
    return value


def or_default(argument: str, value: Any, default: object) -> Any:
    """Returns `value`, or `default` if that is None, and records both with `settle`."""
    return settle(argument, default if value is None else value, default)


def part(action: Action) -> "Edge":
    """Adds a hidden node, for a declaration that needs more than one action. Returns its edge.

    A part has the name and the inputs of the node that is being declared, and so the same draws.
    """
    whole = verifying()
    node = Node(whole.op, whole.arguments, whole.name, whole.origin, whole.read_timeout)
    vars(node)["action"] = action
    whole.parts.append(node)
    return Edge(node)


class Edge:
    """A node's result, to pass to other ops or to `set_outputs`. It holds no data.

    Its operators add nodes: see `fn.tensor_add_tensor_float`.
    """

    _operators: ClassVar[dict[str, Op]] = {}  # By symbol. The nodes layer fills it in.
    __array_ufunc__ = None  # NumPy's scalars and arrays then leave an operator to the edge.

    def __init__(self, node: Node) -> None:
        self.node = node

    @property
    def info(self) -> TensorInfo:
        return self.node.action.info

    def _used_by(self, op_name: str | None, arguments: Mapping[str, Any]) -> "Edge":
        """The edge that an op with these arguments is to get, or with None the one to output."""
        return self

    def _stands_for(self, node: Node) -> bool:
        """Whether some op has got that node for this edge."""
        return self.node is node

    def __repr__(self) -> str:
        return f"<Edge from {self.node}>"

    def __bool__(self) -> NoReturn:
        raise GraphError(
            f"{self.node} has no value while the graph is declared, so `if` cannot test it. "
            "Pass it to an op's argument, such as `mirror=`"
        )

    def __add__(self, other: object) -> "Edge":
        return self._operators["+"](self, other)

    def __radd__(self, other: object) -> "Edge":
        return self._operators["+"](other, self)

    def __sub__(self, other: object) -> "Edge":
        return self._operators["-"](self, other)

    def __rsub__(self, other: object) -> "Edge":
        return self._operators["-"](other, self)

    def __mul__(self, other: object) -> "Edge":
        return self._operators["*"](self, other)

    def __rmul__(self, other: object) -> "Edge":
        return self._operators["*"](other, self)

    def __truediv__(self, other: object) -> "Edge":
        return self._operators["/"](self, other)

    def __rtruediv__(self, other: object) -> "Edge":
        return self._operators["/"](other, self)

    def __neg__(self) -> "Edge":
        return self * -1


def edges_in(value: object) -> Iterator[Edge]:
    """The edges in an argument, however deep they lie in its lists, tuples and dicts."""
    if isinstance(value, Edge):
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from edges_in(item)
