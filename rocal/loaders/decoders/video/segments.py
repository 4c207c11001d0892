"""MPEG transport and program streams may be segments that were joined end to end."""

from collections.abc import Callable, Sequence

import numpy as np

from rocal._dtypes import Array
from rocal.loaders.decoders.video.container import open_container
from rocal.loaders.decoders.video.contents import Contents
from rocal.loaders.decoders.video.index import BadVideo

_LONGEST_PAUSE_SECONDS = 10  # The ffmpeg command also takes a longer one for a new clock.
_FLAG_LEAD = 2  # FFmpeg marks a packet up to this many before the one where its counter jumps.


def first_damaged(marked: Sequence[int], keys: Array) -> int | None:
    """Of the packets that FFmpeg marks as corrupt, the first that no join explains.

    A transport stream counts its packets, and each segment counts afresh from its first key frame.
    Should data really be missing just before a key frame, it is for the decoder to notice.
    """
    return next((at for at in marked if not keys[at + 1 : at + 1 + _FLAG_LEAD].any()), None)


def check_one_track(
    contents: Contents, track: int, packets: int, progress: Callable[[], None]
) -> None:
    """If a later segment gives the video another id, FFmpeg takes that for another track."""
    with open_container(contents, merge_pmt_versions="1") as container:
        total = 0
        for packet in container.demux(container.streams[track]):
            progress()
            total += bool(packet.size)
    if total > packets:
        raise BadVideo(
            f"it is joined from segments whose video tracks have different ids, so only {packets} "
            f"of {total} packets can be read. Join them with ffmpeg's concat demuxer"
        )


def on_one_clock(times: Array, keys: Array, time_base: float) -> Array:
    """The packets' times, with each segment whose clock starts anew moved to follow the last.

    Within a segment, a key frame is shown after every packet that is stored before it.
    """
    starts = np.flatnonzero(keys[1:]) + 1
    latest = np.maximum.reduceat(times, [0, *starts])[:-1]  # In the run before each key frame.
    pauses = times[starts] - latest
    joins = starts[(pauses <= 0) | (pauses * time_base > _LONGEST_PAUSE_SECONDS)]
    if not len(joins):
        return times
    segments = np.split(times, joins)
    steps = np.concatenate([np.diff(np.sort(segment)) for segment in segments])
    step = int(np.median(steps)) if len(steps) else round(1 / 25 / time_base)
    for number in range(1, len(segments)):
        segment = segments[number]
        segments[number] = segment - segment.min() + segments[number - 1].max() + step
    return np.concatenate(segments)
