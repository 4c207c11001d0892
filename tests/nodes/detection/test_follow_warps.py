"""Annotations through warps, rocAL's windows, policies and branches."""

import cv2
import numpy as np
import pytest
from support import annotated, assert_same, outputs, pipeline, samples
from support.annotated import followed, hull, read, read_masks
from support.any_dtype import each

from rocal import DataError, GraphError, fn

SCENES = annotated.scenes()
N = len(SCENES)
NEAREST = {"interpolation_type": "nearest"}
CORNERS = [[0, 0], [60, 0], [60, 60], [0, 60]], [[5, 3], [55, 8], [62, 57], [-2, 50]]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return annotated.save(tmp_path_factory.mktemp("png"), SCENES)


def started(root, ops):
    """As a rocAL script has it."""
    pipe = pipeline(lambda: ops(fn.decoders.image(read(root)[0])), batch_size=N)
    pipe.run()
    return pipe


def middle(size):
    """The centre of the pixel that rocAL's warps leave in place."""
    return [size[1] // 2 + 0.5, size[0] // 2 + 0.5]


RECIPES = {
    "rotate": (
        lambda x: fn.rotate(x, angle=31),
        lambda tv, x, size: tv.rotate(x, 31, center=middle(size)),
    ),
    "warp_affine": (
        lambda x: fn.warp_affine(x, matrix=[0.8, 0, -0.8 * 7, 0, 0.8, 0.8 * 3]),
        lambda tv, x, size: tv.affine(x, 0, [7, -3], 1.25, [0, 0], center=middle(size)),
    ),
    "perspective": (
        lambda x: fn.perspective(x, start_points=CORNERS[0], end_points=CORNERS[1]),
        lambda tv, x, size: tv.perspective(x, *CORNERS),
    ),
    "roi_resize": (
        lambda x: fn.roi_resize(x, roi_w=40, roi_h=30, roi_pos_x=9, roi_pos_y=20, size=(90, 120)),
        lambda tv, x, size: tv.resized_crop(x, 20, 9, 30, 40, [90, 120]),
    ),
    "resize_crop_mirror": (
        lambda x: fn.resize_crop_mirror(x, crop_w=50, crop_h=40, mirror=1, size=(120, 50)),
        lambda tv, x, size: tv.horizontal_flip(tv.resized_crop(x, 0, 0, 40, 50, [120, 50])),
    ),
}


@pytest.mark.parametrize("recipe", RECIPES)
def test_matches_torchvision(root, recipe):
    tv = pytest.importorskip("torchvision.transforms.v2.functional")
    from torchvision import tv_tensors

    ops, transform = RECIPES[recipe]
    _, boxes, labels, _, _, masks, mask_images = followed(root, ops)
    for index, scene in enumerate(SCENES):
        box = tv_tensors.BoundingBoxes(scene.boxes, format="XYXY", canvas_size=scene.size)
        box = transform(tv, box, scene.size).numpy()
        kept = (box[:, 2:] > box[:, :2]).all(axis=1)
        assert_same([boxes[index]], [box[kept]], 1e-3)  # float32 rounding.
        assert labels[index].tolist() == scene.labels[kept].tolist()
        mask = transform(tv, tv_tensors.Mask(scene.mask[None]), scene.size)[0].numpy()
        # Rounding decides a few pixels on the edges of objects.
        assert np.sum(mask_images[index][..., 0] != mask) <= 3
        assert np.sum(masks[index] != (mask == labels[index][:, None, None])) <= 3


def turn(x, **options):
    return fn.rotate(x, **options, **NEAREST)


def shear(x, **options):
    matrix = [fn.random.uniform(range=[-1.6, -1.1]), 0.3137, 2.3, -0.2319, 1.2743, -4.1]
    return fn.warp_affine(x, matrix=matrix, **options, **NEAREST)


def window(x):
    return fn.resize_crop(x, crop_area_factor=[0.4, 1], size=(70, 90), **NEAREST)


def nested(x):
    def inner(x):
        return fn.one_of(fn.flip(x, horizontal=1), [turn, None, lambda x: fn.pad(x, border=5)])

    return fn.one_of(x, [window, lambda x: fn.random_apply(x, inner, probability=0.8), shear])


OPS = {
    "rotate": turn,
    "rotate to a size": lambda x: turn(x, dest_width=120, dest_height=50),
    "warp_affine": shear,
    "warp_affine to a size": lambda x: shear(x, dest_width=66),
    "random_perspective": lambda x: fn.random_perspective(x, probability=0.7, **NEAREST),
    "resize_crop": window,
    "random_crop": fn.random_crop,
    "roi_resize": lambda x: fn.roi_resize(x, roi_w=50, roi_h=44, resize_shorter=60, **NEAREST),
    "resize_crop_mirror": lambda x: fn.resize_crop_mirror(
        x, crop_w=55, mirror=None, size=(80, 80), **NEAREST
    ),
    "random_apply": lambda x: fn.random_apply(x, lambda x: turn(x, dest_width=70)),
    "nested": nested,
    "around a branch": lambda x: fn.flip(nested(fn.pad(fn.crop(x, crop=70), border=9)), vertical=1),
}


def assert_on_their_masks(boxes, labels, points, polygons, masks, mask):
    """Returns the number of objects that were wholly in view."""
    # The two are worked out in different precisions, which may break a tie differently.
    assert np.sum(masks != (mask[..., 0] == labels[:, None, None])) <= 4
    whole = 0
    for number, (box, own) in enumerate(zip(boxes, masks, strict=True)):
        shown = points[number][points[number, :, 2] > 0, :2]
        assert ((shown >= box[:2] - 1e-3) & (shown <= box[2:] + 1e-3)).all()
        if own.any():
            assert ((hull(own) - box) * [1, 1, -1, -1] > -1.5).all()
        corners = polygons[polygons[:, 0] == number, 2:]
        if abs(np.hstack([corners.min(axis=0), corners.max(axis=0)]) - box).max() < 1e-3:
            area = abs(np.linalg.det(np.diff(corners.reshape(2, 3, 2), axis=1))).sum() / 2
            if own.sum() > 0.97 * area:  # An earlier op may have cut a corner off.
                assert abs(hull(own) - box).max() < 2.5  # A sharp corner may miss pixels' centres.
                whole += 1
    return whole


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", OPS)
def test_annotations_stay_on_the_painted_rectangles(root, name, seed):
    images, *lists = followed(root, OPS[name], seed=seed, optimize=seed > 0)
    assert_same([50 * mask[..., 0] for mask in lists[-1]], [image[..., 0] for image in images])
    assert sum(assert_on_their_masks(*own) for own in zip(*lists, strict=True))


def test_the_gpu_moves_masks_as_the_cpu_does(root, gpu):
    for ours, theirs in zip(
        followed(root, nested, device=gpu), followed(root, nested), strict=True
    ):
        assert_same(ours, theirs)


@pytest.mark.parametrize("policy", [fn.trivial_augment, lambda x: fn.rand_augment(x, num_ops=3)])
def test_policies(root, policy):
    moved = painted = 0
    for seed in range(10):
        images, *lists = followed(root, policy, seed=seed)
        assert sum(assert_on_their_masks(*own) for own in zip(*lists, strict=True))
        for image, mask, scene in zip(images, lists[-1], SCENES, strict=True):
            if (mask[..., 0] != scene.mask).any():
                moved += 1
                painted += (image[..., 0] == 50 * mask[..., 0]).all()
    assert moved > 8
    # A sample that was moved has its own colours, unless another op of three changed them.
    assert painted == moved if policy is fn.trivial_augment else painted > 0


def test_keypoints_turn_with_the_image_and_swap_in_a_mirror(root):
    turned = followed(root, lambda x: fn.rotate(x, angle=90))[3]
    mirrored = followed(root, lambda x: fn.warp_affine(x, matrix=[-1, 0, 0, 0, 1, 0]))[3]
    for scene, *results in zip(SCENES, turned, mirrored, strict=True):
        x, y, seen = np.moveaxis(scene.keypoints - [*middle(scene.size), 0], 2, 0)
        places = np.dstack([y, -x, seen]), np.dstack([-x, y, seen])[:, [0, 2, 1]]
        for actual, place in zip(results, places, strict=True):
            expected = place + np.array([*middle(scene.size), 0])
            inside = ((expected[..., :2] >= 0) & (expected[..., :2] <= scene.size[::-1])).all(
                axis=2
            )
            assert_same([actual], [expected * inside[..., None]], 1e-4)


@pytest.mark.parametrize("op", [fn.jitter, fn.pixelate, fn.blur, fn.fog, lambda x: fn.blend(x, x)])
def test_effects_leave_annotations_alone(root, op):
    _, *lists = followed(root, lambda x: fn.random_apply(op(x), op))
    for actual, expected in zip(lists, followed(root, lambda x: x)[1:], strict=True):
        assert_same(actual, expected)

    def unfollowed():
        files, boxes, _ = read(root)
        return op(fn.decoders.image(files)), boxes

    assert_same(outputs(pipeline(unfollowed))[1], [scene.boxes for scene in SCENES])


@pytest.mark.parametrize(
    "op", [fn.fish_eye, lambda x: fn.lens_correction(x, strength=1.5, zoom=1.4, **NEAREST)]
)
def test_mask_images_follow_lenses(root, op):
    def graph():
        images = fn.random_apply(fn.decoders.image(read(root)[0]), op, probability=0.8)
        return images, fn.follow(images, read_masks(root))

    images, masks = outputs(pipeline(graph))
    assert_same([50 * mask[..., 0] for mask in masks], [image[..., 0] for image in images])


def mixed(op):
    return lambda x: op(fn.crop(x, crop=50), each([0, 1], "int64"), num_classes=2)[0]


UNMAPPED = {
    "fish_eye": fn.fish_eye,
    "lens_correction": lambda x: fn.random_apply(x, fn.lens_correction),
    "mixup": mixed(fn.mixup),
    "cutmix": mixed(fn.cutmix),
}


@pytest.mark.parametrize("name", UNMAPPED)
@pytest.mark.parametrize("follows", [False, True])
def test_boxes_cannot_pass(root, name, follows):
    def graph():
        files, boxes, _ = read(root)
        images = UNMAPPED[name](fn.decoders.image(files))
        return images, fn.follow(images, boxes) if follows else boxes

    with pytest.raises(GraphError, match=f"follow node '{name}"):
        pipeline(graph).build()
    with pytest.raises(GraphError, match=f"follow node '{name}"):
        started(root, UNMAPPED[name]).get_bounding_box_cords()


@pytest.mark.parametrize("name", ["mixup", "cutmix"])
def test_mask_images_cannot_be_mixed(root, name):
    def graph():
        images = UNMAPPED[name](fn.decoders.image(read(root)[0]))
        return images, fn.follow(images, read_masks(root))

    with pytest.raises(GraphError, match="mixes samples"):
        pipeline(graph).build()


@pytest.mark.parametrize("name", OPS)
def test_boxes_that_are_not_followed_are_refused(root, name):
    def graph():
        files, boxes, _ = read(root)
        return OPS[name](fn.decoders.image(files)), boxes

    with pytest.raises(GraphError, match="moves pixels"):
        pipeline(graph).build()


@pytest.mark.parametrize("name", OPS)
def test_rocals_getters_follow(root, name):
    """They also drop the boxes that have less than a quarter left."""
    pipe, (_, boxes, labels, *_) = started(root, OPS[name]), followed(root, OPS[name])
    got = pipe.get_bounding_box_labels()
    kept = [np.isin(own, theirs) for own, theirs in zip(labels, got, strict=True)]
    expected = [own[keep].reshape(-1) for own, keep in zip(boxes, kept, strict=True)]
    assert_same(pipe.get_bounding_box_cords(), expected)
    assert np.hstack(kept).mean() > 0.5


def flattening(x):
    scales = fn.external_source(samples=[1, 0, 1, 1, 1, 1, 1, 1])
    return fn.warp_affine(x, matrix=[scales, 0, 0, 0, 1, 0])


def test_a_matrix_without_an_inverse_is_a_bad_sample(root):
    with pytest.raises(DataError, match=r"0001\.png.*no inverse"):
        followed(root, flattening)
    with pytest.raises(DataError, match=r"0001\.png.*no inverse"):
        started(root, flattening).get_bounding_box_cords()


def test_a_branch_that_is_not_taken_needs_no_inverse(root):
    def op(x):
        return fn.random_apply(x, flattening, probability=each([1, 0]))

    assert_same(followed(root, op)[1], [scene.boxes for scene in SCENES])


# A road that narrows towards y = 36, seen from above. What lies above that is not in the result.
ROAD = [[25, 40], [35, 40], [60, 60], [0, 60]], [[20, 5], [40, 5], [40, 25], [20, 25]]


def from_above(x):
    return fn.perspective(x, start_points=ROAD[0], end_points=ROAD[1], **NEAREST)


def seen_from_above(points):
    """Those that are below the horizon, where OpenCV puts them."""
    matrix = cv2.getPerspectiveTransform(*np.float32(ROAD))
    below = np.float64(points[points[:, 1] > 36 + 1e-6])
    return cv2.perspectiveTransform(below[None], matrix)[0] if len(below) else below


def test_boxes_end_at_the_horizon(root):
    _, boxes, labels, *_ = followed(root, from_above, batch_size=1)  # One batch has no objects.
    crossing = 0
    for scene, own_boxes, own_labels in zip(SCENES, boxes, labels, strict=True):
        expected = {}
        for (left, top, right, bottom), label in zip(scene.boxes, scene.labels, strict=True):
            heights = top, bottom, np.clip(36.001, top, bottom)
            rim = np.array([(x, y) for x in (left, right) for y in heights], float)
            points = seen_from_above(rim).clip(0, scene.size[::-1])
            if len(points) and np.ptp(points, axis=0).all():
                expected[label] = np.hstack([points.min(axis=0), points.max(axis=0)])
                crossing += top < 36
        assert own_labels.tolist() == list(expected)
        assert_same(list(own_boxes), list(expected.values()), 1e-3)  # float32 rounding.
    assert crossing > 1


def test_keypoints_past_the_horizon_are_unlabelled(root):
    def graph():
        files = read(root)[0]
        images = from_above(fn.decoders.image(files))
        return fn.follow(images, files.keypoints)

    for scene, points in zip(SCENES, samples(pipeline(graph)), strict=True):
        shown = points[..., 2] > 0
        assert_same([points[shown][:, :2]], [seen_from_above(scene.keypoints[shown][:, :2])], 1e-3)


def test_polygons_end_at_the_horizon(root):
    _, _, labels, _, polygons, _, mask_images = followed(root, from_above)
    for own_labels, vertices, mask in zip(labels, polygons, mask_images, strict=True):
        centres = np.dstack(np.mgrid[: mask.shape[0], : mask.shape[1]][::-1]) + 0.5
        for number, label in enumerate(own_labels):
            inside, own = np.zeros(mask.shape[:2], bool), vertices[vertices[:, 0] == number]
            for polygon in np.unique(own[:, 1]):
                starts = np.float64(own[own[:, 1] == polygon, 2:])
                along, to = np.roll(starts, -1, axis=0) - starts, centres[:, :, None] - starts
                sides = along[:, 0] * to[..., 1] - along[:, 1] * to[..., 0]
                inside |= (sides >= 0).all(axis=2) | (sides <= 0).all(axis=2)  # They are convex.
            # Rounding decides a few pixels on the edges.
            assert np.sum(inside != (mask[..., 0] == label)) <= 4


def test_a_readers_masks_end_at_the_horizon(root):
    def graph():
        files = read(root)[0]
        return fn.follow(from_above(fn.decoders.image(files)), files.masks, read_masks(root))

    for scene, masks, mask in zip(SCENES, *outputs(pipeline(graph)), strict=True):
        # Rounding decides a few pixels on the edges.
        assert np.sum(masks != (mask[..., 0] == scene.labels[:, None, None])) <= 4
