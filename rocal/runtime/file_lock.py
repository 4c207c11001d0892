"""Of the ranks that start together, one makes a cache entry and the others wait for it."""

import contextlib
import fcntl
import time
from collections.abc import Iterator
from pathlib import Path

from rocal.backends.waiting import POLL_SECONDS
from rocal.runtime.watch import progress, reading


@contextlib.contextmanager
def one_at_a_time(lock: Path) -> Iterator[None]:
    """Only saves work: without locks, as on some network file systems, every rank goes ahead."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError), reading(lock):
            lock.parent.mkdir(0o700, parents=True, exist_ok=True)
            file = stack.enter_context(lock.open("wb"))
            while not _take(file.fileno()):
                time.sleep(POLL_SECONDS)
                progress()
            stack.callback(fcntl.flock, file, fcntl.LOCK_UN)  # A forked child may keep it open.
        yield


def _take(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
