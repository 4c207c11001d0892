"""Files that lie inside archives. Native threads unpack them, and verify their checksums."""

import os
import struct
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from rocal import _native
from rocal._cache import FileVersion, file_version, if_possible
from rocal._dtypes import Array
from rocal.backends.base import Backend
from rocal.backends.memory import bytes_at
from rocal.backends.tasks import BadSamples, Files
from rocal.backends.waiting import Work
from rocal.errors import DataError
from rocal.graph.open_file import OpenFile
from rocal.graph.rows import Rows
from rocal.loaders.stores.disk import DiskFiles
from rocal.loaders.stores.file_set import (
    LONG_BYTES,
    FileSet,
    Locate,
    Locations,
    WholeFiles,
    for_some,
)
from rocal.loaders.stores.names import Names
from rocal.runtime.reading import reading
from rocal.runtime.watch import watch

# The header before a zip file's member: its start, and the lengths of a name and of extra fields.
_HEADER, _MAGIC = struct.Struct("<4s22xHH"), b"PK\3\4"
_MAX_READS = 10  # Of one batch, while its archives change or are damaged.


@dataclass
class Archive:
    """An archive on a disk. It is the user's own file, or an unpacked or downloaded copy in the
    cache."""

    path: str
    original: str  # The user's file, which may be remote.
    version: FileVersion  # Of that file.
    write_again: Callable[[], None] | None = None  # For a copy.

    def for_native(self) -> tuple[bytes, bytes, FileVersion]:
        """See OpenFiles::Shard in the native code."""
        original = self.original if self.write_again else ""
        return os.fsencode(self.path), os.fsencode(original), self.version

    def confirm(self) -> None:
        """Raises DataError if the original's size or modification time has changed.

        A new owner or link does no harm, and the members' checksums catch any other change.
        """
        with if_possible(), reading(self.original):
            if (version := file_version(self.original))[:2] == self.version[:2]:
                self.version = version
                return
        raise DataError(
            f"{self.original} has changed since the pipeline was built. Build the pipeline again"
        )


class _Members(WholeFiles):
    """Files inside archives.

    A member is read whole, so that its checksum can be verified. The exception is a long member
    that a zip file holds uncompressed, which may be read in pieces.
    """

    def __init__(self, stored: FileSet, members: Array) -> None:
        """`stored` has the archives, and `members` is a table of _native.MEMBER."""
        super().__init__(members["size"])
        self._stored, self._members = stored, members

    def open(self, backend: Backend, rows: Rows, locate: Locate) -> Work[list[OpenFile]]:
        members = self._members[locate(rows.samples).files]
        is_long = (members["method"] == zipfile.ZIP_STORED) & (members["size"] > LONG_BYTES)
        files: dict[int, OpenFile] = {}
        if len(long := np.flatnonzero(is_long)):
            files |= yield from self._stretches(backend, rows, long, members[long])
        if len(short := np.flatnonzero(~is_long)):
            whole = yield from for_some(
                rows, short, lambda own: WholeFiles.open(self, backend, own, locate)
            )
            files |= zip(short.tolist(), whole, strict=True)
        return [files[row] for row in range(len(rows))]

    def _stretches(
        self, backend: Backend, rows: Rows, places: Array, members: Array
    ) -> Work[dict[int, OpenFile]]:
        """Opens uncompressed members as ranges of their zip files, and returns them by row.

        A member's data follows a header of varying length, so that header is read first.
        """
        starts = np.c_[members["archive"], members["offset"], np.full(len(members), _HEADER.size)]
        brought = yield from self._stored.bring(backend, rows, starts, sparingly=True)
        causes = {int(places[place]): cause for place, cause in brought.failures.items()}
        files = {}
        for row, member, address in zip(places.tolist(), members, brought.addresses, strict=True):
            magic, *lengths = _HEADER.unpack(bytes_at(int(address), _HEADER.size).tobytes())
            start, size = _HEADER.size + sum(lengths), int(member["size"])
            if magic != _MAGIC or start + size > member["span"]:
                causes.setdefault(row, "its zip file is damaged there")
            files[row] = self._stored.stretch(
                member["archive"], int(member["offset"] + start), size
            )
        if causes:
            rows.refuse(causes)
        return files


class LocalMembers(_Members):
    """Members of archives on a disk."""

    def __init__(self, archives: Sequence[Archive], members: Array) -> None:
        super().__init__(DiskFiles("", Names.of(each.path for each in archives)), members)
        self._archives = archives

    def read(self, backend: Backend, rows: Rows, locate: Locate) -> Work[Files]:
        members = self._members[locate(rows.samples).files]

        def job_for(files: Files, missing: Array) -> _native.Job:
            opened = backend.service(self, self._open)
            return _native.read_members(
                opened, members, missing, files.arena, files.samples, files.buffer
            )

        for _ in range(_MAX_READS):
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


class FetchedMembers(_Members):
    """Members of archives in another store, which fetches their stored bytes."""

    def read(self, backend: Backend, rows: Rows, locate: Locate) -> Work[Files]:
        def stored(samples: Array) -> Locations:
            own = self._members[locate(samples).files]
            return Locations(own["archive"], own["offset"], np.maximum(own["span"], 0))

        fetched = yield from self._stored.fetch(backend, rows, stored)
        members = self._members[locate(rows.samples).files]

        def job_for(files: Files, missing: Array) -> _native.Job:
            owned = files.buffer, fetched
            return _native.unpack_members(
                fetched.spans, members, missing, files.arena, files.samples, owned
            )

        return (yield from self._filler.fill(backend, rows, job_for))
