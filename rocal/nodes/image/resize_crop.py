"""rocAL's other ways to crop. Most of them resize the window in the same op."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rocal import _native
from rocal._dtypes import Array
from rocal.errors import ArgumentError
from rocal.graph.arguments import Param, PerSample, integer, per_sample, per_sample_or_range
from rocal.graph.moves import Crop, Move
from rocal.graph.node import Edge, or_default
from rocal.graph.rows import Rows
from rocal.nodes.image.crop import RANDOM_POSITION, crop_place, crop_size, no_larger, placed_crop
from rocal.nodes.image.flip import flips
from rocal.nodes.image.resize import resample, resize_move, resize_rule
from rocal.nodes.support.image_op import image_op

__all__ = ["random_crop", "resize_crop", "resize_crop_mirror", "roi_resize"]

Drawn = PerSample | Sequence[float] | None

_AREAS, _RATIOS = (0.08, 0.99), (0.75, 1.333)
_RESIZE_CROP_ATTEMPTS = 5


def _drawn(name: str, value: object, default: Sequence[float], low: float, high: float) -> Param:
    return per_sample_or_range(name, or_default(name, value, default), low, high)


def _window(area: object, ratio: object, place: dict[str, object], attempts: int) -> Crop:
    """`place` has the names and values of its vertical and its horizontal position."""
    areas = _drawn("crop_area_factor", area, _AREAS, 1e-9, 1)
    ratios = _drawn("crop_aspect_ratio", ratio, _RATIOS, 1e-6, 1e6)
    down, across = (_drawn(name, value, RANDOM_POSITION, 0, 1) for name, value in place.items())

    def window(rows: Rows, sizes: Array) -> tuple[Array, Array]:
        pixels = sizes.prod(axis=0) * areas.tries(rows, attempts)
        aspect = ratios.tries(rows, attempts)
        tried = np.rint(np.sqrt([pixels / aspect, pixels * aspect])).clip(1)
        fits = (tried <= sizes[:, None]).all(axis=0)
        size, found = tried[:, fits.argmax(axis=0), np.arange(len(rows))], fits.any(axis=0)
        nearest = np.clip(sizes[1] / sizes[0], aspect.min(axis=0), aspect.max(axis=0))
        largest = np.minimum(sizes, np.rint([sizes[1] / nearest, sizes[0] * nearest]).clip(1))
        size = np.where(found, size, largest).astype(np.int64)
        shares = np.where(found, rows.pair(down(rows), across(rows), np.float64), 0.5)
        return np.rint(shares * (sizes - size)).astype(np.int64), size

    drawn = any(p.constant is None and p.edge is None for p in (areas, ratios, down, across))
    return Crop(window, no_larger, drawn=drawn)


@image_op(shares=[resize_rule, resample])
def resize_crop(
    images: Edge,
    *,
    crop_area_factor: Drawn = None,
    crop_aspect_ratio: Drawn = None,
    x_drift: Drawn = None,
    y_drift: Drawn = None,
    **options: Any,
) -> list[Move]:
    """Crops a random window and resizes it. The size and the filter are given as to `resize`.

    The window has `crop_area_factor` of the image's area, and its width over its height is
    `crop_aspect_ratio`. `x_drift` places it from 0 at the left to 1 at the right, so its left edge
    is round(x_drift * (width - its width)). `y_drift` does the same from top to bottom.

    Each of the four is a number, an edge, or a pair to draw between. None draws the area from 0.08
    to 0.99, the ratio from 0.75 to 1.333 and the drifts from 0.01 to 0.99. If five draws do not
    fit, it takes the largest window in the middle whose ratio lies within those that were drawn.
    """
    place: dict[str, object] = {"y_drift": y_drift, "x_drift": x_drift}
    window = _window(crop_area_factor, crop_aspect_ratio, place, _RESIZE_CROP_ATTEMPTS)
    return [window, resize_move(options)]


@image_op(hints=["all_boxes_above_threshold", "allow_no_crop", "ltrb"])
def random_crop(
    images: Edge,
    *,
    crop_area_factor: Drawn = (0.08, 1.0),
    crop_aspect_ratio: Drawn = (0.75, 1.333333),
    crop_pos_x: Drawn = None,
    crop_pos_y: Drawn = None,
    crop_pox_x: Drawn = None,
    crop_pox_y: Drawn = None,
    num_attempts: int = 20,
    all_boxes_above_threshold: bool = True,
    allow_no_crop: bool = True,
    ltrb: bool = True,
) -> list[Move]:
    """Crops a random window, as `resize_crop` does, but does not resize it.

    `crop_area_factor` is the window's share of the image's area, and `crop_aspect_ratio` its width
    over its height. `crop_pos_x` and `crop_pos_y` place it as in `crop`, and None draws them from
    0.01 to 0.99. Each of the four is a number, an edge, or a pair to draw between. It makes up to
    `num_attempts` draws, from 1 to 1000, to find a window that fits.

    `crop_pox_x` and `crop_pox_y` are rocAL's spellings of the position.
    `all_boxes_above_threshold`, `allow_no_crop` and `ltrb` are accepted and ignored:
    `ssd_random_crop` is the crop that looks at boxes.
    """
    place: dict[str, object] = {}
    for axis, spellings in {"y": (crop_pos_y, crop_pox_y), "x": (crop_pos_x, crop_pox_x)}.items():
        if len(given := [value for value in spellings if value is not None]) == 2:
            raise ArgumentError(f"give crop_pos_{axis} or crop_pox_{axis}, but not both")
        place[f"crop_pos_{axis}"] = given[0] if given else None
    attempts = integer("num_attempts", num_attempts, 1, 1000)
    return [_window(crop_area_factor, crop_aspect_ratio, place, attempts)]


@image_op(shares=[resize_rule, resample])
def roi_resize(
    images: Edge,
    *,
    roi_w: PerSample | None = None,
    roi_h: PerSample | None = None,
    roi_pos_x: PerSample | None = None,
    roi_pos_y: PerSample | None = None,
    **options: Any,
) -> list[Move]:
    """Crops a window of `roi_w` by `roi_h` pixels, and resizes it.

    The new size and the filter are given as to `resize`. A side of the window that is left out, 0
    or too large is the image's whole side.

    A `roi_pos_x` or `roi_pos_y` from 0 to 1 places the window as in `crop`, and the default of 0.5
    centres it. Above 1, it is the left or top edge in pixels, moved back as far as needed to keep
    the window inside the image.
    """
    height, width, down, across = (
        per_sample(name, or_default(name, value, default), 0, _native.MAX_SIDE)
        for name, value, default in [
            ("roi_h", roi_h, 0),
            ("roi_w", roi_w, 0),
            ("roi_pos_y", roi_pos_y, 0.5),
            ("roi_pos_x", roi_pos_x, 0.5),
        ]
    )
    sized = placed_crop((height, width), *crop_place(0, 0))

    def window(rows: Rows, sizes: Array) -> tuple[Array, Array]:
        size, place = sized.window(rows, sizes)[1], rows.pair(down(rows), across(rows), np.float64)
        start = np.where(place > 1, np.minimum(place, sizes - size), place * (sizes - size))
        return np.rint(start).astype(np.int64), size

    return [replace(sized, window=window), resize_move(options)]


@image_op(shares=[resize_rule, resample])
def resize_crop_mirror(
    images: Edge,
    *,
    crop_w: PerSample = 0,
    crop_h: PerSample = 0,
    mirror: PerSample | None = 0,
    **options: Any,
) -> list[Move]:
    """Crops the top left `crop_w` by `crop_h` pixels, resizes them, and mirrors the result.

    The size and the filter are given as to `resize`. A side that is 0 or too large is the whole
    side. The samples whose `mirror` is not 0 are flipped from left to right, and `mirror=None`
    tosses a coin.
    """
    size = crop_size(crop_h=crop_h, crop_w=crop_w)
    window: list[Move] = [placed_crop(size, *crop_place(0, 0))] if size else []
    return [*window, resize_move(options), *flips(0, mirror, "mirror")]
