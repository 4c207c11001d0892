"""timm's RandAugment, which a string such as "rand-m9-mstd0.5-inc1" describes."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import NamedTuple, Self

import numpy as np

from rocal._dtypes import Array
from rocal.errors import ArgumentError
from rocal.graph.arguments import PerChannel, integer, number
from rocal.graph.moves import Branches, Move, PerRow, Warp
from rocal.graph.node import Edge, or_default, settle
from rocal.graph.rows import Rows
from rocal.nodes.image.color import scale_shift
from rocal.nodes.image.filters import sharpen
from rocal.nodes.image.tone import measure, posterize_step
from rocal.nodes.image.warp import affine, turning_shearing_shifting
from rocal.nodes.support.image_op import level_step, planned
from rocal.nodes.support.levels import white_of
from rocal.nodes.support.numbers import standard_normal
from rocal.types import Interpolation

_FULL_MAGNITUDE = 10
_UNIFORM_STD = 100  # A larger deviation stands for a uniform draw.
_GREY = 128  # The default fill, and the level below which SolarizeAdd adds.
_MAX_LAYERS = 32


class _Op(IntEnum):
    """Users' results depend on this order."""

    ROTATE, SHEAR_X, SHEAR_Y, TRANSLATE_X, TRANSLATE_Y = range(5)
    COLOR, SHARPNESS, AUTOCONTRAST = range(5, 8)
    SOLARIZE, SOLARIZE_ADD, CONTRAST, BRIGHTNESS, EQUALIZE, POSTERIZE, INVERT = range(8, 15)


_SKIPPED = len(_Op)
_WEIGHTS = np.array([3, 2, 2, 1, 1, *[0.25] * 3, *[0.05] * 7])  # Of each op, for "tweights".


@dataclass(frozen=True)
class _Config:
    """The settings in a config string. docs/operators.md explains each."""

    magnitude: int
    deviation: float
    most: int
    layers: int
    probability: float
    increasing: bool  # Whether every op grows stronger with the magnitude.
    weighted: bool

    @classmethod
    def parse(cls, text: object) -> Self:
        if not isinstance(text, str) or text.split("-")[0] != "rand":
            raise ArgumentError(
                "config must be one of timm's RandAugment strings, such as "
                f'"rand-m9-mstd0.5-inc1", not {text!r}'
            )
        sections = text.split("-")[1:]
        given: dict[str, float] = {}
        for section in (each for each in sections if each != "tweights"):
            found = re.fullmatch(r"(mstd|mmax|inc|m|n|p)(\d+\.?\d*)", section)
            if not found or found[1] in given:
                raise ArgumentError(
                    f"config cannot have {section!r}. It takes tweights, and m, mstd, mmax, n, p "
                    "and inc, each once and with a number"
                )
            given[found[1]] = float(found[2])
        weighted = "tweights" in sections
        return cls(
            integer("config's m", given.get("m", _FULL_MAGNITUDE), 0, 1000),
            given.get("mstd", 0),
            integer("config's mmax", given.get("mmax", 0), 0, 1000) or _FULL_MAGNITUDE,
            integer("config's n", given.get("n", 2), 0, len(_Op) if weighted else _MAX_LAYERS),
            number("config's p", given.get("p", 0.5), 0, 1),
            bool(integer("config's inc", given.get("inc", 0))) or weighted,
            weighted,
        )

    def ops(self, rows: Rows, layer: int) -> Array:
        if not self.weighted:
            return (rows.uniform(stream=f"op {layer}")[0] * len(_Op)).astype(int)
        # No op comes twice. Sorting these waiting times is the same as drawing without replacement.
        times = -np.log(rows.uniform(len(_Op), "order")) / _WEIGHTS[:, None]
        return times.argsort(axis=0)[layer]

    def strengths(self, first: Array, second: Array) -> Array:
        """From two uniform draws to the magnitude, on a scale where timm's 10 is 1."""
        if self.deviation > _UNIFORM_STD:
            magnitudes = self.magnitude * first
        else:
            magnitudes = self.magnitude + self.deviation * standard_normal(first, second)
        return magnitudes.clip(0, self.most) / _FULL_MAGNITUDE


class _Draws(NamedTuple):
    """What each sample has drawn for one layer."""

    ops: Array  # An _Op, or _SKIPPED.
    strength: Array
    signed: Array
    filters: Array  # Which of the warps it takes, if its op is one.


def timm_rand_augment(
    images: Edge,
    text: str,
    interpolation_type: Interpolation | str | int | None,
    fill_value: PerChannel | None,
) -> list[Move]:
    """The moves of `rand_augment(config=text)`."""
    config = _Config.parse(text)
    fill = or_default("fill_value", fill_value, _GREY * white_of(images) / 255)
    random = interpolation_type in (None, "random")
    kinds = ["linear", "cubic"] if random else [interpolation_type]

    def warps(matrix: Callable[[Rows], Array]) -> list[Warp]:
        moves = [affine(images, matrix, interpolation_type=k, fill_value=fill) for k in kinds]
        return [replace(m, map="clamped_affine_map") if m.filter != "cubic" else m for m in moves]

    moves = [m for n in range(config.layers) for m in _layer(images, config, n, warps)]
    if random:
        settle("interpolation_type", "random", Interpolation.LINEAR)
    return moves


def _layer(
    images: Edge,
    config: _Config,
    layer: int,
    warps_by: Callable[[Callable[[Rows], Array]], list[Warp]],
) -> list[Move]:
    """The moves for one round of the policy. They hold every op, and a sample takes one or none."""
    level = white_of(images) / 255

    def draw(rows: Rows) -> _Draws:
        applied, sign, filter, *noise = rows.uniform(5, f"layer {layer}")
        ops = np.where(applied < config.probability, config.ops(rows, layer), _SKIPPED)
        strength = config.strengths(*noise)
        signed = np.where(sign < 0.5, -strength, strength)
        return _Draws(ops, strength, signed, (filter * len(warps)).astype(int))

    drawn: Callable[[Rows], _Draws] = planned(images, draw)

    def matrix(rows: Rows) -> Array:
        amounts = (drawn(rows).ops == np.arange(_Op.TRANSLATE_Y + 1)[:, None]) * drawn(rows).signed
        degrees, shears = amounts[_Op.ROTATE] * 30, amounts[[_Op.SHEAR_X, _Op.SHEAR_Y]] * 0.3
        shifts = amounts[[_Op.TRANSLATE_X, _Op.TRANSLATE_Y]] * 0.45 * rows[images][::-1]
        return turning_shearing_shifting(rows, rows[images], degrees, shears, shifts)

    def factor(rows: Rows) -> Array:
        if config.increasing:
            return np.maximum(1 + drawn(rows).signed * 0.9, 0.1)
        return drawn(rows).strength * 1.8 + 0.1

    def share_of(rows: Rows, whole: int) -> Array:
        """Rises with the magnitude, or falls if that makes the op stronger."""
        part = np.floor(drawn(rows).strength * whole)
        return whole - part if config.increasing else part

    def threshold(rows: Rows) -> Array:
        # It lies between two levels, where a float's rounding cannot take a value across it.
        lowest = np.where(drawn(rows).ops == _Op.INVERT, -256, share_of(rows, 256))
        return (lowest - 0.5) * level

    def added(rows: Rows) -> Array:
        return np.minimum(np.floor(drawn(rows).strength * 110), 128) * level

    def when(*ops: _Op) -> PerRow:
        taken = np.isin(range(_SKIPPED + 1), ops)
        return lambda rows: taken[drawn(rows).ops]

    def branch(rows: Rows) -> Array:
        ops = drawn(rows).ops
        return np.where(ops <= _Op.TRANSLATE_Y, 2 + drawn(rows).filters, ops == _Op.SHARPNESS)

    warps = warps_by(matrix)
    steps = {
        (_Op.BRIGHTNESS,): scale_shift(images, factor),
        (_Op.COLOR,): level_step(images, "scale_from_grey", factor),
        (_Op.CONTRAST,): level_step(images, "scale_from_mean", factor),
        (_Op.POSTERIZE,): posterize_step(images, lambda rows: share_of(rows, 4).clip(0, 8)),
        (_Op.SOLARIZE, _Op.INVERT): level_step(images, "solarize", threshold),
        (_Op.SOLARIZE_ADD,): level_step(images, "solarize_add", added, (_GREY - 0.5) * level),
        (_Op.AUTOCONTRAST,): level_step(images, "autocontrast"),
        (_Op.EQUALIZE,): level_step(images, "equalize"),
    }
    return [
        Branches(branch, ([], sharpen(images, factor), *([warp] for warp in warps))),
        measure(images, when(_Op.CONTRAST, _Op.AUTOCONTRAST), when(_Op.EQUALIZE)),
        *(replace(step, when=when(*ops)) for ops, step in steps.items()),
    ]
