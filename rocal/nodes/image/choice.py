"""Ops that send each sample down one of several branches. A branch does no work for the others."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar

from rocal._dtypes import Array
from rocal.errors import GraphError
from rocal.graph.actions import Transform
from rocal.graph.arguments import PerSample, check_frames, cumulative_weights, edge_of, per_sample
from rocal.graph.declare import op
from rocal.graph.graph import user_line
from rocal.graph.nesting import MAX_DEPTH, TOO_DEEP
from rocal.graph.node import Edge, or_default
from rocal.graph.rows import Rows
from rocal.nodes.support.image_op import chosen, transform

__all__ = ["one_of", "random_apply"]

Branch = Callable[[Edge], Edge]

_depth = ContextVar("depth", default=0)  # Of the branches that are being declared.


def random_apply(
    images: Edge, function: Branch, *, probability: PerSample = 0.5, name: str | None = None
) -> Edge:
    """Applies `function` to each sample with the given `probability`, and leaves the others alone.

        images = fn.random_apply(images, fn.grayscale, probability=0.2)

    `function` takes the images and returns images. It is called once, now, to declare its ops.
    Those ops do no pixel work for the samples that skip them, but sizes and arguments are still
    checked for all. It may change the size, but not the dtype, the layout or the number of channels
    or frames.

    An edge of 0s and 1s as `probability` says which samples take it. A sequence's frames go
    together, unless the edge has a number for each frame.
    """
    return _random_apply(images, _declare(function, images), probability, name=name)


def one_of(
    images: Edge,
    functions: Sequence[Branch | None],
    *,
    weights: Sequence[float] | None = None,
    name: str | None = None,
) -> Edge:
    """Picks one of `functions` at random for each sample, and applies it to `images`.

        images = fn.one_of(images, [None, fn.equalize, fn.invert], weights=[2, 1, 1])

    None leaves a sample as it is. The chances are equal, or in proportion to `weights`, which has a
    number for each function. The functions are as in `random_apply`, but need only agree with each
    other in dtype, layout and number of channels and frames. A sequence's frames go together.
    """
    if not isinstance(functions, list | tuple) or not functions:
        raise GraphError(f"{user_line()}: fn.one_of needs a list of functions, not {functions!r}")
    branches = [images if each is None else _declare(each, images) for each in functions]
    return _one_of(images, branches, weights, name=name)


def _declare(function: Branch, images: Edge) -> Edge:
    if not callable(function):
        raise GraphError(
            f"{user_line()}: a branch must be a function of the images, such as "
            f"`lambda x: fn.invert(x)`, not {function!r}"
        )
    if _depth.get() == MAX_DEPTH:
        raise GraphError(f"{user_line()}: {TOO_DEEP}")
    outer = _depth.set(_depth.get() + 1)
    try:
        return function(images)
    finally:
        _depth.reset(outer)


def _choose(images: Edge, branches: Sequence[Edge], choice: Callable[[Rows], Array]) -> Transform:
    edge_of("images", images)
    results = [edge_of("images", branch, "a branch's result") for branch in branches]
    return transform(chosen(images, results, choice), [], results[0].info.dtype)


@op("random_apply")
def _random_apply(images: Edge, branch: Edge, probability: PerSample) -> Transform:
    chance = per_sample("probability", probability, 0, 1)
    check_frames([probability], edge_of("images", images).info.sequence_length)
    return _choose(images, [images, branch], lambda rows: rows.uniform()[0] < chance(rows))


@op("one_of")
def _one_of(
    images: Edge, branches: list[Edge], weights: Sequence[float] | None = None
) -> Transform:
    given = or_default("weights", weights, [1] * len(branches))
    ends = cumulative_weights(given, len(branches), "functions")
    return _choose(images, branches, lambda rows: ends.searchsorted(rows.uniform()[0] * ends[-1]))
