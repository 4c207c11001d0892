"""Finds, among a folder's files, the ones that go with each sample by name."""

import fnmatch
import glob
import os
import posixpath
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import combinations, product

from rocal.errors import ArgumentError
from rocal.loaders.formats.files.listing import is_picture, is_video

Pattern = str | Callable[[str], str] | None


def expected_path(name: str, pattern: Pattern, escape: Callable[[str], str] = str) -> str:
    """The path that a sample's partner should have, or the end of that path."""
    if callable(pattern):
        path: object = pattern(name)
        if not isinstance(path, str | os.PathLike) or os.path.isabs(path):
            raise ArgumentError(
                f"pattern must give a path from file_root, and for {name} it gave {path!r}"
            )
        return posixpath.normpath(os.fspath(path))
    folder, base = posixpath.split(name)
    parts = {"stem": escape(_stem(name)), "name": escape(base), "folder": escape(folder)}
    return posixpath.normpath((pattern or "{stem}.*").format(**parts)).lstrip("/")


def find_partners(names: Sequence[str], paths: Sequence[str], pattern: Pattern) -> list[list[int]]:
    """For each sample's name, the places among `paths` of the files that fit it."""
    if isinstance(pattern, str) and glob.escape(pattern) != pattern:
        return _by_wildcards(names, pattern, paths)
    expected_paths = [expected_path(name, pattern) if pattern else _stem(name) for name in names]
    keys = paths if pattern else [posixpath.splitext(path)[0] for path in paths]
    return _by_ends(names, expected_paths, keys)


def _by_ends(
    names: Sequence[str], expected_paths: list[str], paths: Sequence[str]
) -> list[list[int]]:
    """For each sample, finds the paths that end in its expected path."""
    whole, ending = defaultdict[str, list[int]](list), defaultdict[str, list[int]](list)
    for number, path in enumerate(paths):
        whole[path].append(number)
        for end in _ends(path):
            ending[end].append(number)

    def beside(name: str, expected: str) -> list[int]:
        """The files whose folder ends as the sample's does, or is the end of it."""
        if not (folder := posixpath.dirname(name)):
            return whole.get(expected, [])
        own, *shorter = (f"{end}/{expected}" for end in _ends(folder))
        fits = (whole.get(own), ending.get(own), *map(whole.get, shorter))
        return next(filter(None, fits), [])

    found = []
    for name, expected, has_namesake in zip(
        names, expected_paths, _have_namesakes(names), strict=True
    ):
        own = ending.get(expected, [])
        if "/" in expected:
            own = whole.get(expected, own)
        elif has_namesake or len(own) > 1:
            own = beside(name, expected) or ([] if has_namesake else own)
        found.append(own)
    return found


def _by_wildcards(names: Sequence[str], pattern: str, paths: Sequence[str]) -> list[list[int]]:
    """A file goes with the longest name that it fits, so "{stem}*" gives 10.png to 10, not 1."""
    expected_paths = [expected_path(name, pattern, glob.escape) for name in names]
    # A sample is filed under its stem, and under its folder too if another has that stem.
    samples = defaultdict[tuple[str, str | None], list[int]](list)
    for sample, (name, has_namesake) in enumerate(zip(names, _have_namesakes(names), strict=True)):
        folder = posixpath.dirname(name)
        samples[_stem(name), folder if has_namesake else None].append(sample)
    lengths = sorted({len(stem) for stem, _ in samples}, reverse=True)

    def owners(path: str) -> list[int]:
        parts = path.split("/")
        folders = {"/".join(parts[a:b]) for a, b in combinations(range(len(parts)), 2)} or {""}
        for length in lengths:
            stems = {path[start : start + length] for start in range(len(path) - length + 1)}
            near = (n for key in product(stems, [None, *folders]) for n in samples.get(key, ()))
            if fitting := [sample for sample in near if _ends_as(parts, expected_paths[sample])]:
                return fitting
        return []

    found: list[list[int]] = [[] for _ in names]
    for number, path in enumerate(paths):
        for sample in owners(path):
            found[sample].append(number)
    return [
        [number for number in own if _in_like_folders(name, paths[number])] or own
        for name, own in zip(names, found, strict=True)
    ]


def _ends_as(parts: list[str], expected: str) -> bool:
    """Whether the path with these parts ends in a match of the pattern `expected`."""
    return fnmatch.fnmatchcase("/".join(parts[-1 - expected.count("/") :]), expected)


def _have_namesakes(names: Sequence[str]) -> list[bool]:
    """For each sample: whether another folder has a sample of the same name.

    If so, only the folders can tell their partners apart.
    """
    stems, folders = list(map(_stem, names)), dict[str, str]()
    shared = {
        stem
        for stem, folder in zip(stems, map(posixpath.dirname, names), strict=True)
        if folders.setdefault(stem, folder) != folder
    }
    return [stem in shared for stem in stems]


def _stem(name: str) -> str:
    """A name without its folder and extension.

    A record's key has no extension, but may have a dot.
    """
    base = posixpath.basename(name)
    return posixpath.splitext(base)[0] if is_picture(base) or is_video(base) else base


def _ends(path: str) -> list[str]:
    """For a/b/c: a/b/c, b/c and c."""
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _in_like_folders(one: str, other: str) -> bool:
    """Whether one's folder is the other's, or ends with it."""
    one, other = posixpath.dirname(one), posixpath.dirname(other)
    return one in _ends(other) or other in _ends(one)
