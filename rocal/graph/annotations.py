"""Marks on edges of numbers: which are positions in an image, and which derive from others."""

from dataclasses import dataclass
from enum import Enum, StrEnum, auto
from typing import TYPE_CHECKING

from rocal._dtypes import Array

if TYPE_CHECKING:
    from rocal.graph.node import Node


class AnnotationKind(StrEnum):
    """What an annotation holds. Each has an item for each object, unless its comment says
    otherwise.
    """

    BOXES = "boxes"  # float32 left, top, right, bottom.
    XYWH = "xywh boxes"  # float32 left, top, width, height.
    KEYPOINTS = "keypoints"  # float32 [joints, 3]: x, y, and a visibility that is 0 if unlabelled.
    POLYGONS = "polygons"  # An item for each vertex: float32 object, polygon of it, x, y.
    MASKS = "masks"  # uint8 [height, width]. A Drawing that has Ragged's methods, and moved.
    TARGETS = "targets"  # Worked out from any of the above. `fn.follow` can no longer move them.


BOX_KINDS = (AnnotationKind.BOXES, AnnotationKind.XYWH)


@dataclass(frozen=True)
class Annotation:
    """Marks numbers as positions in some images, so that they can follow what moves the pixels."""

    kind: AnnotationKind
    drawn_on: "Node"  # The images, or the encoded files that they are decoded from.
    mirrored_order: tuple[int, ...] = ()  # The keypoint that each one becomes in a mirror.


class Change(Enum):
    """What an op did to the numbers that its result stands for."""

    COPIED = auto()  # Copied, cast or padded: the same values in the same order.
    SCALED = auto()  # Multiplied by a constant.
    COMBINED = auto()  # Any other arithmetic, item by item.
    ONE_HOT = auto()  # Class ids became a share for each class.
    FOLLOWED = auto()  # Moved by `fn.follow`, which may have dropped some items.


@dataclass(frozen=True)
class Derivation:
    """Says that a node's numbers stand for another node's, as padded boxes do for the boxes.

    The checks on lists use it to find a list's objects, and the contact sheet to find labels.
    """

    source: "Node"
    change: Change
    factor: Array | float = 1.0  # If SCALED: the constant.
    follower: "Node | None" = None  # If FOLLOWED: the node that moved all its lists together.


def derived_from(node: "Node", *changes: Change) -> list["Node"]:
    """The node, the one that it stands for, and so on back, through those changes only."""
    nodes = [node]
    while (derivation := nodes[-1].derivation) and derivation.change in changes:
        nodes.append(derivation.source)
    return nodes


def follower_of(node: "Node") -> "Node | None":
    """For a result of `fn.follow`: the node that moved it, with that call's other lists."""
    return node.derivation.follower if node.derivation else None
