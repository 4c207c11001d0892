"""Weather and other effects that leave every object where it is.

An argument that is None is drawn for each sample, from the range that the op states.
"""

import numpy as np

from rocal import _native
from rocal._dtypes import Array
from rocal.graph.arguments import PerSample, optional_flag, per_sample
from rocal.graph.moves import Arg, Move, Resample
from rocal.graph.node import Edge, or_default
from rocal.graph.rows import Rows
from rocal.nodes.image.color import color_levels
from rocal.nodes.image.warp import warp
from rocal.nodes.support.image_op import channels_of, image_op, level_step, noise_draws, placed_step
from rocal.nodes.support.levels import white_of

__all__ = ["fog", "jitter", "pixelate", "rain", "snow", "spatter", "vignette"]

_STREAK_LEVEL = 200


@image_op()
def vignette(images: Edge, *, vignette: PerSample | None = 0.5) -> list[Move]:
    """Darkens an image towards its corners. A larger `vignette` darkens more.

    Each value becomes x * exp(-vignette * d * d / (4 * R * R)), saturated. Here d is the distance
    from the pixel (width // 2, height // 2), and R is the larger of those two numbers. None draws
    `vignette` from 40 to 60.
    """
    strength = per_sample("vignette", vignette, drawn=(40, 60))
    return [placed_step("vignette", strength, white_of(images))]


@image_op(in_place=True)
def pixelate(images: Edge, *, pixelate_percent: PerSample = 50.0) -> list[Move]:
    """Shrinks an image, and enlarges it to its own size again by repeating pixels.

    Each side shrinks to side * (100 - pixelate_percent) // 100, and at least 1, by linear
    interpolation without antialiasing. `pixelate_percent` is from 0 to 100. Annotations stay as
    they are.
    """
    percent = per_sample("pixelate_percent", pixelate_percent, 0, 100)

    def shrunk(rows: Rows, sizes: Array) -> Array:
        return np.maximum(sizes * (100 - percent(rows)) // 100, 1).astype(np.int64)

    return [
        Resample(shrunk, lambda extent: extent, "triangle", antialias=False, interim=True),
        Resample(lambda rows, _: rows[images], lambda extent: extent, "nearest", antialias=False),
    ]


@image_op(in_place=True, hints=["fill_value"])
def jitter(
    images: Edge, *, kernel_size: PerSample | None = None, seed: int = 0, fill_value: float = 0
) -> list[Move]:
    """Replaces each pixel by a random one from the square of `kernel_size` pixels around it.

    A square with an even side reaches one pixel further down and to the right. `kernel_size` is
    from 1 to 32768, and None draws it from 2 to 5. Another `seed` picks other pixels.

    A pick outside the image takes the nearest pixel inside, so rocAL's `fill_value` is accepted and
    ignored. Annotations stay as they are.
    """
    side = per_sample("kernel_size", kernel_size, 1, 2**15, drawn=(2, 6), whole=True).then(np.floor)
    return [warp(images, "jitter_map", (noise_draws(seed), side), interpolation_type="nearest")]


@image_op()
def snow(
    images: Edge,
    *,
    snow: PerSample | None = 0.5,
    brightness_coefficient: PerSample | None = None,
    dark_mode: bool | None = None,
) -> list[Move]:
    """Adds white snowflakes at random places.

    `snow` sets how many: about snow * width * height * channels / 100. It is from 0 to 1, and None
    draws it from 0.1 to 0.8. A flake is 5x5 pixels, and fades towards its rim.

    With `brightness_coefficient` or `dark_mode`, this is the `snow` of rocAL after 2.3.0, which
    bleaches the picture and adds no flakes. In HSL, a lightness of up to snow / 2 + 1 / 3 is then
    multiplied by `brightness_coefficient`, from 1 to 4 and by default 2, except in a blue sky.
    `dark_mode` first lifts a lightness l of up to 0.392 to l * (2.5 - 1.5 * l / 0.392).
    """
    amount = per_sample("snow", snow, 0, 1, drawn=(0.1, 0.8))
    if brightness_coefficient is not None or dark_mode is not None:
        coefficient = or_default("brightness_coefficient", brightness_coefficient, 2)
        factor = per_sample("brightness_coefficient", coefficient, 1, 4)
        lifted_up_to = 0.392 if optional_flag("dark_mode", dark_mode) else -1.0
        bleached_up_to = amount.then(lambda share: share / 2 + 1 / 3)
        return [level_step(images, "bleach", bleached_up_to, factor, lifted_up_to)]
    density = amount.then(lambda value: value * channels_of(images) / 100)
    return [placed_step("snow", noise_draws(), density, white_of(images))]


def _streak_side(name: str, value: object, default: int) -> Arg:
    side = per_sample(name, value, 0, _native.MAX_SIDE)
    return side.then(lambda pixels: np.where(pixels > 0, np.rint(pixels).clip(1), default))


@image_op()
def rain(
    images: Edge,
    *,
    rain: PerSample | None = None,
    rain_width: PerSample = 0,
    rain_height: PerSample = 0,
    rain_transparency: PerSample | None = None,
    rain_slant_angle: PerSample = 0.0,
) -> list[Move]:
    """Adds streaks of rain, and darkens the picture between them.

    `rain` sets the number of streaks, which is about 0.004 * rain * width * height. They are drawn
    at random on a black layer, at level 200 of 255. The result is (1 - t) * x + t * layer, where t
    is `rain_transparency`, from 0 to 1.

    A streak is `rain_width` by `rain_height` pixels, where 0 means 1 wide and 16 high. It falls to
    the right by `rain_slant_angle` degrees, from -80 to 80. Streaks never overlap, so they end by
    covering the layer as `rain` grows.

    None draws `rain` from 0.15 to 0.95, and `rain_transparency` from 0.2 to 0.3.
    """
    density = per_sample("rain", rain, 0, drawn=(0.15, 0.95)).then(lambda value: 0.004 * value)
    size = _streak_side("rain_height", rain_height, 16), _streak_side("rain_width", rain_width, 1)
    angle = per_sample("rain_slant_angle", rain_slant_angle, -80, 80)
    slope = angle.then(lambda degrees: np.tan(np.radians(degrees)))
    opacity = per_sample("rain_transparency", rain_transparency, 0, 1, drawn=(0.2, 0.3))
    level = _STREAK_LEVEL * white_of(images) / 255
    return [placed_step("rain", noise_draws(), density, *size, slope, opacity, level)]


@image_op()
def fog(
    images: Edge, *, intensity_factor: PerSample | None = 0.5, gray_factor: PerSample | None = 0.5
) -> list[Move]:
    """Adds fog: it fades the colours, and lays random pale clouds over the picture.

    Each pixel is first blended towards its luma by `gray_factor`. The clouds' share is then
    `intensity_factor` where they are thinnest, and up to 0.4 more where they are thickest. They are
    75 to 95% of white.

    Both factors are from 0 to 1. None draws `intensity_factor` from 0.1 to 0.5, and `gray_factor`
    from 0.2 to 0.8.
    """
    intensity = per_sample("intensity_factor", intensity_factor, 0, 1, drawn=(0.1, 0.5))
    grey = per_sample("gray_factor", gray_factor, 0, 1, drawn=(0.2, 0.8))
    return [placed_step("fog", noise_draws(), intensity, grey, white_of(images))]


@image_op()
def spatter(
    images: Edge, *, red: PerSample = 65, green: PerSample = 50, blue: PerSample = 23
) -> list[Move]:
    """Covers about a seventh of an image with random blots, by default in the colour of mud.

    `red`, `green` and `blue` give the colour, on the scale of 0 to 255. The first channel counts as
    red, and a grey image gets the colour's luma. The blots grow with the image, which may have any
    size.
    """
    given = {"red": red, "green": green, "blue": blue}
    color = color_levels(images, [per_sample(name, each, 0, 255) for name, each in given.items()])
    return [placed_step("spatter", noise_draws(), *color)]
