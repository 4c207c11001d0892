"""What the readers of the formats are asked for, and what they give."""

from dataclasses import dataclass

from rocal._dtypes import Array
from rocal.types import Color, DType


class UnreadableError(Exception):
    """Says why a file gives no pixels. The file becomes a bad sample."""


def damaged(format: str) -> UnreadableError:
    return UnreadableError(f"the {format} data is damaged, cut short or unsupported")


@dataclass(frozen=True)
class Wanted:
    """The arguments of a decoder that decide the values of its pixels."""

    color: Color
    dtype: DType
    significant_bits: int | None = None

    @property
    def raw(self) -> bool:
        """Whether palette indices and grey levels are wanted as they are stored."""
        return self.color == Color.RAW


@dataclass(frozen=True)
class Picture:
    """A whole image without its alpha, neither turned nor scaled, in the file's own dtype."""

    pixels: Array  # [height, width, 1 or 3].
    bgr: bool = False
    # For uint16 pixels. `bits` is how many the format stores. Where that is 16, `claimed_bits` is
    # how many of them the file's metadata says that it uses.
    bits: int = 16
    claimed_bits: int | None = None
