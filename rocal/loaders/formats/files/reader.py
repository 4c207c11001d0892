"""fn.readers.file, which reads class folders and list files."""

import fnmatch
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from rocal.errors import ArgumentError, DataError
from rocal.graph.graph import current_graph
from rocal.graph.node import Edge
from rocal.loaders.formats.declare import reader
from rocal.loaders.formats.edges import ReaderEdge, contents
from rocal.loaders.formats.files.classes import checked_class_names, list_folders
from rocal.loaders.formats.files.list_file import read_list
from rocal.loaders.formats.files.listing import (
    AUDIO_EXTENSIONS,
    EXTENSIONS,
    USUAL_VIDEO_EXTENSIONS,
    is_audio,
    is_picture,
    is_video,
)
from rocal.loaders.formats.files.table import FileTable
from rocal.loaders.formats.paths import folder_of, shown_if_url
from rocal.loaders.stores.registry import Path, open_store, path_argument
from rocal.loaders.stores.store import Store
from rocal.loaders.stores.urls import is_url, scheme_of, shown
from rocal.types import Media

__all__ = ["file"]

_HINTS = ("file_root", "file_filters", "file_list", "class_names", "media", "storage_options")
# For each kind: the test of a file's name, and the noun and the extensions that an error gives.
_MEDIA = {
    Media.IMAGES: (is_picture, "images", EXTENSIONS),
    Media.VIDEO: (is_video, "videos", USUAL_VIDEO_EXTENSIONS),
    Media.AUDIO: (is_audio, "audio files", AUDIO_EXTENSIONS),
}


class FilesEdge(ReaderEdge):
    """Encoded files. `labels` and `names` are further edges."""

    def _used_by(self, op_name: str | None, arguments: Mapping[str, Any]) -> Edge:
        """An audio or video decoder says which files to list, unless the user has done so."""
        media, reader = (op_name or "").removeprefix("decoders."), self._dataset.node
        is_chosen = any(map(reader.arguments.get, ("media", "file_filters", "file_list")))
        if media in (Media.AUDIO, Media.VIDEO) and not is_chosen:
            current_graph().change(reader, media=media)
        return self


def _edges(dataset: Edge) -> tuple[ReaderEdge, Edge]:
    files = FilesEdge(contents(dataset), dataset)
    return files, files.labels


@reader("readers.file", _edges, hints=_HINTS)
def file(
    file_root: Path = "",
    file_filters: str | Sequence[str] | None = None,
    file_list: Path = "",
    *,
    class_names: Sequence[str] | None = None,
    media: Media | str | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> FileTable:
    """Reads one file for each sample. Returns the encoded files and their int64 labels.

    `file_root` holds a folder for each class, and the classes are labelled in sorted order. Or it
    holds the images themselves, which are all labelled 0. To set the order of the classes, pass
    `class_names`, such as another reader's `files.class_names`.

    `file_list` is a text file in which each line has a path and a label. Its relative paths start
    at `file_root`, or else at the list's folder.

    `file_filters` are patterns such as "*.png" for the files to use. Without them, the reader takes
    one kind of `media`: "images", "video" or "audio". By default that is the kind that its decoder
    is for.

    A zip file serves as a folder. See docs/folders.md, and docs/object-stores.md for URLs and their
    `storage_options`. The other arguments set the order; see docs/sampling.md. By default there is
    one shard, read in order.
    """
    root = path_argument("file_root", file_root, urls=True)
    list_path = path_argument("file_list", file_list, urls=True)
    matches, classes = _name_filter(file_filters), checked_class_names(class_names)
    is_sample, noun, extensions = _MEDIA[Media._parse(media, "media", default=Media.IMAGES)]
    if not root and not list_path:
        raise ArgumentError("give file_root, file_list or both")
    root = root or folder_of(list_path)
    store = open_store(root, storage_options)
    if list_path:
        with local_list(list_path, root, store, storage_options) as copy:
            listing = read_list(copy, shown_if_url(root), matches)
        if not len(listing.labels):
            which = "files that match file_filters" if matches else "files"
            raise DataError(f"{shown(list_path)} lists no {which}")
        listing.name_classes(classes, shown(list_path))
        return FileTable(listing, store, root)
    top = store.enter_folder(root, deep=True)
    found = list_folders(top, is_sample, store.entries, class_names=classes, filters=matches)
    if not found.names:
        raise DataError(
            f"there are no {noun} in {top}. Expected {os.path.join(top, 'CLASS', 'NAME')} or "
            f"{os.path.join(top, 'NAME')}, where NAME "
            + (f"matches {file_filters}" if matches else f"ends in {', '.join(extensions)}")
        )
    return FileTable(found, store, store.folder_to_open(root, top))


@contextmanager
def local_list(path: str, root: str, store: Store, storage_options: object) -> Iterator[str]:
    """Yields a local path of a list file, which is a copy if the list is remote or in a zip file.

    Errors in the block name the user's path and not the copy. `store` holds the listed files, which
    are under `root`. It is used for the list too if that is in the same kind of store.
    """
    alike = is_url(root) and scheme_of(path) == scheme_of(root)
    alike = alike and ".zip" not in f"{root} {path}".lower()
    with (store if alike else open_store(path, storage_options)).on_disk(path) as copy:
        try:
            yield copy
        except DataError as error:
            if copy == path:
                raise
            raise DataError(error.problem.replace(copy, shown(path))) from None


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
