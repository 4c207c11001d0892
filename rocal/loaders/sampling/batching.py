"""The samplers that decide which samples share a batch."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rocal import _native
from rocal._dtypes import Array
from rocal.errors import ArgumentError
from rocal.graph.arguments import integer, plain, side_pair
from rocal.graph.ragged import bounds, spans
from rocal.graph.rows import RowIds, random_key
from rocal.loaders.sampling import drawing
from rocal.loaders.sampling.epochs import BatchEpoch, Batches, Division, Epoch, StandIns
from rocal.loaders.sampling.lineup import Settled
from rocal.loaders.sampling.selection import Selection
from rocal.loaders.sampling.strategy import SamplerLineup, Strategy, class_numbers, copied, digest
from rocal.runtime.survey import header_sizes
from rocal.types import LastBatch


class _GroupLineup(SamplerLineup):
    """The base of the lineups that make batches by a group that each sample is in, such as its
    class. A bad sample's stand-in comes from the same group."""

    makes_batches = True

    def __init__(self, selection: Selection, groups: Array) -> None:
        super().__init__(selection)
        self._group_of_place, self._indices = groups, selection.indices(np.arange(len(groups)))
        self._group_of_sample = np.zeros(selection.total, np.int64)
        self._group_of_sample[self._indices] = groups

    @property
    def _stand_ins(self) -> StandIns:
        return lambda index: self._indices[self._group_of_place == self._group_of_sample[index]]


class PerClass(Strategy):
    """Batches of P classes with K samples each, as metric learning and re-identification use.

    K is `samples_per_class`, and P is the batch size over K. All classes come equally often, and
    one with fewer than K samples repeats some. An epoch has as many steps as it would without this.

    Args:
        classes: As in `Balanced`.
    """

    def __init__(
        self, samples_per_class: int, classes: Sequence[Any] | Array | str | None = None
    ) -> None:
        self._per_class = integer("samples_per_class", samples_per_class, 1, 2**24)
        self._classes = copied(classes)

    def _bind(self, selection: Selection, shuffles: bool) -> SamplerLineup:
        return _PerClassLineup(selection, class_numbers(selection, self._classes), self._per_class)


class _PerClassLineup(_GroupLineup):
    """The lineup of PerClass. It goes through the classes in rounds, and no class comes twice in a
    round."""

    def __init__(self, selection: Selection, classes: Array, each: int) -> None:
        super().__init__(selection, classes)
        self._per_class, self._count = each, int(classes.max()) + 1
        self.description = f"PerClass({each}, #{digest(classes)})"

    def epoch(self, number: int, division: Division, settled: Settled) -> Epoch:
        key, each, classes_per_batch = (
            division.key(self.name, number),
            self._per_class,
            self._classes_per_batch(division),
        )
        shards = division.sampling.num_shards
        count = -(-len(self.selection) // (division.batch_size * shards)) * shards
        in_round = self._count - self._count % classes_per_batch
        rounds = -(-count * classes_per_batch // in_round)
        draws = drawing.uniform(key, rounds * self._count).reshape(rounds, self._count)
        classes = draws.argsort(axis=1, kind="stable")[:, :in_round].reshape(-1)[
            : count * classes_per_batch
        ]
        turns = _native.occurrences(classes, self._count)[:, None] * each + np.arange(each)
        members = drawing.Members(random_key(key, "members"), self._group_of_place)
        rows = self.rows_at(members.take(classes.repeat(each), turns.reshape(-1)))
        batches = Batches(rows, np.arange(count + 1) * division.batch_size, each)
        return BatchEpoch(number, batches, division, self._stand_ins, self._rebatch)

    def _classes_per_batch(self, division: Division) -> int:
        classes_per_batch, spare = divmod(division.batch_size, self._per_class)
        if spare or classes_per_batch > self._count:
            raise ArgumentError(
                f"batch_size is {division.batch_size}, and must be samples_per_class, which is "
                f"{self._per_class}, times a number of classes, of which there are {self._count}"
            )
        return classes_per_batch

    def _rebatch(self, left: Batches, division: Division) -> Batches:
        """Makes batches of another size from what an epoch has left. A class's K rows stay
        together."""
        if np.diff(left.bounds).max() == division.batch_size:
            return left
        classes = self._group_of_sample[left.rows.indices[:: self._per_class]]
        rounds = _native.occurrences(classes, self._count)
        order = np.argsort(rounds, kind="stable") * self._per_class
        drops = division.sampling.last_batch_policy == LastBatch.DROP
        starts, sizes = _cut(np.bincount(rounds), self._classes_per_batch(division), 1, drops)
        taken = spans(order[spans(starts, sizes)], np.full(sizes.sum(), self._per_class))
        return Batches(left.rows.select(taken), bounds(sizes * self._per_class), self._per_class)


class AspectRatio(Strategy):
    """Puts each image in the bucket whose shape is nearest to its own, and takes each batch from
    one bucket. The reader's edge `bucket_size` has that bucket's size, for `fn.resize`.

    Every sample comes once. In a step all ranks take the same bucket, unless it has too few
    samples for that. It shuffles, unless the reader has `random_shuffle=False`.

    Args:
        sizes: Each bucket's (height, width).
        shapes: Each sample's (height, width), or the names of two fields that have them. By default
            the images' headers are read, which takes a pass over the data set.
    """

    _can_keep_order = True

    def __init__(
        self,
        sizes: Sequence[tuple[int, int]],
        shapes: Sequence[tuple[int, int]] | Array | tuple[str, str] | None = None,
    ) -> None:
        listed = plain(sizes)
        pairs = isinstance(listed, list) and all(np.shape(size) == (2,) for size in listed)
        if not pairs or not listed:
            raise ArgumentError(f"sizes must be a list of (height, width), not {sizes!r}")
        self._sizes = np.hstack([side_pair("sizes", size, 1) for size in listed]).T
        self._shapes = copied(shapes)

    def _bind(self, selection: Selection, shuffles: bool) -> SamplerLineup:
        return _BucketLineup(selection, self._nearest(self._shapes_of(selection)), self, shuffles)

    def _shapes_of(self, selection: Selection) -> Array:
        """The [N, 2] heights and widths of the kept samples. An unreadable image has zeros."""
        if self._shapes is None:
            return header_sizes(selection.program, selection.indices(np.arange(len(selection))))
        if self._shapes.dtype.kind == "U" and self._shapes.shape == (2,):
            shapes = np.column_stack([selection.values("shapes", str(n)) for n in self._shapes])
        else:
            shapes = selection.values("shapes", self._shapes)
        if shapes.shape[1:] != (2,) or shapes.dtype.kind not in "iuf":
            raise ArgumentError("shapes must have a height and a width for each sample")
        if len(wrong := np.flatnonzero(~(shapes > 0).all(axis=1))):
            index = selection.indices(wrong)[0]
            raise ArgumentError(f"shapes has {shapes[wrong[0]].tolist()} for sample {index}")
        return shapes

    def _nearest(self, shapes: Array) -> Array:
        """Each shape's bucket: the one with the nearest aspect ratio, and among those the nearest
        area."""
        sides = np.maximum(shapes, 1).astype(np.float64)
        ratios, areas = np.log(sides[:, 0] / sides[:, 1]), np.log(sides.prod(axis=1))
        buckets, least = np.zeros(len(sides), np.int64), np.full(len(sides), np.inf)
        for number, (height, width) in enumerate(self._sizes.tolist()):
            distance = abs(ratios - np.log(height / width))
            distance += 1e-9 * abs(areas - np.log(height * width))
            buckets[distance < least] = number
            np.minimum(least, distance, out=least)
        return buckets


class _BucketLineup(_GroupLineup):
    """The lineup of AspectRatio. It cuts each bucket into steps, and then mixes the steps."""

    def __init__(
        self, selection: Selection, buckets: Array, sampler: AspectRatio, shuffles: bool
    ) -> None:
        super().__init__(selection, buckets)
        self._shuffles = shuffles
        self.description = f"AspectRatio(#{digest(sampler._sizes)}, #{digest(buckets)}, {shuffles})"

    def epoch(self, number: int, division: Division, settled: Settled) -> Epoch:
        size, key = len(self.selection), division.key(self.name, number)
        places = drawing.shuffled(key, size) if self._shuffles else np.arange(size)
        batches = self._batches(
            self.rows_at(places)._replace(buckets=self._group_of_place[places]), division
        )
        return BatchEpoch(
            number,
            batches,
            division,
            self._stand_ins,
            lambda left, new: self._batches(left.rows, new),
        )

    def _batches(self, rows: RowIds, division: Division) -> Batches:
        """Sorts rows into batches by bucket. Steps come in the order of their first rows, so
        shuffled rows give shuffled steps."""
        shards, buckets = division.sampling.num_shards, np.asarray(rows.buckets)
        order, counts = np.argsort(buckets, kind="stable"), np.bincount(buckets)
        drops = division.sampling.last_batch_policy == LastBatch.DROP
        starts, sizes = _cut(counts, division.batch_size, shards, drops)
        own = buckets[order[starts]]
        turns = _native.occurrences(own, len(counts))
        firsts = order[starts[np.arange(len(own)) - turns % shards]]
        # A step that lacks a batch for some rank would put the later ones out of step.
        lacking = turns >= np.bincount(own)[own] // shards * shards
        steps = np.lexsort((firsts, lacking))
        taken = order[spans(starts[steps], sizes[steps])]
        return Batches(rows.select(taken), bounds(sizes[steps]), 1)


def _cut(counts: Array, most: int, shards: int, drops: bool) -> tuple[Array, Array]:
    """Cuts groups of `counts` rows, which lie end to end, into batches of at most `most` rows.

    Returns each batch's start and size. If a group has enough rows, its number of batches is a
    multiple of `shards`. With `drops`, only the full batches are kept.
    """
    starts, sizes = [], []
    for start, count in zip(bounds(counts).tolist(), counts.tolist(), strict=False):
        full = count // most if drops else count // (most * shards) * shards
        if not drops and full and 0 < count - full * most < shards and most > 1:
            full -= shards  # The last two steps share what is left.
        spare = 0 if drops else count - full * most
        parts = min(-(-spare // (most * shards)) * shards, spare)
        own = np.r_[np.full(full, most), (spare + np.arange(parts)[::-1]) // max(parts, 1)]
        starts.append(start + bounds(own)[:-1])
        sizes.append(own)
    return np.concatenate(starts).astype(np.int64), np.concatenate(sizes).astype(np.int64)
