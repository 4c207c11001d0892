"""Ops that make one image of two that belong to the same sample.

The two have the same dtype, channels and frames. Unless an op says otherwise they have one size, as
in `blend`, and annotations follow the first.
"""

import numpy as np

from rocal._dtypes import FLOAT_DTYPES, black
from rocal.errors import ArgumentError
from rocal.graph.arguments import PerSample, per_sample
from rocal.graph.moves import Move, Step
from rocal.graph.node import Edge
from rocal.nodes.image.tone import inverting
from rocal.nodes.support.image_op import image_op, level_step, paired, placed_step
from rocal.types import Bitwise

__all__ = ["bitwise_ops", "blend", "magnitude", "non_linear_blend", "phase"]

# Whether a bit is set that both values have, and one that only one of them has.
_BITS = {Bitwise.AND: (1.0, 0.0), Bitwise.OR: (1.0, 1.0), Bitwise.XOR: (0.0, 1.0)}


@image_op()
def blend(images: Edge, other: Edge, *, ratio: PerSample | None = None) -> list[Move]:
    """ratio * images + (1 - ratio) * other. None draws from 0.1 to 0.9.

    A sample whose two images differ in size is a bad sample, unless the graph fixes both sizes:
    that is a GraphError. Annotations follow the first.
    """
    pair, shares = paired(images, other), per_sample("ratio", ratio, 0, 1, drawn=(0.1, 0.9))
    return [pair, Step("mix", (shares, black(images.info.dtype), 0.0, 0.0, 0.0, 0.0))]


@image_op()
def non_linear_blend(images: Edge, other: Edge, *, stddev: PerSample | None = None) -> list[Move]:
    """`blend`, with the ratio exp(-d * d / (2 * stddev * stddev)) for each pixel.

    d is its distance from the pixel (width // 2, height // 2). `stddev` is in pixels. As in rocAL,
    None draws from 0.05 to 0.5, which leaves next to nothing of the first image.
    """
    deviation = per_sample("stddev", stddev, 1e-6, drawn=(0.05, 0.5))
    falloff = deviation.then(lambda pixels: -0.5 * np.log2(np.e) / pixels**2)
    return [paired(images, other), placed_step("radial_mix", falloff, black(images.info.dtype))]


@image_op()
def magnitude(images: Edge, other: Edge) -> list[Move]:
    """sqrt(a * a + b * b) for each two values, saturated. The inputs are as in `blend`."""
    return [paired(images, other), level_step(images, "hypotenuse", black(images.info.dtype))]


@image_op()
def phase(images: Edge, other: Edge) -> list[Move]:
    """atan(a / b) for each two values, with white for a right angle, and black if both are.

    The inputs are as in `blend`.
    """
    return [paired(images, other), level_step(images, "angle", black(images.info.dtype))]


@image_op()
def bitwise_ops(images: Edge, other: Edge | None = None, *, op: Bitwise | str) -> list[Move]:
    """`op` is "and", "or" or "xor" of two integer images, as in `blend`, or "not" of the first.

    Without `other`, the first is paired with itself. The bits of int8 are those of x + 128.
    """
    if images.info.dtype in FLOAT_DTYPES:
        raise ArgumentError(f"it takes integers, and {images.node} gives {images.info.dtype}")
    pair = paired(images, images if other is None else other)
    if (kind := Bitwise._parse(op, "op")) == Bitwise.NOT:
        return inverting(images)
    return [pair, Step("combine_bits", (black(images.info.dtype), *_BITS[kind]))]
