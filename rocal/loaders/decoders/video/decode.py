"""Decodes chosen frames of a video, exactly as a plain decode from its start would."""

import contextlib
import itertools
import time
from collections.abc import Iterator
from typing import Any

import av
import numpy as np

from rocal._dtypes import Array
from rocal.loaders.decoders.video.container import open_video
from rocal.loaders.decoders.video.contents import Contents
from rocal.loaders.decoders.video.index import BadVideo, VideoIndex

_HEVC_LAYERS_AT = 21  # The byte of an hvcC record whose bits 3 to 5 count its temporal layers.


class Stopwatch:
    """Adds up the time that this process spends inside FFmpeg's decoders."""

    seconds = 0.0

    @classmethod
    def decode(cls, context: Any, packet: Any) -> list[Any]:
        started = time.perf_counter()
        try:
            return context.decode(packet)
        finally:
            cls.seconds += time.perf_counter() - started


def decode_frames(
    contents: Contents, index: VideoIndex, numbers: list[int]
) -> Iterator[tuple[int, Any]]:
    """Yields each number with its frame. They must all have the same key frame."""
    key = int(index.frames["key"][numbers[0]])
    wanted = dict(zip(index.frames["packet"][numbers].tolist(), numbers, strict=True))
    yield from _from_packet(contents, index, key, wanted, skipping=_can_skip(index))
    if wanted:  # Some streams mark key frames that a decoder cannot start at.
        yield from _from_packet(contents, index, 0, wanted, skipping=False)
    if wanted:
        raise BadVideo(f"frame {min(wanted.values())} cannot be decoded")


def _can_skip(index: VideoIndex) -> bool:
    """Whether it is safe to skip the unwanted pictures that are marked as no other's reference.

    In HEVC that mark holds only within a temporal layer, so the stream must have a single layer.
    """
    record = bytes.fromhex(index.extradata)
    if index.codec == "hevc" and record[:1] == b"\1" and len(record) > _HEVC_LAYERS_AT:
        return index.access == "direct" and record[_HEVC_LAYERS_AT] >> 3 & 7 == 1
    return index.codec == "h264" and index.access != "counted"


def _from_packet(
    contents: Contents, index: VideoIndex, start: int, wanted: dict[int, int], skipping: bool
) -> Iterator[tuple[int, Any]]:
    """Decodes from the packet `start` on, and yields the wanted frames with their numbers.

    `wanted` maps packets to frame numbers. Each frame that is yielded is taken out of it.
    """
    frames = index.frames
    key, last = frames["key"][next(iter(wanted.values()))], max(wanted)
    # Frames of other key frames may well be broken here, and do no harm.
    judged = set(frames["packet"][frames["key"] == key].tolist())
    end = None if index.access == "counted" else last + 1
    counter = itertools.count()
    # A key frame may only begin a gradual refresh. It is trusted once it gives an intra picture.
    trusted = start == 0
    with _packets(contents, index, start, end) as (context, packets):
        for number, packet in enumerate(itertools.chain(packets, [None]), start):
            if packet is not None:
                packet.pts = number  # The decoder passes it on to the frame.
            if skipping:
                context.skip_frame = "DEFAULT" if number in wanted else "NONREF"
            try:
                decoded = Stopwatch.decode(context, packet)
            except av.FFmpegError as error:
                if not trusted:
                    return
                if number in judged or packet is None:
                    raise BadVideo(f"packet {number} is damaged ({error.strerror})") from None
                continue
            for frame in decoded:
                source = next(counter) if index.access == "counted" else frame.pts
                trusted |= source == start and frame.pict_type == av.video.frame.PictureType.I
                if not trusted and source in judged:
                    return
                if frame.is_corrupt and source in judged:
                    raise BadVideo(f"packet {source} is damaged")
                if source in wanted:
                    yield wanted.pop(source), frame
            if not wanted:
                return


@contextlib.contextmanager
def _packets(
    contents: Contents, index: VideoIndex, start: int, end: int | None
) -> Iterator[tuple[Any, Iterator[Any]]]:
    """An empty decoder, and the packets from `start` to `end`."""
    if index.access != "direct":
        contents.need_all()
        with open_video(contents, index.track) as (container, stream):
            packets = (packet for packet in container.demux(stream) if packet.size)
            yield stream.codec_context, itertools.islice(packets, start, end)
        return
    places = index.packets[start:end].tolist()
    if not all(contents.has(*place) for place in places):
        first = min(offset for offset, _ in places)
        contents.need(first, max(map(sum, places)) - first)
    yield _new_decoder(index), (_read(contents, *place) for place in places)


def _new_decoder(index: VideoIndex) -> Any:
    context: Any = av.CodecContext.create(index.codec, "r")
    context.thread_count = 1
    context.extradata = bytes.fromhex(index.extradata) or None
    if index.codec_tag:
        context.codec_tag = index.codec_tag
        context.height, context.width = index.size
    return context


def _read(contents: Contents, offset: int, size: int) -> Any:
    if len(data := contents.read(offset, size)) != size:
        raise BadVideo("the file shrank while it was read")
    packet = av.Packet(size)  # With the padding that decoders need.
    packet.update(data)
    return packet


def planes_of(frame: Any, index: VideoIndex, precise: bool) -> list[Array]:
    """The frame as csrc/ops/yuv.h wants it, in the size and sampling that the index gives."""
    interlaced = np.array([frame.interlaced_frame], np.uint8)
    (height, width), (pixel_format, bits) = index.size, index.planes(precise)
    if (frame.height, frame.width, frame.format.name) != (height, width, pixel_format):
        frame = frame.reformat(width, height, pixel_format)
    dtype = np.uint8 if bits == 8 else np.uint16
    rows = [np.frombuffer(p, dtype).reshape(p.height, -1) for p in frame.planes[:3]]
    widths = [width, *[((width - 1) >> index.chroma_shift[1]) + 1] * 2]
    planes = (plane[:, :columns] for plane, columns in zip(rows, widths, strict=True))
    return [*map(np.ascontiguousarray, planes), interlaced]
