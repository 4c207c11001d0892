"""A number that changes from epoch to epoch, for any op's per-sample argument."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from rocal._dtypes import Array
from rocal.errors import ArgumentError
from rocal.graph.actions import Compute
from rocal.graph.arguments import integer
from rocal.graph.declare import op
from rocal.graph.rows import Rows
from rocal.nodes.support.numbers import picked_from

__all__ = ["schedule"]


@op()
def schedule(values: Mapping[int, float | Sequence[float]]) -> Compute:
    """Gives a value that changes with the epoch, for any op's per-sample argument.

    `fn.schedule({0: 128, 10: 224})` gives 128 in epochs 0 to 9, and 224 from then on. The values
    are numbers, or lists of one length such as (height, width). The result is int64 if all of them
    are integers, and else float32. All the samples of a batch get the same value, so images that
    are resized to it can be stacked.
    """
    if not isinstance(values, Mapping) or 0 not in values:
        raise ArgumentError(f"values must be a dict from epoch to value with a key 0, not {values}")
    by_epoch = {integer("an epoch", key, 0, 2**62): value for key, value in values.items()}
    starts = np.array(sorted(by_epoch))

    def place(rows: Rows) -> Array:
        return np.full(len(rows), starts.searchsorted(rows.epoch, "right") - 1)

    in_order = [by_epoch[start] for start in starts.tolist()]
    return replace(picked_from(in_order, place, same_in_batch=True), by_epoch=True)
