"""The matrices that take a frame's three planes to the wanted colours."""

from functools import cache
from typing import NamedTuple

import numpy as np

from rocal import _native
from rocal._dtypes import Array
from rocal.loaders.decoders.video.index import VideoIndex
from rocal.types import Color, DType

_BT601 = (0.299, 0.114)  # Also for untagged video, as in FFmpeg.
# The shares of red and blue in luma, by ITU-T H.273's number.
_LUMA_SHARES = {1: (0.2126, 0.0722), 4: (0.30, 0.11), 7: (0.212, 0.087)}
_LUMA_SHARES |= dict.fromkeys((9, 10), (0.2627, 0.0593))
RGB_SPACE = 0  # The planes are green, blue and red.
# YCgCo, ICtCp and the others that luma's shares do not describe.
_OTHER_SPACES = (8, *range(11, 18))
_TRANSFERS = {16: 1, 18: 2}  # PQ and HLG, as csrc/ops/tone_map.h numbers them.
# The chromaticities of red, green and blue in BT.709 and Display P3. Any other HDR is BT.2020.
_PRIMARIES = {
    1: ((0.64, 0.33), (0.3, 0.6), (0.15, 0.06)),
    12: ((0.68, 0.32), (0.265, 0.69), (0.15, 0.06)),
}
_BT2020_PRIMARIES = (0.708, 0.292), (0.17, 0.797), (0.131, 0.046)
_D65 = 0.3127, 0.329


class Pixels(NamedTuple):
    """What the user wants frames to be converted to."""

    color: Color
    dtype: DType
    tone_map: bool

    def are_precise(self, index: VideoIndex) -> bool:
        """Whether more than 8 bits of the video's samples matter."""
        return self.dtype != DType.UINT8 or (self.tone_map and index.transfer in _TRANSFERS)


def has_matrix(space: int) -> bool:
    """Whether rocal can convert this colour space, which is numbered as in ITU-T H.273."""
    return space not in _OTHER_SPACES


def describe_frames(index: VideoIndex, pixels: Pixels) -> Array:
    """A _native.YUV_FRAME that suits any frame of the video. The caller fills in its address."""
    transfer = _TRANSFERS.get(index.transfer, 0) if pixels.tone_map else 0
    bits = index.planes(pixels.are_precise(index))[1]
    coding = index.color_space, index.full_range, bits, transfer, index.primaries
    frame = _with_colors(*coding, pixels.color).copy()
    frame["size"], frame["chroma_shift"] = index.size, index.chroma_shift
    return frame


@cache
def _with_colors(
    space: int, full_range: bool, bits: int, transfer: int, primaries: int, color: Color
) -> Array:
    frame = np.zeros((), _native.YUV_FRAME)
    red, blue = _LUMA_SHARES[1] if transfer else _LUMA_SHARES.get(space, _BT601)
    to_channels = {
        Color.BGR: np.eye(3)[::-1],
        Color.GRAY: np.tile([red, 1 - red - blue, blue], (3, 1)),
    }
    frame["to_channels"] = channels = to_channels.get(color, np.eye(3))
    in_bytes = channels @ _to_rgb(space, full_range, 8)
    frame["matrix"] = np.rint((in_bytes + np.array([0, 0, 0, 0.5])) * 65536)
    frame["to_rgb"] = _to_rgb(space, full_range, bits) / 255
    frame["bits"], frame["transfer"] = bits, transfer
    wide = _to_xyz(_PRIMARIES.get(primaries, _BT2020_PRIMARIES))
    frame["to_bt709"] = np.linalg.solve(_to_xyz(_PRIMARIES[1]), wide)
    return frame


def _to_rgb(space: int, full_range: bool, bits: int) -> Array:
    """[3, 4]: the weights of the planes, and a constant, that give levels from 0 to 255."""
    per_level, full = 2.0 ** (bits - 8), 255 / (2**bits - 1)
    if space == RGB_SPACE:
        return np.eye(4)[[2, 0, 1]] * full
    red, blue = _LUMA_SHARES.get(space, _BT601)
    green = 1 - red - blue
    weights = np.array(
        [
            [1, 0, 2 * (1 - red)],
            [1, -2 * blue * (1 - blue) / green, -2 * red * (1 - red) / green],
            [1, 2 * (1 - blue), 0],
        ]
    )
    weights *= full if full_range else np.array([255 / 219, 255 / 224, 255 / 224]) / per_level
    zeros = np.array([0 if full_range else 16, 128, 128]) * per_level
    return np.column_stack([weights, -weights @ zeros])


def _to_xyz(primaries: tuple[tuple[float, float], ...]) -> Array:
    """The matrix from linear red, green and blue to CIE XYZ."""
    *colors, white = ([x / y, 1, (1 - x - y) / y] for x, y in (*primaries, _D65))
    columns = np.transpose(colors)
    return columns * np.linalg.solve(columns, white)
