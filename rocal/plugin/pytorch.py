"""rocAL's PyTorch iterators. They yield (outputs, labels), with each output at its padded size.

Any `device` but "cpu" puts the tensors on a GPU: the one that it names, as "cuda:1" does, or else
`device_id`.
"""

from collections.abc import Sequence
from typing import Any

import torch

from rocal._dlpack import HOST
from rocal._dtypes import Array
from rocal.compat.iterator import BatchIterator, only
from rocal.compat.tensor import PaddedTensor
from rocal.pipeline import Pipeline
from rocal.types import DType, Layout

__all__ = ["ROCALClassificationIterator", "ROCALGenericIterator", "ROCALNumpyIterator"]


class _TorchIterator(BatchIterator):
    _resets_itself = True

    def _use_device(self, device: object, device_id: int) -> None:
        kind, _, index = str(device).partition(":")
        self._gpu = None if kind == "cpu" else int(index or device_id)
        self._device = torch.device("cpu") if self._gpu is None else torch.device("cuda", self._gpu)

    def _share(self, tensor: PaddedTensor) -> Any:
        device = tensor.__dlpack_device__()
        there = self._gpu == (None if device == HOST else device[1])
        return torch.from_dlpack(tensor) if there else None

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
    """`fill_last_batch=False` cuts the filler off. The options around it are hints."""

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
        super().__init__(only(pipelines), display=display, fill_last_batch=fill_last_batch)
        self._use_device(device, device_id)


class ROCALNumpyIterator(_TorchIterator):
    """Yields the outputs without labels."""

    def __init__(self, pipeline: Pipeline, device: str = "cpu", device_id: int = 0) -> None:
        super().__init__(pipeline)
        self._use_device(device, device_id)

    def __next__(self) -> Any:
        return super().__next__()[0]
