"""Converts a DataFrame, a Hugging Face Dataset or a dict of columns to an Arrow table."""

import os
import sys
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from rocal._dtypes import Array
from rocal.errors import ArgumentError


def to_arrow(data: Any) -> tuple[pa.Table, Array | None]:
    """Returns the table, and the rows to use if a Dataset has selected or shuffled them."""
    datasets = sys.modules.get("datasets")
    if datasets and isinstance(data, datasets.DatasetDict | datasets.IterableDataset):
        raise ArgumentError(
            f"it needs one Dataset, not a {type(data).__name__}. Name a split, as in "
            'data["train"], and give a streaming one to fn.external_source'
        )
    if datasets and isinstance(data, datasets.Dataset):
        if data.format["type"] == "custom":
            raise ArgumentError(
                "the Dataset has a transform, which rocal would not run. Pass "
                "data.with_format(None), or give it to fn.external_source"
            )
        if data._indices is None:
            return data.data.table, None
        return data.data.table, data._indices.column(0).to_numpy().astype(np.int64)
    try:
        return _as_table(data), None
    except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
        raise ArgumentError(
            "it takes files, a DataFrame, a pyarrow Table, a Hugging Face Dataset or a dict of "
            f"columns, and cannot make a table of this {type(data).__name__}: {error}"
        ) from None


def _as_table(data: Any) -> pa.Table:
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(data, pandas.DataFrame):
        frame = data.reset_index(drop=not any(data.index.names))  # A named index is a column too.
        return _of_columns(frame.items())
    if isinstance(data, Mapping):
        return _of_columns(data.items())
    if isinstance(data, list | tuple):
        return pa.Table.from_struct_array(pa.array(data))
    return data if isinstance(data, pa.Table) else pa.table(data)


def _of_columns(given: Iterable[tuple[object, Any]]) -> pa.Table:
    names, columns = [], []
    for name, values in given:
        names.append(str(name))
        try:
            columns.append(_as_column(values))
        except (pa.ArrowException, TypeError, OverflowError) as error:
            raise ValueError(f"leave out or convert its column {name!r}: {error}") from None
    return pa.table(columns, names)


def _as_column(values: Any) -> Any:
    if isinstance(values, str | bytes | Mapping):
        raise TypeError(f"a column must be a list or an array, unlike {values!r:.40}")
    if hasattr(values, "detach"):  # A torch tensor.
        values = values.detach().cpu().numpy()
    if isinstance(values, np.ndarray) and values.ndim > 1:
        column = pa.array(values.reshape(-1))
        for side in values.shape[:0:-1]:
            column = pa.FixedSizeListArray.from_arrays(column, side)
        return column
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if isinstance(next(iter(values), None), os.PathLike):
        values = [os.fspath(each) if isinstance(each, os.PathLike) else each for each in values]
    return pa.array(values)
