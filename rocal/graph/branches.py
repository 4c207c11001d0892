"""The branches of `fn.interleave`: parts of a graph that each make only some of a batch's rows."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from rocal._dtypes import Array
from rocal.backends.tasks import BadSamples
from rocal.graph.ragged import bounds
from rocal.graph.rows import Rows

if TYPE_CHECKING:
    from rocal.graph.node import Node
    from rocal.graph.table import Table


@dataclass(frozen=True)
class Enclosed:
    """An argument of `fn.interleave`'s nodes, which names some nodes of each branch.

    Unlike edges, these do not count as inputs, because each branch runs as a program of its own.
    """

    branches: tuple[tuple["Node", ...], ...]

    def __str__(self) -> str:
        return " | ".join(", ".join(node.name for node in own) for own in self.branches)


class Share(NamedTuple):
    """The rows of a batch that come from one branch."""

    branch: int
    places: Array  # Of its rows, in the batch.
    rows: Rows  # Their indices count in the branch's own data set.

    def in_batch(self, failure: BadSamples) -> BadSamples:
        """The same failure, with its rows numbered as in the whole batch."""
        return BadSamples({int(self.places[row]): each for row, each in failure.faults.items()})


# For each branch that has rows in a batch: those rows, and what its nodes gave for them.
Made = list[tuple[Share, dict["Node", Any]]]


def starts_of(tables: Sequence["Table"]) -> Array:
    """The index of each branch's first sample, and the total. Indices run on through them."""
    return bounds(np.array([len(table) for table in tables]))


def locate(tables: Sequence["Table"], index: int) -> tuple[int, int]:
    """A sample's branch, and its index there."""
    starts = starts_of(tables)
    branch = int(starts.searchsorted(index, "right")) - 1
    return branch, int(index - starts[branch])


def shares_of(tables: Sequence["Table"], rows: Rows) -> Iterator[Share]:
    """Divides a batch's rows among the branches. It leaves out those that get none."""
    starts = starts_of(tables).tolist()
    for branch, (start, end) in enumerate(pairwise(starts)):
        if len(places := np.flatnonzero((start <= rows.samples) & (rows.samples < end))):
            ids = rows.ids.select(places)
            ids = ids._replace(indices=ids.indices - start, source_start=ids.source_start + start)

            # This must not refer to `rows`, which will hold the Share. In a cycle, the batch's
            # buffers would stay on loan until the garbage collector ran.
            coming = partial(_coming_in_branch, rows.coming, start, end)
            kept = rows.kept.setdefault((rows.node, branch), {})
            own = Rows(rows.seed, rows.epoch, ids, coming, kept)
            own.node = rows.node
            yield Share(branch, places, own)


def _coming_in_branch(
    coming: Callable[[], Iterable[Array]], start: int, end: int
) -> Iterator[Array]:
    return (each[(start <= each) & (each < end)] - start for each in coming())
