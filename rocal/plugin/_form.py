"""Whether an output is one array or a list of them. A model needs the same for every batch."""

from typing import NamedTuple, Self, TypeGuard

import numpy as np

from rocal import _native
from rocal._dtypes import Array
from rocal.errors import ArgumentError
from rocal.graph.actions import Compute, ImageAction, Returned
from rocal.graph.annotations import AnnotationKind
from rocal.graph.arguments import integer
from rocal.graph.geometry import Fork, Moves, history
from rocal.graph.info import Extent, sample_shape
from rocal.graph.moves import Crop, Pad, Resample, Warp
from rocal.graph.node import Edge, Node

# Two unlike images, to try moves on. A crop is meant for large ones, and a pad for small ones.
_SMALL = Extent(np.array([[1.0, 2.0], [2.0, 1.0]]), exact=True)
_LARGE = Extent(_SMALL.sizes * (_native.MAX_SIDE // 2), exact=True)
# The ops on numbers whose results are alike wherever their inputs are.
_KEEP_ALIKE = {"cast", "copy", "nop", "log1p", "normalize", "transpose"}
_KEEP_ALIKE |= {"add", "subtract", "multiply", "divide"}
_KEEP_ALIKE |= {"tensor_add_tensor_float", "tensor_mul_scalar_float"}


class Form(NamedTuple):
    ragged: bool  # Whether the samples of a batch may differ in shape.
    shape: tuple[int | None, ...] | None  # A sample's. None where it varies, or if the rank does.

    @classmethod
    def stated(cls, shape: object) -> Self:
        if not isinstance(shape, list | tuple):
            raise ArgumentError(f"a shape must be a tuple of ints and None, not {shape!r}")
        sides = tuple(None if side is None else integer("a side", side, 0) for side in shape)
        return cls(None in sides, sides)

    def misfit(self, shapes: Array) -> list[int] | None:
        """The first of some samples' shapes that is not this one."""
        assert self.shape is not None
        if shapes.shape[1] != len(self.shape):
            return shapes[0].tolist()
        fixed = [axis for axis, side in enumerate(self.shape) if side is not None]
        wrong = (shapes[:, fixed] != [self.shape[axis] for axis in fixed]).any(axis=1)
        return shapes[wrong][0].tolist() if wrong.any() else None


def form_of(node: Node, scan: bool = True) -> Form:
    """With `scan`, images that no op sizes are looked up in the data set."""
    action, info = node.action, Edge(node).info
    if isinstance(action, ImageAction):
        ragged, size = _image_size(node, scan)
        return Form(ragged, tuple(side or None for side in sample_shape(info, *(size or (0, 0)))))
    if not isinstance(action, Compute):
        return Form(True, (None,))  # Encoded files.
    if info.max_shape is not None:
        return Form(False, info.max_shape)
    if (op := node.op.op_name) == "pad" or op in _KEEP_ALIKE:
        forms = [form_of(each) for each in node.inputs if isinstance(each.action, Compute)]
        ragged = op != "pad" and any(form.ragged for form in forms)
        if info.item_shape is not None:
            return Form(ragged, (None, *info.item_shape))
        ranks = [len(form.shape) for form in forms if form.shape is not None]
        return Form(ragged, (None,) * max(ranks) if len(ranks) == len(forms) else None)
    if action.annotation and action.annotation.kind == AnnotationKind.MASKS:
        return Form(True, (None, None, None))
    return Form(True, None if info.item_shape is None else (None, *info.item_shape))


def _image_size(node: Node, scan: bool) -> tuple[bool, tuple[int, int] | None]:
    """Whether sizes differ within a batch, and the size if it never changes."""
    action, way = node.action, history(node)
    assert isinstance(action, ImageAction)
    assert isinstance(way.start.action, ImageAction)
    scan = scan and not any(
        _resizes(move) or isinstance(move, Returned) for _, move in way.each_move()
    )
    extent = way.start.action.extent(scan)
    alike, extent = _after(way.moves, extent.exact and _one_size(extent), extent)
    size = action.extent(scan).largest()
    return not alike, size if alike and extent.exact and extent.largest() == size else None


def _resizes(move: object) -> TypeGuard[Crop | Resample | Warp | Pad]:
    return move.resizes if isinstance(move, Warp) else isinstance(move, Crop | Resample | Pad)


def _after(moves: Moves, alike: bool, extent: Extent) -> tuple[bool, Extent]:
    for _, move in moves:
        if isinstance(move, Fork):
            alikes, extents = zip(
                *(_after(own, alike, extent) for own in move.branches), strict=True
            )
            if any(each is not extent for each in extents):
                sizes = np.hstack([each.sizes for each in extents])
                extent = Extent(sizes, exact=all(each.exact for each in extents))
                alike = all(alikes) and extent.exact and _one_size(extent)
        elif isinstance(move, Returned):
            extent = move.extent(False)
            alike = extent.exact and _one_size(extent)
        elif _resizes(move):
            pads = isinstance(move, Pad)
            extent = move.bound(extent if alike and extent.exact else _SMALL if pads else _LARGE)
            alike = (extent.exact or pads) and _one_size(extent)
    return alike, extent


def _one_size(extent: Extent) -> bool:
    return bool((extent.sizes == extent.sizes[:, :1]).all())
