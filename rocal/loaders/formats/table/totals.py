"""Notices the row of totals that a spreadsheet may have put below a table.

A real sample can look just like one, as the word "total" in a list of words does. So the row is
never left out: the user is asked to settle it.
"""

import math
from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from rocal.errors import DataError
from rocal.loaders.formats.table.cells import is_number_like, read_numbers
from rocal.loaders.formats.table.delimited import Cells

# What spreadsheets call the row, in the commonest languages.
_LABELS = {
    *("total", "totals", "grand total", "sum", "totale", "totaal", "total general"),
    *("total général", "summe", "gesamt", "ergebnis", "gesamtergebnis", "итого", "合计", "合計"),
}
_ROUNDING = 1e-3  # How far a sum of fractions may be from the one that is shown, as a share of it.


def check_no_totals(cells: Cells, path: str) -> None:
    block = next(block for block in reversed(cells.blocks) if len(block))
    last = [block.column(place)[-1].as_py() for place in range(len(cells.names))]

    def column(place: int) -> pa.ChunkedArray:
        chunks = [chunk for each in cells.blocks for chunk in each.column(place).chunks]
        return pa.chunked_array(chunks)

    if len(last) > 1 and (_is_labelled(last, column) or _has_sums(last, column, cells.delimiter)):
        raise DataError.about(
            path,
            f" ends in a row that looks like a spreadsheet's totals: "
            f"{cells.delimiter.join(last)!r:.120}. Delete that row, or if it is a sample, move it "
            "further up",
        )


def _is_labelled(last: list[str], column: Callable[[int], pa.ChunkedArray]) -> bool:
    """Whether its only text is a word such as "Total", which no row above has in that column."""
    texts = [place for place, cell in enumerate(last) if cell and not is_number_like(cell)]
    if len(texts) != 1 or last[texts[0]].casefold().rstrip(": ") not in _LABELS:
        return False
    return not pc.any(pc.equal(column(texts[0])[:-1], last[texts[0]])).as_py()


def _has_sums(last: list[str], column: Callable[[int], pa.ChunkedArray], delimiter: str) -> bool:
    """Whether it has only numbers and empty cells, with the sum of some column among them."""
    filled = [place for place, cell in enumerate(last) if cell]
    if len(filled) == len(last) or not all(is_number_like(last[place]) for place in filled):
        return False
    return any(_ends_in_its_sum(column(place), delimiter) for place in filled)


def _ends_in_its_sum(cells: pa.ChunkedArray, delimiter: str) -> bool:
    """Whether the last cell is the sum of those above.

    It takes two that are not 0 to rule out chance.
    """
    numbers = read_numbers(cells, None, delimiter).values
    above, shown = numbers[:-1].cast(pa.float64(), safe=False), numbers[-1].as_py()
    if shown is None or len(above.filter(pc.not_equal(above, 0))) < 2:
        return False
    tolerance = _ROUNDING if pa.types.is_floating(numbers.type) else 0
    return math.isclose(pc.sum(above).as_py(), shown, rel_tol=tolerance)
