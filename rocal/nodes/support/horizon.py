"""A perspective warp shows only what is on one side of a line in its input: its horizon.

Points near that line go far away. Those past it are nowhere, though the matrix gives them a place.
"""

import numpy as np

from rocal._dtypes import Array

_NEAREST = 1e-6  # The least divisor. It is 1 in the middle of the warp's end points.


def has_horizon(matrices: Array) -> bool:
    return bool(matrices[:, 2, :2].any())


def clearances(matrices: Array, points: Array) -> Array:
    """Above 0 for those that are shown. `points` is [objects, points, 2], with a matrix each."""
    return (points * matrices[:, None, 2, :2]).sum(axis=2) + matrices[:, 2, 2:] - _NEAREST


def cut_outlines(points: Array, clear: Array, nexts: Array) -> Array:
    """Cuts closed outlines at the horizon. `nexts` has the index of the point after each.

    Gives [points, 2, 2]: each point, and where the side from it crosses. Either may be NaN.
    """
    shown = clear > 0
    share = clear / np.where(shown != shown[nexts], clear - clear[nexts], np.nan)
    crossings = points + (points[nexts] - points) * share[:, None]
    return np.stack([np.where(shown[:, None], points, np.nan), crossings], axis=1)
