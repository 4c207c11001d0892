"""Builds a stage's per-sample table from the crops, flips and resizes that it is made of."""

from typing import NamedTuple

import numpy as np

from rocal import _native
from rocal._dtypes import Array
from rocal.backends.tasks import Images, StageSpec, StageTask

_WIDEST_FILTER_RADIUS = 3  # Lanczos.


class Cells(NamedTuple):
    """Rectangles that together cover each result, and the image that each of them shows.

    Every row has the same number of cells, one row's after another's. A cell may have no size.
    """

    lenders: Array  # The row whose image it shows.
    start: Array
    size: Array
    shift: Array  # Where that image's top left corner lies in the result.
    whole: Array  # The size of each result.

    @property
    def each(self) -> int:
        return len(self.lenders) // self.whole.shape[1]

    def within(self, sizes: Array) -> "Cells":
        """Cut down to results of these sizes."""
        start = np.maximum(self.start, 0)
        end = np.minimum(self.start + self.size, sizes.repeat(self.each, axis=1))
        return self._replace(start=start, size=(end - start) * (end > start).all(axis=0))


class StagePlan:
    """Sums up a stage's crops, flips and resizes as one window and size for each sample.

    It starts as a plain copy of images of the given sizes. Fields are as in stage_sample.h.
    """

    def __init__(self, sizes: Array) -> None:
        self._zeros = np.zeros(sizes.shape, np.int64)
        self._origin = self._first = self._margin = self._zeros
        self._source_size = self._scaled_size = self._count = self.target_size = sizes
        self._flipped: Array | None = None
        self._sources: Array | None = None  # The source image of each result, if not its own.
        self._gathers = self._resamples = self._crops_result = False

    def crop(self, start: Array, size: Array) -> None:
        if self._flipped is not None:
            start = np.where(self._flipped, self._count - start - size, start)
        self._first = start if self._first is self._zeros else self._first + start
        self._count = self.target_size = size
        self._crops_result = self._resamples

    def flip(self, flipped: Array) -> None:
        self._flipped = flipped if self._flipped is None else self._flipped ^ flipped

    def gather(self, size: Array, *, resamples: bool) -> None:
        """Comes before any flip. Taps stay inside what earlier crops left."""
        self._origin, self._source_size, self._first = self._first, self._count, self._zeros
        self._scaled_size = self._count = self.target_size = size
        self._gathers, self._resamples = True, resamples

    def select(self, images: Array) -> None:
        """Result i becomes what result `images[i]` was."""
        self._sources = images if self._sources is None else self._sources[images]
        for name, pairs in vars(self).items():
            if isinstance(pairs, np.ndarray) and pairs.ndim == 2:
                setattr(self, name, pairs[:, images])

    def pad(self, margin: Array, size: Array) -> None:
        """Comes last."""
        self._margin, self.target_size = margin, size

    def source_window(self) -> tuple[Array, Array]:
        """The start and size of the window of the source that the stage reads."""
        if not self._gathers:
            return self._first, self._count
        if not self._crops_result:
            return self._origin, self._source_size
        ratio = self._source_size / self._scaled_size
        # Taps that would cross an edge shift inwards, so they can reach a whole filter's width.
        reach = 2 * _WIDEST_FILTER_RADIUS * np.maximum(ratio, 1) + 1
        start = np.maximum(self._first * ratio - reach, 0).astype(np.int64)
        end = np.minimum((self._first + self._count) * ratio + reach, self._source_size)
        return self._origin + start, end.astype(np.int64) - start

    def task(
        self,
        spec: StageSpec,
        args: Array,
        source: Images,
        target: Images,
        source_start: Array | None = None,
    ) -> StageTask:
        """`source_start` is where `source` begins, if it holds only a window of the images.

        The stage passes over the samples that have no size in `target`.
        """
        samples = _native.stage_samples(
            source.table if self._sources is None else source.table[:, self._sources],
            source.format.column_bytes,
            target.table,
            self._origin if source_start is None else self._origin - source_start,
            *(self._source_size, self._scaled_size, self._first, self._count, self._margin),
            self._zeros if self._flipped is None else self._flipped,
        )
        tap_words = 0
        if (gather := spec.gather).kind == "resample":
            filter = getattr(_native.Filter, gather.filter)
            tap_words = _native.plan_taps(samples, filter, gather.antialias)
        return StageTask(spec, samples, args, tap_words, source.branches or (source,), (), target)


class TilePlan(StagePlan):
    """A stage that pastes images into cells. To the kernels each cell is a sample of its own: a
    crop of one image, padded to the cell's size."""

    def __init__(self, sizes: Array, cells: Cells) -> None:
        super().__init__(sizes)
        self._cells, self.target_size = cells, cells.whole

    def crop(self, start: Array, size: Array) -> None:
        cells, moved = self._cells, start.repeat(self._cells.each, axis=1)
        self._cells = cells._replace(start=cells.start - moved, shift=cells.shift - moved)
        self.target_size = size

    def task(
        self,
        spec: StageSpec,
        args: Array,
        source: Images,
        target: Images,
        source_start: Array | None = None,
    ) -> StageTask:
        cells = self._cells.within(target.sizes)
        first = np.maximum(cells.start, cells.shift)
        end = np.minimum(cells.start + cells.size, cells.shift + source.sizes[:, cells.lenders])
        shows = (end > first).all(axis=0)
        plan = StagePlan(self._source_size)
        plan.select(cells.lenders)
        plan.crop((first - cells.shift) * shows, (end - first) * shows)
        plan.pad((first - cells.start) * shows, cells.size)
        windows = target.select(np.arange(len(args)).repeat(cells.each))
        windows.sizes[:] = cells.size
        windows.offsets += cells.start[0] * windows.row_bytes
        windows.offsets += cells.start[1] * target.format.column_bytes
        task = plan.task(spec, args.repeat(cells.each, axis=0), source, windows)
        task.target = target
        return task


def pair_with(task: StageTask, other: Images, order: Array | None) -> None:
    """Gives the steps of sample i the image `order[i]` of `other`, or by default its image i."""
    table, samples = other.table if order is None else other.table[:, order], task.samples
    samples["other_offset"], samples["other_row_bytes"], samples["other_plane_bytes"] = table[2:5]
    samples["other_branch"] = table[-1]
    task.others = other.branches or (other,)
