"""Limits on branches inside branches, which are declared and walked by recursion.

A chain of ops, or of choices, may have any length.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

from rocal.errors import ArgumentError

MAX_DEPTH = 64  # A level takes up to 6 of the 1,000 frames that Python allows.
MAX_NODES = 100_000
TOO_DEEP = f"its branches are nested past the limit of {MAX_DEPTH} levels"


class Nesting(NamedTuple):
    """How deeply a choice's branches are nested, and how many nodes they hold."""

    depth: int  # It is 1 if no branch has a choice of its own.
    nodes: int  # In all its branches. A node that several of them share counts for each.

    @classmethod
    def around(cls, nodes: int, inner: Sequence["Nesting"]) -> Self:
        """For branches of so many `nodes`, some of which are choices with the `inner` nestings."""
        depth = 1 + max((each.depth for each in inner), default=0)
        if depth > MAX_DEPTH:
            raise ArgumentError(TOO_DEEP)
        if (nodes := nodes + sum(each.nodes for each in inner)) > MAX_NODES:
            raise ArgumentError(
                f"its branches are past the limit of {MAX_NODES} nodes, where a node that several "
                "of them share counts for each. Put the ops that they share before the choice"
            )
        return cls(depth, nodes)
