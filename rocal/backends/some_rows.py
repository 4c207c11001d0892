"""Runs only some of a batch's rows: those of a sub-batch, or those that replace bad samples."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rocal._dtypes import Array
from rocal.backends.memory import Buffer
from rocal.backends.tasks import Images, PixelTask, StageTask


class EarlierTry(NamedTuple):
    """What an earlier try at a batch has made, which need not be made again."""

    made: Array  # A bool for each row.
    outputs: list[Images]  # In the order of their tasks.


def outputs_of(tasks: Sequence[PixelTask]) -> list[Images]:
    return [task.target for task in tasks if task.target.is_output]


def store_outputs(
    tasks: Sequence[PixelTask],
    earlier: EarlierTry | None,
    allocate: Callable[[int], Buffer],
    copy: Callable[[list[list[int]]], object],
) -> None:
    """Gives each output its memory, with the rows in it that were made already.

    `copy` is given some copies to make, each as a target's address, a source's and a size.
    """
    for number, images in enumerate(outputs_of(tasks)):
        old = earlier.outputs[number] if earlier else None
        if not images.buffer:
            if old and old.buffer and np.array_equal(old.table, images.table):
                images.store_in(old.buffer)
                continue
            images.store_in(allocate(images.nbytes))
        if earlier and old:
            copy(
                _copies(images, old, earlier.made.repeat(len(images.offsets) // len(earlier.made)))
            )


def _copies(target: Images, source: Images, wanted: Array) -> list[list[int]]:
    to, start = (each.address + each.offsets[wanted] for each in (target, source))
    return joined_copies(to, start, target.sample_bytes[wanted])


def joined_copies(to: Array, start: Array, sizes: Array) -> list[list[int]]:
    """A target, a source and a size for each run of pieces that are neighbours in both."""
    follows = np.zeros(len(sizes), bool)
    follows[1:] = (np.diff(to) == sizes[:-1]) & (np.diff(start) == sizes[:-1])
    firsts = np.flatnonzero(~follows)
    return np.c_[to[firsts], start[firsts], np.add.reduceat(sizes, firsts)].tolist()


def select_rows(tasks: Sequence[PixelTask], chosen: Array, rows: int) -> list[PixelTask]:
    """Tasks that make only the `chosen` ones of `rows` rows. Outputs must have their memory."""

    def of_chosen(count: int) -> Array:
        return (chosen[:, None] * (count // rows) + np.arange(count // rows)).reshape(-1)

    selected: list[PixelTask] = []
    targets: dict[Images, Images] = {}
    for task in tasks:
        cut = of_chosen(len(task.samples))
        target = targets[task.target] = task.target.select(of_chosen(len(task.target.offsets)))
        if not isinstance(task, StageTask):
            selected.append(task.select(cut, target))
            continue
        # Images that were there before these tasks stay whole.
        sources, others = (
            tuple(targets.get(images, images) for images in read)
            for read in (task.sources, task.others)
        )
        task = replace(task, samples=task.samples.take(cut), args=task.args[cut])
        selected.append(replace(task, sources=sources, others=others, target=target))
    return selected
