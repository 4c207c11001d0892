"""Random crops that take account of an image's boxes, as in SSD's training recipe."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rocal import _native
from rocal._dtypes import Array
from rocal.errors import ArgumentError
from rocal.graph.actions import Compute
from rocal.graph.arguments import (
    Param,
    PerSample,
    as_list,
    flag,
    integer,
    interval,
    items,
    optional_flag,
    per_sample,
    plain,
)
from rocal.graph.declare import op, sharing
from rocal.graph.geometry import history, image_sizes
from rocal.graph.info import TensorInfo
from rocal.graph.moves import Crop, Move
from rocal.graph.node import Edge, or_default
from rocal.graph.ragged import Ragged, bounds
from rocal.graph.rows import Rows
from rocal.nodes.image.crop import no_larger
from rocal.nodes.support import objects
from rocal.nodes.support.image_op import image_op, planned
from rocal.types import DType

__all__ = ["random_bbox_crop", "ssd_random_crop"]

# SSD's limits: the least IoUs, each side's share of the image's, and width over height.
_THRESHOLDS = (0.0, 0.1, 0.3, 0.5, 0.7, 0.9)
_SIDES = (0.3, 1.0)
_RATIOS = (0.5, 2.0)
_ROUNDS = 100  # How many thresholds are tried before giving up.
_MAX_ATTEMPTS = 1000
_DRAWN = Param("place", constant=-1.0)

# Gives the top, left, height and width of each row's window, from sizes and corners.
_Draw = Callable[[Rows, Array, Ragged], Array]


def _windows(
    sizing: _native.Sizing,
    rule: Sequence[Param],
    thresholds: Sequence[Param],
    all_boxes: object,
    allow_no_crop: object,
    attempts: object,
    total_attempts: object = 0,
    by_iou: bool = True,
    stream: str = "window",
) -> _Draw:
    """`rule` has the fields of a WindowRule, in csrc/cpu/boxes/windows.h."""
    each = integer("num_attempts", attempts, 1, _MAX_ATTEMPTS)
    windows = _native.BoxWindows(
        sizing,
        by_iou,
        flag("all_boxes_above_threshold", all_boxes),
        flag("allow_no_crop", allow_no_crop),
        each,
        integer("total_num_attempts", total_attempts, 0, _ROUNDS * _MAX_ATTEMPTS) or _ROUNDS * each,
    )

    def draw(rows: Rows, sizes: Array, boxes: Ragged) -> Array:
        tables = _table(rows, rule), _table(rows, thresholds)
        lists = boxes.items.astype(np.float32), bounds(boxes.counts)
        return windows.draw(rows.key(stream), rows.epoch, rows.draw_ids, sizes, *tables, *lists)

    return draw


def _table(rows: Rows, params: Sequence[Param]) -> Array:
    table = np.empty((len(rows), len(params)))
    for column, param in enumerate(params):
        table[:, column] = param(rows)
    return table


def _range(name: str, value: object, low: float, high: float) -> list[Param]:
    ends = [value] * 2 if isinstance(value, Edge) else interval(name, value, low, high)
    return [per_sample(name, end, low, high) for end in ends]


def _ratios(name: str, value: object) -> list[Param]:
    return _range(name, or_default(name, value, _RATIOS), 1e-6, 1e6)


def _thresholds(name: str, value: object) -> list[Param]:
    if not (values := as_list(or_default(name, value, _THRESHOLDS))):
        raise ArgumentError(f"{name} must not be empty")
    return [per_sample(name, threshold, 0, 1) for threshold in values]


@op("random_bbox_crop", hints=["bbox_layout", "ltrb", "input_shape"])
def _window(
    boxes: Edge,
    *,
    thresholds: Sequence[float] | None = None,
    threshold_type: str = "iou",
    all_boxes_above_threshold: bool = True,
    allow_no_crop: bool = True,
    scaling: Sequence[float] | None = None,
    aspect_ratio: Sequence[float] | None = None,
    crop_shape: Sequence[int] | None = None,
    shape_layout: str = "",
    num_attempts: int = 1,
    total_num_attempts: int = 0,
    adjust_orientation: bool | None = None,
    bbox_layout: str = "",
    ltrb: bool = True,
    input_shape: object = None,
    seed: int = 1,
) -> Compute:
    annotation = objects.boxes_in(boxes)
    turned = optional_flag("adjust_orientation", adjust_orientation)
    if not isinstance(threshold_type, str) or threshold_type not in ("iou", "overlap"):
        raise ArgumentError(f"threshold_type must be 'iou' or 'overlap', not {threshold_type!r}")
    if not isinstance(shape_layout, str) or shape_layout not in ("", "WH", "HW"):
        raise ArgumentError(f"shape_layout must be 'WH' or 'HW', not {shape_layout!r}")
    if crop_shape is None or plain(crop_shape) == []:
        sizing = _native.Sizing.SIDES
        size = _range("scaling", or_default("scaling", scaling, _SIDES), 0, 1)
    elif scaling is None and aspect_ratio is None:
        sides = items("crop_shape", crop_shape, 2)[:: -1 if shape_layout == "HW" else 1]
        sizing = _native.Sizing.FIXED
        size = [Param("crop_shape", integer("crop_shape", n, 1, _native.MAX_SIDE)) for n in sides]
    else:
        raise ArgumentError("give crop_shape, or scaling and aspect_ratio, but not both")
    draw = _windows(
        sizing,
        [*size, *_ratios("aspect_ratio", aspect_ratio), _DRAWN, _DRAWN],
        _thresholds("thresholds", thresholds),
        all_boxes_above_threshold,
        allow_no_crop,
        num_attempts,
        total_num_attempts,
        threshold_type == "iou",
        "window" if integer("seed", seed) == 1 else f"window {seed}",
    )

    def evaluate(rows: Rows) -> Array:
        corners = rows[boxes].with_items(objects.corners(rows[boxes], annotation))
        return draw(rows, image_sizes(rows, annotation.drawn_on, turned), corners).T

    return Compute(TensorInfo.numbers(DType.INT64, (4,)), evaluate)


@op("random_bbox_crop.pair")
def _pair(window: Edge, first: int) -> Compute:
    info = TensorInfo.numbers(DType.INT64, (2,))
    return Compute(info, lambda rows: rows[window].take([first + 1, first], axis=1))


@sharing(_window)
def random_bbox_crop(
    boxes: Edge | None = None, labels: Edge | None = None, **options: Any
) -> tuple[Edge, Edge, Edge, Edge | None]:
    """Draws SSD's random crop around an image's boxes, for `decoders.image_slice` to decode.

    It returns the window's (x, y) and its (width, height), in pixels, and then `boxes` and `labels`
    as they are. `follow` later keeps the boxes whose centres lie in the window. By default it takes
    the reader's boxes, and SSD's limits.

    It first draws one of `thresholds`, or with `allow_no_crop` perhaps the whole image. It then
    tries up to `num_attempts` windows. Each side is a share of the image's from the range
    `scaling`, and the width over the height lies in the range `aspect_ratio`. Or all windows have
    the size `crop_shape`, which is (width, height) unless `shape_layout` is "HW".

    A window passes if it holds a box's centre, and the boxes reach the threshold: all of them with
    `all_boxes_above_threshold`, and else any one. `threshold_type` is "iou", or "overlap" for the
    share of the box that the window covers. If no window passes, it starts again with another
    threshold. After `total_num_attempts` windows, or by default 100 rounds, it takes the whole
    image, or any window of `crop_shape`.

    Another `seed` gives other windows. `adjust_orientation` is as in `as_boxes`. `bbox_layout`,
    `ltrb` and `input_shape` are ignored, because boxes know their own layout and image.
    """
    window = _window(boxes := objects.or_published(boxes, "boxes"), **options)
    anchor = _pair(window, 0, name=f"{window.node.name}.anchor")
    return anchor, _pair(window, 2, name=f"{window.node.name}.shape"), boxes, labels


@image_op("ssd_random_crop", hints=["ltrb"])
def _ssd_random_crop(
    images: Edge,
    boxes: Edge,
    *,
    p_threshold: PerSample | Sequence[float] | None = None,
    crop_area_factor: PerSample | Sequence[float] | None = None,
    crop_aspect_ratio: PerSample | Sequence[float] | None = None,
    crop_pos_x: PerSample | None = None,
    crop_pos_y: PerSample | None = None,
    num_attempts: int = 20,
    all_boxes_above_threshold: bool = True,
    allow_no_crop: bool = True,
    ltrb: bool = True,
) -> list[Move]:
    annotation = objects.boxes_in(boxes)
    if images.info.sequence_length:
        raise ArgumentError(f"{images.node} gives sequences, which have no boxes")
    way = history(images.node, annotation.drawn_on).check_mapped(for_points=True)
    by_area = crop_area_factor is not None
    places = {"crop_pos_x": crop_pos_x, "crop_pos_y": crop_pos_y}
    draw = _windows(
        _native.Sizing.AREA if by_area else _native.Sizing.SIDES,
        [
            *_range("crop_area_factor", crop_area_factor if by_area else _SIDES, 0, 1),
            *_ratios("crop_aspect_ratio", crop_aspect_ratio),
            *(_DRAWN if v is None else per_sample(k, v, 0, 1) for k, v in places.items()),
        ],
        _thresholds("p_threshold", p_threshold),
        all_boxes_above_threshold,
        allow_no_crop,
        num_attempts,
    )

    def draw_window(rows: Rows) -> tuple[Array, Array]:
        given = rows[boxes]
        corners = objects.corners(given, annotation)
        moved = objects.move_boxes(corners, given.counts, way.motions(rows))
        visible = given.with_items(moved.corners).select(moved.visibility > 0)
        drawn = draw(rows, rows[images], visible)
        return drawn[:2], drawn[2:]

    window = planned(images, draw_window)  # Each later crop asks for it, to move the boxes.
    return [Crop(lambda rows, sizes: window(rows), no_larger, by_centres=True, drawn=True)]


@sharing(_ssd_random_crop)
def ssd_random_crop(images: Edge, boxes: Edge | None = None, **options: Any) -> Edge:
    """Crops decoded images to a window that is drawn around their boxes, as in `random_bbox_crop`.

    `boxes` is by default the reader's, and is first moved as `images` have been. `follow` later
    keeps the boxes whose centres lie in the window.

    `p_threshold` is the least IoU, or a list to draw it from. `crop_area_factor` is the window's
    share of the image's area, in place of SSD's range of sides. It and `crop_aspect_ratio` are a
    range, a number or an edge. `crop_pos_x` and `crop_pos_y` are as in `crop`, and drawn by
    default. `num_attempts`, `all_boxes_above_threshold` and `allow_no_crop` are as in
    `random_bbox_crop`. `ltrb` is accepted and ignored.
    """
    return _ssd_random_crop(images, objects.or_published(boxes, "boxes"), **options)
