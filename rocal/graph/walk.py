"""Finds nodes in a graph: those that an output needs, and the data sets and files they come from.

Lists of nodes are in an order that has each one after its inputs.
"""

from collections.abc import Sequence

from rocal.graph.actions import Compute, Dataset, FileField
from rocal.graph.node import Edge, Node, edges_in
from rocal.graph.ordering import inputs_first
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
    return inputs_first(node, lambda each: each.inputs)


def from_data(*edges: Edge | None) -> bool:
    """Whether some edges' values depend on a data set.

    If not, they come from constants, draws and parameters alone, so a wrong value is a mistake in
    the graph and not a bad sample.
    """
    nodes = (node for e in edges if e is not None for node in inputs_first(e.node, _deciding))
    return any(isinstance(node.action, Dataset) for node in nodes)


def _deciding(node: Node) -> list[Node]:
    """The inputs that can change a node's value from one sample to the next."""
    given = [value for key, value in node.arguments.items() if key not in node.op.hints]
    inputs = [edge.node for edge in edges_in(given)]
    if isinstance(node.action, Compute):  # It sees only the sizes of images.
        return [each for each in inputs if not each.info.is_images or each.info.shape is None]
    return inputs


def with_parts(nodes: Sequence[Node]) -> list[Node]:
    """The nodes, each after its hidden parts."""
    return [each for node in nodes for each in (*node.parts, node)]


def tables_in(nodes: Sequence[Node]) -> dict[Node, Table]:
    return {node: node.action.table for node in nodes if isinstance(node.action, Dataset)}


def first_tables(nodes: Sequence[Node]) -> dict[Node, Table]:
    """`table_of` for each node that comes from a data set."""
    tables = tables_in(nodes)
    for node in nodes:
        if source := next((each for each in node.inputs if each in tables), None):
            tables[node] = tables[source]
    return tables


def first_files(nodes: Sequence[Node]) -> dict[Node, Node]:
    """For each node that is a field of files, or comes from one: the nearest such field."""
    files: dict[Node, Node] = {}
    for node in nodes:
        # A mask that follows some images has those for its first input.
        inputs = node.inputs[::-1] if node.follows else node.inputs
        if isinstance(node.action, FileField):
            files[node] = node
        elif source := next((each for each in inputs if each in files), None):
            files[node] = files[source]
    return files


def table_of(edge: Edge) -> Table:
    """The data set that an edge comes from."""
    return next(iter(tables_in(ancestry(edge.node)).values()))
