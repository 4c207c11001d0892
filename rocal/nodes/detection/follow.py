"""Moves annotations as their images were moved."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from rocal._dtypes import FLOAT_DTYPES, Array
from rocal.errors import ArgumentError, GraphError
from rocal.graph.actions import Action, Compute, Transform
from rocal.graph.annotations import BOX_KINDS, Annotation, AnnotationKind, Change, Derivation
from rocal.graph.arguments import edge_of, number
from rocal.graph.declare import op
from rocal.graph.geometry import History, Routes, history, lineage
from rocal.graph.info import TensorInfo, bounded
from rocal.graph.moves import Crop
from rocal.graph.node import Edge
from rocal.graph.ragged import Ragged, as_ragged, kept_counts
from rocal.graph.rows import Rows
from rocal.nodes.support import objects
from rocal.nodes.support.image_op import channels_of, transform

__all__ = ["follow"]

_UNLIKE_MASK = "its mask is {}, and its image is {}"
_ALIKE_MASK = (
    "If EXIF data has turned the photo, give its decoder adjust_orientation=False. Otherwise give "
    "fn.follow masks of the size that their images had before any op"
)


def follow(
    images: Edge,
    *annotations: Edge,
    min_visibility: float = 0.0,
    min_size: float = 0.0,
    min_warped_area: float = 0.0,
    max_aspect_ratio: float | None = None,
    fill_value: float = 0,
    flip_pairs: Sequence[Sequence[int]] | None = None,
    name: str | None = None,
) -> Any:
    """Moves annotations through every geometric op that made `images`, cropped decodes included.

        boxes, labels = fn.follow(images, boxes, labels)

    It returns an edge for each annotation, in order, or for just one that edge itself. They may be
    boxes, keypoints, polygons, a reader's masks, mask images, and other lists with an item for each
    object, such as labels. After a mosaic, each list has the objects of all four images.

    Boxes are clipped to the image. An object is dropped from all the lists together if nothing is
    left of its box, if less than `min_visibility` of its area is, or if a side ends up below
    `min_size` pixels. It is also dropped if its long side is over `max_aspect_ratio` times its
    short one, or if a warp leaves less than `min_warped_area` of the area that its zoom alone would
    give. Ultralytics has `min_size=2, min_warped_area=0.1, max_aspect_ratio=100`.

    Masks take the nearest pixel. Mask images get `fill_value` where the image gets padding or fill.

    `flip_pairs` are the keypoints that change places in a mirror, as in `as_keypoints`. They are
    needed for a reader's keypoints whose names do not tell left from right.
    """
    limits = min_visibility, min_size, flip_pairs, min_warped_area, max_aspect_ratio
    moved = _follow(images, annotations, *limits, name=name)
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
        way = history(images.node, annotation.drawn_on).check_mapped(for_points=True, may_mix=True)
        return cls(edge, annotation, way)

    @property
    def kind(self) -> AnnotationKind | None:
        return self.annotation.kind if self.annotation else None


class _Limits(NamedTuple):
    """What a box must measure up to, or its object is dropped."""

    min_visibility: float
    min_size: float
    min_warped_area: float
    max_aspect_ratio: float | None

    def passed_by(self, moved: objects.MovedBoxes, sides: Array) -> Array:
        shorter = np.minimum(*sides.T)
        kept = (moved.visibility > 0) & (moved.visibility >= self.min_visibility * (1 - 1e-9))
        kept &= (shorter > 0) & (shorter >= self.min_size)
        if self.min_warped_area:
            kept &= moved.warped_share >= self.min_warped_area * (1 - 1e-9)
        if self.max_aspect_ratio:
            kept &= np.maximum(*sides.T) <= self.max_aspect_ratio * shorter
        return kept


def _move_together(rows: Rows, lists: Sequence[_Followed], limits: _Limits) -> list[Any]:
    """The value of each list, moved, with the same objects dropped from all.

    If samples were mixed, each route is a sample of its own until the end, when they are joined.
    """
    if not lists:
        return []
    ways = {each.annotation.drawn_on: each.history for each in lists if each.annotation}
    routes = {drawn_on: way.routes(rows) for drawn_on, way in ways.items() if way}
    _, starts, joined = next(iter(routes.values()))
    counted = [each.edge for each in lists if each.kind != AnnotationKind.POLYGONS]
    counts = (
        objects.common_counts(rows, counted)
        if counted
        else objects.outlined_counts(rows[lists[0].edge])
    )
    counts = counts if starts is None else counts[starts]
    kept = np.ones(counts.sum(), bool)
    values = []
    for edge, annotation, _ in lists:
        value = rows[edge] if annotation else as_ragged(rows[edge])
        if starts is not None:
            if not annotation:
                _check_items_alike(rows, edge, value)
            value = value.take(starts)
        if annotation:
            value = _moved(rows, value, annotation, routes[annotation.drawn_on], limits, kept)
        values.append(value)
    outlines = [each.kind == AnnotationKind.POLYGONS for each in lists]
    if not kept.all():
        values = [
            objects.select_polygons(value, counts, kept) if is_outline else value.select(kept)
            for value, is_outline in zip(values, outlines, strict=True)
        ]
    if joined is None:
        return values
    return [
        objects.join_polygons(value, kept_counts(counts, kept), joined)
        if is_outline
        else value.joined(joined)
        for value, is_outline in zip(values, outlines, strict=True)
    ]


def _moved(
    rows: Rows, value: Any, annotation: Annotation, routes: Routes, limits: _Limits, kept: Array
) -> Any:
    """One annotation, moved. Boxes also clear `kept` for the objects that are to be dropped."""
    motions = routes.motions
    if annotation.kind in BOX_KINDS:
        moved = objects.move_boxes(objects.corners(value, annotation), value.counts, motions)
        corners = moved.corners.astype(np.float32)
        kept &= limits.passed_by(moved, corners[:, 2:] - corners[:, :2])
        is_xywh = annotation.kind == AnnotationKind.XYWH
        return value.with_items(objects.xywh_of(corners) if is_xywh else corners)
    if annotation.kind == AnnotationKind.KEYPOINTS:
        return objects.move_keypoints(rows, value, motions, annotation.mirrored_order)
    if annotation.kind == AnnotationKind.POLYGONS:
        return objects.move_polygons(value, motions)
    sizes = np.zeros((2, 2, len(rows)), np.int64)  # By the rows that they were made for.
    starts = slice(None) if routes.starts is None else routes.starts
    sizes[:, :, starts] = value.shapes[:, 1:].T, motions[0].size
    rows.refuse_unlike(sizes[0], sizes[1], _UNLIKE_MASK, _ALIKE_MASK)
    return value.moved(motions[1:])


def _check_items_alike(rows: Rows, edge: Edge, value: Ragged) -> None:
    shapes = value.shapes[value.counts > 0, 1:]
    if (shapes != shapes[:1]).any():
        raise GraphError(
            f"the items of {edge.node} differ in shape from sample to sample, so the lists of "
            "mixed samples cannot be joined. Pad the items to one shape"
        ).at(rows.node)


@op("follow")
def _follow(
    images: Edge,
    annotations: Sequence[Edge],
    min_visibility: float,
    min_size: float,
    flip_pairs: object = None,
    min_warped_area: float = 0.0,
    max_aspect_ratio: float | None = None,
) -> Compute:
    """Moves all the lists together. Its value is a dict from each list's node to the result."""
    edge_of("images", images)
    if not annotations or not all(isinstance(edge, Edge) for edge in annotations):
        raise ArgumentError("give the images, and then each annotation's edge as its own argument")
    lists = [
        _Followed.of(images, edge, flip_pairs) for edge in annotations if not edge.info.is_images
    ]
    limits = _Limits(
        number("min_visibility", min_visibility, 0, 1),
        number("min_size", min_size, 0),
        number("min_warped_area", min_warped_area, 0, 1),
        None if max_aspect_ratio is None else number("max_aspect_ratio", max_aspect_ratio, 1),
    )
    kinds = {each.kind for each in lists}
    if not kinds.intersection(BOX_KINDS) and (kinds == {None} or any(limits)):
        raise ArgumentError("none of its annotations is boxes. Mark your own with fn.as_boxes")
    if flip_pairs is not None and AnnotationKind.KEYPOINTS not in kinds:
        raise ArgumentError("flip_pairs is for keypoints, and none of its annotations is")
    if len({tuple(each.history.mixers) for each in lists if each.history}) > 1:
        raise ArgumentError(
            "some of its annotations have followed an op that mixes samples, and others have not"
        )

    def evaluate(rows: Rows) -> Any:
        values = _move_together(rows, lists, limits)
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
    """The stages that move a mask image as `images` were moved, since it last followed any."""
    followed = next((node.follows for node in lineage(mask.node) if node.follows), None)
    way = history(images.node, followed).check_mapped(for_points=False, may_mix=True)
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
