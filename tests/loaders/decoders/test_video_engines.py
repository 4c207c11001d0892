"""A GPU's video engines give the bits that software gives, and hand back what they cannot decode.

Without an NVIDIA GPU, a stand-in takes the place of all that is in csrc/cpu/video but Bitstream.
"""

import contextlib
import random

import pytest
from support import assert_same, pipeline
from support.video_engine import FakeEngine
from support.video_files import index_of, spoil_packet, write_video
from support.video_sources import field

from rocal import DataError, _native, fn
from rocal.loaders.decoders.video import runs

pytestmark = pytest.mark.usefixtures("quick_workers")

SIZE = (146, 162)  # Over NVDEC's least, and no whole number of blocks.
HDR = {"pixels": "yuv420p10le", "tags": {"colorspace": 9, "color_primaries": 9, "color_trc": 18}}
OPEN_GOP = "keyint=8:min-keyint=8:bframes=3:open-gop=1"
# Every engine since 2016 decodes these.
STREAMS = {
    "pyramid.mp4": {"params": "keyint=17:bframes=7:b-pyramid=normal:ref=4", "display": (90,)},
    "open-gop.mkv": {"params": OPEN_GOP, "size": (300, 170)},
    "hevc.mp4": {"codec": "libx265", "params": OPEN_GOP},
    "hdr.mkv": {"codec": "libx265", **HDR},
    "vp9.webm": {"codec": "libvpx-vp9", "size": (147, 163)},
}
# Some engines or all lack these.
OTHERS = {
    "av1.mp4": {"codec": "libsvtav1"},
    "deep-av1.mkv": {"codec": "libsvtav1", "pixels": "yuv420p10le"},
    "deep-h264.mp4": {"pixels": "yuv420p10le"},
    "tiny.mp4": {"codec": "libx265", "size": (64, 64)},
    "refresh.mp4": {"params": "keyint=8:intra-refresh=1:bframes=0"},
    "interlaced.mp4": {"params": "keyint=8:interlaced=1:bframes=2", "size": (148, 162)},
    "444.mp4": {"pixels": "yuv444p"},
    "mpeg4.avi": {"codec": "mpeg4"},
}


@pytest.fixture
def engine(request, gpu, monkeypatch):
    """None for the real one."""
    with contextlib.suppress(pytest.skip.Exception):
        request.getfixturevalue("real_gpu")
        return None
    return FakeEngine(monkeypatch)


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("engines")
    return {
        name: write_video(folder / name, 20, **{"size": SIZE} | options)
        for name, options in (STREAMS | OTHERS).items()
    }


def decode(files, mode, device="gpu", epochs=2, **decoder):
    """Random clips of every video, and the pipeline's counts."""
    decoder = decoder or {"sequence_length": 2, "sampling": "random", "stride": 3}

    def graph():
        return fn.decoders.video(files(), decoder_mode=mode, **decoder)

    with contextlib.closing(pipeline(graph, 5, device, num_threads=2)) as pipe:
        clips = [clip for _ in range(epochs) for batch in pipe for clip in batch[0]]
        return clips, pipe.stats()


@pytest.mark.parametrize("kind", ["files", "tar", "parquet"])
def test_engines_give_the_bits_of_software(tmp_path, videos, engine, kind):
    files = field(kind, [videos[name] for name in STREAMS], tmp_path)
    found, counts = decode(files, "hardware")
    assert_same(found, decode(files, "software", "cpu")[0])
    assert counts["video_frames_from_engines"] >= 20
    assert "video_runs_handed_back" not in counts
    assert not engine or engine.skipped > engine.packets / 10


def test_deep_frames_from_engines_keep_their_bits(tmp_path, videos, engine):
    files = field("files", [videos["hdr.mkv"], videos["vp9.webm"]], tmp_path)
    options = {"frames": [9], "output_dtype": "uint16", "tone_map": False, "epochs": 1}
    assert_same(
        decode(files, "hardware", **options)[0], decode(files, "software", "cpu", **options)[0]
    )


def test_any_other_video_gives_the_same_bits_too(tmp_path, videos, engine):
    files = field(
        "files", [videos[name] for name in OTHERS if not engine or "refresh" not in name], tmp_path
    )
    assert_same(decode(files, "hardware")[0], decode(files, "software", "cpu")[0])


def test_every_frame_of_real_videos(tmp_path, data, real_gpu):
    for path in sorted(data("video").iterdir()):
        if path.suffix != ".json":
            (folder := tmp_path / path.stem).mkdir()
            files, frames = field("files", [path], folder), list(range(len(index_of(path).frames)))
            found, counts = decode(files, "hardware", epochs=1, frames=frames)
            assert_same(found, decode(files, "software", "cpu", 1, frames=frames)[0])
            too_small_or_rare = path.name.startswith(("av1", "mpeg4", "hevc_numbered", "vp9_odd"))
            assert too_small_or_rare or "video_runs_handed_back" not in counts, path


def test_by_default_no_engine_decodes(tmp_path, videos, engine):
    """They miss some damage that software reports."""
    _, counts = decode(field("files", [videos["hevc.mp4"]], tmp_path), None)
    assert "video_frames_from_engines" not in counts


def test_auto_shares_the_work_by_who_is_sooner(tmp_path, videos, engine, monkeypatch):
    files = field("files", [videos["pyramid.mp4"]] * 10, tmp_path)
    monkeypatch.setattr(runs, "_LEARNING_RATE", 0)
    expected, shares = decode(files, "software", "cpu", 1)[0], []
    for slowness in (1e-3, 1.1, 1e3):
        overhead, seconds = runs._ON_A_CORE
        monkeypatch.setattr(runs, "_ON_AN_ENGINE", (overhead, slowness * seconds))
        found, counts = decode(files, "auto", epochs=1)
        assert_same(found, expected)
        shares.append(1 - counts.get("video_frames_from_engines", 0) / counts["video_frames"])
    assert shares[0] < shares[1] < shares[2] == 1


def test_software_judges_what_an_engine_finds_damaged(tmp_path, engine):
    spoil_packet(path := write_video(tmp_path / "a.mp4", 12, SIZE))
    with pytest.raises(DataError, match=r"000\.mp4: packet 7 is damaged"):
        decode(field("files", [path], tmp_path), "hardware", frames=[10])


def test_decoders_are_reused_across_sizes(tmp_path, real_gpu):
    paths = [write_video(tmp_path / f"{n}.mkv", 6, (130 + 4 * n, 250 - 4 * n)) for n in range(30)]
    files = field("files", paths, tmp_path)
    found, counts = decode(files, "hardware", epochs=6)
    assert_same(found, decode(files, "software", "cpu", 6)[0])
    assert counts["video_frames_from_engines"] >= 360
    assert counts["video_decoders_made"] <= 40


@pytest.mark.parametrize("name", ["pyramid.mp4", "hevc.mp4", "av1.mp4"])
def test_mutated_packets_and_settings_are_converted_or_refused(videos, name):
    index, content, rng = index_of(videos[name]), videos[name].read_bytes(), random.Random(0)
    codec = getattr(_native.VideoCodec, index.codec.replace("libdav1d", "av1"))

    def mutated(data):
        data = bytearray(data[: rng.choice([len(data), rng.randrange(len(data))])])
        for _ in range(rng.randrange(3) if data else 0):
            data[rng.randrange(min(len(data), 40))] = rng.randrange(256)
        return bytes(data)

    converted = 0
    for _ in range(2000):
        offset, size = rng.choice(index.packets.tolist())
        with contextlib.suppress(RuntimeError):
            stream = _native.Bitstream(codec, extradata := mutated(bytes.fromhex(index.extradata)))
            stream.can_skip(packet := mutated(content[offset : offset + size]))
            assert len(stream.convert(packet)) <= 3 * (len(packet) + len(extradata)) + 2
            converted += 1
    assert 50 < converted < 2000
