"""A batch's masks, which stay outlines until they are drawn at their final size."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rocal import _native
from rocal._dtypes import Array
from rocal.graph.moves import Motion
from rocal.graph.ragged import kept_counts, owners, spans
from rocal.loaders.formats.coco.index import CocoIndex

_EMPTY = -1


@dataclass(frozen=True)
class CocoMasks:
    """The value of the reader's `masks` edge, before and after it follows its images."""

    index: CocoIndex
    annotations: Array  # For each mask: its position in the index, or _EMPTY.
    counts: Array
    sizes: Array  # Of the images as annotated.
    motions: tuple[Motion, ...] = ()

    @property
    def shapes(self) -> Array:
        return np.column_stack([self.counts, *self._all_sizes()[-1]])

    def select(self, kept: Array) -> Self:
        counts = kept_counts(self.counts, kept)
        return replace(self, annotations=self.annotations[kept], counts=counts)

    def moved(self, motions: Sequence[Motion]) -> Self:
        return replace(self, motions=(*self.motions, *motions))

    def padded(self, counts: Array) -> Self:
        annotations = np.full(counts.sum(), _EMPTY)
        annotations[spans(np.cumsum(counts) - counts, self.counts)] = self.annotations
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
        return [self.sizes, *(motion.size for motion in self.motions)]
