"""What each output means, so that a contact sheet can show it.

A role is plain data: a batch can keep its roles without keeping its graph alive.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rocal.graph.annotations import AnnotationKind, Change, derived_from, follower_of
from rocal.graph.geometry import fits, lineage
from rocal.graph.info import Kind
from rocal.graph.node import Node
from rocal.graph.walk import tables_in
from rocal.types import DType

ClassNames = Sequence[str] | Mapping[int, str]


@dataclass(frozen=True)
class Mask:
    """A mask image, which tints the images that it followed."""

    over: tuple[int, ...]  # The positions of those among the outputs.


@dataclass(frozen=True)
class Overlay:
    """Annotations, such as boxes, which are drawn on their images."""

    kind: AnnotationKind
    over: tuple[int, ...]  # The outputs in whose pixels it is stated.
    to_pixels: Any  # What to multiply it by.
    followed_by: str  # The `follow` node that keeps it in step with other lists, if any.


@dataclass(frozen=True)
class Label:
    """A sample's label, or a list with one for each object."""

    class_names: ClassNames
    soft: bool  # Whether it has a share for each class, rather than a class id.
    followed_by: str


Role = Mask | Overlay | Label | None


def find_roles(nodes: Sequence[Node], outputs: Sequence[Node]) -> list[Role]:
    """The role of each output. `nodes` are all that the outputs depend on."""
    masked = {node: images for node in outputs if (images := _masked_images(node))}
    class_names = _class_names(nodes)

    def over(drawn_on: Node) -> tuple[int, ...]:
        pictures = ((i, n) for i, n in enumerate(outputs) if n.info.is_images and n not in masked)
        return tuple(place for place, node in pictures if fits(node, drawn_on))

    def role(node: Node) -> Role:
        if node in masked:
            return Mask(places) if (places := over(masked[node])) else None
        if node.annotation:
            return _overlay(node, over(node.annotation.drawn_on))
        return _label(node, class_names) if node.info.is_numbers_or_text else None

    return [role(node) for node in outputs]


def _masked_images(node: Node) -> Node | None:
    """For one channel of bytes or class ids that followed some images: those images."""
    if node.info.channels != 1 or node.info.dtype not in (DType.UINT8, DType.INT64):
        return None
    moved = next((each for each in lineage(node) if each.follows), None)
    return moved.follows if moved and fits(node, moved) else None


def _followed_by(node: Node) -> str:
    follower = follower_of(derived_from(node, Change.COPIED, Change.SCALED)[-1])
    return follower.name if follower else ""


def _overlay(node: Node, over: tuple[int, ...]) -> Overlay | None:
    """Looks back past padding, casts and scaling by constants. Encoded targets are not drawn."""
    to_pixels: Any = 1.0
    for each in derived_from(node, Change.COPIED, Change.SCALED):
        if (kind := each.annotation_kind) and kind != AnnotationKind.TARGETS:
            changed_polygons = kind == AnnotationKind.POLYGONS and each is not node
            return None if changed_polygons else Overlay(kind, over, to_pixels, _followed_by(node))
        if each.derivation:
            to_pixels = to_pixels / each.derivation.factor
    return None


def _label(node: Node, class_names: dict[Node, ClassNames]) -> Label | None:
    chain = derived_from(node, Change.COPIED, Change.ONE_HOT, Change.FOLLOWED)
    soft = any(each.derivation and each.derivation.change == Change.ONE_HOT for each in chain)
    origin = chain[-1]
    # A field of the user's own data may be a label, unlike a random draw or a size.
    is_field = any(each.info.kind in (Kind.DATASET, Kind.RECORDS) for each in origin.inputs[:1])
    if origin in class_names or is_field or soft or node.info.kind == Kind.TEXT:
        return Label(class_names.get(origin, ()), soft, _followed_by(node))
    return None


def _class_names(nodes: Sequence[Node]) -> dict[Node, ClassNames]:
    """For each node that gives a reader's labels or `fn.class_ids`: the names of the classes."""
    found: dict[Node, ClassNames] = {node: node.class_names for node in nodes if node.class_names}
    for node, table in tables_in(nodes).items():
        published = (node.published.get(key) for key in ("labels", "box_labels"))
        found |= dict.fromkeys(filter(None, published), table.class_names)
    return found
