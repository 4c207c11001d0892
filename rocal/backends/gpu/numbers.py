"""Puts the numbers that planning worked out on the GPU, in a buffer for each batch."""

import math
from itertools import pairwise

import numpy as np

from rocal.backends.gpu.launches import ABSOLUTE, Launches
from rocal.backends.memory import Buffer, buffer_behind
from rocal.backends.tasks import PlaceTask

SOURCE = '#include "hip/unpack_masks.hip"'
_THREADS = 256  # kUnpackThreads.
_PIXELS_PER_BLOCK = 16 * 16 * _THREADS


def place_numbers(launches: Launches, task: PlaceTask) -> None:
    spans = list(pairwise(task.bounds))
    buffers = [launches.device(end - start) for start, end in spans]
    task.placed = list(buffers)
    if task.packed_masks is not None:
        return _unpack_masks(launches, task, buffers)
    if pinned := task.data if isinstance(task.data, Buffer) else buffer_behind(task.data):
        launches.hold(pinned)
        source = pinned.address, ABSOLUTE
    else:
        source = launches.upload(np.ascontiguousarray(task.data), task.data.nbytes)
    pairs = zip(buffers, spans, strict=True)
    launches.copy((0, ABSOLUTE), source, [(b.address, at, end - at) for b, (at, end) in pairs])


def _unpack_masks(launches: Launches, task: PlaceTask, buffers: list[Buffer]) -> None:
    pixels = task.packed_masks
    assert pixels is not None
    if not len(pixels):
        return
    starts, packed = np.cumsum(pixels) - pixels, (pixels + 7) // 8
    shifts = np.array([buffer.address for buffer in buffers]) - task.bounds[:-1]
    batches = np.searchsorted(task.bounds[1:-1], starts, "right")
    table = np.column_stack([starts + shifts[batches], np.cumsum(packed) - packed, pixels])
    masks, bits = launches.upload(table, table.nbytes), launches.upload(task.data, task.data.nbytes)
    blocks = math.ceil(max(pixels.mean(), 1) / _PIXELS_PER_BLOCK)
    kernel = launches.gpu.module(SOURCE, lambda: SOURCE).kernel("unpack_masks")
    launches.kernel("upload", kernel, blocks * len(pixels), _THREADS, masks, bits, blocks)
