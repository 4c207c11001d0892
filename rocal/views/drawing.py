"""What `Pipeline.draw` returns: diagrams as SVG, or as Graphviz's DOT."""

import os
import unicodedata
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from rocal.errors import ArgumentError
from rocal.views.diagram import Box, Diagram
from rocal.views.layout import Vertex, lay_out

_FONT_SIZE, _LINE_HEIGHT = 12, 15
_CHARACTER_WIDTH = 0.61 * _FONT_SIZE  # That of the widest of the usual monospaced fonts.
_PADDING, _MARGIN, _TITLE_HEIGHT, _ARROWHEAD = 6, 20, 30, 6
_INK, _FAINT = "#1f2328", "#6e7781"
_DOT_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})


class GraphDrawing:
    """A pipeline's graph before and after fusion. A notebook shows it."""

    svg: str

    def __init__(self, diagrams: Sequence[Diagram]) -> None:
        self._diagrams = diagrams
        self.svg = _svg(diagrams)

    def save(self, path: str | os.PathLike[str]) -> None:
        """The path's ending, .svg or .dot, decides the format."""
        file = Path(path).expanduser()
        if (ending := file.suffix.lower()) not in (".svg", ".dot"):
            raise ArgumentError(f"path must end in .svg or .dot, unlike {file}")
        file.write_text(self.svg if ending == ".svg" else _dot(self._diagrams), "utf-8")

    def __repr__(self) -> str:
        return "<GraphDrawing: show it in a notebook, or save() it>"

    def _repr_svg_(self) -> str:
        return self.svg


def _svg(diagrams: Sequence[Diagram]) -> str:
    root = Element("svg", xmlns="http://www.w3.org/2000/svg")
    _add(root, "rect", width="100%", height="100%", fill="white")
    left, height = float(_MARGIN), 0.0
    for title, boxes in diagrams:
        layout = lay_out([_size(box) for box in boxes], arrows := _arrows(boxes))
        panel = _add(
            root,
            "g",
            transform=f"translate({left:.0f} {_MARGIN + _TITLE_HEIGHT})",
            font_family="DejaVu Sans Mono, Menlo, Consolas, monospace",
            font_size=_FONT_SIZE,
            text_anchor="middle",
            fill=_INK,
        )
        heading = _add(panel, "text", x=layout.width / 2, y=-18, font_size=16, font_weight="bold")
        heading.text = title
        for (_, end), route in zip(arrows, layout.routes, strict=True):
            _add_arrow(panel, route, boxes[end])
        for box, vertex in zip(boxes, layout.vertices, strict=True):
            _add_box(panel, box, vertex)
        left, height = left + layout.width + 3 * _MARGIN, max(height, layout.height)
    width, height = round(left - 2 * _MARGIN), round(height + _TITLE_HEIGHT + 2 * _MARGIN)
    root.attrib |= {"width": str(width), "height": str(height), "viewBox": f"0 0 {width} {height}"}
    indent(root, "")
    return tostring(root, "unicode") + "\n"


def _add(parent: Element, tag: str, **attributes: str | float) -> Element:
    written = {
        key.replace("_", "-"): value if isinstance(value, str) else f"{round(value, 1):g}"
        for key, value in attributes.items()
    }
    return SubElement(parent, tag, written)


def _arrows(boxes: list[Box]) -> list[tuple[int, int]]:
    numbers = {box: number for number, box in enumerate(boxes)}
    return [(numbers[source], numbers[box]) for box in boxes for source in box.inputs]


def _size(box: Box) -> tuple[float, float]:
    """A box's width and height. A wide character, as in Chinese, takes two columns."""
    columns = max(
        sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in line) for line in box.lines
    )
    padding = 2 * _PADDING if box.fill else 2
    return columns * _CHARACTER_WIDTH + padding, len(box.lines) * _LINE_HEIGHT + padding


def _add_box(panel: Element, box: Box, vertex: Vertex) -> None:
    group = _add(panel, "g", fill=_INK if box.fill and not box.dropped else _FAINT)
    left, top = vertex.x - vertex.width / 2, vertex.y - vertex.height / 2
    if box.fill:
        frame = _add(group, "rect", x=left, y=top, width=vertex.width, height=vertex.height, rx=5)
        frame.attrib |= {"fill": box.fill, "stroke": _FAINT, **_dashes(box)}
    for number, line in enumerate(box.lines):
        baseline = vertex.y + (number + 1 - len(box.lines) / 2) * _LINE_HEIGHT - 4
        text = _add(group, "text", x=vertex.x, y=baseline)
        text.text = line
        if box.fill and number == 0:
            text.set("font-weight", "bold")


def _add_arrow(panel: Element, route: list[Vertex], target: Box) -> None:
    """An arrow runs straight down through layers and bends between them, so it crosses no box."""
    first, last = route[0], route[-1]
    path = f"M{first.x:.1f} {first.y + first.height / 2:.1f}"
    for upper, lower in pairwise(route):
        top, bottom = upper.y + upper.layer_height / 2, lower.y - lower.layer_height / 2
        if lower is last and target.fill:
            bottom -= _ARROWHEAD
        middle = (top + bottom) / 2
        path += f"V{top:.1f}C{upper.x:.1f} {middle:.1f} {lower.x:.1f} {middle:.1f} "
        path += f"{lower.x:.1f} {bottom:.1f}"
    tip = last.y - last.height / 2
    _add(panel, "path", d=f"{path}V{tip:.1f}", fill="none", stroke=_FAINT, **_dashes(target))
    if target.fill:
        head = f"M{last.x:.1f} {tip:.1f}l{-_ARROWHEAD / 2} {-_ARROWHEAD}h{_ARROWHEAD}z"
        _add(panel, "path", d=head, fill=_FAINT)


def _dashes(box: Box) -> dict[str, str]:
    return {"stroke-dasharray": "4 3"} if box.dropped else {}


def _dot(diagrams: Sequence[Diagram]) -> str:
    lines = ["digraph {", '  node [shape=box, fontname="monospace"];']
    for panel, (title, boxes) in enumerate(diagrams):
        lines += [f"  subgraph cluster_{panel} {{", f'    label="{title}";']
        for number, box in enumerate(boxes):
            label = "\\n".join(line.translate(_DOT_ESCAPES) for line in box.lines)
            style = "dashed" if box.dropped else "filled"
            look = f'style="rounded,{style}", fillcolor="{box.fill}"' if box.fill else "shape=plain"
            lines.append(f'    n{panel}_{number} [label="{label}", {look}];')
        for start, end in _arrows(boxes):
            head = "" if boxes[end].fill else " [arrowhead=none]"
            lines.append(f"    n{panel}_{start} -> n{panel}_{end}{head};")
        lines.append("  }")
    return "\n".join([*lines, "}\n"])
