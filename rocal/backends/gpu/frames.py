"""Converts video frames on the GPU. Those that the host has decoded are uploaded as YUV planes."""

import numpy as np

from rocal import _native
from rocal._dtypes import STORAGE
from rocal.backends.base import Backend
from rocal.backends.gpu.launches import Launches, Place
from rocal.backends.tasks import ConvertTask
from rocal.backends.waiting import Work

SOURCE = '#include "hip/convert_frames.hip"'
_THREADS = 256  # kConvertThreads.
_BLOCKS_PER_FRAME = 32


def convert_frames(backend: Backend, launches: Launches, task: ConvertTask) -> Work[None]:
    table, format = task.frames.samples.copy(), task.target.format
    uploaded: Place | int = 0
    if (on_host := table["from_engine"] == 0).any():
        # A frame that several clips share is uploaded once.
        sources, firsts, places = np.unique(
            table["address"][on_host], return_index=True, return_inverse=True
        )
        sizes = task.frames.nbytes()[on_host][firsts]
        packed = np.add.accumulate(sizes) - sizes
        table["address"][on_host] = packed[places]
        staging = launches.pinned(int(sizes.sum()))
        job = _native.copy_bytes(packed + staging.address, sources, sizes, (task, staging))
        yield from backend.run_job(job, [])
        uploaded = launches.upload(staging, staging.nbytes)

    tables = (launches.upload(each, each.nbytes) for each in (table, task.samples))
    kernel = launches.gpu.module(SOURCE, lambda: SOURCE).kernel("convert_frames")
    arguments = *tables, uploaded, launches.place(task.target)
    numbers = _BLOCKS_PER_FRAME, format.channels, STORAGE[format.dtype].itemsize
    launches.kernel(task, kernel, len(table) * _BLOCKS_PER_FRAME, _THREADS, *arguments, *numbers)
