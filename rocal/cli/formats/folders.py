"""Folders of images or videos, which may have a subfolder for each class."""

import os
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self

from rocal import fn
from rocal.cli.data import Data, Edges, folder_classes
from rocal.cli.place import Place, visiting
from rocal.errors import ArgumentError
from rocal.loaders.formats.files.listing import (
    EXTENSIONS,
    UNREADABLE_EXTENSIONS,
    is_picture,
    is_video,
)
from rocal.loaders.stores.store import is_hidden
from rocal.loaders.stores.urls import is_url

OUTSIDE = "it is outside every class folder"


class Images(Data):
    """For fn.readers.file."""

    format, noun, takes_any_image = "images", "images", True

    @classmethod
    def takes(cls, path: str, in_subfolder: bool) -> bool:
        return is_picture(path)

    @classmethod
    def at(cls, place: Place, given: Namespace) -> Self:
        if not (is_url(place.path) or place.is_folder):
            raise ArgumentError(f"the format {cls.format} is for a folder, unlike {place.path}")
        return super().at(place, given)

    def declare(self, **options: Any) -> Edges:
        files, labels = fn.readers.file(self.path, storage_options=self.storage_options, **options)
        names = folder_classes(files)
        return Edges(files, labels if names else None, names)

    def passed_over(self, taken: Iterable[str]) -> Iterator[tuple[str, str]]:
        return left_in(self.path, taken, _why_no_image)


def _why_no_image(name: str) -> str:
    if name.endswith(UNREADABLE_EXTENSIONS):
        return "it has a readable copy, or is outside every class folder"
    if name.endswith(EXTENSIONS):
        return OUTSIDE
    if is_video(name):
        return "it is a video, which --format videos checks"
    if name.endswith((".csv", ".tsv", ".jsonl", ".parquet")):
        return "it is a table, which is checked if you name it as DATA"
    return "its name is not that of an image"


class Videos(Data):
    """For fn.readers.video. DATA may also be one video."""

    format, noun, is_video = "videos", "videos", True
    at_urls = in_zips = False

    @classmethod
    def takes(cls, path: str, in_subfolder: bool) -> bool:
        return is_video(path)

    def declare(self, **options: Any) -> Edges:
        root, listed = (self.root, self.path) if self.has_index else (self.path, "")
        clips = fn.readers.video(file_root=root, file_list=listed, **options)
        return Edges(clips, clips.labels, folder_classes(clips), encoded=False)

    def passed_over(self, taken: Iterable[str]) -> Iterator[tuple[str, str]]:
        return left_in(self.path, taken, _why_no_video)


def _why_no_video(name: str) -> str:
    if name.endswith(EXTENSIONS):
        return "it is an image, which --format images checks"
    return OUTSIDE if is_video(name) else "its name is not that of a video"


def left_in(
    path: str, taken: Iterable[str], why: Callable[[str], str], why_no_subfolder: str = ""
) -> Iterator[tuple[str, str]]:
    """What a local folder holds beside the files `taken`. `why` gets a name in lower case."""
    if is_url(path):
        return
    taken = set(taken)
    with visiting(path) as place:
        waiting = [place.top] if place.is_folder else []
        while waiting:
            folders, names = place.store.list_folder(folder := waiting.pop())
            closed = {name for name in folders if is_hidden(name) or why_no_subfolder}
            waiting += [os.path.join(folder, name) for name in folders if name not in closed]
            for name in (*closed, *names):
                if (each := os.path.join(folder, name)) in taken:
                    continue
                if is_hidden(name):
                    yield each, "it is hidden"
                else:
                    yield each, why_no_subfolder if name in closed else why(name.lower())
