"""What is known of an edge before any sample is read."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rocal._dtypes import Array
from rocal.backends.tasks import PixelFormat
from rocal.types import DType, Layout, RoiType

IMAGE_LAYOUTS = (Layout.NHWC, Layout.NCHW)


@dataclass(frozen=True)
class TensorInfo:
    """The static facts of an edge, and of every Tensor that it yields.

    `max_shape` bounds each sample's shape, in layout order and without the batch axis. It is None
    if the graph alone sets no bound. `channels` is None for anything but images.
    """

    dtype: DType
    layout: Layout = Layout.NONE
    max_shape: tuple[int, ...] | None = None
    channels: int | None = None
    roi_type: RoiType = RoiType.XYWH
    sequence_length: int | None = None

    def __str__(self) -> str:
        layout = "" if self.layout == Layout.NONE else f" {self.layout}"
        bound = "any size" if self.max_shape is None else f"up to {list(self.max_shape)}"
        return f"{self.dtype}{layout}" + ("" if self.max_shape == () else f", {bound}")


class Extent(NamedTuple):
    """Upper bounds on an image edge's sizes: float [2, K], infinite where there is none.

    If `exact`, each sample has the size of one of the K columns.
    """

    sizes: Array
    exact: bool
    scanned: bool = False  # Whether it comes from reading the data set.

    def largest(self) -> tuple[int, int] | None:
        height, width = self.sizes.max(axis=1)
        return (int(height), int(width)) if np.isfinite(height + width) else None


UNBOUNDED = Extent(np.full((2, 1), np.inf), exact=False)


def pixel_format(info: TensorInfo) -> PixelFormat:
    assert info.channels
    return PixelFormat(info.dtype, info.layout == Layout.NCHW, info.channels)


def image_shape(layout: Layout, height: int, width: int, channels: int) -> tuple[int, int, int]:
    return (channels, height, width) if layout == Layout.NCHW else (height, width, channels)


def image_shapes(info: TensorInfo, sizes: Array) -> Array:
    """[N, 3], in the layout's order."""
    shapes = np.full((sizes.shape[1], 3), info.channels, np.int64)
    first = int(info.layout == Layout.NCHW)
    shapes[:, first : first + 2] = sizes.T
    return shapes
