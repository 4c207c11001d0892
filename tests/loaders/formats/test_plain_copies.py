"""A compressed shard's plain copy is checked as it is read, and made again if it is damaged."""

import errno
import gzip
import os
import shutil
import zlib
from pathlib import Path

import numpy as np
import pytest
from support import FIXTURES
from support.record_files import example, fields_of, framed, rows_of, tar_bytes

from rocal import DataError, _native, fn
from rocal._cache import entry_path
from rocal.loaders.formats.records import index, inflate

NUMBERS = list(range(1000, 1060))
EXPECTED = [(n,) for n in NUMBERS]


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("ROCAL_CACHE_DIR", str(folder := tmp_path_factory.mktemp("cache")))
    return folder / "inflated-v1"


@pytest.fixture
def inflations(monkeypatch):
    """The files that have been decompressed."""
    paths, original = [], inflate._inflated
    monkeypatch.setattr(inflate, "_inflated", lambda *a: paths.append(a[0]) or original(*a))
    return paths


@pytest.fixture(params=["a.tar.gz", "a.tfrecord.gz"])
def shard(request, tmp_path):
    return write(tmp_path / request.param)


def plain(path, numbers=NUMBERS):
    if ".tar" in path.name:
        return tar_bytes((f"{place}.n", b"%d" % n) for place, n in enumerate(numbers))
    return b"".join(framed(example({"n": n})) for n in numbers)


def write(path, numbers=NUMBERS, compress=gzip.compress):
    path.write_bytes(compress(plain(path, numbers)))
    return path


def reading(path):
    def reader():
        if ".tar" in str(path):
            return fn.readers.webdataset(path, fields={"n": int})
        return fn.readers.tfrecord(path, features={"n": int})

    return fields_of(reader, "n", batch_size=2, on_error="skip")


def flip_a_value(copy):
    """In a tar file nothing but rocal's own checksum shows this. Nor do the file's times."""
    status, data = copy.stat(), bytearray(copy.read_bytes())
    data[at if (at := data.find(b"1041\0")) > 0 else len(data) * 2 // 3] ^= 2
    copy.write_bytes(data)
    os.utime(copy, ns=(status.st_atime_ns, status.st_mtime_ns))


DAMAGE = {
    "flipped": flip_a_value,
    "cut": lambda copy: os.truncate(copy, copy.stat().st_size // 2),
    "zeroed": lambda copy: copy.write_bytes(bytes(copy.stat().st_size)),
    "cache deleted": lambda copy: shutil.rmtree(copy.parent.parent),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("when", ["between builds", "during a run"])
def test_a_damaged_copy_is_made_again(shard, cache, inflations, damage, when):
    len(pipe := reading(shard))
    DAMAGE[damage](*cache.glob("*.plain"))
    if when == "between builds":
        pipe = reading(shard)
    assert (rows_of(pipe), pipe.skipped) == (EXPECTED, [])
    assert len(inflations) == 2
    assert [copy.read_bytes() for copy in cache.glob("*.plain")] == [plain(shard)]


def test_a_copy_whose_index_is_lost_is_not_trusted(shard, cache):
    rows_of(reading(shard))
    flip_a_value(*cache.glob("*.plain"))
    shutil.rmtree(*cache.parent.glob("*-index-v1"))
    assert rows_of(reading(shard)) == EXPECTED


def test_ranks_repair_a_copy_once(shard, cache, inflations):
    loops = [iter(reading(shard)) for _ in range(3)]
    assert [len(next(loop)[0]) for loop in loops] == [2] * 3  # Each has the copy open now.
    flip_a_value(*cache.glob("*.plain"))
    assert list(map(rows_of, loops)) == [EXPECTED[2:]] * 3
    assert len(inflations) == 2


def test_damage_in_the_original_is_still_a_bad_sample(tmp_path, inflations):
    data = bytearray(plain(path := tmp_path / "a.tfrecord.gz"))
    data[-6] ^= 1
    path.write_bytes(gzip.compress(data))
    rows_of(pipe := reading(path))
    assert [each.path for each in pipe.skipped] == [f"{path}, record 59"]
    assert len(inflations) == 1


def test_a_repair_on_a_full_disk_blames_the_cache_and_loses_nothing(shard, cache, monkeypatch):
    def full(*paths):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    len(pipe := reading(shard))
    next(cache.glob("*.plain")).unlink()
    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", full)
        with pytest.raises(DataError, match=f"cannot be written to {cache}: No space"):
            next(loop := iter(pipe))
    assert (rows_of(loop), pipe.skipped) == (EXPECTED, [])


def bytes_read():
    return int(Path("/proc/self/io").read_text().split()[1])


@pytest.mark.skipif(not Path("/proc/self/io").exists(), reason="needs Linux's count of reads")
def test_a_later_build_reads_little_of_a_copy(tmp_path):
    members = [(f"{n}.bin", bytes(40_000)) for n in range(1000)]
    (path := tmp_path / "a.tar.gz").write_bytes(gzip.compress(tar_bytes(members), 1))

    def build():
        before = bytes_read()
        len(fields_of(lambda: {"name": fn.readers.webdataset(path).names}, ["name"]))
        return bytes_read() - before

    assert build() > 40e6
    assert build() < 1e6


def test_many_shards_list_the_cache_once(tmp_path, cache, monkeypatch):
    len(reading(write(tmp_path / "a.tar.gz")))
    for n in range(40):
        write(tmp_path / f"{n}.tar.gz", [n])
    listed, original = [], Path.iterdir
    monkeypatch.setattr(Path, "iterdir", lambda path: listed.append(path) or original(path))
    assert len(reading(tmp_path / "[0-9]*.tar.gz")) == 20
    assert cache not in listed


@pytest.mark.parametrize("compress", [gzip.compress, zlib.compress], ids=["gzip", "zlib"])
@pytest.mark.parametrize("sound", [True, False])
def test_a_copy_under_its_earlier_name_is_kept_if_it_is_sound(
    shard, cache, inflations, compress, sound
):
    status = write(shard, compress=compress).stat()
    stem = entry_path(cache, os.fsencode(shard.resolve()))
    cache.mkdir()
    old = stem.with_suffix(f".{status.st_size}-{status.st_mtime_ns}")
    old.write_bytes(plain(shard, NUMBERS if sound else NUMBERS[::-1]))
    assert rows_of(reading(shard)) == EXPECTED
    assert len(inflations) == (0 if sound else 1)
    assert not old.exists()


def test_checksums_of_records_longer_than_one_read(tmp_path):
    (path := tmp_path / "a").write_bytes(data := b"123456789" + os.urandom(600_000))
    ranges = np.array([[0, 9], [5, 600_000], [9, 0]])
    found = _native.checksums(bytes(path), ranges, lambda: None)
    # The first is CRC-32C's published check value.
    assert found.tolist() == [0xE3069283, _native.crc32c(data[5:600_005], True), 0]


def test_the_stored_form_of_an_index_with_checksums():
    fixture = (FIXTURES / "record-index-v1-checksums.bin").read_bytes()
    loaded = index.RecordIndex.from_bytes(fixture)
    assert loaded.ranges.tolist() == [[0, 1537], [5 << 30, 515]]
    assert loaded.checksums.tolist() == [0xE3069283, 1]
    assert (loaded.keys, loaded.layouts) == (b"a\0b\0", b"jpg/cls/\0jpg/\0")
    assert loaded.to_bytes() == fixture
