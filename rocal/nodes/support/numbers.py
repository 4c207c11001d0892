"""What the ops on numbers share. Most take images too.

Such an op says how to work its result out in NumPy, which planning uses for a few numbers, and by
which steps a kernel makes the same. compiler/arrays.py chooses between the two.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from rocal._dtypes import NUMBER_DTYPES, PIXEL_DTYPES, Array, convert
from rocal.errors import ArgumentError
from rocal.graph.actions import Compute, Transform
from rocal.graph.annotations import Annotation, AnnotationKind, Derivation
from rocal.graph.arguments import as_list, edge_of, integer, is_images, kind_of, number, plain
from rocal.graph.array_steps import ArrayValue, HostArrays, OnDevice
from rocal.graph.info import Axes, Kind, TensorInfo
from rocal.graph.moves import Move
from rocal.graph.node import Edge, Node, settle
from rocal.graph.ordering import Deferred
from rocal.graph.ragged import Ragged, draw_now
from rocal.graph.rows import Rows
from rocal.nodes.support.image_op import rounding, transform
from rocal.types import DType, Layout

Shape = tuple[int, ...]


def are_images(value: object) -> bool:
    """Whether a value is an edge of images. It refuses an edge of neither those nor numbers."""
    if isinstance(value, Edge) and not (value.info.is_images or value.info.is_numbers):
        raise ArgumentError(f"it takes images or numbers, not {kind_of(value)} from {value.node}")
    return is_images(value)


def input_info(data: object) -> TensorInfo:
    """The info of an op's input, which must be an edge of images or of numbers."""
    return edge_of("images" if are_images(data) else "numbers", data).info


def result_dtype(name: str, value: object, images: bool, default: DType = DType.FLOAT32) -> DType:
    """Checks the argument that names the dtype of an op's result, be that images or numbers."""
    allowed = PIXEL_DTYPES if images else NUMBER_DTYPES
    return settle(name, DType._parse(value, name, allowed, default=default), default)


def working_dtype(*dtypes: DType) -> DType:
    """The floats that a result is worked out in."""
    return DType.FLOAT64 if DType.FLOAT64 in dtypes else DType.FLOAT32


def on_values(images: Edge, moves: Iterable[Move], dtype: DType) -> Transform:
    """For images: a stage whose steps see values as they are stored, even those of int8."""
    return transform(images, [*moves, *rounding(dtype)], dtype)


def values_of(rows: Rows, data: Edge) -> Array | Ragged:
    """A batch of the edge's numbers: an array if their shape is fixed, and else Ragged."""
    if isinstance(values := rows[data], np.ndarray):
        return values
    ragged = values if isinstance(values, Ragged) else draw_now(values, data.info.dtype)
    shape = data.info.shape
    return ragged if shape is None else ragged.flat.reshape(len(rows.samples), *shape)


def source_of(rows: Rows, data: Edge) -> ArrayValue:
    """A batch of the edge's numbers, for a step to read."""
    if isinstance(rows[data], ArrayValue):
        return rows[data]
    if isinstance(values := values_of(rows, data), np.ndarray):
        if not values.strides[0]:
            return HostArrays.for_all(values[0, ...], len(values))
        values = unstacked(values)
    return HostArrays(DType(values.flat.dtype.name), values.shapes, values.flat)


def by_steps(sources: Sequence[Edge], step: Callable[..., ArrayValue]) -> OnDevice:
    """Says how kernels make an op's result. `step` takes the rows, and each source's ArrayValue."""
    signal = next(filter(None, (edge.node.signal for edge in sources)), None)
    return OnDevice(
        sources, lambda rows: step(rows, *(source_of(rows, edge) for edge in sources)), signal
    )


def axis_list(name: str, value: object) -> list[int]:
    return [integer(name, item) for item in as_list(value)]


def counted_from_zero(name: str, axes: Sequence[int], rank: int) -> list[int]:
    """Checks a list of axes, and turns negative ones, which count from the end, into positive."""
    if not all(-rank <= axis < rank for axis in axes) or len({a % rank for a in axes}) < len(axes):
        raise ArgumentError(f"{name} must be distinct axes of the sample's {rank}, not {axes}")
    return [axis % rank for axis in axes]


def stored(values: Array, dtype: DType) -> Array:
    """The values as `dtype`, rounded and saturated as a kernel would store them."""
    return values if values.dtype == dtype.value else convert(values, dtype)


def each_number(
    data: Edge,
    function: Callable[[Array], Array],
    step: Callable[[ArrayValue], ArrayValue],
    dtype: DType,
    derivation: Derivation | None = None,
) -> Compute:
    """The action for an op that works on each number by itself, such as a cast.

    `function` does that in NumPy, and gets a whole batch at once, even a ragged one. `step` plans
    the same for a kernel.
    """

    def evaluate(rows: Rows) -> Array | Ragged:
        values = values_of(rows, data)
        with np.errstate(all="ignore"):
            if isinstance(values, Ragged):
                return replace(values, flat=stored(function(values.flat), dtype))
            return stored(function(values), dtype)

    info, annotation = replace(data.info, dtype=dtype), as_targets(data)
    return Compute(
        info,
        evaluate,
        annotation=annotation,
        derivation=derivation,
        largest=data.node.largest,
        same_in_batch=data.node.same_in_batch,
        on_device=by_steps([data], lambda rows, source: step(source)),
    )


def picked_from(values: object, place: Callable[[Rows], Array], same_in_batch: bool) -> Compute:
    """Gives each sample the one of the user's `values` that `place` says.

    They are numbers, or lists of one length. Integers become int64, and any others float32.
    """
    if not isinstance(listed := plain(values), list | range) or not listed:
        raise ArgumentError(f"values must be a list of one or more, not {values!r}")
    entries = [[plain(each) for each in as_list(value)] for value in listed]
    if len({len(entry) for entry in entries}) > 1 or not entries[0]:
        raise ArgumentError(f"values must all be numbers, or lists of one length, not {values!r}")
    whole = all(isinstance(each, int) for entry in entries for each in entry)
    dtype, most = (DType.INT64, 2**53) if whole else (DType.FLOAT32, float(np.finfo("f").max))
    table = np.array([[number("a value", n, -most, most) for n in e] for e in entries], dtype)
    table = table if isinstance(plain(listed[0]), list) else table[:, 0]
    return Compute(
        TensorInfo.numbers(dtype, table.shape[1:]),
        lambda rows: table[place(rows)],
        same_in_batch=same_in_batch,
        possible=table,
    )


def array_info(
    inputs: Sequence[Edge],
    dtype: DType,
    axes: Axes | None,
    layout: Layout = Layout.NONE,
    *,
    keeps_items: bool = True,
) -> TensorInfo:
    """The info of an array with these axes, which an op works out from `inputs`.

    It is a list if it has a list's axes, no input varies in any other way, and the op
    `keeps_items`: it takes lists of any length.
    """
    infos = [edge.info for edge in inputs]
    padded = all(info.padded or info.uniform for info in infos) and any(i.padded for i in infos)
    result = replace(TensorInfo.numbers(dtype, layout=layout), axes=axes, padded=padded)
    frames = max(info.sequence_length or 0 for info in infos)
    if frames and result.shape == (frames,):
        return replace(result, sequence_length=frames)
    from_lists = all(info.shape is not None or info.kind == Kind.LIST for info in infos)
    return result.as_list() if keeps_items and from_lists else result


def each_sample(
    inputs: Sequence[Edge],
    function: Callable[..., Array],
    step: Callable[..., ArrayValue],
    info: TensorInfo,
    check: Callable[..., object],
    bound: Callable[..., Shape],
) -> Compute:
    """The action for an op that works on whole samples, such as a transpose.

    `function` does that in NumPy. It takes a stack of samples for each input: the whole batch if
    its samples have one shape, and else one sample at a time. `step` plans the same for a kernel,
    as for `by_steps`, and calls `check_rows` before it relies on the shapes.

    `check` gets a shape for each input, and raises ArgumentError if they do not fit. That is a bad
    sample unless the graph fixes the shapes. `bound` gives the result's bound from the inputs'.
    """
    if None not in (fixed := [edge.info.shape for edge in inputs]):
        check(*fixed)

    def apply(rows: Rows, stacks: list[Array], first: int) -> Array:
        shapes = [stack.shape[1:] for stack in stacks]
        _check_shapes(rows, check, shapes, range(first, first + len(stacks[0])))
        with np.errstate(all="ignore"):
            return np.ascontiguousarray(stored(function(*stacks), info.dtype))

    def evaluate(rows: Rows) -> Array | Ragged:
        values = [stacked(values_of(rows, edge)) for edge in inputs]
        stacks = [each for each in values if isinstance(each, np.ndarray)]
        if len(stacks) == len(values):
            result = apply(rows, stacks, 0)
            return unstacked(result) if info.shape is None else result
        samples = zip(*values, strict=True)
        return Ragged.of_arrays(
            [apply(rows, [s[None] for s in each], row)[0, ...] for row, each in enumerate(samples)]
        )

    return Compute(
        info,
        evaluate,
        annotation=next(filter(None, [as_targets(edge) for edge in inputs]), None),
        largest=scanned_bound(inputs, bound) if info.shape is None else None,
        on_device=by_steps(inputs, step),
    )


def check_rows(
    rows: Rows, doubtful: Array, check: Callable[..., object], *sources: ArrayValue
) -> None:
    """Refuses the first of the `doubtful` rows whose shapes fail an `each_sample`'s `check`."""
    for row in np.flatnonzero(doubtful).tolist():
        _check_shapes(rows, check, [tuple(each.shapes[row].tolist()) for each in sources], [row])


def _check_shapes(
    rows: Rows, check: Callable[..., object], shapes: Sequence[Shape], of_rows: Iterable[int]
) -> None:
    try:
        check(*shapes)
    except ArgumentError as error:
        causes = {row * rows.frames: str(error) for row in of_rows}
        rows.refuse(causes, "Slice or pad the op's inputs to shapes that suit it")


def scanned_bound(
    inputs: Sequence[Edge], bound: Callable[..., Shape]
) -> Callable[[], Shape] | None:
    """A result's `largest`, from its inputs'. None if any of them has no bound to be found."""
    nodes = [edge.node for edge in inputs]
    if not all(node.largest or node.info.shape is not None for node in nodes):
        return None
    return Deferred(bound, *(node.largest or partial(_shape_of, node) for node in nodes))


def _shape_of(node: Node) -> Shape:
    assert node.info.shape is not None
    return node.info.shape


def stacked(values: Array | Ragged) -> Array | list[Array]:
    """A batch as one array if its samples have one shape, and else as a list of arrays."""
    if isinstance(values, np.ndarray):
        return values
    if (values.shapes == values.shapes[0]).all():
        return values.flat.reshape(len(values.shapes), *values.shapes[0])
    return values.arrays()


def unstacked(stack: Array) -> Ragged:
    return Ragged(stack.reshape(-1), np.tile(np.array(stack.shape[1:], np.int64), (len(stack), 1)))


def as_targets(data: Edge) -> Annotation | None:
    """The annotation of numbers that are worked out from `data`, if that is one itself."""
    annotation = data.node.annotation
    if annotation and annotation.kind == AnnotationKind.MASKS:
        raise ArgumentError(
            "a reader's masks are always uint8 and whole: change the output, or use "
            "fn.python_function"
        )
    return annotation and replace(annotation, kind=AnnotationKind.TARGETS)


def standard_normal(radius: Array, angle: Array) -> Array:
    """Makes a normal draw of two uniform ones, by the Box-Muller transform."""
    return np.sqrt(-2 * np.log(radius)) * np.cos(2 * np.pi * angle)
