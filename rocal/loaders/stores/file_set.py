"""A FileSet is a numbered list of one store's files, from which batches are read."""

import errno
import hashlib
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple, TypeVar

import numpy as np

from rocal import limits
from rocal._dtypes import Array
from rocal._shortage import reraise_unless_bad_sample
from rocal.backends.base import Backend
from rocal.backends.memory import bytes_at
from rocal.backends.tasks import BadSamples, Files
from rocal.backends.waiting import Work
from rocal.graph.node import verifying
from rocal.graph.open_file import Elsewhere, OpenFile, Piece, in_memory
from rocal.graph.rows import Rows
from rocal.loaders.stores.arena import ArenaFiller, copy_job
from rocal.loaders.stores.urls import identity, shown
from rocal.runtime.reading import CHUNK_BYTES, reading
from rocal.runtime.watch import in_threads, watch_each

T = TypeVar("T")

MISSING = -1  # The size of a file that does not exist.
SCAN_THREADS = 8
LONG_BYTES = 16 << 20  # Of a longer file, only the pieces that a decoder asks for are read.
_NOT_FETCHED = -2  # In `Fetched.ranges`. No file, offset or size has this value.


class File(NamedTuple):
    """A file as its store describes it."""

    path: str
    size: int
    version: str = ""  # Such as an ETag. If the store gives none, the file is never cached.


class Locations(NamedTuple):
    """Where each row's bytes lie in a FileSet. Without `sizes` they are whole files."""

    files: Array  # Their numbers.
    offsets: Array | int = 0
    sizes: Array | None = None


Locate = Callable[[Array], Locations]  # From data set indices.


class Scanned(NamedTuple):
    """A file that a scanner reads once from start to end, usually to index it."""

    file: File
    key: str  # Names this version of it in the cache.
    # Takes an offset and a size. Returns bytes that include that range, and their offset.
    window: Callable[[int, int], tuple[int, bytes]]


@dataclass
class Fetched:
    """A batch's bytes in memory, as they came from the store."""

    ranges: Array  # int64 [rows, 3]: the file, offset and size that each row holds.
    spans: Array  # int64 [rows, 2]: address and size.
    buffers: list[object] = field(default_factory=list)


class Brought(NamedTuple):
    """The result of `FileSet.bring`: where in memory each range now lies."""

    addresses: Array
    buffers: Sequence[object]  # They hold that memory.
    failures: dict[int, str]  # Why any could not be read, by place.


def unknown_sizes(count: int) -> Array:
    """`FileSet.sizes` for files that nobody has looked at. It takes no memory."""
    return np.broadcast_to(np.iinfo(np.int64).max, count)


def cache_key(*parts: object) -> str:
    return hashlib.sha256(os.fsencode("\0".join(map(str, parts)))).hexdigest()


class FileSet:
    """Some files of one store, by number.

    This class reads them through the store's plain `read`, on other threads. Subclasses have faster
    ways.
    """

    def __init__(self, files: Sequence[File], read: Callable[[File, int, int], bytes]) -> None:
        self._files, self._read = files, read
        self._node = verifying()
        self._filler = ArenaFiller()

    def read(self, backend: Backend, rows: Rows, locate: Locate) -> Work[Files]:
        """Reads a batch's files into one buffer, and parses their headers. Raises BadSamples."""
        fetched = yield from self.fetch(backend, rows, locate)
        job_for = partial(copy_job, fetched.spans, fetched)
        return (yield from self._filler.fill(backend, rows, job_for))

    def open(self, backend: Backend, rows: Rows, locate: Locate) -> Work[list[OpenFile]]:
        """Opens a batch's files for a decoder that reads only parts of them. Raises BadSamples."""
        yield from ()
        ranges = self._ranges(locate(rows.samples))
        rows.refuse_where(ranges[:, 2] == MISSING, why_not_fetched(MISSING))
        return [self.stretch(*each) for each in ranges.tolist()]

    def stretch(self, number: int, offset: int, size: int) -> OpenFile:
        """A range of one of the files, as a file of its own."""

        def read(backend: Backend, rows: Rows, ranges: Array) -> Work[list[Piece]]:
            within = np.c_[np.full(len(ranges), number), offset + ranges[:, 0], ranges[:, 1]]
            brought = yield from self.bring(backend, rows, within, sparingly=size > LONG_BYTES)
            for cause in brought.failures.values():
                raise OSError(errno.EIO, cause)
            places = zip(brought.addresses.tolist(), ranges.tolist(), strict=True)
            return [Piece(at, bytes_at(address, n), brought.buffers) for address, (at, n) in places]

        file = self.file(number)
        key = cache_key(identity(file.path), *file[1:], offset, size)
        return Elsewhere(shown(file.path), size, key, bool(file.version), read)

    def bring(
        self,
        backend: Backend,
        rows: Rows,
        ranges: Array,
        *,
        coming: Iterable[Array] | None = None,
        sparingly: bool = False,
    ) -> Work[Brought]:
        """Reads some ranges into memory. Each is a file's number, an offset and a size.

        `coming` has the ranges of the batches that follow, for a store that reads ahead. It is
        given only on the first try at a batch. `sparingly` is for small parts of long files: no
        more than the ranges is fetched, even if a cache has room.
        """
        results = yield from in_threads(self._read_range, ranges.tolist(), threads=1, brief=True)
        ends = np.cumsum(ranges[:, 2]).tolist()
        memory, failures = backend.host_memory.take(max([1, *ends])), {}
        for place, (end, result) in enumerate(zip(ends, results, strict=True)):
            if isinstance(result, str):
                failures[place] = result
            else:
                memory.array()[end - len(result) : end] = np.frombuffer(result, np.uint8)
        return Brought(memory.address + np.array(ends, np.int64) - ranges[:, 2], [memory], failures)

    def fetch(self, backend: Backend, rows: Rows, locate: Locate) -> Work[Fetched]:
        """Gets a batch's bytes into memory. A second try fetches only the rows that changed."""
        ranges, key = self._ranges(locate(rows.samples)), (rows.node, "fetched")
        coming = None
        if key not in rows.kept:  # This is the first try.
            coming = (self._ranges(locate(samples)) for samples in rows.coming())
            empty = np.full_like(ranges, _NOT_FETCHED), np.zeros((len(ranges), 2), np.int64)
            rows.kept[key] = Fetched(*empty)
        fetched: Fetched = rows.kept[key]
        missing = np.flatnonzero((fetched.ranges != ranges).any(axis=1))
        wanted = fetchable(ranges[missing])
        addresses, buffers, failures = yield from self.bring(backend, rows, wanted, coming=coming)
        fetched.spans[missing] = np.c_[addresses, wanted[:, 2]]
        fetched.ranges[missing] = ranges[missing]
        fetched.buffers += buffers
        causes = {int(missing[place]): cause for place, cause in failures.items()}
        fetched.ranges[list(causes)] = _NOT_FETCHED
        for row in np.flatnonzero(ranges[:, 2] != fetched.spans[:, 1]).tolist():
            causes[row] = why_not_fetched(ranges[row, 2])
        if causes:
            rows.refuse(causes)
        return fetched

    @cached_property
    def sizes(self) -> Array:
        """The files' sizes. A store that has not looked at them gives `unknown_sizes`."""
        return np.array([file.size for file in self._files], np.int64)

    def file(self, number: int) -> File:
        return self._files[number]

    def shuffle_block_size(self, sample_bytes: float, sharded: bool) -> int:
        """As `Table.shuffle_block_size`, for samples that lie one after another in these files."""
        return 1

    def read_now(self, ranges: Array) -> list[bytes]:
        """Reads outside any batch. A range that is unreadable gives no bytes."""
        results = watch_each(self._node, self._read_range, ranges.tolist(), threads=1)
        return [b"" if isinstance(each, str) else each for each in results]

    def scan(self, scanner: Callable[[Scanned], T]) -> list[T]:
        """Calls `scanner` for each file, and returns its results. It may run in another process."""

        def scan_one(file: File) -> T:
            def window(offset: int, size: int) -> tuple[int, bytes]:
                with reading(shown(file.path)):
                    size = min(max(size, CHUNK_BYTES), file.size - offset)
                    return offset, self._read(file, offset, size)

            return scanner(Scanned(file, cache_key(*file), window))

        return watch_each(self._node, scan_one, self._files, SCAN_THREADS)

    def _read_range(self, where: list[int]) -> bytes | str:
        number, offset, size = where
        try:
            with reading(shown((file := self.file(number)).path)):
                data = self._read(file, offset, size) if size else b""
        except OSError as error:
            reraise_unless_bad_sample(error)
            return error.strerror or str(error)
        return data if len(data) == size else f"it has no {size} bytes at offset {offset}"

    def _ranges(self, locations: Locations) -> Array:
        files, offsets, sizes = locations
        ranges = np.empty((len(files), 3), np.int64)
        ranges[:, 0], ranges[:, 1] = files, offsets
        ranges[:, 2] = self.sizes[files] if sizes is None else sizes
        return ranges


class WholeFiles(FileSet):
    """The base of the sets whose files can only be read whole, a batch at a time. A subclass
    defines `read`."""

    def __init__(self, sizes: Array) -> None:
        super().__init__((), lambda file, offset, size: b"")
        self.sizes = sizes

    def open(self, backend: Backend, rows: Rows, locate: Locate) -> Work[list[OpenFile]]:
        files = yield from self.read(backend, rows, locate)
        return [in_memory(files[row]) for row in range(len(rows))]


def for_some(
    rows: Rows,
    places: Array,
    work: Callable[[Rows], Work[T]],
    coming: Callable[[], Iterable[Array]] = tuple,
) -> Work[T]:
    """Runs `work` on only the rows at `places`. Bad samples keep their rows in the whole batch.

    Nothing is kept from one try at the batch to the next, as a stand-in may change those rows.
    """
    own = Rows(rows.seed, rows.epoch, rows.ids.select(places), coming)
    own.node = rows.node
    try:
        return (yield from work(own))
    except BadSamples as bad:
        raise BadSamples({int(places[row]): each for row, each in bad.faults.items()}) from None


def fetchable(ranges: Array) -> Array:
    """The same ranges, with a size of 0 for each that is missing or past the limit."""
    sizes = ranges[:, 2]
    refused = (sizes == MISSING) | (sizes > limits.current().file_bytes)
    return np.c_[ranges[:, :2], np.where(refused, 0, sizes)]


def why_not_fetched(size: int) -> str:
    if size == MISSING:
        return "No such file or directory"
    return f"at {size} bytes it is past {limits.current()._describe('file_bytes')}"
