"""Ops on the order of a sequence's frames."""

from collections.abc import Sequence

from rocal.errors import ArgumentError
from rocal.graph.arguments import integer, plain
from rocal.graph.moves import Move, Rearrange
from rocal.graph.node import Edge
from rocal.nodes.support.image_op import image_op

__all__ = ["sequence_rearrange"]


@image_op()
def sequence_rearrange(images: Edge, *, new_order: Sequence[int]) -> list[Move]:
    """Reorders the frames of each sequence. `new_order=[2, 1, 0]` plays three frames backwards.

    Frame j of the result is frame `new_order[j]` of the input. Frames may repeat or be left out.
    Beside another image op it copies nothing.
    """
    if not (length := images.info.sequence_length):
        raise ArgumentError(f"its input must be 5-D sequences, not {images.info}")
    order = list(new_order) if isinstance(new_order, range) else plain(new_order)
    if not isinstance(order, list) or not order:
        raise ArgumentError(f"new_order must list at least one frame, not {new_order!r}")
    return [Rearrange(tuple(integer("new_order", n, 0, length - 1) for n in order), length)]
