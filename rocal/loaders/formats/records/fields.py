"""Makes an edge of each field of a record, and takes that field from each batch of records."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NoReturn

import numpy as np

from rocal import _native
from rocal._dtypes import STORAGE, Array
from rocal.backends.base import Backend
from rocal.backends.tasks import Files
from rocal.backends.waiting import Work
from rocal.errors import ArgumentError, DataError
from rocal.graph.actions import Compute, FilesInRecords
from rocal.graph.declare import op
from rocal.graph.info import TensorInfo
from rocal.graph.node import Edge
from rocal.graph.open_file import OpenFile, in_memory
from rocal.graph.ragged import Ragged, owners
from rocal.graph.rows import Rows
from rocal.loaders.formats.edges import HasBuckets, contents, names, table_as
from rocal.loaders.formats.records.specs import GLANCE, Spec, listed, resolve_spec
from rocal.loaders.formats.records.table import RecordBatch, RecordTable, ValueKind
from rocal.loaders.stores.file_set import Locations, for_some
from rocal.runtime.survey import edge_reader
from rocal.types import DType

# NumPy pads each text to the batch's longest, with four bytes for a character.
MAX_TEXT_CHARACTERS = 1 << 28

_DTYPES = {int: DType.INT64, float: DType.FLOAT32, str: DType.STR, bytes: DType.UINT8}
_KIND_NAMES = {
    ValueKind.STRINGS: "bytes",
    ValueKind.FLOATS: "floats",
    ValueKind.INTEGERS: "whole numbers",
}


class RecordFields(Mapping[str, Any]):
    """A record reader's fields, as `where` and the samplers read them.

    Reading one takes a pass over the whole data set.
    """

    def __init__(
        self, records: Edge, make: Callable[[Edge, str], Edge], keys: Sequence[str] | None
    ) -> None:
        self._records, self._make, self._keys = records, make, keys

    def __getitem__(self, key: str) -> Any:
        if key == "name" and key not in self.names():
            return table_as(RecordTable, self._records).fields()[key]
        if key not in self.names():
            raise KeyError(key)
        return edge_reader(partial(self._make, self._records, key), self._records.node)

    def __contains__(self, key: object) -> bool:
        return key == "name" or key in self.names()

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys([*self.names(), "name"]))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def names(self) -> Sequence[str]:
        if self._keys is not None:
            return self._keys
        surveyed = table_as(RecordTable, self._records).survey(*GLANCE)
        return sorted({key for fields in surveyed.values() for key in fields or ()})


class Records(Mapping[str, Edge], HasBuckets):
    """A record reader's result: a mapping from each field's name to its edge.

    It also has the edge `names`.
    """

    def __init__(
        self, dataset: Edge, make: Callable[[Edge, str], Edge], keys: Sequence[str] | None
    ) -> None:
        """`make(records, key)` declares a field's edge.

        If `keys` is given, only those are fields.
        """
        self._dataset, self._read = dataset, contents(dataset)
        self._fields = dataset.node.fields = RecordFields(self._read, make, keys)
        self._make, self._keys = make, keys
        self._edges: dict[str, Edge] = {}
        self.names = names(dataset, name=f"{dataset.node.name}.names")

    def __getitem__(self, key: str) -> Edge:
        if not isinstance(key, str):
            raise KeyError(f"{key!r} is no field's name")
        if self._keys is not None and key not in self._keys:
            raise KeyError(f"{key!r} is not among the reader's fields: {listed(self._keys)}")
        if key not in self._edges:
            self._edges[key] = self._make(self._read, key)
        return self._edges[key]

    def __contains__(self, key: object) -> bool:
        return key in self._fields.names()

    def get(self, key: str, default: Any = None) -> Any:
        """Mapping's own `get` relies on KeyError, which an unknown field may not raise."""
        return self[key] if key in self else default  # noqa: SIM401

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields.names())

    def __len__(self) -> int:
        return len(self._fields.names())


def field_name(records: Edge, key: str) -> str:
    return f"{records.node.name.removesuffix('.read')}[{key}]"


@op("readers.field")
def field(
    records: Edge, key: str, spec: Spec | None, checked: Sequence[Edge] = ()
) -> Compute | FilesInRecords:
    """One field of each record.

    The `checked` edges are inputs only so that they are worked out with each batch. A sample that
    is bad in one of them can then be skipped, even if that edge is not an output.
    """
    table = table_as(RecordTable, records)
    spec = resolve_spec(table, key, spec)
    reader = FieldReader(records, key, spec)
    dtype = _DTYPES[spec.type or bytes]
    if spec.type is bytes:
        if any(spec.default or ()):
            raise ArgumentError(f"{key!r} holds files, so its default can only be empty")
        return RecordFiles(records, key, reader)
    if spec.shape is None:
        return Compute(TensorInfo.lists(dtype), reader.lists)
    return Compute(TensorInfo.numbers(dtype, spec.shape), reader.arrays)


class FieldReader:
    """Takes one field from each batch of records."""

    def __init__(self, records: Edge, key: str, spec: Spec) -> None:
        self._records, self._key, self._spec = records, key, spec
        self._table = table_as(RecordTable, records)
        self._kind = spec.kind.value
        self._length = None if spec.shape is None else math.prod(spec.shape)
        self._row, self._encoded_row = self._table.want(key, spec.kind, encoded=spec.type is bytes)

    def files(self, rows: Rows) -> Files:
        batch = self._checked(rows)[0]
        whole = batch.files
        return Files(whole.buffer, whole.arena, batch.encoded[self._encoded_row], whole.indices)

    def counts(self, rows: Rows) -> Array:
        return rows[self._records].places[self._row]["count"]

    def is_present(self, rows: Rows) -> Array:
        """For each row: whether its record has the field, though that may be an empty list."""
        return rows[self._records].places[self._row]["kind"] != ValueKind.NONE

    def lists(self, rows: Rows) -> Ragged:
        batch, places, _ = self._checked(rows)
        return Ragged.of_items(self._values(rows, batch, places), places["count"])

    def arrays(self, rows: Rows) -> Array:
        batch, places, complete = self._checked(rows)
        spec, values = self._spec, self._values(rows, batch, places)
        if not complete:
            default = [v.decode() if spec.type is str else v for v in spec.default or ()]
            padding = np.array(default, STORAGE.get(_DTYPES[spec.type or bytes]))
            found = values.reshape(-1, len(default))
            values = np.tile(padding, (len(rows), 1)).astype(np.result_type(padding, found))
            values[places["count"] > 0] = found
        return values.reshape(len(rows), *spec.shape or ())

    def _values(self, rows: Rows, batch: RecordBatch, places: Array) -> Array:
        values = self._table.values(batch, places, self._kind)
        return self._texts(rows, values, places) if self._spec.type is str else values

    def _texts(self, rows: Rows, strings: list[bytes], places: Array) -> Array:
        def refuse(item: bytes, cause: str) -> NoReturn:
            row = owners(places["count"])[strings.index(item)]
            rows.refuse({row: f"{self._key!r} {cause}"}, "Ask for it as bytes")

        longest = max(strings, key=len, default=b"")
        if len(longest) * len(strings) > MAX_TEXT_CHARACTERS:
            rows.need_one_batch()
            refuse(longest, f"takes the batch's text past {MAX_TEXT_CHARACTERS} characters")
        texts = []
        for item in strings:
            try:
                texts.append(item.decode())
            except UnicodeError:
                refuse(item, "is not UTF-8 text")
            if item.endswith(b"\0"):  # NumPy would drop it.
                refuse(item, "ends in a NUL, unlike text")
        return np.array(texts, str)

    def _checked(self, rows: Rows) -> tuple[RecordBatch, Array, bool]:
        """The batch, the field's places in it, and whether no row needs the default."""
        batch: RecordBatch = rows[self._records]
        places = batch.places[self._row]
        if not (odd := _native.odd_rows(places, self._kind, self._length)):
            return batch, places, True
        if wrong := [row for row in odd if places[row]["kind"] or not self._spec.default]:
            self.refuse(rows, wrong)
        return batch, places, False

    def refuse(self, rows: Rows, wrong: list[int]) -> NoReturn:
        """Reports rows whose field is missing, or is not as it should be."""
        places = rows[self._records].places[self._row]
        rows.refuse({row: self._cause(rows, row, places[row]) for row in wrong})

    def _cause(self, rows: Rows, row: int, place: np.void) -> str:
        table, key, index = self._table, self._key, int(rows.indices[row])
        kind, count, noun = ValueKind(place["kind"]), place["count"], table.format.field
        has = f"Its {noun}s are {listed(table.outlines([index])[index] or ())}"
        if kind == ValueKind.NONE:
            return f"it has no {noun} {key!r}. {has}"
        if kind != self._kind:
            return f"{key!r} holds {_KIND_NAMES[kind]}, not {_KIND_NAMES[self._spec.kind]}. {has}"
        cause = f"{key!r} has {count} values, not {self._length or 1}. {has}"
        if self._spec.guessed and self._spec.type:  # The record is sound, and must not be skipped.
            raise DataError.in_file(
                table.path(index),
                f"{cause}. To read lists, pass features={{{key!r}: [{self._spec.type.__name__}]}}",
                rows.node,
            )
        return cause


class RecordFiles(FilesInRecords):
    """A field that holds an encoded file.

    A video decoder may want only pieces of a large file. The records are then read without this
    field, and the decoder reads those pieces from the shard itself.
    """

    info = TensorInfo.files()

    def __init__(self, records: Edge, key: str, reader: FieldReader) -> None:
        self._records, self._key, self._reader = records, key, reader
        self._table = table_as(RecordTable, records)

    def expect_pieces(self) -> None:
        self._table.leave_out(self._key)

    def evaluate(self, rows: Rows) -> Files:
        return self._reader.files(rows)

    def read(self, backend: Backend, rows: Rows) -> Work[Files]:
        files = self.evaluate(rows)
        if not (left_out := self._left_out(rows, files)):
            return files
        # Some other op wants them whole after all. A row without the field gets no bytes.
        ranges = np.array([left_out.get(row, (0, 0, 0)) for row in range(len(rows))])
        locations, places = Locations(*ranges.T), np.arange(len(rows))
        read = partial(self._table.files.read, backend, locate=lambda samples: locations)
        return (yield from for_some(rows, places, read))

    def open(self, backend: Backend, rows: Rows) -> Work[list[OpenFile]]:
        yield from ()  # It must be a generator, though it has nothing to wait for.
        files, stored = self.evaluate(rows), self._table.files
        left_out = self._left_out(rows, files)
        return [
            stored.stretch(*left_out[row]) if row in left_out else in_memory(files[row])
            for row in range(len(rows))
        ]

    def _left_out(self, rows: Rows, files: Files) -> dict[int, tuple[int, int, int]]:
        found = self._table.left_out(rows[self._records], rows, self._key)
        return {row: place for row, place in found.items() if not files.samples["size"][row]}
