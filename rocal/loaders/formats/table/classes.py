"""fn.class_ids for a table's column: finds its classes, and gives each its id."""

import glob
import os
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rocal._dtypes import Array
from rocal.errors import ArgumentError, DataError, GraphError
from rocal.graph.actions import Compute
from rocal.graph.declare import op
from rocal.graph.info import TensorInfo
from rocal.graph.node import Edge, Node, verifying
from rocal.graph.outline import Key
from rocal.graph.ragged import Ragged
from rocal.graph.rows import Rows
from rocal.graph.table import digest_of
from rocal.loaders.formats.class_ids import (
    check_distinct,
    checked_names,
    class_name,
    ids_among,
    sorted_names,
)
from rocal.loaders.formats.edges import table_as
from rocal.loaders.formats.files.splits import split_of, training_file
from rocal.loaders.formats.messages import a_few
from rocal.loaders.formats.table.columns import Column
from rocal.loaders.formats.table.opening import open_table
from rocal.loaders.formats.table.table import ArrowTable
from rocal.runtime.watch import watched
from rocal.types import DType

_SHARD_NAME = re.compile(r"([a-z]+)-\d+-of-\d+(?:-\w+)?(\.\w+)")


class ColumnClasses(NamedTuple):
    """The classes that a column has."""

    names: list[str]  # In order: numbers by their value, and text by its characters.
    places: Array  # For each of the column's items: its class's place among those, or -1.


def classes_in(column: Column) -> ColumnClasses:
    """Finds the distinct classes in a column. An empty or missing value is no class."""
    if column.is_text:
        items = column.items
    else:
        absent = np.isnan(column.items)
        if not column.info.rank:  # A missing number is stored as 0.
            absent[column.missing] = True
        items = pa.array(column.items, mask=absent)
    encoded = items if pa.types.is_dictionary(items.type) else pc.dictionary_encode(items)
    values, places = encoded.dictionary.to_pylist(), encoded.indices.fill_null(-1).to_numpy()
    if column.is_boolean:
        values = list(map(bool, values))
    names = sorted_names(each for each in values if each != "")
    ranks = np.append(ids_among(names, list(map(class_name, values))), -1).astype(np.int32)
    return ColumnClasses(names, ranks[places])


@op("class_ids", stored_as="readers.column_class_ids", hints=("class_names",))
@watched
def column_ids(dataset: Edge, key: list[str], class_names: Sequence[str] | None = None) -> Compute:
    """Works out the ids of the whole column at once, so a batch only looks them up."""
    table, node = table_as(ArrowTable, dataset), verifying()
    column, stated = table.column(tuple(key), as_classes=True), table.stated_classes(tuple(key))
    own, places = classes_in(column)
    stated_ids = None  # A ClassLabel's own id for each of the column's classes.
    if stated and not column.is_text:  # Its values are ids, and -1 is for none.
        stated_ids = np.array(
            [int(each) if 0 <= int(each) < len(stated) else -1 for each in own], int
        )
        own = [stated[id] if id >= 0 else "" for id in stated_ids.tolist()]
    if not (names := checked_names(class_names) or stated):
        check_distinct(own, f"{column.name} of {table.source.paths[0]}")
        names = _as_in_training(dataset.node, tuple(key), own)
    # Two of a ClassLabel's classes may share a name.
    own_ids = stated_ids if stated_ids is not None and names == stated else ids_among(names, own)
    bad_rows, ids = column.bad_rows.copy(), np.append(own_ids, -1).astype(np.int32)[places]
    if len(lacking := np.flatnonzero(ids < 0)):
        rows = column.rows_of_items(lacking)
        found = dict(zip(rows.tolist(), places[lacking].tolist(), strict=True))

        def cause(row: int) -> str:
            if found[row] < 0 or not own[found[row]]:
                return f"it has no class in {column.name}"
            return f"it has the class {own[found[row]]!r:.80}, which class_names lacks"

        bad_rows.add(rows, cause)
    node.class_names, node.fingerprint = names, lambda: digest_of(ids)
    if dataset.node.published.get("labels") is node:
        table.class_names = names

    def evaluate(rows: Rows) -> Array | Ragged:
        bad_rows.check(rows)
        return column.take(rows.samples, ids)

    info = TensorInfo.numbers(DType.INT64, column.info.sides)
    return Compute(info.as_list(), evaluate)


def _training_table(path: str) -> str | None:
    """The training table beside a validation table, if there is one.

    For numbered files, such as test-00000-of-00004.parquet, it is a pattern.
    """
    folder, name = os.path.split(os.path.abspath(path))
    if (shard := _SHARD_NAME.fullmatch(name)) and split_of(shard[1]) in ("val", "test"):
        pattern = os.path.join(glob.escape(folder), f"train-*-of-*{shard[2]}")
        return pattern if glob.glob(pattern) else None
    return training_file(path)


def _as_in_training(reader: Node, key: Key, own: list[str]) -> list[str]:
    """A validation table may lack a class, so it takes those of the training table beside it."""
    paths = table_as(ArrowTable, Edge(reader)).source.paths
    if not os.path.isfile(paths[0]) or not (train := _training_table(paths[0])):
        return own
    try:
        training = open_table(reader, train)
    except DataError as error:
        if error.passing:
            raise
        raise DataError(
            f"{paths[0]} takes its class ids from the training table beside it, and that fails: "
            f"{error.problem}. Or give both the same list, as class_names=[...]"
        ) from None
    except ArgumentError:  # It lacks a column that `dtypes` names, so it is another kind of table.
        return own
    try:
        theirs = classes_in(training.column(key, as_classes=True)).names
    except (GraphError, ArgumentError):  # Then no model was trained on that column.
        return own
    if (extra := sorted(set(own) - set(theirs))) and own[: len(theirs)] != theirs:
        raise DataError(
            f"{paths[0]} has the classes {a_few(extra)}, which {train} lacks, so their ids would "
            "differ. Give both the same list, as class_names=[...]"
        )
    return own if extra else theirs
