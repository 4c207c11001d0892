"""Evaluates a program on given rows. Epochs, surveys of a data set and `rocal check` all do this.

They differ only in what becomes of a bad sample: it raises, is replaced, or is left out.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from rocal._dtypes import Array
from rocal.backends.base import Backend
from rocal.backends.tasks import BadSamples
from rocal.backends.waiting import Work
from rocal.compiler.program import Program
from rocal.graph.rows import RowIds, Rows
from rocal.runtime.outputs import Output
from rocal.runtime.planner import BatchPlan
from rocal.runtime.scheduler import Scheduler, Stalled


class BadSample(NamedTuple):
    """A sample that could not be made, and why."""

    row: int
    sample: int  # Its position in the data set.
    path: str
    node: str
    cause: str
    advised: bool = False  # As in Fault.


@dataclass(slots=True)
class Result:
    """What evaluating gave. If every sample was left out, it has no batches."""

    batches: list[tuple[Output, ...]]  # The outputs of each. Most results have one batch.
    rows: Rows  # Its samples, and the values of the nodes that are no outputs.
    bad: list[BadSample]


# Gives the rows to try next, or raises.
OnBadSamples = Callable[[RowIds, list[BadSample]], RowIds]


def leave_out(ids: RowIds, bad: list[BadSample]) -> RowIds:
    return ids.select(np.delete(np.arange(len(ids.indices)), [each.row for each in bad]))


def evaluate(
    program: Program,
    backend: Backend,
    ids: RowIds,
    on_bad_samples: OnBadSamples,
    *,
    seed: int = 0,
    epoch: int = 0,
    coming: Callable[[], Iterable[Array]] = tuple,
    batches: int = 1,
) -> Work[Result]:
    """Tries again until no row is bad. `coming` gives the samples that will be wanted next.

    The rows may be those of several `batches` of one size, each of which gets its own outputs.
    """
    rows, all_bad = Rows(seed, epoch, ids, coming, None, batches), list[BadSample]()
    while len(ids.indices):
        try:
            return Result((yield from BatchPlan(program, backend, rows).run()), rows, all_bad)
        except BadSamples as failure:
            bad = describe_bad(program, rows, failure)
            try:
                ids = on_bad_samples(ids, bad)
            except Exception as error:  # The cause is what the user's own code raised, if it did.
                raise error from failure.__cause__
        except Stalled as stalled:
            raise stalled.for_node(rows.node) from None
        except MemoryError as refusal:
            raise MemoryError(
                f"out of host memory, with {backend.host_memory.nbytes >> 20} MiB held by this "
                "pipeline and its batches. Lower batch_size, prefetch_queue_depth or "
                "num_threads, or keep fewer batches"
            ) from refusal
        all_bad += bad
        same_rows = len(ids.indices) == len(rows.samples)
        rows = Rows(seed, epoch, ids, coming, rows.kept if same_rows else None, batches)
    return Result([], rows, all_bad)


def describe_bad(program: Program, rows: Rows, failure: BadSamples) -> list[BadSample]:
    found = ((row, int(rows.samples[row]), fault) for row, fault in sorted(failure.faults.items()))
    return [
        BadSample(
            row, sample, program.path_of(sample, fault), fault.node, fault.cause, fault.advised
        )
        for row, sample, fault in found
    ]


def sweep(
    program: Program, backend: Backend, samples: Array | range, batch_size: int, at_once: int = 1
) -> Iterator[Result]:
    """Evaluates some samples once each, in no fixed order, and leaves out the bad ones."""

    def batches(first: int) -> Iterator[Array]:
        starts = range(first, len(samples), batch_size)
        return (np.array(samples[start : start + batch_size]) for start in starts)

    works = (
        evaluate(
            program, backend, RowIds(own), leave_out, coming=partial(batches, count * batch_size)
        )
        for count, own in enumerate(batches(0), 1)
    )
    return Scheduler(backend, program.reader.read_timeout).each(works, at_once)
