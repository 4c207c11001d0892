"""A look at the files that DATA names, on a disk, in a zip file or at a URL."""

import glob
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import islice
from typing import Any

from rocal import fn
from rocal.graph.node import Node, verifying_as
from rocal.loaders.formats.records.listing import expand_braces
from rocal.loaders.stores.disk import DISK
from rocal.loaders.stores.file_set import MISSING
from rocal.loaders.stores.registry import open_store
from rocal.loaders.stores.store import if_allowed
from rocal.loaders.stores.urls import is_url, is_web, shown
from rocal.loaders.stores.zip import ZipStore

READ_TIMEOUT = 600.0  # As a pipeline's.
GLANCE = 1000  # The files and folders to look at.
_FOLDERS_AT_A_URL = 8  # Each takes a request.


class Place:
    """A file, a folder or a pattern. Its methods take paths that start at it."""

    def __init__(self, path: str, storage_options: Any = None) -> None:
        self.path, self.storage_options = path, storage_options
        self.name = os.path.basename(next(expand_braces(shown(path))).rstrip("/")).lower()
        self.store = open_store(path, storage_options)
        self.on_disk, self.in_zip = self.store is DISK, isinstance(self.store, ZipStore)
        self._listed: dict[str, tuple[list[str], list[str]]] = {}

    @cached_property
    def is_folder(self) -> bool:
        if self.on_disk or self.in_zip:
            return self.store.is_folder(self.path)
        # A web server lists no folders.
        is_plain = glob.escape(self.path) == self.path == next(expand_braces(self.path))
        return is_plain and not is_web(self.path) and self.store.stat(self.path).size == MISSING

    @cached_property
    def exists(self) -> bool:
        """A URL is taken on trust."""
        if self.on_disk:
            return any(self._matches())
        is_pattern = glob.escape(self.path) != self.path
        return is_url(self.path) or is_pattern or self.is_folder or self.has_file(self.path)

    @cached_property
    def top(self) -> str:
        """The folder, as readers show it."""
        return self.store.enter_folder(self.path)

    def join(self, *names: str) -> str:
        return os.path.join(self.top, *names)

    def has_file(self, path: str) -> bool:
        """This takes a whole path."""
        return self.store.stat(path).size != MISSING

    def entries(self, folder: str = "") -> tuple[list[str], list[str]]:
        """Its sorted subfolders and files, but for hidden ones. Empty if it is no folder."""
        above, _, name = folder.rpartition("/")
        if self.is_folder and (not folder or name in self.entries(above)[0]):
            if folder not in self._listed:
                self._listed[folder] = [], []
                with if_allowed():
                    path = self.join(folder) if folder else self.top
                    self._listed[folder] = self.store.entries(path, lambda name: True)
            return self._listed[folder]
        return [], []

    def glance(self, folder: str = "") -> list[str]:
        """The paths of the first files under a folder, from that folder."""
        found, waiting = list[str](), [""]
        for _ in range(GLANCE if self.on_disk or self.in_zip else _FOLDERS_AT_A_URL):
            if not waiting or len(found) >= GLANCE:
                break
            inner = waiting.pop()
            folders, files = self.entries(os.path.join(folder, inner).rstrip("/"))
            # One folder's files, which may be notes, must not crowd out all others.
            found += [os.path.join(inner, name) for name in files[: GLANCE // 2]]
            waiting += [os.path.join(inner, name) for name in reversed(folders)]
        return found

    def files(self) -> list[tuple[str, bool]]:
        """Some of the files that it names or holds, and whether each lies in a subfolder."""
        if self.is_folder:
            return [(self.join(name), "/" in name) for name in self.glance()]
        paths = self._matches() if self.on_disk else expand_braces(shown(self.path))
        return [(path, False) for path in islice(paths, GLANCE)]

    def read(self, path: str, count: int) -> bytes:
        """The start of the file at a whole path. Empty if it cannot be read."""
        if self.on_disk:
            return start_of(path, count)
        with if_allowed():
            if (file := self.store.stat(path)).size > 0:
                return self.store.read(file, 0, min(count, file.size))
        return b""

    def _matches(self) -> Iterator[str]:
        if os.path.exists(self.path):
            return iter([self.path])
        patterns = expand_braces(self.path)
        return (file for each in patterns for file in glob.iglob(each, recursive=True))


@contextmanager
def visiting(path: str, storage_options: Any = None) -> Iterator[Place]:
    """A store needs a node for its timeout, though there is no pipeline yet."""
    stand_in = Node(fn.copy, {}, "rocal", "the command line", READ_TIMEOUT)  # type: ignore[arg-type]
    with verifying_as(stand_in):
        place = Place(path, storage_options)
        try:
            yield place
        finally:
            place.store.close()


def start_of(path: str, count: int) -> bytes:
    """Empty unless it is a file on a disk that can be read."""
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return b""
    with open(path, "rb") as file:
        return file.read(count)
