"""The index of a large annotations file is made once, and made again if it cannot be trusted."""

import errno
import os
import shutil
import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from support import FIXTURES
from support.coco_files import scenes

from rocal import DataError
from rocal._cache import entry_path, read_entry, write_entry
from rocal.loaders.formats.coco import cache, document, parse


@pytest.fixture
def dataset(tmp_path, monkeypatch):
    monkeypatch.setenv("ROCAL_CACHE_DIR", str(tmp_path / "cache"))
    dataset = scenes(tmp_path)
    with dataset.path.open("a") as file:
        file.write(" " * 2**20)
    return dataset


@pytest.fixture
def parses(monkeypatch):
    """The paths that have been parsed."""
    paths, original = [], parse.parse
    monkeypatch.setattr(parse, "parse", lambda path: paths.append(path) or original(path))
    return paths


def everything(dataset):
    columns = dataset.read("image_ids", "names", "boxes", "labels", "keypoints", "masks")
    return [[np.asarray(sample).tobytes() for sample in column] for column in columns]


def entry_of(dataset):
    [entry] = (p for p in (dataset.root / "cache/coco-index-v2").iterdir() if p.suffix != ".lock")
    return entry


def stored(index):
    return b"".join(index.pieces())


def test_a_second_load_maps_the_first_ones_index(dataset, parses):
    assert everything(dataset) == everything(dataset)
    index = cache.load_index(str(dataset.path))
    assert len(parses) == 1
    assert str(entry_of(dataset)) in Path("/proc/self/maps").read_text()
    assert stored(index) == stored(parse.parse(dataset.path))


def test_loads_that_start_together_parse_once(dataset, parses):
    barrier = threading.Barrier(4)

    def load(_):
        barrier.wait()
        return stored(cache.load_index(str(dataset.path)))

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(load, range(4)))) == 1
    assert len(parses) == 1


def test_a_changed_file_is_read_again_even_at_the_same_size_and_time(dataset):
    status = dataset.path.stat()
    assert 3 in np.concatenate(dataset.read("labels"))
    text = dataset.path.read_text()
    dataset.path.write_text(text.replace('"category_id": 90', '"category_id":  2'))
    os.utime(dataset.path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert 3 not in np.concatenate(dataset.read("labels"))


@pytest.mark.parametrize("place", [0, 40, 70, 3000, -1])
@pytest.mark.parametrize("cut", [False, True])
def test_a_damaged_index_is_made_again(dataset, parses, place, cut):
    wanted, entry = everything(dataset), entry_of(dataset)
    damaged = bytearray(whole := entry.read_bytes())
    damaged[place] ^= 1
    entry.unlink()
    entry.write_bytes(damaged[:place] if cut else damaged)
    assert everything(dataset) == wanted
    assert len(parses) == 2
    assert entry.read_bytes() == whole


def test_an_unwritable_cache_only_costs_time(dataset, parses, monkeypatch):
    wanted = everything(dataset)
    monkeypatch.setenv("ROCAL_CACHE_DIR", str(dataset.path / "below a file"))
    assert everything(dataset) == wanted
    assert len(parses) == 2


def test_chunks_make_no_difference(dataset, monkeypatch):
    wanted = stored(parse.parse(dataset.path))
    monkeypatch.setattr(parse, "_CHUNK", 1)
    assert stored(parse.parse(dataset.path)) == wanted


def test_the_index_is_as_private_as_its_file(dataset):
    everything(dataset)
    entry = entry_of(dataset)
    assert [stat.S_IMODE(path.stat().st_mode) for path in (entry.parent, entry)] == [0o700, 0o600]


def test_a_file_that_changes_while_it_is_parsed_leaves_no_index(dataset, monkeypatch):
    def parse_and_change(path, original=parse.parse):
        index = original(path)
        dataset.path.write_text(dataset.path.read_text())
        return index

    monkeypatch.setattr(parse, "parse", parse_and_change)
    with pytest.raises(DataError, match="changed while it was read"):
        everything(dataset)
    assert [path.suffix for path in (dataset.root / "cache/coco-index-v2").iterdir()] == [".lock"]


@pytest.mark.parametrize(
    ("module", "step"), [(document, "reading"), (document, "_decode"), (parse, "Images")]
)
def test_a_file_that_is_emptied_while_it_is_parsed(dataset, monkeypatch, module, step):
    """If the file were mapped, this would end the process with SIGBUS."""
    original, calls = getattr(module, step), []

    def emptying(*arguments):
        calls.append(step)
        if step != "reading" or len(calls) == 2:  # By then its size has been taken.
            dataset.path.write_text("")
        return original(*arguments)

    monkeypatch.setattr(module, step, emptying)
    with pytest.raises(DataError, match="changed while it was read"):
        everything(dataset)


def test_the_text_is_freed_as_it_is_parsed(dataset):
    dataset.path.write_text(" " * 2**16 + dataset.path.read_text())
    parsed, text = document.open_document(str(dataset.path))
    entries = list(map(bytes, parsed.annotations))
    document.release_before(text, parsed.annotations[0])
    assert text[: 2**16] == bytes(2**16)
    assert list(map(bytes, parsed.annotations)) == entries


def test_a_full_disk_only_costs_time(dataset, parses, monkeypatch):
    def full(*paths):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", full)
        found = everything(dataset)
    assert [path.suffix for path in (dataset.root / "cache/coco-index-v2").iterdir()] == [".lock"]
    assert everything(dataset) == found
    assert len(parses) == 2


@pytest.mark.parametrize(("version", "stamp"), [(1, bytes(24)), (2, bytes(32))])
def test_every_version_stays_readable(version, stamp):
    """Both were made from the same file."""
    index = cache.read_index(FIXTURES / f"coco-index-v{version}.bin", stamp)
    assert stored(index) == stored(parse.parse(FIXTURES / "coco-index-v1.json"))
    assert index.boxes[0].tolist() == [0.5, 1, 3, 2]
    assert index.keypoints.tolist() == [1, 2, 2, 0, 0, 0]
    assert index.runs.tolist() == [2, 3, 19, 24]
    assert "3 numbers" in index.problem(3)


@pytest.mark.parametrize(
    ("name", "parsed"),
    [("coco-index-v1-boxes", 0), ("coco-index-v1-unnamed", 1), ("coco-index-v1", 1)],
)
def test_version_1_is_converted_unless_it_may_lack_something(
    tmp_path, monkeypatch, parses, name, parsed
):
    """The second has keypoints without names, and the third a segmentation that was refused."""
    monkeypatch.setenv("ROCAL_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(cache, "_WORTH_CACHING", 0)
    path = os.path.realpath(shutil.copy(FIXTURES / f"{name}.json", tmp_path))
    status = os.stat(path)
    stamp = np.array([status.st_size, status.st_mtime_ns, status.st_ctime_ns], "<i8").tobytes()
    old = entry_path(tmp_path / "coco-index-v1", os.fsencode(path))
    write_entry(old, stamp + read_entry(FIXTURES / f"{name}.bin")[24:])
    index = cache.load_index(path)
    assert len(parses) == parsed
    assert stored(index) == stored(parse.parse(path))
