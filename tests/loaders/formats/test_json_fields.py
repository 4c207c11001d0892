"""The fields of a WebDataset's JSON members, and the arrays in its .npy members."""

import io
import json

import numpy as np
import pytest
from support import assert_same, outputs, pipeline
from support.record_files import write_tar
from support.table_files import values_of

from rocal import DataError, GraphError, fn

DOCUMENTS = [
    {
        "w": n,
        "score": [0.5, 1, 2.25][n % 3],
        "safe": n % 2 == 0,
        "id": f"{n:03}",
        "camera": {"name": "下" * n},
        "boxes": [[n, 1, 2.5, 3]] * (n % 3),
        "objects": [{"kind": f"k{k}"} for k in range(n % 3)],
        "pair": [n, -n],
    }
    for n in range(7)
]


@pytest.fixture
def shard(tmp_path):
    def shard(members, field="json"):
        encoded = [m if isinstance(m, bytes) else json.dumps(m).encode() for m in members]
        write_tar(tmp_path / "a.tar", [(f"{n}.{field}", data) for n, data in enumerate(encoded)])
        return tmp_path / "a.tar"

    return shard


def reading(path, graph, on_error="raise", **arguments):
    def whole():
        return graph(fn.readers.webdataset(path, **arguments)["json"])

    return pipeline(whole, num_threads=1, on_error=on_error)


@pytest.mark.parametrize(
    "take",
    [
        lambda each: each["w"],
        lambda each: each["score"],
        lambda each: each["safe"],
        lambda each: each["id"],
        lambda each: each["camera"]["name"],
        lambda each: each["boxes"],
        lambda each: each["pair"],
        lambda each: each["pair"][-1],
    ],
)
def test_a_subscript_gives_what_it_gives_in_python(take, shard):
    assert values_of(reading(shard(DOCUMENTS), take)) == [list(map(take, DOCUMENTS))]


def test_a_key_of_a_list_of_objects_gives_a_list_and_the_member_stays_text(shard):
    kinds, texts = values_of(reading(shard(DOCUMENTS), lambda j: (j["objects"]["kind"], j)))
    assert kinds == [[each["kind"] for each in row["objects"]] for row in DOCUMENTS]
    assert list(map(json.loads, texts)) == DOCUMENTS


def test_where_sees_the_fields(shard):
    def wanted(c):
        return (c["json"]["w"] > 1) & (c["json"]["id"] != "004")

    assert values_of(reading(shard(DOCUMENTS), lambda j: j["w"], where=wanted)) == [[2, 3, 5, 6]]


@pytest.mark.parametrize(
    ("member", "cause"),
    [
        ({}, r"has nothing at \['w'\]"),
        ({"w": None}, "has nothing"),
        ({"w": "wide"}, "has 'wide'"),
        ({"w": [1]}, r"has \[1\]"),
        (b'{"w": ', "malformed"),
        (b"\xff\xfe\xfd", "malformed"),
        (b"[" * 100_000, "malformed"),
    ],
    ids=range(7),
)
def test_a_sample_without_the_field_is_bad(member, cause, shard):
    path = shard([{"w": 0}, member, {"w": 2}, {"w": 3}])
    with pytest.raises(DataError, match=f"a.tar.*{cause}"):
        values_of(reading(path, lambda j: j["w"]))
    pipe = reading(path, lambda j: j["w"], "skip")
    assert set(values_of(pipe)[0]) == {0, 2, 3}
    assert [each.index for each in pipe.skipped] == [1]


def test_get_takes_a_default_and_a_dtype(shard):
    def graph(j):
        assert j.get("w", -1) is j.get("w", -1)
        return j.get("w", -1), j.get("w", 0.5, "float32"), j.get("w", "", str), j.get("none", 7)

    found = values_of(reading(shard([{"w": 1}, {}, {"w": None}]), graph))
    assert found == [[1, -1, -1], [1, 0.5, 0.5], ["1", "", ""], [7, 7, 7]]


def test_a_default_with_a_fraction_makes_floats(shard):
    assert values_of(reading(shard([{"w": 1}, {}]), lambda j: j.get("w", 0.5))) == [[1, 0.5]]


def test_a_missing_member_has_the_default(tmp_path):
    write_tar(path := tmp_path / "a.tar", [("0.json", b'{"w": 4}'), ("1.txt", b"a")])
    pipe = reading(path, lambda j: j.get("w", -1), missing_components_behavior="empty")
    assert values_of(pipe) == [[4, -1]]


def test_a_value_does_not_depend_on_the_others_in_its_batch(shard):
    path = shard([{"w": 2**60 + 1}, {"w": 2.0}, {"w": 2**64 - 1}])
    assert values_of(reading(path, lambda j: j.get("w", dtype=int), subset=[0, 1])) == [
        [2**60 + 1, 2]
    ]
    texts = values_of(reading(path, lambda j: j.get("w", dtype=str)))
    assert texts == [[str(2**60 + 1), "2.0", str(2**64 - 1)]]


def test_a_rare_fraction_is_neither_rounded_nor_skipped(shard):
    path = shard([{"w": 1.5 if n == 1 else n} for n in range(200)])
    with pytest.raises(DataError, match=r"has 1\.5 .*dtype="):
        values_of(reading(path, lambda j: j["w"], "skip"))
    assert values_of(reading(path, lambda j: j.get("w", dtype=float)))[0][:3] == [0, 1.5, 2]


def test_json_as_other_programs_write_it(shard):
    [found] = values_of(reading(shard([b'{"w": NaN}', b'\xef\xbb\xbf{"w": 2}']), lambda j: j["w"]))
    np.testing.assert_array_equal(found, [np.nan, 2])


def test_mistakes_are_named_at_build(shard):
    with pytest.raises(DataError, match=r"\['width'\] is in the JSON of none .*'w'"):
        len(reading(shard(DOCUMENTS), lambda j: j["width"]))
    with pytest.raises(GraphError, match="neither numbers nor text"):
        len(reading(shard(DOCUMENTS), lambda j: j["camera"]))


def npy(array, **options):
    np.save(file := io.BytesIO(), array, **options)
    return file.getvalue()


def decoding(path, on_error="raise", ops=lambda arrays: arrays, **arguments):
    def graph():
        return ops(fn.decoders.numpy(fn.readers.webdataset(path)["npy"], **arguments))

    return pipeline(graph, num_threads=1, on_error=on_error)


@pytest.mark.parametrize("dtype", ["u1", "<i8", ">f4", "f2", "?"])
@pytest.mark.parametrize("rank", range(4))
def test_npy_members_are_what_numpy_loads(dtype, rank, shard):
    rng = np.random.default_rng(rank)
    arrays = [
        np.array(rng.integers(0, 9, rng.integers(n > 0, 4, rank)), dtype, order="CF"[n % 2])
        for n in [1, 2, 0, 3, 4, 5]
    ]
    assert_same(outputs(decoding(shard(map(npy, arrays), "npy")))[0], arrays)


def test_npy_members_may_be_images(shard):
    arrays = [np.arange(n * 12, dtype=np.uint8).reshape(n, 4, 3) for n in (2, 5)]
    path = shard(map(npy, arrays), "npy")
    pipe = decoding(path, ops=lambda images: fn.flip(images, horizontal=1), output_layout="NHWC")
    assert_same(outputs(pipe)[0], [each[:, ::-1] for each in arrays])


@pytest.mark.parametrize(
    "bad",
    [npy(np.ones(3))[:-1], npy(np.ones(3, "i4")), npy(np.ones((1, 1))), npy([{}]), b"text", b""],
    ids=["cut", "dtype", "rank", "pickle", "text", "empty"],
)
def test_a_bad_npy_member_is_a_bad_sample(bad, shard):
    path = shard([npy(np.ones(2)), bad, npy(np.ones(2))], "npy")
    with pytest.raises(DataError, match=r"a\.tar"):
        outputs(decoding(path))
    pipe = decoding(path, "skip")
    assert values_of(pipe) == [[[1, 1]] * 3]
    assert [each.index for each in pipe.skipped] == [1]


def test_npy_files_that_a_table_names_or_holds(tmp_path):
    arrays = [np.arange(n, dtype=np.float32) for n in (3, 1)]
    for n, array in enumerate(arrays):
        np.save(tmp_path / f"{n}.npy", array)

    def graph():
        rows = fn.readers.table({"path": ["0.npy", "1.npy"], "own": [*map(npy, arrays)]}, tmp_path)
        return fn.decoders.numpy(rows["path"]), fn.decoders.numpy(rows["own"])

    for found in outputs(pipeline(graph)):
        assert_same(found, arrays)
