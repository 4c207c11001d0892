"""Of the ranks that start together, one makes a cache entry and the others wait for it.

A lock only saves work, as every entry appears whole. So its holder touches the lock's file while it
makes progress, and the others go on without the lock if that stops.
"""

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from rocal._cache import if_possible
from rocal.backends.waiting import POLL_SECONDS
from rocal.runtime.reading import on_progress, progress, reading

if TYPE_CHECKING:
    import filelock

PATIENCE_SECONDS = 10.0

_RETRY_SECONDS = 0.002
_TOUCH_SECONDS = 0.1


@contextlib.contextmanager
def file_lock(path: Path, patience: float = PATIENCE_SECONDS) -> Iterator[bool]:
    """Holds a lock for a block, and says whether it got it.

    It does not if the holder has not called `progress()` for `patience` seconds, or on a file
    system that has no locks.
    """
    import filelock

    lock = filelock.FileLock(path, mode=0o600, fallback_to_soft=False)
    outer = on_progress.get()
    try:
        with if_possible(), reading(path):
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            _wait_for(lock, path, patience)
        if lock.is_locked:
            on_progress.set(_Toucher(path))
        yield lock.is_locked
    finally:
        on_progress.set(outer)
        lock.release()


def _wait_for(lock: "filelock.BaseFileLock", path: Path, patience: float) -> None:
    """The file's time is compared only with itself, as its clock may be another machine's."""
    import filelock

    last_touch, since = 0, time.monotonic()
    while time.monotonic() - since < patience:
        with contextlib.suppress(filelock.Timeout):
            lock.acquire(POLL_SECONDS, _RETRY_SECONDS)
            return
        progress()
        with contextlib.suppress(FileNotFoundError):
            if (touch := path.stat().st_mtime_ns) != last_touch:
                last_touch, since = touch, time.monotonic()


class _Toucher:
    """Shows those who wait that a lock's holder is at work."""

    def __init__(self, path: Path) -> None:
        self._path, self._last = path, time.monotonic()

    def __call__(self) -> None:
        if (now := time.monotonic()) - self._last > _TOUCH_SECONDS:
            self._last = now
            with if_possible(), reading(self._path):
                os.utime(self._path)
