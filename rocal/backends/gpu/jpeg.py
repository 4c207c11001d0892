"""Launches the JPEG decoder in csrc/hip/jpeg."""

from rocal import _native
from rocal.backends.gpu.queue import Queue
from rocal.backends.tasks import DecodeTask

SOURCE = '#include "hip/jpeg/decoder.hip"'

# Each kernel, the list of work that it takes (a JpegList), and its threads.
_CHUNKS, _PAIRS, _PIECE_GROUPS, _IMAGES, _LOCATORS, _COMPONENTS, _BLOCKS, _PIXELS = range(8)
_STEPS = (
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


class GpuJpegs:
    """The files of a task that the GPU can decode."""

    def __init__(self, task: DecodeTask) -> None:
        assert task.spec.jpeg_color
        self._task = task
        color = getattr(_native.Color, task.spec.jpeg_color)
        self._plan = _native.JpegPlan(task.files.samples, task.samples, color)
        self.host_rows = self._plan.host_rows()
        self._progress = 0

    def launch(self, queue: Queue) -> None:
        plan = self._plan
        if len(self.host_rows) == len(self._task.samples):
            return
        module = queue.gpu.module(SOURCE, lambda: SOURCE)
        # The files were read into pinned memory, so they go as they lie.
        start, end = plan.file_range()
        files = queue.device(end - start).address
        queue.copy(files, self._task.files.buffer.address + start, end - start)
        table_bytes = plan.table_bytes()
        staging, table = queue.pinned(table_bytes).address, queue.device(table_bytes).address
        plan.write_table(staging)
        queue.copy(table, staging, table_bytes)

        progress, progress_bytes = plan.progress_range()
        scratch = queue.device(plan.scratch_bytes()).address
        args = (table, table + progress, files, scratch, self._task.target.address)
        lists = plan.lists()
        for kernel, list_index, threads in _STEPS:
            offset, groups = lists[list_index]
            if groups:
                module.launch(kernel, groups, threads, queue.stream, table + offset, *args)
        self._progress = staging + progress
        queue.copy(self._progress, table + progress, progress_bytes)

    def failed_rows(self) -> list[int]:
        """Once the stream has finished: the rows that the host must decode after all."""
        return self._plan.failed_rows(self._progress) if self._progress else []
