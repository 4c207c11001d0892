"""Sends a job to a worker, with the bytes of any file that the worker cannot read for itself."""

import errno

import numpy as np

from rocal import limits
from rocal._dtypes import Array
from rocal.backends.base import Backend
from rocal.backends.memory import Buffer
from rocal.backends.waiting import Work
from rocal.errors import printable
from rocal.graph.open_file import Elsewhere, OnDisk, OpenFile, Piece
from rocal.graph.rows import Rows
from rocal.loaders.decoders.video.contents import Pieces
from rocal.loaders.decoders.video.index import BadVideo, unreadable
from rocal.loaders.decoders.video.messages import (
    OUT_OF_DESCRIPTORS,
    OUT_OF_MEMORY,
    Decoding,
    Job,
    Reply,
    Task,
)
from rocal.loaders.decoders.video.workers import Workers

SHORT_BYTES = 4 << 20  # Up to this size, a file is quicker to fetch whole than in pieces.
# The smallest request. It is also the widest gap between packets that one request spans.
LEAST_BYTES = 64 << 10
_MAX_TURNS = 8  # After a worker has asked for more so often, the whole file is fetched.


def workers_of(backend: Backend) -> Workers:
    return backend.service(Workers, lambda: Workers(backend.thread_count))


def ask(
    backend: Backend,
    rows: Rows,
    file: OpenFile,
    task: Task,
    memory: Buffer | None = None,
    cost: int = 1,
) -> Work[tuple[Reply, bytes]]:
    """Has a worker do a task, and fetches more of the file whenever the worker lacks some.

    Returns the reply, and any index or sound that came with it. Raises BadVideo. Frames are written
    to `memory`, and `cost` is used to balance the workers' loads.
    """
    pieces, turn = list[Piece](), 0
    if isinstance(file, Elsewhere):
        pieces = yield from read_pieces(backend, rows, file, _first_ranges(file, task))
    while True:
        job = Job(file if isinstance(file, OnDisk) else _for_worker(file, pieces), task)
        request = workers_of(backend).submit(job, memory, cost)
        try:
            yield request
        finally:
            request.wanted = False
        reply = request.reply
        assert reply
        if not reply.missing or isinstance(file, OnDisk):
            _raise_if_failed(reply.problem, job.file.path)
            return reply, request.attached
        turn += 1
        offset, size = reply.missing if turn < _MAX_TURNS else (0, file.size)
        ranges = np.array([[offset, min(max(size, LEAST_BYTES), file.size - offset)]])
        more = yield from read_pieces(backend, rows, file, ranges)
        pieces = more if size == file.size else pieces + more


def read_pieces(backend: Backend, rows: Rows, file: Elsewhere, ranges: Array) -> Work[list[Piece]]:
    nbytes, allowed = int(ranges[:, 1].sum()), limits.current()
    if nbytes > allowed.file_bytes:
        limit = allowed._describe("file_bytes")
        raise BadVideo(f"{nbytes} bytes of it are needed at once, which is past {limit}")
    try:
        return (yield from file.read(backend, rows, ranges)) if nbytes else []
    except OSError as error:
        raise unreadable(error) from None


def ranges_of(packets: Array) -> Array:
    """Merges nearby packets into a few ranges. Returns their offsets and sizes, in order."""
    packets = np.sort(packets, order="offset")
    starts, ends = packets["offset"], np.maximum.accumulate(packets["offset"] + packets["size"])
    firsts = np.flatnonzero(np.append(True, starts[1:] > ends[:-1] + LEAST_BYTES))
    return np.c_[starts[firsts], np.maximum.reduceat(ends, firsts) - starts[firsts]]


def _first_ranges(file: Elsewhere, task: Task) -> Array:
    """The bytes to send with a job, before the worker has asked for any."""
    if not isinstance(task, Decoding):
        return np.array([[0, file.size if file.size <= SHORT_BYTES else LEAST_BYTES]])
    index = task.video_index
    if index.access != "direct":
        return np.array([[0, file.size]])
    return ranges_of(index.packets[index.run_for(list(task.offsets))])


def _for_worker(file: Elsewhere, pieces: list[Piece]) -> Pieces:
    return Pieces(file.name, file.size, [(each.offset, each.data) for each in pieces])


def _raise_if_failed(problem: str, path: str) -> None:
    message = printable(f"a video worker ran {problem} for {path or 'a video in memory'}")
    if problem == OUT_OF_MEMORY:
        raise MemoryError(message)
    if problem == OUT_OF_DESCRIPTORS:
        raise OSError(errno.EMFILE, message)
    if problem:
        raise BadVideo(problem)
