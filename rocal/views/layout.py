"""Places a directed graph without cycles in layers, from the top down."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

_ACROSS, _DOWN = 16, 16  # The gaps between neighbours, and between layers.
_SWEEPS = 8


@dataclass(eq=False)
class Place:
    """A box, or where an arrow crosses a layer."""

    width: float
    height: float
    layer: int = 0
    x: float = 0  # Its centre, as is y.
    y: float = 0
    room: float = 0  # The height of its layer.
    above: list["Place"] = field(default_factory=list)
    below: list["Place"] = field(default_factory=list)


class Layout(NamedTuple):
    """Where the boxes and arrows of a diagram go, and the size of the whole."""

    places: list[Place]  # One for each box.
    routes: list[list[Place]]  # For each arrow, a place in each layer from its start to its end.
    width: float
    height: float


def lay_out(sizes: Sequence[tuple[float, float]], arrows: Sequence[tuple[int, int]]) -> Layout:
    """An arrow goes from one box to a later one. Sizes are widths and heights."""
    places = [Place(*size) for size in sizes]
    _number_layers(places, arrows)
    layers: list[list[Place]] = [[] for _ in range(1 + max(place.layer for place in places))]
    routes = []
    crossings: dict[tuple[int, int], Place] = {}  # Arrows from one box share their way down.
    for start, end in arrows:
        between = range(places[start].layer + 1, places[end].layer)
        way = [crossings.setdefault((start, layer), Place(0, 0, layer)) for layer in between]
        routes.append(route := [places[start], *way, places[end]])
        for upper, lower in pairwise(route):
            if lower not in upper.below:
                upper.below.append(lower)
                lower.above.append(upper)
    everything = [*places, *crossings.values()]
    for place in everything:
        layers[place.layer].append(place)
    layers = [layer for layer in layers if layer]

    # Each layer moves towards the one before, down and up in turn.
    for sweep in range(_SWEEPS + 1):
        for layer in layers[:: -1 if sweep % 2 else 1]:
            for place in layer:
                near = place.below if sweep % 2 else place.above
                place.x = fmean(each.x for each in near) if near else place.x
            layer.sort(key=lambda place: place.x)
            _spread(layer)

    left, top = min(place.x - place.width / 2 for place in everything), 0.0
    for layer in layers:
        room = max(place.height for place in layer)
        for place in layer:
            place.x, place.y, place.room = place.x - left, top + room / 2, room
        reach = max((abs(b.x - left - a.x) for a in layer for b in a.below), default=0)
        top += room + _DOWN + min(reach / 10, 2 * _DOWN)  # Or a long way across would be too flat.
    return Layout(places, routes, max(p.x + p.width / 2 for p in everything), top - _DOWN)


def _number_layers(places: list[Place], arrows: Sequence[tuple[int, int]]) -> None:
    """Each box goes just below its inputs. A chain that hangs from nothing sinks to its use."""
    sources: list[list[int]] = [[] for _ in places]
    targets: list[list[int]] = [[] for _ in places]
    for start, end in arrows:
        sources[end].append(start)
        targets[start].append(end)
    loose: list[bool] = []
    for place, own in zip(places, sources, strict=True):
        place.layer = max((places[source].layer + 1 for source in own), default=0)
        loose.append(all(loose[source] and len(targets[source]) == 1 for source in own))
    for box in reversed(range(len(places))):
        if loose[box] and targets[box]:
            places[box].layer = min(places[target].layer for target in targets[box]) - 1


def _spread(layer: list[Place]) -> None:
    """Moves a sorted layer's places the least that keeps them apart: pool adjacent violators."""
    offsets, pools = [], list[list[float]]()
    end = 0.0
    for place in layer:
        offsets.append(end + place.width / 2)
        end += place.width + _ACROSS
        pools.append([place.x - offsets[-1]])
        while len(pools) > 1 and fmean(pools[-2]) > fmean(pools[-1]):
            pools[-2:] = [pools[-2] + pools[-1]]
    shifts = [shift for pool in pools for shift in [fmean(pool)] * len(pool)]
    for place, offset, shift in zip(layer, offsets, shifts, strict=True):
        place.x = offset + shift
