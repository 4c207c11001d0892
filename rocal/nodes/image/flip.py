"""Mirrors images from left to right, or from top to bottom."""

from rocal.errors import ArgumentError
from rocal.graph.arguments import PerSample, flag, is_zero, per_sample
from rocal.graph.moves import Flip, Move, PerRow
from rocal.graph.node import Edge, verifying
from rocal.nodes.support.image_op import image_op

__all__ = ["flip"]


def flips(vertical: object, horizontal: object, horizontal_name: str = "horizontal") -> list[Move]:
    """The move for two arguments that each say whether to flip, or no move if both are 0."""
    if is_zero(vertical) and is_zero(horizontal):
        return []
    return [Flip(_switch("vertical", vertical), _switch(horizontal_name, horizontal))]


def _switch(name: str, value: object) -> PerRow:
    if value is None:
        return lambda rows: rows.uniform(stream=name)[0] < 0.5
    if not isinstance(value, Edge):
        flag(name, value)
    return per_sample(name, value)


@image_op()
def flip(
    images: Edge, *, horizontal: PerSample | None = 0, vertical: PerSample | None = 0
) -> list[Move]:
    """Mirrors images: from left to right with `horizontal`, and upside down with `vertical`.

    Each is 1 to flip every sample, None to flip half of them at random, or an edge such as
    `fn.random.coin_flip()` to flip those for which it is not 0. At least one of them must be given.
    """
    if not verifying().arguments.keys() & {"horizontal", "vertical"}:
        raise ArgumentError(
            "it has nothing to flip. Give horizontal=fn.random.coin_flip() to mirror half the "
            "samples, or horizontal=1 to mirror all"
        )
    return flips(vertical, horizontal)
