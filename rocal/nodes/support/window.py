"""Where `fn.slice` cuts each sample: a start and a size along each of some axes."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from rocal._dtypes import Array
from rocal.errors import ArgumentError
from rocal.graph.actions import Compute
from rocal.graph.arguments import (
    Param,
    as_list,
    edge_of,
    items,
    per_sample,
    plain,
)
from rocal.graph.info import Extent, TensorInfo
from rocal.graph.node import Edge, part
from rocal.graph.ragged import as_ragged
from rocal.graph.rows import Rows
from rocal.nodes.support.numbers import values_of
from rocal.types import OutOfBounds

_FURTHEST = 2**31
REST = -1  # A side that reaches the end of its axis.


@dataclass(frozen=True)
class Window:
    """Its arrays have a row for each of its axes, and a column for each sample."""

    axes: list[tuple[Param, Param]]  # The start and the size along each.
    policy: OutOfBounds

    @classmethod
    def of(cls, anchor: object, shape: object, count: int | None, policy: OutOfBounds) -> Self:
        """Without a `count` of axes, it has as many as its arguments show, which may be none."""
        if not (count := _count(anchor) or _count(shape) if count is None else count):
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
            refuse_windows(rows, outside, "reaches outside", start, end, sizes)
        return start, end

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

    def intended(self) -> Extent | None:
        """For a constant window on images: the size that it is meant to give, if there is one.

        It is meant to lie inside the image, or if it pads, to reach past the image's end.
        """
        pads = self.policy == OutOfBounds.PAD
        starts = [first.constant or 0 for first, _ in self.axes]
        if pads and any(side is None and n < 1 for side, n in zip(self.fixed, starts, strict=True)):
            return None
        sizes = self.bound(np.full((2, 1), 0 if pads else np.inf)).clip(1)
        return Extent(sizes, exact=True) if np.isfinite(sizes).all() else None


def refuse_windows(rows: Rows, wrong: Array, what: str, *columns: Array) -> None:
    """`columns` are the windows' starts and ends, and the samples' sizes."""
    cause = f"the window from {{}} to {{}} {what} its {{}}"
    rows.refuse_where(wrong, lambda row: cause.format(*(c[:, row].tolist() for c in columns)))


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
        rows.refuse_where(wrong, f"its {name} does not have {count} numbers")
        return lists.flat[place::count]

    return part(Compute(TensorInfo.numbers(vector.info.dtype), evaluate))


def _places(name: str, value: Any, count: int, default: int) -> list[Param]:
    if (given := _count(value)) not in (None, 0, count):
        raise ArgumentError(f"{name} has {given} numbers for {count} axes. `axes` can name fewer")
    if (vector := _vector(value)) is not None:
        value = [_column(name, vector, place, count) for place in range(count)]
    low = default or -_FURTHEST
    numbers = items(name, value if given != 0 else default, count)
    return [per_sample(name, n, low, _FURTHEST, whole=True) for n in numbers]
