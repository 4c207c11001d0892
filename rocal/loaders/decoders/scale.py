"""Decoding at a scale of some eighths, which a JPEG decoder gets almost for free."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from rocal._dtypes import Array
from rocal.errors import ArgumentError
from rocal.graph.arguments import integer, side_pair
from rocal.graph.info import UNBOUNDED, Extent
from rocal.graph.moves import Crop, Move, Pad, Resample
from rocal.graph.node import or_default
from rocal.graph.rows import Rows
from rocal.types import DecodeSize

FULL = 8
_LARGEST = 16
# By EXIF orientation: whether the upright image runs against the stored one, down and across.
_REVERSED = np.array([np.isin(range(9), (3, 4, 7, 8)), np.isin(range(9), (2, 3, 6, 7))])


def scaled(sizes: Array, eighths: Array | int) -> Array:
    return -(-sizes * eighths // FULL)


def scaled_moves(
    plan: Callable[[Rows], tuple[Array, Array, Array | int, Array | int]],
    whole: Callable[[Rows], Array],
    in_blocks: Callable[[Rows], Array],
    crop: Crop | None,
) -> tuple[Move, ...]:
    """What a scaled decode amounts to.

    libjpeg-turbo, in the rows `in_blocks`, scales whole blocks. The part of the last block that is
    past the stored image comes first in a side that the orientation reverses.
    """

    def reversed_sides(rows: Rows) -> Array:
        return _REVERSED[:, plan(rows)[3]].reshape(2, -1)

    def blocks(rows: Rows, sizes: Array) -> tuple[Array, Array]:
        extra = -sizes % FULL * in_blocks(rows)
        return extra * reversed_sides(rows), sizes + extra

    def window(rows: Rows, sizes: Array) -> tuple[Array, Array]:
        start, size, eighths, _ = plan(rows)
        return start + (sizes - scaled(whole(rows), eighths)) * reversed_sides(rows), size

    def unknown(extent: Extent) -> Extent:
        return UNBOUNDED

    return (
        Pad(blocks, unknown, fill=()),
        Resample(lambda rows, sizes: scaled(sizes, plan(rows)[2]), unknown, "triangle", True),
        Crop(window, unknown, bool(crop and crop.by_centres), bool(crop and crop.drawn)),
    )


@dataclass(frozen=True)
class Scaling:
    cap: Array  # float [2, 1]; infinite where there is none.
    enlarges: bool
    floor: Array | None  # int [2, 1].

    @classmethod
    def parse(
        cls,
        max_height: int | None,
        max_width: int | None,
        policy: DecodeSize | str | None,
        min_size: int | tuple[int, int] | None,
        all_sizes: Callable[[], Array],
    ) -> Self | None:
        """None if every image is decoded at full size."""
        given = {"max_decoded_height": max_height, "max_decoded_width": max_width}
        cap = np.array(
            [[np.inf if v is None else float(integer(k, v, 1))] for k, v in given.items()]
        )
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
