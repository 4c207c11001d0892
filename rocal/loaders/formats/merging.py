"""Puts together what the branches of `fn.interleave` have made for their rows of a batch."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from rocal._dtypes import Array
from rocal.backends.base import Backend
from rocal.backends.tasks import Files, Images
from rocal.backends.waiting import Work
from rocal.errors import ArgumentError
from rocal.graph.actions import Action, Compute, FileField, Ready
from rocal.graph.annotations import Annotation, AnnotationKind
from rocal.graph.arguments import kind_of, plain
from rocal.graph.branches import Made, locate
from rocal.graph.info import Axis, Extent, Kind, TensorInfo, bounded
from rocal.graph.node import Edge, Node
from rocal.graph.ordering import Deferred
from rocal.graph.ragged import Ragged, as_ragged, bounds, spans
from rocal.graph.rows import Rows
from rocal.graph.table import Table
from rocal.loaders.stores.arena import ArenaFiller, copy_job
from rocal.nodes.support.image_op import loaded
from rocal.types import DType


def merged(
    records: Edge, tables: Sequence[Table], values: Sequence[Any], drawn_on: Edge | None
) -> Action:
    """The action that joins one result of all the branches, of whatever kind it is.

    `values` has a node or a constant for each branch.
    """
    nodes = [each for each in values if isinstance(each, Node)]
    for node in nodes[1:]:
        if _described(node) != _described(nodes[0]):
            raise ArgumentError(
                f"its branches must give the same kind of data, but {nodes[0]} gives "
                f"{_described(nodes[0])} and {node} gives {_described(node)}"
            )
    if not nodes or nodes[0].info.is_numbers_or_text:
        return _numbers(records, values, nodes, drawn_on)
    if len(nodes) < len(values):
        raise ArgumentError(f"a constant cannot stand for the {_described(nodes[0])} of {nodes[0]}")
    if nodes[0].info.kind == Kind.FILE:
        return _MergedFiles(records, tables, nodes)
    return loaded(_images(records, nodes))


def _described(node: Node) -> str:
    info = node.info
    frames = f", {info.sequence_length} frames" if info.sequence_length else ""
    if info.is_images:
        order, scale = "BGR" if info.bgr else f"{info.channels} channels", info.value_scale
        return f"{info.kind}s ({info.dtype}, {info.layout}, {order}{frames}, from {scale})"
    if info.is_numbers_or_text:
        return f"{node.annotation_kind or kind_of(Edge(node))} ({info.dtype}, {info.rank} axes)"
    return kind_of(Edge(node)) + frames


def _order(made: Made, frames: int = 1) -> Array:
    """For each row of the batch: its place among the branches' rows, taken one after another."""
    order = np.argsort(np.concatenate([share.places for share, _ in made]))
    return (order[:, None] * frames + np.arange(frames)).reshape(-1)


def _numbers(
    records: Edge, values: Sequence[Any], nodes: list[Node], drawn_on: Edge | None
) -> Compute:
    constants = {n: np.array(plain(v)) for n, v in enumerate(values) if not isinstance(v, Node)}
    info = _numbers_info([node.info for node in nodes], list(constants.values()))
    dtype = str if info.dtype == DType.STR else info.dtype

    def evaluate(rows: Rows) -> Array | Ragged:
        parts = [
            np.broadcast_to(constant, (len(share.places), *constant.shape)).astype(dtype)
            if (constant := constants.get(share.branch)) is not None
            else given[values[share.branch]]
            for share, given in rows[records]
        ]
        order = _order(rows[records])
        if info.shape is not None:
            flat = [part.flat if isinstance(part, Ragged) else part for part in parts]
            return np.concatenate([part.reshape(-1, *info.shape) for part in flat])[order]
        ragged = [as_ragged(part) for part in parts]
        shapes = np.concatenate([part.shapes for part in ragged])
        sizes = shapes.prod(axis=1)
        elements = spans(bounds(sizes)[order], sizes[order])
        return Ragged(np.concatenate([part.flat for part in ragged])[elements], shapes[order])

    return Compute(info, evaluate, annotation=_annotation(nodes, drawn_on))


def _numbers_info(infos: list[TensorInfo], constants: list[Array]) -> TensorInfo:
    """The type of the merged numbers or text.

    An axis whose size differs between branches varies.
    """
    kinds = {"U": DType.STR, "f": DType.FLOAT32, "i": DType.INT64, "b": DType.UINT8}
    for constant in constants:
        if constant.dtype.kind not in kinds:
            raise ArgumentError(f"a branch must hold edges, numbers or text, not {constant!s:.60}")
    dtype = infos[0].dtype if infos else kinds[np.result_type(*constants).kind]
    for constant in constants:
        if not _fits(constant, dtype):
            raise ArgumentError(
                f"another branch gives {dtype}, and {constant!s:.60} does not fit that"
            )
    infos = [*infos, *(TensorInfo.numbers(dtype, constant.shape) for constant in constants)]
    if len({info.rank for info in infos}) > 1:
        raise ArgumentError("its constants must have as many axes as the other branches' numbers")
    axes = None
    if infos[0].axes is not None:
        sizes = zip(*(info.sides or () for info in infos), strict=True)
        axes = tuple(Axis.of(own[0] if len(set(own)) == 1 else None) for own in sizes)
    info = replace(infos[0], axes=axes, padded=False)
    return info.as_list() if any(each.kind == Kind.LIST for each in infos) else info


def _fits(constant: Array, dtype: DType) -> bool:
    """Text fits only text. A number may be rounded to a float, but not changed to an integer."""
    if constant.dtype.kind == "U" or dtype == DType.STR:
        return constant.dtype.kind == "U" and dtype == DType.STR
    return "float" in dtype or bool((constant.astype(dtype) == constant).all())


def _annotation(nodes: list[Node], drawn_on: Edge | None) -> Annotation | None:
    if not nodes or not (first := nodes[0].annotation):
        return None
    if drawn_on is None:
        raise ArgumentError(
            f"it needs the files or the images that {nodes[0]} is for, in the same place of every "
            "branch. After an op that moves pixels, pass the annotations through fn.follow"
        )
    orders = {node.annotation.mirrored_order for node in nodes if node.annotation}
    # A reader's masks are drawn by now, and can no longer follow their images.
    kind = AnnotationKind.TARGETS if first.kind == AnnotationKind.MASKS else first.kind
    return Annotation(kind, drawn_on.node, orders.pop() if len(orders) == 1 else ())


def _images(records: Edge, nodes: list[Node]) -> Ready:
    frames = nodes[0].info.sequence_length or 1

    def evaluate(rows: Rows) -> Images:
        made: Made = rows[records]
        options = [given[nodes[share.branch]][0] for share, given in made]
        counts, order = np.array([len(images.offsets) for images in options]), _order(made, frames)
        choice = bounds(counts).searchsorted(order, "right") - 1
        own = order - bounds(counts)[choice]
        spread = [images.select(own * (choice == n)) for n, images in enumerate(options)]
        return Images.chosen(spread, choice)

    def roi(rows: Rows) -> tuple[Array, Array] | None:
        pairs = [given[nodes[share.branch]] for share, given in rows[records]]
        if not any(own for _, own in pairs):
            return None
        rois = [own or (0 * images.sizes, images.sizes) for images, own in pairs]
        start, size = np.concatenate(rois, axis=2)[..., _order(rows[records], frames)]
        return start, size

    extent = Deferred(lambda *extents: Extent.union(extents), *(n.find_extent for n in nodes))
    return Ready(bounded(nodes[0].info, extent(False)), evaluate, extent, roi=roi)


class _MergedFiles(FileField):
    """The branches' encoded files, which native threads copy into one buffer."""

    def __init__(self, records: Edge, tables: Sequence[Table], nodes: list[Node]) -> None:
        self.info = nodes[0].info
        self._records, self._tables, self._nodes = records, tables, nodes
        self._filler = ArenaFiller()

    def path(self, index: int) -> str | None:
        branch, own = locate(self._tables, index)
        return self._nodes[branch].file_path(own)

    def read(self, backend: Backend, rows: Rows) -> Work[Files]:
        parts: list[Files] = [
            given[self._nodes[share.branch]] for share, given in rows[self._records]
        ]
        places = [np.c_[p.buffer.address + p.samples["offset"], p.samples["size"]] for p in parts]
        where = np.concatenate(places)[_order(rows[self._records], rows.frames)]
        return self._filler.fill(backend, rows, partial(copy_job, where, parts))
