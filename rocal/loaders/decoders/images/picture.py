"""What the modules for the image formats share: a request, a result and an error."""

from dataclasses import dataclass

import numpy as np

from rocal import _native
from rocal._dtypes import Array
from rocal.types import Color, DType


class UnreadableError(Exception):
    """Says why a file gives no pixels. The file becomes a bad sample."""


def damaged(format: str) -> UnreadableError:
    return UnreadableError(f"the {format} data is damaged, cut short or unsupported")


def format_of(header: np.void) -> str:
    """The name of a file's format, such as "JPEG"."""
    return _native.IMAGE_FORMATS[header["format"]]


def size_of(header: np.void) -> tuple[int, int]:
    """A file's height and width, as it is stored."""
    return int(header["height"]), int(header["width"])


@dataclass(frozen=True)
class Wanted:
    """The arguments of a decoder that decide the values of its pixels."""

    color: Color
    dtype: DType
    significant_bits: int | None = None
    # For UNCHANGED: how many channels each file must have, and whether it may have another dtype.
    channels: int | None = None
    converts: bool = True

    @property
    def unchanged(self) -> bool:
        return self.color == Color.UNCHANGED

    def check_channels(self, count: int) -> None:
        if self.channels not in (None, count):
            raise UnreadableError(
                f"its number of channels is {count}, and the decoder's is {self.channels}. "
                'With output_type="UNCHANGED", all files must have the same number'
            )

    @property
    def raw(self) -> bool:
        """Whether palette indices and grey levels are wanted as they are stored."""
        return self.color == Color.RAW


@dataclass(frozen=True)
class Picture:
    """A whole image, neither turned nor scaled, in the file's own dtype."""

    pixels: Array  # [height, width, channels]: 1 or 3, without alpha, except for UNCHANGED.
    bgr: bool = False
    # For uint16 pixels. `bits` is how many the format stores. Where that is 16, `claimed_bits` is
    # how many of them the file's metadata says that it uses.
    bits: int = 16
    claimed_bits: int | None = None
    white_is_zero: bool = (
        False  # Whether the pixels must be inverted when they are scaled to uint8.
    )
