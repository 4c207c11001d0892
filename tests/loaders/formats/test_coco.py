"""What fn.readers.coco reads, and what it refuses."""

import json
import pickle
import re

import numpy as np
import pytest
from PIL import Image
from support import assert_same, coco_files, outputs, picture, pipeline
from support.coco_files import CATEGORIES, scenes, write
from support.recipes import record

from rocal import DataError, GraphError, fn

pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation")  # In pycocotools.


def decoding(dataset, reader=None, decoder=None, **options):
    def graph():
        files, boxes, _ = dataset.reader(**(reader or {}))
        return fn.decoders.image(files, **(decoder or {})), boxes, files.image_ids

    return pipeline(graph, **options)


@pytest.mark.parametrize("name", ["generated", "instances", "person_keypoints"])
def test_objects_match_pycocotools(name, request, device):
    dataset = coco_files.named(name, request)
    coco = dataset.oracle()
    edges = ["boxes", "labels", "crowds", "areas", "masks"] + ["keypoints"] * (name != "instances")
    ids, names, *columns = dataset.read("image_ids", "names", *edges, device=device)
    assert ids == list(coco.imgs)
    assert names == [image["file_name"] for image in coco.imgs.values()]
    wanted = [coco_files.expected(coco, id) for id in coco.imgs]
    for edge, column in zip(edges, columns, strict=True):
        if edge == "masks":
            assert all(np.array_equal(a, e[edge]) for a, e in zip(column, wanted, strict=True))
        else:  # Boxes are rounded to float32.
            assert_same(column, [each[edge] for each in wanted], 1e-4 * (edge == "boxes"))
    dtypes = [column[0].dtype.name for column in columns[:5]]
    assert dtypes == ["float32", "int64", "uint8", "float32", "uint8"]


def test_polygons_are_numbered_vertices(tmp_path):
    dataset = scenes(tmp_path)
    coco = dataset.oracle()
    wanted = [
        [
            (owner, number, x, y)
            for owner, entry in enumerate(coco.imgToAnns[id])
            for number, polygon in enumerate([] if entry["iscrowd"] else entry["segmentation"])
            for x, y in zip(polygon[::2], polygon[1::2], strict=True)
        ]
        for id in coco.imgs
    ]
    actual = dataset.read("polygons")
    assert_same(actual, [np.reshape(vertices, (-1, 4)) for vertices in wanted], 2e-5)


@pytest.mark.parametrize(("raw", "labels"), [(False, [2, 1, 3]), (True, [7, 2, 90])])
def test_category_mapping_can_be_read_back(tmp_path, raw, labels):
    dataset = write(tmp_path, [(20, 30)], [{"category_id": id} for id in (7, 2, 90)])
    with pipeline(lambda: ()) as pipe:
        files, _, edge = dataset.reader(avoid_class_remapping=raw)
    assert files.category_ids == dict(zip(labels, [7, 2, 90], strict=True))
    assert files.class_names == dict(zip(labels, ["person", "vélo", "toothbrush"], strict=True))
    pipe.set_outputs(edge)
    assert outputs(pipe)[0][0].tolist() == labels


@pytest.mark.parametrize(
    ("options", "crowds"),
    [
        ({}, {0: [0, 1, 0], 1: [], 2: [1]}),
        ({"skip_empty": True}, {0: [0, 1, 0], 2: [1]}),
        ({"skip_crowds": True, "skip_empty": True}, {0: [0, 0]}),
        ({"masks": True}, {0: [0, 0], 1: [], 2: []}),
        ({"masks": True, "skip_crowds": False}, {0: [0, 1, 0], 1: [], 2: [1]}),
    ],
)
def test_crowds_and_empty_images_are_kept_by_choice(tmp_path, options, crowds):
    square = {"segmentation": [[0, 0, 2, 0, 2, 2, 0, 2]]}
    crowd = {"iscrowd": 1, "category_id": 90, "bbox": [0, 0, 6, 5]}
    crowd["segmentation"] = {"size": [5, 6], "counts": [0, 30]}
    dataset = write(tmp_path, [(5, 6)] * 3, [square, {"image_id": 2, **crowd}, crowd, square])
    columns = dataset.read("image_ids", "crowds", "labels", "boxes", "masks", reader=options)
    assert columns[0] == list(crowds)
    for id, flags, labels, boxes, masks in zip(*columns, strict=True):
        assert flags.tolist() == crowds[int(id)]
        assert labels.tolist() == [3 if flag else 1 for flag in flags]
        assert boxes[:, 2].tolist() == [6 if flag else 4 for flag in flags]
        assert masks.sum(axis=(1, 2)).tolist() == [30 if flag else 4 for flag in flags]


@pytest.mark.parametrize(
    ("options", "boxes"),
    [
        ({}, [[0, 1, 4.5, 20], [28, 0, 30, 2], [30, 3, 30, 3]]),
        ({"masks": True}, [[0, 1, 4.5, 20], [28, 0, 30, 2], [30, 3, 30, 3]]),
        ({"ltrb": False}, [[0, 1, 4.5, 19], [28, 0, 2, 2], [30, 3, 0, 0]]),
    ],
)
def test_boxes_are_clipped(tmp_path, options, boxes):
    given = [[-0.5, 1, 5, 19.25], [28, -1, 2.01, 3], [1e30, 3, 4, 0]]
    dataset = write(tmp_path, [(20, 30)], [{"bbox": box} for box in given])
    assert dataset.read("boxes", reader=options)[0].tolist() == boxes


@pytest.mark.parametrize("annotations", [None, []])
def test_a_file_without_annotations_gives_every_image(tmp_path, annotations, device):
    dataset = write(tmp_path, [(20, 30), (8, 9)], annotations)
    boxes, masks, polygons = dataset.read("boxes", "masks", "polygons", device=device)
    assert [each.shape for each in boxes + polygons] == [(0, 4)] * 4
    assert [each.shape for each in masks] == [(0, 20, 30), (0, 8, 9)]
    with pytest.raises(DataError, match="no images that have objects"):
        dataset.read("boxes", reader={"skip_empty": True})


def test_ids_may_be_text(tmp_path):
    annotations = [{"id": "x", "image_id": "007", "category_id": "cat"}]
    dataset = write(tmp_path, [(8, 9)] * 2, annotations, [{"id": "cat"}], ids=["é/1", "007"])
    ids, labels = dataset.read("image_ids", "labels")
    assert (ids, [each.tolist() for each in labels]) == (["é/1", "007"], [[], [1]])
    with pytest.raises(GraphError, match="needs numbers for ids, not 'cat'"):
        dataset.read("labels", reader={"avoid_class_remapping": True})


@pytest.mark.parametrize("crowd", [True, 1.0, "1"])
def test_exporters_spellings_are_read(tmp_path, crowd):
    entry = {"bbox": ["1.5", 2, 3, 4], "iscrowd": crowd, "area": None, "image_id": 0.0}
    entry |= {"attributes": {"a": [None]}, "keypoints": [0] * 51}
    dataset = write(tmp_path, [(8, 9)], [entry])
    text = dataset.path.read_text().replace('"height": 8', '"height": 8.0')
    text = text.replace("8x9.jpg", r".\\8x9.jpg")
    dataset.path.write_bytes(text.replace(", ", ",\r\n").encode("utf-8-sig"))
    columns = dataset.read("boxes", "crowds", "areas")
    assert [column[0].tolist() for column in columns] == [[[1.5, 2, 4.5, 6]], [1], [12]]


def test_the_folder_may_be_given_to_the_decoder(tmp_path):
    dataset = scenes(tmp_path)

    def graph(**decoder):
        return fn.decoders.image(fn.readers.coco(dataset.path)[0], **decoder)

    pipe = pipeline(lambda: graph(file_root=tmp_path, annotations_file=dataset.path))
    assert_same(outputs(pipe)[0], outputs(decoding(dataset))[0])
    with pytest.raises(GraphError, match="give the images' folder as file_root"):
        outputs(pipeline(graph))
    with pytest.raises(GraphError, match="but the reader's files are in"):
        len(decoding(dataset, decoder={"file_root": tmp_path / "other"}))


def test_an_image_of_another_size_is_a_bad_sample(tmp_path):
    dataset = write(tmp_path, [(20, 30), (24, 36)], [{}, {"image_id": 1, "bbox": [5, 5, 1, 1]}])
    Image.fromarray(picture(12, 18)).save(tmp_path / "24x36.jpg")
    with pytest.raises(DataError, match=r"24x36.jpg: it is 18x12, but .*json says 36x24\. Repl"):
        outputs(decoding(dataset))
    pipe = decoding(dataset, on_error="skip")
    [batch] = pipe
    assert batch.valid.tolist() == [True, False]
    assert batch[1].numpy().tolist() == [[[1, 2, 4, 6]]] * 2
    assert [each.index for each in pipe.skipped] == [1]


@pytest.mark.parametrize(("stored", "adjust"), [((30, 20), True), ((20, 30), False)])
def test_a_turned_image_says_what_to_pass(tmp_path, stored, adjust):
    dataset, exif = write(tmp_path, [(20, 30)], [{}]), Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(picture(*stored)).save(tmp_path / "20x30.jpg", exif=exif)
    with pytest.raises(DataError, match=f"give the decoder adjust_orientation={adjust}"):
        outputs(decoding(dataset, decoder={"adjust_orientation": not adjust}))
    images, _, _ = outputs(decoding(dataset, decoder={"adjust_orientation": adjust}))
    assert images[0].shape == (20, 30, 3)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: "", "empty file"),
        (lambda text: text[:-1], "truncated"),
        (lambda text: text.replace("}]", "},]"), "malformed at .*line 1 column"),
        (lambda text: "version https://git-lfs.github.com/spec/v1", "malformed"),
        (lambda text: "[]", "Expected `object`, got `array`"),
        (lambda text: '{"info": ' + "[" * 10**5, "(recursion|Stack overflow)"),
        (lambda text: '{"images": []}', "lists no images"),
    ],
)
def test_a_malformed_file_is_named(tmp_path, change, cause):
    dataset = write(tmp_path, [(8, 9)] * 2, [{}])
    dataset.path.write_text(change(dataset.path.read_text()))
    with pytest.raises(DataError, match=f"readers.coco.*annotations.json.*{cause}"):
        len(decoding(dataset))


def test_fuzzed_files_are_read_or_refused(tmp_path):
    dataset, rng = scenes(tmp_path), np.random.default_rng(0)
    text, refused = dataset.path.read_bytes(), 0
    for _ in range(150):
        damaged = bytearray(text)
        damaged[rng.integers(len(text))] = rng.choice(list(b'0189-e.,"[]{}:\0\xff'))
        dataset.path.write_bytes(damaged)
        try:
            dataset.read("boxes", "keypoints", "masks", "polygons", num_threads=1)
        except DataError:
            refused += 1
    assert 30 < refused < 140


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        ({"annotations_file": ""}, GraphError, "give annotations_file"),
        ({"annotations_file": "nowhere.json"}, DataError, "nowhere.json: No such file"),
        ({"annotations_file": "."}, DataError, "Is a directory"),
        ({"ratio": True}, GraphError, "boxes are in pixels"),
        ({"class_names": "cat"}, GraphError, "class_names must be a list of names"),
        ({"class_names": ["person"]}, DataError, "vélo, toothbrush, which class_names lacks"),
        ({"class_names": [], "avoid_class_remapping": True}, GraphError, "give one"),
        ({"ltrb": "no"}, GraphError, "ltrb must be True or False"),
        ({"skip_crowds": "no"}, GraphError, "skip_crowds must be True or False"),
    ],
)
def test_wrong_arguments_are_refused(tmp_path, options, error, cause):
    path = write(tmp_path, [(8, 9)], [{}]).path
    with pytest.raises(error, match=cause):
        len(pipeline(lambda: fn.readers.coco(**{"annotations_file": path, **options})))


@pytest.mark.parametrize(
    ("edge", "categories", "cause"),
    [
        ("masks", CATEGORIES, "has no segmentations"),
        ("polygons", CATEGORIES, "has no segmentations"),
        ("keypoints", [{"id": 2}], "has no keypoints"),
        ("keypoints", [{"id": 2, "keypoints": ["a"] * 1025}], "has over 1024 keypoints"),
    ],
)
def test_what_a_file_lacks_is_an_error_only_if_used(tmp_path, edge, categories, cause):
    dataset = write(tmp_path, [(8, 9)], [{}], categories)
    assert len(dataset.read("boxes")) == 1
    with pytest.raises(DataError, match=f"annotations.json {cause}"):
        dataset.read(edge, on_error="skip")


def test_pickles_and_resumes(tmp_path):
    dataset = scenes(tmp_path)
    options = {"reader": {"random_shuffle": True, "aspect_ratio_grouping": True}, "batch_size": 2}
    pipe = decoding(dataset, **options)
    batches = iter(pipe)
    next(batches)
    state, copy = json.loads(json.dumps(pipe.state_dict())), pickle.loads(pickle.dumps(pipe))
    rest = record(batches)
    assert len(rest) == 2
    for other in (copy, decoding(dataset, **options)):
        other.load_state_dict(state)
        assert record(other) == rest
    text = dataset.path.read_text()
    dataset.path.write_text(re.sub(r'"bbox": \[[^,]*', '"bbox": [0', text, count=1))
    with pytest.raises(DataError, match="another data set"):
        decoding(dataset, **options).load_state_dict(state)
