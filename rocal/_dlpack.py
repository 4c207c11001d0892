"""DLPack in both directions: lending our memory, and finding the memory of a user's array."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from rocal import _native
from rocal._dtypes import STORAGE
from rocal.errors import ArgumentError, RocalError
from rocal.types import DType

HOST = (1, 0)
CUDA, ROCM = 2, 10
_HOST_DEVICE_TYPES = (1, 3, 11)  # Pageable, and pinned by CUDA or by ROCm.

_TYPES = {dtype: ("iuf".index(kind.kind), 8 * kind.itemsize) for dtype, kind in STORAGE.items()}
_TYPES[DType.BFLOAT16] = (4, 16)
_DTYPES = {code: dtype for dtype, code in _TYPES.items()}


class ExportError(RocalError, BufferError):
    """A tensor cannot be lent as it was asked for. DLPack's consumers expect a BufferError."""


@dataclass(frozen=True)
class Region:
    """A dense, row-major array in host or device memory, which `owner` keeps alive."""

    address: int
    shape: tuple[int, ...]
    dtype: DType
    device: tuple[int, int]
    owner: object = None

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * STORAGE[self.dtype].itemsize

    def capsule(self, versioned: bool, copied: bool = False) -> object:
        """`copied` tells the consumer that nothing else refers to this memory."""
        return _native.export_dlpack(
            self.owner, self.address, self.device, _TYPES[self.dtype], self.shape, versioned, copied
        )


def device_of(array: Any) -> tuple[int, int]:
    if not hasattr(array, "__dlpack_device__"):
        raise ArgumentError(
            f"the buffer must be a NumPy array or support DLPack, and {type(array).__name__} "
            "does not"
        )
    kind, index = array.__dlpack_device__()
    return HOST if kind in _HOST_DEVICE_TYPES else (int(kind), index)


def writable_region(array: Any, stream: int | None = None) -> Region:
    """Checks a user's array. Work that is queued on it will come before anything on `stream`."""
    options = {} if stream is None else {"stream": stream}
    try:
        try:
            capsule = array.__dlpack__(max_version=(1, 0), copy=False, **options)
        except TypeError:  # From before DLPack 1.0.
            capsule = array.__dlpack__(**options)
    except BufferError as error:
        raise ArgumentError(f"the buffer cannot be written to: {error}") from None
    address, code, shape, strides, read_only = _native.inspect_dlpack(capsule)
    if read_only:
        raise ArgumentError("the buffer is read-only")
    if code not in _DTYPES:
        raise ArgumentError(
            f"the buffer's dtype is {getattr(array, 'dtype', code)}; use one of {', '.join(_TYPES)}"
        )
    dense = [int(np.prod(shape[axis + 1 :])) for axis in range(len(shape))]
    if strides and any(n > 1 and a != b for n, a, b in zip(shape, strides, dense, strict=True)):
        raise ArgumentError(
            f"the buffer must be contiguous: shape {tuple(shape)} needs strides {tuple(dense)} "
            f"(in elements), and it has {tuple(strides)}"
        )
    if address % STORAGE[_DTYPES[code]].itemsize:
        raise ArgumentError("the buffer is not aligned to its dtype")
    return Region(address, tuple(shape), _DTYPES[code], device_of(array), capsule)
