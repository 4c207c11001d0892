"""Files of records at URLs."""

import glob
import os
from collections.abc import Callable, Generator
from functools import partial
from typing import Any

from rocal import _native
from rocal._dtypes import Array
from rocal.backends.base import Backend
from rocal.backends.waiting import Waitable
from rocal.errors import ArgumentError, DataError
from rocal.graph.rows import Rows
from rocal.loaders.formats.records.index import Format, RecordIndex
from rocal.loaders.formats.records.layout import OnProblem, refuse
from rocal.loaders.formats.records.listing import check_matches, expand_braces, shards_in
from rocal.loaders.stores.remote.folders import RemoteFolders
from rocal.loaders.stores.remote.remote import Remote, RemoteSamples
from rocal.loaders.stores.remote.settings import MISSING, Object, table_of
from rocal.loaders.stores.urls import is_url, is_web, parent, shown


class RemoteShards:
    """See Shards in records/shards.py."""

    def __init__(
        self, format: Format, given: list[str], remote: Remote, on_problem: OnProblem = refuse
    ) -> None:
        if not all(map(is_url, given)):
            raise ArgumentError("path must be all URLs or all local, not some of each")
        self._format, self._on_problem = format, on_problem
        self._remote = remote
        named = self._remote.run("stat", [url for each in given for url in expand_braces(each)])
        self._files = [file for each in named for file in self._files_of(each)]
        self.paths = [shown(file.url) for file in self._files]
        common = os.path.commonpath([parent(path) for path in self.paths]).replace(":/", "://", 1)
        self.root = shown(given[0]) if len(given) == 1 else common

    def _files_of(self, named: Object) -> list[Object]:
        url = named.url.rstrip("/")
        if named.size != MISSING:
            return [named]
        if is_web(url):
            raise DataError(f"there is no file {shown(url)}")
        if glob.escape(url) != url:
            if files := self._remote.run("match", url):
                check_matches(shown(url), [shown(file.url) for file in files], self._on_problem)
                return files
            raise DataError(f"no file matches {shown(url)}")
        folders = RemoteFolders(self._remote, url)
        if not any(folders.entries(folders.root, lambda name: True)):
            raise DataError(f"there is no file or folder {shown(url)}")
        chosen = shards_in(folders.root, folders.entries, self._format.in_folder, self._on_problem)
        return list(map(folders.file, chosen))

    def scan(self) -> list[RecordIndex]:
        self._files = self._remote.run("with_firm_versions", self._files)
        return self._remote.run("index", self._format.name, self._files)

    def open(self, ranges: Array) -> _native.RecordReader:
        self._samples = RemoteSamples(self._remote, table_of(self._files), ranges)
        self._reader = _native.RecordReader(self._format.native, ranges)
        return self._reader

    def prepare(
        self, backend: Backend, rows: Rows, kept: dict[Any, Any]
    ) -> Generator[Waitable, None, Callable[..., _native.Job]]:
        fetched = yield from self._samples.fetch(backend, rows, kept)
        return partial(self._reader.copy, fetched.spans, fetched)

    def confirm(self, samples: Array) -> None:
        """Nothing is left to do: a fetcher refuses an object of another version."""

    def records(self, indices: list[int]) -> list[bytes]:
        return self._samples.read_now(indices)
