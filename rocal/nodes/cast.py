"""Changes of dtype."""

from dataclasses import replace
from typing import Any

import numpy as np

from rocal._dtypes import NUMBER_DTYPES, PIXEL_DTYPES, Array, convert, white
from rocal.errors import ArgumentError
from rocal.graph.actions import Action, Compute
from rocal.graph.annotations import Shape
from rocal.graph.arguments import edge_of, flag, kind_of
from rocal.graph.declare import op, sharing
from rocal.graph.moves import Move, Step
from rocal.graph.node import Edge
from rocal.graph.ragged import Ragged, draw_now
from rocal.graph.rows import Rows
from rocal.nodes.image_op import rounding, transform
from rocal.types import DType

__all__ = ["cast"]


@op()
@sharing(transform)
def cast(data: Edge, dtype: DType | str, *, rescale: bool = False, **options: Any) -> Action:
    """Converts images or numbers to `dtype`. Integers are rounded half to even and saturated.

    Values are kept, unless `rescale` maps one dtype's black and white to the other's: 0 to 255 for
    uint8, -128 to 127 for int8, 0 to 65535 for uint16, and 0 to 1 for floats.
    """
    if kind_of(data) == "numbers":
        if flag("rescale", rescale) or options:
            raise ArgumentError(f"{next(iter(options), 'rescale')} applies only to images")
        target = DType._parse(dtype, "dtype", NUMBER_DTYPES)
        return _cast_numbers(data, target)

    info, target = edge_of("images", data).info, DType._parse(dtype, "dtype", PIXEL_DTYPES)
    assert info.channels
    moves: list[Move] = []
    if flag("rescale", rescale):
        gain = white(target) / white(info.dtype)
        shift = 128 * (gain * (info.dtype == DType.INT8) - (target == DType.INT8))
        moves.append(Step("affine", (gain,) * info.channels + (shift,) * info.channels))
    if target != info.dtype:
        moves += rounding(target)
    return transform(data, moves, target, **options)


def _cast_numbers(data: Edge, dtype: DType) -> Compute:
    action = data.node.action
    assert isinstance(action, Compute)
    if action.annotation and action.annotation.shape == Shape.MASKS:
        raise ArgumentError("a reader's masks are always uint8: convert the output instead")

    def evaluate(rows: Rows) -> Array | Ragged:
        if isinstance(values := rows[data], np.ndarray):
            return convert(values, dtype)
        ragged = values if isinstance(values, Ragged) else draw_now(values, data.info.dtype)
        flat, shape = convert(ragged.flat, dtype), data.info.max_shape
        return replace(ragged, flat=flat) if shape is None else flat.reshape(len(rows), *shape)

    annotation = action.annotation and replace(action.annotation, shape=Shape.TARGETS)
    info = replace(data.info, dtype=dtype)
    return replace(action, info=info, evaluate=evaluate, annotation=annotation)
