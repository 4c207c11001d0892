"""Reads the first image of a TIFF or BigTIFF file, whose tags tifffile interprets."""

import io
from typing import Any

import numpy as np

from rocal import _native
from rocal._dtypes import Array
from rocal._shortage import reraise_unless_bad_sample
from rocal.backends.tasks import MAX_IMAGE_BYTES
from rocal.loaders.decoders.images import opencv
from rocal.loaders.decoders.images.picture import Picture, UnreadableError, Wanted, damaged
from rocal.loaders.decoders.images.quiet import quiet_tifffile
from rocal.loaders.decoders.images.tiff_strips import UNPACKERS, YCBCR, Strips

_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB, _PALETTE = range(4)  # Other kinds need converting.
_ALPHA = (1, 2)  # Of ExtraSamples.
# What OpenCV's libtiff unpacks: none, fax, LZW, JPEG, Deflate, PackBits and ThunderScan. Given any
# other compression, OpenCV returns noise.
_OPENCV_COMPRESSIONS = (1, 2, 3, 4, 5, 6, 7, 8, 32771, 32773, 32809, 32946)


def read(file: Array, size: tuple[int, int], wanted: Wanted) -> Picture:
    """`size` is the height and width in the header, which are known to be within the limits."""
    import tifffile

    try:
        # tifffile's objects form cycles, which would keep the copy alive unless it is closed.
        with io.BytesIO(file.data) as copy, quiet_tifffile(), tifffile.TiffFile(copy) as tiff:
            page = tiff.pages.first
            if (page.imagelength, page.imagewidth) != size or not _is_consistent(page):
                raise damaged("TIFF")
            if wanted.unchanged and page.photometric != _PALETTE:
                return Picture(_all_bands(page, Strips(page, file), copy, wanted))
            bands, strips = _bands_wanted(page), Strips(page, file)
            if page.compression in UNPACKERS and page.photometric <= _PALETTE:
                return _interpreted(page, strips.samples()[..., :bands], wanted.raw)
            picture = _by_opencv(page, strips, copy, wanted.raw)
            return Picture(picture.pixels[..., ::-1]) if wanted.unchanged else picture
    except (UnreadableError, MemoryError, ImportError):
        raise
    except Exception as error:  # A malformed tag can have a value of any type.
        reraise_unless_bad_sample(error)
        raise damaged("TIFF") from None


def _name(value: Any) -> object:
    """The name of a tag's value, or its number if tifffile does not know it."""
    return getattr(value, "name", value)


def _is_consistent(page: Any) -> bool:
    """Whether the tags agree with each other. If they do not, one of them is damaged."""
    bands, bits = page.samplesperpixel, page.bitspersample
    if bands <= len(page.extrasamples) or (bands > 1 and bits < 8):
        return False
    if page.photometric == _PALETTE:
        return bits <= 16 and page.colormap is not None and page.colormap.shape[1] >= 2**bits
    return bands >= 3 or page.photometric != _RGB


def _all_bands(page: Any, strips: Strips, copy: io.BytesIO, wanted: Wanted) -> Array:
    """For UNCHANGED: every band, with the values that it stores."""
    wanted.check_channels(bands := page.samplesperpixel)
    if bands > _native.MAX_CHANNELS or strips.unpacked_bytes > MAX_IMAGE_BYTES:
        raise UnreadableError(
            f"its {bands} bands take {strips.unpacked_bytes} bytes, and an image may have "
            f"{_native.MAX_CHANNELS} channels and less than 2 GiB"
        )
    if page.compression in UNPACKERS and page.photometric != YCBCR:
        return strips.samples()
    if bands not in (1, 3):
        raise UnreadableError(
            f"rocal cannot read {bands} bands with TIFF's {_name(page.compression)} compression"
        )
    return _by_opencv(page, strips, copy, raw=True).pixels[..., ::-1][..., :bands]


def _bands_wanted(page: Any) -> int:
    """Three for colour and one for grey. GDAL and others tag bands of colour as grey."""
    bands, kind = page.samplesperpixel, page.photometric
    second_is_alpha = bool(page.extrasamples) and page.extrasamples[0] in _ALPHA
    two_of_data = bands == 2 and page.extrasamples and not second_is_alpha
    if two_of_data or bands > (4 if kind <= _PALETTE else 5):
        raise UnreadableError(
            f"it has {bands} bands, which make no grey or colour image. Decode them all with "
            'output_type="UNCHANGED"'
        )
    if kind == _PALETTE or bands < 3 or (kind < _RGB and second_is_alpha):
        return 1
    return 3


def _interpreted(page: Any, samples: Array, raw: bool) -> Picture:
    """Applies the palette or the inverted grey scale, and scales depths under 8 bits to 0-255."""
    bits, kind = page.bitspersample, page.photometric
    if kind == _PALETTE and not raw:
        palette = page.colormap.T
        if palette.max() > 255:  # It should be 16-bit, but some writers store 8-bit colours.
            palette = palette >> 8
        return Picture(_looked_up(samples, palette))
    if samples.dtype == np.uint8:
        white = 2**bits - 1
        if kind == _WHITE_IS_ZERO:
            samples = white - samples
        if bits < 8 and not raw:
            samples = _looked_up(samples, np.arange(white + 1)[:, None] * 255 // white)
    white_is_zero = kind == _WHITE_IS_ZERO and samples.dtype == np.uint16
    return Picture(
        samples, bits=bits, claimed_bits=_claimed_bits(page), white_is_zero=white_is_zero
    )


def _looked_up(indices: Array, table: Array) -> Array:
    """From [height, width, 1] and [entries, channels] to uint8 [height, width, channels]."""
    import cv2

    if indices.dtype != np.uint8:
        return table.astype(np.uint8).take(indices[..., 0], axis=0)
    # This is several times as fast as NumPy.
    columns = np.resize(table, (256, table.shape[1])).T.astype(np.uint8, order="C")
    return np.atleast_3d(cv2.merge([cv2.LUT(indices, column) for column in columns]))


def _claimed_bits(page: Any) -> int | None:
    """MaxSampleValue may also be just this image's largest value, which says nothing of depth."""
    white = np.max(page.tags.valueof("MaxSampleValue", 0))
    return next((bits for bits in range(8, 16) if white == 2**bits - 1), None)


def _by_opencv(page: Any, strips: Strips, copy: io.BytesIO, raw: bool) -> Picture:
    """For JPEG and fax compression, and for CMYK, YCbCr and Lab colours."""
    if page.compression not in _OPENCV_COMPRESSIONS:
        raise UnreadableError(
            f"rocal cannot read {_name(page.photometric)} pixels with TIFF's "
            f"{_name(page.compression)} compression"
        )
    if page.compression in UNPACKERS:  # OpenCV passes over libtiff's errors in these.
        strips.unpacked()

    # OpenCV would turn the image, multiply it by its alpha and apply its palette. So the tags of
    # the copy are changed until it has no reason to.
    kind = page.photometric
    changes: dict[str, Any] = {"Orientation": 1, "ExtraSamples": (1,) * len(page.extrasamples)}
    if kind == _BLACK_IS_ZERO and _bands_wanted(page) == 3:
        changes["PhotometricInterpretation"] = _RGB
    if raw and kind == _PALETTE:
        changes["ColorMap"] = [257 * index for index in range(2 ** min(page.bitspersample, 8))] * 3
    if not page.is_tiled:  # OpenCV would make room for all the rows that the tag allows.
        changes["RowsPerStrip"] = page.rowsperstrip or page.imagelength
    for name, value in changes.items():
        if name in page.tags:
            page.tags[name].overwrite(value)
    pixels = opencv.imdecode(np.frombuffer(copy.getvalue(), np.uint8), "TIFF")
    if raw and kind < _RGB and page.bitspersample < 8:
        pixels //= 255 // (2**page.bitspersample - 1)
    return Picture(pixels, bgr=True)
