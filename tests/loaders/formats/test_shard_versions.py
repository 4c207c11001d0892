"""A shard is never read through the index or copy of another version, and copies are private."""

import contextlib
import gzip
import os
import shutil
import stat
from email.utils import formatdate

import pytest
from support.record_files import example, fields_of, framed, rows_of, tar_bytes
from support.web_server import WebServer

from rocal import DataError, _cache, fn
from rocal.loaders.formats.records import index

COUNT = 60
FIRST, SECOND = range(100, 100 + COUNT), range(299, 299 - COUNT, -1)


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("ROCAL_CACHE_DIR", str(folder := tmp_path_factory.mktemp("cache")))
    monkeypatch.setattr(index, "CACHED_FROM_BYTES", 0)
    return folder


@pytest.fixture(params=["a.tar", "a.tar.gz", "a.tfrecord", "a.tfrecord.gz"])
def shard(request, tmp_path):
    return write(tmp_path / request.param, FIRST)


@pytest.fixture
def web(tmp_path):
    pytest.importorskip("fsspec")
    with contextlib.closing(WebServer(tmp_path)) as server:
        yield server


def write(path, numbers):
    """Always with the same size and modification time, as in a reproducible build."""
    if ".tar" in path.name:
        data = tar_bytes((f"{n}.n", b"%d" % n) for n in numbers)
    else:
        data = b"".join(framed(example({"n": n + 1000})) for n in numbers)
    path.write_bytes(gzip.compress(data, 0, mtime=0) if path.suffix == ".gz" else data)
    os.utime(path, (1, 1))
    return path


def reading(path):
    def reader():
        if ".tar" in str(path):
            samples = fn.readers.webdataset(path, fields={"n": int})
            return {"name": samples.names, "n": samples["n"]}
        records = fn.readers.tfrecord(path, features={"n": int})
        return {"name": records.names, "n": records["n"]}

    return fields_of(reader, ["name", "n"], batch_size=2, on_error="skip")


def expected(path, numbers):
    if ".tar" in path.name:
        return [(str(n), n) for n in numbers]
    return [(f"{path.name}:{place}", n + 1000) for place, n in enumerate(numbers)]


def test_a_rebuilt_shard_is_read_afresh(shard):
    size = shard.stat().st_size
    assert rows_of(reading(shard)) == expected(shard, FIRST)
    assert write(shard, SECOND).stat().st_size == size
    assert rows_of(reading(shard)) == expected(shard, SECOND)


@pytest.mark.parametrize("store", ["file", "nginx", "Last-Modified"])
def test_a_rebuilt_object_is_read_afresh(web, tmp_path, store):
    def version_of(status):
        if store == "nginx":
            return {"ETag": f'"{int(status.st_mtime):x}-{status.st_size:x}"'}
        return {"Last-Modified": formatdate(status.st_mtime, usegmt=True)}

    web.version_of, path = version_of, tmp_path / "a.tar"
    url = f"file://{path}" if store == "file" else f"{web.url}/a.tar"
    for numbers in (FIRST, SECOND):
        write(path, numbers)
        assert rows_of(reading(url)) == expected(path, numbers)


@pytest.mark.parametrize("batches_before", [0, 1])
@pytest.mark.parametrize("how", ["in place", "by renaming"])
def test_a_shard_that_is_replaced_during_a_run_stops_it(shard, how, batches_before):
    pipe = reading(shard)
    assert len(pipe) == COUNT // 2
    batches = iter(pipe) if batches_before else pipe
    seen = [int(n) for _ in range(batches_before) for n in next(batches)[1]]
    if how == "in place":
        write(shard, SECOND)
    else:
        write(shard.with_name(f"new-{shard.name}"), SECOND).replace(shard)
    with pytest.raises(DataError, match=f"has changed since .*{shard} has other records"):
        seen.extend(int(n) for batch in batches for n in batch[1])
    assert seen == [n for _, n in expected(shard, FIRST)][: len(seen)]
    assert not pipe.skipped


@pytest.mark.parametrize(
    "change",
    [
        lambda path: path.chmod(0o400),
        lambda path: path.touch(),
        lambda path: os.link(path, path.with_name("backup")),
        lambda path: os.replace(shutil.copy(path, path.with_name("copy")), path),
    ],
    ids=["chmod", "touch", "link", "copy"],
)
def test_a_shard_that_holds_the_same_keeps_its_run_and_its_state(shard, change):
    pipe = reading(shard)
    next(batches := iter(pipe))
    state = pipe.state_dict()
    change(shard)
    (resumed := reading(shard)).load_state_dict(state)  # This removes the old plain copy.
    assert rows_of(resumed) == rows_of(batches) == expected(shard, FIRST)[2:]
    assert not pipe.skipped


def test_an_index_that_knew_only_size_and_time_is_made_again(tmp_path):
    path = write(tmp_path / "a.tar", FIRST)
    rows_of(reading(path))
    old = index.IndexEntry("tar", str(path), str(_cache.file_version(path))).load()
    stamp = f"{path.stat().st_size}-{path.stat().st_mtime_ns}"
    index.IndexEntry("tar", str(path), stamp).save(
        index.RecordIndex(stamp, old.ranges, old.keys, old.layouts)
    )
    assert rows_of(reading(write(path, SECOND))) == expected(path, SECOND)


@pytest.mark.parametrize("hole", [False, True])
def test_an_older_index_of_an_object_is_kept_unless_it_may_hide_zeros(
    web, tmp_path, cache, monkeypatch, hole
):
    monkeypatch.setenv("ROCAL_REMOTE_CACHE_GB", "0")
    url = f"{web.url}/{write(tmp_path / 'a.tar', FIRST).name}"
    len(reading(url))
    (entry,) = (path for path in (cache / "tar-index-v1").iterdir() if not path.suffix)
    new = index.RecordIndex.from_bytes(_cache.read_entry(entry))
    kept = slice(COUNT // 2 if hole else COUNT)
    old = index.RecordIndex(new.stamp.partition("-")[0], new.ranges[kept], new.keys, new.layouts)
    entry.unlink()
    index.IndexEntry("tar", url, old.stamp).save(old)
    web.requests.clear()
    assert len(reading(url)) == COUNT // 2
    assert any(size > 1024 for _, _, size in web.requests) == hole


def modes(folder):
    return {stat.S_IMODE(path.stat().st_mode) for path in folder.rglob("*") if path.stat().st_size}


def test_copies_are_private(web, tmp_path, cache):
    previous = os.umask(0)
    try:
        rows_of(reading(write(tmp_path / "a.tar.gz", FIRST)))
        rows_of(reading(f"{web.url}/{write(tmp_path / 'a.tar', FIRST).name}"))
    finally:
        os.umask(previous)
    assert {path.name for path in cache.iterdir()} == {"inflated-v1", "tar-index-v1", "remote-v2"}
    assert not any(mode & 0o077 for mode in modes(cache))


def test_copies_that_were_left_open_are_closed(tmp_path, cache):
    for name in ("inflated-v1", "coco-index-v1"):
        (cache / name).mkdir(0o755)
        (cache / name / "old").write_text("private")
        (cache / name / "old").chmod(0o644)
    rows_of(reading(write(tmp_path / "a.tar", FIRST)))
    assert not any(mode & 0o077 for mode in modes(cache))


def test_a_second_user_of_a_cache_gets_a_folder_of_their_own(cache, monkeypatch):
    first = _cache.private_folder("inflated-v1")
    monkeypatch.setattr(os, "geteuid", lambda: 54321)
    monkeypatch.setattr(os, "access", lambda path, mode: path != first)
    assert _cache.private_folder("inflated-v1") == cache / "inflated-v1-user54321"
