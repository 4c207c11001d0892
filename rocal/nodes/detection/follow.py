"""Moves annotations as their images were moved."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from rocal._dtypes import FLOAT_DTYPES, Array
from rocal.errors import ArgumentError
from rocal.graph.actions import Action, Compute, Transform
from rocal.graph.annotations import BOX_KINDS, Annotation, AnnotationKind, Change, Derivation
from rocal.graph.arguments import edge_of, number
from rocal.graph.declare import op
from rocal.graph.geometry import History, history, lineage
from rocal.graph.info import TensorInfo, bounded
from rocal.graph.moves import Crop, Motion
from rocal.graph.node import Edge, Node
from rocal.graph.ragged import as_ragged
from rocal.graph.rows import Rows
from rocal.nodes.support import objects
from rocal.nodes.support.image_op import channels_of, transform

__all__ = ["follow"]

_UNLIKE_MASK = "its mask is {}, and its image is {}"
_ALIKE_MASK = "Give fn.follow masks of the size that their images had before any op"


def follow(
    images: Edge,
    *annotations: Edge,
    min_visibility: float = 0.0,
    min_size: float = 0.0,
    fill_value: float = 0,
    flip_pairs: Sequence[Sequence[int]] | None = None,
    name: str | None = None,
) -> Any:
    """Moves annotations through every geometric op that made `images`, cropped decodes included.

    Returns an edge for each annotation, in order; for just one, that edge itself. They may be
    boxes, keypoints, polygons, a reader's masks, mask images, and other lists with an item for each
    object, such as labels.

    Boxes are clipped. An object is dropped from all the lists together if nothing is left of its
    box, or less than `min_visibility` of its area, or if a side ends up below `min_size` pixels.
    Masks take the nearest pixel. Mask images get `fill_value` where the image gets padding or fill.

    `flip_pairs` are the keypoints that change places in a mirror, as in `as_keypoints`. They are
    needed for a reader's keypoints whose names do not tell left from right.
    """
    moved = _follow(images, annotations, min_visibility, min_size, flip_pairs, name=name)
    results = tuple(
        _result(moved, images, edge, fill_value, name=f"{moved.node.name}.{place}")
        for place, edge in enumerate(annotations)
    )
    return results[0] if len(results) == 1 else results


class _Followed(NamedTuple):
    """One list, with its annotation and the moves that it must follow. Labels have neither."""

    edge: Edge
    annotation: Annotation | None
    history: History | None

    @classmethod
    def of(cls, images: Edge, edge: Edge, flip_pairs: object) -> "_Followed":
        if not edge.info.is_numbers_or_text or edge.info.shape == ():
            raise ArgumentError(f"{edge.node} is neither images nor a list of objects")
        if not (annotation := edge.node.annotation):
            return cls(edge, None, None)
        if annotation.kind == AnnotationKind.TARGETS:
            raise ArgumentError(f"{edge.node} is padded or encoded: follow before doing that")
        if images.info.sequence_length:
            raise ArgumentError(f"only mask images can follow sequences, and {edge.node} is not")
        if annotation.kind == AnnotationKind.KEYPOINTS and flip_pairs is not None:
            assert edge.info.item_shape
            order = objects.mirrored_order(flip_pairs, edge.info.item_shape[0])
            annotation = replace(annotation, mirrored_order=order)
        way = history(images.node, annotation.drawn_on).check_mapped(for_points=True)
        return cls(edge, annotation, way)

    @property
    def kind(self) -> AnnotationKind | None:
        return self.annotation.kind if self.annotation else None


def _move_together(
    rows: Rows, lists: Sequence[_Followed], min_visibility: float, min_size: float
) -> list[Any]:
    """The value of each list, moved, with the same objects dropped from all."""
    counted = [each.edge for each in lists if each.kind != AnnotationKind.POLYGONS]
    counts = objects.common_counts(rows, counted) if counted else np.zeros(len(rows), np.int64)
    kept = np.ones(counts.sum(), bool)
    motions: dict[Node, list[Motion]] = {}
    values = []
    for edge, annotation, way in lists:
        value = rows[edge]
        if not (annotation and way):
            values.append(as_ragged(value))
            continue
        if annotation.drawn_on not in motions:
            motions[annotation.drawn_on] = way.motions(rows)
        moves = motions[annotation.drawn_on]
        if annotation.kind in BOX_KINDS:
            moved = objects.move_boxes(objects.corners(value, annotation), counts, moves)
            corners = moved.corners.astype(np.float32)
            xywh = objects.xywh_of(corners)
            shorter = xywh[:, 2:].min(axis=1)
            kept &= (moved.visibility > 0) & (moved.visibility >= min_visibility * (1 - 1e-9))
            kept &= (shorter > 0) & (shorter >= min_size)
            values.append(
                value.with_items(xywh if annotation.kind == AnnotationKind.XYWH else corners)
            )
        elif annotation.kind == AnnotationKind.KEYPOINTS:
            values.append(objects.move_keypoints(rows, value, moves, annotation.mirrored_order))
        elif annotation.kind == AnnotationKind.POLYGONS:
            values.append(objects.move_polygons(value, moves))
        else:
            rows.refuse_unlike(value.shapes[:, 1:].T, moves[0].size, _UNLIKE_MASK, _ALIKE_MASK)
            values.append(value.moved(moves[1:]))
    if kept.all():
        return values
    return [
        objects.select_polygons(value, counts, kept)
        if each.kind == AnnotationKind.POLYGONS
        else value.select(kept)
        for value, each in zip(values, lists, strict=True)
    ]


@op("follow")
def _follow(
    images: Edge,
    annotations: Sequence[Edge],
    min_visibility: float,
    min_size: float,
    flip_pairs: object = None,
) -> Compute:
    """Moves all the lists together. Its value is a dict from each list's node to the result."""
    edge_of("images", images)
    if not annotations or not all(isinstance(edge, Edge) for edge in annotations):
        raise ArgumentError("give the images, and then each annotation's edge as its own argument")
    lists = [
        _Followed.of(images, edge, flip_pairs) for edge in annotations if not edge.info.is_images
    ]
    limits = number("min_visibility", min_visibility, 0, 1), number("min_size", min_size, 0)
    kinds = {each.kind for each in lists}
    if not kinds.intersection(BOX_KINDS) and (kinds == {None} or any(limits)):
        raise ArgumentError("none of its annotations is boxes. Mark your own with fn.as_boxes")
    if flip_pairs is not None and AnnotationKind.KEYPOINTS not in kinds:
        raise ArgumentError("flip_pairs is for keypoints, and none of its annotations is")

    def evaluate(rows: Rows) -> Any:
        values = _move_together(rows, lists, *limits)
        return {each.edge.node: value for each, value in zip(lists, values, strict=True)}

    return Compute(TensorInfo.opaque(), evaluate)


@op("follow.result")
def _result(moved: Edge, images: Edge, annotation: Edge, fill_value: float) -> Action:
    if annotation.info.is_images:
        return _mask_image(images, annotation, _mask_fill(annotation, fill_value))
    given, marked = annotation.info, annotation.node.annotation
    item = given.shape[1:] if given.shape else given.item_shape  # A fixed list may lose items too.
    if item is not None:
        info = TensorInfo.lists(given.dtype, item)
    else:
        info = TensorInfo.numbers(given.dtype, None if given.rank is None else (None,) * given.rank)
    return Compute(
        info,
        lambda rows: rows[moved][annotation.node],
        annotation=marked and replace(marked, drawn_on=images.node),
        derivation=Derivation(annotation.node, Change.FOLLOWED, follower=moved.node),
    )


def _mask_fill(mask: Edge, given: float) -> float:
    """A value that was rounded or clamped would be another class's id."""
    fill, dtype = number("fill_value", given), mask.info.dtype
    if dtype not in FLOAT_DTYPES:
        limits = np.iinfo(dtype)
        if fill % 1 or not limits.min <= fill <= limits.max:
            raise ArgumentError(
                f"fill_value is {given}, which the {dtype} masks of {mask.node} cannot hold. "
                "Give another, or decode the masks with fn.decoders.mask, which gives int64"
            )
    return fill


def _mask_image(images: Edge, mask: Edge, fill: float) -> Transform:
    followed = next((node.follows for node in lineage(mask.node) if node.follows), None)
    way = history(images.node, followed).check_mapped(for_points=False)
    if mask.info.sequence_length != way.start.info.sequence_length:
        raise ArgumentError(f"{mask.node} and {way.start} differ in their number of frames")

    both_fixed = None not in (mask.info.shape, way.start.info.shape) and not way.decoded

    def whole(rows: Rows, sizes: Array) -> tuple[Array, Array]:
        rows.seen_by(mask.node).refuse_unlike(
            sizes, way.start_sizes(rows), _UNLIKE_MASK, _ALIKE_MASK, graph_at_fault=both_fixed
        )
        return np.zeros_like(sizes), sizes

    moves = [Crop(whole, lambda extent: extent), *way.for_mask((fill,) * channels_of(mask))]
    moved = transform(mask, moves, mask.info.dtype)
    info = bounded(moved.info, images.node.extent())
    return replace(moved, info=info, extent=images.node.find_extent, follows=images.node)
