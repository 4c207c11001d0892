"""A column of numbers or text, in the form from which batches are cut."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from rocal._dtypes import Array
from rocal.errors import ArgumentError
from rocal.graph.info import TensorInfo
from rocal.graph.ragged import Ragged, bounds, owners, spans
from rocal.graph.rows import Rows
from rocal.graph.table import digest_of
from rocal.loaders.formats.field_types import WIDENED_DTYPES
from rocal.loaders.formats.table.nested import (
    is_list,
    is_text,
    item_type,
    lengths_of,
    levels_of,
    nulls_in,
    plain,
)
from rocal.runtime.survey import as_items
from rocal.types import DType

_SAMPLED_ROWS = 2**16  # So many are looked at to tell whether a column's texts repeat.


class BadRows:
    """The rows of a column that cannot be used. Each is a bad sample when its batch comes."""

    def __init__(self) -> None:
        self._found: list[tuple[Array, Callable[[int], str]]] = []

    def copy(self) -> "BadRows":
        copied = BadRows()
        copied._found += self._found
        return copied

    def add(self, rows: Array, cause: Callable[[int], str]) -> None:
        if len(rows):
            self._found.append((np.unique(rows), cause))

    def check(self, rows: Rows) -> None:
        for bad_samples, cause in self._found:
            nearest = bad_samples[
                bad_samples.searchsorted(rows.samples).clip(max=len(bad_samples) - 1)
            ]
            if len(bad := np.flatnonzero(nearest == rows.samples)):
                rows.refuse(
                    {row: cause(int(rows.samples[row])) for row in bad.tolist()},
                    "Correct the table",
                )


class Column:
    """A column of numbers or text, or of lists of them, from which batches are taken.

    The values of all rows lie end to end in `items`. Of a list's axes, only the first may vary from
    row to row.
    """

    first_invalid: tuple[int, str] | None = None  # The first row whose cell is no number, and why.

    def __init__(
        self, name: str, values: pa.ChunkedArray, bad_rows: BadRows, dtype: DType | None
    ) -> None:
        self.name, self.bad_rows, self._count = name, bad_rows, len(values)
        *lists, items = levels_of(_joined(name, values))
        self._starts, self._item_shape = np.zeros(0, np.int64), list[int]()
        self.missing = nulls_in(lists[0] if lists else items)
        bad_rows.add(self.missing, lambda row: f"it has no value for {name}")
        self._has_lists = bool(lists)
        if lists:
            items = self._regular_items(lists, items)
            bad_rows.add(
                self.rows_of_items(nulls_in(items)), lambda row: f"its list in {name} has a null"
            )
        self.items: Any = self._typed(items, dtype)  # Text stays in Arrow's form.
        self.is_text = isinstance(self.items, pa.Array)
        own = DType.STR if self.is_text else DType(self.items.dtype.name)
        if not lists:
            self.info = TensorInfo.numbers(own)
        elif pa.types.is_fixed_size_list(lists[0].type) and not len(self.missing):
            self.info = TensorInfo.numbers(own, (lists[0].type.list_size, *self._item_shape))
        else:
            self.info = TensorInfo.lists(own, self._item_shape)

    def batch(self, rows: Rows) -> Array | Ragged:
        self.bad_rows.check(rows)
        return self.take(rows.samples)

    def take(self, samples: Array, items: Array | None = None) -> Array | Ragged:
        """These samples' values.

        `items` can replace the column's own, as class ids replace names.
        """
        if not self.info.rank:
            return self._items_at(samples, items)
        counts = self._starts[samples + 1] - self._starts[samples]
        size = self._item_size
        flat = self._items_at(spans(self._starts[samples] * size, counts * size), items)
        if self.info.shape is not None:
            return flat.reshape(len(samples), *self.info.shape)
        return Ragged.of_items(flat.reshape(counts.sum(), *self._item_shape), counts)

    def field(self, samples: range) -> Array:
        """The values for `where` and the samplers.

        As in pandas, a missing number is NaN, and missing text is empty.
        """
        if self.is_text and not self.info.rank:
            texts = _spelled_out(self.items.slice(samples.start, len(samples)))
            return texts.to_numpy(zero_copy_only=False).astype(np.dtypes.StringDType())
        values = self.take(np.arange(samples.start, samples.stop))
        if isinstance(values, Ragged):
            return as_items(values.arrays())
        if len(self.missing):
            first, end = self.missing.searchsorted([samples.start, samples.stop])
            values = values.astype(np.float64)
            values[self.missing[first:end] - samples.start] = np.nan
        return values.astype(bool) if self.is_boolean and not len(self.missing) else values

    def digest(self) -> str:
        items = _text_digest(self.items).encode() if self.is_text else self.items
        return digest_of(self._starts, items)

    def rows_of_items(self, places: Array) -> Array:
        """The row that each of these positions in `items` belongs to."""
        if not self._has_lists:
            return places
        return self._starts.searchsorted(places // self._item_size, "right") - 1

    @property
    def _item_size(self) -> int:
        return int(np.prod(self._item_shape))

    def _items_at(self, places: Array, items: Array | None) -> Array:
        if items is None and self.is_text:
            return np.array(_spelled_out(self.items.take(places)).to_pylist(), str)
        return self.items[places] if items is None else items[places].astype(np.int64)

    def _regular_items(self, lists: list[pa.Array], items: pa.Array) -> pa.Array:
        """Finds the shape that most inner lists have.

        Rows with another shape are bad, and lose their items.
        """
        counts = lengths_of(lists[0])
        rows, irregular = owners(counts), np.zeros(self._count, bool)
        for inner in lists[1:]:
            lengths = lengths_of(inner)
            self._item_shape.append(int(np.bincount(lengths, minlength=2)[1:].argmax()) + 1)
            irregular[rows[lengths != self._item_shape[-1]]] = True
            rows = rows.repeat(lengths)
        if 2 * irregular.sum() > np.count_nonzero(counts):
            raise ArgumentError(
                f"{self.name} holds lists of lists whose lengths differ, which make no array"
            )
        cause = f"its lists in {self.name} do not have the shape {self._item_shape}, as most do"
        self.bad_rows.add(np.flatnonzero(irregular), lambda row: cause)
        self._starts = bounds(counts * ~irregular)
        return items.filter(~irregular[rows]) if irregular.any() else items

    def _typed(self, items: pa.Array, dtype: DType | None) -> Array | pa.Array:
        """The items as a NumPy array of `dtype`, or as an Arrow array if they are text."""
        self.is_boolean = pa.types.is_boolean(items.type) and dtype is None
        if pa.types.is_dictionary(items.type):
            return items
        if dtype == DType.STR or is_text(items.type) or pa.types.is_temporal(items.type):
            if dtype not in (None, DType.STR):
                raise ArgumentError(
                    f"{self.name} holds {items.type}, which cannot be read as {dtype}"
                )
            return items.cast(pa.large_string()).fill_null("")
        if pa.types.is_decimal(items.type) or pa.types.is_null(items.type):
            items = items.cast(pa.float64())
        filled = items.fill_null(pa.scalar(0).cast(items.type)) if items.null_count else items
        values = filled.to_numpy(zero_copy_only=False)
        with np.errstate(all="ignore"):
            wanted = dtype or WIDENED_DTYPES.get(values.dtype.name, values.dtype)
            typed = values.astype(wanted, copy=False)
        if typed.dtype.kind != "f" and typed.dtype != values.dtype:
            cause = f"its value for {self.name} does not fit {typed.dtype}"
            self.bad_rows.add(
                self.rows_of_items(np.flatnonzero(typed != values)), lambda row: cause
            )
        return typed


def _joined(name: str, values: pa.ChunkedArray) -> pa.Array:
    """Joins a column's chunks into one array. Text that repeats is stored only once."""
    inner = item_type(values.type)
    usable = (pa.types.is_primitive, is_text, pa.types.is_decimal, pa.types.is_null)
    if not any(test(inner) for test in usable):
        raise ArgumentError(f"{name} holds {values.type}, which is neither numbers, text nor files")
    if is_text(values.type):  # A plain string array ends at 2 GiB.
        values = values.cast(pa.large_string())
        if 2 * len((first := values[:_SAMPLED_ROWS]).unique()) < len(
            first
        ):  # Such as classes' names.
            values = values.dictionary_encode()
    elif is_list(values.type) and not pa.types.is_fixed_size_list(values.type):
        values = values.cast(pa.large_list(values.type.value_type))
    return values.combine_chunks()


def _spelled_out(texts: pa.Array) -> pa.Array:
    return plain(texts).fill_null("")


def _text_digest(texts: pa.Array) -> str:
    """A digest of large strings, or of a dictionary array of them."""
    if pa.types.is_dictionary(texts.type):
        places = texts.indices.fill_null(-1).to_numpy()
        return digest_of(_text_digest(texts.dictionary).encode(), places)
    _, offsets, data = texts.buffers()
    ends = np.frombuffer(offsets, np.int64)[texts.offset : texts.offset + len(texts) + 1]
    return digest_of(ends - ends[0], np.frombuffer(data or b"", np.uint8)[ends[0] : ends[-1]])
