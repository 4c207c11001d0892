"""Divides a batch's work where it has to wait for all of the work before.

Within a wave every sample goes its own way. Most graphs are one wave. Another starts at a node
that calls Python on finished samples, or that reads the images of other rows.
"""

from collections.abc import Sequence

from rocal.compiler.rewrites import Pass, ViewPass
from rocal.graph.actions import Call, Choose, Transform
from rocal.graph.node import Node


def number_waves(nodes: Sequence[Node]) -> dict[Node, int]:
    waves: dict[Node, int] = {}
    for node in nodes:
        action, before = node.action, node.inputs
        waits = isinstance(action, Call)
        if isinstance(action, Choose):
            before += [edge.node for edge in action.branches]
        elif isinstance(action, Transform):
            before.append(action.images.node)
            waits = bool(action.pair and action.pair.partners)
        waves[node] = max((waves[each] for each in before), default=0) + waits
    return waves


def homes(passes: Sequence[Pass], node: Node) -> list[Node]:
    """The nodes in whose memory a node's images lie."""
    view = next((p for p in passes if isinstance(p, ViewPass) and p.result is node), None)
    return [home for read in view.reads for home in homes(passes, read)] if view else [node]


def read_by_later_waves(passes: Sequence[Pass], waves: dict[Node, int]) -> set[Node]:
    return {
        home
        for p in passes
        for read in p.reads
        for home in homes(passes, read)
        if waves[home] < waves[p.result]
    }
