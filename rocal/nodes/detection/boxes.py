"""Marks the user's own lists as annotations."""

from collections.abc import Sequence

import numpy as np

from rocal._dtypes import Array
from rocal.errors import ArgumentError
from rocal.graph.actions import Compute
from rocal.graph.annotations import Annotation, AnnotationKind
from rocal.graph.arguments import edge_of, flag, integer, optional_flag
from rocal.graph.declare import op
from rocal.graph.geometry import image_sizes
from rocal.graph.info import Kind, TensorInfo
from rocal.graph.node import Edge, Node
from rocal.graph.ragged import Ragged, as_ragged, owners
from rocal.graph.rows import Rows
from rocal.nodes.support.objects import FAR, corners_of, mirrored_order, plain_numbers
from rocal.types import DType

__all__ = ["as_boxes", "as_keypoints"]

_FORMATS = ("ltrb", "xywh", "cxcywh")
_MAX_JOINTS = 1 << 16


@op()
def as_boxes(
    images: Edge,
    boxes: Edge | Sequence[Edge],
    *,
    format: str = "ltrb",
    relative: bool = False,
    adjust_orientation: bool | None = None,
) -> Compute:
    """Marks your own numbers as boxes, so that `follow` can move them.

    `images` is the encoded files, or the images, that the boxes are drawn on. `boxes` is one edge
    of [k, 4] or [4 * k] numbers, or a list of four edges with a coordinate each. `format` says what
    the four numbers are: "ltrb", "xywh" or "cxcywh". The result is always float32 [k, 4] of left,
    top, right and bottom, in pixels.

    With `relative`, the coordinates run from 0 to 1 across the image. For files, that is the image
    that their decoder gives, unless `adjust_orientation` says whether it is turned upright.
    """
    edges = _coordinates("boxes", boxes, (1, 4))
    if not isinstance(format, str) or (order := format.lower()) not in _FORMATS:
        raise ArgumentError(f"format must be 'ltrb', 'xywh' or 'cxcywh', not {format!r}")
    scaled = flag("relative", relative)
    turned = optional_flag("adjust_orientation", adjust_orientation)

    def evaluate(rows: Rows) -> Ragged:
        corners, counts = _objects(rows, edges, (4,))
        if order == "cxcywh":
            corners[:, :2] -= corners[:, 2:] / 2
        if order != "ltrb":
            corners = corners_of(corners)
        backwards = (corners[:, 2:] < corners[:, :2]).any(axis=1)
        cause = f"read as {order}, one of its boxes has a negative side"
        _refuse(rows, counts, backwards, cause, "Correct `format` or the box")
        if scaled:
            corners *= np.tile(image_sizes(rows, images.node, turned)[::-1].T, 2)[owners(counts)]
        return Ragged.of_items(corners.astype(np.float32), counts)

    annotation = Annotation(AnnotationKind.BOXES, _drawn_on(images))
    return Compute(TensorInfo.lists(DType.FLOAT32, (4,)), evaluate, annotation=annotation)


@op()
def as_keypoints(
    images: Edge,
    keypoints: Edge | Sequence[Edge],
    *,
    num_joints: int,
    visibility: bool = True,
    flip_pairs: Sequence[Sequence[int]] | None = None,
    relative: bool = False,
    adjust_orientation: bool | None = None,
) -> Compute:
    """Marks your own numbers as keypoints, so that `follow` can move them.

    The result is float32 [k, num_joints, 3] of x, y and visibility. `keypoints` is one edge of that
    shape or flat, or a list of edges: x, y and visibility. A visibility of 0 means unlabelled. With
    `visibility=False` the input has only x and y, and each joint gets a visibility of 1.

    `flip_pairs` lists the joints that change places in a mirror, such as the left and the right
    eye. Keypoints cannot be mirrored without it, and `[]` says that no joint has a side. The other
    arguments are those of `as_boxes`.
    """
    joints = integer("num_joints", num_joints, 1, _MAX_JOINTS)
    width = 3 if flag("visibility", visibility) else 2
    edges = _coordinates("keypoints", keypoints, (1, width))
    scaled = flag("relative", relative)
    turned = optional_flag("adjust_orientation", adjust_orientation)

    def evaluate(rows: Rows) -> Ragged:
        given, counts = _objects(rows, edges, (joints, width))
        if scaled:
            given[..., :2] *= image_sizes(rows, images.node, turned)[::-1].T[owners(counts), None]
        points = np.ones((len(given), joints, 3), np.float32)
        points[..., :width] = given
        return Ragged.of_items(points, counts)

    drawn_on, order = _drawn_on(images), mirrored_order(flip_pairs, joints)
    annotation = Annotation(AnnotationKind.KEYPOINTS, drawn_on, order)
    return Compute(TensorInfo.lists(DType.FLOAT32, (joints, 3)), evaluate, annotation=annotation)


def _drawn_on(images: Edge) -> Node:
    if not isinstance(images, Edge) or images.info.kind != Kind.FILE:
        edge_of("images", images, "its first input, unless it is encoded files,")
    if images.info.sequence_length:
        raise ArgumentError(f"{images.node} gives sequences, which only mask images can follow")
    return images.node


def _coordinates(name: str, value: object, lengths: tuple[int, int]) -> list[Edge]:
    edges = list(value) if isinstance(value, list | tuple) else [value]
    if len(edges) not in lengths:
        raise ArgumentError(f"{name} must be one edge or {lengths[1]}, not {len(edges)}")
    return [plain_numbers(name, edge) for edge in edges]


def _objects(rows: Rows, edges: list[Edge], item: tuple[int, ...]) -> tuple[Array, Array]:
    """The batch's objects as float64 [objects, *item], and each sample's count."""
    values = [as_ragged(rows[edge]) for edge in edges]
    each = int(np.prod(item)) // len(edges)
    counts = values[0].shapes.prod(axis=1) // each

    def check(edge: Edge, shapes: Array) -> None:
        wrong = shapes.prod(axis=1) != counts * each
        if len(edges) == 1 and shapes.shape[1] > 1:
            wrong |= (counts > 0) & ~np.isin(shapes[:, -1], (item[-1], each))
        wanted = f"a list of {list(item)}" if edge is edges[0] else f"as in {edges[0].node}"
        rows.refuse_where(
            wrong,
            lambda r: f"its shape in {edge.node} is {shapes[r].tolist()}, which is not {wanted}",
            "Give the op numbers of that shape",
        )

    for edge, value in zip(edges, values, strict=True):
        check(edge, value.shapes)
    numbers = np.stack([value.flat for value in values], axis=-1, dtype=np.float64)
    wild = ~(np.abs(numbers.reshape(-1, each * len(edges))) < FAR).all(axis=1)
    cause = f"one of its coordinates is not a number below {FAR:.0e}"
    _refuse(rows, counts, wild, cause, "Correct the data, or the ops that work it out")
    return numbers.reshape(-1, *item), counts


def _refuse(rows: Rows, counts: Array, wrong: Array | np.bool_, cause: str, advice: str) -> None:
    if wrong.any():
        rows.refuse(dict.fromkeys(owners(counts)[wrong].tolist(), cause), advice)
