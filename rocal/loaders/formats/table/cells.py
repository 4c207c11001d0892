"""Decides whether a column of text cells holds numbers, and reads those.

A column is numbers if most of its cells look like them. Any other cell then makes its row a bad
sample, so that one typing mistake does not turn the whole column into text.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rocal._dtypes import Array

_MISSING = pa.array(["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None", "-"])
_INTEGER = r"^[+-]?\d+$"
_FLOAT = r"^[+-]?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d{1,3})?|[iI]nf(?:inity)?)$"
_ID = r"^[+-]?0\d+$"  # Such as 007.
_SPACE = "[ \u00a0\u202f]"
# Also what a spreadsheet shows: 1,234.50, 12%, $5 and (5).
_NUMBER_LIKE = (
    rf"^[(+\-\x{{2212}}]?[$€£¥]?{_SPACE}?-?"
    rf"(?:\d+|\d{{1,3}}(?:(?:[.,'\x{{2019}}]|{_SPACE})\d{{3}})+)?(?:[.,]\d+)?"
    rf"(?:[eE][+-]?\d{{1,3}})?\)?{_SPACE}?[%$€£]?$"
)
_SAMPLED_CELLS = 4096  # About so many cells are looked at to decide a column's type.


class Numbers(NamedTuple):
    """A column's numbers, which are null where a cell is empty or invalid."""

    values: pa.ChunkedArray
    invalid: Array  # The rows whose cells are neither numbers nor empty.


def _matches(cells: pa.ChunkedArray, pattern: str) -> pa.ChunkedArray:
    return pc.match_substring_regex(cells, pattern)


def _any(flags: pa.ChunkedArray) -> bool:
    return bool(pc.any(flags).as_py())


def _all(flags: pa.ChunkedArray) -> bool:
    return pc.all(flags).as_py() is not False


def looks_like_numbers(cells: pa.ChunkedArray) -> bool:
    """Whether a column holds numbers.

    Ids with leading zeros, or too long for an int64, do not count.
    """
    step = max(len(cells) // _SAMPLED_CELLS, 1)
    sampled = pa.chunked_array(
        [c.take(np.arange(0, len(c), step)) for c in cells.chunks], cells.type
    )
    filled = _filled(sampled)
    if not len(filled):
        filled = _filled(cells)
    if not len(filled):
        return False
    if _all(_is_boolean(filled)):
        return True
    likely = pc.and_(_matches(filled, _NUMBER_LIKE), _matches(filled, r"\d"))
    if 2 * pc.sum(likely).as_py() <= len(filled) or _any(_matches(cells, _ID)):
        return False
    long = cells.filter(pc.greater(pc.binary_length(cells), 18))
    digits = long.filter(_matches(long, _INTEGER)).to_pylist()
    return all(len(each) < 21 and abs(int(each)) < 2**63 for each in digits)


def is_number_like(cell: str) -> bool:
    return bool(_matches(pa.chunked_array([[cell]]), _NUMBER_LIKE)[0].as_py())


def _filled(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return cells.filter(pc.invert(pc.is_in(cells, _MISSING)))


def _is_boolean(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.is_in(cells, pa.array(["true", "True", "TRUE", "false", "False", "FALSE"]))


def read_numbers(cells: pa.ChunkedArray, decimal: str | None, delimiter: str) -> Numbers:
    """Parses a column as booleans, int64 or float64.

    `decimal` is the user's decimal mark, if any.
    """
    missing, invalid = pc.or_(pc.is_in(cells, _MISSING), cells.is_null()), np.zeros(0, np.int64)
    cells = pc.if_else(missing, None, cells) if _any(missing) else cells
    if _any(flags := _is_boolean(cells)) and _all(pc.or_(flags, missing)):
        return Numbers(pc.starts_with(cells, "t", ignore_case=True), invalid)
    if not _all(usable := _matches(cells, _INTEGER)):
        cells = _with_decimal_points(cells, decimal, delimiter)
        usable = _matches(cells, _FLOAT)
        if decimal is None and delimiter == ";" and _points_may_group(cells):
            usable = pc.and_(usable, pc.invert(pc.match_substring(cells, ".")))
    if not _all(usable):
        invalid = np.flatnonzero(pc.invert(usable).fill_null(False).to_numpy())
        cells = pc.if_else(usable, cells, None)
    cells = pc.utf8_ltrim(cells, "+") if _any(pc.starts_with(cells, "+")) else cells
    try:
        return Numbers(cells.cast(pa.int64()), invalid)
    except pa.ArrowInvalid:
        return Numbers(cells.cast(pa.float64()), invalid)


def _with_decimal_points(
    cells: pa.ChunkedArray, decimal: str | None, delimiter: str
) -> pa.ChunkedArray:
    """Rewrites cells such as 1.234,5 as 1234.5.

    Without `decimal`, a comma is taken for the decimal mark only in a file of semicolons, as
    spreadsheets write them.
    """
    if decimal:
        separator = "," if decimal == "." else r"\."
        grouped = _matches(
            cells, rf"^[+-]?\d{{1,3}}(?:(?:{separator}|{_SPACE})\d{{3}})+(?:[{decimal}]\d+)?$"
        )
        bare = pc.replace_substring_regex(cells, f"{separator}|{_SPACE}", "")
        cells = pc.if_else(grouped, bare, cells)
        if decimal == ".":
            return cells
        cells = pc.replace_substring(cells, ".", "?")  # No number has a point any more.
    elif delimiter != ";" or _any(pc.match_substring(cells, ".")) or _may_be_thousands(cells, ","):
        return cells
    # 1,234 becomes 1.2340, so that `_points_may_group` does not take it for over a thousand.
    return pc.replace_substring_regex(
        pc.replace_substring(cells, ",", "."), r"^(.*\.\d{3})$", r"\10"
    )


def _points_may_group(cells: pa.ChunkedArray) -> bool:
    """Whether points may separate thousands. Beside 0,5 or 2.500, the cell 1.234 may mean 1234."""
    return _any(pc.match_substring(cells, ",")) or _may_be_thousands(cells, r"\.")


def _may_be_thousands(cells: pa.ChunkedArray, mark: str) -> bool:
    """Whether every cell that has this mark has it where thousands are separated, as in 1,234."""
    marked = cells.filter(_matches(cells, mark).fill_null(False))
    return len(marked) > 0 and _all(_matches(marked, rf"^[+-]?[1-9]\d{{0,2}}(?:{mark}\d{{3}})+$"))
