"""Opens a video file, and chooses among its tracks."""

import contextlib
from collections import Counter
from collections.abc import Iterator
from typing import Any

import av

from rocal import _native
from rocal.loaders.decoders.video.contents import Contents, Stream
from rocal.loaders.decoders.video.index import BadVideo

# Playlists and the like could name other files and hosts.
VIDEO_CONTAINERS = (
    "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,mxf,ivf,nut,yuv4mpegpipe,gif,h264,hevc,m4v"
)
_PICTURES = av.stream.Disposition.attached_pic | av.stream.Disposition.timed_thumbnails
# A title need not be UTF-8. PyAV 18 must be told to bear that, and 19 has no such argument.
ANY_TAGS: dict[str, Any] = {"metadata_errors": "ignore"} if av.__version__.startswith("18.") else {}


def open_container(contents: Contents, kinds: str = VIDEO_CONTAINERS, /, **options: str) -> Any:
    if not contents.size:
        raise BadVideo("the file is empty")
    options |= {"format_whitelist": kinds, "protocol_whitelist": "none"}
    options["max_pixels"] = str(_native.MAX_PIXELS)
    return av.open(Stream(contents), "r", options=options, **ANY_TAGS)


@contextlib.contextmanager
def open_video(contents: Contents, track: int | None = None) -> Iterator[tuple[Any, Any]]:
    """The container and one of its streams: by default, the main video."""
    with open_container(contents) as container:
        stream = _main_stream(contents, container) if track is None else container.streams[track]
        stream.codec_context.thread_count = 1
        yield container, stream


def _main_stream(contents: Contents, container: Any) -> Any:
    """Prefers a moving picture to a still one, then the default track, then the largest, and then
    the first."""
    streams = [
        stream
        for stream in container.streams.video
        if stream.codec_context and not stream.disposition & _PICTURES
    ]
    if not streams:
        raise BadVideo("it has no video stream that can be decoded")
    moving = _moving_tracks(contents, [stream.index for stream in streams]) if streams[1:] else ()
    return max(
        streams,
        key=lambda stream: (
            stream.index in moving,
            bool(stream.disposition & av.stream.Disposition.default),
            stream.codec_context.height * stream.codec_context.width,
        ),
    )


def _moving_tracks(contents: Contents, tracks: list[int]) -> set[int]:
    """The tracks that have more than one frame. Many containers do not state the number."""
    counts = Counter[int]()
    with open_container(contents) as container:
        for packet in container.demux([container.streams[track] for track in tracks]):
            counts[packet.stream.index] += bool(packet.size)
            if all(counts[track] > 1 for track in tracks):
                break
    return {track for track in tracks if counts[track] > 1}
