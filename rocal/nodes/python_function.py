"""An op from the user's own Python."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from rocal._dtypes import Array
from rocal.backends.base import Backend
from rocal.backends.memory import Pool
from rocal.backends.tasks import BadSamples, Fault, Images
from rocal.errors import ArgumentError, DataError
from rocal.graph.actions import Action, Call, Compute, ImageAction, Load, Transform
from rocal.graph.annotations import Annotation, Shape
from rocal.graph.arguments import flag, integer, kind_of
from rocal.graph.declare import op
from rocal.graph.geometry import check_followed
from rocal.graph.info import Extent, TensorInfo, bounded, pixel_format
from rocal.graph.node import Edge, part
from rocal.graph.ragged import Ragged
from rocal.graph.returned import Returned
from rocal.graph.rows import Rows
from rocal.loaders.arrays import pack_images, up_to
from rocal.nodes.image_op import rounding, transform
from rocal.nodes.results import Misfit, Result, described, like
from rocal.types import DType

__all__ = ["python_function"]

Said = Mapping[str, Any]
_MAX_OUTPUTS = 1024


def python_function(
    *inputs: Edge,
    function: Callable[..., Any],
    num_outputs: int | None = None,
    outputs: Said | Sequence[Said] | None = None,
    batch_processing: bool = False,
    pass_rng: bool = False,
    keeps_geometry: bool = False,
    name: str | None = None,
    device: str | None = None,
) -> Any:
    """Calls `function` on each sample, with an argument for each input. See docs/extending.md.

    Images, sequences, numbers, lists and masks arrive as NumPy arrays, single numbers as NumPy
    scalars, text as str, and an encoded file as its uint8 bytes. bfloat16 arrives as float32. They
    are copies, which the function may change or keep. With `pass_rng` it also gets `rng=`, a NumPy
    Generator that depends on the seed, the epoch, the sample and the node's name alone.

    It returns one value, or a tuple of `num_outputs`, and this op as many edges. Output i is like
    input i, except that images and lists may have any size. `outputs` says otherwise, with a dict
    for each output: `dtype`; `shape`, with None for a side that varies; and `layout`, which makes
    it images. A `shape` without a `layout` is numbers, or text if the dtype is "str". Results are
    converted between floats, and from integers that fit, but an image never from one to the other.

    An exception or a result that does not fit is a bad sample. So is a sequence whose frames differ
    in size. Annotations can follow the images only if `keeps_geometry` promises that every pixel
    stays in its place. Without it, annotations that the function returns belong to its first
    output, if that is images.

    With `batch_processing` it is called once a batch. An input is then one array if the graph gives
    all samples one shape, and else a list; `rng` is a list; and each result is an array or a list
    with an item for each sample. An exception, or a result that does not fit its output, is then a
    DataError even with on_error="skip".

    The function runs on the thread that iterates, ahead of the loop, and may be called again for
    the same sample. `device` is a hint.
    """
    said = None if outputs is None else [outputs] if isinstance(outputs, Mapping) else outputs
    if said is not None and not isinstance(said, list | tuple):
        raise ArgumentError(f"outputs must be a dict or a list of them, not {outputs!r}")
    count = integer(
        "num_outputs", len(said or [{}]) if num_outputs is None else num_outputs, 1, _MAX_OUTPUTS
    )
    if said is not None and len(said) != count:
        raise ArgumentError(f"outputs describes {len(said)}, and there are to be {count}")
    said = list(said or [{}] * count)
    options = batch_processing, pass_rng, keeps_geometry
    call = _call(inputs, function, _name_of(function), said, *options, name=name)
    results: list[Edge] = []
    for place in range(count):
        results.append(_result(call, place, *results[:1], name=f"{call.node.name}.{place}"))
    return results[0] if count == 1 else tuple(results)


def _name_of(function: object) -> str:
    """It stands for the function in a fingerprint: a repr may differ from run to run."""
    if isinstance(function, functools.partial):
        return _name_of(function.func)
    return getattr(function, "__qualname__", type(function).__qualname__)


class _Returns(NamedTuple):
    columns: list[list[Array]]  # For each output, each sample's.
    memory: Pool


@dataclass(frozen=True)
class _Caller:
    function: Callable[..., Any]
    inputs: Sequence[Edge]
    results: list[Result]
    batched: bool
    passes_rng: bool
    keeps_geometry: bool

    def __call__(self, rows: Rows, values: list[Array | Ragged], backend: Backend) -> _Returns:
        columns = [_samples(edge, value) for edge, value in zip(self.inputs, values, strict=True)]
        made = self._whole_batch(rows, columns) if self.batched else self._each(rows, columns)
        return _Returns([list(column) for column in zip(*made, strict=True)], backend.host_memory)

    def _each(self, rows: Rows, columns: list[Any]) -> list[list[Array]]:
        made, errors = [], {}
        for row, index in enumerate(rows.samples):
            samples = [_own(column[row]) for column in columns]
            keywords = {"rng": _generator(rows, index)} if self.passes_rng else {}
            try:
                made.append(self._conform(self._split(self.function(*samples, **keywords))))
            except Exception as error:
                errors[row] = error
        if errors:
            faults = {row: Fault(str(rows.node), _cause(error)) for row, error in errors.items()}
            raise BadSamples(faults) from _original(errors[min(errors)])
        return made

    def _whole_batch(self, rows: Rows, columns: list[Any]) -> list[list[Array]]:
        batches = [
            np.array(column) if _has_one_shape(edge) else [_own(sample) for sample in column]
            for edge, column in zip(self.inputs, columns, strict=True)
        ]
        keywords = {"rng": [_generator(rows, i) for i in rows.samples]} if self.passes_rng else {}
        made, where = [], f"the batch of samples {rows.samples.tolist()}"
        try:
            returned = self._split(self.function(*batches, **keywords))
            if any(not hasattr(each, "__len__") or len(each) != len(rows) for each in returned):
                raise Misfit(f"no array or list of {len(rows)} samples")
            for index, *values in zip(rows.samples, *returned, strict=True):
                where = f"sample {index}"
                made.append(self._conform(values))
        except Exception as error:
            raise DataError(f"{rows.node}, at {where}: {_cause(error)}") from _original(error)
        return made

    def _split(self, returned: Any) -> Sequence[Any]:
        if (count := len(self.results)) == 1:
            return [returned]
        if not isinstance(returned, tuple | list) or len(returned) != count:
            raise Misfit(f"no tuple of {count} results")
        return returned

    def _conform(self, values: Sequence[Any]) -> list[Array]:
        arrays = []
        for place, (result, value) in enumerate(zip(self.results, values, strict=True)):
            try:
                arrays.append(result.conform(value))
            except Misfit as error:
                raise Misfit(f"{error} of output {place} (see `outputs`)") from error.__cause__
        return arrays


def _samples(edge: Edge, value: Array | Ragged) -> Any:
    if isinstance(value, Ragged) and edge.info.dtype == DType.BFLOAT16:
        value = replace(value, flat=(value.flat.astype(np.uint32) << 16).view(np.float32))
    samples = value.arrays() if isinstance(value, Ragged) else value
    return [sample.tolist() for sample in samples] if edge.info.dtype == DType.STR else samples


def _own(sample: Any) -> Any:
    return sample.copy() if isinstance(sample, np.ndarray) else sample


def _has_one_shape(edge: Edge) -> bool:
    if isinstance(action := edge.node.action, ImageAction):
        extent = action.extent(False)
        return extent.exact and bool((extent.sizes == extent.sizes[:, :1]).all())
    return kind_of(edge) == "numbers" and edge.info.max_shape is not None


def _generator(rows: Rows, index: int) -> np.random.Generator:
    """Users' results depend on exactly how it is made."""
    counter = np.array([0, 0, rows.epoch, index], np.uint64)
    return np.random.Generator(np.random.Philox(counter=counter, key=rows.key()))


def _cause(error: Exception) -> str:
    if isinstance(error, Misfit):
        return f"the function returned {error}"
    return f"the function raised {type(error).__name__}: {error}"


def _original(error: Exception) -> BaseException | None:
    return error.__cause__ if isinstance(error, Misfit) else error


@op("python_function", hints=["function"])
def _call(
    inputs: Sequence[Edge],
    function: Callable[..., Any],
    function_name: str,
    outputs: list[Said],
    batch_processing: bool,
    pass_rng: bool,
    keeps_geometry: bool,
) -> Call:
    if not callable(function):
        raise ArgumentError(f"function must be callable, not {function!r}")
    for edge in inputs:
        if not isinstance(edge, Edge):
            raise ArgumentError(
                f"its inputs must be edges, not {kind_of(edge)}. functools.partial passes constants"
            )
        if kind_of(edge) == "encoded files" and edge.info.sequence_length:
            raise ArgumentError(f"the frames of {edge.node} must be decoded first")
    results = []
    for place, said in enumerate(outputs):
        try:
            results.append(described(said, like(inputs[place]) if place < len(inputs) else None))
        except ArgumentError as error:
            raise ArgumentError(f"output {place}: {error}") from None
    batched, seeded = flag("batch_processing", batch_processing), flag("pass_rng", pass_rng)
    caller = _Caller(
        function, inputs, results, batched, seeded, flag("keeps_geometry", keeps_geometry)
    )
    return Call(TensorInfo(DType.FLOAT32), tuple(inputs), caller)


@op("python_function.result")
def _result(call: Edge, place: int, first: Edge | None = None) -> Action:
    action = call.node.action
    assert isinstance(action, Call)
    caller = action.evaluate
    assert isinstance(caller, _Caller)
    # The function has moved what it returns to match its first output.
    moved = first is not None and kind_of(first) == "images" and not caller.keeps_geometry
    if caller.results[place].is_images:
        images = _images(call, caller, place)
        return replace(images, follows=first.node) if first is not None and moved else images
    annotation = _annotation(caller, place)
    if annotation and moved and first is not None:
        check_followed([edge.node for edge in (*caller.inputs[:1], caller.inputs[place])])
        annotation = replace(annotation, frame=first.node)
    return _numbers(call, caller, place, annotation)


def _images(call: Edge, caller: _Caller, place: int) -> Transform:
    result, candidates = caller.results[place], [*caller.inputs[place : place + 1], *caller.inputs]
    source = next((e for e in candidates if kind_of(e) in ("images", "encoded files")), None)
    sides, before = result.sides, None if source is None else source.node.action
    height, width, frames = sides["H"], sides["W"], sides.get("F")
    extent: Callable[[bool], Extent]
    extent = up_to(height or np.inf, width or np.inf, exact=bool(height and width))
    same_size = None
    if caller.keeps_geometry and isinstance(before, ImageAction):
        if before.info.sequence_length != frames:
            raise ArgumentError("keeps_geometry needs as many frames as its input has")
        extent, same_size = extent if height and width else before.extent, source
    info = TensorInfo(result.held_as, result.layout, channels=sides["C"], sequence_length=frames)

    def evaluate(rows: Rows) -> Images:
        arrays, memory = rows[call].columns[place], rows[call].memory
        arrays = [frame for clip in arrays for frame in clip] if frames else arrays
        images = pack_images(rows, arrays, pixel_format(info), memory)
        if same_size is not None:
            _check_sizes(rows, images.sizes, rows[same_size])
        return images

    load = Load(bounded(info, extent(False)), evaluate, extent)
    if source is not None:
        load = Returned(load.info, evaluate, extent, images=source, in_place=caller.keeps_geometry)
    moves = rounding(result.dtype) if result.dtype != result.held_as else []
    return transform(part(load), moves, result.dtype)


def _check_sizes(rows: Rows, sizes: Array, wanted: Array) -> None:
    if len(wrong := np.flatnonzero((sizes != wanted).any(axis=0))):
        cause = "the function returned {}x{} for {}x{}, though it keeps_geometry"
        rows.refuse({int(r): cause.format(*sizes[::-1, r], *wanted[::-1, r]) for r in wrong})


def _annotation(caller: _Caller, place: int) -> Annotation | None:
    """An output that is just like some annotations is taken for them."""
    for edge in caller.inputs[place : place + 1]:
        action = edge.node.action
        if (
            isinstance(action, Compute)
            and action.annotation
            and like(edge) == caller.results[place]
        ):
            drawn = action.annotation.shape == Shape.MASKS  # Only a reader's own can be moved.
            return replace(action.annotation, shape=Shape.TARGETS) if drawn else action.annotation
    return None


def _numbers(call: Edge, caller: _Caller, place: int, annotation: Annotation | None) -> Compute:
    result = caller.results[place]
    known = tuple(side for side in result.shape or () if side is not None)
    fixed = known == result.shape
    listed = result.shape == (None, *known)
    frames = next((e.info.sequence_length for e in caller.inputs[place : place + 1]), None)

    def evaluate(rows: Rows) -> Array | Ragged:
        arrays = rows[call].columns[place]
        ranks = np.array([array.ndim for array in arrays])
        if len(wrong := np.flatnonzero(ranks != (usual := np.bincount(ranks).argmax()))):
            cause = f"the function returned {{}} axes for it, and {usual} for others"
            rows.refuse({int(row): cause.format(ranks[row]) for row in wrong})
        return np.stack(arrays) if fixed else Ragged.of_arrays(arrays)

    info = TensorInfo(
        result.dtype,
        max_shape=known if fixed else None,
        sequence_length=frames if fixed and known == (frames,) else None,
    )
    return Compute(info, evaluate, known if listed else None, annotation)
