"""WebP files through libwebp, which decodes only a window."""

import io

import cv2
import numpy as np
import pytest
from PIL import Image
from support import assert_same, picture
from support.gpu_decoding import FUZZ_FILES
from support.image_files import by_pillow, decoded, in_windows, outcomes, without_python

from rocal import _native, fn
from rocal.backends.borrowed import choose_codecs, pillows_module


@pytest.fixture(params=["as built", "Pillow's"])
def libwebp(request):
    if request.param == "Pillow's":
        _native.use_libwebp(pillows_module("_webp"))
    yield
    choose_codecs()


def random_file(rng):
    """Saturated noise shows any wrong neighbour in upsampling or filtering."""
    size = rng.integers(1, 70, 2)
    pixels = picture(*size) if rng.random() < 0.5 else 255 * rng.integers(0, 2, (*size, 3), "u1")
    if rng.random() < 0.3:
        pixels = np.dstack([pixels, pixels[::-1, :, 0]])
    options = {"lossless": rng.random() < 0.3, "quality": int(rng.choice([5, 75, 100]))}
    return by_pillow(pixels, "WEBP", method=0, **options)


def pillows(file):
    return np.array(Image.open(io.BytesIO(file)).convert("RGB"))


def test_whole_and_in_windows(device, libwebp, monkeypatch):
    rng = np.random.default_rng(0)
    files = [random_file(rng) for _ in range(60)]
    whole = list(map(pillows, files))
    without_python(monkeypatch)
    for output_type, expected in {
        "RGB": whole,
        "BGR": [each[..., ::-1] for each in whole],
        "GRAY": [cv2.cvtColor(each, cv2.COLOR_RGB2GRAY)[..., None] for each in whole],
    }.items():
        assert_same(*in_windows(files, expected, rng, device, output_type=output_type))


def test_real_files_in_windows(data, device, libwebp):
    files = [path.read_bytes() for path in sorted(data("image-formats/webp").iterdir())] * 5
    assert_same(*in_windows(files, list(map(pillows, files)), np.random.default_rng(0), device))


def test_an_animation_gives_its_first_frame():
    others = [Image.fromarray(picture(20, 30, 1))]
    file = by_pillow(picture(20, 30), "WEBP", save_all=True, append_images=others, lossless=True)
    np.testing.assert_array_equal(decoded(file), picture(20, 30))


def test_an_animation_with_alpha_has_opencvs_pixels():
    frames = [np.dstack([picture(20, 30, n), picture(20, 30, 2)[..., 0] & 0xC0]) for n in (0, 1)]
    frames[0][:6, :, 3] = 0  # The first frame then covers only a part of the canvas.
    file = by_pillow(frames[0], "WEBP", save_all=True, append_images=[Image.fromarray(frames[1])])
    expected = cv2.imdecode(np.frombuffer(file, np.uint8), cv2.IMREAD_COLOR)
    np.testing.assert_array_equal(decoded(file, output_type="BGR"), expected)


def test_without_any_libwebp_pillow_decodes(libwebp):
    _native.use_libwebp("libm.so.6")
    file = by_pillow(picture(20, 30), "WEBP")
    np.testing.assert_array_equal(decoded(file), pillows(file))


def test_fuzzed_files_that_are_accepted_have_pillows_pixels(libwebp, capfd):
    rng, files = np.random.default_rng(1), []
    for _ in range(FUZZ_FILES // 2):
        file = bytearray(random_file(rng))
        file[rng.integers(12, rng.choice([30, len(file)]))] ^= 1 << rng.integers(7)
        files.append(bytes(file))
    assert len(outcomes(files, decoder=fn.decoders.image_random_crop)) == len(files)
    compared = 0
    for file, pixels in zip(files, outcomes(files), strict=True):
        try:
            expected = None if isinstance(pixels, str) else pillows(file)
        except OSError:  # It reads files through a stricter library.
            continue
        if expected is not None:
            compared += 1
            np.testing.assert_array_equal(pixels, expected)
    assert 0.1 * len(files) < compared < len(files)
    assert capfd.readouterr().err == ""
