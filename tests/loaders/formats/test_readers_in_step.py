"""Readers in one pipeline pair their samples by name."""

import numpy as np
import pytest
from PIL import Image
from support import outputs, pipeline

from rocal import DataError, GraphError, fn

NUMBERS = range(1, 13)


def write(root, pattern, numbers=NUMBERS):
    """Each file holds its number."""
    for number in numbers:
        path = root / pattern.format(number, "ab"[number % 2])
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".npy":
            np.save(path, np.uint8([number]))
        else:
            Image.new("L", (4, 4), number).save(path)
    return root


def decoded(*arguments, **options):
    return fn.decoders.image(fn.readers.file(*arguments, **options)[0])


def pairs(graph):
    return [tuple(int(x.max()) for x in row) for row in zip(*outputs(pipeline(graph)), strict=True)]


@pytest.mark.parametrize(
    ("images", "masks"),
    [
        ("{}.png", "{}_mask.png"),
        ("img_{}.bmp", "seg-{:04}.png"),
        ("{1}/{1}_{0}_leftImg8bit.png", "{1}/{1}_{0}_gtFine_labelIds.png"),
        ("{1}/{0}.png", "{0}.png"),
        ("{}.png", "{}_depth.npy"),
    ],
)
def test_names_that_sort_differently_are_paired(tmp_path, images, masks):
    one, other = write(tmp_path / "images", images), write(tmp_path / "masks", masks)
    read = fn.readers.numpy if masks.endswith(".npy") else decoded
    found = pairs(lambda: (decoded(one, random_shuffle=True), read(other)))
    assert sorted(found) == [(number, number) for number in NUMBERS]


def test_labels_and_names_go_with_their_reordered_files(tmp_path):
    one, other = write(tmp_path / "images", "{}.png"), write(tmp_path / "masks", "{1}/{0}_m.png")

    def graph():
        images, (files, labels) = decoded(one), fn.readers.file(other)
        return images, labels, files.names

    for image, label, name in zip(*outputs(pipeline(graph)), strict=True):
        assert (label, name[2:]) == (image.max() % 2, f"{image.max()}_m.png")


@pytest.mark.parametrize("listed_first", [True, False])
def test_a_folder_takes_the_order_of_a_list(tmp_path, listed_first):
    one, other = write(tmp_path / "images", "{}.png"), write(tmp_path / "masks", "{}.png")
    (tmp_path / "list.txt").write_text("".join(f"{n}.png 0\n" for n in NUMBERS[::-1]))
    readers = [lambda: decoded(one, file_list=tmp_path / "list.txt"), lambda: decoded(other)]
    found = pairs(lambda: tuple(read() for read in readers[:: 1 if listed_first else -1]))
    assert found == [(number, number) for number in NUMBERS[::-1]]


@pytest.mark.parametrize("numbers", [[1, 3, 4, 5], [1, 3, 4]])
def test_a_missing_partner_is_named(tmp_path, numbers):
    one = write(tmp_path / "images", "photo{}.png", [1, 2, 3, 4])
    other = write(tmp_path / "masks", "{}_mask.png", numbers)
    with pytest.raises(DataError, match=r"no partner for its photo2\.png.*file_list"):
        pairs(lambda: (decoded(one), decoded(other)))


def test_unrelated_names_are_paired_in_order(tmp_path):
    one = write(tmp_path / "summer", "{:02}.png", [1, 2, 3])
    other = write(tmp_path / "winter", "{}.png", [3, 40, 50])
    assert pairs(lambda: (decoded(one), decoded(other))) == [(1, 3), (2, 40), (3, 50)]
    write(other, "{}.png", [60])
    with pytest.raises(GraphError, match="4 samples"):
        pairs(lambda: (decoded(one), decoded(other)))


def test_two_lists_are_paired_line_by_line(tmp_path):
    write(tmp_path, "{}.png")
    (tmp_path / "now.txt").write_text("1.png 0\n2.png 0\n3.png 0\n")
    (tmp_path / "next.txt").write_text("2.png 0\n3.png 0\n4.png 0\n")
    found = pairs(lambda: tuple(decoded(file_list=tmp_path / f"{n}.txt") for n in ("now", "next")))
    assert found == [(1, 2), (2, 3), (3, 4)]
