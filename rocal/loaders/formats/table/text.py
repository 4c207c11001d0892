"""Reads a table's text in blocks of whole lines."""

import io
from collections.abc import Iterator
from functools import partial
from typing import BinaryIO

import webencodings  # type: ignore[import-untyped, unused-ignore]

from rocal.errors import DataError

LONGEST_LINE = 2**26  # In characters.

_BLOCK_BYTES = 2**22


def text_blocks(file: BinaryIO, path: str, encoding: str) -> Iterator[str]:
    """Yields blocks of whole lines, each ending in a line feed.

    A byte order mark overrules `encoding`.
    """
    line_ends, unfinished, lines = io.IncrementalNewlineDecoder(None, translate=True), "", 0
    chunks = iter(partial(file.read, _BLOCK_BYTES), b"")
    try:
        for text in webencodings.iter_decode(chunks, encoding, "strict")[0]:
            whole, end, unfinished = (unfinished + line_ends.decode(text)).rpartition("\n")
            if "\0" in text:
                raise DataError.about(path, " has NUL characters, unlike text: save it as UTF-8")
            if len(unfinished) > LONGEST_LINE:
                raise DataError.about(
                    path, f" has a line past the limit of {LONGEST_LINE} characters"
                )
            if end:
                lines += whole.count("\n") + 1
                yield (whole + end).replace("\n\ufeff", "\n")  # Joined files have a mark each.
    except UnicodeDecodeError as error:
        line = lines + error.object.count(b"\n", 0, error.start) + 1
        raise DataError.about(
            path,
            f", line {line}: it is not {error.encoding.upper()} text. Save it as UTF-8, or name "
            'its encoding, as in encoding="windows-1252"',
        ) from None
    if unfinished:
        yield unfinished + "\n"
