"""Tracks the range of an image's values, and refuses arguments that are on another scale."""

from collections.abc import Iterable, Sequence

from rocal._dtypes import FLOAT_DTYPES, white
from rocal.errors import ArgumentError
from rocal.graph.arguments import Param
from rocal.graph.moves import Channels, Move, Step
from rocal.graph.node import Edge
from rocal.graph.value_scale import ValueScale

_LINEAR_STEPS = ("add", "affine", "normalize")
# After these, nothing is known of the values.
_OPAQUE_STEPS = {"standardize", "add_other", "times_other", "over_other", "divide_into"}
_OPAQUE_STEPS |= {"log_one_plus", "logarithm", "permute_channels"}
_SMALLEST_BYTE_RANGE = 100  # Values that reach this far are not from 0 to 1, nor normalised.


def white_of(images: Edge) -> float:
    """The level of white, for a colour op.

    Such an op clamps floats to 0 to 1, so this refuses floats that are known to have another range.
    """
    info = images.info
    if info.dtype in FLOAT_DTYPES and (scale := info.value_scale).leaves_unit_range:
        advice = 'Convert them with fn.cast(images, "float32", rescale=True)'
        raise ArgumentError(
            f"it takes floats from 0 to 1, and those of {images.node} run from {scale}. "
            + ("Normalise them after this op" if scale.centred else advice)
        )
    return white(info.dtype)


def check_statistics(scale: ValueScale, means: Sequence[float], stds: Sequence[float]) -> None:
    """Refuses a mean and a standard deviation that cannot be those of images on this scale."""
    if scale.range is None or min(means) < 0:  # A negative mean undoes a normalisation.
        return
    highest, subtracts = scale.range[1], min(means) > 0
    for_bytes = min(means) > 2 or min(stds) >= _SMALLEST_BYTE_RANGE
    if scale.centred and (subtracts or (for_bytes and highest < _SMALLEST_BYTE_RANGE)):
        raise ArgumentError(
            f"the images are normalised already, and run from {scale}. Give mean and std only once"
        )
    if highest >= _SMALLEST_BYTE_RANGE and subtracts and max(means) < 1 and max(stds) <= 1:
        mean, std = ([float(f"{n * highest:.6g}") for n in each] for each in (means, stds))
        raise ArgumentError(
            f"the mean is for images from 0 to 1, and these run from {scale}. Multiply both by "
            f"{highest:.5g}, to a mean of {mean} and a deviation of {std}"
        )
    if not scale.leaves_unit_range and for_bytes:
        raise ArgumentError(
            f"the mean and the deviation are for images from 0 to 255, and these run from {scale}. "
            "Divide both by 255"
        )


def scale_after(scale: ValueScale, moves: Iterable[Move]) -> ValueScale | None:
    """The range of the values after some moves. None if the moves leave nothing known of it."""
    for move in moves:
        if isinstance(move, Channels):
            scale = ValueScale(scale.white, *(each[:1] * move.count for each in scale[1:]))
        elif isinstance(move, Step) and not move.keeps_scale:
            if move.name in _OPAQUE_STEPS:
                return None
            if move.name in _LINEAR_STEPS:
                if (numbers := constants(move.args)) is None:
                    return None
                scale = _after_linear(scale, move.name, numbers)
    return scale


def constants(args: Iterable[object]) -> list[float] | None:
    """The arguments as numbers, or None if any of them differs from sample to sample."""
    given = [arg.constant if isinstance(arg, Param) else arg for arg in args]
    numbers = [float(arg) for arg in given if isinstance(arg, int | float)]
    return numbers if len(numbers) == len(given) else None


def _after_linear(scale: ValueScale, step: str, numbers: list[float]) -> ValueScale:
    channels = len(scale.gains)
    if step == "add":
        return scale.mapped([1.0] * channels, numbers * channels)
    firsts, seconds = numbers[:channels], numbers[channels:]
    if step == "affine":
        return scale.mapped(firsts, seconds)
    return scale.mapped(seconds, [-m * gain for m, gain in zip(firsts, seconds, strict=True)])
