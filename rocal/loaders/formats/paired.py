"""fn.readers.paired."""

import fnmatch
import glob
import os
import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from rocal._dtypes import Array
from rocal.backends.base import Backend
from rocal.backends.tasks import Files
from rocal.backends.waiting import Work
from rocal.errors import ArgumentError, DataError
from rocal.graph.actions import FileField
from rocal.graph.arguments import edge_of
from rocal.graph.declare import op
from rocal.graph.info import TensorInfo
from rocal.graph.node import Edge, declaring, verifying
from rocal.graph.rows import Rows
from rocal.graph.walk import table_of
from rocal.loaders.formats.files.classes import some
from rocal.loaders.formats.files.listing import is_picture, walk_files
from rocal.loaders.stores.file_set import FileSet, Locations
from rocal.loaders.stores.names import Names
from rocal.loaders.stores.registry import Path, open_store, path_argument
from rocal.runtime.watch import watch, watched

__all__ = ["paired"]

Pattern = str | Callable[[str], str] | None

_NONE, _SEVERAL = -1, -2  # In place of a partner's number.


@op("readers.paired", hints=("file_root", "pattern", "storage_options"))
@watched
def paired(
    files: Edge,
    file_root: Path,
    pattern: str | Callable[[str], str] | None = None,
    *,
    missing: str = "error",
    storage_options: Mapping[str, Any] | None = None,
) -> FileField:
    """Reads the file that goes with each of `files` by name, such as its mask.

    The partner of cats/001.jpg is the picture under `file_root` that is named 001, whatever its
    extension. `pattern` gives another name, such as "{stem}_mask.png". It may have {stem}, {name}
    with its extension, {folder} and wildcards, or be a function from the one path to the other. Of
    several files with that name, the one in the same subfolder is taken.

    A sample without a partner is bad, or with `missing="skip"` is left out of the epoch.
    `file_root` may be in a zip file or be a URL, as in `fn.readers.file`.
    """
    if edge_of("encoded files", files).info.sequence_length or table_of(files).mutable:
        raise ArgumentError(f"it pairs single files by name, unlike those of {files.node}")
    if missing not in ("error", "skip"):
        raise ArgumentError(f'missing must be "error" or "skip", not {missing!r}')
    if not (pattern is None or callable(pattern)):
        _check_pattern(pattern)
    root = path_argument("file_root", file_root, urls=True)
    return _PairedFiles(files, root, pattern, missing == "skip", storage_options)


def _check_pattern(pattern: Any) -> None:
    try:
        differs = len({pattern.format(stem=x, name=x, folder="") for x in "ab"}) > 1
    except (AttributeError, IndexError, KeyError, ValueError):
        differs = False
    if not differs:
        raise ArgumentError(
            'pattern must have {stem} or {name}, and may have {folder}, as in "{stem}_mask.png". '
            f"It is {pattern!r}"
        )


class _Pairs(NamedTuple):
    """Each sample's partner."""

    numbers: Array  # Among `names`, or else _NONE or _SEVERAL.
    names: Names
    files: FileSet


class _PairedFiles(FileField):
    """Its folder is listed at once, but paired only when the readers have their final order."""

    info = TensorInfo.files()

    def __init__(
        self, files: Edge, root: str, pattern: Pattern, skips: bool, storage_options: object
    ) -> None:
        self._node, self._files, self._table = verifying(), files.node, table_of(files)
        self._pattern, self._skips, self._url = pattern, skips, root
        self._store = open_store(root, storage_options)
        self._root = self._store.enter_folder(root, deep=True)
        wanted = is_picture if pattern is None else lambda name: True
        self._listed = list(walk_files(self._store, self._root, wanted))
        self._by_name = defaultdict[str, list[int]](list)
        for number, path in enumerate(self._listed):
            name = posixpath.basename(path)
            self._by_name[name if pattern else os.path.splitext(name)[0]].append(number)

    def wanted(self) -> Array | None:
        numbers = self._pairs.numbers
        return numbers != _NONE if self._skips else None

    def name(self, index: int) -> str:
        if (number := self._pairs.numbers[index]) >= 0:
            return self._pairs.names[number]
        return self._wish(self._own_name(index))

    def path(self, index: int) -> str:
        return os.path.join(self._root, self.name(index))

    def read(self, backend: Backend, rows: Rows) -> Work[Files]:
        numbers, _, files = self._pairs
        own = numbers[rows.samples]
        rows.refuse_where(
            own == _SEVERAL,
            lambda row: f"several files fit: {self._several(int(rows.samples[row]))}",
            "Give a pattern that fits one of them",
        )
        rows.refuse_where(
            own == _NONE,
            lambda row: f"{self._own_name(int(rows.samples[row]))} has no such partner",
            'Add the file, or give the reader missing="skip"',
        )
        return files.read(backend, rows, lambda samples: Locations(numbers[samples].clip(0)))

    @cached_property
    def _pairs(self) -> _Pairs:
        with declaring(self._node):
            return watch(self._node, self._pair)

    def _pair(self) -> _Pairs:
        names = [self._own_name(index) for index in range(len(self._table))]
        # Where two images have one name, their folders must tell their partners apart.
        owners: dict[str, str] = {}
        shared = {key for n in names if owners.setdefault(key := _stem(n), n) != n}
        found = (self._candidates(name, _stem(name) in shared) for name in names)
        numbers = np.array(
            [own[0] if len(own) == 1 else _SEVERAL if own else _NONE for own in found]
        )
        if (numbers == _NONE).all():
            raise DataError(
                f"no sample has a partner in {self._root}. That of {names[0]} would be "
                f"{self._wish(names[0])}, and it has {some(self._listed) or 'no files'}. Give a "
                'pattern, such as "{stem}_mask.png"'
            )
        listed = Names.of(self._listed)
        return _Pairs(
            numbers,
            listed,
            self._store.open_named(self._store.folder_to_open(self._url, self._root), listed),
        )

    def _own_name(self, index: int) -> str:
        return self._files.file_name(index) or self._table.name(index)

    def _wish(self, name: str) -> str:
        if callable(self._pattern):
            return os.fspath(self._pattern(name))
        folder, base = posixpath.split(name)
        wish = (self._pattern or "{stem}.*").format(stem=_stem(name), name=base, folder=folder)
        return wish.lstrip("/")

    def _candidates(self, name: str, needs_folder: bool) -> list[int]:
        wish, listed = self._wish(name), self._listed
        folder, base = posixpath.split(wish)
        found = list(self._named(_stem(name), base))
        if folder:
            found = [n for n in found if _is_within(posixpath.dirname(listed[n]), folder)]
        elif needs_folder or len(found) > 1:
            own = posixpath.dirname(name)
            beside = [n for n in found if _are_alike(posixpath.dirname(listed[n]), own)]
            found = beside if beside or needs_folder else found
        itself = os.path.abspath(os.path.join(self._table.root, name))
        return [n for n in found if os.path.abspath(os.path.join(self._root, listed[n])) != itself]

    def _named(self, stem: str, base: str) -> Iterator[int]:
        if self._pattern is None:
            yield from self._by_name.get(stem, ())
        elif base in self._by_name or glob.escape(base) == base:
            yield from self._by_name.get(base, ())
        else:  # Only the names that start as it does can fit.
            start = base[: min(base.find(mark) % (len(base) + 1) for mark in "*?[")]
            for name in self._sorted[self._sorted.searchsorted(start) :]:
                if not name.startswith(start):
                    return
                if fnmatch.fnmatchcase(name, base):
                    yield from self._by_name[name]

    @cached_property
    def _sorted(self) -> Array:
        return np.array(sorted(self._by_name), object)

    def _several(self, index: int) -> str:
        return some([self._listed[n] for n in self._candidates(self._own_name(index), False)])


def _stem(name: str) -> str:
    """A record's key has no extension, but may have a dot."""
    base = posixpath.basename(name)
    return os.path.splitext(base)[0] if is_picture(base) else base


def _is_within(folder: str, end: str) -> bool:
    return f"/{folder}".endswith(f"/{end}")


def _are_alike(one: str, other: str) -> bool:
    """Whether one is the other, or ends as the other does."""
    return one == other or bool(
        one and other and (_is_within(one, other) or _is_within(other, one))
    )
