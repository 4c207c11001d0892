"""Divides a batch's work where it has to wait for all of the work before.

Within a wave every sample goes its own way. Most graphs are one wave. Another starts at a node
that calls Python or a kernel on finished samples, that reads the images of other rows, or whose
planning needs numbers that a kernel makes.
"""

from collections.abc import Mapping, Sequence

from rocal.compiler.rewrites import Pass, ViewPass
from rocal.graph.actions import Call, Choose, Transform
from rocal.graph.node import Node


def number_waves(nodes: Sequence[Node], awaited: Mapping[Node, set[Node]]) -> dict[Node, int]:
    """Each node's wave, from 0. `awaited` has the kernels' results that a node must wait for."""
    waves: dict[Node, int] = {}
    for node in nodes:
        action, before = node.action, node.inputs
        waits = isinstance(action, Call) or bool(node.on_device and node.on_device.images)
        if isinstance(action, Choose):
            before += [edge.node for edge in action.branches]
        elif isinstance(action, Transform):
            before.append(action.images.node)
            waits = bool(action.tile or (action.pair and action.pair.partners))
        waves[node] = max((waves[each] for each in before), default=0) + waits
        waves[node] = max([waves[node], *(waves[each] + 1 for each in awaited.get(node, ()))])
    return waves


def read_by_later_waves(passes: Sequence[Pass], waves: dict[Node, int]) -> set[Node]:
    """The nodes whose memory a later wave reads, by itself or through views."""
    last_read: dict[Node, int] = {}
    for p in reversed(passes):
        # A view has no memory, so whatever reads it reads what it shows.
        through = last_read.pop(p.result, 0) if isinstance(p, ViewPass) else 0
        for read in p.reads:
            last_read[read] = max(last_read.get(read, 0), waves[p.result], through)
    return {node for node, wave in last_read.items() if waves[node] < wave}
