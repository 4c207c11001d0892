"""rocAL's getters for what every batch has."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from rocal._copy_out import copy_numbers
from rocal._dtypes import PIXEL_DTYPES, Array
from rocal.compat.conversion import Conversion
from rocal.compat.current import RocalCalls
from rocal.compat.tensor import PaddedTensor, TensorList, fill, region_at
from rocal.errors import ArgumentError, GraphError
from rocal.graph.arguments import flag, integer
from rocal.graph.geometry import image_sizes
from rocal.graph.info import parse_layout, sample_shape
from rocal.graph.node import Edge
from rocal.types import DType, Layout, MemoryType

_MEMORY_OF_DEVICE: dict[object, str] = {"cpu": "host", 0: "host", "gpu": "device", 1: "device"}


class BatchGetters(RocalCalls):
    """The getters of a batch's tensors, labels, names and sizes."""

    _memory_type: MemoryType | None

    @property
    def _device_id(self) -> int:
        """rocAL's scripts read this, and `_output_memory_type`."""
        return self.engine.device_id

    @property
    def _output_memory_type(self) -> MemoryType:
        own = self._memory_type
        return own or (MemoryType.DEVICE if self.engine.backend.on_gpu else MemoryType.HOST)

    def get_output_tensors(self) -> TensorList:
        engine = self.engine
        pairs = zip(self.compat.batch.outputs, engine.graph.outputs, strict=True)
        return TensorList(
            PaddedTensor(output, engine.backend, node, engine.device_id) for output, node in pairs
        )

    def get_image_labels(self) -> Array:
        return self.compat.labels().astype(np.int32)

    def get_one_hot_encoded_labels(self, array_ptr: Any, dest_device_type: object) -> None:
        """Writes int32 [N, classes], with a 1 in column `label`, to an array or an address."""
        if (encoded := self.compat.one_hot_labels()) is None:
            raise GraphError("the graph has no fn.one_hot")
        named = _MEMORY_OF_DEVICE.get(dest_device_type, dest_device_type)
        memory = MemoryType._parse(named, "dest_device_type")
        target = region_at(array_ptr, encoded.shape, DType.INT32, memory, self._device_id)
        copy_numbers(encoded, target)

    def get_image_name_length(self, idx: Array) -> int:
        lengths = np.array([len(name) for name in self._base_names()])
        fill(idx, lengths)
        return int(lengths.sum())

    def get_image_name(self, array_len: int) -> bytes:
        """The files' base names, joined. `array_len` is accepted for rocAL's scripts and
        ignored."""
        return b"".join(self._base_names())

    def get_img_sizes(self, array: Array) -> None:
        """Writes the width and height of each whole file as decoded, or of each array read."""
        rows = self.compat.rows
        for node in self.engine.program.image_sources():
            if not Edge(node).info.sequence_length:
                return fill(array, image_sizes(rows, node)[::-1].T)
        raise GraphError("no output of the pipeline reads single image files")

    def get_roi_img_sizes(self, array: Array) -> None:
        """Writes the width and height of each picture in the first output, without padding."""
        output = self.compat.batch.outputs[0]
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
        reverse = flag("reverse_channels", reverse_channels)
        wanted = Conversion().override(None, None, reverse, gains, shifts)
        tensor._copy_images(target, layout, *wanted.without_repeats(tensor._node).scaling(channels))

    def _base_names(self) -> list[bytes]:
        if names := self.compat.published.get("base_names"):
            return [os.fsencode(name) for name in self.compat.value(names)]
        table = self.engine.program.table
        return [os.fsencode(table.base_name(i)) for i in self.compat.rows.samples]
