"""Decodes a file's sound with FFmpeg. This runs in a video worker."""

import math
from collections.abc import Iterator
from typing import Any

import av
import numpy as np

from rocal import limits
from rocal._dtypes import Array
from rocal.loaders.decoders.video.container import VIDEO_CONTAINERS, open_container
from rocal.loaders.decoders.video.contents import Contents
from rocal.loaders.decoders.video.index import BadVideo
from rocal.loaders.decoders.video.messages import AudioDecoding
from rocal.loaders.decoders.video.mp4 import need_header

_CONTAINERS = f"{VIDEO_CONTAINERS},mp3,aac,wav,w64,flac,aiff,caf,au,nistsphere,amr,ac3,eac3,wv"
# A lossy codec needs some packets before it gives the right samples. Nearer the start than twice
# this, decoding simply begins there.
_LEAD_SECONDS = 0.5
_MISSING_SECONDS = 0.25  # Headers are right to within a few packets.


def decode_audio(contents: Contents, task: AudioDecoding) -> tuple[Array, int]:
    """Returns float32 [samples, channels], and their rate."""
    if task.duration is None:
        contents.need_all()
    else:
        need_header(contents)
    with open_container(contents, _CONTAINERS) as container:
        stream = _main_stream(container)
        start = task.start + (0 if task.on_file_clock else _seconds(stream, stream.start_time))
        end = math.inf if task.duration is None else start + task.duration
        _need_packets(contents, stream, start, end)
        if task.start > 2 * _LEAD_SECONDS:
            container.seek(int((start - _LEAD_SECONDS) / stream.time_base), stream=stream)
        is_placed = task.on_file_clock or task.start > 0
        frames = _frames_between(container, stream, start if is_placed else -math.inf, end)
        samples, rate, first_time = _joined(frames)
        if not len(samples):  # Then the window lies outside the track.
            rate, samples = stream.rate, np.zeros((0, stream.channels), np.float32)
    if not rate * samples.shape[1]:
        raise BadVideo("its sound has no rate or no channels")
    lead = round((first_time - start) * rate) if is_placed and len(samples) else 0
    samples = samples[max(-lead, 0) :]
    if task.duration is None:
        return samples, rate
    count = round(task.duration * rate)
    if not task.on_file_clock:
        return samples[:count], rate
    _check_limit(count * samples.shape[1])
    window, lead = np.zeros((count, samples.shape[1]), np.float32), min(max(lead, 0), count)
    window[lead : lead + len(samples)] = samples[: count - lead]
    return window, rate


def _main_stream(container: Any) -> Any:
    streams = [stream for stream in container.streams.audio if stream.codec_context]
    if not streams:
        raise BadVideo("it has no sound that can be decoded")
    return max(streams, key=lambda each: bool(each.disposition & av.stream.Disposition.default))


def _seconds(stream: Any, ticks: int | None) -> float:
    return float((ticks or 0) * stream.time_base)


def _need_packets(contents: Contents, stream: Any, start: float, end: float) -> None:
    """Asks for the bytes between two times, if only the header of an MP4 file has been fetched."""
    if contents.has(0, contents.size):
        return
    entries = stream.index_entries
    if not len(entries):
        return contents.need_all()
    times = start - 3 * _LEAD_SECONDS, end + _LEAD_SECONDS
    first, last = (
        max(entries.search_timestamp(int(time / stream.time_base), any_frame=True), 0)
        for time in times
    )
    wanted = [entries[number] for number in range(first, last + 1)]
    offset = min(entry.pos for entry in wanted)
    contents.need(offset, max(entry.pos + entry.size for entry in wanted) - offset)


def _frames_between(container: Any, stream: Any, start: float, end: float) -> Iterator[Any]:
    """Yields each frame that overlaps the range, with its time. Raises if the file is cut short."""
    reached = None
    for frame in _decoded(container, stream):
        time = (reached or 0.0) if frame.time is None else frame.time
        if (reached := time + frame.samples / frame.sample_rate) > start:
            yield frame, time
        if reached > end + 0.01:  # Some containers round times to a millisecond.
            return
    # Other containers state no length, or only an estimate. An MP3 file that states its length
    # also states its encoder's delay.
    name = container.format.name
    if stream.duration and ("mov" in name or (name == "mp3" and stream.start_time)):
        stated = _seconds(stream, (stream.start_time or 0) + stream.duration)
        if (reached is not None or start < stated) and (reached or 0) < stated - _MISSING_SECONDS:
            raise BadVideo(
                f"it is cut short: its sound ends at {reached or 0:.2f} s of {stated:.2f} s"
            )


def _decoded(container: Any, stream: Any) -> Iterator[Any]:
    """Yields a stream's frames.

    In a bare MP3 or AAC stream, invalid data before or after all of the sound is taken for tags.
    """
    has_tags, has_begun, failure = container.format.name in ("mp3", "aac"), False, None
    for packet in container.demux(stream):
        try:
            frames = packet.decode()
        except av.InvalidDataError as error:
            if not has_tags:
                raise
            failure = error if has_begun else None
            continue
        if frames and failure:
            raise failure
        has_begun |= bool(frames)
        yield from frames


def _joined(frames: Iterator[Any]) -> tuple[Array, int, float]:
    """Their samples, their rate and the time of the first."""
    joined, first_time, first = av.AudioFifo(), 0.0, None
    for frame, time in frames:
        coding = frame.sample_rate, frame.layout.nb_channels
        if first is None:
            first, first_time = coding, time
        if coding != first:
            raise BadVideo(f"its rate and channels change from {first} to {coding} at {time:.2f} s")
        _check_limit((joined.samples + frame.samples) * coding[1])
        frame.pts = None  # Or the queue would insist on times without any gap.
        joined.write(frame)
    if first is None:
        return np.zeros((0, 0), np.float32), 0, 0.0
    [whole] = av.AudioResampler("flt").resample(joined.read())
    return whole.to_ndarray().reshape(-1, first[1]), first[0], first_time


def _check_limit(samples: int) -> None:
    if samples > (allowed := limits.current()).audio_samples:
        raise BadVideo(f"its sound is past {allowed._describe('audio_samples')}")
