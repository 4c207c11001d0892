"""Looks at the files that DATA names, whether on a disk, in a zip file or at a URL."""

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

READ_TIMEOUT = 600.0  # Seconds, as a pipeline has by default.
MAX_FILES = 1000  # Recognising DATA looks at about so many files, and at most so many folders.
_FOLDERS_AT_A_URL = 8  # Each takes a request.


class Location:
    """A file, a folder or a pattern, with the means to list it and to read the start of a file.

    `entries` and `first_files` take a subfolder's path from this one. `has_file` and `read` take a
    whole path, such as `join` gives.
    """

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
        """Whether anything is there. A URL is assumed to exist."""
        if self.on_disk:
            return any(self._matches())
        is_pattern = glob.escape(self.path) != self.path
        return is_url(self.path) or is_pattern or self.is_folder or self.has_file(self.path)

    @cached_property
    def top(self) -> str:
        """The folder's path, spelled as readers spell it in the paths of their samples."""
        return self.store.enter_folder(self.path)

    def join(self, *names: str) -> str:
        return os.path.join(self.top, *names)

    def has_file(self, path: str) -> bool:
        return self.store.stat(path).size != MISSING

    def entries(self, folder: str = "") -> tuple[list[str], list[str]]:
        """A folder's sorted subfolders and files, without hidden ones. Empty if it is no folder."""
        above, _, name = folder.rpartition("/")
        if self.is_folder and (not folder or name in self.entries(above)[0]):
            if folder not in self._listed:
                self._listed[folder] = [], []
                with if_allowed():
                    path = self.join(folder) if folder else self.top
                    self._listed[folder] = self.store.entries(path, lambda name: True)
            return self._listed[folder]
        return [], []

    def first_files(self, folder: str = "") -> list[str]:
        """The paths of the first files under a folder, from that folder."""
        found, waiting = list[str](), [""]
        for _ in range(MAX_FILES if self.on_disk or self.in_zip else _FOLDERS_AT_A_URL):
            if not waiting or len(found) >= MAX_FILES:
                break
            inner = waiting.pop()
            folders, files = self.entries(os.path.join(folder, inner).rstrip("/"))
            # One folder's files, which may be notes, must not crowd out all others.
            found += [os.path.join(inner, name) for name in files[: MAX_FILES // 2]]
            waiting += [os.path.join(inner, name) for name in reversed(folders)]
        return found

    def files(self) -> list[tuple[str, bool]]:
        """Some of the files that it names or holds, and whether each is in a subfolder."""
        if self.is_folder:
            return [(self.join(name), "/" in name) for name in self.first_files()]
        paths = self._matches() if self.on_disk else expand_braces(shown(self.path))
        return [(path, False) for path in islice(paths, MAX_FILES)]

    def read(self, path: str, count: int) -> bytes:
        """The first `count` bytes of a file. Empty if it cannot be read."""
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
def open_location(path: str, storage_options: Any = None) -> Iterator[Location]:
    """Opens a location, and closes its store afterwards."""
    # A store takes its timeout from a node, and there is no pipeline yet.
    node = Node(fn.copy, {}, "rocal", "the command line", READ_TIMEOUT)  # type: ignore[arg-type]
    with verifying_as(node):
        location = Location(path, storage_options)
        try:
            yield location
        finally:
            location.store.close()


def start_of(path: str, count: int) -> bytes:
    """The first `count` bytes of a file on a disk. Empty if it is no such file, or is
    unreadable."""
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return b""
    with open(path, "rb") as file:
        return file.read(count)
