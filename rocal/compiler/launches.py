"""A program's launch list: all that a back end does for a batch, in order.

The list is built once, and has what is the same for every batch: the kernels' specs, the formats,
and which launch reads which. A batch only fills in each launch's tables, with a row for each image,
and hands a wave's launches to the back end in one call. See runtime/image_plan.py.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rocal.backends.tasks import PixelFormat
from rocal.compiler.lowering import LoweredStage
from rocal.compiler.rewrites import Pass, StagePass, ViewPass
from rocal.graph.actions import Action, Decode
from rocal.graph.node import Node


class Target(NamedTuple):
    """The images that a launch writes."""

    node: Node
    format: PixelFormat
    held: bool  # Whether they outlive the wave, or need only scratch memory.


@dataclass(frozen=True, eq=False)
class LoadLaunch:
    """Takes images from host memory to where stages can read them."""

    node: Node


@dataclass(frozen=True, eq=False)
class DecodeLaunch:
    """Decodes files, or converts a video's frames."""

    target: Target
    action: Decode
    # The result of each stage that reads it. It decodes only their windows, or with none, all.
    readers: tuple[Node, ...]


@dataclass(frozen=True, eq=False)
class StageLaunch:
    """Runs one fused stage."""

    target: Target
    stage: LoweredStage
    # Stages that differ only in their tables, as the views of one image do, have the same number,
    # and a GPU runs them as one launch. A stage's is higher than those of the stages that it reads.
    number: int


Launch = LoadLaunch | DecodeLaunch | StageLaunch


class Wave(NamedTuple):
    """The work between two points at which a batch waits for all of its samples."""

    planned: list[tuple[Node, Action]]  # What to read and work out first, inputs first.
    launches: list[Launch]
    backwards: list[LoweredStage | ViewPass]  # Its stages, and the views that they may read.
    fetched: list[Node]  # The arrays that its kernels make, and that later planning needs.


def number_launches(passes: Sequence[Pass], stages: Sequence[LoweredStage]) -> list[int]:
    """Each stage's `number`. Those that share one are equally far from the decoders, and so do not
    read each other. Their results have one shape, so that each takes the GPU about as long."""
    depths: dict[Node, int] = {}
    for each in passes:
        deepest = max((depths.get(read, 0) for read in each.reads), default=0)
        depths[each.result] = deepest + isinstance(each, StagePass)
    keys = [(depths[s.fused.result], s.spec, s.fused.result.info.shape) for s in stages]
    in_order = dict.fromkeys(sorted(keys, key=lambda key: key[0]))
    numbers = {key: number for number, key in enumerate(in_order)}
    return [numbers[key] for key in keys]
