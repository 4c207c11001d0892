"""A worker process, which runs PyAV. messages.py describes its jobs and replies."""

import contextlib
import errno
import io
import json
import os
import select
import socket
import sys
import time
from collections.abc import Callable

import av

from rocal import limits
from rocal._cache import write_entry
from rocal.loaders.decoders.audio.track import decode_audio
from rocal.loaders.decoders.room import check_room
from rocal.loaders.decoders.video.contents import Contents, Missing, open_contents
from rocal.loaders.decoders.video.decode import Stopwatch, decode_frames, planes_of
from rocal.loaders.decoders.video.index import (
    CHANGED,
    KEEPS_CHANGING,
    BadVideo,
    VideoIndex,
    stamp_of,
    stored_index,
)
from rocal.loaders.decoders.video.messages import (
    MAX_MESSAGE_BYTES,
    OUT_OF_DESCRIPTORS,
    OUT_OF_MEMORY,
    READY,
    AudioDecoding,
    Decoding,
    Indexing,
    Job,
    Reply,
    Task,
)
from rocal.loaders.decoders.video.scan import scan
from rocal.runtime.processes import anonymous_file, read_message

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


def _serve(job: Job, memory: int, pulse: Callable[[], None]) -> tuple[Reply, bytes]:
    """Does a job, and starts again if the file changes meanwhile, even by a chmod."""
    for _ in range(_ATTEMPTS):
        stamp, index, reply, attached = stamp_of(job.file), None, Reply(), b""
        try:
            with open_contents(job.file) as contents:
                if isinstance(job.task, Indexing):
                    index = scan(contents, stamp, pulse)
                elif isinstance(job.task, AudioDecoding):
                    samples, rate = decode_audio(contents, job.task)
                    reply, attached = Reply(sound=(rate, samples.shape[1])), samples.tobytes()
                else:
                    _decode(contents, stamp, job.task, memory)
        except Exception:
            if stamp_of(job.file) == stamp:
                raise
        else:
            if stamp_of(job.file) != stamp:
                continue
            if index:
                return Reply(kept=_keep(index, job.task)), index.to_bytes()
            return reply, attached
    raise BadVideo(KEEPS_CHANGING)


def _decode(contents: Contents, stamp: list[int], task: Decoding, memory: int) -> None:
    index, offsets, precise = task
    if stamp != index.stamp and scan(contents, stamp).digest != index.digest:
        raise BadVideo(CHANGED)
    for number, frame in decode_frames(contents, index, list(offsets)):
        planes = [plane.data for plane in planes_of(frame, index, precise)]
        if os.pwritev(memory, planes, offsets[number]) != sum(plane.nbytes for plane in planes):
            raise MemoryError("no room for the frame")


def _keep(index: VideoIndex, task: Task) -> bool:
    """Writes a new index to the cache, and says whether it can be read back."""
    if not (isinstance(task, Indexing) and task.entry):
        return False
    write_entry(task.entry, index.to_bytes())
    return stored_index(task.entry, index.stamp) is not None


def _in_a_file(attached: bytes) -> io.FileIO:
    file = anonymous_file("rocal-reply")
    with open(file.fileno(), "wb", closefd=False) as buffered:
        buffered.write(attached)
    return file


def answer(descriptors: list[int], pulse: Callable[[], None]) -> tuple[Reply, io.FileIO | None]:
    """Takes the files of a job and of its memory. Returns the reply, and any file for it."""
    started, Stopwatch.seconds = time.perf_counter(), 0.0
    try:
        job: Job = read_message(descriptors[0])
        limits._enforce(job.allowed)
        reply, attached = _serve(job, descriptors[-1], pulse)
        file = _in_a_file(attached) if attached else None
    except Missing as missing:
        return Reply(missing=missing.args), None
    except Exception as error:  # PyAV raises many kinds when a header makes no sense.
        return Reply((_shortage(error) or _cause(error))[:_MAX_PROBLEM_LENGTH]), None
    seconds = time.perf_counter() - started
    return reply._replace(seconds=seconds, decoder_seconds=Stopwatch.seconds), file


def _cause(error: Exception) -> str:
    if isinstance(error, BadVideo | av.FFmpegError | OSError):
        return getattr(error, "strerror", None) or str(error) or type(error).__name__
    return f"it cannot be decoded ({type(error).__name__}: {error})"


def _shortage(error: Exception) -> str | None:
    """Says whether the machine has run out of memory or descriptors, and so the video is not to
    blame.

    FFmpeg's own errors cannot be trusted for this. It may report a failed allocation as damage, or
    an absurd header as a lack of memory.
    """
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
            message, descriptors, flags, _ = socket.recv_fds(channel, MAX_MESSAGE_BYTES, 2)
        except TimeoutError:
            continue
        if not message:
            return
        reply, file = Reply(OUT_OF_DESCRIPTORS), None
        if not flags & socket.MSG_CTRUNC:
            reply, file = answer(descriptors, _Pulse(channel))
        for descriptor in descriptors:
            os.close(descriptor)
        channel.settimeout(None)  # The parent may be busy for long, with its socket full.
        with file or contextlib.nullcontext():
            socket.send_fds(channel, [json.dumps(reply).encode()], [file.fileno()] if file else [])
        channel.settimeout(_ORPHAN_CHECK_SECONDS)


if __name__ == "__main__":
    try:
        main()
    except ConnectionError:
        sys.exit()  # The parent has gone.
