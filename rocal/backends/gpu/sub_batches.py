"""Splits a batch of large images into sub-batches, so that its working memory stays bounded."""

from collections.abc import Iterator, Sequence

import numpy as np

from rocal._dtypes import Array
from rocal.backends.some_rows import EarlierTry, select_rows
from rocal.backends.tasks import ConvertTask, DecodeTask, PixelTask

MAX_BYTES = 512 << 20  # The working memory of one sub-batch.

PixelTasks = Sequence[PixelTask]


def split(
    tasks: PixelTasks, rows: int, earlier: EarlierTry | None
) -> Iterator[tuple[Sequence[int], PixelTasks]]:
    """Yields each sub-batch's rows and its tasks. It leaves out the rows that were made earlier."""
    ends = np.add.accumulate(_working_bytes(tasks, rows))
    if ends[-1] <= MAX_BYTES and not earlier:
        yield range(rows), tasks
        return
    first = 0
    while first < rows:
        limit = MAX_BYTES + (ends[first - 1] if first else 0)
        end = max(int(np.searchsorted(ends, limit, "right")), first + 1)
        own = np.arange(first, end)
        if len(own := own[~earlier.made[own]] if earlier else own):
            yield own.tolist(), select_rows(tasks, own, rows)
        first = end


def _working_bytes(tasks: PixelTasks, rows: int) -> Array:
    total = np.zeros(rows, np.int64)
    for task in tasks:
        needed = task.target.sample_bytes
        if isinstance(task, DecodeTask):
            # The file and its stream; the window and its planes; 6 bytes for each 8x8 block.
            files = task.files.samples
            pixels = files["header"]["height"] * files["header"]["width"]
            needed = 2 * (files["size"] + needed) + pixels // 3
        elif isinstance(task, ConvertTask):
            needed = needed + task.frames.nbytes()
        elif task.target.is_output:
            continue
        total += needed if len(needed) == rows else needed.reshape(rows, -1).sum(axis=1)
    return total
