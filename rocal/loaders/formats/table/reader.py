"""fn.readers.table and its edges."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from rocal._dtypes import Array
from rocal._extras import import_extra
from rocal.errors import ArgumentError
from rocal.graph.actions import Compute, FileField
from rocal.graph.declare import op
from rocal.graph.info import TensorInfo
from rocal.graph.node import Edge, Node, verifying
from rocal.graph.outline import Key, subscripts
from rocal.graph.rows import Rows
from rocal.graph.table import digest_of
from rocal.graph.walk import table_of
from rocal.loaders.formats.class_ids import ClassEdge
from rocal.loaders.formats.declare import table_op, taking
from rocal.loaders.formats.edges import HasBuckets, publish, reads_files
from rocal.loaders.stores.registry import Path
from rocal.runtime.watch import watched
from rocal.types import DType

if TYPE_CHECKING:
    from rocal.loaders.formats.table.table import ArrowTable

__all__ = ["table"]

_HOW_TO_READ = ("delimiter", "decimal", "quoted", "encoding", "column_names", "storage_options")


class TableData:
    """Wraps the `data` argument, or the graph would turn a dict's arrays into lists."""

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
        """The files whose paths are made from columns, as in "train/{breed}/{id}.jpg".

        A pattern that ends in ".*" takes each file with whatever extension it has.
        """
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

    def _once(self, key: object, declare: Callable[[], Edge]) -> Edge:
        if key not in self._edges:
            self._edges[key] = declare()
        return self._edges[key]


class ColumnEdge(Edge):
    """A table's column. Subscripts give the fields within it.

    A decoder gets the column's files, and any other op gets its numbers or text. So a node is
    declared only when an op uses the column.
    """

    __iter__ = None  # Or Python would iterate by subscripts, without end.

    def __init__(self, dataset: Edge, key: Key) -> None:
        super().__init__(dataset.node)
        self._dataset, self._key = dataset, key
        self._name = dataset.node.name + subscripts(key)
        self._fields: dict[str, ColumnEdge] = {}
        self._uses: dict[bool, Edge] = {}  # By whether the op takes files.

    def __getitem__(self, name: str) -> "ColumnEdge":
        return self._fields.setdefault(name, ColumnEdge(self._dataset, (*self._key, name)))

    @property
    def info(self) -> TensorInfo:
        return self._used_by(None, {}).info

    def _used_by(self, op_name: str | None, arguments: Mapping[str, Any]) -> Edge:
        for_files = reads_files(self, op_name, arguments)
        if for_files not in self._uses:
            name = f"{self._name}.files" if for_files else self._name
            edge = _column(self._dataset, list(self._key), for_files, name=name)
            self._uses[for_files] = edge
            holds_labels = self._key in (("label",), ("labels",))
            if holds_labels and "labels" not in self._dataset.node.published:
                publish(self._dataset, labels=edge)
        return self._uses[for_files]

    def _stands_for(self, node: Node) -> bool:
        return any(edge.node is node for edge in self._uses.values())

    def _class_ids(self, class_names: Sequence[str] | None, name: str | None) -> ClassEdge:
        import_extra("pyarrow", "tables")
        from rocal.loaders.formats.table.classes import column_ids

        dataset = self._dataset
        edge = column_ids(dataset, list(self._key), class_names, name=name)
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

    `data` is a CSV, TSV, JSON Lines, Parquet or Arrow file, or a folder, a pattern or a list of
    them. It may also be a DataFrame, a pyarrow Table, a Hugging Face Dataset or a dict of columns.

    A column that goes to a decoder holds files. They may be bytes, URLs, or paths that start at
    `file_root`, which by default is the table's folder. `storage_options` are for URLs. `rows[["a",
    "b"]]` stacks columns of numbers, and `rows.files("{id}.jpg")` makes paths from columns.
    `dtypes` gives columns another dtype, as in {"id": "str"}.

    Five arguments help with CSV files that rocal cannot make out by itself. `column_names` names
    the columns of a file without a header, `delimiter` is the character between cells, and
    `decimal` is the decimal mark, "." or ",". `quoted=False` says that quotes are part of the text,
    and `encoding` is for a file that is not UTF-8. See docs/tables.md.
    """
    dataset = _dataset(
        TableData(data),
        file_root,
        dtypes,
        delimiter=delimiter,
        decimal=decimal,
        quoted=quoted,
        encoding=encoding,
        column_names=column_names,
        storage_options=storage_options,
        **options,
    )
    return TableRows(dataset)


@table_op("readers.table", hints=("data", "file_root", "dtypes", *_HOW_TO_READ))
def _dataset(
    data: TableData,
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
    """`open_table` takes the arguments from the node.

    All of them are hints, because each column's fingerprint covers what they do to it.
    """
    import_extra("pyarrow", "tables")
    from rocal.loaders.formats.table.opening import open_table

    return open_table(verifying(), data.data)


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
