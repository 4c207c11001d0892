"""fn.interleave, which mixes several data sets that each have their own readers and ops."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rocal._dtypes import Array
from rocal.backends.tasks import BadSamples
from rocal.errors import ArgumentError, GraphError
from rocal.graph.actions import Action, Dataset, Interleave
from rocal.graph.arguments import integer, number, plain
from rocal.graph.branches import Enclosed, locate, shares_of
from rocal.graph.declare import op, sharing
from rocal.graph.geometry import fits
from rocal.graph.graph import user_line
from rocal.graph.info import Kind
from rocal.graph.node import Edge, Node
from rocal.graph.outline import arrange, leaves_of, outline_of
from rocal.graph.rows import Rows
from rocal.graph.table import Table, digest_of
from rocal.graph.walk import ancestry, tables_in
from rocal.loaders.formats.edges import contents, table_as
from rocal.loaders.formats.merging import merged
from rocal.loaders.sampling.arguments import SAMPLING_ARGUMENTS, sharding_arguments, take_sampling
from rocal.loaders.sampling.sampler import StreamTable
from rocal.loaders.sampling.weighted import MAX_ROWS

__all__ = ["interleave"]


class InterleavedTable(Table):
    """The samples of several data sets, numbered one after another."""

    def __init__(self, tables: Sequence[Table]) -> None:
        self.tables = tables
        self.mutable = any(table.mutable for table in tables)

    def __len__(self) -> int:
        return sum(map(len, self.tables))

    def name(self, index: int) -> str:
        branch, own = locate(self.tables, index)
        return self.tables[branch].name(own)

    def path(self, index: int, frame: int = 0) -> str:
        branch, own = locate(self.tables, index)
        return self.tables[branch].path(own, frame)

    def contents(self) -> Interleave:
        return Interleave(self.tables)

    @property
    def fingerprint(self) -> str:
        """Each branch's readers have their own."""
        return digest_of(str(len(self.tables)).encode())

    def states_sizes(self, rows: Rows) -> Array:
        stated = np.zeros(len(rows.samples), bool)
        for share in shares_of(self.tables, rows):
            stated[share.places] = self.tables[share.branch].states_sizes(share.rows)
        return stated

    def check_sizes(self, rows: Rows, sizes: Array, orientations: Array, turned: bool) -> None:
        for share in shares_of(self.tables, rows):
            own = sizes[:, share.places], orientations[share.places]
            try:
                self.tables[share.branch].check_sizes(share.rows, *own, turned)
            except BadSamples as failure:
                raise share.in_batch(failure) from None


@sharing(sharding_arguments)
def interleave(
    branches: Sequence[Any],
    *,
    weights: Sequence[float] | None = None,
    num_samples: int | None = None,
    name: str | None = None,
    **options: Any,
) -> Any:
    """Mixes several data sets, each of which is a branch with its own readers and ops.

        files, labels = fn.interleave([(files_a, labels_a), (files_b, labels_b)], weights=[7, 3])

    Each of `branches` is an edge, or a tuple or dict of edges and constants. All must have the same
    form, and the result has that form too. A branch's share of the rows is in proportion to its
    number in `weights`, or by default to its length. An epoch has `num_samples` rows, by default as
    many as the branches have together. Each reader's own arguments decide the order of its samples.
    See docs/samplers.md.
    """
    where = f"fn.interleave ({user_line()})"
    if not isinstance(branches, list | tuple) or not branches:
        raise GraphError(f"it needs a list of branches, not {branches!r}").at(where)
    outline = outline_of(branches[0])
    if any(_unordered(outline_of(branch)) != _unordered(outline) for branch in branches):
        raise GraphError("its branches must have the same tuples and keys").at(where)
    values = [list(leaves_of(branch, outline)) for branch in branches]
    nodes = tuple(tuple(each.node for each in own if isinstance(each, Edge)) for own in values)
    dataset = _dataset(Enclosed(nodes), weights, num_samples, name=name, **options)
    records, columns = contents(dataset), list(zip(*values, strict=True))
    edges: dict[int, Edge] = {}
    # Annotations come last, as they need the images that they are drawn on.
    for place in sorted(range(len(columns)), key=lambda place: _is_annotation(columns[place][0])):
        pictures = (edges[p] for p in edges if _are_drawn_on(columns[place], columns[p]))
        drawn_on = next(pictures, None)
        own_name = f"{dataset.node.name}[{place}]"
        edges[place] = _InterleavedEdge(records, columns[place], drawn_on, own_name)
    return arrange(outline, (edges[place] for place in range(len(columns))))


def _unordered(outline: Any) -> Any:
    """Makes outlines comparable: lists become tuples, and dicts already ignore their order."""
    return tuple(map(_unordered, outline)) if isinstance(outline, list | tuple) else outline


def _is_annotation(value: object) -> bool:
    return isinstance(value, Edge) and value.node.annotation is not None


def _are_drawn_on(annotations: Sequence[Any], pictures: Sequence[Any]) -> bool:
    """Whether, in every branch, the annotations belong to that branch's pictures."""

    def is_on(annotation: Any, picture: Any) -> bool:
        if not (_is_annotation(annotation) and isinstance(picture, Edge)):
            return False
        drawn_on = annotation.node.annotation.drawn_on
        if picture.info.kind == Kind.IMAGE:
            return fits(picture.node, drawn_on)
        return picture._stands_for(drawn_on)

    return all(map(is_on, annotations, pictures))


class _InterleavedEdge(Edge):
    """One of the edges that fn.interleave returns.

    A column of paths is files to a decoder and text to any other op. So this edge asks each
    branch's edge what it is to the op that uses it, and declares a node for each different answer.
    """

    def __init__(
        self, records: Edge, values: Sequence[Any], drawn_on: Edge | None, name: str
    ) -> None:
        self._records, self._values, self._name = records, values, name
        # Annotations are drawn on files, as a decoder would get them, and not on their paths.
        self._drawn_on = (
            None if drawn_on is None else drawn_on._used_by("decoders.", {"": drawn_on})
        )
        self._uses: dict[Enclosed, Edge] = {}
        super().__init__(self._used_by(None, {}).node)

    def _used_by(self, op_name: str | None, arguments: Mapping[str, Any]) -> Edge:
        def used(value: Edge) -> Edge:
            own = {name: value if given is self else given for name, given in arguments.items()}
            return value._used_by(op_name, own)

        return self._merging([used(v) if isinstance(v, Edge) else v for v in self._values])

    def _stands_for(self, node: Node) -> bool:
        return any(edge.node is node for edge in self._uses.values())

    def _merging(self, values: Sequence[Any]) -> Edge:
        nodes = Enclosed(tuple((v.node,) if isinstance(v, Edge) else () for v in values))
        if nodes not in self._uses:
            constants = [None if isinstance(each, Edge) else each for each in values]
            name = f"{self._name}.{len(self._uses)}" if self._uses else self._name
            self._uses[nodes] = _result(self._records, nodes, constants, self._drawn_on, name=name)
        return self._uses[nodes]


@op("interleave", hints=("branches", *SAMPLING_ARGUMENTS))
@sharing(sharding_arguments)
def _dataset(
    branches: Enclosed,
    weights: Sequence[float] | None = None,
    num_samples: int | None = None,
    **options: Any,
) -> Dataset:
    take_sampling(options)
    if num_samples is not None:
        integer("num_samples", num_samples, 1, MAX_ROWS)
    if weights is not None:
        if not isinstance(plain(weights), list) or len(weights) != len(branches.branches):
            raise ArgumentError(
                f"weights must have a number for each of {len(branches.branches)} branches"
            )
        if not sum(number("weights", weight, 0) for weight in weights):
            raise ArgumentError("weights cannot all be 0")
    return Dataset(InterleavedTable([_table_of(n, own) for n, own in enumerate(branches.branches)]))


def _table_of(number: int, branch: Sequence[Node]) -> Table:
    tables = tables_in([each for node in branch for each in ancestry(node)])
    if not tables:
        raise ArgumentError(f"branch {number} has no reader")
    reader, table = next(iter(tables.items()))
    if isinstance(table, StreamTable):
        raise ArgumentError(
            f"{reader} reads an iterable, and a branch needs a data set with a length"
        )
    return table


@op("interleave.result", hints=("drawn_on",))
def _result(
    records: Edge, branches: Enclosed, constants: list[Any], drawn_on: Edge | None = None
) -> Action:
    values = [
        own[0] if own else each for own, each in zip(branches.branches, constants, strict=True)
    ]
    return merged(records, table_as(InterleavedTable, records).tables, values, drawn_on)
