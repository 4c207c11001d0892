"""fn.readers.paired, which reads a second file for each sample, such as its mask."""

import os
from collections.abc import Callable, Mapping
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
from rocal.graph.open_file import OpenFile
from rocal.graph.rows import Rows
from rocal.graph.walk import table_of
from rocal.loaders.formats.files.listing import is_picture, walk_files
from rocal.loaders.formats.files.partners import Pattern, expected_path, find_partners
from rocal.loaders.formats.messages import a_few
from rocal.loaders.stores.file_set import FileSet, Locate, Locations
from rocal.loaders.stores.names import Names
from rocal.loaders.stores.registry import Path, open_store, path_argument
from rocal.runtime.watch import watch, watched

__all__ = ["paired"]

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

    By default, the partner of cats/001.jpg is the picture under `file_root` that is named 001,
    whatever its extension. `pattern` gives another name, such as "{stem}_mask.png". In it, {stem}
    stands for 001, {name} for 001.jpg and {folder} for cats, and it may have wildcards. It may also
    be a function from a sample's path to its partner's. If several files fit, the one in the same
    subfolder is taken.

    A sample without a partner is a bad sample, or with `missing="skip"` is left out of the epoch.
    `file_root` may be in a zip file, or be a URL with `storage_options`, as in `fn.readers.file`.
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
    except (AttributeError, LookupError, TypeError, ValueError):
        differs = False
    if not differs:
        raise ArgumentError(
            'pattern must have {stem} or {name}, and may have {folder}, as in "{stem}_mask.png". '
            f"It is {pattern!r}"
        )


class _Pairs(NamedTuple):
    """Each sample's partner."""

    numbers: Array  # Its partner's position in `names`, or else _NONE or _SEVERAL.
    names: Names
    files: FileSet
    ambiguous: dict[int, list[int]]  # For each sample with _SEVERAL: the files that fit it.


class _PairedFiles(FileField):
    """The partners' files.

    The folder is listed at once. The pairs are made later, when the readers have their final order.
    """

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

    def wanted(self) -> Array | None:
        numbers = self._pairs.numbers
        return numbers != _NONE if self._skips else None

    def name(self, index: int) -> str:
        if (number := self._pairs.numbers[index]) >= 0:
            return self._pairs.names[number]
        return expected_path(self._own_name(index), self._pattern)

    def path(self, index: int) -> str:
        return os.path.join(self._root, self.name(index))

    def read(self, backend: Backend, rows: Rows) -> Work[Files]:
        return self._pairs.files.read(backend, rows, self._checked(rows))

    def open(self, backend: Backend, rows: Rows) -> Work[list[OpenFile]]:
        return self._pairs.files.open(backend, rows, self._checked(rows))

    def _checked(self, rows: Rows) -> Locate:
        numbers, names, _, ambiguous = self._pairs
        own = numbers[rows.samples]
        rows.refuse_where(
            own == _SEVERAL,
            lambda row: (
                "several files fit: " + a_few([names[n] for n in ambiguous[rows.samples[row]]])
            ),
            "Give a pattern that fits one of them",
        )
        rows.refuse_where(
            own == _NONE,
            lambda row: f"{self._own_name(int(rows.samples[row]))} has no such partner",
            'Add the file, or give the reader missing="skip"',
        )
        return lambda samples: Locations(numbers[samples].clip(0))

    @cached_property
    def _pairs(self) -> _Pairs:
        with declaring(self._node):
            return watch(self._node, self._pair)

    def _pair(self) -> _Pairs:
        names = [self._own_name(index) for index in range(len(self._table))]
        fitting = find_partners(names, self._listed, self._pattern)
        paths = [os.path.abspath(os.path.join(self._root, path)) for path in self._listed]
        numbers, ambiguous = np.full(len(names), _NONE), {}
        for index, (name, own) in enumerate(zip(names, fitting, strict=True)):
            itself = os.path.abspath(os.path.join(self._table.root, name))
            if len(others := [number for number in own if paths[number] != itself]) > 1:
                numbers[index], ambiguous[index] = _SEVERAL, others
            elif others:
                numbers[index] = others[0]
        if (numbers == _NONE).all():
            raise DataError(
                f"no sample has a partner in {self._root}. That of {names[0]} would be "
                f"{expected_path(names[0], self._pattern)}, and it has "
                f"{a_few(self._listed) or 'no files'}. "
                'Give a pattern, such as "{stem}_mask.png"'
            )
        listed = Names.of(self._listed)
        files = self._store.open_named(self._store.folder_to_open(self._url, self._root), listed)
        return _Pairs(numbers, listed, files, ambiguous)

    def _own_name(self, index: int) -> str:
        return self._files.file_name(index) or self._table.name(index)
