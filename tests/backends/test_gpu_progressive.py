"""The GPU's progressive JPEG decoder gives Pillow's bytes, and the host decoder's errors."""

import io
import re

import numpy as np
import pytest
from PIL import Image
from support import assert_same, picture, progressive_files
from support.gpu_decoding import (
    DECODERS,
    FUZZ_FILES,
    FUZZ_SEED,
    all_on_gpu,
    all_on_host,
    compare,
)
from support.image_files import by_pillow, in_windows
from support.jpeg_files import SAMPLINGS, encode, save_files, with_pillow

pytestmark = pytest.mark.usefixtures("gpu", "gpu_takes_all")
CODED = [sampling for sampling in SAMPLINGS if sampling != "410"]  # No encoder at hand has that.


def pillows(files):
    return [np.array(Image.open(io.BytesIO(file)).convert("RGB")) for file in files]


@DECODERS
def test_every_sampling_and_size(tmp_path, decoder):
    sizes = [(1, 1), (2, 5), (8, 16), (9, 3), (17, 33), (63, 130)]
    files = [encode(picture(*size), each, progressive=True) for each in CODED for size in sizes]
    assert all_on_gpu(compare(save_files(tmp_path, files), decoder))


@pytest.mark.parametrize("color", ["RGB", "BGR", "GRAY"])
def test_orientations_and_colors(tmp_path, color):
    pixels = picture(37, 54)
    files = [with_pillow(pixels, n, subsampling=n % 3, progressive=True) for n in range(1, 9)]
    files.append(encode(pixels, "grey", progressive=True))
    assert all_on_gpu(compare(save_files(tmp_path, files), output_type=color))


@pytest.mark.parametrize("scans", [None, 4])
def test_any_order_of_scans_finished_or_not(tmp_path, scans):
    files = [progressive_files.random_file(seed, scans, restarts=False) for seed in range(40)]
    stats = compare(save_files(tmp_path, files)).stats()
    # A file that stops before every component has begun is the host's.
    assert stats["handed_back_by_gpu"] == 0 < stats["decoded_on_gpu"]
    if scans is None:
        assert not stats.get("decoded_on_host")
        assert_same(*in_windows(files, pillows(files), np.random.default_rng(0), "gpu"))


def test_scans_of_many_rounds_long_runs_and_full_blocks(tmp_path):
    flat = picture(400, 500)
    flat[60:350] = 255
    noise = np.random.default_rng(0).integers(0, 256, (120, 200, 3), np.uint8)
    files = [encode(each, "444", 100, progressive=True) for each in (flat, noise)]
    files += [encode(flat, quality=30, progressive=True)]
    files += [encode(np.zeros((1500, 1500, 3), np.uint8), "grey", progressive=True)]  # Two runs.
    assert all_on_gpu(compare(save_files(tmp_path, files)))
    assert_same(*in_windows(files[:3], pillows(files[:3]), np.random.default_rng(0), "gpu"))


def test_photographs(tmp_path, data):
    paths = sorted(data("imagenet-250").glob("*/*"))[::12]
    files = [
        by_pillow(Image.open(path), "JPEG", progressive=True, quality="keep") for path in paths
    ]
    assert all_on_gpu(compare(save_files(tmp_path, files)))


def test_restart_markers_and_cmyk_are_the_hosts(tmp_path):
    cmyk = Image.fromarray(picture(20, 30)).convert("CMYK")
    files = [
        encode(picture(40, 50), restart=2, progressive=True),
        by_pillow(cmyk, "JPEG", progressive=True),
    ]
    assert all_on_host(compare(save_files(tmp_path, files)))


def damaged(file, rng):
    """A few changed, lost or added bytes, in a scan's header, its data or the next tables."""
    scan = rng.choice([match.start() for match in re.finditer(b"\xff\xda", file)])
    at = min(scan + rng.integers(4, rng.choice([14, 60, 400])), len(file) - 3)
    changes = [
        (1, bytes([file[at] ^ 1 << rng.integers(8)])),
        (1, rng.bytes(1)),
        (0, b"\xff\xd0"),
        (0, rng.choice([b"\xff\x00", b"\x01"]).ljust(2, b"\0") * rng.integers(1, 9)),
        (rng.integers(1, 9), b""),
    ]
    removed, added = changes[rng.choice(len(changes), p=[0.5, 0.2, 0.1, 0.1, 0.1])]
    return file[:at] + added + file[min(at + removed, len(file) - 2) :]


@DECODERS
def test_fuzzed_files_decode_or_skip_as_on_the_host(tmp_path, decoder):
    rng = np.random.default_rng([FUZZ_SEED, decoder.__name__ == "image"])
    sound = [progressive_files.random_file(seed, 12, restarts=False) for seed in range(10)]
    sound += [encode(picture(30, 40), each, progressive=True) for each in CODED]
    files = [damaged(sound[number % len(sound)], rng) for number in range(FUZZ_FILES // 2)]
    pipe = compare(save_files(tmp_path, files), decoder, "skip")
    assert 0.1 * len(files) < len(pipe.skipped) < 0.9 * len(files)
    assert min(pipe.stats()["handed_back_by_gpu"], pipe.stats()["decoded_on_gpu"]) > len(files) / 20
