"""Launches the JPEG decoder in csrc/hip/jpeg."""

from rocal import _native
from rocal.backends.gpu.queue import Queue
from rocal.backends.tasks import DecodeTask

SOURCE = '#include "hip/jpeg/decoder.hip"'

# Each kernel, how it divides an image (a JpegSplit), and its threads.
_CHUNKS, _PAIRS, _PIECE_GROUPS, _IMAGES, _LOCATORS, _COMPONENTS, _BLOCKS, _PIXELS = range(8)
_PHASES = (
    ("jpeg_count_bytes", _CHUNKS, 256),
    ("jpeg_compact_bytes", _CHUNKS, 256),
    ("jpeg_build_tables", _PAIRS, 256),
    ("jpeg_synchronize", _PIECE_GROUPS, 256),
    ("jpeg_join_seams", _IMAGES, 256),
    ("jpeg_locate_blocks", _LOCATORS, 256),
    ("jpeg_sum_dc", _COMPONENTS, 256),
    ("jpeg_decode_blocks", _BLOCKS, 128),
    ("jpeg_write_pixels", _PIXELS, 256),
)


def launch_jpeg(queue: Queue, task: DecodeTask, color: str) -> _native.JpegPlan:
    """Queues the decoding of the files that the GPU takes. The plan lasts as long as the queue."""
    rows = len(task.samples)
    staging = queue.pinned(_native.JpegPlan.max_table_bytes(rows))
    plan = _native.JpegPlan(
        task.files.samples, task.samples, getattr(_native.Color, color), staging.address
    )
    if not (images := rows - len(plan.host_rows())):
        return plan

    start, end = plan.file_range()
    files, table = queue.device(end - start).address, queue.device(staging.nbytes).address
    queue.lap("upload")
    # The files were read into pinned memory, so they go as they lie.
    queue.copy(files, task.files.buffer.address + start, end - start)
    queue.copy(table, staging.address, staging.nbytes)
    queue.lap()

    module, splits = queue.gpu.module(SOURCE, lambda: SOURCE), plan.splits()
    progress, progress_bytes = plan.progress_range()
    scratch = queue.device(plan.scratch_bytes()).address
    args = (images, table, table + progress, files, scratch, task.target.address)
    queue.lap(task)
    for kernel, split, threads in _PHASES:
        offset, groups = splits[split]
        if groups:
            module.launch(kernel, groups, threads, queue.stream, table + offset, *args)
    queue.lap()
    queue.copy(staging.address + progress, table + progress, progress_bytes)
    return plan
