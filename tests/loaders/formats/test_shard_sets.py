"""Sets of shards that would lose or mix samples, and their legitimate neighbours."""

import gzip
import random
import shutil
import subprocess
import tarfile

import pytest
from support.record_files import fields_of, rows_of, tar_bytes, write_tar, write_tfrecord

from rocal import DataError, fn

pytestmark = pytest.mark.usefixtures("quick_workers")

MEMBERS = [
    (f"{n:03}.{field}", data)
    for n in range(40)
    for field, data in [("bin", b"x" * 1500), ("cls", b"%d" % n)]
]
TAR, SAMPLE_BYTES = tar_bytes(MEMBERS, tarfile.USTAR_FORMAT), 6 * 512


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("ROCAL_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(params=["path", "URL"])
def root(request, tmp_path):
    if request.param == "URL":
        pytest.importorskip("fsspec")
    return f"file://{tmp_path}" if request.param == "URL" else str(tmp_path)


def shards(folder, *names):
    """Each has one sample, whose `cls` is the shard's place among `names`."""
    for n, name in enumerate(names):
        if name.endswith(".tar"):
            write_tar(folder / name, [("a.cls", b"%d" % n)])
        else:
            write_tfrecord(folder / name, [{"cls": n}])
    return folder


def reading(path, reader=fn.readers.tfrecord, **options):
    return fields_of(lambda: reader(path), ["cls"], batch_size=16, **options)


def numbers(path, reader=fn.readers.tfrecord):
    return [n for (n,) in rows_of(reading(path, reader))]


def test_splits_are_not_joined_unasked(tmp_path, root):
    shards(tmp_path, "train-00000-of-00001", "validation-00000-of-00001")
    for path in (root, f"{root}/*-of-*"):
        with pytest.raises(DataError, match=rf"different splits.*validation.*'{root}/train-\*'"):
            numbers(path)
    assert numbers(f"{root}/train-*") == [0]
    assert numbers([f"{root}/train-*", f"{root}/val*"]) == [0, 1]
    assert numbers(root + "/{train,validation}-*") == [0, 1]


@pytest.mark.parametrize(
    "names",
    [
        ["mnist-test.tfrecord-00000-of-00001", "mnist-train.tfrecord-00000-of-00001"],
        ["test_set-train.tfrecord", "test_set-val.tfrecord"],
        ["train/0.tar", "val/0.tar"],
    ],
)
def test_other_names_of_splits(tmp_path, names):
    reader = fn.readers.webdataset if names[0].endswith(".tar") else fn.readers.tfrecord
    with pytest.raises(DataError, match="different splits"):
        numbers(shards(tmp_path, *names) / "**/*", reader)


@pytest.mark.parametrize(
    "names",
    [
        ["extra-0", "train-0", "training-1"],
        ["contest-0", "oval-0"],
        ["a-0", "a-2"],
        ["a-1-of-2", "a-2-of-2"],
        ["a-0-of-2-9f.rec", "a-1-of-2-c3.rec", "b-0-of-1"],
    ],
)
def test_shards_that_belong_together(tmp_path, names):
    assert numbers(shards(tmp_path / "train-and-val", *names)) == list(range(len(names)))


def test_a_gap_is_refused_unless_the_shards_are_picked(tmp_path, root):
    shards(tmp_path, *(f"a-{n:05}-of-00004" for n in (0, 1, 3)))
    for path in (root, f"{root}/a-*", f"{root}/a-0000[12]-*"):
        with pytest.raises(DataError, match=r"lacks a-00002-of-00004\."):
            numbers(path)
    assert numbers(f"{root}/a-0000[01]-*") == numbers(root + "/a-0000{0..1}-of-00004") == [0, 1]
    assert numbers([f"{root}/a-00003-of-00004"]) == [2]


def test_whichever_shards_are_missing_are_named(tmp_path):
    rng = random.Random(0)
    for case in range(30):
        total, first = rng.randint(2, 12), rng.randint(0, 1)
        names = [f"a-{n:02}-of-{total:02}" for n in range(first, first + total)]
        folder = shards(tmp_path / str(case), *names)
        assert len(numbers(folder)) == total
        (folder / (gone := rng.choice(names))).unlink()
        # Without either end, nothing shows whether they count from 0 or from 1.
        named = f"a-00-of-{total:02}" if gone == f"a-{total:02}-of-{total:02}" else gone
        with pytest.raises(DataError, match=rf"lacks {named}\."):
            numbers(folder)


def test_shards_in_a_subfolder_are_not_left_out_unasked(tmp_path, root):
    shards(tmp_path, "0.tar", "more/deeper/1.tar")
    with pytest.raises(DataError, match=rf"subfolder.*deeper/1\.tar.*'{root}/\*\*/\*\.tar'"):
        numbers(root, fn.readers.webdataset)
    assert numbers(f"{root}/**/*.tar", fn.readers.webdataset) == [0, 1]
    assert numbers(f"{root}/*.tar", fn.readers.webdataset) == [0]


def test_subfolders_of_other_things_are_left_alone(tmp_path):
    shards(
        tmp_path, "train-0", "val/train-0", "images/1.jpg", "idx/train-0.idx", "old/val-0.tfrecord"
    )
    assert numbers(tmp_path) == [0]
    with pytest.raises(DataError, match="subfolder"):
        numbers(shards(tmp_path, "part2/train-1"))


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [("1.tar", bytes(len(TAR)), "only zeros"), ("1.tar", b"", "empty"), ("1", b"", "empty")],
    ids=["zeros", "empty tar", "empty TFRecord"],
)
def test_a_blank_shard_is_refused(tmp_path, root, name, data, cause):
    (shards(tmp_path, name.replace("1", "0")) / name).write_bytes(data)
    reader = fn.readers.webdataset if name.endswith(".tar") else fn.readers.tfrecord
    with pytest.raises(DataError, match=f"{root}/{name}: it .*{cause}"):
        len(reading(root, reader, on_error="skip"))


def test_a_shard_that_was_finished_without_samples_is_not_blank(tmp_path):
    write_tar(shards(tmp_path / "tar", "0.tar") / "1.tar", [])
    (shards(tmp_path / "records", "0") / "1").write_bytes(gzip.compress(b""))
    assert numbers(tmp_path / "tar", fn.readers.webdataset) == numbers(tmp_path / "records") == [0]


@pytest.mark.parametrize("lost", [range(20, 40), range(5, 25), range(7, 8), range(3)])
def test_zeros_in_place_of_samples_are_a_bad_sample(tmp_path, root, lost):
    data = bytearray(TAR)
    data[lost.start * SAMPLE_BYTES : lost.stop * SAMPLE_BYTES] = bytes(len(lost) * SAMPLE_BYTES)
    (tmp_path / "a.tar").write_bytes(data)
    with pytest.raises(DataError, match=rf"a\.tar, sample {lost.start}: .*run of zeros"):
        numbers(root, fn.readers.webdataset)
    pipe = reading(root, fn.readers.webdataset, on_error="skip")
    assert rows_of(pipe) == [(n,) for n in range(40) if n not in lost]
    assert len(pipe.skipped) == 1


@pytest.mark.skipif(not shutil.which("tar"), reason="needs GNU tar")
@pytest.mark.parametrize("blocks", [1, 20, 64, 2048])
def test_the_padding_that_tar_writes_is_no_damage(tmp_path, blocks):
    def tar(*arguments):
        subprocess.run(["tar", *arguments], cwd=tmp_path, check=True)

    for n in range(8):
        (tmp_path / f"{n}.cls").write_bytes(b"%d" % n + b" " * 1300 * n)
        tar(f"-b{blocks}", "-cf", f"{n}.tar", f"{n}.cls")
    joined = b"".join((tmp_path / f"{n}.tar").read_bytes() for n in range(8))
    (tmp_path / "joined.tar").write_bytes(joined)
    assert numbers(tmp_path / "joined.tar", fn.readers.webdataset) == list(range(8))
    for n in range(1, 8) if blocks == 20 else ():
        tar("--concatenate", "-f", "0.tar", f"{n}.tar")
        assert numbers(tmp_path / "0.tar", fn.readers.webdataset) == list(range(n + 1))


@pytest.mark.parametrize("behaviour", ["skip", "empty"])
def test_members_that_lie_apart_do_not_pass_for_incomplete_samples(tmp_path, behaviour):
    def read(*names):
        path = write_tar(tmp_path / "a.tar", [(name, b"1") for name in names])
        options = {"fields": ["cls", "txt"], "missing_components_behavior": behaviour}
        return rows_of(fields_of(lambda: fn.readers.webdataset(path, **options), ["cls", "txt"]))

    with pytest.raises(DataError, match=r"sample 'b' are not next to each other.*--sort=name"):
        read("b.cls", "a.cls", "a.txt", "b.txt")
    assert read("a.cls", "a.txt", "b.cls", "b.txt", "b.json", "a.cls", "a.txt") == [(1, "1")] * 3
