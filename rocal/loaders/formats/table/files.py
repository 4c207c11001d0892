"""A column of files: paths, URLs, or the files' own bytes."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from rocal._dtypes import Array
from rocal.backends.base import Backend
from rocal.backends.tasks import Files
from rocal.backends.waiting import Work
from rocal.errors import DataError
from rocal.graph.actions import FileField
from rocal.graph.info import TensorInfo
from rocal.graph.open_file import OpenFile
from rocal.graph.outline import Key
from rocal.graph.rows import Rows
from rocal.graph.table import digest_of
from rocal.loaders.formats.files.listing import is_picture
from rocal.loaders.formats.table.columns import BadRows
from rocal.loaders.formats.table.copies import byte_spans, copied_files
from rocal.loaders.formats.table.nested import part_of
from rocal.loaders.formats.table.paths import Paths
from rocal.loaders.formats.table.sources import FileSource, MemorySource, Source
from rocal.loaders.stores.composed import MemoryFiles, MixedFiles
from rocal.loaders.stores.disk import DISK
from rocal.loaders.stores.field import StoredFiles
from rocal.loaders.stores.file_set import MISSING, FileSet, Locations
from rocal.loaders.stores.names import Names
from rocal.loaders.stores.registry import open_plain_store, open_store
from rocal.loaders.stores.urls import is_url, origin_of, scheme_of, shown

_PROBED_FILES = 64  # So many of a column's files are looked for when the pipeline is built.


@dataclass(frozen=True)
class PathBase:
    """Where a column's paths start."""

    root: str
    storage_options: object
    stores: tuple[str, ...]  # The URLs that the user has named, which those options are for.


class FileColumn(FileField):
    """A column of files.

    Each row's file is embedded in the table, or else is named by a path or URL.
    """

    info = TensorInfo.files()

    def __init__(
        self,
        name: str,
        source: Source,
        bad_rows: BadRows,
        place: PathBase,
        embedded: FileSet | None,
        read_paths: Callable[[], Paths] | None,
    ) -> None:
        self._source, self._bad_rows, self._place = source, bad_rows, place
        self._embedded, self._read_paths = embedded, read_paths
        self._is_embedded = np.zeros(len(source), bool)  # For each row.
        sets = []  # Each set of files, and which rows are in it.
        if embedded is not None:
            self._is_embedded = embedded.sizes != MISSING
            if self._is_embedded.any():
                sets.append((embedded, self._is_embedded))
        if not self._is_embedded.all():
            named = ~self._is_embedded & (np.diff(self._names.starts) > 1)
            bad_rows.add(
                np.flatnonzero(~self._is_embedded & ~named), lambda row: f"it has no file in {name}"
            )
            if named.any():
                sets += self._named_sets(name, named)
        if not sets:
            raise DataError(f"no row of {source.paths[0]} has a file in {name}")
        self._stored = StoredFiles(self.info, _combined(sets, embedded), Locations)

    def read(self, backend: Backend, rows: Rows) -> Work[Files]:
        self._bad_rows.check(rows)
        return self._stored.read(backend, rows)

    def open(self, backend: Backend, rows: Rows) -> Work[list[OpenFile]]:
        self._bad_rows.check(rows)
        return self._stored.open(backend, rows)

    def name(self, index: int) -> str | None:
        return shown(self._names[index]) or None

    def path(self, index: int) -> str:
        """An embedded file is named by its row, since its own name might have to be read first."""
        if self._is_embedded[index] or not (name := self._names[index]):
            return self._source.place(index)
        return shown(name) if is_url(name) else os.path.join(shown(self._place.root), name)

    def digest(self) -> str:
        sizes = b"" if self._embedded is None else np.ascontiguousarray(self._embedded.sizes)
        if self._is_embedded.all():
            return digest_of(sizes)
        # A signed URL may be signed anew.
        names = Names.of(map(shown, self._names)) if self._paths.is_url.any() else self._names
        return digest_of(sizes, names.packed)

    @cached_property
    def _paths(self) -> Paths:
        if self._read_paths is None:
            return Paths(Names(np.zeros(len(self._source), np.uint8)), np.zeros(0, bool))
        return self._read_paths()

    @property
    def _names(self) -> Names:
        return self._paths.names

    def _named_sets(self, name: str, named: Array) -> list[tuple[FileSet, Array]]:
        """Opens the files of the `named` rows.

        Returns a set for each store, and which rows are in it.
        """
        sets, place, remote = [], self._place, self._paths.is_url
        if (local := named & ~remote).any():
            store = open_store(place.root or ".", place.storage_options)
            names = self._names if local.all() else self._names.select(np.flatnonzero(local))
            sets.append((store.open_named(place.root, names), local))
            _check_some_exist(name, sets[0][0], names, place.root, on_disk=store is DISK)
        urls = {row: self._names[row] for row in np.flatnonzero(named & remote).tolist()}
        trusted, groups = _services_with_options(urls.values(), place), defaultdict(list)
        for row, url in urls.items():
            groups[scheme_of(url), _service(url) in trusted].append(row)
        for (_, has_options), rows in groups.items():
            store = open_plain_store(urls[rows[0]], place.storage_options if has_options else None)
            own = np.zeros(len(named), bool)
            own[rows] = True
            sets.append((store.open(store.stat_all([urls[row] for row in rows])), own))
        return sets


def _check_some_exist(column: str, files: FileSet, names: Names, root: str, on_disk: bool) -> None:
    """Refuses a column whose files cannot be found, which would make every sample bad."""
    probed = np.unique(np.linspace(0, len(names) - 1, _PROBED_FILES).astype(np.int64))
    if on_disk:
        found = any(DISK.stat(os.path.join(root, names[n])).size != MISSING for n in probed)
    else:
        found = bool((files.sizes != MISSING).any())
    if not found and len(names) > 1:
        advice = "Give their folder as file_root"
        if not is_picture(names[0]):
            advice += ', or their names as in rows.files("{id}.jpg")'
        example = os.path.join(shown(root), names[0])
        raise DataError(f"cannot find the files in {column}, such as {example}. {advice}")


def _service(url: str) -> str:
    return scheme_of(url) if scheme_of(url) in ("s3", "gs", "gcs", "hf") else origin_of(url)


def _services_with_options(urls: Iterable[str], place: PathBase) -> set[str]:
    """The services that get `storage_options`.

    Those may hold credentials, so a URL in the table must not get them sent to another service.
    """
    if place.stores or not place.storage_options:
        return set(map(_service, place.stores))
    if len(services := set(map(_service, urls))) > 1:
        example = ", ".join(sorted(map(shown, services))[:2])
        raise DataError(
            f"storage_options would go to several servers, such as {example}: leave it out"
        )
    return services


def _combined(sets: list[tuple[FileSet, Array]], embedded: FileSet | None) -> FileSet:
    """Joins the sets into one, whose files are in the order of the rows."""
    if len(sets) == 1 and (sets[0][0] is embedded or sets[0][1].all()):
        return sets[0][0]
    owners, numbers = np.zeros(len(sets[0][1]), np.int16), np.zeros(len(sets[0][1]), np.int64)
    for owner, (files, rows) in enumerate(sets):
        owners[rows] = owner
        numbers[rows] = np.flatnonzero(rows) if files is embedded else np.arange(rows.sum())
    return MixedFiles([files for files, _ in sets], owners, numbers)


def embedded_files(source: Source, key: Key) -> FileSet:
    """The files in a column of bytes. A null has the size MISSING."""
    if isinstance(source, FileSource):
        return copied_files(source, key)
    assert isinstance(source, MemorySource)
    parts = [byte_spans(chunk) for chunk in part_of(source.table.column(key[0]), key[1:]).chunks]
    spans = np.concatenate([own + [pa.py_buffer(data).address, 0] for own, data in parts])  # noqa: RUF005
    return MemoryFiles(spans if source.order is None else spans[source.order], parts)
