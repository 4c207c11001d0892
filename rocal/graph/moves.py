"""The few things that a stage can do to images. Every image op is a short list of them.

A geometric move states its coordinate map once, as a function of the batch's rows and of its
input's sizes. Pairs are int64 [2, N]: vertical, then horizontal.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rocal._dtypes import Array
from rocal.graph.info import Extent
from rocal.graph.rows import Rows

PerRow = Callable[[Rows], float | Array]
Bound = Callable[[Extent], Extent]


@dataclass(frozen=True)
class Crop:
    window: Callable[[Rows, Array], tuple[Array, Array]]  # Its start and size, inside the input.
    bound: Bound


@dataclass(frozen=True)
class Resample:
    size: Callable[[Rows, Array], Array]
    bound: Bound
    filter: str  # One of csrc/ops/taps.h.
    antialias: bool


@dataclass(frozen=True)
class Flip:
    vertical: PerRow
    horizontal: PerRow


@dataclass(frozen=True)
class Step:
    name: str  # A function in csrc/ops/steps.h.
    args: tuple[PerRow | float, ...] = ()


@dataclass(frozen=True)
class Pad:
    frame: Callable[[Rows, Array], tuple[Array, Array]]  # Where the input starts, and the new size.
    bound: Bound
    fill: tuple[PerRow | float, ...]  # For each channel.


@dataclass(frozen=True)
class Rearrange:
    order: tuple[int, ...]  # The input frame that each frame of a sequence is.
    input_length: int

    def images(self, sequences: int) -> Array:
        """The same for a whole batch."""
        return (np.arange(sequences)[:, None] * self.input_length + self.order).reshape(-1)


Move = Crop | Resample | Flip | Step | Pad | Rearrange


def fit_one_stage(moves: list[Move]) -> bool:
    """A stage resamples once at most, after nothing but crops and rearranging, and pads last."""
    for index, move in enumerate(moves):
        if isinstance(move, Resample) and not all(
            isinstance(m, Crop | Rearrange) for m in moves[:index]
        ):
            return False
        if isinstance(move, Pad) and index < len(moves) - 1:
            return False
    return True
