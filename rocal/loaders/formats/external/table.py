"""A Python data set as a Table, and the action for a field of files."""

import os
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from rocal import _native
from rocal._dtypes import Array
from rocal.backends.base import Backend
from rocal.backends.memory import Pool
from rocal.backends.tasks import BadSamples, Fault, Files
from rocal.backends.waiting import Work
from rocal.errors import without_secrets
from rocal.graph.actions import FileField, Read
from rocal.graph.info import Kind, TensorInfo
from rocal.graph.node import Edge, verifying
from rocal.graph.outline import keys_of
from rocal.graph.rows import Rows
from rocal.graph.table import Table, digest_of
from rocal.loaders.formats.external.feed import Feed
from rocal.loaders.formats.external.fields import Field
from rocal.loaders.formats.external.samples import BadValue, Sample
from rocal.loaders.formats.external.workers import take_in_workers
from rocal.loaders.stores.arena import ArenaFiller

_REMEMBERED_PATHS = 1 << 16  # More than are in flight, for errors and rocAL's names.


@dataclass(frozen=True)
class SampleBatch:
    """A batch of samples, from which each field's op takes its column."""

    samples: list[Sample]
    memory: Pool

    def column(self, rows: Rows, position: int, field: Field) -> list[Any]:
        values, problems = [], {}
        for row, sample in enumerate(self.samples):
            try:
                values.append(field.conform(sample[position]))
            except BadValue as problem:
                problems[row] = problem.with_traceback(None)
        _refuse(rows, problems)
        return values


def _refuse(rows: Rows, problems: Mapping[int, BadValue]) -> None:
    if problems:
        node, advice = str(rows.node), "Correct the source or its sample"
        faults = {
            row: Fault(node, f"{why}. {advice}", advised=True) for row, why in problems.items()
        }
        raise BadSamples(faults) from problems[min(problems)].__cause__


class PythonTable(Table):
    """The samples of a map-style data set, whose length may change between epochs."""

    mutable = True

    def __init__(self, feed: Feed, workers: int = 0) -> None:
        self.feed, self.workers, self._reader = feed, workers, verifying()
        self._paths: OrderedDict[int, str] = OrderedDict()

    def __len__(self) -> int:
        return len(self.feed.samples)

    def _samples(self, indices: list[int]) -> list[Sample | BadValue]:
        return self.feed.items(indices)

    def path(self, index: int, frame: int = 0) -> str:
        file = self._paths.get(index)
        return f"sample {index}" + (f" ({file})" if file else "")

    def name(self, index: int) -> str:
        return str(self._paths.get(index, index))

    @property
    def fingerprint(self) -> str:
        """Covers only the length and the fields' keys.

        Knowing more would mean taking every sample.
        """
        keys = sorted(str(key) for key in keys_of(self.feed.outline))
        facts = [len(self) if self.feed.indexed else None, keys]
        return digest_of(str(facts).encode())

    def every_value(self, position: int, field: Field) -> Iterator[Any]:
        """A field of each good sample. This takes the whole data set."""
        for index in range(len(self)):
            (sample,) = self._samples([index])
            if isinstance(sample, Sample):
                with suppress(BadValue):  # It is reported when its batch comes.
                    yield field.conform(sample[position])

    def remember(self, index: int, file: str) -> None:
        """Notes a sample's file, so that errors and rocAL's getters can name it."""
        self._paths[index] = without_secrets(file)
        self._paths.move_to_end(index)
        if len(self._paths) > _REMEMBERED_PATHS:
            self._paths.popitem(last=False)

    def contents(self) -> Read:
        return Read(TensorInfo.opaque(Kind.RECORDS), self._read)

    def _read(self, backend: Backend, rows: Rows) -> Work[SampleBatch]:
        """Takes the batch's samples.

        One that a sampler repeats is taken again, as it may be random.
        """
        ids, taken = rows.sample_ids.tolist(), rows.kept.setdefault(rows.node, {})
        pairs = zip(ids, rows.samples.tolist(), strict=True)
        if wanted := {id: index for id, index in pairs if id not in taken}:
            if self.workers:
                found = yield from take_in_workers(
                    backend, self.feed, self.workers, self._reader, rows, wanted
                )
            else:
                found = self._samples(list(wanted.values()))
            taken.update(zip(wanted, found, strict=True))
        samples = [taken[id] for id in ids]
        _refuse(rows, {row: each for row, each in enumerate(samples) if isinstance(each, BadValue)})
        return SampleBatch(samples, backend.host_memory)


class PythonFiles(FileField):
    """A field of bytes or paths. Native threads gather them and parse their headers."""

    def __init__(self, table: PythonTable, records: Edge, position: int, field: Field) -> None:
        self.info = TensorInfo.files()
        self._table, self._records, self._position, self._field = table, records, position, field
        self._filler = ArenaFiller()

    def read(self, backend: Backend, rows: Rows) -> Work[Files]:
        values = rows[self._records].column(rows, self._position, self._field)
        are_paths = np.array([isinstance(value, str) for value in values])
        for row in np.flatnonzero(are_paths):
            self._table.remember(int(rows.samples[row]), values[row])
            values[row] = os.fsencode(values[row])

        def job_for(files: Files, missing: Array) -> _native.Job:
            return _native.gather_files(
                tuple(values), are_paths, missing, files.arena, files.samples, files.buffer
            )

        return self._filler.fill(backend, rows, job_for)
