"""Decides which ops on arrays run as kernels on the pipeline's device.

Most of them can also run in NumPy, while a batch is planned. That is quicker for a few numbers,
and it is where boxes and per-sample arguments are needed. Audio's ops are only kernels, so a node
that needs their numbers for its planning waits for them in a later wave.
"""

import math
from collections import Counter
from collections.abc import Sequence

from rocal.graph.actions import Call, Compute
from rocal.graph.info import TensorInfo
from rocal.graph.node import Edge, Node

_FEW_NUMBERS = 1024  # NumPy is quicker for samples of up to so many numbers.


class ArrayPlacement:
    """Says which nodes run `on_device`. With no outputs, every node's value is wanted on the
    host."""

    def __init__(self, declared: Sequence[Node], outputs: Sequence[Node], optimize: bool) -> None:
        self.on_device: set[Node] = set()
        for node in declared:
            if (way := node.on_device) and (way.required or self._has_any(way.sources)):
                self.on_device.add(node)
        planned_with = set[Node]() if outputs else set(declared)
        for node in reversed(declared):
            if node not in planned_with and _gains_from_a_kernel(node):
                self.on_device.add(node)
            if not isinstance(node.action, Call):  # That has a wave of its own anyway.
                planned_with.update(self._needed_on_host(node))

        # For each node and its parts: the results on the device that it must wait for.
        self.awaited: dict[Node, set[Node]] = {}
        for node in declared if self.on_device else ():
            if awaited := self.on_device.intersection(self._needed_on_host(node)):
                self.awaited |= dict.fromkeys((*node.parts, node), awaited)
        self.fetched = set[Node]().union(*self.awaited.values()) if outputs else self.on_device
        # Of these, only the part that their one reader uses need be made.
        reads = Counter([*outputs, *(each for node in declared for each in _read_by(node))])
        self.narrowable = {node for node in self.on_device if optimize and reads[node] == 1}

    def _has_any(self, edges: Sequence[Edge]) -> bool:
        return any(edge.node in self.on_device for edge in edges)

    def _needed_on_host(self, node: Node) -> list[Node]:
        sources = node.on_device.sources if node.on_device and node in self.on_device else ()
        return list(Counter(_read_by(node)) - Counter(edge.node for edge in sources))


def _read_by(node: Node) -> list[Node]:
    unread = node.action.only_shapes_of if isinstance(node.action, Compute) else ()
    return list((Counter(node.inputs) - Counter(edge.node for edge in unread)).elements())


def _gains_from_a_kernel(node: Node) -> bool:
    if not node.on_device or node.annotation or node.info.sequence_length:
        return False
    return any(map(_may_be_large, (node.info, *(edge.info for edge in node.on_device.sources))))


def _may_be_large(info: TensorInfo) -> bool:
    return info.shape is None or math.prod(info.shape) > _FEW_NUMBERS
