"""What is known of an edge before any sample is read."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from rocal._dtypes import Array
from rocal.backends.tasks import PixelFormat
from rocal.graph.value_scale import ValueScale
from rocal.types import DType, Layout, RoiType

IMAGE_LAYOUTS = (Layout.NHWC, Layout.NCHW)
SEQUENCE_LAYOUTS = (Layout.NFHWC, Layout.NFCHW)


@dataclass(frozen=True)
class TensorInfo:
    """The static facts of an edge, and of every Tensor that it yields.

    `max_shape` bounds each sample's shape, in layout order and without the batch axis. It is None
    if the graph alone sets no bound. `channels` is None for anything but images.
    `sequence_length` is the frames in a sample, for sequences and for numbers with one a frame.
    The other members are internal.
    """

    dtype: DType
    layout: Layout = Layout.NONE
    max_shape: tuple[int, ...] | None = None
    channels: int | None = None
    roi_type: RoiType = RoiType.XYWH
    sequence_length: int | None = None
    # Whether the images hold class ids or measurements, as RAW ones do, rather than brightness.
    raw: bool = field(default=False, compare=False, repr=False)
    rescaled: ValueScale | None = field(default=None, compare=False, repr=False)

    @property
    def value_scale(self) -> ValueScale:
        """For images: the units of their values. Those of 8-bit ones follow from the dtype."""
        assert self.channels
        if self.rescaled is None or self.dtype in (DType.UINT8, DType.INT8):
            return ValueScale.plain(self.dtype, self.channels)
        return self.rescaled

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


def is_planar(layout: Layout) -> bool:
    return layout in (Layout.NCHW, Layout.NFCHW)


def pixel_format(info: TensorInfo) -> PixelFormat:
    assert info.channels
    return PixelFormat(info.dtype, is_planar(info.layout), info.channels)


def parse_layout(value: object, argument: str, info: TensorInfo) -> Layout:
    """A layout for the same images: their own if None. For sequences, NCHW means NFCHW."""
    allowed = IMAGE_LAYOUTS + SEQUENCE_LAYOUTS * bool(info.sequence_length)
    layout = Layout._parse(value, argument, allowed, default=info.layout)
    return allowed[-1] if is_planar(layout) else allowed[-2]


def sample_shape(
    info: TensorInfo, height: int, width: int, layout: Layout | None = None
) -> tuple[int, ...]:
    assert info.channels
    frames = (info.sequence_length,) if info.sequence_length else ()
    if is_planar(layout or info.layout):
        return (*frames, info.channels, height, width)
    return (*frames, height, width, info.channels)


def bounded(info: TensorInfo, extent: Extent) -> TensorInfo:
    """With the `max_shape` that follows from the extent."""
    largest = extent.largest()
    return replace(info, max_shape=sample_shape(info, *largest) if largest else None)


def sample_shapes(info: TensorInfo, sizes: Array) -> Array:
    """[N, axes], from the size of each image. A sequence has the size that holds all its frames."""
    if info.sequence_length:
        sizes = sizes.reshape(2, -1, info.sequence_length).max(axis=2)
    shape = np.array(sample_shape(info, 0, 0))
    shapes = np.tile(shape, (sizes.shape[1], 1))
    shapes[:, shape == 0] = sizes.T
    return shapes


def uneven_sequences(sizes: Array, sequences: int) -> Array:
    """Those whose frames differ in size."""
    frames = sizes.reshape(2, sequences, -1)
    return np.flatnonzero((frames != frames[..., :1]).any(axis=(0, 2)))
