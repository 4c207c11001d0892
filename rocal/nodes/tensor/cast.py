"""Changes of dtype."""

from functools import partial
from typing import Any

from rocal._dtypes import FLOAT_DTYPES, NUMBER_DTYPES, PIXEL_DTYPES, black, convert, white
from rocal.errors import ArgumentError
from rocal.graph.actions import Action
from rocal.graph.annotations import Change, Derivation
from rocal.graph.arguments import edge_of, flag, is_numbers
from rocal.graph.declare import op, sharing
from rocal.graph.moves import Move, Step
from rocal.graph.node import Edge
from rocal.nodes.support.array_steps import copied
from rocal.nodes.support.image_op import channels_of, converting, transform
from rocal.nodes.support.numbers import each_number
from rocal.types import DType

__all__ = ["cast"]


@op()
@sharing(transform)
def cast(data: Edge, dtype: DType | str, *, rescale: bool = False, **options: Any) -> Action:
    """Converts images or numbers to `dtype`. Integers are rounded half to even and saturated.

    By default the values are kept, so uint8's 255 becomes 255.0. With `rescale`, for images only,
    it becomes 1.0: one dtype's black and white are mapped to the other's. Those are 0 and 255 for
    uint8, -128 and 127 for int8, 0 and 65535 for uint16, and 0 and 1 for floats. Floats that were
    cast from integers without `rescale` still have those integers' white, and are rescaled from
    that.

    Images of int64 are for class ids, which later ops keep exact up to 2 ** 24.
    """
    if is_numbers(data):
        if flag("rescale", rescale) or options:
            raise ArgumentError(f"{next(iter(options), 'rescale')} applies only to images")
        target = DType._parse(dtype, "dtype", NUMBER_DTYPES)
        ways = partial(convert, dtype=target), partial(copied, dtype=target)
        return each_number(data, *ways, target, Derivation(data.node, Change.COPIED))

    info = edge_of("images", data).info
    target = DType._parse(dtype, "dtype", (*PIXEL_DTYPES, DType.INT64))
    moves: list[Move] = []
    if flag("rescale", rescale):
        if DType.INT64 in (info.dtype, target):
            raise ArgumentError("int64 is for class ids, and has no white to rescale by")
        channels = channels_of(data)
        gain = white(target) / _present_white(data)
        shift = black(target) - gain * black(info.dtype)
        moves.append(Step("affine", (gain,) * channels + (shift,) * channels))
    return transform(data, [*moves, *converting(info.dtype, target)], target, **options)


def _present_white(images: Edge) -> float:
    dtype, scale = images.info.dtype, images.info.value_scale
    if dtype not in FLOAT_DTYPES or not scale.leaves_unit_range:
        return white(dtype)
    if scale.white is None or scale.range != (0, scale.white):
        raise ArgumentError(
            f"rescale takes floats from 0 to 1, and those of {images.node} run from {scale}"
        )
    return scale.white
