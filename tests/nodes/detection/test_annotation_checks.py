"""Annotations that would not fit their images are refused, and their nearest neighbours run."""

import json

import numpy as np
import pytest
from PIL import Image
from support import assert_same, outputs, picture, pipeline

from rocal import DataError, GraphError, fn

MASK = np.zeros((32, 48), np.uint8)
MASK[4:20, :15] = 20


def write_scenes(root, count=6, orientation=1, mask_orientation=1, square=False):
    """Each image is bright where its mask is 20, as they are stored."""
    mask = MASK[:, :32] if square else MASK
    for folder, pixels, turn in [
        ("images", mask * 10, orientation),
        ("masks", mask, mask_orientation),
    ]:
        (root / folder).mkdir()
        (exif := Image.Exif())[0x0112] = turn
        for index in range(count):
            Image.fromarray(pixels).save(root / folder / f"{index}.png", exif=exif)
    return root


def scenes(root, ops, **decoder):
    def graph():
        images = fn.decoders.image(fn.readers.file(root / "images")[0], **decoder)
        return ops(images, fn.decoders.image(fn.readers.file(root / "masks")[0], output_type="RAW"))

    return outputs(pipeline(graph))


def assert_fit(images, masks):
    assert_same([image[..., :1] for image in images], [10 * mask for mask in masks])


def coin():
    return fn.random.coin_flip()


MOVES = {
    "mirror": lambda x: fn.flip(x, horizontal=1),
    "coin": lambda x: fn.crop_mirror_normalize(x, mirror=coin(), output_dtype="uint8"),
    "window": lambda x: fn.random_resized_crop(x, size=16, interpolation_type="nearest"),
    "place": lambda x: fn.crop(x, crop=16, crop_pos_x=fn.random.uniform(range=(0, 1))),
    "zoom": lambda x: fn.crop(fn.resize(x, scale=(1, 2), interpolation_type="nearest"), crop=16),
    "turn": lambda x: fn.rotate(x, angle=None, interpolation_type="nearest"),
    "branch": lambda x: fn.random_apply(x, lambda y: fn.center_crop(y, crop=16)),
}


@pytest.mark.parametrize("move", MOVES.values(), ids=MOVES)
def test_a_raw_mask_must_move_with_its_image(tmp_path, move):
    root = write_scenes(tmp_path)
    with pytest.raises(GraphError, match=r"fn\.follow\(images, masks\)"):
        scenes(root, lambda image, mask: (move(image), mask))
    with pytest.raises(GraphError, match=r"fn\.follow\(images, masks\)"):
        scenes(root, lambda image, mask: (move(image), fn.follow(image, mask)))
    assert_fit(*scenes(root, lambda image, mask: (moved := move(image), fn.follow(moved, mask))))


@pytest.mark.parametrize("name", ["coin", "window", "place", "zoom", "turn"])
def test_the_same_op_with_other_draws_is_refused(tmp_path, name):
    with pytest.raises(GraphError, match="would not match"):
        scenes(write_scenes(tmp_path, 16), lambda *both: tuple(map(MOVES[name], both)))


def test_a_mask_may_take_the_same_arguments_as_its_image(tmp_path):
    def ops(*both):
        mirror, place = coin(), fn.random.uniform(range=(0, 1))
        return tuple(
            fn.crop(fn.flip(x, horizontal=mirror), crop=20, crop_pos_x=place) for x in both
        )

    assert_fit(*scenes(write_scenes(tmp_path), ops))


def test_a_mask_may_stay_at_full_size_for_evaluation(tmp_path):
    def ops(image, mask):
        image = fn.center_crop(fn.resize(image, resize_shorter=20), crop=20)
        return fn.pad(image, align=32), mask

    assert_same(scenes(write_scenes(tmp_path), ops)[1], [MASK[..., None]] * 6)


def test_a_mask_needs_to_fit_only_one_view(tmp_path):
    plain, _, masks = scenes(write_scenes(tmp_path), lambda x, mask: (x, MOVES["window"](x), mask))
    assert_fit(plain, masks)


@pytest.mark.parametrize(
    "op",
    [
        lambda x, **given: fn.resize(x, size=(21, 70), **given),
        lambda x, **given: fn.random_resized_crop(x, size=19, random_area=(0.9, 1), **given),
        lambda x, **given: fn.rotate(fn.cast(x, "uint16"), angle=20, **given),
    ],
)
def test_raw_images_are_not_blended_unless_asked(tmp_path, op):
    root = write_scenes(tmp_path, 1)
    ((nearest,),) = scenes(root, lambda _, mask: op(mask))
    ((blended,),) = scenes(root, lambda _, mask: op(mask, interpolation_type="linear"))
    assert set(np.unique(nearest)) == {0, 20} < set(np.unique(blended))


def followed(image, mask):
    return image, fn.follow(image, mask)


@pytest.mark.parametrize(("orientation", "square"), [(2, False), (3, False), (4, False), (6, True)])
def test_a_turn_that_sizes_cannot_check_must_be_stated(tmp_path, orientation, square):
    root = write_scenes(tmp_path, 1, orientation, square=square)
    for ops in (followed, lambda *both: both):
        with pytest.raises(DataError, match=r"0\.png.*adjust_orientation=True"):
            scenes(root, ops)
        assert_fit(*scenes(root, ops, adjust_orientation=False))
        assert len(scenes(root, ops, adjust_orientation=True)[0]) == 1
    assert len(scenes(root, lambda image, _: image)[0]) == 1


def test_a_mask_with_the_photos_own_orientation_needs_nothing(tmp_path):
    assert_fit(*scenes(write_scenes(tmp_path, 1, 3, 3), followed))


def test_a_mask_of_the_upright_size_needs_nothing(tmp_path):
    root = write_scenes(tmp_path, 1, 6)
    Image.fromarray(np.rot90(MASK, -1)).save(root / "masks/0.png")
    assert_fit(*scenes(root, followed))


def write_coco(root, width=48, height=32):
    contents = {
        "images": [{"id": 1, "file_name": "0.png", "height": height, "width": width}],
        "annotations": [{"id": 1, "image_id": 1, "category_id": 1, "bbox": [0, 4, 15, 16]}],
        "categories": [{"id": 1, "name": "wall"}],
    }
    (root / "coco.json").write_text(json.dumps(contents))

    def graph(with_boxes=True, **decoder):
        files, boxes, _ = fn.readers.coco(root / "coco.json", file_root=root / "images")
        images = fn.decoders.image(files, **decoder)
        return (images, boxes) if with_boxes else images

    return graph


def test_cocos_boxes_need_it_too_and_so_do_rocals_getters(tmp_path):
    graph = write_coco(write_scenes(tmp_path, 1, 3))
    with pytest.raises(DataError, match="adjust_orientation"):
        outputs(pipeline(graph))
    (pipe := pipeline(lambda: graph(with_boxes=False))).run()
    with pytest.raises(DataError, match="adjust_orientation"):
        pipe.get_bounding_box_cords()
    (image,), (((left, top, right, bottom),),) = outputs(
        pipeline(lambda: graph(adjust_orientation=False))
    )
    assert (image[int(top) : int(bottom), int(left) : int(right)] == 200).all()


def test_cocos_size_settles_a_quarter_turn_if_there_is_one(tmp_path):
    root = write_scenes(tmp_path, 1, 6)
    assert outputs(pipeline(write_coco(root, 32, 48)))[0][0].shape == (48, 32, 3)
    with pytest.raises(DataError, match="adjust_orientation"):
        outputs(pipeline(write_coco(root, None, None)))


def test_relative_boxes_go_by_their_decoders_orientation(tmp_path):
    path = write_scenes(tmp_path, 1, 6) / "images/0.png"

    def graph(**decoder):
        file, whole = fn.external_source(samples=[(str(path), np.float32([[0, 0, 1, 1]]))])
        boxes = fn.as_boxes(file, whole, relative=True)
        return fn.decoders.image(file, **decoder), boxes, fn.peek_image_shape(file)

    with pytest.raises(DataError, match="adjust_orientation"):
        outputs(pipeline(graph))
    for turned, (height, width) in {True: (48, 32), False: (32, 48)}.items():
        _, (boxes,), (shape,) = outputs(pipeline(lambda t=turned: graph(adjust_orientation=t)))
        assert (boxes.tolist(), shape.tolist()) == ([[0, 0, width, height]], [height, width, 3])


def objects(ops, **options):
    """Each sample has a box in every corner, a label for each, and a caption of 2 to 9 tokens."""
    boxes = np.float32([[x, y, x + 8, y + 8] for x in (0, 32) for y in (0, 32)])
    rows = [(picture(40, 40), boxes, np.arange(4), np.arange(2 + i)) for i in range(8)]

    def graph():
        images, corners, labels, tokens = fn.external_source(samples=rows)
        return ops(images, fn.as_boxes(images, corners), labels, tokens)

    return outputs(pipeline(graph, **options))


def corner(images):
    return fn.crop(images, crop=(40, 20), crop_pos_x=1.0)


@pytest.mark.parametrize("passed", [lambda x: x, fn.pad, lambda x: fn.pad(x - 1, size=6)])
def test_labels_that_stay_behind_are_refused(passed):
    def ops(images, boxes, labels, _):
        return (images := corner(images)), fn.pad(fn.follow(images, boxes)), passed(labels)

    with pytest.raises(GraphError, match=r"4 objects.*keeps 2.*fn\.follow\(images, boxes, labels"):
        objects(ops, on_error="skip")


def test_so_are_masks_and_polygons_that_follow_by_themselves(data):
    def graph(name):
        path = data("coco/annotations/instances_val2017.json")
        files, boxes, _ = fn.readers.coco(path, file_root=data("coco/val2017"))
        images = fn.random_resized_crop(fn.decoders.image(files), size=32)
        return images, fn.follow(images, boxes), fn.follow(images, getattr(files, name))

    for name in ("masks", "polygons"):
        with pytest.raises(GraphError, match="through one call"):
            outputs(pipeline(lambda name=name: graph(name)))


@pytest.mark.parametrize("batch_size", [1, 4])
def test_a_caption_need_not_follow(batch_size):
    def ops(images, boxes, labels, tokens):
        return (images := corner(images)), *fn.follow(images, boxes, labels), tokens

    _, _, labels, tokens = objects(ops, batch_size=batch_size)
    assert_same(labels, [[2, 3]] * 8)
    assert list(map(len, tokens)) == list(range(2, 10))


def test_labels_need_not_follow_if_no_box_is_dropped_and_each_view_has_its_own():
    def ops(images, boxes, labels, _):
        small, cut = fn.resize(images, size=(8, 8)), corner(images)
        return small, cut, fn.follow(small, boxes), labels, *fn.follow(cut, boxes, labels)

    *_, all_labels, _, cut_labels = objects(ops)
    assert_same([all_labels[0], cut_labels[0]], [[0, 1, 2, 3], [2, 3]])


def keypoints(move, marked=(), **following):
    def graph():
        points = np.float32([[[2, 3, 1], [30, 5, 1]]])
        images, given = fn.external_source(samples=[(picture(40, 40), points)], kinds={1: "list"})
        given = fn.as_keypoints(images, given, num_joints=2, **dict(marked))
        return fn.follow(move(images), given, **following)

    return outputs(pipeline(graph))[0][0][0, :, 0].tolist()


def test_a_mirror_needs_flip_pairs():
    mirror = MOVES["mirror"]
    for move in (mirror, lambda x: fn.transpose(x, perm=(1, 0, 2))):
        with pytest.raises(GraphError, match="flip_pairs"):
            keypoints(move)
    assert keypoints(mirror, {"flip_pairs": [(0, 1)]}) == [10, 38]
    assert keypoints(mirror, flip_pairs=[(0, 1)]) == [10, 38]
    assert keypoints(mirror, {"flip_pairs": []}) == [38, 10]
    assert keypoints(lambda x: fn.resize(x, size=(80, 80))) == [4, 60]
