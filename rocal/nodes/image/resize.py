"""Resizes: the size that each image gets, and the filter that takes it there."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import Any

import numpy as np

from rocal import _native
from rocal._dtypes import Array
from rocal.errors import ArgumentError
from rocal.graph.arguments import (
    Param,
    PerSample,
    either,
    flag,
    integer,
    is_zero,
    items,
    per_sample,
    per_sample_or_range,
    plain,
    sides_of,
)
from rocal.graph.info import UNBOUNDED, Extent
from rocal.graph.moves import Move, Resample
from rocal.graph.node import Edge, or_default, settle
from rocal.graph.rows import Rows
from rocal.nodes.image.crop import random_window
from rocal.nodes.support.image_op import image_op
from rocal.types import Interpolation, ScalingMode

__all__ = ["random_resized_crop", "resize"]

_FILTERS = {
    Interpolation.NEAREST_NEIGHBOR: "nearest",
    Interpolation.LINEAR: "triangle",
    Interpolation.CUBIC: "cubic",
    Interpolation.LANCZOS: "lanczos",
    Interpolation.GAUSSIAN: "gaussian",
    Interpolation.TRIANGULAR: "triangle",
    Interpolation.BOX: "box",
    Interpolation.HAMMING: "hamming",
}
# What Pillow, torchvision and timm call them. Their bilinear antialiases.
_OTHER_NAMES = {"bilinear": "triangular", "bicubic": "cubic", "nearest_exact": "nearest"}
# Mask R-CNN's target for the short side, and its cap on the long one.
_MASK_RCNN_SHORTER, _MASK_RCNN_LONGER = 800, 1333
# rocAL's room for a side that nothing bounds, in multiples of the other.
_MAX_ASPECT = 6


@dataclass(frozen=True)
class ResizeRule:
    """Works out each image's new size from its own. The arithmetic is float32, as in rocAL."""

    mode: ScalingMode
    wanted: tuple[Param, Param]  # Height and width, 0 if free. For MIN_MAX, short and long side.
    cap: Array  # float32 [2, 1], infinite if there is none.
    by_shorter: bool = False  # Rounds as torchvision does.

    def __call__(self, rows: Rows, sizes: Array) -> Array:
        first, second = self.wanted
        if self._fixed_size:
            return rows.pair(*self._fixed_size, np.int64)
        return self._apply(sizes, np.floor(rows.pair(first(rows), second(rows), np.float32) + 0.5))

    def bound(self, extent: Extent) -> Extent:
        """What is known of the results' sizes, given what is known of the inputs'."""
        if self._fixed_size:
            return extent._replace(sizes=np.array(self._fixed_size, float)[:, None], exact=True)
        if any(side.constant is None for side in self.wanted):
            stretches = self.mode in (ScalingMode.DEFAULT, ScalingMode.STRETCH)
            alike = all(side.same_in_batch for side in self.wanted)
            if not stretches or any(side.constant == 0 for side in self.wanted):
                return Extent(self.cap.astype(float), False, extent.scanned, alike and extent.fixed)
            sizes = np.minimum(np.ceil([[side.most] for side in self.wanted]), self.cap)
            decided_by = *(side.source for side in self.wanted), *self.cap.flat
            return Extent(sizes, False, extent.scanned, alike and decided_by)
        wanted = np.array([[side.constant] for side in self.wanted], np.float32)
        if extent.exact:
            sizes = self._apply(extent.sizes.astype(np.int64), wanted)
            return extent._replace(sizes=sizes.astype(float))

        free = extent.sizes if self.mode == ScalingMode.STRETCH else np.inf
        limited = self.mode not in (ScalingMode.NOT_SMALLER, ScalingMode.MIN_MAX)
        sizes = np.minimum(np.where((wanted > 0) & limited, wanted, free), self.cap).astype(float)
        if extent.scanned:  # rocAL's calls need some fixed size, and they check it for each batch.
            sizes[np.isinf(sizes)] = _MAX_ASPECT * wanted[wanted > 0].min()
        return extent._replace(sizes=sizes)

    def intended(self) -> Extent | None:
        """The size that is left when `max_size` cuts every side that the arguments leave free.

        That is taken to be so if it holds for large images up to twice as long as they are wide.
        """
        if any(side.constant is None for side in self.wanted):
            return None
        if (self.bound(UNBOUNDED).sizes <= 1).all():
            return Extent(np.ones((2, 1)), exact=True)
        wanted = np.array([[side.constant] for side in self.wanted], float)
        if self.mode == ScalingMode.MIN_MAX:
            least, wanted = min(wanted[0, 0], wanted[1, 0] / 2), np.zeros((2, 1))
        elif self.mode in (ScalingMode.DEFAULT, ScalingMode.STRETCH) and not self.by_shorter:
            least = wanted.max() / 2 if self.mode == ScalingMode.DEFAULT else np.inf
        else:
            return None
        cut = (wanted > 0) | ((self.cap <= least + 0.5) & np.isfinite(self.cap))
        sizes = np.minimum(np.where(wanted > 0, wanted, np.inf), self.cap)
        return Extent(sizes, exact=True) if cut.all() else None

    @cached_property
    def _fixed_size(self) -> tuple[int, int] | None:
        """The size of every result, if the input plays no part in it."""
        height, width = (side.constant for side in self.wanted)
        if height and width and self.mode in (ScalingMode.DEFAULT, ScalingMode.STRETCH):
            return int(min(height, self.cap[0, 0])), int(min(width, self.cap[1, 0]))
        return None

    def _apply(self, sizes: Array, wanted: Array) -> Array:
        if self.by_shorter:
            result = self._with_short_side(sizes, wanted[0])
            for axis in (0, 1):
                if (cap := self.cap.item(axis)) < 2**31:
                    shrunk = result * int(cap) // np.maximum(result[axis], 1)
                    result = np.where(result[axis] > cap, shrunk, result)
            return np.maximum(result, 1)
        source = sizes.astype(np.float32)
        if self.mode == ScalingMode.MIN_MAX:
            short, long = source.min(axis=0), source.max(axis=0)
            too_long = wanted[0] * long / short > wanted[1]
            side = np.where(too_long, np.floor(wanted[1] * short / long + 0.5), wanted[0])
            exact = self._with_short_side(sizes, np.maximum(side, 1))
        elif self.mode == ScalingMode.STRETCH:
            exact = np.where(wanted > 0, wanted, source)
        elif self.mode == ScalingMode.DEFAULT:
            exact = np.where(wanted > 0, wanted, source * (wanted / source).max(axis=0))
        else:
            scales = wanted / source
            if self.mode == ScalingMode.NOT_SMALLER:
                scale = scales.max(axis=0)
            else:
                scale = np.where(scales > 0, scales, np.inf).min(axis=0)
            exact = source * np.minimum(scale, (self.cap / source).min(axis=0))
        return np.maximum(np.floor(np.minimum(exact, self.cap) + 0.5), 1).astype(np.int64)

    @staticmethod
    def _with_short_side(sizes: Array, side: Array) -> Array:
        return side.astype(np.int64) * sizes // sizes.min(axis=0)


@dataclass(frozen=True)
class ScaleRule:
    """Multiplies each image's size, or the size that another rule gives it."""

    first: ResizeRule | None
    scale: Param
    cap: Array  # As in ResizeRule. It lowers the scale, so the shape is kept.

    def __call__(self, rows: Rows, sizes: Array) -> Array:
        sizes = self.first(rows, sizes) if self.first else sizes
        return self._apply(sizes, self.scale(rows)).astype(np.int64)

    def bound(self, extent: Extent) -> Extent:
        extent, scale = self.first.bound(extent) if self.first else extent, self.scale
        if scale.constant and extent.exact:
            return extent._replace(sizes=self._apply(extent.sizes, scale.constant))
        sizes = np.minimum(np.ceil(extent.sizes * scale.most), self.cap)
        alike = scale.same_in_batch and (extent.fixed or bool(extent.padded))
        return Extent(sizes, False, extent.scanned, alike)

    def intended(self) -> None:
        return None

    def _apply(self, sizes: Array, scale: float | Array) -> Array:
        capped = np.minimum(scale, (self.cap / sizes).min(axis=0))
        return np.maximum(np.floor(sizes * capped + 0.5), 1)


def _scale_rule(scale: object, max_size: object = None, **options: Any) -> ScaleRule:
    factor = per_sample_or_range("scale", scale, 1 / _native.MAX_SIDE, _native.MAX_SIDE)
    mode = ScalingMode._parse(options.pop("scaling_mode", ScalingMode.DEFAULT), "scaling_mode")
    sized = mode != ScalingMode.DEFAULT or not all(map(is_zero, options.values()))
    first = resize_rule(scaling_mode=mode, **options) if sized else None
    return ScaleRule(first, factor, _cap(max_size))


def resize_rule(
    *,
    resize_width: PerSample = 0,
    resize_height: PerSample = 0,
    resize_shorter: PerSample = 0,
    resize_longer: PerSample = 0,
    size: Sequence[PerSample] | Edge | None = None,
    max_size: int | Sequence[int] | None = None,
    scaling_mode: ScalingMode | str = ScalingMode.DEFAULT,
) -> ResizeRule:
    """Checks the arguments of `resize` that decide the new size."""
    mode = ScalingMode._parse(scaling_mode, "scaling_mode")
    if size is not None:
        if not isinstance(sides := plain(sides_of(size)), list) or len(sides) != 2:
            raise ArgumentError("size must be (height, width). For one side, give resize_shorter")
        if not (is_zero(resize_height) and is_zero(resize_width)):
            raise ArgumentError("give size, or resize_height and resize_width, but not both")
        resize_height, resize_width = sides
    height, width = _side("resize_height", resize_height), _side("resize_width", resize_width)
    shorter, longer = _side("resize_shorter", resize_shorter), _side("resize_longer", resize_longer)
    cap = _cap(max_size)

    if mode == ScalingMode.MIN_MAX:
        if height.constant is None or width.constant is None:
            raise ArgumentError("with MIN_MAX, resize_width and resize_height must be constants")
        cap = np.minimum(
            cap, np.array([[side.constant or np.inf] for side in (height, width)], cap.dtype)
        )
        shorter = _side("resize_shorter", _MASK_RCNN_SHORTER) if shorter.constant == 0 else shorter
        longer = _side("resize_longer", _MASK_RCNN_LONGER) if longer.constant == 0 else longer
        return ResizeRule(mode, (shorter, longer), cap)

    by_sides, by_shorter, by_longer = (
        any(side.constant != 0 for side in sides)
        for sides in ([height, width], [shorter], [longer])
    )
    if by_sides + by_shorter + by_longer != 1:
        raise ArgumentError(
            "give resize_width and resize_height, or resize_shorter, or resize_longer. The last "
            'two go together only with scaling_mode="min_max"'
        )
    if by_sides:
        return ResizeRule(mode, (height, width), cap)
    implied = ScalingMode.NOT_SMALLER if by_shorter else ScalingMode.NOT_LARGER
    side = shorter if by_shorter else longer
    if mode not in (ScalingMode.DEFAULT, implied):
        raise ArgumentError(f'{side.name} means scaling_mode="{implied}", not "{mode}"')
    return ResizeRule(implied, (side, side), cap, by_shorter)


def size_rule(size: object) -> ResizeRule:
    """The rule for an op's `size`: (height, width), or one number for both, or edges of them."""
    sides = items("size", sides_of(size), 2)
    height, width = (per_sample("size", side, 1, _native.MAX_SIDE, whole=True) for side in sides)
    return ResizeRule(ScalingMode.DEFAULT, (height, width), _cap(None))


def _cap(max_size: object) -> Array:
    cap = np.full((2, 1), np.inf, np.float32)
    if plain(max_size) not in (None, []):
        # rocAL gives this pair as width, height.
        cap[::-1, 0] = [integer("max_size", n, 0) or np.inf for n in items("max_size", max_size, 2)]
    return cap


def _side(name: str, value: object) -> Param:
    least = 1 if isinstance(value, Edge) else 0  # Only a constant can leave a side free.
    return per_sample(name, value, least, _native.MAX_SIDE, whole=True)


def interpolation(
    value: Any, default: Interpolation, allowed: Collection[Interpolation] = ()
) -> Interpolation:
    """Parses an `interpolation_type`: a name, rocAL's number, or another library's constant.

    A warp passes the few kinds that are `allowed` for it.
    """
    if isinstance(value, Enum) and not isinstance(value, Interpolation):
        value = value.name  # Not its number: Pillow's for bilinear is rocAL's for cubic.
    elif isinstance(plain(value), int):
        value = list(Interpolation)[integer("interpolation_type", value, 0, 5)]
    if isinstance(value, str) and (name := _OTHER_NAMES.get(value.lower().replace("-", "_"))):
        value = "linear" if name == "triangular" and allowed else name  # A warp cannot antialias.
    kind = Interpolation._parse(value, "interpolation_type", allowed, default)
    return settle("interpolation_type", kind, default)


def resize_filter(
    interpolation_type: object, antialias: object, default: Interpolation
) -> tuple[str, bool]:
    """The `filter` and the `antialias` of a Resample, from the user's two arguments."""
    kind = interpolation(interpolation_type, default)
    usual = kind not in (Interpolation.NEAREST_NEIGHBOR, Interpolation.LINEAR)
    smooths = flag("antialias", or_default("antialias", antialias, usual))
    if smooths and kind == Interpolation.NEAREST_NEIGHBOR:
        raise ArgumentError("nearest-neighbour interpolation cannot antialias")
    return _FILTERS[kind], smooths


def resample(
    rule: ResizeRule | ScaleRule,
    *,
    interpolation_type: Interpolation | str | int | None = None,
    antialias: bool | None = None,
) -> Resample:
    """The move that resizes by a rule. The default filter is Pillow's bilinear."""
    filter, smooths = resize_filter(interpolation_type, antialias, Interpolation.TRIANGULAR)
    drawn = isinstance(rule, ScaleRule) and rule.scale.constant is None
    return Resample(rule, rule.bound, filter, smooths, rule.intended(), drawn=drawn)


def resize_move(options: dict[str, Any], scale: object = None) -> Resample:
    """From the arguments of `resize_rule` and `resample` together."""
    filtering = {key: options.pop(key, None) for key in ("interpolation_type", "antialias")}
    rule = resize_rule(**options) if scale is None else _scale_rule(scale, **options)
    return resample(rule, **filtering)


@image_op(shares=[resize_rule, resample])
def resize(
    images: Edge, *, scale: PerSample | Sequence[float] | None = None, **options: Any
) -> list[Move]:
    """Resizes each image.

        fn.resize(images, size=(224, 224))
        fn.resize(images, resize_shorter=256)  # Keeps the aspect ratio.

    Give the size in one of three ways. `size=(height, width)`, which may be one edge of two
    numbers, is the same as `resize_height` and `resize_width`. `resize_shorter` sets the short
    side, and `resize_longer` the long one. `scaling_mode` says how an image of another shape is
    fitted to the size, and `max_size` caps the result: see docs/operators.md.

    `scale` multiplies both sides of that size, or of the image's own if none is given. It is a
    number, an edge, or a pair to draw between.

    `interpolation_type` names the filter. The default is Pillow's bilinear, or nearest for RAW
    images. Shrinking antialiases, unless the filter is "linear" or "nearest", or `antialias` is
    False.
    """
    return [resize_move(options, scale)]


@image_op(shares=[resample])
def random_resized_crop(
    images: Edge,
    *,
    size: PerSample | Sequence[PerSample] | None = None,
    random_area: Sequence[float] | None = None,
    random_aspect_ratio: Sequence[float] | None = None,
    num_attempts: int = 10,
    resize_width: PerSample | None = None,
    resize_height: PerSample | None = None,
    crop_area_factor: Sequence[float] | None = None,
    crop_aspect_ratio: Sequence[float] | None = None,
    **options: Any,
) -> list[Move]:
    """Crops a random window and resizes it to `size`: (height, width), or one number for both.

    The window's share of the image's area is drawn uniformly from `random_area`, by default (0.08,
    1). Its width over its height is drawn log-uniformly from `random_aspect_ratio`, by default (3 /
    4, 4 / 3). If `num_attempts` draws do not fit, it is the largest window within those limits. Its
    place is uniform. `interpolation_type` and `antialias` are as in `resize`.

    rocAL's names work too: `resize_width` and `resize_height` for the size, and `crop_area_factor`
    and `crop_aspect_ratio` for the two ranges.
    """
    by_sides = [resize_height, resize_width]
    missing = [side is None for side in by_sides]
    size = either(size=size, resize_width=None if all(missing) else by_sides)
    if size is None or missing[0] != missing[1]:
        raise ArgumentError("give size, or both resize_width and resize_height")
    settle("resize_height", None, None)
    areas = either((0.08, 1.0), random_area=random_area, crop_area_factor=crop_area_factor)
    ratios = either(
        (3 / 4, 4 / 3), random_aspect_ratio=random_aspect_ratio, crop_aspect_ratio=crop_aspect_ratio
    )
    rule = size_rule(size)
    return [random_window(areas, ratios, num_attempts), resample(rule, **options)]
