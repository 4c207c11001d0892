"""fn.external_source, which reads samples from a Python data set or iterable."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from rocal._dtypes import NUMBER_DTYPES
from rocal.errors import ArgumentError
from rocal.graph.arguments import flag, integer
from rocal.graph.info import TensorInfo
from rocal.graph.node import Edge, declaring, verifying
from rocal.graph.outline import Key, arrange, keys_of, subscripts
from rocal.loaders.decoders.image import image
from rocal.loaders.formats.declare import table_op, taking
from rocal.loaders.formats.external.batches import Batches
from rocal.loaders.formats.external.edges import field_edges
from rocal.loaders.formats.external.feed import Feed
from rocal.loaders.formats.external.fields import Field, Kind, infer_field
from rocal.loaders.formats.external.samples import Sample
from rocal.loaders.formats.external.stream import Stream
from rocal.loaders.formats.external.table import PythonTable
from rocal.loaders.formats.external.workers import examples_from_worker
from rocal.runtime.workers import MAX_WORKERS
from rocal.types import Color, DType

_ROCAL_MAX_SIDE = 2000
_ONLY_WITH = {
    "samples": ("kinds", "dtypes", "num_workers"),
    "source": ("color_format", "mode", "max_width", "max_height"),
}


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
    """Makes the table.

    `samples` is a Feed by now, and the other arguments have already been used.
    """
    if samples.indexed:
        table = PythonTable(samples, num_workers or 0)
    else:
        table = Stream(samples, str(verifying()))
    table.shards_itself = isinstance(samples.samples, Batches)  # rocAL gives them no shard_id.
    return table


@taking(
    _dataset,
    positional="""source device color_format random_shuffle mode max_width max_height
    last_batch_policy pad_last_batch_repeated stick_to_shard shard_size""",
)
def external_source(**options: Any) -> Any:
    """Reads samples from Python. Returns an edge for each field, arranged as in a sample.

        files, labels = fn.external_source(samples=[("a.jpg", 0), ("b.jpg", 1)])

    `samples` is a data set with `__getitem__` and `__len__`, an iterable, or a generator function.
    A DataFrame is read by rows.

    What each field holds is inferred from the first few samples. To say it yourself, pass `kinds`
    or `dtypes`, arranged like a sample. The kinds are "file", "image", "rgb_image", "planar_image",
    "mask", "array", "list" and "text".

    `num_workers` takes a data set's samples in that many processes, as DataLoader does. They come
    in order, and the global random generators are seeded for each sample.

    rocAL's scripts pass `source` instead, which is an iterator of whole batches, and get (images,
    labels). Its `mode` says whether the images are paths, encoded files or raw pixels. They have
    the colours of `color_format`, and sizes up to `max_width` and `max_height`. See
    docs/external-source.md.
    """
    if "pad_last_batch_repeated" in options:
        repeated = flag("pad_last_batch_repeated", options.pop("pad_last_batch_repeated"))
        if options.setdefault("pad_last_batch", repeated) != repeated:
            raise ArgumentError(
                "pad_last_batch and pad_last_batch_repeated differ: give one of them"
            )
    if ("source" in options) == ("samples" in options):
        raise TypeError("fn.external_source(): give samples, or else rocAL's source")
    given, other = ("source", "samples") if "source" in options else ("samples", "source")
    if misplaced := [key for key in _ONLY_WITH[other] if key in options]:
        raise TypeError(f"fn.external_source(): {misplaced[0]} does not go with {given}")
    return _from_batches(options) if given == "source" else _from_samples(options)


def _from_samples(options: dict[str, Any]) -> Any:
    feed = Feed(options["samples"])
    dataset = _dataset(**options | {"samples": feed})
    with declaring(dataset.node):
        workers = integer("num_workers", options.get("num_workers", 0), 0, MAX_WORKERS)
        if workers and not feed.indexed:
            raise ArgumentError("num_workers needs a data set with __getitem__ and __len__")
        examples = examples_from_worker(feed, dataset.node) if workers else feed.examples()
        fields = _infer_fields(feed, examples, options.get("kinds"), options.get("dtypes"))
    return arrange(feed.outline, iter(field_edges(dataset, fields)))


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
        fields = _infer_fields(
            feed, feed.examples(), [Kind.FILE if batches.encoded else pixels], None
        )
    if (1,) in fields:
        fields[1,] = Field(Kind.ARRAY, DType.INT64)
    if not batches.encoded:
        channels = TensorInfo.in_color(color).channels
        fields[0,] = replace(
            fields[0,], channels=channels, largest=(height, width), bgr=color == Color.BGR
        )
    images, *labels = field_edges(dataset, fields)
    if batches.encoded:
        images = image(
            images,
            output_type=color,
            max_decoded_height=height,
            max_decoded_width=width,
            name=f"{dataset.node.name}.decode",
        )
    return images, labels[0] if labels else []


def _infer_fields(
    feed: Feed, examples: list[Sample], kinds: object, dtypes: object
) -> dict[Key, Field]:
    keys = list(keys_of(feed.outline))
    said_kinds, said_dtypes = _by_key("kinds", kinds, keys), _by_key("dtypes", dtypes, keys)
    fields = {}
    for key, values in zip(keys, zip(*examples, strict=True), strict=True):
        kind, dtype = said_kinds.get(key), said_dtypes.get(key)
        try:
            fields[key] = infer_field(
                values,
                None if kind is None else Kind._parse(kind, "its kind"),
                None if dtype is None else DType._parse(dtype, "its dtype", NUMBER_DTYPES),
            )
        except ArgumentError as error:
            raise ArgumentError(f"sample{subscripts(key)}: {error}") from None
    return fields


def _by_key(argument: str, said: object, keys: list[Key], key: Key = ()) -> dict[Key, object]:
    """Flattens an argument that is arranged like a sample into a dict by each field's key."""
    if isinstance(said, Mapping | list | tuple):
        pairs = said.items() if isinstance(said, Mapping) else enumerate(said)
        found = (_by_key(argument, inner, keys, (*key, each)) for each, inner in pairs)
        return {inner: value for each in found for inner, value in each.items()}
    if said is not None and key not in keys:
        fields = ", ".join(f"sample{subscripts(each)}" for each in keys)
        raise ArgumentError(f"{argument} names sample{subscripts(key)}. The fields are {fields}")
    return {key: said}
