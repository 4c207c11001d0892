"""Colour ops. They take uint8 as 0 to 255, int8 as -128 to 127, and floats as 0 to 1."""

from rocal._dtypes import white
from rocal.graph.arguments import PerSample, per_sample
from rocal.graph.moves import Move, Step
from rocal.graph.node import Edge
from rocal.nodes.image_op import image_op

__all__ = ["brightness", "brightness_fixed"]


def _scale_shift(images: Edge, gain: object, shift: object) -> list[Move]:
    gains = per_sample("brightness", gain, drawn=(0.1, 1.95))
    shifts = per_sample("brightness_shift", shift, drawn=(0, 25))
    limit = white(images.info.dtype)
    return [Step("scale_shift", (gains, lambda rows: shifts(rows) * (limit / 255), limit))]


@image_op()
def brightness(
    images: Edge, *, brightness: PerSample | None = None, brightness_shift: PerSample | None = None
) -> list[Move]:
    """brightness * x + brightness_shift, saturated. The shift is on the scale of 0 to 255.

    An argument that is left out is drawn for each sample: `brightness` from 0.1 to 1.95, and
    `brightness_shift` from 0 to 25.
    """
    return _scale_shift(images, brightness, brightness_shift)


@image_op()
def brightness_fixed(
    images: Edge, *, brightness: PerSample = 1.0, brightness_shift: PerSample = 0.0
) -> list[Move]:
    """`brightness` with defaults that change nothing."""
    return _scale_shift(images, brightness, brightness_shift)
