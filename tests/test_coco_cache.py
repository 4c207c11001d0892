"""The index of a large annotations file is made once, and made again if it cannot be trusted."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from coco_files import scenes

from rocal.loaders.coco import cache, parse

FIXTURES = Path(__file__).parent / "fixtures"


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
    [entry] = (p for p in (dataset.root / "cache/coco-index-v1").iterdir() if p.suffix != ".lock")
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


def test_version_1_stays_readable():
    index = cache.read_index(FIXTURES / "coco-index-v1.bin", bytes(24))
    assert stored(index) == stored(parse.parse(FIXTURES / "coco-index-v1.json"))
    assert index.boxes[0].tolist() == [0.5, 1, 3, 2]
    assert index.runs.tolist() == [2, 3, 19, 24]
    assert "3 numbers" in index.problem(3)
