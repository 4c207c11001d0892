"""Turns the arrays of .npy files into an edge, of images if they can be images and else of numbers.

`fn.readers.numpy` and `fn.decoders.numpy` share this.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np

from rocal._dtypes import PIXEL_DTYPES, Array
from rocal.backends.base import Backend
from rocal.backends.memory import Buffer
from rocal.backends.tasks import Images
from rocal.errors import ArgumentError
from rocal.graph.actions import Action, Compute, Load
from rocal.graph.info import UNBOUNDED, Extent, TensorInfo, pixel_format
from rocal.graph.node import Edge
from rocal.graph.ragged import Ragged
from rocal.graph.rows import Rows
from rocal.nodes.support.image_op import loaded
from rocal.nodes.support.loads import check_sizes, packed_in, usable_sizes
from rocal.types import DType, Layout

AllShapes = Callable[[], Array] | None  # Reads a data set to find the shapes that it has.


@dataclass(frozen=True)
class Arrays:
    """A batch's arrays, packed end to end in one buffer."""

    buffer: Buffer
    shapes: Array

    @classmethod
    def for_headers(cls, backend: Backend, headers: Array) -> tuple[Self, Array]:
        """Allocates the buffer for the arrays that these headers describe. Also returns the address
        at which each one is to be written."""
        ends = np.add.accumulate(headers["data_bytes"])
        buffer = backend.host_memory.take(int(ends[-1]))
        shapes = headers["shape"][:, : headers["rank"][0]].copy()
        return cls(buffer, shapes), buffer.address + ends - headers["data_bytes"]


def are_alike(headers: Array, first: np.void) -> Array:
    """Whether each header has the same dtype and number of axes as the `first`."""
    return (headers["type"] == first["type"]) & (headers["rank"] == first["rank"])


def alike_headers(rows: Rows, headers: Array, first: np.void) -> None:
    """Refuses the arrays whose dtype or number of axes is not that of the first file."""
    rows.refuse_where(
        ~are_alike(headers, first),
        lambda row: f"it is {_describe(headers[row])}, unlike the first file's {_describe(first)}",
    )


def _shape_of(header: np.void) -> list[int]:
    return header["shape"][: header["rank"]].tolist()


def _describe(header: np.void) -> str:
    return f"{np.dtype(header['type'].decode())} {_shape_of(header)}"


def arrays_action(
    read: Edge, first: np.void, output_layout: Layout | str | None, all_shapes: AllShapes = None
) -> Action:
    """The action that gives the user a batch's arrays.

    The value of `read` is an Arrays, all of which have the dtype and the number of axes that are in
    the `first` file's header.
    """
    stored, shape = np.dtype(first["type"].decode()), _shape_of(first)
    dtype = DType.UINT8 if stored == np.bool_ else DType(stored.name)
    rank = len(shape)
    layout = Layout._parse(output_layout, "output_layout", default=Layout.NONE)
    if images := _as_images(read, dtype, shape, layout, all_shapes):
        return loaded(images)
    if layout != Layout.NONE and len(layout) - 1 != rank:
        raise ArgumentError(f"output_layout is {layout}, but the first file's shape is {shape}")

    def flat(rows: Rows) -> Array:
        return rows[read].buffer.array().view(dtype.value)

    if not rank:
        return Compute(TensorInfo.numbers(dtype), flat)
    return Compute(
        TensorInfo.lists(dtype) if rank == 1 else TensorInfo.numbers(dtype, (None,) * rank, layout),
        lambda rows: Ragged(flat(rows), rows[read].shapes),
        largest=cache(lambda: tuple(all_shapes().max(axis=0).tolist())) if all_shapes else None,
    )


def _as_images(
    read: Edge, dtype: DType, shape: list[int], layout: Layout, all_shapes: AllShapes
) -> Load | None:
    """Loads the arrays as images. None if image ops cannot take their layout, dtype or channels."""
    if layout not in (Layout.NHWC, Layout.NCHW, Layout.NFHWC, Layout.NFCHW):
        return None
    axes = "HW" if len(shape) == 2 and "F" not in layout else layout[1:]
    first = dict(zip(axes, shape, strict=False))
    channels, frames = first.get("C", 1), first.get("F")
    usable = dtype in PIXEL_DTYPES and channels in (1, 3) and frames != 0
    if len(axes) != len(shape) or not usable:
        return None
    info = TensorInfo.images(dtype, layout, channels, frames=frames)
    sides = [axes.index("H"), axes.index("W")]
    fixed = [axis for axis in range(len(shape)) if axis not in sides]

    def fit(shapes: Array) -> Array:
        return (shapes == shape)[:, fixed].all(axis=1)

    def evaluate(rows: Rows) -> Images:
        arrays, count = rows[read], frames or 1
        if wrong := np.flatnonzero(~fit(arrays.shapes)).tolist():
            cause = f"its shape is {{}}, and the first file's is {shape}"
            rows.refuse({row * count: cause.format(arrays.shapes[row].tolist()) for row in wrong})
        sizes = arrays.shapes[:, sides].T.repeat(count, axis=1)
        check_sizes(rows, sizes)
        return packed_in(arrays.buffer, pixel_format(info), sizes)

    @cache
    def extent(scan: bool) -> Extent:
        if not (scan and all_shapes):
            return UNBOUNDED
        shapes = all_shapes()
        sizes = shapes[fit(shapes)][:, sides].T
        return Extent(sizes[:, usable_sizes(sizes)].astype(float), exact=True, scanned=True)

    return Load(info, evaluate, extent)
