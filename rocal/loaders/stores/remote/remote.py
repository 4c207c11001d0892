"""A data set's objects, from the pipeline's side: fetches batches, and the ones that follow."""

import os
from collections.abc import Generator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np

from rocal import limits
from rocal._dtypes import Array
from rocal.backends.base import Backend
from rocal.backends.memory import Buffer
from rocal.backends.waiting import Waitable
from rocal.errors import DataError
from rocal.graph.node import Node, verifying
from rocal.graph.rows import Rows
from rocal.loaders.stores.remote.fetchers import Fetchers, Request
from rocal.loaders.stores.remote.settings import MISSING, Settings
from rocal.runtime.processes import SharedMemory
from rocal.runtime.watch import wait_for

# Past the executor's own batches. Enough to outlast a request that is tried a few times.
_SAMPLES_AHEAD, _MOST_BATCHES_AHEAD, _MOST_BYTES_AHEAD = 1024, 16, 256 << 20
_THREADS_FOR_A_FETCHER, _MOST_FETCHERS = 2, 8


class Remote:
    """Runs jobs while a pipeline is built. Its first back end then takes over the fetcher."""

    def __init__(self, storage_options: object, node: Node | None = None) -> None:
        """A timeout names `node`, by default the one that is being verified."""
        self._settings = Settings.from_environment(storage_options)
        self._fetchers: Fetchers | None = None
        self._node = node or verifying()

    def hand_over(self) -> Fetchers:
        fetchers, self._fetchers = self._fetchers, None
        return fetchers if fetchers and fetchers.owner == os.getpid() else Fetchers(self._settings)

    def run(self, job: str, *arguments: object, memory: Buffer | None = None) -> Any:
        fetchers = self.hand_over()
        try:
            request = fetchers.submit(job, *arguments, memory=memory)
            wait_for(self._node, request, fetchers.sleep)
            result = request.result()
        except BaseException:
            fetchers.close()
            raise
        self._fetchers = fetchers
        return result

    def read(self, table: Array, ranges: Array) -> list[bytes]:
        """A range (offset and size) of each of the table's objects."""
        pool, ends = SharedMemory(), np.cumsum(ranges[:, 1]).tolist()
        try:
            memory = pool.take(max([1, *ends]))
            self.run("fetch", table, ranges, np.inf, memory=memory)
            return [part.tobytes() for part in np.split(memory.array(), ends)[:-1]]
        finally:
            pool.close()


@dataclass
class Fetched:
    """A batch's bytes, in shared memory."""

    samples: Array  # The one that each row holds, or -1.
    spans: Array  # int64 [rows, 2]: address and size.
    buffers: list[Buffer] = field(default_factory=list)


class _Service:
    def __init__(self, fetchers: Fetchers, threads: int) -> None:
        fetchers.most = min(max(threads // _THREADS_FOR_A_FETCHER, 1), _MOST_FETCHERS)
        self.fetchers = fetchers
        self.memory = SharedMemory()
        self.ahead: dict[bytes, Request] = {}  # By their samples.

    def close(self) -> None:
        self.fetchers.close()
        self.ahead.clear()
        self.memory.close()


class RemoteSamples:
    def __init__(self, remote: Remote, table: Array, ranges: Array) -> None:
        """`ranges` has each sample's row in the table of objects, its offset and its size."""
        self._remote = remote
        self._table = table
        self._ranges = ranges
        self._total = int(table["size"].sum())

    def read_now(self, samples: list[int]) -> list[bytes]:
        ranges = self._ranges[samples]
        return self._remote.read(self._table[ranges[:, 0]], ranges[:, 1:])

    def fetch(
        self, backend: Backend, rows: Rows, kept: dict[Any, Any]
    ) -> Generator[Waitable, None, Fetched]:
        """Fetches the rows that no earlier attempt has."""
        samples, key, name = rows.samples, (rows.node, "fetched"), f"remote {id(self)}"
        if name not in backend.services:
            backend.services[name] = _Service(self._remote.hand_over(), backend.thread_count)
        service: _Service = backend.services[name]
        if first_attempt := key not in kept:
            kept[key] = Fetched(np.full(len(samples), -1), np.zeros((len(samples), 2), np.int64))
        fetched: Fetched = kept[key]
        missing = np.flatnonzero(fetched.samples != samples)
        wanted = samples[missing]
        request = service.ahead.pop(wanted.tobytes(), None) or self._submit(service, wanted)
        if first_attempt:
            self._look_ahead(service, rows)
        yield request
        try:
            request.result()
        except DataError as error:  # No fault of a sample's, so it must not get one skipped.
            raise DataError(f"{rows.node} {error}") from None
        assert request.memory
        sizes = self._sizes(wanted)
        fetched.spans[missing] = np.c_[request.memory.address + np.cumsum(sizes) - sizes, sizes]
        fetched.samples[missing] = wanted
        fetched.buffers.append(request.memory)
        stated = self._ranges[samples, 2]
        if bad := np.flatnonzero(stated != fetched.spans[:, 1]).tolist():
            rows.refuse({row: _flaw(stated[row]) for row in bad})
        return fetched

    def _sizes(self, samples: Array) -> Array:
        """Nothing is fetched of a sample that is missing or too large."""
        sizes = self._ranges[samples, 2]
        return np.where((sizes == MISSING) | (sizes > limits.current().file_bytes), 0, sizes)

    def _submit(self, service: _Service, samples: Array) -> Request:
        ranges, sizes = self._ranges[samples], self._sizes(samples)
        arguments = self._table[ranges[:, 0]], np.c_[ranges[:, 1], sizes], self._total
        memory = service.memory.take(max(int(sizes.sum()), 1))
        return service.fetchers.submit("fetch", *arguments, memory=memory)

    def _look_ahead(self, service: _Service, rows: Rows) -> None:
        before, service.ahead, room = service.ahead, {}, _MOST_BYTES_AHEAD
        count = min(-(-_SAMPLES_AHEAD // len(rows.samples)), _MOST_BATCHES_AHEAD)
        for samples in islice(rows.coming(), count):
            if (room := room - self._sizes(samples).sum()) < 0:
                break
            if (key := samples.tobytes()) not in service.ahead:
                service.ahead[key] = before.get(key) or self._submit(service, samples)


def _flaw(size: int) -> str:
    if size == MISSING:
        return "No such file or directory"
    return f"at {size} bytes it is past {limits.current()._describe('file_bytes')}"
