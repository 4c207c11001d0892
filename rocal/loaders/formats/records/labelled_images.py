"""The edges of records that each hold an image and its labels, as Caffe's and MXNet's do.

csrc/cpu/formats/records/labelled_image.h names the fields that such a record is given.
"""

from functools import cached_property

from rocal._dtypes import Array
from rocal.graph.actions import Compute, FilesInRecords
from rocal.graph.declare import op
from rocal.graph.info import TensorInfo
from rocal.graph.node import Edge
from rocal.graph.ragged import Ragged
from rocal.graph.rows import Rows
from rocal.loaders.formats.edges import HasBuckets, contents, names, publish, table_as
from rocal.loaders.formats.records.fields import FieldReader, RecordFields, RecordFiles
from rocal.loaders.formats.records.specs import Spec
from rocal.loaders.formats.records.table import RecordTable
from rocal.nodes.detection.boxes import as_boxes
from rocal.types import DType


class ImageTable(RecordTable):
    """Records that each hold an image and its labels."""

    # Whether a record may have several labels, of which the first is its class.
    first_label_counts = False


class LabelledImages(Edge, HasBuckets):
    """Encoded images, which also have the edges `labels`, `names` and `label_values`.

    `label_values` is a float32 list of all the numbers that a record is labelled with. With `bbox`
    there is the edge `boxes` too, and `labels` has a class for each box.
    """

    def __init__(self, dataset: Edge, bbox: bool, relative: bool) -> None:
        """`relative` says that corners are stored as shares of the image's sides."""
        self._dataset, self._records, name = dataset, contents(dataset), dataset.node.name
        self.names = names(dataset, name=f"{name}.names")
        if not bbox:
            super().__init__(_image(self._records, name=f"{name}.image").node)
            self.labels = _label(self._records, name=f"{name}.labels")
            publish(dataset, labels=self.labels)
        else:
            self.labels = _box_field(self._records, "box_labels", name=f"{name}.labels")
            corners = _box_field(self._records, "boxes", name=f"{name}.corners")
            super().__init__(_image(self._records, [corners], name=f"{name}.image").node)
            self.boxes = as_boxes(Edge(self.node), corners, relative=relative, name=f"{name}.boxes")
            publish(dataset, boxes=self.boxes, box_labels=self.labels, padded_boxes=self.boxes)
        dataset.node.fields = RecordFields(
            self._records, lambda records, key: _label(records), ["label"]
        )

    @cached_property
    def label_values(self) -> Edge:
        return _label_values(self._records, name=f"{self._dataset.node.name}.label_values")


@op("readers.record_image")
def _image(records: Edge, checked: list[Edge] | None = None) -> FilesInRecords:
    """The encoded image. See `field` in fields.py for `checked`."""
    return RecordFiles(records, "image", FieldReader(records, "image", Spec(bytes)))


@op("readers.record_label")
def _label(records: Edge) -> Compute:
    takes_first = table_as(ImageTable, records).first_label_counts
    first = FieldReader(records, "label", Spec(int, None))
    every = FieldReader(records, "labels", Spec(float, None))

    def evaluate(rows: Rows) -> Array:
        labels, counts = first.lists(rows), every.counts(rows)
        rows.refuse_where(
            (labels.counts != 1) | ((counts > 1) & (not takes_first)),
            lambda row: (
                f"it has {counts[row]} labels"
                if counts[row] != 1
                else "its label is no whole number"
            ),
            "Use the reader's label_values, or for detection pass bbox=True",
        )
        return labels.flat

    return Compute(TensorInfo.numbers(DType.INT64), evaluate)


@op("readers.label_values")
def _label_values(records: Edge) -> Compute:
    reader = FieldReader(records, "labels", Spec(float, None))
    return Compute(TensorInfo.lists(DType.FLOAT32), reader.lists)


@op("readers.record_boxes")
def _box_field(records: Edge, key: str) -> Compute:
    reader = FieldReader(records, key, Spec(float if key == "boxes" else int, None))

    def evaluate(rows: Rows) -> Ragged:
        cause, advice = "its labels are not those of a record with boxes", "Leave bbox out"
        rows.refuse_where(~reader.is_present(rows), cause, advice)
        return reader.lists(rows)

    return Compute(TensorInfo.lists(DType.FLOAT32 if key == "boxes" else DType.INT64), evaluate)
