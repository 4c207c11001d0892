"""A data set, as a format presents it: a table with a row for each sample."""

import hashlib
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from rocal._dtypes import Array
from rocal.errors import DataError
from rocal.graph.rows import Rows

if TYPE_CHECKING:
    from rocal.graph.actions import FileField, Interleave, Read

# How many blocks are read side by side when blocks are shuffled. Users' orders depend on it.
BLOCKS_AT_ONCE = 256

# By a field's name: what gives its values for some consecutive samples, or else the field's own
# fields. The values may be a masked array, in which the bad samples are masked.
FieldReaders = Mapping[Any, "Callable[[range], Array] | FieldReaders"]


class Table(ABC):
    """Knows how many samples a data set has, and what to call each. Its fields are edges.

    A format needs only `__len__`, `name` and `contents`. The rest has defaults.
    """

    root = ""  # The folder or file that the user named.
    labels: Array | None = None  # int64, if each sample has one.
    class_names: Sequence[str] | Mapping[int, str] = ()  # By label.
    # Why the labels are probably wrong. It is raised only if the program uses them.
    label_doubt = ""
    groups: Array | None = None  # A number for each sample, which its batch should share.
    sequence_length: int | None = None  # The frames in each sample.
    # Whether the user's own code makes the samples, and so may make others after an epoch.
    mutable = False
    repeats = True  # Whether a sample may be asked for again, as in a later epoch.
    workers = 0  # The processes that run that code, which batches in flight must keep busy.
    shards_itself = False  # Whether that code is the only place to share them among ranks.

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def name(self, index: int) -> str:
        """A sample's path from the data set's root, or its key."""

    @abstractmethod
    def contents(self) -> "FileField | Read | Interleave":
        """What a batch reads of its samples: a file for each, or records that have fields."""

    def path(self, index: int, frame: int = 0) -> str:
        """For errors: the file that holds a sample, or one of its frames."""
        return os.path.join(self.root, self.name(index))

    def base_name(self, index: int) -> str:
        """What rocAL calls a sample."""
        return os.path.basename(self.name(index))

    def fields(self) -> FieldReaders:
        """What `where` and the samplers can look at."""
        fields = {"name": lambda samples: np.array([*map(self.name, samples)])}
        return fields if self.labels is None else fields | {"label": self._labels_of}

    def _labels_of(self, samples: range) -> Array:
        if self.label_doubt:
            raise DataError(self.label_doubt)
        assert self.labels is not None
        return self.labels[samples.start : samples.stop].copy()

    @cached_property
    def fingerprint(self) -> str:
        """Tells a saved state whether this is the same data set. It may have moved."""
        names = "".join(f"{self.name(index)}\0" for index in range(len(self)))
        return digest_of(os.fsencode(names), b"" if self.labels is None else self.labels)

    def reorder(self, order: Array) -> bool:
        """Before anything is read, makes sample i what `order[i]` was. False if it cannot."""
        return False

    def shuffle_block_size(self, sharded: bool) -> int:
        """How many consecutive samples a shuffle should keep together, unless the user says.

        If `sharded`, every rank must find the same number, whatever its machine is like.
        """
        return 1

    def states_sizes(self, rows: Rows) -> Array | bool:
        """For each sample: whether the table knows the size that its image was annotated at."""
        return False

    def check_sizes(  # noqa: B027
        self, rows: Rows, sizes: Array, orientations: Array, turned: bool
    ) -> None:
        """Refuses the images that a decoder makes at another size than they were annotated at."""


def digest_of(*parts: bytes | Array) -> str:
    """For a fingerprint. Arrays must be contiguous and little-endian."""
    digest = hashlib.blake2b(digest_size=8)
    for part in parts:
        digest.update(part if isinstance(part, bytes) else part.data)
    return digest.hexdigest()
