"""Reads MXNet's RecordIO files of images."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rocal import _native
from rocal._dtypes import Array
from rocal.errors import DataError
from rocal.graph.arguments import flag
from rocal.loaders.formats.declare import table_op, taking
from rocal.loaders.formats.files.text_file import read_lines
from rocal.loaders.formats.records.index import Format, RecordIndex
from rocal.loaders.formats.records.labelled_images import ImageTable, LabelledImages
from rocal.loaders.stores.file_set import MISSING
from rocal.loaders.stores.registry import Path
from rocal.loaders.stores.store import Store, if_allowed

__all__ = ["mxnet"]

FORMAT = Format("recordio", _native.RECORDIO, lambda name: name.endswith(".rec"))
_IMAGE, _HEADER = b"i", b"h"  # Roles, as csrc/cpu/formats/records/recordio.cpp names them.


@taking(positional="path stick_to_shard pad_last_batch")
def mxnet(
    path: Path | Sequence[Path],
    *,
    bbox: bool = False,
    storage_options: Mapping[str, Any] | None = None,
    **options: Any,
) -> Any:
    """Reads MXNet's RecordIO files. Returns the encoded images, which have the edge `labels`.

    `path` is a .rec file, a folder, a pattern or a list of them, on a disk or at a URL with
    `storage_options`. If an .idx file lies beside a .rec file, only the records that it lists are
    read. InsightFace's data sets also have records that are not images, and those are left out.

    With `bbox=True`, the reader returns the images, their boxes in pixels, and a label for each
    box. See docs/caffe-and-mxnet.md.
    """
    dataset = _dataset(path, storage_options=storage_options, **options)
    files = LabelledImages(dataset, flag("bbox", bbox), relative=True)
    return (files, files.boxes, files.labels) if bbox else files


class _RecordIoTable(ImageTable):
    """The images in RecordIO files, except for those that an .idx file omits."""

    def __init__(self, path: object, storage_options: object) -> None:
        super().__init__(FORMAT, path, storage_options, self._select)

    def _select(self, paths: list[str], indexes: list[RecordIndex]) -> Array:
        kept = np.concatenate([*map(self._kept_of, paths, indexes)])
        if not kept.any():
            raise DataError(f"there are no images in {self.root}")
        return kept

    def _kept_of(self, path: str, index: RecordIndex) -> Array:
        roles = np.frombuffer(index.layouts, "S1")
        kept, has_header = np.ones(len(roles), bool), _HEADER in index.layouts
        if (listed := _listed(self.store, os.path.splitext(path)[0] + ".idx", index)) is not None:
            keys, records = listed
            kept = np.bincount(records, minlength=len(roles)) > 0
            has_header |= bool((roles[records[keys == 0]] != _IMAGE).any())
        self.first_label_counts |= has_header
        return kept & (roles == _IMAGE) if has_header else kept


def _listed(store: Store, path: str, index: RecordIndex) -> tuple[Array, Array] | None:
    """The keys in an .idx file, and the number of the record that each stands for."""
    is_there = False
    with if_allowed():  # A signed URL is good for one object only.
        is_there = store.stat(path).size != MISSING
    if not is_there:
        return None
    with store.on_disk(path) as copy:
        lines = [line for line in read_lines(copy) if line and not line.startswith("#")]
    try:
        keys, offsets = np.loadtxt(lines or ["none"], np.int64, usecols=(0, 1), ndmin=2).T
    except ValueError as error:
        raise DataError.in_file(path, f"it is not lines of a key and an offset: {error}") from None
    starts, end = index.ranges[:, 0], index.ranges[-1].sum()
    if offsets.max() >= end:
        cause = f"it lists a record at byte {offsets.max()}, and its .rec file ends at {end}"
        raise DataError.in_file(path, f"{cause}. That is cut short, or is another file")
    records = (starts.searchsorted(offsets, "right") - 1).clip(0)
    # A few may lie in a damaged stretch, which counts as one record.
    if (starts[records] != offsets).mean() > 0.5:
        raise DataError.in_file(path, "its offsets are not those of its .rec file. Delete it")
    return keys, records


@table_op("readers.mxnet", hints=("path", "storage_options"))
def _dataset(path: object, *, storage_options: object = None) -> ImageTable:
    return _RecordIoTable(path, storage_options)
