"""Every layout and sample type of TIFF, against the arrays that tifffile and Pillow were given."""

import io
import random
import struct
import tracemalloc
import zlib

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image
from support import picture
from support.image_files import by_pillow, by_tifffile, decoded, refusal

from rocal import fn, limits

RAW = {"output_type": "RAW"}
PIXELS = picture(37, 45)
BY_LIBTIFF = ["raw", "tiff_lzw", "packbits", "tiff_adobe_deflate", "zstd", "lzma"]


@pytest.mark.parametrize("seed", range(60))
def test_random_layouts(seed):
    choose, rng = random.Random(seed).choice, np.random.default_rng(seed)
    dtype, bands = choose(["uint8", "uint16", "int16", "float32"]), choose([1, 3, 4])
    pixels = rng.integers(0, 30000, (*rng.integers(1, 50, 2), bands)).astype(dtype)
    options = {"byteorder": choose("<>"), "bigtiff": choose([False, True])}
    options |= choose([{}, {"rowsperstrip": 7}, {"tile": (16, 32)}])
    differences = {"compression": "zlib", "predictor": dtype != "float32"}
    options |= choose([{}, {"compression": "zlib"}, {"compression": "lzma"}, differences])
    stored = pixels[..., 0]
    if bands > 1:
        planar = choose(["contig", "separate"])
        options |= {"planarconfig": planar, "photometric": choose(["rgb", "minisblack"])}
        stored = pixels if planar == "contig" else pixels.transpose(2, 0, 1)
    output = "uint16" if dtype == "int16" else dtype
    found = decoded(by_tifffile(stored, **options), output_dtype=output)
    assert np.array_equal(found, pixels[..., :3] if bands > 1 else pixels.repeat(3, axis=2))


@pytest.mark.parametrize("compression", BY_LIBTIFF)
@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "RGBA"])
def test_each_compression(mode, compression):
    image = Image.fromarray(PIXELS // 32 * 32).convert(mode)
    file = by_pillow(image, "TIFF", compression=compression, strip_size=700)
    assert np.array_equal(decoded(file), image.convert("RGB"))


@pytest.mark.parametrize(
    ("mode", "compression"),
    [("1", "group3"), ("1", "group4"), ("L", "jpeg"), ("RGB", "jpeg"), ("CMYK", "tiff_lzw")],
)
def test_the_kinds_that_opencv_converts(mode, compression):
    image = Image.fromarray(PIXELS).convert(mode)
    file = by_pillow(image, "TIFF", compression=compression, tiffinfo={274: 6})
    assert np.array_equal(decoded(file), Image.open(io.BytesIO(file)).convert("RGB"))
    if mode == "1":
        assert np.array_equal(decoded(file, adjust_orientation=False, **RAW)[..., 0], image)


def test_a_long_lzw_strip_with_a_predictor():
    pixels = picture(200, 300).astype(np.uint16) * 257
    file = cv2.imencode(".tif", pixels[..., ::-1], [cv2.IMWRITE_TIFF_ROWSPERSTRIP, 200])[1]
    assert tifffile.TiffFile(io.BytesIO(file)).pages.first.predictor == 2
    assert np.array_equal(decoded(file.tobytes(), output_dtype="uint16"), pixels)


@pytest.mark.parametrize("predictor", [1, 2, 3])
@pytest.mark.parametrize("compression", ["tiff_lzw", "zstd"])
def test_floats_keep_their_values(device, compression, predictor):
    heights = np.random.default_rng(0).normal(0, 500, (37, 45)).astype(np.float32)
    heights[0, 0] = np.nan
    file = by_pillow(heights, "TIFF", compression=compression, tiffinfo={317: predictor})
    options = {"output_dtype": "float32", "device": device, **RAW}
    np.testing.assert_array_equal(decoded(file, **options)[..., 0], heights)
    middle = decoded(file, ops=lambda x: fn.center_crop(x, crop=5), **options)
    np.testing.assert_array_equal(middle[..., 0], heights[16:21, 20:25])


def test_the_float_predictor_with_three_bands():
    pixels = (PIXELS / 255).astype(np.float32)
    options = [cv2.IMWRITE_TIFF_COMPRESSION, 8, cv2.IMWRITE_TIFF_PREDICTOR, 3]
    file = cv2.imencode(".tif", pixels[..., ::-1], options)[1].tobytes()
    assert np.array_equal(decoded(file, output_dtype="float32"), pixels)


@pytest.mark.parametrize(
    ("dtype", "values", "enough"),
    [
        ("int32", [0, 20, 255], "uint8"),
        ("float32", [0, 1, 7], "uint8"),
        ("int32", [0, 3071], "uint16"),
        ("uint32", [0, 70000], "float32"),
        ("int16", [-1000, 3000], "float32"),
        ("int8", [-1, 3], "float32"),
        ("float16", [0.5, 1], "float32"),
        ("float32", [np.nan, 1], "float32"),
        ("float64", [0.25, np.inf], "float32"),
        ("int32", [2**24 + 1, 0], None),
        ("float64", [1e300, 0], None),
    ],
)
def test_wide_samples_give_their_values_or_say_what_to_write(dtype, values, enough):
    pixels = np.array([values], dtype)
    file = by_tifffile(pixels)
    for output in ["uint8", "uint16", "float32"]:
        if output == enough:
            found = decoded(file, output_dtype=output, **RAW)
            assert found.dtype == output
            return np.testing.assert_array_equal(found[..., 0], pixels)
        cause = refusal(file, output_dtype=output, **RAW)
        assert f"its samples are {dtype}" in cause
        assert (f'output_dtype="{enough}"' if enough else "fn.external_source") in cause
    assert enough is None


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
def test_float32_does_not_pass_bytes_off_as_floats(format):
    assert 'Pass output_dtype="uint8"' in refusal(by_pillow(PIXELS, format), output_dtype="float32")


def one_strip(data, tags):
    """A little-endian file whose tags each have one value."""
    tags = {262: 1, 273: 8, 279: len(data)} | tags
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, tags[tag]) for tag in sorted(tags))
    directory = struct.pack("<H", len(tags)) + entries + bytes(4)
    return b"II*\0" + struct.pack("<I", 8 + len(data)) + data + directory


@pytest.mark.parametrize("bits", [2, 4, 10, 12, 14])
def test_samples_that_are_not_whole_bytes(bits):
    levels = np.random.default_rng(0).integers(0, 2**bits, (6, 7))
    digits = (levels[..., None] >> np.arange(bits)[::-1] & 1).reshape(6, -1)
    file = one_strip(np.packbits(digits, axis=1).tobytes(), {256: 7, 257: 6, 258: bits})
    assert np.array_equal(decoded(file, output_dtype="uint16", **RAW)[..., 0], levels)
    expected = levels >> (bits - 8) if bits > 8 else levels * 255 // (2**bits - 1)
    assert np.array_equal(decoded(file)[..., 0], expected)


def test_white_is_zero():
    assert np.array_equal(
        decoded(by_tifffile(PIXELS[..., 0], photometric="miniswhite"))[..., 0], 255 - PIXELS[..., 0]
    )


def test_white_is_zero_in_16_bits():
    file = by_tifffile(np.array([[0, 40000, 65535]], np.uint16), photometric="miniswhite")
    assert decoded(file)[0, :, 0].tolist() == [255, 255 - (40000 >> 8), 0]
    assert decoded(file, output_dtype="uint16")[0, :, 0].tolist() == [0, 40000, 65535]


@pytest.mark.parametrize("bands", [2, 5, 13])
def test_bands_of_data_are_not_dropped(bands):
    pixels = np.ones((6, 7, bands), np.uint8)
    file = by_tifffile(pixels, photometric="minisblack", planarconfig="contig")
    assert f"it has {bands} bands" in refusal(file)


def test_a_compression_that_cannot_be_read_is_named():
    assert "WEBP compression" in refusal(one_strip(bytes(16), {256: 4, 257: 4, 258: 8, 259: 50001}))


def test_tiles_past_the_limit_are_refused():
    def tiled(side):
        data = zlib.compress(bytes(side * side))
        return one_strip(data, {256: 16, 257: 16, 258: 8, 259: 8, 322: side, 323: side})

    limits.change(image_pixels=100_000)
    try:
        assert decoded(tiled(256)).shape == (16, 16, 3)
        assert "tiles of 1024x1024 are past the limit of 100000 pixels" in refusal(tiled(1024))
    finally:
        limits.reset()


def test_a_strip_is_inflated_no_further_than_its_image_needs():
    file = one_strip(zlib.compress(bytes(50 << 20), 1), {256: 4, 257: 4, 258: 8, 259: 8})
    decoded(by_tifffile(PIXELS))  # This imports all that is needed.
    tracemalloc.start()
    try:
        assert not decoded(file).any()
        assert tracemalloc.get_traced_memory()[1] < 25 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("hopper_bigtiff.tif", "uint8"),
        ("rgb-byte-tenth.tif", "uint8"),
        ("RGBA.uint16.tif", "uint16"),
        ("olinda_dem_utm25s.tif", "float32"),
    ],
)
def test_real_files(data, name, dtype):
    path = data("more-formats/tiff") / name
    expected = np.atleast_3d(tifffile.imread(path))[..., :3]
    assert (decoded(path.read_bytes(), output_dtype=dtype) == expected).all()
