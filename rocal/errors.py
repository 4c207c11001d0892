"""The errors that rocal raises. Their messages are safe to log, whatever names they hold."""

import re
from collections.abc import Mapping
from typing import Self

__all__ = [
    "ArgumentError",
    "DataError",
    "DeviceError",
    "GraphError",
    "ReadTimeoutError",
    "RocalError",
]


# What comes before a URL's host. A password may hold "/", as AWS's keys do, but is no port.
USER_PATTERN = r"(?:[^/\s:@\[]*:(?!\d+/|//)[^\s@]*@(?:[^/?#\s]*@)?|[^/?#\s]*@)"
_START = r"[a-z][a-z0-9+]{1,20}://?"  # pathlib makes one slash of the two.
_URL = re.compile(
    rf"(?P<start>{_START}){USER_PATTERN}?"
    rf"(?P<place>(?:(?!{_START})[^\s?])*)"
    r"""(?P<query>\?(?:\S*[^\s"':,.)\]])?)?""",  # Without the punctuation that follows it.
    re.IGNORECASE,
)


def without_secrets(text: str) -> str:
    """Removes the user name, the password and the query from each URL in a text."""

    def cleaned(url: re.Match[str]) -> str:
        query = url["query"] or ""
        # In other URLs than the web's, "?" may be a letter of a name or a pattern.
        secret = "=" in query or url["start"].lower().startswith("http")
        return url["start"] + url["place"] + ("" if secret else query)

    return _URL.sub(cleaned, text) if ":/" in text else text


def printable(text: str) -> str:
    """One line of plain text. A file's name may hold line breaks, escapes and stray bytes."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else _escaped(each) for each in text)


def _escaped(character: str) -> str:
    if "\udc80" <= character <= "\udcff":  # A byte that is not UTF-8.
        return f"\\x{ord(character) & 0xFF:x}"
    return ascii(character)[1:-1]


class RocalError(Exception):
    """The base of every error below. `problem` is its message, less the node that it names."""

    passing = False  # Whether the machine or a store is at fault, and may yet recover.
    _names_node = False  # Whether the message starts with a node.

    def __init__(self, message: str = "") -> None:
        self.problem = self._escape(without_secrets(message))
        super().__init__(self.problem)

    def _escape(self, message: str) -> str:
        return printable(message)

    def at(self, node: object) -> Self:
        """Puts the node that the problem is in at the start of the message."""
        self.args, self._names_node = (f"{printable(str(node))}: {self}",), True
        return self


class GraphError(RocalError):
    """The graph is wrong. The message names the node and the line that declared it."""


class DataError(RocalError):
    """A sample or a data set cannot be read. The message names the file, the node and the cause."""

    path = cause = ""  # Set if one file is at fault. They are not escaped.
    bad_inputs: Mapping[int, str] = {}  # From a `rocal.transform`: each one's position and cause.

    @classmethod
    def in_file(cls, path: object, cause: str, node: object = None) -> Self:
        """The error "cannot read PATH: CAUSE", as `node` says it if one is given."""
        error = cls(f"cannot read {path}: {cause}")
        error.path, error.cause = without_secrets(str(path)), without_secrets(cause)
        return error.said_by(node) if node else error

    @classmethod
    def about(cls, path: object, rest: str) -> Self:
        """An error whose message is a path and then the rest, such as ", line 3: it is empty"."""
        error = cls(f"{path}{rest}")
        error.path, error.cause = without_secrets(str(path)), without_secrets(rest.lstrip(":, "))
        return error

    def said_by(self, node: object) -> Self:
        """As `at`, for a message that starts with a verb, such as "cannot read"."""
        self.args, self._names_node = (f"{printable(str(node))} {self}",), True
        return self


class ReadTimeoutError(RocalError, TimeoutError):
    """Storage has stopped answering. No sample is skipped: the batch can be asked for again."""

    passing = True


class DeviceError(RocalError):
    """The GPU is missing, out of memory or failing."""

    passing = True

    def _escape(self, message: str) -> str:
        """It may quote a compiler's log, whose lines are kept."""
        return "\n".join(map(printable, message.split("\n")))


class ArgumentError(RocalError, ValueError):
    """A call was given a value that it cannot use. An op's arguments raise GraphError instead."""

    def __init__(self, message: str = "", argument: str = "") -> None:
        super().__init__(message)
        self.argument = argument  # Its name, if that is known.
