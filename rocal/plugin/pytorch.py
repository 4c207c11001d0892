"""Hands batches to PyTorch: with TorchLoader, or through rocAL's iterators.

Those yield (outputs, labels), with each output at its padded size. For them, any `device` but "cpu"
puts the tensors on a GPU: the one that it names, as "cuda:1" does, or else `device_id`.
"""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import torch

from rocal._dlpack import HOST
from rocal._dtypes import Array
from rocal._public import publish
from rocal.compat.iterator import BatchIterator, only
from rocal.compat.tensor import PaddedTensor
from rocal.errors import ArgumentError
from rocal.pipeline import Pipeline
from rocal.plugin._form import Form
from rocal.plugin._loader import Loader, Shapes, may_share_gpu_memory, texts
from rocal.tensor import Tensor
from rocal.types import DType, Layout

__all__ = [
    "ROCALClassificationIterator",
    "ROCALGenericIterator",
    "ROCALNumpyIterator",
    "TorchLoader",
]
publish(__name__, error=ImportError)


class TorchLoader(Loader):
    """Takes a DataLoader's place: it yields a tuple with a torch.Tensor for each output.

    The tensors share the batch's memory, and may be used on any stream. An output whose samples
    may differ in shape is a list of views of one block, and text is a list of str.

    Args:
        names: A key for each output, to yield dicts.
        valid: Adds a last item, or the key "valid": a bool for each row, as in `Batch.valid`.
        shapes: For each output, None or a sample's shape, with None for the sides that vary.
            It says what the graph cannot, such as that all of a source's arrays are alike.
        device: Where to put the tensors. By default they stay on the pipeline's device, or go to
            the CPU if this PyTorch cannot use a GPU.
    """

    batch_sampler = None  # Lightning expects it of anything with a sampler.

    def __init__(
        self,
        pipeline: Pipeline,
        *,
        names: Sequence[str] | None = None,
        valid: bool = False,
        shapes: Shapes | None = None,
        device: Any = None,
    ) -> None:
        super().__init__(pipeline, names, valid, shapes)
        try:
            self._device = (
                None if device is None else torch.device("cuda" if device == "gpu" else device)
            )
        except (RuntimeError, TypeError):
            raise ArgumentError(f"device must name a torch.device, not {device!r}") from None

    @property
    def sampler(self) -> Any:
        """Has `set_epoch`, which Lightning and distributed scripts call here."""
        try:
            len(self)
        except TypeError:  # Lightning has by then taken a batch, which set_epoch would lose.
            return None
        return SimpleNamespace(set_epoch=self.set_epoch)

    def _value(self, tensor: Tensor, form: Form) -> Any:
        if tensor.info.dtype == DType.STR:
            return texts(tensor)
        if tensor.__dlpack_device__() != HOST and torch.cuda.is_available():
            block = _imported(tensor._flattened())
        else:
            block = torch.from_numpy(tensor._elements()).view(getattr(torch, tensor.info.dtype))
        block = block.to(self._device)
        if not form.ragged:
            return block.view(tensor._shape())
        shapes = tensor.shapes
        pieces = block.split(shapes.prod(axis=1).tolist())
        return [piece.view(shape) for piece, shape in zip(pieces, shapes.tolist(), strict=True)]

    def _from_numpy(self, values: Array) -> Any:
        device, backend = self._device, self.pipeline.engine.backend
        if device is None and backend.on_gpu and torch.cuda.is_available():
            device = torch.device("cuda", backend.device[1])
        # Pageable memory is read before this returns, and the stream is not waited for.
        return torch.from_numpy(values).to(device, non_blocking=True)


def _imported(tensor: Tensor) -> Any:
    if may_share_gpu_memory():
        return torch.from_dlpack(tensor)
    return tensor._copied_by(_finished_copy)


def _finished_copy(tensor: Tensor) -> Any:
    copied = torch.from_dlpack(tensor).clone()
    torch.cuda.current_stream(copied.device).synchronize()
    return copied


class _TorchIterator(BatchIterator):
    _resets_itself = True

    def _use_device(self, device: object, device_id: int) -> None:
        kind, _, index = str(device).partition(":")
        self._gpu = None if kind == "cpu" else int(index or device_id)
        self._device = torch.device("cpu") if self._gpu is None else torch.device("cuda", self._gpu)

    def _targets(self, rows: int) -> tuple[Any, ...]:
        if any(name.startswith("ascii.") for name in self.loader.compat.published):
            return ([samples[:rows] for samples in self.loader.get_ascii_datas()],)
        return super()._targets(rows)

    def _share(self, tensor: PaddedTensor) -> Any:
        device = tensor.__dlpack_device__()
        there = self._gpu == (None if device == HOST else device[1])
        shareable = there and (device == HOST or may_share_gpu_memory())
        return torch.from_dlpack(tensor) if shareable else None

    def _empty(self, shape: tuple[int, ...], dtype: DType) -> Any:
        return torch.empty(shape, dtype=getattr(torch, dtype), device=self._device)

    def _from_numpy(self, values: Array) -> Any:
        return torch.from_numpy(values).to(self._device, non_blocking=True)


class ROCALGenericIterator(_TorchIterator):
    """Converts images as told, or else as the pipeline was told."""

    def __init__(
        self,
        pipeline: Pipeline,
        tensor_layout: Layout | str | None = None,
        reverse_channels: bool | None = None,
        multiplier: Sequence[float] | None = None,
        offset: Sequence[float] | None = None,
        tensor_dtype: DType | str | None = None,
        device: str = "cpu",
        device_id: int = 0,
        display: bool = False,
    ) -> None:
        conversion = (tensor_layout, reverse_channels, multiplier, offset, tensor_dtype)
        super().__init__(pipeline, *conversion, display=display)
        self._use_device(device, device_id)


class ROCALClassificationIterator(_TorchIterator):
    """`fill_last_batch=False` cuts the filler off, and `size` ends an epoch with the batch that
    reaches so many samples. The options around them are hints."""

    def __init__(
        self,
        pipelines: Pipeline | Sequence[Pipeline],
        size: int = 0,
        auto_reset: bool = False,
        fill_last_batch: bool = True,
        dynamic_shape: bool = False,
        last_batch_padded: bool = False,
        display: bool = False,
        device: str = "cpu",
        device_id: int = 0,
    ) -> None:
        super().__init__(
            only(pipelines), display=display, fill_last_batch=fill_last_batch, size=size
        )
        self._use_device(device, device_id)


class ROCALNumpyIterator(_TorchIterator):
    """Yields the outputs without labels."""

    def __init__(self, pipeline: Pipeline, device: str = "cpu", device_id: int = 0) -> None:
        super().__init__(pipeline)
        self._use_device(device, device_id)

    def __next__(self) -> Any:
        return super().__next__()[0]
