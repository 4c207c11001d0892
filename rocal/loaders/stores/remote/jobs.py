"""What a fetcher can be asked to do."""

import asyncio
import contextlib
import glob
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple, TypeVar

from rocal._dtypes import Array
from rocal.errors import DataError
from rocal.loaders.stores.file_set import MISSING, SCAN_THREADS, File, Scanned
from rocal.loaders.stores.remote.cache import BLOCK_BYTES
from rocal.loaders.stores.remote.client import Client, map_concurrently
from rocal.loaders.stores.remote.services.service import Page
from rocal.loaders.stores.remote.settings import objects_from_table
from rocal.loaders.stores.store import is_hidden
from rocal.loaders.stores.urls import is_web, parent, shown

T = TypeVar("T")

_LISTED_FROM = 32  # So many files in one folder are found sooner by listing it.
_JOINED_BYTES = 2 * BLOCK_BYTES  # A longer range is fetched by several requests at once.
_BLOCKS_AHEAD = 3  # That each scan fetches early.
_MAX_LEVELS = 64  # Of folders inside folders.


async def walk(client: Client, root: str, depth: int = _MAX_LEVELS) -> dict[str, Page]:
    """Lists the folders down to `depth` levels, apart from hidden ones. Returns them by their paths
    from the root."""
    tree: dict[str, Page] = {}
    level = [""]
    for _ in range(depth):
        if not level:
            break
        pages = await map_concurrently(
            client.listing, [f"{root}/{path}" if path else root for path in level]
        )
        tree |= zip(level, pages, strict=True)
        if any("" in page.folders for page in pages):
            raise DataError(f'cannot list {shown(root)}: a name in it has "//"')
        _refuse_loops(root, tree, level)
        level = [
            f"{path}/{name}" if path else name
            for path in level
            for name in tree[path].folders
            if not is_hidden(name)
        ]
    return tree


def _refuse_loops(root: str, tree: dict[str, Page], folders: list[str]) -> None:
    for folder in folders:
        above, real_path = folder, tree[folder].real_path
        while above and real_path:
            if tree[above := above.rpartition("/")[0]].real_path == real_path:
                raise DataError(f"{shown(root)}/{folder} is a link to a folder that contains it")


async def stat(client: Client, urls: list[str]) -> list[File]:
    """Describes each object. Where many are in one folder, that folder is listed instead."""
    folders = defaultdict(list)
    for url in dict.fromkeys(urls):
        if not is_web(url) and "?" not in url:  # A listing has no earlier versions.
            folders[parent(url)].append(url)
    found: dict[str, File] = {}

    async def look_in(folder: str) -> None:
        with contextlib.suppress(DataError):  # One may be allowed to read, and not to list.
            files = (await client.listing(folder)).files.values()
            found.update({url: File(url, MISSING) for url in folders[folder]})
            found.update({file.path: file for file in files})

    await map_concurrently(
        look_in, [folder for folder in folders if len(folders[folder]) >= _LISTED_FROM]
    )
    rest = await map_concurrently(
        client.stat, [url for url in dict.fromkeys(urls) if url not in found]
    )
    found |= {file.path: file for file in rest}
    return [found[url] for url in urls]


async def with_strong_versions(client: Client, table: Array) -> list[File]:
    return await map_concurrently(client.with_strong_version, objects_from_table(table))


async def match(client: Client, pattern: str) -> list[File]:
    """The files that a pattern with *, ? or [] stands for."""
    from fsspec.utils import glob_translate

    parts = pattern.split("/")
    fixed = next(number for number, part in enumerate(parts) if glob.escape(part) != part)
    root, rest = "/".join(parts[:fixed]), "/".join(parts[fixed:])
    tree = await walk(client, root, _MAX_LEVELS if "**" in rest else len(parts) - fixed)
    matches = re.compile(glob_translate(rest)).match
    return sorted(
        file
        for page in tree.values()
        for name, file in page.files.items()
        if name[0] != "." and matches(file.path[len(root) + 1 :])
    )


def _pieces(start: int, end: int) -> Iterator[tuple[int, int]]:
    """Cuts a range at the boundaries of the cache's blocks."""
    while start < end:
        stop = min(end, start - start % BLOCK_BYTES + BLOCK_BYTES)
        yield start, stop
        start = stop


class _CacheMiss(NamedTuple):
    """A range of an object that the cache lacks, and its place in the memory that it goes to."""

    stored: File
    start: int
    end: int
    place: int


async def fetch(client: Client, table: Array, ranges: Array, total: float, memory: int) -> None:
    """Writes each row's range (offset and size) to the file `memory`, one after another.

    If the cache can keep the data set's `total` bytes, whole blocks are worth fetching.
    """
    misses, place = list[_CacheMiss](), 0
    for stored, (offset, size) in zip(objects_from_table(table), ranges.tolist(), strict=True):
        # A range that will not be cached need not be cut into blocks, so one request can cover
        # several of them.
        by_blocks = size == stored.size or client.cache.can_keep(total)
        for start, end in _pieces(offset, offset + size):
            if (data := client.cached(stored, start, end)) is not None:
                _put(memory, data, place)
            elif not by_blocks and start > offset and _can_extend(misses, place):
                misses[-1] = misses[-1]._replace(end=end)
            else:
                misses.append(_CacheMiss(stored, start, end, place))
            place += end - start

    async def bring(piece: _CacheMiss) -> None:
        stored, start, end, place = piece
        widen, one_block = client.cache.can_keep(total), len([*_pieces(start, end)]) == 1
        if one_block and (widen or end - start == min(stored.size - start, BLOCK_BYTES)):
            _put(memory, await client.fetch(stored, start, end, widen=widen), place)
        else:
            await client.stream(
                stored, start, end, lambda data, at: _put(memory, data, place + at - start)
            )

    await map_concurrently(bring, misses)


def _can_extend(misses: list[_CacheMiss], place: int) -> bool:
    """Whether the last miss ends at this place in the memory, and is short enough to grow."""
    if not misses:
        return False
    size = misses[-1].end - misses[-1].start
    return misses[-1].place + size == place and size < _JOINED_BYTES


def _put(memory: int, data: bytes, place: int) -> None:
    if os.pwrite(memory, data, place) != len(data):
        raise MemoryError("no room for the batch")


async def scan(client: Client, scanner: Callable[[Scanned], T], files: list[File]) -> list[T]:
    """Calls `scanner` for each object, on threads."""
    loop, threads = asyncio.get_running_loop(), ThreadPoolExecutor(SCAN_THREADS)

    async def one(stored: File) -> T:
        scanned = Scanned(stored, client.key(stored), _Blocks(client, loop, stored).window)
        return await loop.run_in_executor(threads, scanner, scanned)

    return await map_concurrently(one, files, SCAN_THREADS)


class _Blocks:
    """Gives a scan's thread the blocks of an object, and fetches the next few meanwhile."""

    def __init__(self, client: Client, loop: asyncio.AbstractEventLoop, stored: File) -> None:
        self._client = client
        self._loop = loop
        self._stored = stored
        self._blocks: dict[int, Future[bytes]] = {}

    def window(self, offset: int, count: int) -> tuple[int, bytes]:
        """Bytes that include a range, and their offset."""
        first, last = offset // BLOCK_BYTES, (offset + count - 1) // BLOCK_BYTES
        if first == last:
            return first * BLOCK_BYTES, self._block(first)
        before = self._block(first)[offset % BLOCK_BYTES :]  # No view is longer than a block.
        return offset, before + self._block(last)[: count - len(before)]

    def _block(self, number: int) -> bytes:
        self._blocks = {n: block for n, block in self._blocks.items() if n >= number - 1}
        end = min((number + 1 + _BLOCKS_AHEAD) * BLOCK_BYTES, self._stored.size)
        for n, piece in enumerate(_pieces(number * BLOCK_BYTES, end), number):
            if n not in self._blocks:
                fetched = self._client.fetch(self._stored, *piece)
                self._blocks[n] = asyncio.run_coroutine_threadsafe(fetched, self._loop)
        return self._blocks[number].result()
