"""Reads samples outside any batch, as some formats must while the pipeline is built."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from rocal._dtypes import Array
from rocal.backends.tasks import BadSamples
from rocal.backends.waiting import Work
from rocal.graph.node import Node
from rocal.graph.rows import RowIds, Rows

T = TypeVar("T")


def rows_for(node: Node, samples: Array) -> Rows:
    """Presents some samples as a batch of `node`, for code that only knows how to read batches."""
    rows = Rows(0, 0, RowIds(samples))
    rows.node = node
    return rows


def read_or_explain(
    node: Node, samples: Sequence[int], read: Callable[[Rows], Work[Sequence[T]]]
) -> Work[list[T | str]]:
    """Returns what `read` gives for each sample, or for a bad sample the reason why it is bad.

    One bad sample makes `read` fail for all its rows, so it is called again with the others.
    """
    found: dict[int, T | str] = {}
    while left := [sample for sample in samples if sample not in found]:
        try:
            values = yield from read(rows_for(node, np.array(left)))
        except BadSamples as bad:
            found |= {left[row]: fault.cause for row, fault in bad.faults.items()}
        else:
            found |= zip(left, values, strict=True)
    return [found[sample] for sample in samples]
