"""Makes a Load of images that are arrays already, from a reader or from a user's function."""

from collections.abc import Callable, Sequence

import numpy as np

from rocal import limits
from rocal._dtypes import STORAGE, Array
from rocal.backends.memory import Buffer, Pool
from rocal.backends.tasks import Images, PixelFormat
from rocal.graph.info import Extent
from rocal.graph.rows import Rows


def pack_images(rows: Rows, arrays: Sequence[Array], format: PixelFormat, memory: Pool) -> Images:
    """Copies an image for each row into a back end's host memory, as a Load's result.

    Each has three axes, in the order and with the channels of `format`, and its storage dtype.
    """
    shapes = np.array([array.shape for array in arrays], np.int64).T
    sizes = shapes[1:] if format.planar else shapes[:2]
    check_sizes(rows, sizes)
    buffer = memory.take(sum(array.nbytes for array in arrays))
    flat = buffer.array().view(STORAGE[format.dtype])
    np.concatenate([array.reshape(-1) for array in arrays], out=flat)
    return packed_in(buffer, format, sizes)


def packed_in(buffer: Buffer, format: PixelFormat, sizes: Array) -> Images:
    """Describes images that lie in a buffer one straight after another."""
    lengths = sizes.prod(axis=0) * (format.channels * STORAGE[format.dtype].itemsize)
    return Images.found_in(buffer, format, sizes, np.add.accumulate(lengths) - lengths)


def usable_sizes(sizes: Array) -> Array:
    """Whether each image has at least one pixel, and is within the limits on size."""
    allowed = limits.current()
    within = ((sizes >= 1) & (sizes <= allowed.image_side)).all(axis=0)
    return within & (sizes.prod(axis=0) <= allowed.image_pixels)


def check_sizes(rows: Rows, sizes: Array) -> None:
    """Refuses the rows whose images do not have `usable_sizes`."""

    def cause(row: int) -> str:
        height, width = sizes[:, row].tolist()
        if limit := limits.current()._passed_by(height, width):
            return f"it is {width}x{height}, past {limit}"
        return f"it is {width}x{height}; an image has 1 pixel or more"

    rows.refuse_where(~usable_sizes(sizes), cause)


def up_to(height: float, width: float, *, exact: bool = False) -> Callable[[bool], Extent]:
    """The `extent` of a Load whose bound is known without reading the data set."""
    return lambda scan: Extent(np.array([[height], [width]], float), exact)
