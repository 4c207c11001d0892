"""What the ops on numbers and arrays share. They run in NumPy, while the batch is planned."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from rocal._dtypes import Array, convert
from rocal.errors import ArgumentError
from rocal.graph.actions import Compute
from rocal.graph.annotations import Annotation, Shape
from rocal.graph.arguments import as_list, edge_of, integer
from rocal.graph.info import TensorInfo
from rocal.graph.node import Edge
from rocal.graph.ragged import Ragged, draw_now
from rocal.graph.rows import Rows
from rocal.types import DType, Layout

Sides = tuple[int, ...]
_UNLIKE_LENGTHS = (1009, 1013)  # Of two lists, to find which sides of a result stay the same.


def action_of(data: Edge) -> Compute:
    action = edge_of("numbers", data).node.action
    assert isinstance(action, Compute)
    return action


def values_of(rows: Rows, data: Edge) -> Array | Ragged:
    """An array if the edge's shape is fixed."""
    if isinstance(values := rows[data], np.ndarray):
        return values
    ragged = values if isinstance(values, Ragged) else draw_now(values, data.info.dtype)
    shape = data.info.max_shape
    return ragged if shape is None else ragged.flat.reshape(len(rows.samples), *shape)


def rank_of(data: Edge) -> int | None:
    """The number of a sample's axes, if the graph knows it."""
    info = data.info
    if info.max_shape is not None:
        return len(info.max_shape)
    if info.layout != Layout.NONE:
        return len(info.layout) - 1
    item = action_of(data).item_shape
    return None if item is None else 1 + len(item)


def axis_list(name: str, value: object) -> list[int]:
    return [integer(name, item) for item in as_list(value)]


def counted_from_zero(name: str, axes: Sequence[int], rank: int) -> list[int]:
    if not all(-rank <= axis < rank for axis in axes) or len({a % rank for a in axes}) < len(axes):
        raise ArgumentError(f"{name} must be distinct axes of the sample's {rank}, not {axes}")
    return [axis % rank for axis in axes]


def stored(values: Array, dtype: DType) -> Array:
    return values if values.dtype == dtype.value else convert(values, dtype)


def each_number(data: Edge, function: Callable[[Array], Array], dtype: DType) -> Compute:
    """`function` works on each number alone, so that it can have a ragged batch at once."""

    def evaluate(rows: Rows) -> Array | Ragged:
        values = values_of(rows, data)
        with np.errstate(all="ignore"):
            if isinstance(values, Ragged):
                return replace(values, flat=stored(function(values.flat), dtype))
            return stored(function(values), dtype)

    info = replace(data.info, dtype=dtype)
    return replace(action_of(data), info=info, evaluate=evaluate, annotation=past_following(data))


def each_sample(
    inputs: Sequence[Edge],
    function: Callable[..., Array],
    info: TensorInfo,
    shape_of: Callable[..., Sides] = lambda shape: shape,
    bound_of: Callable[..., Sides] | None = None,
) -> Compute:
    """`function` takes samples of one shape, stacked: the whole batch if it can be, or else one.

    `shape_of` gives a result's shape from the inputs'. It raises ArgumentError if they do not fit,
    which is a bad sample unless the graph fixes them. `bound_of` does the same for upper bounds.
    """
    actions = [action_of(edge) for edge in inputs]
    fixed = [edge.info.max_shape for edge in inputs]
    shape = None if None in fixed else shape_of(*fixed)

    def apply(rows: Rows, stacks: list[Array], first: int) -> Array:
        try:
            shape_of(*(stack.shape[1:] for stack in stacks))
        except ArgumentError as error:
            wrong = range(first, first + len(stacks[0]))
            rows.refuse({row * rows.frames: str(error) for row in wrong})
        with np.errstate(all="ignore"):
            return np.ascontiguousarray(stored(function(*stacks), info.dtype))

    def evaluate(rows: Rows) -> Array | Ragged:
        values = [stacked(values_of(rows, edge)) for edge in inputs]
        stacks = [each for each in values if isinstance(each, np.ndarray)]
        if len(stacks) == len(values):
            result = apply(rows, stacks, 0)
            return unstacked(result) if shape is None else result
        samples = zip(*values, strict=True)
        return Ragged.of_arrays(
            [apply(rows, [s[None] for s in each], row)[0, ...] for row, each in enumerate(samples)]
        )

    def largest() -> Sides:
        bounds = (a.largest() if a.largest else a.info.max_shape for a in actions)
        return (bound_of or shape_of)(*bounds)

    measurable = shape is None and all(a.largest or a.info.max_shape is not None for a in actions)
    frames = info.sequence_length if shape == (info.sequence_length,) else None
    return Compute(
        replace(info, max_shape=shape, sequence_length=frames),
        evaluate,
        _item_shape(actions, shape_of) if shape is None else None,
        next(filter(None, [past_following(edge) for edge in inputs]), None),
        largest if measurable else None,
    )


def stacked(values: Array | Ragged) -> Array | list[Array]:
    """One array if the samples have one shape."""
    if isinstance(values, np.ndarray):
        return values
    if (values.shapes == values.shapes[0]).all():
        return values.flat.reshape(len(values.shapes), *values.shapes[0])
    return values.arrays()


def unstacked(stack: Array) -> Ragged:
    return Ragged(stack.reshape(-1), np.tile(np.array(stack.shape[1:], np.int64), (len(stack), 1)))


def past_following(data: Edge) -> Annotation | None:
    """For what is worked out from an edge."""
    annotation = action_of(data).annotation
    if annotation and annotation.shape == Shape.MASKS:
        raise ArgumentError(
            "a reader's masks are always uint8 and whole: change the output, or use "
            "fn.python_function"
        )
    return annotation and replace(annotation, shape=Shape.TARGETS)


def _item_shape(actions: Sequence[Compute], shape_of: Callable[..., Sides]) -> Sides | None:
    if any(a.info.max_shape is None and a.item_shape is None for a in actions):
        return None

    def result(length: int) -> Sides:
        shapes = (
            (length, *(a.item_shape or ())) if a.info.max_shape is None else a.info.max_shape
            for a in actions
        )
        return shape_of(*shapes)

    try:
        first, second = map(result, _UNLIKE_LENGTHS)
    except ArgumentError:
        return None
    return first[1:] if first[1:] == second[1:] else None
