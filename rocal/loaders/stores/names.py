"""Millions of file names, without a Python object for each."""

import os
from collections.abc import Iterable, Iterator
from typing import Self

import numpy as np

from rocal._dtypes import Array
from rocal.graph.ragged import spans

_SCAN_BYTES = 2**20


class Names:
    """A list of names, held as one array of bytes with a NUL after each.

    Native threads and forked processes can share that array.
    """

    def __init__(self, packed: Array) -> None:
        self.packed = packed
        # A piece at a time, as a mask of all the bytes would double their memory.
        pieces = [packed[at : at + _SCAN_BYTES] for at in range(0, len(packed), _SCAN_BYTES)]
        count = len(packed) - sum(map(np.count_nonzero, pieces))
        self.starts, found = np.zeros(count + 1, np.int64), 1
        for number, piece in enumerate(pieces):
            ends = np.flatnonzero(piece == 0)
            self.starts[found : found + len(ends)] = number * _SCAN_BYTES + ends + 1
            found += len(ends)

    @classmethod
    def of(cls, names: Iterable[str]) -> Self:
        return cls(np.frombuffer(os.fsencode("\0".join([*names, ""])), np.uint8))

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, number: int) -> str:
        return os.fsdecode(self.packed[self.starts[number] : self.starts[number + 1] - 1].tobytes())

    def __iter__(self) -> Iterator[str]:
        return map(self.__getitem__, range(len(self)))

    def select(self, numbers: Array) -> Self:
        return type(self)(self.packed[spans(self.starts[numbers], np.diff(self.starts)[numbers])])
