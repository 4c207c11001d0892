"""The edges that every reader has."""

from typing import Protocol, TypeVar, cast

import numpy as np

from rocal._dtypes import Array
from rocal.errors import DataError
from rocal.graph.actions import Compute, FileField, Read
from rocal.graph.declare import op
from rocal.graph.info import TensorInfo
from rocal.graph.node import Edge
from rocal.graph.rows import Rows
from rocal.graph.table import Table
from rocal.graph.walk import table_of
from rocal.types import DType

T = TypeVar("T", bound=Table)


class ReaderEdge(Edge):
    """A reader's first result. `labels` and `names` are further edges."""

    def __init__(self, result: Edge, dataset: Edge) -> None:
        super().__init__(result.node)
        self._dataset = dataset
        self.labels = _labels(dataset, name=f"{dataset.node.name}.labels")
        self.names = names(dataset, name=f"{dataset.node.name}.names")
        publish(dataset, labels=self.labels)

    @property
    def class_names(self) -> list[str]:
        """The classes, in label order. Empty for a flat folder or a list file."""
        table = sure_of_labels(table_of(self._dataset), self._dataset.node)
        return list(map(str, table.class_names))


class SequenceEdge(ReaderEdge):
    """Also has `frame_numbers`, an edge of int64 [F]."""

    def __init__(self, result: Edge, dataset: Edge) -> None:
        super().__init__(result, dataset)
        self.frame_numbers = _frame_numbers(dataset, name=f"{dataset.node.name}.frame_numbers")


class _NumbersFrames(Protocol):
    """A table of sequences."""

    def frame_numbers(self, rows: Rows) -> Array: ...


def labelled_files(dataset: Edge) -> tuple[ReaderEdge, Edge]:
    """The result of a reader whose samples are each a file and a label."""
    files = ReaderEdge(contents(dataset), dataset)
    return files, files.labels


def contents(dataset: Edge) -> Edge:
    """The edge of what the data set's table reads: its files, or its records."""
    return _contents(dataset, name=f"{dataset.node.name}.read")


def table_as(kind: type[T], edge: Edge) -> T:
    """For a format's own ops: the data set that an edge comes from, which is of this class."""
    table = table_of(edge)
    assert isinstance(table, kind)
    return table


def publish(dataset: Edge, **edges: Edge) -> None:
    """Offers a data set's edges to rocAL's getters, which work out those that are no outputs.

    The names are labels, base_names, image_ids, boxes, box_labels and polygons.
    """
    dataset.node.published |= {name: edge.node for name, edge in edges.items()}


def for_each_frame(dataset: Edge, dtype: DType) -> TensorInfo:
    assert dataset.info.sequence_length
    return TensorInfo.per_frame(dtype, dataset.info.sequence_length)


def sure_of_labels(table: Table, node: object) -> Table:
    """Doubtful labels are refused when they are used, so a program without labels still runs."""
    if table.label_doubt:
        raise DataError(table.label_doubt).at(node)
    return table


@op("readers.read")
def _contents(dataset: Edge) -> FileField | Read:
    return table_of(dataset).contents()


@op("readers.labels")
def _labels(dataset: Edge) -> Compute:
    table = table_of(dataset)

    def evaluate(rows: Rows) -> Array:
        labels = sure_of_labels(table, dataset.node).labels
        assert labels is not None
        return labels[rows.indices]

    return Compute(TensorInfo.numbers(DType.INT64), evaluate)


@op("readers.names")
def names(dataset: Edge) -> Compute:
    table = table_of(dataset)
    return Compute(TensorInfo.text(), lambda rows: np.array(list(map(table.name, rows.indices))))


@op("readers.frame_numbers")
def _frame_numbers(dataset: Edge) -> Compute:
    table = cast(_NumbersFrames, table_of(dataset))
    return Compute(for_each_frame(dataset, DType.INT64), table.frame_numbers)
