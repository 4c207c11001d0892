"""The file reader's data set, where its folder or its list file is at a URL."""

import os
import tempfile
from collections.abc import Callable, Generator
from typing import Any

import numpy as np

from rocal import _native, limits
from rocal._dtypes import Array
from rocal.backends.base import Backend
from rocal.backends.tasks import Files
from rocal.backends.waiting import Waitable
from rocal.errors import DataError
from rocal.graph.rows import Rows
from rocal.loaders.formats.files.list_file import read_list
from rocal.loaders.formats.files.listing import PackedListing, Wanted
from rocal.loaders.formats.files.table import FileSource
from rocal.loaders.stores.remote.folders import RemoteFolders
from rocal.loaders.stores.remote.remote import Remote, RemoteSamples
from rocal.loaders.stores.remote.settings import MISSING, Object, table_of
from rocal.loaders.stores.urls import is_url, join, shown


class RemoteFiles:
    """Stands in for `entries_of`, `read_list` and `FileSource`."""

    def __init__(self, storage_options: object) -> None:
        self._remote = Remote(storage_options)
        self._root = ""
        self._folders: RemoteFolders | None = None

    def folders(self, root: str) -> RemoteFolders:
        self._root, self._folders = root, RemoteFolders(self._remote, root)
        self._folders.fetch_tree()
        return self._folders

    def read_list(self, path: str, root: str, wanted: Wanted | None) -> PackedListing:
        self._root = root
        if not is_url(path):
            return read_list(path, shown(self._root), wanted)
        with tempfile.NamedTemporaryFile() as copy:
            copy.write(self._download(path))
            copy.flush()
            try:
                return read_list(copy.name, shown(self._root), wanted)
            except DataError as error:
                raise DataError(str(error).replace(copy.name, shown(path))) from None

    def _download(self, url: str) -> bytes:
        (stored,) = self._remote.run("stat", [url])
        if stored.size == MISSING:
            raise DataError(f"there is no file {shown(url)}")
        if stored.size > limits.current().file_bytes:
            raise DataError(f"{shown(url)} is past {limits.current()._describe('file_bytes')}")
        return self._remote.read(table_of([stored]), np.array([[0, stored.size]]))[0]

    def source(self, listing: PackedListing) -> FileSource:
        if not is_url(self._root):
            return FileSource(listing)
        return _RemoteFileSource(listing, self._remote, self._objects)

    def _objects(self, names: list[str]) -> list[Object]:
        if folders := self._folders:
            return [folders.file(f"{folders.root}/{name}") for name in names]
        if odd := next((name for name in names if os.path.isabs(name) or is_url(name)), None):
            raise DataError(f"listed paths must start at {shown(self._root)}, unlike {shown(odd)}")
        return self._remote.run("stat", [join(self._root, name) for name in names])


class _RemoteFileSource(FileSource):
    def __init__(
        self, listing: PackedListing, remote: Remote, find: Callable[[list[str]], list[Object]]
    ) -> None:
        super().__init__(listing)
        table = table_of(find([self.name(index) for index in range(len(self))]))
        ranges = np.c_[np.arange(len(table)), np.zeros(len(table), np.int64), table["size"]]
        self._samples = RemoteSamples(remote, table, ranges)

    def read(
        self, backend: Backend, rows: Rows, kept: dict[Any, Any]
    ) -> Generator[Waitable, None, Files]:
        fetched = yield from self._samples.fetch(backend, rows, kept)

        def job_for(files: Files, missing: Array) -> _native.Job:
            owned = files.buffer, fetched
            return _native.copy_files(fetched.spans, missing, files.arena, files.samples, owned)

        return (yield from self._filler.fill(backend, rows, kept, rows.samples, job_for))
