"""Reads JSON Lines, and JSON files that are one list of objects."""

import itertools
import json
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.json

from rocal.errors import DataError

_ERRORS = (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError)


def read_json(blocks: Iterator[str], path: str) -> pa.Table:
    first, tables, lines = next(blocks, ""), [], 0
    if first.lstrip().startswith("["):
        return _of_list("".join([first, *blocks]), path)
    for block in itertools.chain([first], blocks):
        try:
            tables += [_parse(block.encode())] if block.strip() else []
        except _ERRORS as error:
            _name_malformed_line(block, path, lines)
            raise DataError.about(path, f", after line {lines}: {error}") from None
        lines += block.count("\n")
    if not tables:
        raise DataError.about(path, " is empty")
    return pa.concat_tables(tables, promote_options="permissive")


def _parse(data: bytes) -> pa.Table:
    """pyarrow takes text such as "2024-01-02" for a time, so it is told again that it is text."""

    def read(schema: pa.Schema | None) -> pa.Table:
        options = pyarrow.json.ReadOptions(False, len(data) + 1), pyarrow.json.ParseOptions(schema)
        return pyarrow.json.read_json(pa.BufferReader(data), *options)

    table = read(None)
    schema = pa.schema([each.with_type(_without_times(each.type)) for each in table.schema])
    return table if schema == table.schema else read(schema)


def _without_times(type: pa.DataType) -> pa.DataType:
    if pa.types.is_struct(type):
        return pa.struct([each.with_type(_without_times(each.type)) for each in type])
    if pa.types.is_list(type):
        return pa.list_(_without_times(type.value_type))
    return pa.string() if pa.types.is_timestamp(type) else type


def _name_malformed_line(block: str, path: str, lines: int) -> None:
    for number, line in enumerate(block.split("\n"), lines + 1):
        try:
            if line.strip() and not isinstance(json.loads(line), dict):
                raise ValueError("it is no object")
        except (ValueError, RecursionError) as error:
            cause = f"each line must be one JSON object, unlike {line[:40]!r}"
            raise DataError.about(
                path, f", line {number}: {cause}: {getattr(error, 'msg', error)}"
            ) from None


def _of_list(text: str, path: str) -> pa.Table:
    try:
        rows = json.loads(text)
        if not rows or not all(isinstance(row, dict) for row in rows):
            raise ValueError("it is no list of objects")
        return pa.Table.from_struct_array(pa.array(rows))
    except (ValueError, OverflowError, RecursionError, *_ERRORS) as error:
        raise DataError.in_file(path, str(error)) from None
