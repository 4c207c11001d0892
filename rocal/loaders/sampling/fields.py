"""The fields of a data set's samples, as `where` and the samplers look at them."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from rocal._dtypes import Array
from rocal.graph.node import Node
from rocal.graph.table import FieldReaders
from rocal.graph.walk import tables_in

ROWS_AT_ONCE = 2**20


class NoSuchField(KeyError):
    """The samples have no field of that name.

    It is a KeyError so that `Fields.get` works, and a class of its own so that it can be told from
    a KeyError in the user's code.
    """


class Fields(Mapping[Any, Any]):
    """Some consecutive samples' fields, each of which is read when it is first asked for."""

    def __init__(
        self, readers: FieldReaders, samples: range, unreadable: Array | None = None
    ) -> None:
        self._readers, self._samples = readers, samples
        # The samples for which some field holds only a placeholder, because they are bad.
        self.unreadable = np.zeros(len(samples), bool) if unreadable is None else unreadable
        self._values: dict[Any, Any] = {}

    def __getitem__(self, name: Any) -> Any:
        """An array with an item for each sample, or the mapping of a field that has fields."""
        if name not in self._values:
            self._values[name] = self._read(name)
        return self._values[name]

    def __contains__(self, name: object) -> bool:
        return name in self._readers

    def __iter__(self) -> Iterator[Any]:
        return iter(self._readers)

    def __len__(self) -> int:
        return len(self._readers)

    def _read(self, name: Any) -> Any:
        try:
            read = self._readers[name]
        except KeyError:
            known = ", ".join(map(repr, self._readers))
            raise NoSuchField(
                f"the samples have no field {name!r}. Their fields are {known}"
            ) from None
        if isinstance(read, Mapping):
            return Fields(read, self._samples, self.unreadable)
        values = read(self._samples)
        if isinstance(values, np.ma.MaskedArray):
            self.unreadable |= np.ma.getmaskarray(values).reshape(len(values), -1).any(axis=1)
            return values.data
        return values


def readers_of(dataset: Node) -> FieldReaders:
    return dataset.fields if dataset.fields is not None else tables_in([dataset])[dataset].fields()


def field_chunks(dataset: Node) -> Iterator[Fields]:
    """Yields the fields of all of a data set's samples, in order, ROWS_AT_ONCE at a time."""
    readers, count = readers_of(dataset), len(tables_in([dataset])[dataset])
    for start in range(0, count, ROWS_AT_ONCE):
        yield Fields(readers, range(start, min(start + ROWS_AT_ONCE, count)))
