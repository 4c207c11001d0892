"""Reads the LMDB databases of Caffe and Caffe2."""

from collections.abc import Sequence
from typing import Any

from rocal import _native
from rocal.graph.arguments import flag
from rocal.graph.node import Edge
from rocal.loaders.formats.declare import table_op, taking
from rocal.loaders.formats.records.index import Format
from rocal.loaders.formats.records.labelled_images import ImageTable, LabelledImages
from rocal.loaders.formats.records.lmdb_scan import scan_lmdb
from rocal.loaders.stores.registry import Path

__all__ = ["caffe", "caffe2"]

_POSITIONAL = "path bbox stick_to_shard pad_last_batch"


def lmdb_format(native: _native.RecordFormat) -> Format:
    def is_database(name: str) -> bool:
        return name.endswith(".mdb") and name != "lock.mdb"

    return Format("lmdb", native, is_database, scan_local=scan_lmdb)


@taking(positional=_POSITIONAL)
def caffe(path: Path | Sequence[Path], bbox: bool = False, **options: Any) -> tuple[Any, ...]:
    """Reads a Caffe LMDB. Returns the images, for `fn.decoders.image`, and their int64 labels.

    `path` is the database's folder or its data.mdb, or a list of them. Its images may be encoded
    files or raw pixels. With `bbox=True` the records must be SSD's AnnotatedDatum, and the reader
    returns the images, their boxes in pixels, and a label for each box. See
    docs/caffe-and-mxnet.md.
    """
    return _edges(_caffe(path, **options), bbox, relative=True)


@taking(positional=_POSITIONAL)
def caffe2(path: Path | Sequence[Path], bbox: bool = False, **options: Any) -> tuple[Any, ...]:
    """Reads a Caffe2 LMDB. Its arguments and results are those of `fn.readers.caffe`.

    Each record is a TensorProtos message with an image, its labels, and any boxes.
    """
    return _edges(_caffe2(path, **options), bbox, relative=False)


def _edges(dataset: Edge, bbox: object, relative: bool) -> tuple[Edge, ...]:
    files = LabelledImages(dataset, flag("bbox", bbox), relative)
    return (files, files.boxes, files.labels) if bbox else (files, files.labels)


@table_op("readers.caffe", hints=("path",))
def _caffe(path: object) -> ImageTable:
    return ImageTable(lmdb_format(_native.CAFFE), path, None)


@table_op("readers.caffe2", hints=("path",))
def _caffe2(path: object) -> ImageTable:
    return ImageTable(lmdb_format(_native.CAFFE2), path, None)
