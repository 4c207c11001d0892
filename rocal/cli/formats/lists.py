"""Text files that have a path and a label on each line."""

import os
import re
from argparse import Namespace
from contextlib import suppress
from itertools import islice
from typing import Any, Self

from rocal import fn
from rocal.cli.data import Data, Edges, files_not_found, folder_classes
from rocal.cli.formats.folders import Videos
from rocal.cli.location import MAX_FILES, Location
from rocal.errors import DataError
from rocal.loaders.formats.files.list_rows import read_rows
from rocal.loaders.formats.files.listing import is_audio, is_picture, is_video
from rocal.loaders.formats.files.text_file import read_lines
from rocal.loaders.formats.records.index import START_BYTES
from rocal.loaders.stores.urls import is_url
from rocal.types import Media

_LIST_NAME = re.compile(r"\.(txt|lst|list|csv|tsv)$")
_TABLE_ENDINGS = (".csv", ".tsv")


class _List(Data):
    """What all lists have in common."""

    options, lists_samples = ("root",), True

    @classmethod
    def at(cls, location: Location, given: Namespace) -> Self:
        # Without this error, every one of its files would be reported as damaged.
        if not given.root and (example := _example_if_all_are_missing(location)):
            raise files_not_found("files", location.path, example)
        return super().at(location, given)


class _FileList(_List):
    """A list for fn.readers.file."""

    def declare(self, **options: Any) -> Edges:
        files, labels = fn.readers.file(
            self.root, file_list=self.path, storage_options=self.storage_options, **options
        )
        return Edges(files, labels, folder_classes(files))


class ImageList(_FileList):
    """A list of images."""

    format, noun = "image-list", "a list of images"

    @classmethod
    def recognises(cls, location: Location, given: Namespace) -> bool:
        if location.name.endswith(_TABLE_ENDINGS):
            return _is_plain_list(location, given.root)
        is_named = bool(_LIST_NAME.search(location.name))
        if is_url(location.path):
            return is_named
        # A list that lacks its labels is still recognised, so that it is reported as damaged.
        first = _first_path(location)
        return is_picture(first or _first_line(location)) or bool(first and is_named)


class AudioList(_FileList):
    """A list of audio files."""

    format, noun, media = "audio-list", "a list of audio files", Media.AUDIO

    @classmethod
    def recognises(cls, location: Location, given: Namespace) -> bool:
        if is_url(location.path) and not _LIST_NAME.search(location.name):
            return False
        return is_audio(_first_path(location) or _first_line(location))


class VideoList(_List, Videos):
    """A list of videos, for fn.readers.video."""

    format, noun = "video-list", "a list of videos"

    @classmethod
    def recognises(cls, location: Location, given: Namespace) -> bool:
        return location.on_disk and is_video(_first_path(location) or _first_line(location))

    @classmethod
    def takes(cls, path: str, in_subfolder: bool) -> bool:
        return False


def why_no_list(location: Location) -> str:
    """For a local file that has a list's name: why its first row is not a list's. Else empty."""
    if os.path.isfile(location.path) and _LIST_NAME.search(location.name):
        try:
            next(read_rows(location.path, os.path.dirname(location.path), max_numbers=2), None)
        except DataError as error:
            return str(error)
    return ""


def _is_plain_list(location: Location, root: str | None) -> bool:
    """Whether a CSV or TSV file has only paths and labels. Any other is better read as a table."""
    paths, first_line = _first_paths(location, MAX_FILES, max_numbers=0), _first_line(location)
    if not paths:  # It is a damaged list if it starts with an image's path, and not with a header.
        return is_picture(re.split(r'["\s]*[,;\t]', first_line)[0])
    if paths[0] in first_line:  # It has no header.
        return True
    return is_picture(paths[0]) and bool(root or not _example_if_all_are_missing(location))


def _is_text(location: Location) -> bool:
    start = b"" if location.is_folder else location.read(location.path, START_BYTES)
    return bool(start) and b"\0\0" not in start


def _first_line(location: Location) -> str:
    if _is_text(location):
        with suppress(DataError), location.store.on_disk(location.path) as copy:
            return next(filter(None, read_lines(copy)), "")
    return ""


def _first_path(location: Location) -> str:
    return next(iter(_first_paths(location, 1)), "")


def _first_paths(location: Location, count: int, max_numbers: int = 2) -> list[str]:
    """The paths in its first rows. Empty if those are not a list's, and the reader will say why."""
    if _is_text(location):
        with suppress(DataError), location.store.on_disk(location.path) as copy:
            rows = read_rows(copy, os.path.dirname(copy), max_numbers=max_numbers)
            return [row.path for row in islice(rows, count)]
    return []


def _example_if_all_are_missing(location: Location) -> str:
    """The first listed path, if none of the first files is found from the list's own folder."""
    if is_url(location.path):
        return ""
    folder, names = os.path.dirname(location.path), _first_paths(location, MAX_FILES)
    is_there = os.path.lexists if location.on_disk else location.has_file
    found = any(is_url(name) or is_there(os.path.join(folder, name)) for name in names)
    return "" if found or not names else names[0]
