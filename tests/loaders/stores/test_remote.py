"""Data at URLs gives the batches of a local copy, whatever the network does."""

import contextlib
import gc
import os
import pickle
import shutil
import signal
import ssl
import subprocess
import traceback
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import class_folders, pipeline, remote_data
from support.cli import rocal
from support.record_files import encoded, example, framed
from support.remote_data import SHUFFLED, everything, fetchers, files, plain, tars, write_shards
from support.web_server import WebServer

from rocal import DataError, GraphError, ReadTimeoutError, RocalError, _native, fn
from rocal.loaders.stores.remote.cache import BLOCK_BYTES

cache, web = remote_data.cache, remote_data.web

pytest.importorskip("fsspec")

SKIP = {"on_error": "skip"}


def write_list(root, *more):
    names = [str(path.relative_to(root)) for path in sorted(root.glob("*/*.jpg"))]
    lines = [f"{name} {label}\n" for label, name in enumerate([*names, *more])]
    (root / "list.txt").write_text("".join(lines))
    return root / "list.txt"


def test_shards_come_through_faults_and_then_from_the_cache(web, tmp_path):
    write_shards(tmp_path, padding=BLOCK_BYTES // 7)  # A sample lies across two blocks.
    tries = Counter()

    def fault(name, start, end):
        tries[name, end] += 1
        return {1: ["drop", 503][start > 0], 2: "cut"}.get(tries[name, end])

    web.fault = fault
    expected = everything(tars(tmp_path, **SHUFFLED), 2)
    url = web.url + "/{0..1}.tar?X-Amz-Signature="
    assert everything(tars(url + "first", **SHUFFLED), 2) == expected
    assert len(web.reads()) == 3 * 4  # Each block is downloaded once, in three attempts.
    web.requests.clear()
    assert everything(tars(url + "second", **SHUFFLED), 2) == expected
    assert not web.reads()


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
    [(503, r"status 503 \(tried 2 times\)"), (403, "status 403$"), ("hang", "timed out after 1 s")],
)
def test_failures_are_errors_that_keep_secrets(web, tmp_path, cache, monkeypatch, fault, cause):
    monkeypatch.setenv("ROCAL_REMOTE_RETRIES", "1")
    monkeypatch.setenv("ROCAL_REMOTE_TIMEOUT", "1" if fault == "hang" else "60")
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
    assert fetcher not in fetchers()  # Another takes its place.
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


def test_closing_or_dropping_a_pipeline_ends_its_fetchers(web, tmp_path):
    write_list(class_folders(tmp_path))
    others = fetchers()
    pipe = files(file_root=f"file://{tmp_path}", file_list=f"{web.url}/list.txt")
    len(pipe)  # It is built, and has no back end yet.
    assert fetchers() - others
    pipe.close()
    assert fetchers() <= others
    pipe = files(file_list=f"{web.url}/list.txt")
    next(iter(pipe))
    del pipe
    gc.collect()
    assert fetchers() <= others


def test_closing_ends_a_build_that_waits_for_the_store(web):
    web.fault, others = lambda *request: "hang", fetchers()
    pipe = tars(f"{web.url}/0.tar")
    with ThreadPoolExecutor(1) as thread:
        building = thread.submit(len, pipe)
        while not web.requests:
            web.closing.wait(0.01)
        pipe.close()
        assert fetchers() <= others
        with pytest.raises(RocalError, match="closed"):
            building.result()


def test_a_fetcher_that_never_starts_times_out(web, tmp_path, monkeypatch):
    monkeypatch.setenv("ROCAL_REMOTE_TIMEOUT", "0.1")
    (tmp_path / "sitecustomize.py").write_text("import time; time.sleep(600)")
    monkeypatch.syspath_prepend(tmp_path)
    others = fetchers()
    with pytest.raises(ReadTimeoutError, match="fetcher process has not started"):
        len(tars(f"{web.url}/0.tar", {"read_timeout": 0.1}))
    assert fetchers() <= others


def test_an_outage_loses_no_batch_and_blames_no_sample(web, tmp_path, monkeypatch):
    monkeypatch.setenv("ROCAL_REMOTE_RETRIES", "0")
    monkeypatch.setenv("ROCAL_REMOTE_CACHE_GB", "0")
    write_shards(tmp_path, count=40)
    pipe = tars(web.url + "/{0,1}.tar", SKIP)
    len(pipe)
    web.fault = lambda *request: 503
    batches = iter(pipe)
    for _ in range(2):
        with pytest.raises(DataError, match="status 503"):
            next(batches)
    web.fault = lambda *request: None  # Every batch in flight has failed by now.
    assert list(map(plain, batches)) == everything(tars(tmp_path))[0]
    assert not pipe.skipped
    pipe.close()


def test_check_calls_no_shard_damaged_in_an_outage(web, capsys, monkeypatch):
    monkeypatch.setenv("ROCAL_REMOTE_RETRIES", "0")
    write_shards(web.root, shards=2)
    web.fault = lambda name, start, end: 503 if name == "1.tar" else None
    told = rocal(capsys, "check", web.url + "/{0,1}.tar", status=2)
    assert "status 503" in told.err
    assert "1.tar" not in told.out


def test_a_slow_link_that_keeps_breaking_makes_progress(web, tmp_path, monkeypatch):
    monkeypatch.setenv("ROCAL_REMOTE_RETRIES", "1")
    monkeypatch.setenv("ROCAL_REMOTE_TIMEOUT", "1")
    write_shards(tmp_path, shards=1, padding=200_000)
    web.pause = 0.1  # The first reply takes longer than the timeout.
    web.fault = lambda name, start, end: "cut" if end - start > 300_000 else None
    assert everything(tars(f"{web.url}/0.tar")) == everything(tars(tmp_path))
    size = (tmp_path / "0.tar").stat().st_size
    assert [count for *_, count in web.reads()] == [size, size // 2, size // 4, size // 8]
