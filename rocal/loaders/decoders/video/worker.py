"""A worker process. It answers each JSON request on its socket with a line of text: empty if all
went well, and else what is wrong with the video."""

import errno
import json
import os
import select
import socket
import sys
import time
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

import av

from rocal import limits
from rocal._cache import write_entry
from rocal.loaders.decoders.room import check_room
from rocal.loaders.decoders.video.decode import decode_frames, planes_of
from rocal.loaders.decoders.video.index import (
    CHANGED,
    KEEPS_CHANGING,
    BadVideo,
    VideoIndex,
    index_path,
    stamp_of,
    stored_index,
)
from rocal.loaders.decoders.video.scan import scan
from rocal.loaders.decoders.video.workers import (
    MAX_MESSAGE_BYTES,
    OUT_OF_DESCRIPTORS,
    OUT_OF_MEMORY,
    READY,
)

_ORPHAN_CHECK_SECONDS = 1
_MAX_PROBLEM_LENGTH = 1000
_PULSE_SECONDS = 0.02
_ATTEMPTS = 3
_PROBE_BYTES = 128 << 20  # Over the largest frames in common use.


class _Pulse:
    """Tells the parent that a scan is going on, unless it has stopped listening."""

    def __init__(self, channel: socket.socket) -> None:
        self._channel, self._last = channel, 0.0
        self._room = select.poll()
        self._room.register(channel, select.POLLOUT)

    def __call__(self) -> None:
        if (now := time.monotonic()) - self._last > _PULSE_SECONDS and self._room.poll(0):
            self._last = now
            self._channel.send(READY)


@lru_cache(maxsize=256)
def _index(folder: str, path: str, stamp: tuple[int, ...]) -> VideoIndex:
    return stored_index(Path(folder), path) or _keep(folder, path, scan(path))


def _keep(folder: str, path: str, index: VideoIndex) -> VideoIndex:
    write_entry(index_path(Path(folder), path), index.to_bytes())
    return index


def _serve(request: dict[str, Any], memory: list[int], pulse: Callable[[], None]) -> None:
    """Starts again if the file changes meanwhile. A mere chmod looks like a change."""
    path = request["path"]
    for _ in range(_ATTEMPTS):
        stamp = stamp_of(path)
        try:
            _attempt(request, stamp, memory, pulse)
        except Exception:
            if stamp_of(path) == stamp:
                raise
        else:
            if stamp_of(path) == stamp:
                return
    raise BadVideo(KEEPS_CHANGING)


def _attempt(
    request: dict[str, Any], stamp: list[int], memory: list[int], pulse: Callable[[], None]
) -> None:
    folder, path = request["folder"], request["path"]
    if "frames" not in request:
        _keep(folder, path, scan(path, pulse))
        return
    index = _index(folder, path, tuple(stamp))
    if index.digest != request["digest"]:
        raise BadVideo(CHANGED)
    offsets = dict(zip(request["frames"], request["offsets"], strict=True))
    for number, frame in decode_frames(path, index, request["frames"], request["gpu"]):
        planes = [plane.data for plane in planes_of(frame, index)]
        if os.pwritev(memory[0], planes, offsets[number]) != sum(plane.nbytes for plane in planes):
            raise MemoryError("no room for the frame")


def answer(request: dict[str, Any], memory: list[int], pulse: Callable[[], None]) -> str:
    try:
        _serve(request, memory, pulse)
    except Exception as error:  # PyAV raises many kinds when a header makes no sense.
        if shortage := _shortage(error):
            return shortage
        if isinstance(error, BadVideo | av.FFmpegError | OSError):
            return getattr(error, "strerror", None) or str(error) or type(error).__name__
        return f"it cannot be decoded ({type(error).__name__}: {error})"
    return ""


def _shortage(error: Exception) -> str | None:
    """FFmpeg may take a failed allocation for damage, or an absurd header for a lack of memory."""
    number = getattr(error, "errno", 0)
    if number in (errno.EMFILE, errno.ENFILE):
        return OUT_OF_DESCRIPTORS
    if not isinstance(error, av.FFmpegError) and (
        isinstance(error, MemoryError) or number in (errno.ENOMEM, errno.ENOSPC)
    ):
        return OUT_OF_MEMORY
    try:
        check_room(_PROBE_BYTES)
    except MemoryError:
        return OUT_OF_MEMORY
    except OSError:
        return OUT_OF_DESCRIPTORS
    return None


def main() -> None:
    channel, parent = socket.socket(fileno=int(sys.argv[1])), int(sys.argv[2])
    channel.send(READY)
    channel.settimeout(_ORPHAN_CHECK_SECONDS)
    while os.getppid() == parent:  # A fork of the parent could keep the socket open.
        try:
            message, memory, _, _ = socket.recv_fds(channel, MAX_MESSAGE_BYTES, 1)
        except TimeoutError:
            continue
        if not message:
            return
        request = json.loads(message)
        limits._enforce(limits.Limits(**request["limits"]))
        problem = answer(request, memory, _Pulse(channel))[:_MAX_PROBLEM_LENGTH]
        for descriptor in memory:
            os.close(descriptor)
        channel.send(f"{problem}\n".encode(errors="replace"))


if __name__ == "__main__":
    try:
        main()
    except ConnectionError:
        sys.exit()  # The parent has gone.
