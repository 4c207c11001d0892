"""Arrow's nested types: structs, which have fields, and lists."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rocal._dtypes import Array
from rocal.graph.outline import Key
from rocal.graph.ragged import bounds


def is_list(type: pa.DataType) -> bool:
    return (
        pa.types.is_list(type) or pa.types.is_large_list(type) or pa.types.is_fixed_size_list(type)
    )


def is_text(type: pa.DataType) -> bool:
    return (
        pa.types.is_string(type) or pa.types.is_large_string(type) or pa.types.is_string_view(type)
    )


def is_bytes(type: pa.DataType) -> bool:
    return (
        pa.types.is_binary(type) or pa.types.is_large_binary(type) or pa.types.is_binary_view(type)
    )


def plain_type(type: pa.DataType) -> pa.DataType:
    """The type of the values behind a dictionary or an extension type."""
    if isinstance(type, pa.BaseExtensionType):
        return plain_type(type.storage_type)
    return plain_type(type.value_type) if pa.types.is_dictionary(type) else type


def item_type(type: pa.DataType) -> pa.DataType:
    """The type of a list's items, however deeply lists are nested. Any other type is its own."""
    return item_type(type.value_type) if is_list(type := plain_type(type)) else type


def field_names(type: pa.DataType) -> list[str]:
    """The fields of a struct, or of the structs in a list. Other types have none."""
    return [each.name for each in inner] if pa.types.is_struct(inner := item_type(type)) else []


def plain(values: pa.Array) -> pa.Array:
    """The values behind a dictionary or an extension array."""
    if isinstance(values, pa.ExtensionArray):
        return plain(values.storage)
    if not isinstance(values, pa.DictionaryArray):
        return values
    known = values.dictionary
    if pa.types.is_string_view(known.type):  # Polars makes these, and Arrow cannot take from them.
        known = known.cast(pa.large_string())
    return known.take(values.indices)


def part_of(column: pa.ChunkedArray, key: Key) -> pa.ChunkedArray:
    """The field that `key` names within a column. The field of a list of structs is a list."""
    chunks = column.chunks or [pa.nulls(0, column.type)]
    return pa.chunked_array([_field(chunk, key) for chunk in chunks])


def _field(values: pa.Array, key: Key) -> pa.Array:
    values = plain(values)
    if not key:
        return values
    if not is_list(values.type):
        return _field(pc.struct_field(values, [values.type.get_field_index(key[0])]), key[1:])
    inner = _field(values.flatten(), key)
    return pa.LargeListArray.from_arrays(bounds(lengths_of(values)), inner, mask=values.is_null())


def lengths_of(lists: pa.Array) -> Array:
    return pc.list_value_length(lists).fill_null(0).to_numpy().astype(np.int64)


def levels_of(values: pa.Array) -> Iterator[pa.Array]:
    """The array, then the items of its lists, and so on down to what is no list."""
    yield values
    while is_list(values.type):
        yield (values := plain(values.flatten()))


def nulls_in(values: pa.Array | pa.ChunkedArray) -> Array:
    if not values.null_count:
        return np.zeros(0, np.int64)
    return np.flatnonzero(np.asarray(values.is_null()))
