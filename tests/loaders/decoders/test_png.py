"""rocal's own PNG decoder, beside the samples that were written, Pillow and OpenCV."""

import contextlib
import io
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image
from support import assert_same, picture, png_files
from support.gpu_decoding import FUZZ_FILES
from support.image_files import (
    assert_same_outcomes,
    by_pillow,
    decoded,
    in_windows,
    outcomes,
    refusal,
    without_python,
)
from support.png_files import GREY, PALETTE, RGB, TYPES, chunks_of, encode, joined, random_file

from rocal import _native, fn

pytestmark = pytest.mark.usefixtures("gpu_takes_all")


@contextlib.contextmanager
def with_zlib():
    _native.avoid_libdeflate(True)
    try:
        yield
    finally:
        _native.avoid_libdeflate(False)


@pytest.fixture(params=[contextlib.nullcontext, with_zlib], ids=["as built", "zlib"])
def inflater(request):
    with request.param():
        yield


def expected(samples, palette, bits, output_type):
    dtype = np.uint16 if bits == 16 else np.uint8
    if output_type == "RAW":
        return samples[..., :1].astype(dtype)
    if palette is not None:
        rgb = palette[samples[..., 0]]
    else:
        levels = samples * (255 // (2**bits - 1)) if bits < 8 else samples
        rgb = np.ascontiguousarray(
            levels[..., [0, 1, 2] if samples.shape[2] > 2 else [0] * 3], dtype
        )
    if output_type == "GRAY":
        return cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)[..., None]
    return rgb if output_type == "RGB" else rgb[..., ::-1]


@pytest.mark.parametrize(("kind", "bits"), TYPES)
def test_every_type_whole_and_in_windows(kind, bits, device, monkeypatch):
    rng = np.random.default_rng([kind, bits])
    made = [random_file(kind, bits, rng) for _ in range(12)]
    files = [file for file, _, _ in made]
    without_python(monkeypatch)
    for output_type in ["RGB", "BGR", "GRAY"] + ["RAW"] * (png_files.SAMPLES[kind] < 3):
        whole = [expected(samples, palette, bits, output_type) for _, samples, palette in made]
        for dtype in ["uint16"] + ["uint8"] * (bits < 16):
            options = {"output_type": output_type, "output_dtype": dtype}
            assert_same(*in_windows(files, whole, rng, device, **options))
    for file, samples, palette in made if bits < 16 else []:
        pillows = Image.open(io.BytesIO(file)).convert("RGB")
        np.testing.assert_array_equal(pillows, expected(samples, palette, bits, "RGB"))


def test_real_files_in_windows(data, device, inflater):
    paths = [*data("image-formats").rglob("*.png"), *data("more-formats").rglob("*.png")]
    files = [file for path in sorted(paths) if (file := path.read_bytes())[24] < 16]
    whole = [np.array(Image.open(io.BytesIO(file)).convert("RGBA"))[..., :3] for file in files]
    assert len(files) > 50
    rng = np.random.default_rng(0)
    assert_same(*in_windows(files, whole, rng, device, adjust_orientation=False))


def test_paeth_for_all_neighbours():
    """Every left, above and corner of these levels meet in some pixel."""
    levels = np.r_[0:7, 60:70, 125:131, 249:256]
    corner, above, left = (each.ravel() for each in np.meshgrid(levels, levels, levels))
    samples = np.stack([np.c_[corner, above], np.c_[left, left]]).reshape(2, -1, 1)
    file = encode(samples, GREY, 8, np.random.default_rng(0), filters=[4])
    np.testing.assert_array_equal(decoded(file, output_type="RAW"), samples)


@pytest.mark.parametrize("level", [0, 1, 9])
def test_inflating_stops_no_sooner_than_the_window(inflater, level):
    """libdeflate leaves out a stored block or a match that does not fit."""
    rng = np.random.default_rng(level)
    samples = rng.integers(0, 256, (400, 150, 3))
    samples[100:140] = samples[300:] = 7
    files = [encode(samples, RGB, 8, rng, level=level)] * 30
    assert_same(*in_windows(files, [samples] * len(files), rng))


def test_no_pixel_is_invented_for_a_stream_that_is_cut_short(inflater):
    """In this stream, zero bits are long matches."""
    rng = np.random.default_rng(0)
    header, *parts, end = chunks_of(encode(np.zeros((300, 500, 1), int), GREY, 8, rng, filters=[0]))
    stream = b"".join(data for _, data in parts)
    files = [joined([header, (b"IDAT", stream[:-lost]), end]) for lost in range(1, 20)]
    assert all(isinstance(each, str) for each in outcomes(files))


def corner(images):
    return fn.crop(images, crop=2, crop_pos_x=0, crop_pos_y=0)


def test_damage_is_found_outside_the_window_and_nothing_is_printed(device, inflater, capfd):
    sound = by_pillow(picture(200, 90), "PNG", icc_profile=b"libpng would warn of this")
    assert decoded(sound, device=device, ops=corner).shape == (2, 2, 3)
    flipped = sound[:-30] + bytes([sound[-30] ^ 1]) + sound[-29:]
    assert "has a wrong checksum" in refusal(flipped, device=device, ops=corner)
    assert capfd.readouterr() == ("", "")


def test_each_fault_has_its_cause(inflater):
    rng, palette = np.random.default_rng(0), np.arange(6, dtype=np.uint8).reshape(2, 3)
    file = encode(np.ones((9, 8, 1), int), PALETTE, 8, rng, palette=palette)
    header, colors, *_, end = chunks_of(file)
    rows = (b"\0" + bytes(8)) * 9

    def with_rows(rows, edit=bytes):
        return [header, colors, (b"IDAT", edit(zlib.compress(rows))), end]

    huge = (b"IHDR", (9000).to_bytes(4) * 2 + header[1][8:])
    for chunks, cause in [
        (with_rows(rows[:-1]), "do not inflate"),
        (with_rows(rows, lambda stream: stream[:-1] + b"?"), "do not inflate"),
        (with_rows(b"\5" + rows[1:]), "unknown filter"),
        ([header, colors, end], "too few rows"),
        ([huge, *with_rows(rows)[1:]], "too few rows"),
        ([header, *with_rows(rows)[2:]], "palette is missing"),
        ([header, (b"ABCD", b""), *with_rows(rows)[1:]], "byte 33 is of an unknown kind"),
        ([(b"IHDR", header[1][:8] + b"\3" + header[1][9:]), *with_rows(rows)[1:]], "its header"),
        ([(b"CgBI", b"\x50\0\x20\2"), *with_rows(rows)], "Apple's CgBI"),
    ]:
        assert cause in refusal(joined(chunks))
    assert decoded(joined(with_rows(rows + bytes(10**6)))).shape == (9, 8, 3)


def test_an_index_past_the_palette_is_kept_in_a_mask():
    rng, palette = np.random.default_rng(0), np.full((2, 3), 9, np.uint8)
    file = encode(np.array([[[1], [255]]]), PALETTE, 8, rng, palette=palette)
    assert decoded(file, output_type="RAW").tolist() == [[[1], [255]]]
    np.testing.assert_array_equal(decoded(file), Image.open(io.BytesIO(file)).convert("RGB"))


@pytest.mark.parametrize("decoder", [fn.decoders.image, fn.decoders.image_random_crop])
def test_fuzzed_files_get_one_verdict_and_pillows_pixels(decoder):
    files = [png_files.damaged([0, index]) for index in range(FUZZ_FILES)]
    found = outcomes(files, decoder=decoder, significant_bits=16)
    with with_zlib():
        assert_same_outcomes(outcomes(files, decoder=decoder, significant_bits=16), found)
    accepted = [pair for pair in zip(files, found, strict=True) if not isinstance(pair[1], str)]
    assert 0.1 * len(files) < len(accepted) < 0.9 * len(files)
    for file, pixels in accepted:
        if decoder is fn.decoders.image and file[24] < 16:
            np.testing.assert_array_equal(pixels, Image.open(io.BytesIO(file)).convert("RGB"))
