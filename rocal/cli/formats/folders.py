"""Folders of images, videos or audio files, which may have a subfolder for each class."""

import os
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self

from rocal import fn
from rocal.cli.data import Data, Edges, folder_classes
from rocal.cli.location import Location, open_location
from rocal.errors import ArgumentError
from rocal.loaders.formats.files.listing import (
    EXTENSIONS,
    UNREADABLE_EXTENSIONS,
    is_audio,
    is_picture,
    is_video,
)
from rocal.loaders.stores.store import is_hidden
from rocal.loaders.stores.urls import is_url
from rocal.types import Media

OUTSIDE_CLASSES = "it is outside every class folder"


class FileFolder(Data):
    """A folder that fn.readers.file lists. Its `media` says which files are samples."""

    @classmethod
    def at(cls, location: Location, given: Namespace) -> Self:
        if not (is_url(location.path) or location.is_folder):
            raise ArgumentError(f"the format {cls.format} is for a folder, unlike {location.path}")
        return super().at(location, given)

    def declare(self, **options: Any) -> Edges:
        files, labels = fn.readers.file(
            self.path, media=self.media, storage_options=self.storage_options, **options
        )
        names = folder_classes(files)
        return Edges(files, labels if names else None, names)


class Images(FileFolder):
    """A folder of images."""

    format, noun, takes_any_image = "images", "images", True

    @classmethod
    def takes(cls, path: str, in_subfolder: bool) -> bool:
        return is_picture(path)

    def passed_over(self, taken: Iterable[str]) -> Iterator[tuple[str, str]]:
        def why(name: str) -> str:
            if name.endswith(UNREADABLE_EXTENSIONS):
                return "it has a readable copy, or is outside every class folder"
            return OUTSIDE_CLASSES if is_picture(name) else _why_not("an image", name)

        return files_left_out(self.path, taken, why)


class Audio(FileFolder):
    """A folder of audio files."""

    format, noun, media = "audio", "audio files", Media.AUDIO

    @classmethod
    def takes(cls, path: str, in_subfolder: bool) -> bool:
        return is_audio(path)

    def passed_over(self, taken: Iterable[str]) -> Iterator[tuple[str, str]]:
        def why(name: str) -> str:
            return OUTSIDE_CLASSES if is_audio(name) else _why_not("an audio file", name)

        return files_left_out(self.path, taken, why)


class Videos(Data):
    """A folder of videos, or one video, for fn.readers.video."""

    format, noun, media = "videos", "videos", Media.VIDEO
    at_urls = in_zips = False

    @classmethod
    def takes(cls, path: str, in_subfolder: bool) -> bool:
        return is_video(path)

    def declare(self, **options: Any) -> Edges:
        root, list_path = (self.root, self.path) if self.lists_samples else (self.path, "")
        clips = fn.readers.video(file_root=root, file_list=list_path, **options)
        return Edges(clips, clips.labels, folder_classes(clips), encoded=False)

    def passed_over(self, taken: Iterable[str]) -> Iterator[tuple[str, str]]:
        def why(name: str) -> str:
            is_only_video = is_video(name) and not is_picture(name)  # A GIF may be either.
            return OUTSIDE_CLASSES if is_only_video else _why_not("a video", name)

        return files_left_out(self.path, taken, why)


def _why_not(wanted: str, name: str) -> str:
    """Says why a file is not of the `wanted` kind, and how to check it if it is of another."""
    if name.endswith(EXTENSIONS):
        return "it is an image, which --format images checks"
    if is_video(name):
        return "it is a video, which --format videos checks"
    if is_audio(name):
        return "it is an audio file, which --format audio checks"
    if wanted == "an image" and name.endswith((".csv", ".tsv", ".jsonl", ".parquet")):
        return "it is a table, which is checked if you name it as DATA"
    return f"its name is not that of {wanted}"


def files_left_out(
    path: str, taken: Iterable[str], why: Callable[[str], str], why_no_subfolder: str = ""
) -> Iterator[tuple[str, str]]:
    """What a local folder holds beside the files `taken`, each with the reason that it is left out.

    `why` gives that reason for a file's lower-case name. With `why_no_subfolder`, subfolders are
    not entered, and each is listed with that reason.
    """
    if is_url(path):
        return
    taken = set(taken)
    with open_location(path) as location:
        waiting = [location.top] if location.is_folder else []
        while waiting:
            folders, names = location.store.list_folder(folder := waiting.pop())
            unentered = {name for name in folders if is_hidden(name) or why_no_subfolder}
            waiting += [os.path.join(folder, name) for name in folders if name not in unentered]
            for name in (*unentered, *names):
                if (each := os.path.join(folder, name)) in taken:
                    continue
                if is_hidden(name):
                    yield each, "it is hidden"
                else:
                    yield each, why_no_subfolder if name in unentered else why(name.lower())
