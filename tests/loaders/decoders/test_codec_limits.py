"""What a codec cannot take, or would spend too much on, is dealt with before it sees the file."""

import io
import struct
import zlib

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image
from support import picture, pipeline
from support.png_files import chunk

from rocal import DataError, fn, limits


def encoded(image, format, **options):
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def decoded(content):
    pipe = pipeline(lambda: fn.decoders.image(fn.external_source(samples=[content])), 1)
    return np.asarray(next(iter(pipe))[0][0])


@pytest.fixture
def given_to_opencv(monkeypatch):
    files, original = [], cv2.imdecode
    monkeypatch.setattr(
        cv2, "imdecode", lambda file, flags: files.append(bytes(file)) or original(file, flags)
    )
    return files


@pytest.mark.parametrize(
    ("format", "side", "stored_as"),
    [("JPEG", 65500, ">HH"), ("AVIF", 32768, ">II")],
)
@pytest.mark.parametrize("tall", [False, True])
def test_a_formats_own_limit_is_named(format, side, stored_as, tall):
    size, larger = ((2, each) if tall else (each, 2) for each in (side, side + 1))
    content = encoded(Image.new("L", size), format, speed=10)
    assert decoded(content).shape == (*size[::-1], 3)
    order = -1 if format == "JPEG" else 1
    sides = (struct.pack(stored_as, *each[::order]) for each in (size, larger))
    with pytest.raises(DataError, match=f"past the limit of {side} pixels a side for {format}"):
        decoded(content.replace(*sides, 1))


@pytest.mark.parametrize("format", ["BMP", "PNG", "PPM", "TIFF"])
def test_other_formats_reach_image_side(format):
    side = limits.current().image_side
    assert decoded(encoded(Image.new("L", (side, 1)), format)).shape == (1, side, 3)


@pytest.mark.parametrize("place", [33, -12], ids=["before the pixels", "after them"])
def test_large_png_metadata_is_passed_over(place):
    plain, packed = encoded(Image.fromarray(picture(9, 7)), "PNG"), zlib.compress(b"a" * 10**6)
    metadata = chunk(b"zTXt", b"k\0\0" + packed) + chunk(b"iTXt", b"k\0\1\0\0\0" + packed)
    metadata += chunk(b"iCCP", b"k\0\0" + packed) + chunk(b"prVt", bytes(9 << 20))
    np.testing.assert_array_equal(decoded(plain[:place] + metadata + plain[place:]), picture(9, 7))


@pytest.mark.parametrize("photometric", ["minisblack", "separated"])  # OpenCV reads the second.
def test_huge_tiff_tiles_are_refused_unread(given_to_opencv, photometric):
    pixels, file = (
        np.zeros((16, 16, 4) if photometric == "separated" else (16, 16), "u1"),
        io.BytesIO(),
    )
    tifffile.imwrite(file, pixels, photometric=photometric, tile=(16, 16), compression="zlib")
    file.seek(0)
    tags = tifffile.TiffFile(file).pages.first.tags
    for name in ("TileWidth", "TileLength"):
        tags[name].overwrite(32000)
    with pytest.raises(DataError, match=r"tiles of 32000x32000 are past .*image_pixels"):
        decoded(file.getvalue())
    assert not given_to_opencv


def test_a_tiff_strip_may_allow_more_rows_than_the_image_has():
    file = io.BytesIO(sound := encoded(Image.fromarray(picture(9, 7)).convert("CMYK"), "TIFF"))
    tifffile.TiffFile(file).pages.first.tags["RowsPerStrip"].overwrite(2**31 - 1, dtype="I")
    np.testing.assert_array_equal(decoded(file.getvalue()), decoded(sound))
