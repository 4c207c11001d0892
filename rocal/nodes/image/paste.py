"""Ops that paste windows of some images into another."""

from collections.abc import Sequence

import numpy as np

from rocal import _native
from rocal._dtypes import Array
from rocal.backends.stage_plan import Cells
from rocal.errors import ArgumentError, GraphError
from rocal.graph.actions import Compute
from rocal.graph.arguments import Param, PerSample, edge_of, fixed_list, param_table, within
from rocal.graph.info import UNBOUNDED, Extent, TensorInfo
from rocal.graph.moves import PAST_CENTRE, Columns, Crop, Move, Pad, Pair, Tile
from rocal.graph.node import Edge, part
from rocal.graph.rows import Rows
from rocal.nodes.support.image_op import (
    channels_of,
    check_alike,
    image_op,
    mixing_step,
    planned,
    refuse_sequences,
    transform,
)

__all__ = ["crop_and_patch", "ricap"]


def _whole_numbers(name: str, value: object, count: int) -> list[Param]:
    given = fixed_list(name, value, count)
    return [within(name, each, 0, _native.MAX_SIDE, whole=True) for each in given]


def _values(rows: Rows, numbers: Sequence[Param]) -> Array:
    return np.rint(param_table(rows, numbers)).astype(np.int64)


@image_op()
def crop_and_patch(
    patches: Edge,
    images: Edge,
    *,
    crop_roi: Sequence[PerSample] = (0, 0, 0, 0),
    patch_roi: Sequence[PerSample] = (0, 0, 0, 0),
) -> list[Move]:
    """Pastes the window `crop_roi` of the first input onto the second, at `patch_roi`.

    Both are x, y, width and height. Nothing is scaled, so the width and height in `patch_roi` are
    the window's, or 0. What lies outside either image is left out. The inputs may differ in size.
    Annotations follow the second.
    """
    check_alike(edge_of("images", patches), images, "dtype")
    crop, patch = _whole_numbers("crop_roi", crop_roi, 4), _whole_numbers("patch_roi", patch_roi, 4)

    def place(rows: Rows) -> tuple[Array, Array, Array]:
        """Where the window starts in each image, and its size."""
        # Reversed, x, y, width and height become two pairs with the vertical number first.
        size, start = _values(rows, crop)[::-1].reshape(2, 2, -1)
        room, at = _values(rows, patch)[::-1].reshape(2, 2, -1)
        if ((room != size) & (room != 0)).any():
            problem = "it cannot scale: patch_roi must have the size of crop_roi"
            raise GraphError(problem).at(rows.node)
        size = np.minimum(size, np.minimum(rows[patches] - start, rows[images] - at))
        shows = (size > 0).all(axis=0)
        return start * shows, at * shows, size * shows

    placed, fill = planned(images, place), (0.0,) * channels_of(images)

    def window(rows: Rows, sizes: Array) -> tuple[Array, Array]:
        start, _, size = placed(rows)
        return start, np.maximum(size, 1)

    def on_canvas(rows: Rows, sizes: Array) -> tuple[Array, Array]:
        _, at, _ = placed(rows)
        return at, rows[images]

    def box(rows: Rows) -> Array:
        _, at, size = placed(rows)
        return np.vstack([at, at + size])

    # The window is padded to the size of `images`, so that the two can be mixed pixel by pixel.
    crop_move = Crop(window, lambda _: UNBOUNDED)
    pad_move = Pad(on_canvas, lambda _: UNBOUNDED, fill, shifts=True)
    canvas = part(transform(patches, [crop_move, pad_move], images.info.dtype))
    return [Pair(canvas), mixing_step(images, 1.0, Columns(4, box))]


@image_op()
def ricap(
    images: Edge, *, permutation: Sequence[PerSample], crop_rois: Sequence[PerSample]
) -> list[Move]:
    """RICAP: joins windows of four images of the batch into one image.

    `permutation` has the places in the batch of the top left, top right, bottom left and bottom
    right image. Give four for each sample, or every sample gets the same result. In a last batch
    that is short, the places wrap around.

    `crop_rois` has each window's x, y, width and height. Windows that lie side by side must be
    equally high, and those above each other equally wide. An image that is too small for its window
    is a bad sample.

    Labels are not mixed, and of the annotations only mask images can follow. `mosaic` joins images
    with their boxes.
    """
    refuse_sequences(images)
    places = _whole_numbers("permutation", permutation, 4)
    windows = _whole_numbers("crop_rois", crop_rois, 16)

    def check(batch_size: int) -> None:
        if batch_size <= (last := max(each.most for each in places)) < np.inf:
            raise ArgumentError(f"permutation has {last:g}, and a batch has {batch_size} samples")

    def lending(rows: Rows) -> Array:
        first = np.arange(len(rows)) - rows.places()
        return (first + _values(rows, places) % (len(rows) // rows.batches)).T

    lent = part(Compute(TensorInfo.opaque(), lending, check_batch_size=check))

    def cells(rows: Rows, sizes: Array) -> Cells:
        lenders = rows[lent]
        numbers = _values(rows, windows).reshape(4, 4, -1).transpose(1, 2, 0)  # [4, rows, quarters]
        size, first = numbers[::-1].reshape(2, 2, -1, 4)
        middle, whole = size[..., :1], size[..., :1] + size[..., 3:]
        if (size != np.where(PAST_CENTRE, whole - middle, middle)).any() or not whole.all():
            problem = "the windows in crop_rois must fit together into a rectangle"
            raise GraphError(problem).at(rows.node)
        too_small = np.zeros(len(rows), bool)
        too_small[lenders[(first + size > sizes[:, lenders]).any(axis=0)]] = True
        rows.refuse_where(
            too_small,
            lambda row: f"at {sizes[1, row]}x{sizes[0, row]} it is too small for its window",
            "Resize the images first, or change crop_rois",
            graph_at_fault=images.info.shape is not None,
        )
        start = middle * PAST_CENTRE
        start, size, shift = (each.reshape(2, -1) for each in (start, size, start - first))
        return Cells(lenders.reshape(-1), start, size, shift, whole[..., 0])

    def bound(extent: Extent) -> Extent:
        # The heights and then the widths of the top left window and the bottom right one.
        sides = [[windows[3], windows[15]], [windows[2], windows[14]]]
        is_fixed = all(each.constant is not None for pair in sides for each in pair)
        return Extent(
            np.array([[first.most + last.most] for first, last in sides]), is_fixed, extent.scanned
        )

    return [Tile(cells, bound, (0.0,) * channels_of(images), cuts=True)]
