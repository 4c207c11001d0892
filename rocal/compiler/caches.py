"""Works out what `fn.cache` lets a program skip.

The nodes before a cache are still planned for every row, as annotations follow their moves. But
planning needs only the files' headers and the images' sizes, so the cache remembers those beside
the pixels. A program of its own reads and makes the rows that the cache lacks.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NoReturn

from rocal.compiler.waves import number_waves
from rocal.errors import GraphError
from rocal.graph.actions import Call, Compute, Dataset, Decode, FileField, Load, LookUp, Read
from rocal.graph.info import Kind
from rocal.graph.node import Node
from rocal.graph.walk import ancestry, with_parts

if TYPE_CHECKING:
    from rocal.compiler.program import Program


@dataclass(frozen=True, eq=False)
class CachePlan:
    """One `fn.cache` of a program."""

    node: Node
    action: LookUp
    program: "Program"  # Its first output is the images.
    remembered: list[Node]  # The nodes whose values the cache supplies, so that they do not run.


def refuse(cache: Node, node: Node, reason: str) -> NoReturn:
    raise GraphError(
        f"it cannot keep images that depend on {node}, which {reason}. Cache only what comes "
        "before that"
    ).at(cache)


def check_cacheable(cache: Node, images: Node) -> None:
    """Refuses images that may differ from epoch to epoch, as far as the graph shows that.

    Random draws do not show in the graph, so runtime/caching.py refuses them when they are made.
    """
    for node, wave in number_waves(with_parts(ancestry(images)), {}).items():
        action = node.action
        if isinstance(action, Dataset) and node.enclosed:
            refuse(cache, node, "mixes data sets")
        if isinstance(action, Dataset) and action.table.mutable:
            raise GraphError(
                f"its images come from {node}, whose Python code may give others in each epoch. "
                "Read them with one of fn.readers, such as fn.readers.table"
            ).at(cache)
        if isinstance(action, Decode) and action.spec is None:
            raise GraphError(f"it does not keep clips of video, such as those of {node}").at(cache)
        if isinstance(action, Call):
            refuse(cache, node, "runs Python code that may give other results in each epoch")
        if isinstance(action, Compute) and action.setting:
            refuse(cache, node, "may be changed between batches")
        if isinstance(action, Compute) and action.same_in_batch:
            refuse(cache, node, "may differ from batch to batch")
        if isinstance(action, Compute) and action.check_batch_size:
            refuse(cache, node, "depends on a sample's place in its batch")
        if wave:
            refuse(cache, node, "looks at the other samples of its batch")
        if isinstance(action, LookUp):
            refuse(cache, node, "is a cache already")


def fields_beside(nodes: Sequence[Node], before: Collection[Node]) -> list[Node]:
    """Small fields, such as labels, of the records that the nodes `before` a cache read. The cache
    keeps these too, or the records would have to be read for them."""
    return [
        node
        for node in nodes
        if isinstance(action := node.action, Compute)
        and node.info.is_numbers
        and node.info.shape is not None
        and not (node.parts or action.annotation or action.drawing)
        and any(each.info.kind == Kind.RECORDS for each in node.inputs)
        and all(each in before for each in node.inputs)
    ]


def skipped_nodes(
    declared: Sequence[Node], covered: Collection[Node], pixels: Collection[Node]
) -> tuple[set[Node], set[Node]]:
    """Returns the nodes that need not run, and those of them whose values a cache must remember.

    `covered` has the nodes that the caches' own programs run. `pixels` has those whose contents are
    wanted, and not only their sizes.
    """
    skipped, remembered = set[Node](), set[Node]()
    looked_at, wanted = set[Node](), set(pixels)  # For their headers or sizes, and their contents.
    for whole in reversed(declared):
        own = [*whole.parts, whole]
        for place, node in reversed(list(enumerate(own))):
            action, inputs = node.action, [*node.inputs, *own[:place]]
            is_field = isinstance(action, Compute) and any(
                each.info.kind == Kind.RECORDS for each in inputs
            )
            reads = isinstance(action, Read | FileField | Load)
            if node in covered and (is_field or (reads and node not in wanted)):
                skipped.add(node)
                if not isinstance(action, Read) and (node in looked_at or node in wanted):
                    remembered.add(node)
                continue
            looked_at.update(inputs)
            if _needs_contents(node, reads or is_field, pixels):
                wanted.update(each for each in inputs if not each.info.is_images)
    return skipped, remembered


def _needs_contents(node: Node, reads: bool, pixels: Collection[Node]) -> bool:
    """Whether it needs more of a file than its header. Numbers, such as a shape, do not."""
    action = node.action
    if isinstance(action, Decode):
        return node in pixels
    return (
        reads
        or isinstance(action, Call)
        or (isinstance(action, Compute) and not node.info.is_numbers)
    )
