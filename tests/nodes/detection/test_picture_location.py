"""fn.geometry and fn.padding_mask."""

import contextlib
import io

import numpy as np
import pytest
from support import annotated, assert_same, outputs, picture, pipeline, run, save_images

from rocal import GraphError, fn


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return annotated.save(tmp_path_factory.mktemp("objects"), annotated.scenes(), turned=True)


def decoded(files, **options):
    return fn.decoders.image(files, adjust_orientation=True, **options)


def mean_average_precision(annotations, root, ops):
    """Of the ground truth, after `follow` has taken it forward and `geometry` back."""
    coco, evaluation = (pytest.importorskip(f"pycocotools.{each}") for each in ("coco", "cocoeval"))

    category_ids = {}

    def graph():
        files, boxes, labels = fn.readers.coco(annotations, file_root=root)
        category_ids.update(files.category_ids)
        images = ops(decoded(files))
        lists = fn.follow(images, boxes, labels)
        return files.image_ids, fn.geometry(images), *lists

    found = []
    for image_id, matrix, boxes, classes in zip(*outputs(pipeline(graph, seed=1)), strict=True):
        back = np.linalg.inv(matrix)
        corners = boxes.reshape(-1, 2, 2) @ back[:2, :2].T + back[:2, 2]
        starts, ends = corners.min(axis=1), corners.max(axis=1)
        for box, category in zip(np.hstack([starts, ends - starts]), classes, strict=True):
            entry = {"image_id": int(image_id), "category_id": category_ids[category], "score": 1}
            found.append(entry | {"bbox": box.tolist()})
    with contextlib.redirect_stdout(io.StringIO()):
        truth = coco.COCO(annotations)
        truth.dataset.setdefault("info", {})
        for each in truth.anns.values():
            each.setdefault("iscrowd", 0)
            each.setdefault("area", each["bbox"][2] * each["bbox"][3])
        scores = evaluation.COCOeval(truth, truth.loadRes(found), "bbox")
        scores.evaluate()
        scores.accumulate()
        scores.summarize()
    return scores.stats[0]


def detr(images):
    images = fn.flip(images, horizontal=fn.random.coin_flip())
    return fn.pad(fn.resize(images, resize_shorter=800, max_size=1333))


EVALUATIONS = {
    "letterbox": lambda x: fn.letterbox(x, size=640, stride=32),
    "detr": detr,
    "zoomed": lambda x: fn.random_affine(fn.letterbox(x, size=320), scale=(0.3, 0.7)),
}


@pytest.mark.parametrize("name", EVALUATIONS)
def test_ground_truth_mapped_forward_and_back_scores_one(root, name):
    score = mean_average_precision(root / "objects.json", root / "images", EVALUATIONS[name])
    assert score == pytest.approx(1)


def test_so_does_that_of_real_photos(data):
    annotations, photos = data("coco/annotations/instances_val2017.json"), data("coco/val2017")
    assert mean_average_precision(annotations, photos, EVALUATIONS["letterbox"]) == pytest.approx(1)


def test_the_matrix_finds_each_pixel_in_the_file(root, device):
    nearest = {"interpolation_type": "nearest"}

    def graph():
        files = annotated.read(root)[0]
        images = fn.decoders.image_random_crop(files, random_area=(0.6, 1), adjust_orientation=True)
        images = fn.random_apply(images, lambda x: fn.flip(x, horizontal=1))
        images = fn.random_affine(
            fn.pad(images, border=3), degrees=30, perspective=0.002, **nearest
        )
        return images, fn.geometry(images)

    results = outputs(pipeline(graph, device=device, seed=1))
    for scene, image, matrix in zip(annotated.scenes(), *results, strict=True):
        ys, xs = np.nonzero((image != 114).any(axis=2) & image.any(axis=2))
        x, y, divisor = np.linalg.inv(matrix) @ [xs + 0.5, ys + 0.5, np.ones(len(xs))]
        sources = scene.image[(y / divisor).astype(int), (x / divisor).astype(int)]
        assert (sources == image[ys, xs]).all(axis=1).mean() > 0.995  # The rest are ties.


def mixed_up(images):
    return fn.mixup(fn.resize(images, size=(8, 8)), fn.random.coin_flip(), num_classes=2)[0]


@pytest.mark.parametrize(
    "op",
    [
        lambda x: fn.mosaic(x, size=32),
        lambda x: fn.random_apply(x, fn.fish_eye),
        lambda x: fn.python_function(x, function=np.flipud),
        fn.detection_mixup,
        mixed_up,
    ],
)
def test_geometry_is_refused_where_no_matrix_is_true(root, op):
    with pytest.raises(GraphError, match="no single matrix says where node"):
        run(root / "images", lambda x: fn.geometry(fn.flip(op(x), horizontal=1)))


def test_geometry_is_refused_past_an_interleave(root):
    def graph():
        branches = [(decoded(fn.readers.file(root / "images")[0]),) for _ in range(2)]
        return fn.geometry(fn.interleave(branches)[0])

    with pytest.raises(GraphError, match="cannot see the ops before"):
        outputs(pipeline(graph))


PADDINGS = {
    "largest": fn.pad,
    "fixed": lambda x: fn.letterbox(x, size=(21, 30), fill_value=0),
    "strided": lambda x: fn.pad(fn.letterbox(x, size=40, stride=8, fill_value=0), align=3),
    "moved": lambda x: fn.resize(
        fn.crop(fn.flip(fn.pad(x, border=2, size=45), horizontal=None, vertical=1), crop=41),
        size=(82, 29),
        interpolation_type="nearest",
    ),
    "branch": lambda x: fn.random_apply(x, lambda x: fn.pad(x, border=2, size=0)),
}


@pytest.mark.parametrize("name", PADDINGS)
def test_the_padding_mask_marks_the_padding(tmp_path, device, name):
    sizes = [(9, 40), (33, 17), (8, 8), (20, 25), (1, 1), (16, 3)]
    folder = save_images(tmp_path, [picture(*size) | 1 for size in sizes])

    def graph():
        images = PADDINGS[name](fn.decoders.image(fn.readers.file(folder)[0]))
        return images, fn.padding_mask(images), 1 - fn.padding_mask(images)

    images, masks, opposites = outputs(pipeline(graph, 3, device, seed=1))
    assert_same(masks, [image[..., 0] == 0 for image in images])
    assert_same(opposites, [1 - mask for mask in masks])
    if name != "branch":
        images, masks, _ = next(iter(pipeline(graph, 3)))
        assert masks.numpy().shape == images.numpy().shape[:3]


@pytest.mark.parametrize(
    ("op", "message"),
    [(fn.invert, "nothing has padded"), (lambda x: fn.rotate(fn.pad(x)), "Pad after that op")],
)
def test_a_padding_mask_that_would_be_wrong_is_refused(root, op, message):
    with pytest.raises(GraphError, match=message):
        run(root / "images", lambda x: fn.padding_mask(op(x)))
