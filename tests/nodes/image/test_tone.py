"""The colour ops that have torchvision's meaning."""

import itertools

import numpy as np
import pytest
import torch
from support import assert_same, oracle, picture, samples, save_images
from support.oracle import (
    EXACT,
    FLOAT_NOISE,
    GREY_ROUNDING,
    GREY_WEIGHT,
    ROUNDING,
    apply,
    pictures,
    reference,
)
from torchvision.transforms.v2 import functional as tv

from rocal import fn
from rocal.errors import GraphError

ADJUST = {
    "brightness": tv.adjust_brightness,
    "contrast": tv.adjust_contrast,
    "saturation": tv.adjust_saturation,
    "hue": tv.adjust_hue,
}


def solarize(image, threshold):
    return tv.solarize(image, threshold / 255 if image.is_floating_point() else threshold)


def equalize(image):
    """torchvision puts floats in bins of 1 / 256, and rocal at the nearest of 256 levels."""
    if image.is_floating_point():
        return tv.equalize((image * 255).round().to(torch.uint8)) / 255
    return tv.equalize(image)


def jitter(name):
    return lambda x, value: fn.color_jitter(x, **{name: value})


FACTORS = [0.0, 0.3, 1.0, 1.4, 2.0]
# The op, its oracle, the values that samples take in turn, and the tolerances for bytes and floats.
CASES = {
    "brightness": (jitter("brightness"), tv.adjust_brightness, FACTORS, ROUNDING, FLOAT_NOISE),
    "contrast": (jitter("contrast"), tv.adjust_contrast, FACTORS, GREY_ROUNDING, GREY_WEIGHT),
    "saturation": (jitter("saturation"), tv.adjust_saturation, FACTORS, GREY_ROUNDING, GREY_WEIGHT),
    "hue": (jitter("hue"), tv.adjust_hue, [-0.5, -0.1, 0.0, 0.23, 0.5], ROUNDING, FLOAT_NOISE),
    "grey 1": (
        lambda x, _: fn.grayscale(x, num_output_channels=1),
        tv.rgb_to_grayscale,
        [1],
        ROUNDING,
        GREY_WEIGHT,
    ),
    "grey 3": (
        lambda x, _: fn.grayscale(x, num_output_channels=3),
        tv.rgb_to_grayscale,
        [3],
        ROUNDING,
        GREY_WEIGHT,
    ),
    "invert": (lambda x, _: fn.invert(x), lambda x, _: tv.invert(x), [0], EXACT, FLOAT_NOISE),
    "solarize": (
        lambda x, t: fn.solarize(x, threshold=t),
        solarize,
        [0, 77.5, 128, 255],
        EXACT,
        FLOAT_NOISE,
    ),
    "posterize": (lambda x, n: fn.posterize(x, bits=n), tv.posterize, range(9), EXACT, FLOAT_NOISE),
    "autocontrast": (
        lambda x, _: fn.autocontrast(x),
        lambda x, _: tv.autocontrast(x),
        [0],
        ROUNDING,
        FLOAT_NOISE,
    ),
    "equalize": (lambda x, _: fn.equalize(x), lambda x, _: equalize(x), [0], EXACT, FLOAT_NOISE),
}


def check(name, images, **options):
    op, function, values, *tolerances = CASES[name]
    values = np.resize(np.array(values), len(images)).tolist()
    actual = apply(images, op, values, **options)
    assert actual[0].dtype == images[0].dtype
    expected = [reference(function, *each) for each in zip(images, values, strict=True)]
    oracle.assert_close(actual, expected, *tolerances)


def full_jitter(images):
    return fn.color_jitter(images, brightness=0.4, contrast=0.4, saturation=0.4, hue=0.1)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("dtype", oracle.DTYPES)
def test_matches_torchvision(name, dtype):
    for channels in (1, 3):
        check(name, pictures(dtype, channels))


@pytest.mark.parametrize("name", CASES)
def test_matches_torchvision_on_photos(name, data):
    check(name, oracle.photos(data))


@pytest.mark.parametrize(
    "name", ["brightness", "contrast", "saturation", "hue", "grey 1", "autocontrast"]
)
def test_bytes_are_rounded_to_the_nearest_level(name):
    op, function, values, _, noise = CASES[name]
    values = np.resize(values, len(oracle.SIZES)).tolist()
    exact = [reference(function, *each) for each in zip(pictures("float32"), values, strict=True)]
    assert_same(apply(pictures(), op, values), exact, 0.5 + noise)


@pytest.mark.parametrize(
    "op",
    [full_jitter, fn.grayscale, fn.invert, fn.solarize, fn.posterize, fn.autocontrast, fn.equalize],
)
def test_same_everywhere(op):
    oracle.assert_same_everywhere(op, pictures())


def test_one_grey_channel_is_the_same_everywhere():
    oracle.assert_same_everywhere(lambda x: fn.grayscale(x, num_output_channels=1), pictures())
    grey = pictures(channels=1)
    oracle.assert_same_everywhere(lambda x: fn.grayscale(x, num_output_channels=3), grey)


def test_gpu_gives_the_same_bits(gpu):
    def ops(x):
        x = fn.posterize(fn.solarize(fn.equalize(full_jitter(x)), threshold=200), bits=7)
        return fn.grayscale(fn.invert(fn.autocontrast(x)), num_output_channels=1)

    assert_same(apply(pictures(), ops, device=gpu), apply(pictures(), ops, optimize=False))


def test_flat_channels_stay():
    image = picture(20, 30)
    image[..., 1] = 77
    for op in (fn.autocontrast, fn.equalize):
        assert (apply([image], op)[0][..., 1] == 77).all()


@pytest.mark.parametrize(
    "names",
    [names for count in (2, 3, 4) for names in itertools.combinations(ADJUST, count)],
    ids="+".join,
)
def test_every_order_is_equally_likely_and_gives_torchvisions_result(names):
    """The factors are large enough to saturate, without which some steps would commute."""
    amounts = {"brightness": 1.7, "contrast": 1.6, "saturation": 1.9, "hue": 0.2}
    image = (picture(8, 12) / 255).astype(np.float32)

    def in_order(image, order):
        for name in order:
            image = ADJUST[name](image, amounts[name])
        return image

    candidates = [reference(in_order, image, order) for order in itertools.permutations(names)]
    actual = apply(
        [image] * 1200, lambda x: fn.color_jitter(x, **{n: [amounts[n]] * 2 for n in names})
    )
    found = oracle.nearest(np.array(actual) * 255, candidates)
    # Later steps scale the error of earlier ones.
    assert np.abs(np.array(actual) * 255 - np.array(candidates)[found]).max() < 4 * GREY_WEIGHT
    oracle.assert_frequencies(found, np.ones(len(candidates)))


@pytest.mark.parametrize(
    ("spread", "low", "high"), [(0.4, 0.6, 1.4), (1.5, 0, 2.5), ((2, 3), 2, 3)]
)
def test_factors_are_uniform(spread, low, high):
    actual = apply(
        [np.full((1, 1, 1), 0.25, "f")] * 1000, lambda x: fn.color_jitter(x, brightness=spread)
    )
    oracle.assert_same_distribution(np.ravel(actual) * 4, np.linspace(low, high, 10_000))


def test_turns_are_uniform():
    actual = np.reshape(
        apply([np.array([[[1, 0, 0]]], "f")] * 1000, lambda x: fn.color_jitter(x, hue=0.1)), (-1, 3)
    )
    oracle.assert_same_distribution(
        (actual[:, 1] - actual[:, 2]) / 6, np.linspace(-0.1, 0.1, 10_000)
    )


def test_no_jitter_changes_nothing():
    assert_same(apply(pictures(), fn.color_jitter), pictures())
    assert_same(apply(pictures(), lambda x: fn.color_jitter(x, hue=None)), pictures())


def test_frames_share_their_draws_and_have_their_own_statistics(tmp_path):
    frames = pictures(sizes=[(12, 16)] * 6)
    save_images(tmp_path / "clip", frames)
    actual = samples(oracle.clips(tmp_path, full_jitter))
    for frame in range(3):
        assert_same([clip[frame] for clip in actual], apply(frames[frame::3], full_jitter))


def test_golden_jitter():
    actual = apply([np.array([[[200, 90, 30], [20, 60, 140]]], np.uint8)] * 3, full_jitter)
    assert [image.ravel().tolist() for image in actual] == [
        [177, 157, 18, 47, 26, 139],
        [255, 0, 36, 0, 175, 206],
        [255, 15, 66, 12, 175, 193],
    ]


@pytest.mark.parametrize(
    ("op", "arguments", "message"),
    [
        (fn.color_jitter, {"hue": 0.6}, "hue is the most turns to draw, up to 0.5"),
        (fn.color_jitter, {"contrast": -1}, "contrast must be a number of at least 0"),
        (fn.color_jitter, {"brightness": (2, 1)}, r"brightness must be \[lower, upper\]"),
        (fn.grayscale, {"num_output_channels": 2}, "must be 1 or 3"),
        (fn.posterize, {"bits": 2.5}, "bits must be a whole number from 0 to 8"),
        (fn.solarize, {"threshold": 300}, "threshold must be a number from 0 to 256"),
    ],
)
def test_wrong_arguments(op, arguments, message):
    with pytest.raises(GraphError, match=message):
        apply(pictures(), lambda x: op(x, **arguments))


def test_a_threshold_may_be_drawn_from_a_range_that_ends_in_an_edge():
    images = pictures()

    def ops(x):
        threshold = fn.random.uniform(range=[100, fn.schedule({0: 100})])
        return fn.solarize(x, threshold=threshold)

    assert_same(apply(images, ops), [np.where(each >= 100, 255 - each, each) for each in images])
