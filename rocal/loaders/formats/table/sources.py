"""Where a table's columns come from. Text files are read at once, and other files by the column."""

import contextlib
import gzip
import os
import re
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from rocal import limits
from rocal._dtypes import Array
from rocal._shortage import reraise_unless_bad_sample
from rocal.errors import DataError
from rocal.graph.outline import Key
from rocal.graph.ragged import bounds
from rocal.loaders.formats.paths import common_folder, folder_of
from rocal.loaders.formats.records.listing import find_shards
from rocal.loaders.formats.table.delimited import Cells, Dialect, read_delimited
from rocal.loaders.formats.table.in_memory import to_arrow
from rocal.loaders.formats.table.json_lines import read_json
from rocal.loaders.formats.table.nested import part_of
from rocal.loaders.formats.table.text import text_blocks
from rocal.loaders.formats.table.totals import check_no_totals
from rocal.loaders.stores.file_set import File
from rocal.loaders.stores.store import Store
from rocal.loaders.stores.stream import open_stream
from rocal.loaders.stores.urls import shown
from rocal.runtime.bars import progress_bar

_TABLE_NAME = re.compile(r"\.(csv|tsv|jsonl|ndjson|parquet|parq|pq|arrow|feather)(\.gz)?$")
_JSON_NAME = re.compile(r"\.(json|jsonl|ndjson)(\.gz)?$")
_ARROW_STARTS = (b"ARROW1", b"\xff\xff\xff\xff")  # A file, and a stream.
_SPREADSHEET_STARTS = (b"PK\3\4", b"\xd0\xcf\x11\xe0")
_ROWS_AT_ONCE = 2**16


@dataclass(frozen=True)
class ReadOptions:
    """The reader's arguments that say how to read a file."""

    dialect: Dialect
    encoding: str
    storage_options: object


class Source(ABC):
    """Where a table's rows are stored. It has one part for each file, and gives any column."""

    folder = ""  # Where its files are.
    delimiter = ""  # Set only for CSV and TSV files, whose cells are all text.
    schema: pa.Schema
    paths: Sequence[str] = ("the table",)
    starts: Array  # Each part's first row, and then the number of rows.
    problems: Mapping[int, str] = {}  # Why some rows cannot be used.

    def __len__(self) -> int:
        return int(self.starts[-1])

    @abstractmethod
    def chunks(self, key: Key) -> Iterator[pa.Array]:
        """A column or a field within one, some rows at a time."""

    def column(self, key: Key) -> pa.ChunkedArray:
        return pa.chunked_array(list(self.chunks(key)))

    def place(self, index: int) -> str:
        """Names a row for a message.

        Its number counts from 0 in its own file, without the header.
        """
        part = int(self.starts.searchsorted(index, "right")) - 1
        return f"{self.paths[part]}, row {index - self.starts[part]}"


class MemorySource(Source):
    """A table that is in memory, or that its owner has mapped into it."""

    def __init__(self, table: pa.Table, order: Array | None = None) -> None:
        """`order` has the rows to use, as a Hugging Face Dataset does after `select`."""
        self.table, self.order, self.schema = table, order, table.schema
        self.starts = np.array([0, len(table if order is None else order)])

    def chunks(self, key: Key) -> Iterator[pa.Array]:
        values = part_of(self.table.column(key[0]), key[1:])
        return iter((values if self.order is None else values.take(self.order)).chunks)


class CellSource(Source):
    """CSV or TSV files."""

    def __init__(self, parts: list[Cells], files: list[File]) -> None:
        schemas = [pa.schema([(name, pa.string()) for name in part.names]) for part in parts]
        self._parts, self.schema = parts, _common_schema(schemas, files)
        self.starts = bounds(np.array([sum(map(len, part.blocks)) for part in parts]))
        self.delimiter = parts[0].delimiter
        self.problems = {
            start + row: cause
            for start, part in zip(self.starts.tolist(), parts, strict=False)
            for row, cause in part.problems.items()
        }

    def chunks(self, key: Key) -> Iterator[pa.Array]:
        for part in self._parts:
            for block in part.blocks:
                yield from block.column(part.names.index(key[0])).chunks


class FileSource(Source):
    """Parquet or Arrow files."""

    def __init__(self, store: Store, files: list[File]) -> None:
        self.store, self.files = store, files
        schemas, counts = [], []
        for file in files:
            with _reading_table(store, file) as stream:
                schema, count = _describe(stream)
            schemas.append(schema)
            counts.append(count)
        self.schema, self.starts = _common_schema(schemas, files), bounds(np.array(counts))

    def chunks(self, key: Key) -> Iterator[pa.Array]:
        kind = part_of(self.schema.empty_table().column(key[0]), key[1:]).type
        with progress_bar(f"Reading {key[-1]}", len(self), "row") as bar:
            for file in self.files:
                for values in self.pieces(file, key, _ROWS_AT_ONCE):
                    yield from values.cast(kind).chunks
                    bar.update(len(values))

    def pieces(self, file: File, key: Key, rows: int) -> Iterator[pa.ChunkedArray]:
        """Yields one file's part of a column.

        From Parquet it reads only that column, and only `rows` rows at a time.
        """
        with _reading_table(self.store, file) as stream:
            if _is_parquet(stream):
                inside = pa.types.is_struct(self.schema.field(key[0]).type)
                columns = [".".join(key[: 1 + inside])]
                batches = _parquet(stream).iter_batches(rows, columns=columns, use_threads=False)
            else:
                batches = _arrow_batches(stream)[1]
            for batch in map(_checked, batches):
                yield part_of(pa.chunked_array([batch.column(key[0])]), key[1:])


@contextlib.contextmanager
def _reading_table(store: Store, file: File) -> Iterator[BinaryIO]:
    """Whatever goes wrong with the file in the block is a DataError that names it."""
    try:
        with open_stream(store, file) as stream:
            yield stream
    except (pa.ArrowException, OSError, EOFError, zlib.error, KeyError, UnicodeError) as error:
        reraise_unless_bad_sample(error)
        raise DataError.in_file(
            shown(file.path), getattr(error, "strerror", None) or str(error)
        ) from None


def _start_of(stream: BinaryIO) -> bytes:
    start = stream.read(64)
    stream.seek(0)
    return start


def _is_parquet(stream: BinaryIO) -> bool:
    return _start_of(stream).startswith(b"PAR1")


def _parquet(stream: BinaryIO) -> pq.ParquetFile:
    """Opens a Parquet file with a buffer, so that it holds a page at a time and not a row group."""
    return pq.ParquetFile(
        stream, buffer_size=2**22, pre_buffer=False, page_checksum_verification=True
    )


def _checked(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Arrow's readers let through offsets that lead outside a buffer, and text that is not
    UTF-8."""
    batch.validate(full=True)
    return batch


def _arrow_batches(stream: BinaryIO) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
    options = pa.ipc.IpcReadOptions(use_threads=False)
    if _start_of(stream).startswith(b"ARROW1"):
        file = pa.ipc.open_file(stream, options=options)
        return file.schema, map(file.get_batch, range(file.num_record_batches))
    batches = pa.ipc.open_stream(stream, options=options)
    return batches.schema, iter(batches)


def _describe(stream: BinaryIO) -> tuple[pa.Schema, int]:
    """The schema and the number of rows of a Parquet or Arrow file."""
    if _is_parquet(stream):
        file = _parquet(stream)
        return file.schema_arrow, file.metadata.num_rows
    schema, batches = _arrow_batches(stream)
    return schema, sum(len(_checked(batch)) for batch in batches)


def _common_schema(schemas: list[pa.Schema], files: list[File]) -> pa.Schema:
    for schema, file in zip(schemas, files, strict=True):
        if set(schema.names) != set(schemas[0].names):
            raise DataError(
                f"{shown(file.path)} has the columns {schema.names}, and {shown(files[0].path)} "
                f"has {schemas[0].names}"
            )
    if len(schemas) == 1:
        return schemas[0]
    try:
        return pa.unify_schemas(schemas, promote_options="permissive")
    except pa.ArrowException as error:
        raise DataError(f"the files of {shown(files[0].path)} differ in type: {error}") from None


def _is_table_name(name: str) -> bool:
    return bool(_TABLE_NAME.search(name.lower()))


def open_source(data: Any, options: ReadOptions) -> Source:
    """Opens the reader's `data`, whether it is paths or a table in memory."""
    listed = data if isinstance(data, list | tuple) else [data]
    if not all(isinstance(each, str | os.PathLike) for each in listed):
        return MemorySource(*to_arrow(data))
    store, _, files = find_shards(data, options.storage_options, _is_table_name)
    _check_one_kind(files)
    with _reading_table(store, files[0]) as stream:
        is_text = not _start_of(stream).startswith((b"PAR1", *_ARROW_STARTS))
    source = _of_text(store, files, options) if is_text else FileSource(store, files)
    source.paths = [shown(file.path) for file in files]
    if len({os.path.dirname(path) for path in source.paths}) > 1:
        source.folder = common_folder(list(source.paths))
    else:
        source.folder = folder_of(files[0].path)
    return source


def _check_one_kind(files: list[File]) -> None:
    """A folder may hold one table in two formats, whose rows would then all come twice."""
    paths = [shown(file.path) for file in files]
    kinds = {found[1]: path for path in paths if (found := _TABLE_NAME.search(path.lower()))}
    if len(kinds) > 1:
        first, second, *_ = kinds.values()
        raise DataError(f"{first} and {second} differ in format. Name the files of one table")


def _of_text(store: Store, files: list[File], options: ReadOptions) -> Source:
    is_json, parts = _JSON_NAME.search(shown(files[0].path).lower()), list[Any]()
    read = read_json if is_json else partial(read_delimited, dialect=options.dialect)
    with progress_bar("Reading", sum(file.size for file in files), "B", unit_scale=True) as bar:
        for file in files:
            with _reading_table(store, file) as stream:
                path = shown(file.path)
                parts.append(read(_blocks(stream, path, options.encoding, bar), path))
    if not is_json:
        for part, file in zip(parts, files, strict=True):
            check_no_totals(part, shown(file.path))
        return CellSource(parts, files)
    _common_schema([table.schema for table in parts], files)
    source = MemorySource(pa.concat_tables(parts, promote_options="permissive"))
    source.starts = bounds(np.array(list(map(len, parts))))
    return source


def _blocks(stream: BinaryIO, path: str, encoding: str, bar: Any) -> Iterator[str]:
    """The text of a file, which may be compressed with gzip, in blocks of whole lines."""
    start, before = _start_of(stream), bar.n
    if start.startswith(_SPREADSHEET_STARTS):
        raise DataError.about(path, " is a spreadsheet's own file, or an archive: save it as CSV")
    plain: Any = gzip.GzipFile(fileobj=stream) if start.startswith(b"\x1f\x8b") else stream
    total, allowed = 0, limits.current()
    for block in text_blocks(plain, path, encoding):
        if (total := total + len(block)) > allowed.inflated_bytes:
            raise DataError.about(path, f" is past {allowed._describe('inflated_bytes')}")
        bar.update(before + stream.tell() - bar.n)
        yield block
