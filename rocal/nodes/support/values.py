"""What the ops share that take either images or numbers, and see their values as stored."""

from collections.abc import Iterable

from rocal._dtypes import NUMBER_DTYPES, PIXEL_DTYPES
from rocal.errors import ArgumentError
from rocal.graph.actions import Transform
from rocal.graph.arguments import is_images, kind_of
from rocal.graph.moves import Move
from rocal.graph.node import Edge, settle
from rocal.nodes.support.image_op import rounding, transform
from rocal.types import DType


def are_images(value: object) -> bool:
    """Refuses an edge that is neither images nor numbers."""
    if isinstance(value, Edge) and not (value.info.is_images or value.info.is_numbers):
        raise ArgumentError(f"it takes images or numbers, not {kind_of(value)} from {value.node}")
    return is_images(value)


def result_dtype(name: str, value: object, images: bool, default: DType = DType.FLOAT32) -> DType:
    allowed = PIXEL_DTYPES if images else NUMBER_DTYPES
    return settle(name, DType._parse(value, name, allowed, default=default), default)


def working_dtype(*dtypes: DType) -> DType:
    """The floats that a result is worked out in."""
    return DType.FLOAT64 if DType.FLOAT64 in dtypes else DType.FLOAT32


def on_values(images: Edge, moves: Iterable[Move], dtype: DType) -> Transform:
    """The steps see values as they are stored, even those of int8."""
    return transform(images, [*moves, *rounding(dtype)], dtype)
