"""Numbers that were written for other units than the images have are refused."""

import numpy as np
import PIL
import pytest
from PIL import Image, ImageDraw
from support import assert_same, picture, pipeline, run, samples, save_images

from rocal import GraphError, fn
from rocal.plugin.generic import ROCALClassificationIterator

IMAGE = picture(12, 16)
UNIT = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}
BYTES = {"mean": [123.675, 116.28, 103.53], "std": [58.395, 57.12, 57.375]}
NORMALISED = (IMAGE - np.array(BYTES["mean"])) / BYTES["std"]
NORMALISERS = {
    "crop": fn.crop_mirror_normalize,
    "resize": lambda x, **given: fn.resize_mirror_normalize(x, size=(12, 16), **given),
    "plain": lambda x, mean, std: fn.normalize(x, mean=mean, stddev=std),
}
COLOUR_OPS = [
    *(fn.brightness, fn.contrast, fn.exposure, fn.gamma_correction, fn.color_twist, fn.color_temp),
    *(fn.vignette, fn.snp_noise, fn.snow, fn.rain, fn.fog, fn.sharpness, fn.invert, fn.solarize),
    *(fn.posterize, fn.autocontrast, fn.equalize, fn.trivial_augment, fn.rand_augment),
    lambda x: fn.color_jitter(x, brightness=0.1),
]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return save_images(tmp_path_factory.mktemp("values"), [IMAGE])


def unit(images):
    return fn.cast(images, "float32", rescale=True)


def levels(images):
    return fn.cast(images, "float32")


@pytest.mark.parametrize("op", NORMALISERS.values(), ids=NORMALISERS)
def test_statistics_must_be_in_the_images_units(root, op):
    right = [(lambda x: x, BYTES), (levels, BYTES), (unit, UNIT), (lambda x: x / 255, UNIT)]
    for before, statistics in right:
        actual = run(root, lambda x, b=before, s=statistics: op(b(x), **s))
        assert_same(actual, [NORMALISED], 1e-5)  # float32's error.
        other = UNIT if statistics is BYTES else BYTES
        with pytest.raises(GraphError, match="by 255"):
            run(root, lambda x, b=before, s=other: op(b(x), **s))


@pytest.mark.parametrize("op", NORMALISERS.values(), ids=NORMALISERS)
def test_no_image_is_normalised_twice_but_it_may_be_undone(root, op):
    with pytest.raises(GraphError, match="normalised already"):
        run(root, lambda x: op(fn.crop_mirror_normalize(x, **BYTES), **UNIT))
    mean, std = np.array(BYTES["mean"]), np.array(BYTES["std"])
    undone = run(root, lambda x: op(op(x, **BYTES), mean=list(-mean / std), std=list(1 / std)))
    assert_same(undone, [IMAGE], 1e-3)
    darkened = run(root, lambda x: op(x - 10, **BYTES))
    assert_same(darkened, [NORMALISED - 10 / std], 1e-5)


def test_a_binary_mask_may_have_a_small_mean(tmp_path):
    mask = (IMAGE[..., 0] > 128).astype(np.uint8)
    ops = lambda x: fn.crop_mirror_normalize(x, mean=0.5, std=0.5)  # noqa: E731
    actual = run(save_images(tmp_path, [mask]), ops, {"output_type": "RAW"})
    assert_same(actual, [2.0 * mask[..., None] - 1])


@pytest.mark.parametrize("op", COLOUR_OPS)
def test_a_colour_op_needs_floats_from_0_to_1(root, op):
    for wrong in (levels, lambda x: fn.flip(x + 1, vertical=1)):
        with pytest.raises(GraphError, match=r"from 0 to 1.*rescale=True"):
            run(root, lambda x, wrong=wrong: op(wrong(x)))
    with pytest.raises(GraphError, match="Normalise them after"):
        run(root, lambda x: op(fn.crop_mirror_normalize(x, **BYTES)))
    (expected,) = run(root, lambda x: op(unit(x)))
    assert_same(run(root, lambda x: op(unit(levels(x)))), [expected])


@pytest.mark.parametrize(("pixels", "refused"), [(IMAGE * 1.0, True), (IMAGE / 255, False)])
def test_a_python_sources_floats_are_judged_by_its_first_samples(pixels, refused):
    pipe = pipeline(lambda: fn.invert(fn.external_source(samples=[pixels.astype(np.float32)])))
    if refused:
        with pytest.raises(GraphError, match="run from 0 to 255"):
            samples(pipe)
    else:
        assert_same(samples(pipe), [1 - pixels], 1e-6)


def through_iterator(root, ops, **statistics):
    pipe = pipeline(lambda: ops(fn.decoders.image(fn.readers.file(root)[0])), 1, **statistics)
    return next(iter(ROCALClassificationIterator(pipe)))[0][0][0]


@pytest.mark.parametrize(
    "ops",
    [
        lambda x: fn.crop_mirror_normalize(x, **BYTES),
        lambda x: fn.crop_mirror_normalize(unit(x), **UNIT),
        lambda x: fn.normalize(x, mean=BYTES["mean"], stddev=BYTES["std"]),
        lambda x: (x - BYTES["mean"]) / BYTES["std"],
    ],
)
@pytest.mark.parametrize(
    "statistics", [UNIT, {"mean": [123.7, 116.3, 103.5], "std": [58.4, 57.1, 57.4]}]
)
def test_the_pipelines_statistics_apply_once_however_they_are_written(root, ops, statistics):
    assert_same([through_iterator(root, ops, **statistics)], [NORMALISED], 1e-5)
    with pytest.raises(GraphError, match="normalised already"):
        through_iterator(root, ops, mean=128, std=128)


def test_the_pipelines_statistics_alone_must_suit_the_images(root):
    assert_same([through_iterator(root, unit, **UNIT)], [NORMALISED], 1e-5)
    with pytest.raises(GraphError, match="by 255"):
        through_iterator(root, fn.copy, **UNIT)


def test_a_flip_that_was_told_nothing_is_refused(root):
    with pytest.raises(GraphError, match="horizontal="):
        run(root, fn.flip)
    assert_same(run(root, lambda x: fn.flip(x, horizontal=False)), [IMAGE])


@pytest.mark.parametrize(
    ("name", "pillows"), [("bicubic", Image.BICUBIC), ("lanczos", Image.LANCZOS)]
)
def test_sharp_edges_resize_as_in_pillow(tmp_path, backend, name, pillows):
    disc = Image.new("RGB", (50, 40), "white")
    ImageDraw.Draw(disc).ellipse([7, 5, 43, 35], fill="black")
    noise = np.random.default_rng(0).integers(0, 2, (40, 50, 3), np.uint8) * 255
    images = [np.array(disc), noise, picture(33, 47)]
    folder = save_images(tmp_path, images)
    sizes = [(59, 73), (80, 100), (20, 25), (40, 9)]
    if not PIL.__version__.startswith(("11.", "12.")):  # Those always resize the width first.
        sizes += np.random.default_rng(1).integers(2, 70, (6, 2)).tolist()
    for size in sizes:
        expected = [Image.fromarray(image).resize(size[::-1], pillows) for image in images]
        actual = run(
            folder, lambda x, s=size: fn.resize(x, size=s, interpolation_type=name), **backend
        )
        assert_same(actual, list(map(np.array, expected)), 1)  # Pillow's weights are fixed-point.


def test_pillows_and_torchvisions_names_for_filters(root):
    modes = pytest.importorskip("torchvision.transforms").InterpolationMode
    for ours, others in {
        "triangular": ["bilinear", Image.Resampling.BILINEAR, modes.BILINEAR],
        "cubic": ["BICUBIC", Image.Resampling.BICUBIC, modes.BICUBIC],
        "nearest": ["nearest-exact", modes.NEAREST_EXACT],
    }.items():
        first, *rest = (
            run(root, lambda x, kind=kind: fn.resize(x, size=(5, 7), interpolation_type=kind))[0]
            for kind in (ours, *others)
        )
        assert_same(rest, [first] * len(rest))
    turned = run(root, lambda x: fn.rotate(x, angle=9, interpolation_type="bilinear"))
    assert_same(turned, run(root, lambda x: fn.rotate(x, angle=9)))


@pytest.mark.parametrize(("side", "sigma"), [(1, None), (4, None), (7, None), (9, 1.5), (21, 9)])
@pytest.mark.parametrize("per_sample", [False, True])
def test_blur_honours_its_window_and_sigma(root, backend, side, sigma, per_sample):
    offsets = np.arange(side) - (side - 1) // 2
    weights = np.exp(-0.5 * (offsets / (sigma or np.inf)) ** 2)
    weights /= weights.sum()
    padded = np.pad(IMAGE, [((side - 1) // 2, side // 2)] * 2 + [(0, 0)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (side, side), (0, 1))
    expected = windows @ weights @ weights

    def ops(images):
        given = fn.random.uniform(range=(side, side)) if per_sample else side
        return fn.blur(images, window_size=given, sigma=sigma)

    assert_same(run(root, ops, **backend), [expected - 0.5], 0.51)  # It rounds down.
