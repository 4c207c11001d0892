"""The labels of COCO's categories, and the sides of their keypoints."""

import math

import pytest
from support import outputs, pipeline
from support.coco_files import JOINTS, DataSet, write

from rocal import DataError
from rocal.loaders.formats.coco.keypoints import mirrored_order


def saved(root, name, categories):
    """A file with one object of each category, which are given as a dict of names by id."""
    listed = [{"id": id, "name": name} for id, name in categories.items()]
    made = write(root, [(8, 9)], [{"category_id": id} for id in categories], listed)
    (root / name).parent.mkdir(parents=True, exist_ok=True)
    return DataSet(made.path.rename(root / name), root)


def labelled(dataset, **options):
    """The objects' labels, and the reader's names for them."""
    with pipeline(lambda: ()) as pipe:
        files, _, labels = dataset.reader(**options)
    pipe.set_outputs(labels)
    return outputs(pipe)[0][0].tolist(), files.class_names


@pytest.mark.parametrize(
    ("ids", "labels"),
    [([9, 0, 4], [3, 1, 2]), (["10", "9", 2], [3, 2, 1]), (["dog", 5, "cat"], [3, 1, 2])],
)
def test_labels_rank_by_id(tmp_path, ids, labels):
    dataset = saved(tmp_path, "a.json", dict(zip(ids, "abc", strict=True)))
    assert labelled(dataset) == (labels, dict(zip(labels, "abc", strict=True)))


def test_class_names_state_the_labels(tmp_path):
    dataset = saved(tmp_path, "a.json", {9: "dog", 4: None, 5: "dog"})
    assert labelled(dataset) == ([3, 1, 2], {1: "4", 2: "dog", 3: "dog"})
    assert labelled(dataset, class_names=["dog", "owl", "dog", "4"])[0] == [3, 4, 1]
    names = {0: "4", 7: "dog", 8: "dog", 9: "owl"}
    assert labelled(dataset, class_names=names) == ([8, 0, 7], names)


def test_quoted_ids_can_be_the_labels(tmp_path):
    dataset = saved(tmp_path, "a.json", {"12": "dog", "3": "cat"})
    assert labelled(dataset, avoid_class_remapping=True) == ([12, 3], {3: "cat", 12: "dog"})


TRAIN = {1: "ant", 2: "bee", 3: "cat"}


@pytest.mark.parametrize(
    ("train", "val"),
    [
        ("instances_train2017.json", "instances_val2017.json"),
        ("train/_annotations.coco.json", "valid/_annotations.coco.json"),
        ("train/annotations/a.json", "test/annotations/a.json"),
    ],
)
@pytest.mark.parametrize("categories", [{3: "cat", 1: "ant"}, {1: "cat", 2: "ant"}])
def test_a_validation_file_has_the_training_files_labels(tmp_path, train, val, categories):
    saved(tmp_path, train, TRAIN)
    assert labelled(saved(tmp_path, val, categories)) == ([3, 1], TRAIN)


def test_a_category_that_training_lacks_is_refused_if_it_shifts_the_others(tmp_path):
    saved(tmp_path, "train.json", TRAIN)
    val = saved(tmp_path, "val.json", {1: "ant", 2: "asp", 3: "bee"})
    with pytest.raises(DataError, match=r"categories asp, which .*train.json lacks.*class_names="):
        val.read("labels")
    assert len(val.read("boxes")[0]) == 3
    assert labelled(val, class_names=[*TRAIN.values(), "asp"])[0] == [1, 4, 2]


@pytest.mark.parametrize(
    ("name", "categories"),
    [
        ("val.json", {**TRAIN, 4: "doe"}),  # One more, after the others.
        ("val.json", {1: "elk", 2: "fox"}),  # Other classes altogether.
        ("keypoints_val.json", {3: "cat"}),  # Another task.
        ("cats.json", {3: "cat"}),
    ],
)
def test_other_files_beside_a_training_file_keep_their_own_labels(tmp_path, name, categories):
    saved(tmp_path, "train.json", TRAIN)
    labels, _ = labelled(saved(tmp_path, name, categories))
    assert labels == list(range(1, len(categories) + 1))


@pytest.mark.parametrize(
    ("names", "order"),
    [
        (JOINTS, [0, 2, 1, 4, 3]),
        (["RightHip", "upright", "LeftHip", "RIB"], [2, 1, 0, 3]),
        (["l_knee", "r_knee", "ear.R", "ear.L", "rear"], [1, 0, 3, 2, 4]),
        (["LShoulder", "RShoulder", "spine1", "spine2"], [1, 0, 2, 3]),
        (["left_toe1", "left_toe2", "right_toe1", "right_toe2"], [2, 3, 0, 1]),
        ([], []),
        (["1", "2", "3"], []),
        (list("klmnopqrs"), []),
        (["head", "tail"], []),
        (["left_eye", "right_eye", "left_hand"], []),
        (["left_eye", "right_eye", "RHand"], []),
        (["left_eye", "right_eye", "left_eye"], []),
        (["left_eye", "right_eye", "face-0", "face-1"], []),
    ],
)
def test_mirrored_order_comes_from_names(names, order):
    assert mirrored_order(names) == order


@pytest.mark.parametrize(
    ("joints", "order"),
    [
        (JOINTS, (0, 2, 1, 4, 3)),
        (JOINTS[::-1], ()),
        (JOINTS[:3], ()),
        ([1, 2, 3, 4, 5], ()),
        (None, ()),
    ],
)
def test_categories_must_agree_on_sides_for_a_mirror_but_not_for_reading(tmp_path, joints, order):
    categories = [{"id": 1, "keypoints": JOINTS}, {"id": 2, "keypoints": joints}, {"id": 3}]
    points = [[1, 2, 2]] * len(joints or JOINTS)
    dataset = write(tmp_path, [(8, 9)], [{"keypoints": [1, 2, 2] * len(points)}], categories)
    with pipeline(lambda: ()) as pipe:
        keypoints = dataset.reader()[0].keypoints
    pipe.set_outputs(keypoints)
    assert keypoints.node.action.annotation.mirrored_order == order
    assert outputs(pipe)[0][0].tolist() == [points + [[0, 0, 0]] * (5 - len(points))]


@pytest.mark.parametrize("names", [["a", "b"], None])
@pytest.mark.parametrize(
    ("odd", "cause"),
    [
        ([1, 2, 2] * 3, "9 numbers, and its category has 2 keypoints"),
        ([1, 2, 2, 3], "4 numbers"),
        ([1, 2, 2, math.nan, 4, 2], "a labelled one has a null or NaN"),
    ],
)
def test_odd_keypoints_spoil_only_their_images_keypoints(tmp_path, names, odd, cause):
    good = {"keypoints": [1, 2, 2, 3, 4, 1]}
    annotations = [{"image_id": 1, "keypoints": odd}, good, good]
    dataset = write(tmp_path, [(8, 9)] * 2, annotations, [{"id": 2, "keypoints": names}])
    assert len(dataset.read("boxes")) == 2
    with pytest.raises(DataError, match=f"bad keypoints for its object 0: .*{cause}"):
        dataset.read("keypoints")
    found = dataset.read("keypoints", on_error="skip")
    assert [each.tolist() for each in found] == [[[[1, 2, 2], [3, 4, 1]]] * 2] * 2
