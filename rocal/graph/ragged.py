"""Numbers whose shape differs from sample to sample, such as boxes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Protocol, Self, runtime_checkable

import numpy as np

from rocal import _native
from rocal._dtypes import Array


@dataclass(frozen=True)
class Ragged:
    """An array for each sample. Most are lists: only their first axis varies."""

    flat: Array  # 1-D: the samples' elements, one sample after another.
    shapes: Array  # int64 [N, axes].

    @classmethod
    def of_items(cls, items: Array, counts: Array) -> Self:
        """Lists. Sample i has the next `counts[i]` of `items`."""
        shapes = np.empty((len(counts), items.ndim), np.int64)
        shapes[:, 0], shapes[:, 1:] = counts, items.shape[1:]
        return cls(items.reshape(-1), shapes)

    @classmethod
    def of_arrays(cls, arrays: Sequence[Array]) -> Self:
        shapes = np.array([array.shape for array in arrays], np.int64)
        return cls(np.concatenate([array.reshape(-1) for array in arrays]), shapes)

    def arrays(self) -> list[Array]:
        pieces = np.split(self.flat, np.cumsum(self.shapes.prod(axis=1))[:-1])
        return [piece.reshape(shape) for piece, shape in zip(pieces, self.shapes, strict=True)]

    def split(self, count: int) -> list["Ragged"]:
        """Divides the samples into `count` batches of one size."""
        if count == 1:
            return [self]
        spans = pairwise(batch_bounds(self.shapes, count).tolist())
        pairs = zip(spans, self.shapes.reshape(count, -1, self.shapes.shape[1]), strict=True)
        return [Ragged(self.flat[start:end], shapes) for (start, end), shapes in pairs]

    @property
    def counts(self) -> Array:
        return self.shapes[:, 0]

    @property
    def is_lists(self) -> bool:
        """Whether all of its items have one shape, which is not empty."""
        return bool(self.shapes[0, 1:].all() and (self.shapes[:, 1:] == self.shapes[0, 1:]).all())

    @property
    def items(self) -> Array:
        """All the lists, joined."""
        item_shape = self.shapes[0, 1:].tolist()
        return self.flat.reshape(len(self.flat) // math.prod(item_shape), *item_shape)

    def with_items(self, items: Array) -> "Ragged":
        """Lists of the same lengths, with other items."""
        return Ragged.of_items(items, self.counts)

    def select(self, kept: Array) -> "Ragged":
        """Drops some items. `kept` has a bool for each item, that is, each place along a first
        axis.
        """
        shapes = self.shapes.copy()
        shapes[:, 0] = kept_counts(self.counts, kept)
        if self.is_lists:
            return Ragged(self.items.compress(kept, axis=0).reshape(-1), shapes)
        item_sizes = shapes[:, 1:].prod(axis=1).repeat(self.counts)
        return Ragged(self.flat[kept.repeat(item_sizes)], shapes)

    def take(self, rows: Array) -> "Ragged":
        """Sample i of the result is sample `rows[i]`."""
        items, counts = (
            (self.items, self.counts) if self.is_lists else (self.flat, self.shapes.prod(axis=1))
        )
        taken = items.take(spans(bounds(counts)[rows], counts[rows]), axis=0)
        return Ragged(taken.reshape(-1), self.shapes.take(rows, axis=0))

    def joined(self, counts: Array) -> "Ragged":
        """Sample i of the result has the items of the next `counts[i]` samples, at least one."""
        firsts = bounds(counts)[:-1]
        shapes = np.maximum.reduceat(self.shapes * (self.shapes[:, :1] > 0), firsts)
        shapes[:, 0] = np.add.reduceat(self.counts, firsts)
        return Ragged(self.flat, np.where(shapes[:, :1] > 0, shapes, self.shapes[firsts]))

    def padded_lists(self, lengths: Array, fill: float) -> "Ragged":
        """For lists: each one filled up to its own length."""
        items = self.items
        padded = np.full((lengths.sum(), *items.shape[1:]), fill, items.dtype)
        padded[spans(bounds(lengths)[:-1], self.counts)] = items
        return Ragged.of_items(padded, lengths)

    def padded(self, shape: Array, fill: float) -> Array:
        """[N, *shape], with each sample at the start of every axis."""
        result = np.full((len(self.shapes), *shape), fill, self.flat.dtype)
        if (self.shapes[:, 1:] == shape[1:]).all():
            result[np.arange(shape[0]) < self.counts[:, None]] = self.flat.reshape(
                self.counts.sum(), *shape[1:]
            )
        else:
            for target, array in zip(result, self.arrays(), strict=True):
                target[tuple(map(slice, array.shape))] = array
        return result


@runtime_checkable
class Drawing(Protocol):
    """A ragged value too large for planning to make. Threads draw it if it becomes an output."""

    @property
    def shapes(self) -> Array: ...

    def job(self, address: int) -> _native.Job:
        """Writes the samples to host memory, one after another."""


class DrawingJob(NamedTuple):
    """The simplest Drawing: its shapes, and a function that makes its job."""

    shapes: Array
    job: Callable[[int], _native.Job]


class Masks(Drawing, Protocol):
    """A drawing of [objects, height, width] zeros and ones, which a GPU is sent as bits."""

    def packed_job(self, address: int) -> _native.Job:
        """As `job`, with a bit for each pixel. Each mask starts at a whole byte."""


def as_ragged(value: Array | Ragged) -> Ragged:
    """A batch as Ragged, if it is not yet. A single number becomes a list of one."""
    if isinstance(value, Ragged):
        return value
    shape = np.array(value.shape[1:] or (1,), np.int64)
    return Ragged(value.reshape(-1), np.tile(shape, (len(value), 1)))


def draw_now(drawing: Drawing, dtype: str, threads: _native.ThreadPool | None = None) -> Ragged:
    """Makes a Drawing's numbers at once, on the calling thread and any `threads`."""
    flat = np.empty(drawing.shapes.prod(axis=1).sum(), dtype)
    job = drawing.job(flat.ctypes.data)
    (threads or _native.ThreadPool(0)).run(job)
    job.failures()  # Raises what went wrong.
    return Ragged(flat, drawing.shapes)


def bounds(counts: Array) -> Array:
    """Where each list starts, and where the last ends. Counts of [2, 3] give [0, 2, 5]."""
    return np.concatenate([[0], np.cumsum(counts)])


def batch_bounds(shapes: Array, count: int) -> Array:
    """`bounds` of the elements of so many batches of one size, from their samples' shapes."""
    return bounds(shapes.prod(axis=1).reshape(count, -1).sum(axis=1))


def owners(counts: Array) -> Array:
    """The sample that each item belongs to. Counts of [2, 3] give [0, 0, 1, 1, 1]."""
    return np.arange(len(counts)).repeat(counts)


def places(counts: Array) -> Array:
    """Each item's position in its own list. Counts of [2, 3] give [0, 1, 0, 1, 2]."""
    return np.arange(counts.sum()) - (np.cumsum(counts) - counts).repeat(counts)


def spans(starts: Array, counts: Array) -> Array:
    """Joins ranges. Starts of [10, 20] and counts of [2, 3] give [10, 11, 20, 21, 22]."""
    shifts = (starts - counts.cumsum() + counts).repeat(counts)
    return shifts + np.arange(len(shifts))


def kept_counts(counts: Array, kept: Array) -> Array:
    """The length of each list once only the `kept` items are left."""
    ends = np.flatnonzero(kept).searchsorted(bounds(counts))
    return ends[1:] - ends[:-1]
