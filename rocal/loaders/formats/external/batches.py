"""Adapts rocAL's external sources, which yield whole batches, to yield single samples."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from rocal import types
from rocal._dtypes import Array
from rocal.errors import ArgumentError
from rocal.graph.arguments import integer
from rocal.loaders.formats.external.samples import describe


class Batches:
    """The samples of such a source.

    It may never end, so an epoch has as many as its iterator's `n`.
    """

    def __init__(self, source: Any) -> None:
        self._source = source
        self._unused: Iterator[Any] | None = None

    def prepare(self, mode: object, planar: bool) -> None:
        modes = types.ExternalSourceMode
        self._mode = modes._parse(mode, "mode", default=modes.FNAME)
        self.encoded = self._mode != modes.RAW_UNCOMPRESSED
        self._planar = planar
        self._unused = self._open()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_unused": None}

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        # `prepare` has opened an iterator to learn the length, and the first pass uses that one.
        batches = self._open() if self._unused is None else self._unused
        self._unused = None
        return itertools.islice(self._samples(batches), self._length)

    def _open(self) -> Iterator[Any]:
        batches = iter(self._source) if isinstance(self._source, Iterable) else None
        if batches is None or not hasattr(batches, "n"):
            raise ArgumentError(
                "source is for rocAL's iterators of batches, which have their number of samples "
                f"as `n`. Pass {describe(self._source)} as `samples=`"
            )
        self._length = integer("the source's n", batches.n, 1)
        return batches

    def _samples(self, batches: Iterator[Any]) -> Iterator[tuple[Any, ...]]:
        # A `for` would call __iter__ again, and many sources shuffle there.
        while (batch := next(batches, None)) is not None:
            if not isinstance(batch, tuple | list) or not batch or not _is_column(batch[0]):
                raise ValueError("a batch must be a tuple that starts with a list of its images")
            images, labels, sizes = batch[0], batch[1] if len(batch) > 1 else None, batch[2:]
            if not self.encoded and sizes:
                places = zip(images, sizes[0], sizes[1], strict=True)
                images = [self._picture(*place, sizes[2:]) for place in places]
            elif sizes and self._mode == types.ExternalSourceMode.RAW_COMPRESSED:
                images = [image[:count] for image, count in zip(images, sizes[0], strict=True)]
            columns = [images] if labels is None else [images, np.ravel(labels)]
            yield from zip(*columns, strict=True)

    def _picture(self, image: Any, height: int, width: int, padded: Sequence[int]) -> Array:
        """Cuts an image of `height` by `width` out of the top left of its padded array."""
        pixels = np.asarray(image)
        if pixels.ndim == 1:
            size = padded or (height, width)
            pixels = pixels.reshape((-1, *size) if self._planar else (*size, -1))
        first = int(self._planar and pixels.ndim == 3)
        if not (0 <= height <= pixels.shape[first] and 0 <= width <= pixels.shape[first + 1]):
            raise ValueError(f"an image of {width}x{height} is not within {describe(pixels)}")
        return pixels[:, :height, :width] if first else pixels[:height, :width]


def _is_column(values: Any) -> bool:
    return hasattr(values, "__len__") and not isinstance(values, str | bytes) and len(values) > 0
