"""Noise, weather and other effects that leave every object where it is.

An argument that is None is drawn for each sample, from the range that the op states.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rocal import _native
from rocal._dtypes import Array
from rocal.errors import ArgumentError
from rocal.graph.arguments import (
    PerChannel,
    PerSample,
    integer,
    interval,
    per_channel,
    per_sample,
)
from rocal.graph.moves import Arg, Columns, Move, Resample, Step
from rocal.graph.node import Edge
from rocal.graph.rows import Rows
from rocal.nodes.image.warp import warp
from rocal.nodes.support.image_op import channels_of, image_op, planned
from rocal.nodes.support.levels import white_of
from rocal.nodes.support.numbers import standard_normal

__all__ = ["fog", "jitter", "pixelate", "rain", "random_erasing", "snow", "snp_noise", "vignette"]

_STREAK_LEVEL = 200
_ERASING_ATTEMPTS = 10


def _noise(seed: object = 0) -> Columns:
    stream = f"noise {integer('seed', seed)}"
    return Columns(2, lambda rows: rows.uniform(2, stream))


def _placed(name: str, *args: Arg) -> Step:
    return Step(name, args, placed=True)


@image_op()
def vignette(images: Edge, *, vignette: PerSample | None = 0.5) -> list[Move]:
    """Darkens towards the corners: x * exp(-vignette * d * d / (4 * R * R)), saturated.

    d is the distance from the pixel (width // 2, height // 2), and R is the larger of those two
    numbers. None draws from 40 to 60.
    """
    strength = per_sample("vignette", vignette, drawn=(40, 60))
    return [_placed("vignette", strength, white_of(images))]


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
    """Replaces each pixel by a random one of the `kernel_size` square around it.

    A square with an even side reaches one pixel further down and to the right. A pick outside the
    image takes the nearest pixel inside. `kernel_size` is from 1 to 32768, and None draws from 2 to
    5. Another `seed` picks other pixels. `fill_value` is a hint. Annotations stay as they are.
    """
    side = per_sample("kernel_size", kernel_size, 1, 2**15, drawn=(2, 6), whole=True).then(np.floor)
    return [warp(images, "jitter_map", (_noise(seed), side), interpolation_type="nearest")]


@image_op()
def snp_noise(
    images: Edge,
    *,
    p_noise: PerSample | None = 0.0,
    p_salt: PerSample | None = 0.0,
    noise_val: PerSample | None = 0.0,
    salt_val: PerSample | None = 0.0,
    seed: int = 0,
) -> list[Move]:
    """Salt and pepper noise: each pixel is hit, in all its channels, with probability `p_noise`.

    As in rocAL, a hit becomes `noise_val` with probability `p_salt`, and else `salt_val`. Both run
    from 0 for black to 1 for white, whatever the dtype. The defaults change nothing.

    None draws `salt_val` from 0 to 0.5, and the others from 0.1 to 1. Another `seed` hits other
    pixels.
    """
    hit = per_sample("p_noise", p_noise, 0, 1, drawn=(0.1, 1))
    first = per_sample("p_salt", p_salt, 0, 1, drawn=(0.1, 1))
    values = (
        per_sample("noise_val", noise_val, 0, 1, drawn=(0.1, 1)),
        per_sample("salt_val", salt_val, 0, 1, drawn=(0, 0.5)),
    )
    levels = (value.then(lambda share: share * white_of(images)) for value in values)
    return [_placed("salt_and_pepper", _noise(seed), hit, first, *levels)]


@image_op()
def snow(images: Edge, *, snow: PerSample | None = 0.5) -> list[Move]:
    """Adds about snow * width * height * channels / 100 white flakes at random places.

    A flake is 5x5 pixels, and fades towards its rim. `snow` is from 0 to 1. None draws from 0.1 to
    0.8.
    """
    amount = per_sample("snow", snow, 0, 1, drawn=(0.1, 0.8))
    density = amount.then(lambda value: value * channels_of(images) / 100)
    return [_placed("snow", _noise(), density, white_of(images))]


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
    """Blends towards a black layer with about 0.004 * rain * width * height random streaks.

    The result is (1 - t) * x + t * layer, where t is `rain_transparency`, from 0 to 1. A streak has
    level 200 of 255. It is `rain_width` by `rain_height` pixels, where 0 means 1 wide and 16 high.
    It falls to the right by `rain_slant_angle` degrees, from -80 to 80. Streaks never overlap, so
    they end by covering the layer as `rain` grows.

    None draws `rain` from 0.15 to 0.95, and `rain_transparency` from 0.2 to 0.3.
    """
    density = per_sample("rain", rain, 0, drawn=(0.15, 0.95)).then(lambda value: 0.004 * value)
    size = _streak_side("rain_height", rain_height, 16), _streak_side("rain_width", rain_width, 1)
    angle = per_sample("rain_slant_angle", rain_slant_angle, -80, 80)
    slope = angle.then(lambda degrees: np.tan(np.radians(degrees)))
    opacity = per_sample("rain_transparency", rain_transparency, 0, 1, drawn=(0.2, 0.3))
    level = _STREAK_LEVEL * white_of(images) / 255
    return [_placed("rain", _noise(), density, *size, slope, opacity, level)]


@image_op()
def fog(
    images: Edge, *, intensity_factor: PerSample | None = 0.5, gray_factor: PerSample | None = 0.5
) -> list[Move]:
    """Blends towards each pixel's luma by `gray_factor`, and then towards random pale clouds.

    The clouds' share is `intensity_factor` where they are thinnest, and up to 0.4 more where they
    are thickest. They are 75 to 95% of white. Both factors are from 0 to 1. None draws
    `intensity_factor` from 0.1 to 0.5, and `gray_factor` from 0.2 to 0.8.
    """
    intensity = per_sample("intensity_factor", intensity_factor, 0, 1, drawn=(0.1, 0.5))
    grey = per_sample("gray_factor", gray_factor, 0, 1, drawn=(0.2, 0.8))
    return [_placed("fog", _noise(), intensity, grey, white_of(images))]


@image_op()
def random_erasing(
    images: Edge,
    *,
    probability: PerSample = 0.5,
    scale: Sequence[float] = (0.02, 0.33),
    ratio: Sequence[float] = (0.3, 3.3),
    value: PerChannel | str = 0,
    max_count: int = 1,
) -> list[Move]:
    """With the given probability, fills a random rectangle with `value`, as torchvision does.

    Its share of the image is uniform in `scale`, and its height over its width is log-uniform in
    `ratio`. If ten draws do not fit, nothing is erased. `value="random"` gives standard normal
    noise, which suits normalised images, and "random_color" one such colour for the rectangle.

    With `max_count`, up to 32, an erased image has from 1 to that many rectangles, as in timm. The
    share of each is divided by their number.
    """
    chance = per_sample("probability", probability, 0, 1)
    least, most = interval("scale", scale, 0, 1)
    widest, tallest = np.log(interval("ratio", ratio, 1e-6, 1e6)) / 2
    most_boxes = integer("max_count", max_count, 1, 32)

    def draw(rows: Rows) -> Array:
        """[most_boxes, 4, rows]. A rectangle that is not erased is empty."""
        draws = rows.uniform(1 + most_boxes * (2 + 2 * _ERASING_ATTEMPTS))
        boxes = np.zeros((most_boxes, 4, len(rows)))
        # A draw that is below the chance is uniform below it, so it can also give the count.
        counts = np.ceil(most_boxes * draws[0] / np.maximum(chance(rows), 1e-30))
        counts[draws[0] >= chance(rows)] = 0
        for place, own in enumerate(draws[1:].reshape(most_boxes, -1, len(rows))):
            erased = np.flatnonzero(counts > place)
            sizes, own = rows[images][:, erased], own[:, erased]
            areas = sizes[0] * sizes[1] * (least + (most - least) * own[2::2])
            side = np.sqrt(areas / counts[erased])
            stretch = np.exp(widest + (tallest - widest) * own[3::2])
            tried = np.rint([side * stretch, side / stretch])
            fits = (tried < sizes[:, None]).all(axis=0)
            size = (tried * fits)[:, fits.argmax(axis=0), np.arange(len(erased))]
            start = np.floor(own[:2] * (sizes - size + 1))
            boxes[place][:, erased] = np.concatenate([start, start + size])
        return boxes

    boxes, channels = planned(images, draw), channels_of(images)

    def erasing(place: int) -> Step:
        box = Columns(4, lambda rows: boxes(rows)[place])
        if not isinstance(value, str):
            step = _placed("erase", box, *per_channel("value", value, channels))
        elif value == "random":
            step = _placed("erase_with_noise", box, _noise())
        elif value == "random_color":
            step = _placed("erase", box, _normal_color(channels, f"color {place}"))
        else:
            raise ArgumentError(
                f'value must be a number, "random" or "random_color", not {value!r}'
            )
        return replace(step, when=lambda rows: boxes(rows)[place, 2] > boxes(rows)[place, 0])

    return [erasing(place) for place in range(most_boxes)]


def _normal_color(channels: int, stream: str) -> Columns:
    def draw(rows: Rows) -> Array:
        return standard_normal(*rows.uniform(2 * channels, stream).reshape(2, channels, -1))

    return Columns(channels, draw)
