"""Videos as cameras, recorders and converters leave them, and the ways they are listed."""

import shutil
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image, ImageSequence
from support import picture, pipeline, samples
from support.recipes import python
from support.video_files import decoded, error, frames_of, read, reference, write_video
from test_video import ROUNDING, SWSCALE, check_every_start

from rocal import DataError, GraphError, fn
from rocal.loaders.decoders.video.timeline import timeline

pytestmark = pytest.mark.usefixtures("quick_workers")


def write_tracks(path, tracks):
    """Each is a number of frames, a side and whether it is marked as the default."""
    with av.open(str(path), "w") as container:
        streams = [container.add_stream("libx264", 25) for _ in tracks]
        for stream, (_, side, default) in zip(streams, tracks, strict=True):
            encoder = stream.codec_context
            encoder.height = encoder.width = side
            stream.disposition = av.stream.Disposition.default if default else 0
        for seed, (stream, (count, side, _)) in enumerate(zip(streams, tracks, strict=True)):
            for number in range(count):
                frame = av.VideoFrame.from_ndarray(picture(side, side, 9 * seed + number), "rgb24")
                frame.pts = number
                container.mux(stream.encode(frame))
            container.mux(stream.encode())
    return path


@pytest.mark.parametrize("extension", ["mp4", "mkv"])
@pytest.mark.parametrize(
    ("tracks", "main"),
    [
        ([(1, 16, False), (6, 32, True)], 1),
        ([(6, 16, True), (6, 32, True)], 1),  # A moving preview.
        ([(1, 48, True), (6, 32, True)], 1),  # A large cover.
        ([(6, 48, False), (6, 32, True)], 1),
        ([(6, 32, True), (6, 32, True)], 0),  # Two cameras.
    ],
)
def test_the_main_track_is_read(tmp_path, extension, tracks, main):
    path = write_tracks(tmp_path / f"a.{extension}", tracks)
    with av.open(str(path)) as container:
        wanted = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=main)]
    assert error(frames_of(path), np.array(wanted)) <= SWSCALE


def write_fields(path, height, interlaced):
    """The rows of luma, and those of chroma, are all unlike their neighbours."""
    rng = np.random.default_rng(height)
    planes = [rng.integers(60, 190, (rows, 1), np.uint8) for rows in (height, height)]
    pixels = np.vstack([planes[0].repeat(32, 1), planes[1].repeat(16, 1).reshape(-1, 32)])
    with av.open(str(path), "w") as container:
        options = {"flags": "+ildct+ilme"} if interlaced else {}
        stream = container.add_stream("mpeg2video", 25, options)
        encoder = stream.codec_context
        encoder.height, encoder.width = height, 32
        for _ in range(6):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "yuv420p")))
        container.mux(stream.encode())
    return path


def test_each_field_of_an_interlaced_frame_has_its_own_colours(tmp_path, device):
    """Broadcasts change between the two kinds of frame."""
    parts = [write_fields(tmp_path / f"{n}.ts", 32, interlaced=n == 1) for n in range(3)]
    (path := tmp_path / "all.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    frames = decoded(path)
    assert [frame.interlaced_frame for frame in frames[1::6]] == [False, True, False]
    wanted = np.array([frame.to_ndarray(format="rgb24") for frame in frames])
    assert error(frames_of(path, pipe={"device": device}), wanted) <= SWSCALE


def test_a_crop_of_an_interlaced_frame_whose_bottom_field_is_a_row_short(tmp_path, backend):
    path = write_fields(tmp_path / "a.ts", 30, interlaced=True)

    def graph():
        return fn.crop(fn.readers.video(6, file_root=path), crop=(7, 32), crop_pos_y=1)

    [clip] = samples(pipeline(graph, num_threads=1, **backend))
    assert error(clip, reference(path)[:, -7:]) <= ROUNDING


def joined(folder, starts, muxers=({}, {}, {}), **options):
    """Segments of 7 frames, whose clocks start at these frames."""
    parts = [
        write_video(
            folder / f"{n}.ts", 7, (64, 64), times=range(at, at + 7), seed=n, muxer=muxer, **options
        )
        for n, (at, muxer) in enumerate(zip(starts, muxers, strict=True))
    ]
    (path := folder / "joined.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    return path, np.concatenate([reference(part) for part in parts])


@pytest.mark.parametrize("codec", ["libx264", "libx265", "mpeg2video"])
@pytest.mark.parametrize("starts", [(9, 16, 23), (0, 0, 0), (5000, 90000, 9)], ids=str)
def test_joined_segments_give_every_frame_on_one_clock(tmp_path, codec, starts):
    path, wanted = joined(tmp_path, starts, codec=codec)
    check_every_start(path, wanted)
    ((_, numbers, _, times, _),) = read(path, 11, frame_rate=12.5)
    assert numbers.tolist() == list(range(0, 21, 2))
    assert np.diff(times) == pytest.approx([0.08] * 10)


def test_segments_with_other_track_ids_are_not_cut_short_in_silence(tmp_path):
    path, _ = joined(tmp_path, (0, 7, 14), ({}, {}, {"mpegts_start_pid": "300"}))
    with pytest.raises(DataError, match="only 14 of 21 packets"):
        read(path)


def test_a_transport_stream_that_lost_data_is_still_bad(tmp_path):
    path = write_video(tmp_path / "a.ts", 20, (64, 96), params="keyint=20:qp=5")
    with av.open(str(path)) as container:
        lost = [packet.pos for packet in container.demux()][5] + 188
    path.write_bytes(path.read_bytes()[:lost] + path.read_bytes()[lost + 188 :])
    with pytest.raises(DataError, match="damaged or cut short"):
        read(path)


def write_gif(path):
    """A square moves over a still scene, so later frames hold only what changes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scene = Image.fromarray(picture(24, 32)).quantize(64)
    first, *rest = frames = [scene.copy() for _ in range(6)]
    for number, frame in enumerate(frames):
        frame.paste(number, (3 * number, 4, 3 * number + 5, 9))
    first.save(path, save_all=True, append_images=rest, duration=80)
    with Image.open(path) as gif:
        return np.array([frame.convert("RGB") for frame in ImageSequence.Iterator(gif)])


def test_class_folders_of_gifs(tmp_path):
    wanted, _ = (write_gif(tmp_path / name) for name in ("nod/a.gif", "wave/a.GIF"))
    assert [(row[2], error(row[0], wanted)) for row in read(tmp_path, 6)] == [(0, 0), (1, 0)]
    check_every_start(tmp_path / "nod", wanted, tolerance=0)


def test_previews_of_videos_are_no_further_videos(tmp_path):
    write_video(tmp_path / "a.mp4", 6)
    for name in ("a.gif", "b.gif", "previews/a.gif"):
        write_gif(tmp_path / name)
    assert [(row[4], row[2]) for row in read(tmp_path, 6)] == [("a.mp4", 0), ("b.gif", 1)]


def test_a_video_in_a_format_that_is_not_read_is_a_bad_sample(tmp_path):
    write_video(tmp_path / "a.mp4")
    write_video(tmp_path / "b.mjpeg", codec="mjpeg", pixels="yuvj420p")
    with pytest.raises(DataError, match=r"b\.mjpeg"):
        read(tmp_path)


def test_colours_that_cannot_be_converted_are_refused(tmp_path):
    with pytest.raises(DataError, match="matrix 8"):
        read(write_video(tmp_path / "ycgco.mp4", tags={"colorspace": 8}))


@pytest.mark.parametrize("brightest", [4095, 40000])
def test_12_bit_levels_in_16_bit_video_are_not_cut_to_black(tmp_path, brightest):
    """The other one merely starts dark."""
    with av.open(str(path := tmp_path / "depth.mkv"), "w") as container:
        stream = container.add_stream("ffv1", 25)
        encoder = stream.codec_context
        encoder.height, encoder.width, encoder.pix_fmt = 16, 16, "gray16le"
        for level in (300, brightest):
            pixels = np.full((16, 16), level, np.uint16)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "gray16le")))
        container.mux(stream.encode())
    if brightest > 4095:
        assert np.abs(frames_of(path)[1] - brightest / 257).max() <= 1
    else:
        with pytest.raises(DataError, match="16-bit grey levels reach only 4095"):
            read(path)


def test_frame_rate_steps_evenly_through_matroskas_rounded_times(tmp_path):
    path = write_video(tmp_path / "a.mkv", 100, (16, 16), rate=Fraction(30000, 1001))
    ((_, numbers, *_),) = read(path, 100, frame_rate=30)
    assert np.bincount(np.diff(numbers)).tolist() == [1, 98]  # One repeat, and no skip.


@pytest.mark.parametrize("source", [24000 / 1001, 24, 30000 / 1001, 30, 60000 / 1001, 120])
def test_rounded_times_give_the_steps_of_exact_ones(source):
    rng = np.random.default_rng(0)
    for rate in (8, 12, 15, 24, 25, 30, 60):
        for count in (3, 10, 100, 3000):
            exact = (rng.integers(1000) + np.arange(count)) / source
            steps = np.diff(timeline(exact.round(3), (0, 0), False, rate).numbers)
            assert set(steps) <= {np.floor(source / rate), np.ceil(source / rate)}, (rate, count)


def test_dropped_frames_stay_gaps_between_even_steps():
    kept = np.delete(np.arange(200), [50, 51, 120])
    numbers = timeline((kept * 1001 / 30000).round(3), (0, 0), False, 30).numbers
    assert np.bincount(np.diff(numbers)).tolist() == [4, len(numbers) - 5]


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("clip") / "a.mp4", 10, rate=10)


def copies(clip, root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(clip, root / name)
    return root


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("list.txt", "# Two takes\na b.mp4 1.0\nc.mp4 3.0 0.5 0.8\n"),
        ("list.csv", 'path,label,start,end\r\n"a b.mp4","1",,\r\nc.mp4,3,0.5,0.8\r\n'),
        ("list.CSV", "Takes of May;;;\nVideo;Klasse;Von;Bis\na b.mp4;1;;\nc.mp4;3;0,5;0,8\n;;;\n"),
        ("list.tsv", "\ufeffa b.mp4\t1\nc.mp4\t3\t0.5\t0.8"),
    ],
)
def test_lists_as_spreadsheets_save_them(tmp_path, clip, name, text):
    (copies(clip, tmp_path, "a b.mp4", "c.mp4") / name).write_text(text, newline="")
    found = [
        (row[4], row[2], row[1].tolist()) for row in read(tmp_path / name, 3, sampling="uniform")
    ]
    assert found == [("a b.mp4", 1, [1, 5, 8]), ("c.mp4", 3, [5, 6, 7])]


def labels(root, **options):
    return [row[2] for row in read(root, sampling="uniform", **options)]


def test_class_folders_follow_the_rules_of_image_folders(tmp_path, clip):
    copies(clip, tmp_path, "train/hop/a.mp4", "train/run/a.mp4", "val/run/a.mp4")
    assert labels(tmp_path / "val") == [1]
    assert labels(tmp_path / "train", class_names=["run", "sit", "hop"]) == [2, 0]
    with pytest.raises(DataError, match="look like splits"):
        labels(tmp_path)
    assert labels(tmp_path, class_names=["train", "val"]) == [0, 0, 1]


def test_class_names_come_before_the_numbers_in_folder_names(tmp_path, clip):
    copies(clip, tmp_path, "10/a.mp4", "7/a.mp4")
    assert labels(tmp_path, class_names=["7", "10"]) == [1, 0]
    (tmp_path / "list.txt").write_text("7/a.mp4 2\n")
    assert labels(tmp_path / "list.txt", class_names=["a", "b", "c"]) == [2]
    with pytest.raises(DataError, match="has the label 2, but class_names has only 2 names"):
        labels(tmp_path / "list.txt", class_names=["a", "b"])


@pytest.mark.parametrize(("repeated", "starts"), [(True, [6, 8, 8]), (False, [6, 8, 0])])
def test_pad_last_batch_repeated_is_honoured(clip, repeated, starts):
    options = {"step": 2, "last_batch_policy": "fill", "pad_last_batch_repeated": repeated}
    assert [row[1][0] for row in read(clip, 1, 3, **options)[3:]] == starts
    with pytest.raises(GraphError, match="give one of them"):
        read(clip, pad_last_batch=not repeated, **options)


def test_a_lists_names_are_utf8_in_an_ascii_locale(tmp_path, clip):
    (copies(clip, tmp_path, "é.mp4") / "list.txt").write_text("é.mp4 7\n", "utf-8")
    code = "import sys; from support.video_files import read; print(read(sys.argv[1], 10)[0][2])"
    plain = {"LC_ALL": "C", "PYTHONUTF8": 0, "PYTHONCOERCECLOCALE": 0}
    assert python(code, tmp_path / "list.txt", **plain).strip() == "7"


def test_tags_that_are_not_utf8(tmp_path):
    path = write_video(tmp_path / "a.avi", codec="mpeg4")
    expected, file = frames_of(path), path.read_bytes()
    assert b"Lavf" in file  # The encoder's name.
    path.write_bytes(file.replace(b"Lavf", "café".encode("latin-1")))
    assert np.array_equal(frames_of(path), expected)
