"""Reads JSON Lines, and JSON files that are one list of objects.

pyarrow parses a block of lines if it can. Python's json takes the rest: it reads the NaN that it
writes itself, keeps every digit of a long number, and tells which line is malformed.
"""

import itertools
import json
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from rocal.errors import DataError

_ERRORS = (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError)


def read_json(blocks: Iterator[str], path: str) -> pa.Table:
    first, tables, lines = next(blocks, ""), [], 0
    if first.lstrip().startswith("["):
        return _of_list("".join([first, *blocks]), path)
    for block in itertools.chain([first], blocks):
        if block.strip():
            table = _parse_quickly(block.encode())
            tables.append(_of_rows(_rows_in(block, path, lines), path) if table is None else table)
        lines += block.count("\n")
    if not tables:
        raise DataError.about(path, " is empty")
    return pa.concat_tables(tables, promote_options="permissive")


def _parse_quickly(data: bytes) -> pa.Table | None:
    """Parses a block with pyarrow. Returns None if Python's json must do it."""
    try:
        table = _parse(data)
    except _ERRORS:
        return None
    # pyarrow rounds a whole number that is too long for an int64.
    floats = (column for column in table.columns if pa.types.is_floating(column.type))
    return None if any((pc.max(pc.abs(each)).as_py() or 0) >= 2**63 for each in floats) else table


def _parse(data: bytes) -> pa.Table:
    """pyarrow reads text such as "2024-01-02" as a time.

    If it does, this parses it again as text.
    """

    def read(schema: pa.Schema | None) -> pa.Table:
        return pyarrow.json.read_json(
            pa.BufferReader(data),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
            pyarrow.json.ParseOptions(explicit_schema=schema),
        )

    table = read(None)
    schema = pa.schema([each.with_type(_without_times(each.type)) for each in table.schema])
    return table if schema == table.schema else read(schema)


def _without_times(type: pa.DataType) -> pa.DataType:
    if pa.types.is_struct(type):
        return pa.struct([each.with_type(_without_times(each.type)) for each in type])
    if pa.types.is_list(type):
        return pa.list_(_without_times(type.value_type))
    return pa.string() if pa.types.is_timestamp(type) else type


def _rows_in(block: str, path: str, lines: int) -> list[dict[str, Any]]:
    rows = []
    for number, line in enumerate(block.split("\n"), lines + 1):
        if not line.strip():
            continue
        try:
            rows.append(json.loads(line))
            if not isinstance(rows[-1], dict):
                raise ValueError("it is no object")
        except (ValueError, RecursionError) as error:
            cause = f"each line must be one JSON object, unlike {line[:40]!r}"
            raise DataError.about(
                path, f", line {number}: {cause}: {getattr(error, 'msg', error)}"
            ) from None
    return rows


def _of_list(text: str, path: str) -> pa.Table:
    try:
        rows = json.loads(text)
        if not rows or not all(isinstance(row, dict) for row in rows):
            raise ValueError("it is no list of objects")
    except (ValueError, RecursionError) as error:
        raise DataError.in_file(path, str(error)) from None
    return _of_rows(rows, path)


def _of_rows(rows: list[dict[str, Any]], path: str) -> pa.Table:
    columns = {}
    for name in dict.fromkeys(itertools.chain.from_iterable(rows)):
        values = [row.get(name) for row in rows]
        if any(isinstance(each, int) and not -(2**63) <= each < 2**63 for each in values):
            values = [str(each) if isinstance(each, int) else each for each in values]  # Ids.
        try:
            columns[name] = pa.array(values)
        except (OverflowError, *_ERRORS) as error:
            examples = {type(each): f"{each!r:.40}" for each in values if each is not None}
            detail = f"such as {' and '.join(examples.values())}" if len(examples) > 1 else error
            raise DataError.in_file(
                path, f"the values of {name!r} differ in type ({detail}). Write null for no value"
            ) from None
    return pa.table(columns)
