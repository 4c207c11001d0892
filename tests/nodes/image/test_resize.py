"""Resizes, against torchvision, Pillow, torch and the formulas."""

import functools
import math
import random

import numpy as np
import pytest
import torch
from conftest import gpu_kind
from PIL import Image, ImageOps
from support import assert_same, picture, pipeline, run, samples, save_images
from torchvision.transforms import functional as tv

from rocal import fn, types

IMAGES = [picture(*size) for size in [(1, 1), (2, 67), (45, 3), (13, 22), (64, 48), (90, 301)]]
SIZE = (13, 22)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_images(tmp_path_factory.mktemp("resize"), IMAGES)


@functools.lru_cache(1)  # Each back end in turn asks for the same.
def validated_by_torchvision(folder):
    images = (ImageOps.exif_transpose(Image.open(p)) for p in sorted(folder.rglob("*.*")))
    return [np.array(tv.center_crop(tv.resize(i.convert("RGB"), 256), 224)) for i in images]


def assert_validation_recipe_matches(folder, backend):
    def ops(images):
        return fn.center_crop(fn.resize(images, resize_shorter=256), crop=224)

    # Pillow rounds to 8 bits between its two passes.
    assert_same(run(folder, ops, **backend), validated_by_torchvision(folder), tolerance=1)


def test_validation_recipe_matches_torchvision(tmp_path, backend):
    sizes = [(375, 500), (500, 333), (256, 259), (61, 80), (700, 1021)]
    save_images(tmp_path, [picture(*size) for size in sizes], "jpg")
    assert_validation_recipe_matches(tmp_path, backend)


def test_validation_recipe_matches_torchvision_on_imagenet(data, backend):
    if backend == {"device": "gpu", "optimize": False} and gpu_kind() == "emulated":
        pytest.skip("the emulator would take half a minute. Generated images cover this")
    assert_validation_recipe_matches(data("imagenet-250"), backend)


def resized(folder, backend, **arguments):
    return run(folder, lambda images: fn.resize(images, size=SIZE, **arguments), **backend)


@pytest.mark.parametrize(
    ("arguments", "filter"),
    [
        ({}, Image.BILINEAR),
        ({"interpolation_type": "linear", "antialias": True}, Image.BILINEAR),
        ({"interpolation_type": types.CUBIC_INTERPOLATION}, Image.BICUBIC),
        ({"interpolation_type": np.int64(3)}, Image.LANCZOS),
    ],
)
def test_antialiasing_filters_match_pillow(folder, backend, arguments, filter):
    def plane(values):
        return Image.fromarray(values.astype(np.float32)).resize(SIZE[::-1], filter)

    def ops(images):  # In float32. test_value_ranges.py has bytes, which Pillow rounds twice.
        return fn.resize(fn.cast(images, "float32"), size=SIZE, **arguments)

    expected = [np.dstack([plane(p) for p in i.transpose(2, 0, 1)]) for i in IMAGES]
    assert_same(run(folder, ops, **backend), expected, tolerance=0.001)  # float32 noise.
    if filter == Image.BILINEAR:  # Half a level for rounding.
        assert_same(resized(folder, backend, **arguments), expected, tolerance=0.501)


@pytest.mark.parametrize(
    ("arguments", "mode"),
    [
        ({"interpolation_type": 0}, "nearest-exact"),
        ({"interpolation_type": "LINEAR_INTERPOLATION"}, "bilinear"),
        ({"antialias": False}, "bilinear"),
    ],
)
def test_plain_filters_match_torch(folder, backend, arguments, mode):
    planar = (torch.tensor(image).permute(2, 0, 1)[None].double() for image in IMAGES)
    expected = [torch.nn.functional.interpolate(p, SIZE, mode=mode)[0] for p in planar]
    expected = [e.permute(1, 2, 0).numpy() for e in expected]
    # Half a level for rounding, plus float32 noise.
    assert_same(resized(folder, backend, **arguments), expected, tolerance=0.501)


KERNELS = {
    "gaussian": (1, lambda t: math.exp(-4 * t * t)),
    "lanczos": (3, lambda t: np.sinc(t) * np.sinc(t / 3)),
    "cubic": (2, lambda t: np.polyval([1.5, -2.5, 0, 1] if t < 1 else [-0.5, 2.5, -4, 2], t)),
}


def weights(filter, antialias, source, target):
    """Taps past an edge are dropped when antialiasing, and else repeat the edge."""
    radius, kernel = KERNELS[filter]
    width = max(source / target, 1) if antialias else 1
    matrix = np.zeros((target, source))
    for row in range(target):
        centre = (row + 0.5) * (source / target) - 0.5
        first = math.ceil(centre - radius * width)
        for tap in range(first, first + math.ceil(2 * radius * width)):
            distance = abs(tap - centre) * (1 / width)
            if distance <= radius and (0 <= tap < source or not antialias):
                matrix[row, np.clip(tap, 0, source - 1)] += kernel(distance)
    return matrix / matrix.sum(axis=1, keepdims=True)


@pytest.mark.parametrize(
    ("filter", "antialias"), [("gaussian", True), ("cubic", False), ("lanczos", False)]
)
def test_other_filters_match_their_formula(folder, backend, filter, antialias):
    expected = []
    for image in IMAGES:
        down, across = (weights(filter, antialias, image.shape[a], SIZE[a]) for a in (0, 1))
        expected.append(np.einsum("yh,hwc,xw->yxc", down, image, across, optimize=True))
    actual = resized(folder, backend, interpolation_type=filter, antialias=antialias)
    # Half a level for rounding, plus float32 noise.
    assert_same(actual, [e.clip(0, 255) for e in expected], tolerance=0.501)


def result_sizes(folder, sizes, op=fn.resize, **arguments):
    """Only shapes are asked for, so no pixel is resized."""
    save_images(folder, [np.zeros(size, np.uint8) for size in sizes])
    shapes = run(folder, lambda images: fn.shapes(op(images, **arguments)))
    return [tuple(shape[:2].tolist()) for shape in shapes]


@pytest.mark.parametrize(
    ("mode", "arguments", "expected"),
    [
        ("default", {"size": (10, 20)}, [(10, 20), (10, 20)]),
        ("default", {"size": np.array([10, 20])}, [(10, 20), (10, 20)]),
        ("default", {"resize_width": 20}, [(12, 20), (40, 20)]),
        ("default", {"resize_height": 20}, [(20, 33), (20, 10)]),
        ("default", {"resize_width": 20, "max_size": 30}, [(12, 20), (30, 20)]),
        ("default", {"size": (40, 40), "max_size": [25, 35]}, [(35, 25), (35, 25)]),
        ("default", {"resize_longer": 25}, [(15, 25), (25, 13)]),
        ("default", {"resize_shorter": 25, "max_size": []}, [(25, 41), (50, 25)]),
        ("stretch", {"resize_width": 20}, [(30, 20), (80, 20)]),
        ("stretch", {"resize_width": 20, "max_size": 50}, [(30, 20), (50, 20)]),
        ("not_smaller", {"size": (30, 20)}, [(30, 50), (40, 20)]),
        ("not_smaller", {"size": (30, 20), "max_size": 40}, [(24, 40), (40, 20)]),
        ("not_larger", {"size": (30, 20)}, [(12, 20), (30, 15)]),
        ("not_larger", {"resize_height": 60}, [(60, 100), (60, 30)]),
        ("not_larger", {"resize_height": 60, "max_size": [50, 0]}, [(30, 50), (60, 30)]),
        ("min_max", {"resize_shorter": 20, "resize_longer": 36}, [(20, 33), (36, 18)]),
    ],
)
def test_scaling_modes(tmp_path, mode, arguments, expected):
    assert result_sizes(tmp_path, [(30, 50), (80, 40)], scaling_mode=mode, **arguments) == expected


RANDOM_SIZES = np.random.default_rng(0).integers(20, 700, (60, 2)).tolist()


@pytest.mark.parametrize("max_size", [None, 333])
def test_resize_shorter_rounds_as_torchvision_does(tmp_path, max_size):
    blanks = (Image.new("1", size[::-1]) for size in RANDOM_SIZES)
    expected = [tv.resize(blank, 256, max_size=max_size).size[::-1] for blank in blanks]
    assert result_sizes(tmp_path, RANDOM_SIZES, resize_shorter=256, max_size=max_size) == expected


def test_mask_rcnn_rule(tmp_path):
    def rule(size):
        short, long = sorted(size)
        side = 800 if 800 * long / short <= 1333 else math.floor(1333 * short / long + 0.5)
        return tuple(side * length // short for length in size)

    sizes = [(480, 640), (640, 427), (300, 640), *RANDOM_SIZES]
    actual = result_sizes(tmp_path, sizes, fn.resize_mirror_normalize, scaling_mode="min_max")
    assert actual[:3] == [(800, 1066), (1199, 800), (625, 1333)]
    assert actual == [rule(size) for size in sizes]


def test_a_side_never_shrinks_to_nothing(tmp_path):
    assert result_sizes(tmp_path, [(1, 500)], resize_longer=10) == [(1, 10)]


def test_sizes_from_edges(folder, backend):
    def graph():
        images = fn.decoders.image(fn.readers.file(folder)[0])
        height, width = (fn.random.uniform(range=[1, 40]) for _ in range(2))
        return fn.resize(images, size=(height, width)), height, width

    ((actual, *sides),) = pipeline(graph, batch_size=len(IMAGES), **backend)
    sizes = np.rint([side.numpy() for side in sides]).astype(int).T.tolist()
    pairs = zip(IMAGES, sizes, strict=True)
    expected = [np.array(tv.resize(Image.fromarray(image), size)) for image, size in pairs]
    assert_same(list(actual), expected, tolerance=1)  # Pillow rounds between its two passes.


def random_geometry(rng, images):
    def side():
        return rng.choice([1, 7, 30, 55, fn.random.uniform(range=[1, 60])])

    cap = {"max_size": rng.choice([None, None, 25, (40, 9), (0, 20)])}
    mode = rng.choice(["default", "stretch", "not_smaller", "not_larger"])
    min_max = {"resize_shorter": side(), "resize_longer": side(), "scaling_mode": "min_max"}
    op, arguments = rng.choice(
        [
            (fn.resize, {"size": (side(), rng.choice([0, side()])), "scaling_mode": mode, **cap}),
            (fn.resize, {"size": (side(), side()), "scaling_mode": mode, **cap}),
            (fn.resize, {rng.choice(["resize_shorter", "resize_longer"]): side(), **cap}),
            (fn.resize, min_max | cap),
            (fn.random_resized_crop, {"size": (side(), side())}),
            (fn.crop, {"crop": rng.choice([None, (side(), side()), (0, side())])}),
            (fn.pad, {"size": rng.choice([None, 0, 33]), "align": 4, "border": (0, 3)}),
        ]
    )
    return op(images, **arguments)


def test_max_shape_bounds_every_result(folder):
    bounded = 0
    for seed in range(300):

        def graph(seed=seed):
            rng = random.Random(seed)
            caps = {"max_decoded_height": 50, "max_decoded_width": 60} if seed % 2 else {}
            images = fn.decoders.image(fn.readers.file(folder)[0], **caps)
            for _ in range(rng.randint(1, 3)):
                images = random_geometry(rng, images)
            graph.max_shape = images.info.max_shape
            return fn.shapes(images)

        shapes = np.array(samples(pipeline(graph, batch_size=6, num_threads=1)))
        assert shapes.min() >= 1, seed
        if graph.max_shape:
            bounded += 1
            assert (shapes <= graph.max_shape).all(), seed
    assert bounded > 150


@pytest.mark.parametrize("mode", ["default", "DEFAULT", types.ScalingMode.DEFAULT])
def test_a_scale_alone_takes_any_spelling_of_the_default_mode(folder, mode):
    results = run(folder, lambda x: fn.resize(x, scale=2, scaling_mode=mode))
    assert [each.shape for each in results] == [(2 * len(i), 2 * i.shape[1], 3) for i in IMAGES]
