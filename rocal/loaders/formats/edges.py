"""The edges that many readers have, such as `labels`, and helpers for declaring them."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, Protocol, TypeVar, cast

import numpy as np

from rocal._dtypes import Array
from rocal.errors import ArgumentError, DataError
from rocal.graph.actions import Compute, FileField, Interleave, Read
from rocal.graph.declare import op
from rocal.graph.info import TensorInfo
from rocal.graph.node import Edge
from rocal.graph.rows import Rows
from rocal.graph.table import Table
from rocal.graph.walk import table_of
from rocal.loaders.sampling.batching import AspectRatio
from rocal.loaders.sampling.binding import sampler_of
from rocal.types import DType

T = TypeVar("T", bound=Table)

# These ops take encoded files for their first argument.
READS_FILES = (
    "decoders.",
    "readers.paired",
    "peek_image_shape",
    "as_boxes",
    "as_keypoints",
    "shapes",
)


class HasBuckets:
    """A mixin that gives a reader's result the edge `bucket_size`."""

    _dataset: Edge

    @cached_property
    def bucket_size(self) -> Edge:
        """With `samplers.AspectRatio`: the height and width of the batch's bucket, as int64 [2]."""
        return _bucket_size(self._dataset, name=f"{self._dataset.node.name}.bucket_size")


class ReaderEdge(Edge, HasBuckets):
    """What a reader returns first, such as the encoded files.

    It also has the edges `labels` and `names`.
    """

    def __init__(self, result: Edge, dataset: Edge) -> None:
        super().__init__(result.node)
        self._dataset = dataset
        self.labels = _labels(dataset, name=f"{dataset.node.name}.labels")
        self.names = names(dataset, name=f"{dataset.node.name}.names")
        publish(dataset, labels=self.labels)

    @property
    def class_names(self) -> list[str]:
        """The classes, in label order. Empty for a flat folder or a list file."""
        table = check_labels(table_of(self._dataset), self._dataset.node)
        return list(map(str, table.class_names))


class SequenceEdge(ReaderEdge):
    """Sequences of frames.

    `frame_numbers` is an edge of int64 [F]: each frame's place in its folder.
    """

    def __init__(self, result: Edge, dataset: Edge) -> None:
        super().__init__(result, dataset)
        self.frame_numbers = _frame_numbers(dataset, name=f"{dataset.node.name}.frame_numbers")


class _HasFrameNumbers(Protocol):
    """A table of sequences, which knows the number of each of their frames."""

    def frame_numbers(self, rows: Rows) -> Array: ...


def reads_files(edge: Edge, op_name: str | None, arguments: Mapping[str, Any]) -> bool:
    """Whether an op takes `edge` as encoded files. Any other op takes a field of paths as text."""
    is_first = next(iter(arguments.values()), None) is edge
    return is_first and op_name is not None and op_name.startswith(READS_FILES)


def labelled_files(dataset: Edge) -> tuple[ReaderEdge, Edge]:
    """The result of a reader whose samples are each a file and a label."""
    files = ReaderEdge(contents(dataset), dataset)
    return files, files.labels


def contents(dataset: Edge) -> Edge:
    """The edge of what the data set's table reads: its files, or its records."""
    return _contents(dataset, name=f"{dataset.node.name}.read")


def table_as(kind: type[T], edge: Edge) -> T:
    """The table of the data set that an edge comes from, which the caller knows to be a `kind`."""
    table = table_of(edge)
    assert isinstance(table, kind)
    return table


def publish(dataset: Edge, **edges: Edge) -> None:
    """Tells rocAL's getters and iterators which edges hold a data set's labels or boxes.

    A getter works out such an edge even if it is not an output. The usual names are labels,
    base_names, image_ids, boxes, box_labels and polygons. If there is a padded_boxes, the PyTorch
    iterators yield boxes and their labels.
    """
    dataset.node.published |= {name: edge.node for name, edge in edges.items()}


def check_labels(table: Table, node: object) -> Table:
    """Returns the table, or raises DataError if its labels are probably wrong.

    This is called only where labels are used, so a program that needs none still runs.
    """
    if table.label_doubt:
        raise DataError(table.label_doubt).at(node)
    return table


@op("readers.read")
def _contents(dataset: Edge) -> FileField | Read | Interleave:
    return table_of(dataset).contents()


@op("readers.labels")
def _labels(dataset: Edge) -> Compute:
    table = table_of(dataset)

    def evaluate(rows: Rows) -> Array:
        labels = check_labels(table, dataset.node).labels
        assert labels is not None
        return labels[rows.indices]

    return Compute(TensorInfo.numbers(DType.INT64), evaluate)


@op("readers.names")
def names(dataset: Edge) -> Compute:
    table = table_of(dataset)
    return Compute(TensorInfo.text(), lambda rows: np.array(list(map(table.name, rows.indices))))


@op("readers.bucket_size")
def _bucket_size(dataset: Edge) -> Compute:
    given = sampler_of(dataset.node)
    if not (given and isinstance(sampler := given.sampler, AspectRatio)):
        raise ArgumentError(
            f"{dataset.node} has no buckets: give it sampler=samplers.AspectRatio(...)"
        )
    sizes, info = sampler._sizes, TensorInfo.numbers(DType.INT64, (2,))
    return Compute(
        info, lambda rows: sizes[np.broadcast_to(rows.ids.buckets, len(rows))], same_in_batch=True
    )


@op("readers.frame_numbers")
def _frame_numbers(dataset: Edge) -> Compute:
    table = cast(_HasFrameNumbers, table_of(dataset))
    frames = dataset.info.sequence_length
    assert frames
    return Compute(TensorInfo.per_frame(DType.INT64, frames), table.frame_numbers)
