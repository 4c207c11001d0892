"""Reads CSV and TSV files as people and spreadsheets save them. Every cell stays text.

pyarrow parses a file for as long as it is plain. Python's csv module takes over at the first block
that has a short row, a line break inside a cell, or an odd quote.
"""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from rocal.errors import DataError
from rocal.loaders.formats.table.packed import PackedRows
from rocal.loaders.formats.table.text import LONGEST_LINE

_DELIMITERS = "\t;,|"  # A file with decimal commas has semicolons, so those come first.
_STATED_DELIMITER = re.compile(r'"?sep=(.)"?.*\n')  # Excel's first line.
_FIRST_LINES, _FIRST_CHARACTERS = 100, 2**16  # To find the delimiter and the header in.
_ROWS_AT_ONCE = 2**16


@dataclass(frozen=True)
class Dialect:
    """The reader's arguments that say how a file is written."""

    delimiter: str | None
    quoted: bool
    column_names: Sequence[str] | None  # For a file that has no header.


@dataclass
class Cells:
    """The rows of one file, as text, and why any of them cannot be used."""

    names: list[str]
    blocks: list[PackedRows]
    delimiter: str
    problems: dict[int, str] = field(default_factory=dict)  # By row.


def read_delimited(blocks: Iterator[str], path: str, dialect: Dialect) -> Cells:
    first, lines = next(blocks, ""), 0
    delimiter = dialect.delimiter
    if stated := _STATED_DELIMITER.match(first):
        first, lines, delimiter = first[stated.end() :], 1, delimiter or stated[1]
    limit = csv.field_size_limit(LONGEST_LINE)
    try:
        reader = _Reader(path, delimiter or _likely_delimiter(first, dialect), dialect, lines)
        return reader.read(itertools.chain([reader.after_header(first)], blocks))
    finally:
        csv.field_size_limit(limit)


def _rows(lines: Iterator[str], delimiter: str, dialect: Dialect, strict: bool = False) -> Any:
    quoting: Any = csv.QUOTE_MINIMAL if dialect.quoted else csv.QUOTE_NONE
    return csv.reader(
        lines, delimiter=delimiter, skipinitialspace=True, quoting=quoting, strict=strict
    )


def _first_lines(text: str) -> Iterator[str]:
    return io.StringIO(text[: text.find("\n", _FIRST_CHARACTERS) + 1 or None])


def _first_rows(text: str, delimiter: str, dialect: Dialect) -> list[tuple[int, list[str]]]:
    """The first rows that are not empty, each with the number of its last line.

    Spreadsheets pad rows with empty cells, which are dropped.
    """
    rows, found = _rows(_first_lines(text), delimiter, dialect), []
    for row in itertools.islice(rows, _FIRST_LINES):
        cells = [cell.strip() for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            found.append((rows.line_num, cells))
    return found


def _likely_delimiter(text: str, dialect: Dialect) -> str:
    """The delimiter that splits the most rows into the same number of cells."""

    def split_rows(delimiter: str) -> int:
        rows = _rows(_first_lines(text), delimiter, dialect)
        widths = Counter(len(row) for row in itertools.islice(rows, _FIRST_LINES) if row)
        width, count = max(widths.items(), key=lambda pair: (pair[1], pair[0]), default=(1, 0))
        return count if width > 1 else 0

    best = max(_DELIMITERS, key=split_rows)
    return best if split_rows(best) else ","


class _Reader:
    """Parses one file. `lines` counts the lines that come before the text that it is given."""

    def __init__(self, path: str, delimiter: str, dialect: Dialect, lines: int) -> None:
        self._path, self._delimiter, self._dialect, self._lines = path, delimiter, dialect, lines
        self._header: list[str] = []
        self._tables: list[PackedRows] = []
        self._problems: dict[int, str] = {}

    def after_header(self, text: str) -> str:
        """Passes over any title and comments, and takes the columns' names."""
        if self._dialect.column_names:
            self._header = list(self._dialect.column_names)
            return text
        if not (rows := _first_rows(text, self._delimiter, self._dialect)):
            raise DataError.about(self._path, " is empty")
        widths = Counter(len(cells) for _, cells in rows)
        usual = max(widths, key=lambda width: (widths[width], width))
        titles = sum(1 for _ in itertools.takewhile(lambda row: _is_title(row[1], usual), rows))
        lines, self._header = rows[min(titles, len(rows) - 1)]
        self._header[0] = self._header[0].removeprefix("# ")  # As numpy.savetxt writes it.
        self._lines += lines
        return text.split("\n", lines)[-1]

    def read(self, blocks: Iterator[str]) -> Cells:
        for block in blocks:
            if (table := self._parse_plain(block)) is None:
                self._parse_carefully(itertools.chain([block], blocks))
                break
            self._add(table)
            self._lines += block.count("\n")
        if not sum(map(len, self._tables)):
            raise DataError.about(self._path, f" has no rows below its header, {self._header}")
        names = [name or f"column {place}" for place, name in enumerate(self._header)]
        return Cells(names, self._tables, self._delimiter, self._problems)

    def _parse_plain(self, block: str) -> pa.Table | None:
        """Parses a block quickly with pyarrow. Returns None if the block is irregular."""
        data, quoted = block.encode(), self._dialect.quoted and '"' in block
        if quoted and not pc.match_substring_regex(pa.scalar(data), self._plain_quotes()).as_py():
            return None
        names = list(map(str, range(len(self._header))))
        try:
            return pyarrow.csv.read_csv(
                pa.BufferReader(data or b"\n"),
                pyarrow.csv.ReadOptions(
                    use_threads=False, block_size=len(data) + 1, column_names=names
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self._delimiter, quote_char='"' if quoted else False
                ),
                pyarrow.csv.ConvertOptions(
                    check_utf8=False, column_types=dict.fromkeys(names, pa.string())
                ),
            )
        except pa.ArrowInvalid:
            return None

    def _plain_quotes(self) -> str:
        """Matches lines whose cells are each quoted as a whole, or do not start with a quote."""
        ends = f"\\x{ord(self._delimiter):02x}\\n"
        return rf'\A(?:(?:"(?:[^"\n]|"")*"| *(?:[^" {ends}][^{ends}]*)?)[{ends}])*\z'

    def _parse_carefully(self, blocks: Iterator[str]) -> None:
        """Parses the rest of the file with Python's csv module."""
        lines = (line for block in blocks for line in io.StringIO(block))
        rows, width = _rows(lines, self._delimiter, self._dialect, strict=True), len(self._header)
        kept, count, start = list[list[str]](), sum(map(len, self._tables)), 1
        try:
            for row in rows:
                cells = [cell.strip() for cell in row]
                is_comment = len(cells) < width and cells and cells[0].startswith("# ")
                if any(cells) and not is_comment and cells[:width] != self._header:
                    if any(cells[width:]):
                        self._problems[count] = (
                            f"line {self._lines + start} of {self._path} has {len(cells)} cells, "
                            f"and the header has {width}. Put quotes around a cell that has "
                            f"{self._delimiter!r} in it"
                        )
                    kept.append(cells[:width] + [""] * (width - len(cells)))
                    count += 1
                if len(kept) == _ROWS_AT_ONCE:
                    self._add_rows(kept)
                start = rows.line_num + 1
        except csv.Error as error:
            raise DataError.about(
                self._path,
                f", line {self._lines + start}: a quote is not closed where its cell ends "
                f"({error}). "
                "Correct it, or if the file's quotes are part of its text, pass quoted=False",
            ) from None
        self._add_rows(kept)

    def _add_rows(self, rows: list[list[str]]) -> None:
        if rows:
            columns = [pa.array(column, pa.string()) for column in zip(*rows, strict=True)]
            self._tables.append(PackedRows(pa.table(columns, list(map(str, range(len(columns)))))))
            rows.clear()

    def _add(self, table: pa.Table) -> None:
        """Adds a block, without its empty rows and the headers that joined files repeat."""
        columns = [pc.utf8_trim_whitespace(column) for column in table.columns]

        def rows_that_are(cells: Sequence[str]) -> pa.ChunkedArray:
            return reduce(pc.and_, map(pc.equal, columns, cells))

        unwanted = pc.or_(rows_that_are([""] * len(columns)), rows_that_are(self._header))
        table = pa.table(columns, table.column_names)
        if pc.any(unwanted).as_py():
            table = table.filter(pc.invert(unwanted))
        self._tables.append(PackedRows(table))


def _is_title(cells: list[str], usual_width: int) -> bool:
    return len(cells) < usual_width or (cells[0].startswith("# ") and len(cells) != usual_width)
