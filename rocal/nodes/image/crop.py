"""Crops. One that is larger than an image shrinks to fit it, unless it is asked to pad."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rocal import _native
from rocal._dtypes import Array
from rocal.errors import ArgumentError
from rocal.graph.arguments import (
    Param,
    PerChannel,
    PerSample,
    as_list,
    flag,
    integer,
    interval,
    is_zero,
    items,
    per_channel,
    per_sample,
    plain,
    sides_of,
)
from rocal.graph.info import Extent
from rocal.graph.moves import Crop, Move, Pad
from rocal.graph.node import Edge, or_default
from rocal.graph.rows import Rows
from rocal.nodes.support.image_op import channels_of, image_op

__all__ = ["center_crop", "centre_crop", "crop"]

# rocAL's ranges for a crop without a size: a share of each side, and of the room that is left.
_RANDOM_SIDE = (0.55, 0.95)
RANDOM_POSITION = (0.01, 0.99)


def crop_size(
    *,
    crop: PerSample | Sequence[PerSample] | None = None,
    crop_h: PerSample = 0,
    crop_w: PerSample = 0,
    crop_d: int = 1,
) -> tuple[Param, Param] | None:
    """A crop's height and width, where 0 is the whole side; None if neither is given."""
    integer("crop_d", crop_d, 0)  # An image has a depth of 1, and any larger one shrinks to fit.
    if isinstance(crop := plain(crop), list) and len(crop) == 3:
        depth, *crop = crop
        integer("the depth of an image's crop", depth, 0)
    both = items("crop", 0 if crop is None else sides_of(crop), 2)
    height, width = _crop_side("crop_h", both[0], crop_h), _crop_side("crop_w", both[1], crop_w)
    return None if height.constant == width.constant == 0 else (height, width)


def _crop_side(name: str, from_crop: object, own: object) -> Param:
    given = [plain(side) for side in (from_crop, own) if not is_zero(side)] or [0]
    if len(given) == 2 and given[0] != given[1]:
        raise ArgumentError(f"crop and {name} disagree: give one of them")
    return per_sample(name, given[0], 0, _native.MAX_SIDE, whole=True)


def crop_place(pos_y: object, pos_x: object) -> tuple[Param, Param]:
    """A position is a share of the room that the crop leaves: 0.5 centres it."""
    return per_sample("crop_pos_y", pos_y, 0, 1), per_sample("crop_pos_x", pos_x, 0, 1)


def placed_crop(size: tuple[Param, Param], down: Param, across: Param) -> Crop:
    """The move that crops to `size`, at the position that `crop_place` gives."""

    def window(rows: Rows, sizes: Array) -> tuple[Array, Array]:
        wanted = _wanted(rows, size)
        kept = np.where(wanted > 0, np.minimum(wanted, sizes), sizes)
        return _place(rows, down, across, sizes - kept), kept

    limit = np.array([[side.constant or np.inf] for side in size])

    def bound(extent: Extent) -> Extent:
        fixed = all(side.constant is not None for side in size)
        alike = not fixed and extent.fixed and all(side.same_in_batch for side in size)
        sizes = np.minimum(extent.sizes, limit)
        return extent._replace(sizes=sizes, exact=extent.exact and fixed, padded=alike)

    intended = Extent(limit, exact=True) if np.isfinite(limit).all() else None
    if not intended and all(side.same_in_batch and side.constant != 0 for side in size):
        intended = Extent(limit, exact=False, padded=True)
    return Crop(window, bound, intended=intended)


def crop_padding(
    images: Edge,
    size: tuple[Param, Param] | None,
    down: Param,
    across: Param,
    *,
    pad_if_needed: bool = False,
    fill_value: PerChannel = 0,
) -> list[Move]:
    """What comes after `placed_crop`, to bring a smaller image up to the crop's size."""
    if not flag("pad_if_needed", pad_if_needed):
        if not all(map(is_zero, as_list(fill_value))):
            raise ArgumentError("fill_value needs pad_if_needed=True")
        return []
    if not size:
        raise ArgumentError("pad_if_needed needs a size: give crop=(height, width)")

    def place(rows: Rows, sizes: Array) -> tuple[Array, Array]:
        padded = np.maximum(_wanted(rows, size), sizes)
        before = (1 - rows.pair(down(rows), across(rows), np.float64)) * (padded - sizes)
        # A half rounds down, which centres an image where torchvision does.
        return np.ceil(before - 0.5).astype(np.int64), padded

    def bound(extent: Extent) -> Extent:
        most = np.ceil([[side.most] for side in size])
        constants = [side.constant for side in size]
        exact = None not in constants and (0 not in constants or extent.exact)
        alike = 0 not in constants and all(side.same_in_batch for side in size)
        # A side of 0 is the whole side, even if an edge gives it.
        whole = [[side.constant == 0 or side.edge is not None] for side in size]
        return Extent(
            np.maximum(most, np.where(whole, extent.sizes, 0)), exact, extent.scanned, alike
        )

    fill = tuple(per_channel("fill_value", fill_value, channels_of(images)))
    return [Pad(place, bound, fill, shifts=True)]


def crop_moves(images: Edge, down: Param, across: Param, options: dict[str, Any]) -> list[Move]:
    """From the arguments of `crop_size` and `crop_padding` together. No size gives no moves."""
    padding = {key: options.pop(key) for key in ("pad_if_needed", "fill_value") if key in options}
    size = crop_size(**options)
    window = [placed_crop(size, down, across)] if size else []
    return [*window, *crop_padding(images, size, down, across, **padding)]


def random_window(area: object, aspect_ratio: object, attempts: object) -> Crop:
    """The random crop of the ImageNet recipe, with the arguments of `random_resized_crop`."""
    areas = interval("random_area", area, 1e-9, 1)
    ratios = interval("random_aspect_ratio", aspect_ratio, 1e-6, 1e6)
    tries = integer("num_attempts", attempts, 1, 10_000)

    def window(rows: Rows, sizes: Array) -> tuple[Array, Array]:
        key = rows.key("window")
        drawn = _native.random_windows(key, rows.epoch, rows.draw_ids, sizes, areas, ratios, tries)
        return drawn[:2], drawn[2:]

    return Crop(window, no_larger, drawn=True)


def _wanted(rows: Rows, size: tuple[Param, Param]) -> Array:
    return rows.pair(np.rint(size[0](rows)), np.rint(size[1](rows)), np.int64)


def _place(rows: Rows, down: Param, across: Param, room: Array) -> Array:
    return np.rint(rows.pair(down(rows), across(rows), np.float64) * room).astype(np.int64)


def no_larger(extent: Extent) -> Extent:
    """The bound of a crop whose size is not known in advance."""
    return extent._replace(exact=False)


@image_op(shares=[crop_size, crop_padding], hints=["crop_pos_z"])
def crop(
    images: Edge,
    *,
    crop_pos_x: PerSample | None = None,
    crop_pos_y: PerSample | None = None,
    crop_pos_z: float = 0.5,
    **options: Any,
) -> list[Move]:
    """Cuts out a window of `crop=(height, width)` pixels, or of `crop_h` and `crop_w`.

    `crop_pos_x` places it from 0 at the left to 1 at the right, and `crop_pos_y` from 0 at the top
    to 1 at the bottom. The default, 0.5, centres it. The left edge is round(crop_pos_x * (width -
    crop_w)), with a half rounded to even.

    A side of 0 is the whole side. With no size at all, each side is a random 55 to 95% of the
    image's, at a random place unless one is given.

    A window that is larger than the image shrinks to fit it. With `pad_if_needed` it keeps its size
    and reaches past the image, where it has `fill_value`, as in `pad`. A position of 0 then puts
    all the padding before the image, and 1 puts it all after.

    `crop_d` and `crop_pos_z` are rocAL's arguments for volumes, and have no effect on images.
    """
    place = crop_place(*(0.5 if each is None else each for each in (crop_pos_y, crop_pos_x)))
    if moves := crop_moves(images, *place, options):
        for name, given in (("crop_pos_y", crop_pos_y), ("crop_pos_x", crop_pos_x)):
            or_default(name, given, 0.5)  # For a saved state. Without a size, None means random.
        return moves
    down = per_sample("crop_pos_y", crop_pos_y, 0, 1, drawn=RANDOM_POSITION)
    across = per_sample("crop_pos_x", crop_pos_x, 0, 1, drawn=RANDOM_POSITION)

    def window(rows: Rows, sizes: Array) -> tuple[Array, Array]:
        low, high = _RANDOM_SIDE
        kept = np.rint(sizes * (low + (high - low) * rows.uniform(2, "size"))).astype(np.int64)
        return _place(rows, down, across, sizes - kept), kept

    return [Crop(window, no_larger, drawn=True)]


@image_op(shares=[crop_size, crop_padding])
def center_crop(images: Edge, **options: Any) -> list[Move]:
    """Cuts out the middle of each image, at the place where torchvision does.

    The size is `crop=(height, width)`, one number for both, or `crop_h` and `crop_w`. A smaller
    image stays as it is. With `pad_if_needed` it gets `fill_value` around it instead, as it does in
    torchvision.
    """
    if not (moves := crop_moves(images, *crop_place(0.5, 0.5), options)):
        raise ArgumentError("give crop=(height, width), or crop_h and crop_w")
    return moves


centre_crop = center_crop
