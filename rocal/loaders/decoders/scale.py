"""Chooses a scale to decode at, in eighths. A JPEG decoder scales by eighths almost for free."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from rocal._dtypes import Array
from rocal.errors import ArgumentError
from rocal.graph.arguments import integer, side_pair
from rocal.graph.node import or_default
from rocal.types import DecodeSize

FULL = 8  # The scale, in eighths, that leaves an image as it is.
_LARGEST = 16  # The largest that libjpeg-turbo offers.


def scaled(sizes: Array, eighths: Array | int) -> Array:
    """The sizes at a scale, rounded up as libjpeg-turbo does."""
    return -(-sizes * eighths // FULL)


@dataclass(frozen=True)
class Scaling:
    """Chooses each image's scale, to keep it within a `cap` and no smaller than a `floor`."""

    cap: Array  # float [2, 1]; infinite where there is none.
    enlarges: bool
    floor: Array | None  # int [2, 1].

    @classmethod
    def parse(
        cls,
        max_sides: dict[str, int | None],
        policy: DecodeSize | str | None,
        min_size: int | tuple[int, int] | None,
        all_sizes: Callable[[], Array],
    ) -> Self | None:
        """Checks a decoder's arguments. Returns None if every image is decoded at full size.

        `max_sides` has the greatest height and then the greatest width, by their arguments' names.
        """
        sides = (np.inf if n is None else integer(name, n, 1) for name, n in max_sides.items())
        cap = np.array([[side] for side in sides], float)
        policy = or_default("decode_size_policy", policy, DecodeSize.USER_GIVEN_SIZE_ORIG)
        policy = DecodeSize._parse(policy, "decode_size_policy")
        if policy == DecodeSize.USER_GIVEN_SIZE and np.isinf(cap).all():
            raise ArgumentError("USER_GIVEN_SIZE needs max_decoded_width or max_decoded_height")
        if policy == DecodeSize.MAX_SIZE:
            cap = np.minimum(cap, all_sizes().max(axis=1, keepdims=True))
        elif policy == DecodeSize.MOST_FREQUENT_SIZE:
            sizes, counts = np.unique(all_sizes(), axis=1, return_counts=True)
            cap = np.minimum(cap, sizes[:, [counts.argmax()]])
        floor = None if min_size is None else side_pair("min_decoded_size", min_size, 1)
        if floor is None and np.isinf(cap).all():
            return None
        return cls(cap, not policy.endswith("_orig"), floor)

    def eighths(self, sizes: Array, is_jpeg: Array | bool) -> Array:
        """The scale for each window; 0 if even the smallest is over the cap."""
        largest = _LARGEST if self.enlarges else FULL
        eighths = np.minimum((self.cap * FULL / sizes).min(axis=0), largest).astype(np.int64)
        if self.floor is not None:
            for reduced in (4, 2, 1):  # libjpeg-turbo has quick paths for these.
                enough = is_jpeg & (sizes * reduced // FULL >= self.floor).all(axis=0)
                eighths = np.where(enough, np.minimum(eighths, reduced), eighths)
        return eighths
