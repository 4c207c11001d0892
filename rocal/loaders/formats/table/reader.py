"""fn.readers.table and its edges."""

import glob
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from rocal._dtypes import NUMBER_DTYPES, Array
from rocal._extras import import_extra
from rocal.errors import ArgumentError, DataError, GraphError
from rocal.graph.actions import Compute, FileField
from rocal.graph.arguments import flag
from rocal.graph.declare import op
from rocal.graph.info import TensorInfo
from rocal.graph.node import Edge, Node, verifying
from rocal.graph.outline import Key, subscripts
from rocal.graph.ragged import Ragged
from rocal.graph.rows import Rows
from rocal.graph.table import digest_of
from rocal.graph.walk import table_of
from rocal.loaders.formats.class_ids import ClassEdge, check_distinct, checked_names, ids_among
from rocal.loaders.formats.declare import table_op, taking
from rocal.loaders.formats.edges import HasBuckets, publish, reads_files
from rocal.loaders.formats.files.classes import some
from rocal.loaders.formats.files.splits import split_of, training_file
from rocal.loaders.formats.records.json_fields import BUILTIN_DTYPES
from rocal.loaders.stores.registry import Path, path_argument
from rocal.loaders.stores.urls import is_url
from rocal.runtime.watch import watched
from rocal.types import DType

if TYPE_CHECKING:
    from rocal.loaders.formats.table.sources import Reading
    from rocal.loaders.formats.table.table import ArrowTable

__all__ = ["table"]

_HOW_TO_READ = ("delimiter", "decimal", "quoted", "encoding", "column_names", "storage_options")
_SHARD_NAME = re.compile(r"([a-z]+)-\d+-of-\d+(?:-\w+)?(\.\w+)")


class _Data:
    """The user's table or paths. A graph would turn the arrays in a bare dict into lists."""

    def __init__(self, data: Any) -> None:
        self.data = data


class TableRows(Mapping[str, Edge], HasBuckets):
    """A table reader's result: an edge for each column. A list of names gives one vector."""

    def __init__(self, dataset: Edge) -> None:
        self._dataset = dataset
        self._edges: dict[Any, Edge] = {}

    def __getitem__(self, key: str | Sequence[str]) -> Any:
        if isinstance(key, str) or not isinstance(key, Iterable):  # A DataFrame's may be numbers.
            return self._once(str(key), lambda: ColumnEdge(self._dataset, (str(key),)))
        names = [*map(str, key)]
        return self._once((*names,), lambda: _vector(self._dataset, names, name=self._name(names)))

    def files(self, pattern: str) -> Edge:
        """The files whose paths are made from columns, as in "train/{breed}/{id}.jpg"."""
        name = f"{self._dataset.node.name}.files({pattern!r})"
        return self._once(name, lambda: _named_files(self._dataset, pattern, name=name))

    def __contains__(self, key: object) -> bool:
        return key in list(self)

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401

    def __iter__(self) -> Iterator[str]:
        return iter(_table(self._dataset).source.schema.names)

    def __len__(self) -> int:
        return len(list(iter(self)))

    def _name(self, key: object) -> str:
        return f"{self._dataset.node.name}[{key!r}]"

    def _once(self, key: object, declare: Any) -> Edge:
        if key not in self._edges:
            self._edges[key] = declare()
        return self._edges[key]


class ColumnEdge(Edge):
    """A column. A decoder gets its files, and other ops its numbers or text. Subscripts give the
    fields within it. Its node is declared only when it is used, as each use reads something else.
    """

    __iter__ = None  # Or Python would iterate by subscripts, without end.

    def __init__(self, dataset: Edge, key: Key) -> None:
        super().__init__(dataset.node)
        self._dataset, self._key = dataset, key
        self._name = dataset.node.name + subscripts(key)
        self._uses: dict[Any, Any] = {}

    def __getitem__(self, name: str) -> "ColumnEdge":
        return self._uses.setdefault((name,), ColumnEdge(self._dataset, (*self._key, name)))

    @property
    def info(self) -> TensorInfo:
        return self._used_by(None, {}).info

    def _used_by(self, op_name: str | None, arguments: Mapping[str, Any]) -> Edge:
        for_files = reads_files(self, op_name, arguments)
        if for_files not in self._uses:
            name = f"{self._name}.files" if for_files else self._name
            self._uses[for_files] = edge = _column(
                self._dataset, list(self._key), for_files, name=name
            )
            if (
                self._key in (("label",), ("labels",))
                and "labels" not in self._dataset.node.published
            ):
                publish(self._dataset, labels=edge)
        return self._uses[for_files]

    def _stands_for(self, node: Node) -> bool:
        return any(edge.node is node for edge in self._uses.values())

    def _class_ids(self, class_names: Sequence[str] | None, name: str | None) -> ClassEdge:
        dataset = self._dataset
        edge = _classes(dataset, list(self._key), class_names, name=name)
        if (field := ".".join(self._key)) not in dataset.node.label_fields:
            dataset.node.label_fields.append(field)
        if len(dataset.node.label_fields) == 1:
            publish(dataset, labels=edge)
        return ClassEdge(edge.node)


@taking()
def table(
    data: Any,
    file_root: Path = "",
    *,
    dtypes: Mapping[str, DType | str] | None = None,
    column_names: Sequence[str] | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    quoted: bool = True,
    encoding: str = "utf-8",
    storage_options: Mapping[str, Any] | None = None,
    **options: Any,
) -> TableRows:
    """Reads one row of a table for each sample. Returns a mapping from column to edge.

    `data` is a CSV, TSV, JSON Lines, Parquet or Arrow file, a folder, a pattern or a list of them,
    or else a DataFrame, a pyarrow Table, a Hugging Face Dataset or a dict of columns. A column that
    goes to a decoder holds files: bytes, URLs, or paths that start at `file_root`, which by default
    is the table's folder. `rows[["a", "b"]]` stacks columns of numbers, and
    `rows.files("{id}.jpg")` makes paths from columns. `dtypes` gives columns another dtype.

    The next five arguments are for CSV files that rocal cannot make out: `column_names` for one
    without a header, and `quoted=False` if quotes are part of the text. See docs/tables.md.
    """
    how = {"delimiter": delimiter, "decimal": decimal, "quoted": quoted, "encoding": encoding}
    how |= {"column_names": column_names, "storage_options": storage_options}  # type: ignore[dict-item]
    return TableRows(_dataset(_Data(data), file_root, dtypes, **how, **options))


@table_op("readers.table", hints=("data", "file_root", "dtypes", *_HOW_TO_READ))
def _dataset(
    data: _Data,
    file_root: Path = "",
    dtypes: Mapping[str, DType | str] | None = None,
    *,
    delimiter: str | None = None,
    decimal: str | None = None,
    quoted: bool = True,
    encoding: str = "utf-8",
    column_names: Sequence[str] | None = None,
    storage_options: object = None,
) -> "ArrowTable":
    """The columns' fingerprints cover whatever the arguments do to them."""
    import_extra("pyarrow", "tables")
    return _open(verifying(), data.data)


def _reading(arguments: Mapping[str, Any]) -> "Reading":
    import webencodings  # type: ignore[import-untyped, unused-ignore]

    from rocal.loaders.formats.table.delimited import Dialect
    from rocal.loaders.formats.table.sources import Reading

    delimiter, names, encoding = map(arguments.get, ("delimiter", "column_names", "encoding"))
    if delimiter is not None and not (
        isinstance(delimiter, str) and len(delimiter.encode()) == 1 and delimiter not in '"\r\n'
    ):
        raise ArgumentError(f"delimiter must be one plain character, not {delimiter!r}")
    if names is not None and not (
        isinstance(names, list | tuple) and names and all(isinstance(n, str) for n in names)
    ):
        raise ArgumentError(f"column_names must be a list of names, not {names!r}")
    if not isinstance(encoding, str) or not webencodings.lookup(encoding):
        raise ArgumentError(f'encoding must be such as "utf-8" or "windows-1252", not {encoding!r}')
    dialect = Dialect(delimiter, flag("quoted", arguments["quoted"]), names)
    return Reading(dialect, encoding, arguments.get("storage_options"))


def _open(reader: Node, data: Any) -> "ArrowTable":
    """A table, with a reader's arguments."""
    from rocal.loaders.formats.table.files import Place
    from rocal.loaders.formats.table.sources import open_source
    from rocal.loaders.formats.table.table import ArrowTable

    given = reader.arguments
    dtypes, decimal = given.get("dtypes", {}), given.get("decimal")
    if not isinstance(dtypes, Mapping):
        raise ArgumentError(f'dtypes must be a dict such as {{"id": "str"}}, not {dtypes!r}')
    allowed = (*NUMBER_DTYPES, DType.STR)
    dtypes = {
        k: DType._parse(BUILTIN_DTYPES.get(v, v), f"dtypes[{k!r}]", allowed)
        for k, v in dtypes.items()
    }
    if decimal not in (None, ".", ","):
        raise ArgumentError(f'decimal must be "." or ",", not {decimal!r}')
    root = path_argument("file_root", given.get("file_root", ""), urls=True)
    source = open_source(data, _reading(given))
    for_csv = [key for key in ("delimiter", "decimal", "column_names") if key in given]
    if for_csv and not source.delimiter:
        raise ArgumentError(f"{for_csv[0]} is only for CSV and TSV files")
    stores = tuple(filter(is_url, (root, source.folder)))
    place = Place(root or source.folder, given.get("storage_options"), stores)
    return ArrowTable(source, place, dtypes, decimal)


def _table(dataset: Edge) -> "ArrowTable":
    return table_of(dataset)  # type: ignore[return-value]


@op("readers.column")
@watched
def _column(dataset: Edge, key: list[str], for_files: bool) -> Compute | FileField:
    table = _table(dataset)
    if table.holds_files(tuple(key)) or (for_files and table.holds_text(tuple(key))):
        files = table.files(tuple(key))
        verifying().fingerprint = files.digest
        return files
    column = table.column(tuple(key))
    verifying().fingerprint = column.digest
    return Compute(column.info, column.batch)


@op("readers.named_files")
@watched
def _named_files(dataset: Edge, pattern: str) -> FileField:
    try:
        files = _table(dataset).files_named(pattern)
    except (TypeError, ValueError) as error:
        raise ArgumentError(str(error)) from None
    verifying().fingerprint = files.digest
    return files


@op("readers.vector")
def _vector(dataset: Edge, names: list[str]) -> Compute:
    columns = [_table(dataset).column((name,)) for name in names]
    if not columns:
        raise ArgumentError("it needs the name of at least one column")
    for column in columns:
        if column.is_text or column.info.shape != ():
            raise ArgumentError(
                f"{column.name} holds {column.info}, and not one number for each row"
            )
    dtype = DType(np.result_type(*(column.items for column in columns)).name)
    verifying().fingerprint = lambda: digest_of(*(each.digest().encode() for each in columns))

    def evaluate(rows: Rows) -> Array:
        return np.stack([np.asarray(column.batch(rows)) for column in columns], axis=1, dtype=dtype)

    return Compute(TensorInfo.numbers(dtype, (len(columns),)), evaluate)


@op("class_ids", hints=("class_names",))
@watched
def _classes(dataset: Edge, key: list[str], class_names: Sequence[str] | None = None) -> Compute:
    from rocal.loaders.formats.table.classes import classes_in

    table, node = _table(dataset), verifying()
    column, stated = table.column(tuple(key), as_classes=True), table.stated_classes(tuple(key))
    own, places = classes_in(column)
    kept = None
    if stated and not column.is_text:  # Its values are ids, and -1 is for none.
        kept = np.array([int(each) if 0 <= int(each) < len(stated) else -1 for each in own], int)
        own = [stated[id] if id >= 0 else "" for id in kept.tolist()]
    if not (names := checked_names(class_names) or stated):
        check_distinct(own, f"{column.name} of {table.source.paths[0]}")
        names = _as_in_training(dataset.node, tuple(key), own)
    # Two of a ClassLabel's classes may share a name.
    own_ids = kept if kept is not None and names == stated else ids_among(names, own)
    flaws, ids = column.flaws.copy(), np.append(own_ids, -1).astype(np.int32)[places]
    if len(lacking := np.flatnonzero(ids < 0)):
        rows = column.rows_of_items(lacking)
        found = dict(zip(rows.tolist(), places[lacking].tolist(), strict=True))

        def cause(row: int) -> str:
            if found[row] < 0 or not own[found[row]]:
                return f"it has no class in {column.name}"
            return f"it has the class {own[found[row]]!r:.80}, which class_names lacks"

        flaws.add(rows, cause)
    node.class_names, node.fingerprint = names, lambda: digest_of(ids)
    if dataset.node.published.get("labels") is node:
        table.class_names = names

    def evaluate(rows: Rows) -> Array | Ragged:
        flaws.check(rows)
        return column.take(rows.samples, ids)

    info = TensorInfo.numbers(DType.INT64, column.info.sides)
    return Compute(info.as_list(), evaluate)


def _training_table(path: str) -> str | None:
    """A file, or a pattern for files that are numbered as in train-00000-of-00004.parquet."""
    folder, name = os.path.split(os.path.abspath(path))
    if (shard := _SHARD_NAME.fullmatch(name)) and split_of(shard[1]) in ("val", "test"):
        return os.path.join(glob.escape(folder), f"train-*-of-*{shard[2]}")
    return training_file(path)


def _as_in_training(reader: Node, key: Key, own: list[str]) -> list[str]:
    """A validation table may lack a class, so it takes those of the training table beside it."""
    from rocal.loaders.formats.table.classes import classes_in

    paths = _table(Edge(reader)).source.paths
    if not os.path.isfile(paths[0]) or not (train := _training_table(paths[0])):
        return own
    try:
        theirs = classes_in(_open(reader, train).column(key, as_classes=True)).names
    except (DataError, GraphError, ArgumentError):  # Then no model was trained on that column.
        return own
    if (extra := sorted(set(own) - set(theirs))) and own[: len(theirs)] != theirs:
        raise DataError(
            f"{paths[0]} has the classes {some(extra)}, which {train} lacks, so their ids would "
            "differ. Give both the same list, as class_names=[...]"
        )
    return own if extra else theirs
