"""fn.decoders.image_raw, for images that are stored as bare pixels with no header."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from rocal import _native
from rocal.backends.tasks import Images
from rocal.errors import ArgumentError
from rocal.graph.actions import Load, Transform
from rocal.graph.arguments import Param, PerSample, integer, per_sample
from rocal.graph.declare import op, sharing
from rocal.graph.info import TensorInfo, bounded, pixel_format
from rocal.graph.node import Edge
from rocal.graph.rows import Rows
from rocal.loaders.decoders.reader_arguments import agree_with_reader
from rocal.loaders.sampling.arguments import SAMPLING_ARGUMENTS, sampling_arguments, take_sampling
from rocal.loaders.stores.registry import Path
from rocal.nodes.support.image_op import loaded
from rocal.nodes.support.loads import check_sizes, up_to
from rocal.types import Color

__all__ = ["image_raw"]


@op("decoders.image_raw", hints=("path", "user_feature_key_map", *SAMPLING_ARGUMENTS))
@sharing(sampling_arguments)
def image_raw(
    files: Edge,
    *,
    height: PerSample | None = None,
    width: PerSample | None = None,
    output_type: Color | str = Color.RGB,
    max_decoded_width: int | None = None,
    max_decoded_height: int | None = None,
    path: Path = "",
    user_feature_key_map: Mapping[str, str] | None = None,
    **options: Any,
) -> Transform:
    """Takes bytes, such as a TFRecord feature's, as the uint8 pixels of an image, row by row.

    `height` and `width` give the size, as numbers or as edges. `max_decoded_height` and
    `max_decoded_width` are upper limits for them. As in rocAL, a limit is also the size if `height`
    or `width` is left out. A sample whose number of bytes does not fit its size is a bad sample.

    `output_type` says what is stored, and converts nothing: RGB or BGR is NHWC, RGB_PLANAR is NCHW,
    and GRAY or RAW has one channel. The arguments from `path` on are for rocAL's scripts, and must
    agree with the reader's.
    """
    take_sampling(options)
    agree_with_reader(files, path=path, user_feature_key_map=user_feature_key_map)
    if files.info.sequence_length:
        raise ArgumentError(f"{files.node} gives sequences, not one image's bytes")
    heights, tallest = _side("height", height, max_decoded_height)
    widths, widest = _side("width", width, max_decoded_width)
    extent = up_to(tallest, widest, exact=heights.edge is None and widths.edge is None)
    info = bounded(TensorInfo.in_color(Color._parse(output_type, "output_type")), extent(False))
    format = pixel_format(info)

    def evaluate(rows: Rows) -> Images:
        given, stored = rows.pair(heights(rows), widths(rows), np.float64), rows[files]
        allowed = (given == np.rint(given)) & (np.abs(given) <= _native.MAX_PIXELS)
        allowed &= given <= [[tallest], [widest]]
        cause = "{:g}x{:g} is not a size within max_decoded_width and max_decoded_height"
        advice = "Correct the size, or raise them"
        rows.refuse_where(~allowed.all(axis=0), lambda row: cause.format(*given[::-1, row]), advice)
        check_sizes(rows, sizes := given.astype(np.int64))
        lengths, needed = stored.samples["size"], sizes.prod(axis=0) * format.channels
        rows.refuse_where(
            lengths != needed,
            lambda row: (
                f"it has {lengths[row]} bytes, and {sizes[1, row]}x{sizes[0, row]} pixels "
                f"of {format.channels} channels are {needed[row]}"
            ),
            "Correct height, width or output_type, or else the data",
        )
        return Images.found_in(stored.buffer, format, sizes, stored.samples["offset"].copy())

    return loaded(Load(info, evaluate, extent))


def _side(name: str, given: object, limit: object) -> tuple[Param, float]:
    """The height or the width of each sample, and the most that it may be."""
    if given is None and limit is None:
        raise ArgumentError(f"give {name}: bare pixels do not say what size they are")
    most = math.inf if limit is None else integer(f"max_decoded_{name}", limit, 1, _native.MAX_SIDE)
    if isinstance(given, Edge):
        return per_sample(name, given), most
    side = most if given is None else integer(name, given, 1, min(most, _native.MAX_SIDE))
    return per_sample(name, side), side
