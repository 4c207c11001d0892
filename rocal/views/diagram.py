"""A graph as boxes and arrows: as it was declared, and as it runs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import cycle
from typing import NamedTuple

from rocal.compiler.outline import Work, outline
from rocal.compiler.program import Program
from rocal.errors import printable
from rocal.graph.annotations import AnnotationKind
from rocal.graph.info import Kind
from rocal.graph.node import Node

_READER, _DECODER, _NUMBERS, _CALL, _OUTPUT = "#e4e7eb", "#cfe5ff", "#ffffff", "#ffd9d9", "#c9cfd6"
_STAGES = ("#ffe3ad", "#cdeecb", "#e6d6fa", "#bfeeea", "#f9d3e8", "#eef0ae")
_FILLS = {Work.READ: _READER, Work.CALL: _CALL}
_FILLS |= dict.fromkeys([Work.LOAD, Work.DECODE, Work.WINDOWED_DECODE], _DECODER)
_MAX_CHARACTERS = 56


@dataclass(eq=False)
class Box:
    """One box of a diagram. With a `fill` it shows some work, and without one it labels an edge."""

    lines: list[str]
    fill: str | None = None
    inputs: list["Box"] = field(default_factory=list)
    dropped: bool = False

    def __post_init__(self) -> None:
        self.lines = [_fitted(line) for line in self.lines]


class Diagram(NamedTuple):
    """One picture of a graph, before it is laid out."""

    title: str
    boxes: list[Box]  # Each comes after its inputs.


class _Unit(NamedTuple):
    """A box of work, with the nodes that it stands for and those that it reads."""

    box: Box
    nodes: list[Node]
    reads: list[Node]


def diagrams(declared: Sequence[Node], program: Program) -> list[Diagram]:
    """The graph before fusion and after it.

    In the first, an op has the colour of the last box in the second that does any of its work.
    """
    calls = _calls(declared)
    heads = {node: call[0] for call in calls for node in call}
    after = _passes(program, heads)
    colored = [unit for unit in after if unit.box.fill != _NUMBERS]
    fills = {heads.get(node, node).name: unit.box.fill for unit in colored for node in unit.nodes}
    live, before = set(program.all_declared), []
    for call in calls:
        head, dropped = call[0], live.isdisjoint(call)
        op = head.op.op_name
        lines = [head.name, head.origin]
        if head.name.partition("#")[0] != op:
            lines.insert(1, op)
        if dropped:
            lines.append("dropped: no output needs it")
        box = Box(lines, fills.get(head.name, _NUMBERS), dropped=dropped)
        shown = call if dropped else [node for node in call if node in live]
        before.append(_Unit(box, call, [source for node in shown for source in node.inputs]))
    # The edges between the nodes of one call get no label, as the user would not know their types.
    public = {*program.outputs, *(n for u in before for n in u.reads if n not in u.nodes)}
    return [
        Diagram(title, _connect(units, program.outputs, heads, public))
        for title, units in (("Before fusion", before), ("After fusion", after))
    ]


def _calls(nodes: Sequence[Node]) -> list[list[Node]]:
    """Groups the nodes by the `fn.*` call that made them.

    If a call's first node is named "reader", its others have names such as "reader.labels".
    """
    calls: list[list[Node]] = []
    for node in nodes:
        head = calls[-1][0] if calls else None
        if head and node.origin == head.origin and node.name.startswith(f"{head.name}."):
            calls[-1].append(node)
        else:
            calls.append([node])
    return calls


def _passes(program: Program, heads: dict[Node, Node]) -> list[_Unit]:
    """The boxes of the graph after fusion. `heads` has the first node of each node's call."""
    colors, units = cycle(_STAGES), list[_Unit]()
    for work, nodes, reads in outline(program):
        if work in (Work.READ, Work.PLAN):
            if (head := heads.get(nodes[0])) is None:  # Numbers that an op works out for itself.
                continue
            last = units[-1].nodes[0] if units else None
            if last and heads.get(last) is head and not last.info.is_images:
                units[-1].nodes.extend(nodes)
                units[-1].reads.extend(reads)
                continue
        names = list(dict.fromkeys(node.name for node in nodes))
        lines = ["fused stage" if len(names) > 1 else work, *names]
        if work == Work.WINDOWED_DECODE:
            lines.append("only the pixels that are used")
        fill = next(colors) if work == Work.STAGE else _FILLS.get(work, _NUMBERS)
        units.append(_Unit(Box(lines, fill), list(nodes), list(reads)))
    return units


def _connect(
    units: list[_Unit], outputs: Sequence[Node], heads: dict[Node, Node], public: set[Node]
) -> list[Box]:
    """Puts a label after each unit for each of its results that is used."""
    boxes: list[Box] = []
    makers: dict[Node, Box] = {}
    labels: dict[Node, Box] = {}

    def labelled(node: Node) -> Box:
        if node in heads and node not in public and not node.info.is_images:
            return makers[node]
        if node not in labels:
            labels[node] = Box(_described(node, heads.get(node, node)), inputs=[makers[node]])
            boxes.append(labels[node])
        return labels[node]

    for box, nodes, reads in units:
        box.inputs = list(dict.fromkeys(labelled(node) for node in reads if node in makers))
        boxes.append(box)
        # Within a stage there are only sizes, which planning knows without it.
        made = nodes[-1:] if all(n.info.is_images for n in nodes) else nodes
        makers |= dict.fromkeys(made, box)
    for place, node in enumerate(outputs):
        boxes.append(Box([f"output {place}"], _OUTPUT, [labelled(node)]))
    return boxes


def _described(node: Node, head: Node) -> list[str]:
    """The lines of the label for a node's edge. `head` is the first node of its call."""
    if node.info.kind in (Kind.DATASET, Kind.RECORDS, Kind.FILE):
        return ["encoded"]
    name, lines = node.name[len(head.name) + 1 :], str(node.info).split(", ", 1)
    if node.annotation and node.annotation.kind != AnnotationKind.TARGETS:
        name = node.annotation.kind
    return [name, *lines] if name and not name.isdigit() else lines


def _fitted(text: str) -> str:
    """Shortens a line to fit a box, and escapes the characters that XML cannot hold."""
    text = printable(text)
    return text if len(text) <= _MAX_CHARACTERS else text[: _MAX_CHARACTERS - 1] + "…"
