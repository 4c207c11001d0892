"""Ops that say where a picture has ended up. They cost no pass over its pixels."""

from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from rocal import _native
from rocal._dtypes import Array
from rocal.errors import ArgumentError
from rocal.graph.actions import Compute
from rocal.graph.arguments import edge_of
from rocal.graph.declare import op
from rocal.graph.geometry import history, lineage, made_from, origin
from rocal.graph.info import TensorInfo
from rocal.graph.moves import Crop, Flip, Pad, Resample
from rocal.graph.node import Edge, Node
from rocal.graph.ragged import Ragged, draw_now
from rocal.graph.rows import Rows
from rocal.nodes.support.image_op import refuse_sequences
from rocal.nodes.support.objects import move_boxes
from rocal.types import DType

__all__ = ["geometry", "padding_mask"]


@op()
def geometry(images: Edge) -> Compute:
    """Gives the float32 [3, 3] matrix that takes a point of the original image to `images`.

    It multiplies the column (x, y, 1), and its inverse maps predictions back. After a perspective
    warp, divide by the third number. Coordinates are those of `follow`, so the original's are in
    the upright image unless the decoder has `adjust_orientation=False`.

    It is refused where no single matrix is true, as after a mosaic, MixUp or a lens.
    """
    node = _single_images(images)
    if origin(node).enclosed:
        raise ArgumentError(
            f"it cannot see the ops before {origin(node)}. Call it before that, and pass its "
            "result along with the images"
        )
    way = history(node)
    if blocker := way.unmapped():
        raise ArgumentError(f"no single matrix says where {blocker} takes each pixel")

    def evaluate(rows: Rows) -> Array:
        matrices = [motion.matrix for motion in reversed(way.motions(rows))]
        return reduce(np.matmul, matrices).astype(np.float32)

    return Compute(TensorInfo.numbers(DType.FLOAT32, (3, 3)), evaluate)


@op()
def padding_mask(images: Edge) -> Compute:
    """Gives a uint8 [height, width] mask that is 1 where `pad` or `letterbox` padded `images`.

    It is 0 on the picture. That is DETR's mask, and Hugging Face's `pixel_mask` is the opposite.
    Crops, flips and resizes may come after the padding, but warps and mosaics may not.
    """
    node = _single_images(images)
    start = None  # The images before any padding.
    for each in lineage(node):
        before = made_from(each)
        moves = history(each, before).each_move() if before and before.info.is_images else ()
        if any(isinstance(move, Pad) for _, move in moves):
            start = before
    if not start:
        raise ArgumentError(f"nothing has padded {node}. Give it the result of fn.pad")
    way = history(node, start)
    for mover, move in way.each_move():
        if not isinstance(move, Crop | Flip | Resample | Pad):
            raise ArgumentError(f"it cannot follow padding through {mover}. Pad after that op")

    def drawing(rows: Rows) -> _PaddingMasks:
        motions = way.motions(rows)
        whole = np.hstack([np.zeros((len(rows), 2)), motions[0].size[::-1].T])
        corners = move_boxes(whole, np.ones(len(rows), np.int64), motions).corners
        # A pixel belongs to the picture if its centre does, as in a nearest resize.
        pixels = np.ceil(corners - 0.5 - 1e-8).astype(np.int64)
        return _PaddingMasks(np.ascontiguousarray(np.hstack([rows[images].T, pixels])))

    def evaluate(rows: Rows) -> Array | Ragged:
        masks = draw_now(drawing(rows), "uint8")
        return masks if info.shape is None else masks.flat.reshape(-1, *info.shape)

    axes = images.info.named_axes
    info = replace(TensorInfo.numbers(DType.UINT8), axes=(axes["H"], axes["W"]))
    info = replace(info, padded=info.shape is None and axes["H"].uniform and axes["W"].uniform)
    return Compute(info, evaluate, drawing=drawing)


class _PaddingMasks(NamedTuple):
    """A Drawing. A GPU is sent it as bits, with each row of pixels as a mask of its own."""

    windows: Array  # [N, 6]: the height and width, and the picture's left, top, right and bottom.

    @property
    def shapes(self) -> Array:
        return self.windows[:, :2]

    def job(self, address: int) -> _native.Job:
        return _native.draw_padding(address, self.windows, False)

    def packed_job(self, address: int) -> _native.Job:
        return _native.draw_padding(address, self.windows, True)


def _single_images(images: Edge) -> Node:
    refuse_sequences(edge_of("images", images))
    return images.node
