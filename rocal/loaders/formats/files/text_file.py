"""Reads local text files, such as lists of samples, in blocks of whole lines."""

import io
from collections.abc import Iterator

from rocal._shortage import reraise_unless_bad_sample
from rocal.errors import DataError, without_secrets
from rocal.runtime.reading import opened, reading

LONGEST_LINE = 2**14  # In characters. Linux opens no path of more than 4,096 bytes.

_BLOCK_BYTES = 2**16  # Few enough to stay in the processor's cache.


def read_blocks(path: str) -> Iterator[str]:
    """Runs of whole lines, whose ends have all become line feeds.

    The file is UTF-8, or UTF-16 with a byte order mark. Bytes that are not UTF-8 are kept, as
    `os.fsdecode` keeps them, since a file's name need not be UTF-8.
    """
    import webencodings  # type: ignore[import-untyped, unused-ignore]

    line_ends = io.IncrementalNewlineDecoder(None, translate=True)
    unfinished = ""
    try:
        for text in webencodings.iter_decode(_chunks(path), "utf-8", "surrogateescape")[0]:
            _check_line_lengths(path, joined := unfinished + line_ends.decode(text))
            end = joined.rfind("\n") + 1
            if end:
                yield joined[:end]
            unfinished = joined[end:]
    except (OSError, UnicodeError) as error:
        reraise_unless_bad_sample(error)
        raise DataError.in_file(path, str(getattr(error, "strerror", error))) from None
    if unfinished:
        yield unfinished


def _check_line_lengths(path: str, text: str) -> None:
    start = 0
    while len(text) - start > LONGEST_LINE:
        if (end := text.rfind("\n", start, start + LONGEST_LINE + 1)) < 0:
            line = without_secrets(text[start : start + LONGEST_LINE])
            raise DataError.about(
                path,
                f" has a line that is past the limit of {LONGEST_LINE} characters, which starts "
                f"with {line[:20]!r}. Is it the right file, and was it copied whole?",
            )
        start = end + 1


def _chunks(path: str) -> Iterator[bytes]:
    with opened(path) as file:  # Only once, as it may be a pipe.
        while True:
            with reading(path):
                chunk = file.read(_BLOCK_BYTES)
            if not chunk:
                return
            yield chunk


def lines_in(block: str) -> Iterator[str]:
    """A block's lines, without white space around them or the byte order marks of joined files."""
    return (line.removeprefix("\ufeff").strip() for line in io.StringIO(block))


def read_lines(path: str) -> Iterator[str]:
    for block in read_blocks(path):
        yield from lines_in(block)
