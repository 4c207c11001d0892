"""The work that a program does for each batch, as a list that can be drawn."""

from collections.abc import Iterator, Sequence
from enum import StrEnum
from typing import NamedTuple

from rocal.compiler.program import Program
from rocal.graph.actions import Call, Load
from rocal.graph.geometry import made_from
from rocal.graph.info import Kind
from rocal.graph.node import Node


class Work(StrEnum):
    """What is done for some nodes, in the words that a drawing shows."""

    READ = "read"
    PLAN = "plan"
    CALL = "call Python"
    LOAD = "load"
    DECODE = "decode"
    WINDOWED_DECODE = "windowed decode"
    STAGE = "stage"
    CHOOSE = "choose, with no copy"
    NONE = "no work"
    SIZES = "sizes only"


class Entry(NamedTuple):
    """One piece of work. Only a stage has several nodes."""

    work: Work
    nodes: Sequence[Node]
    reads: Sequence[Node]


def outline(program: Program) -> Iterator[Entry]:
    """Each entry comes after those that it reads."""
    stages = {stage.fused.result: stage.fused for stage in program.stages}
    decodes = {decode.result: decode for decode in program.decodes}
    fused = {node for stage in stages.values() for node in stage.nodes}

    def on_pixels(work: Work, nodes: Sequence[Node], images: Sequence[Node] = ()) -> Entry:
        others = [each for node in nodes for each in node.inputs if not each.info.is_images]
        return Entry(work, nodes, [*images, *others])

    for node in program.nodes:
        if stage := stages.get(node):
            yield on_pixels(Work.STAGE, stage.nodes, stage.reads)
        elif decode := decodes.get(node):
            yield on_pixels(Work.WINDOWED_DECODE if decode.windowed else Work.DECODE, [node])
        elif reads := program.views.get(node):
            yield on_pixels(Work.CHOOSE if len(reads) > 1 else Work.NONE, [node], reads)
        elif isinstance(node.action, Load):
            yield on_pixels(Work.LOAD, [node])
        elif isinstance(node.action, Call):
            yield Entry(Work.CALL, [node], node.inputs)
        elif not node.info.is_images:
            yield Entry(
                Work.READ if node.info.kind == Kind.DATASET else Work.PLAN, [node], node.inputs
            )
        elif node not in fused:
            source = made_from(node)
            yield on_pixels(Work.SIZES, [node], [source] if source else [])
