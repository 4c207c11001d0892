"""Checks that annotations, masks and lists really belong to the images that they come out beside.

Each module looks at the graph once, and returns checks to run on every planned batch. Most graphs
need none.
"""

from collections.abc import Callable, Sequence

from rocal.compiler.checks import lists, masks, orientation
from rocal.graph.node import Node
from rocal.graph.rows import Rows


def batch_checks(nodes: Sequence[Node], outputs: Sequence[Node]) -> list[Callable[[Rows], None]]:
    return [*orientation.checks(nodes), *lists.checks(outputs), *masks.checks(outputs)]
