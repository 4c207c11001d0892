"""Which numbers of channels an image op takes."""

from collections.abc import Iterable

from rocal import _native
from rocal.errors import ArgumentError
from rocal.graph.moves import Move, Step


def require_color(channels: int) -> None:
    """For an op that takes a pixel for grey, or for red, green and blue."""
    if channels not in (1, 3):
        raise ArgumentError(
            f"it works on colour: it needs 1 or 3 channels, and its input has {channels}"
        )


def check_channels(channels: int, moves: Iterable[Move]) -> None:
    """Refuses the images that a stage of these moves cannot take."""
    if channels > (most := _native.MAX_CHANNELS):
        raise ArgumentError(f"its input has {channels} channels, and image ops take up to {most}")
    if any(isinstance(move, Step) and move.name in _native.COLOR_STEPS for move in moves):
        require_color(channels)
