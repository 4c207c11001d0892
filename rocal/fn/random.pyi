# Written by `python tools/stubs.py`. Do not edit.
"""Ops that draw a number for each sample."""

from collections.abc import Sequence
from rocal.fn._aliases import PerSample
from rocal.graph.node import Edge

def coin_flip(
    like: Edge | None = None,
    *,
    probability: PerSample = 0.5,
    per_frame: bool = False,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """An int32 that is 1 with the given probability, and else 0.
    """

def normal(
    like: Edge | None = None,
    *,
    mean: PerSample = 0.0,
    stddev: PerSample = 1.0,
    per_frame: bool = False,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """A float32 from a normal distribution.
    """

def uniform(
    like: Edge | None = None,
    *,
    range: Sequence[PerSample] = (-1.0, 1.0),
    per_frame: bool = False,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """A float32 that is uniform between the two ends of `range`.
    """
