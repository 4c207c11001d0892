"""What the graph has done to the units of an image's values."""

from typing import NamedTuple, Self

from rocal._dtypes import FLOAT_DTYPES, black, white
from rocal.types import DType

# Values this far outside 0 to 1 are on another scale, rather than overshooting that one.
_UNIT_LIMITS = (-0.5, 2.0)
_CENTRED_SHARE = 0.25  # A mean is at least this share of white. Less is a change of brightness.


class ValueScale(NamedTuple):
    """Each value is level * gain + offset, where a level is from 0 for black to `white`.

    For example, uint8 images that were divided by 255 have a `white` of 255 and gains of 1 / 255.
    """

    white: float | None  # None for floats that came from outside, whose levels may be anything.
    gains: tuple[float, ...]  # One for each channel.
    offsets: tuple[float, ...]

    @classmethod
    def plain(cls, dtype: DType, channels: int) -> Self:
        """That of images whose values are as they were read."""
        level = None if dtype in FLOAT_DTYPES else white(dtype)
        return cls(level, (1.0,) * channels, (black(dtype),) * channels)

    def mapped(self, gains: list[float], offsets: list[float]) -> Self:
        """After each channel is multiplied by its gain and then has its offset added."""
        both = list(zip(self.gains, self.offsets, gains, offsets, strict=True))
        return self._replace(
            gains=tuple(old * gain for old, _, gain, _ in both),
            offsets=tuple(old * gain + offset for _, old, gain, offset in both),
        )

    @property
    def range(self) -> tuple[float, float] | None:
        """The least and the greatest value that a level can have become."""
        if self.white is None:
            return None
        whites = (self.white * g + o for g, o in zip(self.gains, self.offsets, strict=True))
        ends = [*self.offsets, *whites]
        return min(ends), max(ends)

    @property
    def leaves_unit_range(self) -> bool:
        ends = self.range
        return ends is not None and (ends[0] < _UNIT_LIMITS[0] or ends[1] > _UNIT_LIMITS[1])

    @property
    def centred(self) -> bool:
        """Whether a mean has been taken from every channel."""
        return self.white is not None and all(
            gain > 0 and -offset >= _CENTRED_SHARE * self.white * gain
            for gain, offset in zip(self.gains, self.offsets, strict=True)
        )

    def __str__(self) -> str:
        return "{:.4g} to {:.5g}".format(*self.range) if self.range else "an unknown range"
