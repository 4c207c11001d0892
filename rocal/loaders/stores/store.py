"""The interface of a store. A new one needs three methods, and a line in `registry.STORES`."""

import contextlib
import fnmatch
import glob
import os
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence

from rocal import limits
from rocal.errors import DataError
from rocal.loaders.stores.file_set import MISSING, File, FileSet
from rocal.loaders.stores.names import Names
from rocal.loaders.stores.urls import shown

Wanted = Callable[[str], bool]  # Chooses files by name.
Entries = Callable[[str, Wanted], tuple[list[str], list[str]]]  # As `Store.entries`.

_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "lost+found")  # From zip, Synology and ext4.


def is_hidden(name: str) -> bool:
    """Whether a file or folder belongs to another program, and so is no part of a data set."""
    return name.startswith(".") or name in _SYSTEM_FOLDERS


@contextlib.contextmanager
def if_allowed() -> Iterator[None]:
    """Skips the rest of the block if a folder cannot be listed.

    A temporary failure still raises, because an outage must not change which files a data set has.
    """
    try:
        yield
    except DataError as error:
        if error.passing:
            raise


class Store(ABC):
    """Gives the bytes of files, by name and range.

    The other methods are built on the first three. A store overrides those that it can do faster.
    """

    @abstractmethod
    def list_folder(self, folder: str) -> tuple[list[str], list[str]]:
        """The names of its subfolders, and those of its files, in any order."""

    @abstractmethod
    def stat(self, path: str) -> File:
        """Describes a file. The size is MISSING if there is no such file."""

    @abstractmethod
    def read(self, file: File, offset: int, size: int) -> bytes:
        """Any thread may call this. An OSError makes a bad sample."""

    def entries(self, folder: str, wanted: Wanted) -> tuple[list[str], list[str]]:
        """The names of the subfolders and of the wanted files, sorted and without hidden ones."""
        folders, files = self.list_folder(folder)
        return (
            sorted({name for name in folders if not is_hidden(name)}),
            sorted(name for name in files if not is_hidden(name) and wanted(name)),
        )

    def enter_folder(self, path: str, *, deep: bool = False) -> str:
        """Prepares to list a folder that the user named, and with `deep` all that is under it.

        Returns the path to list it by, which has no secrets in it and so may be shown.
        """
        return path.rstrip("/")

    def folder_to_open(self, given: str, entered: str) -> str:
        """The root to pass to `open_named`, given the user's path and the result of `enter_folder`.

        This is usually the user's path, which still has any password or token.
        """
        return given

    def is_folder(self, path: str) -> bool:
        return glob.escape(path) == path and any(self.list_folder(self.enter_folder(path)))

    def stat_all(self, paths: Sequence[str]) -> list[File]:
        return list(map(self.stat, paths))

    def match(self, pattern: str) -> list[File]:
        """The files whose names fit a pattern, sorted. Only its last part may have wildcards."""
        folder, _, name = pattern.rpartition("/")
        names = self.entries(folder, lambda each: fnmatch.fnmatchcase(each, name))[1]
        return self.stat_all([f"{folder}/{each}" for each in names])

    def open(self, files: list[File]) -> FileSet:
        """Makes a set of these files, from which batches can be read."""
        return FileSet(files, self.read)

    def open_named(self, root: str, names: Names) -> FileSet:
        """As `open`, for the files at some paths that are relative to `root`."""
        return self.open(self.stat_all([os.path.join(root, name) for name in names]))

    @contextlib.contextmanager
    def on_disk(self, path: str) -> Iterator[str]:
        """The path of a local copy of a whole file."""
        if (file := self.stat(path)).size == MISSING:
            raise DataError(f"there is no file {shown(path)}")
        if file.size > limits.current().file_bytes:
            raise DataError(f"{shown(path)} is past {limits.current()._describe('file_bytes')}")
        with tempfile.NamedTemporaryFile() as copy:
            copy.write(self.read(file, 0, file.size))
            copy.flush()
            yield copy.name

    def close(self) -> None:  # noqa: B027
        """Stops any processes that it has started and that no pipeline has taken over."""
