"""A window along any axes of images or arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from rocal import _native
from rocal._dtypes import Array, convert
from rocal.errors import ArgumentError
from rocal.graph.actions import Action, Compute, Transform
from rocal.graph.arguments import (
    Param,
    PerChannel,
    PerSample,
    as_list,
    check_frames,
    edge_of,
    items,
    number,
    per_channel,
    per_sample,
    plain,
)
from rocal.graph.array_steps import ArrayValue
from rocal.graph.declare import op
from rocal.graph.info import UNBOUNDED, Extent, Kind, TensorInfo
from rocal.graph.moves import Crop, Move, Pad, Rearrange
from rocal.graph.node import Edge, edges_in, part
from rocal.graph.ragged import Ragged, as_ragged
from rocal.graph.rows import Rows
from rocal.graph.walk import from_data
from rocal.nodes.support.array_steps import window_of
from rocal.nodes.support.image_op import channels_of, converting, transform
from rocal.nodes.support.numbers import (
    Shape,
    as_targets,
    axis_list,
    by_steps,
    counted_from_zero,
    input_info,
    result_dtype,
    scanned_bound,
    stacked,
    stored,
    unstacked,
    values_of,
)
from rocal.types import DType, Layout, OutOfBounds

__all__ = ["slice"]

Places = Edge | Sequence[PerSample]

_FURTHEST = 2**31
REST = -1  # A side that reaches the end of its axis.
_WHOLE = Param("anchor", 0.0), Param("shape", float(REST))


@op()
def slice(
    data: Edge,
    *,
    anchor: Places = (),
    shape: Places = (),
    axes: Sequence[int] | None = None,
    fill_values: PerChannel = 0.0,
    out_of_bounds_policy: OutOfBounds | str = OutOfBounds.ERROR,
    rocal_tensor_output_type: DType | str | None = None,
) -> Action:
    """Cuts a window out of images or arrays. It starts at `anchor`, and has the size `shape`.

        fn.slice(images, anchor=[10, 20], shape=[100, 200], axes=[0, 1])

    `anchor` and `shape` have a whole number for each of `axes`, or without those for every axis of
    a sample, in layout order. Each is a list of constants and per-sample edges, or one edge that
    gives the whole list, which may itself be in a list. An edge's values are rounded down. `anchor`
    is 0 by default, and a negative one lies before the start. A side of -1, the default, reaches
    the end. For a waveform, one number of each is a window in time.

    A window that reaches outside is a bad sample if `out_of_bounds_policy` is ERROR. TRIMTOSHAPE
    keeps the part that is inside, and PAD fills the rest with `fill_values`: one number, or for
    images one for each channel. The dtype is the input's unless `rocal_tensor_output_type` is set.

    Images keep all their channels, and a window with none of their pixels is a bad sample. A window
    along a sequence's frames must be constant and inside it. Annotations follow as they do a crop.
    """
    info = input_info(data)
    images = info.is_images
    dtype = result_dtype("rocal_tensor_output_type", rocal_tensor_output_type, images, info.dtype)
    policy = OutOfBounds._parse(out_of_bounds_policy, "out_of_bounds_policy")
    chosen, rank = None if axes is None else axis_list("axes", axes), info.rank
    is_waveform = data.node.signal and info.layout == Layout.NONE
    if is_waveform and chosen is None and (_count(anchor) or _count(shape)) == 1:
        chosen = [0]
    window = Window.of(anchor, shape, rank if chosen is None else len(chosen), policy)
    if not window.axes or rank == 0:
        raise ArgumentError("give axes: there is none to slice, or their number is not known")
    if info.shape is not None and not from_data(*edges_in([anchor, shape])):
        window = replace(window, graph_decides=True)
    if images:
        return _of_images(data, window, chosen, fill_values, dtype)
    fill = number("fill_values", items("fill_values", fill_values, 1)[0])
    return _of_arrays(data, window, chosen, convert(np.array([fill]), dtype)[0], dtype)


@dataclass(frozen=True)
class Window:
    """Where `slice` cuts each sample. Its arrays have a row an axis, and a column a sample."""

    axes: list[tuple[Param, Param]]  # The start and the size along each.
    policy: OutOfBounds
    graph_decides: bool = False  # Whether the data affects neither it nor the samples' shape.

    @classmethod
    def of(cls, anchor: object, shape: object, count: int | None, policy: OutOfBounds) -> Self:
        """Without a `count` of axes, it has as many as its arguments show, which may be none."""
        if count is None:
            count = _count(anchor) or _count(shape)
        if not count:
            return cls([], policy)
        starts, sides = _places("anchor", anchor, count, 0), _places("shape", shape, count, REST)
        return cls(list(zip(starts, sides, strict=True)), policy)

    @property
    def edges(self) -> list[Edge | None]:
        return [param.edge for pair in self.axes for param in pair]

    @property
    def fixed(self) -> list[int | None]:
        """The sides that are the same whatever the sample."""
        trims = self.policy == OutOfBounds.TRIMTOSHAPE
        sides = (side.constant for _, side in self.axes)
        return [None if trims or side in (None, REST) else int(side or 0) for side in sides]

    def within(self, rows: Rows, sizes: Array) -> tuple[Array, Array]:
        """Its start and end. They are outside only if it pads."""
        start, size = np.empty((2, *sizes.shape), np.int64)
        for axis, (first, side) in enumerate(self.axes):
            start[axis], size[axis] = np.floor(first(rows)), np.floor(side(rows))
        end = np.where(size == REST, np.maximum(sizes, start), start + size)
        if self.policy == OutOfBounds.TRIMTOSHAPE:
            return start.clip(0, sizes), end.clip(0, sizes)
        if self.policy == OutOfBounds.ERROR:
            outside = ((start < 0) | (end > sizes)).any(axis=0)
            advice = "Change anchor, shape or out_of_bounds_policy"
            self.refuse(rows, outside, "reaches outside", advice, start, end, sizes)
        return start, end

    def refuse(self, rows: Rows, wrong: Array, what: str, advice: str, *columns: Array) -> None:
        """`columns` are the windows' starts and ends, and the samples' sizes."""
        cause = f"the window from {{}} to {{}} {what} its {{}}"
        rows.refuse_where(
            wrong,
            lambda row: cause.format(*(each[:, row].tolist() for each in columns)),
            advice,
            graph_at_fault=self.graph_decides,
        )

    def bound(self, sizes: Array) -> Array:
        result = sizes.astype(float)
        for axis, ((first, side), fixed) in enumerate(zip(self.axes, self.fixed, strict=True)):
            start = first.constant or 0
            if fixed is not None:
                result[axis] = fixed
            elif self.policy == OutOfBounds.PAD:
                result[axis] = result[axis] - start if first.edge is side.edge is None else np.inf
            else:
                end = np.inf if side.constant in (None, REST) else start + (side.constant or 0)
                result[axis] = np.minimum(result[axis], end) - max(start, 0)
        return result.clip(0)


def _of_images(
    images: Edge, given: Window, axes: list[int] | None, fill: object, dtype: DType
) -> Transform:
    names, channels = images.info.layout[1:], channels_of(images)
    pads = given.policy == OutOfBounds.PAD
    places = range(len(names)) if axes is None else counted_from_zero("axes", axes, len(names))
    named = [names[place] for place in places]
    along = dict.fromkeys("FHWC", _WHOLE) | dict(zip(named, given.axes, strict=True))
    first, count = along["C"]
    if first.constant not in (None, 0) or count.constant not in (None, REST, channels):
        raise ArgumentError("images keep all their channels")
    images = _frames(images, *along["F"])
    window = replace(given, axes=[along["H"], along["W"]])
    check_frames(given.edges, images.info.sequence_length)

    def inside(rows: Rows, sizes: Array) -> tuple[Array, Array]:
        starts, counts = rows.pair(first(rows), count(rows), np.int64)
        cut = (starts != 0) | ((counts != REST) & (counts != channels))
        if cut.any():
            cause, advice = "images keep all their channels", "Leave the channels out of `axes`"
            by_data = from_data(first.given, count.given)
            rows.refuse_where(cut, cause, advice, graph_at_fault=not by_data)
        start, end = window.within(rows, sizes)
        kept = np.minimum(end, sizes) - start.clip(0)
        empty = (kept < 1).any(axis=0)
        window.refuse(rows, empty, "has no pixel of", "Change anchor or shape", start, end, sizes)
        return start.clip(0), kept

    def place(rows: Rows, sizes: Array) -> tuple[Array, Array]:
        start, end = window.within(rows, rows[images])
        return (-start).clip(0), end - start

    constant = all(edge is None for edge in window.edges)

    def bound(extent: Extent) -> Extent:
        exact = None not in window.fixed or (extent.exact and constant)
        return extent._replace(sizes=window.bound(extent.sizes).clip(1), exact=exact)

    # A window that is trimmed to an image is meant to lie inside it.
    sizes = window.bound(UNBOUNDED.sizes).clip(1)
    intended = Extent(sizes, exact=True) if constant and np.isfinite(sizes).all() else None
    moves: list[Move] = [
        Crop(inside, lambda extent: extent) if pads else Crop(inside, bound, intended=intended)
    ]
    moves += converting(images.info.dtype, dtype)
    fills = tuple(per_channel("fill_values", fill, channels))
    check_frames([fill], images.info.sequence_length)
    if pads:
        moves.append(Pad(place, bound, fills, shifts=True))
    return transform(images, moves, dtype)


def _frames(images: Edge, first: Param, count: Param) -> Edge:
    if not (length := images.info.sequence_length):
        return images
    if first.constant is None or count.constant is None:
        raise ArgumentError("a window along frames must be constant: leave them out of `axes`")
    start = int(first.constant)
    end = length if count.constant == REST else start + int(count.constant)
    if not 0 <= start < end <= length:
        raise ArgumentError(f"the frames from {start} to {end} are not among the {length}")
    if end - start == length:
        return images
    return part(transform(images, [Rearrange(tuple(range(start, end)), length)], images.info.dtype))


def _of_arrays(
    data: Edge, window: Window, axes: list[int] | None, fill: Any, dtype: DType
) -> Compute:
    check_frames(window.edges, None)

    def chosen(rank: int) -> list[int]:
        if axes is None and rank != len(window.axes):
            raise ArgumentError(f"the window has {len(window.axes)} axes, and the sample {rank}")
        return list(range(rank)) if axes is None else counted_from_zero("axes", axes, rank)

    given = data.info
    plain_array = given.kind == Kind.ARRAY and given.layout == Layout.NONE
    if axes is not None and plain_array and given.shape is None:
        # Loaders give a window along some `axes` of such an array as a list, whatever its size.
        info = TensorInfo.numbers(dtype, given.sides and (None,) * len(given.sides))
    else:
        sides = list(given.sides or (None,) * len(window.axes))
        for axis, side in zip(chosen(len(sides)), window.fixed, strict=True):
            sides[axis] = side
        info = TensorInfo.numbers(dtype, sides, given.layout).as_list()

    def corners(rows: Rows, shapes: Array) -> tuple[Array, Array]:
        sizes = shapes.T
        try:
            along = chosen(len(sizes))
        except ArgumentError as error:
            rows.refuse(dict.fromkeys(range(len(rows)), str(error)), "Correct `axes`")
        start, end = np.zeros_like(sizes), sizes.copy()
        start[along], end[along] = window.within(rows, sizes[along])
        most = np.maximum(sizes.prod(axis=0), _native.MAX_PIXELS)
        vast = (end - start).prod(axis=0, dtype=float) > most
        what = f"is past {_native.MAX_PIXELS} numbers and"
        window.refuse(rows, vast, what, "Give a smaller shape", start, end, sizes)
        return start.T, end.T

    def evaluate(rows: Rows) -> Array | Ragged:
        values = values_of(rows, data)
        result = _cut(stacked(values), *corners(rows, as_ragged(values).shapes), fill, dtype)
        return result if info.shape is None else result.flat.reshape(len(rows), *info.shape)

    def step(rows: Rows, source: ArrayValue) -> ArrayValue:
        starts, ends = corners(rows, source.shapes)
        return window_of(source, starts, ends - starts, dtype, fill)

    def largest(bound: Shape) -> Shape:
        sizes: Array = np.array(bound)[:, None]
        along = chosen(len(sizes))
        sizes[along] = window.bound(sizes[along])
        return tuple(sizes[:, 0].tolist())

    bounded = np.isfinite(window.bound(np.ones((len(window.axes), 1)))).all()
    scan = scanned_bound([data], largest) if info.shape is None and bounded else None
    on_device = by_steps([data], step)
    return Compute(info, evaluate, annotation=as_targets(data), largest=scan, on_device=on_device)


def _cut(
    samples: Array | list[Array], starts: Array, ends: Array, fill: Any, dtype: DType
) -> Ragged:
    def cut(stack: Array, start: Array, end: Array) -> Array:
        low, high = (corner.clip(0, stack.shape[1:]) for corner in (start, end))
        result = np.full((len(stack), *(end - start)), fill)
        if (high > low).all():
            result[_between(low - start, high - start)] = stored(stack[_between(low, high)], dtype)
        return result

    if isinstance(samples, np.ndarray) and (starts == starts[0]).all() and (ends == ends[0]).all():
        return unstacked(cut(samples, starts[0], ends[0]))
    windows = zip(samples, starts, ends, strict=True)
    return Ragged.of_arrays([cut(sample[None], start, end)[0] for sample, start, end in windows])


def _between(start: Array, end: Array) -> tuple[Any, ...]:
    return (..., *(np.s_[low:high] for low, high in zip(start, end, strict=True)))


def _vector(value: object) -> Edge | None:
    """The edge, if one gives the whole list."""
    if isinstance(value := plain(value), list) and len(value) == 1:
        value = value[0]
    if isinstance(value, Edge) and edge_of("numbers", value, "a window").info.shape != ():
        return None if value.info.sequence_length else value
    return None


def _count(value: object) -> int | None:
    if (edge := _vector(value)) is not None:
        return edge.info.shape[0] if edge.info.shape else None
    return len(as_list(value))


def _column(name: str, vector: Edge, place: int, count: int) -> Edge:
    def evaluate(rows: Rows) -> Array:
        lists = as_ragged(values_of(rows, vector))
        wrong = lists.shapes.prod(axis=1) != count
        cause = f"its {name} does not have {count} numbers"
        rows.refuse_where(wrong, cause, f"Correct {name} or `axes`")
        return lists.flat[place::count]

    return part(Compute(TensorInfo.numbers(vector.info.dtype), evaluate))


def _places(name: str, value: Any, count: int, default: int) -> list[Param]:
    if (given := _count(value)) not in (None, 0, count):
        raise ArgumentError(f"{name} has {given} numbers for {count} axes. `axes` can name fewer")
    low = default or -_FURTHEST
    if (vector := _vector(value)) is not None:
        columns = (_column(name, vector, place, count) for place in range(count))
        return [Param(name, None, column, low, _FURTHEST, given=vector) for column in columns]
    numbers = items(name, value if given != 0 else default, count)
    return [per_sample(name, n, low, _FURTHEST, whole=True) for n in numbers]
