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
from rocal.nodes.support.image_op import image_op, level_step, mixing_step, paired, placed_step
from rocal.types import Bitwise

__all__ = ["bitwise_ops", "blend", "magnitude", "non_linear_blend", "phase"]

# Whether a bit is set that both values have, and one that only one of them has.
_BITS = {Bitwise.AND: (1.0, 0.0), Bitwise.OR: (1.0, 1.0), Bitwise.XOR: (0.0, 1.0)}


@image_op()
def blend(images: Edge, other: Edge, *, ratio: PerSample | None = None) -> list[Move]:
    """Blends two images: ratio * images + (1 - ratio) * other. None draws `ratio` from 0.1 to 0.9.

    The two must have the same dtype, channels, frames and size. A sample whose images differ in
    size is a bad sample, unless the graph fixes both sizes: that is a GraphError. Annotations
    follow the first.
    """
    pair, shares = paired(images, other), per_sample("ratio", ratio, 0, 1, drawn=(0.1, 0.9))
    return [pair, mixing_step(images, shares)]


@image_op()
def non_linear_blend(images: Edge, other: Edge, *, stddev: PerSample | None = None) -> list[Move]:
    """Blends two images so that the first shows in the middle, and `other` towards the edges.

    It is `blend` with the ratio exp(-d * d / (2 * stddev * stddev)), where d is a pixel's distance
    from the pixel (width // 2, height // 2). `stddev` is in pixels. As in rocAL, None draws it from
    0.05 to 0.5, which leaves next to nothing of the first image.
    """
    deviation = per_sample("stddev", stddev, 1e-6, drawn=(0.05, 0.5))
    falloff = deviation.then(lambda pixels: -0.5 * np.log2(np.e) / pixels**2)
    return [paired(images, other), placed_step("radial_mix", falloff, black(images.info.dtype))]


@image_op()
def magnitude(images: Edge, other: Edge) -> list[Move]:
    """Combines two images, such as the gradients along x and y, into sqrt(a * a + b * b).

    a is a value of `images`, and b that of `other` in the same place. The result is saturated. The
    inputs must match as in `blend`.
    """
    return [paired(images, other), level_step(images, "hypotenuse", black(images.info.dtype))]


@image_op()
def phase(images: Edge, other: Edge) -> list[Move]:
    """Combines two images into the angle atan(a / b), from black for 0 to white for 90 degrees.

    a is a value of `images`, and b that of `other` in the same place. If both are black, so is the
    result. The inputs must match as in `blend`.
    """
    return [paired(images, other), level_step(images, "angle", black(images.info.dtype))]


@image_op()
def bitwise_ops(images: Edge, other: Edge | None = None, *, op: Bitwise | str) -> list[Move]:
    """Combines the bits of two integer images, or inverts those of one.

    `op` is "and", "or" or "xor" of `images` and `other`, which must match as in `blend`, or "not"
    of the first. Without `other`, the first is paired with itself. The bits of int8 are those of x
    + 128.
    """
    if images.info.dtype in FLOAT_DTYPES:
        raise ArgumentError(f"it takes integers, and {images.node} gives {images.info.dtype}")
    pair = paired(images, images if other is None else other)
    if (kind := Bitwise._parse(op, "op")) == Bitwise.NOT:
        return inverting(images)
    return [pair, Step("combine_bits", (black(images.info.dtype), *_BITS[kind]))]
