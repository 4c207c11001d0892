"""How requests and replies travel between a process and its forks.

Each is a pickle in an anonymous file, whose descriptor goes through the socket. The other side maps
the file, and so uses its arrays without copying them.
"""

import errno
import io
import os
import pickle
import socket
import struct
import time
import traceback
from typing import Any

from rocal import _native
from rocal.runtime.processes import anonymous_file

NUMBER = struct.Struct("q")  # A request's number, which its reply repeats.

_ALIGNMENT = 64
_COPIED_BELOW = 1 << 16  # A smaller file is read, which is quicker than mapping it.
_RETRY_SECONDS = 1e-3

Item = tuple[Any, ...]  # What a worker is to make. It starts with a sample's index, for errors.


def portable(error: BaseException) -> BaseException:
    """An error that survives pickling, with its traceback as a note."""
    note = f"In a worker process:\n{''.join(traceback.format_exception(error))}"
    try:
        copied = pickle.loads(pickle.dumps(error))
    except Exception:
        copied = RuntimeError(f"{type(error).__name__}: {error}")
    copied.add_note(note)
    return copied


def send(channel: socket.socket, number: int, file: io.FileIO) -> None:
    """Raises TimeoutError or BlockingIOError if there is no room for it yet."""
    try:
        socket.send_fds(channel, [NUMBER.pack(number)], [file.fileno()])
    except OSError as error:
        if error.errno != errno.ETOOMANYREFS:  # Linux limits the files that a user has under way.
            raise
        time.sleep(_RETRY_SECONDS)
        raise BlockingIOError from None


def dump(value: Any) -> io.FileIO:
    """The file has a count, that many sizes, and then the pickle and each of its arrays."""
    buffers: list[pickle.PickleBuffer] = []
    parts = [memoryview(pickle.dumps(value, 5, buffer_callback=buffers.append))]
    parts += [buffer.raw() for buffer in buffers]
    head = struct.pack(f"{len(parts) + 1}q", len(parts), *map(len, parts))
    file = anonymous_file("rocal-samples")
    try:
        with open(file.fileno(), "wb", closefd=False) as writer:
            for part in (memoryview(head), *parts):
                writer.writelines([part, bytes(-len(part) % _ALIGNMENT)])
    except BaseException:
        file.close()
        raise
    return file


def load(descriptor: int) -> Any:
    size = os.fstat(descriptor).st_size
    if size < _COPIED_BELOW:
        data = memoryview(os.pread(descriptor, size, 0))
    else:
        data = _native.map_file(descriptor, size).data
    (count,), parts = NUMBER.unpack_from(data), []
    start = NUMBER.size * (count + 1)
    for length in struct.unpack_from(f"{count}q", data, NUMBER.size):
        start += -start % _ALIGNMENT
        parts.append(data[start : start + length])
        start += length
    return pickle.loads(parts[0], buffers=parts[1:])
