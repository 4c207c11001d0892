"""Reads the binary version of CIFAR-10."""

import os
from functools import cached_property

import numpy as np

from rocal import limits
from rocal._dtypes import Array
from rocal.backends.base import Backend
from rocal.backends.memory import Buffer
from rocal.backends.tasks import Images
from rocal.backends.waiting import Work
from rocal.errors import ArgumentError, DataError
from rocal.graph.actions import Load, Read, Transform
from rocal.graph.declare import op
from rocal.graph.info import Kind, TensorInfo, bounded, pixel_format
from rocal.graph.node import Edge
from rocal.graph.rows import Rows
from rocal.graph.table import Table, digest_of
from rocal.loaders.formats.declare import reader
from rocal.loaders.formats.edges import ReaderEdge, contents, table_as
from rocal.loaders.formats.files.text_file import read_lines
from rocal.loaders.formats.messages import as_data_errors
from rocal.loaders.stores.disk import DISK
from rocal.loaders.stores.registry import Path, path_argument
from rocal.loaders.stores.zip import check_unpacked
from rocal.nodes.support.image_op import loaded
from rocal.nodes.support.loads import packed_in, up_to
from rocal.runtime.reading import chunks_of, opened, reading
from rocal.types import Color

__all__ = ["cifar10"]

_SIDE = 32
_RECORD = np.dtype([("label", np.uint8), ("planes", np.uint8, (3, _SIDE, _SIDE))])
_CLASS_NAMES = "batches.meta.txt"
_COLORS = (Color.RGB_PLANAR, Color.RGB, Color.BGR, Color.GRAY)
_LUMA = np.array([19595, 38470, 7471], np.uint32)  # ITU-R BT.601, in 65536ths.


class CifarTable(Table):
    """CIFAR-10's images and labels, all kept in memory. The training set takes 150 MB."""

    labels: Array

    def __init__(self, root: str, names: list[str], color: Color) -> None:
        self.root, self.info, self._names = root, TensorInfo.in_color(color), names
        pixels, labels = [], []
        for name in names:
            records = _read_records(os.path.join(root, name))
            pixels.append(_converted(records["planes"], color))
            labels.append(records["label"].astype(np.int64))
        self._pixels = np.concatenate(pixels).reshape(sum(map(len, labels)), -1)
        self.labels = np.concatenate(labels)
        self._starts = np.cumsum([0, *map(len, labels)])
        listed = os.path.join(root, _CLASS_NAMES)
        self.class_names = list(filter(None, read_lines(listed))) if DISK.is_file(listed) else []

    def __len__(self) -> int:
        return len(self.labels)

    def name(self, index: int) -> str:
        file = int(np.searchsorted(self._starts, index, "right")) - 1
        return f"{self._names[file]}#{index - self._starts[file]}"

    @cached_property
    def fingerprint(self) -> str:
        return digest_of(os.fsencode("\0".join(self._names)), self.labels.astype(np.uint8))

    def contents(self) -> Read:
        return Read(TensorInfo.opaque(Kind.RECORDS), self._read)

    def _read(self, backend: Backend, rows: Rows) -> Work[Buffer]:
        yield from ()  # It must be a generator, though it has nothing to wait for.
        buffer = backend.host_memory.take(len(rows) * self._pixels.shape[1])
        # With any mode but "clip" or "wrap", NumPy would copy the pixels through another buffer.
        self._pixels.take(rows.samples, 0, buffer.array().reshape(len(rows), -1), "clip")
        return buffer


def _read_records(path: str) -> Array:
    with as_data_errors(path):
        with reading(path):
            size = os.path.getsize(path)
        if size > limits.current().file_bytes:
            raise DataError.about(path, f" is past {limits.current()._describe('file_bytes')}")
        if not size or size % _RECORD.itemsize:
            raise DataError.about(
                path,
                f" has {size} bytes, which is no whole number of records of "
                f"{_RECORD.itemsize}. It is cut short, or is not CIFAR-10's binary version",
            )
        with opened(path) as file:
            return np.frombuffer(b"".join(chunks_of(file)), _RECORD)


def _converted(planes: Array, color: Color) -> Array:
    """Converts the stored images, which are [N, 3, H, W], to this colour format."""
    if color == Color.GRAY:
        luma = sum(weight * planes[:, channel] for channel, weight in enumerate(_LUMA))
        return np.asarray((luma + 0x8000) >> 16, np.uint8)
    if color == Color.RGB_PLANAR:
        return planes
    channels = (0, 1, 2) if color == Color.RGB else (2, 1, 0)
    return np.stack([planes[:, channel] for channel in channels], -1)


def _edges(dataset: Edge) -> ReaderEdge:
    return ReaderEdge(_images(contents(dataset), name=f"{dataset.node.name}.images"), dataset)


@reader("readers.cifar10", _edges, hints=("file_root", "filename_prefix"))
def cifar10(
    file_root: Path,
    *,
    image_type: Color | str = Color.RGB_PLANAR,
    filename_prefix: str = "data_batch_",
) -> CifarTable:
    """Reads CIFAR-10's 32x32 images, which need no decoder. The result also has the edge `labels`.

    `file_root` is the folder of the data set's binary version. The files whose names start with
    `filename_prefix` are read, so `filename_prefix="test_batch"` gives the test set. With an
    `image_type` of RGB_PLANAR the images are NCHW, and with RGB, BGR or GRAY they are NHWC.
    docs/sampling.md has the other arguments.
    """
    root = check_unpacked(path_argument("file_root", file_root))
    color = Color._parse(image_type, "image_type", _COLORS)
    if not isinstance(filename_prefix, str):
        raise ArgumentError(f"filename_prefix must be text, not {filename_prefix!r}")
    found = DISK.entries(root, lambda name: name.startswith(filename_prefix))[1]
    names = [name for name in found if name.endswith(".bin")] or found
    if not names:
        raise DataError(f"there is no file in {root} whose name starts with {filename_prefix!r}")
    return CifarTable(root, names, color)


@op("readers.cifar10_images")
def _images(read: Edge) -> Transform:
    table, extent = table_as(CifarTable, read), up_to(_SIDE, _SIDE, exact=True)
    info = bounded(table.info, extent(False))

    def evaluate(rows: Rows) -> Images:
        return packed_in(rows[read], pixel_format(info), rows.pair(_SIDE, _SIDE, np.int64))

    return loaded(Load(info, evaluate, extent))
