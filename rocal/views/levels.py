"""Turns an image's values into a screen's, by undoing what the graph did to their range."""

import numpy as np

from rocal._dtypes import Array
from rocal.graph.info import TensorInfo


def to_rgb(image: Array, info: TensorInfo) -> Array:
    """uint8 [H, W, 3] from [H, W, C]. An image whose range is not known fills the screen's."""
    white, gains, offsets = info.value_scale
    scale = (gains, offsets) if white == 255 and all(gains) else _own_scale(image)
    gain, offset = np.array(scale, np.float32)
    with np.errstate(all="ignore"):
        levels = np.nan_to_num(np.rint((image.astype(np.float32) - offset) / gain))
    channels = [0, 0, 0] if image.shape[2] < 3 else [2, 1, 0] if info.bgr else [0, 1, 2]
    return levels[..., channels].clip(0, 255).astype(np.uint8)


def _own_scale(values: Array) -> tuple[float, float]:
    """A gain and an offset, such that value = level * gain + offset."""
    finite = values[np.isfinite(values)]
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0, 0)
    return (1 / 255, 0) if low >= 0 and high <= 1 else ((high - low) / 255 or 1, low)
