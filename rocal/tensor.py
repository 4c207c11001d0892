"""What a pipeline yields."""

import operator
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, NoReturn, Self, cast

import numpy as np

from rocal._copy_out import copy_images, copy_numbers, region_of
from rocal._dlpack import HOST, ExportError, Region
from rocal._dtypes import STORAGE, Array
from rocal.backends.base import Backend
from rocal.backends.gpu.device import gpu_of
from rocal.backends.memory import Buffer
from rocal.compiler.roles import Role
from rocal.errors import ArgumentError, RocalError
from rocal.graph.info import (
    TensorInfo,
    is_planar,
    parse_layout,
    sample_shape,
    sample_shapes,
    uneven_sequences,
)
from rocal.graph.outline import Outline, arrange_batch
from rocal.graph.ragged import Ragged
from rocal.runtime.outputs import Output
from rocal.types import DType, Layout, RoiType

__all__ = ["Batch", "DictBatch", "Tensor"]


class Tensor:
    """One output of a batch. It belongs to the user: the pipeline never writes to it again."""

    def __init__(self, output: Output, backend: Backend, role: Role = None) -> None:
        self._output = output
        self._backend = backend
        self._role = role  # For showing it.

    @property
    def info(self) -> TensorInfo:
        return self._output.info

    @property
    def shapes(self) -> Array:
        """Each sample's shape, as int64 [N, axes]."""
        output = self._output
        if output.images:
            return sample_shapes(self.info, output.images.sizes)
        if isinstance(output.shapes, tuple):
            return np.tile(np.array(output.shapes[1:], np.int64), (len(self), 1))
        return np.array(output.shapes)

    @property
    def roi(self) -> Array:
        """Where each image's picture lies, as int32 [N, 4] in the form of `info.roi_type`.
        Sequences have a row for each frame.

        That is the whole image, except after `fn.pad`. Other samples have their starts, which are
        0, and then their shapes.
        """
        if not (images := self._output.images):
            return np.hstack([np.zeros_like(self.shapes), self.shapes]).astype(np.int32)
        start, size = self._output.roi or (np.zeros_like(images.sizes), images.sizes)
        end = start + size - 1 if self.info.roi_type == RoiType.LTRB else size
        return np.stack([start[1], start[0], end[1], end[0]], axis=1).astype(np.int32)

    def __len__(self) -> int:
        output = self._output
        if output.images:
            return len(output.images.offsets) // (self.info.sequence_length or 1)
        return output.shapes[0] if isinstance(output.shapes, tuple) else len(self.shapes)

    def __getitem__(self, row: int) -> Any:
        """One sample, at its own size, as a NumPy array. Text is a str, or a list of them."""
        row = range(len(self))[operator.index(row)]
        if self.info.dtype == DType.STR:
            return self._texts[row]
        self._check_frames(row, row + 1)
        shapes, starts = self._rows
        return self._on_host(starts[row], starts[row + 1], tuple(shapes[row]))

    def __repr__(self) -> str:
        shape = "ragged" if self._dense_shape is None else list(self._dense_shape)
        layout = "" if self.info.layout == Layout.NONE else f" {self.info.layout}"
        place = "cpu" if self.__dlpack_device__() == HOST else f"gpu:{self.__dlpack_device__()[1]}"
        return f"<Tensor of {len(self)}: {self.info.dtype}{layout} {shape} on {place}>"

    def _repr_png_(self) -> bytes | None:
        from rocal.views.sheet import notebook_png

        return notebook_png([self])

    def numpy(self) -> Array:
        """The whole batch. It shares a host tensor's memory. bfloat16 is widened to float32."""
        data, shape = self._output.data, self._shape()
        if self.info.dtype == DType.STR:
            return np.asarray(data).reshape(shape)
        return self._on_host(0, data.nbytes, shape)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        needs_copy = self.__dlpack_device__() != HOST or self.info.dtype == DType.BFLOAT16
        if copy is False and needs_copy:
            raise ArgumentError(f"NumPy cannot have {self!r} without a copy")
        return np.array(self.numpy(), dtype, copy=copy)

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Tensor cannot be pickled or cloned: use its numpy(), or tensor[i]")

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._backend.device if isinstance(self._output.data, Buffer) else HOST

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """Shares the batch, which is complete. Its memory is not reused until the last reference
        is gone and the GPU has done all the work that was queued by then, on any stream."""
        return self._lend(False, max_version=max_version, dl_device=dl_device, copy=copy)

    def _lend(
        self,
        copied: bool,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """`copied` says that this tensor is itself a copy, made for the consumer."""
        if self.info.dtype == DType.STR:
            raise ExportError("DLPack cannot carry text: use numpy()")
        data, shape, device = self._output.data, self._shape(ExportError), self.__dlpack_device__()
        wanted = device if dl_device is None else (int(dl_device[0]), dl_device[1])
        if wanted != device and (wanted != HOST or copy is False):
            raise ExportError(f"the tensor is on DLPack device {device}, not {wanted}")
        if wanted != device:
            data, copied = self._host_bytes(0, data.nbytes), True
        elif copy and not copied:
            data, copied = self._backend.duplicate(data), True
        if isinstance(data, Buffer):
            data.shared = True
        address = data.address if isinstance(data, Buffer) else data.ctypes.data
        region = Region(address, shape, self.info.dtype, wanted, data)
        return region.capsule(max_version is not None and max_version[0] >= 1, copied)

    def copy_to(
        self,
        buffer: Any,
        multiplier: float | Sequence[float] = 1.0,
        offset: float | Sequence[float] = 0.0,
        reverse_channels: bool = False,
        layout: Layout | str | None = None,
    ) -> Any:
        """Writes the batch into `buffer`, on the host or on a GPU, and returns it when it is done.

        out[c] = in[c] * multiplier[c] + offset[c], after any reversal, in the buffer's dtype. The
        buffer is anything that supports DLPack. It must be contiguous, and have the batch's shape
        in `layout`, which is the tensor's own by default.
        """
        shape, images = self._shape(), self._output.images
        if self.info.dtype == DType.STR:
            raise ArgumentError("text cannot be copied to a buffer: use numpy()")
        if not images and (reverse_channels or layout):
            raise ArgumentError("reverse_channels and layout apply only to images")
        if images:
            order = parse_layout(layout, "layout", self.info)
            height, width = images.sizes[:, 0].tolist()
            shape = (len(self), *sample_shape(self.info, height, width, order))
        target = region_of(buffer)
        if target.shape != shape:
            raise ArgumentError(f"the buffer has shape {target.shape}, and the batch needs {shape}")
        if images:
            copy_images(self._backend, images, target, order, multiplier, offset, reverse_channels)
        else:
            copy_numbers(self.numpy(), target, multiplier, offset)
        return buffer

    @cached_property
    def _dense_shape(self) -> tuple[int, ...] | None:
        if isinstance(self._output.shapes, tuple):
            return self._output.shapes
        if images := self._output.images:
            heights, widths = images.sizes.tolist()
            if not heights.count(heights[0]) == widths.count(widths[0]) == len(heights):
                return None
            return (len(self), *sample_shape(self.info, heights[0], widths[0]))
        shapes = self.shapes
        return (len(shapes), *shapes[0].tolist()) if (shapes == shapes[0]).all() else None

    def _shape(self, error: type[RocalError] = RocalError) -> tuple[int, ...]:
        if self._dense_shape is None:
            shapes, images = self.shapes, self._output.images
            if images and self.info.sequence_length:
                shapes = images.sizes.T
            other = shapes[(shapes != shapes[0]).any(axis=1)][0]
            raise error(
                f"the samples differ in shape, such as {shapes[0].tolist()} and {other.tolist()}. "
                "Resize them, pad them with fn.pad or a crop's pad_if_needed=True, or take them "
                "one by one with tensor[i]"
            )
        return self._dense_shape

    def _check_frames(self, first: int, end: int) -> None:
        if (images := self._output.images) and (frames := self.info.sequence_length):
            sizes = images.sizes[:, first * frames : end * frames]
            for row in first + uneven_sequences(sizes, end - first):
                raise RocalError(
                    f"the frames of sample {row} differ in size: resize them, or use fn.pad"
                )

    def _image(self, row: int, frame: int) -> Array:
        """[height, width, channels] on the host, even if the row's frames differ in size."""
        images = self._output.images
        assert images
        if self.info.layout == Layout.NCFHW:
            return self[row][:, frame].transpose(1, 2, 0)
        image = row * (self.info.sequence_length or 1) + frame
        start, size = int(images.offsets[image]), images.sizes[:, image].tolist()
        values = self._on_host(start, start + int(images.sample_bytes[image]), (-1,))
        if is_planar(self.info.layout):
            return values.reshape(-1, *size).transpose(1, 2, 0)
        return values.reshape(*size, -1)

    def _flattened(self) -> "Tensor":
        """The samples' elements end to end, in the same memory. DLPack can carry that."""
        self._check_frames(0, len(self))
        data = self._output.data
        length = data.nbytes // STORAGE[self.info.dtype].itemsize
        return Tensor(Output(self.info, data, (length,)), self._backend)

    def _elements(self) -> Array:
        """The samples' elements end to end on the host, with bfloat16 as its bits."""
        data = self._output.data
        if self.info.dtype == DType.STR:
            return np.asarray(data).reshape(-1)
        self._check_frames(0, len(self))
        return self._host_bytes(0, data.nbytes).view(STORAGE[self.info.dtype])

    @cached_property
    def _texts(self) -> list[Any]:
        """A str for each sample, or a list of them."""
        if self._dense_shape is not None:
            return self.numpy().tolist()
        return [each.tolist() for each in Ragged(self._elements(), self.shapes).arrays()]

    @cached_property
    def _rows(self) -> tuple[Array, list[int]]:
        """Each sample's shape, and the byte where it starts, with the end of the last."""
        shapes = self.shapes
        if images := self._output.images:
            return shapes, [*images.offsets[:: self.info.sequence_length].tolist(), images.nbytes]
        ends = np.cumsum(shapes.prod(axis=1) * STORAGE[self.info.dtype].itemsize)
        return shapes, [0, *ends.tolist()]

    def _host_bytes(self, start: int, end: int) -> Array:
        data = self._output.data
        if not isinstance(data, Buffer):
            return data.reshape(-1).view(np.uint8)[start:end]
        copied = np.empty(end - start, np.uint8)
        if len(copied):
            gpu = gpu_of(self._backend.device)
            gpu.copy_now(copied.ctypes.data, data.address + start, len(copied))
        return copied

    def _on_host(self, start: int, end: int, shape: tuple[int, ...]) -> Array:
        values = self._host_bytes(start, end).view(STORAGE[self.info.dtype])
        if self.info.dtype == DType.BFLOAT16:
            values = (values.astype(np.uint32) << 16).view(np.float32)
        return values.reshape(shape)


class _Rows:
    """What a batch says of its rows."""

    valid: Array
    """A bool for each row: False for filler, and for the stand-in of a skipped sample."""
    indices: Array
    """Each row's position in the data set."""
    epoch: int
    _flat: "Batch | None" = None  # The same Tensors in a plain tuple, if they are nested here.

    def _repr_png_(self) -> bytes | None:
        from rocal.views.sheet import notebook_png

        return notebook_png(self._flat or cast("Batch", self))


class Batch(_Rows, tuple[Tensor, ...]):
    """A tuple with one Tensor for each output, or with the lists and dicts that they are in."""

    def __new__(cls, outputs: Iterable[Any], valid: Array, indices: Array, epoch: int) -> Self:
        batch = super().__new__(cls, outputs)
        batch.valid, batch.indices, batch.epoch = valid, indices, epoch
        return batch

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (tuple(self), self.valid, self.indices, self.epoch)


class DictBatch(_Rows, dict[Any, Any]):
    """The batch of a pipeline whose outputs are a dict."""

    def __init__(self, outputs: dict[Any, Any], valid: Array, indices: Array, epoch: int) -> None:
        super().__init__(outputs)
        self.valid, self.indices, self.epoch = valid, indices, epoch


def nested(batch: Batch, outline: Outline) -> Batch | DictBatch:
    """A batch of Tensors, in the form in which the user gave the outputs."""
    if isinstance(outline, tuple) and not any(outline) and len(outline) == len(batch):
        return batch
    kind = DictBatch if isinstance(outline, dict) else Batch
    result = kind(arrange_batch(outline, iter(batch)), batch.valid, batch.indices, batch.epoch)
    result._flat = batch
    return result
