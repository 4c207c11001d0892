"""The class ids of a table's column."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rocal._dtypes import Array
from rocal.loaders.formats.class_ids import class_name, ids_among, sorted_names
from rocal.loaders.formats.table.columns import Column


class Found(NamedTuple):
    """The classes that a column has."""

    names: list[str]  # In order: numbers by their value, and text by its characters.
    places: Array  # For each of the column's items: its class's place among those, or -1.


def classes_in(column: Column) -> Found:
    if column.is_text:
        items = column.items
    else:
        absent = np.isnan(column.items)
        absent[[] if column.info.rank else column.missing] = True
        items = pa.array(column.items, mask=absent)
    encoded = items if pa.types.is_dictionary(items.type) else pc.dictionary_encode(items)
    values, places = encoded.dictionary.to_pylist(), encoded.indices.fill_null(-1).to_numpy()
    if column.is_flags:
        values = list(map(bool, values))
    names = sorted_names(each for each in values if each != "")
    ranks = np.append(ids_among(names, list(map(class_name, values))), -1).astype(np.int32)
    return Found(names, ranks[places])
