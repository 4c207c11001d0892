"""What all image ops share: their output's dtype, layout and bounds."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from rocal._dtypes import PIXEL_DTYPES
from rocal.graph.actions import ImageAction, Load, Transform
from rocal.graph.arguments import check_frames, edge_of
from rocal.graph.declare import op, sharing
from rocal.graph.info import Extent, bounded, parse_layout
from rocal.graph.moves import Crop, Move, Pad, Rearrange, Resample, Step, fit_one_stage
from rocal.graph.node import Edge, Op, part
from rocal.types import DType, Layout, RoiType

_INT8_BLACK = -128.0


def image_op(
    *,
    dtype: DType | None = None,
    hints: Iterable[str] = (),
    shares: Iterable[Callable[..., object]] = (),
) -> Callable[[Callable[..., list[Move]]], Op]:
    """Declares an op by a function from an image edge and arguments to a list of moves.

    The op also takes `output_dtype` (by default `dtype`, or else the input's), `output_layout` and
    `roi_type`. Its steps see levels, from 0 up, even for int8. A function that takes `**options`
    gets the keyword arguments of the functions that it `shares` in them.
    """

    def decorate(moves_of: Callable[..., list[Move]]) -> Op:
        @functools.wraps(moves_of)
        def declaration(
            images: Edge,
            output_dtype: DType | str | None = dtype,
            output_layout: Layout | str | None = None,
            roi_type: RoiType | str | None = None,
            **arguments: Any,
        ) -> Transform:
            source = edge_of("images", images).info.dtype
            target = DType._parse(output_dtype, "output_dtype", PIXEL_DTYPES, default=source)
            moves = _on_levels(moves_of(images, **arguments), source, target)
            check_frames(arguments.values(), images.info.sequence_length)
            return transform(images, moves, target, output_layout=output_layout, roi_type=roi_type)

        return op(hints=hints)(sharing(*shares, _output_dtype, transform)(declaration))

    return decorate


def _output_dtype(*, output_dtype: DType | str | None = None) -> None:
    """Lends its argument to every image op's signature."""


def rounding(dtype: DType) -> list[Move]:
    """Does to values what storing them would, so that fusion changes no result."""
    return [] if dtype == DType.FLOAT32 else [Step(f"round_{dtype}")]


def _on_levels(moves: list[Move], source: DType, target: DType) -> list[Move]:
    """Adds the steps that take `source` values to levels, and levels to `target` values."""
    geometry = [move for move in moves if not isinstance(move, Step | Pad)]
    steps: list[Move] = [move for move in moves if isinstance(move, Step)]
    padding = [move for move in moves if isinstance(move, Pad)]
    if not steps and source == target:
        resampled = any(isinstance(move, Resample) for move in geometry)
        return [*geometry, *(rounding(target) if resampled else []), *padding]
    if source == DType.INT8:
        steps.insert(0, Step("add", (-_INT8_BLACK,)))
    if target == DType.INT8:
        steps += [*rounding(DType.UINT8), Step("add", (_INT8_BLACK,))]
    else:
        steps += rounding(target)
    return [*geometry, *steps, *padding]


def transform(
    images: Edge,
    moves: list[Move],
    dtype: DType,
    *,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
) -> Transform:
    """The action that applies moves to images as they are stored.

    If they take several stages, the images between those keep the input's dtype.
    """
    if not fit_one_stage(moves):
        first = next(n for n in range(len(moves), 0, -1) if fit_one_stage(moves[:n]))
        images = part(transform(images, moves[:first], images.info.dtype))
        return transform(
            images, moves[first:], dtype, output_layout=output_layout, roi_type=roi_type
        )
    source, info = images.node.action, images.info
    assert isinstance(source, ImageAction)
    assert info.channels

    @functools.cache
    def extent(scan: bool) -> Extent:
        result = source.extent(scan)
        for move in moves:
            if isinstance(move, Crop | Resample | Pad):
                result = move.bound(result)
        return result

    orders = [move.order for move in moves if isinstance(move, Rearrange)]
    result = replace(
        info,
        dtype=dtype,
        layout=parse_layout(output_layout, "output_layout", info),
        roi_type=RoiType._parse(roi_type, "roi_type", default=info.roi_type),
        sequence_length=len(orders[-1]) if orders else info.sequence_length,
    )
    return Transform(bounded(result, extent(False)), images, tuple(moves), extent)


def loaded(load: Load, moves: Iterable[Move] = (), **options: Any) -> Transform:
    """The action for images that need no decoding: a stage, which later ops fuse into."""
    return transform(part(load), list(moves), load.info.dtype, **options)
