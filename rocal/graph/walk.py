"""Ways through a graph's nodes. Each gives them in an order that has inputs first."""

from collections.abc import Sequence

from rocal.graph.actions import Dataset
from rocal.graph.node import Edge, Node
from rocal.graph.table import Table


def live_nodes(nodes: Sequence[Node], outputs: Sequence[Node]) -> list[Node]:
    """Drops the nodes that no output depends on."""
    live = set(outputs)
    for node in reversed(nodes):
        if node in live:
            live.update(node.inputs)
    return [node for node in nodes if node in live]


def ancestry(node: Node) -> list[Node]:
    """The node and all that it depends on, each after its inputs."""
    found: dict[Node, None] = {}

    def visit(each: Node) -> None:
        if each not in found:
            for source in each.inputs:
                visit(source)
            found[each] = None

    visit(node)
    return list(found)


def with_parts(nodes: Sequence[Node]) -> list[Node]:
    return [each for node in nodes for each in (*node.parts, node)]


def tables_in(nodes: Sequence[Node]) -> dict[Node, Table]:
    return {node: node.action.table for node in nodes if isinstance(node.action, Dataset)}


def table_of(edge: Edge) -> Table:
    """The data set that an edge comes from."""
    return next(iter(tables_in(ancestry(edge.node)).values()))
