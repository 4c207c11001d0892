"""A data set with one file for each sample."""

import hashlib
import os
from collections.abc import Generator
from functools import cached_property
from typing import Any

import numpy as np

from rocal import _native
from rocal._dtypes import Array
from rocal.backends.base import Backend, Steps
from rocal.backends.memory import Waitable
from rocal.backends.tasks import BadSamples, Files
from rocal.graph.rows import Rows
from rocal.loaders.listing import Listing

_HEADROOM = 1.125  # Over the largest batch so far.


class FileSource:
    def __init__(self, listing: Listing) -> None:
        self.root = listing.root
        self.class_names = listing.class_names
        self.labels = np.array(listing.labels, np.int64)
        # One array of NUL-terminated names, which native threads read and a fork shares.
        self._names = np.frombuffer(os.fsencode("\0".join([*listing.names, ""])), np.uint8)
        self._starts = np.concatenate([[0], np.flatnonzero(self._names == 0) + 1])
        self._prefix = os.fsencode(os.path.join(os.path.abspath(self.root), ""))
        self._batch_bytes = 0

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

    def _prepare(self, backend: Backend, rows: int) -> Files:
        buffer = backend.host_memory.take(self._batch_bytes)
        arena = _native.Arena(buffer.address, buffer.nbytes)
        return Files(buffer, arena, np.zeros(rows, _native.ENCODED_SAMPLE), np.full(rows, -1))

    def read(
        self, backend: Backend, rows: Rows, kept: dict[Any, Any]
    ) -> Generator[Waitable, None, Files]:
        indices = self._files_of(rows.samples)
        if rows.node not in kept:
            kept[rows.node] = self._prepare(backend, len(indices))
        try:
            yield from self._fill(backend, kept[rows.node], indices, str(rows.node))
        except BadSamples as bad:
            raise bad.by_sequence(rows.frames) from None
        return kept[rows.node]

    def _files_of(self, samples: Array) -> Array:
        return samples

    def _fill(self, backend: Backend, files: Files, indices: Array, node: str) -> Steps:
        """Reads those of the files that are not there yet."""
        while len(rows := np.flatnonzero(files.indices != indices)):
            starts = self._starts[indices[rows]]
            job = _native.read_files(
                self._prefix, self._names, starts, rows, files.arena, files.samples, files.buffer
            )
            unread = {}
            try:
                yield from backend.run_job(job, [node], "read_thread_seconds", urgent=True)
            except BadSamples as bad:
                unread = {int(rows[i]): reason for i, reason in bad.faults.items()}
            files.indices[rows] = indices[rows]
            if files.arena.used() > files.buffer.nbytes:  # Now their sizes are known: start again.
                self._batch_bytes = int(files.arena.used() * _HEADROOM)
                larger = self._prepare(backend, len(indices))
                files.buffer, files.arena, files.indices = (
                    larger.buffer,
                    larger.arena,
                    larger.indices,
                )
            elif unread:
                files.indices[list(unread)] = -1
                raise BadSamples(unread)
