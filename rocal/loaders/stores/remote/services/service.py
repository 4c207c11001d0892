"""The interface of a service that holds objects, such as S3, and the ways its requests fail."""

import re
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Mapping
from email.utils import mktime_tz, parsedate_tz
from typing import NamedTuple

from rocal.loaders.stores.file_set import File
from rocal.loaders.stores.remote.settings import REQUESTS_IN_FLIGHT

# A version may end with this mark and a note of where to download it, which is no part of its key.
ADDRESS_MARK = "\t"
READ_BYTES = 1 << 20  # The most that is taken from a reply at a time.

_RATE_LIMIT = re.compile(r";\s*r=0\s*;\s*t=(\d+)")  # None remain, for so many seconds.


class Refused(Exception):
    """Asking again would not help."""


class Changed(Refused):
    """The object is no longer the version that was asked for."""

    def __init__(self) -> None:
        super().__init__("it has changed since the pipeline was built")


class Unavailable(ConnectionError):
    """The server cannot answer now, and is not to be asked again for `seconds`."""

    def __init__(self, message: str, seconds: float) -> None:
        super().__init__(message)
        self.seconds = seconds


class Page(NamedTuple):
    """Part of a folder. `token` asks for the next, if there is one."""

    folders: list[str]
    files: dict[str, File]
    token: str | None = None
    real_path: str = ""  # Where the folder is, in a store whose links may lead to it.


class Service(ABC):
    """Makes single requests to one server. retries.py repeats those that fail."""

    requests_in_flight = REQUESTS_IN_FLIGHT
    timeouts_for_a_page = 1

    @abstractmethod
    async def stat(self, url: str) -> File:
        """Raises FileNotFoundError unless it is a file."""

    @abstractmethod
    async def page(self, folder: str, token: str | None) -> Page: ...

    @abstractmethod
    def read(self, stored: File, start: int, end: int) -> AsyncGenerator[bytes, None]:
        """Yields a range's bytes as they arrive, and only if they are of this version."""


def check_status(status: int, headers: Mapping[str, str]) -> None:
    """Raises the error that an HTTP status stands for, unless it is a success."""
    if status < 300:
        return
    if status in (404, 410):
        raise FileNotFoundError
    if status in (412, 416):
        raise Changed
    message = f"the server answered with status {status}"
    if status >= 500 or status in (408, 429):
        raise Unavailable(message, _seconds_to_wait({k.lower(): v for k, v in headers.items()}))
    raise Refused(message)


def _seconds_to_wait(headers: Mapping[str, str]) -> float:
    """Retry-After holds seconds or a date. The Hugging Face Hub sends RateLimit instead."""
    after = headers.get("retry-after", "").strip()
    if after.isdecimal():
        return float(after)
    if date := parsedate_tz(after):
        now = parsedate_tz(headers.get("date", ""))  # The server's clock may not agree with ours.
        return mktime_tz(date) - (mktime_tz(now) if now else time.time())
    limit = _RATE_LIMIT.search(headers.get("ratelimit", ""))
    return float(limit[1]) if limit else 0
