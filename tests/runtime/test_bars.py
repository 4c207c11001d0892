"""Long builds show a bar on a terminal. Quick ones, and other streams, get nothing."""

import gzip
import io
import os
import re
import sys
import time

import pytest
from support import class_folders, coco_files, pipeline
from support.record_files import encoded, tar_bytes, write_tar, write_tfrecord
from support.video_files import write_video

from rocal import fn
from rocal.loaders.formats.records import inflate, shards
from rocal.runtime import bars


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def shown(monkeypatch, tmp_path):
    """Gives what building a reader writes to standard error, with every step drawn."""
    monkeypatch.setenv("ROCAL_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(bars, "_COUNT_SECONDS", 0)
    draw = bars._tqdm
    monkeypatch.setattr(bars, "_tqdm", lambda **options: draw(mininterval=0, **options))

    def build(reader, stream=Terminal, patience=0):
        with monkeypatch.context() as patch:
            patch.setattr(bars, "_PATIENCE_SECONDS", patience)
            patch.setattr(sys, "stderr", stderr := stream())
            pipe = pipeline(reader, batch_size=1)
            assert len(pipe)
            pipe.close()
        return stderr.getvalue()

    return build


def tfrecords(folder):
    for n in range(3):
        write_tfrecord(folder / f"{n}.tfrecord", [{"image": encoded(n)}])
    return lambda: fn.readers.tfrecord(folder, features={"image": bytes})["image"]


def tars(folder):
    for n in range(3):
        write_tar(folder / f"{n}.tar", [("a.jpg", encoded(n))])
    return lambda: fn.readers.webdataset(folder)["jpg"]


def videos(folder):
    for n in range(2):
        write_video(folder / f"{n}.mp4", 3)
    return lambda: fn.readers.video(file_root=folder, sequence_length=2).labels


def folders(folder):
    class_folders(folder, 6, 3)
    return lambda: fn.readers.file(folder)


def coco(folder):
    path = coco_files.write(folder, [(20, 30)], [{}, {}]).path
    return lambda: fn.readers.coco(path, file_root=folder)[0]


def tars_at_a_url(folder):
    pytest.importorskip("fsspec")
    tars(folder)
    return lambda: fn.readers.webdataset(f"file://{folder}")["jpg"]


@pytest.mark.parametrize(
    ("make", "bar"),
    [
        (tfrecords, r"Indexing.*/3\.00.*shard"),
        (tars, r"Indexing.*/3\.00.*shard"),
        (tars_at_a_url, r"Listing: 00:0(?s:.*)Indexing: 00:0"),
        (folders, r"Listing: 3 files(?s:.*)Listing.*3/3 .*folder"),
        (coco, r"Indexing.*2/2 .*annotations"),
        (videos, r"Indexing.*/2 .*video"),
    ],
)
def test_only_a_long_build_on_a_terminal_shows_a_bar(shown, tmp_path, make, bar):
    (tmp_path / "data").mkdir()
    reader = make(tmp_path / "data")
    text = shown(reader)
    assert re.search(bar, text)
    assert not text.rstrip("\r").rpartition("\r")[2].strip()  # It is wiped off at the end.
    assert shown(reader, io.StringIO) == shown(reader, patience=600) == ""


def test_the_bar_counts_shards_as_they_are_indexed(shown, tmp_path, monkeypatch):
    def last_one_waits(format, path, report):
        deadline = time.monotonic() + 20
        while path.endswith("2.tar") and "67%" not in sys.stderr.getvalue():
            assert time.monotonic() < deadline
            time.sleep(0.01)
        return index_local(format, path, report)

    index_local = shards.index_local
    monkeypatch.setattr(shards, "index_local", last_one_waits)
    assert "2.00/3.00" in shown(tars(tmp_path))


def test_the_bar_moves_while_one_shard_is_inflated(shown, tmp_path, monkeypatch):
    def slowly(path, report):
        for chunk in inflated(path, lambda share: (report(share), shares.append(share))):
            deadline = time.monotonic() + 20
            while f"{shares[-1]:.2f}/1.00" not in sys.stderr.getvalue():
                assert time.monotonic() < deadline
                time.sleep(0.001)
            yield chunk

    shares, inflated = [], inflate._inflated
    monkeypatch.setattr(inflate, "_inflated", slowly)
    path = tmp_path / "a.tar.gz"
    path.write_bytes(gzip.compress(tar_bytes([("a.bin", os.urandom(5 << 19))]), 1))
    text = shown(lambda: fn.readers.webdataset(path)["bin"])
    assert re.search(r"0\.40/1\.00(?s:.*)0\.80/1\.00", text)  # It is read a MiB at a time.


def test_a_bar_appears_once_work_has_lasted(monkeypatch):
    monkeypatch.setattr(sys, "stderr", stderr := Terminal())
    monkeypatch.setattr(bars.time, "monotonic", lambda: now)
    now = 100.0
    with bars.progress_bar("Counting", 10, "sheep") as bar:
        now += 1.9
        bar.update(3)
        assert not stderr.getvalue()
        now += 0.2
        bar.update(4)
        assert "7/10" in stderr.getvalue()
