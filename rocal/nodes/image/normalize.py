"""Ops that work out (x - mean) / std, by itself or after the crop or resize that ends a recipe."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from rocal._dtypes import Array, white
from rocal.errors import ArgumentError
from rocal.graph.actions import Action, Compute, Transform
from rocal.graph.arguments import (
    Param,
    PerChannel,
    PerSample,
    as_list,
    check_frames,
    edge_of,
    number,
    per_channel,
)
from rocal.graph.array_steps import ArrayValue
from rocal.graph.declare import op
from rocal.graph.info import TensorInfo
from rocal.graph.moves import Measure, Move, Step
from rocal.graph.node import Edge
from rocal.graph.rows import Rows
from rocal.nodes.image.crop import crop_moves, crop_padding, crop_place, crop_size
from rocal.nodes.image.flip import flips
from rocal.nodes.image.resize import resample, resize_move, resize_rule
from rocal.nodes.support.array_steps import kept_shapes, standardized
from rocal.nodes.support.image_op import channels_of, image_op, rounding
from rocal.nodes.support.levels import check_statistics, constants
from rocal.nodes.support.numbers import (
    Shape,
    are_images,
    array_info,
    axis_list,
    check_rows,
    counted_from_zero,
    each_sample,
    on_values,
    result_dtype,
    working_dtype,
)
from rocal.types import Color, DType, Layout

__all__ = ["crop_mirror_normalize", "normalize", "resize_mirror_normalize"]

_LEAST_STD = 1e-30


def _normalize(images: Edge, mean: object, std: object) -> Step:
    channels, info = channels_of(images), images.info
    means, stds = per_channel("mean", mean, channels), per_channel("std", std, channels, _LEAST_STD)
    # Image ops see an int8's level, not what is stored.
    _check(replace(info, dtype=DType.UINT8) if info.dtype == DType.INT8 else info, means, stds)
    return Step("normalize", (*means, *(each.then(lambda s: 1 / s) for each in stds)))


def _check(info: TensorInfo, means: list[Param], stds: list[Param]) -> None:
    if not info.raw and (centres := constants(means)) and (spreads := constants(stds)):
        check_statistics(info.value_scale, centres, spreads)


@image_op(dtype=DType.FLOAT32, shares=[crop_size, crop_padding], hints=["image_type"])
def crop_mirror_normalize(
    images: Edge,
    *,
    mean: PerChannel = 0.0,
    std: PerChannel = 1.0,
    mirror: PerSample | None = 0,
    crop_pos_x: PerSample = 0.5,
    crop_pos_y: PerSample = 0.5,
    image_type: Color | str | None = None,
    **options: Any,
) -> list[Move]:
    """Crops, mirrors and normalises in one op. It is the usual last op before a model.

    The crop takes the arguments of `crop`, and is left out if no size is given. The samples whose
    `mirror` is not 0 are flipped from left to right, and `mirror=None` tosses a coin. Each value
    then becomes (x - mean) / std, as float32 by default.

    `mean` and `std` are one number or one for each channel, on the input's scale. That is 0 to 255
    for uint8, so torchvision's must be multiplied by 255. With `pad_if_needed`, `fill_value` is on
    that scale too, and is normalised with the image. rocAL's `image_type` is accepted and ignored.
    """
    window = crop_moves(images, *crop_place(crop_pos_y, crop_pos_x), options)
    return [*window, *flips(0, mirror, "mirror"), _normalize(images, mean, std)]


@image_op(dtype=DType.FLOAT32, shares=[resize_rule, resample])
def resize_mirror_normalize(
    images: Edge,
    *,
    mean: PerChannel = 0.0,
    std: PerChannel = 1.0,
    mirror: PerSample | None = 0,
    **options: Any,
) -> list[Move]:
    """Resizes, mirrors and normalises in one op.

    The size and the filter are given as to `resize`. `mirror`, `mean` and `std` are as in
    `crop_mirror_normalize`.

    `scaling_mode="min_max"` is Mask R-CNN's rule: the short side becomes `resize_shorter` (800),
    unless that would take the long side past `resize_longer` (1333).
    """
    dtype = images.info.dtype
    levels = DType.UINT8 if dtype == DType.INT8 else dtype
    moves = [resize_move(options), *flips(0, mirror, "mirror")]
    return [*moves, *rounding(levels), _normalize(images, mean, std)]


@op()
def normalize(
    data: Edge,
    *,
    axes: Sequence[int] = (),
    mean: PerChannel = (),
    stddev: PerChannel = (),
    scale: float = 1.0,
    shift: float = 0.0,
    output_datatype: DType | str = DType.FLOAT32,
) -> Action:
    """Standardises images or arrays: (x - mean) / stddev * scale + shift, as `output_datatype`.

    If `mean` or `stddev` is left out, it is measured over the `axes` of each sample. The measured
    deviation is the population's, about the sample's own mean, and where it is 0 nothing is
    divided. If given, each is a number, or a flat list with one for each place along the axes that
    are not in `axes`, such as one for each channel. The op works on values as they are stored.

    Axes are counted in layout order, without the batch's. By default they are all, but for the
    channels if a list is given. An array whose layout names no channels has them last.

    For images `axes` are the height and width, with or without the channels, and each frame of a
    sequence is measured by itself. Their `mean` and `stddev` may also be per-sample edges.
    """
    dtype = result_dtype("output_datatype", output_datatype, images := are_images(data))
    means, deviations = as_list(mean), as_list(stddev)
    scaling = number("scale", scale), number("shift", shift)
    given = _Given(axis_list("axes", axes), means, deviations, *scaling)
    return (_of_images if images else _of_arrays)(data, given, dtype)


class _Given(NamedTuple):
    """The arguments of `normalize`."""

    axes: list[int]
    means: list[Any]  # Empty for each sample's own.
    deviations: list[Any]  # So too.
    scale: float
    shift: float

    def reduced(self, rank: int, layout: Layout) -> list[int]:
        """The axes that share one mean and one deviation."""
        channels = layout.index("C") - 1 if "C" in layout else rank - 1
        default = [axis for axis in range(rank) if not (self.lengths and axis == channels)]
        return counted_from_zero("axes", self.axes, rank) or default

    @property
    def lengths(self) -> set[int]:
        """Of those of `means` and `deviations` that have several numbers."""
        return {len(self.means), len(self.deviations)} - {0, 1}


def _of_images(images: Edge, given: _Given, dtype: DType) -> Transform:
    axes, means, deviations, scale, shift = given
    info, channels = images.info, channels_of(images)
    names, listed = info.layout[1:], bool(given.lengths)
    over = {names[axis] for axis in given.reduced(len(names), info.layout)}
    measured = not (means and deviations)
    if not over >= {"H", "W"} or (measured and axes and "F" in over) or (listed and "C" in over):
        raise ArgumentError(
            f"axes is {axes}, but {info.layout} images are normalised over height and width, and "
            "over channels too unless there is a mean or stddev for each"
        )
    check_frames([means, deviations], info.sequence_length)
    spreads = per_channel("stddev", deviations or 1, channels, _LEAST_STD)
    gains = [each.then(lambda spread: scale / spread) for each in spreads]
    centres = per_channel("mean", means or 0, channels)
    if not measured and info.dtype != DType.INT8:
        _check(info, centres, spreads)
    moves: list[Move] = [Step("normalize", (*centres, *gains))]
    if measured:
        own = Step("standardize", (float("C" in over), float(not means), float(not deviations)))
        moves.insert(len(moves) if means else 0, own)
        moves.insert(0, Measure(1, 0, 0, white(info.dtype)))
    return on_values(images, [*moves, Step("add", (shift,))] if shift else moves, dtype)


def _of_arrays(data: Edge, given: _Given, dtype: DType) -> Compute:
    axes, means, deviations, scale, shift = given
    info = edge_of("numbers", data).info
    working = working_dtype(info.dtype, dtype)
    centres = np.array([number("mean", each) for each in means])
    spreads = np.array([number("stddev", each, _LEAST_STD) for each in deviations])
    if (rank := info.rank) is not None:
        counted_from_zero("axes", axes, rank)

    def kept(shape: Shape) -> Shape:
        over = given.reduced(len(shape), info.layout)
        return tuple(1 if axis in over else side for axis, side in enumerate(shape))

    def check(shape: Shape) -> None:
        if wrong := given.lengths - {count := math.prod(kept(shape))}:
            raise ArgumentError(
                f"mean or stddev has {min(wrong)} numbers, and {list(shape)} needs {count}"
            )

    def function(stack: Array) -> Array:
        if not stack.size:
            return stack
        shape = kept(stack.shape[1:])
        over = tuple(1 + axis for axis, side in enumerate(shape) if side == 1)
        centre, spread = (v.reshape(shape) if len(v) > 1 else v for v in (centres, spreads))
        if not means:
            centre = stack.mean(over, np.float64, keepdims=True)
        if not deviations:
            spread = stack.std(over, np.float64, keepdims=True)
            spread[stack.min(over, keepdims=True) == stack.max(over, keepdims=True)] = 1
        result = (stack - centre).astype(working)
        result *= scale / spread
        result += shift
        return result

    def step(rows: Rows, source: ArrayValue) -> ArrayValue:
        check_rows(rows, np.arange(len(rows)) == 0, check, source)  # For its number of axes.
        over = given.reduced(source.shapes.shape[1], info.layout)
        for length in given.lengths:
            check_rows(rows, kept_shapes(source.shapes, over).prod(axis=1) != length, check, source)
        return standardized(source, over, (centres, spreads), (scale, shift), working, dtype)

    # A mean for each item suits lists of one length only.
    per_item = given.lengths and info.rank and 0 not in given.reduced(info.rank, info.layout)
    result = array_info([data], dtype, info.axes, info.layout, keeps_items=not per_item)
    return each_sample([data], function, step, result, check, lambda bound: bound)
