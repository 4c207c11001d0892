"""Random numbers, one for each sample, to pass as any op's per-sample argument.

A draw depends on the pipeline's seed, the epoch, the sample's index and the node's name, and on
nothing else. An input is optional, as it only stands for the batch. With `per_frame=True` it must
be sequences, and there is a number for each of their frames.
"""

from collections.abc import Callable, Sequence

import numpy as np

from rocal._dtypes import Array
from rocal.errors import ArgumentError
from rocal.graph.actions import Compute
from rocal.graph.arguments import PerSample, check_frames, flag, per_sample, plain
from rocal.graph.declare import op
from rocal.graph.info import TensorInfo
from rocal.graph.node import Edge
from rocal.graph.rows import Rows
from rocal.types import DType

__all__ = ["coin_flip", "normal", "uniform"]


def _info(
    dtype: DType, like: object, per_frame: object, keyword: str, *params: object
) -> TensorInfo:
    if like is not None and not isinstance(like, Edge):
        raise ArgumentError(f"its input must be an edge, not {like!r}. Did you mean {keyword}=?")
    length = None
    if flag("per_frame", per_frame) and (like is None or not (length := like.info.sequence_length)):
        raise ArgumentError("per_frame needs the sequences as its input")
    check_frames(params, length)
    return TensorInfo.per_frame(dtype, length) if length else TensorInfo.numbers(dtype)


def _draw(info: TensorInfo, count: int, value: Callable[[Rows, Array], Array]) -> Compute:
    """`value` makes one number for each row from `count` uniform draws."""

    def evaluate(rows: Rows) -> Array:
        values = value(rows, rows.uniform(count, per_frame=rows.frames > 1))
        return values.astype(info.dtype).reshape(-1, *info.shape or ())

    return Compute(info, evaluate)


@op("random.coin_flip", hints=["like"])
def coin_flip(
    like: Edge | None = None, *, probability: PerSample = 0.5, per_frame: bool = False
) -> Compute:
    """An int32 that is 1 with the given probability, and else 0."""
    info = _info(DType.INT32, like, per_frame, "probability", probability)
    chance = per_sample("probability", probability, 0, 1)
    return _draw(info, 1, lambda rows, draws: draws[0] < chance(rows))


@op("random.uniform", hints=["like"])
def uniform(
    like: Edge | None = None, *, range: Sequence[PerSample] = (-1.0, 1.0), per_frame: bool = False
) -> Compute:
    """A float32 that is uniform between the two ends of `range`."""
    info = _info(DType.FLOAT32, like, per_frame, "range", range)
    if not isinstance(plain(range), list) or len(range) != 2:
        raise ArgumentError(f"range must be [lower, upper], not {range!r}")
    low, high = (per_sample("range", end) for end in range)
    if low.constant is not None and high.constant is not None and low.constant > high.constant:
        raise ArgumentError(f"range must be [lower, upper], not {range!r}")
    return _draw(info, 1, lambda rows, draws: low(rows) + (high(rows) - low(rows)) * draws[0])


@op("random.normal", hints=["like"])
def normal(
    like: Edge | None = None,
    *,
    mean: PerSample = 0.0,
    stddev: PerSample = 1.0,
    per_frame: bool = False,
) -> Compute:
    """A float32 from a normal distribution."""
    info = _info(DType.FLOAT32, like, per_frame, "mean", mean, stddev)
    centre, spread = per_sample("mean", mean), per_sample("stddev", stddev, 0)

    def value(rows: Rows, draws: Array) -> Array:
        radius, angle = draws  # Box and Muller's transform.
        return centre(rows) + spread(rows) * (
            np.sqrt(-2 * np.log(radius)) * np.cos(2 * np.pi * angle)
        )

    return _draw(info, 2, value)
