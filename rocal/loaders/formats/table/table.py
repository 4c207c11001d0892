"""A table as a data set. Each column is read and given its type when it is first wanted."""

import json
import re
import string
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rocal._dtypes import Array
from rocal.errors import ArgumentError, DataError
from rocal.graph.node import declaring, verifying
from rocal.graph.outline import Key
from rocal.graph.table import FieldReaders, Table, digest_of
from rocal.loaders.formats.class_ids import class_name
from rocal.loaders.formats.records.specs import listed
from rocal.loaders.formats.table.cells import looks_like_numbers, read_numbers
from rocal.loaders.formats.table.columns import BadRows, Column
from rocal.loaders.formats.table.extensions import ANY_EXTENSION, with_extensions
from rocal.loaders.formats.table.files import FileColumn, PathBase, embedded_files
from rocal.loaders.formats.table.nested import field_names, is_bytes, is_text, part_of, plain_type
from rocal.loaders.formats.table.paths import Paths, joined_texts, read_paths
from rocal.loaders.formats.table.sources import Source
from rocal.loaders.stores.registry import open_store
from rocal.runtime.watch import watch
from rocal.types import DType


def _shown_key(key: Key) -> str:
    return f"the column {'.'.join(key)!r}"


def _item_feature(feature: Any) -> Any:
    """Looks inside any lists in Hugging Face's description of a column, which has two forms."""
    while isinstance(feature, list) or (feature and "_type" in feature and "feature" in feature):
        feature = feature[0] if isinstance(feature, list) else feature["feature"]
    return feature


class ArrowTable(Table):
    """The data set of fn.readers.table. Each row of a Source is a sample."""

    def __init__(
        self, source: Source, place: PathBase, dtypes: Mapping[str, DType], decimal: str | None
    ) -> None:
        self.source, self.root, self._node = source, place.root, verifying()
        self._place, self._dtypes, self._decimal = place, dtypes, decimal
        self._columns: dict[tuple[Key, bool], Column] = {}
        if not len(source):
            raise DataError(f"{source.paths[0]} has no rows")
        for name in dtypes:
            self.type_of((name,))

    def __len__(self) -> int:
        return len(self.source)

    def name(self, index: int) -> str:
        return str(index)

    def path(self, index: int, frame: int = 0) -> str:
        return self.source.place(index)

    def contents(self) -> NoReturn:
        raise NotImplementedError("each column reads for itself")

    @cached_property
    def fingerprint(self) -> str:
        """Covers only the length. Each column that a program uses has a fingerprint of its own."""
        return digest_of(str(len(self)).encode())

    def fields(self, key: Key = ()) -> FieldReaders:
        names = field_names(self.type_of(key)) if key else self.source.schema.names
        inner = [(*key, name) for name in names if names.count(name) == 1]
        return {
            each[-1]: self.fields(each)
            if field_names(self.type_of(each))
            else partial(self._field, each)
            for each in inner
            if not self.holds_files(each)
        }

    def type_of(self, key: Key) -> pa.DataType:
        """The type of a column, or of a field within one. Raises ArgumentError if there is none."""
        names, values = self.source.schema.names, None
        for depth, name in enumerate(key):
            where = _shown_key(key[:depth]) if depth else self.source.paths[0]
            if names.count(name) != 1:
                noun = "field" if depth else "column"
                how_many = f"two {noun}s named" if name in names else f"no {noun}"
                raise ArgumentError(
                    f"{where} has {how_many} {name!r}. Its {noun}s are {listed(names)}"
                )
            empty = pa.chunked_array([], self.source.schema.field(key[0]).type)
            values = part_of(empty, key[1 : depth + 1])
            names = field_names(values.type)
        assert values is not None
        return plain_type(values.type)

    def holds_files(self, key: Key) -> bool:
        """Whether it is bytes, or Hugging Face's pair of bytes and a path."""
        return is_bytes(self.type_of(key)) or self.holds_named_files(key)

    def holds_named_files(self, key: Key) -> bool:
        type = self.type_of(key)
        return pa.types.is_struct(type) and {*field_names(type)} == {"bytes", "path"}

    def holds_text(self, key: Key) -> bool:
        """Whether it is stored as text. Every column of a CSV file is, so any may name files."""
        return is_text(self.type_of(key))

    def column(self, key: Key, *, as_classes: bool = False) -> Column:
        """Reads a column of numbers or text.

        With `as_classes`, one that mixes the two is all text.
        """
        if (key, as_classes) not in self._columns:
            if inner := field_names(self.type_of(key)):
                raise ArgumentError(
                    f"{_shown_key(key)} has the fields {listed(inner)}: take one of those"
                )
            read = partial(self._read_column, key, as_classes)
            self._columns[key, as_classes] = self._loaded(read)
        return self._columns[key, as_classes]

    def files(self, key: Key) -> FileColumn:
        """The files of a column of bytes, of paths, or of Hugging Face's pairs of the two."""
        if is_bytes(self.type_of(key)):
            embedded, paths = embedded_files(self.source, key), None
        elif self.holds_files(key):
            embedded = embedded_files(self.source, (*key, "bytes"))
            paths = partial(self._paths, (*key, "path"))
        else:
            embedded, paths = None, partial(self._paths, key)
        bad_rows = self._bad_rows()
        return FileColumn(_shown_key(key), self.source, bad_rows, self._place, embedded, paths)

    def files_named(self, pattern: str) -> FileColumn:
        """The files whose paths `pattern` makes.

        It has columns' names in braces, as in "{id}.jpg".
        """
        parsed = list(string.Formatter().parse(pattern))
        if all(name is None for _, name, _, _ in parsed):
            raise ArgumentError(
                f'it needs a column\'s name in braces, as in "{{id}}.jpg", unlike {pattern!r}'
            )
        parts: list[str | pa.ChunkedArray] = []
        for text, name, form, conversion in parsed:
            parts.append(text)
            if name is None:
                continue
            if conversion or not (digits := re.fullmatch(r"(?:0(\d\d?)d?)?", form or "")):
                raise ArgumentError(f"the only format for a name in {pattern!r} is such as :06d")
            parts.append(self._as_text((name,), int(digits[1] or 0)))
        paths, bad_rows = read_paths(joined_texts(parts, len(self)), self.root), self._bad_rows()
        if pattern.endswith(ANY_EXTENSION):
            store = open_store(self.root or ".", self._place.storage_options)
            paths = with_extensions(paths, store, self.root, bad_rows)
        return FileColumn(repr(pattern), self.source, bad_rows, self._place, None, lambda: paths)

    def stated_classes(self, key: Key) -> list[str] | None:
        """The names of a Hugging Face ClassLabel, whose values are ids already."""
        about = (self.source.schema.metadata or {}).get(b"huggingface")
        feature: Any = about and json.loads(about).get("info", {}).get("features", {})
        for name in key:
            feature = _item_feature(feature)
            feature = feature.get(name) if feature and name else feature
        feature = _item_feature(feature)
        if feature and feature.get("_type") == "ClassLabel":
            return list(map(class_name, feature["names"]))
        return None

    def _loaded(self, read: Callable[[], Any]) -> Any:
        """Calls `read` under the reader's node and timeout, since `where` may be the caller."""
        with declaring(self._node):
            result = watch(self._node, read)
        pa.default_memory_pool().release_unused()  # Or Arrow keeps what it needed on the way.
        return result

    def _paths(self, key: Key) -> Paths:
        return self._loaded(lambda: read_paths(self.source.chunks(key), self.root))

    def _as_text(self, key: Key, digits: int) -> pa.ChunkedArray:
        """A column's part of each path, padded with zeros. It is null for an empty cell."""
        if pa.types.is_nested(type := self.type_of(key)) or is_bytes(type):
            raise ArgumentError(f"{_shown_key(key)} holds {type}, which cannot be part of a path")
        cells = self._loaded(partial(self.source.column, key)).cast(pa.large_string())
        cells = pc.if_else(pc.equal(cells, ""), None, cells)
        return pc.utf8_lpad(cells, digits, "0") if digits else cells

    def _bad_rows(self) -> BadRows:
        bad_rows, problems = BadRows(), self.source.problems
        bad_rows.add(np.array(list(problems), np.int64), problems.__getitem__)
        return bad_rows

    def _read_column(self, key: Key, as_classes: bool) -> Column:
        name, values, bad_rows = _shown_key(key), self.source.column(key), self._bad_rows()
        dtype = self._dtypes.get(key[0]) if len(key) == 1 else None
        if dtype:
            has_numbers = dtype != DType.STR and is_text(values.type)
        else:
            has_numbers = bool(self.source.delimiter) and looks_like_numbers(values)
        if not has_numbers:
            return Column(name, values, bad_rows, dtype)
        numbers, invalid = read_numbers(values, self._decimal, self.source.delimiter)
        if len(invalid) and as_classes:
            return Column(name, values, bad_rows, None)

        def cause(row: int) -> str:
            cell = values[row].as_py()
            advice = f'For text, pass dtypes={{{key[0]!r}: "str"}}'
            if self.source.delimiter and re.fullmatch(r"[+-]?\d+([.,\s]\d+)+", cell):
                advice += '. For numbers, name the decimal mark: decimal="." or decimal=","'
            return f"it has {cell!r:.80} in {name}, which holds numbers. {advice}"

        if 2 * len(invalid) > len(values):
            raise DataError.in_file(self.path(int(invalid[0])), cause(int(invalid[0])))
        bad_rows.add(invalid, cause)
        column = Column(name, numbers, bad_rows, dtype)
        column.first_invalid = (int(invalid[0]), cause(int(invalid[0]))) if len(invalid) else None
        return column

    def _field(self, key: Key, samples: range) -> Array:
        """A column's values for `where` and the samplers.

        A bad row is an error here, as it might otherwise end up on both sides of a split.
        """
        column = self.column(key, as_classes=".".join(key) in self._node.label_fields)
        if problem := next(iter(self.source.problems.items()), column.first_invalid):
            row, cause = problem
            raise DataError.in_file(self.path(row), cause, self._node)
        return column.field(samples)
