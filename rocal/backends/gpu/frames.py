"""Uploads video frames as YUV planes and converts them on the GPU."""

import numpy as np

from rocal import _native
from rocal.backends.base import Backend
from rocal.backends.gpu.launches import Launches
from rocal.backends.tasks import ConvertTask, frame_bytes
from rocal.backends.waiting import Work

SOURCE = '#include "hip/convert_frames.hip"'
_THREADS = 256  # kConvertThreads.
_BLOCKS_PER_FRAME = 32


def convert_frames(backend: Backend, launches: Launches, task: ConvertTask) -> Work[None]:
    """A frame that several clips share is uploaded once."""
    table = task.frames.samples.copy()
    starts, firsts, places = np.unique(table["offset"], return_index=True, return_inverse=True)
    sizes = frame_bytes(table["size"], table["chroma_shift"])[firsts]
    packed = np.add.accumulate(sizes) - sizes
    table["offset"] = packed[places]
    staging = launches.pinned(int(sizes.sum()))
    sources = starts + task.frames.buffer.address
    job = _native.copy_bytes(packed + staging.address, sources, sizes, (task, staging))
    yield from backend.run_job(job, [])

    tables = (launches.upload(each, each.nbytes) for each in (table, task.samples, staging))
    kernel = launches.gpu.module(SOURCE, lambda: SOURCE).kernel("convert_frames")
    where, channels = [*tables, launches.place(task.target)], task.target.format.channels
    launches.kernel(
        task, kernel, len(table) * _BLOCKS_PER_FRAME, _THREADS, *where, _BLOCKS_PER_FRAME, channels
    )
