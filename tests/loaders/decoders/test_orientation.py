"""Orientations that are stated elsewhere than in plain EXIF, against Pillow's exif_transpose."""

import io
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps
from support import picture
from support.image_files import assert_same_outcomes, by_pillow, decoded, outcomes, with_png_chunk

PIXELS = picture(21, 34)
PNG = by_pillow(PIXELS, "PNG")
KEYWORD = b"XML:com.adobe.xmp\0"


def xmp(orientation):
    """Writers use both of XMP's forms."""
    if orientation % 2:
        return b'<rdf:Description tiff:Orientation="%d"/>' % orientation
    return b"<rdf:Description><tiff:Orientation>%d</tiff:Orientation>" % orientation


def exif(orientation):
    tags = Image.Exif()
    tags[271] = "A camera"
    if orientation:
        tags[274] = orientation
    return tags


def upright(file):
    return np.array(ImageOps.exif_transpose(Image.open(io.BytesIO(file))).convert("RGB"))


WRITERS = {
    **{
        format: lambda text, format=format, **options: by_pillow(
            PIXELS, format, xmp=text, **options
        )
        for format in ("JPEG", "WEBP", "AVIF")
    },
    "TIFF": lambda text, exif=(): by_pillow(PIXELS, "TIFF", tiffinfo={700: text, **dict(exif)}),
    "BigTIFF": lambda text, exif=(): by_pillow(
        PIXELS, "TIFF", big_tiff=True, tiffinfo={700: text, **dict(exif)}
    ),
    "iTXt": lambda text, **options: with_png_chunk(
        by_pillow(PIXELS, "PNG", **options), b"iTXt", KEYWORD + b"\0\0\0\0" + text
    ),
    "compressed iTXt": lambda text, **options: with_png_chunk(
        by_pillow(PIXELS, "PNG", **options), b"iTXt", KEYWORD + b"\1\0en\0\0" + zlib.compress(text)
    ),
    "tEXt": lambda text, **options: with_png_chunk(
        by_pillow(PIXELS, "PNG", **options), b"tEXt", KEYWORD + text
    ),
    "zTXt": lambda text, **options: with_png_chunk(
        by_pillow(PIXELS, "PNG", **options), b"zTXt", KEYWORD + b"\0" + zlib.compress(text)
    ),
}


@pytest.mark.parametrize("kind", WRITERS)
def test_xmp(kind, device):
    files = [WRITERS[kind](xmp(orientation)) for orientation in range(10)]
    expected = list(map(upright, files))
    assert expected[6].shape == (34, 21, 3)
    assert_same_outcomes(outcomes(files, device=device), expected)
    stored = outcomes(files, device=device, adjust_orientation=False)
    assert_same_outcomes(stored, [expected[1]] * 10)


@pytest.mark.parametrize("kind", WRITERS)
def test_xmp_counts_only_where_exif_says_nothing(kind):
    files = [WRITERS[kind](xmp(6), exif=exif(orientation)) for orientation in (None, 1, 3)]
    expected = list(map(upright, files))
    assert (expected[0].shape, expected[2].shape) == ((34, 21, 3), (21, 34, 3))
    assert_same_outcomes(outcomes(files), expected)


def test_exif_as_imagemagick_stores_it_in_png():
    block = exif(8).tobytes()
    text = f"\nexif\n{len(block):8}\n{block.hex(chr(10), 36)}\n".encode()
    file = with_png_chunk(PNG, b"zTXt", b"Raw profile type exif\0\0" + zlib.compress(text))
    assert upright(file).shape == (34, 21, 3)
    assert np.array_equal(decoded(file), upright(file))


@pytest.mark.parametrize("data", [b"", b"\0not zlib", b"\0" + zlib.compress(b"tiff:Orientation>")])
def test_broken_metadata_leaves_the_image_as_it_is(data):
    assert np.array_equal(decoded(with_png_chunk(PNG, b"zTXt", KEYWORD + data)), PIXELS)
