"""Finds the files that a record reader's `path` names."""

import glob
import os
import re
from collections.abc import Iterator
from itertools import islice

from rocal.errors import ArgumentError, DataError
from rocal.loaders.formats.paths import common_folder
from rocal.loaders.formats.records.layout import (
    OnProblem,
    problems_in_folder,
    problems_in_matches,
    refuse,
)
from rocal.loaders.stores.file_set import MISSING, File
from rocal.loaders.stores.registry import open_store, path_argument
from rocal.loaders.stores.store import Entries, Store, Wanted
from rocal.loaders.stores.urls import is_url, shown
from rocal.runtime.reading import reading

MAX_FILES = 1_000_000  # That one pattern's braces may stand for.

_BRACES = re.compile(r"\{(?:(\d{1,18})\.\.(\d{1,18})|([^{}]*,[^{}]*))\}", re.ASCII)


def find_shards(
    path: object, storage_options: object, wanted: Wanted, on_problem: OnProblem = refuse
) -> tuple[Store, str, list[File]]:
    """A data set's store, root and files. `wanted` chooses among those in a folder, by name."""
    listed = path if isinstance(path, list | tuple) else [path]
    given = [path_argument("path", each, urls=True) for each in listed]
    if not given or not all(given):
        raise ArgumentError("path must name a file, a folder or a pattern, or be a list of them")
    if len(set(map(is_url, given))) > 1:
        raise ArgumentError("path must be all URLs or all local, not some of each")
    store = open_store(given[0], storage_options)
    paths = [each for pattern in given for each in _spelled_out(pattern)]
    files = [f for named in store.stat_all(paths) for f in _files(store, named, wanted, on_problem)]
    if len(given) > 1:
        return store, common_folder([shown(file.path) for file in files]), files
    return store, shown(given[0]), files


def _spelled_out(path: str) -> Iterator[str]:
    """Expands the braces in one of the user's paths."""
    if not is_url(path):
        with reading(path):
            if os.path.lexists(path):  # A name may have braces of its own.
                return iter([path])
        if path.startswith("pipe:") or "://" in path:
            raise ArgumentError(
                "path must be on a file system or be one URL, not a pipe or a chain"
            )
    return expand_braces(path)


def _files(store: Store, named: File, wanted: Wanted, on_problem: OnProblem) -> list[File]:
    """The files that one name stands for: itself, a folder's shards, or a pattern's matches."""
    path = named.path
    if named.size != MISSING:
        return [named]
    if store.is_folder(path):
        paths = _shards_in(folder := store.enter_folder(path), store.entries, wanted)
        for problem in problems_in_folder(folder, paths, store.entries, wanted):
            on_problem(problem)
        return store.stat_all(paths)
    pattern = shown(path)
    if glob.escape(path) == path:
        raise DataError(f"there is no file or folder {pattern}")
    if not (files := store.match(path)):
        raise DataError(f"no file matches {pattern}")
    paths = [shown(file.path) for file in files]
    for problem in problems_in_matches(pattern, paths, os.path.basename(pattern)):
        on_problem(problem)
    return files


def _shards_in(folder: str, entries: Entries, wanted: Wanted) -> list[str]:
    folders, names = entries(folder, lambda name: True)
    if files := [os.path.join(folder, name) for name in names if wanted(name.lower())]:
        return files
    held = ", ".join(sorted(folders + names)[:5])
    contents = f"It holds {held}" if held else "It is empty"
    raise DataError(f"there are no files of records in {folder}. {contents}")


def expand_braces(pattern: str) -> Iterator[str]:
    """Yields the paths that a pattern such as "shard-{000..127}.tar" stands for."""
    if any(islice(_expanded(pattern), MAX_FILES, None)):
        raise ArgumentError(f"{shown(pattern)} is past the limit of {MAX_FILES} files")
    return _expanded(pattern)


def _expanded(pattern: str) -> Iterator[str]:
    """As a shell expands {008..011} and {a,b}."""
    if not (braces := _BRACES.search(pattern)):
        yield pattern
        return
    for choice in braces[3].split(",") if braces[3] else _numbers(braces[1], braces[2]):
        for rest in _expanded(pattern[braces.end() :]):
            yield pattern[: braces.start()] + choice + rest


def _numbers(first: str, last: str) -> Iterator[str]:
    padded = any(len(end) > 1 and end[0] == "0" for end in (first, last))
    width = max(len(first), len(last)) if padded else 0
    step = 1 if int(first) <= int(last) else -1
    return (str(number).zfill(width) for number in range(int(first), int(last) + step, step))
