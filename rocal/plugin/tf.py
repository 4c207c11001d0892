"""Hands batches to TensorFlow: as a tf.data.Dataset, or through rocAL's iterators.

A GPU pipeline's batches come by way of the host, where tf.data runs.
"""

import atexit
import math
import time
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np
import tensorflow as tf

from rocal._dlpack import HOST, Region
from rocal._dtypes import Array
from rocal.compat.iterator import ClassificationIterator
from rocal.errors import GraphError, RocalError
from rocal.graph.node import Edge, Node
from rocal.graph.outline import Outline, arrange, is_by_sample
from rocal.pipeline import Pipeline
from rocal.plugin._form import Form, form_of
from rocal.plugin._loader import Loader, Shapes
from rocal.plugin.generic import ROCALNumpyIterator, _NumpyIterator
from rocal.tensor import Tensor
from rocal.types import DType

__all__ = [
    "ROCALGenericImageIterator",
    "ROCALGenericIteratorDetection",
    "ROCALIterator",
    "ROCAL_iterator",
    "as_dataset",
]

_ALIGNMENT = 64  # TensorFlow's kernels abort on memory with less.
_QUIET_SECONDS = 0.5  # A thread that has not asked for a batch for this long has a full buffer.
_BOX_ROWS = 100  # rocAL pads each image's boxes to this many.


def as_dataset(
    pipeline: Pipeline,
    *,
    names: Sequence[str] | None = None,
    valid: bool = False,
    shapes: Shapes | None = None,
) -> Any:
    """A tf.data.Dataset of batches: tuples with a tensor for each output. Each pass is an epoch.

    An output whose samples may differ in shape is a RaggedTensor.

    Args:
        names: A key for each output, to yield dicts.
        valid: Adds a last item, or the key "valid": a bool for each row, as in `Batch.valid`.
        shapes: For each output, None or a sample's shape, with None for the sides that vary.
            It says what the graph cannot, such as that all of a source's arrays are alike.
    """
    return _DatasetSource(pipeline, names=names, valid=valid, shapes=shapes).dataset()


class _DatasetSource(Loader):
    """The generator behind a tf.data.Dataset, and the signature that tf.data needs of it."""

    def dataset(self) -> Any:
        # At exit, epochs must end before the pipeline closes. Opening registers the handler that
        # closes it, and handlers that are registered later run sooner.
        self.pipeline.engine.open()
        atexit.unregister(_DatasetEpoch.end_all)
        atexit.register(_DatasetEpoch.end_all)
        try:
            self._steps: int | None = len(self)
        except TypeError:  # A Python iterable, whose last batch may be short.
            self._steps = None
        rows = self.batch_size if self._steps is not None and self._batches_are_full() else None
        self._forms = [
            form or form_of(node) for node, form in zip(self._outputs, self._stated, strict=True)
        ]
        specs = [_spec(*pair, rows) for pair in zip(self._outputs, self._forms, strict=True)]
        if self._valid:
            specs.append(tf.TensorSpec([rows], tf.bool))
        dataset = tf.data.Dataset.from_generator(self._epoch, output_signature=self._pack(specs))
        if self._steps is not None:
            dataset = dataset.apply(tf.data.experimental.assert_cardinality(self._steps))
        # The pipeline prefetches. A thread that ran further ahead would take batches from the next
        # pass, and move the pipeline's state past what the model has seen.
        options = tf.data.Options()
        options.experimental_optimization.inject_prefetch = False
        return dataset.with_options(options)

    def _pack(self, values: list[Any]) -> Any:
        return arrange(_without_lists(self._outline), iter(values))

    def _batches_are_full(self) -> bool:
        sampler = self.pipeline.engine.sampler
        divides = sampler.length >= len(self) * self.batch_size
        return self.pipeline.engine.fills or (divides and not sampler.uneven)

    def _epoch(self) -> Iterator[Any]:
        pipeline, cursor = self.pipeline, self.pipeline.engine.cursor
        if cursor.step and not cursor.taken and self._steps is not None:
            if cursor.step < self._steps:
                raise RocalError(
                    "a pass over a tf.data.Dataset is a whole epoch, so it cannot resume at batch "
                    f"{cursor.step}: use set_epoch() instead of load_state_dict()"
                )
            pipeline.set_epoch(cursor.epoch + 1)
        return _DatasetEpoch(iter(self))

    def _value(self, tensor: Tensor, form: Form) -> Any:
        elements, dtype = tensor._elements(), tensor.info.dtype
        if not form.ragged:
            return _shared(elements.reshape(tensor._shape()), dtype)
        shapes, axes = tensor.shapes, _ragged_axes(form)
        lengths = [shapes[:, axis].repeat(shapes[:, :axis].prod(axis=1)) for axis in range(axes)]
        splits = [np.concatenate([[0], each.cumsum()]) for each in lengths]
        values = _shared(elements.reshape(splits[-1][-1], *shapes[0, axes:]), dtype)
        return tf.RaggedTensor.from_nested_row_splits(values, splits, validate=False)

    def _from_numpy(self, values: Array) -> Any:
        return values


class _DatasetEpoch(Iterator[Any]):
    """One pass over a Dataset, which ends early when Python exits.

    Exiting kills any thread that calls into Python. TensorFlow would then wait for ever for its
    prefetching thread.
    """

    _exiting = False
    _running: ClassVar[set["_DatasetEpoch"]] = set()
    _last_call = -math.inf

    def __init__(self, batches: Iterator[Any]) -> None:
        self._batches = batches

    def __next__(self) -> Any:
        _DatasetEpoch._running.add(self)
        try:
            if _DatasetEpoch._exiting:
                raise StopIteration
            return next(self._batches)
        finally:
            _DatasetEpoch._last_call = time.monotonic()
            _DatasetEpoch._running.discard(self)

    @classmethod
    def end_all(cls) -> None:
        """Ends every pass, and waits until TensorFlow's threads have stopped asking for batches."""
        cls._exiting = True
        while cls._running or time.monotonic() < cls._last_call + _QUIET_SECONDS:
            time.sleep(_QUIET_SECONDS / 10)


def _without_lists(outline: Outline) -> Outline:
    """Turns lists of outputs into tuples, because tf.data would take a list for one tensor."""
    if is_by_sample(outline):
        raise GraphError(
            "tf.data cannot carry a list with a dict for each sample: return the dict itself, "
            "whose outputs then come as RaggedTensors"
        )
    if isinstance(outline, dict):
        return {key: _without_lists(inner) for key, inner in outline.items()}
    return None if outline is None else tuple(map(_without_lists, outline))


def _spec(node: Node, form: Form, rows: int | None) -> Any:
    if form.shape is None:
        raise GraphError(
            f"tf.data needs to know how many axes the samples of {node} have: pass `shapes`"
        )
    dtype = _tf_dtype(Edge(node).info.dtype)
    if not form.ragged:
        return tf.TensorSpec([rows, *form.shape], dtype)
    axes = _ragged_axes(form)
    return tf.RaggedTensorSpec([rows, *[None] * axes, *form.shape[axes:]], dtype, axes)


def _ragged_axes(form: Form) -> int:
    """How many axes of a RaggedTensor are ragged: all up to the last one whose size varies."""
    assert form.shape
    return max(axis for axis, side in enumerate(form.shape, 1) if side is None)


def _tf_dtype(dtype: DType) -> Any:
    return tf.string if dtype == DType.STR else tf.as_dtype(dtype.value)


def _shared(values: Array, dtype: DType) -> Any:
    """An array as a tensor, without a copy. Text, and small arrays that are not aligned, are
    copied."""
    if dtype == DType.STR:
        texts = [text.encode(errors="surrogateescape") for text in values.reshape(-1).tolist()]
        return tf.constant(texts, tf.string, values.shape)
    if values.ctypes.data % _ALIGNMENT or not values.size:
        return tf.constant(values.view(_tf_dtype(dtype).as_numpy_dtype))
    region = Region(values.ctypes.data, values.shape, dtype, HOST, values)
    return tf.experimental.dlpack.from_dlpack(region.capsule(versioned=False))


class _TensorFlowIterator(_NumpyIterator):
    """Delivers the outputs as TensorFlow's tensors, and their labels and boxes as NumPy's."""

    def __len__(self) -> int:
        """In samples, filler included."""
        return super().__len__() * self.batch_size

    def _current(self) -> Any:
        arrays, *targets = super()._current()
        with tf.device(self._device):
            pairs = zip(arrays, self._conversions, strict=True)
            return [_placed(array, conversion.dtype) for array, conversion in pairs], *targets

    def _use_device(self, device: object, device_id: int) -> None:
        kind, _, index = str(device or "cpu").lower().lstrip("/").partition(":")
        self._device = "CPU:0" if kind == "cpu" else f"GPU:{index or device_id}"

    def _targets(self, rows: int) -> tuple[Any, ...]:
        if "boxes" not in self.loader.compat.published:
            (labels,) = super()._targets(rows)
            return (None if labels is None else labels.astype(np.int32),)
        labels = self.loader.get_bounding_box_labels()[:rows]
        boxes = self.loader.get_bounding_box_cords()[:rows]
        counts = np.array([len(each) for each in labels], np.int32)
        used = np.arange(max(_BOX_ROWS, counts.max())) < counts[:, None]
        padded_boxes = np.zeros((*used.shape, 4), np.float32)
        padded_labels = np.zeros((*used.shape, 1), np.int32)
        padded_boxes[used] = np.concatenate(boxes).reshape(-1, 4)
        padded_labels[used] = np.concatenate(labels).reshape(-1, 1)
        return padded_boxes, padded_labels, counts


def _placed(array: Array, dtype: DType | None) -> Any:
    assert dtype
    if dtype == DType.BFLOAT16:  # NumPy held it as float32.
        return tf.cast(_shared(array, DType.FLOAT32), tf.bfloat16)
    return tf.identity(_shared(array, dtype))


class ROCALGenericIteratorDetection(_TensorFlowIterator):
    """Yields (outputs, labels), or (outputs, boxes, labels, counts) if the reader has boxes.

    The outputs are TensorFlow's tensors, and the rest NumPy's. Boxes and their labels are padded
    with zeros to 100 an image, or to the batch's largest count if that is more. Images are
    converted as told, or else as the pipeline was told.
    """


class ROCALIterator(ClassificationIterator, _TensorFlowIterator):
    """Yields what ROCALGenericIteratorDetection does.

    `fill_last_batch` and `size` are as in ROCALClassificationIterator. `auto_reset`,
    `dynamic_shape` and `last_batch_padded` are accepted for rocAL's scripts and ignored.
    """

    def __init__(
        self,
        pipelines: Pipeline | Sequence[Pipeline],
        size: int = 0,
        auto_reset: bool = False,
        fill_last_batch: bool = True,
        dynamic_shape: bool = False,
        last_batch_padded: bool = False,
        device: str = "cpu",
        device_id: int = 0,
    ) -> None:
        super().__init__(pipelines, size, fill_last_batch=fill_last_batch)
        self._use_device(device, device_id)


class ROCALGenericImageIterator(ROCALNumpyIterator):
    """Yields the outputs as NumPy arrays, without labels."""


class ROCAL_iterator(ClassificationIterator, _NumpyIterator):
    """Yields the outputs as NumPy arrays, without labels. The options are as in ROCALIterator."""

    _yields_labels = False
