"""Lowers a stage's moves to the spec of one kernel and the arguments that it takes."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rocal._dtypes import Array
from rocal.backends.tasks import NO_ARG, GatherSpec, StageSpec, StepSpec
from rocal.compiler.rewrites import StagePass
from rocal.graph.arguments import Param
from rocal.graph.info import pixel_format
from rocal.graph.moves import (
    Arg,
    Columns,
    Gather,
    Measure,
    Neighbours,
    Pad,
    Rearrange,
    Resample,
    Step,
    Tile,
)
from rocal.graph.node import Edge, Node
from rocal.graph.rows import Rows


class _Variable(NamedTuple):
    """Some columns of a stage's arguments, which are worked out for each batch."""

    node: Node
    columns: slice
    values: Callable[[Rows], float | Array]
    later: tuple[Rearrange, ...] = ()  # What becomes of the frames that it is worked out for.


class Arguments:
    """A stage's table of arguments, with a row for each image."""

    def __init__(self, reserved: int) -> None:
        self.constants = [0.0] * reserved
        self._variables: list[_Variable] = []

    def add(self, node: Node, args: Iterable[Arg], first: int | None = None) -> int:
        """Returns the column of the first, which is a new one by default."""
        column = first = len(self.constants) if first is None else first
        for arg in args:
            if isinstance(arg, Param) and arg.constant is not None:
                arg = arg.constant
            width, values = arg if isinstance(arg, Columns) else (1, arg)
            columns = slice(column, column := column + width)
            self.constants[columns] = [0.0 if callable(values) else values] * width
            if callable(values):
                self._variables.append(_Variable(node, columns, values))
        return first

    def rearrange(self, move: Rearrange) -> None:
        self._variables = [each._replace(later=(*each.later, move)) for each in self._variables]

    @cached_property
    def _constant_row(self) -> Array:
        return np.array(self.constants, np.float32)

    def evaluate(self, rows: Rows, images: int) -> Array:
        table = np.empty((images, len(self.constants)), np.float32)
        table[:] = self._constant_row
        by_column = table.T
        for node, columns, values, later in self._variables:
            rows.turn_to(node)
            value = values(rows)
            for move in later:
                if isinstance(value, np.ndarray) and value.shape[-1] > 1:
                    value = value[..., move.images(len(rows.samples))]
            by_column[columns] = value
        return table


@dataclass(frozen=True, eq=False)
class LoweredStage:
    """Fused nodes, as one kernel and its arguments."""

    fused: StagePass
    spec: StageSpec
    args: Arguments

    @cached_property
    def takes_numbers(self) -> bool:
        """Whether an argument comes from an edge, and so may be out of range."""
        return any(each.info.is_numbers for node in self.fused.nodes for each in node.inputs)

    def describe(self) -> str:
        spec, gather = self.spec, self.spec.gather
        filter = f"antialiased {gather.filter}" if gather.antialias else gather.filter
        start = {
            "resample": f"{filter} resample",
            "warp": f"{gather.filter} warp by {gather.map}",
        }.get(gather.kind, gather.kind)
        start = start if spec.measuring_arg == NO_ARG else f"measure, {start}"
        steps = (step.name if step.when_arg == NO_ARG else f"{step.name}?" for step in spec.steps)
        return " -> ".join([start, *steps, "store"])


def lower(fused: StagePass, *, source_padded: bool) -> LoweredStage:
    source, target = (pixel_format(Edge(node).info) for node in (fused.source, fused.result))
    args = Arguments(reserved=max(source.channels, target.channels))
    steps: list[StepSpec] = []
    added: dict[tuple[str, tuple[Arg, ...]], int] = {}
    gather, measuring = GatherSpec(), NO_ARG
    for node, move in fused.moves:
        if isinstance(move, Step):
            when = args.add(node, [move.when]) if move.when else NO_ARG
            # A step that repeats shares its arguments, but not with a node that has other draws.
            if (key := (node.name, move.args)) not in added:
                added[key] = args.add(node, move.args)
            steps.append(StepSpec(move.name, added[key], when, move.code))
        elif isinstance(move, Gather):
            gather = _lower_gather(node, move, args)
        elif isinstance(move, Measure):
            measuring = args.add(node, (move.summarises, move.equalizes, move.black, move.white))
        elif isinstance(move, Rearrange):
            args.rearrange(move)
        elif isinstance(move, Pad | Tile):
            args.add(node, move.fill, first=0)
    if steps and steps[-1].name == f"round_{target.dtype}":  # The store rounds anyway.
        steps.pop()
    count = len(args.constants)
    other = pixel_format(Edge(fused.reads[1]).info) if fused.pair else None
    spec = StageSpec(source, target, tuple(steps), count, gather, other, measuring, source_padded)
    return LoweredStage(fused, spec, args)


def _lower_gather(node: Node, move: Gather, args: Arguments) -> GatherSpec:
    if isinstance(move, Resample):
        return GatherSpec("resample", move.filter, move.antialias)
    if isinstance(move, Neighbours):
        first = args.add(node, move.args)
        return GatherSpec(move.gather, edges=move.edges, taps=move.taps, first_arg=first)
    first = args.add(node, move.fill + move.args)
    return GatherSpec("warp", move.filter, map=move.map, edges=move.edges, first_arg=first)
