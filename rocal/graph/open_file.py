"""Files that are read in pieces, for a decoder that needs only some of their bytes, as video's
does.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rocal import _native
from rocal._dtypes import Array
from rocal.backends.base import Backend
from rocal.backends.waiting import Work
from rocal.graph.rows import Rows

_CHECKSUMS = 8  # In the key of a file in memory.


class Piece(NamedTuple):
    """Some of a file's bytes."""

    offset: int
    data: Array
    owner: object = None  # It keeps the memory of `data`.


class OnDisk(NamedTuple):
    """All of a local file, or a stretch of it such as a tar member. Any process can read it."""

    path: str  # Absolute.
    offset: int = 0
    size: int | None = None  # None for all of it.


class Elsewhere(NamedTuple):
    """A file in memory or in another store. Only the pipeline's own process can read it."""

    name: str  # As it may be shown. It is empty for a file in memory.
    size: int
    key: str  # Tells it from any other file.
    has_version: bool  # Whether the key is sure to change with its bytes.
    # Takes int64 [N, 2] offsets and sizes. It raises OSError if they cannot be read.
    read: Callable[[Backend, Rows, Array], Work[list[Piece]]]


OpenFile = OnDisk | Elsewhere


def in_memory(data: Array) -> Elsewhere:
    """Presents bytes that have been read already as an open file."""

    def read(backend: Backend, rows: Rows, ranges: Array) -> Work[list[Piece]]:
        yield from ()
        return [Piece(offset, data[offset : offset + size]) for offset, size in ranges.tolist()]

    # This runs while a batch is planned, and SHA-256 would take ten times as long.
    checksums = [_native.crc32c(part, False) for part in np.array_split(data, _CHECKSUMS)]
    return Elsewhere("", len(data), f"{len(data)} {checksums}", True, read)
