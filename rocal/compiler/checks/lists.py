"""Lists with an item for each object must lose the objects that the boxes beside them lose."""

from collections.abc import Iterator, Sequence

import numpy as np

from rocal._dtypes import Array
from rocal.errors import GraphError
from rocal.graph.actions import Compute
from rocal.graph.annotations import AnnotationKind
from rocal.graph.node import Edge, Node
from rocal.graph.rows import Rows

# Ops that give a list the same items in the same order, but for padding after them.
_KEEP_ITEMS = {"pad", "cast", "copy", "nop", "add", "subtract", "multiply", "divide"}
_MOSTLY = 0.9


def checks(outputs: Sequence[Node]) -> Iterator["ListCheck"]:
    lists = [node for node in dict.fromkeys(map(_items_of, outputs)) if _is_list(node)]
    boxes = [node for node in lists if _shape(node) in (AnnotationKind.BOXES, AnnotationKind.XYWH)]
    if followers := {_follower(node) for node in boxes} - {None}:
        for node in lists:
            if node not in boxes and _follower(node) not in followers:
                yield ListCheck(node, boxes)


class ListCheck:
    """Watches a list that comes out beside followed boxes, and did not follow with them.

    The graph cannot tell labels, which must follow, from a caption's tokens, which must not. Their
    lengths can: labels have as many items as there were boxes, in sample after sample.
    """

    def __init__(self, node: Node, boxes: list[Node]) -> None:
        self._node, self._boxes = node, boxes
        self._earlier = [each for node in boxes for each in _before_following(node)]
        self._samples = self._one_for_each_box = 0

    def __call__(self, rows: Rows) -> None:
        now, earlier = (
            np.array([_counts(rows, node) for node in nodes])
            for nodes in (self._boxes, self._earlier)
        )
        # A list of polygons has an item for each vertex, which numbers one of the first boxes.
        own = (
            earlier[-1]
            if _shape(self._node) == AnnotationKind.POLYGONS
            else _counts(rows, self._node)
        )
        matches_now, matched_earlier = (now == own).any(axis=0), (earlier == own).any(axis=0)
        self._samples += len(own)
        self._one_for_each_box += int((matches_now | matched_earlier).sum())
        stale = np.flatnonzero(matched_earlier & ~matches_now)
        if len(stale) and self._one_for_each_box >= _MOSTLY * self._samples:
            raise GraphError(
                f"{self._node} has {own[stale[0]]} objects for a sample of whose boxes "
                f"{self._boxes[0]} keeps {now[0, stale[0]]}. Pass all the lists through one call, "
                "as in boxes, labels = fn.follow(images, boxes, labels)"
            )


def _is_list(node: Node) -> bool:
    return isinstance(node.action, Compute) and node.action.info.max_shape is None


def _shape(node: Node) -> AnnotationKind | None:
    action = node.action
    return action.annotation.kind if isinstance(action, Compute) and action.annotation else None


def _counts(rows: Rows, node: Node) -> Array:
    value = rows.values[node]
    if isinstance(value, np.ndarray):
        return np.full(len(value), value.shape[1])
    return value.shapes[:, 0]


def _items_of(node: Node) -> Node:
    """Looks back past the ops that only convert or pad a list."""
    while isinstance(node.action, Compute) and node.op.op_name in _KEEP_ITEMS:
        inputs = [each for each in node.inputs if Edge(each).info.max_shape != ()]
        if not inputs:
            break
        node = next(filter(_is_list, inputs), inputs[0])
    return node


def _follower(node: Node) -> Node | None:
    """The call of `fn.follow` that a list comes from."""
    return node.arguments["moved"].node if node.op.op_name == "follow.result" else None


def _before_following(node: Node) -> Iterator[Node]:
    while _follower(node):
        yield (node := node.arguments["annotation"].node)
