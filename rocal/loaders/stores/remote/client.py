"""A fetcher's requests: with retries, timeouts and the cache. Each failure is a DataError."""

import asyncio
import contextlib
import hashlib
import os
import re
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import Any, TypeVar

from rocal.errors import DataError
from rocal.loaders.stores.file_set import MISSING, File, cache_key
from rocal.loaders.stores.remote.cache import BLOCK_BYTES, BlockCache
from rocal.loaders.stores.remote.retries import Attempt, GaveUp, Server
from rocal.loaders.stores.remote.services.service import ADDRESS_MARK, Page, Refused, Service
from rocal.loaders.stores.remote.settings import REQUESTS_IN_FLIGHT, Settings
from rocal.loaders.stores.urls import identity, is_web, origin_of, shown

T = TypeVar("T")
R = TypeVar("R")

_SAMPLED_BYTES = 16 << 10


async def map_concurrently(
    work: Callable[[T], Coroutine[Any, Any, R]], items: Iterable[T], limit: int = REQUESTS_IN_FLIGHT
) -> list[R]:
    """Awaits `work` for each item, up to `limit` at a time. The first failure cancels the rest."""
    queue, results = list(enumerate(items))[::-1], {}

    async def worker() -> None:
        while queue:
            number, item = queue.pop()
            results[number] = await work(item)

    tasks = [asyncio.create_task(worker()) for _ in range(min(limit, len(queue)))]
    try:
        await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
    return [results[number] for number in range(len(results))]


class Client:
    """Looks up, lists and reads objects, through the service that each URL names."""

    def __init__(self, settings: Settings) -> None:
        self.cache = BlockCache(settings.cache_folder, settings.cache_bytes)
        self.key = lru_cache(maxsize=4096)(self._key)
        self._settings = settings
        self._servers: dict[str, Server] = {}
        self._writer = ThreadPoolExecutor(1)
        self._arriving: dict[tuple[File, int], asyncio.Task[bytes]] = {}

    async def stat(self, url: str) -> File:
        try:
            return await self._ask(url, lambda service, _: service.stat(url))
        except FileNotFoundError:
            return File(url, MISSING)

    async def with_strong_version(self, stored: File) -> File:
        """Adds a hash of the object's first and last bytes to a weak version.

        A version is weak if it is only a size and a time. That is true of Last-Modified, and of the
        ETags of nginx and Apache, such as "5f3e-2800".
        """
        words = re.split(r'[-" ]', stored.version)
        if not (is_web(stored.path) and stored.size and {"GMT", f"{stored.size:x}"} & set(words)):
            return stored
        count, digest = min(stored.size, _SAMPLED_BYTES), hashlib.sha256()
        for start in (0, stored.size - count):
            digest.update(await self._read(stored, start, start + count))
        return stored._replace(version=f"{stored.version}\n{digest.hexdigest()[:16]}")

    async def listing(self, folder: str) -> Page:
        """All of a folder. One that is missing is empty."""
        whole, token = Page([], {}), None

        def ask(service: Service, _: object) -> Awaitable[Page]:
            return service.page(folder, token)

        while True:
            try:
                folders, files, token, real_path = await self._ask(folder, ask, listing=True)
            except FileNotFoundError:
                if token:
                    raise DataError(f"cannot list {shown(folder)}: it has been removed") from None
                return whole
            whole.folders.extend(folders)
            whole.files.update(files)
            if not token:
                return whole._replace(real_path=real_path)

    def cached(self, stored: File, start: int, end: int) -> bytes | None:
        """A range's bytes if the cache has them, or else None. The range must lie in one block."""
        block, offset = divmod(start, BLOCK_BYTES)
        size = min(BLOCK_BYTES, stored.size - block * BLOCK_BYTES)
        return self.cache.read(f"{self.key(stored)}-{block}", size, offset, end - start)

    async def fetch(self, stored: File, start: int, end: int, *, widen: bool = False) -> bytes:
        """A range's bytes, from the cache or the server. The range must lie in one block.

        Only whole blocks are cached. With `widen`, the range's whole block is fetched.
        """
        if (data := self.cached(stored, start, end)) is not None:
            return data
        block, offset = divmod(start, BLOCK_BYTES)
        whole = offset == 0 and end == min(start + BLOCK_BYTES, stored.size)
        if not stored.version or not (whole or widen):
            return await self._read(stored, start, end)
        if (stored, block) not in self._arriving:
            self._arriving[stored, block] = asyncio.create_task(self._keep(stored, block))
        data = await asyncio.shield(self._arriving[stored, block])
        return data[offset : offset + end - start]

    async def _keep(self, stored: File, block: int) -> bytes:
        """Downloads a block and writes it to the cache."""
        start, name = block * BLOCK_BYTES, f"{self.key(stored)}-{block}"
        try:
            data = await self._read(stored, start, min(start + BLOCK_BYTES, stored.size))
            written = asyncio.wrap_future(self._writer.submit(self.cache.write, name, data))
            await asyncio.wait([written], timeout=self._settings.timeout_seconds)
            written.cancel()  # If it is still in line behind one that is stuck.
            return data
        finally:
            del self._arriving[stored, block]

    async def _read(self, stored: File, start: int, end: int) -> bytes:
        parts: list[bytes] = []
        await self.stream(stored, start, end, lambda data, _: parts.append(data))
        return b"".join(parts)

    async def stream(
        self, stored: File, start: int, end: int, keep: Callable[[bytes, int], None]
    ) -> None:
        """Passes a range to `keep(data, offset)` bit by bit. A retry asks only for the rest."""

        async def read(service: Service, progressed: Callable[[], None]) -> None:
            nonlocal start
            if start < end:
                async with contextlib.aclosing(service.read(stored, start, end)) as parts:
                    async for data in parts:
                        if len(data) > end - start:
                            raise Refused("the server does not serve byte ranges")
                        keep(data, start)
                        start += len(data)
                        progressed()
            if start < end:
                raise ConnectionError(f"the last {end - start} bytes did not come")

        try:
            await self._ask(stored.path, read)
        except FileNotFoundError:
            raise DataError.in_file(
                shown(stored.path), "it has been removed since the pipeline was built"
            ) from None

    def _key(self, stored: File) -> str:
        options = self._settings.storage_options
        endpoint = (
            options.get("endpoint_url")
            or (options.get("client_kwargs") or {}).get("endpoint_url")
            or os.environ.get("AWS_ENDPOINT_URL", "")
        )
        version = stored.version.partition(ADDRESS_MARK)[0]
        return cache_key(endpoint, identity(stored.path), stored.size, version)

    async def _ask(self, url: str, attempt: Attempt[T], *, listing: bool = False) -> T:
        if (origin := origin_of(url)) not in self._servers:
            self._servers[origin] = Server(origin, self._settings)
        try:
            return await self._servers[origin].ask(attempt, listing=listing)
        except GaveUp as failure:
            if listing:
                error = DataError(f"cannot list {shown(url)}: {failure}")
            else:
                error = DataError.in_file(shown(url), str(failure))
            error.passing = failure.passing
            raise error from None
