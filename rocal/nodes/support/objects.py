"""A batch's boxes, keypoints and polygons, and the maths of moving all of them at once."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from rocal import _native
from rocal._dtypes import Array
from rocal.errors import ArgumentError, GraphError
from rocal.graph.annotations import BOX_KINDS, Annotation, AnnotationKind
from rocal.graph.arguments import edge_of, integer, plain
from rocal.graph.graph import current_graph
from rocal.graph.moves import Motion
from rocal.graph.node import Edge
from rocal.graph.ragged import Ragged, as_ragged, bounds, kept_counts, owners, places
from rocal.graph.rows import Rows

FAR = 1e9  # No pixel is out there, and the areas of smaller boxes fit a float32.
_NEAREST = 1e-6  # A perspective's least divisor. It is 1 in the middle of its end points.


class MovedBoxes(NamedTuple):
    """Boxes after some moves, and how much of each is left, which decides whether it is kept."""

    corners: Array  # [boxes, 4]: left, top, right, bottom, clipped.
    visibility: Array  # The share of its area that clipping left; 0 if a crop drops the box.
    least_share: Array  # The least that one move left, crops by centres aside.
    warped_share: Array  # The least that a warp left, of the area that its zoom alone would give.


def or_published(edge: Edge | None, name: str) -> Edge:
    """The edge, or if it is None the reader's of that name, as rocAL's ops need not be given
    theirs.
    """
    if edge is not None:
        return edge
    for node in current_graph().nodes:
        if name in node.published:
            return Edge(node.published[name])
    raise ArgumentError(f"give the op {name.replace('_', ' ')}: no reader before it has any")


def boxes_in(edge: object) -> Annotation:
    """The annotation of an edge of boxes. It refuses anything else."""
    annotation = edge.node.annotation if isinstance(edge, Edge) else None
    if not annotation or annotation.kind not in BOX_KINDS:
        source = edge.node if isinstance(edge, Edge) else repr(edge)
        raise ArgumentError(f"{source} is not a list of boxes. Mark your own with fn.as_boxes")
    return annotation


def plain_numbers(name: str, value: object) -> Edge:
    """Refuses masks and targets, whose values may be Drawings and not arrays or Ragged."""
    edge = edge_of("numbers", value, name)
    annotation = edge.node.annotation
    if annotation and annotation.kind in (AnnotationKind.MASKS, AnnotationKind.TARGETS):
        raise ArgumentError(f"{name} cannot be the {annotation.kind} from {edge.node}")
    return edge


def common_counts(rows: Rows, edges: Sequence[Edge]) -> Array:
    """Each sample's number of objects. A sample whose lists disagree on it is bad."""
    values = (rows[edge] for edge in edges)
    shapes = (as_ragged(v).shapes if isinstance(v, np.ndarray) else v.shapes for v in values)
    counts, *others = (each[:, 0] for each in shapes)

    def check(edge: Edge, own: Array) -> None:
        rows.refuse_where(
            own != counts,
            lambda r: f"it has {counts[r]} items in {edges[0].node}, but {own[r]} in {edge.node}",
            "Give the op lists that have been through the same fn.follow calls, or correct them",
        )

    for edge, own in zip(edges[1:], others, strict=True):
        check(edge, own)
    return counts


def corners(boxes: Ragged, annotation: Annotation) -> Array:
    """All the batch's boxes as left, top, right and bottom, whichever form they are in."""
    return corners_of(boxes.items) if annotation.kind == AnnotationKind.XYWH else boxes.items


def corners_of(boxes: Array) -> Array:
    """Converts left, top, width and height to left, top, right and bottom."""
    return np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])


def xywh_of(corners: Array) -> Array:
    return np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]])


def area(corners: Array) -> Array:
    sides = np.maximum(corners[:, 2:] - corners[:, :2], 0)
    return np.multiply(*sides.T)


def move_boxes(corners: Array, counts: Array, motions: Sequence[Motion]) -> MovedBoxes:
    """Takes boxes through the motions. A box becomes the smallest one around its moved corners."""
    flags = np.empty((len(motions), 2, len(counts)), np.uint8)
    for own, motion in zip(flags, motions, strict=True):
        own[0], own[1] = motion.by_centres, motion.warps
    moved, shares = _native.move_boxes(
        np.ascontiguousarray(corners, np.float64),
        bounds(counts),
        np.array([motion.matrix for motion in motions], np.float64),
        np.array([motion.size for motion in motions], np.int64),
        flags,
        _NEAREST,
    )
    return MovedBoxes(moved, *shares)


def mirrored_order(pairs: object, joints: int) -> tuple[int, ...]:
    """The joint that each one becomes in a mirror, from `flip_pairs`. Empty if that is None."""
    if pairs is None:
        return ()
    if not isinstance(pairs := plain(pairs), list) or not all(
        isinstance(plain(pair), list) and len(pair) == 2 for pair in pairs
    ):
        raise ArgumentError(f"flip_pairs must be a list of pairs of joints, not {pairs!r}")
    named = [integer("flip_pairs", joint, 0, joints - 1) for pair in pairs for joint in pair]
    if len(set(named)) < len(named):
        raise ArgumentError("flip_pairs names a joint twice")
    partners = {joint: named[place ^ 1] for place, joint in enumerate(named)}
    return tuple(partners.get(joint, joint) for joint in range(joints))


def move_keypoints(
    rows: Rows, keypoints: Ragged, motions: Sequence[Motion], order: Sequence[int]
) -> Ragged:
    """Takes keypoints through the motions. Those that leave the image become all zeros: unlabelled.

    `order` is the result of `mirrored_order`.
    """
    samples, items = owners(keypoints.counts), keypoints.items
    points, shown = items[..., :2], items[..., 2] > 0
    mirrored = np.zeros(len(keypoints.counts), bool)
    for motion in motions:
        if _has_horizon(motion.matrix):
            shown &= _clearances(motion.matrix[samples], points) > 0
        points = motion.apply(points, samples)
        shown &= _inside(points, motion.size[::-1].T[samples, None])
        mirrored ^= motion.mirrors
    moved = np.where(shown[..., None], np.dstack([points, items[..., 2]]), 0).astype(np.float32)
    if order:
        moved = np.where(mirrored[samples, None, None], moved[:, order], moved)
    elif mirrored.any() and moved.shape[1] > 1:
        raise GraphError(
            f"{rows.node} mirrors keypoints, and nothing says which of them are left and right. "
            "Give it the joints that change places, as in flip_pairs=[(1, 2), (3, 4)], or "
            "flip_pairs=[] if none does"
        )
    return keypoints.with_items(moved)


def move_polygons(polygons: Ragged, motions: Sequence[Motion]) -> Ragged:
    """Takes polygons through the motions. Only what is past a perspective's horizon is cut off."""
    dtype = polygons.flat.dtype
    for end, motion in enumerate(motions, 1):
        if _has_horizon(motion.matrix):
            polygons = _cut_polygons(polygons, _joined(motions[:end]).matrix)
    vertices = polygons.items.astype(dtype)
    points = polygons.items[:, None, 2:]
    vertices[:, None, 2:] = _joined(motions).apply(points, owners(polygons.counts))
    return polygons.with_items(vertices)


def _joined(motions: Sequence[Motion]) -> Motion:
    return motions[-1]._replace(matrix=reduce(np.matmul, [m.matrix for m in reversed(motions)]))


def _cut_polygons(polygons: Ragged, matrices: Array) -> Ragged:
    """Cuts off what is past the horizon, in float64 because the new vertices are very near it."""
    vertices, starts = polygons.items.astype(np.float64), polygon_starts(polygons)
    nexts = np.arange(1, len(vertices) + 1)
    nexts[np.roll(starts, -1) - 1] = starts  # Each one's last vertex leads back to its first.
    clear = _clearances(matrices[owners(polygons.counts)], vertices[:, None, 2:])[:, 0]
    doubled = vertices.repeat(2, axis=0)
    doubled[:, 2:] = _cut_outlines(vertices[:, 2:], clear, nexts).reshape(-1, 2)
    return Ragged.of_items(doubled, 2 * polygons.counts).select(~np.isnan(doubled[:, 2]))


def polygon_starts(polygons: Ragged) -> Array:
    """The place of each polygon's first vertex, among all the batch's."""
    keys = np.column_stack([owners(polygons.counts), polygons.items[:, :2]])
    return np.flatnonzero(np.diff(keys, axis=0, prepend=-1).any(axis=1))


def select_polygons(polygons: Ragged, counts: Array, kept: Array) -> Ragged:
    """Keeps the polygons of the `kept` objects, and numbers those objects afresh."""
    firsts = np.cumsum(counts) - counts
    objects = firsts[owners(polygons.counts)] + polygons.items[:, 0].astype(np.int64)
    numbers = np.zeros(len(kept), np.int64)
    numbers[kept] = places(kept_counts(counts, kept))
    vertices = polygons.items.copy()
    vertices[:, 0] = numbers[objects]
    return polygons.with_items(vertices).select(kept[objects])


def outlined_counts(polygons: Ragged) -> Array:
    """Each sample's number of objects, as far as its polygons show."""
    counts = np.zeros(len(polygons.counts), np.int64)
    np.maximum.at(counts, owners(polygons.counts), polygons.items[:, 0].astype(np.int64) + 1)
    return counts


def join_polygons(polygons: Ragged, objects: Array, counts: Array) -> Ragged:
    """As `Ragged.joined`, and numbers the objects afresh. Each sample had so many `objects`."""
    firsts = bounds(objects)[:-1]
    vertices = polygons.items.copy()
    vertices[:, 0] += (firsts - firsts[bounds(counts)[:-1]].repeat(counts)).repeat(polygons.counts)
    return polygons.with_items(vertices).joined(counts)


def _inside(points: Array, ends: Array) -> Array:
    return np.logical_and.reduce((points >= 0) & (points <= ends), axis=-1)


def _has_horizon(matrices: Array) -> bool:
    """A perspective warp shows only what is on one side of a line in its input: its horizon.

    Points near that line go far away. Those past it are nowhere, though the matrix places them.
    """
    return bool(matrices[:, 2, :2].any())


def _clearances(matrices: Array, points: Array) -> Array:
    """How far each point is on the visible side of the horizon. It is negative on the other.

    `points` is [objects, points, 2], and there is a matrix for each object.
    """
    return (points * matrices[:, None, 2, :2]).sum(axis=2) + matrices[:, 2, 2:] - _NEAREST


def _cut_outlines(points: Array, clear: Array, nexts: Array) -> Array:
    """Cuts closed outlines at the horizon. `nexts` has the index of the point after each.

    Gives [points, 2, 2]: each point, and where the side from it crosses. Either may be NaN.
    """
    shown = clear > 0
    share = clear / np.where(shown != shown[nexts], clear - clear[nexts], np.nan)
    crossings = points + (points[nexts] - points) * share[:, None]
    return np.stack([np.where(shown[:, None], points, np.nan), crossings], axis=1)
