"""Which files a reader finds, in what order and with what labels."""

import os

import pytest
from support import pipeline, samples
from torchvision.datasets import ImageFolder

from rocal import DataError, GraphError, fn


def create(root, *names):
    """Each file holds its own name."""
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(os.fsencode(name))
    return root


def read(*arguments, device="cpu", **keywords):
    """Each sample's name and label. The name has to agree with the file's contents."""

    def graph():
        files, labels = fn.readers.file(*arguments, **keywords)
        return files, files.names, labels

    rows = [row for batch in pipeline(graph, device=device) for row in zip(*batch, strict=True)]
    assert all(os.fsencode(name).endswith(content.tobytes()) for content, name, _ in rows)
    return [(name, int(label)) for _, name, label in rows]


def class_names(root):
    with pipeline(lambda: ()):
        return fn.readers.file(root)[0].class_names


def assert_matches_image_folder(root, device):
    oracle = ImageFolder(root)
    assert class_names(root) == oracle.classes

    def graph():
        files, labels = fn.readers.file(root)
        return files.names, labels

    names, labels = (samples(pipeline(graph, 64, device), output) for output in range(2))
    assert list(zip((str(root / name) for name in names), labels, strict=True)) == oracle.samples


def test_class_folders_match_torchvision(tmp_path, device):
    nested = ["a/z.jpg", "a/sub/1.png", "a/sub/deep/1.png", "a/sub-2/1.png", "a/sub 2/1.webp"]
    others = ["B/1.JPEG", "B/10.PNG", "B/2.Tif", "B/notes.txt", "10/1.jpg", "9/1.jpg", "é/1.bmp"]
    assert_matches_image_folder(create(tmp_path, *nested, *others), device)


@pytest.mark.parametrize("name", ["imagenet-250", "ants-bees/train"])
def test_real_class_folders_match_torchvision(data, name):
    assert_matches_image_folder(data(name), "cpu")


def test_files_of_one_name_keep_their_own_labels(tmp_path, device):
    create(tmp_path, "a/1.jpg", "b/1.jpg")
    assert read(tmp_path, device=device) == [("a/1.jpg", 0), ("b/1.jpg", 1)]


def test_a_flat_folder_is_labelled_zero(tmp_path):
    assert read(create(tmp_path, "b.png", "a.jpg", "notes/a.txt")) == [("a.jpg", 0), ("b.png", 0)]
    assert class_names(tmp_path) == []


def test_other_programs_files_are_no_samples_and_no_classes(tmp_path):
    litter = [".ipynb_checkpoints/1.jpg", "__MACOSX/a/._1.jpg", "a/._1.jpg", "a/@eaDir/1.jpg"]
    assert read(create(tmp_path, "a/1.jpg", *litter)) == [("a/1.jpg", 0)]


def test_links_are_followed_unless_they_loop(tmp_path):
    create(tmp_path, "root/a/1.jpg", "elsewhere/1.jpg")
    (tmp_path / "root/b").symlink_to(tmp_path / "elsewhere")
    labels = pipeline(lambda: fn.readers.file(tmp_path / "root")[1])
    assert samples(labels) == [0, 1]
    (tmp_path / "root/a/again").symlink_to(tmp_path / "root/a")
    with pytest.raises(DataError, match="again is a link to a folder that contains it"):
        read(tmp_path / "root")


@pytest.mark.parametrize("target", ["1.jpg", "nowhere.jpg"])
def test_a_link_that_leads_to_no_file_is_one_bad_sample(tmp_path, target):
    (create(tmp_path, "a/2.jpg") / "a/1.jpg").symlink_to(target)
    pipe = pipeline(lambda: fn.readers.file(tmp_path)[0], on_error="skip")
    assert next(iter(pipe)).valid.tolist() == [False, True]
    assert [record.path for record in pipe.skipped] == [str(tmp_path / "a/1.jpg")]


def test_a_name_need_not_be_utf8(tmp_path):
    name = os.fsdecode(b"caf\xe9.jpg")
    (create(tmp_path, name) / "list.txt").write_bytes(b"caf\xe9.jpg 3")
    assert read(tmp_path) == [(name, 0)]
    assert read(file_list=tmp_path / "list.txt") == [(name, 3)]


@pytest.mark.parametrize(
    ("filters", "expected"), [("*.npy", ["c.npy"]), (["*.png", "a*"], ["a.jpg", "b.PNG"])]
)
def test_file_filters(tmp_path, filters, expected):
    (create(tmp_path, "a.jpg", "b.PNG", "c.npy") / "list").write_text("a.jpg 0\nb.PNG 0\nc.npy 0")
    for file_list in ("", tmp_path / "list"):
        assert read(tmp_path, filters, file_list) == [(name, 0) for name in expected]


@pytest.mark.parametrize(
    ("root", "message"),
    [
        ("texts", "no images.*CLASS/NAME.*ends in .jpg"),
        ("absent", "absent: No such file"),
        ("texts/a.txt", "a.txt: Not a directory"),
    ],
)
def test_a_root_without_images(tmp_path, root, message):
    with pytest.raises(DataError, match=rf"test_readers\.py:\d+.*{message}"):
        read(create(tmp_path, "texts/a.txt") / root)


LISTED = [("z/é.jpg", 7), ("a b/photo 2", -1), ("z/é.jpg", 2**40)]
LIST = "".join(f"{name} {label}\n" for name, label in LISTED)
SPELLINGS = {
    "plain": LIST.encode(),
    "no last line end": LIST.strip().encode(),
    "CRLF": LIST.replace("\n", "\r\n").encode(),
    "CR": LIST.replace("\n", "\r").encode(),
    "blank lines and padding": LIST.replace("\n", " \t\n\n \n  ").encode(),
    "tabs": "".join(f"{name}\t{label}\n" for name, label in LISTED).encode(),
    "quotes": "".join(f'"{name}" {label}\n' for name, label in LISTED).encode(),
    "backslashes": LIST.replace("/", "\\").encode(),
    "byte order marks": b"".join(line.encode("utf-8-sig") for line in LIST.splitlines(True)),
    "UTF-16": LIST.encode("utf-16"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_list_files(tmp_path, spelling):
    (create(tmp_path, *dict(LISTED)) / "list.txt").write_bytes(SPELLINGS[spelling])
    assert read(file_list=tmp_path / "list.txt") == LISTED


def test_listed_paths_start_at_file_root_unless_absolute(tmp_path, monkeypatch):
    create(tmp_path, "other.jpg")
    create(tmp_path / "root", "odd\\name.jpg")
    (tmp_path / "list.txt").write_text(f"odd\\name.jpg 1\n{tmp_path}/other.jpg 2")
    monkeypatch.chdir(tmp_path)
    expected = [("odd\\name.jpg", 1), (f"{tmp_path}/other.jpg", 2)]
    assert read("root", file_list="list.txt") == expected


@pytest.mark.parametrize(
    "line", ["a.jpg", "a.jpg cat", "a.jpg 1.5", "a.jpg,1", "7", "a\0 1", "a.jpg " + "9" * 30]
)
def test_a_bad_line_is_reported_with_its_number(tmp_path, line):
    (tmp_path / "list.txt").write_text(f"a.jpg 0\n\n{line}\n")
    with pytest.raises(DataError, match=r"list\.txt, line 3: expected a path"):
        read(file_list=tmp_path / "list.txt")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, r"list\.txt: No such"),
        ("\n", "lists no files"),
        ("gone.jpg 0", r"gone\.jpg.*No such"),
    ],
)
def test_a_list_that_leads_nowhere(tmp_path, text, message):
    if text:
        (tmp_path / "list.txt").write_text(text)
    with pytest.raises(DataError, match=f"(?s){message}"):
        read(file_list=tmp_path / "list.txt")


@pytest.mark.parametrize(
    "arguments", [{}, {"file_root": 3}, {"file_root": ["a"]}, {"file_root": ".", "file_filters": 3}]
)
def test_wrong_arguments(arguments):
    with pytest.raises(GraphError, match=r"test_readers\.py:\d+.*file_(root|filters)"):
        read(**arguments)
