"""rocAL's colour ops. Those that have torchvision's meaning are in tone.py.

Black to white is 0 to 255 in uint8, -128 to 127 in int8, 0 to 65535 in uint16, and 0 to 1 in
floats. An argument that is None is drawn for each sample, from the range that the op states.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rocal._dtypes import FLOAT_DTYPES, Array, black
from rocal.graph.arguments import (
    Param,
    PerSample,
    fixed_list,
    flattened,
    integer,
    per_sample,
    within,
)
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
    """Converts an argument from the scale of 0 to 255 to that of the images."""
    return levels.then(lambda level: level * (white_of(images) / 255))


def color_levels(images: Edge, rgb: Sequence[Param]) -> list[float | PerRow]:
    """A level for each channel, from a colour on the scale of 0 to 255. Grey takes its luma."""
    require_color(channels_of(images))
    if channels_of(images) == 3:
        return [on_scale(images, each) for each in rgb]
    weights = np.array([0.299, 0.587, 0.114]) * (white_of(images) / 255)
    return [lambda rows: sum(w * each(rows) for w, each in zip(weights, rgb, strict=True))]


def scale_shift(images: Edge, gain: Arg, shift: Arg = 0.0) -> Step:
    """The step that works out gain * x + shift, and clamps it between black and white."""
    return level_step(images, "scale_shift", gain, shift)


def _brightness(images: Edge, gain: object, shift: object) -> list[Move]:
    gains = per_sample("brightness", gain, drawn=(0.1, 1.95))
    shifts = per_sample("brightness_shift", shift, drawn=(0, 25))
    return [scale_shift(images, gains, on_scale(images, shifts))]


@image_op()
def brightness(
    images: Edge, *, brightness: PerSample | None = None, brightness_shift: PerSample | None = None
) -> list[Move]:
    """Brightens or darkens an image: brightness * x + brightness_shift, saturated.

    The shift is on the scale of 0 to 255, whatever the dtype. An argument that is left out is drawn
    for each sample: `brightness` from 0.1 to 1.95, and `brightness_shift` from 0 to 25.
    """
    return _brightness(images, brightness, brightness_shift)


@image_op()
def brightness_fixed(
    images: Edge, *, brightness: PerSample = 1.0, brightness_shift: PerSample = 0.0
) -> list[Move]:
    """Multiplies each value by `brightness` and adds `brightness_shift`, as `fn.brightness` does.

    Here the defaults change nothing, where those of `fn.brightness` are random.
    """
    return _brightness(images, brightness, brightness_shift)


@image_op()
def contrast(
    images: Edge, *, contrast: PerSample | None = None, contrast_center: PerSample | None = None
) -> list[Move]:
    """Changes the contrast: (x - contrast_center) * contrast + contrast_center, saturated.

    A `contrast` below 1 pulls the values towards the centre, and one above 1 pushes them away. The
    centre is on the scale of 0 to 255, whatever the dtype. None draws `contrast` from 0.1 to 1.95,
    and `contrast_center` from 60 to 90.
    """
    gains = per_sample("contrast", contrast, drawn=(0.1, 1.95))
    centres = per_sample("contrast_center", contrast_center, drawn=(60, 90))
    scale = white_of(images) / 255
    return [scale_shift(images, gains, lambda rows: centres(rows) * scale * (1 - gains(rows)))]


@image_op()
def exposure(images: Edge, *, exposure: PerSample | None = 0.5) -> list[Move]:
    """Changes the exposure by a number of stops: x * 2 ** exposure, saturated.

    `exposure` is from -64 to 64, and a negative one darkens. None draws it from 0.15 to 0.95.
    """
    stops = per_sample("exposure", exposure, -64, 64, drawn=(0.15, 0.95))
    return [scale_shift(images, stops.then(lambda stop: 2.0**stop))]


@image_op()
def gamma_correction(images: Edge, *, gamma: PerSample | None = 0.5) -> list[Move]:
    """Applies a gamma curve: white * (x / white) ** gamma.

    `gamma` is at least 0. Below 1 it brightens, and above 1 it darkens. None draws it from 0.3 to
    7. Integer results are rounded down, and floats are first clamped to 0 to 1.
    """
    limit = white_of(images)
    step = Step("gamma", (per_sample("gamma", gamma, 0, drawn=(0.3, 7)), limit))
    if images.info.dtype in FLOAT_DTYPES:
        return [step]
    return [step, Step("round_down", (limit * 2e-6,))]  # Float error must not cost a level.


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
    """Turns each pixel's hue in HSV by `hue` degrees, from red towards green.

    None draws the angle from -359 to 359, and another `seed` gives other draws. The first channel
    counts as red, so BGR images turn the other way. Grey images stay as they are.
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
    """Makes an image warmer, or with a negative `adjustment_value` cooler.

    The value is rounded to a whole number, on the scale of 0 to 255. It is added to the first
    channel, red, and taken from the last, blue, and the result is saturated. None draws it from -99
    to 99. The images must have three channels.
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
    """Tints an image with the colour `rgb`: alpha * x + (1 - alpha) * rgb, saturated.

    `alpha` is the image's own share, so the default changes nothing. `rgb` is on the scale of 0 to
    255. The first channel counts as red, and a grey image gets the colour's luma.
    """
    share, color = per_sample("alpha", alpha), color_levels(images, fixed_list("rgb", rgb, 3))

    def cast(level: float | PerRow) -> Arg:
        return lambda rows: (1 - share(rows)) * (level(rows) if callable(level) else level)

    args = *[share] * len(color), *map(cast, color)
    return [Step("affine", args, keeps_scale=True), scale_shift(images, 1.0)]


@image_op()
def color_to_greyscale(images: Edge, *, subpixel_layout: int = 0) -> list[Move]:
    """Converts to one grey channel, as `grayscale(num_output_channels=1)` does.

    `subpixel_layout` gives the order of the input's channels: 0 for RGB, and 1 for BGR.
    """
    require_color(channels_of(images))
    is_bgr = integer("subpixel_layout", subpixel_layout, 0, 1)
    if channels_of(images) == 1:
        return []
    to_rgb = [Step("reverse_channels")] if is_bgr else []
    return [*to_rgb, Step("to_grey"), Channels(1)]


@image_op()
def channel_permute(images: Edge, *, permutation: Sequence[PerSample]) -> list[Move]:
    """Reorders the three channels of an image. `permutation=[2, 1, 0]` turns RGB into BGR.

    Channel c of the result is channel `permutation[c]` of the input.
    """
    require_rgb(images)
    given = fixed_list("permutation", permutation, 3)
    taken = (within("permutation", each, 0, 2, whole=True).then(np.rint) for each in given)
    return [Step("permute_channels", tuple(taken))]


@image_op()
def threshold(
    images: Edge, *, min: PerSample | Sequence[PerSample], max: PerSample | Sequence[PerSample]
) -> list[Move]:
    """Makes a pixel white if all its channels lie from `min` to `max`, and else black.

    Each limit is one number, or one for each channel. They are values as the images store them, so
    those for int8 run from -128 to 127.
    """
    channels, offset = channels_of(images), black(images.info.dtype)

    def levels(name: str, given: object) -> list[Arg]:
        values = flattened(given)
        limits = fixed_list(name, values * channels if len(values) == 1 else values, channels)
        return [limit.then(lambda value: value - offset) for limit in limits]

    return [level_step(images, "within_limits", *levels("min", min), *levels("max", max))]
