"""The ops that end a recipe: some geometry, a mirror, and (x - mean) / std, in one pass."""

from typing import Any

from rocal._dtypes import FLOAT_DTYPES
from rocal.graph.arguments import PerChannel, PerSample, per_channel
from rocal.graph.moves import Move, Step
from rocal.graph.node import Edge
from rocal.nodes.crop import crop_place, crop_size, placed_crop
from rocal.nodes.flip import flips
from rocal.nodes.image_op import channels_of, image_op, rounding
from rocal.nodes.resize import resample, resize_move
from rocal.nodes.resize_rule import resize_rule
from rocal.types import Color, DType

__all__ = ["crop_mirror_normalize", "resize_mirror_normalize"]

_LEAST_STD = 1e-30


def _normalize(images: Edge, mean: object, std: object, mean_scale: float = 1.0) -> Step:
    channels = channels_of(images)
    means = [each.then(lambda m: m * mean_scale) for each in per_channel("mean", mean, channels)]
    gains = [each.then(lambda s: 1 / s) for each in per_channel("std", std, channels, _LEAST_STD)]
    return Step("normalize", (*means, *gains))


@image_op(dtype=DType.FLOAT32, shares=[crop_size], hints=["image_type"])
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
    """Crops as `crop` does if given a size, mirrors where `mirror` is not 0, and computes
    (x - mean) / std. The result is float32 by default.

    `mean` and `std` are one number or one for each channel, on the input's scale: 0 to 255 for
    uint8. `mirror=None` tosses a coin.
    """
    size = crop_size(**options)
    place = crop_place(crop_pos_y, crop_pos_x)
    window: list[Move] = [placed_crop(size, *place)] if size else []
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
    """`resize`, then a mirror and (x - mean) / std as in `crop_mirror_normalize`.

    `scaling_mode="min_max"` is Mask R-CNN's rule: the short side becomes `resize_shorter` (800),
    unless that would take the long side past `resize_longer` (1333).

    As in rocAL, float input is taken to run from 0 to 1: `mean` is divided by 255, and the result
    is clamped to that range.
    """
    dtype = images.info.dtype
    moves = [resize_move(options), *flips(0, mirror, "mirror")]
    if dtype in FLOAT_DTYPES:
        unit_range = Step("scale_shift", (1.0, 0.0, 1.0))
        return [*moves, *rounding(dtype), _normalize(images, mean, std, 1 / 255), unit_range]
    levels = DType.UINT8 if dtype == DType.INT8 else dtype
    return [*moves, *rounding(levels), _normalize(images, mean, std)]
