"""Places a directed graph without cycles in layers, from the top down."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

_ACROSS, _DOWN = 16, 16  # The gaps between neighbours, and between layers.
_SWEEPS = 8


@dataclass(eq=False)
class Vertex:
    """A box, or the point where an arrow crosses a layer on its way to a lower one."""

    width: float
    height: float
    layer: int = 0
    x: float = 0  # Its centre, as is y.
    y: float = 0
    layer_height: float = 0
    above: list["Vertex"] = field(default_factory=list)
    below: list["Vertex"] = field(default_factory=list)


class Layout(NamedTuple):
    """Where the boxes and arrows of a diagram go, and the size of the whole."""

    vertices: list[Vertex]  # One for each box.
    routes: list[list[Vertex]]  # For each arrow, a vertex in each layer from its start to its end.
    width: float
    height: float


def lay_out(sizes: Sequence[tuple[float, float]], arrows: Sequence[tuple[int, int]]) -> Layout:
    """Places boxes of some widths and heights. Each arrow goes from one box to a later one."""
    vertices = [Vertex(*size) for size in sizes]
    _number_layers(vertices, arrows)
    layers: list[list[Vertex]] = [[] for _ in range(1 + max(vertex.layer for vertex in vertices))]
    routes = []
    crossings: dict[tuple[int, int], Vertex] = {}  # Arrows from one box share their way down.
    for start, end in arrows:
        between = range(vertices[start].layer + 1, vertices[end].layer)
        way = [crossings.setdefault((start, layer), Vertex(0, 0, layer)) for layer in between]
        routes.append(route := [vertices[start], *way, vertices[end]])
        for upper, lower in pairwise(route):
            if lower not in upper.below:
                upper.below.append(lower)
                lower.above.append(upper)
    everything = [*vertices, *crossings.values()]
    for vertex in everything:
        layers[vertex.layer].append(vertex)
    layers = [layer for layer in layers if layer]

    # Each layer moves towards the one before, down and up in turn.
    for sweep in range(_SWEEPS + 1):
        for layer in layers[:: -1 if sweep % 2 else 1]:
            for vertex in layer:
                near = vertex.below if sweep % 2 else vertex.above
                vertex.x = fmean(each.x for each in near) if near else vertex.x
            layer.sort(key=lambda vertex: vertex.x)
            _spread(layer)

    left, top = min(vertex.x - vertex.width / 2 for vertex in everything), 0.0
    for layer in layers:
        height = max(vertex.height for vertex in layer)
        for vertex in layer:
            vertex.x, vertex.y, vertex.layer_height = vertex.x - left, top + height / 2, height
        # An arrow that goes a long way across gets a wider gap, or it would be too flat.
        reach = max((abs(b.x - left - a.x) for a in layer for b in a.below), default=0)
        top += height + _DOWN + min(reach / 10, 2 * _DOWN)
    return Layout(vertices, routes, max(p.x + p.width / 2 for p in everything), top - _DOWN)


def _number_layers(vertices: list[Vertex], arrows: Sequence[tuple[int, int]]) -> None:
    """Puts each box in the layer just below its inputs.

    A chain that starts from nothing, such as a random draw, then moves down to just above its use.
    """
    sources: list[list[int]] = [[] for _ in vertices]
    targets: list[list[int]] = [[] for _ in vertices]
    for start, end in arrows:
        sources[end].append(start)
        targets[start].append(end)
    loose: list[bool] = []
    for vertex, own in zip(vertices, sources, strict=True):
        vertex.layer = max((vertices[source].layer + 1 for source in own), default=0)
        loose.append(all(loose[source] and len(targets[source]) == 1 for source in own))
    for box in reversed(range(len(vertices))):
        if loose[box] and targets[box]:
            vertices[box].layer = min(vertices[target].layer for target in targets[box]) - 1


def _spread(layer: list[Vertex]) -> None:
    """Moves a sorted layer's boxes as little as will keep them apart.

    This is the pool adjacent violators algorithm.
    """
    offsets, pools = [], list[list[float]]()
    end = 0.0
    for vertex in layer:
        offsets.append(end + vertex.width / 2)
        end += vertex.width + _ACROSS
        pools.append([vertex.x - offsets[-1]])
        while len(pools) > 1 and fmean(pools[-2]) > fmean(pools[-1]):
            pools[-2:] = [pools[-2] + pools[-1]]
    shifts = [shift for pool in pools for shift in [fmean(pool)] * len(pool)]
    for vertex, offset, shift in zip(layer, offsets, shifts, strict=True):
        vertex.x = offset + shift
