"""Colour ops. Black to white is 0 to 255 in uint8, -128 to 127 in int8, 0 to 65535 in uint16, and
0 to 1 in floats.

These are rocAL's. An argument that is None is drawn for each sample, from the range that the op
states.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rocal._dtypes import FLOAT_DTYPES, Array, black
from rocal.graph.arguments import Param, PerSample, as_list, fixed_list, integer, per_sample, within
from rocal.graph.moves import Arg, Channels, Columns, Move, PerRow, Step
from rocal.graph.node import Edge
from rocal.graph.rows import Rows
from rocal.nodes.support.image_op import (
    channels_of,
    image_op,
    level_step,
    require_color,
    require_rgb,
)
from rocal.nodes.support.levels import white_of

__all__ = [
    "brightness",
    "brightness_fixed",
    "channel_permute",
    "color_cast",
    "color_temp",
    "color_to_greyscale",
    "color_twist",
    "contrast",
    "exposure",
    "gamma_correction",
    "hsv_jitter",
    "hue",
    "saturation",
    "threshold",
]


def on_scale(images: Edge, levels: Param) -> float | PerRow:
    """From the scale of 0 to 255 to that of the images."""
    return levels.then(lambda level: level * (white_of(images) / 255))


def color_levels(images: Edge, rgb: Sequence[Param]) -> list[float | PerRow]:
    """A level for each channel, from a colour on the scale of 0 to 255. Grey takes its luma."""
    require_color(channels_of(images))
    if channels_of(images) == 3:
        return [on_scale(images, each) for each in rgb]
    weights = np.array([0.299, 0.587, 0.114]) * (white_of(images) / 255)
    return [lambda rows: sum(w * each(rows) for w, each in zip(weights, rgb, strict=True))]


def scale_shift(images: Edge, gain: Arg, shift: Arg = 0.0) -> Step:
    return level_step(images, "scale_shift", gain, shift)


def _brightness(images: Edge, gain: object, shift: object) -> list[Move]:
    gains = per_sample("brightness", gain, drawn=(0.1, 1.95))
    shifts = per_sample("brightness_shift", shift, drawn=(0, 25))
    return [scale_shift(images, gains, on_scale(images, shifts))]


@image_op()
def brightness(
    images: Edge, *, brightness: PerSample | None = None, brightness_shift: PerSample | None = None
) -> list[Move]:
    """brightness * x + brightness_shift, saturated. The shift is on the scale of 0 to 255.

    An argument that is left out is drawn for each sample: `brightness` from 0.1 to 1.95, and
    `brightness_shift` from 0 to 25.
    """
    return _brightness(images, brightness, brightness_shift)


@image_op()
def brightness_fixed(
    images: Edge, *, brightness: PerSample = 1.0, brightness_shift: PerSample = 0.0
) -> list[Move]:
    """`brightness` with defaults that change nothing."""
    return _brightness(images, brightness, brightness_shift)


@image_op()
def contrast(
    images: Edge, *, contrast: PerSample | None = None, contrast_center: PerSample | None = None
) -> list[Move]:
    """(x - contrast_center) * contrast + contrast_center, saturated.

    The centre is on the scale of 0 to 255, whatever the dtype. None draws `contrast` from 0.1 to
    1.95, and `contrast_center` from 60 to 90.
    """
    gains = per_sample("contrast", contrast, drawn=(0.1, 1.95))
    centres = per_sample("contrast_center", contrast_center, drawn=(60, 90))
    scale = white_of(images) / 255
    return [scale_shift(images, gains, lambda rows: centres(rows) * scale * (1 - gains(rows)))]


@image_op()
def exposure(images: Edge, *, exposure: PerSample | None = 0.5) -> list[Move]:
    """x * 2 ** exposure, saturated. `exposure` is from -64 to 64. None draws from 0.15 to 0.95."""
    stops = per_sample("exposure", exposure, -64, 64, drawn=(0.15, 0.95))
    return [scale_shift(images, stops.then(lambda stop: 2.0**stop))]


@image_op()
def gamma_correction(images: Edge, *, gamma: PerSample | None = 0.5) -> list[Move]:
    """white * (x / white) ** gamma, rounded down for integers. Floats are first clamped to 0 to 1.

    `gamma` is at least 0, and brightens below 1. None draws from 0.3 to 7.
    """
    limit = white_of(images)
    step = Step("gamma", (per_sample("gamma", gamma, 0, drawn=(0.3, 7)), limit))
    return (
        [step] if images.info.dtype in FLOAT_DTYPES else [step, Step("round_down", (limit * 2e-6,))]
    )


@image_op()
def color_twist(
    images: Edge,
    *,
    brightness: PerSample | None = 1.0,
    contrast: PerSample | None = 1.0,
    hue: PerSample | None = 0.0,
    saturation: PerSample | None = 1.0,
) -> list[Move]:
    """Turns the hue and scales the saturation in HSV, then gives x * brightness + contrast.

    `hue` is in degrees, from red towards green, and its fraction is dropped. The saturation is
    clamped to 0 to 1, and the result is saturated. As in rocAL, `contrast` is a shift on the scale
    of 0 to 255, so its default adds one level. Grey images have no hue or saturation to change.

    None draws `brightness` from 0.1 to 1.95, `contrast` from 0.1 to 25, `hue` from 5 to 170 and
    `saturation` from 0.1 to 0.4.
    """
    sixths = per_sample("hue", hue, drawn=(5, 170)).then(lambda d: np.trunc(d) % 360 / 60)
    saturations = per_sample("saturation", saturation, drawn=(0.1, 0.4))
    gains = per_sample("brightness", brightness, drawn=(0.1, 1.95))
    shifts = on_scale(images, per_sample("contrast", contrast, drawn=(0.1, 25)))
    return [Step("turn_hue", (sixths, saturations)), scale_shift(images, gains, shifts)]


@image_op()
def hue(images: Edge, *, hue: PerSample | None = None, seed: int = 0) -> list[Move]:
    """Turns the hue in HSV by `hue` degrees, from red towards green. None draws from -359 to 359.

    The first channel counts as red, so BGR images turn the other way. Grey images stay as they are.
    Another `seed` gives other draws.
    """
    degrees = per_sample("hue", hue, drawn=(-359, 359))
    if integer("seed", seed) and hue is None:
        degrees = replace(degrees, name=f"hue {seed}")
    return [Step("turn_hue", (degrees.then(lambda d: d % 360 / 60), 1.0))]


@image_op()
def saturation(images: Edge, *, saturation: PerSample | None = 1.0) -> list[Move]:
    """Multiplies the saturation in HSV by `saturation`, and clamps it to 0 to 1.

    At 0 or below, each channel takes the pixel's largest value. None draws from rocAL's range, -0.5
    to 0.5, which turns half the samples grey. Grey images stay as they are.
    """
    return [Step("turn_hue", (0.0, per_sample("saturation", saturation, drawn=(-0.5, 0.5))))]


@image_op()
def hsv_jitter(
    images: Edge,
    *,
    hue: PerSample = 0.015,
    saturation: PerSample = 0.7,
    value: PerSample = 0.4,
) -> list[Move]:
    """Changes H, S and V at random, as Ultralytics does with `hsv_h`, `hsv_s` and `hsv_v`.

    The hue moves either way by up to `hue` of a full turn. S is scaled by a factor within 1 plus or
    minus `saturation`, and V likewise by `value`, and both are clamped. Each argument is from 0 to
    1, and each draw is uniform. Grey images have only a value to change.
    """
    given = {"hue": hue, "saturation": saturation, "value": value}
    limits = [per_sample(name, each, 0, 1) for name, each in given.items()]

    def changes(rows: Rows) -> Array:
        draws = 2 * rows.uniform(3) - 1
        turns, *gains = (limit(rows) * draw for limit, draw in zip(limits, draws, strict=True))
        return np.array([6 * (turns - np.rint(turns)), 1 + gains[0], 1 + gains[1]])

    return [level_step(images, "change_hsv", Columns(3, changes))]


@image_op()
def color_temp(images: Edge, *, adjustment_value: PerSample | None = 50) -> list[Move]:
    """Adds `adjustment_value` to the first channel, red, and takes it from the last, saturated.

    It is rounded to a whole number, on the scale of 0 to 255. None draws from -99 to 99. The images
    must have three channels.
    """
    require_rgb(images)
    amounts = per_sample("adjustment_value", adjustment_value, drawn=(-99.5, 99.5))
    scale = white_of(images) / 255
    red = amounts.then(lambda amount: np.rint(amount) * scale)
    blue = amounts.then(lambda amount: np.rint(amount) * -scale)
    return [
        Step("affine", (1.0, 1.0, 1.0, red, 0.0, blue), keeps_scale=True),
        scale_shift(images, 1.0),
    ]


@image_op()
def color_cast(
    images: Edge, *, alpha: PerSample = 1.0, rgb: Sequence[PerSample] = (0.0, 0.0, 0.0)
) -> list[Move]:
    """alpha * x + (1 - alpha) * rgb, saturated. So the default `alpha` changes nothing.

    `rgb` is on the scale of 0 to 255. The first channel counts as red, and a grey image gets the
    colour's luma.
    """
    share, color = per_sample("alpha", alpha), color_levels(images, fixed_list("rgb", rgb, 3))

    def cast(level: float | PerRow) -> Arg:
        return lambda rows: (1 - share(rows)) * (level(rows) if callable(level) else level)

    args = *[share] * len(color), *map(cast, color)
    return [Step("affine", args, keeps_scale=True), scale_shift(images, 1.0)]


@image_op()
def color_to_greyscale(images: Edge, *, subpixel_layout: int = 0) -> list[Move]:
    """`grayscale` with one channel. `subpixel_layout` is 0 for RGB images, and 1 for BGR."""
    require_color(channels_of(images))
    is_bgr = integer("subpixel_layout", subpixel_layout, 0, 1)
    steps: list[Move] = [*[Step("reverse_channels")] * is_bgr, Step("to_grey"), Channels(1)]
    return steps if channels_of(images) == 3 else []


@image_op()
def channel_permute(images: Edge, *, permutation: Sequence[PerSample]) -> list[Move]:
    """Channel c of the result is channel permutation[c] of an image with three."""
    require_rgb(images)
    given = fixed_list("permutation", permutation, 3)
    taken = (within("permutation", each, 0, 2, whole=True).then(np.rint) for each in given)
    return [Step("permute_channels", tuple(taken))]


@image_op()
def threshold(
    images: Edge, *, min: PerSample | Sequence[PerSample], max: PerSample | Sequence[PerSample]
) -> list[Move]:
    """White where every channel lies from `min` to `max`, and else black.

    Each is one number, or one for each channel. They are values as the images store them.
    """
    channels, offset = channels_of(images), black(images.info.dtype)
    limits = [
        limit.then(lambda value: value - offset)
        for name, value in {"min": min, "max": max}.items()
        for limit in fixed_list(
            name, as_list(value) * (channels if len(as_list(value)) == 1 else 1), channels
        )
    ]
    return [level_step(images, "within_limits", *limits)]
