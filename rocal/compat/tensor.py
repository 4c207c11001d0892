"""rocAL's view of a batch: a dense buffer whose shape never changes, and each sample's ROI."""

import ctypes
import math
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from rocal._copy_out import copy_images, copy_numbers, region_of
from rocal._dlpack import HOST, ExportError, Region
from rocal._dtypes import Array
from rocal.backends.base import Backend
from rocal.backends.gpu.device import gpu_of, open_gpu
from rocal.backends.gpu.driver import NoGpuError
from rocal.errors import ArgumentError, DataError, GraphError
from rocal.graph.arguments import integer
from rocal.graph.info import sample_shape
from rocal.graph.node import Node
from rocal.runtime.outputs import Output
from rocal.tensor import Tensor
from rocal.types import DType, Layout, MemoryType


def region_at(
    pointer: Any, shape: Sequence[int], dtype: DType, memory: MemoryType, device_id: int
) -> Region:
    """The memory of an array or at a bare address. Only an array's size and dtype can be
    checked."""
    if hasattr(pointer, "__dlpack__"):
        region = region_of(pointer)
        if region.dtype != dtype or math.prod(region.shape) < math.prod(shape):
            raise ArgumentError(
                f"the buffer is {region.dtype} {list(region.shape)}, and the batch needs "
                f"{dtype} {list(shape)}"
            )
        return Region(region.address, tuple(shape), dtype, region.device, region)
    address = pointer.value if isinstance(pointer, ctypes.c_void_p) else pointer
    address = pointer.data_ptr() if hasattr(pointer, "data_ptr") else address
    if not isinstance(address, int) or address <= 0:
        raise ArgumentError(f"expected an array or an address, not {pointer!r}")
    if memory != MemoryType.DEVICE:
        return Region(address, tuple(shape), dtype, HOST)
    gpu = open_gpu(device_id)
    with gpu.active():
        # A bare address has no stream to wait for, and the last training step may still use it.
        gpu.driver.synchronize_all()
    return Region(address, tuple(shape), dtype, gpu.device)


def fill(array: Any, values: Array) -> None:
    """Writes the result of one of rocAL's getters to the start of the user's array."""
    writable = isinstance(array, np.ndarray) and array.flags.writeable
    if not writable or array.size < values.size or array.itemsize < 4:
        raise ArgumentError(f"expected a writable NumPy array of at least {values.size} int32")
    array.flat[: values.size] = values.reshape(-1)


class PaddedTensor(Tensor):
    """A Tensor with rocAL's methods, which pad each sample to the largest possible shape."""

    def __init__(self, output: Output, backend: Backend, node: Node, device_id: int) -> None:
        super().__init__(output, backend)
        self._node = node
        self._device_id = device_id

    def dimensions(self) -> list[int]:
        """The padded shape of the whole batch. It is the same for every batch."""
        if self.info.channels:
            return list(self._padded_shape(self.info.layout))
        if largest := self._node.largest:
            return [len(self), *largest()]
        if self.info.max_shape is None:
            raise GraphError(f"{self._node} has no fixed size: take its samples with tensor[i]")
        return [len(self), *self.info.max_shape]

    def numpy(self) -> Array:
        """Arrays from files come at their padded shape."""
        return self._padded_numbers() if self._lacks_padding() else super().numpy()

    def batch_size(self) -> int:
        return len(self)

    def max_shape(self) -> list[int]:
        """[width, height] for images; otherwise a sample's shape."""
        return list(self._padded_size[::-1]) if self.info.channels else self.dimensions()[1:]

    def layout(self) -> str:
        return str(self.info.layout)

    def dtype(self) -> str:
        return str(self.info.dtype)

    def roi_dims_size(self) -> int:
        return self.roi.shape[1] // 2

    def copy_roi(self, array: Array) -> None:
        fill(array, self.roi)

    def copy_data(
        self, target: Any, *options: Any, memory_type: MemoryType | str | None = None
    ) -> None:
        """Writes exactly `dimensions()`, padded with zeros, to an array or an address.

        `options` is the `memory_type`, or else x_offset, y_offset, roi_width and roi_height: only
        that window of each image or matrix is then written, densely packed. Without a
        `memory_type`, an int is a device address wherever there is a GPU.
        """
        if len(options) == 1 and memory_type is None:
            memory_type, options = options[0], ()
        if len(options) not in (0, 4):
            raise ArgumentError("copy_data takes a memory type, or the four numbers of a window")
        if self.info.dtype == DType.STR:
            raise ArgumentError("text cannot be copied to a buffer: use numpy()")
        memory = MemoryType._parse(memory_type or MemoryType.HOST, "memory_type")
        if memory_type is None and isinstance(target, int):
            with suppress(NoGpuError):
                open_gpu(self._device_id)
                memory = MemoryType.DEVICE
        window = self._window(*options) if options else None
        shape = self.dimensions() if window is None else window.shape
        region = region_at(target, shape, self.info.dtype, memory, self._device_id)
        if window is None and self._output.images:
            self._copy_images(region, self.info.layout)
        else:
            copy_numbers(self.numpy() if window is None else window, region)

    def at(self, row: int) -> Array:
        """One sample, padded with zeros."""
        sample = np.asarray(self[row])
        padded = np.zeros(self.dimensions()[1:], sample.dtype)
        padded[tuple(slice(side) for side in sample.shape)] = sample
        return padded

    def dlpack_device(self, device_id: int = 0) -> tuple[int, int]:
        return self.__dlpack_device__()

    def from_dlpack(self: Any, layout: Layout | str, tensor: "PaddedTensor") -> "PaddedTensor":
        """Called as `type(tensor).from_dlpack(array, layout, tensor)`: returns `tensor`, which now
        holds a copy of an array with its dimensions, dtype and layout."""
        values = np.from_dlpack(self, device="cpu")
        given = (str(values.dtype), str(Layout._parse(layout, "layout")), list(values.shape))
        if given != (own := (tensor.dtype(), tensor.layout(), tensor.dimensions())):
            raise ArgumentError(f"the array is {given}, and the tensor is {own}")
        if tensor._output.images:
            output, region = tensor._new_padded()
            copy_numbers(values, region)
        else:
            output = tensor._holding(values.copy())
        state = vars(PaddedTensor(output, tensor._backend, tensor._node, tensor._device_id))
        tensor.__dict__ = state  # Which also forgets the shapes that were cached.
        return tensor

    def __dlpack__(self, device_id: int | None = None, **standard: Any) -> Any:
        """Shares the batch at its padded shape, which takes a copy if any sample is smaller."""
        images = self._output.images
        if not (self._dense_shape != tuple(self.dimensions()) if images else self._lacks_padding()):
            return super().__dlpack__(**standard)
        if standard.get("copy") is False:
            raise ExportError("the samples are smaller than the padded shape, which takes a copy")
        if images:
            output, region = self._new_padded()
            self._copy_images(region, self.info.layout)
        else:
            output = self._holding(self._padded_numbers())
        return Tensor(output, self._backend)._lend(True, **standard)

    def _new_padded(self) -> tuple[Output, Region]:
        """Allocates images of the padded size. Returns them as an output, and their memory to
        fill."""
        images, backend = self._output.images, self._backend
        assert images
        sizes = np.zeros_like(images.sizes) + np.array(self._padded_size)[:, None]
        padded = backend.new_output(images.format, sizes)
        region = Region(padded.address, tuple(self.dimensions()), self.info.dtype, backend.device)
        return Output.of_images(self.info, padded, backend), region

    def _copy_images(self, target: Region, layout: Layout, *scaling: object) -> None:
        assert self._output.images
        started = time.perf_counter()
        copy_images(self._backend, self._output.images, target, layout, *scaling)
        self._backend.counters["copy_seconds"] += time.perf_counter() - started

    def _padded_on_host(self) -> Array:
        if not self._output.images:
            return self.numpy()
        dtype = DType.FLOAT32 if self.info.dtype == DType.BFLOAT16 else self.info.dtype
        padded = np.empty(self.dimensions(), dtype)
        self._copy_images(region_of(padded), self.info.layout)
        return padded

    def _window(self, x_offset: int, y_offset: int, roi_width: int, roi_height: int) -> Array:
        values = self._padded_on_host()
        if values.ndim < 3:
            raise ArgumentError(
                f"{self._node} gives neither images nor matrices to cut a window of"
            )
        down = -3 if self.info.channels and self.info.layout.endswith("C") else -2
        height, width = values.shape[down], values.shape[down + 1]
        left = integer("x_offset", x_offset, 0, width)
        top = integer("y_offset", y_offset, 0, height)
        right = left + integer("roi_width", roi_width, 1, width - left)
        bottom = top + integer("roi_height", roi_height, 1, height - top)
        return values.take(range(top, bottom), down).take(range(left, right), down + 1)

    def _lacks_padding(self) -> bool:
        return bool(self._node.largest) and self._dense_shape != tuple(self.dimensions())

    def _padded_numbers(self) -> Array:
        padded = np.zeros(self.dimensions(), self.info.dtype)
        if (self.shapes > padded.shape[1:]).any():
            raise DataError(f"a file of {self._node} has grown since their shapes were read")
        for row, shape in enumerate(self.shapes):
            padded[row][tuple(slice(side) for side in shape)] = self[row]
        return padded

    def _holding(self, values: Array) -> Output:
        """An output like this one, on the same device, with other numbers."""
        if self.__dlpack_device__() == HOST:
            return Output(self.info, values, values.shape)
        buffer = self._backend.allocate(values.nbytes)
        gpu_of(self._backend.device).copy_now(buffer.address, values.ctypes.data, values.nbytes)
        return Output(self.info, buffer, values.shape)

    def _padded_shape(self, layout: Layout) -> tuple[int, ...]:
        return (len(self), *sample_shape(self.info, *self._padded_size, layout))

    @cached_property
    def _padded_size(self) -> tuple[int, int]:
        """The height and width that no image of this output can exceed, in any batch."""
        node, images = self._node, self._output.images
        assert images
        size = node.extent().largest() or node.extent(scan=True).largest()
        if size is None or (images.sizes.max(axis=1) > size).any():
            raise GraphError(
                f"{self._node} gives images of up to {images.sizes.max(axis=1).tolist()}, and "
                "rocAL's calls need a size that no image exceeds: give the resize a max_size"
            )
        return size


class TensorList(list[PaddedTensor]):
    """A batch's outputs, as rocAL's `run()` returns them."""

    def at(self, index: int) -> Array:
        """One output as a NumPy array, at its padded shape."""
        return self[index]._padded_on_host()
