"""The edges of fn.external_source: one for each field of a sample."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, partial, reduce
from typing import Any

import numpy as np

from rocal._dtypes import Array
from rocal.backends.tasks import Images
from rocal.errors import ArgumentError
from rocal.graph.actions import Action, Compute, Load
from rocal.graph.declare import op
from rocal.graph.graph import Graph, current_graph
from rocal.graph.info import UNBOUNDED, Extent, TensorInfo, bounded, pixel_format
from rocal.graph.node import Edge, Node, verifying
from rocal.graph.outline import Key, subscripts
from rocal.graph.ragged import Ragged
from rocal.graph.rows import Rows
from rocal.loaders.formats.edges import READS_FILES, contents, publish, reads_files, table_as
from rocal.loaders.formats.external.fields import IMAGE_KINDS, Field, Kind
from rocal.loaders.formats.external.table import PythonFiles, PythonTable
from rocal.nodes.support.image_op import loaded
from rocal.nodes.support.loads import pack_images, up_to, usable_sizes
from rocal.runtime.survey import edge_reader
from rocal.types import DType, Layout

_LABEL_KEYS = ((1,), ("label",), ("labels",))


def field_edges(dataset: Edge, fields: dict[Key, Field]) -> list[Edge]:
    """Declares an edge for each field, and tells rocAL's getters which one holds the labels."""
    name = dataset.node.name
    records, edges = contents(dataset), []
    pictures = sum(field.kind in (Kind.FILE, *IMAGE_KINDS) for field in fields.values())
    for position, (key, field) in enumerate(fields.items()):
        suffix = subscripts(key) or ".sample"
        declare = partial(_field, records, position, graph=current_graph(), alone=pictures == 1)
        edge = declare(field, name=name + suffix)
        edges.append(_PathEdge(edge, field, declare) if field.may_be_paths else edge)
        if key in _LABEL_KEYS and field.kind == Kind.ARRAY and not field.rank:
            publish(dataset, labels=edges[-1])
            dataset.node.label_fields = [key[0]]
    dataset.node.fields = _readers(records, fields)
    return edges


def _readers(records: Edge, fields: dict[Key, Field]) -> dict[Any, Any]:
    """The fields as `where` and the samplers read them, arranged like a sample.

    If a sample is a single value, its field is called "sample".
    """
    readers: dict[Any, Any] = {}
    for position, (key, field) in enumerate(fields.items()):
        if field.kind in (Kind.ARRAY, Kind.LIST, Kind.TEXT) or field.paths:
            *outer, last = key or ("sample",)
            own = Field(Kind.TEXT, DType.STR) if field.paths else field
            place = reduce(lambda inner, name: inner.setdefault(name, {}), outer, readers)
            place[last] = partial(_read_field, records, position, own)
    return readers


def _read_field(records: Edge, position: int, field: Field, samples: range) -> Array:
    declare = partial(_field, records, position, field, Graph(0), True)
    return edge_reader(declare, records.node)(samples)


class _PathEdge(Edge):
    """A field of paths. A decoder gets the files that they name, and other ops get them as text.

    The first use gets the field's own node. A later use of the other sort gets a second node.
    """

    def __init__(self, edge: Edge, field: Field, declare: Callable[..., Edge]) -> None:
        super().__init__(edge.node)
        self._field, self._declare = field, declare
        self._uses: dict[Kind, Edge] = {}

    def _used_by(self, op_name: str | None, arguments: Mapping[str, Any]) -> Edge:
        if reads_files(self, op_name, arguments):
            kind = Kind.FILE
        elif op_name is None and Kind.FILE in self._uses:
            kind = Kind.TEXT  # As an output beside its decoded image, it is that image's name.
        else:
            kind = self._field.kind
        if kind not in self._uses:
            field = Field(Kind.FILE) if kind == Kind.FILE else Field(Kind.TEXT, DType.STR)
            if self._uses or "action" in vars(self.node):  # Its own node is taken, or verified.
                self._uses[kind] = self._declare(field, name=f"{self.node.name}.{kind}")
            else:
                self.node.arguments["field"] = field
                self._uses[kind] = Edge(self.node)
        return self._uses[kind]

    def _stands_for(self, node: Node) -> bool:
        return any(edge.node is node for edge in self._uses.values())


@op("external_source.field", hints=("position", "field", "graph", "alone"))
def _field(records: Edge, position: int, field: Field, graph: Graph, alone: bool) -> Action:
    """One field of each sample. `alone` says that no other field holds files or images."""
    node, table = verifying(), table_as(PythonTable, records)
    # Only its use tells a file's bytes from other numbers, or a mask from a palette picture.
    users = [each for each in graph.nodes if node in each.inputs]
    decoded = any(u.op.op_name.startswith(READS_FILES) and u.inputs[0] is node for u in users)
    if decoded and (field.dtype, field.rank) == (DType.UINT8, 1):
        field = Field(Kind.FILE)
    if field.may_be_masks:
        if any(user.op.op_name == "follow" and node in user.inputs[1:] for user in users):
            field = replace(field, kind=Kind.MASK, channels=1)
        elif not alone and (users or node in graph.outputs):
            raise ArgumentError(
                'it holds palette pictures, which may be masks. In `kinds`, give it "mask" for '
                'their indices or "image" for their colours'
            )
    if field.kind == Kind.FILE:
        return PythonFiles(table, records, position, field)
    if field.kind in IMAGE_KINDS:
        return loaded(_images(table, records, position, field))

    def evaluate(rows: Rows) -> Array | Ragged:
        arrays = rows[records].column(rows, position, field)
        return Ragged.of_arrays(arrays) if field.rank else np.array(arrays)

    if field.item_shape is not None:
        return Compute(TensorInfo.lists(field.dtype, field.item_shape), evaluate)
    shape = None if field.kind == Kind.TEXT and field.rank else (None,) * field.rank
    return Compute(TensorInfo.numbers(field.dtype, shape), evaluate)


def _images(table: PythonTable, records: Edge, position: int, field: Field) -> Load:
    layout = Layout.NCHW if field.kind == Kind.PLANAR_IMAGE else Layout.NHWC

    @cache
    def scanned(scan: bool) -> Extent:
        if not scan or table.workers:  # This process must not take any of their samples.
            return UNBOUNDED
        shapes = np.array(list({each.shape for each in table.every_value(position, field)})).T
        sizes = shapes[1:] if layout == Layout.NCHW else shapes[:2]
        return Extent(sizes[:, usable_sizes(sizes)].astype(float), exact=True, scanned=True)

    extent = up_to(*field.largest) if field.largest else scanned
    assert field.channels
    mask = field.kind == Kind.MASK
    info = TensorInfo.images(
        field.dtype, layout, field.channels, mask=mask, bgr=field.bgr, white=field.white
    )
    info = bounded(info, extent(False))

    def evaluate(rows: Rows) -> Images:
        arrays = rows[records].column(rows, position, field)
        return pack_images(rows, arrays, pixel_format(info), rows[records].memory)

    return Load(info, evaluate, extent)
