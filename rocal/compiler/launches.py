"""A program's launch list: all that a back end does for a batch, in order.

The list is built once, and has what is the same for every batch: the kernels' specs, the formats,
and which launch reads which. A batch only fills in each launch's tables, with a row for each image,
and hands a wave's launches to the back end in one call. See runtime/image_plan.py.
"""

from dataclasses import dataclass
from typing import NamedTuple

from rocal.backends.tasks import PixelFormat
from rocal.compiler.lowering import LoweredStage
from rocal.compiler.rewrites import ViewPass
from rocal.graph.actions import Action, Decode
from rocal.graph.node import Node


class Target(NamedTuple):
    """The images that a launch writes."""

    node: Node
    format: PixelFormat
    held: bool  # Whether they outlive the wave, or need only scratch memory.


@dataclass(frozen=True, eq=False)
class LoadLaunch:
    """Puts images that lie in host memory where stages can read them."""

    node: Node


@dataclass(frozen=True, eq=False)
class DecodeLaunch:
    """Decodes files, or converts a video's frames."""

    target: Target
    action: Decode
    # The stages whose windows it is confined to, by their results. With none, it decodes all.
    readers: tuple[Node, ...]


@dataclass(frozen=True, eq=False)
class StageLaunch:
    """Runs one fused stage."""

    target: Target
    stage: LoweredStage


Launch = LoadLaunch | DecodeLaunch | StageLaunch


class Wave(NamedTuple):
    """The work between two points at which a batch waits for all of its samples."""

    planned: list[tuple[Node, Action]]  # What to read and work out first, inputs first.
    launches: list[Launch]
    backwards: list[LoweredStage | ViewPass]  # Its stages, and the views that they may read.
