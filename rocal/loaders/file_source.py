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
from rocal.backends.memory import Waitable
from rocal.backends.tasks import Files
from rocal.graph.rows import Rows
from rocal.loaders.arena import ArenaFiller
from rocal.loaders.listing import Listing


class FileSource:
    def __init__(self, listing: Listing) -> None:
        self.root = listing.root
        self.class_names = listing.class_names
        self.labels = np.array(listing.labels, np.int64)
        # One array of NUL-terminated names, which native threads read and a fork shares.
        self._names = np.frombuffer(os.fsencode("\0".join([*listing.names, ""])), np.uint8)
        self._starts = np.concatenate([[0], np.flatnonzero(self._names == 0) + 1])
        self._prefix = os.fsencode(os.path.join(os.path.abspath(self.root), ""))
        self._filler = ArenaFiller()

    def __len__(self) -> int:
        return len(self.labels)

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
        digest.update(self.labels.astype("<i8").data)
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
