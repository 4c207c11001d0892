"""Finds a batch's images in the memory of an `fn.cache`, and has the missing ones made and kept."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple, NoReturn

import numpy as np

from rocal._dtypes import Array
from rocal.backends.base import Backend
from rocal.backends.memory import Buffer, Pool
from rocal.backends.tasks import BadSamples, Files, Images, PixelFormat
from rocal.backends.waiting import Work
from rocal.compiler.caches import CachePlan, refuse
from rocal.graph.actions import FileField
from rocal.graph.branches import Share
from rocal.graph.node import Node
from rocal.graph.rows import Rows
from rocal.runtime.scheduler import Stalled

_SLAB_BYTES = 64 << 20
_BATCHES_AHEAD = 1024  # How far to look for misses, for a store that reads ahead.
_ABSENT, _ON_ITS_WAY = 0, -1  # In place of a sample's entry.


class Found(NamedTuple):
    """Where a batch's samples lie on the back end's device."""

    buffers: list[Buffer]  # They stay on loan while the images are read.
    owners: Array  # Each sample's buffer.
    addresses: Array

    def images(self, format: PixelFormat, sizes: Array) -> Images:
        packed = Images.lay_out(format, sizes, is_output=True).offsets.reshape(len(self.owners), -1)
        addresses = (packed - packed[:, :1] + self.addresses[:, None]).reshape(-1)
        options = [Images.found_in(b, format, sizes, addresses - b.address) for b in self.buffers]
        if len(options) == 1:
            return options[0]
        return Images.chosen(options, self.owners.repeat(packed.shape[1]))


class _UnchangingRows(Rows):
    """The rows that a cache lacks. An op that asks for anything but their data is refused."""

    cache: Node

    @property
    def epoch(self) -> int:
        # A field of files may pass this on to the rows of its parts.
        return 0 if isinstance(self.node.action, FileField) else self._refuse("changes by epoch")

    @epoch.setter
    def epoch(self, epoch: int) -> None:
        """Ignores the epoch that Rows sets."""

    def key(self, stream: str = "") -> NoReturn:
        self._refuse("makes a random draw")

    def largest(self, values: Array) -> NoReturn:
        self._refuse("looks at the other samples of its batch")

    def previous(self) -> NoReturn:
        self._refuse("looks at the other samples of its batch")

    def _refuse(self, reason: str) -> NoReturn:
        refuse(self.cache, self.node, reason)


@dataclass(frozen=True)
class _Remembered:
    """How a node's value for a batch becomes a record for each sample, and back again."""

    node: Node

    def records(self, value: Any, samples: int) -> Array:
        """[samples, ...]. Files give their headers, and images their sizes."""
        if isinstance(value, Files):
            return value.samples.reshape(samples, -1)
        return value.T.reshape(samples, -1, 2) if self.node.info.is_images else value

    def value(self, records: Array, rows: Rows) -> Any:
        records = np.ascontiguousarray(records)
        if isinstance(self.node.action, FileField):
            absent: Any = None  # Nothing that runs needs their bytes.
            return Files(absent, absent, records.reshape(-1), rows.samples)
        return records.reshape(-1, 2).T.copy() if self.node.info.is_images else records


class Cache:
    """The samples that one `fn.cache` has kept. None is ever dropped: as an epoch visits each
    sample once, no other choice of samples would give more hits."""

    def __init__(self, plan: CachePlan, backend: Backend) -> None:
        self._plan, self._backend = plan, backend
        self._remembered = [_Remembered(node) for node in plan.remembered]
        self._uploads = backend.on_gpu and not plan.action.on_device
        self._memory = Pool() if self._uploads else backend.device_memory
        self._slabs: list[Buffer] = []
        self._end = self._room = 0  # The next free address in the last slab, and the bytes left.
        self._budget_left = plan.action.max_bytes
        # For each sample: its entry's number, from 1. Pages that are never written take no memory.
        self._numbers = np.zeros(len(plan.program.table), np.int32)
        self._entries: Array = np.empty(0)
        self._count = 0

    def close(self) -> None:
        self._slabs.clear()
        if self._uploads:
            self._memory.close()

    def look_up(self, rows: Rows, make: Callable[[Rows], Work[Images]]) -> Work[Found]:
        """Also gives `rows` the remembered values. `make` makes the images of some rows."""
        numbers = self._numbers[rows.samples]
        is_miss = numbers <= _ABSENT
        misses, hits = np.flatnonzero(is_miss), np.flatnonzero(~is_miss)
        buffers: list[Buffer] = []
        if len(misses):
            fresh, buffer = yield from self._make(rows, misses, make)
            buffers.append(buffer)
            entries = np.empty(len(numbers), fresh.dtype)
            entries[misses] = fresh
            if len(hits):
                entries[hits] = self._entries[numbers[hits] - 1]
        else:
            entries = self._entries.take(numbers - 1)
        if len(hits) and self._uploads:
            buffer, entries["address"][hits] = yield from self._upload(entries[hits])
            buffers.append(buffer)
        elif len(hits):
            buffers.append(self._slabs[0])  # One is enough, as the addresses are absolute.
        for place, each in enumerate(self._remembered):
            rows.values[each.node] = each.value(entries[str(place)], rows)
        self._backend.counters["cache_hits"] += len(hits)
        self._backend.counters["cache_misses"] += len(misses)
        return Found(buffers, (~is_miss).astype(int), entries["address"])

    def _make(
        self, rows: Rows, places: Array, make: Callable[[Rows], Work[Images]]
    ) -> Work[tuple[Array, Buffer]]:
        """Makes some rows, and keeps those that fit. Returns their entries, and where they lie."""

        def coming() -> Iterator[Array]:
            batches = islice(rows.coming(), _BATCHES_AHEAD)
            return filter(len, (each[self._numbers[each] == _ABSENT] for each in batches))

        kept = rows.kept.setdefault((rows.node, places.tobytes()), {})
        own = _UnchangingRows(0, 0, rows.ids.select(places), coming, kept)
        own.node = own.cache = rows.node
        try:
            images = yield from make(own)
        except BadSamples as failure:
            raise Share(0, places, own).in_batch(failure) from failure.__cause__
        except Stalled as stalled:
            raise stalled.for_node(own.node) from None
        count = len(places)
        columns = {
            "address": images.address + images.offsets.reshape(count, -1)[:, 0],
            "nbytes": images.sample_bytes.reshape(count, -1).sum(axis=1),
        }
        for place, each in enumerate(self._remembered):
            columns[str(place)] = each.records(own.values[each.node], count)
        entries = np.empty(count, [(key, c.dtype, c.shape[1:]) for key, c in columns.items()])
        for key, column in columns.items():
            entries[key] = column
        assert images.buffer
        yield from self._keep(own.samples, entries, images.buffer)
        return entries, images.buffer

    def _keep(self, samples: Array, entries: Array, source: Buffer) -> Work[None]:
        """Copies new samples into the cache, once each. A sample may come twice in this batch, or
        be on its way from another."""
        firsts = np.sort(np.unique(samples, return_index=True)[1])
        new = firsts[self._numbers[samples[firsts]] == _ABSENT]
        targets = self._reserve(entries["nbytes"][new], entries.itemsize)
        if not len(new := new[: len(targets)]):
            return
        if not len(self._entries):
            most = min(len(self._numbers), self._plan.action.max_bytes // entries.itemsize)
            self._entries = np.empty(most, entries.dtype)
        samples, entries = samples[new], entries[new]
        sources, entries["address"] = entries["address"].copy(), targets
        first = self._count
        if first + len(new) > len(self._entries):  # Batches that were dropped have taken some.
            self._entries = np.concatenate([self._entries[:first], entries])
        self._count += len(new)
        self._entries[first : self._count] = entries
        numbers: Array | int = _ABSENT
        try:
            self._numbers[samples] = _ON_ITS_WAY
            yield from self._backend.copy(
                targets, sources, entries["nbytes"], (source, *self._slabs), str(self._plan.node)
            )
            numbers = np.arange(first, first + len(new)) + 1
        finally:
            self._numbers[samples] = numbers

    def _reserve(self, sizes: Array, entry_bytes: int) -> Array:
        """Finds room for samples of these sizes, until the budget ends. Returns their addresses."""
        addresses, before = [np.zeros(0, np.int64)], self._budget_left
        while len(sizes):
            ends = np.add.accumulate(sizes)
            costs = ends + entry_bytes * np.arange(1, len(sizes) + 1)
            if count := int(((ends <= self._room) & (costs <= self._budget_left)).sum()):
                addresses.append(self._end + (ends - sizes)[:count])
                used, sizes = int(ends[count - 1]), sizes[count:]
                self._end, self._room = self._end + used, self._room - used
                self._budget_left -= int(costs[count - 1])
            elif costs[0] <= self._budget_left - self._room:
                left = self._budget_left - self._room  # The rest of the last slab is lost.
                slab = self._memory.take_exactly(min(max(_SLAB_BYTES, 16 * int(sizes[0])), left))
                self._slabs.append(slab)
                self._end, self._room, self._budget_left = slab.address, slab.nbytes, left
            else:
                break
        self._backend.counters["cache_bytes"] += before - self._budget_left
        return np.concatenate(addresses)

    def _upload(self, entries: Array) -> Work[tuple[Buffer, Array]]:
        """Threads gather the samples in pinned memory, which then goes to the GPU in one copy."""
        backend, sizes, node = self._backend, entries["nbytes"], str(self._plan.node)
        starts, total = np.add.accumulate(sizes) - sizes, int(sizes.sum())
        pinned = backend.host_memory.take(total)
        owned = pinned, *self._slabs
        yield from backend.copy_on_host(
            pinned.address + starts, entries["address"], sizes, owned, node
        )
        buffer = backend.new_buffer(total)
        whole = np.array([[buffer.address], [pinned.address], [total]])
        yield from backend.copy(whole[0], whole[1], whole[2], (pinned, buffer), node)
        return buffer, buffer.address + starts
