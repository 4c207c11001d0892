"""Splits a batch of large images into runs of rows, so that its working memory stays bounded."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from rocal._dtypes import Array
from rocal.backends.tasks import DecodeTask, StageTask

PART_BYTES = 512 << 20

PixelTasks = Sequence[DecodeTask | StageTask]


def split(tasks: PixelTasks, rows: int) -> Iterator[tuple[int, PixelTasks]]:
    """Yields each part's first row and its tasks. A part has one row at least."""
    ends = np.add.accumulate(_working_bytes(tasks, rows))
    if ends[-1] <= PART_BYTES:
        yield 0, tasks
        return
    first = 0
    while first < rows:
        limit = PART_BYTES + (ends[first - 1] if first else 0)
        end = max(int(np.searchsorted(ends, limit, "right")), first + 1)
        yield first, _select(tasks, slice(first, end))
        first = end


def _working_bytes(tasks: PixelTasks, rows: int) -> Array:
    total = np.zeros(rows, np.int64)
    for task in tasks:
        if isinstance(task, DecodeTask):
            # The file and its stream; the window and its planes; 6 bytes for each 8x8 block.
            files = task.files.samples
            total += 2 * (files["size"] + task.target.sample_bytes)
            total += files["header"]["height"] * files["header"]["width"] // 3
        elif not task.target.is_output:
            total += task.target.sample_bytes
    return total


def _select(tasks: PixelTasks, rows: slice) -> PixelTasks:
    images = {task.target: task.target.select(rows) for task in tasks}
    return [
        task.select(rows, images[task.target])
        if isinstance(task, DecodeTask)
        else replace(
            task,
            samples=task.samples[rows],
            args=task.args[rows],
            source=images[task.source],
            target=images[task.target],
        )
        for task in tasks
    ]
