"""Finds a data set's videos, their labels, and the part of each that is wanted."""

import os
import re
from dataclasses import dataclass, field, replace
from functools import partial

from rocal.errors import DataError
from rocal.loaders.formats.files.classes import list_folders
from rocal.loaders.formats.files.list_rows import read_rows
from rocal.loaders.formats.files.listing import (
    USUAL_VIDEO_EXTENSIONS,
    VIDEO_EXTENSIONS,
    Listing,
    is_video,
)
from rocal.loaders.formats.files.reader import local_list
from rocal.loaders.formats.paths import folder_of, shown_if_url
from rocal.loaders.stores.disk import DISK
from rocal.loaders.stores.file_set import MISSING, File, FileSet
from rocal.loaders.stores.names import Names
from rocal.loaders.stores.registry import open_store
from rocal.loaders.stores.store import Store, Wanted
from rocal.loaders.stores.urls import is_url, shown
from rocal.loaders.stores.zip import ZipStore

_LISTS = (".txt", ".csv", ".tsv")


@dataclass
class VideoListing(Listing):
    """A data set's videos and labels, and for a list file the wanted part of each video."""

    ranges: dict[int, tuple[float, float]] = field(default_factory=dict)  # An end of 0 is the end.
    store: Store = DISK
    url: str = ""  # The root as the user gave it, if `root` is only fit to be shown.
    lone_file: File | None = None  # If the user named it by its URL, which may be signed.

    def open(self) -> FileSet:
        if self.lone_file:
            return self.store.open([self.lone_file])
        return self.store.open_named(self.url or self.root, Names.of(self.names))


def list_videos(
    root: str,
    list_path: str,
    by_frame: bool,
    class_names: list[str] | None = None,
    storage_options: object = None,
) -> VideoListing:
    """Lists a list file, a single video, or a folder. `by_frame` says that ranges count frames."""
    if not list_path and shown(root).lower().endswith(_LISTS):
        root, list_path = "", root
    root = root or folder_of(list_path)
    store = open_store(root, storage_options)
    if list_path:
        with local_list(list_path, root, store, storage_options) as copy:
            listing = _read_list(copy, shown_if_url(root), by_frame)
        listing.url = root
    elif (store is DISK or is_video(shown(root))) and (file := store.stat(root)).size != MISSING:
        folder, name = os.path.split(shown_if_url(root))
        listing = VideoListing(folder, [name], [0], url=folder_of(root))
        listing.lone_file = file if is_url(root) and not isinstance(store, ZipStore) else None
    else:
        top = store.enter_folder(root, deep=True)
        found = _list_folders(store, top, class_names)
        return replace(found, store=store, url=store.folder_to_open(root, top))
    listing.name_classes(class_names, shown(list_path))
    return replace(listing, store=store)


def _is_usual(name: str) -> bool:
    return name.lower().endswith(USUAL_VIDEO_EXTENSIONS)


def _entries(store: Store, folder: str, wanted: Wanted) -> tuple[list[str], list[str]]:
    """Lists a folder. Beside a.mp4, a file such as a.gif is only a preview, and is left out."""
    folders, files = store.entries(folder, wanted)
    stems = {os.path.splitext(name)[0] for name in files if _is_usual(name)}
    return folders, [n for n in files if _is_usual(n) or os.path.splitext(n)[0] not in stems]


def _list_folders(store: Store, root: str, class_names: list[str] | None) -> VideoListing:
    """Lists the videos under a folder, and labels them.

    In a flat folder each video has a label of its own. Class folders that are all named by numbers
    have those for labels.
    """
    folders, loose = store.entries(root, _is_usual)
    may_be_flat = class_names is None and folders and loose
    if may_be_flat and not list_folders(root, _is_usual, store.entries).class_names:
        class_names = []  # A folder of previews beside the videos is no class.
    found = list_folders(root, is_video, partial(_entries, store), class_names=class_names)
    if not found.names:
        raise DataError(
            f"there are no videos in {root}: no name ends in {', '.join(VIDEO_EXTENSIONS)}"
        )
    if not found.class_names:
        return VideoListing(root, found.names, list(range(len(found.names))))
    if not class_names and all(re.fullmatch(r"\d{1,18}", n, re.ASCII) for n in found.class_names):
        return VideoListing(root, found.names, [int(found.class_names[n]) for n in found.labels])
    return VideoListing(root, found.names, found.labels, found.class_names, found.label_doubt)


def _read_list(path: str, root: str, by_frame: bool) -> VideoListing:
    names, labels, ranges = list[str](), list[int](), {}
    for row in read_rows(path, root, max_numbers=2):
        start, end = (*row.numbers, 0.0, 0.0)[:2]
        if 0 < end <= start or (by_frame and (start % 1 or end % 1)):
            unit = "whole frame numbers" if by_frame else "seconds"
            raise DataError.about(
                path, f", line {row.line}: the start and end must be rising {unit}"
            )
        if start or end:
            ranges[len(names)] = (start, end)
        # In any locale, the names are UTF-8 on disk.
        names.append(os.fsdecode(row.path.encode(errors="surrogateescape")))
        labels.append(row.label)
    if not names:
        raise DataError.about(path, " lists no videos")
    return VideoListing(root, names, labels, ranges=ranges)
