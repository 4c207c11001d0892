import gzip
import io
import os
import pickle
import tarfile

import numpy as np
import pytest
from support import assert_same, pipeline, samples
from support.record_files import encoded, fields_of, mutated, pixels, rows_of, tar_bytes, write_tar

from rocal import DataError, GraphError, fn, types

FUZZ_CASES = int(os.environ.get("ROCAL_FUZZ_FILES", 400))
FUZZ_SEED = int(os.environ.get("ROCAL_FUZZ_SEED", 0))
FORMATS = {"ustar": tarfile.USTAR_FORMAT, "gnu": tarfile.GNU_FORMAT, "pax": tarfile.PAX_FORMAT}


def reading(path, keys, reader=None, **options):
    return fields_of(lambda: fn.readers.webdataset(path, **(reader or {})), keys, **options)


def read(path, keys, **reader):
    return rows_of(reading(path, keys, reader))


def labelled(count):
    """Each member takes two blocks of 512 bytes."""
    return [(f"{n}.{field}", b"%d" % n) for n in range(count) for field in ("bin", "cls")]


def special(name, type, **facts):
    info = tarfile.TarInfo(name)
    info.type = type
    for fact, value in facts.items():
        setattr(info, fact, value)
    return info


@pytest.mark.parametrize("format", FORMATS)
def test_each_tar_format_matches_the_webdataset_package(tmp_path, format):
    keys = ["a", "v1.0/a", "./b", "é/ü", "d" * 120 + "/" + "e" * 80]
    keys += ["long" * 200] * (format != "ustar")
    members = [special("v1.0", tarfile.DIRTYPE), ("README", b"?"), ("__meta__/a.txt", b"?")]
    for n, key in enumerate(keys):
        members += [(f"{key}.seg.png", b"s" * 511 * n), (f"{key}.CLS", b"%d\n" % (n - 1))]
        members += [(f"{key}.txt", "é".encode() * n)]
    path = write_tar(tmp_path / "a.tar", members, FORMATS[format])
    rows = read(path, ["__key__", "seg.png", "cls", "txt"])
    assert rows == [(key, b"s" * 511 * n, n - 1, "é" * n) for n, key in enumerate(keys)]

    wds = pytest.importorskip("webdataset")
    with path.open("rb") as stream:
        files = wds.tariterators.tar_file_expander([{"url": "", "stream": stream}])
        theirs = list(wds.tariterators.group_by_keys(files))
    assert rows == [(s["__key__"], s["seg.png"], int(s["cls"]), s["txt"].decode()) for s in theirs]


def test_shards_from_the_webdataset_writer(tmp_path):
    wds = pytest.importorskip("webdataset")
    with wds.ShardWriter(str(tmp_path / "shard-%03d.tar"), maxcount=2, verbose=0) as writer:
        for n in range(5):
            writer.write({"__key__": f"k{n}", "jpg": encoded(n), "cls": n, "json": {"n": n}})
    (tmp_path / "shard-000.idx").write_text("other")
    expected = [(encoded(n), n, f'{{"n": {n}}}') for n in range(5)]
    for path in (tmp_path, tmp_path / "shard-{000..002}.tar", tmp_path / "*.tar"):
        assert read(path, ["jpg", "cls", "json"]) == expected


def test_images_decode_as_pillow_has_them(tmp_path, backend):
    files = [encoded(0), encoded(1, "PNG"), encoded(2)]
    members = zip(["a.JPG", "b.png", "c.jpg"], files, strict=True)
    path = write_tar(tmp_path / "a.tar", members)
    pipe = pipeline(lambda: fn.decoders.image(fn.readers.webdataset(path)["jpg;png"]), **backend)
    assert_same(samples(pipe), [pixels(file) for file in files])
    if backend["device"] == "gpu":
        assert pipe.stats()["decoded_on_gpu"] >= 2


def test_compressed_joined_and_littered_archives(tmp_path, monkeypatch):
    monkeypatch.setenv("ROCAL_CACHE_DIR", str(tmp_path / "cache"))
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w", pax_headers={"comment": "global"}) as archive:
        archive.addfile(special("latest", tarfile.SYMTYPE, linkname="x" * 300))
    members = labelled(3)
    members.insert(1, ("._0.cls", b"from macOS"))
    joined = stream.getvalue() + tar_bytes(members[:5]) + tar_bytes(members[5:])
    (tmp_path / "a.tar.gz").write_bytes(gzip.compress(joined))
    assert read(tmp_path, ["bin", "cls"]) == [(b"0", 0), (b"1", 1), (b"2", 2)]


@pytest.mark.parametrize("format", ["gnu", "pax"])
def test_a_member_past_8_gb(tmp_path, format):
    with (path := tmp_path / "a.tar").open("wb") as file:
        file.write(special("big.bin", tarfile.REGTYPE, size=9 << 30).tobuf(FORMATS[format]))
        file.seek(9 << 30, os.SEEK_CUR)
        file.write(tar_bytes(labelled(2)))
    pipe = reading(path, ["cls"], on_error="skip")
    assert rows_of(pipe) == [(0,), (1,)]
    assert pipe.skipped[0].path.endswith("sample 0 (big)")
    assert "limit" in pipe.skipped[0].reason


def test_fields_give_types(tmp_path):
    path = write_tar(tmp_path / "a.tar", [("a.cls", b"n01"), ("a.id", b" 7"), ("a.txt", b"\xff")])
    fields = {"cls": str, "id": int, "txt": bytes}
    assert read(path, fields, fields=fields) == [("n01", 7, b"\xff")]
    with pytest.raises(DataError, match=r"sample 0 \(a\): 'cls' holds bytes, not whole numbers"):
        read(path, ["cls"])
    with pytest.raises(DataError, match=r"'jpg' is in none.*\(a\) has 'cls', 'id', 'txt'"):
        read(path, ["jpg"])


def test_missing_components(tmp_path):
    members = [(f"{n}.{field}", b"%d" % n) for n in range(3) for field in ("bin", "cls", "txt")]
    path = write_tar(tmp_path / "a.tar", [*members[:3], ("1.other", b""), *members[6:]])
    keys, whole = ["__key__", "bin", "cls", "txt"], [("0", b"0", 0, "0"), ("2", b"2", 2, "2")]
    with pytest.raises(DataError, match=r"a.tar, sample 1 \(1\): it has no field 'bin'.*'other'"):
        read(path, keys)
    empty = read(path, keys, missing_components_behavior=types.MISSING_COMPONENT_EMPTY)
    assert empty == [whole[0], ("1", b"", -1, ""), whole[1]]
    skip = {"missing_components_behavior": types.MISSING_COMPONENT_SKIP}
    with pytest.warns(UserWarning, match="1 of 3 samples are left out"):
        assert read(path, keys, fields=keys, **skip) == whole
    with pytest.raises(DataError, match=r"no sample has all of 'jpg'. The fields are 'bin', 'cls'"):
        read(path, ["jpg"], fields=["jpg"], **skip)


def test_rocals_form(tmp_path):
    members = [
        (f"dir/{n}.{field}", data)
        for n in range(4)
        for field, data in (("JPEG", encoded(n)), ("cls", b"%d" % (10 * n)), ("json", b"{}"))
    ]
    write_tar(tmp_path / "a.tar", members)

    def graph():
        ext = [{"JPEG", "json", "cls"}]
        files = fn.readers.webdataset(tmp_path, "", ext, types.MISSING_COMPONENT_ERROR)
        return fn.decoders.image(files, file_root=tmp_path, index_path=""), files.labels

    pipe = pickle.loads(pickle.dumps(pipeline(graph)))
    assert_same(samples(pipe), [pixels(encoded(n)) for n in range(4)])
    pipe.rocal_reset_loaders()
    pipe.rocal_run()
    assert pipe.get_image_labels().tolist() == [0, 10, 20, 30]
    assert pipe.get_image_name(0) == b"0123"
    assert pipe.compat.value(pipe.compat.published["ascii.cls"])[2].tobytes() == b"20"
    assert pipe.compat.value(pipe.compat.published["ascii.json"])[0].tobytes() == b"{}"


def test_shuffled_shards_share_out_the_samples(tmp_path):
    path = write_tar(tmp_path / "a.tar", labelled(41))
    ranks = [read(path, ["cls"], random_shuffle=True, shard_id=r, num_shards=3) for r in range(3)]
    assert sorted(n for rank in ranks for (n,) in rank) == list(range(41))
    assert ranks[0] != sorted(ranks[0])


WHOLE = tar_bytes(labelled(4), tarfile.USTAR_FORMAT)


@pytest.mark.parametrize(
    ("data", "kept", "cause"),
    [
        (WHOLE[:2048] + b"?" + WHOLE[2049:], [0, 2, 3], "header does not match its checksum"),
        (WHOLE[:2048] + bytes(512) + WHOLE[2560:], [0, 2, 3], "does not match its checksum"),
        (WHOLE[: 7 * 1024 + 512], [0, 1, 2], "cut short, after 0 of a member's 1 bytes"),
        (WHOLE[: 6 * 1024 + 100], [0, 1, 2], "cut short, inside a header"),
        (WHOLE[: 6 * 1024], [0, 1, 2], "lacks the end of an archive"),
        (tar_bytes([*labelled(2), ("1.CLS", b"5")]), [0], "two of its members have one name"),
        (tar_bytes([*labelled(2), special("2.bin", tarfile.LNKTYPE)]), [0, 1], "is a link"),
        (tar_bytes([*labelled(2), special("2.bin", b"S")]), [0, 1], "is sparse"),
    ],
    ids=["header", "zeroed", "cut", "cut header", "no end", "twice", "link", "sparse"],
)
def test_damage_is_reported_or_skipped(tmp_path, data, kept, cause):
    (path := tmp_path / "a.tar").write_bytes(data)
    with pytest.raises(DataError, match=rf"{path}, sample \d.*{cause}"):
        read(path, ["bin", "cls"])
    assert rows_of(reading(path, ["bin", "cls"], on_error="skip")) == [(b"%d" % n, n) for n in kept]


@pytest.mark.filterwarnings("ignore:.*samples are left out")
def test_skipping_missing_components_does_not_hide_damage(tmp_path):
    (path := tmp_path / "a.tar").write_bytes(WHOLE[: 6 * 1024 + 512])
    with pytest.raises(DataError, match="cut short"):
        read(path, ["cls"], fields=["cls"], missing_components_behavior="skip")


@pytest.mark.parametrize("data", [b"version https://git-lfs.github.com/spec/v1\n", b"?" * 5000])
def test_a_file_that_is_no_tar(tmp_path, data):
    (tmp_path / "a.tar").write_bytes(data)
    with pytest.raises(DataError, match=r"a\.tar: it is not a tar file"):
        read(tmp_path, ["cls"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"ext": [{"cls"}]}, "must have an image's extension"),
        ({"ext": [3]}, "must hold extensions"),
        ({"ext": "jpg", "fields": ["jpg"]}, "not both"),
        ({"fields": {"a": [int]}}, "must be bytes, str or int"),
        ({"missing_components_behavior": "skip"}, "needs fields or ext"),
        ({"missing_components_behavior": "drop"}, "must be one of"),
    ],
)
def test_wrong_arguments(tmp_path, arguments, message):
    with pytest.raises(GraphError, match=message):
        read(tmp_path, ["jpg"], **arguments)


def fuzzed_archive(rng):
    """Headers keep their length and get the right checksum, so that the parser gets them."""
    names = ["first", "b", "é" * 60, "d" * 90 + "/" + "e" * 60]
    format = rng.choice([tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
    data = bytearray(tar_bytes([(f"{name}.bin", name.encode()) for name in names], format))
    blocks = [at for at in range(1024, len(data), 512) if any(data[at : at + 512])]
    for at in rng.choice(blocks, 2):
        is_header = data[at + 257 : at + 262] == b"ustar"
        start, size = [(0, 12), (0, 160), (124, 12), (156, 1), (257, 100)][rng.integers(5)]
        piece = slice(at + start * is_header, at + start * is_header + size)
        data[piece] = mutated(data[piece], rng).ljust(size, b"\0")[:size]
        if is_header:
            if rng.random() < 0.2:
                data[at + 156] = rng.choice(list(b"xgLKS0125"))
            if rng.random() < 0.1:
                data[at + 124 : at + 136] = b"\x80" + rng.bytes(rng.integers(12)).rjust(11, b"\0")
            data[at + 148 : at + 156] = b" " * 8
            data[at + 148 : at + 155] = b"%06o\0" % sum(data[at : at + 512])
    return bytes(data[: rng.integers(1024, len(data))] if rng.random() < 0.2 else data)


def test_fuzzed_archives_give_only_their_own_bytes(tmp_path):
    rng = np.random.default_rng(FUZZ_SEED)
    archives = [fuzzed_archive(rng) for _ in range(FUZZ_CASES)]
    for case, data in enumerate(archives):
        (tmp_path / f"{case:07}.tar").write_bytes(data)
    pipe = reading(tmp_path, ["__key__", "bin"], batch_size=64, on_error="skip")
    rows = rows_of(pipe)
    starts = [at for at, row in enumerate(rows) if row == ("first", b"first")]
    assert len(starts) == FUZZ_CASES
    assert pipe.skipped
    agreed = 0
    for data, start, end in zip(archives, starts, [*starts[1:], None], strict=True):
        assert all(contents in data for _, contents in rows[start:end])
        agreed += rows[start:end] == as_tarfile_reads(data)
    assert agreed > FUZZ_CASES / 3  # It stops at damage, and forgives some that is refused here.


def as_tarfile_reads(data):
    try:
        with tarfile.open(fileobj=io.BytesIO(data)) as archive:
            files = [m for m in archive if m.isfile() and m.name.endswith(".bin")]
            return [(m.name[:-4], archive.extractfile(m).read(len(data))) for m in files]
    except (tarfile.TarError, ValueError, OverflowError, MemoryError, IndexError):
        return None
