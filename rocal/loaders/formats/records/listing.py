"""Finds the files that a record reader's `path` names."""

import fnmatch
import glob
import os
import re
from collections.abc import Iterator
from itertools import islice

from rocal.errors import ArgumentError, DataError
from rocal.loaders.formats.edges import path_argument
from rocal.loaders.formats.files.listing import Entries, Wanted, entries_of
from rocal.loaders.formats.records.layout import (
    OnProblem,
    problems_in_folder,
    problems_in_matches,
    refuse,
)
from rocal.loaders.stores.urls import shown
from rocal.runtime.watch import progress, reading

MAX_FILES = 1_000_000  # That one pattern's braces may stand for.

_BRACES = re.compile(r"\{(?:(\d{1,18})\.\.(\d{1,18})|([^{}]*,[^{}]*))\}", re.ASCII)


def given_paths(path: object) -> list[str]:
    listed = path if isinstance(path, list | tuple) else [path]
    given = [path_argument("path", each, urls=True) for each in listed]
    if not given or not all(given):
        raise ArgumentError("path must name a file, a folder or a pattern, or be a list of them")
    return given


def list_files(
    given: list[str], wanted: Wanted, on_problem: OnProblem = refuse
) -> tuple[str, list[str]]:
    """The data set's root, and its files. `wanted` chooses among those in a folder, by name."""
    files = [file for each in given for file in _files(each, wanted, on_problem)]
    return given[0] if len(given) == 1 else common_folder(files), files


def common_folder(files: list[str]) -> str:
    return os.path.commonpath([os.path.dirname(os.path.abspath(file)) for file in files])


def _files(path: str, wanted: Wanted, on_problem: OnProblem) -> list[str]:
    with reading(path):
        is_folder, exists = os.path.isdir(path), os.path.lexists(path)
    if exists:
        return shards_in(path, entries_of, wanted, on_problem) if is_folder else [path]
    if path.startswith("pipe:") or "://" in path:
        raise ArgumentError("path must be on a file system or be one URL, not a pipe or a chain")
    if _BRACES.search(path):
        return [file for each in expand_braces(path) for file in _files(each, wanted, on_problem)]
    if glob.escape(path) == path:
        raise DataError(f"there is no file or folder {path}")
    if files := sorted(_matches(path)):
        check_matches(path, files, on_problem)
        return files
    raise DataError(f"no file matches {path}")


def _matches(pattern: str) -> Iterator[str]:
    with reading(pattern):
        for path in glob.iglob(pattern, recursive=True):
            progress()
            if not os.path.isdir(path):
                yield path


def check_matches(pattern: str, files: list[str], on_problem: OnProblem) -> None:
    """A missing shard would lie beside one that matched, so only its base name is in question."""
    names = os.path.basename(pattern)
    for problem in problems_in_matches(
        pattern, files, lambda path: fnmatch.fnmatchcase(os.path.basename(path), names)
    ):
        on_problem(problem)


def shards_in(folder: str, entries: Entries, wanted: Wanted, on_problem: OnProblem) -> list[str]:
    folders, names = entries(folder, lambda name: True)
    if not (files := [os.path.join(folder, name) for name in names if wanted(name.lower())]):
        held = (
            f"It holds {', '.join(sorted(folders + names)[:5])}"
            if folders or names
            else "It is empty"
        )
        raise DataError(f"there are no files of records in {folder}. {held}")
    for problem in problems_in_folder(folder, files, entries, wanted):
        on_problem(problem)
    return files


def expand_braces(pattern: str) -> Iterator[str]:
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
    width, step = max(len(first), len(last)) * padded, 1 if int(first) <= int(last) else -1
    return (str(number).zfill(width) for number in range(int(first), int(last) + step, step))
