"""Layouts of folders whose labels could be wrong, and their legitimate neighbours."""

import random

import numpy as np
import pytest
from PIL import Image
from support import outputs, picture, pipeline, samples
from test_readers import create
from torchvision.datasets import ImageFolder

from rocal import DataError, GraphError, fn

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(params=["path", "URL"])
def labels_in(request, monkeypatch, tmp_path_factory):
    """Reads a folder's labels by name, from a disk or through an object store's code."""
    if request.param == "URL":
        pytest.importorskip("fsspec")
        monkeypatch.setenv("ROCAL_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
    return lambda root, **options: labelled(
        "file://" * (request.param == "URL") + str(root), **options
    )


def labelled(root, reader=fn.readers.file, **options):
    def graph():
        read = reader(root, **options)
        files = read[0] if isinstance(read, tuple) else read
        return files.names, files.labels

    return dict(zip(*outputs(pipeline(graph, 64, num_threads=1)), strict=True))


def classes(root, *names):
    return create(root, *(f"{name}/1.jpg" for name in names))


@pytest.mark.parametrize(
    ("train", "val"),
    [
        ("train", "val"),
        ("Training", "Testing"),
        ("train2017", "val2017"),
        ("images/train", "images/valid"),
        ("train/images", "validation/images"),
        ("seg_train/seg_train", "seg_test/seg_test"),
    ],
)
def test_a_split_that_lacks_a_class_has_the_labels_of_train(tmp_path, train, val):
    oracle = ImageFolder(classes(tmp_path / train, "ant", "bee", "cat")).class_to_idx
    expected = {"ant/1.jpg": oracle["ant"], "cat/1.jpg": oracle["cat"]}
    assert labelled(classes(tmp_path / val, "ant", "cat")) == expected


def test_any_subset_of_the_classes_keeps_its_labels(tmp_path):
    rng, names = random.Random(0), ["10", "9", "B", "a", "test", "train", "é"]
    oracle = ImageFolder(classes(tmp_path / "train", *names)).class_to_idx
    for case in range(20):
        chosen = rng.sample(names, rng.choice([1, 4, 5, 6]))
        found = labelled(classes(tmp_path / f"val{case}", *chosen))
        assert found == {f"{name}/1.jpg": oracle[name] for name in chosen}


def test_train_is_found_from_a_url_or_the_current_folder(tmp_path, labels_in, monkeypatch):
    create(classes(tmp_path, "train/a", "train/b", "val/b"), "train/annotations/notes.txt")
    assert labels_in(f"{tmp_path}/val/") == {"b/1.jpg": 1}
    monkeypatch.chdir(tmp_path / "val")
    assert labelled(".") == {"b/1.jpg": 1}


def test_a_class_that_train_lacks(tmp_path, labels_in):
    classes(tmp_path, "train/a", "train/c", "val/a", "val/b", "val/c", "test/a", "test/c", "test/z")
    with pytest.raises(DataError, match=r"val has b, which .*train lacks.*\['a', 'c', 'b'\]"):
        labels_in(tmp_path / "val")
    assert labels_in(tmp_path / "val", class_names=["a", "c", "b"])["c/1.jpg"] == 1
    assert labels_in(tmp_path / "test") == {"a/1.jpg": 0, "c/1.jpg": 1, "z/1.jpg": 2}


@pytest.mark.parametrize(
    "expected", [{"1.jpg": 0}, {"unknown/1.jpg": 0}, {"x/1.jpg": 0, "y/1.jpg": 1}]
)
def test_a_test_folder_that_is_unlabelled_or_has_other_classes(tmp_path, expected):
    classes(tmp_path / "train", "a", "b")
    assert labelled(create(tmp_path / "test", *expected)) == expected


def test_class_names_come_from_another_reader(tmp_path):
    classes(tmp_path, "all/a", "all/b", "all/c", "few/c")
    with pipeline(lambda: ()):
        names = fn.readers.file(tmp_path / "all")[0].class_names
        assert fn.readers.file(tmp_path / "few", class_names=names)[0].class_names == names
    assert labelled(tmp_path / "few", class_names=names) == {"c/1.jpg": 2}
    backwards = labelled(tmp_path / "all", class_names=names[::-1])
    assert list(backwards.items()) == [("a/1.jpg", 2), ("b/1.jpg", 1), ("c/1.jpg", 0)]


def test_spelling_out_the_classes_keeps_a_state(tmp_path):
    classes(tmp_path, "a", "b")
    plain, spelt = (
        pipeline(lambda options=options: fn.readers.file(tmp_path, **options)[1])
        for options in ({}, {"class_names": ["a", "b"]})
    )
    assert plain.state_dict() == spelt.state_dict()


@pytest.mark.parametrize(
    ("names", "error", "message"),
    [
        (["a"], DataError, "has samples in b, which class_names lacks"),
        (["a", "b", "a"], GraphError, "has 'a' twice"),
        ("ab", GraphError, "must be a list of folder names"),
        ({"a", "b"}, GraphError, "must be a list of folder names"),
    ],
)
def test_class_names_that_do_not_fit(tmp_path, names, error, message):
    with pytest.raises(error, match=message):
        labelled(classes(tmp_path, "a", "b"), class_names=names)
    with pytest.raises(DataError, match=r"no sample in .* is in a class folder"):
        labelled(tmp_path / "a", class_names=["a", "b"])


def test_class_names_name_the_labels_of_a_list(tmp_path):
    (path := tmp_path / "list.txt").write_text("a.jpg 1\n")
    with pipeline(lambda: ()):
        assert fn.readers.file(file_list=path, class_names=("x", "y"))[0].class_names == ["x", "y"]
    with pytest.raises(DataError, match="has the label 1, but class_names has only 1"):
        labelled(tmp_path, file_list=path, class_names=["x"])


def test_the_numpy_reader_has_the_same_rules(tmp_path):
    for folder in ("train/a", "train/b", "val/b"):
        (tmp_path / folder).mkdir(parents=True)
        np.save(tmp_path / folder / "1.npy", np.zeros(2))
    assert labelled(tmp_path / "val", fn.readers.numpy) == {"b/1.npy": 1}
    assert labelled(tmp_path / "val", fn.readers.numpy, class_names=["b"]) == {"b/1.npy": 0}
    with pytest.raises(DataError, match="look like splits"):
        labelled(tmp_path, fn.readers.numpy)
    with pytest.raises(GraphError, match="`files` have no labels"):
        labelled(tmp_path, fn.readers.numpy, files=["val/b/1.npy"], class_names=["b"])


@pytest.mark.parametrize(
    "folders",
    [
        ["train/a", "val/a"],
        ["train", "test"],
        ["train_images", "test_images", "samples"],
        ["train/a", "valid/a", "figures", "unlabelled"],
        ["train/a", "train/b"],
    ],
)
def test_splits_are_no_classes(tmp_path, folders):
    with pytest.raises(DataError, match=f"look like splits.*such as '{tmp_path}/train"):
        labelled(classes(tmp_path, *folders))


def test_real_splits_are_no_classes(data):
    with pytest.raises(DataError, match=r"test_class_folders\.py:\d+.*look like splits"):
        labelled(data("ants-bees"))


def test_splits_can_be_read_on_purpose(tmp_path, labels_in):
    classes(tmp_path, "train/a", "val/a")
    with pytest.raises(DataError, match=r"class_names=\['train', 'val'\]"):
        labels_in(tmp_path)
    expected = {"train/a/1.jpg": 0, "val/a/1.jpg": 1}
    assert labels_in(tmp_path, class_names=["train", "val"]) == expected


def test_doubtful_labels_stop_only_a_program_that_uses_them(tmp_path):
    pipe = pipeline(lambda: fn.readers.file(classes(tmp_path, "train/a", "val/a"))[0].names)
    assert samples(pipe) == ["train/a/1.jpg", "val/a/1.jpg"]
    with pytest.raises(DataError, match="look like splits"):
        samples(pipeline(lambda: fn.readers.file(tmp_path)[1], on_error="skip"))
    with pipeline(lambda: ()), pytest.raises(DataError, match="look like splits"):
        _ = fn.readers.file(tmp_path)[0].class_names


@pytest.mark.parametrize(
    "folders",
    [
        ["control", "test"],
        ["control/patient1", "test/patient1"],
        ["invalid", "valid"],
        ["car", "plane", "test", "train"],
        ["bullet_train", "steam_train"],
        ["contest", "oval", "trainer"],
        ["test"],
    ],
)
def test_classes_may_be_named_like_splits(tmp_path, folders):
    expected = ImageFolder(classes(tmp_path, *folders)).samples
    assert [(str(tmp_path / name), n) for name, n in labelled(tmp_path).items()] == expected


@pytest.mark.parametrize("held", ["notes.txt", ".gitkeep"])
def test_a_folder_without_samples_takes_no_label_unasked(tmp_path, labels_in, held):
    create(classes(tmp_path, "cat", "dog"), f"annotations/{held}")
    with pytest.raises(DataError, match=r"no samples in annotations.*=\['cat', 'dog'\]"):
        labels_in(tmp_path)
    assert labels_in(tmp_path, class_names=["cat", "dog"]) == {"cat/1.jpg": 0, "dog/1.jpg": 1}


def test_a_class_that_is_empty_only_here_keeps_its_label(tmp_path):
    create(classes(tmp_path, "train/b", "val/b"), "train/a/1.png", "val/a/.gitkeep")
    assert labelled(tmp_path / "val") == {"b/1.jpg": 1}
    assert labelled(tmp_path / "train", file_filters="*.jpg") == {"b/1.jpg": 1}


def test_loose_images_are_not_left_out_unasked(tmp_path, labels_in):
    photos = [f"photo{n}.png" for n in range(3)]
    create(tmp_path, *photos, *(f"thumbnails/{name}" for name in photos))
    for options in ({}, {"class_names": ["thumbnails"]}):
        with pytest.raises(DataError, match=r"\(thumbnails\), and 3 beside them.*photo0\.png"):
            labels_in(tmp_path, **options)
    assert list(labels_in(tmp_path, class_names=[])) == photos
    assert list(labels_in(tmp_path, file_filters="*/*.png")) == [f"thumbnails/{n}" for n in photos]


@pytest.mark.parametrize(("strays", "inside"), [(1, 1), (2, 6), (5, 15)])
def test_a_few_stray_images_are_no_samples(tmp_path, strays, inside):
    create(tmp_path, *(f"cover{n}.jpg" for n in range(strays)))
    create(tmp_path, *(f"a/{n}.jpg" for n in range(inside)))
    assert len(labelled(tmp_path)) == inside
    with pytest.raises(DataError, match="would be left out"):
        labelled(create(tmp_path, "one more.jpg"))


def test_a_picture_that_cannot_be_read_is_a_bad_sample(tmp_path):
    Image.fromarray(picture(8, 8)).save(tmp_path / "1.jpg")
    create(tmp_path, "2.HEIC", "3.jxl", "4.xmp")
    pipe = pipeline(lambda: fn.decoders.image(fn.readers.file(tmp_path)[0]), on_error="skip")
    assert sum(batch.valid.sum() for batch in pipe) == 1
    assert {each.path for each in pipe.skipped} == {f"{tmp_path}/2.HEIC", f"{tmp_path}/3.jxl"}


def test_an_original_beside_its_readable_copy_is_no_sample(tmp_path):
    create(tmp_path, "1.CR2", "1.JPG", "2.heic", "2.heic.jpg", "3.nef", "4.avif", "5.jp2", "6.tga")
    assert list(labelled(tmp_path)) == ["1.JPG", "2.heic.jpg", "3.nef", "4.avif", "5.jp2", "6.tga"]
    assert list(labelled(tmp_path, file_filters="1.*")) == ["1.CR2", "1.JPG"]
