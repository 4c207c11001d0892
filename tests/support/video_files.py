"""Generated videos, what a plain decode of a video gives, and short ways to read one."""

import contextlib
from fractions import Fraction

import av
import numpy as np

from rocal import fn
from rocal.graph.open_file import OnDisk
from rocal.loaders.decoders.video.container import ANY_TAGS
from rocal.loaders.decoders.video.contents import open_contents
from rocal.loaders.decoders.video.index import stamp_of
from rocal.loaders.decoders.video.scan import scan
from support import picture, pipeline

# The shares of red and blue in luma, from BT.709 and BT.2020. All else here is BT.601.
LUMA = {1: (0.2126, 0.0722), 9: (0.2627, 0.0593)}


def write_video(
    path,
    count=12,
    size=(32, 48),
    codec="libx264",
    params="keyint=6:bframes=2",
    *,
    pixels="yuv420p",
    rate=25,
    times=None,
    tags=None,
    display=None,
    audio_seconds=0,
    muxer=None,
    seed=0,
):
    """A picture that pans. `times` are in frames, and `tags` are the encoder's attributes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    options = {
        "libx264": {"x264-params": f"scenecut=0:b-adapt=0:{params}"},
        "libx265": {"x265-params": f"log-level=none:pools=none:scenecut=0:b-adapt=0:{params}"},
        "libvpx-vp9": {"g": "8", "cpu-used": "8"},
        "libsvtav1": {"g": "8", "preset": "12", "svtav1-params": "lp=1"},
    }.get(codec, {"g": "6", "bf": "2"} if codec.startswith("mpeg") else {})
    scene = picture(size[0], size[1] + 2 * count, seed)
    with av.open(str(path), "w", options=muxer or {}) as container:
        stream = container.add_stream(codec, rate, options)
        encoder = stream.codec_context
        encoder.height, encoder.width, encoder.pix_fmt = *size, pixels
        encoder.thread_count = 1
        for name, value in (tags or {}).items():
            setattr(encoder, name, value)
        if display:
            stream.set_display_rotation(*display)
        audio = audio_seconds and container.add_stream("aac", 8000, layout="mono")
        for number, time in enumerate(range(count) if times is None else times):
            view = np.ascontiguousarray(scene[:, 2 * number : 2 * number + size[1]])
            frame = av.VideoFrame.from_ndarray(view, "rgb24")
            frame.pts, frame.time_base = int(time), 1 / Fraction(rate)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
        if audio:
            silence = np.zeros((1, 8000 * audio_seconds), np.float32)
            sound = av.AudioFrame.from_ndarray(silence, "fltp", "mono")
            sound.sample_rate, sound.pts = 8000, 0
            container.mux([*audio.encode(sound), *audio.encode()])
    return path


def index_of(path):
    file = OnDisk(str(path))
    with open_contents(file) as contents:
        return scan(contents, stamp_of(file))


def decoded(path):
    with av.open(str(path), **ANY_TAGS) as container:
        return list(container.decode(video=0))


def rgb(frame):
    if not frame.format.name.startswith("yuv"):
        return frame.to_ndarray(format="rgb24")
    return np.rint(255 * signal_of(frame, np.float32).clip(0, 1)).astype(np.uint8)


def signal_of(frame, dtype=np.float64):
    """The standards' formula on a frame's planes, with the nearest chroma sample. White is 1."""
    bits = frame.format.components[0].bits
    planes = []
    for plane in frame.planes[:3]:
        values = np.frombuffer(plane, "u1" if bits == 8 else "<u2").reshape(plane.height, -1)
        down, across = round(frame.height / plane.height), round(frame.width / plane.width)
        whole = values.repeat(down, 0)
        if frame.interlaced_frame and down == 2:  # Each field is a picture of its own.
            for field in (0, 1):
                own = np.vstack([values[field::2], values[field::2][-1:]])
                whole[field::2] = own.repeat(2, 0)[: len(values)]
        values = whole.repeat(across, 1)[: frame.height, : frame.width]
        planes.append(values.astype(dtype))
    y, u, v = planes[0], planes[1] - 2 ** (bits - 1), planes[2] - 2 ** (bits - 1)
    if frame.color_range == 2:
        y, u, v = (each / (2**bits - 1) for each in (y, u, v))
    else:
        level = 2 ** (bits - 8)
        y, u, v = (y / level - 16) / 219, u / level / 224, v / level / 224
    kr, kb = LUMA.get(frame.colorspace, (0.299, 0.114))
    red, blue = y + 2 * (1 - kr) * v, y + 2 * (1 - kb) * u
    green = (y - kr * red - kb * blue) / (1 - kr - kb)
    return np.stack([red, green, blue], -1)


def upright(frame, convert=rgb):
    return np.rot90(convert(frame), round(frame.rotation / 90))


def reference(path):
    return np.array([upright(frame) for frame in decoded(path)])


def error(actual, expected):
    assert actual.shape == expected.shape
    return int((np.maximum(actual, expected) - np.minimum(actual, expected)).max())


def reading(root, length=1, batch_size=4, pipe=None, **reader):
    """Its outputs are the clips, frame numbers, labels, timestamps and names."""

    def graph():
        clips = fn.readers.video(length, file_root=root, **reader)
        return clips, clips.frame_numbers, clips.labels, clips.timestamps, clips.names

    return pipeline(graph, batch_size, **{"num_threads": 1} | (pipe or {}))


def rows(pipe):
    """One epoch, as a tuple of outputs for each sample."""
    return [row for batch in pipe for row in zip(*batch, strict=True)]


def read(*arguments, **options):
    with contextlib.closing(reading(*arguments, **options)) as pipe:
        return rows(pipe)


def frames_of(path, **options):
    return np.concatenate([row[0] for row in read(path, **options)])


def spoil_packet(path, number=7):
    with av.open(str(path)) as container:
        packet = bytes(list(container.demux(video=0))[number])
    path.write_bytes(path.read_bytes().replace(packet, b"\xff" * len(packet)))


def repeated(source, path, times, **muxer):
    """A long video, without encoding it again."""
    with av.open(str(source)) as short, av.open(str(path), "w", options=muxer) as long:
        stream = long.add_stream_from_template(short.streams[0])
        packets = [packet for packet in short.demux() if packet.size]
        duration = sum(packet.duration for packet in packets)
        for lap in range(times):
            for packet in packets:
                copy = av.Packet(bytes(packet))
                copy.stream, copy.time_base, copy.duration = (
                    stream,
                    packet.time_base,
                    packet.duration,
                )
                copy.pts, copy.dts = packet.pts + lap * duration, packet.dts + lap * duration
                copy.is_keyframe = packet.is_keyframe
                long.mux(copy)
    return path
