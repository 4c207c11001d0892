"""Lists as people and spreadsheets save them. test_large_lists.py has long and random ones."""

import csv
import io
import random

import pytest
from support import outputs, pipeline
from test_readers import create

from rocal import DataError, _native, fn
from rocal.loaders.formats.files.list_rows import ListReader, read_rows
from rocal.loaders.formats.files.text_file import LONGEST_LINE

ENTRIES = [("a/é.jpg", 3), ("b c/2.jpg", 0), ("3.png", 12)]


def entries_in(folder, text, encoding="utf-8"):
    (path := folder / "list.csv").write_bytes(text.encode(encoding))

    def graph():
        files, labels = fn.readers.file(file_list=path)
        return files.names, labels

    return list(zip(*outputs(pipeline(graph, 64, num_threads=1)), strict=True))


def written(form):
    return "".join(form.format(*entry) + "\n" for entry in ENTRIES)


@pytest.mark.parametrize(
    "text",
    [
        *(written(form) for form in ("{},{}", "{};{}", "{}, {}", "{} ; {}", "{},{},,", "{}\t{}\t")),
        *(written(form) for form in ("{} {}.0", "{},{}.00", "{};{},0", "{}\t{},0", '{} "{}"')),
        written("{} {:.18e}"),
        written('"{}","{}"'),
        written('"{}"; "{}.0"'),
        "path,label\n" + written("{},{}"),
        "image label\n" + written("{} {}"),
        "sep=;\nPhotos of 2024;\n;\nExported from labels.xlsx\n\nfile;class\n" + written("{};{}"),
        "Training set 2024\n" + written("{},{}"),
        "Training set 2024\n" + written("{} {}"),
        "# version 2\n#\n" + written("{} {}\n# a note on 1.jpg\n#fold 3") + "# end",
        written('{},{}\n,\n\n"",""'),
        written("\ufeffpath,label\n{},{}"),
    ],
)
def test_ways_to_save_a_list(tmp_path, text):
    assert entries_in(tmp_path, text) == ENTRIES


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_what_excel_writes(tmp_path, encoding):
    text = ("path\tlabel\n" + written("{}\t{}")).replace("\n", "\r\n")
    assert entries_in(tmp_path, text, encoding) == ENTRIES


def test_a_real_kaggle_table(data):
    path = next(data("tables/kaggle").glob("*.csv"))
    with path.open() as file:
        expected = [(row["id"], int(row["has_cactus"])) for row in csv.DictReader(file)]
    assert [(row.path, row.label) for row in read_rows(str(path), "")] == expected


def test_whatever_the_csv_module_writes_is_read_back(tmp_path):
    rng = random.Random(0)
    for _ in range(60):
        names = ["".join(rng.choices('ab1 ,;"é#/', k=4)) for _ in range(5)]
        entries = [(f"x{name}.jpg", rng.randrange(-1, 2000)) for name in names]
        quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC])
        writer = csv.writer(text := io.StringIO(), delimiter=rng.choice(",;"), quoting=quoting)
        writer.writerows([("path", "label")] * rng.randint(0, 1) + entries)
        assert entries_in(tmp_path, text.getvalue()) == entries


@pytest.mark.parametrize("separator", " ,;")
def test_native_code_agrees_with_python_on_each_line_that_it_takes(separator):
    rng, reader, taken = random.Random(separator), ListReader("list", "/nowhere"), 0
    reader.separator = separator
    for _ in range(5000):
        path, label = rng.choices('aa. ,;"#\t', k=rng.randint(0, 4)), rng.choices('110."- ,', k=3)
        line = "".join([*path, separator, *label[: rng.randint(1, 3)]])
        names, labels, _, plain = _native.split_list_lines(line, separator)
        if plain:
            rows = [(row.path, row.label) for row in reader.rows_in(line)]
            assert list(zip(names.split("\0")[:-1], labels, strict=True)) == rows, line
            taken += 1
    assert taken > 200


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("a.jpg\nb.jpg 1", 1, "no label"),
        ("path,label\na.jpg,\nb.jpg,1", 2, "no label"),
        ("a.bin one\nb.bin 1", 1, "such as 3, unlike 'one'"),
        ("here,one\nb.jpg,1", 1, "such as 3, unlike 'one'"),
        ("path,label\na.jpg,cat\nb.jpg,dog", 2, "such as 3, unlike 'cat'"),
        ("a.jpg,1\nb.jpg,1.000", 2, "such as 3, unlike '1.000'"),
        ("a.jpg,1\nphoto 2,", 2, "expected"),
        (",path,label\n0,a.jpg,1", 2, "3 columns"),
        ("label,path\n1,a.jpg", 2, "Put the path first"),
        ("here 1 2", 1, "more than a label after here"),
        ("a.jpg\t1\nhere\t1 500", 2, "more than a label after here"),
        ("a.jpg 1\nb.jpg 1.5e+00", 2, "such as 3"),
        ("a.jpg,1\nb.jpg,about 2", 2, "such as 3, unlike 'about 2'"),
        ("id,breed\n000bec,dingo", 2, "such as 3, unlike 'dingo'"),
        ("path,label", 1, "has no samples"),
        ("a.jpg,1\nb.jpg;2", 2, "another separator"),
        ("a.jpg,1\nChecked by Ann", 2, "expected"),
        ("a\0.\0j\0p\0g\0 \x001\0", 1, "save the list as UTF-8"),
    ],
)
def test_a_line_that_could_be_a_sample_is_never_dropped(tmp_path, text, line, cause):
    with pytest.raises(DataError, match=rf"list\.csv, line {line}: .*{cause}"):
        entries_in(create(tmp_path, "here"), text)


def test_odd_names_are_neither_titles_nor_comments(tmp_path):
    create(tmp_path, "my photo", "# 1", "old.jpg")
    text = "missing 4\nmy photo 5\n# 1 6\n#gone.jpg 7\n#old.jpg 8\nb.jpg 9"
    expected = [("missing", 4), ("my photo", 5), ("# 1", 6), ("#gone.jpg", 7), ("b.jpg", 9)]
    assert entries_in(tmp_path, text) == expected


def test_an_accent_that_is_written_apart_finds_its_file(tmp_path):
    create(tmp_path, "\xe9.jpg", "a\u0301.jpg")
    assert entries_in(tmp_path, "e\u0301.jpg 0\na\u0301.jpg 1") == [
        ("\xe9.jpg", 0),
        ("a\u0301.jpg", 1),
    ]


def test_a_list_in_a_windows_code_page_says_so(tmp_path):
    with pytest.raises(DataError, match=r"not UTF-8 text.*a/\\xe9\.jpg"):
        entries_in(create(tmp_path, "a/é.jpg"), written("{},{}"), "cp1252")


@pytest.mark.parametrize(
    "text",
    [
        'a b.mp4 1\nc.mp4 2 0.5\n"d 1" 3 1 2.5',
        "video,label,start,end\na b.mp4,1,,\nc.mp4,2.0,.5,\nd 1,3,1,2.5",
        "a b.mp4;1\nc.mp4;2;0,5\nd 1;3;1;2,5",
    ],
)
def test_rows_with_a_start_and_an_end(tmp_path, text):
    (tmp_path / "list").write_text(text)
    rows = [row[1:] for row in read_rows(str(tmp_path / "list"), str(tmp_path), max_numbers=2)]
    assert rows == [("a b.mp4", 1, ()), ("c.mp4", 2, (0.5,)), ("d 1", 3, (1, 2.5))]


def test_a_start_that_is_no_number_is_named(tmp_path):
    (tmp_path / "list").write_text("a.mp4,1,0,2\nb.mp4,0,0:30,45")
    with pytest.raises(DataError, match=r"line 2: .* start and the end must be numbers.*'0:30'"):
        list(read_rows(str(tmp_path / "list"), str(tmp_path), max_numbers=2))


@pytest.mark.parametrize("before", ["", "a.jpg 1\n" * 9000], ids=["first", "later"])
def test_a_line_has_a_limit(tmp_path, before):
    line = "b" * (LONGEST_LINE - 2) + " 2"
    (path := tmp_path / "list.txt").write_text(f"{before}{line}\nc.jpg 3\n")
    assert [row.label for row in read_rows(str(path), "")][-2:] == [2, 3]
    path.write_text(f"{before}b{line}\nc.jpg 3\n")
    with pytest.raises(DataError, match=f"list.txt has a line .*limit of {LONGEST_LINE}.*'bbb"):
        list(read_rows(str(path), ""))


def test_an_endless_line_is_refused_at_once():
    with pytest.raises(DataError, match="/dev/zero has a line that is past the limit"):
        len(pipeline(lambda: fn.readers.file(file_list="/dev/zero")[1]))


def test_lines_are_counted_past_blocks_of_comments(tmp_path):
    (path := tmp_path / "list.txt").write_text("#\n\n" * 30_000 + "title\n\na.jpg 1\nb.jpg\n")
    rows = read_rows(str(path), "")
    assert next(rows)[:3] == (60_003, "a.jpg", 1)
    with pytest.raises(DataError, match="line 60004:"):
        next(rows)
