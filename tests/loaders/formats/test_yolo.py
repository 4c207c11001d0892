"""fn.readers.yolo, against a plain parse of the same files."""

import shutil
import unicodedata

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_mask
from support import assert_same, outputs, picture, pipeline, remote_data

from rocal import DataError, fn

cache, web = remote_data.cache, remote_data.web

yaml = pytest.importorskip("yaml")

YAML = "train: images/train\nnames: [cat, no, '007']\n"
LABELS = "1 0.5 0.5 0.25 0.5\n2 0.125 0.75 0.25 0.25\n"
BOXES = [[15, 5, 25, 15], [0, 12.5, 10, 17.5]]  # Those, in an image of 40x20.


def write_set(root, labels=(LABELS,), description=YAML, folder="{}/train"):
    """A label file of None is left out. Images are 40x20, 41x20 and so on."""
    images, texts = (root / folder.format(kind) for kind in ("images", "labels"))
    for each in (images, texts):
        each.mkdir(parents=True, exist_ok=True)
    files = {root / "data.yaml": description}
    for number, text in enumerate(labels):
        Image.fromarray(picture(20, 40 + number)).save(images / f"{number:02}.jpg")
        files[texts / f"{number:02}.txt"] = text
    for path, text in files.items():
        if text is not None:
            path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return root


def random_labels(kind, count=6):
    rng = np.random.default_rng(0)

    def numbers():
        if kind == "polygons":
            return rng.random(2 * rng.integers(3, 7))
        points = np.c_[rng.random((3, 2)), rng.integers(1, 3, 3)] if kind == "keypoints" else []
        return [*rng.random(4), *np.ravel(points)]

    return [
        "".join(f"{rng.integers(3)} {' '.join(map(str, numbers()))}\n" for _ in range(image % 4))
        for image in range(count)
    ]


def reading(data, edges=("boxes", "labels"), pipe=None, **reader):
    def graph():
        files, _, _ = fn.readers.yolo(data, **reader)
        return tuple(getattr(files, edge) for edge in edges)

    return pipeline(graph, **{"batch_size": 1, **(pipe or {})})


def parsed(root, split, kind):
    """Each edge's samples, by its name."""
    found = {edge: [] for edge in ("boxes", "labels", "keypoints", "polygons", "masks")}
    for path in sorted((root / "images" / split).iterdir()):
        size = np.array(Image.open(path).size)
        own = {edge: [] for edge in found}
        lines = (root / "labels" / split / f"{path.stem}.txt").read_text().splitlines()
        for place, (label, *numbers) in enumerate(np.array(x.split(), float) for x in lines):
            if kind == "polygons":
                points = np.reshape(numbers, (-1, 2)) * size
                own["polygons"] += [[place, 0, *point] for point in points]
                outline = coco_mask.frPyObjects([points.ravel().tolist()], *size[::-1])
                own["masks"].append(coco_mask.decode(outline)[..., 0])
            else:
                centre, sides = np.reshape(numbers[:4], (2, 2)) * size
                points = np.array([centre - sides / 2, centre + sides / 2])
                own["keypoints"].append(np.reshape(numbers[4:], (-1, 3)) * [*size, 1])
            own["boxes"].append(np.clip([points.min(0), points.max(0)], 0, size).ravel())
            own["labels"].append(label)
        for edge, items in own.items():
            found[edge].append(np.array(items))
    return found


def check(root, split, kind, **pipe):
    edges = ["boxes", "labels", *{"polygons": [kind, "masks"], "keypoints": [kind]}.get(kind, [])]
    expected, reader = parsed(root, split, kind), reading(root, edges, pipe, split=split)
    list(reader)  # The first epoch must not scale the stored coordinates.
    for edge, actual in zip(edges, outputs(reader), strict=True):
        assert list(map(len, actual)) == list(map(len, expected[edge]))
        filled = ([each for each in own if len(each)] for own in (actual, expected[edge]))
        assert_same(*filled, tolerance=1e-4)  # float32 pixels.


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # From pycocotools.
@pytest.mark.parametrize("kind", ["boxes", "polygons", "keypoints"])
def test_generated_sets(tmp_path, kind):
    shape = "kpt_shape: [3, 3]" if kind == "keypoints" else ""
    check(write_set(tmp_path, random_labels(kind), YAML + shape), "train", kind, batch_size=3)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("split", ["train", "val"])
@pytest.mark.parametrize(
    ("name", "kind"), [("coco8", "boxes"), ("coco8-seg", "polygons"), ("coco8-pose", "keypoints")]
)
def test_real_sets(data, name, kind, split):
    check(root := data(f"detection/{name}"), split, kind)
    assert class_names(root) == yaml.safe_load((root / "data.yaml").read_bytes())["names"]


def class_names(data, **reader):
    with pipeline(lambda: fn.random.coin_flip()):
        return fn.readers.yolo(data, **reader)[0].class_names


def test_a_real_roboflow_description(tmp_path, data):
    description = data("detection/roboflow/data.yaml").read_bytes()
    write_set(tmp_path, ["0 0.5 0.5 0.25 0.5"], description, "valid/{}")
    assert_same(outputs(reading(tmp_path, split="val"))[0], [BOXES[:1]])
    assert class_names(tmp_path, split="val") == {0: "PEN"}


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize(
    ("paths", "folder"),
    [
        ("val: ../valid/images", "valid/{}"),
        ("path: ../datasets/pets\nvalid: images/val", "{}/val"),
        ("path: D:\\pets\nval: images\\val", "{}/val"),
        ("path: inner\nval: [./images]", "inner/{}"),
        ("val: list.txt", "{}/val"),
        ("val: together", "together"),
    ],
)
def test_layouts(tmp_path, monkeypatch, paths, folder, packed):
    monkeypatch.chdir(tmp_path)
    root = write_set(tmp_path / "set", description=f"{paths}\nnc: 3", folder=folder)
    (root / "list.txt").write_text("# One image.\r\n.\\images\\val\\00.jpg\r\n\r\n")
    if packed:
        shutil.make_archive(root, "zip", tmp_path, "set")
    for data in ("./set", "set/data.yaml"):
        boxes, _ = outputs(reading(data.replace("set", "set.zip") if packed else data, split="val"))
        assert_same(boxes, [BOXES])


def test_names_stay_text_and_arguments_are_honoured(tmp_path):
    write_set(tmp_path, [LABELS, None, ""])
    assert class_names(tmp_path) == {0: "cat", 1: "no", 2: "007"}
    assert [each.tolist() for each in outputs(reading(tmp_path))[1]] == [[1, 2], [], []]
    pipe = reading(tmp_path, ltrb=False, skip_empty=True, class_names=["007", "cat", "no"])
    assert_same([edge for [edge] in outputs(pipe)], [[[15, 5, 10, 10], [0, 12.5, 10, 5]], [3, 1]])


def test_keypoints_change_places_in_a_mirror(tmp_path):
    description = YAML + "kpt_shape: [3, 2]\nflip_idx: [1, 0, 2]"
    write_set(tmp_path, ["0 .5 .5 1 1  .25 .5  .5 .25  0 0"], description)

    def graph():
        files, boxes, _ = fn.readers.yolo(tmp_path)
        images = fn.flip(fn.decoders.image(files), horizontal=1)
        return fn.follow(images, boxes, files.keypoints)

    assert outputs(pipeline(graph, 1))[1][0].tolist() == [[[20, 5, 2], [30, 10, 2], [0, 0, 0]]]


SAVED_AS = [
    lambda text: text.replace("\n", "\r\n"),
    lambda text: text.replace("\n", "\r"),
    lambda text: text.replace("\n", "  \n\n"),
    lambda text: f"# Checked.\n{text}".rstrip(),
    lambda text: text.encode("utf-8-sig"),
    lambda text: text.encode("utf-16"),
]


@pytest.mark.parametrize("saved", SAVED_AS)
def test_files_as_editors_save_them(tmp_path, saved):
    write_set(tmp_path, [saved(LABELS.replace(" ", " \t").replace("1 ", "1.0 "))], saved(YAML))
    assert_same([edge for [edge] in outputs(reading(tmp_path))], [BOXES, [1, 2]])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("3 .5 .5 .1 .1", "class 3 is not among the 3 names"),
        ("0.5 .5 .5 .1 .1", "class 0.5"),
        ("cat .5 .5 .1 .1", "must be numbers"),
        ("0 0,5 0,5 0,1 0,1", "decimal points"),
        ("0 20 10 4 4", "not pixels"),
        ("0 .5 .5 nan .1", "not finite"),
        ("0 .5 .5 -.1 .1", "below 0"),
        ("0 .5 .5 .1 .1 .9", "has 6 numbers"),
        ("0 .5 .5 .1 .1 .5 .5 2 .5 .5 2", "fractions"),  # A pose, without kpt_shape.
    ],
)
def test_a_bad_line_is_named(tmp_path, line, cause):
    write_set(tmp_path, [LABELS, LABELS + line])
    with pytest.raises(DataError, match=rf"labels/train/01\.txt: line 3.*{cause}"):
        outputs(reading(tmp_path, skip_empty=True))


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("description", "cause"),
    [
        ("names: [a]\ntrain: [images", "not valid YAML at line 2"),
        ("names:\n\t0: cat", "line 2, column 1"),
        (f"```yaml\n{YAML}```", "line 1, column 1"),
        ("", "no mapping"),
        ("train: images", "needs the classes' names"),
        ("trainval: images\nnc: 3", "no split 'train'. It has trainval"),
        ("train: photos\nnc: 3", "names photos, which is at none of"),
        (YAML + "nc: 2", "3 names, and nc is 2"),
        (YAML + "nc: three", "nc must be a whole number"),
        (YAML + "kpt_shape: [17]", "kpt_shape is"),
        (YAML + "kpt_shape: [2, 3]\nflip_idx: [1, 1]", "flip_idx must"),
        (YAML.replace("cat", "é").encode("cp1252"), "not in UTF-8"),
        pytest.param(BOMB + "nc: 3\ntrain: *a40", "must be a path", id="aliases"),
        pytest.param("[" * 400, "recursion|expected", id="nesting"),
    ],
)
def test_a_bad_description_is_named(tmp_path, description, cause):
    with pytest.raises(DataError, match=rf"data\.yaml.*({cause})"):
        outputs(reading(write_set(tmp_path, description=description)))


def test_a_split_without_label_files_is_refused_unless_it_is_for_testing(tmp_path):
    write_set(tmp_path, [None], YAML + "test: images/train")
    with pytest.raises(DataError, match=r"none of its images has a label file.*train/00\.txt"):
        outputs(reading(tmp_path))
    assert outputs(reading(tmp_path, split="test"))[0][0].shape == (0, 4)


def test_a_box_among_polygons_has_no_mask(tmp_path):
    write_set(tmp_path, ["0 0 0 1 0 1 1", LABELS])
    assert len(outputs(reading(tmp_path))[0]) == 2
    with pytest.raises(DataError, match="a box and no polygon"):
        outputs(reading(tmp_path, ["masks"]))


@pytest.mark.filterwarnings("ignore")
def test_skipping_replaces_an_image_with_its_boxes(tmp_path):
    write_set(tmp_path, [LABELS, "nonsense"])
    pipe = reading(tmp_path, ["image_ids", "boxes"], {"on_error": "skip"})
    ids, boxes = outputs(pipe)
    assert set(map(str, ids)) == {"00"}
    assert_same(boxes, [BOXES] * len(ids))


def test_shuffled_shards_over_http_resume(tmp_path, web):
    root = write_set(tmp_path / "set", random_labels("boxes", 8))
    shutil.make_archive(root, "zip", root)

    def shard(data, number):
        order = {"random_shuffle": True, "num_shards": 2, "shard_id": number}
        return reading(data, ["image_ids", "boxes"], {"batch_size": 2, "seed": 1}, **order)

    (first, _), (second, boxes) = outputs(shard(root, 0)), outputs(shard(root, 1))
    ids = [int(id) for id in first + second]
    assert sorted(ids) == list(range(8)) != ids
    whole = outputs(reading(root))[0]
    assert_same(boxes, [whole[id] for id in ids[4:]])
    stopped, resumed = shard(f"{web.url}/set.zip", 1), shard(f"{web.url}/set.zip", 1)
    assert_same(list(next(iter(stopped))[1]), boxes[:2])
    resumed.load_state_dict(stopped.state_dict())
    stopped.close()
    assert_same(outputs(resumed)[1], boxes[2:])


@pytest.mark.parametrize(
    ("stored", "listed", "zipped"),
    [("NFD", "NFC", True), ("NFC", "NFD", True), ("NFC", "NFD", False)],
)
def test_a_listed_image_keeps_its_labels_however_accents_are_spelled(
    tmp_path, stored, listed, zipped
):
    root = write_set(tmp_path / "set", description=YAML.replace("images/train", "train.txt"))
    write_set(root, description=None, folder=unicodedata.normalize(stored, "{}/été"))
    names = "images/été/00.jpg\nimages/train/00.jpg"
    (root / "train.txt").write_text(unicodedata.normalize(listed, names), "utf-8")
    data = shutil.make_archive(root, "zip", root) if zipped else root
    found = [batch[1].numpy().tolist() for batch in reading(data)]
    assert found == [[[1, 2]]] * 2
