"""List files are split natively, in blocks, and cost no Python object for each entry."""

import fnmatch
import hashlib
import os
import random
import re
import sys
import tracemalloc

import numpy as np
import pytest
from support import pipeline, samples

from rocal import DataError, fn
from rocal.loaders.formats.files import list_file, text_file
from rocal.loaders.stores import names as packed_names

SPACES = [c for c in map(chr, range(sys.maxunicode + 1)) if c.isspace()]
NAME_PARTS = [
    *("a", "b.JPG", "c.png", "7", "/", " ", "\t", '"', "\\", "odd\\name", "é", "猫", "🐈"),
    *("\ufeff", "\u200b", "\xa0", "\u3000"),
]
LABELS = ["0", "7", "-1", "+3", "007", "-0", "9" * 18, "-" + "9" * 18, "1.0", '"2"', "3.00"]
BAD_LABELS = ["", "9" * 19, "1.5", "-", "+-1", "1_0", "\u0663", "²", "x", "1\0", "\0 1", "1\ufeff"]


def by_the_rules(path, patterns):
    """The format, stated a line at a time: the entries, or else the error's message."""
    entries, utf16 = [], path.read_bytes()[:2] in (b"\xff\xfe", b"\xfe\xff")
    with open(path, encoding="utf-16" if utf16 else "utf-8", errors="surrogateescape") as text:
        for number, line in enumerate((line.removeprefix("\ufeff") for line in text), start=1):
            if not (fields := line.strip().rsplit(None, 1)):
                continue
            if not line.replace('"', "").strip():
                continue
            label = re.fullmatch(r'("?)([+-]?[0-9]{1,18})(\.0+)?\1', fields[-1])
            if len(fields) < 2 or not label or "\0" in line:
                return (
                    f"{path}, line {number}: expected a path and a whole-number label, "
                    f"not {line.strip()[:200]!r}"
                )
            name = fields[0]
            if len(name) > 2 and name[0] == name[-1] == '"':
                name = name[1:-1]
            if not os.path.lexists(os.path.join(path.parent, name)):
                name = name.replace("\\", "/")
            base = os.path.basename(name).lower()
            if not patterns or any(fnmatch.fnmatchcase(base, p.lower()) for p in patterns):
                entries.append((name, int(label[2])))
    return entries or f"{path} lists no files" + " that match file_filters" * bool(patterns)


def random_list(rng):
    parts = rng.sample(NAME_PARTS, rng.randint(1, 6))
    encoding = rng.choice(["utf-8", "utf-8", "utf-16-le", "utf-16-be"])
    if encoding == "utf-8":
        parts += rng.choice([[], ["\udce9", "\udce2\udc80"]])  # Bytes that are not UTF-8.
    spaces = [space for space in rng.choice([" \t", SPACES]) if space not in "\r\n"]

    def gap(least=0):
        return "".join(rng.choices(spaces, k=rng.randint(least, 2)))

    def line():
        name = rng.choice(["{}", "{}", '"{}"']).format(
            "".join(rng.choices(parts, k=rng.choice([1, 2, 3, 90])))
        )
        label = rng.choice(LABELS if rng.random() < 0.97 else BAD_LABELS)
        entry = f"{name}{gap(1)}{label}" if rng.random() < 0.9 else ""
        return rng.choice(["", "", "\ufeff"]) + gap() + entry + gap()

    text = "".join(line() + rng.choice(["\n", "\r\n", "\r"]) for _ in range(rng.randint(0, 12)))
    # A sample comes first, as other lines there would be titles.
    text = "\ufeff" * (encoding != "utf-8") + "first.png 0\n" + text + rng.choice(["", line()])
    return text.encode(encoding, "surrogateescape")


def entries_of(path, **reader):
    def graph():
        files, labels = fn.readers.file(file_list=path, **reader)
        return files.names, labels

    return pipeline(graph, 64, num_threads=1)


def fingerprint(entries):
    names, labels = zip(*entries, strict=True)
    stored = os.fsencode("\0".join(names) + "\0") + np.array(labels, "<i8").tobytes()
    return hashlib.blake2b(stored, digest_size=8).hexdigest()


@pytest.mark.parametrize("block", [1, 50, 2**16])
@pytest.mark.parametrize("beside", ["plain", "odd\\name", "a/odd\\name"])
def test_random_lists_follow_the_rules(tmp_path, monkeypatch, block, beside):
    monkeypatch.setattr(text_file, "_BLOCK_BYTES", block)
    monkeypatch.setattr(list_file, "_check_some_exist", lambda *_: None)
    monkeypatch.setattr(packed_names, "_SCAN_BYTES", block * 7)
    (tmp_path / beside).parent.mkdir(exist_ok=True)
    (tmp_path / beside).touch()
    path, rng, refused = tmp_path / "list.txt", random.Random(f"{block}{beside}"), 0
    for _ in range(120):
        path.write_bytes(random_list(rng))
        patterns = rng.choice([None, None, ["*.jpg", "[A7]*"]])
        expected, pipe = by_the_rules(path, patterns), entries_of(path, file_filters=patterns)
        if isinstance(expected, str):
            with pytest.raises(DataError) as caught:
                len(pipe)
            assert expected in str(caught.value)
            refused += 1
        else:
            assert list(zip(samples(pipe), samples(pipe, 1), strict=True)) == expected
            assert pipe.state_dict()["data"] == fingerprint(expected)
        pipe.close()
    assert 20 < refused < 100


def test_a_backslash_stays_where_the_file_has_one(tmp_path):
    (tmp_path / "a").mkdir()
    (tmp_path / "a/odd\\name").touch()
    (tmp_path / "list.txt").write_text("a/odd\\name 0\na\\other 1\n")
    assert samples(entries_of(tmp_path / "list.txt")) == ["a/odd\\name", "a/other"]


def test_broken_utf16_is_reported(tmp_path):
    (tmp_path / "list.txt").write_bytes("a.jpg 0\n".encode("utf-16")[:-1])
    with pytest.raises(DataError, match=r"cannot read .*list\.txt.*truncated"):
        len(entries_of(tmp_path / "list.txt"))


def test_a_long_list_takes_little_more_memory_than_its_names(tmp_path):
    count, path = 300_000, tmp_path / "list.txt"
    entries = [(f"train/n{i % 1000:08}/n{i % 1000:08}_{i}.JPEG", i % 1000) for i in range(count)]
    path.write_text("".join(f"{name} {label}\n" for name, label in entries))
    pipe = entries_of(path, random_shuffle=True)
    tracemalloc.start()
    try:
        batch, state = next(iter(pipe)), pipe.state_dict()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    # A label and an offset take 16 bytes. A str for each entry would take over 80 more.
    assert peak < 1.25 * (path.stat().st_size + 16 * count)
    assert list(zip(*batch, strict=True)) == [entries[index] for index in batch.indices]
    assert state["data"] == fingerprint(entries)

    with path.open("a") as file:
        file.write("no label\n")
    with pytest.raises(DataError, match=f"line {count + 1}: expected a path.*'no label'"):
        len(entries_of(path))
