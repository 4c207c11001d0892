"""Builds a stage's per-sample table from the crops, flips and resizes that it is made of."""

from collections.abc import Sequence

import numpy as np

from rocal import _native
from rocal._dtypes import Array
from rocal.backends.tasks import Images, StageSpec, StageTask

_WIDEST_FILTER_RADIUS = 3  # Lanczos.


class StagePlan:
    """Starts as a plain copy of images of the given sizes. Fields are as in stage_sample.h."""

    def __init__(self, sizes: Array) -> None:
        self._zeros = np.zeros_like(sizes)
        self._origin = self._first = self._margin = self._zeros
        self._source_size = self._scaled_size = self._count = self.target_size = sizes
        self._flipped: Array | None = None
        self._sources: Array | None = None  # The source image of each result, if not its own.
        self._resamples = self._crops_result = False

    def crop(self, start: Array, size: Array) -> None:
        if self._flipped is not None:
            start = np.where(self._flipped, self._count - start - size, start)
        self._first = start if self._first is self._zeros else self._first + start
        self._count = self.target_size = size
        self._crops_result = self._resamples

    def flip(self, flipped: Array) -> None:
        self._flipped = flipped if self._flipped is None else self._flipped ^ flipped

    def resample(self, size: Array) -> None:
        """Comes before any flip. Taps stay inside what earlier crops left."""
        self._origin, self._source_size, self._first = self._first, self._count, self._zeros
        self._scaled_size = self._count = self.target_size = size
        self._resamples = True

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
        """The start and size of the part of the source that the stage reads."""
        if not self._resamples:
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
        args: Sequence[float | Array],
        source: Images,
        target: Images,
        source_start: Array | None = None,
    ) -> StageTask:
        """`source_start` is where `source` begins, if it holds only a window of the images."""
        samples = np.empty(len(target.offsets), _native.STAGE_SAMPLE)
        own = slice(None) if self._sources is None else self._sources
        offsets, row_bytes = source.offsets[own], source.row_bytes[own]
        if self._origin is not (self._zeros if source_start is None else source_start):
            y, x = self._origin if source_start is None else self._origin - source_start
            offsets = offsets + y * row_bytes + x * source.format.column_bytes
        samples["source_offset"], samples["source_row_bytes"] = offsets, row_bytes
        samples["source_plane_bytes"] = source.plane_bytes[own]
        samples["target_offset"] = target.offsets
        samples["target_row_bytes"] = target.row_bytes
        samples["target_plane_bytes"] = target.plane_bytes
        samples["source_size"] = self._source_size.T
        samples["scaled_size"] = self._scaled_size.T
        samples["count"] = self._count.T
        samples["margin"] = self._margin.T
        samples["target_size"] = self.target_size.T
        if self._flipped is None:
            samples["first"], samples["direction"] = self._first.T, 1
        else:
            samples["first"] = (self._first + self._flipped * (self._count - 1)).T
            samples["direction"] = (1 - 2 * self._flipped).T

        tap_words = 0
        if spec.filter:
            filter = getattr(_native.Filter, spec.filter)
            tap_words = _native.plan_taps(samples, filter, spec.antialias)
        table = np.empty((len(samples), spec.arg_count), np.float32)
        for column, values in enumerate(args):
            table[:, column] = values
        return StageTask(spec, samples, table, tap_words, source, target)
