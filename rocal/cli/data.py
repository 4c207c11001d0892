"""A data set that the command line names, and how to read it."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple, cast

from rocal import fn
from rocal.cli.output import counted
from rocal.errors import DataError, GraphError
from rocal.graph.node import Edge, Node, verifying_as
from rocal.graph.walk import table_of
from rocal.loaders.formats.coco.table import CocoTable
from rocal.loaders.formats.edges import ReaderEdge
from rocal.loaders.formats.records.tfrecord import _IMAGE, _LABEL, _SIDES
from rocal.loaders.stores.urls import shown


class Format(StrEnum):
    """The kinds of DATA, as --format names them."""

    IMAGES = "images"
    IMAGE_LIST = "image-list"
    VIDEOS = "videos"
    VIDEO_LIST = "video-list"
    TFRECORD = "tfrecord"
    WEBDATASET = "webdataset"
    COCO = "coco"


READ_TIMEOUT = 600.0  # As a pipeline's.
VIDEO_FORMATS = (Format.VIDEOS, Format.VIDEO_LIST)
LIST_FORMATS = (Format.IMAGE_LIST, Format.VIDEO_LIST)
SHARD_FORMATS = (Format.TFRECORD, Format.WEBDATASET)
_NOUNS = {
    Format.IMAGES: "images",
    Format.IMAGE_LIST: "a list of images",
    Format.VIDEOS: "videos",
    Format.VIDEO_LIST: "a list of videos",
    Format.COCO: "COCO annotations",
    Format.TFRECORD: "TFRecord file",
    Format.WEBDATASET: "tar shard",
}


@contextmanager
def hiding_nodes() -> Iterator[None]:
    """The user declared no graph, so its nodes and their lines mean nothing."""
    try:
        yield
    except (DataError, GraphError) as error:
        raise type(error)(error.problem) from None


@contextmanager
def before_any_pipeline() -> Iterator[None]:
    """For a look at a store, which needs a node for its timeout."""
    stand_in = Node(fn.copy, {}, "rocal", "the command line", READ_TIMEOUT)  # type: ignore[arg-type]
    with verifying_as(stand_in):
        yield


class Edges(NamedTuple):
    """What the reader of any format gives the commands."""

    samples: Edge  # Encoded images, or decoded clips.
    labels: Edge | None
    class_names: dict[int, str]
    boxes: Edge | None = None
    masks: Edge | None = None


def _class_names(samples: ReaderEdge) -> dict[int, str]:
    """The commands show each label by its folder's name, so doubtful ones mislead nobody."""
    table = table_of(samples)
    if doubt := table.label_doubt:
        warn_of_refusal(doubt)
        table.label_doubt = ""
    return dict(enumerate(samples.class_names))


def warn_of_refusal(cause: str) -> None:
    """For a layout that the commands can go through, though a program should not."""
    warnings.warn(f"a pipeline would refuse this: {cause}", stacklevel=1)


@dataclass(frozen=True)
class Data:
    """A data set that has been recognised, with all that its reader must be told."""

    format: Format
    path: str
    root: str = ""  # Where the paths in a list or in annotations start.
    shards: Sequence[str] = ()
    image_key: str | None = None
    label_key: str | None = None
    has_boxes: bool = False
    missing_shards: Sequence[str] = ()  # Of a numbered series.
    storage_options: dict[str, Any] | None = None

    def declare(self, **options: Any) -> Edges:
        """Adds its reader to the open pipeline, with some more of the reader's arguments."""
        if self.format == Format.COCO:
            return self._coco(options)
        if self.format in SHARD_FORMATS:
            return self._records(options | {"storage_options": self.storage_options})
        listed = self.format in LIST_FORMATS
        if listed:
            options["file_list"] = self.path
        options["file_root"] = self.root if listed else self.path
        if self.format in VIDEO_FORMATS:
            clips = fn.readers.video(**options)
            return Edges(clips, clips.labels, _class_names(clips))
        files, labels = fn.readers.file(storage_options=self.storage_options, **options)
        names = _class_names(files)
        return Edges(files, labels if listed or names else None, names)

    def _coco(self, options: dict[str, Any]) -> Edges:
        files, boxes, labels = fn.readers.coco(self.path, file_root=self.root, **options)
        index = cast(CocoTable, table_of(files)).index
        masks = files.masks if len(index.vertices) or len(index.runs) else None
        return Edges(files, labels, files.class_names, boxes, masks)

    def _records(self, options: dict[str, Any]) -> Edges:
        image, label = self.image_key, self.label_key
        assert image
        if self.format == Format.WEBDATASET:
            fields = {image: bytes} | ({label: int} if label else {})
            samples = fn.readers.webdataset(self.shards, fields=fields, **options)
            return Edges(samples[image], samples[label] if label else None, {})
        if not label:
            records = fn.readers.tfrecord(self.shards, features={image: bytes}, **options)
            return Edges(records[image], None, {})
        keys = {_IMAGE: image, _LABEL: label} | {side: side for side in _SIDES if self.has_boxes}
        mapped: Any = fn.readers.tfrecord(self.shards, keys, None, int(self.has_boxes), **options)
        return Edges(mapped[_IMAGE], mapped.labels, {}, mapped.boxes if self.has_boxes else None)

    def report(self) -> dict[str, Any]:
        return {
            "format": self.format,
            "path": shown(self.path),
            "root": shown(self.root) or None,
            "image_key": self.image_key,
            "label_key": self.label_key,
        }

    def __str__(self) -> str:
        noun = _NOUNS[self.format]
        parts = [counted(len(self.shards), noun) if self.shards else noun]
        if self.root:
            parts.append(f"files in {shown(self.root)}")
        if self.image_key:
            parts.append(f"images in {self.image_key!r}")
        if self.label_key:
            parts.append(f"labels in {self.label_key!r}")
        return f"{shown(self.path)}: {', '.join(parts)}"
