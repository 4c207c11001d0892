"""Checks the arguments of fn.readers.table, and opens a table as they say."""

from collections.abc import Mapping
from typing import Any

import webencodings  # type: ignore[import-untyped, unused-ignore]

from rocal._dtypes import NUMBER_DTYPES
from rocal.errors import ArgumentError
from rocal.graph.arguments import flag
from rocal.graph.node import Node
from rocal.loaders.formats.field_types import BUILTIN_DTYPES
from rocal.loaders.formats.table.delimited import Dialect
from rocal.loaders.formats.table.files import PathBase
from rocal.loaders.formats.table.sources import ReadOptions, open_source
from rocal.loaders.formats.table.table import ArrowTable
from rocal.loaders.stores.registry import path_argument
from rocal.loaders.stores.urls import is_url
from rocal.types import DType


def _read_options(arguments: Mapping[str, Any]) -> ReadOptions:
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
    return ReadOptions(dialect, encoding, arguments.get("storage_options"))


def open_table(reader: Node, data: Any) -> ArrowTable:
    """Opens `data` with a reader's arguments.

    It is the reader's own table, or its training table.
    """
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
    source = open_source(data, _read_options(given))
    for_csv = [key for key in ("delimiter", "decimal", "column_names") if key in given]
    if for_csv and not source.delimiter:
        raise ArgumentError(f"{for_csv[0]} is only for CSV and TSV files")
    stores = tuple(filter(is_url, (root, source.folder)))
    place = PathBase(root or source.folder, given.get("storage_options"), stores)
    return ArrowTable(source, place, dtypes, decimal)
