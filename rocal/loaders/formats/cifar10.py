"""Reads the binary version of CIFAR-10."""

import hashlib
import os
from collections.abc import Generator
from functools import cached_property
from typing import Any

import numpy as np

from rocal import limits
from rocal._dtypes import Array
from rocal.backends.base import Backend
from rocal.backends.memory import Buffer
from rocal.backends.tasks import Images
from rocal.backends.waiting import Waitable
from rocal.errors import ArgumentError, DataError
from rocal.graph.actions import Dataset, Load, Transform
from rocal.graph.declare import op, sharing
from rocal.graph.info import TensorInfo, bounded, pixel_format
from rocal.graph.node import Edge
from rocal.graph.rows import Rows
from rocal.loaders.formats.edges import Path, ReaderEdge, contents, path_argument, source_of, stated
from rocal.loaders.formats.files.listing import entries_of, is_file
from rocal.loaders.formats.files.text_file import read_lines
from rocal.loaders.sampling.sampler import SAMPLING_ARGUMENTS, given_sampling
from rocal.nodes.support.image_op import loaded
from rocal.nodes.support.loads import packed_in, up_to
from rocal.runtime.watch import chunks_of, opened, reading, watched
from rocal.types import Color, LastBatch

__all__ = ["cifar10"]

_SIDE = 32
_RECORD = np.dtype([("label", np.uint8), ("planes", np.uint8, (3, _SIDE, _SIDE))])
_CLASS_NAMES = "batches.meta.txt"
_COLORS = (Color.RGB_PLANAR, Color.RGB, Color.BGR, Color.GRAY)
_LUMA = np.array([19595, 38470, 7471], np.uint32)  # ITU-R BT.601, in 65536ths.


class CifarSource:
    """The whole set, 150 MB for training, is kept in memory in the form that was asked for."""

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
        self.class_names = list(filter(None, read_lines(listed))) if is_file(listed) else []

    def __len__(self) -> int:
        return len(self.labels)

    def path(self, index: int, frame: int = 0) -> str:
        return os.path.join(self.root, self.name(index))

    def name(self, index: int) -> str:
        file = int(np.searchsorted(self._starts, index, "right")) - 1
        return f"{self._names[file]}#{index - self._starts[file]}"

    def base_name(self, index: int) -> str:
        return self.name(index)

    def fingerprint(self) -> str:
        return self._fingerprint

    @cached_property
    def _fingerprint(self) -> str:
        digest = hashlib.blake2b(os.fsencode("\0".join(self._names)), digest_size=8)
        digest.update(self.labels.astype(np.uint8).data)
        return digest.hexdigest()

    def read(
        self, backend: Backend, rows: Rows, kept: dict[Any, Any]
    ) -> Generator[Waitable, None, Buffer]:
        yield from ()
        buffer = backend.host_memory.take(len(rows) * self._pixels.shape[1])
        # The default mode would go through a buffer of its own.
        self._pixels.take(rows.samples, 0, buffer.array().reshape(len(rows), -1), "clip")
        return buffer


def _read_records(path: str) -> Array:
    try:
        with reading(path):
            size = os.path.getsize(path)
        if size > limits.current().file_bytes:
            raise DataError(f"{path} is past {limits.current()._describe('file_bytes')}")
        if not size or size % _RECORD.itemsize:
            raise DataError(
                f"{path} has {size} bytes, which is no whole number of records of "
                f"{_RECORD.itemsize}. It is cut short, or is not CIFAR-10's binary version"
            )
        with opened(path) as file:
            return np.frombuffer(b"".join(chunks_of(file)), _RECORD)
    except OSError as error:
        raise DataError(f"cannot read {path}: {error.strerror}") from None


def _converted(planes: Array, color: Color) -> Array:
    if color == Color.GRAY:
        luma = sum(weight * planes[:, channel] for channel, weight in enumerate(_LUMA))
        return np.asarray((luma + 0x8000) >> 16, np.uint8)
    if color == Color.RGB_PLANAR:
        return planes
    return np.stack([planes[:, c] for c in ((0, 1, 2) if color == Color.RGB else (2, 1, 0))], -1)


def cifar10(
    file_root: Path,
    *,
    image_type: Color | str = Color.RGB_PLANAR,
    filename_prefix: str = "data_batch_",
    random_shuffle: bool | None = None,
    shuffle_seed: int | None = None,
    shard_id: int | None = None,
    num_shards: int | None = None,
    last_batch_policy: LastBatch | str | None = None,
    pad_last_batch: bool | None = None,
    stick_to_shard: bool | None = None,
    shard_size: int | None = None,
    name: str | None = None,
) -> ReaderEdge:
    """Reads 32x32 images from the binary batches in `file_root`. The result also has `labels`.

    `filename_prefix="test_batch"` gives the test set. RGB_PLANAR images are NCHW; RGB, BGR and
    GRAY ones are NHWC. docs/sampling.md has the other arguments.
    """
    dataset = _cifar_dataset(**stated(locals()))
    read = contents(dataset, name=f"{dataset.node.name}.read")
    return ReaderEdge(_images(read, name=f"{dataset.node.name}.images"), dataset)


@op("readers.cifar10", hints=("file_root", "filename_prefix", *SAMPLING_ARGUMENTS))
@sharing(cifar10)
@watched
def _cifar_dataset(
    file_root: Path, image_type: object, filename_prefix: object, **options: Any
) -> Dataset:
    root, sampling = path_argument("file_root", file_root), given_sampling(options)
    color = Color._parse(image_type, "image_type", _COLORS)
    if not isinstance(filename_prefix, str):
        raise ArgumentError(f"filename_prefix must be text, not {filename_prefix!r}")
    found = entries_of(root, lambda name: name.startswith(filename_prefix))[1]
    names = [name for name in found if name.endswith(".bin")] or found
    if not names:
        raise DataError(f"there is no file in {root} whose name starts with {filename_prefix!r}")
    return Dataset(CifarSource(root, names, color), sampling)


@op("readers.cifar10_images")
def _images(read: Edge) -> Transform:
    source, extent = source_of(read), up_to(_SIDE, _SIDE, exact=True)
    assert isinstance(source, CifarSource)
    info = bounded(source.info, extent(False))

    def evaluate(rows: Rows) -> Images:
        return packed_in(rows[read], pixel_format(info), rows.pair(_SIDE, _SIDE, np.int64))

    return loaded(Load(info, evaluate, extent))
