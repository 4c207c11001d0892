"""Facts about each dtype."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rocal.types import DType

Array = NDArray[Any]

PIXEL_DTYPES = (DType.UINT8, DType.INT8, DType.UINT16, DType.FLOAT16, DType.BFLOAT16, DType.FLOAT32)
FLOAT_DTYPES = (DType.FLOAT16, DType.BFLOAT16, DType.FLOAT32, DType.FLOAT64)
NUMBER_DTYPES = tuple(dtype for dtype in DType if dtype not in (DType.BFLOAT16, DType.STR))

# NumPy has no bfloat16, so its bits travel as uint16.
STORAGE = {dtype: np.dtype(dtype) for dtype in NUMBER_DTYPES} | {DType.BFLOAT16: np.dtype("uint16")}


def white(dtype: DType) -> float:
    """The level of a white pixel. Floats run from 0 to 1; an int8 stores its level less 128."""
    return 1.0 if dtype in FLOAT_DTYPES else 65535.0 if dtype == DType.UINT16 else 255.0


def black(dtype: DType) -> float:
    """The stored value of level 0."""
    return -128.0 if dtype == DType.INT8 else 0.0


def convert(values: Array, dtype: DType) -> Array:
    """Converts as the kernels do: integers are rounded half to even and saturated."""
    if dtype not in FLOAT_DTYPES:
        limits = np.iinfo(dtype)
        if values.dtype.kind == "f":
            values = np.rint(np.nan_to_num(values.astype(np.float64), nan=limits.min))
            values = values.clip(limits.min, np.nextafter(float(limits.max) + 1, 0))
        values = values.astype(np.int64).clip(limits.min, limits.max)
    with np.errstate(over="ignore"):
        return values.astype(dtype)
