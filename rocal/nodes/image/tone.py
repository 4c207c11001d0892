"""Colour ops with torchvision's meaning. They round to the nearest level where it rounds down."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rocal._dtypes import FLOAT_DTYPES, Array, black
from rocal.errors import ArgumentError
from rocal.graph.arguments import (
    Param,
    PerSample,
    as_list,
    either,
    integer,
    is_zero,
    number,
    per_sample,
    per_sample_or_range,
    plain,
)
from rocal.graph.moves import Channels, Columns, Measure, Move, PerRow, Step
from rocal.graph.node import Edge, or_default
from rocal.graph.rows import Rows
from rocal.nodes.image.color import on_scale, scale_shift
from rocal.nodes.support.image_op import channels_of, image_op, level_step, planned, require_color
from rocal.nodes.support.levels import white_of
from rocal.nodes.tensor.random import uniform

__all__ = [
    "autocontrast",
    "color_jitter",
    "equalize",
    "grayscale",
    "invert",
    "lut",
    "posterize",
    "solarize",
]

Spread = PerSample | Sequence[float] | None


def measure(images: Edge, summarises: PerRow | float = 0, equalizes: PerRow | float = 0) -> Measure:
    """The move that finds each image's summary, its histogram or both, for the steps after it."""
    return Measure(summarises, equalizes, black(images.info.dtype), white_of(images))


def posterize_step(images: Edge, bits: PerRow) -> Step:
    span = white_of(images) if images.info.dtype in FLOAT_DTYPES else white_of(images) + 1

    def values(rows: Rows) -> Array:
        distance = span / 2.0 ** np.floor(bits(rows))
        return np.array([distance, span - distance]).reshape(2, -1)

    return Step("posterize", (Columns(2, values),))


@image_op()
def color_jitter(
    images: Edge,
    *,
    brightness: Spread = 0,
    contrast: Spread = 0,
    saturation: Spread = 0,
    hue: Spread = 0,
) -> list[Move]:
    """Changes brightness, contrast, saturation and hue by random amounts, in a random order.

    `brightness` scales an image away from black, `contrast` from its mean grey, and `saturation`
    from each pixel's grey. For these, 0.4 draws the factor uniformly from 0.6 to 1.4, and in
    general x draws it from max(0, 1 - x) to 1 + x. `hue` is in whole turns of the colour wheel,
    drawn from -x to x, where x is 0.5 at most.

    A pair gives the range itself, and an edge gives each sample's factor or turn. 0 or None leaves
    that change out.

    Each sample has its own amounts and order, and every order is equally likely. Each change is
    clamped between black and white. Saturation and hue do nothing to an image with one channel.
    """
    steps = {}
    if factor := _spread("brightness", brightness, 1, 0, np.inf):
        steps["brightness"] = scale_shift(images, planned(images, factor))
    if factor := _spread("saturation", saturation, 1, 0, np.inf):
        steps["saturation"] = level_step(images, "scale_from_grey", planned(images, factor))
    if turns := _spread("hue", hue, 0, -0.5, 0.5):
        steps["hue"] = Step("turn_hue", (planned(images, lambda rows: 6 * turns(rows)), 1.0))
    # All samples run through one list of steps, and each skips those that are not in its order.
    # For steps a and b the list is a, b, a, which holds both orders. Contrast needs a pass to
    # measure the mean, so it comes just once, between two such lists.
    names = (list(steps) * len(steps))[: len(steps) ** 2 - len(steps) + 1]
    if factor := _spread("contrast", contrast, 1, 0, np.inf):
        steps["contrast"] = level_step(images, "scale_from_mean", factor)
        names = [*names, "contrast", *names]
    taken = np.array([_picks(names, order) for order in itertools.permutations(steps)]).T
    drawn = planned(
        images,
        lambda rows: taken[:, (rows.uniform(stream="order")[0] * taken.shape[1]).astype(int)],
    )

    def when(place: int) -> PerRow:
        return lambda rows: drawn(rows)[place]

    moves: list[Move] = []
    for place, name in enumerate(names):
        if name == "contrast":
            moves.append(measure(images, summarises=1))
        moves.append(replace(steps[name], when=when(place)))
    return moves


def _spread(name: str, value: object, neutral: float, low: float, high: float) -> Param | None:
    """An argument of `color_jitter`, as the factor or the turn. None if it changes nothing."""
    if value is None or is_zero(value):
        return None
    if not isinstance(plain(value), list | Edge):
        if name == "hue" and number(name, value, 0) > high:
            raise ArgumentError(
                f"hue is the most turns to draw, up to {high}, not {value}. "
                "For rocAL's exact change in degrees, use fn.color_twist"
            )
        reach = number(name, value, 0, high)
        value = [max(neutral - reach, low), neutral + reach]
    return per_sample_or_range(name, value, low, high)


def _picks(names: Sequence[str], order: Sequence[str]) -> list[bool]:
    """Which places in `names` to take, so that the steps come in `order`."""
    left, picks = list(order), []
    for name in names:
        is_next = bool(left) and left[0] == name
        picks.append(is_next)
        if is_next:
            left.pop(0)
    return picks


@image_op()
def grayscale(images: Edge, *, num_output_channels: int | None = None) -> list[Move]:
    """Converts to grey: 0.299 R + 0.587 G + 0.114 B, where R is the first channel.

    `num_output_channels` is 1 or 3. By default it is the input's, where torchvision's is 1, so that
    the op can be a branch of `random_apply`. An image with one channel is grey already.
    """
    require_color(own := channels_of(images))
    given = or_default("num_output_channels", num_output_channels, own)
    count = integer("num_output_channels", given)
    if count not in (1, 3):
        raise ArgumentError(f"num_output_channels must be 1 or 3, not {count}")
    steps: list[Move] = [Step("to_grey")] if own == 3 else []
    return steps if count == own else [*steps, Channels(count)]


@image_op()
def invert(images: Edge) -> list[Move]:
    """Makes the negative of an image.

    A value x becomes 255 - x in uint8, -1 - x in int8, 65535 - x in uint16 and 1 - x in floats.
    """
    return inverting(images)


@image_op()
def lut(images: Edge) -> list[Move]:
    """Does what `invert` does, because rocAL's op of this name always uses that look-up table."""
    return inverting(images)


def inverting(images: Edge) -> list[Move]:
    channels = channels_of(images)
    return [Step("affine", (-1.0,) * channels + (white_of(images),) * channels, keeps_scale=True)]


@image_op()
def solarize(images: Edge, *, threshold: PerSample = 128) -> list[Move]:
    """Inverts the values at or above `threshold`.

    That is on the scale of 0 to 255 whatever the dtype, and 256 is above white. A threshold between
    0 and 1 is refused, as it can only be meant for the scale of 0 to 1 that rocAL uses.
    """
    thresholds = per_sample("threshold", threshold, 0, 256)
    if _is_a_share(thresholds):
        raise ArgumentError(
            "threshold is on the scale of 0 to 255, not rocAL's of 0 to 1. Multiply it by 255"
        )
    return [level_step(images, "solarize", on_scale(images, thresholds))]


def _is_a_share(given: Param) -> bool:
    """Whether it is a fraction, or is drawn from no more than 0 to 1."""
    if given.edge is not None and given.edge.node.op is uniform:
        ends = as_list(given.edge.node.arguments.get("range", 1))
        return 0 < max(per_sample("range", end).most for end in ends) <= 1
    return 0 < given.most < 1


@image_op()
def posterize(
    images: Edge, *, bits: PerSample | None = None, num_bits: PerSample | None = None
) -> list[Move]:
    """Keeps the top `bits` of each value, from 0 to 8 and by default 4, and clears the rest.

    A float is rounded down to a multiple of 2 ** -bits, from 0 to 1 - 2 ** -bits. An edge's values
    are rounded down to whole bits. `num_bits` is rocAL's name for `bits`.
    """
    kept = either(bits=bits, num_bits=num_bits, default=4)
    return [posterize_step(images, per_sample("bits", kept, 0, 8, whole=True))]


@image_op()
def autocontrast(images: Edge) -> list[Move]:
    """Stretches each channel so that its least value becomes black, and its greatest white.

    Each image or frame is measured by itself. A channel that has only one value stays as it is.
    """
    return [measure(images, summarises=1), level_step(images, "autocontrast")]


@image_op()
def equalize(images: Edge) -> list[Move]:
    """Flattens the histogram of each channel of each image or frame, as Pillow does.

    Values first go to the nearest of 256 levels, whatever the dtype. A channel with fewer than 255
    pixels below its highest level is not changed beyond that.
    """
    return [measure(images, equalizes=1), level_step(images, "equalize")]
