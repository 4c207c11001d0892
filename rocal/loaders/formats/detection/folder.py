"""A data set's folder, in any store, with the many small files that describe its images."""

import contextlib
import os
import posixpath
import re
from collections.abc import Collection, Generator, Sequence

from rocal.backends.cpu import CpuBackend
from rocal.backends.waiting import Work
from rocal.errors import DataError
from rocal.graph.node import verifying
from rocal.graph.rows import Rows
from rocal.loaders.formats.build_reads import read_or_explain
from rocal.loaders.formats.files.listing import unquoted, walk_files
from rocal.loaders.stores.file_set import MISSING, Locations
from rocal.loaders.stores.names import Names
from rocal.loaders.stores.store import Store, Wanted
from rocal.loaders.stores.urls import is_url, join
from rocal.runtime.bars import progress_bar
from rocal.runtime.scheduler import run_for

_FILES_AT_ONCE = 1024
_COMMENT = re.compile(r"#(\s|$)")  # A file's name may start with "#" too.
_SPELLINGS = {"training": "train", "valid": "val", "validation": "val", "testing": "test"}


class Folder:
    """A data set's top folder. Its methods take paths that are relative to it."""

    def __init__(self, store: Store, path: str) -> None:
        self.store, self.root = store, store.enter_folder(path, deep=True)
        self._given, self.to_open = path, store.folder_to_open(path, self.root)

    def shown(self, name: str) -> str:
        """The full path, without any secrets of its URL."""
        return _inside(self.root, name)

    def with_secrets(self, name: str) -> str:
        """The full path as the user would give it, with any password or signature."""
        return _inside(self._given, name)

    def has_folder(self, name: str) -> bool:
        above, base = posixpath.split(self.shown(name))
        if not is_url(self.root):
            return self.store.is_folder(self.shown(name))
        try:  # Entering it would be another listing.
            return self.shown(name) == self.root or base in self.store.list_folder(above)[0]
        except DataError as error:
            if error.passing:
                raise
            return False

    def has_file(self, name: str) -> bool:
        return self.store.stat(self.with_secrets(name)).size != MISSING

    def entries(self, name: str, wanted: Wanted) -> tuple[list[str], list[str]]:
        return self.store.entries(self.shown(name), wanted) if self.has_folder(name) else ([], [])

    def walk(self, name: str, wanted: Wanted) -> list[str]:
        found = walk_files(self.store, self.shown(name), wanted) if self.has_folder(name) else ()
        return [posixpath.normpath(posixpath.join(name, each)) for each in found]

    def text(self, name: str) -> str:
        [contents] = self.read_all([name])
        if isinstance(contents, str):
            raise DataError.in_file(self.shown(name), contents)
        try:
            return as_text(contents)
        except UnicodeError as error:
            raise DataError.in_file(self.shown(name), str(error)) from None

    def lines(self, name: str) -> list[str]:
        """The entries of a list of images, without blank lines and comments."""
        lines = (line.removeprefix("\ufeff").strip() for line in self.text(name).splitlines())
        kept = (line for line in lines if line and not _COMMENT.match(line))
        return [unquoted(line).replace("\\", "/") for line in kept]

    def read_all(self, names: Sequence[str]) -> Generator[bytes | str, None, None]:
        """Each file's bytes, or why it cannot be read. Native threads read many at a time."""
        files, node = self.store.open_named(self.to_open, Names.of(names)), verifying()
        with (
            contextlib.closing(CpuBackend(0)) as backend,
            progress_bar("Reading annotations", len(names), "file") as bar,
        ):

            def read(rows: Rows) -> Work[list[bytes]]:
                contents = yield from files.read(backend, rows, Locations)
                return [contents[row].tobytes() for row in range(len(rows))]

            for start in range(0, len(names), _FILES_AT_ONCE):
                numbers = range(start, min(start + _FILES_AT_ONCE, len(names)))
                yield from run_for(node, read_or_explain(node, numbers, read), backend)
                bar.update(len(numbers))


def find_split(split: str, names: Collection[str]) -> str | None:
    """Finds `split` among `names`, or its only other spelling there, as "valid" is of "val"."""
    if split in names:
        return split
    alike = [name for name in names if _usual_spelling(name) == _usual_spelling(split)]
    return alike[0] if len(alike) == 1 else None


def _usual_spelling(split: str) -> str:
    return _SPELLINGS.get(split.lower(), split.lower())


def as_text(contents: bytes) -> str:
    """Decodes UTF-8, or UTF-16 with a byte order mark."""
    import webencodings  # type: ignore[import-untyped, unused-ignore]

    return webencodings.decode(contents, "utf-8", "surrogateescape")[0]


def _inside(folder: str, name: str) -> str:
    return join(folder, name) if is_url(folder) else os.path.normpath(os.path.join(folder, name))
