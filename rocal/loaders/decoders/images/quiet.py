"""Keeps OpenCV and tifffile from printing while they read a file for rocal.

Both write what they dislike about a file to standard error, without naming the file. rocal reports
a damaged file as a bad sample instead.
"""

import contextlib
import logging
import os
import threading
from collections.abc import Iterator
from typing import Any

_OPENCV_SILENT = 0  # cv::utils::logging::LOG_LEVEL_SILENT.


class _OpenCvLog:
    """Turns OpenCV's log off while at least one thread is decoding.

    OpenCV has one log level for the whole process, and none for a thread or a call. So the first
    thread to start decoding saves the user's level, and the last one to finish restores it.
    """

    def __init__(self) -> None:
        self._lock = threading.RLock()
        # Unlike a count, a set is put right by the next call after one that Ctrl-C cut short.
        self._threads: set[int] = set()
        self._user_level = _OPENCV_SILENT

    @contextlib.contextmanager
    def silenced(self) -> Iterator[None]:
        log, thread = _opencv_logging(), threading.get_ident()
        try:
            with self._lock:
                level = log.getLogLevel()
                # If the log is on although others are decoding, the user has just set a level.
                if level != _OPENCV_SILENT or not self._threads:
                    self._user_level = level
                self._threads.add(thread)
                log.setLogLevel(_OPENCV_SILENT)
            yield
        finally:
            with self._lock:
                if self._threads == {thread}:
                    self._restore()
                self._threads.discard(thread)

    def after_fork(self) -> None:
        """The child has none of the threads that were decoding, so they would never finish."""
        if self._threads:
            self._restore()
        self._lock, self._threads = threading.RLock(), set()

    def _restore(self) -> None:
        if (log := _opencv_logging()).getLogLevel() == _OPENCV_SILENT:
            log.setLogLevel(self._user_level)


def _opencv_logging() -> Any:
    """The module that has `setLogLevel`. In OpenCV 4.12 that is cv2 itself."""
    import cv2

    return getattr(cv2.utils, "logging", cv2)


_opencv_log = _OpenCvLog()
os.register_at_fork(after_in_child=_opencv_log.after_fork)
quiet_opencv = _opencv_log.silenced


class _TifffileFilter(threading.local):
    """A logging filter that drops tifffile's messages, but only on threads that have muted it."""

    muted = False

    def filter(self, record: logging.LogRecord) -> bool:
        return not self.muted


_tifffile_filter = _TifffileFilter()


@contextlib.contextmanager
def quiet_tifffile() -> Iterator[None]:
    """Drops what tifffile logs on this thread. The user's own calls of it are logged as usual."""
    logging.getLogger("tifffile").addFilter(_tifffile_filter)  # It is added only once.
    try:
        _tifffile_filter.muted = True
        yield
    finally:
        _tifffile_filter.muted = False
