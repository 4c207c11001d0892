"""Padding."""

from collections.abc import Sequence

import numpy as np

from rocal import _native
from rocal._dtypes import Array
from rocal.graph.arguments import PerChannel, integer, items, per_channel
from rocal.graph.info import Extent
from rocal.graph.moves import Move, Pad
from rocal.graph.node import Edge
from rocal.graph.rows import Rows
from rocal.nodes.image_op import image_op

__all__ = ["pad"]


@image_op()
def pad(
    images: Edge,
    *,
    size: int | Sequence[int] | None = None,
    align: int | Sequence[int] = 1,
    border: int | Sequence[int] = 0,
    fill_value: PerChannel = 0,
) -> list[Move]:
    """Pads at the bottom and the right to the largest image of the batch, which makes it dense.

    With `size=(height, width)` it pads to at least that instead, whatever else is in the batch;
    `size=0` leaves each image its own size. `border` first adds that many pixels on every side, and
    `align` last rounds the size up to a multiple. Each is one number or a (vertical, horizontal)
    pair. `fill_value` is stored as it is, in the output's dtype. The ROI marks the picture.
    """
    assert images.info.channels
    least = None if size is None else _sides("size", size, 0)
    multiple, margin = _sides("align", align, 1), _sides("border", border, 0)

    def padded(sizes: Array) -> Array:
        sizes = sizes + 2 * margin
        sizes = np.maximum(sizes, sizes.max(axis=1, keepdims=True) if least is None else least)
        return np.ceil(sizes / multiple) * multiple

    def frame(rows: Rows, sizes: Array) -> tuple[Array, Array]:
        return np.broadcast_to(margin, sizes.shape), padded(sizes).astype(np.int64)

    def bound(extent: Extent) -> Extent:
        return extent._replace(sizes=padded(extent.sizes), exact=extent.exact and least is not None)

    fill = tuple(per_channel("fill_value", fill_value, images.info.channels))
    return [Pad(frame, bound, fill, shifts=bool(margin.any()))]


def _sides(name: str, value: object, low: int) -> Array:
    return np.array([[integer(name, n, low, _native.MAX_SIDE)] for n in items(name, value, 2)])
