"""Decoding stored values: palette indices, and levels of fewer or more than 8 bits."""

import itertools
import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image
from support import assert_same, picture, pipeline, run, samples, save_images

from rocal import DataError, fn

RAW = {"output_type": "RAW"}


@pytest.mark.parametrize("colours", [2, 4, 16, 256])
@pytest.mark.parametrize("extension", ["png", "bmp", "tiff", "gif"])
def test_raw_gives_palette_indices(tmp_path, device, extension, colours):
    mask = Image.fromarray(picture(21, 35)).quantize(colours)
    mask.save(tmp_path / f"a.{extension}", transparency=0, optimize=False)
    assert_same(run(tmp_path, decode=RAW, device=device), [np.array(mask)[..., None]])


def packed_rows(levels, bits):
    digits = np.unpackbits(levels[..., None], axis=2)[..., -bits:]
    return np.packbits(digits.reshape(len(levels), -1), axis=1)


def grey_png(levels, bits):
    header = struct.pack(">IIB4x", *levels.shape[::-1], bits)
    rows = np.pad(packed_rows(levels, bits), [(0, 0), (1, 0)])  # Each starts with its filter.
    chunks = [b"IHDR" + header, b"IDAT" + zlib.compress(rows.tobytes()), b"IEND"]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(f">I{len(c)}sI", len(c) - 4, c, zlib.crc32(c)) for c in chunks
    )


def grey_tiff(levels, bits, palette=b""):
    (height, width), rows = levels.shape, packed_rows(levels, bits).tobytes()
    tags = {256: width, 257: height, 258: bits, 262: 3 if palette else 1, 273: 8, 279: len(rows)}
    entries = [struct.pack("<HHII", tag, 3, 1, value) for tag, value in tags.items()]
    if palette:
        entries.append(struct.pack("<HHII", 320, 3, len(palette) // 2, 8 + len(rows)))
    directory = struct.pack("<H", len(entries)) + b"".join(entries) + bytes(4)
    return b"II*\0" + struct.pack("<I", 8 + len(rows + palette)) + rows + palette + directory


def grey_pgm(levels, bits):
    return b"P5 %d %d %d\n" % (*levels.shape[::-1], 2**bits - 1) + levels.tobytes()


def plain_pgm(levels, bits):
    return " ".join(map(str, ["P2", *levels.shape[::-1], 2**bits - 1, *levels.flat, ""])).encode()


def palette_tiff(levels, bits):
    return grey_tiff(levels, bits, np.random.default_rng(0).bytes(6 << bits))


@pytest.mark.parametrize(
    ("encode", "bits"),
    [
        *itertools.product([grey_png, grey_pgm, plain_pgm], [1, 2, 4, 8]),
        *itertools.product([grey_tiff], [1, 8]),
        *itertools.product([palette_tiff], [1, 4, 8]),
    ],
)
def test_few_levels_are_expanded_unless_raw(tmp_path, encode, bits):
    levels = picture(10, 21)[..., 0] >> (8 - bits)
    (tmp_path / "a.png").write_bytes(encode(levels, bits))
    assert_same(run(tmp_path, decode=RAW), [levels[..., None]])
    assert_same(run(tmp_path), [np.array(Image.open(tmp_path / "a.png").convert("RGB"))])


@pytest.mark.filterwarnings("ignore:.*hold no samples")
def test_raw_on_third_party_palettes(data):
    root = data("image-formats")
    patterns = ["*3p0?.png", "bmp_?bpp.bmp", "*rle8.bmp", "*paletted.tiff"]
    paths = [path for path in sorted(root.rglob("*")) if any(map(path.match, patterns))]
    pipe = pipeline(lambda: fn.decoders.image(fn.readers.file(root, patterns)[0], **RAW))
    assert_same(samples(pipe), [np.array(Image.open(path))[..., None] for path in paths])


@pytest.mark.parametrize("extension", ["png", "tiff", "pgm"])
def test_sixteen_bits(tmp_path, device, extension):
    depth = np.random.default_rng(0).integers(0, 2**16, (9, 13, 1), np.uint16)
    save_images(tmp_path, [depth[..., 0]], extension)
    wide = {"output_dtype": "uint16"}
    assert_same(run(tmp_path, decode=RAW | wide, device=device), [depth])
    assert_same(run(tmp_path, decode=wide, device=device), [depth.repeat(3, axis=2)])
    assert_same(run(tmp_path, device=device), [depth.repeat(3, axis=2) >> 8])
    with pytest.raises(DataError, match='output_dtype="uint16"'):
        run(tmp_path, decode=RAW)


@pytest.mark.parametrize("extension", ["png", "tiff", "ppm"])
def test_sixteen_bit_colour(tmp_path, device, extension):
    pixels = np.random.default_rng(0).integers(0, 2**16, (9, 13, 3), np.uint16)
    cv2.imwrite(tmp_path / f"a.{extension}", pixels[..., ::-1])
    assert_same(run(tmp_path, decode={"output_dtype": "uint16"}, device=device), [pixels])


def test_a_ten_bit_pgm_file_is_scaled_by_its_own_white(tmp_path):
    (tmp_path / "a.pgm").write_bytes(b"P5\n# From a camera\n3 1\n1023\n\0\0\x01\0\x03\xff")
    assert run(tmp_path)[0][0, :, 0].tolist() == [0, 64, 255]
    assert run(tmp_path, decode=RAW | {"output_dtype": "uint16"})[0].ravel().tolist() == [
        0,
        256,
        1023,
    ]


def test_raw_refuses_colour(tmp_path):
    with pytest.raises(DataError, match="colour image"):
        run(save_images(tmp_path, [picture(8, 8)]), decode=RAW)
