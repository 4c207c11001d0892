"""fn.external_source."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, partial, reduce
from typing import Any

import numpy as np

from rocal._dtypes import NUMBER_DTYPES, Array
from rocal.backends.tasks import Images
from rocal.errors import ArgumentError
from rocal.graph.actions import Action, Compute, Load
from rocal.graph.arguments import integer
from rocal.graph.declare import op
from rocal.graph.graph import Graph, current_graph
from rocal.graph.info import UNBOUNDED, Extent, TensorInfo, bounded, pixel_format
from rocal.graph.node import Edge, Node, declaring, verifying
from rocal.graph.outline import Key, arrange, keys_of, subscripts
from rocal.graph.ragged import Ragged
from rocal.graph.rows import Rows
from rocal.loaders.decoders.image import image
from rocal.loaders.formats.declare import table_op, taking
from rocal.loaders.formats.edges import READS_FILES, contents, publish, reads_files, table_as
from rocal.loaders.formats.external.batches import Batches
from rocal.loaders.formats.external.feed import Feed
from rocal.loaders.formats.external.fields import IMAGE_KINDS, Field, Kind, judge
from rocal.loaders.formats.external.samples import Sample
from rocal.loaders.formats.external.stream import Stream
from rocal.loaders.formats.external.table import PythonFiles, PythonTable
from rocal.loaders.formats.external.workers import examples_from_worker
from rocal.nodes.support.image_op import loaded
from rocal.nodes.support.loads import pack_images, up_to, usable_sizes
from rocal.runtime.survey import edge_reader
from rocal.runtime.workers import MOST_WORKERS
from rocal.types import Color, DType, Layout

_ROCAL_MAX_SIDE = 2000
_ROCAL_ARGUMENTS = ("color_format", "mode", "max_width", "max_height")
_LABEL_KEYS = ((1,), ("label",), ("labels",))


@table_op("external_source", hints=["samples", "num_workers"])
def _dataset(
    source: Any = None,
    device: str | None = None,
    color_format: Color | str | None = None,
    mode: str | None = None,
    max_width: int | None = None,
    max_height: int | None = None,
    pad_last_batch_repeated: bool | None = None,
    samples: Any = None,
    kinds: Any = None,
    dtypes: Any = None,
    num_workers: int | None = None,
) -> PythonTable:
    """`samples` is a Feed by now. The other arguments have decided which edges there are."""
    table = (
        PythonTable(samples, num_workers or 0)
        if samples.indexed
        else Stream(samples, str(verifying()))
    )
    table.shards_itself = isinstance(samples.samples, Batches)  # rocAL gives them no shard_id.
    return table


@taking(
    _dataset,
    positional="""source device color_format random_shuffle mode max_width max_height
    last_batch_policy pad_last_batch_repeated stick_to_shard shard_size""",
)
def external_source(**options: Any) -> Any:
    """Reads `samples`: a data set with `__getitem__` and `__len__`, an iterable, or a generator
    function. Returns an edge for each field, in tuples and dicts like those of a sample.

        files, labels = fn.external_source(samples=[("a.jpg", 0), ("b.jpg", 1)])

    The first few samples show what each field holds. `kinds` and `dtypes`, arranged like a sample,
    say otherwise. The kinds are "file", "image", "rgb_image", "planar_image", "mask", "array",
    "list" and "text". A DataFrame is read by rows.

    `num_workers` takes a data set's samples in so many processes, as DataLoader does. They come in
    order, and the global generators are seeded for each.

    `source` instead takes rocAL's iterator of batches, with `mode`, `color_format`, `max_width`
    and `max_height`, and returns (images, labels). See docs/external-source.md.
    """
    samples = options.get("samples")
    if "pad_last_batch_repeated" in options:
        options.setdefault("pad_last_batch", options.pop("pad_last_batch_repeated"))
    if ("source" in options) == ("samples" in options):
        raise TypeError("fn.external_source(): give samples, or else rocAL's source")
    own, other = (
        ("source", ("kinds", "dtypes", "num_workers"))
        if samples is None
        else ("samples", _ROCAL_ARGUMENTS)
    )
    if misplaced := [key for key in other if key in options]:
        raise TypeError(f"fn.external_source(): {misplaced[0]} does not go with {own}")
    if samples is None:
        return _from_batches(options)

    feed = Feed(samples)
    dataset = _dataset(**options | {"samples": feed})
    with declaring(dataset.node):
        workers = integer("num_workers", options.get("num_workers", 0), 0, MOST_WORKERS)
        if workers and not feed.indexed:
            raise ArgumentError("num_workers needs a data set with __getitem__ and __len__")
        examples = examples_from_worker(feed, dataset.node) if workers else feed.examples()
        fields = _judge_fields(feed, examples, options.get("kinds"), options.get("dtypes"))
    return arrange(feed.outline, iter(_edges(dataset, fields)))


def _from_batches(options: dict[str, Any]) -> tuple[Edge, Edge | list[Any]]:
    feed = Feed(batches := Batches(options.pop("source")))
    dataset = _dataset(**{"pad_last_batch": False, **options, "samples": feed})
    with declaring(dataset.node):
        color = Color._parse(options.get("color_format"), "color_format", default=Color.RGB)
        height, width = (
            integer(key, options.get(key, _ROCAL_MAX_SIDE), 1)
            for key in ("max_height", "max_width")
        )
        batches.prepare(options.get("mode"), color == Color.RGB_PLANAR)
        pixels = Kind.PLANAR_IMAGE if color == Color.RGB_PLANAR else Kind.IMAGE
        fields = _judge_fields(
            feed, feed.examples(), [Kind.FILE if batches.encoded else pixels], None
        )
    if (1,) in fields:
        fields[1,] = Field(Kind.ARRAY, DType.INT64)
    if not batches.encoded:
        channels = TensorInfo.in_color(color).channels
        fields[0,] = replace(
            fields[0,], channels=channels, largest=(height, width), bgr=color == Color.BGR
        )
    images, *labels = _edges(dataset, fields)
    if batches.encoded:
        images = image(
            images,
            output_type=color,
            max_decoded_height=height,
            max_decoded_width=width,
            name=f"{dataset.node.name}.decode",
        )
    return images, labels[0] if labels else []


def _judge_fields(
    feed: Feed, examples: list[Sample], kinds: object, dtypes: object
) -> dict[Key, Field]:
    keys = list(keys_of(feed.outline))
    said_kinds, said_dtypes = _by_key("kinds", kinds, keys), _by_key("dtypes", dtypes, keys)
    fields = {}
    for key, values in zip(keys, zip(*examples, strict=True), strict=True):
        kind, dtype = said_kinds.get(key), said_dtypes.get(key)
        try:
            fields[key] = judge(
                values,
                None if kind is None else Kind._parse(kind, "its kind"),
                None if dtype is None else DType._parse(dtype, "its dtype", NUMBER_DTYPES),
            )
        except ArgumentError as error:
            raise ArgumentError(f"sample{subscripts(key)}: {error}") from None
    return fields


def _by_key(argument: str, said: object, keys: list[Key], key: Key = ()) -> dict[Key, object]:
    if isinstance(said, Mapping | list | tuple):
        pairs = said.items() if isinstance(said, Mapping) else enumerate(said)
        found = (_by_key(argument, inner, keys, (*key, each)) for each, inner in pairs)
        return {inner: value for each in found for inner, value in each.items()}
    if said is not None and key not in keys:
        fields = ", ".join(f"sample{subscripts(each)}" for each in keys)
        raise ArgumentError(f"{argument} names sample{subscripts(key)}. The fields are {fields}")
    return {key: said}


def _edges(dataset: Edge, fields: dict[Key, Field]) -> list[Edge]:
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
    """For `where` and the samplers, arranged like a sample. A lone field goes by "sample"."""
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
    """A field of paths. It is the files to a decoder, and else the text, even if it is both.

    Its first use gets the field's own node. One of the other sort gets a second node.
    """

    def __init__(self, edge: Edge, field: Field, declare: Callable[..., Edge]) -> None:
        super().__init__(edge.node)
        self._field, self._declare = field, declare
        self._uses: dict[Kind, Edge] = {}

    def _used_by(self, op_name: str | None, arguments: Mapping[str, Any]) -> Edge:
        # What the user gave as files stays so, except as the output beside its own decoded image.
        as_given = op_name is not None or Kind.FILE not in self._uses
        kind = (
            Kind.FILE
            if reads_files(self, op_name, arguments)
            else self._field.kind
            if as_given
            else Kind.TEXT
        )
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
