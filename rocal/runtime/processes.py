"""Helper processes, for libraries that would need the GIL, and the memory that they write to.

They are plain child processes, so the user's script needs no `__main__` guard.
"""

import contextlib
import ctypes
import errno
import io
import mmap
import os
import pickle
import select
import socket
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from rocal.backends.memory import Block, Pool

_KILL_SECONDS = 0.5  # A process that takes longer to die is stuck in the kernel.
_MFD_CLOEXEC = 1
_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",
    # Otherwise glibc maps fresh pages for every block that arrives, and every frame that is
    # decoded.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(64 << 20),
}
_C_LIBRARY = ctypes.CDLL(None, use_errno=True)


def anonymous_file(name: str) -> io.FileIO:
    """An empty file in memory, which has no path. `name` only labels it in /proc.

    This asks the C library, because conda-forge builds Python without `os.memfd_create`.
    """
    descriptor = _C_LIBRARY.memfd_create(name.encode(), _MFD_CLOEXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return io.FileIO(descriptor, "r+")


def new_message(contents: object) -> io.FileIO:
    """An anonymous file for another process. Only rocal writes messages, so they are pickles."""
    file = anonymous_file("rocal-message")
    write_message(file.fileno(), contents)
    return file


def write_message(descriptor: int, contents: object) -> None:
    with open(descriptor, "wb", closefd=False) as file:
        file.seek(0)
        pickle.dump(contents, file, protocol=5)  # This one writes arrays without a copy.


def read_message(descriptor: int) -> Any:
    with open(descriptor, "rb", closefd=False) as file:
        file.seek(0)
        return pickle.load(file)


class SharedMemory(Pool):
    """Each block is an anonymous file, whose descriptor is the buffer's `owner[0]`."""

    def __init__(self) -> None:
        super().__init__()
        # If a buffer dies in a cycle, the collector must not close the file that it hands back.
        self._files: set[object] = set()

    def _allocate(self, capacity: int) -> Block:
        file = anonymous_file("rocal-frames")
        file.truncate(capacity)
        try:
            mapping = np.frombuffer(mmap.mmap(file.fileno(), capacity), np.uint8)
        except OSError as error:
            file.close()
            raise MemoryError if error.errno == errno.ENOMEM else error from None
        self._files.add(file)
        return Block(mapping.ctypes.data, capacity, (file, mapping))

    def _free(self, block: Block) -> None:
        self._files.discard(block.owner[0])
        block.owner[0].close()
        super()._free(block)


class WorkerProcess:
    """Runs a module. Its arguments are its end of `channel`, any `descriptors`, and our pid."""

    def __init__(self, module: str, *descriptors: int) -> None:
        self.channel, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        paths = os.pathsep.join(map(os.path.abspath, sys.path))
        with theirs:
            passed = [theirs.fileno(), *descriptors]
            self.process = subprocess.Popen(
                [sys.executable, "-Pm", module, *map(str, [*passed, os.getpid()])],
                stdin=subprocess.DEVNULL,
                pass_fds=passed,
                env=os.environ | _ENVIRONMENT | {"PYTHONPATH": paths},
                process_group=0,  # Ctrl-C is the parent's to handle.
            )


def await_message(workers: Iterable[WorkerProcess], seconds: float) -> list[WorkerProcess]:
    """Returns those that have sent a message, or have gone."""
    waiting, by_channel = select.poll(), {worker.channel.fileno(): worker for worker in workers}
    for channel in by_channel:
        waiting.register(channel, select.POLLIN)
    return [by_channel[channel] for channel, _ in waiting.poll(seconds * 1000)]


def kill(workers: Sequence[WorkerProcess]) -> None:
    for worker in workers:
        worker.process.kill()
        worker.channel.close()
    deadline = time.monotonic() + _KILL_SECONDS
    for worker in workers:
        with contextlib.suppress(subprocess.TimeoutExpired):
            worker.process.wait(deadline - time.monotonic())
