"""The rules that tables, JSON members and Python sources share for choosing a field's type."""

from collections.abc import Mapping
from typing import Any

from rocal.types import DType

# Python's own types, which a user may give in place of a dtype.
BUILTIN_DTYPES: Mapping[Any, str] = {str: "str", int: "int64", float: "float64"}

# NumPy's dtypes that no edge can have, and the dtype that each is read as.
WIDENED_DTYPES = {"bool": DType.UINT8, "uint32": DType.INT64, "uint64": DType.INT64}

# An array whose rows have up to this many numbers is taken for a list of items, and a wider one
# for a matrix. Six is enough for a box with a score and a class.
MAX_ITEM_WIDTH = 6
