"""Shares scratch memory between tasks. A chain of twelve blurs needs only two images at a time."""

from collections.abc import Sequence
from typing import Any

from rocal.backends.arrays import Arrays, ArrayTask
from rocal.backends.tasks import Images, PixelTask, StageTask

Slots = list[list[Any]]  # The Images or Arrays of a slot take turns in the same memory.


def scratch_slots(turns: Sequence[Sequence[PixelTask | ArrayTask]]) -> Slots:
    """A slot for each target that is no output. The tasks of a turn run at the same time.

    Decoded images share with none, because a GPU may run the stages a second time.
    """
    last_turns: dict[Images | Arrays, int] = {}
    for number, turn in enumerate(turns):
        for task in turn:
            if isinstance(task, StageTask):
                last_turns |= dict.fromkeys(task.sources + task.others, number)
            elif isinstance(task, ArrayTask):
                last_turns |= dict.fromkeys(task.sources, number)
    slots: Slots = []
    free: Slots = []
    freed_after: list[Slots] = [[] for _ in turns]
    for turn, freed in zip(turns, freed_after, strict=True):
        for task in turn:
            if task.target.is_output:
                continue
            shares = isinstance(task, StageTask | ArrayTask)
            slot = free.pop() if shares and free else []
            if not slot:
                slots.append(slot)
            slot.append(task.target)
            if shares and task.target in last_turns:
                freed_after[last_turns[task.target]].append(slot)
        free += freed
    return slots
