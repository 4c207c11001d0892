"""What a pipeline and its video workers tell each other.

A job is pickled into an anonymous file, whose descriptor goes through the worker's socket. The
reply is JSON. A new index in its stored form, or decoded sound, comes with it in another such file.
Nothing that comes from a worker is unpickled, because a worker runs FFmpeg on untrusted bytes.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from rocal import limits
from rocal.graph.open_file import OnDisk
from rocal.loaders.decoders.video.contents import Pieces
from rocal.loaders.decoders.video.index import VideoIndex

MAX_MESSAGE_BYTES = 1 << 14
READY = b"ready"  # Sent at the start, and now and then while a long scan goes well.
# Problems that are no fault of the video.
OUT_OF_MEMORY, OUT_OF_DESCRIPTORS = "out of memory", "out of file descriptors"


class Indexing(NamedTuple):
    """Asks for a video's index."""

    entry: Path | None  # Where to keep it too.


class Decoding(NamedTuple):
    """Asks for some frames that have the same key frame."""

    video_index: VideoIndex
    # By a frame's number: where it goes in the memory that comes with this.
    offsets: dict[int, int]
    precise: bool = False  # See `VideoIndex.planes`.


class AudioDecoding(NamedTuple):
    """Asks for a file's sound, or for a stretch of it in seconds."""

    start: float = 0.0
    duration: float | None = None
    # Whether `start` is a time as a video's frames have them, and does not count from the first
    # sample. Then the stretch is silent wherever the track has no sound.
    on_file_clock: bool = False


Task = Indexing | Decoding | AudioDecoding


@dataclass(frozen=True)
class Job:
    """One thing for a worker to do with one video."""

    file: OnDisk | Pieces
    task: Task
    allowed: limits.Limits = field(default_factory=limits.current)


class Reply(NamedTuple):
    """How a job went."""

    problem: str = ""  # What is wrong with the video, if anything.
    missing: Sequence[int] | None = None  # The offset and size of bytes that the job lacks.
    kept: bool = False  # Whether the index is in its entry.
    seconds: float = 0.0
    decoder_seconds: float = 0.0  # Those that FFmpeg's decoder took.
    sound: Sequence[int] = ()  # The rate and the channels of any sound that comes with it.
