"""A verified graph, rewritten and lowered: what is the same for every batch."""

from functools import cached_property
from typing import NamedTuple

from rocal.backends.tasks import Fault
from rocal.compiler import rewrites
from rocal.compiler.checks import batch_checks
from rocal.compiler.lowering import LoweredStage, lower
from rocal.compiler.rewrites import DecodePass, Pass, StagePass, ViewPass
from rocal.compiler.waves import homes, number_waves, read_by_later_waves
from rocal.errors import GraphError
from rocal.graph.actions import Call, Compute, Dataset, Load, Read, Source, Transform
from rocal.graph.description import Description, describe
from rocal.graph.geometry import check_followed, unturned_files
from rocal.graph.graph import Graph
from rocal.graph.node import Edge, Node
from rocal.graph.walk import ancestry, live_nodes, with_parts


class Wave(NamedTuple):
    nodes: list[Node]
    decodes: list[DecodePass]
    stages: list[LoweredStage]
    backwards: list[LoweredStage | ViewPass]  # Its stages, and the views that they may read.


class Program:
    def __init__(self, graph: Graph, *, optimize: bool) -> None:
        graph.verify()
        self.outputs = graph.outputs
        self.declared = live_nodes(graph.nodes, self.outputs)
        self.nodes = with_parts(self.declared)
        self._dead = [node for node in graph.nodes if node not in self.declared]
        check_followed(self.outputs)
        self.checks = batch_checks(self.nodes, self.outputs)
        self.unturned = unturned_files(self.nodes)
        # Outputs that are all random draws still take their samples from the reader.
        self.sources = _sources(self.nodes) or _sources(graph.nodes)
        if not self.sources:
            raise GraphError("the pipeline has no reader, such as fn.readers.file")
        self.reads = {n: n.action.source for n in self.nodes if isinstance(n.action, Read)}

        actions = [node.action for node in self.nodes]
        self._settings = [a.setting for a in actions if isinstance(a, Compute) and a.setting]
        # The user may change such code between epochs, so no batch is made before its epoch begins.
        self.runs_user_code = any(isinstance(a, Call) for a in actions) or any(
            isinstance(node.action, Dataset) and node.action.mutable for node in self.sources
        )
        called = (edge.node for a in actions if isinstance(a, Call) for edge in a.inputs)
        # Images that are packed, and whole for every row.
        self.held = {*self.outputs, *called}
        waves = number_waves(self.nodes)
        passes = rewrites.separate_passes(self.nodes, self.held)
        if optimize:
            passes = rewrites.drop_copies(rewrites.fuse_neighbours(passes, self.held), self.held)
        self.held |= read_by_later_waves(passes, waves)
        if optimize:
            passes = rewrites.crop_in_decoders(passes, self.held)

        self.views = {p.result: p.reads for p in passes if isinstance(p, ViewPass)}
        self.decodes = [p for p in passes if isinstance(p, DecodePass)]
        work = [
            self._lower(p, passes) if isinstance(p, StagePass) else p
            for p in passes
            if not isinstance(p, DecodePass)
        ]
        self.stages = [each for each in work if isinstance(each, LoweredStage)]
        self.waves = []
        for number in range(max(waves.values()) + 1):
            stages = [stage for stage in self.stages if waves[stage.fused.result] == number]
            self.waves.append(
                Wave(
                    [node for node in self.nodes if waves[node] == number],
                    [decode for decode in self.decodes if waves[decode.result] == number],
                    stages,
                    [each for each in work[::-1] if isinstance(each, ViewPass) or each in stages],
                )
            )
        # Threads share a sequence's frames, unless some frame depends on another's place.
        lengths = {Edge(p.result).info.sequence_length or 1 for p in passes}
        apart = len(lengths) == 1 and not any(stage.fused.rearranges for stage in self.stages)
        self.frames_apart = lengths.pop() if apart else 1
        self.fused_with_input = {node for stage in self.stages for node in stage.fused.nodes[1:]}

    def _lower(self, stage: StagePass, passes: list[Pass]) -> LoweredStage:
        sources = homes(passes, stage.source)
        packed = any(node in self.held or isinstance(node.action, Load) for node in sources)
        return lower(stage, source_padded=not packed)

    def settings(self) -> list[object]:
        """The present values of what the user may change between batches."""
        return [setting() for setting in self._settings]

    @property
    def source(self) -> Source:
        return next(iter(self.sources.values()))

    def path_of(self, index: int, fault: Fault) -> str:
        """The file at fault in a sample."""
        node = next(node for node in (*self.declared, *self._dead) if str(node) == fault.node)
        source = next(iter(_sources(ancestry(node)).values()), self.source)
        # An op may see the frames in another order than the reader's.
        return source.path(index, 0 if isinstance(node.action, Transform) else fault.frame)

    @cached_property
    def description(self) -> Description:
        return describe(self.declared)

    def explain(self) -> list[str]:
        def names(nodes: list[Node] | tuple[Node, ...]) -> str:
            return " + ".join(dict.fromkeys(node.name for node in nodes))

        lines = [f"read     {node.name}{_count(source)}" for node, source in self.reads.items()]
        if planned := [node for node in self.nodes if isinstance(node.action, Compute)]:
            lines.append(f"plan     {', '.join(dict.fromkeys(n.name for n in planned))}")
        for decode in self.decodes:
            window = ", only the pixels that are used" if decode.windowed else ""
            lines.append(f"decode   {decode.result.name}{window}: {decode.result.action.info}")
        for stage in self.stages:
            fused = stage.fused
            lines.append(f"stage    {names(fused.nodes)}, from {fused.source.name}")
            lines.append(f"           {stage.describe()}: {fused.result.action.info}")
        lines += [f"call     {node.name}" for node in self.nodes if isinstance(node.action, Call)]
        lines += [f"output {i} {n.name}: {n.action.info}" for i, n in enumerate(self.outputs)]
        if unused := [node.name for node in self._dead if isinstance(node.action, Transform)]:
            lines.append(f"dropped  {', '.join(unused)}")
        return lines


def _count(source: Source) -> str:
    try:
        return f": {len(source)} samples"
    except GraphError:  # An iterable has no length.
        return ""


def _sources(nodes: list[Node]) -> dict[Node, Source]:
    return {node: node.action.source for node in nodes if isinstance(node.action, Dataset)}
