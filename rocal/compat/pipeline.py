"""The Pipeline methods that rocAL's scripts call."""

import os
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, NoReturn, Self

import numpy as np

from rocal._copy_out import copy_numbers
from rocal._dtypes import PIXEL_DTYPES, Array
from rocal.backends.tasks import Files
from rocal.compat.conversion import Conversion
from rocal.compat.detection import DetectionGetters
from rocal.compat.parameters import ParameterCalls
from rocal.compat.tensor import PaddedTensor, TensorList, fill, region_at
from rocal.core.settings import Settings
from rocal.errors import ArgumentError, DataError, GraphError
from rocal.graph.actions import Decode, Load
from rocal.graph.arguments import integer
from rocal.graph.geometry import image_sizes
from rocal.graph.info import parse_layout, sample_shape
from rocal.graph.node import Edge
from rocal.tensor import Batch
from rocal.types import Device, DType, Layout, MemoryType, Status

_MEMORY_OF_DEVICE: dict[object, MemoryType] = {
    **dict.fromkeys([Device.CPU, 0], MemoryType.HOST),
    **dict.fromkeys([Device.GPU, 1], MemoryType.DEVICE),
}
_TIMING_COUNTERS = ("read_thread_seconds", "work_thread_seconds", "next_seconds", "copy_seconds")


class TimingInfo(NamedTuple):
    """In microseconds. The first two are summed over the threads."""

    load_time: int  # Reading files.
    decode_time: int  # Decoding on the CPU, and the ops that run there in the same pass.
    process_time: int  # The caller's planning of batches, and waiting for them.
    transfer_time: int  # Copying images out.


class RocalPipeline(DetectionGetters, ParameterCalls):
    def __init__(self, settings: Settings, conversion: Conversion, memory_type: object) -> None:
        super().__init__(settings)
        self._conversion = conversion
        self._memory_type = memory_type and MemoryType._parse(memory_type, "output_memory_type")
        # rocAL's scripts read these.
        self._batch_size = settings.batch_size
        self._multiplier = list(conversion.multiplier)
        self._offset = list(conversion.offset)
        self._reverse_channels = conversion.reverse_channels
        self._tensor_layout = conversion.layout or Layout.NCHW
        self._tensor_dtype = conversion.dtype or DType.FLOAT32

    @property
    def _output_memory_type(self) -> MemoryType:
        if isinstance(self._memory_type, MemoryType):
            return self._memory_type
        return MemoryType.DEVICE if self._open().backend.on_gpu else MemoryType.HOST

    def __iter__(self) -> Iterator[Batch]:
        for node in self._verified().program.outputs:
            info = Edge(node).info
            if info.channels and self._conversion.left_to_do(node).changes(info):
                raise GraphError(
                    "Pipeline's tensor_layout, tensor_dtype, reverse_channels, mean and std are "
                    f"for rocAL's iterators, and would change {node}. Give them to an op instead, "
                    "such as fn.crop_mirror_normalize"
                )
        return super().__iter__()

    def rocal_run(self) -> int:
        """Moves to the next batch, which is always full. Not 0 at the end of the epoch."""
        if self.is_empty():
            return Status.RUNTIME_ERROR
        self._result = None
        self._result = self._take(filled=True)
        self._running.add(self)
        return Status.OK

    def get_output_tensors(self) -> TensorList:
        backend = self._open().backend
        pairs = zip(self._current().outputs, self._graph.outputs, strict=True)
        return TensorList(
            PaddedTensor(output, backend, node, self._device_id) for output, node in pairs
        )

    def run(self) -> TensorList | None:
        """The next batch's tensors, or None at the end of the epoch."""
        return None if self.rocal_run() else self.get_output_tensors()

    def rocal_reset_loaders(self) -> None:
        """Starts the next epoch, unless the present one has not begun."""
        if self._taken or self.is_empty():
            self._seek(self._epoch + 1, 0)

    def rocal_release(self) -> None:
        self._result = None
        self.close()

    def timing_info(self) -> TimingInfo:
        """Where the time has gone so far."""
        stats = self.stats()
        return TimingInfo(*(round(1e6 * stats.get(name, 0)) for name in _TIMING_COUNTERS))

    def get_handle(self) -> Self:
        """The pipeline itself: there is no C context behind it."""
        return self

    def define_graph(self) -> NoReturn:
        """Raises, as in rocAL."""
        raise NotImplementedError("declare ops inside `with pipe:`, or in a @pipeline_def function")

    def get_remaining_images(self) -> int:
        """Filler included."""
        return (len(self) - self._step) * self._batch_size

    def is_empty(self) -> bool:
        return self._at_end()

    def get_last_batch_padded_size(self) -> int:
        return -self._verified().sampler.length % self._batch_size

    def get_image_labels(self) -> Array:
        return self._labels().astype(np.int32)

    def get_one_hot_encoded_labels(self, array_ptr: Any, dest_device_type: object) -> None:
        """Writes int32 [N, classes], with a 1 in column `label`, to an array or an address."""
        if (encoded := self._one_hot_labels()) is None:
            raise GraphError("the graph has no fn.one_hot")
        memory = MemoryType._parse(
            _MEMORY_OF_DEVICE.get(dest_device_type, dest_device_type), "dest_device_type"
        )
        target = region_at(array_ptr, encoded.shape, DType.INT32, memory, self._device_id)
        copy_numbers(encoded, target)

    def get_image_name_length(self, idx: Array) -> int:
        lengths = np.array([len(name) for name in self._base_names()])
        fill(idx, lengths)
        return int(lengths.sum())

    def get_image_name(self, array_len: int) -> bytes:
        """The files' base names, joined. `array_len` is a hint."""
        return b"".join(self._base_names())

    def get_img_sizes(self, array: Array) -> None:
        """Writes the width and height of each whole file as decoded, or of each array read."""
        program, values = self._verified().program, self._current().rows.values
        decoders = (node.action for node in program.nodes if isinstance(node.action, Decode))
        loads = (node for node in program.nodes if isinstance(node.action, Load))
        for node in (*(decoder.files.node for decoder in decoders), *loads, *program.reads):
            if Edge(node).info.sequence_length:
                continue
            if isinstance(node.action, Load):
                return fill(array, values[node][::-1].T)
            if isinstance(values[node], Files):
                return fill(array, image_sizes(self._current().rows, node)[::-1].T)
        raise GraphError("no output of the pipeline reads single image files")

    def get_roi_img_sizes(self, array: Array) -> None:
        """Writes the width and height of each picture in the first output, without padding."""
        output = self._current().outputs[0]
        if not output.images:
            raise GraphError("the pipeline's first output is not images")
        fill(array, (output.roi[1] if output.roi else output.images.sizes)[::-1].T)

    def copyToExternalTensor(
        self,
        array: Any,
        multiplier: Sequence[float],
        offset: Sequence[float],
        reverse_channels: bool,
        tensor_format: Layout | str,
        tensor_dtype: DType | str,
        max_roi_height: int = 0,
        max_roi_width: int = 0,
    ) -> None:
        """`Tensor.copy_to` for the only output, at its padded size or in a top-left window."""
        tensor, *others = self.get_output_tensors()
        if others or not (images := tensor._output.images):
            raise GraphError("copyToExternalTensor needs a pipeline whose only output is images")
        layout = parse_layout(tensor_format, "tensor_format", tensor.info)
        dtype = DType._parse(tensor_dtype, "tensor_dtype", PIXEL_DTYPES)
        window = (
            integer("max_roi_height", max_roi_height, 0),
            integer("max_roi_width", max_roi_width, 0),
        )
        if any(window) and not all(window):
            raise ArgumentError("give both of max_roi_height and max_roi_width, or neither")
        channels = images.format.channels
        size = window if all(window) else tensor._padded_size
        shape = (len(tensor), *sample_shape(tensor.info, *size, layout))
        target = region_at(array, shape, dtype, self._output_memory_type, self._device_id)
        # Scripts pass three coefficients for grey images too.
        gains, shifts = (np.ravel(values)[:channels] for values in (multiplier, offset))
        left = Conversion().override(None, None, None, gains, shifts).without_repeats(tensor._node)
        scaling = left.multiplier[:channels], left.offset[:channels]
        tensor._copy_images(target, layout, *scaling, reverse_channels)

    def _labels(self) -> Array:
        return self._value(self._required("labels"))

    def _base_names(self) -> list[bytes]:
        if names := self._published("base_names"):
            return [os.fsencode(name) for name in self._value(names)]
        source = self._verified().program.source
        return [os.fsencode(source.base_name(i)) for i in self._current().indices]

    def _one_hot_labels(self) -> Array | None:
        if (node := self._last_call("one_hot")) is None:
            return None
        labels, classes = self._labels(), int(node.arguments["num_classes"])
        for row in np.flatnonzero((labels < 0) | (labels >= classes)):
            path = self._verified().program.source.path(self._current().indices[row])
            raise DataError(
                f"{node} cannot read {path}: its label is {labels[row]}, and num_classes is "
                f"{classes}"
            )
        return (labels[:, None] == np.arange(classes)).astype(np.int32)
