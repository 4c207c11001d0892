"""A store's file as a file object, for libraries that read for themselves."""

import io
from typing import Any

from rocal.errors import DataError
from rocal.loaders.stores.file_set import MISSING, File
from rocal.loaders.stores.store import Store
from rocal.loaders.stores.urls import shown
from rocal.runtime.reading import CHUNK_BYTES

_MAX_BYTES = 16 * CHUNK_BYTES  # In one call, so that a long read is not taken for a stalled one.


class _Stream(io.RawIOBase):
    """Reads by range, under the pipeline's `read_timeout`."""

    def __init__(self, store: Store, file: File) -> None:
        self._store, self._file, self._position = store, file, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if (position := (0, self._position, self._file.size)[whence] + offset) < 0:
            raise OSError("it is too short")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        size = min(len(buffer), self._file.size - self._position, _MAX_BYTES)
        if size <= 0:
            return 0
        if len(data := self._store.read(self._file, self._position, size)) != size:
            raise OSError("it has changed while it was read")
        memoryview(buffer).cast("B")[:size] = data
        self._position += size
        return size


def open_stream(store: Store, file: File) -> io.BufferedReader:
    if file.size == MISSING:
        raise DataError(f"there is no file {shown(file.path)}")
    return io.BufferedReader(_Stream(store, file), CHUNK_BYTES // 4)
