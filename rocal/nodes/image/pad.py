"""Pads images, lists and arrays, usually so that the samples of a batch can be stacked."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rocal import _native
from rocal._dtypes import FLOAT_DTYPES, Array
from rocal.errors import ArgumentError
from rocal.graph.actions import Action, Compute
from rocal.graph.annotations import AnnotationKind, Change, Derivation
from rocal.graph.arguments import (
    PerChannel,
    as_list,
    integer,
    is_numbers,
    number,
    per_channel,
    side_pair,
)
from rocal.graph.array_steps import ArrayValue
from rocal.graph.declare import op, sharing
from rocal.graph.info import Axis, Extent, Kind, TensorInfo
from rocal.graph.moves import Move, Pad
from rocal.graph.node import Edge
from rocal.graph.ragged import Ragged, as_ragged
from rocal.graph.rows import Rows
from rocal.nodes.support.array_steps import window_of
from rocal.nodes.support.image_op import channels_of, image_op
from rocal.nodes.support.numbers import by_steps

__all__ = ["pad"]


@image_op()
def _pad_images(
    images: Edge,
    *,
    size: int | Sequence[int] | None = None,
    align: int | Sequence[int] = 1,
    border: int | Sequence[int] = 0,
    fill_value: PerChannel = 0,
) -> list[Move]:
    least = None if size is None else side_pair("size", size, 0)
    multiple, margin = side_pair("align", align, 1), side_pair("border", border, 0)

    def padded(sizes: Array, rows: Rows | None = None) -> Array:
        sizes = sizes + 2 * margin
        if least is not None:
            sizes = np.maximum(sizes, least)
        elif rows:
            sizes = rows.largest(sizes.T).T.repeat(sizes.shape[1] // rows.batches, axis=1)
        else:
            sizes = np.maximum(sizes, sizes.max(axis=1, keepdims=True))
        return np.ceil(sizes / multiple) * multiple

    def place(rows: Rows, sizes: Array) -> tuple[Array, Array]:
        return np.broadcast_to(margin, sizes.shape), padded(sizes, rows).astype(np.int64)

    def bound(extent: Extent) -> Extent:
        exact = extent.exact and least is not None
        return extent._replace(sizes=padded(extent.sizes), exact=exact, padded=least is None)

    fill = tuple(per_channel("fill_value", fill_value, channels_of(images)))
    # A `size` is meant for images that fit it, unless it leaves room for no more than a pixel.
    smallest = padded(np.ones((2, 1)))
    sized = least is not None and (smallest > 1 + 2 * margin).all()
    intended = Extent(smallest, exact=True) if sized else None
    return [Pad(place, bound, fill, shifts=bool(margin.any()), intended=intended)]


@op()
@sharing(_pad_images.declaration)
def pad(images: Edge, **options: Any) -> Action:
    """Pads each image to the size of the largest in its batch, so that they can be stacked.

    The padding goes at the bottom and the right, and the ROI marks the picture. With
    `size=(height, width)` it pads to at least that instead, whatever else is in the batch, and
    `size=0` leaves each image its own size. `border` first adds that many pixels on every side, and
    `align` last rounds the size up to a multiple. Each is one number or a (vertical, horizontal)
    pair. `fill_value` is stored as it is, in the output's dtype.

    It also takes lists, such as boxes, and other numbers whose shape varies. They are padded at the
    end of each axis, to the longest of the batch. For them `size` and `align` are for the first
    axis, or are lists for the first few. A sample that is longer than `size` is a bad sample.
    `fn.shapes` gives the lengths before the padding.
    """
    if not is_numbers(images):
        return _pad_images.declaration(images=images, **options)
    if others := options.keys() - {"size", "align", "fill_value"}:
        raise ArgumentError(f"{min(others)} is for images, and {images.node} gives numbers")
    return _pad_numbers(images, **options)


def _pad_numbers(
    data: Edge, size: object = None, align: object = 1, fill_value: object = 0
) -> Compute:
    info, annotation = data.info, data.node.annotation
    if info.shape == () or (annotation and annotation.kind == AnnotationKind.TARGETS):
        raise ArgumentError(f"{data.node} is no list, or is padded or encoded already")
    wanted, multiples = _axes("size", [] if size is None else size), _axes("align", align)
    if info.dtype in FLOAT_DTYPES:
        fill = number("fill_value", fill_value)
    else:
        fill = integer("fill_value", fill_value, np.iinfo(info.dtype).min, np.iinfo(info.dtype).max)
    masks = annotation is not None and annotation.kind == AnnotationKind.MASKS
    if masks and fill:
        raise ArgumentError("masks are padded with empty ones, so fill_value must be 0")
    item = info.shape[1:] if info.shape else info.item_shape
    axes = max(len(wanted), len(multiples))
    if axes > 1 and (annotation or (item is not None and axes > 1 + len(item))):
        raise ArgumentError(f"size and align have more axes than {data.node} can be padded along")

    def aligned(shape: Array) -> Array:
        shape[..., : len(wanted)] = wanted
        shape[..., : len(multiples)] += -shape[..., : len(multiples)] % multiples
        return shape

    fixed = None
    if item is not None and (len(wanted) or info.shape):
        fixed = aligned(np.array(info.shape or (0, *item)))

    def padded_shapes(rows: Rows, shapes: Array) -> Array:
        """One for each batch, or one for all."""
        if shapes.shape[1] < axes:
            cause = f"it has {shapes.shape[1]} axes, and size or align has {axes}"
            rows.refuse(dict.fromkeys(range(len(rows)), cause), "Give them fewer axes")
        rows.refuse_where(
            np.any(shapes[:, : len(wanted)] > wanted, axis=1),
            lambda row: f"its shape is {shapes[row].tolist()}, and size is {size}",
            "Give a larger size",
            graph_at_fault=info.shape is not None,
        )
        goals = aligned(rows.largest(shapes).copy()) if fixed is None else fixed[None]
        if goals.prod(axis=1, dtype=float).max() > _native.MAX_PIXELS:
            rows.need_one_batch()
            cause = f"{goals[0].tolist()} is past the limit of {_native.MAX_PIXELS} numbers"
            longest = dict.fromkeys(shapes.argmax(axis=0).tolist(), cause)
            advice = "Give a smaller size or align, or slice the samples first"
            rows.refuse(longest, advice, graph_at_fault=fixed is not None)
        return goals

    def step(rows: Rows, source: ArrayValue) -> ArrayValue:
        goals = padded_shapes(rows, source.shapes)
        shapes = goals.repeat(len(rows) // len(goals), axis=0)
        return window_of(source, np.zeros_like(shapes), shapes, info.dtype, fill)

    def evaluate(rows: Rows) -> Any:
        value: Any = rows[data] if masks else as_ragged(rows[data])
        goals = padded_shapes(rows, value.shapes)
        lengths = goals[:, 0].repeat(len(rows) // len(goals))
        if masks:
            return value.padded(lengths)
        if fixed is not None:
            return value.padded(fixed, fill)
        if axes == 1 and value.is_lists:
            return value.padded_lists(lengths, fill)
        pairs = zip(value.split(len(goals)), goals, strict=True)
        flat = np.concatenate([each.padded(goal, fill).reshape(-1) for each, goal in pairs])
        return Ragged(flat, goals.repeat(len(rows) // len(goals), axis=0))

    if fixed is not None:
        result = TensorInfo.numbers(info.dtype, fixed.tolist())
    else:
        stays_list = info.kind == Kind.LIST and axes <= 1
        count = 1 if masks or stays_list else info.rank or 0  # The axes that are padded.
        even = info.axes and (Axis(uniform=True),) * count + info.axes[count:]
        result = replace(TensorInfo.numbers(info.dtype), axes=even, padded=True)
        result = result.as_list() if stays_list else result
    return Compute(
        replace(result, layout=info.layout) if data.node.signal else result,
        evaluate,
        annotation=annotation and replace(annotation, kind=AnnotationKind.TARGETS),
        derivation=Derivation(data.node, Change.COPIED),
        on_device=by_steps([data], step),
    )


def _axes(name: str, value: object) -> Array:
    return np.array([integer(name, n, 1, _native.MAX_PIXELS) for n in as_list(value)], np.int64)
