"""fn.class_ids numbers a whole data set's classes as NumPy's `unique` does."""

import unicodedata

import numpy as np
import pyarrow.parquet as pq
import pytest
from support import pipeline
from support.record_files import write_tar
from support.table_files import stored_as, values_of

from rocal import DataError, GraphError, fn, samplers

BREEDS = ["pug", "Akita", "NA", "pug", "beagle", "Akita", "pug"]


def names_and_ids(data, class_names=None, settings=None, **arguments):
    """Of the column "y". A WebDataset has it in its JSON."""
    edges = []

    def graph():
        if str(data).endswith(".tar"):
            column = fn.readers.webdataset(data, **arguments)["json"]["y"]
        else:
            column = fn.readers.table(data, **arguments)["y"]
        edges.append(fn.class_ids(column, class_names=class_names))
        return edges[0]

    pipe = pipeline(graph, num_threads=1, **(settings or {}))
    names = edges[0].class_names
    return names, values_of(pipe)[0]


@pytest.fixture(params=["csv", "jsonl", "parquet", "tar"])
def stored(request, tmp_path):
    def stored(values):
        if request.param != "tar":
            return stored_as(request.param, {"n": range(len(values)), "y": values}, tmp_path)
        rows = stored_as("jsonl", {"y": values}, tmp_path).read_bytes().splitlines()
        write_tar(tmp_path / "a.tar", [(f"{n}.json", row) for n, row in enumerate(rows)])
        return tmp_path / "a.tar"

    return stored


@pytest.mark.parametrize(
    "values", [BREEDS, [10, 9, -1, 100, 9], ["007", "7", "07"], [2.5, 0.5, 10.5]], ids=str
)
def test_ids_follow_the_sorted_names(values, stored):
    names, ids = np.unique(values, return_inverse=True)
    assert names_and_ids(stored(values)) == (list(map(str, names)), ids.tolist())


def test_the_names_are_those_before_any_rows_are_left_out(stored):
    assert names_and_ids(stored(BREEDS), subset=[0, 4]) == (sorted(set(BREEDS)), [3, 2])


def test_class_names_state_the_order_and_other_classes_are_bad(stored):
    data, names = stored(BREEDS), ["pug", "unseen", "beagle", "Akita", "NA"]
    assert names_and_ids(data, names) == (names, list(map(names.index, BREEDS)))
    with pytest.raises(DataError, match="has the class 'NA'"):
        names_and_ids(data, names[:-1])
    assert set(names_and_ids(data, names[:-1], {"on_error": "skip"})[1]) == {0, 2, 3}
    with pytest.raises(GraphError, match="'pug' twice"):
        names_and_ids(data, [*names, "pug"])


@pytest.mark.parametrize("values", [["a", None, "b"], ["a", "", "b"], [1.0, None, 2.0]], ids=str)
def test_an_empty_cell_is_no_class(values, stored):
    with pytest.raises(DataError, match=r"no value|no class|nothing|class ''"):
        names_and_ids(stored(values))
    names = ["a", "b"] if values[0] == "a" else ["1", "2"]
    assert names_and_ids(stored(values), subset=[0, 2]) == (names, [0, 1])


def test_an_accent_that_is_stored_apart_makes_no_other_class(stored):
    values = ["é", unicodedata.normalize("NFD", "é"), "f"]
    assert names_and_ids(stored(values)) == (["f", "é"], [1, 1, 0])


@pytest.mark.parametrize("odd", ["Shiba Inu", "shiba inu.", "shiba\xa0inu", "\uff53hiba inu"])
def test_names_that_look_like_one_need_class_names(odd, stored):
    data = stored(names := ["shiba inu", odd])
    with pytest.raises(DataError, match=r"look like one.*class_names"):
        names_and_ids(data)
    assert names_and_ids(data, names) == (names, [0, 1])


def test_lists_of_names_give_lists_of_ids(stored):
    if (data := stored([["b", "a"], [], ["c"]])).suffix != ".csv":
        assert names_and_ids(data) == (["a", "b", "c"], [[1, 0], [], [2]])


def test_numbers_and_words_in_one_column_are_all_names(tmp_path):
    data = stored_as("csv", {"y": ["1", "2", "other", "1"]}, tmp_path)
    assert names_and_ids(data) == (["1", "2", "other"], [0, 1, 2, 0])


def test_flags_are_named_as_python_names_them():
    assert names_and_ids({"y": [True, False]}) == (["False", "True"], [1, 0])
    assert names_and_ids({"y": [True, False]}, [True, False])[1] == [0, 1]


def test_a_validation_table_takes_the_ids_of_the_training_table(tmp_path):
    stored_as("csv", {"y": BREEDS}, tmp_path, "train")
    data = stored_as("csv", {"y": ["pug", "NA"]}, tmp_path, "val")
    assert names_and_ids(data) == (sorted(set(BREEDS)), [3, 1])
    with pytest.raises(DataError, match=r"boxer, which .*train\.csv lacks"):
        names_and_ids(stored_as("csv", {"y": ["boxer"]}, tmp_path, "val"))


def test_it_takes_them_from_every_shard_of_the_training_table(tmp_path):
    for number, names in enumerate([["b", "c"], ["a"]]):
        stored_as("parquet", {"y": names}, tmp_path, f"train-0000{number}-of-00002")
    data = stored_as("parquet", {"y": ["c"]}, tmp_path, "validation-00000-of-00001")
    assert names_and_ids(data) == (["a", "b", "c"], [2])


@pytest.mark.parametrize("in_file", [False, True])
@pytest.mark.parametrize("values", [[2, 0], [[2], [0, 2]]], ids=str)
def test_a_class_label_keeps_its_ids(values, in_file, tmp_path):
    datasets = pytest.importorskip("datasets")
    label = datasets.ClassLabel(names=(names := ["z", "unseen", "a"]))
    features = datasets.Features({"y": [label] if isinstance(values[0], list) else label})
    data = datasets.Dataset.from_dict({"y": values}, features)
    pq.write_table(data.data.table, tmp_path / "a.parquet")
    assert names_and_ids(tmp_path / "a.parquet" if in_file else data) == (names, values)


def test_a_class_label_may_repeat_a_name_and_has_minus_one_for_none():
    datasets = pytest.importorskip("datasets")
    features = datasets.Features({"y": datasets.ClassLabel(names=["a", "b", "c"])})
    table = datasets.Dataset.from_dict({"y": [0, 1, 2, -1]}, features).data.table
    about = table.schema.metadata[b"huggingface"].replace(b'"c"', b'"a"')
    table = table.replace_schema_metadata({b"huggingface": about})
    assert names_and_ids(table, subset=[0, 1, 2]) == (["a", "b", "a"], [0, 1, 2])
    with pytest.raises(DataError, match="row 3: it has no class"):
        names_and_ids(table)


def test_a_balanced_sampler_finds_the_classes():
    _, ids = names_and_ids({"y": ["a"] * 395 + ["b"] * 5}, sampler=samplers.Balanced())
    assert 0.4 < np.mean(ids) < 0.6


def test_a_training_table_that_cannot_be_read_does_not_leave_other_ids_in_silence(tmp_path):
    (tmp_path / "train.csv").write_bytes("y\nLöwchen\npug\n".encode("windows-1252"))
    with pytest.raises(DataError, match=r"val\.csv takes its class ids .*train\.csv, line 2"):
        names_and_ids(stored_as("csv", {"y": ["pug"]}, tmp_path, "val"))
