"""Finds a data set's videos, their labels, and the part of each that is wanted."""

import os
import re
from dataclasses import dataclass, field

from rocal.errors import DataError
from rocal.loaders.formats.files.classes import list_folders
from rocal.loaders.formats.files.list_rows import read_rows
from rocal.loaders.formats.files.listing import Listing
from rocal.loaders.stores.disk import DISK
from rocal.loaders.stores.store import Wanted
from rocal.loaders.stores.zip import check_unpacked

_USUAL = (
    *(".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".ts", ".mts", ".m2ts"),
    *(".flv", ".wmv", ".ogv", ".3gp", ".mxf", ".ivf", ".y4m"),
)
# Beside a usual file of the same name, one of these is its preview or its original.
_OTHERS = (
    *(".gif", ".3g2", ".f4v", ".qt", ".divx", ".asf", ".mpe", ".m2v", ".m2t", ".vob", ".nut"),
    *(".h264", ".264", ".h265", ".265", ".hevc"),
    *(".rm", ".rmvb", ".dv", ".mjpeg", ".mjpg"),  # These are not read: each is a bad sample.
)
EXTENSIONS = _USUAL + _OTHERS
_LISTS = (".txt", ".csv", ".tsv")


@dataclass
class VideoListing(Listing):
    """A list may also say which part of each video is wanted."""

    ranges: dict[int, tuple[float, float]] = field(default_factory=dict)  # An end of 0 is the end.


def list_videos(
    root: str, list_path: str, by_frame: bool, class_names: list[str] | None = None
) -> VideoListing:
    if not list_path and root.lower().endswith(_LISTS):
        root, list_path = "", root
    if list_path:
        listing = _read_list(list_path, root or os.path.dirname(list_path), by_frame)
    elif DISK.is_file(root):
        listing = VideoListing(os.path.dirname(root), [os.path.basename(root)], [0])
    else:
        return _list_folders(root, class_names)
    listing.name_classes(class_names, list_path)
    return listing


def _is_usual(name: str) -> bool:
    return name.lower().endswith(_USUAL)


def _is_video(name: str) -> bool:
    return name.lower().endswith(EXTENSIONS)


def _entries(folder: str, wanted: Wanted) -> tuple[list[str], list[str]]:
    folders, files = DISK.entries(folder, wanted)
    stems = {os.path.splitext(name)[0] for name in files if _is_usual(name)}
    return folders, [n for n in files if _is_usual(n) or os.path.splitext(n)[0] not in stems]


def _list_folders(root: str, class_names: list[str] | None) -> VideoListing:
    folders, loose = DISK.entries(root, _is_usual)
    if class_names is None and folders and loose and not list_folders(root, _is_usual).class_names:
        class_names = []  # A folder of previews beside the videos is no class.
    found = list_folders(root, _is_video, _entries, class_names=class_names)
    if not found.names:
        raise DataError(f"there are no videos in {root}: no name ends in {', '.join(EXTENSIONS)}")
    if not found.class_names:
        return VideoListing(root, found.names, list(range(len(found.names))))
    if not class_names and all(re.fullmatch(r"\d{1,18}", n, re.ASCII) for n in found.class_names):
        return VideoListing(root, found.names, [int(found.class_names[n]) for n in found.labels])
    return VideoListing(root, found.names, found.labels, found.class_names, found.label_doubt)


def _read_list(path: str, root: str, by_frame: bool) -> VideoListing:
    names, labels, ranges = list[str](), list[int](), {}
    for row in read_rows(path, root, most_numbers=2):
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
    check_unpacked(os.path.join(root, names[0]))
    return VideoListing(root, names, labels, ranges=ranges)
