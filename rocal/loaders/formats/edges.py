"""The edges and arguments that every reader has."""

import os
from typing import Any, Protocol, cast

import numpy as np

from rocal._dtypes import Array
from rocal.errors import ArgumentError, DataError
from rocal.graph.actions import Compute, Dataset, Pick, Read, Source
from rocal.graph.declare import op
from rocal.graph.info import Kind, TensorInfo
from rocal.graph.node import Edge
from rocal.graph.rows import Rows
from rocal.loaders.stores.urls import is_url, shown
from rocal.runtime.watch import reading, watched
from rocal.types import DType

Path = str | os.PathLike[str]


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
        return list(_with_sure_labels(self._dataset).class_names)


class SequenceEdge(ReaderEdge):
    """Also has `frame_numbers`, an edge of int64 [F]."""

    def __init__(self, result: Edge, dataset: Edge) -> None:
        super().__init__(result, dataset)
        self.frame_numbers = _frame_numbers(dataset, name=f"{dataset.node.name}.frame_numbers")


class _Labelled(Protocol):
    labels: Array
    class_names: list[str]


class _NumbersFrames(Protocol):
    def frame_numbers(self, rows: Rows) -> Array: ...


def publish(dataset: Edge, **edges: Edge) -> None:
    """Offers a data set's edges to rocAL's getters, which work out those that are no outputs.

    The names are labels, base_names, image_ids, boxes, box_labels and polygons.
    """
    dataset.node.published |= {name: edge.node for name, edge in edges.items()}


def for_each_frame(dataset: Edge, dtype: DType) -> TensorInfo:
    length = dataset.info.sequence_length
    assert length
    return TensorInfo.per_frame(dtype, length)


def source_of(edge: Edge) -> Source:
    action = edge.node.action
    assert isinstance(action, Dataset | Read | Pick)
    return action.source


def stated(arguments: dict[str, Any]) -> dict[str, Any]:
    """A reader's arguments, less those that were left at None."""
    return {name: value for name, value in arguments.items() if value is not None}


def path_argument(name: str, value: object, *, urls: bool = False) -> str:
    """With `urls`, the argument may be a URL too."""
    if not isinstance(value, str | os.PathLike) or "\0" in os.fspath(value):
        raise ArgumentError(f"{name} must be a path, not {value!r}")
    if not urls and is_url(path := os.fspath(value)):
        raise ArgumentError(
            f"{name} must be a path on a file system, not the URL {shown(path)}. Copy the data to "
            "a disk, or mount the store"
        )
    return os.path.expanduser(os.fspath(value))


def agree_on_root(source: Source, **given: Path) -> None:
    """rocAL's decoders are told the reader's folder again. Its COCO reader is never told."""
    for name, value in given.items():
        folder = shown(path_argument(name, value, urls=True))
        source.root = source.root or folder
        if folder not in ("", source.root) and _resolved(folder) != _resolved(source.root):
            raise ArgumentError(f"{name} is {folder}, but the reader's files are in {source.root}")


@watched
def _resolved(folder: str) -> str:
    with reading(folder):
        return os.path.realpath(folder)


@op("readers.read")
def contents(dataset: Edge) -> Read:
    action = dataset.node.action
    assert isinstance(action, Dataset)
    if action.gives_files:
        return Read(TensorInfo.files(frames=action.sequence_length), action.source)
    return Read(TensorInfo.opaque(Kind.RECORDS, frames=action.sequence_length), action.source)


@op("readers.labels")
def _labels(dataset: Edge) -> Compute:
    info = TensorInfo.numbers(DType.INT64)
    return Compute(info, lambda rows: _with_sure_labels(dataset).labels[rows.indices])


def _with_sure_labels(dataset: Edge) -> _Labelled:
    """Doubtful labels are refused when they are used, so a program without labels still runs."""
    source = source_of(dataset)
    if doubt := getattr(source, "label_doubt", ""):
        raise DataError(f"{dataset.node}: {doubt}")
    return cast(_Labelled, source)


@op("readers.names")
def names(dataset: Edge) -> Compute:
    source = source_of(dataset)
    return Compute(
        TensorInfo.text(),
        lambda rows: np.array([source.name(index) for index in rows.indices]),
    )


@op("readers.frame_numbers")
def _frame_numbers(dataset: Edge) -> Compute:
    source = cast(_NumbersFrames, source_of(dataset))
    return Compute(for_each_frame(dataset, DType.INT64), source.frame_numbers)
