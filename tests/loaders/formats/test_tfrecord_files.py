"""Finding, scanning and inflating files of records, and damage to them."""

import errno
import gc
import gzip
import os
import re
import resource
import signal
import threading
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from support import FIXTURES
from support.record_files import (
    example,
    fields_of,
    framed,
    header,
    mutated,
    rows_of,
    tar_bytes,
    write_tfrecord,
)

from rocal import DataError, GraphError, _native, fn
from rocal.limits import Limits
from rocal.loaders.formats.records import index, inflate

FUZZ_CASES = int(os.environ.get("ROCAL_FUZZ_FILES", 400))
FUZZ_SEED = int(os.environ.get("ROCAL_FUZZ_SEED", 0))
RECORDS = [framed(example({"n": n, "pad": b"x" * 40})) for n in range(6)]
PLAIN, SIZE = b"".join(RECORDS), len(RECORDS[0])


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("ROCAL_CACHE_DIR", str(folder))
    return folder


def reading(path, **options):
    return fields_of(lambda: fn.readers.tfrecord(path, features={"n": int}), "n", **options)


def numbers(path, **options):
    return [n for (n,) in rows_of(reading(path, **options))]


def stored(path, data):
    path.write_bytes(data)
    return path


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :]


def copies(cache):
    return [path for path in (cache / "inflated-v1").iterdir() if path.suffix]


def test_ways_to_name_files(tmp_path):
    for n in (8, 9, 10, 11):
        write_tfrecord(tmp_path / f"part-{n:02}", [{"n": n}])
    for other in ("dataset_info.json", "_SUCCESS", ".part-08.crc", "part-08.idx"):
        (tmp_path / other).write_text("other")
    (tmp_path / "folder").mkdir()
    assert numbers(tmp_path) == numbers(tmp_path / "part-{08..11}") == [8, 9, 10, 11]
    assert numbers(tmp_path / "part-1?") == [10, 11]
    assert numbers(tmp_path / "part-{1,0}?") == [10, 11, 8, 9]
    assert numbers([tmp_path / "part-11", str(tmp_path / "*9")]) == [11, 9]
    assert numbers(write_tfrecord(tmp_path / "odd[1]{2,3}", [{"n": 1}])) == [1]


@pytest.mark.parametrize(
    ("name", "error", "message"),
    [
        ("none", DataError, "there is no file or folder .*none"),
        ("none*", DataError, "no file matches"),
        ("a{0..1}", DataError, "there is no file or folder .*a1"),
        ("a{0..99999999999}", GraphError, "past the limit of 1000 files"),
        ("folder", DataError, "no files of records in .*folder. It holds inner"),
        ("a0", DataError, "a0: it is empty"),
        ("pipe", DataError, "pipe: it is not a regular file"),
    ],
)
def test_paths_with_nothing_to_read(tmp_path, monkeypatch, name, error, message):
    monkeypatch.setattr("rocal.loaders.formats.records.listing.MAX_FILES", 1000)
    (tmp_path / "folder/inner").mkdir(parents=True)
    (tmp_path / "a0").touch()
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(error, match=message):
        numbers(tmp_path / name)


def test_open_shards_take_a_quarter_of_the_descriptors_at_most(tmp_path):
    for n in range(300):
        write_tfrecord(tmp_path / f"{n:03}", [{"n": n}])
    gc.collect()  # Earlier pipelines would use up the allowance.
    limits, before = resource.getrlimit(resource.RLIMIT_NOFILE), len(os.listdir("/dev/fd"))
    resource.setrlimit(resource.RLIMIT_NOFILE, (before + 200, limits[1]))
    try:
        pipe = reading(tmp_path, batch_size=50)
        assert len(rows_of(pipe)) == 300
        assert len(os.listdir("/dev/fd")) <= before + (before + 200) // 4 + 4  # The threads' own.
        pipe.close()
        assert len(os.listdir("/dev/fd")) <= before
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12\n", "Git LFS"),
        (b"\xff" * 5000, ""),
        (bytes(5000), ""),
        (b"short", ""),
        (gzip.compress(b"not records, though compressed"), ""),
    ],
    ids=["stub", "huge length", "zeros", "short", "gzip"],
)
def test_a_file_that_is_no_tfrecord(tmp_path, data, message):
    with pytest.raises(DataError, match=f"{tmp_path}/a: it is not a TFRecord.*record 0.*{message}"):
        numbers(stored(tmp_path / "a", data), on_error="skip")


@pytest.mark.parametrize(
    ("data", "record", "cause"),
    [
        (flipped(PLAIN, 2 * SIZE + 30), 2, "its data does not match its checksum"),
        (flipped(PLAIN, 3 * SIZE - 1), 2, "its data does not match its checksum"),
        (flipped(PLAIN, 2 * SIZE + 3), 2, "its length does not match its checksum"),
        (flipped(PLAIN, 9), 0, "its length does not match its checksum"),
        (PLAIN[:-5], 5, f"cut short, after {SIZE - 5} of the record's {SIZE} bytes"),
        (PLAIN[: 5 * SIZE + 7], 5, "cut short, inside its header"),
        (PLAIN[: 5 * SIZE] + header(2**50), 5, "cut short, after 12 of the record's 11258"),
        (PLAIN[: 5 * SIZE] + framed(b"\x0a\x05ab"), 5, "not a well-formed tf.train.Example"),
    ],
    ids=["data", "checksum", "length", "first", "cut", "cut header", "huge", "no example"],
)
def test_a_damaged_record_is_reported_or_skipped(tmp_path, data, record, cause):
    path = stored(tmp_path / "a", data)
    with pytest.raises(DataError, match=f"readers.tfrecord.*{path}, record {record}: .*{cause}"):
        numbers(path)
    pipe = reading(path, on_error="skip")
    assert rows_of(pipe) == [(n,) for n in range(6) if n != record]
    assert {skipped.path for skipped in pipe.skipped} == {f"{path}, record {record}"}


def test_offsets_past_4_gb_and_a_record_past_the_limit(tmp_path):
    with (path := tmp_path / "a").open("wb") as file:
        file.write(RECORDS[0] + header(5 << 30))
        file.seek((5 << 30) + 4, os.SEEK_CUR)
        file.write(RECORDS[1] + RECORDS[2])
    pipe = reading(path, on_error="skip")
    assert rows_of(pipe) == [(0,), (1,), (2,)]
    assert "past the limit of 1073741824" in pipe.skipped[0].reason
    assert pipe.stats()["host_bytes"] < 1 << 20


def test_a_scan_can_be_interrupted(tmp_path):
    with (path := tmp_path / "a").open("wb") as file:
        file.write(RECORDS[0])
        file.truncate(1 << 40)  # Searching this for the next record would take hours.
    timer = threading.Timer(0.2, signal.pthread_kill, [threading.get_ident(), signal.SIGINT])
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        timer.start()
        with pytest.raises(KeyboardInterrupt):
            numbers(path)
    finally:
        signal.signal(signal.SIGINT, previous)
    for thread in threading.enumerate():
        if thread.name == "rocal-watched":
            thread.join(30)
            assert not thread.is_alive()


def test_an_index_is_kept_until_its_file_changes(tmp_path, cache, monkeypatch):
    monkeypatch.setattr(index, "CACHED_FROM_BYTES", 0)
    path = stored(tmp_path / "a", PLAIN)
    assert numbers(path) == list(range(6))
    (entry,) = (cache / "tfrecord-index-v1").iterdir()
    written = entry.stat().st_ino
    assert numbers(path) == list(range(6))
    assert entry.stat().st_ino == written
    entry.write_bytes(entry.read_bytes()[:-3])
    assert numbers(path) == list(range(6))
    assert numbers(stored(path, PLAIN[SIZE:])) == list(range(1, 6))


@pytest.mark.parametrize("zeros", [1, 11, 12, 13, 511, 512, 524, 100_000])
def test_records_are_found_after_a_run_of_zeros(zeros):
    """The second record's length starts with a zero byte."""
    parts = [RECORDS[0], bytes(zeros), framed(bytes(256)), bytes(zeros)]
    data = b"".join(parts)
    ranges, _, _ = _native.TFRECORD.scan_fetched(len(data), lambda offset, size: (0, data))
    assert ranges[:, 1].tolist() == list(map(len, parts))


@pytest.mark.parametrize("format", ["TFRECORD", "TAR"])
def test_a_zeroed_tail_is_scanned_in_large_steps(format):
    data, views = (PLAIN if format == "TFRECORD" else tar_bytes([("a.x", b"1")])) + bytes(2**20), []

    def window(offset, size):
        views.append(offset)
        return offset, data[offset : offset + size]

    getattr(_native, format).scan_fetched(len(data), window)
    assert len(views) < len(data) // 256


def test_an_index_of_version_1():
    fixture = (FIXTURES / "record-index-v1.bin").read_bytes()
    loaded = index.RecordIndex.from_bytes(fixture)
    assert loaded.stamp == "10240-7"
    assert loaded.ranges.tolist() == [[0, 1537], [5 << 30, 515]]
    assert (loaded.keys, loaded.layouts) == (b"a\0b\0", b"jpg/cls/\0jpg/\0")
    assert loaded.to_bytes() == fixture


@pytest.mark.parametrize(
    "data",
    [
        gzip.compress(PLAIN),
        zlib.compress(PLAIN),
        zlib.compress(PLAIN, 0),
        gzip.compress(PLAIN[:100]) + gzip.compress(PLAIN[100:]) + bytes(100),
    ],
    ids=["gzip", "zlib", "stored", "joined"],
)
@pytest.mark.parametrize("chunk", [7, 1 << 20])
def test_compressed_files_are_read_to_the_end(tmp_path, monkeypatch, data, chunk):
    monkeypatch.setattr(inflate, "CHUNK_BYTES", chunk)
    monkeypatch.setattr("rocal.runtime.reading.CHUNK_BYTES", chunk)
    assert numbers(stored(tmp_path / "a", data)) == list(range(6))


def test_a_length_that_looks_like_a_zlib_header(tmp_path, cache):
    sizes = range(0x9C78 - 60, 0x9C78)
    record = next(e for n in sizes if len(e := example({"n": 1, "pad": bytes(n)})) == 0x9C78)
    assert numbers(write_tfrecord(tmp_path / "a", [record])) == [1]
    assert not any(cache.iterdir())


def test_ranks_that_start_together_inflate_once(tmp_path, cache, monkeypatch):
    path, calls, inflated = stored(tmp_path / "a", gzip.compress(PLAIN)), [], inflate._inflated

    def slowly(path, report):
        calls.append(path)
        time.sleep(0.1)
        yield from inflated(path, report)

    monkeypatch.setattr(inflate, "_inflated", slowly)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(numbers, [path] * 4)) == [list(range(6))] * 4
    assert len(calls) == 1
    assert [copy.read_bytes() for copy in copies(cache)] == [PLAIN]


def test_old_copies_are_removed(tmp_path, cache):
    for name in "ab":
        numbers(stored(tmp_path / name, gzip.compress(RECORDS[ord(name) % 6])))
    for path in [*copies(cache), stored(cache / "inflated-v1/x.draft", b"")]:
        if path.read_bytes() != RECORDS[2]:
            age = inflate.UNUSED_SECONDS + 60 if path.read_bytes() else 7200
            os.utime(path, (time.time() - age,) * 2)
    os.utime(cache / "inflated-v1/.swept", (time.time() - 7200,) * 2)
    for data in (RECORDS[3], PLAIN):
        numbers(stored(tmp_path / "c", gzip.compress(data)))
    assert {copy.read_bytes() for copy in copies(cache)} == {RECORDS[2], PLAIN}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (gzip.compress(PLAIN)[:-3], "the file is cut short"),
        (flipped(gzip.compress(PLAIN), -6), "incorrect data check"),
        (gzip.compress(PLAIN) + b"more", "incorrect header check"),
        (gzip.compress(PLAIN * 30), "inflates past the limit of 10000 bytes"),
    ],
    ids=["cut", "flipped", "trailing", "large"],
)
def test_a_bad_compressed_file_leaves_no_copy(tmp_path, cache, monkeypatch, data, message):
    monkeypatch.setattr("rocal.limits._current", Limits(inflated_bytes=10_000))
    with pytest.raises(DataError, match=f"{tmp_path}/a.*{message}"):
        numbers(stored(tmp_path / "a", data))
    assert not copies(cache)


def test_a_cache_that_is_full_or_unwritable(tmp_path, cache, monkeypatch):
    def full(*paths):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    path = stored(tmp_path / "a", gzip.compress(PLAIN))
    monkeypatch.setattr(os, "replace", full)
    with pytest.raises(DataError, match=f"{path} is compressed.*No space left.*ROCAL_CACHE_DIR"):
        numbers(path)
    assert not copies(cache)
    monkeypatch.setenv("ROCAL_CACHE_DIR", str(path / "under a file"))
    with pytest.raises(DataError, match=r"cannot be written to .*under a file.*Not a directory"):
        numbers(path)


def test_fuzzed_files_lose_only_their_damaged_records(tmp_path):
    rng, expected = np.random.default_rng(FUZZ_SEED), []
    for case in range(FUZZ_CASES):
        pieces = [mutated(record, rng) if rng.random() < 0.4 else record for record in RECORDS[1:]]
        if rng.random() < 0.3:  # Any length, with the right checksum.
            pieces[rng.integers(5)] = header(int.from_bytes(rng.bytes(8)) >> int(rng.integers(64)))
        data = RECORDS[0] + b"".join(pieces)
        stored(tmp_path / f"{case:07}", data)
        expected.append(data)
    # A record that lost bytes takes the next one's header with it. Only whole ones may come out.
    found = {}

    def reader():
        records = fn.readers.tfrecord(tmp_path, features={"n": int})
        return {"n": records["n"], "name": records.names}

    pipe = fields_of(reader, ["name", "n"], batch_size=64, on_error="skip")
    for name, n in rows_of(pipe):
        found.setdefault(int(name[:7]), []).append(n)
    reported = {int(Path(skipped.path).name[:7]) for skipped in pipe.skipped}
    for case, data in enumerate(expected):
        whole = [n for n, record in enumerate(RECORDS) if record in data]
        assert found[case][0] == 0
        assert found[case] == [n for n in whole if n in found[case]]
        if found[case] != whole:
            assert case in reported


def test_fuzzed_examples_read_as_protobuf_has_them(tmp_path):
    """Their checksums are right, so the parser gets them all."""
    rng = np.random.default_rng(FUZZ_SEED)
    features = {"i": [1, -2, 300], "f": [0.5, 1.5], "t": ["ab", "c"], "b": b"\xff\xd8\xff\xe0"}
    records = [mutated(example(features, case % 2), rng) for case in range(4 * FUZZ_CASES)]
    records.insert(0, example(features))
    path = stored(
        tmp_path / "a", b"".join(framed(r, lambda d: _native.crc32c(d, False)) for r in records)
    )
    specs = {"i": [int], "f": [float], "t": [str], "b": bytes}

    def reader():
        fields = fn.readers.tfrecord(path, features=specs)
        return {**fields, "name": fields.names}

    pipe = fields_of(reader, ["name", *specs], batch_size=256, on_error="skip")
    rows = rows_of(pipe)
    assert 0.02 < len(rows) / len(records) < 0.9
    assert all(re.search("well-formed|feature|UTF-8|NUL", s.reason) for s in pipe.skipped)

    parse, compared = example_parser(), 0
    for name, integers, floats, texts, file in rows:
        if (theirs := parse(records[int(name[2:])])) is not None:
            ours = {"i": integers, "f": floats, "t": [t.encode() for t in texts], "b": [file]}
            np.testing.assert_equal(ours, {key: theirs.get(key.encode(), []) for key in ours})
            compared += 1
    assert compared > len(rows) / 2


def example_parser():
    """Google's parser, without the wait for TensorFlow. It gives None for what it refuses."""
    pytest.importorskip("google.protobuf")
    from google.protobuf import descriptor_pb2, message, message_factory

    messages = {
        "Example": [("features", "Features", False)],
        "Features": [("entries", "Entry", True)],
        "Entry": [("name", "BYTES", False), ("feature", "Feature", False)],
        "Feature": [(f"of_{kind}", f"{kind}s", False) for kind in ("BYTES", "FLOAT", "INT64")],
    } | {f"{kind}s": [("values", kind, True)] for kind in ("BYTES", "FLOAT", "INT64")}
    file = descriptor_pb2.FileDescriptorProto(name="fuzz.proto", syntax="proto3")
    for name, fields in messages.items():
        described = file.message_type.add(name=name)
        for number, (field, kind, repeated) in enumerate(fields, 1):
            type = {"type_name": kind} if kind in messages else {"type": f"TYPE_{kind}"}
            described.field.add(name=field, number=number, label=3 if repeated else 1, **type)
    example_type = message_factory.GetMessages([file])["Example"]

    def parse(record):
        try:
            entries = example_type.FromString(record).features.entries
        except message.DecodeError:
            return None
        return {
            e.name: [value for _, held in e.feature.ListFields() for value in held.values]
            for e in entries
        }

    return parse
