"""The ops that take an image to a timm model's input size, with timm's rounding."""

import math
from collections.abc import Sequence

import numpy as np

from rocal._dtypes import Array
from rocal.errors import ArgumentError
from rocal.graph.arguments import integer, number, per_sample, side_pair
from rocal.graph.info import UNBOUNDED, Extent
from rocal.graph.moves import Branches, Crop, Move, Pad, Resample
from rocal.graph.node import Edge
from rocal.graph.rows import Rows
from rocal.nodes.image.crop import crop_place, no_larger, placed_crop, random_window
from rocal.nodes.image.resize import resample, resize_rule
from rocal.nodes.support.image_op import channels_of, image_op
from rocal.types import DType


@image_op("presets.timm_training_crop")
def training_crop(
    images: Edge,
    *,
    input_size: Sequence[int],
    scale: Sequence[float],
    ratio: Sequence[float],
    interpolation: str,
) -> list[Move]:
    """`random_resized_crop`, for which "random" tosses a coin between bilinear and bicubic."""
    window, rule = random_window(scale, ratio, 10), resize_rule(size=_size(images, input_size))
    if interpolation != "random":
        return [window, resample(rule, interpolation_type=interpolation)]
    both = tuple([resample(rule, interpolation_type=kind)] for kind in ("bilinear", "bicubic"))
    return [window, Branches(lambda rows: rows.uniform(stream="filter")[0] < 0.5, both)]


@image_op("presets.timm_evaluation_crop")
def evaluation_crop(
    images: Edge,
    *,
    input_size: Sequence[int],
    crop_pct: float,
    crop_mode: str,
    crop_border_pixels: int,
    interpolation: str,
    fill: Sequence[int],
) -> list[Move]:
    """Resizes to the input size over `crop_pct`, and crops or pads the middle to the input size."""
    size, share = _size(images, input_size), number("crop_pct", crop_pct, 0.01, 100)
    scaled = [max(math.floor(side / share), 1) for side in size]
    if crop_mode == "center" and scaled[0] == scaled[1]:
        resize = resample(resize_rule(resize_shorter=scaled[0]), interpolation_type=interpolation)
    else:
        resize = resample(resize_rule(size=scaled), interpolation_type=interpolation)
        if crop_mode != "squash":
            resize = _keeping_ratio(resize, scaled, inside=crop_mode == "border")
    border = integer("crop_border_pixels", crop_border_pixels, 0, 2**20)
    height, width = (per_sample("input_size", side) for side in size)
    moves: list[Move] = [_without_border(border)] if border else []
    moves += [resize, placed_crop((height, width), *crop_place(0.5, 0.5))]
    if crop_mode == "border":
        moves.append(_centred(size, fill))
    elif share > 1:
        moves.append(_centred(size, [0] * len(fill)))
    return moves


def _size(images: Edge, input_size: Sequence[int]) -> list[int]:
    """The height and the width. It refuses images that timm's numbers are not meant for."""
    channels, *size = input_size
    if images.info.dtype != DType.UINT8 or channels_of(images) != channels:
        raise ArgumentError(
            f"the model takes uint8 images with {channels} channels, and {images.node} gives "
            f"{images.info.dtype} with {channels_of(images)}"
        )
    return side_pair("input_size", size, 1)[:, 0].tolist()


def _keeping_ratio(resize: Resample, size: list[int], inside: bool) -> Resample:
    """Makes a resize fit `inside` the size, or else cover it."""

    def sizes_of(rows: Rows, sizes: Array) -> Array:
        ratios = sizes / np.array(size)[:, None]
        ratio = ratios.max(axis=0) if inside else ratios.min(axis=0)
        return np.rint(sizes / ratio).clip(1).astype(np.int64)

    def bound(extent: Extent) -> Extent:
        return no_larger(resize.bound(extent)) if inside else UNBOUNDED

    return Resample(sizes_of, bound, resize.filter, resize.antialias)


def _without_border(border: int) -> Crop:
    def window(rows: Rows, sizes: Array) -> tuple[Array, Array]:
        cause = f"crop_border_pixels={border} leaves nothing of it"
        rows.refuse_where((sizes <= 2 * border).any(axis=0), cause, "Give a smaller border")
        return np.full_like(sizes, border), sizes - 2 * border

    return Crop(window, no_larger)


def _centred(size: list[int], fill: Sequence[int]) -> Pad:
    """For images that are no larger than `size`."""
    wanted = np.array(size)[:, None]

    def place(rows: Rows, sizes: Array) -> tuple[Array, Array]:
        return (wanted - sizes) // 2, np.broadcast_to(wanted, sizes.shape)

    def bound(extent: Extent) -> Extent:
        return extent._replace(sizes=wanted.astype(float), exact=True)

    return Pad(place, bound, tuple(map(float, fill)), shifts=True)
