"""What the commands print, and how they end."""

import os
import signal
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from enum import IntEnum
from typing import Any, NamedTuple, TextIO

from rocal.errors import ArgumentError, printable, without_secrets
from rocal.runtime.bars import Bar, progress_bar

FILE: dict[str, Any] = {"metavar": "FILE", "type": os.path.expanduser}  # For add_argument.
_PATIENCE_SECONDS = 0.3  # Quicker work gets no bar.


class Status(IntEnum):
    """A command's exit status."""

    OK = 0
    DAMAGED = 1  # Or, for `rocal selftest`, the GPU gave a wrong result.
    FAILED = 2  # As argparse has it.
    INTERRUPTED = 128 + signal.SIGINT
    PIPE_CLOSED = 128 + signal.SIGPIPE


class Outcome(NamedTuple):
    """What a command has to say, in both forms, and how it ends."""

    report: dict[str, Any]  # For --json.
    lines: list[str]  # For people.
    status: Status = Status.OK


def write(lines: Iterable[str], stream: TextIO) -> None:
    """Prints each as one line of plain text, whatever characters the file names in it have."""
    encoding = stream.encoding or "utf-8"
    for line in lines:
        text = printable(without_secrets(line))
        print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream)
    stream.flush()


def complain(kind: str, message: object) -> None:
    """Prints an error or a warning on stderr."""
    first, *rest = f"rocal: {kind}: {message}".split("\n  ")  # Messages indent their later lines.
    write([first, *(f"  {line}" for line in rest)], sys.stderr)


def progress(action: str, total: float, unit: str, **options: Any) -> Bar:
    """A bar on stderr, if that is a terminal and the work lasts."""
    return progress_bar(action, total, unit, _PATIENCE_SECONDS, **options)


@contextmanager
def writing(path: str | None) -> Iterator[None]:
    """Turns a failure to write a file into an error that names it."""
    try:
        yield
    except OSError as error:
        if path is None or error.strerror is None:  # A timeout, say.
            raise
        raise ArgumentError(f"cannot write {path}: {error.strerror}") from None


def check_folder_of(path: str | None) -> None:
    """Refuses an output file whose folder is missing, before long work is done for nothing."""
    if path and not os.path.isdir(folder := os.path.dirname(path) or "."):
        raise ArgumentError(f"cannot write {path}: there is no folder {folder}")


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def in_bytes(count: float) -> str:
    for unit in ("bytes", "KB", "MB", "GB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:,.1f} TB"
