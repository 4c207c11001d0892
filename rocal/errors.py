"""The errors that rocal raises. Their messages never hold the secrets of a URL."""

import re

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


class RocalError(Exception):
    """The base of every error below."""

    def __init__(self, *arguments: object) -> None:
        super().__init__(
            *(without_secrets(each) if isinstance(each, str) else each for each in arguments)
        )


class GraphError(RocalError):
    """The graph is wrong. The message names the node and the line that declared it."""


class DataError(RocalError):
    """A sample or a data set cannot be read. The message names the file, the node and the cause."""


class ReadTimeoutError(RocalError, TimeoutError):
    """Storage has stopped answering. No sample is skipped: the batch can be asked for again."""


class DeviceError(RocalError):
    """The GPU is missing, out of memory or failing."""


class ArgumentError(RocalError, ValueError):
    """A call was given a value that it cannot use. An op's arguments raise GraphError instead."""
