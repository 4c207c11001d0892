"""Random numbers, one for each sample, to pass as any op's per-sample argument.

A draw depends on the pipeline's seed, the epoch, the sample's index and the node's name, and on
nothing else. An input is optional, as it only stands for the batch.
"""

from collections.abc import Sequence

import numpy as np

from rocal._dtypes import Array
from rocal.errors import ArgumentError
from rocal.graph.actions import Compute
from rocal.graph.arguments import PerSample, per_sample, plain
from rocal.graph.declare import op
from rocal.graph.info import TensorInfo
from rocal.graph.node import Edge
from rocal.graph.rows import Rows
from rocal.types import DType

__all__ = ["coin_flip", "normal", "uniform"]

_FLOAT = TensorInfo(DType.FLOAT32, max_shape=())


def _check_batch(like: object, keyword: str) -> None:
    if like is not None and not isinstance(like, Edge):
        raise ArgumentError(f"its input must be an edge, not {like!r}. Did you mean {keyword}=?")


@op("random.coin_flip", hints=["like"])
def coin_flip(like: Edge | None = None, *, probability: PerSample = 0.5) -> Compute:
    """An int32 that is 1 with the given probability, and else 0."""
    _check_batch(like, "probability")
    chance = per_sample("probability", probability, 0, 1)
    info = TensorInfo(DType.INT32, max_shape=())
    return Compute(info, lambda rows: (rows.uniform()[0] < chance(rows)).astype(np.int32))


@op("random.uniform", hints=["like"])
def uniform(like: Edge | None = None, *, range: Sequence[PerSample] = (-1.0, 1.0)) -> Compute:
    """A float32 that is uniform between the two ends of `range`."""
    _check_batch(like, "range")
    if not isinstance(plain(range), list) or len(range) != 2:
        raise ArgumentError(f"range must be [lower, upper], not {range!r}")
    low, high = (per_sample("range", end) for end in range)
    if low.constant is not None and high.constant is not None and low.constant > high.constant:
        raise ArgumentError(f"range must be [lower, upper], not {range!r}")

    def evaluate(rows: Rows) -> Array:
        return (low(rows) + (high(rows) - low(rows)) * rows.uniform()[0]).astype(np.float32)

    return Compute(_FLOAT, evaluate)


@op("random.normal", hints=["like"])
def normal(like: Edge | None = None, *, mean: PerSample = 0.0, stddev: PerSample = 1.0) -> Compute:
    """A float32 from a normal distribution."""
    _check_batch(like, "mean")
    centre, spread = per_sample("mean", mean), per_sample("stddev", stddev, 0)

    def evaluate(rows: Rows) -> Array:
        radius, angle = rows.uniform(2)  # Box and Muller's transform.
        standard = np.sqrt(-2 * np.log(radius)) * np.cos(2 * np.pi * angle)
        return (centre(rows) + spread(rows) * standard).astype(np.float32)

    return Compute(_FLOAT, evaluate)
