"""10-, 12- and 14-bit data in 16-bit files, and the dark 16-bit images that look like it."""

import cv2
import numpy as np
import pytest
from support import assert_same, pipeline, run, samples, save_images
from support.image_files import by_pillow, by_tifffile, decoded, refusal, with_png_chunk
from support.record_files import write_tar

from rocal import DataError, GraphError, fn

GREY = {"output_type": "GRAY"}


def ramp(bits):
    return np.linspace(0, 2**bits - 1, 4096).astype(np.uint16).reshape(64, 64)


def grey(file, **options):
    return decoded(file, **GREY, **options)[..., 0]


@pytest.mark.parametrize("bits", [8, 10, 12, 14])
@pytest.mark.parametrize("format", ["PNG", "TIFF", "PPM", "JPEG2000"])
def test_unstated_depths_are_refused_with_a_fix_that_works(format, bits):
    file = by_pillow(ramp(bits), format)
    assert f"Pass significant_bits={bits} if" in refusal(file)
    assert np.array_equal(grey(file, significant_bits=bits), ramp(bits) >> (bits - 8))
    assert np.array_equal(grey(file, significant_bits=16), ramp(bits) >> 8)
    assert np.array_equal(grey(file, output_dtype="uint16"), ramp(bits))


@pytest.mark.parametrize(
    "pixels", [ramp(16), ramp(15), ramp(16) * 0, (ramp(16) >> 15) * 65535], ids=lambda a: a.max()
)
def test_true_sixteen_bits_black_and_black_with_white_give_their_high_byte(pixels):
    assert np.array_equal(grey(by_pillow(pixels, "PNG")), pixels >> 8)


@pytest.mark.parametrize("batch_size", [1, 50])
def test_dark_images_among_bright_ones_give_their_high_byte(tmp_path, device, batch_size):
    images = [ramp(16 if index > 30 else 11)[::8, ::8] for index in range(50)]
    found = run(save_images(tmp_path, images), decode=GREY, device=device, batch_size=batch_size)
    assert_same(found, [image[..., None] >> 8 for image in images])


def test_a_dark_image_among_bright_ones_in_a_shard(tmp_path):
    images = [ramp(11), ramp(16), ramp(16)]
    members = [(f"{index}.png", by_pillow(image, "PNG")) for index, image in enumerate(images)]
    shard = write_tar(tmp_path / "a.tar", members)
    pipe = pipeline(lambda: fn.decoders.image(fn.readers.webdataset(shard)["png"], **GREY), 1)
    assert_same(samples(pipe), [image[..., None] >> 8 for image in images])


def test_a_set_of_twelve_bit_files_is_refused_despite_other_files(tmp_path):
    save_images(tmp_path, [ramp(12)] * 40 + [np.full((4, 4), 255, np.uint8)])
    (tmp_path / "0039.png").write_bytes(b"")
    with pytest.raises(DataError, match=r"0000\.png: .* reach only 4095.*significant_bits=12"):
        run(tmp_path)


def test_each_file_of_an_iterable_is_judged_alone():
    def images(*depths):
        source = fn.external_source(samples=(by_pillow(ramp(bits), "PNG") for bits in depths))
        return fn.decoders.image(source, **GREY)

    assert_same(samples(pipeline(lambda: images(16, 16), 2)), [ramp(16)[..., None] >> 8] * 2)
    with pytest.raises(DataError, match="significant_bits=12"):
        samples(pipeline(lambda: images(16, 12), 2))


def test_a_mark_for_no_data_hides_nothing_and_becomes_white():
    pixels = ramp(12)
    pixels[0] = 65535
    file = by_pillow(pixels, "TIFF")
    assert "significant_bits=12" in refusal(file)
    assert np.array_equal(grey(file, significant_bits=12), np.minimum(pixels >> 4, 255))


def test_values_past_significant_bits_are_refused_and_eight_bit_files_left_alone():
    assert "8191, past significant_bits=12" in refusal(
        by_pillow(ramp(13), "PNG"), significant_bits=12
    )
    eight = ramp(8).astype(np.uint8)
    assert np.array_equal(grey(by_pillow(eight, "PNG"), significant_bits=12), eight)


@pytest.mark.parametrize("other", [{"output_dtype": "uint16"}, {"output_type": "RAW"}], ids=str)
def test_significant_bits_is_refused_where_nothing_is_scaled(other):
    with pytest.raises(GraphError, match="significant_bits scales"):
        decoded(b"", significant_bits=12, **other)


@pytest.mark.parametrize("bits", [10, 12, 14])
def test_a_png_file_that_states_its_depth(bits):
    def png(pixels):
        return with_png_chunk(by_pillow(pixels, "PNG"), b"sBIT", bytes([bits]))

    expected = ramp(bits) >> (bits - 8)
    assert np.array_equal(grey(png(ramp(bits))), expected)
    # As PNG prescribes: scaled up to 16 bits. The dark one's values would also fit unscaled.
    scaled = np.rint(ramp(bits) * (65535 / (2**bits - 1))).astype(np.uint16)
    for pixels in (scaled, np.minimum(scaled, scaled[scaled < 2**bits].max())):
        assert np.array_equal(grey(png(pixels)), pixels >> 8)


def test_a_tiff_file_that_states_its_depth():
    def tiff(pixels, largest):
        return by_tifffile(pixels, extratags=[(281, "H", 1, largest)])

    assert np.array_equal(grey(tiff(ramp(11), 4095)), ramp(11) >> 4)
    assert np.array_equal(grey(tiff(ramp(16), 255)), ramp(16) >> 8)  # A tag that is not true.
    assert "significant_bits" in refusal(tiff(ramp(12).clip(0, 3000), 3000))


@pytest.mark.parametrize("bits", [10, 12])
def test_deep_avif_files(bits):
    pixels = ramp(bits)
    options = [cv2.IMWRITE_AVIF_DEPTH, bits, cv2.IMWRITE_AVIF_QUALITY, 100]
    file = cv2.imencode(".avif", np.dstack([pixels] * 3), options)[1].tobytes()
    # The encoder is nearly lossless. A wrong scale would be off by hundreds of levels.
    assert_same([grey(file, output_dtype="uint16")], [pixels], tolerance=4)
    assert_same([grey(file)], [pixels >> (bits - 8)], tolerance=1)
