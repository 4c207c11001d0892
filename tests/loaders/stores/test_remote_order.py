"""Shards that do not fit the cache are shuffled by blocks, and read a block to a request."""

import json
import pickle

import numpy as np
import pytest
from support import pipeline, remote_data
from support.record_files import write_tar

from rocal import fn
from rocal.loaders.stores.remote import read_ahead, store

cache, web = remote_data.cache, remote_data.web

pytest.importorskip("fsspec")

SAMPLES = 6000


@pytest.fixture
def url(web, tmp_path, monkeypatch):
    monkeypatch.setenv("ROCAL_REMOTE_CACHE_GB", "0")
    for shard, numbers in enumerate(np.split(np.arange(SAMPLES), 2)):
        write_tar(tmp_path / f"{shard}.tar", [(f"{n}.cls", b"%d" % n) for n in numbers])
    return web.url + "/{0,1}.tar"


def numbers(path, seed=1, **sampling):
    sampling = {"random_shuffle": True} | sampling
    return pipeline(lambda: fn.readers.webdataset(path, **sampling)["cls"], 50, seed=seed)


def rest_of_epoch(pipe):
    return [int(number) for (batch,) in pipe for number in batch.numpy()]


@pytest.mark.parametrize("shuffled", [True, False])
def test_neighbours_share_a_request(url, web, tmp_path, shuffled):
    pipe = numbers(url, random_shuffle=shuffled)
    len(pipe)
    web.requests.clear()
    local = numbers(tmp_path, random_shuffle=shuffled, shuffle_block_size=64 if shuffled else 1)
    assert rest_of_epoch(pipe) == rest_of_epoch(local)
    assert pipe.state_dict() == local.state_dict()
    pipe.close()
    assert len(web.reads()) < SAMPLES / 20


def test_a_state_or_a_copy_keeps_its_order_whatever_the_cache(url, tmp_path, monkeypatch):
    def resumes(first, copy):
        batches = iter(first)
        next(batches)
        second = copy(first)
        expected = rest_of_epoch(batches) + rest_of_epoch(first)
        assert rest_of_epoch(second) + rest_of_epoch(second) == expected
        first.close()
        second.close()

    def by_state(first):
        (second := numbers(url)).load_state_dict(json.loads(json.dumps(first.state_dict())))
        return second

    def with_a_large_cache(first):
        monkeypatch.setenv("ROCAL_REMOTE_CACHE_GB", "1")
        return pickle.loads(pickle.dumps(by_state(first)))

    # A full shuffle's state is as it was before there were blocks.
    assert "shuffle_block_size" not in numbers(tmp_path).state_dict()
    resumes(numbers(tmp_path), by_state)
    resumes(numbers(url), with_a_large_cache)


@pytest.mark.parametrize(("default_gb", "block_size"), [(20, None), (0.001, 64)])
def test_ranks_agree_though_their_caches_differ(url, monkeypatch, default_gb, block_size):
    monkeypatch.setattr(store, "DEFAULT_CACHE_GB", default_gb)
    seen = []
    for rank, gigabytes in enumerate(["0", "1"]):
        monkeypatch.setenv("ROCAL_REMOTE_CACHE_GB", gigabytes)
        pipe = numbers(url, seed=rank, shard_id=rank, num_shards=2)
        seen += rest_of_epoch(pipe)
        assert pipe.state_dict().get("shuffle_block_size") == block_size
        pipe.close()
    assert sorted(seen) == list(range(SAMPLES))


class Memory:
    """Stands for a request, and says which bytes of which file each of its addresses gets."""

    def __init__(self, runs, stored):
        self.start = len(stored)
        stored += [(file, offset + n) for file, offset, size in runs.tolist() for n in range(size)]

    def addresses(self, sizes):
        return self.start + np.cumsum(sizes) - sizes


@pytest.mark.parametrize("seed", range(5))
def test_each_row_is_promised_its_own_bytes(monkeypatch, seed):
    for name, value in {"GAP": 3, "RUN": 60, "REQUEST": 100, "NEAR": 300}.items():
        monkeypatch.setattr(read_ahead, f"_{name}_BYTES", value)
    rng, stored = np.random.default_rng(seed), [None]
    batches = [rng.integers(0, [3, 400, 20], (rng.integers(1, 9), 3)) for _ in range(200)]
    window = read_ahead.Reach(100, 1000)
    ahead = read_ahead.ReadAhead(iter(batches), 8, window, lambda runs: Memory(runs, stored))
    for batch in batches[:: 1 + seed % 2]:  # Ray's actors each take some of the batches.
        addresses = ahead.take(batch).addresses
        for (file, offset, size), address in zip(batch.tolist(), addresses, strict=True):
            assert stored[address : address + size] == [(file, offset + n) for n in range(size)]
