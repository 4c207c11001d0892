"""The artefacts of JPEG, without a file in between. The kernel is csrc/ops/compression.h."""

import numpy as np

from rocal._dtypes import Array, black
from rocal.graph.arguments import PerSample, per_sample
from rocal.graph.moves import Columns, Move, Neighbours
from rocal.graph.node import Edge
from rocal.graph.rows import Rows
from rocal.nodes.support.image_op import channels_of, image_op, require_color
from rocal.nodes.support.levels import white_of

__all__ = ["jpeg_compression_distortion"]

# The quantisation tables in annex K of the JPEG standard.
_LUMA_STEPS = [
    [16, 11, 10, 16, 24, 40, 51, 61],
    [12, 12, 14, 19, 26, 58, 60, 55],
    [14, 13, 16, 24, 40, 57, 69, 56],
    [14, 17, 22, 29, 51, 87, 80, 62],
    [18, 22, 37, 56, 68, 109, 103, 77],
    [24, 35, 55, 64, 81, 104, 113, 92],
    [49, 64, 78, 87, 103, 121, 120, 101],
    [72, 92, 95, 98, 112, 100, 103, 99],
]
_CHROMA_STEPS = np.full((8, 8), 99)
_CHROMA_STEPS[:4, :4] = [[17, 18, 24, 47], [18, 21, 26, 66], [24, 26, 56, 99], [47, 66, 99, 99]]
_STEPS = np.reshape([_LUMA_STEPS, _CHROMA_STEPS], (-1, 1))

# The orthonormal cosine transform, with a row for each frequency.
_COSINES = np.cos(np.outer(np.arange(8), np.arange(8) + 0.5) * np.pi / 8) / 2
_COSINES[0] /= np.sqrt(2)


@image_op()
def jpeg_compression_distortion(images: Edge, *, quality: PerSample = 75) -> list[Move]:
    """Adds the artefacts that saving as a JPEG would, at a `quality` from 1 to 100.

    The image is converted to YCbCr 4:2:0, and each 8x8 block's cosine transform is quantised with
    the standard tables. Those are multiplied by 50 / quality below 50 and else by 2 - quality / 50,
    and kept from 1 to 255. As in rocAL, the arithmetic is in floats and each chroma value is
    repeated, so the result looks like a real JPEG's but differs from it. The first channel counts
    as red.
    """
    require_color(channels_of(images))
    qualities = per_sample("quality", quality, 1, 100)

    def steps(rows: Rows) -> Array:
        quality = qualities(rows)
        return (_STEPS * np.where(quality < 50, 50 / quality, 2 - quality / 50)).clip(1, 255)

    levels = black(images.info.dtype), white_of(images)
    cosines = np.ravel([_COSINES, _COSINES.T]).tolist()
    return [Neighbours("jpeg", (*levels, *cosines, Columns(len(_STEPS), steps)))]
