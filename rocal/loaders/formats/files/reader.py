"""Readers declare a data set, and how it is shuffled and sharded."""

import fnmatch
import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from rocal.errors import ArgumentError, DataError
from rocal.graph.actions import Dataset
from rocal.graph.declare import op, sharing
from rocal.graph.node import Edge
from rocal.loaders.formats.edges import Path, ReaderEdge, contents, path_argument, stated
from rocal.loaders.formats.files.classes import check_listed_labels, checked_class_names
from rocal.loaders.formats.files.list_file import read_list
from rocal.loaders.formats.files.listing import EXTENSIONS, is_picture, list_folders
from rocal.loaders.formats.files.table import FileSource
from rocal.loaders.sampling.sampler import SAMPLING_ARGUMENTS, given_sampling
from rocal.loaders.stores.remote.files import RemoteFiles
from rocal.loaders.stores.urls import is_url, parent, shown
from rocal.runtime.watch import watched
from rocal.types import LastBatch

__all__ = ["file"]


def file(
    file_root: Path = "",
    file_filters: str | Sequence[str] | None = None,
    file_list: Path = "",
    *,
    class_names: Sequence[str] | None = None,
    random_shuffle: bool | None = None,
    shuffle_seed: int | None = None,
    shard_id: int | None = None,
    num_shards: int | None = None,
    last_batch_policy: LastBatch | str | None = None,
    pad_last_batch: bool | None = None,
    stick_to_shard: bool | None = None,
    shard_size: int | None = None,
    storage_options: Mapping[str, Any] | None = None,
    name: str | None = None,
) -> tuple[ReaderEdge, Edge]:
    """Reads one file for each sample. Returns the encoded files and their int64 labels.

    `file_root` holds a folder for each class, labelled in sorted order, or holds the images
    themselves, all labelled 0. `class_names` gives the classes in label order instead, such as
    another reader's `files.class_names`. With `file_list`, each line of that file is a path and a
    label; relative paths start at `file_root`, or else at the list's folder. `file_filters` are
    patterns such as "*.png" for the files to use. See docs/folders.md, and docs/object-stores.md
    for URLs and their `storage_options`.

    The other arguments set the order; see docs/sampling.md. By default there is one shard, read in
    order.
    """
    dataset = _file_dataset(**stated(locals()))
    files = ReaderEdge(contents(dataset, name=f"{dataset.node.name}.read"), dataset)
    return files, files.labels


# The data and the sampling have their own places in a pipeline's state, so that the data can move.
@op(
    "readers.file",
    hints=(
        *("file_root", "file_filters", "file_list", "class_names", "storage_options"),
        *SAMPLING_ARGUMENTS,
    ),
)
@sharing(file)
@watched
def _file_dataset(
    file_root: Path, file_list: Path, file_filters: object = None, **options: Any
) -> Dataset:
    root = path_argument("file_root", file_root, urls=True)
    list_path = path_argument("file_list", file_list, urls=True)
    checked, matches = given_sampling(options), _name_filter(file_filters)
    class_names, remote = checked_class_names(options.get("class_names")), None
    if is_url(root) or is_url(list_path):
        remote = RemoteFiles(options.get("storage_options"))
    if list_path:
        folder = root or (parent if remote else os.path.dirname)(list_path)
        listing = (remote.read_list if remote else read_list)(list_path, folder, matches)
        if not len(listing.labels):
            raise DataError(
                f"{shown(list_path)} lists no files" + " that match file_filters" * bool(matches)
            )
        if class_names:
            check_listed_labels(shown(list_path), listing.labels.max(), class_names)
            listing = listing._replace(class_names=class_names)
    elif root:
        folders = remote.folders(root) if remote else None
        top, entries = (folders.root, folders.entries) if folders else (root, None)
        listing = list_folders(
            top, is_picture, entries, class_names=class_names, filters=matches
        ).packed()
        if not len(listing.labels):
            root = listing.root
            raise DataError(
                f"there are no images in {root}. Expected {os.path.join(root, 'CLASS', 'NAME')} or "
                f"{os.path.join(root, 'NAME')}, where NAME "
                + (f"matches {file_filters}" if matches else f"ends in {', '.join(EXTENSIONS)}")
            )
    else:
        raise ArgumentError("give file_root, file_list or both")
    return Dataset(
        remote.source(listing) if remote else FileSource(listing), checked, gives_files=True
    )


def _name_filter(filters: object) -> Callable[[str], bool] | None:
    """A pattern with a "/" is for the path from the root, and any other for the base name."""
    patterns = [filters] if isinstance(filters, str) else filters or []
    if not isinstance(patterns, list | tuple) or not all(isinstance(p, str) for p in patterns):
        raise ArgumentError(f'file_filters must be patterns such as "*.png", not {filters!r}')
    if not patterns:
        return None
    by_name = _any_of([pattern for pattern in patterns if "/" not in pattern])
    by_path = _any_of([pattern for pattern in patterns if "/" in pattern])
    return lambda path: bool(by_name(path.rpartition("/")[2].lower()) or by_path(path.lower()))


def _any_of(patterns: list[str]) -> Callable[[str], object]:
    if not patterns:
        return lambda name: False
    return re.compile("|".join(fnmatch.translate(pattern.lower()) for pattern in patterns)).match
