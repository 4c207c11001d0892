"""Data sets for the tests of URLs. A local copy is their oracle."""

import contextlib
import os
from pathlib import Path

import numpy as np
import pytest

from rocal import fn
from support import pipeline
from support.record_files import encoded, write_tar
from support.web_server import WebServer

SHUFFLED = {"random_shuffle": True, "num_shards": 2, "shard_id": 1}


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("ROCAL_CACHE_DIR", str(folder := tmp_path_factory.mktemp("cache")))
    return folder


@pytest.fixture
def web(tmp_path):
    with contextlib.closing(WebServer(tmp_path)) as server:
        yield server


def write_shards(folder, shards=2, count=9, padding=0):
    folder.mkdir(exist_ok=True)
    rng = np.random.default_rng(0)
    for shard in range(shards):
        members = []
        for n in range(shard * count, (shard + 1) * count):
            members += [(f"{n}.jpg", encoded(n) + rng.bytes(padding)), (f"{n}.cls", b"%d" % n)]
        write_tar(folder / f"{shard}.tar", members)
    return folder


def tars(path, pipe=None, **reader):
    def graph():
        samples = fn.readers.webdataset(path, **reader)
        return fn.decoders.image(samples["jpg"]), samples["cls"], samples["__key__"]

    return pipeline(graph, seed=1, **pipe or {})


def files(pipe=None, **reader):
    def graph():
        jpegs, labels = fn.readers.file(**reader)
        return fn.decoders.image(jpegs), labels, jpegs.names

    return pipeline(graph, seed=1, **pipe or {})


def fetchers():
    """The process ids of this process's fetchers."""
    found = set()
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            parent = int((process / "stat").read_text().rpartition(")")[2].split()[1])
            if parent == os.getpid() and b"remote.fetcher" in (process / "cmdline").read_bytes():
                found.add(int(process.name))
    return found


def plain(batch):
    outputs = [[np.asarray(sample).tobytes() for sample in output] for output in batch]
    return outputs, batch.indices.tolist(), batch.valid.tolist()


def everything(pipe, epochs=1):
    """Its batches, and its state after them. This closes it."""
    with contextlib.closing(pipe):
        return [plain(batch) for _ in range(epochs) for batch in pipe], pipe.state_dict()
