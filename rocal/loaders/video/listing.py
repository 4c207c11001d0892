"""Finds a data set's videos, their labels, and the part of each that is wanted."""

import os
import re
from dataclasses import dataclass, field

from rocal.errors import DataError
from rocal.loaders.listing import Listing, is_file, list_folders, listed_path, read_lines

EXTENSIONS = (
    *(".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".ts", ".mts", ".m2ts"),
    *(".flv", ".wmv", ".ogv", ".3gp", ".mxf", ".ivf", ".y4m"),
)

_NUMBER = r"\d{1,15}\.?\d*|\.\d+"
# The path takes as little as it can, so a name that ends in a space and a number needs quotes.
_LINE = re.compile(
    rf'("[^"]+"|.+?)\s+([+-]?\d{{1,18}})(?:\s+({_NUMBER})(?:\s+({_NUMBER}))?)?', re.ASCII
)


@dataclass
class VideoListing(Listing):
    ranges: dict[int, tuple[float, float]] = field(default_factory=dict)  # An end of 0 is the end.


def list_videos(root: str, list_path: str, by_frame: bool) -> VideoListing:
    if not list_path and root.lower().endswith(".txt"):
        root, list_path = "", root
    if list_path:
        return _read_list(list_path, root or os.path.dirname(list_path), by_frame)
    if is_file(root):
        return VideoListing(os.path.dirname(root), [os.path.basename(root)], [0])
    found = list_folders(root, lambda name: name.lower().endswith(EXTENSIONS))
    if not found.names:
        raise DataError(f"there are no videos in {root}: no name ends in {', '.join(EXTENSIONS)}")
    if not found.class_names:
        return VideoListing(root, found.names, list(range(len(found.names))))
    if all(re.fullmatch(r"\d{1,18}", name, re.ASCII) for name in found.class_names):
        return VideoListing(root, found.names, [int(found.class_names[n]) for n in found.labels])
    return VideoListing(root, found.names, found.labels, found.class_names)


def _read_list(path: str, root: str, by_frame: bool) -> VideoListing:
    listing = VideoListing(root)
    for number, line in enumerate(read_lines(path), start=1):
        if not (line := line.strip()):
            continue
        if not (match := _LINE.fullmatch(line)) or "\0" in line:
            raise DataError(
                f"{path}, line {number}: expected a path, a whole-number label, and perhaps a "
                f"start and an end, not {line[:200]!r}"
            )
        start, end = float(match[3] or 0), float(match[4] or 0)
        if 0 < end <= start or (by_frame and (start % 1 or end % 1)):
            unit = "whole frame numbers" if by_frame else "seconds"
            raise DataError(f"{path}, line {number}: the start and end must be rising {unit}")
        if start or end:
            listing.ranges[len(listing.names)] = (start, end)
        listing.names.append(listed_path(match[1], root))
        listing.labels.append(int(match[2]))
    if not listing.names:
        raise DataError(f"{path} lists no videos")
    return listing
