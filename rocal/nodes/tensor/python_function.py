"""An op from the user's own Python."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rocal._dtypes import Array
from rocal.backends.tasks import Images
from rocal.errors import ArgumentError
from rocal.graph.actions import Action, Call, Compute, Load, Returned, Transform
from rocal.graph.annotations import Annotation, AnnotationKind
from rocal.graph.arguments import as_list, flag, integer, is_images, kind_of
from rocal.graph.declare import op
from rocal.graph.geometry import check_followed
from rocal.graph.info import Extent, Kind, TensorInfo, bounded, pixel_format
from rocal.graph.node import Edge, part
from rocal.graph.ragged import Ragged
from rocal.graph.rows import Rows
from rocal.nodes.support.image_op import converting, transform
from rocal.nodes.support.loads import pack_images, up_to
from rocal.nodes.support.padded_batch import OnPaddedBatch
from rocal.nodes.support.python_caller import Caller
from rocal.nodes.support.python_results import described, like
from rocal.runtime.workers import MAX_WORKERS
from rocal.types import DType, Layout

__all__ = ["python_function"]

OutputSpec = Mapping[str, Any]  # An output's dtype, shape and layout, as the user gives them.
_MAX_OUTPUTS = 1024


def python_function(
    *inputs: Edge,
    function: Callable[..., Any],
    num_outputs: int | None = None,
    outputs: OutputSpec | Sequence[OutputSpec] | None = None,
    batch_processing: bool = False,
    pass_rng: bool = False,
    keeps_geometry: bool = False,
    num_workers: int | None = None,
    output_dims: Sequence[int] | None = None,
    dtype: DType | str | None = None,
    layout: Layout | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Any:
    """Calls your own Python `function` on each sample. See docs/extending.md.

        images = fn.python_function(images, function=lambda image: 255 - image)

    The function gets an argument for each input. Images, sequences, numbers, lists and masks arrive
    as NumPy arrays, single numbers as NumPy scalars, text as str, and an encoded file as its uint8
    bytes. bfloat16 arrives as float32. They are copies, which the function may change or keep. With
    `pass_rng` it also gets `rng=`, a NumPy Generator that depends on the seed, the epoch, the
    sample and the node's name alone.

    It returns one value, or a tuple of `num_outputs`, and this op returns as many edges. By default
    output i must be like input i, except that images and lists may have any size. To return
    something else, give `outputs` a dict for each output. Its keys are `dtype`; `shape`, with None
    for a side that varies; and `layout`, which makes it images. A `shape` without a `layout` is
    numbers, or text if the dtype is "str". Results are converted between floats, and from integers
    that fit, but an image is never converted between integers and floats.

    An exception or a result that does not fit is a bad sample. So is a sequence whose frames differ
    in size. Annotations can follow the images only if `keeps_geometry` promises that every pixel
    stays in its place. Without it, annotations that the function returns belong to its first
    output, if that is images.

    With `batch_processing` it is called once a batch. An input is then one array if the graph gives
    all samples one shape, and else a list. `rng` is a list, and each result is an array or a list
    with an item for each sample. An exception, or a result that does not fit its output, is then a
    DataError even with on_error="skip".

    The function runs ahead of the loop, and may be called again for the same sample. By default it
    runs on the thread that iterates. With `num_workers` it runs in that many forked processes, and
    before each call rocal seeds the global generators of Python, NumPy and PyTorch, and those that
    the function keeps. So any number of workers gives the same batches. That includes 0, which
    seeds in the same way but runs in this process. `device` is accepted and ignored.

    rocAL's scripts give `output_dims`, `dtype` or `layout` in place of `outputs`. With any of
    these, the function gets its one input as one array, padded with zeros to the batch's largest
    sample, and returns one array. `output_dims` is the shape of a sample's result. Without it, the
    padding is cut off again. A `dtype` or `layout` that is left out is the input's.
    """
    if any(each is not None for each in (output_dims, dtype, layout)):
        if len(inputs) != 1 or outputs is not None:
            raise ArgumentError("output_dims, dtype and layout are for one input, without outputs")
        dims = as_list([] if output_dims is None else output_dims)
        given = {"dtype": dtype, "layout": layout, "shape": dims or None}
        outputs = {key: value for key, value in given.items() if value is not None}
        function, batch_processing = OnPaddedBatch(function, keeps_padding=bool(dims)), True
        if dims and layout is None and is_images(inputs[0]):
            outputs["layout"] = inputs[0].info.layout
    specs = _output_specs(outputs, num_outputs)
    options = batch_processing, pass_rng, keeps_geometry, num_workers
    call = _call(inputs, function, _name_of(function), specs, *options, name=name)
    results: list[Edge] = []
    for place in range(len(specs)):
        results.append(_result(call, place, *results[:1], name=f"{call.node.name}.{place}"))
    return results[0] if len(results) == 1 else tuple(results)


def _output_specs(outputs: object, num_outputs: object) -> list[OutputSpec]:
    """A dict for each output. An empty one stands for an output that is like its input."""
    specs = [outputs] if isinstance(outputs, Mapping) else outputs
    if specs is not None and not isinstance(specs, list | tuple):
        raise ArgumentError(f"outputs must be a dict or a list of them, not {outputs!r}")
    if num_outputs is None:
        num_outputs = len(specs) if specs else 1
    count = integer("num_outputs", num_outputs, 1, _MAX_OUTPUTS)
    if specs is None:
        return [{} for _ in range(count)]
    if len(specs) != count:
        raise ArgumentError(f"outputs describes {len(specs)}, and there are to be {count}")
    return list(specs)


def _name_of(function: object) -> str:
    """It stands for the function in a fingerprint: a repr may differ from run to run."""
    if isinstance(function, functools.partial | OnPaddedBatch):
        return _name_of(function.func)
    return getattr(function, "__qualname__", type(function).__qualname__)


def _caller(
    inputs: Sequence[Edge],
    function: Callable[..., Any],
    function_name: str,
    outputs: list[OutputSpec],
    batch_processing: bool,
    pass_rng: bool,
    keeps_geometry: bool,
    num_workers: int | None = None,
) -> Caller:
    if not callable(function):
        raise ArgumentError(f"function must be callable, not {function!r}")
    for edge in inputs:
        if not isinstance(edge, Edge):
            raise ArgumentError(
                f"its inputs must be edges, not {kind_of(edge)}. functools.partial passes constants"
            )
        if edge.info.kind == Kind.FILE and edge.info.sequence_length:
            raise ArgumentError(f"the frames of {edge.node} must be decoded first")
    results = []
    for place, spec in enumerate(outputs):
        try:
            results.append(described(spec, like(inputs[place]) if place < len(inputs) else None))
        except ArgumentError as error:
            raise ArgumentError(f"output {place}: {error}") from None
    batched, seeded = flag("batch_processing", batch_processing), flag("pass_rng", pass_rng)
    in_place = flag("keeps_geometry", keeps_geometry)
    workers = None if num_workers is None else integer("num_workers", num_workers, 0, MAX_WORKERS)
    return Caller(function, inputs, results, batched, seeded, in_place, workers)


@op("python_function", hints=["function", "num_workers"])
@functools.wraps(_caller, assigned=())  # It takes the same arguments.
def _call(inputs: Sequence[Edge], **options: Any) -> Call:
    caller = _caller(inputs, **options)
    return Call(TensorInfo.opaque(), tuple(inputs), caller, caller.workers or 0, caller.batched)


@op("python_function.result")
def _result(call: Edge, place: int, first: Edge | None = None) -> Action:
    caller = _caller(**call.node.arguments)
    # Unless it keeps geometry, the function has moved what it returns to match its first output.
    followed = None
    if first is not None and first.info.is_images and not caller.keeps_geometry:
        followed = first.node
    if caller.results[place].is_images:
        return replace(_images(call, caller, place), follows=followed)
    annotation = _annotation(caller, place)
    if annotation and followed:
        check_followed([edge.node for edge in (*caller.inputs[:1], caller.inputs[place])])
        annotation = replace(annotation, drawn_on=followed)
    return _numbers(call, caller, place, annotation)


def _images(call: Edge, caller: Caller, place: int) -> Transform:
    result, candidates = caller.results[place], [*caller.inputs[place : place + 1], *caller.inputs]
    source = next((e for e in candidates if e.info.is_images or e.info.kind == Kind.FILE), None)
    height, width, channels, frames = map(result.sides.get, "HWCF")
    assert channels
    extent: Callable[[bool], Extent]
    extent = up_to(height or np.inf, width or np.inf, exact=bool(height and width))
    same_size = None
    if caller.keeps_geometry and source is not None and source.info.is_images:
        if source.info.sequence_length != frames:
            raise ArgumentError("keeps_geometry needs as many frames as its input has")
        extent, same_size = extent if height and width else source.node.find_extent, source
    bgr = source is not None and source.info.bgr
    # Images are loaded frame by frame, and the stage after that gives them the result's layout.
    frames_second = result.layout == Layout.NCFHW
    layout = Layout.NFCHW if frames_second else result.layout
    info = TensorInfo.images(result.held_as, layout, channels, frames=frames, bgr=bgr)

    def evaluate(rows: Rows) -> Images:
        arrays, memory = rows[call].columns[place], rows[call].memory
        arrays = [clip.swapaxes(0, 1) for clip in arrays] if frames_second else arrays
        arrays = [frame for clip in arrays for frame in clip] if frames else arrays
        images = pack_images(rows, arrays, pixel_format(info), memory)
        if same_size is not None:
            cause = "the function returned {} for {}, though it keeps_geometry"
            advice = "Correct the function, or leave out keeps_geometry"
            rows.refuse_unlike(images.sizes, rows[same_size], cause, advice)
        return images

    load = Load(bounded(info, extent(False)), evaluate, extent)
    if source is not None:
        load = Returned(load.info, evaluate, extent, images=source, in_place=caller.keeps_geometry)
    moves = converting(result.held_as, result.dtype)
    return transform(
        part(load), moves, result.dtype, output_layout=result.layout if frames_second else None
    )


def _annotation(caller: Caller, place: int) -> Annotation | None:
    """An output that is just like some annotations is taken for them."""
    for edge in caller.inputs[place : place + 1]:
        if (annotation := edge.node.annotation) and like(edge) == caller.results[place]:
            drawn = annotation.kind == AnnotationKind.MASKS  # Only a reader's own can be moved.
            return replace(annotation, kind=AnnotationKind.TARGETS) if drawn else annotation
    return None


def _numbers(call: Edge, caller: Caller, place: int, annotation: Annotation | None) -> Compute:
    result = caller.results[place]
    frames = next((e.info.sequence_length for e in caller.inputs[place : place + 1]), None)
    if frames and result.shape == (frames,):
        info = TensorInfo.per_frame(result.dtype, frames)
    else:
        info = TensorInfo.numbers(result.dtype, result.shape).as_list()

    def evaluate(rows: Rows) -> Array | Ragged:
        arrays = rows[call].columns[place]
        ranks = np.array([array.ndim for array in arrays])
        usual = np.bincount(ranks).argmax()
        rows.refuse_where(
            ranks != usual,
            lambda row: f"the function returned {ranks[row]} axes for it, and {usual} for others",
            "Have it return as many axes for every sample",
        )
        return Ragged.of_arrays(arrays) if info.shape is None else np.stack(arrays)

    return Compute(info, evaluate, annotation=annotation)
