"""output_type="UNCHANGED", beside tifffile, Pillow and NumPy."""

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps
from support import assert_same, outputs, picture, pipeline, run, window
from support.image_files import save_tiffs

from rocal import DataError, GraphError, fn, presets

UNCHANGED = {"output_type": "UNCHANGED"}


def bands(count, dtype, size=(21, 35), seed=0):
    rng = np.random.default_rng([count, seed])
    if np.dtype(dtype).kind == "f":
        return rng.normal(0, 1000, (*size, count)).astype(dtype)
    limits = np.iinfo(dtype)
    return rng.integers(limits.min, limits.max, (*size, count), dtype, endpoint=True)


def assert_identical(actual, expected, dtype):
    assert {each.dtype for each in actual} == {np.dtype(dtype)}
    assert_same(actual, expected)


@pytest.mark.parametrize("count", [1, 2, 3, 4, 13, 200])
@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32", "int16"])
def test_tiff(tmp_path, count, dtype):
    images = [bands(count, dtype), bands(count, dtype, (5, 3))]
    layouts = [{}, {"planar": True, "compression": "zlib"}, {"tile": (16, 16), "byteorder": ">"}]
    for layout in layouts:
        actual = run(save_tiffs(tmp_path, images, **layout), decode=UNCHANGED)
        assert_identical(actual, images, "float32" if dtype == "int16" else dtype)


@pytest.mark.parametrize(
    ("extension", "modes"),
    [
        ("png", "L LA RGB RGBA"),
        ("tif", "L LA RGB RGBA CMYK"),
        ("jpg", "L RGB"),
        ("webp", "RGB RGBA"),
        ("tga", "L LA RGB RGBA"),
        ("jp2", "L LA RGB RGBA"),
        ("bmp", "L RGB"),
        ("ppm", "L RGB"),
    ],
)
def test_other_formats(tmp_path, extension, modes):
    path = tmp_path / f"a.{extension}"
    for mode in modes.split():
        Image.frombytes(mode, (35, 21), bands(len(mode), "uint8").tobytes()).save(path)
        expected = np.atleast_3d(Image.open(path))
        assert expected.shape[2] == len(mode)
        assert_identical(run(tmp_path, decode=UNCHANGED), [expected], "uint8")


@pytest.mark.parametrize("extension", ["png", "gif"])
@pytest.mark.parametrize(("mode", "options"), [("RGB", {}), ("RGBA", {"transparency": 3})])
def test_a_palette_gives_its_colours(tmp_path, extension, mode, options):
    Image.fromarray(picture(9, 12)).quantize(8).save(path := tmp_path / f"a.{extension}", **options)
    (actual,), expected = run(tmp_path, decode=UNCHANGED), np.array(Image.open(path).convert(mode))
    shown = expected[..., 3:].all(axis=2)  # A GIF's transparent pixels may have any colour.
    assert_same([actual[shown], actual[..., 3:]], [expected[shown], expected[..., 3:]])


def test_jpeg_in_tiff(tmp_path):
    for image in (picture(16, 24), picture(16, 24)[..., 0]):
        Image.fromarray(image).save(path := tmp_path / "a.tif", compression="jpeg")
        assert_same(run(tmp_path, decode=UNCHANGED), [np.atleast_3d(Image.open(path))], 2)


@pytest.mark.parametrize("order", [[0], [2, 1, 0], [2, 1, 0, 3]])
def test_16_bit_png_even_without_its_end(tmp_path, order):
    image = bands(len(order), "uint16")
    file = cv2.imencode(".png", image[..., order])[1].tobytes()
    (tmp_path / "a.png").write_bytes(file)
    (tmp_path / "b.png").write_bytes(file[:-12])
    assert_identical(run(tmp_path, decode=UNCHANGED), [image, image], "uint16")


def test_images_are_turned_upright(tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(bands(4, "uint8")).save(tmp_path / "a.png", exif=exif)
    expected = ImageOps.exif_transpose(Image.open(tmp_path / "a.png"))
    assert_same(run(tmp_path, decode=UNCHANGED), [np.array(expected)])


def test_through_the_ops_on_each_back_end(tmp_path, backend):
    check_ops(tmp_path, 13, "uint16", **backend)


@pytest.mark.parametrize(("count", "dtype"), [(2, "uint8"), (4, "uint8"), (5, "float32")])
def test_through_the_ops(tmp_path, count, dtype):
    check_ops(tmp_path, count, dtype)


def check_ops(tmp_path, count, dtype, **backend):
    images = [bands(count, dtype), bands(count, dtype, (30, 19))]
    mean, std = np.arange(count) * 7 + 30, np.arange(count) * 3 + 50

    def ops(x):
        x = fn.flip(fn.center_crop(x, crop=(18, 16)), horizontal=1)
        x = fn.rotate(fn.resize(x, size=(9, 9)), angle=90)
        return fn.crop_mirror_normalize(x, mean=mean, std=std, output_layout="NCHW")

    def by_hand(image):
        channels = window(image, 18, 16)[:, ::-1].transpose(2, 0, 1).astype("f", order="C")
        small = np.dstack([Image.fromarray(c).resize((9, 9), Image.BILINEAR) for c in channels])
        return ((np.rot90(small) - mean) / std).transpose(2, 0, 1)

    actual = run(save_tiffs(tmp_path, images), ops, UNCHANGED, **backend)
    # Integers are rounded after the resize. The rest is float32's noise.
    assert_same(
        actual, [by_hand(image) for image in images], (0.02 + 0.5 * (dtype != "float32")) / 50
    )


def test_the_odd_file_is_the_bad_one(tmp_path):
    images = [bands(4, "uint16"), *(bands(6, "uint16", seed=n) for n in range(3))]
    save_tiffs(tmp_path, images)
    message = r"decoders\.image.*0\.tif.*number of channels is 4, and the decoder's is 6"
    with pytest.raises(DataError, match=message):
        run(tmp_path, decode=UNCHANGED)
    pipe = pipeline(
        lambda: fn.decoders.image(fn.readers.file(tmp_path)[0], **UNCHANGED), on_error="skip"
    )
    batch = next(iter(pipe))
    assert_same(
        [image for image, valid in zip(batch[0], batch.valid, strict=True) if valid], images[1:]
    )
    with pytest.raises(DataError, match=r"1\.tif.*channels is 6, and the decoder's is 4"):
        run(tmp_path, decode=UNCHANGED | {"channels": 4})


def test_grey_among_colour(tmp_path):
    for name, image in {"a": picture(8, 8), "b": picture(8, 8)[..., 0], "c": picture(9, 9)}.items():
        Image.fromarray(image).save(tmp_path / f"{name}.jpg")
    with pytest.raises(DataError, match=r"b\.jpg.*channels is 1, and the decoder's is 3"):
        run(tmp_path, decode=UNCHANGED)


def test_dtypes_are_mixed_only_on_request_and_no_value_changes(tmp_path):
    images = [bands(5, "uint16"), bands(5, "uint16", seed=1), bands(5, "uint8")]
    save_tiffs(tmp_path, images)
    with pytest.raises(DataError, match=r"2\.tif.*uint8, unlike those of the data set's other"):
        run(tmp_path, decode=UNCHANGED)
    for dtype in ("uint16", "float32"):
        assert_identical(run(tmp_path, decode=UNCHANGED | {"output_dtype": dtype}), images, dtype)
    with pytest.raises(DataError, match=r'that uint8 cannot hold\. Pass output_dtype="uint16"'):
        run(tmp_path, decode=UNCHANGED | {"output_dtype": "uint8"})


def test_an_iterable_must_state_its_channels(tmp_path):
    file = (save_tiffs(tmp_path, [image := bands(5, "uint16")]) / "0.tif").read_bytes()

    def decoded(**options):
        def graph():
            files = fn.external_source(samples=lambda: iter([file]))
            return fn.decoders.image(files, **UNCHANGED, **options)

        return outputs(pipeline(graph, 1))[0]

    assert_same(decoded(channels=5, output_dtype="uint16"), [image])
    with pytest.raises(GraphError, match="Give the decoder both channels and output_dtype"):
        decoded()


@pytest.mark.parametrize("stated", [{}, {"channels": 100, "output_dtype": "uint16"}])
def test_a_huge_image_is_refused_before_it_is_unpacked(tmp_path, stated):
    save_tiffs(tmp_path, [bands(100, "uint16", (2, 2))], compression="zlib")
    with tifffile.TiffFile(tmp_path / "0.tif", mode="r+b") as tiff:
        for tag in ("ImageWidth", "ImageLength", "RowsPerStrip"):
            tiff.pages.first.tags[tag].overwrite(16000)
    with pytest.raises(DataError, match="2 GiB"):
        run(tmp_path, decode=UNCHANGED | stated)


def test_a_timm_model_of_four_channels(tmp_path):
    Image.fromarray(image := bands(4, "uint8", (16, 16))).save(tmp_path / "a.png")
    config = {"input_size": (4, 16, 16), "crop_pct": 1, "mean": [0.5] * 4, "std": [0.5] * 4}
    actual = outputs(pipeline(lambda: presets.timm(fn.readers.file(tmp_path)[0], config), 1))[0]
    assert_same(actual, [image.transpose(2, 0, 1) / 127.5 - 1], 1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (UNCHANGED | {"significant_bits": 12}, "significant_bits scales"),
        (UNCHANGED | {"max_decoded_width": 8}, "cannot be decoded at another scale"),
        (UNCHANGED | {"channels": 1025}, "channels must be a whole number from 1 to 1024"),
        ({"channels": 3}, "channels goes with"),
    ],
)
def test_refusals(tmp_path, options, message):
    with pytest.raises(GraphError, match=message):
        run(save_tiffs(tmp_path, [bands(3, "uint8")]), decode=options)
