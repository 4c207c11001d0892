"""The GPU's JPEG decoder gives the host decoder's bytes and errors, which are Pillow's bytes."""

import io
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from support import ROOT, assert_same, picture, pipeline, samples
from support.gpu_decoding import DECODERS, FUZZ_FILES, FUZZ_SEED, all_on_gpu, compare
from support.jpeg_files import (
    SAMPLINGS,
    damaged,
    encode,
    save_files,
    with_pillow,
    with_samplings,
    with_third_tables,
)

from rocal import DataError, fn
from rocal.backends.gpu import sub_batches
from rocal.backends.gpu.launches import Launches

SIZES = [(h, w) for h in (1, 2, 3, 8, 9, 17) for w in (1, 2, 3, 4, 5, 6, 7, 16, 31, 33)]
SIZES += [(100, 75), (63, 260)]


@DECODERS
@pytest.mark.parametrize("sampling", SAMPLINGS)
def test_every_sampling_and_size(tmp_path, gpu, sampling, decoder):
    files = [encode(picture(*size), sampling, optimize=sum(size) % 2) for size in SIZES]
    assert all_on_gpu(compare(save_files(tmp_path, files), decoder))


def test_pixels_are_pillows(tmp_path, gpu):
    files = [encode(picture(45, 61), sampling) for sampling in SAMPLINGS]
    save_files(tmp_path, files)
    pipe = pipeline(lambda: fn.decoders.image(fn.readers.file(tmp_path)[0]), device=gpu)
    assert_same(samples(pipe), [Image.open(io.BytesIO(f)).convert("RGB") for f in files])


@DECODERS
def test_restart_markers(tmp_path, gpu, decoder):
    files = [
        encode(picture(150, 170), sampling, 98, restart)
        for sampling in SAMPLINGS
        for restart in (1, 3, 11, 1000)
    ]
    assert all_on_gpu(compare(save_files(tmp_path, files), decoder))


@DECODERS
def test_unusual_tables_and_samplings(tmp_path, gpu, decoder):
    samplings = [
        [0x22, 0x12, 0x12],
        [0x12] * 3,
        [0x22, 0x21, 0x12],
        [0x14, 0x11, 0x12],
        [0x41, 0x21, 0x11],
    ]
    files = [with_samplings(size, s) for s in samplings for size in [(37, 43), (5, 3)]]
    files += [with_third_tables(encode(picture(90, 70), s, optimize=True)) for s in ("444", "420")]
    files.append(with_pillow(picture(40, 40), qtables=[[300] * 64, [2] * 64]))  # 16-bit tables.
    assert all_on_gpu(compare(save_files(tmp_path, files), decoder))


@DECODERS
@pytest.mark.parametrize("color", ["RGB", "BGR", "GRAY"])
def test_orientations_and_colors(tmp_path, gpu, decoder, color):
    files = [with_pillow(picture(37, 54), turn, subsampling=turn % 3) for turn in range(1, 9)]
    files.append(encode(picture(20, 30), "grey"))
    assert all_on_gpu(compare(save_files(tmp_path, files), decoder, output_type=color))


@DECODERS
def test_streams_of_many_groups_and_flat_areas(tmp_path, gpu, decoder):
    flat = picture(600, 700)
    flat[100:500] = 255
    files = [encode(picture(600, 700), "444", 97), encode(flat), encode(flat * 0, optimize=True)]
    assert len(files[0]) > 4 * 65536  # A group of threads takes 64 KiB.
    assert all_on_gpu(compare(save_files(tmp_path, files), decoder))


@DECODERS
@pytest.mark.parametrize("name", ["imagenet-250", "coco", "image-formats", "more-formats"])
def test_real_files(gpu, gpu_takes_all, data, name, decoder):
    stats = compare(data(name), decoder, "skip" if name == "more-formats" else "raise").stats()
    assert stats["decoded_on_gpu"] > 0
    assert stats["handed_back_by_gpu"] == 0


def test_other_files_go_to_the_host_in_the_same_batch(tmp_path, gpu):
    noise = np.random.default_rng(0).integers(0, 256, (160, 160, 3), np.uint8)
    bitmap = io.BytesIO()
    Image.fromarray(picture(9, 9)).save(bitmap, "BMP")
    plain = encode(picture(30, 40))
    files = [plain, encode(picture(30, 40), progressive=True), bitmap.getvalue(), plain]
    # All its tables are alike, so nothing ever tells a decoder which component it is in.
    never_in_step = with_third_tables(with_samplings((400, 400), [0x11] * 3))
    files += [never_in_step, encode(noise, "444", 100), plain]
    stats = compare(save_files(tmp_path, files), fn.decoders.image_random_crop).stats()
    assert 0 < stats["handed_back_by_gpu"] < stats["decoded_on_host"]
    assert stats["decoded_on_gpu"] > 0


def test_the_switch_to_decode_on_the_host(tmp_path, gpu):
    stats = compare(save_files(tmp_path, [encode(picture(30, 40))]), device="cpu").stats()
    assert stats["decoded_on_gpu"] == 0 < stats["decoded_on_host"]


def test_damage_raises_the_hosts_error(tmp_path, gpu):
    whole = encode(picture(64, 64))
    progressive = encode(picture(64, 64), progressive=True)
    save_files(tmp_path, [whole, whole[:-600] + whole[-2:], progressive[:900] + whole[-2:]])
    messages = []
    for device in ("cpu", gpu):
        with pytest.raises(DataError, match=r"00001\.jpg: .*premature end") as error:
            samples(pipeline(lambda: fn.decoders.image(fn.readers.file(tmp_path)[0]), 4, device))
        messages.append(str(error.value))
    assert messages[0] == messages[1]


@DECODERS
def test_fuzzed_files_decode_or_skip_as_on_the_host(tmp_path, gpu, decoder):
    files = [damaged([FUZZ_SEED, index]) for index in range(FUZZ_FILES)]
    # A damaged header can claim any size. Keep those that the emulator decodes quickly.
    files = [file for file in files if claimed_pixels(file) < 200_000]
    pipe = compare(save_files(tmp_path, files), decoder, "skip")
    assert 0.1 * len(files) < len(pipe.skipped) < 0.9 * len(files)
    assert pipe.stats()["handed_back_by_gpu"] > 0


def test_fuzzed_files_that_are_accepted_have_pillows_pixels(tmp_path):
    files = [damaged([FUZZ_SEED, index]) for index in range(FUZZ_FILES)]
    # Pillow is stricter than libjpeg about some headers.
    files = [file for file in files if claimed_pixels(file) < 200_000 and opens(file)]
    save_files(tmp_path, files)
    pipe = pipeline(lambda: fn.decoders.image(fn.readers.file(tmp_path)[0]), on_error="skip")
    pairs = [(b[0][row], b.indices[row]) for b in pipe for row in np.flatnonzero(b.valid)]
    assert len(pairs) > len(files) / 4
    for pixels, index in pairs:
        assert np.array_equal(pixels, Image.open(io.BytesIO(files[index])).convert("RGB")), index


def opens(file):
    try:
        Image.open(io.BytesIO(file)).load()
    except OSError:
        return False
    return True


def claimed_pixels(file):
    frame = file[file.find(b"\xff\xc0") :]
    return int.from_bytes(frame[5:7]) * int.from_bytes(frame[7:9])


def test_large_batches_go_in_sub_batches_of_bounded_memory(tmp_path, gpu, monkeypatch):
    files = [encode(picture(150, 200, i % 2), progressive=i % 5 == 0) for i in range(24)]
    files[13] = files[1][:-1250] + b"\xff\xd9"
    save_files(tmp_path, files)

    def graph():
        images = fn.flip(fn.decoders.image(fn.readers.file(tmp_path)[0]), horizontal=None)
        return fn.resize(images, size=(8, 8))

    def run(device):
        """The pool's whole size would depend on how far prefetching has come."""
        requests.clear()
        return samples(pipeline(graph, 24, device, on_error="skip")), max(requests, default=0)

    requests, take = [], Launches.device
    monkeypatch.setattr(Launches, "device", lambda own, n: requests.append(n) or take(own, n))

    expected, (_, in_one_go) = run("cpu")[0], run(gpu)
    monkeypatch.setattr(sub_batches, "MAX_BYTES", 1 << 20)
    actual, in_sub_batches = run(gpu)
    assert_same(actual, expected)
    assert in_sub_batches <= sub_batches.MAX_BYTES < in_one_go / 4


@pytest.mark.timeout(900)
def test_fuzzing_under_address_sanitizer(emulated_gpu):
    """Covers the host's parsers, decoders and planner, in a sanitized build, and the kernels."""
    others = [ROOT / f"tests/loaders/decoders/test_{n}.py" for n in ("jpeg_builds", "png", "webp")]
    others += [ROOT / f"tests/backends/test_gpu_{n}.py" for n in ("progressive", "png")]
    script = ROOT / "tests/emulator/sanitized.py"
    command = [sys.executable, script, "address", __file__, *others, "-k", "fuzzed or unusual"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-6000:]
    assert "15 passed" in result.stdout
