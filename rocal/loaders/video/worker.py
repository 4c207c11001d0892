"""A worker process. It answers each JSON request on its socket with a line of text: empty if all
went well, and else what is wrong with the video."""

import json
import os
import socket
import sys
from functools import lru_cache
from pathlib import Path
from typing import Any

import av

from rocal import limits
from rocal._cache import write_entry
from rocal.loaders.video.decode import decode_frames, planes_of
from rocal.loaders.video.index import BadVideo, VideoIndex, index_path, stamp_of, stored_index
from rocal.loaders.video.scan import scan
from rocal.loaders.video.workers import MAX_MESSAGE_BYTES, READY

_ORPHAN_CHECK_SECONDS = 1
_MAX_PROBLEM_LENGTH = 1000


@lru_cache(maxsize=256)
def _index(folder: str, path: str, stamp: tuple[int, ...]) -> VideoIndex:
    return stored_index(Path(folder), path) or _make_index(folder, path)


def _make_index(folder: str, path: str) -> VideoIndex:
    index = scan(path)
    write_entry(index_path(Path(folder), path), index.to_bytes())
    return index


def _serve(request: dict[str, Any], memory: list[int]) -> None:
    folder, path = request["folder"], request["path"]
    if "frames" not in request:
        _make_index(folder, path)
        return
    if stamp_of(path) != request["stamp"]:
        raise BadVideo("the file has changed since the pipeline was built")
    index = _index(folder, path, tuple(request["stamp"]))
    offsets = dict(zip(request["frames"], request["offsets"], strict=True))
    for number, frame in decode_frames(path, index, request["frames"], request["gpu"]):
        planes = [plane.data for plane in planes_of(frame, index)]
        if os.pwritev(memory[0], planes, offsets[number]) != sum(plane.nbytes for plane in planes):
            raise MemoryError("no room for the frame")


def answer(request: dict[str, Any], memory: list[int]) -> str:
    try:
        _serve(request, memory)
    except (BadVideo, av.FFmpegError, OSError) as error:
        return getattr(error, "strerror", None) or str(error) or type(error).__name__
    except Exception as error:  # PyAV raises many kinds when a header makes no sense.
        return f"it cannot be decoded ({type(error).__name__}: {error})"
    return ""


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
        problem = answer(request, memory)[:_MAX_PROBLEM_LENGTH]
        for descriptor in memory:
            os.close(descriptor)
        channel.send(f"{problem}\n".encode(errors="replace"))


if __name__ == "__main__":
    try:
        main()
    except ConnectionError:
        sys.exit()  # The parent has gone.
