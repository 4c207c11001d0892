"""Lists with an item for each object must lose the objects that the boxes beside them lose."""

from collections.abc import Iterator, Sequence

import numpy as np

from rocal._dtypes import Array
from rocal.errors import GraphError
from rocal.graph.annotations import BOX_KINDS, AnnotationKind, Change, derived_from, follower_of
from rocal.graph.node import Node
from rocal.graph.rows import Rows

_MOSTLY = 0.9  # A list goes with the boxes if it has their length in this share of the samples.


def checks(outputs: Sequence[Node]) -> Iterator["ListCheck"]:
    lists = [node for node in dict.fromkeys(map(_items_of, outputs)) if _is_list(node)]
    boxes = [node for node in lists if node.annotation_kind in BOX_KINDS]
    if followers := {follower_of(node) for node in boxes} - {None}:
        for node in lists:
            if node not in boxes and follower_of(node) not in followers:
                yield ListCheck(node, boxes)


class ListCheck:
    """Watches a list that comes out beside followed boxes, and did not follow with them.

    The graph cannot tell labels, which must follow, from a caption's tokens, which must not. Their
    lengths can: labels have as many items as there were boxes, in sample after sample.
    """

    def __init__(self, node: Node, boxes: list[Node]) -> None:
        self._node, self._boxes = node, boxes
        self._earlier = [each for node in boxes for each in derived_from(node, Change.FOLLOWED)[1:]]
        self._samples = self._one_for_each_box = 0

    def __call__(self, rows: Rows) -> None:
        now, earlier = (
            np.array([_counts(rows, node) for node in nodes])
            for nodes in (self._boxes, self._earlier)
        )
        # A list of polygons has an item for each vertex, which numbers one of the first boxes.
        own = (
            earlier[-1]
            if self._node.annotation_kind == AnnotationKind.POLYGONS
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
    return node.info.is_numbers_or_text and node.info.shape is None


def _counts(rows: Rows, node: Node) -> Array:
    value = rows.values[node]
    if isinstance(value, np.ndarray):
        return np.full(len(value), value.shape[1])
    return value.shapes[:, 0]


def _items_of(node: Node) -> Node:
    """Looks back past the ops that keep a list's items in order, but for padding after them."""
    return derived_from(node, Change.COPIED, Change.SCALED, Change.COMBINED)[-1]
