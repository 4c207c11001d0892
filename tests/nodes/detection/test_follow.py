import functools
import pickle

import numpy as np
import pytest
from PIL import Image
from support import annotated, assert_same, outputs, picture, pipeline, save_images
from support.annotated import followed, given, hull, read, read_masks

from rocal import DataError, GraphError, fn

SCENES = annotated.scenes()


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return annotated.save(tmp_path_factory.mktemp("png"), SCENES)


@pytest.fixture(scope="module")
def turned(tmp_path_factory):
    return annotated.save(tmp_path_factory.mktemp("jpeg"), SCENES, "jpg", turned=True)


def crop_at_corner(v2, size):
    return lambda x: v2.functional.crop(x, 0, 0, *size)


def nearest(v2, size):
    return v2.Resize(size, v2.InterpolationMode.NEAREST_EXACT)


# Resizes are to powers of two, where torch's float32 arithmetic breaks no tie wrongly.
RECIPES = {
    "resize": (lambda x: fn.resize(x, size=(64, 128)), lambda v2: [nearest(v2, (64, 128))]),
    "center_crop": (
        lambda x: fn.center_crop(x, crop=(31, 24)),
        lambda v2: [v2.CenterCrop((31, 24))],
    ),
    "flips": (
        lambda x: fn.flip(x, horizontal=1, vertical=1),
        lambda v2: [v2.RandomHorizontalFlip(1), v2.RandomVerticalFlip(1)],
    ),
    "pad": (lambda x: fn.pad(x, size=0, border=(3, 5)), lambda v2: [v2.Pad([5, 3])]),
    "crop_mirror_normalize": (
        lambda x: fn.crop_mirror_normalize(x, crop=(40, 33), crop_pos_x=0, crop_pos_y=0, mirror=1),
        lambda v2: [crop_at_corner(v2, (40, 33)), v2.RandomHorizontalFlip(1)],
    ),
    "resize_mirror_normalize": (
        lambda x: fn.resize_mirror_normalize(x, size=(32, 128), mirror=1),
        lambda v2: [nearest(v2, (32, 128)), v2.RandomHorizontalFlip(1)],
    ),
    "chain": (
        lambda x: fn.center_crop(
            fn.resize(fn.pad(fn.flip(x, horizontal=1), size=0, border=2), size=(128, 64)), crop=50
        ),
        lambda v2: [
            v2.RandomHorizontalFlip(1),
            v2.Pad(2),
            nearest(v2, (128, 64)),
            v2.CenterCrop(50),
        ],
    ),
}


@pytest.mark.parametrize("recipe", RECIPES)
def test_matches_torchvision(root, backend, recipe):
    torch, v2 = pytest.importorskip("torch"), pytest.importorskip("torchvision.transforms.v2")
    from torchvision import tv_tensors

    ops, transforms = RECIPES[recipe]
    _, boxes, labels, _, _, masks, mask_images = followed(root, ops, **backend)
    for index, scene in enumerate(SCENES):
        box = tv_tensors.BoundingBoxes(scene.boxes, format="XYXY", canvas_size=scene.size)
        mask = torch.from_numpy(scene.mask)[None]  # As an image: a Mask would get plain NEAREST.
        for transform in transforms(v2):
            box, mask = transform(box), transform(mask)
        kept, mask = (box[:, 2:] > box[:, :2]).all(dim=1).numpy(), mask[0].numpy()
        assert_same([boxes[index]], [box.numpy()[kept]], 1e-3)  # float32 rounding.
        assert labels[index].tolist() == scene.labels[kept].tolist()
        assert_same([mask_images[index][..., 0]], [mask])
        assert_same([masks[index]], [mask == labels[index][:, None, None]])


def random_op(rng):
    def side():
        return int(rng.integers(30, 110))

    coin, size, where = fn.random.coin_flip, (side(), side()), fn.random.uniform(range=[0, 1])
    plain = {"interpolation_type": "nearest"}
    choices = [
        lambda x: fn.crop(x, crop=size, crop_pos_x=where),
        lambda x: fn.crop(x),
        lambda x: fn.flip(x, horizontal=coin(), vertical=None),
        lambda x: fn.resize(x, size=size, **plain),
        lambda x: fn.resize(x, resize_shorter=size[0], **plain),
        lambda x: fn.random_resized_crop(x, size=size, random_area=(0.4, 1), **plain),
        lambda x: fn.pad(x, border=(2, 7), align=8),
        lambda x: fn.ssd_random_crop(x),
        lambda x: fn.crop_mirror_normalize(x, crop=size, mirror=None, output_dtype="uint8"),
        lambda x: fn.resize_mirror_normalize(
            x, size=size, mirror=coin(), output_dtype="uint8", **plain
        ),
    ]
    return choices[rng.integers(len(choices))]


@pytest.mark.parametrize("seed", range(40))
def test_a_painted_rectangle_ends_up_where_its_box_says(root, seed):
    decode = [fn.decoders.image, fn.decoders.image_random_crop][seed % 2]

    def stages(images):
        rng, found = np.random.default_rng(seed), [images]
        for _ in range(rng.integers(1, 5)):
            found.append(random_op(rng)(found[-1]))
        return found

    def outlines():
        files = read(root)[0]
        return tuple(fn.follow(stage, files.polygons) for stage in stages(decode(files)))

    columns = followed(root, lambda x: stages(x)[-1], decode, seed=seed, optimize=seed % 3 > 0)
    # A resize moves an edge by up to half a pixel, which later ones scale.
    slacks = []
    for own in zip(*outputs(pipeline(outlines, seed=seed)), strict=True):
        spans = np.array([np.ptp(v[:, 2:], axis=0) if len(v) else (1, 1) for v in own])
        resized = abs(np.diff(spans, axis=0)) > 1e-3
        slacks.append(np.tile((resized * 0.5 * spans[-1] / spans[1:]).sum(axis=0), 2) + 1e-3)
    checked = 0
    for slack, image, boxes, labels, points, polygons, masks, mask in zip(
        slacks, *columns, strict=True
    ):
        assert_same([50 * mask[..., 0]], [image[..., 0]])
        assert_same([masks], [mask[..., 0] == labels[:, None, None]])
        for number, box in enumerate(boxes):
            corners = polygons[polygons[:, 0] == number, 2:]
            whole = np.hstack([corners.min(axis=0), corners.max(axis=0)])
            assert (whole[:2] <= box[:2] + 1e-3).all()
            assert (whole[2:] >= box[2:] - 1e-3).all()
            shown = points[number][points[number, :, 2] > 0, :2]
            assert ((shown >= box[:2] - 1e-3) & (shown <= box[2:] + 1e-3)).all()
            if masks[number].any():
                assert (abs(hull(masks[number]) - box) <= slack).all()
                checked += 1
    assert checked


upright, cropped, sliced = (
    functools.partial(decoder, adjust_orientation=True)
    for decoder in (fn.decoders.image, fn.decoders.image_random_crop, fn.decoders.image_slice)
)
DECODERS = {
    "whole": upright,
    "planar": lambda x: fn.copy(cropped(x, output_type="RGB_PLANAR"), output_layout="NHWC"),
    "cropped": cropped,
    "halved": lambda x: upright(x, min_decoded_size=24),
    "capped": lambda x: upright(x, max_decoded_width=57, max_decoded_height=57),
    "cropped and halved": lambda x: cropped(x, random_area=(0.6, 1), min_decoded_size=20),
    "sliced and capped": lambda x: sliced(
        x, *fn.random_bbox_crop(allow_no_crop=False)[:2], max_decoded_width=50
    ),
}


@pytest.mark.parametrize("decoder", DECODERS)
def test_decodes_of_turned_files(turned, device, decoder):
    images, boxes, labels, *_, masks = followed(turned, fn.copy, DECODERS[decoder], device=device)
    assert [m.shape[:2] for m in masks] == [i.shape[:2] for i in images]
    checked = 0
    for image, mask, own, names in zip(images, masks, boxes, labels, strict=True):
        for box, label in zip(own, names, strict=True):
            if min(box[2:] - box[:2]) < 5:
                continue
            assert abs(hull(mask[..., 0] == label) - box).max() <= 0.5 + 1e-3
            left, top, right, bottom = np.rint(box).astype(int) + np.array([1, 1, -1, -1])
            inside = image[top:bottom, left:right, 0]
            assert abs(inside - 50.0 * label).max() < 40  # Scaled blocks ring by 15% of an edge.
            checked += 1
    assert checked >= 6


@pytest.mark.parametrize("extension", ["jpg", "png"])
@pytest.mark.parametrize("cap", [20, 40, 60, 130])
def test_scaled_decodes_keep_a_box_on_its_centre_of_mass(tmp_path, extension, cap):
    image = np.zeros((73, 81, 3), np.uint8)
    image[40:64, 40:72] = 200
    one = annotated.scene(0, 1)._replace(
        image=image, mask=image[..., 0], boxes=np.array([[40.0, 40, 72, 64]])
    )
    root = annotated.save(tmp_path, [one] * 8, extension, turned=extension == "jpg")

    def decode(files):
        return upright(files, max_decoded_width=cap, decode_size_policy="user_given_size")

    for image, (box,) in zip(*followed(root, fn.copy, decode)[:2], strict=True):
        mass = image[..., 0] / image[..., 0].sum()
        centre = [(mass * (places + 0.5)).sum() for places in np.indices(mass.shape)[::-1]]
        # Ringing moves the centre a little.
        np.testing.assert_allclose((box[:2] + box[2:]) / 2, centre, atol=0.2)


@pytest.mark.parametrize(("across", "down"), [(0, 0), (1, 0), (0, 1), (1, 1)])
def test_a_mirror_swaps_left_and_right_keypoints(root, across, down):
    points = followed(root, lambda x: fn.flip(x, horizontal=across, vertical=down))[3]
    for scene, actual in zip(SCENES, points, strict=True):
        expected = scene.keypoints.copy()
        for axis, flipped in enumerate([across, down]):
            if flipped:
                expected[..., axis] = scene.size[1 - axis] - expected[..., axis]
        assert_same([actual], [expected[:, [0, 2, 1]] if across != down else expected], 1e-4)


def corner(images):
    return fn.crop(images, crop=(40, 44), crop_pos_x=0, crop_pos_y=0)


@pytest.mark.parametrize("limits", [{}, {"min_visibility": 0.5}, {"min_size": 6}])
def test_objects_are_dropped_from_every_list(root, limits):
    _, boxes, labels, points, polygons, masks, _ = followed(root, corner, limits=limits)
    assert 0 < sum(map(len, boxes)) < sum(len(scene.boxes) for scene in SCENES)
    for index, scene in enumerate(SCENES):
        clipped = np.minimum(scene.boxes, [44, 40, 44, 40])
        sides, whole = (b[:, 2:] - b[:, :2] for b in (clipped, scene.boxes))
        kept = sides.min(axis=1, initial=99) >= limits.get("min_size", 1)
        kept &= sides.prod(axis=1) >= limits.get("min_visibility", 0) * whole.prod(axis=1)
        inside = (scene.keypoints[..., :2] <= [44, 40]).all(axis=2, keepdims=True)
        vertices = [
            [number, part, *point]
            for number, box in enumerate(scene.boxes[kept])
            for part, polygon in enumerate(annotated.outline(box))
            for point in np.reshape(polygon, (-1, 2))
        ]
        assert_same(
            [boxes[index], labels[index], points[index], polygons[index]],
            [
                clipped[kept],
                scene.labels[kept],
                (scene.keypoints * inside)[kept],
                np.reshape(vertices, (-1, 4)),
            ],
        )
        assert len(masks[index]) == kept.sum()


def test_following_in_steps_and_in_several_views(root, backend):
    def graph():
        files, *lists = read(root)
        lists += [files.keypoints, files.masks, read_masks(root)]
        shared = fn.flip(fn.decoders.image_random_crop(files), horizontal=None)
        halfway = fn.follow(shared, *lists)
        views = [fn.random_resized_crop(shared, size=48) for _ in range(2)]
        return tuple(e for v in views for given in (lists, halfway) for e in fn.follow(v, *given))

    columns = outputs(pipeline(graph, **backend))
    for start in (0, 10):
        for direct, stepwise in zip(columns[start:][:5], columns[start + 5 :][:5], strict=True):
            assert_same(stepwise, direct, 1e-3)
    assert not np.array_equal(columns[4], columns[14])


def test_xywh_boxes_stay_xywh(root):
    def graph(ltrb):
        files, boxes, _ = read(root, ltrb=ltrb)
        return fn.follow(fn.flip(corner(fn.decoders.image(files)), horizontal=1), boxes)

    (ltrb,), (xywh,) = (outputs(pipeline(lambda f=form: graph(f))) for form in (True, False))
    assert_same([np.hstack([b[:, :2], b[:, :2] + b[:, 2:]]) for b in xywh], ltrb)


def test_a_batch_with_no_objects(tmp_path, backend):
    root = annotated.save(tmp_path, annotated.scenes([0, 0, 1]))
    columns = followed(root, lambda x: fn.resize(x, size=(9, 7)), batch_size=2, **backend)
    shapes = [(9, 7, 3), (0, 4), (0,), (0, 3, 3), (0, 4), (0, 9, 7), (9, 7, 1)]
    assert [output[1].shape for output in columns] == shapes


def test_mask_images_get_their_own_fill(root):
    def graph():
        images = fn.pad(fn.decoders.image(read(root)[0]), size=100, fill_value=7)
        return fn.follow(images, read_masks(root), fill_value=255)

    expected = [
        np.pad(s.mask, [(0, 100 - side) for side in s.size], constant_values=255)[..., None]
        for s in SCENES
    ]
    assert_same(outputs(pipeline(graph))[0], expected)


@pytest.mark.parametrize("fill", [-100, 256, 0.5])
def test_a_fill_that_the_masks_cannot_hold_is_refused(root, fill):
    def graph():
        images = fn.pad(fn.decoders.image(read(root)[0]), size=100)
        return fn.follow(images, read_masks(root), fill_value=fill)

    with pytest.raises(GraphError, match=f"fill_value is {fill}, which the uint8 masks"):
        pipeline(graph).build()


def test_mask_sequences_follow_their_frames(tmp_path, backend):
    masks = [picture(20, 30, seed)[..., 0] for seed in range(6)]
    save_images(tmp_path / "masks/a", masks)
    save_images(tmp_path / "images/a", [np.dstack([mask] * 3) for mask in masks])

    def graph():
        clips = fn.readers.sequence_reader(tmp_path / "images", 3, step=1)
        masks = fn.readers.sequence_reader(tmp_path / "masks", 3, step=1, image_type="RAW")
        clips = fn.sequence_rearrange(fn.crop(clips), new_order=[2, 0])
        clips = fn.resize(fn.flip(clips, horizontal=None), size=(9, 40), interpolation_type=0)
        return clips, fn.follow(clips, masks)

    clips, masks = outputs(pipeline(graph, **backend))
    assert_same(masks, [clip[..., :1] for clip in clips])


def test_skipping_replaces_annotations_with_their_image(tmp_path, device):
    root = annotated.save(tmp_path, SCENES)
    (root / "images/0001.png").write_bytes(b"not an image")
    Image.new("L", (5, 4)).save(root / "masks/0004.png")
    labels = tuple(s.labels[:-1] if n == 6 else s.labels for n, s in enumerate(SCENES))

    def graph():
        files, boxes, _ = read(root)
        images = fn.flip(fn.decoders.image(files), horizontal=1)
        return images, *fn.follow(images, boxes, given(labels), read_masks(root))

    pipe = pipeline(graph, on_error="skip", device=device)
    for batch in pipe:
        for index, image, boxes, own, mask in zip(batch.indices, *batch, strict=True):
            assert_same([image, mask[..., 0]], [x[:, ::-1] for x in SCENES[index][:2]])
            assert [hull(mask[..., 0] == n).tolist() for n in own] == boxes.tolist()
    reasons = {record.path.removeprefix(f"{root}/"): record.reason for record in pipe.skipped}
    assert reasons.keys() == {"images/0001.png", "masks/0004.png", "images/0006.png"}
    assert "its mask is 5x4" in reasons["masks/0004.png"]
    assert "1 items" in reasons["images/0006.png"]
    with pytest.raises(DataError, match=r"0001\.png"):
        list(pipeline(graph))


def test_a_pickled_pipeline_resumes(root):
    def graph():
        files, boxes, labels = read(root, random_shuffle=True)
        images = fn.decoders.image_slice(files, *fn.random_bbox_crop(boxes)[:2])
        images = fn.ssd_random_crop(images)
        boxes, labels, mask = fn.follow(images, boxes, labels, read_masks(root))
        anchors = [[0, 0, 1, 1], [0, 0, 0.5, 0.5]]
        return mask, fn.pad(boxes, size=4), *fn.box_encoder(boxes, labels, anchors=anchors)

    pipe = pipeline(graph)
    copy = pickle.loads(pickle.dumps(pipe))
    batches = iter(pipe)
    next(batches)
    copy.load_state_dict(pipe.state_dict())
    for ours, theirs in zip(next(iter(copy)), next(batches), strict=True):
        assert_same(list(ours), list(theirs))


WRONG = {
    "flip.* moves pixels.*fn.follow": lambda x, boxes, labels: (fn.flip(x, horizontal=1), boxes),
    "crop.* moves pixels": lambda x, boxes, labels: (x, fn.follow(corner(x), boxes)),
    "pad.* moves pixels": lambda x, boxes, labels: (fn.pad(x, border=1), fn.pad(boxes)),
    "resize.* moves pixels": lambda x, boxes, labels: (
        fn.resize(x, size=(8, 8)),
        fn.box_iou_matcher(boxes, anchors=[0, 0, 1, 1])[0],
    ),
    "is not made from": lambda x, boxes, labels: fn.follow(x, fn.follow(corner(x), boxes)),
    "padded or encoded": lambda x, boxes, labels: fn.follow(x, fn.pad(boxes)),
    "fn.as_boxes": lambda x, boxes, labels: fn.follow(x, labels),
    "neither images nor a list": lambda x, boxes, labels: fn.follow(x, boxes, fn.random.uniform()),
    "its own argument": lambda x, boxes, labels: fn.follow(x, [boxes, labels]),
    "must be images": lambda x, boxes, labels: fn.follow(boxes, labels),
    "min_visibility": lambda x, boxes, labels: fn.follow(x, boxes, min_visibility=2),
}


@pytest.mark.parametrize("message", WRONG)
def test_wrong_graphs(root, message):
    def graph():
        files, boxes, labels = read(root)
        return WRONG[message](fn.decoders.image(files), boxes, labels)

    with pytest.raises(GraphError, match=message):
        pipeline(graph).build()


def test_boxes_need_no_following_where_no_pixel_moves(root):
    def graph():
        files, boxes, _ = read(root)
        images = fn.decoders.image(files)
        return boxes, fn.pad(fn.brightness(images)), fn.flip(images, vertical=1)

    assert_same(outputs(pipeline(graph))[0], [scene.boxes for scene in SCENES])


def test_predictions_map_back_to_the_files(turned):
    def graph():
        files, boxes, _ = read(turned)
        resized = fn.resize(fn.decoders.image(files, adjust_orientation=True), resize_longer=50)
        images = fn.pad(resized, align=32)
        return images, fn.follow(images, boxes), fn.peek_image_shape(files), fn.shapes(resized)

    _, boxes, originals, sizes = outputs(pipeline(graph))
    scales = [np.tile(a[1::-1] / b[1::-1], 2) for a, b in zip(originals, sizes, strict=True)]
    mapped = [own * scale for own, scale in zip(boxes, scales, strict=True)]
    assert_same(mapped, [scene.boxes for scene in SCENES], 1e-4)
