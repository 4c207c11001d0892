"""After each geometric op, followed annotations are those of torchvision's v2 transforms."""

from typing import NamedTuple

import numpy as np
import pytest
from PIL import Image
from support import coco_files, outputs, pipeline, samples, save_images
from support.coco_files import write

from rocal import GraphError, fn

pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation")  # In pycocotools.
WINDOW = {"name": "window", "random_area": (0.2, 0.9), "random_aspect_ratio": (0.7, 1.4)}
WINDOW |= {"num_attempts": 10}


class Facts(NamedTuple):
    """What the reference is told of one sample."""

    size: tuple[int, int]
    result: tuple[int, int]
    window: tuple[int, int, int, int]  # That of a node with WINDOW's arguments.


def decoded(op, **options):
    return lambda files: op(fn.decoders.image(files), **options)


def training(files):
    images = fn.decoders.image_random_crop(files, **WINDOW)
    images = fn.resize(fn.flip(images, horizontal=1), size=(71, 59))
    return fn.pad(fn.resize(fn.center_crop(images, crop=(49, 41)), size=(33, 87)), border=2, size=0)


def scaled(facts, top, left, height, width):
    """JPEG is scaled in whole blocks of 8 pixels, to a half, a quarter or an eighth."""
    [shrink] = [n for n in (1, 2, 4, 8) if (-(-height // n), -(-width // n)) == facts.result]
    below, beside = (-side % 8 for side in facts.size)
    return [
        ("pad", [0, 0, beside, below]),
        ("resize", [(facts.size[0] + below) // shrink, (facts.size[1] + beside) // shrink]),
        ("crop", top // shrink, left // shrink, *facts.result),
    ]


def placed(facts, height, width, down, across):
    top, left = round(down * (facts.size[0] - height)), round(across * (facts.size[1] - width))
    return ("crop", top, left, height, width)


# rocal's ops, and the torchvision functions and arguments that should do the same.
OPS = {
    "crop": (
        decoded(fn.crop, crop=(40, 51), crop_pos_x=0.3, crop_pos_y=0.8),
        lambda facts: [placed(facts, 40, 51, 0.8, 0.3)],
    ),
    "center_crop": (decoded(fn.center_crop, crop=(41, 50)), lambda _: [("center_crop", [41, 50])]),
    "shrink": (decoded(fn.resize, size=(31, 47)), lambda _: [("resize", [31, 47])]),
    "resize": (decoded(fn.resize, resize_shorter=131), lambda _: [("resize", [131])]),
    "random_resized_crop": (
        decoded(fn.random_resized_crop, size=(79, 53), **WINDOW),
        lambda facts: [("crop", *facts.window), ("resize", [79, 53])],
    ),
    "mirror": (decoded(fn.flip, horizontal=1), lambda _: [("horizontal_flip",)]),
    "flip": (
        decoded(fn.flip, horizontal=1, vertical=1),
        lambda _: [("horizontal_flip",), ("vertical_flip",)],
    ),
    "pad": (
        decoded(fn.pad, border=(3, 5), align=16, size=0),
        lambda f: [("pad", [5, 3, f.result[1] - f.size[1] - 5, f.result[0] - f.size[0] - 3])],
    ),
    "crop_mirror_normalize": (
        decoded(fn.crop_mirror_normalize, crop=(50, 44), crop_pos_x=0.9, mirror=1),
        lambda facts: [placed(facts, 50, 44, 0.5, 0.9), ("horizontal_flip",)],
    ),
    "resize_mirror_normalize": (
        decoded(
            fn.resize_mirror_normalize,
            scaling_mode="min_max",
            resize_shorter=101,
            resize_longer=149,
            mirror=1,
        ),
        lambda facts: [("resize", list(facts.result)), ("horizontal_flip",)],
    ),
    "cropped decode": (
        lambda files: fn.decoders.image_random_crop(files, **WINDOW),
        lambda facts: [("crop", *facts.window)],
    ),
    "scaled decode": (
        lambda files: fn.decoders.image(files, min_decoded_size=26),
        lambda facts: scaled(facts, 0, 0, *facts.size),
    ),
    "cropped and scaled decode": (
        lambda files: fn.decoders.image_random_crop(files, min_decoded_size=12, **WINDOW),
        lambda facts: scaled(facts, *facts.window),
    ),
    "many": (
        training,
        lambda facts: [
            *[("crop", *facts.window), ("horizontal_flip",), ("resize", [71, 59])],
            *[("center_crop", [49, 41]), ("resize", [33, 87]), ("pad", [2])],
        ],
    ),
}


def windows(folder, sizes):
    """Reads them off images whose pixels say where they are."""
    grids = (np.indices(size) for size in sizes)
    coded = [np.dstack([y, x, y // 256 * 16 + x // 256]).astype(np.uint8) for y, x in grids]
    save_images(folder, coded, "bmp")
    pipe = pipeline(lambda: fn.decoders.image_random_crop(fn.readers.file(folder)[0], **WINDOW))
    for crop in samples(pipe):
        y, x, high = crop[0, 0].tolist()
        yield (high // 16 * 256 + y, high % 16 * 256 + x, *crop.shape[:2])


def by_torchvision(objects, steps):
    """Also gives the mask pixels to pass over: those whose centres a resize put on an edge, where
    float32 rounding decides what torchvision takes."""
    import torch
    from torchvision import tv_tensors
    from torchvision.transforms.v2 import InterpolationMode, functional

    size = objects["masks"].shape[1:]
    boxes = tv_tensors.BoundingBoxes(objects["boxes"], format="XYXY", canvas_size=size)
    # A tiny box for each keypoint: torchvision's own keypoints mirror about pixel indices.
    points = objects["keypoints"][..., :2].reshape(-1, 2).astype(float)
    points = tv_tensors.BoundingBoxes(
        np.hstack([points - 1e-3, points + 1e-3]), format="XYXY", canvas_size=size
    )
    masks = tv_tensors.Image(np.concatenate([objects["masks"], np.zeros((1, *size), np.uint8)]))
    nearest = {"interpolation": InterpolationMode.NEAREST_EXACT, "antialias": False}
    for name, *arguments in steps:
        step, before = getattr(functional, name), masks.shape[1:]
        boxes, points = step(boxes, *arguments), step(points, *arguments)
        masks = step(masks, *arguments, **(nearest if name == "resize" else {}))
        for axis in (0, 1) if name == "resize" else ():
            source, length = before[axis], masks.shape[1 + axis]
            ramp = torch.arange(source, dtype=torch.float32)[None, None]
            taken = torch.nn.functional.interpolate(ramp, length, mode="nearest-exact")[0, 0]
            numerators = (2 * torch.arange(length) + 1) * source
            inexact = taken != numerators // (2 * length)
            assert not (numerators[inexact] % (2 * length)).any()
            masks[-1].transpose(0, axis)[inexact] = 1
    return boxes.numpy(), points.numpy(), masks[:-1].numpy(), masks[-1].numpy() == 1


@pytest.fixture(scope="module")
def references():
    """pycocotools' objects and the random windows, by data set."""
    return {}


@pytest.mark.parametrize("op", OPS)
@pytest.mark.parametrize("name", ["generated", "instances", "person_keypoints"])
def test_annotations_match_torchvision(name, op, request, references, tmp_path):
    check(name, op, request, references, tmp_path)


def test_annotations_match_torchvision_on_every_back_end(request, references, tmp_path, backend):
    check("generated", "many", request, references, tmp_path, **backend)


def check(name, op, request, references, tmp_path, **options):
    pytest.importorskip("torchvision")
    dataset, (ops, steps_for) = coco_files.named(name, request), OPS[op]
    if name not in references:
        coco = dataset.oracle()
        wanted = [coco_files.expected(coco, id) for id in coco.imgs]
        sizes = [objects["masks"].shape[1:] for objects in wanted]
        references[name] = list(zip(wanted, sizes, windows(tmp_path / "grid", sizes), strict=True))

    def graph():
        files, boxes, labels = dataset.reader()
        images = ops(files)
        more = [files.keypoints] * (name != "instances")
        return images, *fn.follow(images, boxes, labels, files.crowds, files.masks, *more)

    rows, compared = zip(*outputs(pipeline(graph, **options)), strict=True), 0
    for (objects, size, window), row in zip(references[name], rows, strict=True):
        image, boxes, labels, crowds, masks, *keypoints = row
        steps = steps_for(Facts(size, image.shape[:2], window))
        their_boxes, their_points, their_masks, ties = by_torchvision(objects, steps)
        kept = (their_boxes[:, 2:] > their_boxes[:, :2]).all(axis=1)
        np.testing.assert_allclose(boxes, their_boxes[kept], rtol=0, atol=1e-3)
        assert labels.tolist() == objects["labels"][kept].tolist()
        assert crowds.tolist() == objects["crowds"][kept].tolist()
        assert masks.shape == (kept.sum(), *image.shape[:2])
        assert np.array_equal(masks | ties, their_masks[kept] | ties)
        compared += kept.sum()
        if keypoints:
            check_keypoints(keypoints[0], objects["keypoints"], their_points, kept, steps)
    assert compared


def check_keypoints(actual, given, tiny_boxes, kept, steps):
    corners = tiny_boxes.reshape(*given.shape[:2], 2, 2)
    shown = (corners[:, :, 1] > corners[:, :, 0]).all(axis=2) & (given[..., 2] > 0)
    wanted = np.dstack([corners.mean(axis=2), given[..., 2]]) * shown[..., None]
    if sum(name.endswith("flip") for name, *_ in steps) % 2:  # The nose, then pairs.
        wanted[:, 1::2], wanted[:, 2::2] = wanted[:, 2::2].copy(), wanted[:, 1::2].copy()
    np.testing.assert_allclose(actual, wanted[kept], rtol=0, atol=0.01)


@pytest.mark.parametrize("op", [name for name in OPS if "decode" in name or "random" in name])
def test_masks_cover_what_the_image_shows(tmp_path, op):
    pixels = np.zeros((203, 157), np.uint8)
    pixels[40:150, 30:101] = 255
    entry = {"bbox": [30, 40, 71, 110], "segmentation": [[30, 40, 101, 40, 101, 150, 30, 150]]}
    dataset = write(tmp_path, [pixels.shape] * 8, [entry | {"image_id": i} for i in range(8)])
    Image.fromarray(pixels).save(tmp_path / "203x157.jpg", quality=100)

    def graph():
        files = dataset.reader()[0]
        images = OPS[op][0](files)
        return images, fn.follow(images, files.masks)

    for image, [mask] in zip(*outputs(pipeline(graph)), strict=True):
        # An edge pixel is grey, and at a corner a quarter of it may hold its centre.
        assert image[mask == 1].min() > 50
        assert image[mask == 0].max(initial=0) < 205


def test_xywh_boxes_and_polygons_follow(tmp_path):
    gone = {"bbox": [0, 0, 4, 4], "segmentation": [[0, 0, 4, 0, 4, 4]]}
    cut = {"bbox": [8, 6, 6, 4], "segmentation": [[8, 6, 14, 6, 14, 10]]}
    dataset = write(tmp_path, [(20, 30)], [gone, cut])

    def graph():
        files, boxes, _ = dataset.reader(ltrb=False)
        images = fn.crop_mirror_normalize(fn.decoders.image(files), crop=10, mirror=1)
        return fn.follow(images, boxes, files.polygons)

    [boxes], [polygons] = outputs(pipeline(graph))
    assert boxes.tolist() == [[6, 1, 4, 4]]
    assert polygons.tolist() == [[0, 0, 12, 1], [0, 0, 6, 1], [0, 0, 6, 5]]


@pytest.mark.parametrize("edge", ["boxes", "masks", "keypoints", "polygons"])
def test_unfollowed_annotations_cannot_come_out_beside_moved_images(tmp_path, edge):
    def graph():
        files = coco_files.scenes(tmp_path).reader()[0]
        return fn.resize(fn.decoders.image(files), size=(9, 9)), getattr(files, edge)

    with pytest.raises(GraphError, match=r"fn\.follow"):
        len(pipeline(graph))
