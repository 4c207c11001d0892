"""Random numbers, one for each sample, to pass as any op's per-sample argument.

A draw depends on the pipeline's seed, the epoch, the sample's index and the node's name, and on
nothing else. An input is optional, as it only stands for the batch. With `per_frame=True` it must
be sequences, and there is a number for each of their frames.

With `per_batch=True` all the samples of a batch share one draw. It depends on the batch's step in
place of the sample, so ranks that have one seed draw the same.
"""

from collections.abc import Callable, Sequence

from rocal._dtypes import Array
from rocal.errors import ArgumentError
from rocal.graph.actions import Compute
from rocal.graph.arguments import (
    PerSample,
    check_frames,
    cumulative_weights,
    flag,
    per_sample,
    plain,
)
from rocal.graph.declare import op
from rocal.graph.info import TensorInfo
from rocal.graph.node import Edge, edges_in
from rocal.graph.rows import Rows
from rocal.nodes.support.numbers import picked_from, standard_normal
from rocal.types import DType

__all__ = ["choice", "coin_flip", "normal", "uniform"]


def _info(
    dtype: DType, like: object, per_frame: object, keyword: str, *params: object
) -> TensorInfo:
    if like is not None and not isinstance(like, Edge):
        raise ArgumentError(f"its input must be an edge, not {like!r}. Did you mean {keyword}=?")
    length = None
    if flag("per_frame", per_frame):
        length = None if like is None else like.info.sequence_length
        if not length:
            raise ArgumentError("per_frame needs the sequences as its input")
    check_frames(params, length)
    return TensorInfo.per_frame(dtype, length) if length else TensorInfo.numbers(dtype)


def _draw(
    like: Edge | None,
    info: TensorInfo,
    count: int,
    value: Callable[[Rows, Array], Array],
    per_batch: bool,
    *params: object,
) -> Compute:
    """`value` makes one number for each row from `count` uniform draws, and from `params`."""
    shared = flag("per_batch", per_batch)

    def evaluate(rows: Rows) -> Array:
        values = value(rows, rows.uniform(count, per_frame=rows.frames > 1, per_batch=shared))
        return values.astype(info.dtype).reshape(-1, *info.shape or ())

    alike = shared and all(edge.node.same_in_batch for edge in edges_in(params))
    return Compute(info, evaluate, same_in_batch=alike, only_shapes_of=list(edges_in(like)))


@op("random.choice")
def choice(
    values: Sequence[float] | Sequence[Sequence[float]],
    *,
    weights: Sequence[float] | None = None,
    per_batch: bool = False,
) -> Compute:
    """Picks one of `values` for each sample, with equal chances or in proportion to `weights`.

    The values are numbers, or lists of one length such as (height, width). The result is int64 if
    all of them are integers, and else float32. With `per_batch`, a whole batch gets the same one.
    """
    shared = flag("per_batch", per_batch)

    def place(rows: Rows) -> Array:
        return ends.searchsorted(rows.uniform(per_batch=shared)[0] * ends[-1])

    action = picked_from(values, place, same_in_batch=shared)
    given = [1] * len(values) if weights is None else weights
    ends = cumulative_weights(given, len(values), "values")
    return action


@op("random.coin_flip", hints=["like"])
def coin_flip(
    like: Edge | None = None,
    *,
    probability: PerSample = 0.5,
    per_frame: bool = False,
    per_batch: bool = False,
) -> Compute:
    """Draws an int32 for each sample, which is 1 with the given `probability`, and else 0.

    With `per_batch`, a whole batch shares one draw. With `per_frame`, each frame of the sequences
    `like` gets its own. Otherwise `like` is not needed.
    """
    info = _info(DType.INT32, like, per_frame, "probability", probability)
    chance = per_sample("probability", probability, 0, 1)
    return _draw(like, info, 1, lambda rows, draws: draws[0] < chance(rows), per_batch, probability)


@op("random.uniform", hints=["like"])
def uniform(
    like: Edge | None = None,
    *,
    range: Sequence[PerSample] = (-1.0, 1.0),
    per_frame: bool = False,
    per_batch: bool = False,
) -> Compute:
    """Draws a float32 for each sample, uniformly between the two ends of `range`.

    With `per_batch`, a whole batch shares one draw. With `per_frame`, each frame of the sequences
    `like` gets its own. Otherwise `like` is not needed.
    """
    info = _info(DType.FLOAT32, like, per_frame, "range", range)
    if not isinstance(plain(range), list) or len(range) != 2:
        raise ArgumentError(f"range must be [lower, upper], not {range!r}")
    low, high = (per_sample("range", end) for end in range)
    if low.constant is not None and high.constant is not None and low.constant > high.constant:
        raise ArgumentError(f"range must be [lower, upper], not {range!r}")

    def value(rows: Rows, draws: Array) -> Array:
        return low(rows) + (high(rows) - low(rows)) * draws[0]

    return _draw(like, info, 1, value, per_batch, range)


@op("random.normal", hints=["like"])
def normal(
    like: Edge | None = None,
    *,
    mean: PerSample = 0.0,
    stddev: PerSample = 1.0,
    per_frame: bool = False,
    per_batch: bool = False,
) -> Compute:
    """Draws a float32 for each sample, from the normal distribution with that `mean` and `stddev`.

    With `per_batch`, a whole batch shares one draw. With `per_frame`, each frame of the sequences
    `like` gets its own. Otherwise `like` is not needed.
    """
    info = _info(DType.FLOAT32, like, per_frame, "mean", mean, stddev)
    centre, spread = per_sample("mean", mean), per_sample("stddev", stddev, 0)

    def value(rows: Rows, draws: Array) -> Array:
        return centre(rows) + spread(rows) * standard_normal(*draws)

    return _draw(like, info, 2, value, per_batch, mean, stddev)
