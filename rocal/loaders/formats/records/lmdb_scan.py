"""Finds where the values of an LMDB database lie in its file.

LMDB maps the file and trusts it, so a damaged one can crash whoever walks through it. That is done
once, in a child process. Batches then read the values as they read any other records.
"""

import os
import signal
import sys
from array import array
from typing import Any

import numpy as np

from rocal._dtypes import Array
from rocal._extras import import_extra
from rocal.errors import printable
from rocal.runtime.processes import (
    WorkerProcess,
    anonymous_file,
    kill,
    read_message,
    write_message,
)
from rocal.runtime.reading import progress

_BYTES_BETWEEN_REPORTS = 16 << 20
_LEAST_ENTRY_BYTES = 10


def scan_lmdb(path: str) -> tuple[Array, bytes, bytes]:
    """Has a child process scan the database, and returns what `Format.scan` does.

    The caller notices a stall, so this only passes on the child's reports of progress.
    """
    import_extra("lmdb", "caffe")
    with anonymous_file("rocal-lmdb") as file:
        write_message(file.fileno(), path)
        worker = WorkerProcess(__name__, file.fileno())
        try:
            while worker.channel.recv(1):  # It ends when the child does.
                progress()
            if status := worker.process.wait():
                cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
                raise RuntimeError(f"it is damaged: LMDB failed on it ({cause})")
        finally:
            kill([worker])
        found = read_message(file.fileno())
    if isinstance(found, str):
        raise RuntimeError(found)
    return found


def _entries(lmdb: Any, path: str, channel: int) -> tuple[Array, bytes, bytes]:
    """Walks through the database, in the child process. It reports progress on `channel`."""
    database, size = lmdb.open(path, subdir=False, readonly=True, lock=False), os.path.getsize(path)
    needed = (database.info()["last_pgno"] + 1) * database.stat()["psize"]
    if size < needed:
        raise ValueError(f"it is cut short, at {size} of {needed} bytes")
    count, start = database.stat()["entries"], None
    max_entries = min(count, size // _LEAST_ENTRY_BYTES)
    ranges, keys, unreported = array("q"), list[bytes](), 0
    for key, value in database.begin(buffers=True).cursor():
        offset = 0
        if value:  # It points into the mapped file, so its address gives its offset.
            address = np.frombuffer(value, np.uint8).ctypes.data
            start = start or _start_of_mapping(address)
            offset = address - start
        if len(keys) >= max_entries or not 0 <= offset <= size - len(value):
            raise ValueError("it is damaged: its tree of keys makes no sense")
        ranges.extend((offset, len(value)))
        keys.append(printable(bytes(key).decode(errors="surrogateescape")).encode())
        unreported += len(value) + 1024  # So that tiny values count as work too.
        if unreported > _BYTES_BETWEEN_REPORTS:
            os.write(channel, b".")
            unreported = 0
    if len(keys) != count:
        raise ValueError(f"it is damaged: only {len(keys)} of its {count} keys can be found")
    return np.array(ranges, np.int64).reshape(-1, 2), b"\0".join([*keys, b""]), b""


def _start_of_mapping(address: int) -> int:
    """The address of byte 0 of the file that is mapped at this one."""
    with open("/proc/self/maps", "rb") as maps:
        for line in maps:
            span, _, offset, *_ = line.split()
            start, end = (int(each, 16) for each in span.split(b"-"))
            if start <= address < end:
                return start - int(offset, 16)
    raise ValueError("it is damaged: a value lies outside it")


def main() -> None:
    channel, file = map(int, sys.argv[1:3])
    lmdb, path = import_extra("lmdb", "caffe"), read_message(file)
    try:
        write_message(file, _entries(lmdb, path, channel))
    except (lmdb.Error, ValueError) as error:
        write_message(file, str(error).removeprefix(f"{path}: "))


if __name__ == "__main__":
    main()
