"""Text files that have a path and a label on each line."""

import os
import re
from argparse import Namespace
from contextlib import suppress
from itertools import islice
from typing import Any, Self

from rocal import fn
from rocal.cli.data import Data, Edges, folder_classes
from rocal.cli.formats.folders import Videos
from rocal.cli.place import GLANCE, Place
from rocal.errors import ArgumentError, DataError
from rocal.loaders.formats.files.list_rows import read_rows
from rocal.loaders.formats.files.listing import is_picture, is_video
from rocal.loaders.formats.files.text_file import read_lines
from rocal.loaders.formats.records.index import START_BYTES
from rocal.loaders.stores.urls import is_url

_LIST_NAME = re.compile(r"\.(txt|lst|list|csv|tsv)$")
_TABLE_ENDINGS = (".csv", ".tsv")


class _List(Data):
    """What lists of images and of videos have in common."""

    options, has_index = ("root",), True

    @classmethod
    def at(cls, place: Place, given: Namespace) -> Self:
        if not given.root and (missing := _first_if_none_is_beside(place)):
            raise ArgumentError(  # Or else every one would be called damaged.
                f"cannot find the files of {place.path}, such as {missing}: give their folder as "
                "--root"
            )
        return super().at(place, given)


class ImageList(_List):
    """For fn.readers.file."""

    format, noun = "image-list", "a list of images"

    @classmethod
    def recognises(cls, place: Place, given: Namespace) -> bool:
        is_named = bool(_LIST_NAME.search(place.name))
        if not place.name.endswith(_TABLE_ENDINGS):
            if is_url(place.path):
                return is_named
            # A list without labels is a damaged one.
            first = next(iter(_first_listed(place, 1)), "")
            return is_picture(first or _first_line(place)) or bool(first and is_named)
        # A table has more ways to be read, so only a plain list is taken for one.
        if not (first := next(iter(_first_listed(place, GLANCE, most_numbers=0)), "")):
            return any(map(is_picture, re.split(r'["\s]*[,;\t]', _first_line(place))[:1]))
        has_header = first not in _first_line(place)
        return not has_header or bool(
            is_picture(first) and (given.root or not _first_if_none_is_beside(place))
        )

    def declare(self, **options: Any) -> Edges:
        files, labels = fn.readers.file(
            self.root, file_list=self.path, storage_options=self.storage_options, **options
        )
        return Edges(files, labels, folder_classes(files))


class VideoList(_List, Videos):
    """For fn.readers.video."""

    format, noun = "video-list", "a list of videos"

    @classmethod
    def recognises(cls, place: Place, given: Namespace) -> bool:
        if not place.on_disk:
            return False
        return is_video(next(iter(_first_listed(place, 1)), "") or _first_line(place))

    @classmethod
    def takes(cls, path: str, in_subfolder: bool) -> bool:
        return False


def why_no_list(place: Place) -> str:
    """For a local file that is named as a list is."""
    if os.path.isfile(place.path) and _LIST_NAME.search(place.name):
        try:
            next(read_rows(place.path, os.path.dirname(place.path), most_numbers=2), None)
        except DataError as error:
            return str(error)
    return ""


def _is_text(place: Place) -> bool:
    start = b"" if place.is_folder else place.read(place.path, START_BYTES)
    return bool(start) and b"\0\0" not in start


def _first_line(place: Place) -> str:
    if _is_text(place):
        with suppress(DataError), place.store.on_disk(place.path) as copy:
            return next(filter(None, read_lines(copy)), "")
    return ""


def _first_listed(place: Place, count: int, most_numbers: int = 2) -> list[str]:
    """The paths in its first rows. Empty if those are not a list's, and the reader will say why."""
    if _is_text(place):
        with suppress(DataError), place.store.on_disk(place.path) as copy:
            rows = read_rows(copy, os.path.dirname(copy), most_numbers=most_numbers)
            return [row.path for row in islice(rows, count)]
    return []


def _first_if_none_is_beside(place: Place) -> str:
    if is_url(place.path):
        return ""
    folder, names = os.path.dirname(place.path), _first_listed(place, GLANCE)
    is_there = os.path.lexists if place.on_disk else place.has_file
    found = any(is_url(name) or is_there(os.path.join(folder, name)) for name in names)
    return "" if found or not names else names[0]
