"""CSV and JSON Lines as people and programs save them give the clean result, or name the cause."""

import csv
import io
import json
from functools import partial

import numpy as np
import pandas as pd
import pytest
from support import pipeline
from support.table_files import read_columns, table_pipeline, values_of

from rocal import DataError, GraphError, fn, samplers
from rocal.loaders.formats.table import text

CLEAN = 'id,breed,weight,note\n007,pug,0.5,"a, b"\n010,Löwchen,1234.25,c\n100,pug,-2,\n'
EXPECTED = {
    "id": ["007", "010", "100"],
    "breed": ["pug", "Löwchen", "pug"],
    "weight": [0.5, 1234.25, -2],
    "note": ["a, b", "c", ""],
}
HEADER, *LINES = CLEAN.splitlines(keepends=True)
JSON_LINES = "".join(
    json.dumps(dict(zip(EXPECTED, row, strict=True)), ensure_ascii=False) + "\n"
    for row in zip(*EXPECTED.values(), strict=True)
)


def written_with(rows=None, **dialect):
    csv.writer(file := io.StringIO(), **dialect).writerows(rows or csv.reader([HEADER, *LINES]))
    return file.getvalue()


@pytest.fixture
def read(tmp_path):
    def read(contents, names=None, suffix="csv", **arguments):
        path = tmp_path / f"a.{suffix}"
        path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return read_columns(path, names, **arguments)

    return read


ANY_TEXT = {
    "crlf": lambda clean: clean.replace("\n", "\r\n"),
    "cr": lambda clean: clean.replace("\n", "\r"),
    "no last line end": str.rstrip,
    "byte order mark": lambda clean: clean.encode("utf-8-sig"),
    "utf-16": lambda clean: clean.encode("utf-16"),
    "blank lines": lambda clean: "\n" + clean.replace("\n", "\n\n"),
    "trailing spaces": lambda clean: clean.replace("\n", "  \n").replace('"  \n', '"\n'),
}
SEMICOLONS = written_with(delimiter=";")
SAME = {
    "semicolons": SEMICOLONS,
    "decimal commas": SEMICOLONS.replace(".", ","),
    "tabs": written_with(delimiter="\t"),
    "bars": written_with(delimiter="|"),
    "stated delimiter": f"sep=;\n{SEMICOLONS}",
    "all quoted": written_with(quoting=csv.QUOTE_ALL),
    "spaces after commas": CLEAN.replace(",", ", ").replace(",  b", ", b"),
    "title": f"Dogs of 2024,,,\n,,,\n{CLEAN}",
    "comments": f"# Made by hand\n{HEADER}# The first\n{''.join(LINES)}",
    "empty rows": f"{CLEAN},,,\n,,,\n",
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "short row": CLEAN.replace("-2,", "-2"),
    "joined files": f"{HEADER}{LINES[0]}\ufeff{HEADER}{LINES[1]}{LINES[2]}",
    "an index without a name": pd.DataFrame(EXPECTED).to_csv(),
    "exponents": CLEAN.replace("0.5", "5.0E-01").replace("1234", "+1234"),
}


@pytest.mark.parametrize("change", ANY_TEXT.values(), ids=ANY_TEXT)
@pytest.mark.parametrize(("suffix", "clean"), [("csv", CLEAN), ("jsonl", JSON_LINES)], ids="cj")
def test_ways_to_save_text(change, suffix, clean, read):
    assert read(change(clean), suffix=suffix) == EXPECTED


@pytest.mark.parametrize("contents", SAME.values(), ids=SAME)
def test_ways_to_save_a_csv(contents, read):
    assert read(contents, list(EXPECTED)) == EXPECTED


@pytest.mark.parametrize(
    ("contents", "cause", "arguments"),
    [
        (CLEAN.encode("cp1252"), "line 3: it is not UTF-8 .*encoding=", {"encoding": "cp1252"}),
        ("".join(LINES), "no column 'id'. Its columns are '0.5'", {"column_names": [*EXPECTED]}),
        (CLEAN.replace("1234.25", '"1,234.25"'), "'1,234.25' in .*decimal=", {"decimal": "."}),
        (
            SEMICOLONS.replace(".", ",").replace("1234", "1.234"),
            "'0,5' in .*decimal=",
            {"decimal": ","},
        ),
        (SAME["tabs"].replace(".", ","), "'0,5' in .*decimal=", {"decimal": ","}),
    ],
)
def test_a_doubtful_file_names_the_cause_and_an_argument_settles_it(
    contents, cause, arguments, read
):
    with pytest.raises((DataError, GraphError), match=cause):
        read(contents, list(EXPECTED))
    assert read(contents, **arguments) == EXPECTED


@pytest.mark.parametrize("cells", [["1.200", "5"], ["1,200", "5"], ["1.200", "0,5", "3", "4"]])
def test_a_mark_that_may_separate_thousands_is_never_guessed(cells, read):
    with pytest.raises(DataError, match=r"row 0: it has '1.200' in .*decimal="):
        read("x;y\n" + "".join(f"{cell};a\n" for cell in cells), subset=[0])


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        ("", "is empty"),
        (HEADER, "no rows below its header"),
        (CLEAN.encode("utf-16-le"), "NUL characters|not UTF-8"),
        (b"PK\3\4" + bytes(60), "save it as CSV"),
        (CLEAN.replace('b"', "b"), "line 2: a quote is not closed"),
        (CLEAN.replace('"', ""), "line 2 of .* has 5 cells, and the header has 4"),
        (CLEAN.replace("id,", "ID,"), "no column 'id'. Its columns are 'ID'"),
        (CLEAN.replace("note", "id"), "two columns named 'id'"),
        (CLEAN.replace("0.5", "n/a"), "row 0: it has no value for the column 'weight'"),
        *[
            (CLEAN.replace("-2", cell), f"row 2: it has '{pattern}' in the column 'weight'")
            for cell, pattern in [("#DIV/0!", ".*"), ("(2)", ".2."), ("2%", "2%"), ("2 kg", "2 kg")]
        ],
    ],
)
def test_a_faulty_csv_names_the_cause(contents, cause, read):
    with pytest.raises((DataError, GraphError), match=cause):
        read(contents, list(EXPECTED))


def test_quotes_may_be_part_of_the_text(read):
    found = read('a\tb\n"Hello" he said\t1\n"open\t2\n', quoted=False)
    assert found == {"a": ['"Hello" he said', '"open'], "b": [1, 2]}


def test_a_row_that_cannot_be_read_is_skipped_and_is_in_no_split(tmp_path):
    (path := tmp_path / "a.csv").write_text("n,fold\n0,0\n1,1\n2,x\n3,1\n4,0,0\n")
    pipe = table_pipeline(path, lambda rows: (rows["n"], rows["fold"]), {"on_error": "skip"})
    assert set(values_of(pipe)[0]) == {0, 1, 3}
    assert [each.index for each in pipe.skipped] == [2, 4]
    with pytest.raises(DataError, match="row 4"):
        read_columns(path, ["n"], where=lambda c: c["fold"] != 0)


@pytest.mark.parametrize(
    "cells", [["1", "2", "007"], ["1", str(2**63), "3"], ["1e5", "0a", "ff"], ["NA", "US", "None"]]
)
def test_ids_stay_text(cells, read):
    assert read("\n".join(["id", *cells])) == {"id": cells}


def test_a_header_may_be_very_long(read):
    names = [f"{'x' * 1000}{n}" for n in range(70)]
    assert read(written_with([names, range(70)]), names[-1:]) == {names[-1]: [69]}


@pytest.mark.parametrize("seed", range(12))
def test_any_text_that_csv_writes_comes_back_whatever_the_blocks(seed, read, monkeypatch):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(text, "_BLOCK_BYTES", int(rng.integers(20, 200)))
    letters = [*"ab é下,;|\t#'", *['"', "\n"] * (seed % 2)]
    columns = {
        "first": ["a" + "".join(rng.choice(letters, rng.integers(6))) + "z" for _ in range(30)],
        "n": rng.integers(-(2**62), 2**62, 30).tolist(),
        "x": (rng.normal(size=30) * 10.0 ** rng.integers(-9, 9, 30)).tolist(),
    }
    rows = [columns, *zip(*columns.values(), strict=True)]
    assert read(written_with(rows, delimiter=",;\t"[seed % 3])) == columns


def test_json_lines_may_gain_keys_and_floats_in_later_blocks(read, monkeypatch):
    monkeypatch.setattr(text, "_BLOCK_BYTES", 16)
    lines = '{"a": 1, "l": []}\n{"a": 2.5, "l": [1]}\n{"a": 3, "l": [0.5], "b": "x"}\n'
    assert read(lines, ["a", "l"], "jsonl") == {"a": [1, 2.5, 3], "l": [[], [1], [0.5]]}
    assert read(lines, ["b"], "jsonl", subset=[2]) == {"b": ["x"]}


def test_json_keeps_nan_and_the_digits_of_long_ids(read):
    found = read('{"x": NaN}\n{"x": -Infinity}\n{"x": 1}\n', suffix="jsonl")
    np.testing.assert_array_equal(found["x"], [np.nan, -np.inf, 1])
    found = read(f'{{"id": 5}}\n{{"id": {2**64 - 1}}}\n', suffix="jsonl")
    assert found == {"id": ["5", str(2**64 - 1)]}


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        ("\n", "is empty"),
        (JSON_LINES[:-9], "line 3: each line must be one JSON object"),
        (f"// Exported\n{JSON_LINES}", "line 1: .* unlike '// Exported'"),
        (f"{JSON_LINES}[1]\n", "line 4: .* it is no object"),
        (JSON_LINES.replace("0.5", '"n/a"'), "'weight' differ in type .such as 'n/a' and"),
        (JSON_LINES.replace('"note": "c"', '"other": 1'), "row 1: it has no value for .*'note'"),
        ("[1, 2]", "no list of objects"),
    ],
)
def test_faulty_json_names_the_cause(contents, cause, read):
    with pytest.raises(DataError, match=cause):
        read(contents, list(EXPECTED), "jsonl")


AGES = "image,breed,age,weight\na.jpg,pug,1,0.25\nb.jpg,akita,2,1.5\nc.jpg,pug,4,10.125\n"


@pytest.mark.parametrize(
    "last",
    [
        *("Total,,7,11.875", "Total,,,", ",GRAND TOTAL:,7,", "Summe,3,2.33,$12", "Total,,7"),
        *(",,7,11.875", ",,,11.88", ",3,7,3.96", ",,7,\n,,,\n"),
    ],
)
@pytest.mark.parametrize("marks", [",.", ";,"])
def test_a_row_of_totals_is_named(read, last, marks):
    with pytest.raises(DataError, match=r"a\.csv ends in a row that looks like .* totals"):
        read((AGES + last).translate(str.maketrans(",.", marks)), ["age"])


@pytest.mark.parametrize(
    "contents",
    [
        AGES + "d.jpg,pug,7,11.875",
        AGES + "d.jpg,,7,",
        AGES + ",,6,1",
        AGES + "d.jpg,total,7,",
        AGES + "Total,,7,\nd.jpg,pug,1,2",
        "field,age\ntotal,1\ndate,2\ntotal,3",
        "id,age\n1,1\n2,2\n3,3",
        "note,age\na,0\nb,1\n,1",
    ],
)
def test_a_sample_that_is_somewhat_like_totals_is_read(read, contents):
    assert read(contents, ["age"])["age"] == pd.read_csv(io.StringIO(contents))["age"].tolist()


@pytest.mark.parametrize(
    "graph",
    [
        lambda table: table(dtypes={"breed": "int64"})["breed"],
        lambda table: table(dtypes={"breed": "int64"})[["age", "breed"]],
        lambda table: table(sampler=samplers.Balanced("age"))["breed"],
    ],
)
def test_a_columns_error_names_one_node(tmp_path, graph):
    (path := tmp_path / "a.csv").write_text(AGES + "d.jpg,pug,old,1")
    with pytest.raises(DataError, match=r"^node 'readers\.table' \([^)]*\):? cannot read .*a\.csv"):
        list(pipeline(lambda: graph(partial(fn.readers.table, path)), 1))
