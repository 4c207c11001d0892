"""Splits a batch of large images into sub-batches, so that its working memory stays bounded."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from rocal._dtypes import Array
from rocal.backends.gpu.decoding import encoded_batch
from rocal.backends.scratch import Slots
from rocal.backends.some_rows import EarlierTry, select_rows
from rocal.backends.tasks import ConvertTask, DecodeTask, PixelTask

# A batch that needs more working memory goes in sub-batches, each of half as much.
MAX_BYTES = 1 << 30

PixelTasks = Sequence[PixelTask]


def split(
    tasks: PixelTasks, slots: Slots, rows: int, earlier: EarlierTry | None, batches: int
) -> list[tuple[Sequence[int], PixelTasks]]:
    """Each sub-batch's rows and its tasks. It leaves out the rows that were made earlier."""
    if rows == 1 and not earlier:
        return [(range(rows), tasks)]
    ends = np.add.accumulate(_working_bytes(tasks, slots, rows))
    if ends[-1] <= MAX_BYTES * batches and not earlier:  # A group's size has been chosen to fit.
        return [(range(rows), tasks)]
    found: list[tuple[Sequence[int], PixelTasks]] = []
    first = 0
    while first < rows:
        limit = MAX_BYTES // 2 + (ends[first - 1] if first else 0)
        end = max(int(np.searchsorted(ends, limit, "right")), first + 1)
        own = np.arange(first, end)
        if len(own := own[~earlier.made[own]] if earlier else own):
            found.append((own.tolist(), select_rows(tasks, own, rows)))
        first = end
    return found


def _working_bytes(tasks: PixelTasks, slots: Slots, rows: int) -> Array:
    needs = [reduce(np.maximum, (_by_row(i.sample_bytes, rows) for i in slot)) for slot in slots]
    for task in tasks:
        if isinstance(task, DecodeTask):
            # What the host decodes waits in pinned memory, which needs a bound as much.
            batch = encoded_batch(task)
            own = np.maximum(batch.scratch_bytes() if batch else 0, task.target.sample_bytes)
            needs.append(_by_row(task.files.samples["size"] + own, rows))
        elif isinstance(task, ConvertTask):
            needs.append(_by_row(task.frames.nbytes(), rows))
    return reduce(np.add, needs) if needs else np.zeros(rows, np.int64)


def _by_row(nbytes: Array, rows: int) -> Array:
    return nbytes if len(nbytes) == rows else nbytes.reshape(rows, -1).sum(axis=1)
