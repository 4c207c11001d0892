"""The commands on audio, on Caffe's and Caffe2's databases, and on MXNet's RecordIO files."""

import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image
from support import picture
from support.cli import check, counts, paths, report_of, rocal
from support.record_files import encoded

from rocal.views.tiles import color_of

pytest.importorskip("soundfile")
pytest.importorskip("lmdb")

from support.audio import encode, save_sounds, speech_like
from support.legacy_records import (
    annotated_datum,
    datum,
    image_record,
    tensor,
    write_lmdb,
    write_recordio,
)

pytestmark = pytest.mark.usefixtures("quick_workers", "in_empty_folder")

QUICKLY = ("--seconds", 0, "--batch-size", 2, "--device", "cpu")


@pytest.fixture
def speech(tmp_path):
    save_sounds(tmp_path / "speech/no", [speech_like(8000), speech_like(32000)], "flac")
    save_sounds(tmp_path / "speech/yes", [speech_like(8000, channels=2)], rate=8000)
    return tmp_path / "speech"


def test_audio_lengths_formats_and_classes(capsys, speech):
    stored = sum(file.stat().st_size for file in speech.glob("*/*"))
    (speech / "metadata.csv").write_text("file_name,text\nno/000.flac,no\n")
    for path in (speech, shutil.make_archive("packed", "zip", speech)):
        report = check(capsys, path)
        assert (report["data"]["format"], report["sound"], report["bytes"]) == ("audio", 3, stored)
        assert report["seconds"] == {"shortest": 0.5, "median": 1, "longest": 2, "total": 3.5}
        assert report["audio_formats"] == [
            {"sample_rate": 16000, "channels": 1, "count": 2},
            {"sample_rate": 8000, "channels": 2, "count": 1},
        ]
        assert counts(report) == {"no": 2, "yes": 1}
    assert "0.50 to 2.00 s, median 1.00 s, 3.5 s in all" in rocal(capsys, "check", speech).out


def test_audio_is_decoded_to_its_end(capsys, speech):
    flac = bytearray((late := speech / "no/001.flac").read_bytes())
    flac[-200:-190] = bytes(10)
    late.write_bytes(flac)
    (empty := speech / "yes/empty.wav").touch()
    (junk := speech / "yes/junk.mp3").write_bytes(b"no sound" * 99)
    encode(speech / "yes/lossy.m4a", speech_like(16000), "aac", 16000)
    (cover := speech / "yes/cover.jpg").write_bytes(encoded(0))
    report = check(capsys, speech, damaged=True)
    assert paths(report["damaged"]) == [str(late), str(empty), str(junk)]
    assert (report["samples"], counts(report)) == (6, {"no": 1, "yes": 2})
    assert report["passed_over"] == [
        {"path": str(cover), "reason": "it is an image, which --format images checks"}
    ]


def test_a_list_of_audio_files(capsys, speech):
    (listed := speech / "train.txt").write_text("no/000.flac 3\ngone.wav 3\nyes/000.wav 4\n")
    report = check(capsys, listed, damaged=True)
    assert (report["data"]["format"], counts(report)) == ("audio-list", {3: 1, 4: 1})
    assert paths(report["damaged"]) == [str(speech / "gone.wav")]


@pytest.mark.parametrize("form", ["paths", "named bytes", "bytes"])
def test_a_table_of_audio_files(capsys, speech, form):
    files = sorted(speech.glob("*/*"))
    files[1].write_bytes(files[1].read_bytes()[:20])
    column = {
        "paths": {"path": [str(file) for file in files]},
        "named bytes": {"clip": [{"bytes": f.read_bytes(), "path": f.name} for f in files]},
        "bytes": {"audio": [file.read_bytes() for file in files]},
    }[form]
    pq.write_table(pa.table(column | {"label": ["no", "no", "yes"]}), "train.parquet")
    report = check(capsys, "train.parquet", damaged=True)
    assert (report["samples"], report["seconds"]["total"]) == (3, 1.5)
    assert counts(report) == {"no": 1, "yes": 1}
    assert (
        f"audio in {next(iter(column))!r}" in rocal(capsys, "bench", "train.parquet", *QUICKLY).out
    )


def test_a_table_of_videos_is_not_called_damaged(capsys):
    pq.write_table(pa.table({"clip": [{"bytes": b"any", "path": "a.mp4"}]}), "train.parquet")
    assert "'clip' holds videos" in rocal(capsys, "check", "train.parquet", status=2).err


def test_bench_tells_decoding_audio_from_its_ops(capsys, speech):
    report = report_of(capsys, "bench", speech, *QUICKLY)
    kinds = {stage["name"]: stage["kind"] for stage in report["stages"]}
    assert (kinds["decode decoders.audio"], kinds["compute spectrogram"]) == ("decode", "stage")
    assert "images" not in " ".join(report["advice"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("preview speech", "speech has no images to show, only audio files"),
        ("bench speech --size 64", "--size is only for images"),
        ("check speech/no/000.flac", "For audio files, name their folder"),
    ],
)
def test_what_makes_no_sense_for_audio(capsys, speech, arguments, message):
    assert message in rocal(capsys, *arguments.split(), status=2).err


def caffe2_record(image, label):
    return tensor(string=image) + tensor(ints=[label])


@pytest.mark.parametrize(("format", "record"), [("caffe", datum), ("caffe2", caffe2_record)])
def test_a_database_names_its_bad_records(capsys, tmp_path, format, record):
    values = [record(encoded(n), n % 2) for n in range(5)]
    values[0], values[3] = b"\xff junk", record(encoded(3)[:-200], 1)
    database = write_lmdb(tmp_path / "train_lmdb", values, [b"a", b"b", b"c", b"d", b"e"])
    report = check(capsys, database, damaged=True)
    assert (report["data"]["format"], counts(report)) == (format, {0: 2, 1: 1})
    bad = ["record 0 (a)", "record 3 (d)"]
    assert paths(report["damaged"]) == [f"{database}/data.mdb, {each}" for each in bad]
    assert report["passed_over"] == []


def test_a_database_of_bare_pixels_and_one_that_is_cut(capsys, tmp_path):
    file = write_lmdb(tmp_path / "pixels", [datum(picture(8, 9), 7)] * 2) / "data.mdb"
    assert report_of(capsys, "bench", file, *QUICKLY)["samples_per_second"] > 0
    file.write_bytes(file.read_bytes()[:-4096])
    [damaged] = check(capsys, file, damaged=True)["damaged"]
    assert (damaged["path"], "cut short" in damaged["reason"]) == (str(file), True)
    assert "the very folder" in rocal(capsys, "check", tmp_path, status=2).err


def test_a_database_of_another_library_is_not_called_damaged(capsys, tmp_path):
    database = write_lmdb(tmp_path / "lsun", [encoded(0), encoded(1)])
    assert "fn.external_source" in rocal(capsys, "check", database, status=2).err


def test_preview_draws_the_boxes_of_a_database(capsys, tmp_path):
    values = [annotated_datum(encoded(0), {5: [(0.2, 0.2, 0.8, 0.8)]})] * 2
    report = report_of(capsys, "preview", write_lmdb(tmp_path / "ssd", values), "--device", "cpu")
    assert color_of(1) in {colour for _, colour in Image.open(report["output"]).getcolors(1 << 20)}


def test_recordio_with_a_bad_file_and_a_bad_record(capsys, tmp_path):
    records = [image_record(b"junk" if n == 2 else encoded(n), n % 2) for n in range(4)]
    good = write_recordio(tmp_path / "set/b.rec", records, keys=[1, 2, 3, 4])
    (junk := tmp_path / "set/a.rec").write_bytes(b"no records" * 9)
    report = check(capsys, tmp_path / "set", damaged=True)
    assert (report["data"]["format"], counts(report)) == ("mxnet", {0: 1, 1: 2})
    assert paths(report["damaged"]) == [str(junk), f"{good}, record 2"]
    assert report["passed_over"] == []
    assert len(report_of(capsys, "preview", good, "--device", "cpu")["skipped"]) == 1


@pytest.mark.parametrize(
    ("label", "classes"),
    [(0.5, {}), ([1, 0, 1], {}), ([2, 5, 3, 0.1, 0.1, 0.6, 0.6, 4, 0, 0, 1, 1], {3: 2, 4: 2})],
    ids=["a fraction", "several classes", "boxes"],
)
def test_recordio_with_other_labels_is_not_damaged(capsys, tmp_path, label, classes):
    path = write_recordio(tmp_path / "a.rec", [image_record(encoded(n), label) for n in range(2)])
    report = check(capsys, path)
    assert (report["sound"], counts(report)) == (2, classes)


def test_recordio_at_a_url(capsys, tmp_path):
    pytest.importorskip("fsspec")
    path = write_recordio(tmp_path / "a.rec", [image_record(encoded(0), 6)])
    assert counts(check(capsys, f"file://{path}")) == {6: 1}
