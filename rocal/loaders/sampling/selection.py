"""Which of a data set's samples an epoch may take: a reader's `subset` and `where`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rocal._dtypes import Array
from rocal.compiler.program import Program
from rocal.errors import ArgumentError, DataError, GraphError
from rocal.graph.node import Node
from rocal.graph.table import digest_of
from rocal.loaders.sampling.fields import NoSuchField, field_chunks, readers_of

SELECTION_ARGUMENTS = ("subset", "where", "sampler", "batch_sampler")
_USUAL_LABELS = ("label", "labels", "cls", "image/class/label")


def selection_arguments(
    *,
    subset: Sequence[int] | Sequence[bool] | Array | None = None,
    where: Callable[[Mapping[Any, Any]], Array] | None = None,
    sampler: Iterable[int] | object | None = None,
    batch_sampler: Iterable[Sequence[int]] | object | None = None,
) -> None:
    """Declares these arguments, for `@sharing` to add to every reader. See docs/samplers.md."""


@dataclass(eq=False)
class Subset:
    """A copy of a reader's `subset`. A graph would turn a bare array into a list."""

    values: Array


@dataclass(eq=False)
class GivenSampler:
    """A reader's `sampler` or `batch_sampler`: the user's own object, which they may yet change."""

    sampler: Any
    batched: bool
    passes: int = 0  # How often it has been gone through.
    latest: Any = None  # What it gave the last time.


def wrap_selection(arguments: dict[str, Any]) -> dict[str, Any]:
    """A reader's arguments, with these in the form that its node keeps.

    They may be in it already, as one reader may call another.
    """
    wrapped = dict(arguments)
    if "subset" in arguments and not isinstance(arguments["subset"], Subset):
        wrapped["subset"] = Subset(_subset_values(arguments["subset"]))
    if "where" in arguments and not callable(arguments["where"]):
        raise ArgumentError(
            'where must be a function of the fields, such as lambda fields: fields["label"] < 10'
        )
    if "sampler" in arguments and "batch_sampler" in arguments:
        raise ArgumentError("give sampler or batch_sampler, not both")
    for name in ("sampler", "batch_sampler"):
        if name in arguments and not isinstance(arguments[name], GivenSampler):
            wrapped[name] = GivenSampler(arguments[name], name == "batch_sampler")
    return wrapped


def _subset_values(subset: Any) -> Array:
    try:
        values = np.asarray(
            sorted(subset) if isinstance(subset, set | frozenset) else subset
        ).copy()
    except ValueError:
        raise ArgumentError("subset must be a flat list of indices, with no lists in it") from None
    if values.ndim != 1 or (len(values) and values.dtype.kind not in "biu"):
        raise ArgumentError(
            "subset must be a list of indices, or a mask with a bool for each sample, not "
            f"{values.dtype} {list(values.shape)}"
        )
    return values if values.dtype == bool else values.astype(np.int64, copy=False)


class Selection:
    """The samples that a program's readers keep, in order.

    A sampler's indices are *places* in this list. `indices` turns them into indices in the data
    set.
    """

    def __init__(self, program: Program) -> None:
        self.program, self.reader, self.table = program, program.reader, program.table
        self.total = len(self.table)
        self.kept = self._find_kept()  # Their indices in the data set. None if all are kept.
        self.branches = [Selection(branch) for branch in program.branches]

    def __len__(self) -> int:
        return self.total if self.kept is None else len(self.kept)

    def is_outdated(self) -> bool:
        """Whether some data set no longer has the length that it had."""
        changed = any(len(table) != self.total for table in self.program.tables.values())
        return changed or any(branch.is_outdated() for branch in self.branches)

    def indices(self, places: Array) -> Array:
        return places if self.kept is None else self.kept[places]

    @cached_property
    def digest(self) -> str | None:
        return None if self.kept is None else digest_of(np.ascontiguousarray(self.kept, "<i8"))

    def values(self, argument: str, given: Any) -> Array:
        """A sampler's argument, such as its weights, as a value for each kept sample.

        `given` is the name of a field, or has a value for each sample of either the whole data set
        or the selection.
        """
        values = self.field(given) if isinstance(given, str) else np.asarray(given)
        count = len(values) if values.ndim else 0
        if count not in (self.total, len(self)):
            kept = "" if self.kept is None else f", of which {len(self)} are kept"
            raise ArgumentError(f"{argument} has {count} values for {self.total} samples{kept}")
        if self.kept is None or count != self.total:
            return values
        if count == len(self) and not isinstance(given, str) and (np.diff(self.kept) != 1).any():
            raise ArgumentError(
                f"subset has as many indices as there are samples, so {argument} could be in the "
                "order of either. Leave out subset, or name a field"
            )
        return values[self.kept]

    def field(self, name: Any) -> Array:
        """A field's value for every sample of the data set, kept or not."""
        readers = {node: readers_of(node) for node in self.program.tables}
        if not (owner := next((node for node in readers if name in readers[node]), None)):
            known = ", ".join(repr(each) for own in readers.values() for each in own)
            raise ArgumentError(f"the samples have no field {name!r}. Their fields are {known}")
        if isinstance(readers[owner][name], Mapping):
            raise ArgumentError(f"the field {name!r} has fields of its own, and not a plain value")
        return np.concatenate([fields[name] for fields in field_chunks(owner)])

    def labels(self) -> Array:
        """Each kept sample's label: the field that `fn.class_ids` takes, or else one with a usual
        name."""
        return self.field(self._label_field())[self.indices(np.arange(len(self)))]

    def _label_field(self) -> Any:
        for node in self.program.tables:
            readers = readers_of(node)
            if len(node.label_fields) == 1:
                return node.label_fields[0]
            if not node.label_fields:
                for name in _USUAL_LABELS:
                    if name in readers:
                        return name
        raise ArgumentError("its sampler cannot tell which field has the classes: give `classes`")

    def _find_kept(self) -> Array | None:
        order: Array | None = None
        wanted: Array | None = None
        for node, mask in self._masks():
            wanted = mask if wanted is None else wanted & mask
            if not wanted.any():
                raise DataError(f"none of the {self.total} samples is left").at(node)
        for node in self.program.tables:
            if (subset := node.arguments.get("subset")) and subset.values.dtype != bool:
                own = self._checked_indices(node, subset.values)
                if order is not None and not np.array_equal(order, own):
                    raise GraphError("readers in step must have the same subset").at(node)
                order = own
        if wanted is None:
            return order
        if order is None:
            return None if wanted.all() else np.flatnonzero(wanted)
        if not wanted[order].any():
            raise DataError(f"none of the subset's {len(order)} samples is left").at(self.reader)
        return order[wanted[order]]

    def _masks(self) -> Iterable[tuple[Node, Array]]:
        """Yields each mask of the samples to keep, with the node that it comes from."""
        for node in self.program.tables:
            if (subset := node.arguments.get("subset")) and subset.values.dtype == bool:
                if len(subset.values) != self.total:
                    problem = f"subset has {len(subset.values)} bools for {self.total} samples"
                    raise GraphError(problem).at(node)
                yield node, subset.values
            if "where" in node.arguments:
                yield node, _where(node)
        for node in self.program.nodes:
            if (mask := node.samples_with_files()) is not None:
                yield node, mask

    def _checked_indices(self, node: Node, indices: Array) -> Array:
        if not len(indices):
            raise GraphError("subset is empty").at(node)
        if len(outside := indices[(indices < 0) | (indices >= self.total)]):
            problem = f"subset has the index {outside[0]}, and there are {self.total} samples"
            raise GraphError(problem).at(node)
        if len(indices) == self.total > 2 and indices.max() <= 1:
            raise GraphError("subset looks like a mask of 0s and 1s: give it as bools").at(node)
        return indices


def _where(node: Node) -> Array:
    """Calls a reader's `where`. An unreadable sample is kept, so that its batch reports it."""
    masks = []
    for fields in field_chunks(node):
        try:
            mask = np.asarray(node.arguments["where"](fields))
        except NoSuchField as error:
            raise GraphError(f"in where, {error.args[0]}").at(node) from None
        if mask.dtype != bool or mask.shape != fields.unreadable.shape:
            raise GraphError(
                f"where must return a bool for each of the {len(fields.unreadable)} samples that "
                f"it is given, not {mask.dtype} {list(mask.shape)}"
            ).at(node)
        masks.append(mask | fields.unreadable)
    return np.concatenate(masks)
