"""fn.decoders.audio, against libsndfile and a plain decode with PyAV."""

import contextlib
import io
import tarfile
import zipfile

import av
import numpy as np
import pytest
import soundfile
from support import assert_same, outputs, pipeline
from support.audio import add_track, encode, ffmpeg_samples, heard, save_sounds, speech_like
from support.web_server import WebServer

import rocal
from rocal import DataError, GraphError, _native, fn, limits

pytestmark = pytest.mark.usefixtures("quick_workers")

LOSSLESS = [
    *(("wav", subtype) for subtype in ("PCM_U8", "PCM_16", "PCM_24", "DOUBLE", "ULAW")),
    *(("flac", "PCM_16"), ("flac", "PCM_24"), ("aiff", "PCM_16"), ("au", "PCM_16")),
    *(("caf", "PCM_16"), ("w64", "PCM_16"), ("rf64", "PCM_16"), ("ogg", "VORBIS")),
]
LOSSY = {
    "a.mp3": "libmp3lame",
    "a.m4a": "aac",
    "a.aac": "aac",
    "a.opus": "libopus",
    "a.mka": "libopus",
}


def libsndfiles(path):
    return soundfile.read(path, dtype="float32", always_2d=True)[0]


@pytest.mark.parametrize(("extension", "subtype"), LOSSLESS)
def test_samples_and_windows_are_libsndfiles(tmp_path, extension, subtype):
    sounds = [speech_like(30000, 2), speech_like(20001, 3), speech_like(5)]
    folder = save_sounds(tmp_path, sounds, extension, [8000, 22050, 48000], subtype)
    expected = [libsndfiles(path) for path in sorted(folder.iterdir())]
    found, rates = heard(folder, lambda sound: (sound, sound.sample_rate))
    assert_same(found, expected)
    assert rates == [8000, 22050, 48000]
    mixed = heard(folder, decode={"downmix": True})
    assert_same(mixed, [x.mean(axis=1, keepdims=True) for x in expected], 1e-7)
    ends = heard(folder, lambda sound: fn.audio_crop(sound, 4, position=1))
    assert_same(ends, [x[-4:] for x in expected])


FLAC_ENCODINGS = [
    *({"compression_level": str(level)} for level in (0, 5, 12)),
    *({"ch_mode": mode} for mode in ("indep", "left_side", "right_side", "mid_side")),
    {"min_prediction_order": "32", "max_prediction_order": "32", "lpc_type": "levinson"},
    {"lpc_type": "none", "frame_size": "17"},
    {"frame_size": "1152", "min_partition_order": "5", "max_partition_order": "7"},
]


@pytest.mark.parametrize("bits", [16, 24])
def test_every_kind_of_flac_frame(tmp_path, bits):
    """Silence, noise at full scale, wasted bits, and clicks, whose codes are long."""
    rng, top = np.random.default_rng(0), 2 ** (bits - 1)
    speech = (speech_like(9000, 2) * top).astype(np.int32)
    clicks = rng.integers(-top, top, (5000, 2)) * (rng.random((5000, 2)) < 0.003)
    levels = np.concatenate(
        [speech, 0 * speech, rng.integers(-top, top, (9000, 2)), speech & ~7, clicks]
    )
    stored = (
        (levels << 16 - bits).astype(np.int16) if bits == 16 else (levels << 8).astype(np.int32)
    )
    for number, options in enumerate(FLAC_ENCODINGS):
        with av.open(str(tmp_path / f"{number}.flac"), "w") as container:
            format = f"s{8 * stored.itemsize}"
            stream = container.add_stream("flac", 11001, options, layout="stereo", format=format)
            frame = av.AudioFrame.from_ndarray(stored.reshape(1, -1), format, "stereo")
            frame.sample_rate = 11001
            container.mux(stream.encode(frame) + stream.encode())
    best = _native.simd_level()
    try:
        for level in ("portable", best):
            _native.set_simd_level(level)
            assert_same(heard(tmp_path), [levels / top] * len(FLAC_ENCODINGS))
    finally:
        _native.set_simd_level(best)


@pytest.mark.parametrize("name", LOSSY)
def test_lossy_files_are_ffmpegs(tmp_path, device, name):
    path = encode(tmp_path / name, speech_like(150_000, 2, rate=48000), LOSSY[name], 48000)
    expected = ffmpeg_samples(path)
    assert_same(heard(tmp_path, device=device), [expected])
    assert_same(heard(tmp_path, decode={"duration": 0.5}), [expected[:24000]])
    # After a seek, a codec's own noise differs. Matroska's times are rounded to 48 samples.
    [part] = heard(tmp_path, decode={"start": 2, "duration": 0.25})
    shifts = range(-48, 49) if name == "a.mka" else [0]
    assert min(np.abs(part - expected[96000 + n : 108000 + n]).mean() for n in shifts) < 0.01
    [rest] = heard(tmp_path, decode={"start": 3, "duration": 9})
    assert abs(len(rest) - (len(expected) - 144000)) <= max(shifts)


def test_real_files(data, device):
    paths = sorted(
        path for path in data("audio").rglob("*.*") if path.suffix not in (".md", ".bin")
    )
    lengths = {"common_voice_en_651325": 114048, "format_test": 425984, "mono_c0": 24260}

    def graph():
        return fn.decoders.audio(fn.readers.table({"file": list(map(str, paths))})["file"])

    [found] = outputs(pipeline(graph, device=device))
    assert len(found) == 26
    for path, sound in zip(paths, found, strict=True):
        if path.suffix in (".wav", ".flac"):
            assert_same([sound], [libsndfiles(path)])
        else:
            assert_same([sound], [ffmpeg_samples(path)], 1e-6 * (path.suffix == ".ogg"))
        assert len(sound) == lengths.get(path.stem, len(sound))


@pytest.mark.parametrize("extension", ["flac", "ogg"])
@pytest.mark.parametrize("rate", [None, 11025, 16000])
def test_a_window_has_the_bits_of_the_whole(tmp_path, device, extension, rate):
    sounds = [speech_like(12000 + 997 * n, 1 + n % 2, seed=n) for n in range(6)]
    folder = save_sounds(tmp_path, sounds, extension, [16000, 44100, 8000] * 2)

    def ops(sound):
        start = fn.random.uniform(range=[-900, 6000])
        return fn.slice(sound, anchor=[start], shape=[1000], out_of_bounds_policy="pad")

    options = {"decode": {"sample_rate": rate}, "device": device}
    assert_same(heard(folder, ops, **options), heard(folder, ops, optimize=False, **options))


def bytes_read():
    with open("/proc/self/io") as counters:
        return int(counters.readline().split()[1])


@pytest.mark.parametrize("extension", ["wav", "flac"])
def test_a_crop_reads_only_its_window(tmp_path, extension):
    noise = np.random.default_rng(0).uniform(-1, 1, 3_000_000)
    folder = save_sounds(tmp_path, [noise], extension, subtype="PCM_16")

    def crop(files):
        return fn.audio_crop(fn.decoders.audio(files, sample_rate=8000), 4000, position=0.7)

    for _ in range(2):  # The first time, modules are read too.
        before = bytes_read()
        outputs(pipeline(lambda: crop(fn.readers.file(folder)[0]), 1))
    # Batches of later epochs are made ahead, and each reads as much.
    assert 16000 < bytes_read() - before < 3_000_000


def test_start_and_duration_may_be_columns(tmp_path):
    [path] = save_sounds(tmp_path, [sound := speech_like(16000)]).iterdir()
    table = {"file": [str(path)] * 3, "start": [0, 0.5, 0.75], "duration": [0.25, 0.125, 5]}

    def graph():
        rows = fn.readers.table(table)
        return fn.decoders.audio(rows["file"], start=rows["start"], duration=rows["duration"])

    assert_same(outputs(pipeline(graph))[0], [sound[:4000], sound[8000:10000], sound[12000:]])
    table["start"][1] = 1.5
    with pytest.raises(DataError, match=r"no sound from 1\.5 s on"):
        outputs(pipeline(graph))


@pytest.fixture
def web(tmp_path, monkeypatch):
    monkeypatch.setenv("ROCAL_CACHE_DIR", str(tmp_path / "cache"))
    with contextlib.closing(WebServer(tmp_path)) as server:
        yield server


@pytest.mark.parametrize("kind", ["tar", "tar.gz", "zip", "bytes", "url", "transform"])
def test_every_kind_of_field(tmp_path, web, kind):
    folder = save_sounds(tmp_path / "sounds", [speech_like(3000)], "flac")
    paths = [
        folder / "000.flac",
        encode(folder / "001.mp3", speech_like(3000), "libmp3lame", 16000),
    ]
    expected = [libsndfiles(paths[0]), ffmpeg_samples(paths[1])]
    if kind == "transform":
        decode = rocal.transform(lambda files: fn.decoders.audio(files), device="cpu")
        return assert_same(list(decode([paths[0], paths[1].read_bytes()])), expected)
    archive = tmp_path / f"all.{kind}"
    if "tar" in kind:
        with tarfile.open(archive, "w:gz" if "gz" in kind else "w") as tar:
            for path in paths:
                tar.add(path, path.name)
    elif kind == "zip":
        with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as zipped:
            for path in paths:
                zipped.write(path, path.name)
    fields = {
        "tar": lambda: fn.readers.webdataset(archive)["flac;mp3"],
        "zip": lambda: fn.readers.file(archive)[0],
        "bytes": lambda: fn.readers.table({"a": [path.read_bytes() for path in paths]})["a"],
        "url": lambda: fn.readers.table({"a": [f"{web.url}/sounds/{p.name}" for p in paths]})["a"],
    }
    field = fields[kind.removesuffix(".gz")]
    assert_same(outputs(pipeline(lambda: fn.decoders.audio(field())))[0], expected)
    return None


def clapper(path, seconds, codec, sound_start=0.0, side=16):
    """A video at 10 frames a second whose sound has a click at each whole second."""
    sound = np.zeros((round((seconds - sound_start) * 48000), 1), np.float32)
    sound[round(-sound_start % 1 * 48000) :: 48000] = 0.9
    rng = np.random.default_rng(0)
    with av.open(str(path), "w") as container:
        video = container.add_stream("mpeg4", 10, width=side, height=side, options={"b": "20M"})
        write_sound = add_track(container, sound, codec, 48000, sound_start)
        for _ in range(seconds * 10):
            pixels = rng.integers(0, 256, (side, side, 3), np.uint8)
            container.mux(video.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
        container.mux(video.encode())
        write_sound()
    return path


@pytest.mark.parametrize("sound_start", [0, 0.3])
@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp4", "aac"), ("a.mkv", "libopus"), ("a.ts", "aac")]
)
def test_a_videos_sound_is_aligned_with_its_clip(tmp_path, name, codec, sound_start):
    path = clapper(tmp_path / name, 4, codec, sound_start)
    firsts = [1, 7, 25, 28]

    def graph():
        rows = fn.readers.table({"video": [str(path)] * 4, "first": firsts})
        clips = fn.decoders.video(rows["video"], frames=rows["first"], offsets=[*range(12)])
        return fn.decoders.audio(rows["video"], during=clips, sample_rate=16000, downmix=True)

    for first, sound in zip(firsts, outputs(pipeline(graph))[0], strict=True):
        assert sound.shape == (19200, 1)
        click = -first % 10 * 1600
        assert abs(np.abs(sound[:14500, 0]).argmax() - click) <= 16  # A millisecond.


def test_a_long_remote_video_gives_its_sound_from_a_few_ranges(tmp_path, web):
    path = clapper(tmp_path / "long.mp4", 60, "aac", side=128)
    assert path.stat().st_size > 5 << 20

    def graph(place):
        files = fn.readers.table({"video": [place]})["video"]
        sound = fn.decoders.audio(files, start=30.5, duration=1)
        return fn.python_function(sound, function=np.copy)  # So no later epoch is made ahead.

    local, remote = (
        outputs(pipeline(lambda p=p: graph(p), 1))[0] for p in (str(path), f"{web.url}/long.mp4")
    )
    assert_same(remote, local)
    assert np.abs(local[0]).argmax() == 24000


def as_saved(kind, sound):
    """A file as some program writes it, and its name."""
    stored = io.BytesIO()
    if kind.startswith("mp3"):
        with av.open(stored, "w", "mp3") as container:
            add_track(container, sound, "libmp3lame", 16000)()
        ends = {
            "mp3": b"",
            "mp3 with ID3v1": b"TAG" + bytes(125),
            "mp3 with APE": b"APETAGEX" + bytes(range(200)),
        }
        return stored.getvalue() + ends[kind], "a.mp3"
    soundfile.write(stored, sound, 16000, "PCM_16", format=kind.split()[0])
    data = bytearray(stored.getvalue())
    if kind == "wav from a pipe":
        data[4:8] = data[40:44] = b"\xff" * 4
    if kind == "flac from a pipe":
        data[22:26] = bytes(4)
    if kind == "flac with ID3":
        data[:0] = b"ID3\4\0\0\0\0\0\x20" + bytes(32)
    return bytes(data), "a.mp3" if "named" in kind else f"a.{kind.split()[0]}"


@pytest.mark.parametrize(
    "kind",
    [
        "wav from a pipe",
        "wav named wrongly",
        "flac from a pipe",
        "flac with ID3",
        "mp3 with ID3v1",
        "mp3 with APE",
    ],
)
def test_files_as_programs_save_them(tmp_path, kind):
    found = []
    for each in (kind, kind.split()[0]):
        data, name = as_saved(each, speech_like(40000))
        (tmp_path / each).mkdir()
        (tmp_path / each / name).write_bytes(data)
        found.append(heard(tmp_path / each))
    assert_same(*found)


def write_any(folder, extension, sound):
    if (name := f"a.{extension}") not in LOSSY:
        return next(save_sounds(folder, [sound], extension).iterdir())
    options = {"movflags": "faststart"} if extension == "m4a" else {}
    return encode(folder / name, sound, LOSSY[name], 16000, **options)


@pytest.mark.parametrize("extension", ["wav", "aiff", "flac", "ogg", "opus", "mp3", "m4a"])
@pytest.mark.parametrize("share", [0, 0.002, 0.6])
def test_a_file_that_is_cut_short_is_a_bad_sample(tmp_path, extension, share):
    path = write_any(tmp_path, extension, speech_like(40000))
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(DataError, match=rf"decoders.audio.*{path.name}"):
        heard(tmp_path)


@pytest.mark.parametrize("extension", ["wav", "flac", "ogg", "mp3", "m4a", "opus"])
def test_damage_never_crashes_and_a_checksum_always_finds_it(tmp_path, capfd, extension):
    clean = write_any(tmp_path / "clean", extension, speech_like(30000)).read_bytes()
    [expected], rng, files = heard(tmp_path / "clean"), np.random.default_rng(0), [clean]
    places = [*rng.integers(0, 100, 20), *rng.integers(200, len(clean), 20)]
    for place in places:
        files.append(
            clean[:place] + bytes([clean[place] ^ 1 << rng.integers(8)]) + clean[place + 1 :]
        )

    def graph():
        return fn.decoders.audio(fn.readers.table({"file": files})["file"])

    with contextlib.closing(pipeline(graph, 1, on_error="skip")) as pipe:
        sounds = {row: np.array(batch[0][0]) for row, batch in enumerate(pipe) if batch.valid[0]}
    assert 0 in sounds
    assert len(sounds) < len(files)
    if extension in ("flac", "ogg", "opus"):
        for row, sound in sounds.items():
            assert row <= 20 or np.array_equal(sound, expected), places[row - 1]
    assert not capfd.readouterr().err


def test_skipping_keeps_the_other_rows(tmp_path, device):
    folder = save_sounds(tmp_path, [speech_like(9000 + n, 2, seed=n) for n in range(6)], "flac")
    options = {"decode": {"downmix": True}, "device": device, "batch_size": 6}
    expected = heard(folder, **options)
    (folder / "002.flac").write_bytes((folder / "002.flac").read_bytes()[:9000])
    found = heard(folder, on_error="skip", **options)
    assert_same(found[:2] + found[3:], expected[:2] + expected[3:])
    assert any(np.array_equal(found[2], other) for other in expected[:2] + expected[3:])


@pytest.mark.parametrize("extension", ["flac", "mp3"])
def test_the_limit_on_samples(tmp_path, extension):
    write_any(tmp_path, extension, speech_like(16000))
    limits.change(audio_samples=10000)
    try:
        assert len(heard(tmp_path, decode={"duration": 0.5})[0]) == 8000
        with pytest.raises(DataError, match=r"limit of 10000 samples.*audio_samples"):
            heard(tmp_path)
    finally:
        limits.reset()


def test_a_folder_gives_the_files_that_its_decoder_takes(tmp_path):
    for name in ("no", "yes"):
        save_sounds(tmp_path / name, [speech_like(10)])
        (tmp_path / name / "cover.jpg").write_bytes(b"")

    def graph():
        files, labels = fn.readers.file(tmp_path)
        return fn.audio_lengths(fn.decoders.audio(files)), labels

    assert outputs(pipeline(graph)) == [[10, 10], [0, 1]]
    (tmp_path / "empty").mkdir()
    with pytest.raises(DataError, match=r"no audio files in .*\.flac"):
        heard(tmp_path / "empty")


def test_a_video_without_sound(tmp_path):
    with av.open(str(tmp_path / "a.m4a"), "w", "mp4") as container:
        video = container.add_stream("mpeg4", 10, width=16, height=16)
        container.mux(video.encode(av.VideoFrame(16, 16, "yuv420p")) + video.encode())
    with pytest.raises(DataError, match=r"a\.m4a.*no sound"):
        heard(tmp_path)


@pytest.mark.parametrize(
    ("decode", "message"),
    [
        ({"during": 1}, "during must be the result of fn.decoders.video"),
        ({"dtype": "int16"}, "dtype must be one of"),
        ({"file_list_path": "list.txt"}, "the same as file_list"),
        ({"file_root": "/elsewhere"}, "the reader's files are in"),
    ],
)
def test_wrong_arguments(tmp_path, decode, message):
    with pytest.raises(GraphError, match=message):
        heard(save_sounds(tmp_path, [speech_like(10)]), decode=decode)
