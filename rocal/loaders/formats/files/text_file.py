"""Reads text files. This is the one place where their bytes become text."""

import io
from collections.abc import Iterator

from rocal.errors import DataError
from rocal.runtime.reading import opened, reading

_BLOCK_BYTES = 2**16  # Few enough to stay in the processor's cache.


def read_blocks(path: str) -> Iterator[str]:
    """Runs of whole lines, whose ends have all become line feeds.

    The file is UTF-8, or UTF-16 with a byte order mark. Bytes that are not UTF-8 are kept, as
    `os.fsdecode` keeps them, since a file's name need not be UTF-8.
    """
    import webencodings  # type: ignore[import-untyped, unused-ignore]

    line_ends = io.IncrementalNewlineDecoder(None, translate=True)
    unfinished: list[str] = []
    try:
        for text in webencodings.iter_decode(_chunks(path), "utf-8", "surrogateescape")[0]:
            lines, end, rest = line_ends.decode(text).rpartition("\n")
            if end:
                yield "".join([*unfinished, lines, end])
                unfinished.clear()
            unfinished.append(rest)
    except (OSError, UnicodeError) as error:
        raise DataError.in_file(path, str(getattr(error, "strerror", error))) from None
    if last := "".join(unfinished):
        yield last


def _chunks(path: str) -> Iterator[bytes]:
    with opened(path) as file:  # Only once, as it may be a pipe.
        while True:
            with reading(path):
                chunk = file.read(_BLOCK_BYTES)
            if not chunk:
                return
            yield chunk


def lines_in(block: str) -> Iterator[str]:
    """Without the white space around them. Joined files have a byte order mark each."""
    return (line.removeprefix("\ufeff").strip() for line in io.StringIO(block))


def read_lines(path: str) -> Iterator[str]:
    for block in read_blocks(path):
        yield from lines_in(block)
