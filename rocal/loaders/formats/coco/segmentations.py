"""An annotation's segmentation: polygons, or the lengths of runs of pixels."""

from collections.abc import Sequence
from itertools import chain
from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta, Raw, Struct

from rocal import _native
from rocal._dtypes import Array

_Coordinate = Annotated[float, Meta(ge=-_native.MAX_COORDINATE, le=_native.MAX_COORDINATE)]
_Side = Annotated[int, Meta(ge=1, le=_native.MAX_SIDE)]


class _Runs(Struct):
    """COCO's run-length encoding, plain or compressed."""

    size: tuple[_Side, _Side]
    counts: list[Annotated[int, Meta(ge=0, le=_native.MAX_PIXELS)]] | str


_decode = msgspec.json.Decoder(
    list[list[_Coordinate] | _Coordinate] | _Runs | None, strict=False
).decode


class Segmentation(Struct, gc=False):
    """An object's outline. It has polygons, or runs of pixels, or neither."""

    polygons: Sequence[list[float]] = ()  # Each is x, y, x, y ...
    runs: Sequence[int] | Array = ()
    size: tuple[int, int] = (0, 0)  # The height and width that the runs cover.

    def box(self) -> list[float] | None:
        """Left, top, width and height around it. None if it is empty."""
        if self.polygons:
            return box_around(np.concatenate(self.polygons).reshape(-1, 2))
        ends = np.cumsum(self.runs)
        firsts, lasts = ends[:-1:2], ends[1::2] - 1  # Of the runs of ones, down each column.
        if not (filled := firsts <= lasts).any():
            return None
        xs, ys = np.divmod([firsts[filled], lasts[filled]], self.size[0])
        if (xs[0] != xs[1]).any():  # A run goes through the bottom, and on from the top.
            ys = np.array([0, self.size[0] - 1])
        return box_around(np.array([[xs.min(), ys.min()], [xs.max() + 1, ys.max() + 1]]))


def box_around(points: Array) -> list[float]:
    """The left, top, width and height of some points."""
    return [*points.min(axis=0).tolist(), *np.ptp(points, axis=0).tolist()]


def parse_segmentation(text: Raw, image_size: tuple[int, int]) -> Segmentation:
    """`image_size` is zeros if it is unknown. Raises ValueError or msgspec's errors."""
    value = _decode(text)
    if isinstance(value, _Runs):
        return Segmentation((), _runs(value, image_size), value.size)
    return Segmentation(_polygons(value) if value else ())


def _polygons(items: list[list[float] | float]) -> list[list[float]]:
    """COCO has [[x, y, ...], ...]. Tools write one polygon as [x, y, ...] or [[x, y], ...] too."""
    polygons = [item for item in items if isinstance(item, list)]
    if len(polygons) < len(items):
        if polygons:
            raise ValueError("it mixes numbers and lists")
        if len(items) < 6:  # Such as a box.
            raise ValueError(f"it is {len(items)} numbers, too few for a polygon")
        polygons = [[item for item in items if isinstance(item, float)]]
    elif len(polygons) > 2 and all(len(polygon) == 2 for polygon in polygons):
        polygons = [list(chain.from_iterable(polygons))]
    for polygon in polygons:
        if len(polygon) % 2:
            raise ValueError(f"a polygon has {len(polygon)} numbers, which is not x, y pairs")
    return list(filter(None, polygons))


def _runs(value: _Runs, image_size: tuple[int, int]) -> Array:
    if any(image_size) and value.size != image_size:
        raise ValueError(f"its size is {list(value.size)}, and its image's is {list(image_size)}")
    if (pixels := value.size[0] * value.size[1]) > _native.MAX_PIXELS:
        raise ValueError(f"it has over {_native.MAX_PIXELS} pixels")
    counts = value.counts
    runs = _native.unpack_runs(counts) if isinstance(counts, str) else np.array(counts, np.int64)
    if runs.sum() != pixels:
        raise ValueError(f"its runs cover {runs.sum()} pixels of {pixels}")
    return runs


def narrowed(coordinates: Array) -> Array:
    """Converts coordinates to float32 without changing the masks that are drawn from them.

    Polygons are drawn on a fine grid. A number such as 100.1 lies midway between two of its points,
    so the nearest float32 may snap to the other one. Such a number gets the next float32 instead.
    """

    def snapped(values: Array) -> Array:
        return np.trunc(values.astype(np.float64) * _native.POLYGON_GRID + 0.5)

    narrow = coordinates.astype(np.float32)
    error = (snapped(coordinates) - snapped(narrow)).astype(np.float32)
    wrong = np.flatnonzero(error)
    narrow[wrong] = np.nextafter(narrow[wrong], error[wrong] * np.inf)
    return narrow
