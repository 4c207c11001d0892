"""Mosaics and MixUp, and the annotations that follow them."""

import math

import cv2
import numpy as np
import pytest
from support import annotated, assert_same, outputs, picture, pipeline, run, save_images

from rocal import GraphError, fn
from rocal.backends.gpu import sub_batches
from rocal.runtime import pacing

SIDE = 48
NEAREST = {"interpolation_type": "nearest", "fill_value": 0}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return annotated.save(tmp_path_factory.mktemp("objects"), annotated.scenes())


def numbered(folder, count):
    """Image n has a red of 10 * n + 5 all over."""
    images = [picture(20 + 3 * (n % 5), 36 - 4 * (n % 4), n) for n in range(count)]
    for number, image in enumerate(images):
        image[..., 0] = 10 * number + 5
    save_images(folder, images)
    return images


def lenders(image):
    """The numbers of the images in a mosaic, or in a blend of one mosaic."""
    return sorted(int(red) // 10 for red in np.unique(image[..., 0]) if red % 10 == 5)


@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
def test_four_resized_images_meet_at_a_point(tmp_path, backend, layout):
    images = numbered(tmp_path, 8)
    mosaics = run(
        tmp_path, lambda x: fn.mosaic(x, size=SIDE, output_layout=layout), batch_size=8, **backend
    )
    centres = set()
    for number, mosaic in enumerate(mosaics):
        mosaic = mosaic if layout == "NHWC" else mosaic.transpose(1, 2, 0)
        x, y = annotated.hull(mosaic[..., 0] == 10 * number + 5)[2:]
        assert SIDE // 2 <= min(x, y) <= max(x, y) < 3 * SIDE // 2
        centres.add((x, y))
        # With a margin all around, no image needs cutting.
        canvas = np.full((4 * SIDE, 4 * SIDE, 3), 114)
        for below, right in np.ndindex(2, 2):
            source = images[mosaic[y - 1 + below, x - 1 + right, 0] // 10]
            longest = max(source.shape[:2])
            height, width = (math.ceil(side * (SIDE / longest)) for side in source.shape[:2])
            top, left = SIDE + y - height * (not below), SIDE + x - width * (not right)
            canvas[top : top + height, left : left + width] = cv2.resize(source, (width, height))
        assert_same([mosaic], [canvas[SIDE:-SIDE, SIDE:-SIDE]], 1)  # OpenCV's weights have 11 bits.
        assert len(lenders(mosaic)) == 4
    assert len(centres) > 4


def test_a_schedule_closes_the_mosaic(tmp_path):
    numbered(tmp_path, 24)

    def graph():
        images = fn.decoders.image(fn.readers.file(tmp_path)[0])
        return fn.mosaic(images, size=SIDE, probability=fn.schedule({0: 1.0, 1: 0.5, 2: 0.0}))

    pipe = pipeline(graph, 8, seed=1)
    epochs = [[image for (images,) in pipe for image in images] for _ in range(3)]
    always, sometimes, never = ([len(lenders(image)) for image in each] for each in epochs)
    assert (set(always), set(sometimes), set(never)) == ({4}, {1, 4}, {1})
    assert {max(image.shape[:2]) for image in epochs[2]} == {SIDE}


def mosaic(images, **options):
    return fn.mosaic(images, size=SIDE + 30, **NEAREST | options)


def yolo(images, **options):
    images = fn.random_affine(mosaic(images), size=(70, 90), **NEAREST | options)
    return fn.flip(images, horizontal=fn.random.coin_flip())


def flipped_in_a_branch(images):
    return fn.random_apply(images, lambda x: fn.flip(x, vertical=1))


RECIPES = {
    "mosaic": mosaic,
    "sometimes": lambda x: fn.letterbox(mosaic(x, probability=0.5), size=160, **NEAREST),
    "zoomed": yolo,
    "turned": lambda x: yolo(x, degrees=40, shear=10),
    "tilted": lambda x: yolo(x, perspective=0.002),
    "branches": lambda x: flipped_in_a_branch(mosaic(flipped_in_a_branch(x))),
    "twice": lambda x: mosaic(yolo(x)),
}


@pytest.mark.parametrize("name", RECIPES)
def test_annotations_lie_on_their_objects(root, device, name):
    """An object's pixels have a red of 50 times its label, and no other pixel has any."""
    upright, seen = name not in ("turned", "tilted"), 0
    results = annotated.followed(root, RECIPES[name], seed=3, device=device)
    for image, boxes, labels, keypoints, polygons, masks, classes in zip(*results, strict=True):
        red = image[..., 0]
        np.testing.assert_array_equal(50 * classes[..., 0], red)
        # The masks cover the objects exactly, but for a tie between two pixels here and there.
        assert (np.tensordot(50 * labels, masks, 1) != red).mean() < 0.002
        assert len(boxes) == len(labels) == len(keypoints) == len(masks)
        assert set(polygons[:, 0]) == set(range(len(boxes)))
        for number, (box, points, mask) in enumerate(zip(boxes, keypoints, masks, strict=True)):
            if not mask.any():
                continue
            seen += 1
            gaps = (annotated.hull(mask) - box) * [1, 1, -1, -1]
            assert gaps.min() > -2
            assert gaps.max() < 2 or not upright
            outline = polygons[polygons[:, 0] == number, 2:]
            assert (outline.min(axis=0) < box[:2] + 1e-3).all() or not upright
            for corner in np.argwhere(mask)[[0, -1], ::-1] + 0.5:
                assert cv2.pointPolygonTest(cv2.convexHull(outline), corner, True) > -2
            pixels = np.argwhere(mask)[:, ::-1] + 0.5
            for point in points[points[:, 2] > 0, :2]:
                assert np.hypot(*(pixels - point).T).min() < 2.5
    assert seen > 18  # The data set has so many, and mixing shows each several times.


def test_following_in_two_calls_and_padding_change_nothing(root):
    def graph(at_once):
        files, boxes, labels = annotated.read(root)
        first = mosaic(fn.decoders.image(files), name="first")
        last = mosaic(fn.flip(first, horizontal=1), name="last")
        lists = boxes, labels, files.polygons, files.masks
        lists = fn.follow(last, *(lists if at_once else fn.follow(first, *lists)))
        return *lists, fn.pad(lists[3])

    once, twice = (outputs(pipeline(lambda n=n: graph(n), seed=1)) for n in (True, False))
    for own, other in zip(once, twice, strict=True):
        assert_same(own, other, 1e-3)
    for masks, padded in zip(*once[3:], strict=True):
        assert (padded[: len(masks)] == masks).all()
        assert not padded[len(masks) :].any()


def test_a_mosaic_makes_all_that_its_readers_use(root, device):
    def graph():
        files = annotated.read(root)[0]
        images = fn.mosaic(fn.decoders.image(files), size=SIDE)
        views = fn.random_affine(images, size=20, degrees=90), fn.random_crop(images)
        turned = fn.rotate(fn.crop(fn.mosaic(views[0], size=SIDE), crop=60), dest_width=9)
        return *views, turned, fn.follow(turned, annotated.read_masks(root))

    fused, unfused = (
        outputs(pipeline(graph, seed=2, device=device, optimize=each)) for each in (True, False)
    )
    for own, other in zip(fused, unfused, strict=True):
        assert_same(own, other)


def test_mixup_blends_two_images_and_keeps_the_objects_of_both(root, backend):
    def graph():
        files, *lists = annotated.read(root)
        lists += [files.masks, annotated.read_masks(root)]
        plain = fn.letterbox(fn.decoders.image(files), size=SIDE)
        mixed = fn.detection_mixup(plain, probability=0.7)
        return plain, *fn.follow(plain, *lists), mixed, *fn.follow(mixed, *lists)

    results = outputs(pipeline(graph, 8, seed=4, **backend))
    plain, mixed = (list(zip(*half, strict=True)) for half in (results[:5], results[5:]))
    shares = []
    for own, (image, *lists, classes) in zip(plain, mixed, strict=True):
        if np.array_equal(image, own[0]):
            assert_same([*lists, classes], own[1:])
            continue
        fits = []
        for other in (each for each in plain if each is not own):
            apart, moved = (
                each.ravel() - other[0].ravel().astype(float) for each in (own[0], image)
            )
            share = apart @ moved / (apart @ apart)
            fits.append((np.abs(moved - share * apart).max(), share, other))
        error, share, other = min(fits, key=lambda fit: fit[0])
        assert error < 0.75  # Rounding, and what that does to the fit.
        assert_same(
            lists, [np.concatenate(pair) for pair in zip(own[1:4], other[1:4], strict=True)]
        )
        assert_same([classes], [(own if share > 0.5 else other)[4]])
        shares.append(share)
    assert 2 < len(shares) < 8
    assert 0.25 < min(shares) < 0.5 < max(shares) < 0.75


def whole_boxes(folder, mix, **reading):
    """Each image is one object, whose label is its red."""
    files, _ = fn.readers.file(folder, **reading)
    images = fn.decoders.image(files)
    count = len(list(folder.iterdir()))
    boxes = annotated.given([np.float32([0, 0, 1, 1])] * count)
    labels = annotated.given([np.array([number]) for number in range(count)])
    mixed = mix(images)
    return mixed, *fn.follow(mixed, fn.as_boxes(images, boxes, relative=True), labels)


def test_filler_and_stand_ins_lend_nothing(tmp_path, device):
    numbered(tmp_path, 15)
    for bad in (1, 7):  # One is found when its header is read, and one only when it is decoded.
        path = tmp_path / f"{bad:04}.png"
        path.write_bytes(path.read_bytes()[: 5 if bad == 1 else -200])

    def graph(mix):
        return whole_boxes(tmp_path, mix, last_batch_policy="fill")

    options = {"on_error": "skip", "device": device, "seed": 1}
    for batch in pipeline(lambda: graph(mosaic), 6, **options):
        assert not batch.valid.all()
        for own, image, boxes, labels in zip(batch.indices, *batch, strict=True):
            assert labels[0] == own
            assert set(labels[1:]) <= set(batch.indices[batch.valid])
            assert lenders(image) == sorted(set(labels))
            for (left, top, right, bottom), label in zip(boxes.astype(int), labels, strict=True):
                assert (image[top:bottom, left:right, 0] == 10 * label + 5).all()

    def mixup(images):
        return fn.detection_mixup(fn.resize(images, size=(4, 4)))

    for batch in pipeline(lambda: graph(mixup), 6, **options):
        assert {labels[1] for labels in batch[2]} <= set(batch.indices[batch.valid])


@pytest.mark.parametrize("count", [1, 2, 3])
def test_a_small_batch_repeats_its_images(tmp_path, count):
    numbered(tmp_path, count)
    for own, labels in enumerate(outputs(pipeline(lambda: whole_boxes(tmp_path, mosaic), 4))[2]):
        assert len(labels) == 4
        assert labels[0] == own
        assert set(labels[1:]) == (set(range(count)) - {own} or {own})


def test_groups_sub_batches_and_resuming_change_nothing(tmp_path, gpu, monkeypatch):
    numbered(tmp_path, 23)
    (tmp_path / "0005.png").write_bytes(b"")

    def recipe(images):
        images = fn.random_affine(fn.mosaic(images, size=16, probability=0.8), size=16)
        return fn.hsv_jitter(fn.detection_mixup(images, probability=0.5))

    def made(device, state=None):
        def graph():
            return whole_boxes(tmp_path, recipe, random_shuffle=True)

        pipe = pipeline(graph, 4, device, seed=1, on_error="skip")
        if state:
            pipe.load_state_dict(state)
        return [
            ([sample.tolist() for tensor in batch for sample in tensor], pipe.state_dict())
            for batch in pipe
        ]

    expected = made("cpu")
    assert made("cpu", expected[1][1]) == expected[2:]
    with monkeypatch.context() as patch:
        patch.setattr(sub_batches, "MAX_BYTES", 4000)
        assert made(gpu) == expected
    start = pacing.Pacing.__init__

    def grouping(self, maker):
        start(self, maker)
        self.together = 3

    monkeypatch.setattr(pacing.Pacing, "__init__", grouping)
    assert made(gpu) == expected


def unfollowed_boxes(root, files, boxes, labels, images):
    return mosaic(images), boxes


def unfollowed_labels(root, files, boxes, labels, images):
    return (mixed := mosaic(images)), fn.follow(mixed, boxes), labels


def unfollowed_masks(root, files, boxes, labels, images):
    return mosaic(images), annotated.read_masks(root)


def masks_in_their_own_mosaic(root, files, boxes, labels, images):
    return mosaic(images), mosaic(annotated.read_masks(root))


def mosaic_in_a_branch(root, files, boxes, labels, images):
    return fn.follow(fn.random_apply(images, mosaic), boxes)


def half_followed(root, files, boxes, labels, images):
    return fn.follow(mixed := mosaic(images), fn.follow(mixed, boxes), files.masks)


def ssd_crop_of_a_mosaic(root, files, boxes, labels, images):
    return fn.ssd_random_crop(mosaic(images), boxes)


def mixup_of_unlike_sizes(root, files, boxes, labels, images):
    return fn.detection_mixup(images)


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (unfollowed_boxes, "would not match them. Pass the annotations through fn.follow"),
        (unfollowed_labels, "Pass all the lists through one call"),
        (unfollowed_masks, r"Pass them through fn.follow\(images, masks\)"),
        (masks_in_their_own_mosaic, r"Pass them through fn.follow\(images, masks\)"),
        (mosaic_in_a_branch, "inside a branch"),
        (half_followed, "others have not"),
        (ssd_crop_of_a_mosaic, "only fn.follow can take annotations through node 'mosaic'"),
        (mixup_of_unlike_sizes, "needs images of one size"),
    ],
)
def test_what_would_give_wrong_annotations_is_refused(root, graph, message):
    def whole():
        files, boxes, labels = annotated.read(root)
        return graph(root, files, boxes, labels, fn.decoders.image(files))

    with pytest.raises(GraphError, match=message):
        outputs(pipeline(whole))
