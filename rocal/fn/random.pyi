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
    """One of `values`, with equal chances or with chances in proportion to `weights`.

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
    """An int32 that is 1 with the given probability, and else 0.

    With `per_batch`, a whole batch shares one draw.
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
    """A float32 from a normal distribution. With `per_batch`, a whole batch shares one draw.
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
    """A float32 that is uniform between the two ends of `range`.

    With `per_batch`, a whole batch shares one draw.
    """
