"""A warp that the user's own tables describe."""

from dataclasses import fields
from typing import Any

import numpy as np

from rocal._dtypes import Array
from rocal.backends.base import Backend
from rocal.backends.memory import Buffer
from rocal.backends.tasks import Images
from rocal.backends.waiting import Work
from rocal.errors import ArgumentError
from rocal.graph.actions import Load, Read
from rocal.graph.arguments import by_place, integer
from rocal.graph.info import TensorInfo, bounded, pixel_format
from rocal.graph.moves import Move, Remap
from rocal.graph.node import Edge, part
from rocal.graph.rows import Rows
from rocal.nodes.image.warp import pop_dest_size, to_size, warp
from rocal.nodes.support.image_op import image_op
from rocal.nodes.support.loads import up_to
from rocal.types import DType, Layout

__all__ = ["remap"]


@image_op(shares=[to_size, warp])
def remap(images: Edge, *, row_remap: Any, col_remap: Any, **options: Any) -> list[Move]:
    """Warps an image by two tables of source positions, as OpenCV's `remap` does.

    The pixel (x, y) of the result reads the input at (col_remap[y, x], row_remap[y, x]). Each table
    has the result's shape, [height, width], or is a stack of such tables with one for each place in
    the batch. A flat list needs `dest_width` and `dest_height`, or images whose size the graph
    fixes.

    `interpolation_type` and `fill_value` are as in `warp_affine`. Of the annotations, only mask
    images can follow.
    """
    down, across = _table("row_remap", row_remap), _table("col_remap", col_remap)
    if down.shape != across.shape:
        raise ArgumentError(f"its tables must have one shape, not {down.shape} and {across.shape}")
    wanted = [integer(name, side, 0) for name, side in pop_dest_size(options).items()]
    height, width = _size(images, down, wanted)
    move = to_size(warp(images, "table_map", (), **options), dest_height=height, dest_width=width)
    tables = np.stack([down, across], axis=-1).reshape(-1, height, width, 2)
    same = {field.name: getattr(move, field.name) for field in fields(move)}
    return [Remap(**same, table=_as_images(tables, images.info.sequence_length))]


def _table(name: str, value: Any) -> Array:
    try:
        table = np.array(value, np.float32)
    except (TypeError, ValueError, OverflowError):
        raise ArgumentError(f"{name} must be an array of numbers") from None
    if not (1 <= table.ndim <= 3 and table.size and np.isfinite(table).all()):
        raise ArgumentError(f"{name} must have finite numbers, and 1 to 3 axes")
    return table


def _size(images: Edge, table: Array, wanted: list[int]) -> tuple[int, int]:
    """The result's. A side that is `wanted` as 0 is the table's, or else the input's."""
    axes = images.info.named_axes
    own = table.shape[-2:] if table.ndim > 1 else (axes["H"].size, axes["W"].size)
    height, width = (side or other for side, other in zip(wanted, own, strict=True))
    if not (height and width):
        raise ArgumentError("give dest_width and dest_height, or tables of [height, width]")
    if table.size % (height * width) or (table.ndim > 1 and own != (height, width)):
        raise ArgumentError(
            f"tables of shape {table.shape} are not for a result of {width}x{height}"
        )
    return height, width


def _as_images(tables: Array, frames: int | None) -> Edge:
    """Gives each row its table. Rows with the same one share its memory."""
    [place] = by_place("row_remap", np.arange(len(tables))[:, None])
    info = TensorInfo.images(
        DType.FLOAT32, Layout.NFHWC if frames else Layout.NHWC, 2, frames=frames
    )
    _, height, width, _ = tables.shape
    extent = up_to(height, width, exact=True)

    def copied(backend: Backend, rows: Rows) -> Work[Buffer]:
        buffer = backend.host_memory.take(tables.nbytes)
        buffer.array()[:] = tables.reshape(-1).view(np.uint8)
        yield from ()
        return buffer

    memory = part(Read(TensorInfo.opaque(), copied))

    def evaluate(rows: Rows) -> Images:
        sizes = rows.pair(height, width, np.int64)
        offsets = np.int64(place(rows)) * tables[0].nbytes
        return Images.found_in(rows[memory], pixel_format(info), sizes, offsets)

    return part(Load(bounded(info, extent(False)), evaluate, extent))
