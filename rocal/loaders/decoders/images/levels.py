"""Converts a file's values to the decoder's dtype, and refuses if that would lose the picture."""

import numpy as np

from rocal._dtypes import Array
from rocal.loaders.decoders.images.picture import Picture, UnreadableError, Wanted
from rocal.types import DType

# Sensors of 10, 12 and 14 bits are often stored, unscaled, in 16-bit files.
_MAX_SENSOR_BITS = 14


def to_levels(picture: Picture, wanted: Wanted, full_range: bool) -> Array:
    """The pixels in the wanted dtype, except that 8-bit ones stay uint8.

    `full_range` says that the data set's 16-bit files are known to use all 16 bits.
    """
    pixels = picture.pixels
    if not wanted.converts and own_dtype(pixels) != wanted.dtype:
        raise UnreadableError(
            f"its samples are {pixels.dtype}, unlike those of the data set's other files. Give an "
            "output_dtype that holds the values of both"
        )
    if wanted.unchanged or pixels.dtype not in (np.uint8, np.uint16):
        return _unchanged(pixels, wanted.dtype)
    if wanted.dtype == DType.FLOAT32:
        raise UnreadableError(
            f'its samples are {pixels.dtype}, and output_dtype="float32" is for files of floats or '
            f'of signed or 32-bit integers. Pass output_dtype="{pixels.dtype}"'
        )
    if pixels.dtype == np.uint8 or wanted.dtype == DType.UINT16:
        return pixels
    if wanted.raw:
        raise UnreadableError('it has 16-bit values: pass output_dtype="uint16"')
    bits = picture.bits if picture.bits < 16 else _bits_in_use(picture, wanted, full_range)
    shifted = pixels >> (bits - 8)
    levels = (shifted if bits == 16 else np.minimum(shifted, 255)).astype(np.uint8)
    return 255 - levels if picture.white_is_zero else levels


def own_dtype(pixels: Array) -> DType:
    """What UNCHANGED decodes these samples to by default."""
    return DType(pixels.dtype.name) if pixels.dtype in (np.uint8, np.uint16) else DType.FLOAT32


def uses_full_range(picture: Picture) -> bool:
    """Whether it has 16-bit values that are too large to be a narrower sensor's."""
    pixels = picture.pixels
    return pixels.dtype == np.uint16 and _peak(pixels) >= 2**_MAX_SENSOR_BITS


def _peak(pixels: Array) -> int:
    """The largest value, apart from 65535, which often marks pixels that have no data."""
    peak = int(pixels.max())
    return peak if peak < 65535 else int((pixels + np.uint16(1)).max(initial=1)) - 1


def _bits_in_use(picture: Picture, wanted: Wanted, full_range: bool) -> int:
    """How many of a 16-bit file's bits hold its levels."""
    stated, claimed = wanted.significant_bits, picture.claimed_bits
    if stated == 16 or (full_range and not stated and not claimed):
        return 16
    peak = _peak(picture.pixels)
    needed = peak.bit_length()
    if stated:
        if needed > stated:
            raise UnreadableError(f"it has the value {peak}, past significant_bits={stated}")
        return stated
    if claimed:
        return claimed if needed <= claimed else 16
    if 0 < needed <= _MAX_SENSOR_BITS:
        likely = max(needed + needed % 2, 8)
        raise UnreadableError(
            f"its 16-bit values reach only {peak}, so as uint8 they would all be 0 to {peak >> 8}. "
            f"Pass significant_bits={likely} if it holds {likely}-bit data, significant_bits=16 if "
            'it is only dark, or output_dtype="uint16" to keep the values'
        )
    return 16


def _unchanged(pixels: Array, dtype: DType) -> Array:
    """Converts to `dtype` without changing a value, or else raises.

    Signed, 32-bit and floating-point samples always come here, as they have no white to scale by.
    """
    if (converted := _converted(pixels, dtype)) is not None:
        return converted
    wider = (each for each in (DType.UINT16, DType.FLOAT32) if _converted(pixels, each) is not None)
    fix = "Read it with tifffile in fn.external_source, and scale it there"
    if enough := next(wider, None):
        fix = f'Pass output_dtype="{enough.value}"'
    raise UnreadableError(
        f"its samples are {pixels.dtype}, with values that {dtype.value} cannot hold. {fix}"
    )


def _converted(pixels: Array, dtype: DType) -> Array | None:
    """None if a value would change, other than a float64 that is rounded to a float32."""
    if np.can_cast(pixels.dtype, dtype.value):
        return pixels.astype(dtype.value, copy=False)
    with np.errstate(all="ignore"):
        converted = pixels.astype(dtype.value, copy=False)
        if pixels.dtype.kind == converted.dtype.kind == "f":
            same = np.array_equal(np.isinf(pixels), np.isinf(converted))
        else:
            same = np.array_equal(pixels, converted)
    return converted if same else None
