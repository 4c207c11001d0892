"""The type of an edge: what is known of its values before any sample is read."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple, Self, cast

import numpy as np

from rocal._dtypes import Array
from rocal.backends.tasks import PixelFormat
from rocal.graph.value_scale import ValueScale
from rocal.types import Color, DType, Layout, RoiType

IMAGE_LAYOUTS = (Layout.NHWC, Layout.NCHW)
SEQUENCE_LAYOUTS = (Layout.NFHWC, Layout.NFCHW)

_MAX_SIZES = 4096  # An Extent lists no more sizes than this, unless they are a data set's own.

Sides = tuple[int | None, ...]  # A sample's shape, with None for a side that varies.


class Kind(StrEnum):
    """What an edge carries for each sample."""

    FILE = "file"  # The bytes of an encoded file, for a decoder.
    IMAGE = "image"
    MASK = "mask"  # An image of class ids or measurements, whose values must not be blended.
    ARRAY = "array"  # Numbers with any axes. A single number has none.
    LIST = "list"  # Any number of items that all have one shape, such as boxes.
    TEXT = "text"  # A string, or an array or list of them.
    # The rest are no tensors, and pass only between the nodes that one `fn.*` call declares.
    DATASET = "data set"  # Stands for a reader's samples. It has no value.
    RECORDS = "records"  # What was read for a batch, before it is split into fields or decoded.
    INTERNAL = "internal value"  # Any Python object that an op works out for its own use.


class Axis(NamedTuple):
    """What is known of one axis of a sample. `Axis()` knows nothing."""

    size: int | None = None  # Its length, if that is the same in every sample.
    bound: int | None = None  # A length that no sample exceeds.
    uniform: bool = False  # Whether the samples of any one batch agree on its length.

    @classmethod
    def of(cls, size: int | None) -> Self:
        """An axis of that length, or with None of any."""
        return cls(size, size, size is not None)


Axes = tuple[Axis, ...]


@dataclass(frozen=True)
class TensorInfo:
    """The type of an edge, and of every Tensor that it yields. It is plain data.

    For example, decoded RGB images are uint8 and NHWC, with 3 `channels` and no `max_shape`. After
    a resize to 224x224, their `max_shape` is (224, 224, 3). The members for users are `dtype`,
    `layout`, `max_shape`, `channels`, `roi_type` and `sequence_length`. The others are internal.

    Readers and ops make one with a named constructor, such as `images`, `numbers` or `lists`.
    """

    kind: Kind
    dtype: DType
    axes: Axes | None  # In layout order, without the batch's. None if their number is not known.
    layout: Layout = Layout.NONE
    # The frames in a sample, for sequences and for numbers with one for each frame.
    sequence_length: int | None = None
    roi_type: RoiType = RoiType.XYWH
    bgr: bool = False  # For colour images: whether blue comes first.
    # For numbers: whether `fn.pad` was asked to give the samples of a batch one shape.
    padded: bool = False
    rescaled: ValueScale | None = field(default=None, compare=False, repr=False)

    @classmethod
    def files(cls, *, frames: int | None = None) -> Self:
        """An encoded file for each sample, or for each of its `frames`."""
        return cls(Kind.FILE, DType.UINT8, (Axis(),), sequence_length=frames)

    @classmethod
    def images(
        cls,
        dtype: DType,
        layout: Layout,
        channels: int,
        *,
        frames: int | None = None,
        mask: bool = False,
        bgr: bool = False,
        white: float | None = None,
    ) -> Self:
        """Images of any size: `bounded` adds what is known of it.

        `white` is the value of a white pixel in float images, if that is known.
        """
        axes = tuple(Axis.of({"C": channels, "F": frames}.get(name)) for name in layout[1:])
        scale = ValueScale.plain(dtype, channels)._replace(white=white) if white else None
        kind = Kind.MASK if mask else Kind.IMAGE
        return cls(kind, dtype, axes, layout, frames, bgr=bgr, rescaled=scale)

    @classmethod
    def in_color(
        cls, color: Color, dtype: DType = DType.UINT8, *, frames: int | None = None
    ) -> Self:
        """The images that a decoder's `output_type` asks for."""
        interleaved, planar = SEQUENCE_LAYOUTS if frames else IMAGE_LAYOUTS
        layout = planar if color == Color.RGB_PLANAR else interleaved
        channels = 1 if color in (Color.GRAY, Color.RAW) else 3
        mask, bgr = color == Color.RAW, color == Color.BGR
        return cls.images(dtype, layout, channels, frames=frames, mask=mask, bgr=bgr)

    @classmethod
    def numbers(
        cls, dtype: DType, shape: Sequence[int | None] | None = (), layout: Layout = Layout.NONE
    ) -> Self:
        """One number for each sample, or an array of `shape`. With the dtype STR it is text.

        None stands for a side that varies, or for a shape with an unknown number of axes.
        """
        axes = None if shape is None else tuple(map(Axis.of, shape))
        return cls(Kind.TEXT if dtype == DType.STR else Kind.ARRAY, dtype, axes, layout)

    @classmethod
    def lists(cls, dtype: DType, item_shape: Sequence[int] = ()) -> Self:
        """A list for each sample. For example, the `item_shape` of boxes is (4,)."""
        return cls.numbers(dtype, (None, *item_shape)).as_list()

    @classmethod
    def text(cls) -> Self:
        """One string for each sample."""
        return cls.numbers(DType.STR)

    @classmethod
    def per_frame(cls, dtype: DType, frames: int) -> Self:
        """One number for each frame of a sequence."""
        return replace(cls.numbers(dtype, (frames,)), sequence_length=frames)

    @classmethod
    def opaque(cls, kind: Kind = Kind.INTERNAL, *, frames: int | None = None) -> Self:
        """For the kinds that are no tensors. They have no dtype and no axes: both are None."""
        return cls(kind, cast(DType, None), None, sequence_length=frames)

    @property
    def is_images(self) -> bool:
        return self.kind in (Kind.IMAGE, Kind.MASK)

    @property
    def is_numbers(self) -> bool:
        return self.kind in (Kind.ARRAY, Kind.LIST)

    @property
    def is_numbers_or_text(self) -> bool:
        return self.is_numbers or self.kind == Kind.TEXT

    @property
    def raw(self) -> bool:
        """Whether these are masks, as a decoder's `output_type="RAW"` gives."""
        return self.kind == Kind.MASK

    @property
    def rank(self) -> int | None:
        """The number of a sample's axes, if the graph knows it."""
        return None if self.axes is None else len(self.axes)

    @property
    def sides(self) -> Sides | None:
        """Each axis's size, with None for one that varies."""
        return None if self.axes is None else tuple(axis.size for axis in self.axes)

    @cached_property
    def shape(self) -> tuple[int, ...] | None:
        """The shape of every sample, if they all have the same."""
        return _if_complete(self.sides)

    @cached_property
    def max_shape(self) -> tuple[int, ...] | None:
        """A bound on each sample's shape, or None if the graph alone sets no bound."""
        return None if self.axes is None else _if_complete([axis.bound for axis in self.axes])

    @property
    def item_shape(self) -> tuple[int, ...] | None:
        """For lists, of numbers or of text: the shape of an item."""
        if self.kind in (Kind.LIST, Kind.TEXT) and self.sides and self.sides[0] is None:
            return _if_complete(self.sides[1:])
        return None

    @property
    def uniform(self) -> bool:
        """Whether the samples of any one batch are sure to have the same shape."""
        return self.axes is not None and all(axis.uniform for axis in self.axes)

    @cached_property
    def channels(self) -> int | None:
        """None for anything but images."""
        return self.named_axes["C"].size if self.is_images else None

    @property
    def named_axes(self) -> dict[str, Axis]:
        """The axes by the letters of the layout, such as "H", "W" and "C". NHW images have one
        channel, without an axis for it."""
        if self.layout == Layout.NONE or self.axes is None:
            return {}
        named = dict(zip(self.layout[1:], self.axes, strict=True))
        return {"C": Axis.of(1)} | named if self.is_images else named

    @property
    def value_scale(self) -> ValueScale:
        """For images: the range of their values. That of 8-bit ones follows from the dtype."""
        assert self.channels
        if self.rescaled is None or self.dtype in (DType.UINT8, DType.INT8):
            return ValueScale.plain(self.dtype, self.channels)
        return self.rescaled

    def as_list(self) -> Self:
        """The same array as a list, if its first axis varies and no other does."""
        listed = replace(self, kind=Kind.LIST)
        return listed if self.kind == Kind.ARRAY and listed.item_shape is not None else self

    def laid_out(self, layout: Layout | None = None, **changed: Axis) -> Self:
        """In another layout, or with some axes changed, as in `laid_out(C=Axis.of(1))`."""
        layout, axes = layout or self.layout, self.named_axes | changed
        if layout == Layout.NHW and self.is_images and axes["C"].size != 1:
            layout = Layout.NHWC
        frames = changed["F"].size if "F" in changed else self.sequence_length
        ordered = tuple(axes[name] for name in layout[1:])
        return replace(self, layout=layout, axes=ordered, sequence_length=frames)

    def __str__(self) -> str:
        if self.kind in (Kind.DATASET, Kind.RECORDS, Kind.INTERNAL):
            return str(self.kind)
        layout = "" if self.layout == Layout.NONE else f" {self.layout}"
        bound = "any size" if self.max_shape is None else f"up to {list(self.max_shape)}"
        return f"{self.dtype}{layout}" + ("" if self.max_shape == () else f", {bound}")


def _if_complete(sides: Sequence[int | None] | None) -> tuple[int, ...] | None:
    return None if sides is None or None in sides else cast(tuple[int, ...], tuple(sides))


class Extent(NamedTuple):
    """Upper bounds on the heights and widths of an edge's images, as a list of sizes.

    For example, it can say that each image fits in 480x640 or in 640x480. A bound for each axis
    could only say 640x640.
    """

    sizes: Array  # float [2, K], infinite where there is no bound.
    exact: bool  # Whether each image has the very size of one of the K columns.
    scanned: bool = False  # Whether it comes from reading the data set.
    # Whether the images of a batch were padded or resized to one size. In place of True it may say
    # what decides that size, so that a choice between branches that agree on it keeps one size.
    padded: Hashable = False

    @classmethod
    def union(cls, extents: Sequence["Extent"]) -> Self:
        """For images that each come from one of several edges."""
        sizes = np.unique(np.hstack([each.sizes for each in extents]), axis=1)
        exact, scanned = all(e.exact for e in extents), any(e.scanned for e in extents)
        if sizes.shape[1] > _MAX_SIZES and not scanned:  # Each choice in a chain may double them.
            return cls(sizes.max(axis=1, keepdims=True), exact=False)
        first = extents[0].padded
        agree = first is not True and all(each.padded == first for each in extents)
        return cls(sizes, exact, scanned, padded=first if agree else False)

    def largest(self) -> tuple[int, int] | None:
        height, width = self.sizes.max(axis=1)
        return (int(height), int(width)) if np.isfinite(height + width) else None

    @property
    def fixed(self) -> bool:
        """Whether every image has the same size."""
        return self.exact and bool((self.sizes == self.sizes[:, :1]).all())

    def axis(self, index: int) -> Axis:
        """The height for 0, and the width for 1."""
        sides = self.sizes[index]
        bound = int(sides.max()) if np.isfinite(sides.max()) else None
        if self.exact and sides.min() == bound:
            return Axis.of(bound)
        return Axis(bound=bound, uniform=bool(self.padded))


UNBOUNDED = Extent(np.full((2, 1), np.inf), exact=False)


def bounded(info: TensorInfo, extent: Extent) -> TensorInfo:
    """The same images, with the height and width that follow from the extent."""
    return info.laid_out(H=extent.axis(0), W=extent.axis(1))


def is_planar(layout: Layout) -> bool:
    return layout in (Layout.NCHW, Layout.NFCHW, Layout.NCFHW)


def frames_in_a_plane(info: TensorInfo) -> int:
    """How many frames a channel's plane holds: all of a sequence's in NCFHW, and else one."""
    return (info.sequence_length or 1) if info.layout == Layout.NCFHW else 1


def pixel_format(info: TensorInfo) -> PixelFormat:
    assert info.channels
    return PixelFormat(info.dtype, is_planar(info.layout), info.channels)


def parse_layout(value: object, argument: str, info: TensorInfo) -> Layout:
    """Checks a layout that the user asks for. None keeps that of `info`.

    For sequences, NHWC means NFHWC, and NCHW means NFCHW.
    """
    own = SEQUENCE_LAYOUTS if info.sequence_length else IMAGE_LAYOUTS
    allowed = dict.fromkeys(IMAGE_LAYOUTS + own)
    if (
        info.channels == 1
        and not info.sequence_length
        and str(value or info.layout).upper() == Layout.NHW
    ):
        return Layout.NHW
    if info.sequence_length:
        allowed[Layout.NCFHW] = None
    interleaved, planar = own
    if (layout := Layout._parse(value, argument, allowed, default=info.layout)) == Layout.NCFHW:
        return layout
    return planar if is_planar(layout) else interleaved


def sample_shape(
    info: TensorInfo, height: int, width: int, layout: Layout | None = None
) -> tuple[int, ...]:
    """The shape of one image or sequence of that size, in `layout` or else in its own."""
    assert info.channels
    frames = (info.sequence_length,) if info.sequence_length else ()
    layout = layout or info.layout
    if layout == Layout.NHW:
        return height, width
    if layout == Layout.NCFHW:
        return (info.channels, *frames, height, width)
    if is_planar(layout):
        return (*frames, info.channels, height, width)
    return (*frames, height, width, info.channels)


def sample_shapes(info: TensorInfo, sizes: Array) -> Array:
    """[N, axes], from the size of each image. A sequence has the size that holds all its frames."""
    if info.sequence_length:
        sizes = sizes.reshape(2, -1, info.sequence_length).max(axis=2)
    shape = np.array(sample_shape(info, 0, 0))
    shapes = np.tile(shape, (sizes.shape[1], 1))
    shapes[:, shape == 0] = sizes.T
    return shapes


def uneven_sequences(sizes: Array, sequences: int) -> Array:
    """The places of the sequences whose frames differ in size."""
    frames = sizes.reshape(2, sequences, -1)
    return np.flatnonzero((frames != frames[..., :1]).any(axis=(0, 2)))
