"""What each output means, as plain data that a batch can keep without keeping its graph."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rocal.compiler.program import Program
from rocal.graph.actions import Compute, ImageAction, Transform
from rocal.graph.annotations import AnnotationKind
from rocal.graph.geometry import fits, lineage
from rocal.graph.node import Edge, Node
from rocal.loaders.formats.coco.table import CocoSource
from rocal.types import DType
from rocal.views.levels import Levels, find_levels

# Ops whose result is still what one of their arguments was.
_PASSED_ON = {"cast": "data", "copy": "data", "nop": "data", "pad": "images"}
_SOFTENED = {"one_hot": "labels", "mixed_labels": "labels"}
_SCALED = {"multiply": "left", "divide": "left"}
_FOLLOWED = {"follow.result": "annotation"}


@dataclass(frozen=True)
class Picture:
    levels: Levels
    mask_of: tuple[int, ...] = ()  # The outputs that it lies over, if it is a mask image.


@dataclass(frozen=True)
class Overlay:
    shape: AnnotationKind
    over: tuple[int, ...]  # The outputs in whose pixels it is stated.
    to_pixels: Any  # What to multiply it by.
    followed_by: str  # The `follow` node that keeps it in step with other lists, if any.


@dataclass(frozen=True)
class Label:
    """A sample's, or a list with one for each object."""

    class_names: Sequence[str] | Mapping[int, str]
    soft: bool
    followed_by: str


Role = Picture | Overlay | Label | None


def find_roles(program: Program) -> list[Role]:
    levels, outputs = find_levels(program.nodes), program.outputs
    images = [node for node in outputs if isinstance(node.action, ImageAction)]
    frames = {node: frame for node in images if (frame := _masked_frame(node))}

    def over(frame: Node) -> tuple[int, ...]:
        pictures = ((i, n) for i, n in enumerate(outputs) if n in images and n not in frames)
        return tuple(place for place, node in pictures if fits(node, frame))

    def role(node: Node) -> Role:
        if node in images:
            return Picture(levels[node], over(frames[node]) if node in frames else ())
        if not isinstance(node.action, Compute):
            return None
        if node.action.annotation is None:
            return _label(node, program)
        shape, to_pixels = _coordinates(node)
        frame = node.action.annotation.drawn_on
        return Overlay(shape, over(frame), to_pixels, _follower(node)) if shape else None

    return [role(node) for node in outputs]


def _masked_frame(node: Node) -> Node | None:
    """For one channel of bytes that followed some images: those images."""
    if (Edge(node).info.dtype, Edge(node).info.channels) != (DType.UINT8, 1):
        return None
    for each in lineage(node):
        if isinstance(each.action, Transform) and each.action.follows:
            return each.action.follows if fits(node, each) else None
    return None


def _chain(node: Node, arguments: dict[str, str]) -> list[Node]:
    nodes = [node]
    while isinstance(edge := node.arguments.get(arguments.get(node.op.op_name, "")), Edge):
        nodes.append(node := edge.node)
    return nodes


def _follower(node: Node) -> str:
    moved = _chain(node, _PASSED_ON | _SCALED)[-1]
    return moved.arguments["moved"].node.name if moved.op.op_name in _FOLLOWED else ""


def _coordinates(node: Node) -> tuple[AnnotationKind | None, Any]:
    """Looks back past padding, casts and scaling by constants. Encoded targets have no shape."""
    to_pixels: Any = 1.0
    for each in _chain(node, _PASSED_ON | _SCALED):
        assert isinstance(each.action, Compute)
        if (annotation := each.action.annotation) and annotation.kind != AnnotationKind.TARGETS:
            padded_polygons = annotation.kind == AnnotationKind.POLYGONS and each is not node
            return None if padded_polygons else annotation.kind, to_pixels
        if each.op.op_name in _SCALED:
            factor = each.arguments["right"]
            if isinstance(factor, Edge) or not (factor := np.array(factor)).all():
                break
            if factor.dtype.kind not in "iuf" or factor.ndim > 1:
                break
            to_pixels = to_pixels * factor if each.op.op_name == "divide" else to_pixels / factor
    return None, to_pixels


def _label(node: Node, program: Program) -> Label | None:
    chain = _chain(node, _PASSED_ON | _SOFTENED | _FOLLOWED)
    origin, soft = chain[-1], any(each.op.op_name in _SOFTENED for each in chain)
    for dataset, source in program.sources.items():
        if origin in (dataset.published.get("labels"), dataset.published.get("box_labels")):
            names: Any = getattr(source, "class_names", ())
            if isinstance(source, CocoSource):
                pairs = zip(source.class_labels.tolist(), source.index.categories, strict=True)
                names = {label: category.name for label, category in pairs}
            return Label(names, soft, _follower(node))
    # A field of the user's own data may be a label, unlike a draw or a size.
    own = origin.op.op_name.startswith(("readers.", "external_source"))
    own &= not origin.op.op_name.startswith(("readers.coco.", "readers.frame_numbers"))
    text = Edge(node).info.dtype == DType.STR
    return Label((), soft, _follower(node)) if own or soft or text else None
