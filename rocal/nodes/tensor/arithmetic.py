"""Arithmetic on images and numbers, and the operators of an edge."""

from dataclasses import replace
from itertools import zip_longest
from typing import Any

import numpy as np

from rocal._dtypes import FLOAT_DTYPES, Array
from rocal.errors import ArgumentError
from rocal.graph.actions import Action, Compute
from rocal.graph.annotations import Change, Derivation
from rocal.graph.arguments import (
    Param,
    PerSample,
    check_frames,
    edge_of,
    number,
    per_channel,
    per_sample,
    plain,
)
from rocal.graph.array_steps import ArrayValue, HostArrays
from rocal.graph.declare import op
from rocal.graph.info import Axis, TensorInfo
from rocal.graph.moves import Move, Pair, Step
from rocal.graph.node import Edge, edges_in, part
from rocal.graph.rows import Rows
from rocal.nodes.support.array_steps import arithmetic, with_one_rank
from rocal.nodes.support.image_op import channels_of, check_alike
from rocal.nodes.support.numbers import (
    Shape,
    are_images,
    array_info,
    check_rows,
    each_number,
    each_sample,
    input_info,
    on_values,
    result_dtype,
    working_dtype,
)
from rocal.types import DType, Layout

__all__ = ["log", "log1p", "tensor_add_tensor_float", "tensor_mul_scalar_float"]

_UFUNCS = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}
_LEAST_FLOAT32 = 2.0**-149


@op()
def log(data: Edge, *, output_datatype: DType | str | None = None) -> Action:
    """Takes the natural logarithm, ln |x|, of each value of images or numbers.

    The result is float32, or float16 for a float16 input, unless `output_datatype` is given. As in
    rocAL, 0 gives -103.28, which is the logarithm of the least positive float32, and int8 has 128
    added first.
    """
    source, images = input_info(data).dtype, data.info.is_images
    default = DType.FLOAT16 if source == DType.FLOAT16 else DType.FLOAT32
    dtype = result_dtype("output_datatype", output_datatype, images, default)
    offset = 128 if source == DType.INT8 else 0
    if images:
        return on_values(data, [Step("add", (offset,)), Step("logarithm")], dtype)
    working = working_dtype(source, dtype)

    def step(source: ArrayValue) -> ArrayValue:
        if offset:
            added = HostArrays.for_all(np.array(offset), len(source.shapes))
            source = arithmetic("+", [source, added], working, working)
        return arithmetic("log", [source], working, dtype)

    def function(values: Array) -> Array:
        return np.log(np.abs(values.astype(float) + offset).clip(_LEAST_FLOAT32)).astype(working)

    return each_number(data, function, step, dtype)


@op()
def log1p(data: Edge, *, output_datatype: DType | str = DType.FLOAT32) -> Action:
    """Works out ln(1 + |x|) for each value of images or numbers, as `output_datatype`.

    As in rocAL, the sign of x is dropped. On images the error is within 1e-6, or a millionth of the
    result if that is more.
    """
    dtype = result_dtype("output_datatype", output_datatype, images := are_images(data))
    if images:
        return on_values(data, [Step("log_one_plus")], dtype)
    working = working_dtype(edge_of("numbers", data).info.dtype, dtype)
    return each_number(
        data,
        lambda values: np.log1p(np.abs(values.astype(working))),
        lambda source: arithmetic("log1p", [source], working, dtype),
        dtype,
    )


@op()
def tensor_add_tensor_float(
    data: Edge, other: Edge, *, output_datatype: DType | str = DType.FLOAT32
) -> Action:
    """Adds two edges, as `data + other` does, and converts the sum to `output_datatype`.

    Integer results are rounded half to even and saturated.

    Edges have the operators +, -, * and /, with an edge or a constant on either side, and unary
    minus. They work on stored values, and give float32. Numbers give float64 if an edge is float64,
    and int64 for +, - and * if both sides are integers.

    Images can be combined with images that have as many channels and frames. A pair of two sizes is
    a bad sample, and annotations follow the left one. Images can also be combined with a number, an
    edge with one for each sample or frame, or a list of either with one for each channel. Dividing
    images by a number multiplies them by its float32 reciprocal.

    Arrays are broadcast by NumPy's rules, sample by sample. A pair that cannot be is a bad sample.
    """
    images = are_images(data) | are_images(other)
    return _combine("+", data, other, result_dtype("output_datatype", output_datatype, images))


@op()
def tensor_mul_scalar_float(
    data: Edge, *, scalar: PerSample = 1.0, output_datatype: DType | str = DType.FLOAT32
) -> Action:
    """Multiplies images or numbers by `scalar`, and converts the result to `output_datatype`.

    `scalar` is a number, or an edge with one for each sample. Integer results are rounded half to
    even and saturated. You can also write `data * scalar`: see `tensor_add_tensor_float`.
    """
    per_sample("scalar", scalar)
    dtype = result_dtype("output_datatype", output_datatype, are_images(data))
    return _combine("*", data, scalar, dtype)


@op()
def add(left: object, right: object) -> Action:
    return _combine("+", left, right)


@op()
def subtract(left: object, right: object) -> Action:
    return _combine("-", left, right)


@op()
def multiply(left: object, right: object) -> Action:
    return _combine("*", left, right)


@op()
def divide(left: object, right: object) -> Action:
    return _combine("/", left, right)


Edge._operators.update({"+": add, "-": subtract, "*": multiply, "/": divide})


def _combine(symbol: str, left: Any, right: Any, dtype: DType | None = None) -> Action:
    """The action for `left symbol right`, where each side is images, numbers or a constant."""
    if symbol == "/" and not list(edges_in(right)) and not _constant(right).all():
        raise ArgumentError("it divides by 0")
    images_left, images_right = are_images(left), are_images(right)
    if images_left and images_right:
        check_alike(left, right)
        moves: list[Move] = [Pair(right), *_with_other(symbol, channels_of(left))]
        return on_values(left, moves, dtype or DType.FLOAT32)
    if not (images_left or images_right):
        return _on_numbers(symbol, left, right, dtype)
    images, other = (left, right) if images_left else (right, left)
    check_frames([other], images.info.sequence_length)
    numbers = per_channel("what goes with images", other, channels_of(images))
    return on_values(images, [_with_numbers(symbol, numbers, images_left)], dtype or DType.FLOAT32)


def _affine(gains: list[Any], shifts: list[Any]) -> Step:
    return Step("affine", (*gains, *shifts))


def _with_other(symbol: str, channels: int) -> list[Step]:
    """The steps for two images. Kernels have none that subtracts, so a - b is -(-a + b)."""
    if symbol in "*/":
        return [Step("times_other" if symbol == "*" else "over_other")]
    if symbol == "+":
        return [Step("add_other")]
    negate = _affine([-1.0] * channels, [0.0] * channels)
    return [negate, Step("add_other"), negate]


def _with_numbers(symbol: str, numbers: list[Param], images_first: bool) -> Step:
    ones, zeros = [1.0] * len(numbers), [0.0] * len(numbers)
    match symbol, images_first:
        case "+", _:
            return _affine(ones, numbers)
        case "*", _:
            return _affine(numbers, zeros)
        case "-", True:
            return Step("normalize", (*numbers, *ones))
        case "-", False:
            return _affine([-1.0] * len(numbers), numbers)
        case "/", True:
            return _affine([each.then(_reciprocal) for each in numbers], zeros)
    return Step("divide_into", tuple(numbers))


def _reciprocal(values: Any) -> Any:
    with np.errstate(all="ignore"):
        return np.divide(1, values, dtype=np.float32)


def _constant(value: object) -> Array:
    """A number or nested lists of them, as int64 if all are integers, and else float64."""
    items = np.array(plain(value), object)
    numbers = [number("a constant", item) for item in items.flat]
    whole = all(isinstance(n := plain(item), int) and abs(n) < 2**63 for item in items.flat)
    return items.astype(np.int64) if whole else np.array(numbers).reshape(items.shape)


def _as_edge(value: object) -> Edge:
    if isinstance(value, Edge):
        return value
    constant = _constant(value)

    def evaluate(rows: Rows) -> Array:
        return np.broadcast_to(constant, (len(rows), *constant.shape))

    return part(Compute(TensorInfo.numbers(DType(constant.dtype.name), constant.shape), evaluate))


def _on_numbers(symbol: str, left: object, right: object, dtype: DType | None) -> Compute:
    given, edges = list(edges_in([left, right])), [_as_edge(left), _as_edge(right)]
    whole = symbol != "/" and not any(edge.info.dtype in FLOAT_DTYPES for edge in edges)
    dtypes = [*(edge.info.dtype for edge in given), dtype]
    derivation = _derivation(symbol, left, right)
    working = DType.INT64 if whole else working_dtype(*filter(None, dtypes))

    def function(*sides: Array) -> Array:
        return _UFUNCS[symbol](*sides, dtype=working.value)

    if len(given) == 1 and all(e is given[0] or e.info.shape == () for e in edges):
        sides = [None if each is given[0] else _constant(each) for each in (left, right)]

        def with_constant(source: ArrayValue) -> ArrayValue:
            count = len(source.shapes)
            both = [source if s is None else HostArrays.for_all(s, count) for s in sides]
            return arithmetic(symbol, both, working, dtype or working)

        return each_number(
            given[0],
            lambda x: function(*(x if s is None else s for s in sides)),
            with_constant,
            dtype or working,
            derivation,
        )

    def broadcast(*stacks: Array) -> Array:
        rank = max(stack.ndim for stack in stacks)
        return function(*(np.expand_dims(s, tuple(range(1, 1 + rank - s.ndim))) for s in stacks))

    def step(rows: Rows, *sources: ArrayValue) -> ArrayValue:
        one, other = with_one_rank(sources)
        clashes = ((one != other) & (one != 1) & (other != 1)).any(axis=1)
        check_rows(rows, clashes, _broadcast_shape, *sources)
        return arithmetic(symbol, sources, working, dtype or working)

    info = _broadcast_info(edges, dtype or working)
    action = each_sample(edges, broadcast, step, info, _broadcast_shape, _broadcast_bound)
    alike = all(edge.node.same_in_batch for edge in given)
    return replace(action, derivation=derivation, same_in_batch=alike)


def _derivation(symbol: str, left: object, right: object) -> Derivation:
    """The result has the items of the first side that is a list, or else an array."""
    edges = list(edges_in([left, right]))
    source = min(edges, key=lambda edge: (edge.info.shape is not None, edge.info.shape == ()))
    if source is left and symbol in "*/" and len(edges) == 1:
        constant = _constant(right)
        if constant.ndim <= 1 and constant.all():
            return Derivation(
                source.node, Change.SCALED, constant if symbol == "*" else 1 / constant
            )
    return Derivation(source.node, Change.COMBINED)


def _broadcast_info(edges: list[Edge], dtype: DType) -> TensorInfo:
    left, right = (edge.info for edge in edges)
    if left.axes is None or right.axes is None:
        return array_info(edges, dtype, None)
    pairs = list(zip_longest(left.axes[::-1], right.axes[::-1], fillvalue=Axis.of(1)))[::-1]
    axes = tuple(_broadcast_axis(*pair) for pair in pairs)
    layouts = (info.layout for info in (left, right) if info.rank == len(axes))
    layout = next((each for each in layouts if each != Layout.NONE), Layout.NONE)
    # A side that varies cannot have just any length if the other side fixes it.
    pinned = any(None in (a.size, b.size) and (a.size or b.size or 1) > 1 for a, b in pairs)
    return array_info(edges, dtype, axes, layout, keeps_items=not pinned)


def _broadcast_axis(left: Axis, right: Axis) -> Axis:
    if left.size is None or right.size is None:
        return Axis(uniform=left.uniform and right.uniform)
    return right if left.size == 1 else left


def _broadcast_shape(left: Shape, right: Shape) -> Shape:
    try:
        return np.broadcast_shapes(left, right)
    except ValueError:
        raise ArgumentError(f"the shapes {list(left)} and {list(right)} do not match") from None


def _broadcast_bound(left: Shape, right: Shape) -> Shape:
    return tuple(map(max, zip_longest(left[::-1], right[::-1], fillvalue=0)))[::-1]
