"""The matrix that takes a frame's three planes to the wanted colours."""

from functools import cache

import numpy as np

from rocal._dtypes import Array
from rocal.types import Color

_BT601 = (0.299, 0.114)  # Also for untagged video, as in FFmpeg.
# The shares of red and blue in luma, by ITU-T H.273's number.
_LUMA_SHARES = {1: (0.2126, 0.0722), 4: (0.30, 0.11), 7: (0.212, 0.087)}
_LUMA_SHARES |= dict.fromkeys((9, 10), (0.2627, 0.0593))
_RGB_SPACE = 0  # The planes are green, blue and red.
# YCgCo, ICtCp and the others that luma's shares do not describe.
_OTHER_SPACES = (8, *range(11, 18))


def has_matrix(space: int) -> bool:
    return space not in _OTHER_SPACES


@cache
def color_matrix(space: int, full_range: bool, color: Color) -> Array:
    """int32 [3, 4], as in csrc/ops/yuv.h."""
    if space == _RGB_SPACE:
        matrix = np.eye(4)[[2, 0, 1]]
    else:
        red, blue = _LUMA_SHARES.get(space, _BT601)
        green = 1 - red - blue
        weights = np.array(
            [
                [1, 0, 2 * (1 - red)],
                [1, -2 * blue * (1 - blue) / green, -2 * red * (1 - red) / green],
                [1, 2 * (1 - blue), 0],
            ]
        )
        weights *= 1 if full_range else [255 / 219, 255 / 224, 255 / 224]
        matrix = np.column_stack([weights, -weights @ [0 if full_range else 16, 128, 128]])
    if color == Color.BGR:
        matrix = matrix[::-1]
    elif color == Color.GRAY:
        red, blue = _LUMA_SHARES.get(space, _BT601)
        matrix = np.tile([red, 1 - red - blue, blue] @ matrix, (3, 1))
    return np.rint((matrix + np.array([0, 0, 0, 0.5])) * 65536).astype(np.int32)
