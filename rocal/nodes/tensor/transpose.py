"""Changes of the order of axes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rocal._dtypes import Array
from rocal.errors import ArgumentError
from rocal.graph.actions import Action, Compute, Transform
from rocal.graph.array_steps import ArrayValue
from rocal.graph.declare import op
from rocal.graph.info import Axis, parse_layout
from rocal.graph.moves import Move, Warp
from rocal.graph.node import Edge
from rocal.graph.rows import Rows
from rocal.nodes.image.warp import affine, matrices
from rocal.nodes.support.array_steps import transposed
from rocal.nodes.support.image_op import converting, transform
from rocal.nodes.support.numbers import (
    Shape,
    array_info,
    axis_list,
    check_rows,
    counted_from_zero,
    each_sample,
    input_info,
    result_dtype,
)
from rocal.types import DType, Layout

__all__ = ["transpose"]


@op()
def transpose(
    data: Edge,
    *,
    perm: Sequence[int] = (),
    output_layout: Layout | str | None = None,
    output_dtype: DType | str | None = None,
) -> Action:
    """Reorders each sample's axes: axis i of the result is axis `perm[i]` of the input.

    Axes are counted in layout order, without the batch's. An empty `perm` reverses them. Values are
    kept, and converted as by `cast` if there is an `output_dtype`.

    Images can swap height and width, which annotations follow as they do a mirror, and can have
    their channels first or last. A sequence's frames stay before its height and width. The
    result's layout follows from `perm`, and an `output_layout` must agree with it. For other arrays
    `output_layout` names the result's axes and moves nothing.
    """
    info, order = input_info(data), axis_list("perm", perm)
    dtype = result_dtype("output_dtype", output_dtype, info.is_images, info.dtype)
    return (_of_images if info.is_images else _of_arrays)(data, order, dtype, output_layout)


def _checked(order: list[int], rank: int) -> list[int]:
    if order and len(order) != rank:
        raise ArgumentError(f"perm has {len(order)} axes, and the sample has {rank}")
    return counted_from_zero("perm", order, rank) or list(range(rank))[::-1]


def _reordered(layout: Layout, order: list[int]) -> str:
    return "N" + "".join(layout[1 + axis] for axis in _checked(order, len(layout) - 1))


def _of_images(images: Edge, order: list[int], dtype: DType, said: object) -> Transform:
    info = images.info
    axes = _reordered(info.layout, order)
    if (layout := axes.replace("WH", "HW")) not in list(Layout):
        raise ArgumentError(
            f"perm would turn {info.layout} into {axes}. Images keep their height and width "
            "together, after any frames"
        )
    if said is not None and parse_layout(said, "output_layout", info) != layout:
        raise ArgumentError(f"perm gives {layout} images, and output_layout is {said}")
    moves: list[Move] = [_swap_sides(images)] if "WH" in axes else []
    moves += converting(info.dtype, dtype)
    return transform(images, moves, dtype, output_layout=layout)


def _swap_sides(images: Edge) -> Warp:
    return replace(
        affine(images, lambda rows: matrices(rows, 0, 1, 0, 1, 0, 0), interpolation_type="nearest"),
        resizes=True,
        size=lambda rows, sizes: sizes[::-1].copy(),
        bound=lambda extent: extent._replace(sizes=extent.sizes[::-1]),
    )


def _of_arrays(data: Edge, order: list[int], dtype: DType, said: object) -> Compute:
    if (rank := data.info.rank) is not None or order:
        order = _checked(order, len(order) if rank is None else rank)
    own = data.info.layout
    axes = own if own == Layout.NONE else _reordered(own, order)
    default = Layout(axes) if axes in list(Layout) else Layout.NONE
    layout = Layout._parse(said, "output_layout", default=default)
    if layout != Layout.NONE:
        if (order or rank == 0) and len(order) != len(layout) - 1:
            raise ArgumentError(f"output_layout is {layout}, and the sample has {len(order)} axes")
        order = _checked(order, len(layout) - 1)

    def shape_of(shape: Shape) -> Shape:
        return tuple(shape[axis] for axis in _checked(order, len(shape)))

    def function(stack: Array) -> Array:
        return stack.transpose(0, *(1 + axis for axis in _checked(order, stack.ndim - 1))).copy()

    def step(rows: Rows, source: ArrayValue) -> ArrayValue:
        samples, rank = source.shapes.shape
        check_rows(rows, np.full(samples, len(order) not in (0, rank)), shape_of, source)
        return transposed(source, _checked(order, rank), dtype)

    given = (Axis(),) * len(order) if data.info.axes is None else data.info.axes
    moved = tuple(given[axis] for axis in order) if order or rank is not None else None
    info = replace(array_info([data], dtype, moved, layout), sequence_length=None)
    return each_sample([data], function, step, info, shape_of, shape_of)
