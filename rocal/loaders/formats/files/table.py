"""A data set with one file for each sample."""

import hashlib
import os
from collections.abc import Generator
from functools import cached_property
from typing import Any

import numpy as np

from rocal import _native
from rocal._dtypes import Array
from rocal.backends.base import Backend
from rocal.backends.tasks import Files
from rocal.backends.waiting import Waitable
from rocal.graph.ragged import bounds, spans
from rocal.graph.rows import Rows
from rocal.loaders.formats.files.listing import Listing, PackedListing
from rocal.loaders.stores.arena import ArenaFiller

_SCAN_BYTES = 2**20


def _name_starts(names: Array, count: int) -> Array:
    """Looks at a piece at a time: a mask of all the names would double their memory."""
    starts, found = np.zeros(count + 1, np.int64), 1
    for offset in range(0, len(names), _SCAN_BYTES):
        ends = np.flatnonzero(names[offset : offset + _SCAN_BYTES] == 0)
        starts[found : found + len(ends)] = offset + ends + 1
        found += len(ends)
    return starts


class FileSource:
    """Reads the files of a listing, and knows their names and labels."""

    def __init__(self, listing: Listing | PackedListing) -> None:
        if isinstance(listing, Listing):
            listing = listing.packed()
        self.root = listing.root
        self.class_names = listing.class_names
        self.label_doubt = listing.label_doubt
        self.labels = listing.labels
        # One array of NUL-terminated names, which native threads read and a fork shares.
        self._names = listing.names
        self._starts = _name_starts(self._names, len(self.labels))
        self._prefix = os.fsencode(os.path.join(os.path.abspath(self.root), ""))
        self._filler = ArenaFiller()

    def __len__(self) -> int:
        return len(self.labels)

    def reorder(self, order: Array) -> None:
        """Before anything is read: file i becomes what file `order[i]` was."""
        lengths = np.diff(self._starts)[order]
        self._names = self._names[spans(self._starts[order], lengths)]
        self._starts = bounds(lengths)
        self.labels[:] = self.labels[order]  # The edge of labels has this very array.

    def name(self, index: int) -> str:
        return self._file_name(index)

    def _file_name(self, index: int) -> str:
        return os.fsdecode(self._names[self._starts[index] : self._starts[index + 1] - 1].tobytes())

    def path(self, index: int, frame: int = 0) -> str:
        return os.path.join(self.root, self._file_name(self._files_of(np.array([index]))[frame]))

    def base_name(self, index: int) -> str:
        return os.path.basename(self.path(index))

    def fingerprint(self) -> str:
        return self._fingerprint

    @cached_property
    def _fingerprint(self) -> str:
        """Of the names and labels, so that a data set can move."""
        digest = hashlib.blake2b(self._names.data, digest_size=8)
        digest.update(self.labels.astype("<i8", copy=False).data)
        return digest.hexdigest()

    def read(
        self, backend: Backend, rows: Rows, kept: dict[Any, Any]
    ) -> Generator[Waitable, None, Files]:
        indices = self._files_of(rows.samples)

        def job_for(files: Files, missing: Array) -> _native.Job:
            starts = self._starts[indices[missing]]
            return _native.read_files(
                self._prefix, self._names, starts, missing, files.arena, files.samples, files.buffer
            )

        return self._filler.fill(backend, rows, kept, indices, job_for)

    def _files_of(self, samples: Array) -> Array:
        return samples
