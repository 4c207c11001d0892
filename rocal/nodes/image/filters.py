"""Ops that make each pixel from its neighbours."""

from collections.abc import Sequence

import numpy as np

from rocal import _native
from rocal._dtypes import FLOAT_DTYPES, Array, black
from rocal.errors import ArgumentError
from rocal.graph.arguments import (
    Param,
    PerSample,
    integer,
    per_sample,
    per_sample_or_range,
    side_pair,
)
from rocal.graph.moves import Arg, Columns, Move, Neighbours, Pair, Step
from rocal.graph.node import Edge, or_default
from rocal.graph.rows import Rows
from rocal.nodes.support.image_op import image_op, level_step
from rocal.types import ImageBorder

__all__ = [
    "blur",
    "dilate",
    "erode",
    "gaussian_blur",
    "gaussian_filter",
    "median_filter",
    "sharpness",
]

_LEAST_EXPONENT = -15
_WIDEST_VARYING_WINDOW = 31  # Every sample's kernel has room for the widest.
_WIDEST_EXTREME = 31
_EDGES = {
    ImageBorder.REPLICATE: "repeat",
    ImageBorder.CONSTANT: "hard",
    ImageBorder.REFLECT_NO_EDGE: "reflect",
}


def _around(
    images: Edge,
    gather: str,
    side: int,
    weights: Sequence[Arg] = (),
    border: object = ImageBorder.CONSTANT,
) -> Neighbours:
    edges = _EDGES[ImageBorder._parse(border, "border_type")]
    return Neighbours(gather, (black(images.info.dtype), *weights), (side, side), edges)


def _odd_side(kernel_size: object, most: int) -> int:
    if (side := integer("kernel_size", kernel_size, 1, most)) % 2 == 0:
        raise ArgumentError(f"kernel_size must be odd, not {side}")
    return side


def sharpen(images: Edge, factor: Arg) -> list[Move]:
    """The moves of `sharpness`, which the policies use too."""
    step = level_step(images, "sharpen", factor, black(images.info.dtype))
    return [_around(images, "convolve", 3, (1 / 3,) * 6), Pair(), step]


@image_op()
def blur(
    images: Edge, *, window_size: PerSample | None = None, sigma: PerSample | None = None
) -> list[Move]:
    """Replaces each pixel by the mean of the square of `window_size` pixels a side around it.

    `window_size` is 3 by default, and at most 127, or 31 if it is an edge. An even square reaches
    one pixel further down and to the right. What lies outside the image counts as black. A `sigma`
    above 0 weighs the square's pixels by a Gaussian with that standard deviation, in pixels. As in
    rocAL, integer results are rounded down.
    """
    side = or_default("window_size", window_size, 3)
    most = _WIDEST_VARYING_WINDOW if isinstance(side, Edge) else _native.MAX_CONVOLUTION
    sides = per_sample("window_size", side, 1, most, whole=True)
    sigmas = per_sample("sigma", or_default("sigma", sigma, 0), 0)
    taps = int(sides.constant or most) | 1
    offsets = np.arange(taps)[:, None] - taps // 2

    def weights(rows: Rows) -> Array:
        side, sigma = np.floor(sides(rows)), np.asarray(sigmas(rows), float)
        inside = (offsets >= -((side - 1) // 2)) & (offsets <= side // 2)
        bell = np.exp(-0.5 * (offsets / np.where(sigma > 0, sigma, np.inf)) ** 2) * inside
        return np.tile(bell / bell.sum(axis=0), (2, 1))

    mean = _around(images, "convolve", taps, [Columns(2 * taps, weights)])
    if images.info.dtype in FLOAT_DTYPES:
        return [mean]
    # Float error must not cost a level. Up to 10 a side, this is half the distance between means.
    slack = sides.then(lambda side: 0.5 / np.floor(np.minimum(side, 10)) ** 2)
    return [mean, Step("round_down", (slack,))]


@image_op()
def gaussian_blur(
    images: Edge,
    *,
    kernel_size: int | Sequence[int],
    sigma: PerSample | Sequence[float] = (0.1, 2.0),
) -> list[Move]:
    """Blurs an image with a Gaussian.

    `kernel_size` is one number or (height, width), each odd and at most 127. `sigma` is the
    standard deviation in pixels, and the same for both axes. A pair is a range to draw it from
    uniformly, for each sample. Past its edges the image is reflected about its outermost pixels, as
    often as it takes.
    """
    down, across = side_pair("kernel_size", kernel_size, 1, _native.MAX_CONVOLUTION)[:, 0].tolist()
    if not down % 2 == across % 2 == 1:
        raise ArgumentError(f"kernel_size must be odd, not {kernel_size!r}")
    weights = _bell(down, across, per_sample_or_range("sigma", sigma, 1e-6))
    return [Neighbours("convolve", (0.0, weights), (down, across), "reflect")]


@image_op()
def gaussian_filter(
    images: Edge,
    *,
    stddev: PerSample | None = None,
    kernel_size: int = 3,
    border_type: ImageBorder | str = ImageBorder.REPLICATE,
) -> list[Move]:
    """Blurs an image with a Gaussian, as `gaussian_blur` does, but with rocAL's arguments.

    `stddev` is the standard deviation in pixels, and None draws it from 0.01 to 64. `kernel_size`
    is odd, and at most 127.

    `border_type` says what lies outside: REPLICATE repeats the outermost pixels, CONSTANT is black,
    and REFLECT_NO_EDGE is the reflection that `gaussian_blur` uses.
    """
    side = _odd_side(kernel_size, _native.MAX_CONVOLUTION)
    weights = _bell(side, side, per_sample("stddev", stddev, 1e-6, drawn=(0.01, 64)))
    return [_around(images, "convolve", side, [weights], border_type)]


def _bell(down: int, across: int, sigmas: Param) -> Columns:
    """The weights of a Gaussian blur with so many taps down and across."""
    squares = np.arange(max(down, across) // 2 + 1, dtype=np.float32)[:, None] ** 2

    def weights(rows: Rows) -> Array:
        exponents = squares * np.asarray(-0.5 / sigmas(rows) ** 2, np.float32)
        # Weights too small to show are 0, which lets the CPU pass them over.
        bell = np.exp(exponents.clip(_LEAST_EXPONENT)) * (exponents > _LEAST_EXPONENT)
        kernels = {taps: _mirrored(bell[: taps // 2 + 1]) for taps in {down, across}}
        return np.concatenate([kernels[down], kernels[across]])

    return Columns(down + across, weights)


def _mirrored(half: Array) -> Array:
    """A kernel whose weights add up to 1, from its middle weight and those on one side."""
    half = half / (2 * half.sum(axis=0, dtype=float) - 1)
    return np.concatenate([half[:0:-1], half])


@image_op()
def sharpness(images: Edge, *, sharpness_factor: PerSample | Sequence[float] = 2.0) -> list[Move]:
    """Sharpens or softens an image, as torchvision's `adjust_sharpness` does.

    A `sharpness_factor` of 0 blurs, 1 changes nothing, and more sharpens. A pair is a range to draw
    it from uniformly, for each sample.

    The result is smooth + sharpness_factor * (x - smooth), clamped between black and white, where
    `smooth` weighs a pixel 5 and its eight neighbours 1 each. As in torchvision, the outermost
    pixels stay as they are.
    """
    return sharpen(images, per_sample_or_range("sharpness_factor", sharpness_factor, 0))


@image_op()
def median_filter(
    images: Edge, *, kernel_size: int = 3, border_type: ImageBorder | str = ImageBorder.REPLICATE
) -> list[Move]:
    """Replaces each value by the median of the square of `kernel_size` pixels a side around it.

    `kernel_size` is odd, and at most 9. Each channel is filtered by itself. `border_type` says what
    lies outside the image, as in `gaussian_filter`.
    """
    side = _odd_side(kernel_size, _native.MAX_MEDIAN_SIDE)
    move = _around(images, "median", side, border=border_type)
    return [move] if side > 1 else []


@image_op()
def dilate(images: Edge, *, kernel_size: int = 3) -> list[Move]:
    """Grows the bright areas: each value becomes the greatest in the square around it.

    The square is `kernel_size` pixels a side, which is odd and at most 31. Each channel is filtered
    by itself, and what lies outside the image does not count.
    """
    side = _odd_side(kernel_size, _WIDEST_EXTREME)
    return [_around(images, "greatest", side, border=ImageBorder.REPLICATE)]


@image_op()
def erode(images: Edge, *, kernel_size: int = 3) -> list[Move]:
    """Shrinks the bright areas: each value becomes the least in the square around it.

    `kernel_size` is as in `dilate`.
    """
    side = _odd_side(kernel_size, _WIDEST_EXTREME)
    return [_around(images, "least", side, border=ImageBorder.REPLICATE)]
