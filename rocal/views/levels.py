"""How an image edge's values stand to the levels of a screen, from what the graph did to them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rocal._dtypes import Array
from rocal.graph.actions import Choose, Dataset, Decode, Load, Returned, Transform
from rocal.graph.node import Node
from rocal.graph.walk import ancestry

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
        if isinstance(action, Transform | Choose | Returned):
            bgr = found.get(action.images.node, Levels()).bgr
        elif isinstance(action, Decode | Load):
            readers = [each for each in ancestry(node) if isinstance(each.action, Dataset)]
            bgr = any(map(_asks_for_bgr, [node, *readers]))
        else:
            continue
        white, gains, offsets = action.info.value_scale
        of_bytes = white == 255 and all(gains)
        found[node] = Levels(tuple(zip(gains, offsets, strict=True)) if of_bytes else None, bgr)
    return found


def _asks_for_bgr(node: Node) -> bool:
    return any(
        str(node.arguments.get(key)).upper() == "BGR" for key in ("output_type", "image_type")
    )
