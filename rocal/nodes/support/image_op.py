"""What all image ops share: their stages, and their output's dtype, layout and bounds."""

import functools
import inspect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rocal import _native
from rocal._dtypes import FLOAT_DTYPES, PIXEL_DTYPES, Array, black
from rocal.errors import ArgumentError
from rocal.graph.actions import Choose, Compute, Load, Transform
from rocal.graph.arguments import check_frames, edge_of, integer
from rocal.graph.declare import op, sharing
from rocal.graph.geometry import nesting_of
from rocal.graph.info import UNBOUNDED, Axis, Extent, Kind, TensorInfo, bounded, parse_layout
from rocal.graph.moves import (
    Arg,
    Branches,
    Channels,
    Columns,
    Gather,
    Measure,
    Move,
    MoveRun,
    Neighbours,
    Pad,
    Pair,
    Rearrange,
    Resample,
    Step,
    Tile,
    Warp,
    resizes,
)
from rocal.graph.node import Edge, Op, part, settle, verifying
from rocal.graph.ordering import Deferred
from rocal.graph.rows import Rows
from rocal.nodes.support.levels import scale_after, white_of
from rocal.types import DType, Layout, RoiType

# Pillow rounds a half up. Adding this first makes our rounding, which is to even, do the same.
_HALF_UP = 2.0**-15


def image_op(
    name: str | None = None,
    *,
    dtype: DType | None = None,
    hints: Iterable[str] = (),
    shares: Iterable[Callable[..., object]] = (),
    in_place: bool = False,
) -> Callable[[Callable[..., list[Move]]], Op]:
    """Makes an op of a function that takes an image edge and arguments, and returns a list of
    moves.

    The moves are applied to the argument `images`, which need not be the first. Its steps see
    levels, from 0 for black, even for int8.

    The op also takes `output_dtype`, `output_layout` and `roi_type`. The first is by default
    `dtype`, or else the input's. It also takes the keyword arguments of the functions that it
    `shares`, which the function gets in `**options`. An op that is `in_place` leaves annotations as
    they are, although it has geometric moves.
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
            holds_ids = source == DType.INT64
            allowed = (*PIXEL_DTYPES, source) if holds_ids else PIXEL_DTYPES
            target = DType._parse(output_dtype, "output_dtype", allowed, default=source)
            settle("output_dtype", target, dtype or source)
            is_mask = images.info.raw or holds_ids
            unblended = is_mask and takes_filter and not arguments.get("antialias")
            if unblended:  # The mean of two class ids is neither of them.
                arguments.setdefault("interpolation_type", "nearest")
            moves = moves_of(images=images, **arguments)
            if holds_ids:
                _check_keeps_ids(moves, target)
            if unblended and "interpolation_type" in verifying().settled:
                used, _ = verifying().settled["interpolation_type"]
                settle("interpolation_type", used, "nearest")
            check_frames(arguments.values(), images.info.sequence_length)
            last = _stages(images, moves, target, _on_levels, in_place)
            return _stored_as(last, output_layout, roi_type)

        declared = sharing(*shares, _output_dtype, transform)(declaration)
        takes_filter = "interpolation_type" in inspect.signature(declared).parameters
        return op(name, hints=hints)(declared)

    return decorate


def _check_keeps_ids(moves: Iterable[Move], target: DType) -> None:
    """Refuses moves that would mix int64 class ids. They may be moved, or normalised to floats."""
    for move in moves:
        if isinstance(move, Branches):
            for own in move.moves:
                _check_keeps_ids(own, target)
        elif isinstance(move, Resample | Warp) and move.filter != "nearest":
            raise ArgumentError(
                "its input is int64 class ids, which interpolation would mix. Use "
                'interpolation_type="nearest" without antialias, or let fn.follow move the masks'
            )
        elif isinstance(move, Neighbours | Measure | Pair) or (
            isinstance(move, Step) and not (move.name == "normalize" and target in FLOAT_DTYPES)
        ):
            raise ArgumentError(
                "its input is int64 class ids, whose values it would change. Give it the images "
                "instead, and pass the masks through fn.follow"
            )


def _output_dtype(*, output_dtype: DType | str | None = None) -> None:
    """Exists only so that `sharing` adds its argument to every image op's signature."""


def transform(
    images: Edge,
    moves: Sequence[Move],
    dtype: DType,
    *,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
) -> Transform:
    """The action that applies moves to images as they are stored."""
    last = _stages(images, moves, dtype, lambda moves, source, target: moves, in_place=False)
    return _stored_as(last, output_layout, roi_type)


def loaded(load: Load, moves: Iterable[Move] = (), **options: Any) -> Transform:
    """The action for images that need no decoding: a stage, which later ops fuse into."""
    return transform(part(load), list(moves), load.info.dtype, **options)


def chosen(images: Edge, branches: Sequence[Edge], choice: Callable[[Rows], Array]) -> Edge:
    """A hidden node that picks, for each sample, one of the branches made from `images`."""
    nesting = nesting_of(images.node, [branch.node for branch in branches])
    first, *others = (branch.info for branch in branches)
    for info in others:
        if _described(info) != _described(first) or info.roi_type != first.roi_type:
            raise ArgumentError(
                f"its branches must give the same kind of images, not {_described(first)} and "
                f"{_described(info)}"
            )

    extent = Deferred(
        lambda *extents: Extent.union(extents), *(b.node.find_extent for b in branches)
    )
    if any(info.value_scale != first.value_scale for info in others):
        first = replace(first, rescaled=None)
    info = bounded(first, extent(False))
    return part(Choose(info, images, tuple(branches), choice, extent, nesting))


def planned(images: Edge, evaluate: Callable[[Rows], Any]) -> Callable[[Rows], Any]:
    """Wraps a function of the rows so that it runs once a batch, however many moves call it."""
    edge = part(Compute(TensorInfo.opaque(frames=images.info.sequence_length), evaluate))
    return lambda rows: rows[edge]


def channels_of(images: Edge) -> int:
    assert images.info.channels
    return images.info.channels


def paired(images: Edge, other: object) -> Pair:
    """The move that gives an op's steps a second image. It refuses one of another kind."""
    check_alike(images, edge := edge_of("images", other, "its second input"), "dtype")
    return Pair(edge)


def refuse_sequences(images: Edge) -> None:
    if images.info.sequence_length:
        raise ArgumentError(f"it takes single images, and {images.node} gives sequences")


def require_rgb(images: Edge) -> None:
    if channels_of(images) != 3:
        raise ArgumentError(f"it needs three channels, and its input has {channels_of(images)}")


def require_color(channels: int) -> None:
    """For an op that takes a pixel for grey, or for red, green and blue."""
    if channels not in (1, 3):
        raise ArgumentError(
            f"it works on colour: it needs 1 or 3 channels, and its input has {channels}"
        )


def check_alike(images: Edge, other: Edge, *fields: str) -> None:
    """Refuses two inputs that differ in channels, in frames, or in any of `fields`."""
    for field in ("channels", "sequence_length", *fields):
        first, second = (getattr(edge.info, field) for edge in (images, other))
        if first != second:
            raise ArgumentError(f"its inputs must have the same {field}, not {first} and {second}")


def level_step(images: Edge, name: str, *args: Arg) -> Step:
    """A step that needs the value of white, which is passed after its other arguments."""
    return Step(name, (*args, white_of(images)))


def placed_step(name: str, *args: Arg) -> Step:
    """A step that looks at where a pixel is."""
    return Step(name, args, placed=True)


def mixing_step(images: Edge, share: Arg, box: Columns | None = None) -> Step:
    """Blends in the second image of a Pair. The first keeps `share`, but nothing inside `box`."""
    corners = (0.0,) * 4 if box is None else (box,)
    return Step("mix", (share, black(images.info.dtype), *corners))


def noise_draws(seed: object = 0) -> Columns:
    """The two draws that seed a kernel's Noise for each image. Another `seed` gives other draws."""
    stream = f"noise {integer('seed', seed)}"
    return Columns(2, lambda rows: rows.uniform(2, stream))


def rounding(dtype: DType) -> list[Move]:
    """The step that rounds values as storing them would, so that fusion changes no result."""
    return [] if dtype == DType.FLOAT32 else [Step(f"round_{dtype}")]


def converting(source: DType, target: DType) -> list[Move]:
    """The rounding for an op that only moves values, and so needs none unless the dtype changes."""
    return [] if source == target else rounding(target)


def _described(info: TensorInfo) -> str:
    frames = f"{info.sequence_length} frames of " if info.sequence_length else ""
    return f"{frames}{info.dtype} {info.layout} with {info.channels} channels"


def _on_levels(moves: list[Move], source: DType, target: DType) -> list[Move]:
    """Adds the steps that take `source` values to levels, and levels to `target` values."""
    reading = [move for move in moves if not isinstance(move, Step | Pad | Tile | Channels)]
    steps: list[Move] = [move for move in moves if isinstance(move, Step)]
    storing = [move for move in moves if isinstance(move, Pad | Tile | Channels)]
    if not steps and source == target:
        gathered = any(isinstance(move, Gather) for move in reading)
        return [*reading, *(rounding(target) if gathered else []), *storing]
    if black(source):
        steps.insert(0, Step("add", (-black(source),)))
    if black(target):
        steps += [*rounding(DType.UINT8), Step("add", (black(target),))]
    else:
        steps += rounding(target)
    return [*reading, *steps, *storing]


def _stages(
    images: Edge,
    moves: Sequence[Move],
    dtype: DType,
    complete: Callable[[list[Move], DType, DType], list[Move]],
    in_place: bool,
) -> Transform:
    """Divides moves into as many stages as they need, and returns the last.

    The earlier ones become parts, in the input's dtype. `complete` takes a stage's moves and its
    input's and output's dtypes, and adds any steps that convert between the two.
    """
    source = images.info.dtype
    start, run = images.node.find_extent, MoveRun()

    def finish(moves: list[Move]) -> None:
        nonlocal images, start
        stage = _stage(images, start, moves, source, in_place)
        start = stage.extent
        if any(isinstance(move, Resample) and move.interim for move in moves):
            stage = replace(stage, info=bounded(stage.info, UNBOUNDED), extent=lambda _: UNBOUNDED)
        images = part(stage)

    for move in moves:
        in_two_passes = isinstance(move, Resample) and move.overshoots and source == DType.UINT8
        if run.moves and (isinstance(move, Branches) or in_two_passes or not run.admits([move])):
            finish(complete(run.moves, source, source))
            run = MoveRun()
        if isinstance(move, Branches):
            branches = [
                part(_stages(images, own, source, complete, in_place)) if own else images
                for own in move.moves
            ]
            images = chosen(images, branches, move.choice)
            start = images.node.find_extent
        elif isinstance(move, Resample) and in_two_passes:
            first, second = _two_passes(images, move)
            finish([first, Step("add", (_HALF_UP,), keeps_scale=True), *rounding(source)])
            run.extend([second])
        else:
            run.extend([move])
    return _stage(images, start, complete(run.moves, source, dtype), dtype, in_place)


def _two_passes(images: Edge, move: Resample) -> tuple[Resample, Resample]:
    """Splits a resize into one for each axis, as Pillow does.

    Pillow stores bytes between the two. Clipping the overshoot there changes a sharp edge by many
    levels, and pretrained models have seen that.
    """

    def one_axis(rows: Rows, sizes: Array) -> Array:
        size = move.size(rows, sizes)
        rows_lost, columns_lost = sizes - size
        height_first = rows_lost > np.maximum(2 * columns_lost, 0)  # Pillow 13's rule.
        return np.where([height_first, ~height_first], size, sizes)

    def final(rows: Rows, sizes: Array) -> Array:
        return move.size(rows, rows[images])

    each = replace(move, filter=f"byte_{move.filter}")
    before = images.node.extent()
    alike = move.bound(before if before.fixed else UNBOUNDED).padded
    second = replace(each, size=final, bound=lambda e: e._replace(padded=alike), intended=None)
    return replace(each, size=one_axis, interim=True), second


def _stage(
    images: Edge, start: Callable[[bool], Extent], moves: list[Move], dtype: DType, in_place: bool
) -> Transform:
    """The action for moves that fit one stage. `start` gives the extent before the first move."""
    if (channels := channels_of(images)) > (most := _native.MAX_CHANNELS):
        raise ArgumentError(f"its input has {channels} channels, and image ops take up to {most}")
    if any(isinstance(move, Step) and move.name in _native.COLOR_STEPS for move in moves):
        require_color(channels)
    moves = [
        replace(m, other=images) if isinstance(m, Pair) and m.other is None else m for m in moves
    ]

    def moved(result: Extent) -> Extent:
        for move in filter(resizes, moves):
            result = move.bound(result._replace(padded=False))
        return result

    extent = Deferred(moved, start)
    info = replace(images.info, dtype=dtype, rescaled=scale_after(images.info.value_scale, moves))
    computes = any(isinstance(move, Step) and not move.name.startswith("round_") for move in moves)
    if computes and dtype in FLOAT_DTYPES:
        info = replace(info, kind=Kind.IMAGE)  # A mask's values are no longer class ids.
    for move in moves:
        if isinstance(move, Rearrange):
            info = info.laid_out(F=Axis.of(len(move.order)))
        elif isinstance(move, Channels):
            info = info.laid_out(C=Axis.of(move.count))
    return Transform(bounded(info, extent(False)), images, tuple(moves), extent, in_place=in_place)


def _stored_as(stage: Transform, layout: object, roi_type: object) -> Transform:
    """Gives the last stage the user's `output_layout` and `roi_type`."""
    info = replace(
        stage.info.laid_out(parse_layout(layout, "output_layout", stage.info)),
        roi_type=RoiType._parse(roi_type, "roi_type", default=stage.info.roi_type),
    )
    settle("output_layout", info.layout, stage.info.layout)
    settle("roi_type", info.roi_type, stage.info.roi_type)
    return replace(stage, info=info)
