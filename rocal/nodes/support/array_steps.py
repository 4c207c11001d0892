"""The steps that ops on large arrays are made of. Their kernels are in csrc/ops/arrays."""

from collections.abc import Sequence

import numpy as np

from rocal import _native
from rocal._dtypes import Array
from rocal.graph.array_steps import ArrayValue, HostArrays, KernelStep
from rocal.types import DType

_OPERATIONS = ("+", "-", "*", "/", "log1p", "log")  # In the order of Arithmetic::Operation.
_AXIS_FIELDS = 7  # Of a WalkAxis.
SUMMARY_FIELDS = ("mean", "deviation", "peak", "least", "sum")  # Of an ArraySummary.

TEAM_SUMS_BYTES = 3 * 256 * 8  # Three numbers for each part of a sum.


def copied(source: ArrayValue, dtype: DType | None = None) -> KernelStep:
    """The same arrays, converted if there is a `dtype`."""
    walk = _walk(source.shapes, [_strides(source.shapes)] * 2)
    return _copy(source, dtype or source.dtype, source.shapes, 0, walk)


def converted(source: ArrayValue, dtype: DType) -> ArrayValue:
    return source if source.dtype == dtype else copied(source, dtype)


def transposed(source: ArrayValue, order: Sequence[int], dtype: DType) -> KernelStep:
    """The same arrays, with their axes in another `order`."""
    shapes, strides = source.shapes[:, order], _strides(source.shapes)[:, order]
    return _copy(source, dtype, shapes, 0, _walk(shapes, [_strides(shapes), strides]))


def window_of(
    source: ArrayValue, starts: Array, shapes: Array, dtype: DType, fill: float = 0
) -> KernelStep:
    """A window of each array. `starts` and `shapes` are [N, axes]. Outside lies `fill`."""
    if source.narrowed:
        lengths = source.shapes[:, 0]
        first = starts[:, 0].clip(0, lengths)
        source = source.narrowed(first, (starts[:, 0] + shapes[:, 0]).clip(first, lengths) - first)
        starts = np.column_stack([starts[:, 0] - first, starts[:, 1:]])
    strides = _strides(source.shapes)
    inside = (-starts).clip(0, shapes), (source.shapes - starts).clip(0, shapes)
    walk = _walk(shapes, [_strides(shapes), strides], inside)
    return _copy(source, dtype, shapes, (starts * strides).sum(axis=1), walk, fill)


def arithmetic(
    operation: str, sources: Sequence[ArrayValue], working: DType, dtype: DType
) -> KernelStep:
    """Applies an operation to one or two sources, in the `working` dtype.

    They are broadcast by NumPy's rules. The caller must have checked that their shapes allow it.
    """
    own = with_one_rank(sources)
    shapes = np.where(own[0] == 1, own[-1], own[0])
    walk = _walk(shapes, [_strides(shapes), *map(_broadcast_strides, own)])
    sizes = _OPERATIONS.index(operation), _native.NUMBER_TYPES.index(working), walk
    return KernelStep(dtype, shapes, "Arithmetic", sources, (), sizes)


def with_one_rank(sources: Sequence[ArrayValue]) -> list[Array]:
    """The sources' shapes, with axes of length 1 put before those that have fewer axes."""
    shapes = np.ones((len(sources), *max(each.shapes.shape for each in sources)), np.int64)
    for own, source in zip(shapes, sources, strict=True):
        own[:, own.shape[1] - source.shapes.shape[1] :] = source.shapes
    return list(shapes)


def summary(
    source: ArrayValue, over: Sequence[int] | None = None, *, with_deviation: bool = True
) -> KernelStep:
    """The statistics in SUMMARY_FIELDS, measured `over` some axes, or by default over all.

    They make a new last axis, and the measured axes keep a length of 1.
    """
    kept = kept_shapes(source.shapes, range(source.shapes.shape[1]) if over is None else over)
    strides, reduced = _strides(source.shapes), np.where(kept == 1, source.shapes, 1)
    outer, inner = _walk(kept, [_strides(kept), strides]), _walk(reduced, [0 * strides, strides])
    shapes = np.column_stack([kept, np.full(len(kept), len(SUMMARY_FIELDS))])
    sizes = with_deviation, outer[:, 0], inner[:, 0], outer[:, 1:], inner[:, 1:]
    return KernelStep(DType.FLOAT64, shapes, "Summarize", [source], (), sizes, TEAM_SUMS_BYTES)


def kept_shapes(shapes: Array, over: Sequence[int]) -> Array:
    """The shapes with a length of 1 along the axes `over`."""
    kept = shapes.copy()
    kept[:, list(over)] = 1
    return kept


def standardized(
    source: ArrayValue,
    over: Sequence[int],
    given: tuple[Array, Array],
    scaling: tuple[float, float],
    working: DType,
    dtype: DType,
) -> KernelStep:
    """Works out (x - mean) / deviation * scale + shift. `scaling` has the last two.

    `given` has the means and the deviations. Each has one number, or one for each place along the
    axes that are not `over`. An empty one is measured on each sample.
    """
    shapes, along_kept = source.shapes, _broadcast_strides(kept_shapes(source.shapes, over))
    measured = summary(source, over, with_deviation=not len(given[1]))
    sources = [HostArrays.for_all(each, len(shapes)) if len(each) else measured for each in given]
    strides = [along_kept * (len(each) > 1 if len(each) else len(SUMMARY_FIELDS)) for each in given]
    walk = _walk(shapes, [_strides(shapes)] * 2 + strides)
    sizes = _native.NUMBER_TYPES.index(working), sources[1] is measured, walk
    return KernelStep(dtype, shapes, "Standardize", [source, *sources], scaling, sizes)


def _copy(
    source: ArrayValue,
    dtype: DType,
    shapes: Array,
    start: Array | int,
    walk: Array,
    fill: float = 0,
) -> KernelStep:
    padding = HostArrays.for_all(np.array(fill, dtype), len(shapes))
    return KernelStep(dtype, shapes, "Copy", [source, padding], (), (start, walk))


def _strides(shapes: Array) -> Array:
    """The strides of contiguous arrays of these shapes, in elements."""
    strides = np.ones_like(shapes)
    strides[:, :-1] = np.multiply.accumulate(shapes[:, :0:-1], axis=1)[:, ::-1]
    return strides


def _broadcast_strides(shapes: Array) -> Array:
    return _strides(shapes) * (shapes != 1)


def _walk(
    shapes: Array, strides: Sequence[Array], inside: tuple[Array, Array] | None = None
) -> Array:
    """The table by which a kernel steps through its arrays.

    For each sample it has a number of axes, and a WalkAxis for each. `strides` are the target's,
    and then each source's. `inside` has the start and the end of the part that lies within the
    source.
    """
    samples, rank = shapes.shape
    axes = np.zeros((samples, max(rank, 1), _AXIS_FIELDS), np.int64)
    axes[:, :, 0:3:2] = 1  # A single number is walked as one axis of length 1, all of it inside.
    for field, values in enumerate([shapes, *(inside or (0, shapes)), *strides]):
        axes[:, :rank, field] = values
    _native.simplify_walks(axes)
    return np.column_stack([np.full(samples, axes.shape[1]), axes.reshape(samples, -1)])
