"""Data at URLs gives the batches of a local copy, whatever the network does."""

import contextlib
import os
import pickle
import shutil
import signal
import ssl
import subprocess
import traceback
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import FIXTURES, class_folders, pipeline
from support.record_files import encoded, example, framed
from support.remote_data import SHUFFLED, everything, files, plain, tars, write_shards
from support.web_server import WebServer

from rocal import DataError, GraphError, ReadTimeoutError, _native, fn
from rocal.loaders.stores.file_set import File
from rocal.loaders.stores.remote.cache import BLOCK_BYTES, BlockCache
from rocal.loaders.stores.remote.client import Client
from rocal.loaders.stores.remote.settings import Settings

pytest.importorskip("fsspec")

SKIP = {"on_error": "skip"}


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("ROCAL_CACHE_DIR", str(folder := tmp_path_factory.mktemp("cache")))
    return folder


@pytest.fixture
def web(tmp_path):
    with contextlib.closing(WebServer(tmp_path)) as server:
        yield server


def write_list(root, *more):
    names = [str(path.relative_to(root)) for path in sorted(root.glob("*/*.jpg"))]
    lines = [f"{name} {label}\n" for label, name in enumerate([*names, *more])]
    (root / "list.txt").write_text("".join(lines))
    return root / "list.txt"


def fetchers():
    children = []
    for status in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            if int(status.read_text().rpartition(")")[2].split()[1]) == os.getpid():
                children.append(status.parent.name)
    return {
        int(n) for n in children if b"remote.fetcher" in Path(f"/proc/{n}/cmdline").read_bytes()
    }


def test_shards_come_through_faults_and_then_from_the_cache(web, tmp_path):
    write_shards(tmp_path, padding=BLOCK_BYTES // 7)  # A sample lies across two blocks.
    tries = Counter()

    def fault(*request):
        tries[request] += 1
        return {1: ["drop", 503][request[1] > 0], 2: "cut"}.get(tries[request])

    web.fault = fault
    expected = everything(tars(tmp_path, **SHUFFLED), 2)
    url = web.url + "/{0..1}.tar?X-Amz-Signature="
    assert everything(tars(url + "first", **SHUFFLED), 2) == expected
    assert len(web.reads()) == 3 * 4  # Each block is downloaded once, at the third attempt.
    web.requests.clear()
    assert everything(tars(url + "second", **SHUFFLED), 2) == expected
    assert not web.reads()


def test_a_data_set_larger_than_the_cache_is_read_by_the_record(web, tmp_path, cache, monkeypatch):
    monkeypatch.setenv("ROCAL_REMOTE_CACHE_GB", "0.005")
    write_shards(tmp_path, count=12, padding=BLOCK_BYTES // 8)
    pipe = tars(web.url + "/{0,1}.tar", random_shuffle=True)
    assert len(pipe) == 6
    web.requests.clear()
    assert everything(pipe) == everything(tars(tmp_path, random_shuffle=True))
    assert max(size for _, _, size in web.reads()) < BLOCK_BYTES // 7
    assert 0 < sum(path.stat().st_size for path in (cache / "remote-v1").iterdir()) <= 5e6


def test_tfrecords_resume_from_a_local_copy_and_survive_pickling(web, tmp_path):
    records = [framed(example({"x": [n], "image": [encoded(n)]})) for n in range(20)]
    (tmp_path / "a b.tfrecord").write_bytes(b"".join(records))

    def reading(path):
        def graph():
            fields = fn.readers.tfrecord(path, random_shuffle=True)
            return fields["x"], fields["image"], fields.names

        return pipeline(graph, seed=1)

    local, remote = reading(tmp_path / "a b.tfrecord"), reading(f"{web.url}/a%20b.tfrecord")
    batches = iter(local)
    next(batches)
    remote.load_state_dict(local.state_dict())
    assert everything(pickle.loads(pickle.dumps(remote)))[0] == list(map(plain, batches))


def test_a_list_with_bad_samples_and_no_cache(web, tmp_path, cache, monkeypatch):
    (cache / "file").touch()
    monkeypatch.setenv("ROCAL_CACHE_DIR", str(cache / "file/unwritable"))
    class_folders(tmp_path)
    (tmp_path / "class0/50% #1?.jpg").write_bytes(encoded(3))
    (tmp_path / "class0/empty.jpg").touch()
    (tmp_path / "class0/text.jpg").write_text("no image")
    with (tmp_path / "class1/huge.jpg").open("wb") as huge:
        huge.truncate(_native.MAX_FILE_BYTES + 1)
    local = files(SKIP, file_list=write_list(tmp_path, "missing.jpg"))
    remote = files(SKIP, file_list=f"{web.url}/list.txt")
    assert everything(remote) == everything(local)
    assert len(remote.skipped) == 4
    assert sorted(remote.skipped) == [
        (bad.path.replace(str(tmp_path), web.url), *bad[1:]) for bad in sorted(local.skipped)
    ]
    assert not [path for path, _, _ in web.reads() if "huge" in path]


def test_a_tree_in_any_file_system(tmp_path, device):
    class_folders(tmp_path)
    shutil.copytree(tmp_path / "class0", tmp_path / "class1/inner")
    shutil.copytree(tmp_path / "class0", tmp_path / ".hidden")
    remote = files({"device": device}, file_root=f"file://{tmp_path}/", **SHUFFLED)
    assert everything(remote) == everything(
        files({"device": device}, file_root=tmp_path, **SHUFFLED)
    )
    if device == "gpu":
        assert remote.stats()["decoded_on_gpu"] >= 8
        assert not remote.stats().get("decoded_on_host")


@pytest.mark.parametrize(
    ("fault", "cause"),
    [(503, r"status 503 \(tried 2 times\)"), (403, "status 403$"), ("hang", "timed out after 1.5")],
)
def test_failures_are_errors_that_keep_secrets(web, tmp_path, cache, monkeypatch, fault, cause):
    monkeypatch.setenv("ROCAL_REMOTE_RETRIES", "1")
    monkeypatch.setenv("ROCAL_REMOTE_TIMEOUT", "1.5" if fault == "hang" else "60")
    write_list(class_folders(tmp_path))
    web.fault = lambda name, start, end: fault if "0005" in name and end > 1 else None
    url, options = f"{web.url}/list.txt?sig=hush%2Fa", {"headers": {"X-Token": "hush-b"}}
    with contextlib.closing(files(SKIP, file_list=url, storage_options=options)) as pipe:
        batches = iter(pipe)
        next(batches)
        with pytest.raises(DataError, match=f"node .*{web.url}/class1/0005.jpg: .*{cause}") as info:
            next(batches)
        assert not pipe.skipped
        told = [*traceback.format_exception(info.value), pipe.explain(), pipe.state_dict()]
    stored = [(path, path.read_bytes()) for path in cache.rglob("*") if path.is_file()]
    assert stored
    assert "hush" not in repr([told, stored])
    assert all(p.endswith("?sig=hush%2Fa") and h["X-Token"] == "hush-b" for p, h, _ in web.requests)


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_tls_needs_a_trusted_certificate(tmp_path, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*command.split(), *names], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    write_shards(tmp_path, shards=1)
    with contextlib.closing(WebServer(tmp_path, tls)) as web:
        with pytest.raises(DataError, match=r"https://.*0\.tar: .*certificate") as info:
            len(tars(f"{web.url}/0.tar"))
        assert "tried" not in str(info.value)
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert everything(tars(f"{web.url}/0.tar")) == everything(tars(tmp_path))


def test_a_fetcher_that_stands_still_times_out(web, tmp_path, cache, monkeypatch):
    monkeypatch.setenv("ROCAL_REMOTE_TIMEOUT", "1")
    write_shards(tmp_path, shards=1)
    others, pipe = fetchers(), tars(f"{web.url}/0.tar", {"read_timeout": 30, **SKIP})
    len(pipe)
    (fetcher,) = fetchers() - others
    os.kill(fetcher, signal.SIGSTOP)  # As if the cache's mount had died.
    pipe.engine.open().scheduler.read_timeout = (
        0.1  # Building has had long enough, even on a busy machine.
    )
    with pytest.raises(ReadTimeoutError, match=f"node .* to read {cache}"):
        list(pipe)
    os.kill(fetcher, signal.SIGCONT)
    pipe.engine.open().scheduler.read_timeout = 30
    assert everything(pipe) == everything(tars(tmp_path))


def test_an_object_that_changes(web, tmp_path, cache):
    write_shards(tmp_path, shards=1)
    pipe = tars(f"{web.url}/0.tar", SKIP)
    assert len(pipe) == 3
    shard = tmp_path / "0.tar"
    shard.write_bytes(shard.read_bytes().replace(b"3" + bytes(511), b"7" + bytes(511)))
    assert everything(tars(f"{web.url}/0.tar")) == everything(tars(tmp_path))  # Nothing is stale.
    shutil.rmtree(cache)
    with pytest.raises(DataError, match=r"0\.tar: it has changed"):
        everything(pipe)


def test_reading_runs_ahead_and_outlives_a_fetcher(web, tmp_path):
    listed, others = write_list(class_folders(tmp_path, count=100)), fetchers()
    pipe = files({"num_threads": 1}, file_list=f"{web.url}/list.txt")
    batches = iter(pipe)
    found = [plain(next(batches))]
    (fetcher,) = fetchers() - others
    while len(web.reads()) < 60:  # Far past the executor's own batches. The test's timeout ends it.
        web.closing.wait(0.01)
    os.kill(fetcher, signal.SIGKILL)
    assert found + list(map(plain, batches)) == everything(files(file_list=listed))[0]
    pipe.close()
    assert fetchers() <= others


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("none.tar", "there is no file http://127.0.0.1:.*/none.tar$"),
        ("packed.tar", "packed.tar: it is compressed"),
        ("0.tar", "0.tar: the server does not serve byte ranges"),
    ],
)
def test_shards_that_cannot_be_used(web, tmp_path, name, cause):
    write_shards(tmp_path, shards=1, padding=BLOCK_BYTES // 7)
    (tmp_path / "packed.tar").write_bytes(b"\x1f\x8b\x08" + bytes(100))
    web.fault = lambda name, start, end: "no ranges" if name == "0.tar" else None
    with pytest.raises(DataError, match=cause) as info:
        tars(web.url.replace("//", "//user:hush@") + f"/{name}?hush").build()
    assert "hush" not in str(info.value)


def test_wrong_settings(web, monkeypatch):
    with pytest.raises(GraphError, match="all URLs or all local"):
        tars([f"{web.url}/0.tar", "1.tar"]).build()
    with pytest.raises(GraphError, match="storage_options must be a dict"):
        tars(f"{web.url}/0.tar", storage_options="anon").build()
    monkeypatch.setenv("ROCAL_REMOTE_CACHE_GB", "lots")
    with pytest.raises(GraphError, match="ROCAL_REMOTE_CACHE_GB must be a number"):
        tars(f"{web.url}/0.tar").build()


def test_a_shared_cache_keeps_its_bound_and_gives_whole_entries(tmp_path):
    size, limit = 8192, 20 * 8192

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
    entries = list(tmp_path.glob("[0-9]*"))
    assert limit / 2 < len(entries) * size <= limit
    os.truncate(entries[0], 200)
    assert BlockCache(tmp_path, limit).read(entries[0].name, size, 0, 100) is None


def test_version_1_of_the_cache_is_read():
    folder = FIXTURES / "remote-v1"
    client = Client(Settings({"endpoint_url": "http://127.0.0.1:1"}, folder, 1 << 20, 1, 0))
    assert client.cached(File("s3://bucket/a.txt", 11, "tag"), 6, 11) == b"block"
    assert client.cached(File("s3://bucket/a.txt", 11, "other"), 6, 11) is None
