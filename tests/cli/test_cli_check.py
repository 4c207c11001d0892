"""`rocal check`, and how DATA is recognised."""

import contextlib
import json
import os
from collections import Counter
from types import SimpleNamespace

import av
import numpy as np
import pytest
from PIL import Image
from support import class_folders, coco_files
from support.cli import check, counts, paths, rocal
from support.record_files import encoded, write_tar, write_tfrecord
from support.remote_data import write_shards
from support.video_files import decoded, write_video
from support.web_server import WebServer

from rocal.backends.cpu import CpuBackend
from rocal.cli import _parser
from rocal.cli.location import open_location
from rocal.cli.recognise import _guess


def damaged_near_the_end(seed):
    """A decode that stops short of the last rows would pass it."""
    file = bytearray(encoded(seed, size=(200, 64)))
    file[-60:-56] = b"\xff\xd3\xff\xd5"
    return bytes(file)


def test_class_folders_against_pillow(capsys, tmp_path):
    files = sorted(class_folders(tmp_path, 23, 3).glob("*/*"))
    sizes = sorted((Image.open(file).size for file in files), key=lambda size: size[0] * size[1])
    report = check(capsys, tmp_path, "--threads", 2)
    assert (report["data"]["format"], report["samples"], report["sound"]) == ("images", 23, 23)
    assert counts(report) == Counter(file.parent.name for file in files)
    assert report["bytes"] == sum(file.stat().st_size for file in files)
    assert report["sizes"].pop("distinct") == len(set(sizes))
    found = [(size["width"], size["height"]) for size in report["sizes"].values()]
    assert found == [sizes[0], sizes[11], sizes[-1]]
    assert report["damaged"] == report["passed_over"] == []


@pytest.mark.parametrize(("seed", "share"), [(0, 0.1), (1, 0.6), (2, 1)])
def test_every_bad_file_is_listed_once(capsys, tmp_path, seed, share):
    rng, bad = np.random.default_rng(seed), []
    flaws = [
        b"",
        b"text",
        encoded(0)[:-200],
        damaged_near_the_end(0),
        encoded(0, "PNG")[:-40],
        None,
    ]
    for file in sorted(class_folders(tmp_path, 40).glob("*/*")):
        if rng.random() < share:
            file.unlink()
            flaw = flaws[len(bad) % len(flaws)]
            file.symlink_to("nowhere") if flaw is None else file.write_bytes(flaw)
            bad.append(str(file))
    report = check(capsys, tmp_path, "--threads", seed + 1, damaged=True)
    assert paths(report["damaged"]) == bad
    assert (report["samples"], report["sound"]) == (40, 40 - len(bad))
    assert sum(counts(report).values()) == 40 - len(bad)
    text = rocal(capsys, "check", tmp_path, status=1).out
    assert all(path in text for path in bad)


def test_decoded_images_are_not_kept(capsys, tmp_path, monkeypatch):
    held, close = [], CpuBackend.close
    monkeypatch.setattr(CpuBackend, "close", lambda b: (held.append(b.memory()), close(b)))
    Image.new("RGB", (1500, 1500)).save(tmp_path / "0.jpg")
    for number in range(1, 12):
        os.link(tmp_path / "0.jpg", tmp_path / f"{number}.jpg")
    report = check(capsys, tmp_path)
    assert (report["sound"], report["classes"]) == (12, [])
    assert 0 < held[-1]["host_bytes"] < 1500 * 1500 * 3


def test_a_stalled_read_is_an_error_and_no_damage(capsys, tmp_path, monkeypatch):
    def read(*arguments):
        yield SimpleNamespace(done=lambda: False, stall=lambda: (9.0, b"stuck.jpg"))

    monkeypatch.setattr("rocal.loaders.stores.disk.DiskFiles.read", read)
    monkeypatch.setattr("rocal.cli.sweep.READ_TIMEOUT", 0.01)
    assert "s to read stuck.jpg" in rocal(capsys, "check", class_folders(tmp_path), status=2).err


def test_files_that_readers_pass_over(capsys, tmp_path):
    class_folders(tmp_path, 4)
    (tmp_path / "class0/.cache").mkdir()
    left = {
        "class0/.cache": "hidden",
        "class0/._0.jpg": "hidden",
        "class1/notes.txt": "not that of an image",
        "class1/0002.heic": "has a readable copy",
        "class1/clip.mp4": "--format videos",
        "loose.jpg": "outside every class",
    }
    for name in ["class0/.cache/0.jpg", *list(left)[1:]]:
        (tmp_path / name).write_bytes(encoded(0))
    found = {e["path"]: e["reason"] for e in check(capsys, f"{tmp_path}/")["passed_over"]}
    assert set(found) == {str(tmp_path / name) for name in left}
    assert all(reason in found[str(tmp_path / name)] for name, reason in left.items())


def test_names_stay_text(capsys, tmp_path):
    folder = tmp_path / "red\x1b[31m"
    folder.mkdir()
    (folder / "0.jpg").write_bytes(encoded(0))
    (file := folder / os.fsdecode(b"a\nb\xff{0}\x07.jpg")).write_bytes(b"")
    report = check(capsys, tmp_path, damaged=True)
    assert (paths(report["damaged"]), counts(report)) == ([str(file)], {folder.name: 1})
    text = rocal(capsys, "check", tmp_path, status=1).out
    assert r"red\x1b[31m/a\nb\xff{0}\x07.jpg: " in text
    assert text.replace("\n", "").isprintable()


def test_list_file(capsys, tmp_path):
    class_folders(root := tmp_path / "images", 2)
    (listed := tmp_path / "train").write_text("class0/0000.jpg 7\ngone.jpg 7\nclass1/0001.jpg -1\n")
    report = check(capsys, listed, "--root", root, damaged=True)
    assert (report["data"]["format"], counts(report)) == ("image-list", {-1: 1, 7: 1})
    assert paths(report["damaged"]) == [str(root / "gone.jpg")]
    listed.write_text("class0/0000.jpg 7\nclass1/0001.jpg\n")
    report = check(capsys, listed, "--root", root, damaged=True)
    assert report["damaged"][0]["reason"].startswith("line 2: ")


def test_every_frame_of_every_video(capsys, tmp_path):
    good = [write_video(tmp_path / "a/0.mp4", 13), write_video(tmp_path / "b/0.mkv", 7)]
    late = write_video(tmp_path / "b/late.mp4", 14, params="keyint=6:bframes=0")
    with av.open(str(late)) as container:
        last = [packet.pos for packet in container.demux(video=0) if packet.size][-1]
    with late.open("r+b") as file:
        file.seek(last)
        file.write(b"\x7f\xff\xff\xff")  # The length of the last frame's data.
    (junk := tmp_path / "a/junk.avi").write_bytes(b"no video")
    report = check(capsys, tmp_path, "--threads", 1, damaged=True)
    assert paths(report["damaged"]) == [str(junk), str(late)]
    assert report["frames"] == sum(len(decoded(path)) for path in good)
    assert counts(report) == {"a": 1, "b": 1}
    assert report["sizes"]["median"] == {"width": 48, "height": 32}

    (listed := tmp_path / "list.txt").write_text("a/0.mp4 4 0.1 0.3\n")
    report = check(capsys, listed)
    assert (report["data"]["format"], report["frames"], counts(report)) == (
        "video-list",
        13,
        {4: 1},
    )


def test_tfrecords_with_a_bad_shard_and_bad_records(capsys, tmp_path):
    records = [{"pixels": encoded(n), "label": n % 2, "id": "text"} for n in range(12)]
    records[2]["pixels"] = records[10]["pixels"] = b"junk"
    del records[5]["label"]
    (tmp_path / "a.tfrecord").write_bytes(b"no records" * 9)
    write_tfrecord(tmp_path / "b", records)
    (tmp_path / "c.tfrecord").touch()
    (tmp_path / "info.json").write_text("{}")
    report = check(capsys, tmp_path, damaged=True)
    assert (report["data"]["image_key"], report["data"]["label_key"]) == ("pixels", "label")
    bad = ["a.tfrecord", "b, record 2", "b, record 5", "b, record 10", "c.tfrecord"]
    assert paths(report["damaged"]) == [str(tmp_path / each) for each in bad]
    assert (report["samples"], counts(report)) == (12, {0: 4, 1: 5})
    assert paths(report["passed_over"]) == [str(tmp_path / "info.json")]
    assert check(capsys, tmp_path / "b", "--label-key", "", damaged=True)["sound"] == 10
    assert len(check(capsys, tmp_path / "*.tfrecord", damaged=True)["damaged"]) == 2


def test_keys_that_cannot_be_guessed(capsys, tmp_path):
    path = write_tfrecord(tmp_path / "pairs", [{"left": encoded(0), "right": b"\x89PNG", "y": 3}])
    assert "--image-key" in rocal(capsys, "check", path, status=2).err
    assert "'left'" in rocal(capsys, "check", path, "--image-key", "lfet", status=2).err
    assert "whole number" in rocal(capsys, "check", path, "--label-key", "left", status=2).err
    assert counts(check(capsys, path, "--image-key", "left", "--label-key", "y")) == {3: 1}
    assert check(capsys, path, "--image-key", "right", damaged=True)["sound"] == 0


def test_shards_whose_fields_differ_are_not_damaged(capsys, tmp_path):
    write_tfrecord(tmp_path / "a.tfrecord", [{"image": encoded(0), "label": 4}])
    write_tfrecord(tmp_path / "b.tfrecord", [{"image": encoded(1), "label": "cat"}])
    other = write_tfrecord(tmp_path / "c.tfrecord", [{"png": encoded(2, "PNG"), "class": 9}])
    bare = write_tfrecord(tmp_path / "d.tfrecord", [{"image_raw": bytes(784)}])
    result = rocal(capsys, "check", tmp_path, "--json")
    report = json.loads(result.out)
    assert (report["sound"], counts(report)) == (3, {4: 1})
    assert paths(report["passed_over"]) == [str(bare)]
    assert "the fields differ in 3 of 4 files" in result.err
    assert "seems to hold an image" in rocal(capsys, "check", bare, status=2).err
    write_tfrecord(other, [{"png": encoded(2, "PNG")}, {"png": b"junk"}])
    assert paths(check(capsys, tmp_path, damaged=True)["damaged"]) == [f"{other}, record 1"]


def test_labels_that_are_not_one_number_are_no_damage(capsys, tmp_path):
    records = [{"image": encoded(0), "label": labels} for labels in ([1, 2], [3])]
    write_tfrecord(several := tmp_path / "several.tfrecord", records)
    write_tar(named := tmp_path / "named.tar", [("a.jpg", encoded(0)), ("a.cls", b"cat")])
    assert [check(capsys, path)["sound"] for path in (several, named)] == [2, 1]


@pytest.mark.parametrize(
    ("folders", "warned"),
    [
        ("train val", True),
        ("Testing Training", True),
        ("seg_train", True),
        ("bus car train", False),
    ],
)
def test_splits_are_told_from_classes(capsys, tmp_path, folders, warned):
    for name in folders.split():
        class_folders(tmp_path / name, 1)
    assert ("If those are splits" in rocal(capsys, "check", tmp_path).err) == warned


@pytest.mark.parametrize("command", ["check", "preview", "bench"])
@pytest.mark.parametrize("kind", ["folders", "shards"])
def test_the_commands_go_through_splits(capsys, tmp_path, monkeypatch, command, kind):
    monkeypatch.chdir(tmp_path)
    for split in ("train", "val"):
        if kind == "folders":
            class_folders(tmp_path / "data" / split, 2)
        else:
            write_tar(tmp_path / f"data/{split}-0.tar", [("a.jpg", encoded(0))])
    options = ["--seconds", 0.05, "--batch-size", 2] if command == "bench" else []
    options += [] if command == "check" else ["--device", "cpu"]
    assert "a pipeline would refuse this" in rocal(capsys, command, "data", *options).err


def test_lost_shards_and_samples_are_damage(capsys, tmp_path):
    members = [(f"{n}.jpg", encoded(n)) for n in range(40)]
    whole = write_tar(tmp_path / "a-0-of-4.tar", members).read_bytes()
    first = whole[: whole.index(b"5.jpg\0")]
    (tmp_path / "a-1-of-4.tar").write_bytes(first.ljust(len(whole), b"\0"))
    (tmp_path / "a-2-of-4.tar").write_bytes(bytes(len(whole)))
    found = paths(check(capsys, tmp_path, damaged=True)["damaged"])
    lost = ["a-1-of-4.tar, sample 5", "a-2-of-4.tar", "a-3-of-4.tar"]
    assert found == [str(tmp_path / name) for name in lost]


@pytest.mark.parametrize("kind", ["folders", "shards"])
def test_a_folder_at_a_url(capsys, tmp_path, monkeypatch, kind):
    pytest.importorskip("fsspec")
    monkeypatch.setenv("ROCAL_CACHE_DIR", str(tmp_path / "cache"))
    if kind == "folders":
        class_folders(tmp_path / "data", 2)
    else:
        write_tar(tmp_path / "data/0.tar", [(f"{n}.jpg", encoded(n)) for n in range(2)])
    assert check(capsys, f"file://{tmp_path}/data")["sound"] == 2


def test_a_table_with_a_header_is_a_list(capsys, tmp_path):
    class_folders(tmp_path, 2)
    (tmp_path / "a.csv").write_text("path;label\nclass0/0000.jpg;4\nclass1/0001.jpg;5\n")
    report = check(capsys, tmp_path / "a.csv")
    assert [each["label"] for each in report["classes"]] == [4, 5]


def test_tar_shards_with_one_missing(capsys, tmp_path):
    write_shards(tmp_path, count=3)
    write_tar(tmp_path / "3.tar", [("a.png", encoded(0, "PNG")), ("a.cls", b"0"), ("b.cls", b"1")])
    report = check(capsys, tmp_path / "{0..3}.tar", damaged=True)
    assert paths(report["damaged"]) == [f"{tmp_path}/2.tar", f"{tmp_path}/3.tar, sample 1 (b)"]
    assert counts(report) == {0: 2, 1: 1, 2: 1, 3: 1, 4: 1, 5: 1}


def test_a_url_keeps_its_secret(capsys, tmp_path, monkeypatch):
    pytest.importorskip("aiohttp")
    monkeypatch.setenv("ROCAL_CACHE_DIR", str(tmp_path / "cache"))
    class_folders(tmp_path, 2)
    (tmp_path / "list.txt").write_text("class0/0000.jpg 0\nclass1/0001.jpg 1\ngone.jpg 1\n")
    with contextlib.closing(WebServer(tmp_path)) as server:
        report = check(capsys, f"{server.url}/list.txt?token=secret", damaged=True)
    assert (report["sound"], paths(report["damaged"])) == (2, [f"{server.url}/gone.jpg"])
    assert "secret" not in json.dumps(report)


@pytest.mark.parametrize(
    ("name", "format"),
    [
        ("train-{00000..00127}-of-00128", "tfrecord"),
        ("train.tfrecord-*-of-*", "tfrecord"),
        ("train-{000..127}.TAR", "webdataset"),
        ("train.txt", "image-list"),
        ("train-*.parquet", "table"),
    ],
)
def test_names_at_urls(tmp_path, name, format):
    pytest.importorskip("fsspec")
    (tmp_path / "train.txt").touch()
    given = _parser().parse_args(["check", f"file://{tmp_path}/{name}"])
    with open_location(given.data) as location:
        assert _guess(location, given).format == format


def test_coco_against_pycocotools(capsys, tmp_path):
    scenes = coco_files.scenes(tmp_path)
    coco = scenes.oracle()
    (tmp_path / "extra.jpg").write_bytes(encoded(0))
    report = check(capsys, tmp_path)
    assert report["sound"] == len(coco.imgs)
    assert counts(report) == {
        c["name"]: len(coco.getAnnIds(catIds=i)) for i, c in coco.cats.items()
    }
    assert paths(report["passed_over"]) == [str(tmp_path / "extra.jpg")]

    (resized := tmp_path / "70x70.jpg").write_bytes(encoded(0))
    (damaged,) = check(capsys, scenes.path, damaged=True)["damaged"]
    assert damaged["path"] == str(resized)
    assert "says 70x70" in damaged["reason"]
    scenes.path.write_bytes(scenes.path.read_bytes()[:-99])
    assert paths(check(capsys, tmp_path, damaged=True)["damaged"]) == [str(scenes.path)]


def test_coco_folders(capsys, tmp_path):
    (annotations := tmp_path / "annotations").mkdir()
    for split, folder in [("train", "images/train"), ("val", "elsewhere")]:
        (tmp_path / folder).mkdir(parents=True)
        made = coco_files.write(tmp_path / folder, [(20, 30 + len(split))], [{}])
        made.path.rename(annotations / f"instances_{split}.json")
    train, val = sorted(annotations.iterdir())
    assert "--annotations" in rocal(capsys, "check", tmp_path, status=2).err
    assert check(capsys, train)["data"]["root"] == str(tmp_path / "images/train")
    assert "--root" in rocal(capsys, "check", val, status=2).err
    assert check(capsys, val, "--root", tmp_path / "elsewhere")["sound"] == 1
    assert check(capsys, tmp_path / "elsewhere", "--annotations", val)["sound"] == 1


@pytest.mark.parametrize(
    ("path", "format", "samples"),
    [
        ("ants-bees/val", "images", 100),
        ("image-formats", "images", 131),
        ("coco", "coco", 16),
        ("coco/annotations", "coco", 16),
        ("tfrecord", "tfrecord", 174),
        ("tfrecord/ants-bees*", "tfrecord", 30),
        ("tfrecord/cifar10_test.tfrecord", "tfrecord", 128),
        ("tfrecord/raccoon-detection.record", "tfrecord", 12),
    ],
)
def test_third_party_data_is_sound(capsys, data, path, format, samples):
    folder, _, rest = path.partition("/")
    report = check(capsys, data(folder) / rest)
    assert (report["data"]["format"], report["sound"]) == (format, samples)
