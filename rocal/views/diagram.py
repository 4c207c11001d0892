"""A graph as boxes and arrows: as it was declared, and as it runs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import cycle
from typing import NamedTuple

from rocal.compiler.program import Program
from rocal.graph.actions import Call, Compute, Dataset, Decode, ImageAction, Load, Pick, Read
from rocal.graph.annotations import AnnotationKind
from rocal.graph.node import Node

_READER, _DECODER, _NUMBERS, _CALL, _OUTPUT = "#e4e7eb", "#cfe5ff", "#ffffff", "#ffd9d9", "#c9cfd6"
_STAGES = ("#ffe3ad", "#cdeecb", "#e6d6fa", "#bfeeea", "#f9d3e8", "#eef0ae")
_MAX_CHARACTERS = 56


@dataclass(eq=False)
class Box:
    """With a fill it is work, whose first line is its heading. Without one it labels an edge."""

    lines: list[str]
    fill: str | None = None
    inputs: list["Box"] = field(default_factory=list)
    dropped: bool = False

    def __post_init__(self) -> None:
        self.lines = [_printable(line) for line in self.lines]


class Diagram(NamedTuple):
    title: str
    boxes: list[Box]  # Each comes after its inputs.


class _Unit(NamedTuple):
    box: Box
    nodes: list[Node]
    reads: list[Node]


def diagrams(declared: Sequence[Node], program: Program) -> list[Diagram]:
    """An op has the colour of the last pass that does any of its work."""
    calls = _calls(declared)
    heads = {node: call[0] for call in calls for node in call}
    after = _passes(program, heads)
    fills = {
        heads.get(n, n).name: u.box.fill for u in after for n in u.nodes if u.box.fill != _NUMBERS
    }
    live, before = set(program.declared), []
    for call in calls:
        head, dropped = call[0], live.isdisjoint(call)
        op = head.op.op_name
        lines = [head.name, *[op] * (head.name.partition("#")[0] != op), head.origin]
        box = Box(lines + ["dropped: no output needs it"] * dropped, fills.get(head.name, _NUMBERS))
        box.dropped = dropped
        shown = call if dropped else [node for node in call if node in live]
        before.append(_Unit(box, call, [source for node in shown for source in node.inputs]))
    # What passes between the nodes of one call is of no type that the user would know.
    public = {*program.outputs, *(n for u in before for n in u.reads if n not in u.nodes)}
    return [
        Diagram(title, _connect(units, program.outputs, heads, public))
        for title, units in (("Before fusion", before), ("After fusion", after))
    ]


def _calls(nodes: Sequence[Node]) -> list[list[Node]]:
    """The nodes of each `fn.*` call, which names any after its first "first.something"."""
    calls: list[list[Node]] = []
    for node in nodes:
        head = calls[-1][0] if calls else None
        if head and node.origin == head.origin and node.name.startswith(f"{head.name}."):
            calls[-1].append(node)
        else:
            calls.append([node])
    return calls


def _passes(program: Program, heads: dict[Node, Node]) -> list[_Unit]:
    stages = {stage.fused.result: stage for stage in program.stages}
    decodes = {decode.result: decode for decode in program.decodes}
    fused = {node for stage in program.stages for node in stage.fused.nodes}
    colors, units = cycle(_STAGES), list[_Unit]()

    def pixel_unit(
        lines: list[str], fill: str, nodes: Sequence[Node], reads: Sequence[Node]
    ) -> None:
        others = [n for node in nodes for n in node.inputs if not isinstance(n.action, ImageAction)]
        units.append(_Unit(Box(lines, fill), list(nodes), [*reads, *others]))

    for node in program.nodes:
        action = node.action
        if stage := stages.get(node):
            names = dict.fromkeys(each.name for each in stage.fused.nodes)
            lines = ["fused stage" if len(names) > 1 else "stage", *names]
            pixel_unit(lines, next(colors), stage.fused.nodes, stage.fused.reads)
        elif decode := decodes.get(node):
            window = ["only the pixels that are used"] * decode.windowed
            pixel_unit(
                ["windowed decode" if window else "decode", node.name, *window],
                _DECODER,
                [node],
                [],
            )
        elif reads := program.views.get(node):
            heading = "choose, with no copy" if len(reads) > 1 else "no work"
            pixel_unit([heading, node.name], _NUMBERS, [node], reads)
        elif isinstance(action, Load):
            pixel_unit(["load", node.name], _DECODER, [node], [])
        elif isinstance(action, ImageAction):
            if node not in fused:
                source = action.files if isinstance(action, Decode) else action.images
                pixel_unit(["sizes only", node.name], _NUMBERS, [node], [source.node])
        elif isinstance(action, Call):
            units.append(_Unit(Box(["call Python", node.name], _CALL), [node], node.inputs))
        elif node not in heads:  # A part: numbers that its op works out for itself.
            continue
        elif units and heads.get(units[-1].nodes[0]) is heads[node] and _plans(units[-1]):
            units[-1].nodes.append(node)
            units[-1].reads.extend(node.inputs)
        else:
            heading, fill = ("read", _READER) if isinstance(action, Dataset) else ("plan", _NUMBERS)
            units.append(_Unit(Box([heading, node.name], fill), [node], node.inputs))
    return units


def _plans(unit: _Unit) -> bool:
    return not isinstance(unit.nodes[0].action, ImageAction)


def _connect(
    units: list[_Unit], outputs: Sequence[Node], heads: dict[Node, Node], public: set[Node]
) -> list[Box]:
    """Puts a label after each unit for each of its results that is used."""
    boxes: list[Box] = []
    makers: dict[Node, Box] = {}
    labels: dict[Node, Box] = {}

    def labelled(node: Node) -> Box:
        if node in heads and node not in public and not isinstance(node.action, ImageAction):
            return makers[node]
        if node not in labels:
            labels[node] = Box(_described(node, heads.get(node, node)), inputs=[makers[node]])
            boxes.append(labels[node])
        return labels[node]

    for box, nodes, reads in units:
        box.inputs = list(dict.fromkeys(labelled(node) for node in reads if node in makers))
        boxes.append(box)
        # Within a stage there are only sizes, which planning knows without it.
        made = nodes[-1:] if all(isinstance(n.action, ImageAction) for n in nodes) else nodes
        makers |= dict.fromkeys(made, box)
    for place, node in enumerate(outputs):
        boxes.append(Box([f"output {place}"], _OUTPUT, [labelled(node)]))
    return boxes


def _described(node: Node, head: Node) -> list[str]:
    action = node.action
    if isinstance(action, Dataset | Read | Pick):
        return ["encoded"]
    info, name = action.info, node.name[len(head.name) + 1 :]
    if isinstance(action, Compute) and action.annotation:
        name = name if action.annotation.kind == AnnotationKind.TARGETS else action.annotation.kind
    return [name] * (bool(name) and not name.isdigit()) + str(info).split(", ", 1)


def _printable(text: str) -> str:
    """XML cannot hold control characters or surrogates at all."""
    text = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    return text if len(text) <= _MAX_CHARACTERS else text[: _MAX_CHARACTERS - 1] + "…"
