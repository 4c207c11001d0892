"""Lowers a stage's moves to the spec of one kernel and the arguments that it takes."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rocal._dtypes import Array
from rocal.backends.tasks import StageSpec
from rocal.graph.actions import Load
from rocal.graph.info import pixel_format
from rocal.graph.moves import Pad, PerRow, Rearrange, Resample, Step
from rocal.graph.node import Edge, Node
from rocal.graph.rewrites import StagePass
from rocal.graph.rows import Rows


class Argument(NamedTuple):
    node: Node
    value: PerRow | float
    later: tuple[Rearrange, ...] = ()  # What becomes of the frames that it is worked out for.


@dataclass(frozen=True)
class LoweredStage:
    fused: StagePass
    spec: StageSpec
    args: tuple[Argument, ...]

    def evaluate_args(self, rows: Rows) -> list[float | Array]:
        values = []
        for node, arg, later in self.args:
            rows.turn_to(node)
            value = arg(rows) if callable(arg) else arg
            for move in later:
                value = (
                    value[move.images(len(rows.samples))]
                    if isinstance(value, np.ndarray)
                    else value
                )
            values.append(value)
        return values

    def describe(self) -> str:
        spec = self.spec
        gather = "copy" if not spec.filter else spec.filter + " resample"
        gather = f"antialiased {gather}" if spec.antialias else gather
        return " -> ".join([gather, *(name for name, _ in spec.steps), "store"])


def lower(fused: StagePass, outputs: list[Node]) -> LoweredStage:
    source, target = (pixel_format(Edge(node).info) for node in (fused.source, fused.result))
    args = [Argument(fused.result, 0.0)] * target.channels
    steps: list[tuple[str, int]] = []
    filter, antialias = None, False
    for node, move in fused.moves:
        if isinstance(move, Step):
            steps.append((move.name, len(args)))
            args += [Argument(node, arg) for arg in move.args]
        elif isinstance(move, Resample):
            filter, antialias = move.filter, move.antialias
        elif isinstance(move, Rearrange):
            args = [arg._replace(later=(*arg.later, move)) for arg in args]
        elif isinstance(move, Pad):
            args[: target.channels] = [Argument(node, value) for value in move.fill]
    if steps and steps[-1][0] == f"round_{target.dtype}":  # The store rounds anyway.
        steps.pop()
    padded = fused.source not in outputs and not isinstance(fused.source.action, Load)
    spec = StageSpec(source, target, filter, antialias, tuple(steps), len(args), padded)
    return LoweredStage(fused, spec, tuple(args))
