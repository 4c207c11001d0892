"""`resize(scale=)`, crops that pad, and `crop_offset`, as segmentation and diffusion use them."""

import numpy as np
import pytest
import torch
from PIL import Image
from support import assert_same, outputs, picture, pipeline, run, save_images
from torchvision import tv_tensors
from torchvision.transforms import v2

from rocal import DataError, GraphError, fn, samplers
from rocal.plugin.pytorch import TorchLoader

SIZES = np.random.default_rng(0).integers(5, 40, (24, 2)).tolist()
IMAGES = [picture(height, width) for height, width in SIZES]
MASKS = [image[..., 0] % 19 for image in IMAGES]
CROP, FILL = (19, 22), (124, 116, 104)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("scenes")
    save_images(root / "images", IMAGES)
    save_images(root / "masks", MASKS)
    return root


def scenes(root, **options):
    files, _ = fn.readers.file(root / "images", **options)
    return (
        files,
        fn.decoders.image(files),
        fn.decoders.mask(fn.readers.paired(files, root / "masks")),
    )


def anywhere():
    return {name: fn.random.uniform(range=(0, 1)) for name in ("crop_pos_y", "crop_pos_x")}


def planar(image):
    return torch.from_numpy(image).permute(2, 0, 1)


def test_a_padding_crop_matches_torchvisions_random_crop(backend, root, monkeypatch):
    def graph():
        files, images, masks = scenes(root)
        place = anywhere()
        boxes = fn.as_boxes(files, 0 * place["crop_pos_x"] + [[1, 2, 5, 4]], format="ltrb")
        images = fn.crop(images, crop=CROP, pad_if_needed=True, fill_value=FILL, **place)
        return images, *fn.follow(images, masks, boxes, fill_value=255), *place.values()

    made = zip(*outputs(pipeline(graph, 8, **backend)), strict=True)
    fill = {tv_tensors.Image: FILL, tv_tensors.Mask: 255}
    oracle = v2.RandomCrop(CROP, pad_if_needed=True, fill=fill)
    for source, ids, (image, mask, boxes, *shares) in zip(IMAGES, MASKS, made, strict=True):
        # torchvision draws a place for each side that differs from the crop's. It gets ours.
        draws = [s for s, side, c in zip(shares, ids.shape, CROP, strict=True) if side != c]
        monkeypatch.setattr(torch, "randint", lambda _, n, size: round(draws.pop(0) * (n - 1)))  # noqa: B023
        box = tv_tensors.BoundingBoxes([[1.0, 2, 5, 4]], format="XYXY", canvas_size=ids.shape)
        wanted = oracle(tv_tensors.Image(planar(source)), tv_tensors.Mask(ids), box)
        kept = wanted[2][(wanted[2][:, 2:] > wanted[2][:, :2]).all(dim=1)]
        assert_same([image, mask, boxes], [wanted[0].permute(1, 2, 0), wanted[1], kept])


def test_a_padding_centre_crop_matches_torchvision(backend, root):
    actual = run(
        root / "images", lambda x: fn.center_crop(x, crop=CROP, pad_if_needed=True), **backend
    )
    assert_same(actual, [v2.CenterCrop(CROP)(planar(each)).permute(1, 2, 0) for each in IMAGES])


def test_padding_is_mirrored_and_normalised_with_the_image(backend, root):
    window = {"crop": CROP, "crop_pos_x": 0.8, "pad_if_needed": True, "fill_value": FILL}
    cropped = run(root / "images", lambda x: fn.crop(x, **window))

    def ops(images):
        return fn.crop_mirror_normalize(images, mirror=1, mean=FILL, std=64, **window)

    assert_same(
        run(root / "images", ops, **backend), [(c[:, ::-1] - np.array(FILL)) / 64 for c in cropped]
    )


@pytest.mark.parametrize("per_batch", [False, True])
def test_padded_crops_come_stacked(root, per_batch):
    def graph():
        _, images, masks = scenes(root)
        side = fn.random.choice([30, 50], per_batch=True) if per_batch else 50
        images = fn.crop(fn.resize(images, scale=(0.5, 2)), crop=side, pad_if_needed=True)
        return images, fn.follow(images, masks, fill_value=-100)

    for images, masks in TorchLoader(pipeline(graph)):
        assert images.shape[:3] == masks.shape in [(4, 30, 30), (4, 50, 50)]
        assert not images[masks == -100].any()


@pytest.mark.parametrize("kind", ["bilinear", "bicubic"])
def test_a_random_scale_matches_pillow_and_moves_masks(backend, root, kind):
    pytest.importorskip("PIL", minversion="13")  # Earlier ones always resize the width first.

    def graph():
        _, images, masks = scenes(root)
        scale = fn.random.uniform(range=(0.5, 2))
        images = fn.resize(images, scale=scale, interpolation_type=kind)
        return images, fn.follow(images, masks), scale

    images, masks, scales = outputs(pipeline(graph, 8, **backend))
    sizes = [[int(n * float(s) + 0.5) for n in size] for size, s in zip(SIZES, scales, strict=True)]
    method = Image.Resampling[kind.upper()]
    pairs = zip(IMAGES, sizes, strict=True)
    # Pillow rounds between its two passes.
    assert_same(images, [np.array(Image.fromarray(i).resize(s[::-1], method)) for i, s in pairs], 1)
    for mask, source, size in zip(masks, MASKS, sizes, strict=True):
        y, x = (
            (2 * np.arange(n) + 1) * m // (2 * n) for n, m in zip(size, source.shape, strict=True)
        )
        assert_same([mask], [source[y][:, x]])


def test_a_pair_is_a_range_of_scales_for_both_sides(root):
    images = run(root / "images", lambda x: fn.resize(x, size=(100, 200), scale=(0.5, 2)))
    heights, widths = np.array([image.shape[:2] for image in images]).T
    assert 50 <= heights.min() < 80 < 170 < heights.max() <= 200
    assert (abs(widths - 2 * heights) <= 1).all()


@pytest.mark.parametrize(
    ("arguments", "size"),
    [
        ({"scale": 0.25}, (5, 8)),
        ({"scale": 0.001}, (1, 1)),
        ({"scale": 4, "max_size": 60}, (40, 60)),
        ({"scale": 2, "scaling_mode": "default", "resize_width": 0}, (40, 60)),
        ({"scale": 1.5, "resize_shorter": 40}, (60, 90)),
        ({"scale": 0.5, "size": (60, 60), "scaling_mode": "not_larger"}, (20, 30)),
    ],
)
def test_scale_multiplies_the_size_that_other_arguments_give(tmp_path, arguments, size):
    def ops(images):
        scaled = fn.resize(fn.resize(images, size=(20, 30)), **arguments)
        assert scaled.info.shape == (*size, 3)
        return scaled

    assert run(save_images(tmp_path, IMAGES[:1]), ops)[0].shape == (*size, 3)


def test_a_scale_for_the_batch_gives_stacked_images(root):
    def graph():
        scale = fn.random.choice([1, 2], per_batch=True)
        return fn.resize(scenes(root)[1], size=(4, 6), scale=scale)

    assert {batch[0].shape[1:3] for batch in TorchLoader(pipeline(graph, 2))} == {(4, 6), (8, 12)}


@pytest.mark.parametrize("mirror_first", [True, False])
def test_buckets_come_with_the_sizes_and_offsets_that_sdxl_wants(backend, root, mirror_first):
    buckets = [(16, 16), (12, 20), (20, 12)]

    def graph():
        files, images, _ = scenes(root, sampler=samplers.AspectRatio(buckets))
        size, mirror = files.bucket_size, fn.random.coin_flip()
        images = fn.resize(images, size=size, scaling_mode="not_smaller")
        covering = fn.shapes(images)
        images = fn.flip(images, horizontal=mirror * mirror_first)
        images = fn.crop(images, crop=size, **anywhere())
        images = fn.flip(images, horizontal=mirror * (not mirror_first))
        original = fn.slice(fn.peek_image_shape(files), shape=[2])
        return images, original, fn.crop_offset(images), size, covering, mirror, files.names

    offsets = []
    for batch in TorchLoader(pipeline(graph, **backend), device="cpu"):
        assert batch[0].shape[1:3] in buckets
        for image, original, (top, left), size, covering, mirror, name in zip(*batch, strict=True):
            source = IMAGES[int(name[:4])]
            assert tuple(original) == source.shape[:2]
            assert (covering[:2] - size).min() == 0
            whole = Image.fromarray(source).resize(covering[[1, 0]].tolist(), Image.BILINEAR)
            whole = np.array(whole)[:, :: -1 if mirror else 1]
            # Pillow rounds between its two passes.
            assert_same([image.numpy()], [whole[top : top + size[0], left : left + size[1]]], 1)
            offsets.append((top, left))
    assert len(offsets) == len(IMAGES)
    assert np.any(offsets, axis=0).all()


def test_an_offset_counts_later_resizes_and_padding(root):
    def ops(images):
        images = fn.center_crop(fn.resize(images, size=(20, 10)), crop=14, pad_if_needed=True)
        return fn.crop_offset(fn.resize(images, scale=3))

    assert run(root / "images", ops)[0].tolist() == [9, -6]


@pytest.mark.parametrize(
    ("ops", "message"),
    [
        (lambda x: fn.resize(x, scale=0), "scale must be a number from"),
        (lambda x: fn.resize(x, scale=(2, 1)), r"scale must be \[lower, upper\]"),
        (lambda x: fn.resize(x, scale=2, scaling_mode="not_larger"), "give resize_width"),
        (lambda x: fn.crop(x, crop=9, fill_value=3), "fill_value needs pad_if_needed"),
        (lambda x: fn.crop(x, pad_if_needed=True), "pad_if_needed needs a size"),
        (lambda x: fn.crop_offset(fn.rotate(x, angle=9)), "only crops, resizes, flips"),
    ],
)
def test_mistakes_are_refused(root, ops, message):
    with pytest.raises(GraphError, match=message):
        run(root / "images", ops)


def test_a_scale_past_the_size_limit_names_the_file(root):
    with pytest.raises(DataError, match=r"0000\.png.*is past"):
        run(root / "images", lambda x: fn.resize(x, scale=30_000))
