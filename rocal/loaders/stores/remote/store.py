"""The store of objects at URLs, from the pipeline's side. Fetcher processes do the talking."""

import os
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any, TypeVar

import numpy as np

from rocal._dtypes import Array
from rocal.backends.base import Backend
from rocal.backends.memory import Buffer
from rocal.backends.waiting import Work
from rocal.errors import DataError, RocalError
from rocal.graph.node import verifying
from rocal.graph.rows import Rows
from rocal.graph.table import BLOCKS_AT_ONCE
from rocal.loaders.stores.file_set import MISSING, Brought, File, FileSet, Scanned, fetchable
from rocal.loaders.stores.names import Names
from rocal.loaders.stores.remote.cache import KEPT_SHARE
from rocal.loaders.stores.remote.fetchers import Fetchers, Request
from rocal.loaders.stores.remote.read_ahead import Prefetched, Reach, ReadAhead
from rocal.loaders.stores.remote.services.service import Page
from rocal.loaders.stores.remote.settings import (
    DEFAULT_CACHE_GB,
    Settings,
    objects_from_table,
    objects_to_table,
)
from rocal.loaders.stores.store import Store
from rocal.loaders.stores.urls import is_url, is_web, join, shown, with_user_of
from rocal.runtime.bars import stopwatch
from rocal.runtime.processes import SharedMemory
from rocal.runtime.scheduler import Stalled, run_for, wait_for

T = TypeVar("T")

_LONG_JOBS = {"walk": "Listing", "stat": "Listing", "scan": "Indexing"}  # Progress bars' labels.
# A shuffled block of records is one request. Smaller ones would cost more CPU time, and larger ones
# more memory. Users' orders depend on these two.
_SHUFFLED_BYTES, _MAX_SHUFFLED_SAMPLES = 4 << 20, 64
# Holds the blocks that are being read at once, with room for samples that are larger than the mean.
_WINDOW = Reach(BLOCKS_AT_ONCE * _MAX_SHUFFLED_SAMPLES, BLOCKS_AT_ONCE * _SHUFFLED_BYTES * 9 // 8)
_REMEMBERED_BATCHES = 32  # More than are usually in flight.
_THREADS_FOR_A_FETCHER, _MAX_FETCHERS = 2, 8


class RemoteStore(Store):
    """Lists and describes objects at URLs.

    It runs one fetcher while a pipeline is built. The pipeline's back end then takes that over.
    """

    def __init__(self, storage_options: object) -> None:
        self.settings = Settings.from_environment(storage_options)
        self._node = verifying()
        self._node.closers.append(self.close)
        self._fetchers: Fetchers | None = None  # Set only while they are idle.
        self._in_use = weakref.WeakSet[Fetchers]()  # By `run`, on any thread.
        self._entered = ""  # The folder that is being listed, with any user name and password.
        self._pages: dict[str, Page] = {}  # The folders that were listed, as they are shown.
        self._whole_tree = ""  # One that was listed with all that is under it.

    def enter_folder(self, path: str, *, deep: bool = False) -> str:
        self._entered = path.rstrip("/")
        root = shown(self._entered)
        if deep:  # Many folders at a time.
            for inner, page in self.run("walk", self._entered).items():
                self._pages[f"{root}/{inner}" if inner else root] = page
            self._whole_tree = root
        return root

    def list_folder(self, folder: str) -> tuple[list[str], list[str]]:
        if folder not in self._pages:
            if self._whole_tree and folder.startswith(f"{self._whole_tree}/"):
                raise DataError(f"cannot list {folder}: it lies too deep")
            self._pages[folder] = self.run("walk", with_user_of(self._entered, folder), 1)[""]
        return self._pages[folder].folders, list(self._pages[folder].files)

    def is_folder(self, path: str) -> bool:
        return not is_web(path) and super().is_folder(path)

    def stat(self, path: str) -> File:
        return self.stat_all([path])[0]

    def stat_all(self, paths: Sequence[str]) -> list[File]:
        """Files in a folder that was listed need no request."""
        places = [path.rpartition("/") for path in paths]
        if all(
            folder in self._pages and name in self._pages[folder].files
            for folder, _, name in places
        ):
            return [self._pages[folder].files[name] for folder, _, name in places]
        return self.run("stat", list(paths))

    def match(self, pattern: str) -> list[File]:
        if is_web(pattern):  # Its "?" starts a query.
            raise DataError(f"there is no file {shown(pattern)}")
        return self.run("match", pattern.rstrip("/"))

    def read(self, file: File, offset: int, size: int) -> bytes:
        return self.open([file]).read_now(np.array([[0, offset, size]]))[0]

    def open(self, files: list[File]) -> "RemoteFiles":
        return RemoteFiles(self, files)

    def open_named(self, root: str, names: Names) -> FileSet:
        if self._whole_tree:
            return self.open(self.stat_all([f"{self._whole_tree}/{name}" for name in names]))
        if odd := next((name for name in names if os.path.isabs(name) or is_url(name)), None):
            raise DataError(f"listed paths must start at {shown(root)}, unlike {shown(odd)}")
        return self.open(self.stat_all([join(root, name) for name in names]))

    def close(self) -> None:
        for fetchers in [self.hand_over(), *self._in_use]:
            fetchers.close()

    def hand_over(self) -> Fetchers:
        """Gives away the idle fetchers. If this process has none, it makes new ones."""
        fetchers, self._fetchers = self._fetchers, None
        return fetchers if fetchers and fetchers.owner == os.getpid() else Fetchers(self.settings)

    def run(self, job: str, *arguments: object, memory: Buffer | None = None) -> Any:
        """Has a fetcher do one of the functions in jobs.py, and waits for its result."""
        self._in_use.add(fetchers := self.hand_over())
        try:
            request = fetchers.submit(job, *arguments, memory=memory)
            if job in _LONG_JOBS:
                run_for(self._node, stopwatch(_LONG_JOBS[job], request))
            else:
                wait_for(self._node, request)
            result = request.result()
        except BaseException as error:
            closed = not fetchers.close.alive  # By another thread, which closed its sockets.
            fetchers.close()
            if closed and isinstance(error, OSError | ValueError):
                raise RocalError("the pipeline is closed") from error
            raise
        self._fetchers = fetchers
        self._in_use.discard(fetchers)
        return result


class _Fetching:
    """One back end's fetchers, their memory, and what they were asked for ahead of its batch."""

    def __init__(self, fetchers: Fetchers, threads: int) -> None:
        fetchers.most = min(max(threads // _THREADS_FOR_A_FETCHER, 1), _MAX_FETCHERS)
        self.fetchers = fetchers
        self.memory = SharedMemory()
        self.ahead: ReadAhead | None = None
        self.served = deque[int](maxlen=_REMEMBERED_BATCHES)  # Hashes of the latest batches.

    def close(self) -> None:
        self.fetchers.close()
        self.ahead = None
        self.memory.close()


class RemoteFiles(FileSet):
    """Objects whose batches are fetched into shared memory, some way ahead of their use."""

    def __init__(self, store: RemoteStore, files: list[File]) -> None:
        super().__init__((), store.read)
        self._store = store
        self._table = objects_to_table(files)
        self.sizes = self._table["size"]
        self._total = int(self.sizes.sum())

    def file(self, number: int) -> File:
        return objects_from_table(self._table[number : number + 1])[0]

    def read_now(self, ranges: Array) -> list[bytes]:
        pool, ends = SharedMemory(), np.cumsum(ranges[:, 2]).tolist()
        try:
            memory = pool.take(max([1, *ends]))
            table = self._table[ranges[:, 0]]
            self._store.run("fetch", table, ranges[:, 1:], np.inf, memory=memory)
            return [part.tobytes() for part in np.split(memory.array(), ends)[:-1]]
        finally:
            pool.close()

    def scan(self, scanner: Callable[[Scanned], T]) -> list[T]:
        if missing := objects_from_table(self._table[self.sizes == MISSING]):
            raise DataError.in_file(shown(missing[0].path), "No such file or directory")
        files = self._store.run("with_strong_versions", self._table)
        self._table = objects_to_table(files)
        return self._store.run("scan", scanner, files)

    def shuffle_block_size(self, sample_bytes: float, sharded: bool) -> int:
        # Ranks must agree on who gets a sample, and each may have a cache of another size.
        if self._fits(DEFAULT_CACHE_GB * 1e9 if sharded else self._store.settings.cache_bytes):
            return 1
        return min(max(int(_SHUFFLED_BYTES // max(sample_bytes, 1)), 1), _MAX_SHUFFLED_SAMPLES)

    def _fits(self, cache_bytes: float) -> bool:
        return self._total <= cache_bytes * KEPT_SHARE

    def bring(
        self,
        backend: Backend,
        rows: Rows,
        ranges: Array,
        *,
        coming: Iterable[Array] | None = None,
        sparingly: bool = False,
    ) -> Work[Brought]:
        threads = backend.thread_count
        fetching = backend.service(self, lambda: _Fetching(self._store.hand_over(), threads))
        backend.counters["fetched_bytes"] += int(ranges[:, 2].sum())
        try:
            if coming and (
                prefetched := self._read_ahead(fetching, ranges, map(fetchable, coming))
            ):
                requests: list[Request] = list(dict.fromkeys(prefetched.requests))
                while unanswered := [request for request in requests if not request.answered]:
                    yield unanswered[0]  # Meanwhile another batch may renew one that was answered.
                if not any(request.failed for request in requests):
                    return Brought(prefetched.addresses, [each.memory for each in requests], {})
                # The failure may be over by now, or be that of another batch's sample.
                for request in requests:
                    request.renew()
            yield (request := self._submit(fetching, ranges, sparingly))
        except Stalled:
            fetching.fetchers.replace_silent()
            raise
        try:
            request.result()
        except DataError as error:  # No fault of a sample's, so it must not get one skipped.
            raise error.said_by(rows.node) from None
        return Brought(request.addresses(ranges[:, 2]), [request.memory], {})

    def _read_ahead(
        self, fetching: _Fetching, ranges: Array, coming: Iterator[Array]
    ) -> Prefetched | None:
        """None for a batch that is better fetched by itself, such as one that is made again."""
        ahead, fetching.ahead = fetching.ahead, None  # An interrupt would leave it half changed.
        prefetched, key = ahead.take(ranges) if ahead else None, hash(ranges.tobytes())
        repeated = ahead and key in fetching.served
        if not (prefetched or repeated) and (following := next(coming, None)) is not None:
            if ahead:
                ahead.cancel()
            window = Reach() if self._fits(self._store.settings.cache_bytes) else _WINDOW
            batches, submit = chain([ranges, following], coming), partial(self._submit, fetching)
            ahead = ReadAhead(batches, max(len(ranges), len(following)), window, submit)
            prefetched = ahead.take(ranges)
            fetching.served.clear()
        if prefetched:
            fetching.served.append(key)
        fetching.ahead = ahead
        return prefetched

    def _submit(self, fetching: _Fetching, ranges: Array, sparingly: bool = False) -> Request:
        memory = fetching.memory.take(max(int(ranges[:, 2].sum()), 1))
        arguments = self._table[ranges[:, 0]], ranges[:, 1:], np.inf if sparingly else self._total
        return fetching.fetchers.submit("fetch", *arguments, memory=memory)
