"""Shares scratch memory between stages. A chain of twelve blurs needs only two images at a time."""

from collections.abc import Sequence

from rocal.backends.tasks import Images, PixelTask, StageTask

Slots = list[list[Images]]  # The images of a slot take turns in the same memory.


def scratch_slots(turns: Sequence[Sequence[PixelTask]]) -> Slots:
    """A slot for each target that is no output. The tasks of a turn run at the same time.

    Decoded images share with none, because a GPU may run the stages a second time.
    """
    last_turns: dict[Images, int] = {}
    for number, turn in enumerate(turns):
        for task in turn:
            if isinstance(task, StageTask):
                last_turns |= dict.fromkeys(task.sources + task.others, number)
    slots: Slots = []
    free: Slots = []
    freed_after: list[Slots] = [[] for _ in turns]
    for turn, freed in zip(turns, freed_after, strict=True):
        for task in turn:
            if task.target.is_output:
                continue
            shares = isinstance(task, StageTask)
            slot = free.pop() if shares and free else []
            if not slot:
                slots.append(slot)
            slot.append(task.target)
            if shares and task.target in last_turns:
                freed_after[last_turns[task.target]].append(slot)
        free += freed
    return slots
