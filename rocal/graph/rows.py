"""The rows of the batch that is being planned, as an op sees them."""

import copy
import hashlib
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import numpy as np

from rocal import _native
from rocal._dtypes import Array
from rocal.backends.tasks import BadSamples, Fault
from rocal.errors import GraphError

if TYPE_CHECKING:
    from rocal.graph.node import Edge, Node

_INDEX_BITS = 36


@lru_cache(maxsize=4096)
def random_key(*parts: object) -> int:
    """Hashes a seed, a name and the like into a generator's key. Users' results depend on how."""
    digest = hashlib.blake2b("\0".join(map(str, parts)).encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little")


class RowIds(NamedTuple):
    """Says which sample each row of a batch is. A single int stands for a whole column."""

    indices: Array  # Its position in its data set.
    occurrences: Array | int = 0  # How often the sampler has yielded it before in this epoch.
    buckets: Array | int = 0  # Which of its sampler's sizes its batch is for.
    # In a branch of `fn.interleave`: how many samples the data sets before its own have.
    source_start: int = 0
    steps: Array | int = 0  # Its batch's number in the epoch, once the batch is being made.
    valid: Array | int = 1  # By then, false for filler and for the stand-ins of bad samples.

    @classmethod
    def joined(cls, parts: Sequence["RowIds"]) -> "RowIds":
        def column(place: int) -> Array | int:
            if all(isinstance(part[place], int) for part in parts):
                return 0
            return np.concatenate([np.broadcast_to(p[place], len(p.indices)) for p in parts])

        return cls(np.concatenate([part.indices for part in parts]), column(1), column(2))

    def select(self, rows: Array) -> "RowIds":
        columns = self.occurrences, self.buckets, self.steps, self.valid
        occurrences, buckets, *rest = (c if isinstance(c, int) else c[rows] for c in columns)
        return RowIds(self.indices[rows], occurrences, buckets, self.source_start, *rest)

    def from_step(self, step: int, batches: int) -> "RowIds":
        """Numbers the rows as so many `batches` of one size, the first of which is at `step`."""
        if batches == 1:
            return self._replace(steps=int(step))
        steps = np.arange(step, step + batches).repeat(len(self.indices) // batches)
        return self._replace(steps=steps)

    def for_draws(self) -> Array:
        """One number for each row, which decides its draws. A repeated sample gets a new one."""
        return self.indices + (self.source_start + (self.occurrences << _INDEX_BITS))


class Rows:
    """What an op knows of the batch: its samples, its draws, and the values of earlier nodes.

    A node that works on sequences sees a row for each frame. The rows may be those of several
    `batches` of one size, so an op that looks across its batch uses `largest` or `previous`.
    """

    node: "Node"  # The one being planned.
    why_absent = "which no output of the pipeline uses"  # Said of a node that has no value.

    def __init__(
        self,
        seed: int,
        epoch: int,
        ids: RowIds,
        coming: Callable[[], Iterable[Array]] = tuple,
        kept: dict[Any, Any] | None = None,
        batches: int = 1,
    ) -> None:
        self.seed = seed
        self.epoch = epoch
        self.ids = ids
        # `samples` has each sample's index in the data set, and `sample_ids` the number that its
        # draws depend on. `indices` and `draw_ids` repeat them for each frame of a sequence.
        self.samples = self.indices = ids.indices
        self.sample_ids = self.draw_ids = ids.for_draws()
        self.coming = coming  # The samples of the batches that follow, for reading ahead.
        # What was read lasts here while a batch is tried again with other samples in some rows.
        self.kept = {} if kept is None else kept
        self.batches = batches
        self.frames = 1
        self.unturned: Collection[Node] = ()  # The files that are decoded as they are stored.
        self.values: dict[Node, Any] = {}
        self.largest_seen: list[bytes] = []  # What `largest` has returned.

    def turn_to(self, node: "Node") -> None:
        """Makes these the rows that `node` sees: with its draws, and a row for each frame."""
        self.node = node
        if self.frames != (frames := node.action.info.sequence_length or 1):
            self.frames = frames
            self.indices = self.samples.repeat(frames)
            self.draw_ids = self.sample_ids.repeat(frames)

    def seen_by(self, node: "Node") -> "Rows":
        """A copy that is turned to another node."""
        view = copy.copy(self)
        view.turn_to(node)
        return view

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, edge: "Edge") -> Any:
        """An input's value: numbers, Files, Frames, records, or an image edge's sizes."""
        return self.values[edge.node]

    def pair(self, vertical: float | Array, horizontal: float | Array, dtype: type) -> Array:
        """[2, rows] from two constants or arrays."""
        result: Array = np.empty((2, len(self)), dtype)
        result[0], result[1] = vertical, horizontal
        return result

    def largest(self, values: Array) -> Array:
        """For values [rows, columns]: each column's largest in each batch, as [batches, columns].

        Ops must get it here, so that a batch is made anew if a stand-in changes it.
        """
        result = values.reshape(self.batches, -1, values.shape[1]).max(axis=1)
        self.largest_seen.append(result.tobytes())
        return result

    def previous(self) -> Array:
        """For each row: that of the sample before it. A batch's first goes with its last."""
        places = np.arange(len(self)).reshape(self.batches, -1)
        return np.concatenate([places[:, -self.frames :], places[:, : -self.frames]], 1).reshape(-1)

    def places(self) -> Array:
        """For each sample: its place in its batch."""
        return np.arange(len(self.samples)) % (len(self.samples) // self.batches)

    def need_one_batch(self) -> None:
        """Fails a group of batches, so that they are made one by one. It is for rare cases."""
        if self.batches > 1:
            raise GraphError("its batches must be made one by one").at(self.node)

    def key(self, stream: str = "") -> int:
        """The key of one of the node's independent streams of draws."""
        return random_key(self.seed, self.node.name, stream)

    def uniform(
        self, count: int = 1, stream: str = "", *, per_frame: bool = False, per_batch: bool = False
    ) -> Array:
        """[count, rows] draws in (0, 1) that depend on seed, epoch, sample and node alone.

        With `per_batch`, the batch's step takes the sample's place.
        """
        ids = self.sample_ids if per_frame else self.draw_ids
        if per_batch:
            steps = np.broadcast_to(self.ids.steps, len(self.samples))
            ids = steps.repeat(1 if per_frame else self.frames)
        if not per_frame:
            return _native.uniform(self.key(stream), self.epoch, ids, count)
        draws = _native.uniform(self.key(stream), self.epoch, ids, self.frames * count)
        return draws.reshape(self.frames, count, -1).transpose(1, 2, 0).reshape(count, -1)

    def refuse(
        self, causes: dict[int, str], advice: str = "", *, graph_at_fault: bool = False
    ) -> NoReturn:
        """Reports some rows as bad samples. The error advises replacing their files.

        If the graph may be to blame instead, `advice` says what to change in it, as a sentence
        without its full stop. If the data plays no part, pass `graph_at_fault`: no other sample
        would do better, so it raises GraphError.
        """
        if advice:
            causes = {row: f"{cause}. {advice}" for row, cause in causes.items()}
        if graph_at_fault:
            raise GraphError(causes[min(causes)]).at(self.node)
        node, advised = str(self.node), bool(advice)
        faults = {int(row): Fault(node, cause, advised=advised) for row, cause in causes.items()}
        raise BadSamples(faults).by_sequence(self.frames)

    def refuse_where(
        self,
        wrong: Array,
        cause: str | Callable[[int], str],
        advice: str = "",
        *,
        graph_at_fault: bool = False,
    ) -> None:
        """Refuses any rows that are `wrong`, for one cause or for each row's own."""
        if wrong.any():
            bad = np.flatnonzero(wrong).tolist()
            causes = {row: cause if isinstance(cause, str) else cause(row) for row in bad}
            self.refuse(causes, advice, graph_at_fault=graph_at_fault)

    def refuse_unlike(
        self,
        sizes: Array,
        others: Array,
        cause: str,
        advice: str = "",
        *,
        graph_at_fault: bool = False,
    ) -> None:
        """Refuses the rows whose `sizes` differ from `others`. `cause` has a {} for each size."""
        self.refuse_where(
            (sizes != others).any(axis=0),
            lambda row: cause.format(*(f"{s[1, row]}x{s[0, row]}" for s in (sizes, others))),
            advice,
            graph_at_fault=graph_at_fault,
        )
