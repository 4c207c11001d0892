"""The frames of the video reader are those of a plain decode by PyAV."""

import contextlib
from fractions import Fraction

import av
import numpy as np
import pytest
from support import pipeline, samples
from support.video_files import (
    decoded,
    error,
    frames_of,
    index_of,
    read,
    reading,
    reference,
    rgb,
    upright,
)
from support.video_files import write_video as write

from rocal import fn

pytestmark = pytest.mark.usefixtures("quick_workers")

ROUNDING = 1  # Fixed point against floating point.
DEEP = 2  # Deeper planes are first rounded to 8 bits: half a level, times gains of 1.2 and 2.1.
SWSCALE = 3  # Its fast converters keep few bits, and round down.

REAL = [
    *("av1_pattern.mkv", "h264_bframes_bikes.mp4", "h264_full_range_pattern.mp4"),
    *("h264_late_start.mp4", "h264_pancake.mkv", "h264_rotated_bt709.mp4"),
    *("h264_rotated_phone.mov", "h264_vfr_full_range.mp4", "hevc_10bit_rotated_phone.MOV"),
    *("hevc_bframes.mp4", "hevc_numbered_frames.mp4", "mpeg4_ucf101.avi", "vp9_10bit.webm"),
    *("vp9_bear.webm", "vp9_odd_size.webm"),
]
OPEN_GOP = {"params": "keyint=8:min-keyint=8:bframes=3:open-gop=1"}
HEVC = {"codec": "libx265", "size": (64, 64)}
UNEVEN = np.cumsum(np.random.default_rng(0).choice([1, 1, 2, 9], 40))
# File name: how it is written, and how it must be reached, where that is the point of it.
STREAMS = {
    "variable-rate.mp4": ({"times": UNEVEN}, "direct"),
    "variable-rate.mkv": ({"times": UNEVEN}, "direct"),
    "odd-rate.mp4": ({"rate": Fraction(1237, 100)}, "direct"),
    "open-gop.mp4": (OPEN_GOP, "direct"),
    "open-gop.ts": (OPEN_GOP, "demuxed"),
    "open-gop-hevc.mp4": (OPEN_GOP | HEVC, "direct"),
    "open-gop-hevc.ts": (OPEN_GOP | HEVC, "demuxed"),
    "pyramid.mkv": ({"params": "keyint=17:bframes=7:b-pyramid=normal:ref=4"}, "direct"),
    "intra-refresh.mp4": ({"params": "keyint=8:intra-refresh=1:bframes=0", "size": (64, 96)}, None),
    "intra-refresh-hevc.mp4": (HEVC | {"params": "keyint=8:intra-refresh=1:bframes=0"}, None),
    "interlaced.mp4": ({"params": "keyint=8:interlaced=1:bframes=2"}, None),
    "fragmented.mp4": ({"muxer": {"movflags": "frag_keyframe+empty_moov"}}, "direct"),
    "edit-list.mp4": ({"times": range(-9, 31)}, "direct"),
    "live.mkv": ({"muxer": {"live": "1"}}, "direct"),
    "late.mkv": ({"times": range(500, 540)}, "direct"),
    "longer-audio.mkv": ({"audio_seconds": 5}, "direct"),
    "h264.avi": ({}, "demuxed"),
    "h264.flv": ({}, "demuxed"),
    "mpeg4.avi": ({"codec": "mpeg4"}, "direct"),
    "mpeg4.mp4": ({"codec": "mpeg4"}, "direct"),
    "mpeg2.mpg": ({"codec": "mpeg2video"}, "demuxed"),
    "mpeg2.ts": ({"codec": "mpeg2video"}, "demuxed"),
    "vp9.webm": ({"codec": "libvpx-vp9", "size": (33, 47)}, "direct"),
    "wmv2.wmv": ({"codec": "wmv2"}, "demuxed"),
    "raw.y4m": ({"codec": "rawvideo"}, "demuxed"),
}


def check_every_start(path, expected, length=2, batch_size=1, tolerance=ROUNDING):
    """Small shuffled batches share next to nothing, so each decode starts at its own key frame."""
    starts, options = [], {"random_shuffle": True, "tone_map": False}
    with contextlib.closing(reading(path, length, batch_size, **options)) as pipe:
        for batch in pipe:
            for clip, numbers in zip(batch[0], batch[1], strict=True):
                starts.append(start := int(numbers[0]))
                assert error(clip, expected[start : start + length]) <= tolerance, start
    assert sorted(starts) == list(range(len(expected) - length + 1))


def access(path):
    return index_of(path).access


@pytest.mark.parametrize("name", REAL)
def test_real_videos_from_every_start(data, name):
    path = data("video") / name
    check_every_start(path, reference(path), 1, 4, DEEP if "10bit" in name else ROUNDING)


def test_real_videos_have_the_colours_that_swscale_gives(data):
    for clip, _, _, _, name in read(data("video"), sampling="uniform", tone_map=False):
        assert error(clip[0], middle_frame_by_swscale(data("video") / name)) <= SWSCALE, name


def middle_frame_by_swscale(path):
    name = path.name
    frames = decoded(path)
    frame = frames[len(frames) // 2]
    if "10bit" in name or "odd" in name:  # Here it would interpolate chroma, so give it 4:4:4.
        planes = [
            np.frombuffer(plane, "<u2" if "10bit" in name else "u1").reshape(plane.height, -1)
            for plane in frame.planes
        ]
        whole = av.VideoFrame(frame.width, frame.height, frame.format.name.replace("420", "444"))
        whole.colorspace, whole.color_range = frame.colorspace, frame.color_range
        planes[1:] = [plane.repeat(2, 0).repeat(2, 1) for plane in planes[1:]]
        for target, plane in zip(whole.planes, planes, strict=True):
            padded = np.zeros((frame.height, target.line_size // plane.itemsize), plane.dtype)
            padded[:, : frame.width] = plane[: frame.height, : frame.width]
            target.update(padded)
    else:
        whole = frame
    return upright(frame, lambda _: whole.to_ndarray(format="rgb24"))


@pytest.fixture(scope="module")
def streams(tmp_path_factory):
    folder = tmp_path_factory.mktemp("streams")
    for name, (options, _) in STREAMS.items():
        write(folder / name, 40, **options)
    len(reading(folder))  # Indexes them all at once.
    return folder


@pytest.mark.parametrize("name", STREAMS)
def test_generated_videos_from_every_start(streams, name):
    path, mode = streams / name, STREAMS[name][1]
    expected = reference(path)
    assert len(expected) == (31 if name == "edit-list.mp4" else 40)
    check_every_start(path, expected)
    assert mode in (None, access(path))


def test_frames_that_share_a_packet_are_counted(tmp_path):
    """A VP9 superframe may hold two frames that are both shown."""
    source = write(tmp_path / "plain.ivf", 8, codec="libvpx-vp9")
    with av.open(str(source)) as container:
        packets = [bytes(packet) for packet in container.demux() if packet.size]
    content = source.read_bytes()[:32]
    for time, pair in enumerate(zip(packets[::2], packets[1::2], strict=True)):
        sizes = b"".join(len(packet).to_bytes(2, "little") for packet in pair)
        body = b"".join(pair) + b"\xc9" + sizes + b"\xc9"
        content += len(body).to_bytes(4, "little") + time.to_bytes(8, "little") + body
    (path := tmp_path / "paired.ivf").write_bytes(content)
    check_every_start(path, reference(source))
    assert access(path) == "counted"


def test_frames_that_share_a_packet_are_all_found_in_webm(tmp_path):
    source = write(tmp_path / "plain.webm", 8, codec="libvpx-vp9")
    with av.open(str(source)) as plain, av.open(str(tmp_path / "paired.webm"), "w") as paired:
        stream = paired.add_stream_from_template(plain.streams[0])
        packets = [packet for packet in plain.demux() if packet.size]
        for pair in zip(packets[::2], packets[1::2], strict=True):
            sizes = b"".join(packet.size.to_bytes(2, "little") for packet in pair)
            packet = av.Packet(b"".join(map(bytes, pair)) + b"\xc9" + sizes + b"\xc9")
            packet.stream, packet.time_base = stream, pair[0].time_base
            packet.pts = packet.dts = pair[0].pts
            packet.is_keyframe = pair[0].is_keyframe
            paired.mux(packet)
    check_every_start(tmp_path / "paired.webm", reference(source))


def test_a_stream_that_starts_between_key_frames(tmp_path):
    path = write(tmp_path / "cut.ts", 40, (64, 96), **OPEN_GOP)
    with av.open(str(path)) as container:
        cut = [packet.pos for packet in container.demux()][3]
    content = path.read_bytes()
    path.write_bytes(content[: 3 * 188] + content[cut:])  # Keeps the tables.
    expected = reference(path)
    assert 20 < len(expected) < 37
    check_every_start(path, expected)


def test_colours(tmp_path):
    kinds = [
        *({"tags": {"colorspace": s, "color_range": r}} for s in (1, 6, 9) for r in (1, 2)),
        *({"pixels": f"yuv{kind}"} for kind in ("422p", "444p", "420p10le", "j420p")),
        *(
            {"codec": "ffv1", "pixels": pixels, "size": (33, 47)}
            for pixels in ("yuv440p", "yuv411p", "yuva420p", "yuv444p16le", "bgr0", "gray")
        ),
        {"codec": "libx264rgb", "pixels": "rgb24"},
        {"codec": "mjpeg", "pixels": "yuvj422p"},
    ]
    paths = [write(tmp_path / f"{n:02}.mkv", 3, **options) for n, options in enumerate(kinds)]
    for options, path, (clip, *_) in zip(kinds, paths, read(tmp_path, 3), strict=True):
        for name, value in options.get("tags", {}).items():
            assert getattr(decoded(path)[0], name) == value
        tolerance = DEEP if options.get("pixels", "").endswith("le") else ROUNDING
        assert error(clip, reference(path)) <= tolerance, options


def test_bgr_and_grey(tmp_path, device):
    path = write(tmp_path / "a.mp4", 3)
    colour, bgr, grey = (
        frames_of(path, image_type=kind, pipe={"device": device}) for kind in ("RGB", "BGR", "GRAY")
    )
    assert error(bgr, colour[..., ::-1]) == 0
    luma = np.array([frame.to_ndarray()[:32, :, None] for frame in decoded(path)])
    assert error(grey, np.rint((luma - 16.0) * 255 / 219).clip(0, 255)) <= ROUNDING


@pytest.mark.parametrize("adjust", [True, False])
def test_rotation_and_mirroring(tmp_path, device, adjust):
    displays = [(degrees, mirrored) for degrees in (0, 90, 180, 270) for mirrored in (False, True)]
    paths = [write(tmp_path / f"{n}.mp4", 2, display=display) for n, display in enumerate(displays)]
    stored = reference(paths[0])
    found = read(tmp_path, 2, adjust_orientation=adjust, pipe={"device": device})
    for (degrees, mirrored), (clip, *_) in zip(displays, found, strict=True):
        turned = np.rot90(stored, degrees // 90, (1, 2))[:, :, :: -1 if mirrored else 1]
        assert error(clip, turned if adjust else stored) <= ROUNDING, (degrees, mirrored)


@pytest.fixture
def mixed(tmp_path):
    return [
        write(tmp_path / "a.mp4", 4, display=(90,), tags={"colorspace": 1}),
        write(tmp_path / "b.webm", 4, (33, 47), "libvpx-vp9"),
        write(tmp_path / "c.mkv", 4, (20, 70), pixels="yuv444p10le", tags={"color_range": 2}),
        write(tmp_path / "d.mkv", 4, (17, 19), "ffv1", pixels="bgr0"),
    ]


def test_one_batch_holds_mixed_videos_and_devices_agree(tmp_path, mixed, gpu):
    on_cpu, on_gpu = (read(tmp_path, 4, pipe={"device": device}) for device in ("cpu", gpu))
    for path, first, second in zip(mixed, on_cpu, on_gpu, strict=True):
        assert error(first[0], reference(path)) <= DEEP
        assert error(first[0], second[0]) == 0


def test_mixed_resolutions_are_resized_into_one_batch(tmp_path, mixed, backend):
    def graph():
        clips = fn.readers.video(4, file_root=tmp_path)
        return fn.resize(clips, resize_width=8, resize_height=6, interpolation_type="nearest")

    with contextlib.closing(pipeline(graph, num_threads=1, **backend)) as pipe:
        for path, clip in zip(mixed, samples(pipe), strict=True):
            whole = reference(path)
            ys = (2 * np.arange(6) + 1) * whole.shape[1] // 12
            xs = (2 * np.arange(8) + 1) * whole.shape[2] // 16
            assert error(clip, whole[:, ys][:, :, xs]) <= DEEP


def test_a_change_of_size_within_a_video_keeps_the_first_size(tmp_path):
    parts = [write(tmp_path / f"{n}.h264", 6, (32 * n, 48 * n)) for n in (1, 2)]
    (path := tmp_path / "both.h264").write_bytes(b"".join(p.read_bytes() for p in parts))
    check_every_start(path, np.array([rgb(frame.reformat(48, 32)) for frame in decoded(path)]))
