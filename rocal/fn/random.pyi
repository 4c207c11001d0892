# Written by `python tools/stubs.py`. Do not edit.
"""Ops that draw a number for each sample."""

from collections.abc import Sequence
from rocal.fn._aliases import PerSample
from rocal.graph.node import Edge

def choice(
    values: Sequence[float] | Sequence[Sequence[float]],
    *,
    weights: Sequence[float] | None = None,
    per_batch: bool = False,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Picks one of `values` for each sample, with equal chances or in proportion to `weights`.

    The values are numbers, or lists of one length such as (height, width). The result is int64 if
    all of them are integers, and else float32. With `per_batch`, a whole batch gets the same one.
    """

def coin_flip(
    like: Edge | None = None,
    *,
    probability: PerSample = 0.5,
    per_frame: bool = False,
    per_batch: bool = False,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Draws an int32 for each sample, which is 1 with the given `probability`, and else 0.

    With `per_batch`, a whole batch shares one draw. With `per_frame`, each frame of the sequences
    `like` gets its own. Otherwise `like` is not needed.
    """

def normal(
    like: Edge | None = None,
    *,
    mean: PerSample = 0.0,
    stddev: PerSample = 1.0,
    per_frame: bool = False,
    per_batch: bool = False,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Draws a float32 for each sample, from the normal distribution with that `mean` and `stddev`.

    With `per_batch`, a whole batch shares one draw. With `per_frame`, each frame of the sequences
    `like` gets its own. Otherwise `like` is not needed.
    """

def uniform(
    like: Edge | None = None,
    *,
    range: Sequence[PerSample] = (-1.0, 1.0),
    per_frame: bool = False,
    per_batch: bool = False,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Draws a float32 for each sample, uniformly between the two ends of `range`.

    With `per_batch`, a whole batch shares one draw. With `per_frame`, each frame of the sequences
    `like` gets its own. Otherwise `like` is not needed.
    """
