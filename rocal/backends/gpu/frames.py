"""Uploads video frames as YUV planes and converts them on the GPU."""

import numpy as np

from rocal import _native
from rocal.backends.base import Backend
from rocal.backends.gpu.queue import Queue
from rocal.backends.tasks import ConvertTask, frame_bytes
from rocal.backends.waiting import Work

SOURCE = '#include "hip/convert_frames.hip"'
_THREADS = 256  # kConvertThreads.
_BLOCKS_PER_FRAME = 32


def convert_frames(backend: Backend, queue: Queue, task: ConvertTask) -> Work[None]:
    """A frame that several clips share is uploaded once."""
    table = task.frames.samples.copy()
    starts, firsts, places = np.unique(table["offset"], return_index=True, return_inverse=True)
    sizes = frame_bytes(table["size"], table["chroma_shift"])[firsts]
    packed = np.add.accumulate(sizes) - sizes
    table["offset"] = packed[places]
    staging = queue.pinned(int(sizes.sum()))
    sources = starts + task.frames.buffer.address
    job = _native.copy_bytes(packed + staging.address, sources, sizes, (task, staging))
    yield from backend.run_job(job, [])

    frames = queue.device(staging.nbytes).address
    queue.lap("upload")
    queue.copy(frames, staging.address, staging.nbytes)
    queue.lap()
    tables = queue.upload(table, task.samples).address
    args = (tables, tables + table.nbytes, frames, task.target.address, _BLOCKS_PER_FRAME)
    module, blocks = queue.gpu.module(SOURCE, lambda: SOURCE), len(table) * _BLOCKS_PER_FRAME
    queue.lap(task)
    module.launch(
        "convert_frames", blocks, _THREADS, queue.stream, *args, task.target.format.channels
    )
    queue.lap()
