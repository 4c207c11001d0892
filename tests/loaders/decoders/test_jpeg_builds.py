"""Only the speed may depend on how much of a JPEG file rocal decodes by itself.

With AVX2 that is all of a common file. At the portable level it is the Huffman codes, or nothing in
a build without libjpeg-turbo's headers, which borrows Pillow's copy.
"""

import contextlib
import io
import itertools
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import assert_same, oracle, picture, pipeline, progressive_files, samples
from support.gpu_decoding import FUZZ_FILES
from support.image_files import assert_same_outcomes, by_pillow, in_windows, outcomes
from support.jpeg_files import SAMPLINGS, damaged, encode, with_pillow

from rocal import RocalError, _native, fn
from rocal.backends.borrowed import choose_codecs, pillows_module


@contextlib.contextmanager
def borrowing(path):
    _native.use_libjpeg(path)
    try:
        yield
    finally:
        choose_codecs()


def verdicts(files, **options):
    """Without libjpeg's own words, in brackets, which change from version to version."""
    found = outcomes(files, **options)
    return [each.partition("(")[0] if isinstance(each, str) else each for each in found]


def compare(files, **options):
    with borrowing(pillows_module("_imaging")), oracle.simd("portable"):
        expected = verdicts(files, **options)
    assert_same_outcomes(verdicts(files, **options), expected)
    if "libjpeg-turbo" in _native.LINKED:
        with oracle.simd("portable"):
            assert_same_outcomes(verdicts(files, **options), expected)
    return expected


def every_kind():
    pixels = picture(45, 70)
    files = [encode(pixels, s, progressive=p) for s in SAMPLINGS for p in (False, True)]
    files += [encode(picture(3, 5)), encode(pixels, restart=2), encode(pixels)[:-2]]
    files += [with_pillow(pixels, orientation) for orientation in range(1, 9)]
    cmyk = Image.frombytes("CMYK", (70, 45), np.dstack([pixels, pixels[::-1, :, 0]]).tobytes())
    return [*files, by_pillow(cmyk, "JPEG"), by_pillow(pixels, "JPEG", keep_rgb=True)]


DECODERS = pytest.mark.parametrize(
    "decoder", [fn.decoders.image, fn.decoders.image_random_crop], ids=["whole", "cropped"]
)


@DECODERS
@pytest.mark.parametrize("output_type", ["RGB", "BGR", "GRAY"])
def test_the_same_pixels_at_every_scale(decoder, output_type):
    for eighths in (1, 2, 3, 4, 5, 6, 7, 8, 11, 16):
        scale = {
            "max_decoded_width": 70 * eighths // 8 + 1,
            "decode_size_policy": "user_given_size",
        }
        found = compare(every_kind(), decoder=decoder, output_type=output_type, **scale)
        assert not [each for each in found if isinstance(each, str)]


@DECODERS
def test_the_same_pixels_of_real_files(data, decoder):
    files = [path.read_bytes() for path in sorted(data("image-formats/jpeg").iterdir())]
    assert not [each for each in compare(files, decoder=decoder) if isinstance(each, str)]


@DECODERS
def test_the_same_damage_is_found(decoder):
    files = [damaged([1, index]) for index in range(FUZZ_FILES)]
    progressive, rng = encode(picture(40, 50), progressive=True), np.random.default_rng(0)
    for at in rng.integers(200, len(progressive) - 4, FUZZ_FILES // 4):
        files.append(progressive[:at] + rng.bytes(2) + progressive[at + 2 :])
    scans = [match.start() for match in re.finditer(b"\xff\xda", progressive)]
    files += [progressive[:at] + b"\xff\xd9" for at in scans[1:]]
    refused = sum(isinstance(each, str) for each in compare(files, decoder=decoder))
    assert 0.1 * len(files) < refused < 0.9 * len(files)


def test_any_order_of_progressive_scans_gives_pillows_pixels(device):
    files = [progressive_files.random_file(seed) for seed in range(60)]
    whole = [np.array(Image.open(io.BytesIO(file)).convert("RGB")) for file in files]
    needs_libjpeg = _native.simd_level() == "portable"
    with contextlib.nullcontext() if needs_libjpeg else borrowing("libm.so.6"):
        assert_same(*in_windows(files, whole, np.random.default_rng(0), device))


@DECODERS
def test_fuzzed_and_unfinished_progressive_files(decoder):
    rng = np.random.default_rng(0)
    sound = [progressive_files.random_file(seed, rng.choice([4, 99])) for seed in range(20)]
    sound += [encode(picture(30, 40), each, progressive=True) for each in SAMPLINGS]
    files = list(sound)
    for number in range(FUZZ_FILES):
        file = bytearray(sound[number % len(sound)])
        scan = rng.choice([match.start() for match in re.finditer(b"\xff\xda", file)])
        at = scan + rng.integers(4, 14) if number % 3 == 0 else rng.integers(scan, len(file))
        file[min(at, len(file) - 3)] ^= 1 << rng.integers(8)
        files.append(bytes(file))
    refused = sum(isinstance(each, str) for each in compare(files, decoder=decoder))
    assert 0.1 * len(files) < refused < 0.9 * len(files)


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("sampling", ["444", "422", "420", "grey"])
def test_the_same_pixels_in_windows_at_the_edges_of_blocks(sampling, progressive):
    """Saturated noise shows any wrong neighbour, and 32 pixels are converted at a time."""
    pixels = 255 * np.random.default_rng(0).integers(0, 2, (35, 67, 3), np.uint8)
    file = encode(pixels, sampling, progressive=progressive)
    whole = np.array(Image.open(io.BytesIO(file)).convert("RGB"))
    rows = itertools.combinations([0, 1, 15, 16, 17, 32, 35], 2)
    columns = itertools.combinations([0, 1, 15, 16, 17, 33, 48, 49, 66, 67], 2)
    windows = [
        (file, np.array([left, top]), np.array([right - left, bottom - top]))
        for (top, bottom), (left, right) in itertools.product(rows, columns)
    ]

    def graph():
        return fn.decoders.image_slice(*fn.external_source(samples=windows))

    expected = [whole[y : y + h, x : x + w] for _, (x, y), (w, h) in windows]
    for level in _native.simd_levels():
        with oracle.simd(level):
            assert_same(samples(pipeline(graph, batch_size=len(windows))), expected)


@pytest.mark.parametrize("gain", [2, 5, 200])
def test_the_same_pixels_when_coefficients_overflow(gain):
    """No picture has such coefficients. They overflow libjpeg-turbo's sums, and not rocal's."""
    files = []
    for seed in range(20):
        pixels = 255 * np.random.default_rng(seed).integers(0, 2, (8, 16, 3), np.uint8)
        file = bytearray(encode(pixels, "grey", quality=95))
        table = slice(at := file.index(b"\xff\xdb") + 5, at + 64)
        file[table] = bytes(min(gain * quantizer, 255) for quantizer in file[table])
        files.append(bytes(file))
    with oracle.simd("portable"):
        expected = outcomes(files)
    assert_same_outcomes(outcomes(files), expected)


def test_the_borrowed_copy_is_the_one_that_decodes():
    """A library without libjpeg's functions stops JPEG decoding, and the file is not blamed."""
    assert Path(pillows_module("_imaging")).name.startswith("_imaging.")
    jpeg = encode(picture(8, 8), "411", progressive=True)
    with borrowing("libm.so.6"), pytest.raises(RocalError, match="Install Pillow from PyPI"):
        list(pipeline(lambda: fn.decoders.image(fn.external_source(samples=[jpeg])), 1))
