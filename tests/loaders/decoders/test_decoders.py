"""Decoded pixels, against Pillow."""

import itertools

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps
from support import assert_same, picture, pipeline, run, samples, save_images

from rocal import DataError, fn

SIZES = [(1, 1), (1, 19), (19, 1), (2, 3), (4, 4), (8, 8), (15, 17), (16, 32), (33, 49), (70, 131)]
SAMPLINGS = ["444", "422", "420", "440", "411"]


def files_in(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


def pillow(path, mode="RGB", upright=True, draft=None):
    with Image.open(path) as image:
        if draft or mode == "L":  # A JPEG file's grey is its luma plane.
            image.draft(mode, draft)
        image = ImageOps.exif_transpose(image) if upright else image
        if image.mode.startswith("I;16"):  # Pillow would saturate these.
            image = Image.fromarray((np.array(image) >> 8).astype(np.uint8))
        image.info.pop("transparency", None)
        return np.atleast_3d(np.array(image.convert(mode)))


def orientation_tag(orientation):
    exif = Image.Exif()
    exif[274] = orientation
    return exif


@pytest.fixture(scope="module")
def jpegs(tmp_path_factory):
    """Each sampling and size, baseline and progressive; grey and CMYK; each orientation."""
    folder = tmp_path_factory.mktemp("jpegs")
    for sampling, progressive, size in itertools.product(SAMPLINGS, (0, 1), SIZES):
        factor = getattr(cv2, f"IMWRITE_JPEG_SAMPLING_FACTOR_{sampling}")
        options = {
            cv2.IMWRITE_JPEG_SAMPLING_FACTOR: factor,
            cv2.IMWRITE_JPEG_PROGRESSIVE: progressive,
            cv2.IMWRITE_JPEG_RST_INTERVAL: size[1] % 3,
        }
        path = folder / f"{sampling}-{progressive}-{size[0]}x{size[1]}.jpg"
        cv2.imwrite(path, picture(*size), [*itertools.chain(*options.items())])
    image = Image.fromarray(picture(45, 70))
    for mode in ("L", "CMYK"):
        image.convert(mode).save(folder / f"{mode}.jpg")
    for orientation in range(1, 9):
        image.save(folder / f"exif{orientation}.jpg", exif=orientation_tag(orientation))
    return folder


@pytest.fixture
def folder(request, jpegs, data):
    return jpegs if request.param == "generated" else data(request.param)


def on(*names):
    return pytest.mark.parametrize("folder", names, indirect=True)


@on("generated", "imagenet-250", "coco/val2017", "image-formats")
def test_rgb_equals_pillow(folder, device):
    assert_same(run(folder, device=device, batch_size=16), [pillow(p) for p in files_in(folder)])


@on("generated", "image-formats")
def test_bgr_equals_pillow(folder, device):
    expected = [pillow(path)[..., ::-1] for path in files_in(folder)]
    assert_same(run(folder, decode={"output_type": "BGR"}, device=device), expected)


@on("generated", "image-formats")
def test_grey_equals_pillow(folder, device):
    greys = run(folder, decode={"output_type": "GRAY"}, device=device)
    for grey, path in zip(greys, files_in(folder), strict=True):
        # Outside JPEG, OpenCV and Pillow round the luma weights to different precisions.
        assert_same([grey], [pillow(path, "L")], tolerance=int(path.suffix != ".jpg"))


@pytest.mark.parametrize(
    ("extension", "mode"),
    [
        *(("png", mode) for mode in ("1", "L", "LA", "P", "RGB", "RGBA")),
        *(("bmp", mode) for mode in ("1", "L", "P", "RGB", "RGBA")),
        *(("tiff", mode) for mode in ("1", "L", "LA", "P", "RGB", "RGBA", "CMYK")),
        *(("ppm", mode) for mode in ("1", "L", "RGB")),
        *(("webp", mode) for mode in ("RGB", "RGBA")),
        *(("avif", mode) for mode in ("L", "RGB", "RGBA")),
        *(("jp2", mode) for mode in ("L", "LA", "RGB", "RGBA", "YCbCr", "CMYK")),
        ("j2k", "RGB"),
        *(("tga", mode) for mode in ("1", "L", "LA", "P", "RGB", "RGBA")),
        ("gif", "P"),
    ],
)
def test_other_formats_equal_pillow_and_drop_alpha(tmp_path, device, extension, mode):
    for index, size in enumerate(SIZES):
        image = Image.fromarray(picture(*size)).convert(mode)
        if mode.endswith("A"):
            image.putalpha(Image.fromarray(picture(*size, seed=1)[..., 0]))
        image.save(tmp_path / f"{index}.{extension}")
    assert_same(run(tmp_path, device=device), [pillow(path) for path in files_in(tmp_path)])


@pytest.mark.parametrize("extension", ["png", "gif"])
def test_transparent_palette_entries_keep_their_colour(tmp_path, device, extension):
    image = Image.fromarray(picture(20, 30)).quantize(8)
    image.save(tmp_path / f"a.{extension}", transparency=3)
    assert_same(run(tmp_path, device=device), [np.array(image.convert("RGB"))])


@pytest.mark.parametrize("extension", ["png", "gif", "webp", "tiff", "avif"])
def test_an_animation_gives_its_first_frame(tmp_path, extension):
    first, second = (Image.fromarray(picture(20, 30, seed)) for seed in range(2))
    first.save(tmp_path / f"a.{extension}", save_all=True, append_images=[second])
    assert_same(run(tmp_path), [pillow(tmp_path / f"a.{extension}")])


def test_the_bytes_decide_the_format(tmp_path, device):
    for format in ("AVIF", "BMP", "JPEG", "JPEG2000", "PNG", "TGA", "WEBP"):
        Image.fromarray(picture(20, 30)).save(tmp_path / f"{format}.JPEG", format)
    assert_same(run(tmp_path, device=device), [pillow(path) for path in files_in(tmp_path)])


@pytest.mark.parametrize("upright", [True, False])
@pytest.mark.parametrize("extension", ["jpg", "png", "webp", "tiff", "avif"])
def test_exif_orientations(tmp_path, backend, extension, upright):
    image = Image.fromarray(picture(21, 34))
    for orientation in range(1, 9):
        image.save(tmp_path / f"{orientation}.{extension}", exif=orientation_tag(orientation))
    paths = files_in(tmp_path)
    expected = [pillow(path) for path in paths] if upright else [pillow(paths[0])] * 8
    decode = {"adjust_orientation": upright}
    assert_same(run(tmp_path, decode=decode, **backend), expected)

    def corner(images):
        return fn.crop(images, crop=(9, 11), crop_pos_x=0, crop_pos_y=1)

    assert_same(run(tmp_path, corner, decode, **backend), [e[-9:, :11] for e in expected])


@pytest.mark.parametrize(
    "decode",
    [{}, {"output_type": "GRAY"}, {"min_decoded_size": 12}, {"max_decoded_width": 100}],
    ids=str,
)
@on("generated", "image-formats/jpeg", "image-formats/exif")
def test_cropped_decodes_equal_crops_of_the_whole(folder, device, decode):
    def graph():
        images = fn.decoders.image(fn.readers.file(folder)[0], **decode)
        h, w = (fn.cast(fn.random.uniform(range=[1, side]), "int32") for side in (40, 70))
        y, x = (fn.random.uniform(range=[0, 1]) for _ in range(2))
        return fn.crop(images, crop=(h, w), crop_pos_y=y, crop_pos_x=x), h, w, y, x

    wholes = run(folder, decode=decode)
    pipe = pipeline(graph, batch_size=len(wholes), device=device)
    for _ in range(12 if device == "cpu" else 2):
        ((crops, *numbers),) = pipe
        expected = []
        for whole, h, w, y, x in zip(wholes, *(n.numpy().tolist() for n in numbers), strict=True):
            top, left = round(y * max(len(whole) - h, 0)), round(x * max(whole.shape[1] - w, 0))
            expected.append(whole[top : top + h, left : left + w])
        assert_same(list(crops), expected)


def holds(whole, part):
    height, width, _ = part.shape
    corners = np.argwhere((whole == part[0, 0]).all(axis=2))
    return any(np.array_equal(whole[y : y + height, x : x + width], part) for y, x in corners)


@pytest.mark.parametrize("decoder", [fn.decoders.image_random_crop, fn.decoders.image_slice])
def test_random_crop_decoders_give_a_window_within_their_limits(jpegs, device, decoder):
    def graph():
        limits = {"random_area": [0.2, 0.3], "random_aspect_ratio": [1, 1.5]}
        return decoder(fn.readers.file(jpegs)[0], **limits)

    for window, path in zip(samples(pipeline(graph, device=device)), files_in(jpegs), strict=True):
        whole = pillow(path)
        assert holds(whole, window)
        if len(whole) > 40:  # Rounding to whole pixels moves these by under 8%.
            assert 0.2 / 1.08 < window.size / whole.size < 0.3 * 1.08
            assert 1 / 1.08 < window.shape[1] / window.shape[0] < 1.5 * 1.08


def test_a_scaled_random_crop_is_a_window_of_the_scaled_image(tmp_path, device):
    save_images(tmp_path, [picture(160, 160, seed) for seed in range(6)], "jpg")

    def graph():
        window = {"random_area": 0.25, "random_aspect_ratio": 1, "min_decoded_size": 40}
        return fn.decoders.image_random_crop(fn.readers.file(tmp_path)[0], **window)

    windows = samples(pipeline(graph, device=device))
    for window, path in zip(windows, files_in(tmp_path), strict=True):
        assert window.shape == (40, 40, 3)
        assert holds(pillow(path, draft=(80, 80)), window)


@pytest.mark.parametrize("side", [4, 15, 30])
@on("generated", "image-formats/jpeg")
def test_min_decoded_size_equals_pillows_draft(folder, device, side):
    expected = [pillow(path, draft=(side, side)) for path in files_in(folder)]
    assert_same(run(folder, decode={"min_decoded_size": side}, device=device), expected)


def test_min_decoded_size_leaves_other_formats_alone(tmp_path):
    images = [picture(64, 64)]
    assert_same(run(save_images(tmp_path, images), decode={"min_decoded_size": 8}), images)


@pytest.mark.parametrize("extension", ["jpg", "png"])
@pytest.mark.parametrize(
    ("policy", "height", "width", "expected"),
    [
        (None, None, None, [(40, 80), (40, 80), (100, 60)]),
        (None, 50, None, [(40, 80), (40, 80), (50, 30)]),
        (None, None, 59, [(25, 50), (25, 50), (88, 53)]),
        ("user_given_size_orig", 90, 200, [(40, 80), (40, 80), (88, 53)]),
        ("user_given_size", 90, 200, [(80, 160), (80, 160), (88, 53)]),
        ("max_size_orig", None, None, [(40, 80), (40, 80), (100, 60)]),
        ("max_size", None, 70, [(35, 70), (35, 70), (100, 60)]),
        ("most_frequent_size", None, None, [(40, 80), (40, 80), (38, 23)]),
    ],
)
def test_size_policies_take_the_largest_eighth_that_fits(
    tmp_path, device, extension, policy, height, width, expected
):
    images = [picture(10, 10) for _ in range(3)]
    sizes = [(40, 80), (40, 80), (100, 60)]
    save_images(tmp_path, map(stretched, images, sizes), extension, quality=98, subsampling=0)
    caps = {"max_decoded_height": height, "max_decoded_width": width}
    decoded = run(tmp_path, decode={"decode_size_policy": policy, **caps}, device=device)
    assert [image.shape[:2] for image in decoded] == expected
    for image, small in zip(decoded, images, strict=True):
        # Each scaler has its own filter. A wrong window or scale is off by tens of levels.
        assert np.abs(image.astype(int) - stretched(small, image.shape[:2])).mean() < 4


def stretched(image, size):
    return np.array(Image.fromarray(image).resize(size[::-1], Image.BICUBIC))


def test_an_image_that_no_eighth_fits_is_a_bad_sample(tmp_path):
    save_images(tmp_path, [picture(20, 90)], "jpg")
    with pytest.raises(DataError, match=r"0000\.jpg.*90x20.*max_decoded_width"):
        run(tmp_path, decode={"max_decoded_width": 10})


@pytest.mark.parametrize("optimize", [False, True])
def test_blocks_that_end_in_every_way(tmp_path, optimize):
    """Short codes are read in pairs, and a block may end on either, or just after them."""
    rng, step = np.random.default_rng(0), 12
    zigzag = sorted(np.ndindex(8, 8), key=lambda at: (sum(at), at[1 - sum(at) % 2]))
    for number, share in enumerate([0.02, 0.1, 0.5, 1]):  # The first has runs of over 16 zeros.
        pixels = np.empty((16, 8, 16, 8))
        for y, x in np.ndindex(16, 16):
            values = rng.choice([-2, -1, -1, 1, 1, 2], 64) * (rng.random(64) < share)
            last = 63 - x % 4
            values[last], values[last + 1 :] = rng.choice([-1, 1]), 0
            block = np.zeros((8, 8))
            block[*zip(*zigzag, strict=True)] = step * values
            pixels[y, :, x] = 128 + cv2.idct(block)
        image = Image.fromarray(pixels.reshape(128, 128).round().clip(0, 255).astype(np.uint8))
        image.save(tmp_path / f"{number}.jpg", qtables=[[step] * 64], optimize=optimize)
    expected = [pillow(path) for path in files_in(tmp_path)]
    assert_same(run(tmp_path), expected)
    # Most blocks are then read only to be passed over.
    corners = run(tmp_path, lambda x: fn.crop(x, crop=(9, 9), crop_pos_x=1, crop_pos_y=1))
    assert_same(corners, [image[-9:, -9:] for image in expected])


@pytest.mark.parametrize("output_type", ["RGB", "BGR", "GRAY"])
@pytest.mark.parametrize("scale", [{}, {"min_decoded_size": 4}, {"max_decoded_width": 40}], ids=str)
def test_uint16_leaves_eight_bit_values_as_they_are(jpegs, tmp_path, output_type, scale):
    decode = {"output_type": output_type, **scale}
    for folder in (jpegs, save_images(tmp_path, [picture(*size) for size in SIZES])):
        wide = run(folder, decode=decode | {"output_dtype": "uint16"})
        assert {image.dtype for image in wide} == {np.dtype("uint16")}
        assert_same(wide, run(folder, decode=decode))


def test_raw_gives_a_grey_jpeg_files_levels(tmp_path):
    save_images(tmp_path, [picture(21, 34)[..., 0]], "jpg", exif=orientation_tag(6))
    expected = [pillow(path, "L") for path in files_in(tmp_path)]
    assert_same(run(tmp_path, decode={"output_type": "RAW"}), expected)


@pytest.mark.parametrize("folder", ["avif", "jpeg2000"])
def test_real_avif_and_jpeg_2000_files(data, folder):
    paths = files_in(data("more-formats") / folder)
    for found, path in zip(run(paths[0].parent), paths, strict=True):
        # Pillow rounds 10 bits to 8, and rocal takes the high ones.
        assert_same([found], [pillow(path)], tolerance=int("10bpc" in path.name))


@pytest.mark.parametrize(
    ("mode", "name", "options"),
    [
        ("L", "a.avif", {"range": "limited"}),
        ("RGB", "a.avif", {"range": "limited", "subsampling": "4:4:4"}),
        ("RGB", "a.jp2", {"offset": (3, 4), "tile_size": (32, 32)}),
        ("RGB", "a.jp2", {"signed": True}),
        ("RGB", "a.tga", {"rle": True, "orientation": 1, "id_section": b"A note"}),
        ("P", "a.tga", {"rle": True}),
    ],
    ids=str,
)
def test_rarer_kinds_equal_pillow(tmp_path, mode, name, options):
    image = Image.fromarray(picture(40, 60) // 64 * 64).convert(mode)
    image.save(tmp_path / name, **options)
    assert_same(run(tmp_path), [pillow(tmp_path / name)])
    if mode == "P":
        assert_same(run(tmp_path, decode={"output_type": "RAW"}), [np.atleast_3d(image)])
