"""fn.decoders.mask, which decodes segmentation masks to class ids."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from rocal import _native
from rocal._dtypes import Array
from rocal.errors import ArgumentError
from rocal.graph.actions import Transform
from rocal.graph.arguments import integer, plain
from rocal.graph.declare import op
from rocal.graph.info import TensorInfo
from rocal.graph.node import Edge, part
from rocal.graph.rows import Rows
from rocal.loaders.decoders.image import JPEG, ImageDecoder, parse_adjust_orientation
from rocal.loaders.decoders.images.decode import NOT_GREY
from rocal.loaders.decoders.images.native import pixel_type
from rocal.loaders.decoders.images.picture import Wanted
from rocal.nodes.support.image_op import converting, transform
from rocal.types import Color, DType, Layout

__all__ = ["mask"]

Rgb = tuple[int, int, int]

_LEVELS = 2**16
# The ids that each dtype holds. Kernels compute in float32, which is exact up to 2 ** 24.
_IDS = {
    DType.INT64: (-(2**24), 2**24),
    DType.UINT8: (0, 255),
    DType.UINT16: (0, _LEVELS - 1),
    DType.FLOAT32: (-(2**24), 2**24),
}


class _MaskDecoder(ImageDecoder):
    """Decodes images whose values must be exact."""

    takes_jpeg = False

    def sizes(self, rows: Rows) -> Array:
        sizes = super().sizes(rows)
        rows.refuse_where(
            (rows[self.files].samples["header"]["format"] == JPEG) & (not self.takes_jpeg),
            "it is a JPEG file, whose compression has changed the values along every edge",
            "Save masks as PNG, or for a black and white mask pass threshold=128",
        )
        return sizes

    def decode(self, file: Array, header: np.void, window: np.void) -> Array | str:
        pixels = super().decode(file, header, window)
        if isinstance(pixels, str) and pixels == NOT_GREY:
            return "it is a colour image, so fn.decoders.mask needs each class's colour as `colors`"
        return pixels


@op("decoders.mask")
def mask(
    files: Edge,
    *,
    remap: Mapping[int, int] | None = None,
    colors: Sequence[Rgb] | Mapping[Rgb, int] | None = None,
    threshold: int | None = None,
    other: int | None = None,
    output_dtype: DType | str = DType.INT64,
    adjust_orientation: bool | None = None,
) -> Transform:
    """Decodes segmentation masks to class ids of shape [H, W], as a loss takes them.

    By default a palette file gives its indices, and a grey file gives its levels, in 8 or 16 bits.
    For other masks, give one of these:

    - `remap` replaces some of those values, as in {255: -100}.
    - `colors` is for colour-coded masks. It lists each class's (red, green, blue) in order of id,
      or is a dict from colour to id.
    - `threshold` is for black and white masks. It gives 1 from that grey level up, and 0 below.
      Only then may a mask be a JPEG file.

    `other` is the id of whatever `remap` or `colors` does not list. Without it, an unlisted colour
    makes a bad sample. An unlisted value stays as it is, unless `remap` gives that id to another.

    `output_dtype` is int64, uint8, uint16 or float32. `adjust_orientation` is as in
    `fn.decoders.image`. Pass the masks through `fn.follow`, so that they move with their images.
    """
    dtype = DType._parse(output_dtype, "output_dtype", _IDS)
    if sum(each is not None for each in (remap, colors, threshold)) > 1:
        raise ArgumentError("give one of remap, colors and threshold")
    if other is not None and remap is None and colors is None:
        raise ArgumentError("other goes with remap or colors")
    rest = None if other is None else integer("other", other, *_IDS[dtype])
    class_map = None
    wanted = Wanted(Color.RAW, DType.UINT8 if dtype == DType.UINT8 else DType.UINT16)
    if colors is not None:
        class_map = _map_from_colors(colors, rest, dtype)
        wanted = Wanted(Color.RGB, DType.UINT8, significant_bits=16)
    elif remap is not None:
        class_map = _map_from_levels(remap, rest, dtype)
        wanted = Wanted(Color.RAW, DType.UINT16)
    elif threshold is not None:
        ids = np.arange(_LEVELS) >= integer("threshold", threshold, 1, _LEVELS - 1)
        class_map = _native.ClassMap([], ids.astype(float).tolist(), "")
        wanted = Wanted(Color.GRAY, DType.UINT16)

    decoder = _MaskDecoder(files, wanted, None, parse_adjust_orientation(adjust_orientation))
    decoder.takes_jpeg = threshold is not None
    frames, held_as = files.info.sequence_length, DType.FLOAT32 if class_map else wanted.dtype
    info = TensorInfo.in_color(Color.RAW, held_as, frames=frames)
    decode = decoder.action(info, pixel_type=pixel_type(wanted.color, wanted.dtype), on_host=True)
    assert decode.spec
    decoded = part(replace(decode, spec=replace(decode.spec, class_map=class_map)))
    layout = None if frames else Layout.NHW
    return transform(decoded, converting(held_as, dtype), dtype, output_layout=layout)


def _map_from_levels(remap: object, other: int | None, dtype: DType) -> _native.ClassMap:
    """A table with the id of every 16-bit value. NaN marks a value that makes a bad sample."""
    if not isinstance(remap, Mapping):
        raise ArgumentError(f"remap must be a dict from a file's values to ids, not {remap!r}")
    values = [integer("a key of remap", value, 0, _LEVELS - 1) for value in remap]
    wanted = [integer("an id in remap", id, *_IDS[dtype]) for id in remap.values()]
    ids = np.arange(_LEVELS, dtype=float)
    ids[np.isin(ids, wanted) | (ids > _IDS[dtype][1])] = np.nan
    if other is not None:
        ids[:] = other
    ids[values] = wanted
    too_large = f" or does not fit {dtype}" if _IDS[dtype][1] < _LEVELS - 1 else ""
    advice = (
        f"which remap does not list, and which is another value's id{too_large}. Add it to remap, "
        "or give the id of all unlisted values as `other`"
    )
    return _native.ClassMap([], ids.tolist(), advice)


def _map_from_colors(colors: object, other: int | None, dtype: DType) -> _native.ClassMap:
    """The colours as sorted 24-bit numbers, and their ids. A last id is for all other colours."""
    listed = plain(colors)
    if not isinstance(listed, Mapping | list) or not listed:
        raise ArgumentError(f"colors must list each class's (red, green, blue), not {colors!r}")
    if isinstance(listed, Mapping):
        pairs = list(listed.items())
    else:
        pairs = [(color, id) for id, color in enumerate(listed)]
    ids: dict[int, float] = {}
    for color, id in pairs:
        if not isinstance(plain(color), list) or len(color) != 3:
            raise ArgumentError(f"a colour must be (red, green, blue), not {color!r}")
        packed = int.from_bytes([integer("a colour's channel", each, 0, 255) for each in color])
        if ids.setdefault(packed, integer("an id in colors", id, *_IDS[dtype])) != id:
            raise ArgumentError(f"colors has {tuple(color)} twice")
    keys = sorted(ids)
    advice = "which `colors` does not list. Add it, or give the id of all other colours as `other`"
    unlisted = np.nan if other is None else other
    return _native.ClassMap(keys, [*(ids[key] for key in keys), unlisted], advice)
