"""Understands the lines of a list file: a path, a label, and for videos a start and an end.

People and spreadsheets separate the fields with white space, commas or semicolons, and add titles,
headers and comments. The first sample's line shows the separator. A line that is no sample is
passed over only if it names no file. Any other is an error, so no sample is lost in silence.
"""

import csv
import os
import re
from collections.abc import Iterator
from decimal import Decimal
from itertools import chain
from typing import NamedTuple

from rocal.errors import DataError, without_secrets
from rocal.loaders.formats.files.listing import is_picture, path_of, unquoted
from rocal.loaders.formats.files.text_file import lines_in, read_blocks
from rocal.loaders.stores.disk import DISK

_SEPARATORS = (" ", ",", ";")  # A space stands for any run of white space.
_MAX_TITLE_LINES = 20
# 1.0 is 1. But 1.000 may be a thousand, so exactly three zeros are refused.
_LABEL = re.compile(r"([+-]?\d{1,18})(?:[.,](?!000$)0*)?", re.ASCII)
_EXPONENT_FORM = re.compile(r"[+-]?\d(?:\.\d{1,30})?e\+?(?:0?\d|1[0-7])", re.ASCII | re.IGNORECASE)
_NUMBER = re.compile(r"\d{1,15}(?:\.\d*|,(?!\d{3}$)\d+)?|\.\d+", re.ASCII)
_EXTENSION = re.compile(r"\.(?!\d+$)[a-z0-9]{1,5}$", re.IGNORECASE)
_WORD_BREAKS = re.compile(r"""[\s,;|"']+""")
_FIELD_BREAKS = re.compile(r'[\t,;|"]')
_EMPTY_ROW = re.compile(r'[\s,;"]*')


class Row(NamedTuple):
    """One sample of a list."""

    line: int  # Its number in the file, from 1.
    path: str
    label: int
    numbers: tuple[float, ...]  # Those after the label.


def read_rows(path: str, root: str, max_numbers: int = 0) -> Iterator[Row]:
    """A list's samples. Relative paths start at `root`, and `max_numbers` may follow a label."""
    reader = ListReader(path, root, max_numbers)
    for block in reader.blocks():
        for row in reader.rows_in(block):
            yield row._replace(path=path_of(row.path, root))


class ListReader:
    """Parses a list file, a block of lines at a time.

    The caller may give a block of ordinary lines to native code, and only the others to `rows_in`.
    """

    def __init__(self, path: str, root: str, max_numbers: int = 0) -> None:
        self.separator = " "
        self.lines_read = 0  # Whoever reads a block without `rows_in` adds its lines.
        self._path, self._root, self._max_numbers = path, root, max_numbers
        self._titles: set[str] = set()  # Lists that were joined repeat their header.

    def blocks(self) -> Iterator[str]:
        """The text from the first sample on. `separator` is known once the first block has come."""
        blocks, lines = read_blocks(self._path), 0
        top: dict[int, str] = {}  # The first lines that have content, by their numbers.
        held: list[str] = []  # The blocks that those lines are in.
        while len(top) <= _MAX_TITLE_LINES and (block := next(blocks, None)):
            for line in lines_in(block):
                if len(top) <= _MAX_TITLE_LINES and self._has_content(line):
                    top[lines] = line
                lines += 1
            if top:
                held.append(block)
            else:
                self.lines_read = lines
        if not top:
            return iter(())
        lines_before_held, self.lines_read = self.lines_read, self._find_first_sample(top)
        first_block = "".join(held).split("\n", self.lines_read - lines_before_held)[-1]
        return chain([first_block], blocks)

    def rows_in(self, block: str) -> Iterator[Row]:
        for line in lines_in(block):
            self.lines_read += 1
            if not self._has_content(line):
                continue
            if row := self._parse(line, self.separator):
                if "\t" in row.path:
                    self._check_is_one_field(self.lines_read, row.path, line)
                yield row
            elif line not in self._titles:
                raise self._line_error(self.lines_read, line)

    def _find_first_sample(self, top: dict[int, str]) -> int:
        """Returns the number, from 0, of the first line that is a sample.

        `top` has the first lines that have content, by their numbers. This also sets the separator,
        and notes the lines above the sample as titles.
        """
        candidates = list(top)
        parses = [
            (place, separator, row.path)
            for place in candidates
            for separator in _SEPARATORS
            if (row := self._parse(top[place], separator))
        ]
        if not parses:
            sample = next((each for each in candidates if self._names_a_file(top[each])), None)
            if sample is None and len(candidates) == 1 and "\0" not in top[candidates[0]]:
                raise self._line_error(
                    candidates[0] + 1, top[candidates[0]], "The list has no samples"
                )
            place = candidates[-1] if sample is None else sample  # The first may be a header.
            raise self._line_error(place + 1, top[place])
        # "Photos of 2024" reads as a path and a label too, so look for a path that is surely one.
        sure = (each for each in parses if _EXTENSION.search(each[2]) or self._exists(each[2]))
        first, self.separator, name = next(sure, parses[0])
        for place in (place for place in candidates if place < first):
            row = self._parse(top[place], self.separator)
            if row and ("/" in row.path or " " not in row.path):
                return place
            if self._names_a_file(top[place], os.path.splitext(name)[1]):
                raise self._line_error(place + 1, top[place])
            self._titles.add(top[place])
        self._check_is_one_field(first + 1, name, top[first])
        return first

    def _check_is_one_field(self, number: int, name: str, line: str) -> None:
        """Refuses a line such as "a.jpg 1 2", whose path would seem to be "a.jpg 1"."""
        start = (name.split("\t") if "\t" in name else name.split() or [name])[0]
        if start != name and self._exists(start) and not self._exists(name):
            raise self._line_error(number, line, f"There is more than a label after {start}")

    def _has_content(self, line: str) -> bool:
        """False for a blank line, a spreadsheet's empty row or a comment."""
        if not line.startswith("#"):
            return not _EMPTY_ROW.fullmatch(line)
        # A file's name may start with "#" too.
        for row in filter(None, (self._parse(line, separator) for separator in _SEPARATORS)):
            bare = row.path.lstrip("#")
            looks_like_one = _EXTENSION.search(bare) and not bare[0].isspace()
            if self._exists(row.path) or (looks_like_one and not self._exists(bare)):
                return True
        return False

    def _parse(self, line: str, separator: str) -> Row | None:
        for name, label, *numbers in self._splits(line, separator):
            whole = _whole_number(label)
            is_path = name and "\0" not in name
            if is_path and whole is not None and all(map(_NUMBER.fullmatch, numbers)):
                values = tuple(float(number.replace(",", ".")) for number in numbers)
                return Row(self.lines_read, name, whole, values)
        return None

    def _splits(self, line: str, separator: str) -> Iterator[list[str]]:
        """The ways to cut a line into a path and its numbers. The shortest path comes first."""
        if separator != " ":
            if 2 <= len(fields := _fields(line, separator)) <= 2 + self._max_numbers:
                yield fields
            return
        for cuts in range(1 + self._max_numbers, 0, -1):
            # The cut of "a.jpg, 1" is at the comma.
            if len(fields := line.rsplit(None, cuts)) > cuts and fields[0][-1] not in ",;":
                yield list(map(unquoted, fields))

    def _names_a_file(self, line: str, extension: str = "") -> bool:
        """Whether a line seems to mention a file. `extension` is that of the list's other files."""
        words = _WORD_BREAKS.split(line.lower())
        if any(
            is_picture(word) or (extension and word.endswith(extension.lower())) for word in words
        ):
            return True
        names = {line.rsplit(None, 1)[0], *map(str.strip, _FIELD_BREAKS.split(line)[:8])}
        return any(map(self._exists, names))

    def _exists(self, name: str) -> bool:
        return DISK.is_file(os.path.join(self._root, name.replace("\\", "/")))

    def _line_error(self, number: int, line: str, cause: str = "") -> DataError:
        line = without_secrets(line)  # Before it is cut into pieces that no longer look like a URL.
        wanted = "a path and a whole-number label"
        if self._max_numbers:
            wanted = "a path, a whole-number label, and perhaps a start and an end"
        return DataError.about(
            self._path,
            f", line {number}: expected {wanted}, not {line[:200]!r}. "
            + (cause or self._cause(line)),
        )

    def _cause(self, line: str) -> str:
        if "\0" in line:
            return "It has NUL characters, unlike UTF-8 text: save the list as UTF-8"
        fields = max((_fields(line, separator) for separator in ",;\t"), key=len)
        if len(fields) > 2 + self._max_numbers:
            return f"It has {len(fields)} columns: remove the others, or quote a path with commas"
        lacks_ours = self.separator == " " or self.separator not in line
        if lacks_ours and any(self._parse(line, other) for other in _SEPARATORS):
            return "It has another separator than the lines before it"
        if len(fields := fields if len(fields) > 1 else line.rsplit(None, 1)) < 2:
            return "It has no label after a space, a tab, a comma or a semicolon"
        odd = [each for each in fields[2:] if not _NUMBER.fullmatch(each)]
        if odd and _whole_number(fields[1]) is not None:
            return f"The start and the end must be numbers, such as 1.5, unlike {odd[0][:40]!r}"
        if _whole_number(fields[0]) is not None:
            return "Put the path first, and the label after it"
        return f"The label must be a class's number, such as 3, unlike {fields[1][:40]!r}"


def _whole_number(text: str) -> int | None:
    if plain := _LABEL.fullmatch(text):
        return int(plain[1])
    if _EXPONENT_FORM.fullmatch(text) and (value := Decimal(text)) == int(value):
        return int(value)  # As numpy.savetxt writes it.
    return None


def _fields(line: str, separator: str) -> list[str]:
    """Spreadsheets pad rows with empty fields, which are dropped. A malformed line has none."""
    try:
        (fields,) = csv.reader([line], delimiter=separator, skipinitialspace=True)
    except csv.Error:
        return []
    fields = [field.strip() for field in fields]
    while fields and not fields[-1]:
        fields.pop()
    return fields
