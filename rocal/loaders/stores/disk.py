"""The store of files on a file system. Native threads read its batches."""

import contextlib
import errno
import glob
import os
from collections.abc import Iterator

from rocal import _native
from rocal._dtypes import Array
from rocal._shortage import reraise_unless_bad_sample
from rocal.backends.base import Backend
from rocal.backends.tasks import Files
from rocal.backends.waiting import Work
from rocal.errors import DataError
from rocal.graph.open_file import OnDisk, OpenFile
from rocal.graph.rows import Rows
from rocal.loaders.stores.file_set import MISSING, File, FileSet, Locate, unknown_sizes
from rocal.loaders.stores.names import Names
from rocal.loaders.stores.store import Store
from rocal.runtime.bars import progress_bar
from rocal.runtime.reading import progress, reading


class DiskStore(Store):
    """A local disk, or any file system that is mounted."""

    def list_folder(self, folder: str) -> tuple[list[str], list[str]]:
        folders, files = list[str](), list[str]()
        bar = progress_bar("Listing", None, " files")
        try:
            with reading(folder), os.scandir(folder) as entries, bar:
                for entry in entries:
                    progress()
                    bar.update()
                    (folders if _is_folder(entry) else files).append(entry.name)
        except OSError as error:
            reraise_unless_bad_sample(error)
            raise DataError(f"cannot list {error.filename or folder}: {error.strerror}") from None
        return folders, files

    def stat(self, path: str) -> File:
        """A link that leads nowhere counts as an empty file, so that reading it says why."""
        with reading(path):
            if os.path.isdir(path) or not os.path.lexists(path):
                return File(path, MISSING)
            return File(path, os.path.getsize(path) if os.path.exists(path) else 0)

    def read(self, file: File, offset: int, size: int) -> bytes:
        with reading(file.path), open(file.path, "rb") as stored:
            return os.pread(stored.fileno(), size, offset)

    def enter_folder(self, path: str, *, deep: bool = False) -> str:
        return path

    def is_folder(self, path: str) -> bool:
        with reading(path):
            return os.path.isdir(path)

    def is_file(self, path: str) -> bool:
        with reading(path):
            return os.path.isfile(path)

    def match(self, pattern: str) -> list[File]:
        with reading(pattern):
            found = [self.stat(path) for path in glob.iglob(pattern, recursive=True)]
        return sorted(file for file in found if file.size != MISSING)

    def open_named(self, root: str, names: Names) -> "DiskFiles":
        return DiskFiles(root, names)

    @contextlib.contextmanager
    def on_disk(self, path: str) -> Iterator[str]:
        yield path


DISK = DiskStore()


class DiskFiles(FileSet):
    """Files on a disk. There may be millions, so none is looked at until it is read."""

    def __init__(self, root: str, names: Names) -> None:
        self._names, self._prefix = names, os.path.join(os.path.abspath(root), "")
        super().__init__((), DISK.read)
        self.sizes = unknown_sizes(len(names))

    def file(self, number: int) -> File:
        return File(os.path.join(self._prefix, self._names[number]), 0)

    def open(self, backend: Backend, rows: Rows, locate: Locate) -> Work[list[OpenFile]]:
        numbers, _, sizes = locate(rows.samples)
        if sizes is not None:
            return (yield from super().open(backend, rows, locate))
        return [OnDisk(self.file(number).path) for number in numbers.tolist()]

    def stretch(self, number: int, offset: int, size: int) -> OpenFile:
        return OnDisk(self.file(number).path, offset, size)

    def native_paths(self, numbers: Array) -> tuple[bytes, Array, Array]:
        """Some files' paths, in the form that native jobs take."""
        return os.fsencode(self._prefix), self._names.packed, self._names.starts[numbers]

    def read(self, backend: Backend, rows: Rows, locate: Locate) -> Work[Files]:
        numbers, _, sizes = locate(rows.samples)
        if sizes is not None:
            return super().read(backend, rows, locate)

        def job_for(files: Files, missing: Array) -> _native.Job:
            paths = self.native_paths(numbers[missing])
            return _native.read_files(*paths, missing, files.arena, files.samples, files.buffer)

        return self._filler.fill(backend, rows, job_for)


def _is_folder(entry: os.DirEntry[str]) -> bool:
    """A link that leads to itself is a file that cannot be read, as is one that leads nowhere."""
    try:
        return entry.is_dir()
    except OSError as error:
        if error.errno == errno.ELOOP or entry.name.startswith("."):
            return False
        raise
