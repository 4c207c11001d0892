"""Ops that make one image of several, and give it the objects of them all."""

from typing import Any

import numpy as np

from rocal import _native
from rocal._dtypes import Array
from rocal.backends.stage_plan import Cells
from rocal.graph.arguments import PerChannel, PerSample, number, per_sample
from rocal.graph.info import Extent
from rocal.graph.moves import PAST_CENTRE, Blend, Move, Tile
from rocal.graph.node import Edge
from rocal.graph.rows import Rows
from rocal.nodes.detection.canvas import scaling, stored_fill
from rocal.nodes.support.image_op import image_op, mixing_step, planned, refuse_sequences
from rocal.types import Interpolation

__all__ = ["detection_mixup", "mosaic"]


@image_op()
def mosaic(
    images: Edge,
    *,
    size: PerSample,
    probability: PerSample = 1.0,
    fill_value: PerChannel | None = None,
    interpolation_type: Interpolation | str | int | None = None,
    antialias: bool | None = None,
) -> list[Move]:
    """Joins each image with three others of its batch, as Ultralytics does.

    Every image is first resized so that its long side is `size`. The four then meet at a random
    point in the middle half of a square of twice that side, with the sample's own at the top left.
    `random_affine(size=size)` usually comes next. `probability` is the chance of a mosaic, and
    otherwise an image is only resized.

    Filler and the stand-ins of bad samples never appear in another sample's mosaic. If fewer than
    three other images are left, some repeat. `fill_value`, `interpolation_type` and `antialias` are
    as in `letterbox`.
    """
    refuse_sequences(images)
    side = per_sample("size", size, 1, _native.MAX_SIDE // 2, whole=True)
    chance = per_sample("probability", probability, 0, 1)

    def resized(rows: Rows, sizes: Array) -> Array:
        longest = np.rint(side(rows))
        return np.minimum(np.ceil(sizes * (longest / sizes.max(axis=0))), longest).astype(np.int64)

    def resized_bound(extent: Extent) -> Extent:
        return Extent(np.full((2, 1), side.constant or np.inf), False, extent.scanned)

    def tiled_bound(extent: Extent) -> Extent:
        if chance.constant == 0:
            return extent
        always = chance.constant == 1
        exact = always and side.constant is not None
        return Extent(
            2 * resized_bound(extent).sizes, exact, extent.scanned, always and side.same_in_batch
        )

    def draw(rows: Rows) -> Cells:
        sizes, draws, half = resized(rows, rows[images]), rows.uniform(3), np.rint(side(rows))
        joins = draws[0] < chance(rows)
        whole = np.where(joins, 2 * half, sizes).astype(np.int64)
        # An image that stays alone fills its own quarter, which leaves the others no room.
        centre = np.where(joins, half * (0.5 + draws[1:]), sizes).astype(np.int64)[..., None]
        lenders = np.column_stack([np.arange(len(rows)), *_partners(rows, 3)])
        start = centre * PAST_CENTRE
        room = np.where(PAST_CENTRE, whole[..., None] - centre, centre)
        shift = centre - sizes[:, lenders] * ~PAST_CENTRE
        start, room, shift = (each.reshape(2, -1) for each in (start, room, shift))
        return Cells(lenders.reshape(-1), start, room, shift, whole)

    cells = planned(images, draw)
    return [
        scaling(resized, resized_bound, interpolation_type, antialias),
        Tile(lambda rows, sizes: cells(rows), tiled_bound, stored_fill(images, fill_value)),
    ]


@image_op()
def detection_mixup(
    images: Edge, *, alpha: float = 32.0, probability: PerSample = 1.0
) -> list[Move]:
    """Blends each image with another of its batch. `follow` then gives it the objects of both.

    The images must have one size. An image's own share is drawn from Beta(alpha, alpha), with
    `alpha` from 1e-6 to 1e6. The default is Ultralytics', and gives shares near a half.
    `probability` is the chance that an image is blended at all. Partners are chosen as in `mosaic`.
    A mask image that follows becomes the mask of the image with the larger share.
    """
    refuse_sequences(images)
    spread = number("alpha", alpha, 1e-6, 1e6)
    chance = per_sample("probability", probability, 0, 1)

    def draw(rows: Rows) -> Any:
        (partners,), alphas = _partners(rows, 1), np.full(len(rows), spread)
        shares = _native.symmetric_beta(rows.key("share"), rows.epoch, rows.draw_ids, alphas)
        mixes = (rows.uniform()[0] < chance(rows)) & (partners != np.arange(len(rows)))
        return partners, np.where(mixes, shares, 1)

    drawn = planned(images, draw)
    blend = Blend(partners=lambda rows: drawn(rows)[0], share=lambda rows: drawn(rows)[1])
    return [blend, mixing_step(images, blend.share)]


def _partners(rows: Rows, count: int) -> Array:
    """[count, N]: for each row, other valid rows of its batch, or itself if there are none.

    The others are taken in a circle that starts after the row, and one is drawn from each of
    `count` stretches of that. So none comes twice, unless there are too few.
    """
    valid = np.broadcast_to(rows.ids.valid, len(rows)).astype(bool).reshape(rows.batches, -1)
    lenders, totals = np.flatnonzero(valid), valid.sum(axis=1, keepdims=True)
    others = totals - valid
    ends = np.arange(count + 1)[:, None, None] * others // count
    draws = rows.uniform(count, "partners").reshape(count, *valid.shape)
    ahead = ends[:-1] + (draws * np.diff(ends, axis=0)).astype(np.int64)
    places = (valid.cumsum(axis=1) + ahead) % np.maximum(totals, 1)
    firsts = totals.cumsum(axis=0) - totals
    own = np.arange(len(rows)).reshape(valid.shape)
    # The extra entry is for a last batch that has no valid row.
    return np.where(others > 0, np.append(lenders, 0)[firsts + places], own).reshape(count, -1)
