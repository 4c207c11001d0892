"""The text of `Pipeline.explain()`: a program's work for each batch, a line at a time."""

from collections.abc import Iterable, Iterator

from rocal.compiler.program import Program
from rocal.errors import GraphError
from rocal.graph.actions import Call, Compute, FileField, Read, Transform
from rocal.graph.node import Node
from rocal.graph.walk import tables_in


def explain(program: Program) -> Iterator[str]:
    for node in program.declared:
        if isinstance(node.action, Read | FileField) and node not in program.skipped:
            yield f"read     {node.name}{_sample_count(node)}"
    for cache in program.caches.values():
        yield f"{cache.node.name}, for the samples that it lacks"
        yield from (f"  {line}" for line in explain(cache.program))
    for number, branch in enumerate(program.branches):
        yield f"branch {number} of {program.reader.name}"
        yield from (f"  {line}" for line in explain(branch))

    computed = [node for node in program.nodes if isinstance(node.action, Compute)]
    if planned := [node for node in computed if node not in program.arrays.on_device]:
        yield f"plan     {', '.join(_names(planned))}"
    for node in computed:
        if node in program.arrays.on_device:
            yield f"array    {node.name}: {node.info}"
    for decode in program.decodes:
        window = ", only the pixels that are used" if decode.windowed else ""
        yield f"decode   {decode.result.name}{window}: {decode.result.action.info}"
    for stage in program.stages:
        fused = stage.fused
        yield f"stage    {' + '.join(_names(fused.nodes))}, from {fused.source.name}"
        yield f"           {stage.describe()}: {fused.result.action.info}"
    for node in program.nodes:
        if isinstance(node.action, Call):
            yield f"call     {node.name}"
    for number, node in enumerate(program.outputs):
        yield f"output {number} {node.name}: {node.action.info}"

    live = set(program.all_declared)
    dead = (node for node in program.graph_nodes if node not in live)
    if dropped := [node.name for node in dead if isinstance(node.action, Transform)]:
        yield f"dropped  {', '.join(dropped)}"


def _names(nodes: Iterable[Node]) -> list[str]:
    """Each name once. An op's hidden parts have the same name as the op."""
    return list(dict.fromkeys(node.name for node in nodes))


def _sample_count(read: Node) -> str:
    try:
        return "".join(f": {len(table)} samples" for table in tables_in(read.inputs).values())
    except GraphError:  # An iterable has no length.
        return ""
