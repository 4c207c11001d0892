"""A table's numbers, text and lists are the same in every form, and as pandas reads them."""

import datetime
import decimal
import json
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.table_files import (
    BINARY_FORMS,
    TEXT_FORMS,
    read_columns,
    stored_as,
    table_pipeline,
    values_of,
)

from rocal import DataError, GraphError, RocalError, fn, samplers

COUNT = 13
COLUMNS = {
    "id": [f"{n * 9:03}" for n in range(COUNT)],
    "n": list(range(COUNT)),
    "big": [2**62 + n for n in range(COUNT)],
    "score": [n / 4 - 1 for n in range(COUNT)],
    "sharp": [n % 3 == 0 for n in range(COUNT)],
    "day": [f"2024-01-{n + 1:02}" for n in range(COUNT)],
    "text": [["NA", 'a "b", c', "two\nlines", "下載", "null", "1e5"][n % 6] for n in range(COUNT)],
}
NESTED = {
    "tags": [["a", "bc"][: n % 3] for n in range(7)],
    "boxes": [[[n, 1.5, 2, 3]] * (n % 3) for n in range(7)],
    "meta": [{"w": n, "camera": {"name": f"c{n}"}} for n in range(7)],
    "objects": [[{"id": n, "area": k / 2} for k in range(n % 3)] for n in range(7)],
}
SKIPPING = {"on_error": "skip"}


@pytest.mark.parametrize("form", TEXT_FORMS + BINARY_FORMS)
def test_every_form_gives_the_same_columns(form, tmp_path):
    found = read_columns(stored_as(form, COLUMNS, tmp_path))
    assert found == COLUMNS
    assert [type(found[name][0]) for name in ("n", "score", "id")] == [int, float, str]


@pytest.mark.parametrize("form", ["jsonl", "json", *BINARY_FORMS])
def test_lists_and_fields(form, tmp_path):
    def graph(rows):
        meta = rows["meta"]
        return rows["tags"], rows["boxes"], meta["w"], meta["camera"]["name"], rows["objects"]["id"]

    assert values_of(table_pipeline(stored_as(form, NESTED, tmp_path), graph)) == [
        NESTED["tags"],
        NESTED["boxes"],
        list(range(7)),
        [f"c{n}" for n in range(7)],
        [[n] * (n % 3) for n in range(7)],
    ]


@pytest.mark.parametrize("form", ["csv", "jsonl", "parquet", "arrow"])
def test_a_folder_is_its_files_in_order_whatever_the_order_of_their_columns(form, tmp_path):
    stored_as(form, {"a": [1, 2], "b": ["x", "y"]}, tmp_path, "part0")
    stored_as(form, {"b": ["z"], "a": [2.5]}, tmp_path, "part1")
    assert read_columns(tmp_path) == {"a": [1, 2, 2.5], "b": ["x", "y", "z"]}
    stored_as(form, {"a": [1], "c": [2]}, tmp_path, "part2")
    with pytest.raises(DataError, match=r"part2.* has the columns \['a', 'c'\]"):
        read_columns(tmp_path)


@pytest.mark.parametrize(
    ("second", "cause"), [(("parquet", "train"), "differ in format"), (("csv", "test"), "splits")]
)
def test_a_folder_of_two_tables_is_refused(second, cause, tmp_path):
    stored_as("csv", COLUMNS, tmp_path, "train")
    stored_as(second[0], COLUMNS, tmp_path, second[1])
    with pytest.raises(DataError, match=cause):
        read_columns(tmp_path)


@pytest.mark.parametrize("in_file", [False, True])
def test_rarer_arrow_types(in_file, tmp_path):
    table = pa.table(
        {
            "category": pa.array(["b", "a", "b"]).dictionary_encode(),
            "half": np.array([0.5, 1, 2], np.float16),
            "unsigned": np.array([0, 1, 2**32 - 1], np.uint32),
            "money": [decimal.Decimal(each) for each in ("1.25", "2.50", "-3.00")],
            "date": [datetime.date(2024, 1, day) for day in (1, 2, 3)],
            "pair": pa.array([[1, 2], [3, 4], [5, 6]], pa.list_(pa.int16(), 2)),
            "a.b": pa.array(["x", "", "z"], pa.large_string()),
        }
    )
    pq.write_table(table, tmp_path / "a.parquet")
    expected = table.to_pydict() | {"date": ["2024-01-01", "2024-01-02", "2024-01-03"]}
    assert read_columns(tmp_path / "a.parquet" if in_file else table) == expected


def test_text_that_repeats_is_the_same_in_batches_and_for_where():
    texts = ["b", None, "", "a", *["b", "a"] * 8]
    data = pa.Table.from_batches(pa.table({"t": texts, "n": range(20)}).to_batches(3))
    assert read_columns(data, ["t"], subset=range(2, 20)) == {"t": texts[2:]}
    assert read_columns(data, ["n"], where=lambda c: c["t"] == "") == {"n": [1, 2]}
    with pytest.raises(DataError, match=r"row 1.*no value"):
        read_columns(data)


def test_categories_as_polars_gives_them():
    names = pa.array(["a", "b"], pa.string_view())
    assert read_columns({"c": pa.DictionaryArray.from_arrays([1, 0], names)}) == {"c": ["b", "a"]}


def test_a_slice_of_a_table_starts_at_its_own_first_row():
    table = pa.table({name: NESTED[name] for name in ("tags", "boxes")} | {"t": list("abcdefg")})
    assert read_columns(table.slice(2, 4)) == table.slice(2, 4).to_pydict()


def test_a_data_frame_is_read_by_position():
    frame = pd.DataFrame({"id": list("abcd"), 5: [1, 2, 3, 4], "k": pd.Categorical(list("xyxy"))})
    frame = frame.set_index("id").iloc[[3, 0, 2]]
    assert read_columns(frame, ["id", 5, "k"]) == {
        "id": list("dac"),
        5: [4, 1, 3],
        "k": list("yxx"),
    }


def test_a_dict_may_hold_arrays_of_any_shape():
    arrays = np.arange(60, dtype=np.float32).reshape(5, 3, 4)
    assert read_columns({"a": arrays, "n": range(5)}) == {"a": arrays.tolist(), "n": [*range(5)]}


def test_a_hugging_face_dataset_keeps_its_order(tmp_path):
    dataset = stored_as("datasets", COLUMNS, tmp_path).shuffle(seed=1).select(range(3, 9))
    assert read_columns(dataset) == dataset.to_dict()
    with pytest.raises(GraphError, match="has a transform"):
        read_columns(dataset.with_transform(lambda rows: rows))


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_a_list_of_columns_is_a_vector(form, tmp_path):
    data, names = stored_as(form, COLUMNS, tmp_path), ["score", "n", "sharp"]
    [vectors] = values_of(table_pipeline(data, lambda rows: rows[names]))
    assert vectors == pd.DataFrame(COLUMNS)[names].to_numpy(float).tolist()
    with pytest.raises(GraphError, match=r"'text' holds .* not one number"):
        values_of(table_pipeline(data, lambda rows: rows[["n", "text"]]))


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_dtypes_convert_and_never_round(form, tmp_path):
    data = stored_as(form, COLUMNS, tmp_path)
    pipe = table_pipeline(
        data, lambda r: (r["n"], r["score"]), dtypes={"n": str, "score": "float32"}
    )
    texts, scores = next(iter(pipe))
    assert (texts.numpy().tolist(), scores.numpy().dtype) == (list("0123"), np.float32)
    with pytest.raises(DataError, match=r"row 1.*'score' does not fit int64"):
        read_columns(data, ["score"], dtypes={"score": int})


@pytest.mark.parametrize("form", ["csv", "jsonl", "parquet"])
def test_dtypes_read_numbers_from_text(form, tmp_path):
    data = stored_as(form, {"n": ["007", None, "-3"], "m": [1, 2, 3]}, tmp_path)
    assert read_columns(data, ["n"], dtypes={"n": int}, subset=[0, 2]) == {"n": [7, -3]}


@pytest.mark.parametrize("form", ["csv", "jsonl", *BINARY_FORMS])
def test_a_null_is_a_bad_sample_only_where_it_is_used(form, tmp_path):
    data = stored_as(form, {"n": [0, 1, 2, 3, 4, 5], "x": [0, 10, None, 30, 40, 50]}, tmp_path)
    assert read_columns(data, ["n"]) == {"n": [0, 1, 2, 3, 4, 5]}
    with pytest.raises(DataError, match=r"row 2.* no value for the column 'x'"):
        read_columns(data)
    assert read_columns(data, where=lambda c: ~np.isnan(c["x"]))["x"] == [0, 10, 30, 40, 50]
    pipe = table_pipeline(data, lambda rows: (rows["n"], rows["x"]), SKIPPING)
    numbers, values = values_of(pipe)
    assert values == [10 * n for n in numbers]
    assert [each.index for each in pipe.skipped] == [2]


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ([[1], None, [2]], "no value"),
        ([[1], [2, None], []], "has a null"),
        (["a", None, "b"], "no value"),
        ([True, None, False], "no value"),
        ([[[1, 2]], [[1, 2, 3]], [[3, 4]]], r"do not have the shape \[2\]"),
        (np.array([1, 2**63, 2], np.uint64), "does not fit int64"),
    ],
)
def test_other_values_that_make_a_row_bad(values, cause):
    with pytest.raises(DataError, match=f"row 1.*{cause}"):
        read_columns({"x": values})
    assert read_columns({"x": values}, subset=[0, 2]) == {"x": [values[0], values[2]]}


@pytest.mark.parametrize("form", ["csv", "jsonl", "parquet", "pandas"])
def test_where_sees_what_pandas_sees(form, tmp_path):
    def wanted(c):
        return (c["sharp"] | (c["id"] == "009") | (c["score"] > 1.6)) & (c["text"] != "下載")

    frame = pd.DataFrame(COLUMNS)
    found = read_columns(stored_as(form, COLUMNS, tmp_path), ["n"], where=wanted)
    assert found["n"] == frame[wanted(frame)]["n"].tolist()


def test_where_sees_lists_and_fields():
    def wanted(c):
        return (c["meta"]["w"] > 1) & np.array([len(each) > 0 for each in c["boxes"]])

    assert read_columns(NESTED | {"n": range(7)}, ["n"], where=wanted) == {"n": [2, 4, 5]}


def test_a_sampler_takes_its_weights_by_row():
    sampler = samplers.Weighted([n in (3, 8) for n in range(COUNT)], num_samples=40)
    assert set(read_columns(COLUMNS, ["n"], sampler=sampler)["n"]) == {3, 8}


def test_a_state_survives_another_form_and_not_other_values(tmp_path):
    def shuffled(data):
        return table_pipeline(
            data, lambda rows: (rows["id"], rows["n"], rows["text"]), random_shuffle=True
        )

    pipe = shuffled(stored_as("csv", COLUMNS, tmp_path))
    next(batches := iter(pipe))
    state = json.loads(json.dumps(pipe.state_dict()))
    rest = [each for batch in batches for each in batch[0].numpy().tolist()]
    (resumed := shuffled(stored_as("parquet", COLUMNS, tmp_path))).load_state_dict(state)
    assert values_of(resumed)[0] == rest
    for name in ("id", "n", "text"):
        with pytest.raises((DataError, GraphError), match="data"):
            shuffled(COLUMNS | {name: COLUMNS[name][::-1]}).load_state_dict(state)


@pytest.mark.parametrize("form", ["parquet", "arrow", "stream.arrow", "csv.gz"])
def test_a_file_that_is_cut_short_is_named(form, tmp_path):
    path = stored_as(form, COLUMNS, tmp_path)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(DataError, match=path.name):
        read_columns(path)


@pytest.mark.parametrize("form", ["parquet", "arrow"])
def test_damage_anywhere_gives_an_error_of_rocal_or_rows(form, tmp_path):
    path = stored_as(form, {name: COLUMNS[name] for name in ("n", "text")}, tmp_path)
    sound, rng, refused = path.read_bytes(), np.random.default_rng(0), 0
    for place in rng.integers(len(sound), size=60):
        path.write_bytes(sound[:place] + rng.bytes(1) + sound[place + 1 :])
        try:
            assert len(read_columns(path, ["n", "text"])["n"]) <= COUNT
        except RocalError:
            refused += 1
    assert refused


def test_parquet_text_that_is_not_utf8_names_its_file(tmp_path):
    path = tmp_path / "table.parquet"
    pq.write_table(pa.table({"text": pa.array([b"a", b"caf\xe9"]).view(pa.string())}), path)
    with pytest.raises(DataError, match=r"table\.parquet.*UTF-?8"):
        read_columns(path, ["text"])


@pytest.mark.parametrize(
    ("data", "names", "arguments", "cause"),
    [
        (COLUMNS, ["Id"], {}, "no column 'Id'. Its columns are .*'id'"),
        (NESTED, ["meta"], {}, "has the fields .*'w'"),
        (COLUMNS, None, {"dtypes": {"ID": str}}, "no column 'ID'"),
        (COLUMNS, None, {"dtypes": {"day": int}}, "'2024-01-01' in the column 'day'"),
        (COLUMNS, None, {"delimiter": ";"}, "only for CSV"),
        (COLUMNS, None, {"encoding": "klingon"}, "encoding must be"),
        ({"a": [1, 2], "b": [1]}, None, {}, "cannot make a table of this dict"),
        ({"a": [1, "b"]}, None, {}, "convert its column 'a'"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), ["a"], {}, "two columns named 'a'"),
        ({"a": "text"}, None, {}, "cannot make a table of this dict"),
        (5, None, {}, "cannot make a table of this int"),
        ({"a": []}, None, {}, "has no rows"),
    ],
)
def test_mistakes_are_named(data, names, arguments, cause):
    with pytest.raises((GraphError, DataError), match=cause):
        read_columns(data, names, **arguments)


def test_without_pyarrow_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(RocalError, match=r"rocal\[tables\]"):
        read_columns(COLUMNS)


def test_a_column_is_an_argument_of_other_ops():
    pipe = table_pipeline(COLUMNS, lambda rows: fn.one_hot(rows["n"], num_classes=COUNT))
    assert values_of(pipe) == [np.eye(COUNT).tolist()]


@pytest.mark.parametrize(
    "name",
    [
        "kaggle/aerial-cactus-train.csv",
        "imagefolder/train/metadata.jsonl",
        "lerobot/meta/episodes.jsonl",
        "lerobot/meta/tasks.jsonl",
        "lerobot/data/chunk-000/episode_000029.parquet",
        "parquet/few-shot-cat.parquet",
        "parquet/pokemon-gba.parquet",
    ],
)
def test_real_tables_give_what_pandas_gives(name, data):
    path = data(f"tables/{name}")
    if path.suffix == ".jsonl":
        frame = pd.read_json(path, lines=True)
    else:
        frame = pd.read_csv(path) if path.suffix == ".csv" else pd.read_parquet(path)
    expected = {
        column: [
            list(each["bytes"]) if isinstance(each, dict) else np.asarray(each).tolist()
            for each in frame[column]
        ]
        for column in frame
    }
    assert read_columns(path) == expected
