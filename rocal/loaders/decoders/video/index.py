"""The index of one video file, and its stored form, which docs/stored-formats.md describes."""

import errno
import hashlib
import json
import os
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from rocal import limits
from rocal._cache import entry_path, file_version, read_entry
from rocal._dtypes import Array
from rocal._shortage import reraise_unless_bad_sample
from rocal.graph.open_file import OnDisk, OpenFile
from rocal.runtime.reading import reading

FOLDER = "video-index-v3"
VERSION = 3

PACKET = np.dtype([("offset", "<i8"), ("size", "<i4")])
# The packet that a frame comes from, the packet to start decoding at, and its time in seconds.
FRAME = np.dtype([("packet", "<i4"), ("key", "<i4"), ("time", "<f8")])
UNSPECIFIED = 2  # In ITU-T H.273.
PLANAR_RGB = "gbrp"

CHANGED = "the file has changed since the pipeline was built"
KEEPS_CHANGING = "the file changes while it is read"
# The errors that are the fault of the storage and not of the video, and so may be temporary.
UNREACHABLE = {
    os.strerror(number)
    for number in (errno.ENOENT, errno.EACCES, errno.EIO, errno.ESTALE, errno.ENOTCONN)
}


class BadVideo(Exception):
    """Says why a video or audio file cannot be read. The file becomes a bad sample."""


def unreadable(error: OSError) -> BadVideo:
    """Blames the file for an error. If the machine is at fault, this raises the error itself."""
    reraise_unless_bad_sample(error)
    return BadVideo(error.strerror)


@dataclass(frozen=True)
class VideoIndex:
    """All that is needed to choose a video's frames and to decode them."""

    stamp: list[int]  # The FileVersion that it was made from, if that was on a disk.
    codec: str
    codec_tag: str
    extradata: str  # In hexadecimal.
    # How packets are found. With "direct" they are read from their offsets. With "demuxed" the
    # container is read from its start. "counted" does that too, and can tell the frames apart only
    # by counting them from the first.
    access: str
    size: list[int]  # Height and width as stored.
    pixel_format: str  # Planar: the one that frames are delivered from.
    chroma_shift: list[int]
    color_space: int  # As in ITU-T H.273.
    full_range: bool
    orientation: int  # As in EXIF.
    packets: Array  # In decoding order.
    frames: Array  # In display order.
    track: int = 0  # Its number among all of the container's streams.
    bits: int = 8  # Of a sample, as it is coded.
    interlaced: bool = False  # Whether the first frame is.
    transfer: int = UNSPECIFIED  # These two are numbered as in ITU-T H.273 too.
    primaries: int = UNSPECIFIED
    pixel_aspect_ratio: float = 1.0  # A stored pixel's width over its height.

    @cached_property
    def digest(self) -> int:
        """A hash of everything but the stamp, so it survives touching or copying the file."""
        stored = replace(self, stamp=[]).to_bytes()
        return int.from_bytes(hashlib.sha256(stored).digest()[:8], signed=True)

    def planes(self, precise: bool) -> tuple[str, int]:
        """The pixel format that frames are delivered in, and its bits. Video that is not planar YUV
        is converted to planar RGB, which has over 8 bits only for `precise` output."""
        if self.pixel_format != PLANAR_RGB:
            return self.pixel_format, self.bits
        return (f"{PLANAR_RGB}16le", 16) if precise and self.bits > 8 else (PLANAR_RGB, 8)

    def run_for(self, numbers: list[int]) -> slice:
        """The packets that it takes to decode some frames, which have the same key frame."""
        last = self.frames["packet"][numbers].max()
        return slice(int(self.frames["key"][numbers[0]]), int(last) + 1)

    def to_bytes(self) -> bytes:
        """A line of JSON, then the two tables."""
        head = {field.name: getattr(self, field.name) for field in fields(self)}
        head |= {"version": VERSION, "packets": len(self.packets), "frames": len(self.frames)}
        return b"".join([json.dumps(head).encode(), b"\n", self.packets.data, self.frames.data])

    @classmethod
    def from_bytes(cls, stored: bytes) -> Self:
        line, _, tables = stored.partition(b"\n")
        head = json.loads(line)
        del head["version"]
        head["packets"] = np.frombuffer(tables, PACKET, head["packets"])
        head["frames"] = np.frombuffer(tables, FRAME, head["frames"], head["packets"].nbytes)
        return cls(**head)


def check_limits(height: int, width: int, frames: int) -> None:
    allowed = limits.current()
    if limit := allowed._passed_by(height, width):
        raise BadVideo(f"at {width}x{height} it is past {limit}")
    if frames > allowed.video_frames:
        raise BadVideo(f"it is past {allowed._describe('video_frames')}")


def stamp_of(file: object) -> list[int]:
    """The version of a file on a disk. Any other file has its version in its key instead."""
    if not isinstance(file, OnDisk):
        return []
    try:
        with reading(file.path):
            return list(file_version(file.path))
    except OSError as error:
        raise unreadable(error) from None


def check_opens(path: str) -> None:
    """Raises BadVideo if the file cannot be opened, which is far quicker than asking a worker."""
    try:
        with reading(path):
            os.close(os.open(path, os.O_RDONLY | os.O_NONBLOCK))
    except BlockingIOError:
        pass  # Someone has a lease on it, for which the worker waits.
    except OSError as error:
        raise unreadable(error) from None


def index_path(folder: Path, file: OpenFile) -> Path:
    """Where in a cache folder a file's index belongs."""
    if not isinstance(file, OnDisk):
        return entry_path(folder, f"\0{file.key}".encode())
    with reading(file.path):
        place = os.path.realpath(file.path)
    stretch = "" if file.size is None else f"\0{file.offset} {file.size}"
    return entry_path(folder, os.fsencode(place + stretch))


def stored_index(entry: Path, stamp: list[int]) -> VideoIndex | None:
    """Loads a cached index. Returns None if there is none for this version of the file.

    The limits are checked again, since they may have been higher when the index was made.
    """
    with reading(entry):
        stored = read_entry(entry)
    index = VideoIndex.from_bytes(stored) if stored else None
    if not index or index.stamp != stamp:
        return None
    check_limits(index.size[0], index.size[1], len(index.packets))
    return index
