"""A batch's masks, which stay outlines until they are drawn at their final size."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rocal import _native
from rocal._dtypes import Array
from rocal.graph.moves import Motion
from rocal.graph.ragged import bounds, kept_counts, owners, spans
from rocal.loaders.formats.coco.index import CocoIndex

_EMPTY = -1


@dataclass(frozen=True)
class CocoMasks:
    """A batch of the reader's `masks` edge.

    It only notes which annotations each sample has, and how their images have moved. `job` draws
    the masks, once their final size is known.
    """

    index: CocoIndex
    annotations: Array  # For each mask: its position in the index, or _EMPTY.
    # The next three are for each picture. A sample is one picture, unless it was mixed with others.
    counts: Array
    sizes: Array  # As annotated.
    motions: tuple[Motion, ...] = ()
    mixed: Array | None = None  # After a mosaic: the number of pictures in each sample.

    @property
    def shapes(self) -> Array:
        firsts = bounds(self._pictures)[:-1]
        return np.column_stack(
            [np.add.reduceat(self.counts, firsts), *self._all_sizes()[-1][:, firsts]]
        )

    @property
    def _pictures(self) -> Array:
        return np.ones_like(self.counts) if self.mixed is None else self.mixed

    def select(self, kept: Array) -> Self:
        counts = kept_counts(self.counts, kept)
        return replace(self, annotations=self.annotations[kept], counts=counts)

    def moved(self, motions: Sequence[Motion]) -> Self:
        if self.mixed is not None:
            motions = [motion.take(owners(self.mixed)) for motion in motions]
        return replace(self, motions=(*self.motions, *motions))

    def take(self, rows: Array) -> "CocoMasks":
        """Sample i of the result is sample `rows[i]`."""
        mixed = self._pictures[rows]
        pictures = spans(bounds(self._pictures)[rows], mixed)
        counts = self.counts[pictures]
        annotations = self.annotations[spans(bounds(self.counts)[pictures], counts)]
        motions = tuple(motion.take(pictures) for motion in self.motions)
        return CocoMasks(self.index, annotations, counts, self.sizes[:, pictures], motions, mixed)

    def joined(self, counts: Array) -> Self:
        """Sample i of the result has the masks of the next `counts[i]` samples."""
        return replace(self, mixed=np.add.reduceat(self._pictures, bounds(counts)[:-1]))

    def padded(self, lengths: Array) -> Self:
        """Adds empty masks, so that sample i has `lengths[i]`."""
        counts = self.counts.copy()
        counts[np.cumsum(self._pictures) - 1] += lengths - self.shapes[:, 0]
        annotations = np.full(counts.sum(), _EMPTY)
        annotations[spans(bounds(counts)[:-1], self.counts)] = self.annotations
        return replace(self, annotations=annotations, counts=counts)

    def job(self, address: int) -> _native.Job:
        return self._job(address, packed=False)

    def packed_job(self, address: int) -> _native.Job:
        return self._job(address, packed=True)

    def _job(self, address: int, packed: bool) -> _native.Job:
        index = self.index
        # An empty mask starts and ends at 0.
        ends = (self.annotations[:, None] + [0, 1]).clip(0)
        masks = np.column_stack(
            [owners(self.counts), index.polygon_starts[ends], index.run_starts[ends]]
        )
        matrices = np.reshape([m.matrix for m in self.motions], (-1, len(self.counts), 3, 3))
        return _native.draw_masks(
            address,
            masks,
            index.vertex_starts,
            index.vertices,
            index.runs,
            np.ascontiguousarray(self._all_sizes(), np.int64),
            matrices,
            packed,
        )

    def _all_sizes(self) -> list[Array]:
        """The pictures' sizes as annotated, and then after each motion."""
        return [self.sizes, *(motion.size for motion in self.motions)]
