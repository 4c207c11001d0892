"""Rewrites that make a graph cheaper and change no result. Each returns new passes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from rocal.graph.actions import Decode, Transform
from rocal.graph.moves import Move, Rearrange, fit_one_stage
from rocal.graph.node import Node


@dataclass(frozen=True)
class DecodePass:
    result: Node
    windowed: bool = False  # Decodes only the rectangle that its readers need.


@dataclass(frozen=True)
class StagePass:
    source: Node
    nodes: tuple[Node, ...]

    @property
    def result(self) -> Node:
        return self.nodes[-1]

    @property
    def rearranges(self) -> bool:
        return any(isinstance(move, Rearrange) for _, move in self.moves)

    @property
    def moves(self) -> list[tuple[Node, Move]]:
        return [
            (node, move)
            for node in self.nodes
            if isinstance(node.action, Transform)
            for move in node.action.moves
        ]


Pass = DecodePass | StagePass


def live_nodes(nodes: Sequence[Node], outputs: Sequence[Node]) -> list[Node]:
    """Drops the nodes that no output depends on."""
    live = set(outputs)
    for node in reversed(nodes):
        if node in live:
            live.update(node.inputs)
    return [node for node in nodes if node in live]


def ancestry(node: Node) -> list[Node]:
    """The node and all that it depends on, each after its inputs."""
    found: dict[Node, None] = {}

    def visit(each: Node) -> None:
        if each not in found:
            for source in each.inputs:
                visit(source)
            found[each] = None

    visit(node)
    return list(found)


def with_parts(nodes: Sequence[Node]) -> list[Node]:
    return [each for node in nodes for each in (*node.parts, node)]


def separate_passes(nodes: Sequence[Node], outputs: Sequence[Node]) -> list[Pass]:
    """A pass for each node whose pixels reach an output. Sizes alone need no pass."""
    needed = set(outputs)
    passes: list[Pass] = []
    for node in reversed(nodes):
        if node in needed and isinstance(node.action, Decode):
            passes.append(DecodePass(node))
        elif node in needed and isinstance(node.action, Transform):
            passes.append(StagePass(node.action.images.node, (node,)))
            needed.add(node.action.images.node)
    return passes[::-1]


def fuse_neighbours(passes: Sequence[Pass], outputs: Sequence[Node]) -> list[Pass]:
    """Joins a stage to the one before it, if nothing else wants the images between them."""
    uses = Counter([*outputs, *(p.source for p in passes if isinstance(p, StagePass))])
    by_result: dict[Node, Pass] = {}
    for current in passes:
        if isinstance(current, StagePass) and uses[current.source] == 1:
            earlier = by_result.get(current.source)  # A Load has no pass.
            if isinstance(earlier, StagePass):
                fused = StagePass(earlier.source, earlier.nodes + current.nodes)
                if fit_one_stage([move for _, move in fused.moves]):
                    del by_result[earlier.result]
                    current = fused
        by_result[current.result] = current
    return list(by_result.values())


def crop_in_decoders(passes: Sequence[Pass], outputs: Sequence[Node]) -> list[Pass]:
    """Has a decoder leave out the pixels that no stage reads."""
    whole = {*outputs, *(p.source for p in passes if isinstance(p, StagePass) and p.rearranges)}
    return [
        replace(p, windowed=True) if isinstance(p, DecodePass) and p.result not in whole else p
        for p in passes
    ]
