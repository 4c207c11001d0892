"""The LMDB databases of Caffe and Caffe2, and MXNet's RecordIO files."""

import os
import re
from abc import abstractmethod
from argparse import Namespace
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self, cast

from rocal import _native, fn
from rocal.cli.data import OWN_PIPELINE, Edges
from rocal.cli.formats.shards import Record, Shards, holds_image
from rocal.cli.location import Location
from rocal.errors import ArgumentError
from rocal.graph.node import Edge
from rocal.loaders.formats.records import caffe, mxnet
from rocal.loaders.formats.records.labelled_images import ImageTable, LabelledImages

_LABEL_BYTES = 4  # A survey shows a record's labels as the bytes of their float32 values.


@dataclass(frozen=True)
class _ImageRecords(Shards):
    """Shards whose records each hold an image, with its labels or its boxes."""

    has_labels: bool = False  # Whether each record has one class.

    @classmethod
    def at(cls, location: Location, given: Namespace) -> Self:
        data = super().at(location, given)
        table, records = data.survey()
        images = _with_images(records)
        if table is not None and not images and not given.format:
            raise ArgumentError(
                f"the records of {data.path} do not seem to hold images in the form that "
                f"fn.readers.{cls.format} takes. If they do, give --format {cls.format}. Give "
                f"other data to fn.external_source, {OWN_PIPELINE}"
            )
        if not records:  # Decoding will say what is wrong with each file or record.
            return data
        # Fractions, or several labels in a record, are no damage. They are left unread.
        first_counts, records = cast(ImageTable, table).first_label_counts, images or records
        return replace(
            data,
            has_boxes=all("boxes" in record for record in records),
            has_labels=all(
                "label" in record and (first_counts or len(record["labels"].start) == _LABEL_BYTES)
                for record in records
            ),
        )

    def declare(self, **options: Any) -> Edges:
        files = self._read(self.shards, bbox=self.has_boxes, **options)
        if self.has_boxes:
            return Edges(files, files.labels, annotations=[files.boxes])
        return Edges(files, files.labels if self.has_labels else None)

    def passed_over(self, taken: Iterable[str]) -> Iterator[tuple[str, str]]:
        return super().passed_over([*taken, *map(self._companion_of, self.shards)])

    def _open(self, shard: str) -> Edge:
        return self._read(shard).names

    def _read(self, path: Any, **options: Any) -> LabelledImages:
        if self.at_urls:
            options["storage_options"] = self.storage_options
        edges = getattr(fn.readers, self.format)(path, **options)
        return edges[0] if isinstance(edges, tuple) else edges

    @abstractmethod
    def _companion_of(self, shard: str) -> str:
        """The file that belongs beside a shard, and so is not reported as passed over."""


class Caffe(_ImageRecords):
    """A Caffe database, for fn.readers.caffe."""

    format, noun, records = "caffe", "Caffe database", caffe.lmdb_format(_native.CAFFE)
    usual_name, at_urls = re.compile(r"\.mdb$"), False

    def _companion_of(self, shard: str) -> str:
        return os.path.join(os.path.dirname(shard), "lock.mdb")


class Caffe2(Caffe):
    """A Caffe2 database, for fn.readers.caffe2. Only its records tell it from one of Caffe's."""

    format, noun, records = "caffe2", "Caffe2 database", caffe.lmdb_format(_native.CAFFE2)

    @classmethod
    def recognises(cls, location: Location, given: Namespace) -> bool:
        if not location.on_disk:
            return False
        paths = (path for path, in_subfolder in location.files() if not in_subfolder)
        databases = [path for path in paths if cls.records.in_folder(os.path.basename(path))]
        return bool(_with_images(cls(location.path, shards=databases).survey()[1]))

    @classmethod
    def takes(cls, path: str, in_subfolder: bool) -> bool:
        return False


class MxNet(_ImageRecords):
    """RecordIO files, for fn.readers.mxnet."""

    format, noun, records = "mxnet", "RecordIO file", mxnet.FORMAT
    usual_name = re.compile(r"\.rec$")

    def _companion_of(self, shard: str) -> str:
        return os.path.splitext(shard)[0] + ".idx"


def _with_images(records: list[Record]) -> list[Record]:
    return [record for record in records if "image" in record and holds_image(record["image"])]
