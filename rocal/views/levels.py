"""How an image edge's values stand to the levels of a screen, from what the graph did to them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rocal._dtypes import Array, black
from rocal.graph.actions import Choose, Dataset, Decode, Load, Transform
from rocal.graph.arguments import Param
from rocal.graph.moves import Channels, Step
from rocal.graph.node import Edge, Node
from rocal.graph.returned import Returned
from rocal.graph.rewrites import ancestry
from rocal.types import DType

# These change the units of values. Other ops' affine steps, such as invert's, change the picture.
_RESCALING = {"cast", "add", "subtract", "multiply", "divide", "tensor_mul_scalar_float"}
_UNKNOWABLE = {"standardize", "add_other", "times_other", "over_other", "divide_into"}
_UNKNOWABLE |= {"log_one_plus"}

# A (gain, offset) for each channel: value = level * gain + offset, with levels from 0 to 255.
Scale = tuple[tuple[float, float], ...]


class Levels(NamedTuple):
    scale: Scale | None = None  # None if the graph does not tell.
    bgr: bool = False

    def to_rgb(self, image: Array) -> Array:
        """uint8 [H, W, 3] from [H, W, C]. Without a scale, its own range fills the screen's."""
        values = image.astype(np.float32)
        gain, offset = np.array(self.scale or [_own_scale(image)], np.float32).T
        with np.errstate(all="ignore"):
            levels = np.nan_to_num(np.rint((values - offset) / gain)).clip(0, 255).astype(np.uint8)
        return levels[
            ..., [0, 0, 0] if image.shape[2] < 3 else [2, 1, 0] if self.bgr else [0, 1, 2]
        ]


def _own_scale(values: Array) -> tuple[float, float]:
    if values.dtype == np.uint8:
        return 1, 0
    finite = values[np.isfinite(values)]
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0, 0)
    return (1 / 255, 0) if low >= 0 and high <= 1 else ((high - low) / 255 or 1, low)


def find_levels(nodes: Sequence[Node]) -> dict[Node, Levels]:
    """For the image nodes among `nodes`, each of which comes after its inputs."""
    found: dict[Node, Levels] = {}
    for node in nodes:
        action = node.action
        if isinstance(action, Transform):
            scale, bgr = _after(node, action, found[action.images.node])
        elif isinstance(action, Choose):
            first, *others = (found[branch.node] for branch in action.branches)
            scale, bgr = first if all(each == first for each in others) else (None, first.bgr)
        elif isinstance(action, Returned):
            scale, bgr = None, found.get(action.images.node, Levels()).bgr
        elif isinstance(action, Decode | Load):
            readers = [each for each in ancestry(node) if isinstance(each.action, Dataset)]
            scale, bgr = None, any(map(_asks_for_bgr, [node, *readers]))
        else:
            continue
        info = Edge(node).info
        if info.dtype in (DType.UINT8, DType.INT8):
            scale = ((1.0, black(info.dtype)),) * (info.channels or 1)
        found[node] = Levels(scale, bgr)
    return found


def _asks_for_bgr(node: Node) -> bool:
    return any(
        str(node.arguments.get(key)).upper() == "BGR" for key in ("output_type", "image_type")
    )


def _after(node: Node, action: Transform, levels: Levels) -> Levels:
    scale = levels.scale
    for move in action.moves:
        if scale and isinstance(move, Channels):
            scale = scale[:1] * move.count
        elif scale and isinstance(move, Step):
            scale = _stepped(scale, move, node.op.op_name in _RESCALING)
    return Levels(scale, levels.bgr)


def _stepped(scale: Scale, step: Step, rescales: bool) -> Scale | None:
    if step.name not in ("normalize", "add", *["affine"] * rescales):
        return None if step.name in _UNKNOWABLE else scale
    given = [arg.constant if isinstance(arg, Param) else arg for arg in step.args]
    args = [arg for arg in given if isinstance(arg, int | float)]
    if step.when or len(args) < len(given):
        return None
    if step.name == "add":
        return tuple((gain, offset + args[0]) for gain, offset in scale)
    channels = zip(scale, args, args[len(scale) :], strict=False)
    if step.name == "normalize":
        stepped = tuple((g * times, (o - mean) * times) for (g, o), mean, times in channels)
    else:
        stepped = tuple((g * times, o * times + plus) for (g, o), times, plus in channels)
    return stepped if all(gain for gain, _ in stepped) else None
