"""A RAW mask must be mirrored, warped and randomly cropped as the image beside it is.

Resizes, padding and fixed crops are not compared, so that a mask can stay at full size for
evaluation.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, NoReturn, Self

import numpy as np

from rocal._dtypes import Array
from rocal.errors import GraphError
from rocal.graph.geometry import Fork, History, Moves, history, is_raw, lineage, origin
from rocal.graph.moves import Crop, Flip, Mixing, Pad, Resample, Warp
from rocal.graph.node import Node
from rocal.graph.rows import Rows

_TOLERANCE = 0.02  # As a share of a side. A mask of another resolution is rounded differently.


def checks(outputs: Sequence[Node]) -> Iterator["MaskCheck"]:
    images = [node for node in outputs if node.info.is_images]
    masks = [node for node in images if is_raw(node)]
    pictures = [node for node in images if node not in masks]
    if masks and not pictures and not _followed_by(masks[0]):  # A scan, say, and its mask.
        pictures = [node for node in masks if origin(node) is origin(masks[0])]
    for mask in (node for node in masks if pictures and node not in pictures):
        own, ways = _Route.of(mask), [_Route.of(picture) for picture in pictures]
        if followed := _followed_by(mask):
            # It has all that those images had been through. What came later must be shared too.
            matched, result = followed
            later = own.movers[len(_Route.of(result).movers) :]
            if not later and not any(way.movers == _Route.of(matched).movers for way in ways):
                _refuse(mask, (ways[0].movers or own.movers)[-1])
        elif not own.movers:
            if all(way.movers for way in ways):
                _refuse(mask, ways[0].movers[0])
        elif own.history.mixers or all(way.history.mixers for way in ways):
            _refuse(mask, (own.history.mixers or ways[0].history.mixers)[0])
        elif all(way.history.is_mapped() for way in (own, *ways)):
            yield MaskCheck(mask, own, ways)


def _followed_by(mask: Node) -> tuple[Node, Node] | None:
    """The images that a mask was last moved to match, and the mask as it then was."""
    return next(((node.follows, node) for node in lineage(mask) if node.follows), None)


class _Route(NamedTuple):
    """How some images were moved, and which of those moves a mask must share."""

    history: History
    counted: list[bool]  # For each of `history.each_move()`.

    @classmethod
    def of(cls, images: Node) -> Self:
        way = history(images)
        return cls(way, list(_must_be_shared(way.moves, in_branch=False)))

    @property
    def movers(self) -> list[Node]:
        pairs = zip(self.history.each_move(), self.counted, strict=True)
        return [node for (node, _), counts in pairs if counts]

    def matrices(self, rows: Rows) -> Array:
        """[N, 3, 3] for the counted moves, with every image taken as a square of side 1."""
        start, *motions = self.history.motions(rows)
        total, before = start.matrix, start.size
        for motion, counts in zip(motions, self.counted, strict=True):
            if counts:
                scaled = motion.matrix * _sides(before)[:, None] / _sides(motion.size)[..., None]
                total = scaled @ total
            before = motion.size
        return total / total[:, 2:, 2:]


@dataclass(frozen=True)
class MaskCheck:
    """Checks that a mask which has its own ops ends up moved exactly as an image beside it."""

    mask: Node
    own: _Route
    pictures: list[_Route]

    def __call__(self, rows: Rows) -> None:
        own = self.own.matrices(rows)
        if not any(np.allclose(own, way.matrices(rows), 0, _TOLERANCE) for way in self.pictures):
            _refuse(self.mask, (self.pictures[0].movers or self.own.movers)[0])


def _must_be_shared(moves: Moves, in_branch: bool) -> Iterator[bool]:
    random_size = False  # After a random resize, even a fixed crop shows a random part.
    for node, move in moves:
        per_sample = any(each.info.is_numbers for each in node.inputs)
        if isinstance(move, Fork):
            for branch in move.branches:
                yield from _must_be_shared(branch, in_branch=True)
        elif isinstance(move, Crop) or (isinstance(move, Pad) and move.shifts):
            drawn = isinstance(move, Crop) and move.drawn
            yield in_branch or per_sample or drawn or random_size
        else:
            random_size |= isinstance(move, Resample) and (move.drawn or per_sample)
            yield isinstance(move, Flip | Warp | Mixing)


def _sides(sizes: Array) -> Array:
    return np.column_stack([sizes[1], sizes[0], np.ones(sizes.shape[1])])


def _refuse(mask: Node, mover: Node) -> NoReturn:
    raise GraphError(
        f"{mover} moves pixels, and the RAW images of {mask} would not match the images beside "
        "them. Pass them through fn.follow(images, masks), with the images that come out"
    )
