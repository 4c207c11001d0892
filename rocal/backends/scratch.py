"""Shares scratch memory between stages. A chain of twelve blurs needs only two images at a time."""

from collections.abc import Sequence

from rocal.backends.tasks import Images, PixelTask, StageTask


def scratch_slots(tasks: Sequence[PixelTask]) -> list[list[Images]]:
    """The targets that are no outputs, in groups whose members can take turns in the same memory.

    Decoded images share with none, because a GPU may run the stages a second time.
    """
    last_readers: dict[Images, PixelTask] = {}
    for task in tasks:
        if isinstance(task, StageTask):
            last_readers |= dict.fromkeys((*task.sources, *task.others), task)
    slots: list[list[Images]] = []
    free: list[list[Images]] = []
    in_use: dict[Images, list[Images]] = {}
    for task in tasks:
        if not isinstance(task, StageTask):
            slots += [] if task.target.is_output else [[task.target]]
            continue
        if not task.target.is_output:
            if not free:
                slots.append([])
                free.append(slots[-1])
            in_use[task.target] = free.pop()
            in_use[task.target].append(task.target)
        for read in (*task.sources, *task.others):
            if last_readers[read] is task and read in in_use:
                free.append(in_use.pop(read))
    return slots
