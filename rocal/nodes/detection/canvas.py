"""The arguments that `letterbox`, `random_affine` and `mosaic` share."""

from collections.abc import Callable
from typing import Any

from rocal._dtypes import Array, black
from rocal.graph.arguments import per_channel
from rocal.graph.moves import Bound, Fill, Resample
from rocal.graph.node import Edge, verifying
from rocal.graph.rows import Rows
from rocal.nodes.image.resize import resize_filter
from rocal.nodes.support.image_op import channels_of
from rocal.types import DType, Interpolation

_GREY = 114 / 255  # Ultralytics' fill, as a share of white.


def scaling(
    size: Callable[[Rows, Array], Array], bound: Bound, filter: Any, antialias: bool | None
) -> Resample:
    """A resize whose default filter is OpenCV's."""
    return Resample(size, bound, *resize_filter(filter, antialias, Interpolation.LINEAR))


def fill_levels(images: Edge, fill_value: object, offset: float) -> Fill:
    """Each channel's level, plus `offset`. None is grey, whatever the units, or 0 for masks."""
    if fill_value is None:
        white, gains, offsets = images.info.value_scale
        holds_ids = images.info.raw or images.info.dtype == DType.INT64
        grey = 0 if holds_ids else _GREY * (white or 1)
        pairs = zip(gains, offsets, strict=True)
        fill_value = [grey * gain + shift - black(images.info.dtype) for gain, shift in pairs]
    levels = per_channel("fill_value", fill_value, channels_of(images))
    return tuple(level.then(lambda value: value + offset) for level in levels)


def stored_fill(images: Edge, fill_value: object) -> Fill:
    """For padding, which is stored as it is in the op's output dtype."""
    dtype, _ = verifying().settled["output_dtype"]
    return fill_levels(images, fill_value, black(dtype))
