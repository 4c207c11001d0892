"""COCO files as labelling tools export them. One odd entry spoils at most its own image."""

import json
import math

import numpy as np
import pytest
from PIL import Image
from support import assert_same, outputs, picture, pipeline
from support.coco_files import runs_of, scenes, write
from support.recipes import python

from rocal import DataError, GraphError, fn

pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation")  # In pycocotools.
EDGES = ("boxes", "labels", "crowds", "areas", "masks", "keypoints")


def each(kind, change):
    def edit(contents):
        for entry in contents[kind]:
            entry.update(change(entry))

    return edit


def adding(kind, entry):
    return lambda contents: contents[kind].insert(1, entry or contents[kind][0])


def polygons_as(form):
    def change(entry):
        single = isinstance(entry["segmentation"], list) and len(entry["segmentation"]) == 1
        return {"segmentation": form(entry["segmentation"][0])} if single else {}

    return each("annotations", change)


def unlabelled_as_nan(entry):
    points = np.reshape(entry.get("keypoints", []), (-1, 3)).astype(float)
    points[points[:, 2] == 0, :2] = math.nan
    return {"keypoints": points.ravel().tolist()}


def as_lvis(contents):
    for image in contents["images"]:
        image["coco_url"] = f"http://images.invalid/./{image.pop('file_name')}?key=1"


SAME = {
    "LVIS": as_lvis,
    "flat polygons": polygons_as(list),
    "lists of points": polygons_as(lambda flat: np.reshape(flat, (-1, 2)).tolist()),
    "an orphan": adding("annotations", {"image_id": 99, "category_id": 2, "bbox": [1, 1, 2, 2]}),
    "a malformed orphan": adding("annotations", {"image_id": 99, "bbox": "?"}),
    "an empty box": adding(
        "annotations", {"image_id": 3, "category_id": -1, "bbox": [], "area": 0}
    ),
    "a NaN box": adding("annotations", {"image_id": 3, "category_id": math.nan, "bbox": math.nan}),
    "quoted image ids": each("images", lambda entry: {"id": str(entry["id"])}),
    "quoted category ids": each("categories", lambda entry: {"id": str(entry["id"])}),
    "quoted references": each(
        "annotations", lambda entry: {key: str(entry[key]) for key in ("image_id", "category_id")}
    ),
    "null sizes": each("images", lambda entry: {"height": None, "width": None}),
    "zero sizes": each("images", lambda entry: {"height": 0, "width": 0}),
    "NaN widths": each("images", lambda entry: {"width": math.nan}),
    "null names": each("categories", lambda entry: {"name": None}),
    "unused NaN": each("annotations", lambda entry: {"score": math.nan, "x": [-math.inf, "NaN"]}),
    "NaN keypoints": each("annotations", unlabelled_as_nan),
    "a repeated image": adding("images", None),
    "a repeated category": adding("categories", None),
    "categories in another order": lambda contents: contents["categories"].reverse(),
}


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    """test_coco.py compares this with pycocotools."""
    return scenes(tmp_path_factory.mktemp("clean")).read(*EDGES)


def assert_as_clean(dataset, clean):
    for actual, wanted in zip(dataset.read(*EDGES), clean, strict=True):
        assert_same(actual, wanted)


@pytest.mark.parametrize("form", SAME)
def test_other_forms_give_the_clean_files_result(tmp_path, clean, form):
    assert_as_clean(scenes(tmp_path).change(SAME[form]), clean)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_on_windows(tmp_path, clean, encoding):
    dataset = scenes(tmp_path)
    text = json.dumps(json.loads(dataset.path.read_text()), ensure_ascii=False)
    dataset.path.write_text(text, encoding)
    assert_as_clean(dataset, clean)
    dataset.path.write_text(text, "cp1252")
    with pytest.raises(DataError, match="save it as UTF-8"):
        dataset.read("boxes")


def test_names_are_utf8_in_an_ascii_locale(tmp_path):
    dataset = write(tmp_path, [(8, 9)], [{}]).change(
        each("images", lambda _: {"file_name": "é.jpg"})
    )
    (tmp_path / "8x9.jpg").rename(tmp_path / "é.jpg")
    code = """
        import sys
        from rocal import fn
        from support import pipeline
        print(len(list(pipeline(lambda: fn.readers.coco(sys.argv[1], file_root=sys.argv[2])[0]))))
    """
    assert python(code, *dataset, LC_ALL="C", PYTHONUTF8=0, PYTHONCOERCECLOCALE=0).strip() == "1"


def test_ids_that_differ_only_in_quotes_stay_apart(tmp_path):
    annotations = [{"image_id": id, "bbox": [x, 0, 1, 1]} for x, id in enumerate(["07", 7, "7"])]
    dataset = write(tmp_path, [(8, 9)] * 3, annotations, ids=[7, "7", "07"])
    assert [boxes[:, 0].tolist() for boxes in dataset.read("boxes")] == [[1], [2], [0]]


def test_an_object_without_a_box_gets_the_one_around_its_outline(tmp_path):
    masks, rng = pytest.importorskip("pycocotools.mask"), np.random.default_rng(0)
    pixels = [rng.random((8, 9)) < share for share in np.linspace(0.04, 0.3, 40)]
    pixels = [np.asfortranarray(mask, np.uint8) for mask in pixels if mask.any()]
    outlines = [{"size": [8, 9], "counts": runs_of(mask)} for mask in pixels]
    entries = [{"segmentation": each} for each in (*outlines, [[1, 2, 6.5, 2, 3, 7]])]
    entries.append({"category_id": 7, "keypoints": [2, 3, 2, 5, 7, 1, *[0] * 9]})
    dataset = write(tmp_path, [(8, 9)], [{"bbox": [], **entry} for entry in entries])
    wanted = [masks.toBbox(masks.encode(mask)).tolist() for mask in pixels]
    [boxes] = dataset.read("boxes", reader={"ltrb": False})
    assert boxes.tolist() == [*wanted, [1, 2, 5.5, 5], [2, 3, 3, 4]]


@pytest.mark.parametrize(
    ("kind", "change", "cause"),
    [
        ("annotations", {"bbox": [1, 2, 3]}, r"\[1\] \(id 101\): its bbox, \[1.0, 2.0, 3.0\], is"),
        ("annotations", {"bbox": [1, 2, -3, 4]}, r"its bbox, .*-3.0"),
        ("annotations", {"bbox": [math.nan, 2, 3, 4]}, r"NaN.*bbox\[0\]"),
        ("annotations", {"bbox": ["nan", 2, 3, 4]}, r"bbox\[0\]"),
        ("annotations", {"bbox": None, "area": 12}, "it has no bbox"),
        ("annotations", {"bbox": [], "segmentation": [[1]]}, "no bbox, and a bad segmentation"),
        ("annotations", {"category_id": 3}, "no category has the id 3"),
        ("annotations", {"category_id": None}, "it has no category_id"),
        ("annotations", {"category_id": 90}, "two categories have the id 90"),
        ("annotations", {"iscrowd": 2}, "iscrowd"),
        ("images", {"file_name": None}, r"images\[1\] \(id 1\): it has no file_name"),
        ("images", {"file_name": "a\0"}, "its file_name is"),
        ("images", {"id": None}, r"images\[1\]: .*\.id"),
        ("images", {"id": 2**64}, r"\.id"),
        ("images", {"height": "tall"}, r"\.height"),
        ("images", {"height": 99999, "width": 99999}, "has over 268435456 pixels"),
    ],
)
@pytest.mark.parametrize("skip_empty", [False, True])
def test_an_odd_entry_spoils_only_its_own_image(tmp_path, kind, change, cause, skip_empty):
    dataset = write(tmp_path, [(8, 9), (9, 9), (7, 9)], [{"image_id": id} for id in range(3)])
    dataset.change(lambda contents: contents[kind][1].update(change))
    dataset.change(lambda contents: contents["categories"].extend([{"id": 90}, {"name": "?"}, 3]))

    def graph():
        return dataset.reader(skip_empty=skip_empty)[1]

    with pytest.raises(DataError, match=f"annotations.json has a bad entry for it: .*{cause}"):
        outputs(pipeline(graph))
    [batch] = pipe = pipeline(graph, on_error="skip")
    assert batch.valid.tolist() == [True, False, True]
    assert batch[0].numpy().tolist() == [[[1, 2, 4, 6]]] * 3
    assert {record.index for record in pipe.skipped} == {1}


def test_two_images_with_one_id_are_both_bad(tmp_path):
    dataset = write(tmp_path, [(8, 9), (9, 9), (7, 9)], [{}], ids=[0, 1, 0])
    [batch] = pipe = pipeline(lambda: dataset.reader()[1], on_error="skip")
    assert batch.valid.tolist() == [False, True, False]
    assert "two images have the id 0" in pipe.skipped[0].reason


def test_a_file_none_of_whose_annotations_fits_is_refused(tmp_path):
    """Its images would all pass for background. A lone orphan is just an odd entry."""
    orphans = [{"image_id": "8x9.jpg"}] * 2
    with pytest.raises(
        DataError, match=r"no annotation can be used.*no image has the id '8x9.jpg'"
    ):
        write(tmp_path, [(8, 9)], orphans).read("boxes")
    for annotations, count in [(orphans[:1], 0), ([*orphans, {}], 1)]:
        assert len(write(tmp_path, [(8, 9)], annotations).read("boxes")[0]) == count


@pytest.mark.parametrize(("upright", "size"), [(True, (30, 20)), (False, (20, 30))])
def test_a_missing_size_is_that_of_the_decoded_image(tmp_path, upright, size):
    entry = {"bbox": [0, 0, 99, 99], "segmentation": [[0, 0, 99, 0, 99, 99, 0, 99]]}
    dataset, exif = write(tmp_path, [(20, 30)], [entry]).change(SAME["null sizes"]), Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(picture(20, 30)).save(tmp_path / "20x30.jpg", exif=exif)

    def graph():
        files, boxes, _ = dataset.reader()
        images = fn.decoders.image(files, adjust_orientation=upright)
        return images, boxes, fn.follow(images, files.masks)

    [image], [boxes], [masks] = outputs(pipeline(graph))
    assert image.shape[:2] == size
    assert boxes.tolist() == [[0, 0, *size[::-1]]]
    assert np.array_equal(masks, np.ones((1, *size)))


def test_grouping_needs_most_of_the_sizes(tmp_path):
    dataset, grouped = write(tmp_path, [(8, 9), (9, 8)] * 2, []), {"aspect_ratio_grouping": True}
    dataset.change(lambda contents: contents["images"][0].pop("width"))
    assert dataset.read("image_ids", reader=grouped, batch_size=2) == [0, 2, 1, 3]
    with pytest.raises(GraphError, match="aspect_ratio_grouping needs the images' heights"):
        dataset.change(SAME["null sizes"]).read("image_ids", reader=grouped)


def test_a_batch_without_any_object_goes_through_the_detection_ops(tmp_path, device):
    dataset = write(
        tmp_path, [(40, 50)] * 3, [{"image_id": 2, "segmentation": [[0, 0, 4, 0, 4, 4]]}]
    )
    anchors = [0, 0, 0.5, 0.5, 0.5, 0.5, 1, 1]

    def graph():
        files, boxes, labels = dataset.reader()
        anchor, shape, *_ = fn.random_bbox_crop(boxes, labels)
        images = fn.resize(fn.decoders.image_slice(files, anchor, shape), size=(16, 16))
        images = fn.flip(images, horizontal=1)
        boxes, labels, *rest = fn.follow(images, boxes, labels, files.masks, files.keypoints)
        _, targets = fn.box_encoder(boxes, labels, anchors=anchors)
        return boxes, *rest, fn.pad(boxes), targets

    boxes, masks, keypoints, padded, targets = next(iter(pipeline(graph, 2, device)))
    shapes = [each[1].shape for each in (boxes, masks, keypoints, padded)]
    assert shapes == [(0, 4), (0, 16, 16), (0, 5, 3), (0, 4)]
    assert targets.numpy().tolist() == [[0, 0]] * 2
