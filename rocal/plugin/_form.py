"""Decides whether an output is one array or a list of them.

That is decided once for all batches, because a model needs the same form in every step.
"""

from typing import NamedTuple, Self

from rocal._dtypes import Array
from rocal.errors import ArgumentError
from rocal.graph.arguments import integer
from rocal.graph.geometry import expected_extent
from rocal.graph.info import UNBOUNDED, Sides, bounded
from rocal.graph.node import Node


class Form(NamedTuple):
    """How a loader hands over one output: as one tensor, or if it is `ragged` as a list."""

    ragged: bool  # Whether the samples of a batch may differ in shape.
    shape: Sides | None  # A sample's. None where it varies, or if the rank does.

    @classmethod
    def stated(cls, shape: object) -> Self:
        """The form that the user has given in a loader's `shapes`."""
        if not isinstance(shape, list | tuple):
            raise ArgumentError(f"a shape must be a tuple of ints and None, not {shape!r}")
        sides = tuple(None if side is None else integer("a side", side, 0) for side in shape)
        return cls(None in sides, sides)

    def first_mismatch(self, shapes: Array) -> list[int] | None:
        """The first of some samples' shapes that does not fit this form. None if all do."""
        assert self.shape is not None
        if shapes.shape[1] != len(self.shape):
            return shapes[0].tolist()
        fixed = [axis for axis, side in enumerate(self.shape) if side is not None]
        wrong = (shapes[:, fixed] != [self.shape[axis] for axis in fixed]).any(axis=1)
        return shapes[wrong][0].tolist() if wrong.any() else None


def form_of(node: Node, scan: bool = True) -> Form:
    """The form of an output, as far as the graph tells it.

    With `scan`, if no op sets the size of some images, their sizes are looked up in the data set.
    """
    info = node.info
    if info.is_images:
        expected = expected_extent(node, scan)
        # Padding to a size leaves larger images as they are, so that size may not be promised.
        sure = expected.fixed and expected.largest() == node.extent(expected.scanned).largest()
        sides = bounded(info, expected if sure else UNBOUNDED).sides
        return Form(not (expected.fixed or expected.padded), sides)
    ragged = not (info.uniform or info.padded)
    if info.rank is None or info.shape is not None or info.item_shape is not None:
        return Form(ragged, info.sides)
    return Form(ragged, (None,) * info.rank)
