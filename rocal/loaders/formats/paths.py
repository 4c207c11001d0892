"""Small functions on paths, which may be local paths or URLs."""

import os
from collections.abc import Collection

from rocal.loaders.stores.urls import is_url, parent, shown


def folder_of(path: str) -> str:
    """The folder that holds a file. A URL keeps its query, which may be needed to read it."""
    return parent(path) if is_url(path) else os.path.dirname(path)


def stem_of(path: str) -> str:
    """A file's name without its folder and its extension."""
    return os.path.splitext(os.path.basename(path))[0]


def shown_if_url(path: str) -> str:
    """Removes a URL's secrets. A local path is never changed, so it can still be opened."""
    return shown(path) if is_url(path) else path


def common_prefix(texts: Collection[str]) -> str:
    """What all the texts start with, letter by letter: "a/t" for "a/train" and "a/test".

    This is `os.path.commonprefix`, which Python 3.15 deprecates.
    """
    first, last = min(texts, default=""), max(texts, default="")
    differences = (at for at, letter in enumerate(first) if letter != last[at])
    return first[: next(differences, len(first))]


def common_folder(files: list[str]) -> str:
    """The deepest folder that holds all of these files."""
    if is_url(files[0]):
        return os.path.commonpath(list(map(os.path.dirname, files))).replace(":/", "://", 1)
    return os.path.commonpath([os.path.dirname(os.path.abspath(file)) for file in files])
