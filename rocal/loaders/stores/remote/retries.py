"""Retries a request that fails, with growing pauses, unless retrying cannot help."""

import asyncio
import os
import random
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from rocal.loaders.stores.remote.services import open_service
from rocal.loaders.stores.remote.services.service import Refused, Service, Unavailable
from rocal.loaders.stores.remote.settings import Settings
from rocal.loaders.stores.urls import scrubbed

T = TypeVar("T")

# Is given the service, and a function to call whenever some bytes have arrived and been kept.
Attempt = Callable[[Service, Callable[[], None]], Awaitable[T]]

_FIRST_PAUSE_SECONDS, _PAUSE_GROWTH, _LONGEST_PAUSE_SECONDS = 0.05, 3, 10
_LONGEST_WAIT_SECONDS = 600  # If a server asks for more patience, the user is told instead.
_PERMANENT_ERRORS = (Refused, PermissionError, TypeError, ValueError)
_SECRET_VARIABLES = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")


class GaveUp(Exception):
    """A request will not be tried again. `passing` says that the failure may be temporary."""

    def __init__(self, cause: str, *, passing: bool) -> None:
        super().__init__(cause)
        self.passing = passing


class Server:
    """All requests to one origin. When the server asks one of them to wait, they all do."""

    def __init__(self, origin: str, settings: Settings) -> None:
        self._origin, self._settings = origin, settings
        self._opened: tuple[Service, asyncio.Semaphore] | None = None
        self._paused_until = 0.0

    async def ask(self, attempt: Attempt[T], *, listing: bool = False) -> T:
        """Repeats an attempt until it works. Raises GaveUp, or FileNotFoundError.

        An attempt that brings some bytes resets the count of failures.
        """
        failures = 0

        def progressed() -> None:
            nonlocal failures
            failures = 0

        while True:
            try:
                return await self._try(attempt, listing, progressed)
            except (FileNotFoundError, MemoryError, GaveUp):
                raise
            except Exception as error:  # Each store's library has errors of its own.
                failures += 1
                permanent = isinstance(error, _PERMANENT_ERRORS)
                if permanent or failures > self._settings.retries:
                    raise GaveUp(self._cause(error, failures), passing=not permanent) from None
            growth = _PAUSE_GROWTH ** min(failures - 1, 10)
            pause = min(_FIRST_PAUSE_SECONDS * growth, _LONGEST_PAUSE_SECONDS)
            await asyncio.sleep(pause * random.uniform(0.5, 1))  # Ranks fall out of step.

    async def _try(self, attempt: Attempt[T], listing: bool, progressed: Callable[[], None]) -> T:
        if not self._opened:
            service = open_service(self._origin, self._settings.storage_options)
            self._opened = service, asyncio.Semaphore(service.requests_in_flight)
        service, slots = self._opened
        seconds = self._settings.timeout_seconds * (service.timeouts_for_a_page if listing else 1)

        def extend() -> None:
            progressed()
            if not timeout.expired():
                timeout.reschedule(asyncio.get_running_loop().time() + seconds)

        async with slots:
            await self._wait_out_pause()
            try:
                async with asyncio.timeout(seconds) as timeout:
                    return await attempt(service, extend)
            except TimeoutError:
                raise TimeoutError(f"it timed out after {seconds:g} s") from None
            except Unavailable as error:
                self._paused_until = max(self._paused_until, time.monotonic() + error.seconds)
                raise

    async def _wait_out_pause(self) -> None:
        while (seconds := self._paused_until - time.monotonic()) > 0:
            if seconds > _LONGEST_WAIT_SECONDS:
                raise GaveUp(f"the server takes no requests for {seconds:.0f} s", passing=True)
            await asyncio.sleep(seconds)

    def _cause(self, error: Exception, failures: int) -> str:
        secrets = [self._settings.storage_options, *map(os.environ.get, _SECRET_VARIABLES)]
        cause = scrubbed(str(error), secrets) or type(error).__name__
        return f"{cause} (tried {failures} times)" if failures > 1 else cause
