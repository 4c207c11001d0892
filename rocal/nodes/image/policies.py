"""Policies that pick ops and strengths at random, from torchvision's lists or from timm's."""

from collections.abc import Callable
from dataclasses import replace
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from rocal._dtypes import Array
from rocal.errors import ArgumentError
from rocal.graph.arguments import PerChannel, PerSample, integer, per_sample
from rocal.graph.moves import Branches, Move, PerRow
from rocal.graph.node import Edge, or_default
from rocal.graph.rows import Rows
from rocal.nodes.image.color import scale_shift
from rocal.nodes.image.filters import sharpen
from rocal.nodes.image.timm_policy import timm_rand_augment
from rocal.nodes.image.tone import measure, posterize_step
from rocal.nodes.image.warp import affine, turning_shearing_shifting
from rocal.nodes.support.image_op import image_op, level_step, planned
from rocal.nodes.support.levels import white_of
from rocal.types import Interpolation

__all__ = ["rand_augment", "trivial_augment"]


class _Op(IntEnum):
    """Users' results depend on this order."""

    IDENTITY, SHEAR_X, SHEAR_Y, TRANSLATE_X, TRANSLATE_Y, ROTATE = range(6)
    BRIGHTNESS, COLOR, CONTRAST, SHARPNESS = range(6, 10)
    POSTERIZE, SOLARIZE, AUTOCONTRAST, EQUALIZE = range(10, 14)


# The branch that each op takes: 0 if it needs no stage of its own, 1 to warp, and 2 to convolve.
_BRANCHES = np.zeros(len(_Op), int)
_BRANCHES[_Op.SHEAR_X : _Op.ROTATE + 1] = 1
_BRANCHES[_Op.SHARPNESS] = 2


class _Limits(NamedTuple):
    """What each op does at the greatest magnitude."""

    shear: float
    shift: Callable[[Array], Array | float]  # In pixels, from the images' sizes.
    degrees: float
    enhancement: float
    bits_lost: int


_RAND_AUGMENT = _Limits(0.3, lambda sizes: sizes * (150 / 331), 30, 0.9, 4)
_TRIVIAL_AUGMENT = _Limits(0.99, lambda sizes: 32, 135, 0.99, 6)


class _Draws(NamedTuple):
    """The op that each sample has drawn for one round of a policy, and how strongly."""

    ops: Array
    chosen: Array  # bool [ops, rows].
    strength: Array  # From 0 to 1.
    signed: Array


def _warping(
    *, interpolation_type: Interpolation | str | int = "nearest", fill_value: PerChannel = 0
) -> dict[str, Any]:
    return {"interpolation_type": interpolation_type, "fill_value": fill_value}


def _one_op(
    images: Edge, limits: _Limits, strength: PerRow, stream: str, options: dict[str, Any]
) -> list[Move]:
    """The moves for one round of a policy, in which each sample draws one op.

    They hold every op, and each sample skips all but its own. `stream` names this round's draws.
    """

    def draw(rows: Rows) -> _Draws:
        which, sign = rows.uniform(2, stream)
        ops, amount = (which * len(_Op)).astype(int), np.asarray(strength(rows), float)
        chosen = ops == np.arange(len(_Op))[:, None]
        return _Draws(ops, chosen, amount, np.where(sign < 0.5, -amount, amount))

    drawn: Callable[[Rows], _Draws] = planned(images, draw)

    def matrix(rows: Rows) -> Array:
        sizes, amounts = rows[images], drawn(rows).chosen[: _Op.ROTATE + 1] * drawn(rows).signed
        degrees = amounts[_Op.ROTATE] * limits.degrees
        shears = amounts[[_Op.SHEAR_X, _Op.SHEAR_Y]] * limits.shear
        shifts = np.trunc(amounts[[_Op.TRANSLATE_X, _Op.TRANSLATE_Y]] * limits.shift(sizes[::-1]))
        return turning_shearing_shifting(rows, sizes, degrees, shears, -shifts)

    def factor(rows: Rows) -> Array:
        return 1 + drawn(rows).signed * limits.enhancement

    def bits(rows: Rows) -> Array:
        return np.rint(8 - drawn(rows).strength * limits.bits_lost)

    def threshold(rows: Rows) -> Array:
        return white_of(images) * (1 - drawn(rows).strength)

    def when(*ops: _Op) -> PerRow:
        return lambda rows: drawn(rows).chosen[ops[0]] | drawn(rows).chosen[ops[-1]]

    warp = replace(affine(images, matrix, **_warping(**options)), edges="soft")
    steps = {
        _Op.BRIGHTNESS: scale_shift(images, factor),
        _Op.COLOR: level_step(images, "scale_from_grey", factor),
        _Op.CONTRAST: level_step(images, "scale_from_mean", factor),
        _Op.POSTERIZE: posterize_step(images, bits),
        _Op.SOLARIZE: level_step(images, "solarize", threshold),
        _Op.AUTOCONTRAST: level_step(images, "autocontrast"),
        _Op.EQUALIZE: level_step(images, "equalize"),
    }
    return [
        Branches(lambda rows: _BRANCHES[drawn(rows).ops], ([], [warp], sharpen(images, factor))),
        measure(images, when(_Op.CONTRAST, _Op.AUTOCONTRAST), when(_Op.EQUALIZE)),
        *(replace(step, when=when(op)) for op, step in steps.items()),
    ]


@image_op(shares=[_warping])
def trivial_augment(images: Edge, *, num_magnitude_bins: int = 31, **options: Any) -> list[Move]:
    """torchvision's TrivialAugmentWide: for each sample, one of 14 ops at a random strength.

    The strength is one of `num_magnitude_bins` even steps from none to the greatest, with a random
    sign where the op has one. Sizes do not change.

    Identity, autocontrast and equalize have no strength. At their greatest, the five geometric ops
    shear along x or y by 0.99 about the top left corner, translate along x or y by 32 pixels, and
    rotate by 135 degrees. Brightness, saturation, contrast and sharpness have a factor of 1 - 0.99
    or 1 + 0.99. Posterize keeps 2 bits, and solarize has a threshold that falls from white to
    black.

    The geometric ops take `interpolation_type`, which is "nearest", "linear" or "cubic", and
    `fill_value`, which is one number or one for each channel.
    """
    bins = integer("num_magnitude_bins", num_magnitude_bins, 2)

    def strength(rows: Rows) -> Array:
        return np.floor(rows.uniform(stream="magnitude")[0] * bins) / (bins - 1)

    return _one_op(images, _TRIVIAL_AUGMENT, strength, "op", options)


@image_op()
def rand_augment(
    images: Edge,
    *,
    config: str | None = None,
    num_ops: int | None = None,
    magnitude: PerSample | None = None,
    num_magnitude_bins: int | None = None,
    interpolation_type: Interpolation | str | int | None = None,
    fill_value: PerChannel | None = None,
) -> list[Move]:
    """RandAugment: torchvision's, or timm's if given a `config` such as "rand-m9-mstd0.5-inc1".

    torchvision's applies `num_ops` of `trivial_augment`'s ops in turn: 2 by default, and up to 32.
    Each op and its sign is drawn afresh for each sample. All have the strength `magnitude`, from 0
    to num_magnitude_bins - 1, by default 9 with 31 bins. The greatest is a shear by 0.3, a
    translation by 150 / 331 of the side, a rotation by 30 degrees, a factor of 1 - 0.9 or 1 + 0.9,
    4 bits, or a threshold of black. `interpolation_type` and `fill_value` are as in
    `trivial_augment`.

    A `config` takes the place of those three numbers, and docs/operators.md explains it. The fill
    is then grey by default, and the interpolation "random": LINEAR or cubic, drawn for each warp.
    """
    if config is not None:
        if any(each is not None for each in (num_ops, magnitude, num_magnitude_bins)):
            raise ArgumentError(
                "give config, or num_ops, magnitude and num_magnitude_bins, not both"
            )
        return timm_rand_augment(images, config, interpolation_type, fill_value)
    given_bins = or_default("num_magnitude_bins", num_magnitude_bins, 31)
    bins = integer("num_magnitude_bins", given_bins, 2)
    magnitudes = per_sample("magnitude", or_default("magnitude", magnitude, 9), 0, bins - 1)
    options = {
        "interpolation_type": or_default("interpolation_type", interpolation_type, "nearest"),
        "fill_value": or_default("fill_value", fill_value, 0),
    }

    def strength(rows: Rows) -> float | Array:
        return magnitudes(rows) / (bins - 1)

    moves: list[Move] = []
    for layer in range(integer("num_ops", or_default("num_ops", num_ops, 2), 0, 32)):
        moves += _one_op(images, _RAND_AUGMENT, strength, f"op {layer}", options)
    return moves
