"""The store of objects at URLs, from the pipeline's side. Fetcher processes do the talking."""

import os
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import Any, TypeVar

import numpy as np

from rocal._dtypes import Array
from rocal.backends.base import Backend
from rocal.backends.memory import Buffer
from rocal.backends.waiting import Work
from rocal.errors import DataError
from rocal.graph.node import verifying
from rocal.graph.rows import Rows
from rocal.loaders.stores.file_set import File, FileSet, Scanned, fetchable
from rocal.loaders.stores.names import Names
from rocal.loaders.stores.remote.fetchers import Fetchers, Request
from rocal.loaders.stores.remote.services import Page
from rocal.loaders.stores.remote.settings import Settings, table_of
from rocal.loaders.stores.store import Store
from rocal.loaders.stores.urls import is_url, is_web, join, shown, with_user_of
from rocal.runtime.processes import SharedMemory
from rocal.runtime.scheduler import wait_for

T = TypeVar("T")

# Past the batches in flight. Enough to outlast a request that is tried a few times.
_SAMPLES_AHEAD, _MOST_BATCHES_AHEAD, _MOST_BYTES_AHEAD = 1024, 16, 256 << 20
_THREADS_FOR_A_FETCHER, _MOST_FETCHERS = 2, 8


class RemoteStore(Store):
    """Has one fetcher while a pipeline is built. The pipeline's back end then takes that over."""

    def __init__(self, storage_options: object) -> None:
        self._settings = Settings.from_environment(storage_options)
        self._node = verifying()
        self._fetchers: Fetchers | None = None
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
        self.hand_over().close()

    def hand_over(self) -> Fetchers:
        fetchers, self._fetchers = self._fetchers, None
        return fetchers if fetchers and fetchers.owner == os.getpid() else Fetchers(self._settings)

    def run(self, job: str, *arguments: object, memory: Buffer | None = None) -> Any:
        """Has a fetcher do one of the functions in jobs.py, and waits for its result."""
        fetchers = self.hand_over()
        try:
            request = fetchers.submit(job, *arguments, memory=memory)
            wait_for(self._node, request)
            result = request.result()
        except BaseException:
            fetchers.close()
            raise
        self._fetchers = fetchers
        return result


class _Fetching:
    """One back end's fetchers, their memory, and what they were asked for ahead of its batch."""

    def __init__(self, fetchers: Fetchers, threads: int) -> None:
        fetchers.most = min(max(threads // _THREADS_FOR_A_FETCHER, 1), _MOST_FETCHERS)
        self.fetchers = fetchers
        self.memory = SharedMemory()
        self.ahead: dict[bytes, Request] = {}  # By their ranges.

    def close(self) -> None:
        self.fetchers.close()
        self.ahead.clear()
        self.memory.close()


class RemoteFiles(FileSet):
    """Objects whose batches are fetched into shared memory, some way ahead of their use."""

    def __init__(self, store: RemoteStore, files: list[File]) -> None:
        super().__init__((), store.read)
        self._store = store
        self._table = table_of(files)
        self.sizes = self._table["size"]
        self._total = int(self.sizes.sum())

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
        files = self._store.run("with_firm_versions", self._table)
        self._table = table_of(files)
        return self._store.run("scan", scanner, files)

    def _bring(
        self, backend: Backend, rows: Rows, ranges: Array, coming: Iterable[Array] | None
    ) -> Work[tuple[Buffer, dict[int, str]]]:
        threads = backend.thread_count
        fetching = backend.service(self, lambda: _Fetching(self._store.hand_over(), threads))
        backend.counters["fetched_bytes"] += int(ranges[:, 2].sum())
        request = fetching.ahead.pop(ranges.tobytes(), None) or self._submit(fetching, ranges)
        if coming:
            count = min(-(-_SAMPLES_AHEAD // len(rows.samples)), _MOST_BATCHES_AHEAD)
            self._look_ahead(fetching, map(fetchable, islice(coming, count)))
        yield request
        try:
            request.result()
        except DataError as error:  # No fault of a sample's, so it must not get one skipped.
            raise error.said_by(rows.node) from None
        assert request.memory
        return request.memory, {}

    def _submit(self, fetching: _Fetching, ranges: Array) -> Request:
        memory = fetching.memory.take(max(int(ranges[:, 2].sum()), 1))
        arguments = self._table[ranges[:, 0]], ranges[:, 1:], self._total
        return fetching.fetchers.submit("fetch", *arguments, memory=memory)

    def _look_ahead(self, fetching: _Fetching, coming: Iterable[Array]) -> None:
        before, fetching.ahead, room = fetching.ahead, {}, _MOST_BYTES_AHEAD
        for ranges in coming:
            if (room := room - ranges[:, 2].sum()) < 0:
                break
            if (key := ranges.tobytes()) not in fetching.ahead:
                fetching.ahead[key] = before.get(key) or self._submit(fetching, ranges)
