"""rocAL's NumPy iterators. They yield (outputs, labels), with each output at its padded size."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rocal._dlpack import HOST
from rocal._dtypes import Array
from rocal.compat.iterator import BatchIterator, ClassificationIterator
from rocal.compat.tensor import PaddedTensor
from rocal.pipeline import Pipeline
from rocal.types import DType, Layout

__all__ = ["ROCALClassificationIterator", "ROCALGenericIterator", "ROCALNumpyIterator"]


class _NumpyIterator(BatchIterator):
    """Delivers NumPy arrays."""

    def _share(self, tensor: PaddedTensor) -> Any:
        if tensor.__dlpack_device__() != HOST or tensor.info.dtype == DType.BFLOAT16:
            return None
        shared = np.from_dlpack(tensor)
        return shared if shared.flags.writeable else None  # In NumPy 2.1 it is always read-only.

    def _empty(self, shape: tuple[int, ...], dtype: DType) -> Any:
        return np.empty(shape, DType.FLOAT32 if dtype == DType.BFLOAT16 else dtype)

    def _from_numpy(self, values: Array) -> Any:
        return values


class ROCALGenericIterator(_NumpyIterator):
    """Yields (outputs, labels). Images are converted as its arguments say, or else as the
    pipeline's do.

    `device` and `device_id` are accepted for rocAL's scripts and ignored.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        tensor_layout: Layout | str | None = None,
        reverse_channels: bool | None = None,
        multiplier: Sequence[float] | None = None,
        offset: Sequence[float] | None = None,
        tensor_dtype: DType | str | None = None,
        display: bool = False,
        device: str = "cpu",
        device_id: int = 0,
    ) -> None:
        conversion = (tensor_layout, reverse_channels, multiplier, offset, tensor_dtype)
        super().__init__(pipeline, *conversion, display=display)


class ROCALClassificationIterator(ClassificationIterator, _NumpyIterator):
    """Yields (outputs, labels). Images are converted as the pipeline's arguments say.

    `device` and `device_id` are accepted for rocAL's scripts and ignored.
    """


class ROCALNumpyIterator(_NumpyIterator):
    """Yields the outputs without labels."""

    _yields_labels = False

    def __init__(self, pipeline: Pipeline) -> None:
        super().__init__(pipeline)
