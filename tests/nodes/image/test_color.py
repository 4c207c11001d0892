"""rocAL's colour ops, against their formulas and colorsys."""

import colorsys

import numpy as np
import pytest
from support import assert_same, run, save_images
from support.any_dtype import (
    DTYPES,
    FORMATS,
    IMAGES,
    assert_uniform,
    check,
    copies,
    each,
    flat,
    levels,
)

from rocal import DataError, GraphError, fn

# Greys, primaries and other colours whose channels tie, and then every level.
TIES = np.stack(np.meshgrid(*[[0, 1, 128, 254, 255]] * 3), axis=-1).reshape(5, 25, 3)
RAMP = np.arange(768).reshape(16, 16, 3) % 256


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    images = [*IMAGES, TIES.astype(np.uint8), RAMP.astype(np.uint8)]
    return save_images(tmp_path_factory.mktemp("color"), images)


def in_hsv(image, degrees=0, factor=1):
    def changed(pixel):
        hue, saturation, value = colorsys.rgb_to_hsv(*pixel)
        saturation = min(max(saturation * factor, 0), 1)
        return colorsys.hsv_to_rgb((hue + degrees / 360) % 1, saturation, value)

    if image.shape[2] == 1:
        return image
    return np.reshape([changed(pixel) for pixel in image.reshape(-1, 3).tolist()], image.shape)


# Each op's formula, and values for each of its arguments.
FORMULAS = {
    "contrast": (
        lambda x, gain, centre: (x - centre) * gain + centre,
        {"contrast": [1.7, 0, 0.4, -1, 3], "contrast_center": [100, 0, 255, 127.5]},
    ),
    "exposure": (lambda x, stops: x * 2.0**stops, {"exposure": [0.7, -2, 0, 64, -64]}),
    "hue": (in_hsv, {"hue": [77.5, 0, -359, 120, 360, -60, 1000]}),
    "saturation": (lambda x, s: in_hsv(x, 0, s), {"saturation": [1.6, 0, 1, 0.3, -0.5, 300]}),
    "color_twist": (
        lambda x, gain, shift, degrees, s: in_hsv(x, int(degrees), s) * gain + shift,
        {
            "brightness": [1.2, 0.5],
            "contrast": [-20, 0, 25],
            "hue": [100.9, -30.9, 0, 400, 180],
            "saturation": [0.6, 2, 1, 0],
        },
    ),
}


@pytest.mark.parametrize(("dtype", "colour"), FORMATS)
@pytest.mark.parametrize("name", FORMULAS)
def test_formula(folder, name, dtype, colour):
    formula, arguments = FORMULAS[name]
    check(
        folder,
        lambda x: getattr(fn, name)(x, **{key: each(own) for key, own in arguments.items()}),
        lambda x, index: formula(x, *(own[index % len(own)] for own in arguments.values())),
        dtype,
        colour,
    )


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int64", "float16", "float64"])
@pytest.mark.parametrize("name", FORMULAS)
def test_arguments_may_be_constants_or_edges_of_any_dtype(folder, name, dtype):
    formula, arguments = FORMULAS[name]
    values = dict(zip(arguments, [2, 120, 100, 1], strict=False))
    for given in (lambda value: value, lambda value: each([value], dtype)):
        check(
            folder,
            lambda x, f=given: getattr(fn, name)(x, **{k: f(v) for k, v in values.items()}),
            lambda x, _: formula(x, *values.values()),
            "uint16",
        )


@pytest.mark.parametrize("dtype", DTYPES)
def test_color_temp(folder, dtype):
    amounts = [70, -99, 0, 300, 12.6]
    check(
        folder,
        lambda x: fn.color_temp(x, adjustment_value=each(amounts)),
        lambda x, index: x + round(amounts[index % 5]) * np.array([1, 0, -1]),
        dtype,
    )


@pytest.mark.parametrize("gamma", [0, 0.3, 0.5, 1, 1.9, 2, 7])
@pytest.mark.parametrize("dtype", DTYPES)
def test_gamma_correction(folder, dtype, gamma):
    def formula(x, _):
        exact = 255 * (x / 255) ** gamma
        return exact if "float" in dtype else np.floor(exact * steps + 1e-9) / steps

    steps = 257 if dtype == "uint16" else 1
    check(folder, lambda x: fn.gamma_correction(x, gamma=gamma), formula, dtype, slack=1 / 257)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    "neutral",
    [
        lambda x: fn.gamma_correction(x, gamma=1),
        lambda x: fn.hue(x, hue=360),
        lambda x: fn.color_twist(x, contrast=0),
        lambda x: fn.blend(x, x),
        fn.saturation,
    ],
)
def test_neutral_arguments_change_nothing(folder, neutral, dtype):
    assert_same(*levels(folder, neutral, dtype), 2e-4)  # Far below any dtype's step but float32's.


@pytest.mark.parametrize(("dtype", "colour"), FORMATS)
def test_blend(folder, dtype, colour):
    def op(x):
        other = fn.flip(x, horizontal=1, output_layout="NCHW")
        return fn.blend(x, other, ratio=each([0.3, 0, 1]))

    def formula(x, index):
        ratio = [0.3, 0, 1][index % 3]
        return ratio * x + (1 - ratio) * x[:, ::-1]

    check(folder, op, formula, dtype, colour)


def test_blend_needs_images_that_are_alike(folder):
    with pytest.raises(DataError, match=r"blend.*0001\.png"):
        run(folder, lambda x: fn.blend(x, fn.crop(x, crop=5)))
    with pytest.raises(GraphError, match="same dtype"):
        run(folder, lambda x: fn.blend(x, fn.cast(x, "float32")))


@pytest.mark.parametrize(
    ("op", "formula"),
    [
        (fn.exposure, lambda x: x * 2**0.5),
        (fn.gamma_correction, lambda x: 255 * (x / 255) ** 0.5),
        (fn.color_twist, lambda x: x + 1),
        (fn.color_temp, lambda x: x + np.array([50, 0, -50])),
    ],
)
def test_defaults(folder, op, formula):
    check(folder, op, lambda x, _: formula(x), "float32")


def hsv(pixel):
    return colorsys.rgb_to_hsv(*pixel)


# How each draw shows in the colour (120, 110, 100), whose hue is 30 degrees and saturation 1 / 6.
DRAWS = [
    (fn.contrast, {"contrast_center": 0}, lambda p: p[0] / 120, (0.1, 1.95)),
    (fn.contrast, {"contrast": 0}, lambda p: p[0], (60, 90)),
    (fn.exposure, {"exposure": None}, lambda p: np.log2(p[0] / 120), (0.15, 0.95)),
    (fn.gamma_correction, {"gamma": None}, lambda p: np.log(p[0] / 255) / np.log(8 / 17), (0.3, 7)),
    (fn.color_twist, {"brightness": None}, lambda p: (p[0] - 1) / 120, (0.1, 1.95)),
    (fn.color_twist, {"contrast": None}, lambda p: p[0] - 120, (0.1, 25)),
    (fn.color_twist, {"hue": None}, lambda p: hsv(p)[0] * 360 - 30, (5, 169)),
    (fn.color_twist, {"saturation": None}, lambda p: hsv(p - 1)[1] * 6, (0.1, 0.4)),
    (fn.hue, {}, lambda p: hsv(p)[0], (0, 1)),
    (fn.color_temp, {"adjustment_value": None}, lambda p: p[0] - 120, (-99, 99)),
    (lambda x: fn.blend(x, fn.exposure(x, exposure=-64)), {}, lambda p: p[0] / 120, (0.1, 0.9)),
]


@pytest.mark.parametrize(("op", "arguments", "draw", "limits"), DRAWS)
def test_none_draws_from_rocals_range(op, arguments, draw, limits):
    results = copies(flat(1, 1, (120, 110, 100)), lambda x: op(x, **arguments))
    assert_uniform([draw(result[0, 0]) for result in results], *limits)


def test_half_the_drawn_saturations_give_grey():
    results = copies(flat(1, 1, (200, 0, 0)), lambda x: fn.saturation(x, saturation=None))
    factors = np.array([hsv(result[0, 0])[1] for result in results])
    assert 0.4 < np.mean(factors == 0) < 0.6
    assert_uniform(factors[factors > 0], 0, 0.5)


def test_color_temp_refuses_grey(folder):
    with pytest.raises(GraphError, match="three channels"):
        run(folder, fn.color_temp, {"output_type": "GRAY"})
