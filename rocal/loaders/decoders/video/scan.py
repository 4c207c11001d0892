"""Makes a video's index from its packets, which are decoded only if their order is in doubt."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import av
import numpy as np

from rocal._dtypes import Array
from rocal.loaders.decoders.video import mp4, segments
from rocal.loaders.decoders.video.colors import RGB_SPACE, has_matrix
from rocal.loaders.decoders.video.container import open_video
from rocal.loaders.decoders.video.contents import Contents
from rocal.loaders.decoders.video.index import (
    FRAME,
    PACKET,
    PLANAR_RGB,
    BadVideo,
    VideoIndex,
    check_limits,
)

# Each packet of these is one frame, and needs nothing from the container but `extradata`.
_PLAIN_CODECS = ("h264", "hevc", "vp9", "libdav1d")
_MP4, _MATROSKA, _TRANSPORT = "mov,mp4,m4a,3gp,3g2,mj2", "matroska,webm", "mpegts"
_JOINABLE = (_TRANSPORT, "mpeg")
_FRAMING_BYTES = 32  # How far past its stated position a packet's data may start.
_PLANAR_YUV = re.compile(r"yuv[ja]?(4[0-4][0-4])p(?:\d+le)?")
_CHROMA_SHIFTS = {"444": [0, 0], "422": [0, 1], "440": [1, 0], "420": [1, 1], "411": [0, 2]}
# EXIF's orientations from 1 to 8, as the part of a display matrix that turns and mirrors.
_TURNS = [(1, 0, 0, 1), (-1, 0, 0, 1), (-1, 0, 0, -1), (1, 0, 0, -1)]
_TURNS += [(0, 1, 1, 0), (0, 1, -1, 0), (0, -1, -1, 0), (0, -1, 1, 0)]
_FULL_RANGE = 2  # FFmpeg's AVCOL_RANGE_JPEG.
_MOST_OF_12_BITS = 4095
_SEGMENT = bytes.fromhex("18538067")  # The element of Matroska that holds all the rest.


@dataclass
class _Packets:
    """What the container says of a stream's packets, in the order that they are stored."""

    places: Array  # PACKET; an offset is -1 if the data is not in the file as it is.
    times: list[int | None]
    keys: Array
    shown: Array  # False where an edit list hides the frame.
    one_frame_each: bool


def scan(
    contents: Contents, stamp: list[int], progress: Callable[[], None] = lambda: None
) -> VideoIndex:
    """`progress()` is called for each packet."""
    if contents.has(0, contents.size):
        return _scan(contents, stamp, progress)
    mp4.need_header(contents)
    try:
        return _scan(contents, stamp, progress)
    except (BadVideo, av.FFmpegError):
        contents.need_all()  # The zeros that stand in for the rest may be to blame.
        raise


def _scan(contents: Contents, stamp: list[int], progress: Callable[[], None]) -> VideoIndex:
    with open_video(contents) as (container, stream):
        if not contents.has(0, contents.size):
            mp4.need_first_packets(contents, stream)
        context = stream.codec_context
        packets, first = _read_packets(contents, container, stream, progress)
        plain = context.name in _PLAIN_CODECS and container.format.name in (_MP4, _MATROSKA)
        direct = (plain or context.name == "mpeg4") and (packets.places["offset"] >= 0).all()
        access = "direct" if direct else "demuxed"
        if plain and packets.one_frame_each and _times_give_order(packets, context.has_b_frames):
            order = np.argsort(np.array(packets.times))
        else:
            order = _decoded_order(contents, stream.index, progress)
            if len(set(order)) < len(order) or order.min() < 0:
                access = "counted"
        frames = _frame_table(order, packets, stream, counted=access == "counted")
        planar = _PLANAR_YUV.fullmatch(first.format.name)
        shift = _CHROMA_SHIFTS.get(planar[1]) if planar else None
        if shift and not has_matrix(space := int(first.colorspace)):
            raise BadVideo(
                f"its colours are coded with matrix {space} of ITU-T H.273, which rocal cannot "
                "convert. Encode it again as BT.709"
            )
        return VideoIndex(
            stamp=stamp,
            codec=context.name,
            codec_tag=context.codec_tag if context.name == "mpeg4" else "",
            extradata=(context.extradata or b"").hex(),
            access=access,
            size=[first.height, first.width],
            pixel_format=first.format.name if shift else PLANAR_RGB,
            chroma_shift=shift or [0, 0],
            color_space=int(first.colorspace) if shift else RGB_SPACE,
            full_range=first.color_range == _FULL_RANGE or first.format.name.startswith("yuvj"),
            orientation=_orientation(first),
            packets=packets.places,
            frames=frames,
            track=stream.index,
            bits=max(8, *(component.bits for component in first.format.components)),
            interlaced=bool(first.interlaced_frame),
            transfer=int(first.color_trc),
            primaries=int(first.color_primaries),
            pixel_aspect_ratio=float(stream.sample_aspect_ratio or 1),
        )


def _orientation(frame: Any) -> int:
    """The EXIF orientation that is nearest to the display matrix.

    Going by the matrix's angle alone would mistake a mirror for a turn.
    """
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return 1
    return int(np.argmax(np.array(_TURNS) @ np.frombuffer(matrix, np.int32)[[0, 1, 3, 4]])) + 1


def _read_packets(
    contents: Contents, container: Any, stream: Any, progress: Callable[[], None]
) -> tuple[_Packets, Any]:
    """Lists a stream's packets. Also returns the first frame, which has the size, the colours and
    the rotation."""
    rows: list[tuple[int, int, int | None, bool, bool]] = []
    first, one_frame_each, corrupt = None, True, list[int]()
    is_vp9 = stream.codec_context.name == "vp9"
    height, width = stream.codec_context.height, stream.codec_context.width
    check_limits(height, width, len(stream.index_entries))
    if container.format.name == _MATROSKA and contents.size < (stated := _matroska_bytes(contents)):
        raise BadVideo(f"the file stops after {contents.size} of {stated} bytes")
    if is_vp9:  # Only its packets' data tells how many frames each one shows.
        contents.need_all()
    listed_keys = None if contents.has(0, contents.size) else mp4.key_frame_offsets(stream)
    for packet in container.demux(stream):
        progress()
        if packet.is_corrupt:
            if container.format.name != _TRANSPORT:
                raise _damaged(len(rows))
            corrupt.append(len(rows))
        if packet.size:
            check_limits(height, width, len(rows) + 1)
            one_frame_each &= not is_vp9 or _shows_one_vp9_frame(memoryview(packet))
            offset = -1 if packet.has_sidedata("new_extradata") else _offset_of(packet, contents)
            is_key = packet.is_keyframe if listed_keys is None else packet.pos in listed_keys
            rows.append((offset, packet.size, packet.pts, is_key, not packet.is_discard))
        if first is None:
            contents.need(packet.pos or 0, packet.size)
            first = next(iter(packet.decode()), None)
    if first is None:
        raise BadVideo("it has no frame that can be decoded")
    check_limits(first.height, first.width, len(rows))
    if container.format.name == _MP4 and len(rows) < len(stream.index_entries):
        raise BadVideo(f"the video data stops after {len(rows)} of {stream.frames} frames")
    offsets, sizes, times, keys, shown = zip(*rows, strict=True)
    places = np.array(list(zip(offsets, sizes, strict=True)), PACKET)
    packets = _Packets(places, list(times), np.array(keys), np.array(shown), one_frame_each)
    if container.format.name == _TRANSPORT:
        if (damaged := segments.first_damaged(corrupt, packets.keys)) is not None:
            raise _damaged(damaged)
        segments.check_one_track(contents, stream.index, len(rows), progress)
    if container.format.name in _JOINABLE and None not in times:
        time_base = float(stream.time_base)
        packets.times = segments.on_one_clock(np.array(times), packets.keys, time_base).tolist()
    return packets, first


def _offset_of(packet: Any, contents: Contents) -> int:
    """-1 if the packet's data is not in the file as it is."""
    start = packet.pos or 0
    found = contents.read(start, packet.size + _FRAMING_BYTES).find(packet)
    return start + found if found >= 0 else -1


def _damaged(packet: int) -> BadVideo:
    return BadVideo(f"the video data is damaged or cut short at packet {packet}")


def _matroska_bytes(contents: Contents) -> int:
    """The length that the file states for itself. 0 if it has none, as in a live recording."""
    data = contents.read(0, 2048)
    if (found := data.find(_SEGMENT, 0, 1024)) < 0:
        return 0
    start = found + len(_SEGMENT)
    width = 9 - data[start].bit_length()
    unknown = (1 << 7 * width) - 1
    size = int.from_bytes(data[start : start + width]) & unknown
    return 0 if size == unknown else start + width + size


def _shows_one_vp9_frame(data: memoryview) -> bool:
    """True of a lone frame that is shown, and of a superframe that starts with a hidden one."""
    header = data[0] << 1 if data[0] & 0x30 == 0x30 else data[0]  # Profile 3 has a spare bit.
    shown = bool(header & 0b1010)  # show_existing_frame or show_frame.
    marker = data[-1]
    index_bytes = 2 + ((marker & 7) + 1) * ((marker >> 3 & 3) + 1)
    superframe = marker >> 5 == 0b110 and len(data) > index_bytes and data[-index_bytes] == marker
    return shown != superframe


def _times_give_order(packets: _Packets, reorders: bool) -> bool:
    """Whether sorting the packets by time gives the order in which frames are shown."""
    times = [time for time in packets.times if time is not None]
    if len(set(times)) < len(packets.times) or not packets.keys[0] or min(times) < times[0]:
        return False
    return not (reorders and times == sorted(times))  # Then they may be decoding times.


def _decoded_order(contents: Contents, track: int, progress: Callable[[], None]) -> Array:
    """Decodes the whole video, and returns the packet that each frame came from.

    A decoder copies a packet's time to its frame, so each packet is given its number as its time.
    """
    contents.need_all()
    with open_video(contents, track) as (container, stream):
        order = []
        number = brightest = 0
        for packet in container.demux(stream):
            progress()
            if packet.size:
                packet.pts, number = number, number + 1
            for frame in packet.decode():
                order.append(-1 if frame.pts is None else frame.pts)
                if brightest <= _MOST_OF_12_BITS and frame.format.name.startswith("gray16"):
                    brightest = max(brightest, int(frame.to_ndarray().max()))
    if 0 < brightest <= _MOST_OF_12_BITS:  # As from a depth camera or a microscope.
        raise BadVideo(
            f"its 16-bit grey levels reach only {brightest}, so as 8-bit video it would be almost "
            "black. Scale its levels, or decode it in an fn.external_source"
        )
    return np.array(order)


def _frame_table(order: Array, packets: _Packets, stream: Any, counted: bool) -> Array:
    frames = np.zeros(len(order), FRAME)
    frames["packet"] = np.arange(len(order)) if counted else order
    if not counted:
        # A frame that is shown before a key frame may need the pictures before that one.
        frames["key"] = np.maximum.accumulate(np.where(packets.keys[order], order, 0))
    times = [None] if counted else [packets.times[packet] for packet in order]
    if None in times:
        frames["time"] = np.arange(len(order)) / float(stream.guessed_rate or 25)
    else:
        frames["time"] = np.sort(np.array(times)) * float(stream.time_base)
    return frames if counted else frames[packets.shown[order]]
