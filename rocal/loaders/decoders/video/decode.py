"""Decodes chosen frames of a video, exactly as a plain decode from its start would."""

import contextlib
import itertools
import os
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import av
import numpy as np

from rocal._dtypes import Array
from rocal.loaders.decoders.video.container import open_video
from rocal.loaders.decoders.video.index import BadVideo, VideoIndex

_EXACT_ON_GPU = ("h264", "hevc", "vp9")  # Their standards fix every bit of a picture.


def decode_frames(
    path: str, index: VideoIndex, numbers: list[int], gpu: int | None
) -> Iterator[tuple[int, Any]]:
    """Yields each number with its frame. They must all have the same key frame.

    `gpu` is the NVIDIA GPU to try first, if any.
    """
    key = int(index.frames["key"][numbers[0]])
    wanted = dict(zip(index.frames["packet"][numbers].tolist(), numbers, strict=True))
    if gpu is not None and index.access == "direct" and index.codec in _EXACT_ON_GPU:
        with contextlib.suppress(av.FFmpegError, RuntimeError, NotImplementedError, BadVideo):
            yield from _from_packet(path, index, key, wanted, gpu)
    if wanted:
        yield from _from_packet(path, index, key, wanted, None)
    if wanted:  # Some streams mark key frames that a decoder cannot start at.
        yield from _from_packet(path, index, 0, wanted, None, skipping=False)
    if wanted:
        raise BadVideo(f"frame {min(wanted.values())} cannot be decoded")


def _from_packet(
    path: str,
    index: VideoIndex,
    start: int,
    wanted: dict[int, int],
    gpu: int | None,
    skipping: bool = True,
) -> Iterator[tuple[int, Any]]:
    """`wanted` maps packets to frame numbers. Those that are delivered are taken out of it."""
    frames = index.frames
    key, last = frames["key"][next(iter(wanted.values()))], max(wanted)
    # Frames of other key frames may well be broken here, and do no harm.
    judged = set(frames["packet"][frames["key"] == key].tolist())
    # H.264 says exactly which pictures no other refers to.
    skipping &= index.codec == "h264" and index.access != "counted"
    end = None if index.access == "counted" else last + 1
    counter = itertools.count()
    # A key frame may only begin a gradual refresh. It is trusted once it gives an intra picture.
    trusted = start == 0
    with _packets(path, index, start, end, gpu) as (context, packets):
        for number, packet in enumerate(itertools.chain(packets, [None]), start):
            if packet is not None:
                packet.pts = number  # The decoder passes it on to the frame.
            if skipping:
                context.skip_frame = "DEFAULT" if number in wanted else "NONREF"
            try:
                decoded = context.decode(packet)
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
    path: str, index: VideoIndex, start: int, end: int | None, gpu: int | None
) -> Iterator[tuple[Any, Iterator[Any]]]:
    """An empty decoder, and the packets from `start` to `end`."""
    if index.access != "direct":
        with open_video(path, index.track) as (container, stream):
            packets = (packet for packet in container.demux(stream) if packet.size)
            yield stream.codec_context, itertools.islice(packets, start, end)
        return
    coding: tuple[Any, ...] = (index.codec, index.codec_tag, index.extradata, *index.size)
    context = _new_decoder(*coding) if gpu is None else _hardware_decoder(gpu, *coding)
    context.flush_buffers()
    with open(path, "rb", buffering=0) as file:
        yield context, (_read(file, *place) for place in index.packets[start:end].tolist())


def _new_decoder(
    codec: str, tag: str, extradata: str, height: int, width: int, accelerator: Any = None
) -> Any:
    context = av.CodecContext.create(codec, "r", accelerator)
    context.thread_count = 1
    context.extradata = bytes.fromhex(extradata) or None
    if tag:
        context.codec_tag = tag
        context.height, context.width = height, width
    return context


@lru_cache(maxsize=1)
def _hardware_decoder(gpu: int, *coding: Any) -> Any:
    """The last one is kept, and with it the CUDA context, which is very slow to make."""
    options = {"primary_ctx": "1"}
    accelerator = av.codec.hwaccel.HWAccel("cuda", str(gpu), False, options)
    return _new_decoder(*coding, accelerator=accelerator)  # type: ignore[misc]


def _read(file: Any, offset: int, size: int) -> Any:
    packet = av.Packet(size)  # With the padding that decoders need.
    if os.preadv(file.fileno(), [packet], offset) != size:
        raise BadVideo("the file shrank while it was read")
    return packet


def planes_of(frame: Any, index: VideoIndex) -> list[Array]:
    """The frame as csrc/ops/yuv.h wants it, in the size and sampling that the index gives."""
    interlaced = np.array([frame.interlaced_frame], np.uint8)
    height, width = index.size
    interleaved = frame.format.name == "nv12" and index.pixel_format in ("yuv420p", "yuvj420p")
    if (frame.height, frame.width) != (height, width) or not (
        interleaved or frame.format.name == index.pixel_format
    ):
        frame, interleaved = frame.reformat(width, height, index.pixel_format), False
    bits = frame.format.components[0].bits
    dtype = np.uint8 if bits == 8 else np.uint16
    rows = [np.frombuffer(p, dtype).reshape(p.height, -1) for p in frame.planes[:3]]
    if interleaved:
        rows = [rows[0], rows[1][:, 0::2], rows[1][:, 1::2]]
    widths = [width, *[((width - 1) >> index.chroma_shift[1]) + 1] * 2]
    planes = [plane[:, :columns] for plane, columns in zip(rows, widths, strict=True)]
    if bits > 8:
        half = 1 << (bits - 9)
        planes = [
            (np.minimum(plane, (1 << bits) - 1 - half) + half) >> (bits - 8) for plane in planes
        ]
    return [np.ascontiguousarray(plane, np.uint8) for plane in planes] + [interlaced]
