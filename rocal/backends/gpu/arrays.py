"""Launches the kernels on arrays. Each launch takes a whole batch."""

from collections.abc import Sequence

from rocal.backends.arrays import Arrays, ArrayTask
from rocal.backends.gpu.launches import ABSOLUTE, Launches, Place
from rocal.backends.memory import buffer_behind
from rocal.backends.scratch import scratch_slots

_THREADS = 256  # kTeamSize.
_BYTES_PER_BLOCK = 16 << 10
_MAX_BLOCKS = 4096  # Enough to fill any GPU. A block takes as many tiles as are left to it.
_MAX_SHARED_BYTES = 47 << 10  # Every GPU gives a block 48 KiB.
_MAX_WORK_BYTES = 64 << 20  # For the blocks of a kernel whose work does not fit there.


def array_source(kernel: str, shared_bytes: int) -> str:
    return (
        f"#define ROCAL_KERNEL {kernel}\n#define ROCAL_SHARED_BYTES {shared_bytes}\n"
        '#include "hip/arrays.hip"'
    )


def add_array_tasks(launches: Launches, tasks: Sequence[ArrayTask]) -> None:
    launches.hold(tasks)
    places: dict[Arrays, Place] = {}
    for slot in scratch_slots([[task] for task in tasks]):
        nbytes = max(int(arrays.sample_bytes.sum()) for arrays in slot)
        places |= dict.fromkeys(slot, launches.work.reserve_scratch(nbytes))
    for task in tasks:
        for column, arrays in enumerate(task.operands):
            task.table[:, column] = arrays.offsets
            if (host := arrays.host) is not None and arrays not in places:
                places[arrays] = launches.upload(buffer_behind(host) or host, host.nbytes)
        _launch(launches, task, [places.get(each, (0, ABSOLUTE)) for each in task.operands])


def _launch(launches: Launches, task: ArrayTask, places: list[Place]) -> None:
    samples, row_length = task.table.shape
    largest = max(int(arrays.sample_bytes.max()) for arrays in task.operands)
    is_shared = task.work_bytes <= _MAX_SHARED_BYTES
    limit = _MAX_BLOCKS if is_shared else _MAX_WORK_BYTES // task.work_bytes
    blocks = max(min(largest // _BYTES_PER_BLOCK, limit // samples), 1)  # For each sample.
    work = 0 if is_shared else launches.work.reserve_scratch(samples * blocks * task.work_bytes)
    source = array_source(task.kernel, task.work_bytes if is_shared else 0)
    kernel = launches.gpu.module(source, lambda: source).kernel("run_on_arrays")
    table = launches.upload(task.table, task.table.nbytes)
    arguments = table, row_length, blocks, work, task.work_bytes, *places
    launches.kernel(task, kernel, samples * blocks, _THREADS, *arguments)
