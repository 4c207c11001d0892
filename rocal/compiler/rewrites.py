"""Rewrites that make a graph cheaper and change no result. Each returns new passes."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from rocal.graph.actions import Choose, Decode, Transform
from rocal.graph.info import pixel_format
from rocal.graph.moves import Move, MoveRun, Pair, Rearrange, Remap, Tile
from rocal.graph.node import Edge, Node


@dataclass(frozen=True)
class DecodePass:
    """Makes images of encoded files."""

    result: Node
    windowed: bool = False  # Decodes only the rectangle that its readers need.
    reads: tuple[Node, ...] = ()


@dataclass(frozen=True)
class ViewPass:
    """Passes images on without copying them."""

    result: Node
    reads: tuple[Node, ...]  # With several, `result` chooses among them.


@dataclass(frozen=True)
class StagePass:
    """Runs some nodes in one pass over the pixels of `source`."""

    source: Node
    nodes: tuple[Node, ...]
    # If it `tiles`: the stages that read it, if it need make only the pixels that they use.
    readers: tuple["StagePass", ...] = ()

    @property
    def result(self) -> Node:
        return self.nodes[-1]

    @cached_property
    def pair(self) -> tuple[Node, Pair] | None:
        """The move that gives it a second image, with its node."""
        moves = ((n, Pair(m.table) if isinstance(m, Remap) else m) for n, m in self.moves)
        return next(((n, m) for n, m in moves if isinstance(m, Pair) and m.other is not None), None)

    @cached_property
    def reads(self) -> tuple[Node, ...]:
        other = self.pair[1].other if self.pair else None
        return (self.source,) if other is None else (self.source, other.node)

    @cached_property
    def rearranges(self) -> bool:
        return any(isinstance(move, Rearrange) for _, move in self.moves)

    @property
    def tiles(self) -> bool:
        return any(isinstance(move, Tile) for _, move in self.moves)

    @property
    def moves(self) -> list[tuple[Node, Move]]:
        return [
            (node, move)
            for node in self.nodes
            if isinstance(node.action, Transform)
            for move in node.action.moves
        ]


Pass = DecodePass | ViewPass | StagePass


def separate_passes(nodes: Sequence[Node], wanted: Collection[Node]) -> list[Pass]:
    """A pass for each node whose pixels reach one that is wanted. Sizes alone need no pass."""
    needed = set(wanted)
    passes: list[Pass] = []
    for node in reversed(nodes):
        action = node.action
        if node not in needed or not isinstance(action, Decode | Choose | Transform):
            continue
        if isinstance(action, Decode):
            passes.append(DecodePass(node))
        elif isinstance(action, Choose):
            passes.append(ViewPass(node, tuple(edge.node for edge in action.branches)))
        else:
            passes.append(StagePass(action.images.node, (node,)))
        needed.update(passes[-1].reads)
    return passes[::-1]


def fuse_neighbours(passes: Sequence[Pass], wanted: Collection[Node]) -> list[Pass]:
    """Joins a stage to the one before it, if nothing else wants the images between them."""
    uses = Counter([*wanted, *(node for p in passes for node in p.reads)])
    chains: dict[Node, _Chain] = {}  # By their results so far.
    for current in passes:
        if isinstance(current, StagePass):
            earlier = chains.get(current.source) if uses[current.source] == 1 else None
            joins = earlier is not None and earlier.admits(current)
            chain = chains[current.result] = chains.pop(current.source) if joins else _Chain()
            chain.add(current)
    return [
        chains[p.result].fused() if isinstance(p, StagePass) else p
        for p in passes
        if p.result in chains or not isinstance(p, StagePass)
    ]


class _Chain:
    """Stages that are being fused into one."""

    def __init__(self) -> None:
        self._stages: list[StagePass] = []
        self._run = MoveRun()

    def admits(self, stage: StagePass) -> bool:
        if stage.tiles:  # Its source is finished in an earlier wave.
            return False
        # Only the store rounds a pad's fill, so the stage must keep its dtype.
        if self._run.pads and stage.source.info.dtype != stage.result.info.dtype:
            return False
        return self._run.admits(move for _, move in stage.moves)

    def add(self, stage: StagePass) -> None:
        self._stages.append(stage)
        self._run.extend(move for _, move in stage.moves)

    def fused(self) -> StagePass:
        nodes = tuple(node for stage in self._stages for node in stage.nodes)
        return StagePass(self._stages[0].source, nodes)


def drop_copies(passes: Sequence[Pass], wanted: Collection[Node]) -> list[Pass]:
    """A stage that would change nothing lets its readers see its source."""

    def copies(stage: StagePass) -> bool:
        before, after = (pixel_format(Edge(node).info) for node in (stage.source, stage.result))
        return before == after and not stage.moves and stage.result not in wanted

    return [
        ViewPass(p.result, p.reads) if isinstance(p, StagePass) and copies(p) else p for p in passes
    ]


def crop_in_decoders(passes: Sequence[Pass], whole: Collection[Node]) -> list[Pass]:
    """Has a decoder, or a mosaic, leave out the pixels that no stage reads."""
    whole, stages = set(whole), [p for p in passes if isinstance(p, StagePass)]
    for p in passes:
        whole.update(p.reads[1:] if isinstance(p, StagePass) and not p.rearranges else p.reads)

    def cropped(p: Pass) -> Pass:
        if isinstance(p, StagePass) and p.tiles:
            return replace(p, readers=tuple(each for each in stages if each.source is p.result))
        return replace(p, windowed=True) if isinstance(p, DecodePass) else p

    return [p if p.result in whole else cropped(p) for p in passes]
