"""Lowers a stage's moves to the spec of one kernel and the arguments that it takes."""

from dataclasses import dataclass

from rocal._dtypes import Array
from rocal.backends.tasks import StageSpec
from rocal.graph.info import pixel_format
from rocal.graph.moves import Pad, PerRow, Resample, Step
from rocal.graph.node import Edge, Node
from rocal.graph.rewrites import StagePass
from rocal.graph.rows import Rows


@dataclass(frozen=True)
class LoweredStage:
    fused: StagePass
    spec: StageSpec
    args: tuple[tuple[Node, PerRow | float], ...]

    def evaluate_args(self, rows: Rows) -> list[float | Array]:
        values = []
        for node, arg in self.args:
            rows.node = node
            values.append(arg(rows) if callable(arg) else arg)
        return values

    def describe(self) -> str:
        spec = self.spec
        gather = "copy" if not spec.filter else spec.filter + " resample"
        gather = f"antialiased {gather}" if spec.antialias else gather
        return " -> ".join([gather, *(name for name, _ in spec.steps), "store"])


def lower(fused: StagePass, outputs: list[Node]) -> LoweredStage:
    source, target = (pixel_format(Edge(node).info) for node in (fused.source, fused.result))
    args: list[tuple[Node, PerRow | float]] = [(fused.result, 0.0)] * target.channels
    steps: list[tuple[str, int]] = []
    filter, antialias = None, False
    for node, move in fused.moves:
        if isinstance(move, Step):
            steps.append((move.name, len(args)))
            args += [(node, arg) for arg in move.args]
        elif isinstance(move, Resample):
            filter, antialias = move.filter, move.antialias
        elif isinstance(move, Pad):
            args[: target.channels] = [(node, value) for value in move.fill]
    if steps and steps[-1][0] == f"round_{target.dtype}":  # The store rounds anyway.
        steps.pop()
    padded = fused.source not in outputs
    spec = StageSpec(source, target, filter, antialias, tuple(steps), len(args), padded)
    return LoweredStage(fused, spec, tuple(args))
