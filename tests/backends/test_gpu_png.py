"""The GPU's PNG decoder gives Pillow's bytes, and the host decoder's errors.

tests/loaders/decoders/test_png.py has every type of file, on both devices.
"""

import struct
import zlib

import numpy as np
import pytest
from PIL import Image
from support import assert_same, picture, png_files
from support.gpu_decoding import (
    DECODERS,
    FUZZ_FILES,
    FUZZ_SEED,
    all_on_gpu,
    all_on_host,
    compare,
)
from support.image_files import by_pillow, in_windows
from support.jpeg_files import save_files
from support.png_files import GREY, RGB, RGBA, TYPES, chunks_of, encode, joined, random_file

pytestmark = pytest.mark.usefixtures("gpu", "gpu_takes_all")


def grey_file(levels, compress):
    """`compress` makes the stream from the rows, which have no filter."""
    header = struct.pack(">IIBBBBB", *levels.shape[::-1], 8, GREY, 0, 0, 0)
    rows = np.pad(levels.astype(np.uint8), ((0, 0), (1, 0))).tobytes()
    return joined([(b"IHDR", header), (b"IDAT", compress(rows)), (b"IEND", b"")])


def by_zlib(level=6, strategy=zlib.Z_DEFAULT_STRATEGY, memory=8, flush_every=1 << 30):
    def compress(rows):
        packer = zlib.compressobj(level, zlib.DEFLATED, 15, memory, strategy)
        pieces = (rows[at : at + flush_every] for at in range(0, len(rows), flush_every))
        flushed = (packer.compress(each) + packer.flush(zlib.Z_SYNC_FLUSH) for each in pieces)
        return b"".join(flushed) + packer.flush()

    return compress


def varied_levels(rng, shape=(150, 700)):
    """Common and very rare bytes, runs, and copies of copies from up to 32 KiB back."""
    levels = np.minimum(rng.geometric(0.08, np.prod(shape)), 255)
    for _ in range(levels.size // 150):
        at, length = rng.integers(1, levels.size), int(2 ** rng.uniform(1.6, 10))
        distance = min(int(2 ** rng.uniform(0, 15)), at)
        levels[at : at + length] = np.resize(levels[at - distance : at], len(levels[at:][:length]))
    return levels.reshape(shape)


@pytest.mark.parametrize(("kind", "bits"), TYPES)
def test_the_gpu_takes_every_type(tmp_path, kind, bits):
    rng = np.random.default_rng([kind, bits])
    files = [file for _ in range(8) if not (file := random_file(kind, bits, rng)[0])[28]]
    assert all_on_gpu(compare(save_files(tmp_path, files), output_dtype="uint16"))


def test_every_kind_of_block(tmp_path):
    rng = np.random.default_rng(0)
    packers = [by_zlib(level) for level in (0, 1, 9)] + [
        by_zlib(memory=9),
        by_zlib(flush_every=20_001),
    ]
    packers += [by_zlib(strategy=each) for each in (zlib.Z_FIXED, zlib.Z_RLE, zlib.Z_HUFFMAN_ONLY)]
    images = [varied_levels(rng) for _ in packers]
    images[-1][40:100] = rng.integers(0, 256, 700)  # Stored blocks among the others.
    images += [np.zeros((900, 1000), int), np.tile(varied_levels(rng, (32, 999)), (5, 1))]
    files = [*map(grey_file, images, [*packers, by_zlib(), by_zlib()])]
    assert all_on_gpu(compare(save_files(tmp_path, files), output_type="RAW"))
    whole = [levels[..., None] for levels in images]
    assert_same(*in_windows(files[:3], whole[:3], rng, "gpu", output_type="RAW"))


@pytest.mark.parametrize(
    ("kind", "bits", "width"), [(RGB, 8, 2100), (RGBA, 16, 1030), (GREY, 1, 8300)]
)
def test_images_wider_than_a_strip(kind, bits, width):
    rng = np.random.default_rng(0)
    samples = rng.integers(0, 2**bits, (9, width, png_files.SAMPLES[kind]))
    file = encode(samples, kind, bits, rng, filters=[2, 3, 4, 4, 1])
    options = {"output_type": "RAW" if kind == GREY else "RGB", "output_dtype": "uint16"}
    assert_same(*in_windows([file] * 2, [samples[..., :3]] * 2, rng, "gpu", **options))


@DECODERS
def test_orientations(tmp_path, decoder):
    files = []
    for orientation in range(1, 9):
        (exif := Image.Exif())[0x0112] = orientation
        files.append(by_pillow(picture(37, 54), "PNG", exif=exif))
    assert all_on_gpu(compare(save_files(tmp_path, files), decoder))


def test_photographs(tmp_path, data):
    paths = sorted(data("imagenet-250").glob("*/*"))[::40]
    assert all_on_gpu(
        compare(save_files(tmp_path, [by_pillow(Image.open(p), "PNG") for p in paths]))
    )


def test_interlaced_files_and_16_bits_as_uint8_are_the_hosts(tmp_path):
    rng, samples = np.random.default_rng(0), picture(20, 30).astype(int)
    files = [encode(samples, RGB, 8, rng, interlaced=True), encode(samples * 257, RGB, 16, rng)]
    assert all_on_host(compare(save_files(tmp_path, files)))


def test_a_file_of_tiny_blocks_is_handed_back(tmp_path):
    file = grey_file(varied_levels(np.random.default_rng(0), (40, 99)), by_zlib(flush_every=50))
    stats = compare(save_files(tmp_path, [file])).stats()
    assert stats["handed_back_by_gpu"] > 0


def test_a_match_that_reaches_before_the_start_is_refused(tmp_path):
    def with_a_dictionary(rows):
        packer = zlib.compressobj(wbits=-15, zdict=rows)
        return b"\x78\x9c" + packer.compress(rows) + packer.flush() + zlib.adler32(rows).to_bytes(4)

    levels = varied_levels(np.random.default_rng(0), (20, 99))
    files = [grey_file(levels, with_a_dictionary), grey_file(levels, zlib.compress)]
    pipe = compare(save_files(tmp_path, files), on_error="skip")
    assert len(pipe.skipped) == 1 <= pipe.stats()["handed_back_by_gpu"]


def with_damaged_stream(rng):
    """A larger file than png_files.damaged gives. Its damage is often in a block's header."""
    strategy = rng.choice([zlib.Z_DEFAULT_STRATEGY, zlib.Z_FIXED, zlib.Z_RLE])
    file = grey_file(varied_levels(rng, (30, 99)), by_zlib(strategy=strategy, flush_every=2000))
    header, (name, stream), end = chunks_of(file)
    stream = bytearray(stream)
    stream[rng.integers(rng.choice([60, len(stream)]))] ^= 1 << rng.integers(8)
    return joined([header, (name, bytes(stream)), end])


@DECODERS
def test_fuzzed_files_decode_or_skip_as_on_the_host(tmp_path, decoder):
    rng = np.random.default_rng([FUZZ_SEED, decoder.__name__ == "image"])
    files = [png_files.damaged([FUZZ_SEED, index]) for index in range(FUZZ_FILES // 2)]
    files += [with_damaged_stream(rng) for _ in range(FUZZ_FILES // 4)]
    pipe = compare(save_files(tmp_path, files), decoder, "skip", output_dtype="uint16")
    assert 0.1 * len(files) < len(pipe.skipped) < 0.95 * len(files)
    assert min(pipe.stats()["handed_back_by_gpu"], pipe.stats()["decoded_on_gpu"]) > len(files) / 20
