"""Which edges hold coordinates, and in which image's pixels."""

from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rocal.graph.node import Node


class Shape(StrEnum):
    """Each is a list with an item for each object, unless it says otherwise."""

    BOXES = "boxes"  # float32 left, top, right, bottom.
    XYWH = "xywh boxes"  # float32 left, top, width, height.
    KEYPOINTS = "keypoints"  # float32 [joints, 3]: x, y, and a visibility that is 0 if unlabelled.
    POLYGONS = "polygons"  # An item for each vertex: float32 object, polygon of it, x, y.
    MASKS = "masks"  # uint8 [height, width]. The value is a Drawing that can be moved.
    TARGETS = "targets"  # Worked out from any of the above, and past following.


@dataclass(frozen=True)
class Annotation:
    shape: Shape
    frame: "Node"  # Images, or the encoded files that they are decoded from.
    mirrored_order: tuple[int, ...] = ()  # The keypoint that each one becomes in a mirror.
