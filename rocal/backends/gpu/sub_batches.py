"""Splits a batch of large images into sub-batches, so that its working memory stays bounded."""

from collections.abc import Iterator, Sequence

import numpy as np

from rocal._dtypes import Array
from rocal.backends.tasks import ConvertTask, DecodeTask, Images, PixelTask, StageTask

MAX_BYTES = 512 << 20  # The working memory of one sub-batch.

PixelTasks = Sequence[PixelTask]


def split(tasks: PixelTasks, rows: int) -> Iterator[tuple[range, PixelTasks]]:
    """Yields each sub-batch's rows and its tasks. A sub-batch has one row at least."""
    ends = np.add.accumulate(_working_bytes(tasks, rows))
    if ends[-1] <= MAX_BYTES:
        yield range(rows), tasks
        return
    first = 0
    while first < rows:
        limit = MAX_BYTES + (ends[first - 1] if first else 0)
        end = max(int(np.searchsorted(ends, limit, "right")), first + 1)
        yield range(first, end), _select(tasks, first, end, rows)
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


def _select(tasks: PixelTasks, first: int, end: int, rows: int) -> PixelTasks:
    selected: list[PixelTask] = []
    images: dict[Images, Images] = {}
    for task in tasks:
        each = len(task.samples) // rows
        cut = slice(first * each, end * each)
        target = images[task.target] = task.target.select(cut)
        if isinstance(task, StageTask):
            samples, args = task.samples[cut], task.args[cut]
            # Images that were there before these tasks stay whole.
            sources, others = (
                tuple(images.get(each, each) for each in read)
                for read in (task.sources, task.others)
            )
            selected.append(
                StageTask(task.spec, samples, args, task.tap_words, sources, others, target)
            )
        else:
            selected.append(task.select(cut, target))
    return selected
