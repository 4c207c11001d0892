"""Random choices for the samplers. They use rocal's own generator, as NumPy's may change."""

import numpy as np

from rocal import _native
from rocal._dtypes import Array
from rocal.graph.ragged import bounds
from rocal.graph.rows import random_key

_DRAWS_AT_ONCE = 2**20


def shuffled(key: int, count: int) -> Array:
    """The numbers below `count`, in a random order."""
    return _native.permute(key, max(count, 1), np.arange(count))


def uniform(key: int, count: int) -> Array:
    """Draws in (0, 1), fine enough to tell billions of samples apart."""
    draws = np.empty(count)
    for start in range(0, count, _DRAWS_AT_ONCE):
        places = np.arange(start, min(start + _DRAWS_AT_ONCE, count))
        coarse, fine = _native.uniform(key, 0, places, 2)
        draws[start : start + len(places)] = coarse + (fine - 0.5) * 2.0**-32
    return np.minimum(draws, 1 - 2.0**-53, out=draws)


def with_replacement(key: int, weights: Array, count: int) -> Array:
    """Draws `count` places, each with a chance in proportion to its weight."""
    ends, draws = np.cumsum(weights, dtype=np.float64), uniform(key, count)
    draws *= ends[-1]
    draws.sort()  # Searching in order is ten times as fast.
    last = len(ends) - 1 - int(np.argmax(weights[::-1] > 0))
    chosen = np.minimum(ends.searchsorted(draws, "right"), last)
    del ends, draws
    return chosen[shuffled(random_key(key, "order"), count)]


def without_replacement(key: int, weights: Array, count: int) -> Array:
    """Draws `count` different places, by their weights.

    Each gets an exponentially distributed time, with its weight as the rate, and the earliest win.
    """
    with np.errstate(divide="ignore"):
        times = -np.log(uniform(key, len(weights))) / weights
    return np.argsort(times, kind="stable")[:count]


class Members:
    """The places of each class, in a random order."""

    def __init__(self, key: int, classes: Array) -> None:
        """`classes` has a number from 0 up for each place, and leaves none out."""
        mixed = shuffled(key, len(classes))
        self._places = mixed[np.argsort(classes[mixed], kind="stable")]
        self._counts = np.bincount(classes)
        self._starts = bounds(self._counts)

    def take(self, classes: Array, turns: Array) -> Array:
        """A class's members come in turn, and start again when all have come."""
        return self._places[self._starts[classes] + turns % self._counts[classes]]
