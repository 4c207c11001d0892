"""What the classes in `rocal.samplers` have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from rocal._dtypes import Array
from rocal.errors import ArgumentError
from rocal.graph.rows import RowIds
from rocal.graph.table import digest_of
from rocal.loaders.sampling.epochs import Division, RowEpoch
from rocal.loaders.sampling.lineup import Lineup
from rocal.loaders.sampling.order import Dealt
from rocal.loaders.sampling.selection import Selection


class Strategy(ABC):
    """One of rocal's own samplers. It holds only its arguments, so pipelines may share it."""

    _can_keep_order = False  # Whether it honours random_shuffle=False.

    @abstractmethod
    def _bind(self, selection: Selection, shuffles: bool) -> "SamplerLineup":
        """Makes the lineup for a pipeline's samples. Raises ArgumentError if they do not suit."""


class SamplerLineup(Lineup):
    """The lineup of a reader that was given a sampler."""

    description: str  # For a saved state.
    makes_batches = False

    def identity(self) -> dict[str, dict[str, Any]]:
        return {self.name: super().identity().get(self.name, {}) | {"sampler": self.description}}

    def dealt(
        self, number: int, division: Division, size: int, line: Callable[[], RowIds]
    ) -> RowEpoch:
        """An epoch whose ranks take turns at the batches of a line, which is made when needed.

        A bad sample's stand-in comes from the line too, and so is one that the sampler wants.
        """
        order = Dealt(size, line, division.sampling.num_shards, division.batch_size)
        return RowEpoch(number, order, division, lambda index: order.line.indices, self.groups)


def class_numbers(selection: Selection, classes: Any) -> Array:
    """Each kept sample's class, as its position among the sorted distinct classes."""
    values = selection.labels() if classes is None else selection.values("classes", classes)
    if values.ndim != 1 or (values.dtype == object and isinstance(values[0], np.ndarray)):
        raise ArgumentError("its sampler needs one class for each sample: give `classes`")
    if values.dtype == object:
        values = values.astype(str)
    return np.unique(values, return_inverse=True)[1].astype(np.int64, copy=False)


def copied(values: Any) -> Any:
    """Copies an array argument, which the user may change later. A field's name or None stays as it
    is."""
    return values if values is None or isinstance(values, str) else np.array(np.asarray(values))


def digest(values: Array) -> str:
    return digest_of(np.ascontiguousarray(values, values.dtype.newbyteorder("<")).reshape(-1))
