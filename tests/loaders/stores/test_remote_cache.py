"""The cache of blocks gives the store's bytes or none, and keeps within its limit."""

import errno
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import FIXTURES, remote_data
from support.remote_data import everything, tars, write_shards

from rocal import _native
from rocal.loaders.stores.file_set import File
from rocal.loaders.stores.remote.cache import BLOCK_BYTES, BlockCache
from rocal.loaders.stores.remote.client import Client
from rocal.loaders.stores.remote.settings import Settings

cache, web = remote_data.cache, remote_data.web

DATA = np.random.default_rng(0).bytes(100_000)


def test_a_shared_cache_keeps_its_bound_and_gives_whole_entries(tmp_path):
    size, limit = 8100, 20 * 8192

    def rank(first):
        cache, hits = BlockCache(tmp_path, limit), 0
        for number in range(first, 200, 4):
            cache.write(str(number), bytes([number]) * size)
            for other in range(max(number - 25, 0), number + 1):
                data = cache.read(str(other), size, 100, 8000)
                assert data in (None, bytes([other]) * 8000)
                hits += data is not None
        return hits

    with ThreadPoolExecutor(4) as ranks:
        assert all(ranks.map(rank, range(4)))
    assert limit / 2 < len(list(tmp_path.glob("[0-9]*"))) * size <= limit


@pytest.mark.parametrize(
    "damage",
    [
        lambda entry, other: entry[:50_000] + bytes([entry[50_000] ^ 1]) + entry[50_001:],
        lambda entry, other: entry[:-20],
        lambda entry, other: bytes(len(entry)),
        lambda entry, other: b"",
        lambda entry, other: other,
    ],
    ids=["a bit", "cut short", "zeros", "empty", "another entry"],
)
def test_a_damaged_entry_is_not_read(tmp_path, damage):
    cache = BlockCache(tmp_path, 1 << 20)
    cache.write("a", DATA)
    cache.write("b", DATA[::-1])
    assert cache.read("a", len(DATA), 40_000, 60_000) == DATA[40_000:]
    entry = tmp_path / "a"
    entry.write_bytes(damage(entry.read_bytes(), (tmp_path / "b").read_bytes()))
    assert cache.read("a", len(DATA), 40_000, 60_000) is None


def test_a_small_read_checks_little_more_than_itself(tmp_path, monkeypatch):
    cache, checked, crc32c = BlockCache(tmp_path, 1 << 30), [], _native.crc32c
    cache.write("a", bytes(BLOCK_BYTES))
    monkeypatch.setattr(
        _native, "crc32c", lambda data, how: checked.append(len(data)) or crc32c(data, how)
    )
    assert cache.read("a", BLOCK_BYTES, 1_000_000, 1000) == bytes(1000)
    assert 1000 <= sum(checked) < 40_000


def test_damaged_blocks_are_fetched_again_once(web, tmp_path, cache):
    pytest.importorskip("fsspec")
    write_shards(tmp_path)
    expected, url = everything(tars(tmp_path)), web.url + "/{0,1}.tar"
    assert everything(tars(url)) == expected
    for entry in (cache / "remote-v2").glob("[!.]*"):
        entry.write_bytes(entry.read_bytes().replace(b"3" + bytes(511), b"7" + bytes(511)))
    web.requests.clear()
    size = (tmp_path / "0.tar").stat().st_size
    assert everything(tars(url), 2)[0] == 2 * expected[0]
    assert [path for path, _, count in web.reads() if count == size] == ["/0.tar"]


def test_a_full_disk_leaves_nothing_and_stops_whole_blocks_being_fetched(tmp_path, monkeypatch):
    def full(*arguments):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    cache = BlockCache(tmp_path, 1 << 20)
    cache.write("a", DATA)
    monkeypatch.setattr(os, "replace", full)
    cache.write("b", DATA)
    assert [path.name for path in tmp_path.glob("[!.]*")] == ["a"]
    assert cache.read("a", len(DATA), 0, 10) == DATA[:10]
    assert not cache.can_keep(1)


def test_reads_go_to_the_store_when_the_disk_is_full(web, tmp_path, cache):
    pytest.importorskip("fsspec")
    (cache / "remote-v2").mkdir()
    (cache / "remote-v2/.size").symlink_to("/dev/full")  # Every write begins with this file.
    write_shards(tmp_path)
    assert everything(tars(web.url + "/{0,1}.tar")) == everything(tars(tmp_path))
    assert not list((cache / "remote-v2").glob("[!.]*"))


@pytest.mark.parametrize("version", ["remote-v1", "remote-v2"])
def test_each_version_of_the_cache_is_read(tmp_path, version):
    shutil.copytree(FIXTURES / version, tmp_path / version)
    folder = tmp_path / "remote-v2"
    client = Client(Settings({"endpoint_url": "http://127.0.0.1:1"}, folder, 1 << 20, 1, 0))
    assert client.cached(File("s3://bucket/a.txt", 11, "tag"), 6, 11) == b"block"
    assert client.cached(File("s3://bucket/a.txt", 11, "other"), 6, 11) is None
    (entry,) = tmp_path.glob("*/*")
    assert entry.read_bytes() == (FIXTURES / "remote-v2" / entry.name).read_bytes()


def test_entries_of_version_1_count_towards_the_limit(tmp_path):
    (old := tmp_path / "remote-v1").mkdir()
    (old / "a").write_bytes(DATA)
    BlockCache(tmp_path / "remote-v2", 150_000).write("b", DATA)
    assert [path.name for path in tmp_path.glob("*/[!.]*")] == ["b"]
