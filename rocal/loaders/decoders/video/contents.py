"""A video's bytes, as a worker process has them.

A worker reads files on a disk for itself. Of any other file it has only the pieces that came with
its job. If it needs more, it raises Missing, and the pipeline sends the job again with those bytes
too.
"""

import contextlib
import io
import os
import stat
from collections.abc import Iterator
from typing import NamedTuple

from rocal._dtypes import Array
from rocal.graph.open_file import OnDisk
from rocal.loaders.decoders.video.index import BadVideo


class Pieces(NamedTuple):
    """What a job brings of a file that is not on a disk."""

    path: str
    size: int
    pieces: list[tuple[int, Array]]  # Each has its offset.


class Missing(Exception):
    """A worker lacks some bytes of a file. The arguments are their offset and their size."""


class Contents:
    """A file of which a worker has only the pieces that came with its job."""

    def __init__(self, path: str, size: int, pieces: list[tuple[int, Array]]) -> None:
        self.extension, self.size = os.path.splitext(path)[1], size
        self._pieces = pieces

    def has(self, offset: int, size: int) -> bool:
        end = min(offset + size, self.size)
        return any(at <= offset and end <= at + len(data) for at, data in self._pieces)

    def need(self, offset: int, size: int) -> None:
        if offset < self.size and not self.has(offset, size):
            raise Missing(offset, min(size, self.size - offset))

    def need_all(self) -> None:
        self.need(0, self.size)

    def read(self, offset: int, size: int) -> bytes:
        """Gives fewer bytes at the end of the file, and zeros for any that it does not have."""
        found = bytearray(self._left(offset, size))
        for at, data in self._pieces:
            start, end = max(at, offset), min(at + len(data), offset + len(found))
            if start < end:
                found[start - offset : end - offset] = data[start - at : end - at].data
        return bytes(found)

    def _left(self, offset: int, size: int) -> int:
        return max(min(size, self.size - offset), 0)


class _DiskContents(Contents):
    """A file on a disk, or a range of one, all of which can be read."""

    def __init__(self, file: OnDisk, descriptor: int) -> None:
        size = os.fstat(descriptor).st_size if file.size is None else file.size
        super().__init__(file.path if file.size is None else "", size, [])
        self._descriptor, self._start = descriptor, file.offset

    def has(self, offset: int, size: int) -> bool:
        return True

    def read(self, offset: int, size: int) -> bytes:
        size = self._left(offset, size)
        return os.pread(self._descriptor, size, self._start + offset) if size else b""


@contextlib.contextmanager
def open_contents(file: OnDisk | Pieces) -> Iterator[Contents]:
    if isinstance(file, Pieces):
        yield Contents(*file)
        return
    if not stat.S_ISREG(os.stat(file.path).st_mode):
        raise BadVideo("it is not a regular file")
    with open(file.path, "rb", buffering=0) as stored:
        yield _DiskContents(file, stored.fileno())


class Stream:
    """Contents as a file object, for PyAV."""

    def __init__(self, contents: Contents) -> None:
        self.name = f"video{contents.extension}"  # It helps FFmpeg to tell the container.
        self._contents, self._position = contents, 0

    def read(self, size: int) -> bytes:
        data = self._contents.read(self._position, size)
        self._position += len(data)
        return data

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if (position := (0, self._position, self._contents.size)[whence] + offset) < 0:
            return -1
        self._position = position
        return position

    def tell(self) -> int:
        return self._position
