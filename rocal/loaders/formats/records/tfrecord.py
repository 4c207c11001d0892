"""Reads TFRecord files of tf.train.Example."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np

from rocal import _native
from rocal._dtypes import Array
from rocal.errors import ArgumentError
from rocal.graph.actions import Compute
from rocal.graph.annotations import Annotation, AnnotationKind
from rocal.graph.arguments import integer
from rocal.graph.declare import op
from rocal.graph.headers import readable_headers, upright_sizes
from rocal.graph.info import TensorInfo
from rocal.graph.node import Edge
from rocal.graph.ragged import Ragged, owners
from rocal.graph.rows import Rows
from rocal.loaders.formats.declare import table_op, taking
from rocal.loaders.formats.edges import publish, table_as
from rocal.loaders.formats.records.fields import FieldReader, Records, field, field_name
from rocal.loaders.formats.records.index import Format
from rocal.loaders.formats.records.specs import Spec, listed, parse_specs, resolve_spec
from rocal.loaders.formats.records.table import RecordTable
from rocal.loaders.stores.registry import Path
from rocal.types import DType

__all__ = ["tfrecord"]

# What TensorFlow Datasets, DALI, Spark and people leave beside records.
_OTHER_FILES = (
    *(".json", ".jsonl", ".txt", ".pbtxt", ".csv", ".md", ".yaml", ".yml"),
    *(".idx", ".index", ".tfindex", "_success", "license", "readme"),
)
FORMAT = Format(
    "tfrecord", _native.TFRECORD, lambda name: not name.endswith(_OTHER_FILES), field="feature"
)

ROCAL_IMAGE, ROCAL_LABEL, ROCAL_FILENAME = "image/encoded", "image/class/label", "image/filename"
ROCAL_SIDES = tuple(f"image/object/bbox/{side}" for side in ("xmin", "ymin", "xmax", "ymax"))


@taking(positional="path user_feature_key_map features reader_type stick_to_shard pad_last_batch")
def tfrecord(
    path: Path | Sequence[Path],
    user_feature_key_map: Mapping[str, str] | None = None,
    features: Mapping[str, Any] | None = None,
    reader_type: int = 0,
    *,
    storage_options: Mapping[str, Any] | None = None,
    **options: Any,
) -> Records:
    """Reads one tf.train.Example for each sample. Returns a mapping from feature name to edge.

    `path` is a file, a folder, a pattern or a list of them. Files may be compressed with gzip or
    zlib, and need no index. For URLs and their `storage_options`, see docs/object-stores.md.

    `features` maps each feature's name to its type: bytes, str, int or float, a list such as [int],
    a fixed shape such as (float, 4), or TensorFlow's FixedLenFeature or VarLenFeature. Without it,
    the types are found by looking at some records.

    rocAL's scripts pass `user_feature_key_map`, which maps names such as "image/encoded" to those
    in the files. They also pass a `reader_type` of 0 for one label an image, or 1 for boxes. See
    docs/tfrecord.md, and docs/sampling.md for the other arguments.
    """
    detection = bool(integer("reader_type", reader_type, 0, 1))
    options["storage_options"] = storage_options
    if user_feature_key_map is not None:
        key_map = _checked_key_map(user_feature_key_map, features, detection)
        return _MappedRecords(_dataset(path, **options), key_map, features or {}, detection)
    if detection:
        raise ArgumentError("reader_type=1 needs user_feature_key_map")
    specs = {} if features is None else parse_specs("features", features)
    return Records(_dataset(path, **options), partial(_feature, specs), list(specs) or None)


@table_op("readers.tfrecord", hints=("path", "storage_options"))
def _dataset(path: object, *, storage_options: object = None) -> RecordTable:
    return RecordTable(FORMAT, path, storage_options)


def _feature(specs: Mapping[str, Spec], records: Edge, key: str) -> Edge:
    return field(records, key, specs.get(key), name=field_name(records, key))


def _checked_key_map(key_map: object, features: object, detection: bool) -> dict[str, str]:
    if not isinstance(key_map, Mapping) or not all(
        isinstance(name, str) for pair in key_map.items() for name in pair
    ):
        raise ArgumentError(
            "user_feature_key_map must map rocAL's names to those in the files. "
            "Types go in `features=`"
        )
    if not isinstance(features, Mapping | None):
        raise ArgumentError(f"features must be a dict, not {features!r}")
    needed = {ROCAL_IMAGE, ROCAL_LABEL, *(ROCAL_SIDES if detection else ()), *(features or ())}
    if missing := needed - set(key_map):
        raise ArgumentError(f"user_feature_key_map lacks {listed(map(str, missing))}")
    return dict(key_map)


class _MappedRecords(Records):
    """The result with rocAL's `user_feature_key_map`.

    It also has the edges `labels` and, for detection, `boxes`.
    """

    def __init__(
        self, dataset: Edge, key_map: dict[str, str], features: Mapping[str, Any], detection: bool
    ) -> None:
        def declare(records: Edge, key: str) -> Edge:
            spec = Spec(float, None) if detection and key in ROCAL_SIDES else None
            if not spec and features.get(key) is not None:
                spec = parse_specs("features", {key: features[key]})[key]
                spec = replace(spec, beside=frozenset(key_map.values()))
            return field(records, key_map[key], spec, name=field_name(records, key))

        super().__init__(dataset, declare, list(key_map))
        records, named = self._read, partial(field_name, self._read)
        if detection:
            self.labels = field(
                records, key_map[ROCAL_LABEL], Spec(int, None), name=named(ROCAL_LABEL)
            )
            sides = [self[side] for side in ROCAL_SIDES]
            checked = _fractions(self.labels, sides, name=f"{dataset.node.name}.fractions")
        else:
            checked = self.labels = _first_label(
                records, key_map[ROCAL_LABEL], name=named(ROCAL_LABEL)
            )
        files = field(
            records, key_map[ROCAL_IMAGE], Spec(bytes), [checked], name=named(ROCAL_IMAGE)
        )
        self._edges |= {ROCAL_IMAGE: files, ROCAL_LABEL: self.labels}

        if detection:
            self.boxes = _boxes(files, checked, name=f"{dataset.node.name}.boxes")
            publish(dataset, boxes=self.boxes, box_labels=self.labels)
        else:
            publish(dataset, labels=self.labels)
        if ROCAL_FILENAME in key_map:
            self.names = field(
                records, key_map[ROCAL_FILENAME], Spec(str), name=named(ROCAL_FILENAME)
            )
            self._edges[ROCAL_FILENAME] = self.names
            publish(dataset, base_names=self.names)


@op("readers.first_label")
def _first_label(records: Edge, key: str) -> Compute:
    table = table_as(RecordTable, records)
    resolve_spec(table, key, Spec(int))
    reader = FieldReader(records, key, Spec(int, None))

    def evaluate(rows: Rows) -> Array:
        labels = reader.lists(rows)
        counts = labels.counts
        if not counts.all():
            reader.refuse(rows, np.flatnonzero(counts == 0).tolist())
        return labels.flat[np.add.accumulate(counts) - counts]

    return Compute(TensorInfo.numbers(DType.INT64), evaluate)


@op("readers.fractions")
def _fractions(labels: Edge, sides: Sequence[Edge]) -> Compute:
    """Boxes as they are stored, in fractions of the image's width and height."""

    def evaluate(rows: Rows) -> Ragged:
        counts = np.array([rows[edge].counts for edge in (labels, *sides)])
        if uneven := np.flatnonzero((counts != counts[0]).any(axis=0)).tolist():
            cause = "it has {} labels, and {} xmin, {} ymin, {} xmax and {} ymax values"
            rows.refuse({row: cause.format(*counts[:, row]) for row in uneven})
        boxes = np.stack([rows[side].flat for side in sides], axis=1)
        if len(wrong := owners(counts[0])[~np.isfinite(boxes).all(axis=1)]):
            rows.refuse(dict.fromkeys(wrong, "a box has a side that is not a finite number"))
        return Ragged.of_items(boxes, counts[0])

    return Compute(TensorInfo.lists(DType.FLOAT32, (4,)), evaluate)


@op("readers.boxes")
def _boxes(files: Edge, fractions: Edge) -> Compute:
    def evaluate(rows: Rows) -> Ragged:
        headers, boxes = readable_headers(rows, files), cast(Ragged, rows[fractions])
        sizes = upright_sizes(headers["height"], headers["width"], headers["orientation"])
        scales = sizes[[1, 0, 1, 0]].T.astype(np.float32).repeat(boxes.counts, axis=0)
        return boxes.with_items(boxes.items * scales)

    annotation = Annotation(AnnotationKind.BOXES, files.node)
    return Compute(TensorInfo.lists(DType.FLOAT32, (4,)), evaluate, annotation=annotation)
