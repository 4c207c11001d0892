"""Ops that hide parts of an image. Annotations stay as they are."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rocal import _native
from rocal._dtypes import Array
from rocal.errors import ArgumentError
from rocal.graph.arguments import (
    PerChannel,
    PerSample,
    as_list,
    by_place,
    flattened,
    integer,
    interval,
    number,
    per_channel,
    per_sample,
)
from rocal.graph.moves import Columns, Move, Step
from rocal.graph.node import Edge
from rocal.graph.rows import Rows
from rocal.nodes.support.image_op import channels_of, image_op, noise_draws, placed_step, planned
from rocal.nodes.support.numbers import standard_normal

__all__ = ["erase", "grid_mask", "random_erasing"]

_ERASING_ATTEMPTS = 10
_MAX_BOXES = 32
_SLACK = 2.0**-7  # In pixels.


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
    """Erases a random rectangle with the given `probability`, as torchvision's RandomErasing does.

    The rectangle's share of the image's area is drawn uniformly from the range `scale`, and its
    height over its width log-uniformly from the range `ratio`. If ten draws do not fit, nothing is
    erased.

    It is filled with `value`: one number, or one for each channel. `value="random"` gives standard
    normal noise, which suits normalised images, and "random_color" gives one such colour for the
    whole rectangle.

    With `max_count`, up to 32, an erased image has from 1 to that many rectangles, as in timm. The
    area of each is divided by their number.
    """
    chance = per_sample("probability", probability, 0, 1)
    least, most = interval("scale", scale, 0, 1)
    widest, tallest = np.log(interval("ratio", ratio, 1e-6, 1e6)) / 2
    max_boxes = integer("max_count", max_count, 1, _MAX_BOXES)

    def draw(rows: Rows) -> Array:
        """[max_boxes, 4, rows]. A rectangle that is not erased is empty."""
        draws = rows.uniform(1 + max_boxes * (2 + 2 * _ERASING_ATTEMPTS))
        boxes = np.zeros((max_boxes, 4, len(rows)))
        # A draw that is below the chance is uniform below it, so it can also give the count.
        counts = np.ceil(max_boxes * draws[0] / np.maximum(chance(rows), 1e-30))
        counts[draws[0] >= chance(rows)] = 0
        for place, own in enumerate(draws[1:].reshape(max_boxes, -1, len(rows))):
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
            step = placed_step("erase", box, *per_channel("value", value, channels))
        elif value == "random":
            step = placed_step("erase_with_noise", box, noise_draws())
        elif value == "random_color":
            step = placed_step("erase", box, _normal_color(channels, f"color {place}"))
        else:
            raise ArgumentError(
                f'value must be a number, "random" or "random_color", not {value!r}'
            )
        return replace(step, when=lambda rows: boxes(rows)[place, 2] > boxes(rows)[place, 0])

    return [erasing(place) for place in range(max_boxes)]


def _normal_color(channels: int, stream: str) -> Columns:
    def draw(rows: Rows) -> Array:
        return standard_normal(*rows.uniform(2 * channels, stream).reshape(2, channels, -1))

    return Columns(channels, draw)


@image_op()
def erase(
    images: Edge,
    *,
    anchor: Sequence[float],
    shape: Sequence[float],
    num_boxes: int | Sequence[int] | None = None,
    fill_value: float | Sequence[float] = 0,
    anchor_box_info: None = None,
    colors: None = None,
) -> list[Move]:
    """Fills the rectangles that you list. For random ones, see `random_erasing`.

        fn.erase(images, anchor=[10, 20], shape=[30, 40], fill_value=[255, 0, 0])

    `anchor` has the x and y of each rectangle's top left corner, and `shape` its width and height.
    Every sample gets all the rectangles, up to 32. If `num_boxes` has a count for each place in the
    batch, the first sample takes the first so many from the lists, the second the next, and so on.

    `fill_value` runs from 0 for black, as in `warp_affine`. It has one colour for all, one for each
    rectangle, or one for each sample, and the first of these that fits its length counts. A colour
    is one number, or a number for each channel.

    rocAL does not implement `anchor_box_info` and `colors`, so they are refused.
    """
    if anchor_box_info is not None or colors is not None:
        raise ArgumentError("give anchor, shape and fill_value, not anchor_box_info or colors")
    starts, sizes = _numbers("anchor", anchor), _numbers("shape", shape, 0)
    if len(starts) % 2 or len(starts) != len(sizes):
        raise ArgumentError(
            f"anchor has {len(starts)} numbers and shape {len(sizes)}. A rectangle has two in each"
        )
    starts, sizes = starts.reshape(-1, 2)[:, ::-1], sizes.reshape(-1, 2)[:, ::-1]
    given = as_list(len(starts) if num_boxes is None else num_boxes)
    counts = np.array([integer("num_boxes", each, 0, _MAX_BOXES) for each in given], int)
    fills = _fills(_numbers("fill_value", fill_value), channels_of(images), len(starts), counts)
    boxes = np.column_stack([starts, starts + sizes])
    if len(counts) and (counts == len(boxes)).all():  # They are the same for all.
        boxes = np.tile(boxes, (len(counts), 1))
    if not len(counts) or counts.sum() != len(boxes):
        raise ArgumentError(f"num_boxes adds up to {counts.sum()}, and anchor has {len(boxes)}")
    table = np.zeros((len(counts), counts.max(), 4 + channels_of(images)))
    table[np.arange(counts.max()) < counts[:, None]] = np.column_stack([boxes, fills])
    return [placed_step("erase", *by_place("num_boxes", each)) for each in table.swapaxes(0, 1)]


def _numbers(name: str, value: object, low: float = -np.inf) -> Array:
    return np.array([number(name, each, low) for each in flattened(value)])


def _fills(values: Array, channels: int, listed: int, counts: Array) -> Array:
    """[boxes, channels] for the boxes of every sample, where `listed` is how many `anchor` has."""
    boxes = counts.sum()
    # Which colour each box takes: the only one, its own, or its sample's.
    ways = (
        np.zeros(boxes, int),
        np.arange(boxes) % max(listed, 1),
        np.arange(len(counts)).repeat(counts),
    )
    for colors, taken in zip((1, listed, len(counts)), ways, strict=True):
        if colors and len(values) in (colors, colors * channels):
            return np.broadcast_to(values.reshape(colors, -1)[taken], (boxes, channels))
    raise ArgumentError(
        "fill_value must have a colour for all, for each rectangle or for each sample, "
        f"not {len(values)} numbers"
    )


@image_op()
def grid_mask(
    images: Edge,
    *,
    tile_width: PerSample = 16,
    grid_ratio: PerSample = 0.5,
    grid_angle: PerSample = 0.0,
    translate_x: PerSample = 0,
    translate_y: PerSample = 0,
) -> list[Move]:
    """Blackens a square in the corner of each tile of a grid, as GridMask does.

    A tile is `tile_width` pixels a side, and its square `grid_ratio` of that. With the sine and
    cosine of `grid_angle`, in radians, the pixel (x, y) lies on the grid at
    (x * cos - y * sin - translate_x, x * sin + y * cos - translate_y). Nothing is random, so give
    it draws to vary the grid.
    """
    width = per_sample("tile_width", tile_width, 1, _native.MAX_SIDE)
    angle = per_sample("grid_angle", grid_angle)
    across, down = per_sample("translate_x", translate_x), per_sample("translate_y", translate_y)
    ratio = per_sample("grid_ratio", grid_ratio, 0, 1)

    def grid(rows: Rows) -> Array:
        cos, sin = np.cos(angle(rows)), np.sin(angle(rows))
        # The slack keeps rounding from moving a pixel that lies on a line to its other side.
        entries = cos, -sin, _SLACK - across(rows), sin, cos, _SLACK - down(rows)
        return np.array(np.broadcast_arrays(*entries)).reshape(6, -1) / width(rows)

    return [placed_step("grid_mask", Columns(6, grid), ratio)]
