"""Files that lie inside archives. Native threads unpack them, and verify their checksums."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from rocal import _native
from rocal._cache import FileVersion, file_version, if_possible
from rocal._dtypes import Array
from rocal.backends.base import Backend
from rocal.backends.tasks import BadSamples, Files
from rocal.backends.waiting import Work
from rocal.errors import DataError
from rocal.graph.rows import Rows
from rocal.loaders.stores.file_set import FileSet, Locate, Locations, WholeFiles
from rocal.runtime.reading import reading
from rocal.runtime.watch import watch

_MOST_READS = 10  # Of one batch, while its archives change or are damaged.


@dataclass
class Archive:
    """A local archive: the user's own, or the cache's copy of what one of their files holds."""

    path: str
    original: str  # The user's file, which may be remote.
    version: FileVersion  # Of that file.
    write_again: Callable[[], None] | None = None  # For a copy.

    def for_native(self) -> tuple[bytes, bytes, FileVersion]:
        """See OpenFiles::Shard in the native code."""
        original = self.original if self.write_again else ""
        return os.fsencode(self.path), os.fsencode(original), self.version

    def confirm(self) -> None:
        """A new owner or link does no harm, and the members' checksums show if there was more."""
        with if_possible(), reading(self.original):
            if (version := file_version(self.original))[:2] == self.version[:2]:
                self.version = version
                return
        raise DataError(
            f"{self.original} has changed since the pipeline was built. Build the pipeline again"
        )


class LocalMembers(WholeFiles):
    """Members of archives on a disk."""

    def __init__(self, archives: Sequence[Archive], members: Array) -> None:
        """`members` is a table of _native.MEMBER."""
        super().__init__(members["size"])
        self._archives, self._members = archives, members

    def read(self, backend: Backend, rows: Rows, locate: Locate) -> Work[Files]:
        members = self._members[locate(rows.samples).files]

        def job_for(files: Files, missing: Array) -> _native.Job:
            opened = backend.service(self, self._open)
            return _native.read_members(
                opened, members, missing, files.arena, files.samples, files.buffer
            )

        for _ in range(_MOST_READS):
            try:
                return (yield from self._filler.fill(backend, rows, job_for))
            except BadSamples as bad:
                # These are no fault of a sample's, so they must not get one skipped.
                causes = (_native.SHARD_CHANGED, _native.COPY_DAMAGED)
                own = {(members["archive"][row], f.cause) for row, f in bad.faults.items()}
                if not (found := [each for each in own if each[1] in causes]):
                    raise
            for number, cause in found:
                archive = self._archives[number]
                again = archive.write_again if cause == _native.COPY_DAMAGED else None
                try:
                    watch(self._node, again or archive.confirm)
                except DataError as error:
                    raise error.at(self._node) from None
            backend.end_service(self)  # It has the old file open.
        raise DataError.in_file(archive.original, f"{cause}, again and again", rows.node)

    def _open(self) -> _native.OpenFiles:
        return _native.OpenFiles([archive.for_native() for archive in self._archives])


class FetchedMembers(WholeFiles):
    """Members of archives in another store, which fetches their stored bytes."""

    def __init__(self, archives: FileSet, members: Array) -> None:
        super().__init__(members["size"])
        self._archives, self._members = archives, members

    def read(self, backend: Backend, rows: Rows, locate: Locate) -> Work[Files]:
        def stored(samples: Array) -> Locations:
            own = self._members[locate(samples).files]
            return Locations(own["archive"], own["offset"], np.maximum(own["span"], 0))

        fetched = yield from self._archives.fetch(backend, rows, stored)
        members = self._members[locate(rows.samples).files]

        def job_for(files: Files, missing: Array) -> _native.Job:
            owned = files.buffer, fetched
            return _native.unpack_members(
                fetched.spans, members, missing, files.arena, files.samples, owned
            )

        return (yield from self._filler.fill(backend, rows, job_for))
