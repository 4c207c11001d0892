"""A zip file gives what the folder that it unpacks to gives."""

import os
import shutil
import struct
import unicodedata
import zipfile

import numpy as np
import pytest
from support import assert_same, class_folders, outputs, pipeline, remote_data
from support.coco_files import scenes

from rocal import DataError, fn, limits

cache, web = remote_data.cache, remote_data.web

NAMES = ["ants/1.jpg", "ants/more/2.jpg", "bees/3.jpg"]


def contents(name):
    return name.encode() * 40


def write_zip(path, names=NAMES, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", method) as archive:
        for name in names:
            archive.writestr(name, b"" if name.endswith("/") else contents(name))
    return path


def patch(path, offset, layout, value):
    """Changes a field of the last member's entry in the list at the end of the file."""
    data = bytearray(path.read_bytes())
    struct.pack_into(layout, data, data.rindex(b"PK\1\2") + offset, value)
    path.write_bytes(data)


def reading(root, pipe=None, **reader):
    def graph():
        files, labels = fn.readers.file(root, **reader)
        return files.names, labels, files

    return pipeline(graph, **{"batch_size": 1, **(pipe or {})})


def rows(pipe):
    return [(str(n), int(label), f.tobytes()) for n, label, f in zip(*outputs(pipe), strict=True)]


def expected(prefix="", names=NAMES):
    return [(name, int(name[0] != "a"), contents(prefix + name)) for name in names]


@pytest.fixture(autouse=True)
def usual_limits():
    yield
    limits.reset()


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
@pytest.mark.parametrize("zip64", [False, True])
def test_stored_deflated_and_zip64(tmp_path, monkeypatch, method, zip64):
    with monkeypatch.context() as patched:
        patched.setattr(zipfile, "ZIP64_LIMIT", 10 if zip64 else zipfile.ZIP64_LIMIT)
        path = write_zip(tmp_path / "a.ZIP", NAMES[::-1], method)
    assert (b"PK\6\6" in path.read_bytes()) == zip64
    assert rows(reading(path)) == expected()


def test_batches_shards_and_resuming_are_those_of_the_folder(tmp_path):
    folder = class_folders(tmp_path / "photos", 12, 3)
    path = shutil.make_archive(folder, "zip", tmp_path, "photos")

    def training(root, shard):
        def graph():
            files, labels = fn.readers.file(root, random_shuffle=True, num_shards=2, shard_id=shard)
            return fn.random_resized_crop(fn.decoders.image(files), size=8), labels

        return pipeline(graph, 2, seed=5)

    for shard in (0, 1):
        images, labels = outputs(training(folder, shard))
        packed_images, packed_labels = outputs(training(path, shard))
        assert_same(packed_images + packed_labels, images + labels)
    stopped, resumed = training(path, 1), training(path, 1)
    next(iter(stopped))
    resumed.load_state_dict(stopped.state_dict())
    assert_same(outputs(resumed)[0], images[2:])


def test_as_macos_saves_it(tmp_path):
    """It has sizes after the data, resource forks, and accents apart in unmarked UTF-8."""

    class Pipe:
        def __init__(self, file):
            self.write, self.flush = file.write, file.flush

    name, path = unicodedata.normalize("NFD", "bees/é猫.jpg"), tmp_path / "a.zip"
    members = ["p/", "p/.DS_Store", "p/ants/1.jpg", "__MACOSX/p/ants/._1.jpg", f"p/{name}"]
    with path.open("wb") as file:
        write_zip(Pipe(file), members)
    patch(path, 8, "<H", 0x8)
    assert rows(reading(path)) == expected("p/", ["ants/1.jpg", name])
    (tmp_path / "list.txt").write_text("bees/é猫.jpg 1", "utf-8")
    assert rows(reading(path, file_list=tmp_path / "list.txt"))[0][2] == contents(f"p/{name}")


def test_as_windows_saves_it(tmp_path):
    """It has backslashes, and names in a code page, which keep their bytes."""
    path = write_zip(tmp_path / "a.zip", ["ants\\Thumbs.db", "ants\\1.jpg", "bees\\caf~.jpg"])
    path.write_bytes(path.read_bytes().replace(b"caf~.jpg", b"caf\x82.jpg"))
    assert rows(reading(path)) == [
        ("ants/1.jpg", 0, contents("ants\\1.jpg")),
        (os.fsdecode(b"bees/caf\x82.jpg"), 1, contents("bees\\caf~.jpg")),
    ]


@pytest.mark.parametrize("root", ["a.zip/val", "./a.zip/set/val/", "a.zip//set/./val"])
def test_a_split_inside_has_the_labels_of_the_training_split(tmp_path, monkeypatch, root):
    monkeypatch.chdir(tmp_path)
    write_zip("a.zip", [*(f"set/train/{name}" for name in NAMES), "set/val/bees/3.jpg"])
    assert rows(reading(root)) == expected("set/val/", ["bees/3.jpg"])


def test_a_list_inside_names_its_files(tmp_path):
    with zipfile.ZipFile(write_zip(tmp_path / "a.zip"), "a") as archive:
        archive.writestr("good.txt", "bees/3.jpg 1\nants/1.jpg 0")
        archive.writestr("bad.txt", "ants/1.jpg 0\nbees/4.jpg 1")
    assert rows(reading("", file_list=tmp_path / "a.zip/good.txt")) == expected()[::-2]
    with pytest.raises(DataError, match=r"bees/4\.jpg.*No such file"):
        rows(reading("", file_list=tmp_path / "a.zip/bad.txt"))
    patch(tmp_path / "a.zip", 16, "<I", 1)
    with pytest.raises(DataError, match=r"bad\.txt.*CRC"):
        rows(reading("", file_list=tmp_path / "a.zip/bad.txt"))


def test_coco_images_in_a_zip(tmp_path):
    (folder := tmp_path / "train2017").mkdir()
    annotations = scenes(folder).path

    def images(root):
        def graph():
            return fn.decoders.image(fn.readers.coco(annotations, file_root=root)[0])

        return outputs(pipeline(graph))[0]

    assert_same(images(shutil.make_archive(folder, "zip", tmp_path, "train2017")), images(folder))


FAULTS = [
    ((8, "<H", 1), "encrypted"),
    ((10, "<H", zipfile.ZIP_BZIP2), "method 12.*only stored and deflated"),
    ((16, "<I", 1), "damaged"),  # The CRC.
    ((20, "<I", 3), "damaged"),  # The compressed size.
    ((24, "<I", 2**32 - 2), "past.*file_bytes"),
    ((42, "<I", 2**31), "damaged"),  # The offset.
]


@pytest.mark.parametrize(("change", "cause"), FAULTS)
def test_a_bad_member_is_a_bad_sample(tmp_path, change, cause):
    patch(path := write_zip(tmp_path / "a.zip"), *change)
    with pytest.raises(DataError, match=rf"a\.zip/bees/3\.jpg.*{cause}"):
        rows(reading(path))


@pytest.mark.filterwarnings("ignore")
def test_a_bad_member_can_be_skipped(tmp_path):
    patch(path := write_zip(tmp_path / "a.zip"), 16, "<I", 1)
    assert set(rows(reading(path, {"on_error": "skip"}))) == set(expected()[:2])


def test_the_size_limit_is_for_each_member(tmp_path):
    path = write_zip(tmp_path / "a.zip", method=zipfile.ZIP_STORED)
    limits.change(file_bytes=path.stat().st_size // 2)
    assert rows(reading(path)) == expected()
    limits.change(file_bytes=len(contents(NAMES[1])) - 1)
    with pytest.raises(DataError, match=r"2\.jpg.*past.*file_bytes"):
        rows(reading(path))


def test_a_zip_that_cannot_be_used_says_why(tmp_path):
    path = write_zip(tmp_path / "a.zip")
    with pytest.raises(DataError, match=r"has no folder wasps\. It has ants, bees"):
        rows(reading(path / "wasps"))
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(DataError, match=r"a\.zip.*no whole zip file"):
        rows(reading(path))


def test_random_damage_gives_an_error_or_true_bytes(tmp_path):
    whole, rng = write_zip(tmp_path / "a.zip").read_bytes(), np.random.default_rng(0)
    refused = 0
    for number in range(60):
        data = bytearray(whole)
        data[rng.integers(len(data))] ^= rng.integers(1, 256)
        (path := tmp_path / f"{number}.zip").write_bytes(data)
        try:
            assert {row[2] for row in rows(reading(path))} <= set(map(contents, NAMES))
        except DataError:
            refused += 1
    assert 10 < refused < 50


def test_a_zip_that_is_replaced_is_not_read(tmp_path):
    pipe = reading(path := write_zip(tmp_path / "a.zip"))
    assert len(pipe) == 3
    write_zip(path, [*NAMES[::-1], "bees/4.jpg"])
    with pytest.raises(DataError, match="has changed since"):
        rows(pipe)


def test_over_http(tmp_path, web):
    names = ["a%20b?/1.jpg", "bees/#3.jpg"]
    path = write_zip(tmp_path / "my set.zip", [f"train/{name}" for name in [*names, "bees/4.jpg"]])
    patch(path, 24, "<I", 2**32 - 2)
    pipe = reading(f"{web.url}/my%20set.zip/train?token=secret")
    batches = iter(pipe)
    for name in names:
        assert next(batches)[2][0].tobytes() == contents(f"train/{name}")
    with pytest.raises(DataError, match=r"bees/4\.jpg.*past.*file_bytes") as error:
        next(batches)
    pipe.close()
    assert "secret" not in str(error.value)
    assert all(request[0].endswith("?token=secret") for request in web.requests)


@pytest.mark.parametrize(
    "read",
    [
        lambda: fn.readers.sequence_reader(file_root="a.zip", sequence_length=1),
        lambda: fn.readers.numpy("a.zip/a"),
        lambda: fn.readers.numpy(files=["a.zip/a/1.npy"]),
        lambda: fn.readers.webdataset("a.zip/1.tar")["jpg"],
        lambda: fn.readers.cifar10("a.zip"),
        lambda: fn.readers.coco(annotations_file="a.zip/a.json", file_root="a.zip"),
    ],
)
def test_a_reader_that_needs_real_files_says_to_unpack_them(tmp_path, monkeypatch, read):
    monkeypatch.chdir(tmp_path)
    write_zip("a.zip", ["a/1.mp4", "a/1.npy", "1.tar", "list.txt", "a.json"])
    (tmp_path / "list.txt").write_text("a.zip/a/1.mp4 0\n")
    with pytest.raises(DataError, match=r"inside a\.zip: unpack it"):
        list(pipeline(read, 1))


def test_a_folder_that_is_named_like_a_zip_file_is_read(tmp_path):
    (folder := tmp_path / "a.zip").mkdir()
    np.save(folder / "1.npy", [1, 2])
    [[arrays]] = pipeline(lambda: fn.readers.numpy(folder), 1)
    assert arrays.numpy().tolist() == [[1, 2]]
