"""Of the ranks that start together, one makes a cache entry and the others wait for it."""

import contextlib
import math
import time
from collections.abc import Iterator
from pathlib import Path

from rocal.backends.waiting import POLL_SECONDS
from rocal.runtime.reading import progress, reading

_RETRY_SECONDS = 0.002


@contextlib.contextmanager
def file_lock(path: Path, timeout: float = math.inf) -> Iterator[bool]:
    """Holds a lock for a block, and says whether it got it.

    It does not if the time runs out, or on a file system that has no locks.
    """
    import filelock

    lock = filelock.FileLock(path, mode=0o600, fallback_to_soft=False)
    deadline = time.monotonic() + timeout
    with contextlib.suppress(OSError), reading(path):
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        while not lock.is_locked and time.monotonic() < deadline:
            with contextlib.suppress(filelock.Timeout):
                lock.acquire(POLL_SECONDS, _RETRY_SECONDS)
            progress()
    try:
        yield lock.is_locked
    finally:
        lock.release()
