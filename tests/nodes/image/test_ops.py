"""Crops, flips, padding, colour, normalisation and casts, against NumPy and torch."""

import numpy as np
import pytest
import torch
from PIL import Image
from support import assert_same, picture, pipeline, run, samples, save_images, window
from torchvision.transforms import functional as tv

from rocal import DataError, GraphError, fn

IMAGES = [picture(*size) for size in [(1, 1), (2, 67), (45, 3), (12, 16), (13, 21), (34, 50)]]
MEAN, STD = np.array([123.7, 116.3, 103.5]), np.array([58.4, 57.1, 57.4])
ROUNDING = 0.501  # Half a level, plus float32 noise. Truncation would fail.
FLOAT32_NOISE = 1e-6  # A few last places of values up to 3.


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_images(tmp_path_factory.mktemp("ops"), IMAGES)


def with_draws(folder, op, ranges, **options):
    """`op(images, *draws)`, and for each sample its image and its draws."""

    def graph():
        draws = [fn.random.uniform(range=r) if r else fn.random.coin_flip() for r in ranges]
        return op(fn.decoders.image(fn.readers.file(folder)[0]), *draws), *draws

    ((actual, *draws),) = pipeline(graph, batch_size=len(IMAGES), **options)
    return list(actual), zip(IMAGES, *(draw.numpy().tolist() for draw in draws), strict=True)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"crop": (5, 8)}, (5, 8)),
        ({"crop": np.array([1, 5, 8])}, (5, 8)),
        ({"crop": 7, "crop_pos_x": 0, "crop_pos_y": 1}, (7, 7, 1, 0)),
        ({"crop": [0, 0], "crop_h": 4, "crop_w": 9, "crop_pos_x": 0.3}, (4, 9, 0.5, 0.3)),
        ({"crop_w": 9}, (99, 9)),
    ],
)
def test_crop(folder, backend, arguments, expected):
    actual = run(folder, lambda images: fn.crop(images, **arguments), **backend)
    assert_same(actual, [window(image, *expected) for image in IMAGES])


def test_center_crop_matches_torchvision(tmp_path, backend):
    images = [picture(10 + extra, 17 - extra) for extra in range(8)]
    actual = run(save_images(tmp_path, images), lambda i: fn.center_crop(i, crop=(9, 8)), **backend)
    assert_same(actual, [np.array(tv.center_crop(Image.fromarray(i), (9, 8))) for i in images])


@pytest.mark.parametrize(("horizontal", "vertical"), [(0, 0), (1, 0), (0, True), (1, 1)])
def test_flip(folder, backend, horizontal, vertical):
    actual = run(folder, lambda i: fn.flip(i, horizontal=horizontal, vertical=vertical), **backend)
    assert_same(actual, [i[:: 1 - 2 * vertical, :: 1 - 2 * horizontal] for i in IMAGES])


def test_flip_from_edges(folder, backend):
    def op(images, h, v):
        return fn.flip(images, horizontal=h, vertical=v)

    actual, rows = with_draws(folder, op, [None, None], **backend)
    assert_same(actual, [i[:: 1 - 2 * v, :: 1 - 2 * h] for i, h, v in rows])


@pytest.mark.parametrize(
    ("arguments", "size"),
    [
        ({}, lambda h, w: (45, 67)),
        ({"align": (8, 32), "fill_value": (1, 2, 3)}, lambda h, w: (48, 96)),
        ({"size": (20, 30), "fill_value": 255}, lambda h, w: (max(h, 20), max(w, 30))),
        ({"size": 0, "border": 2}, lambda h, w: (h + 4, w + 4)),
    ],
)
def test_pad(folder, backend, arguments, size):
    def graph():
        return fn.pad(fn.decoders.image(fn.readers.file(folder)[0]), **arguments)

    ((padded,),) = pipeline(graph, batch_size=len(IMAGES), **backend)
    at = arguments.get("border", 0)
    for actual, roi, image in zip(padded, padded.roi, IMAGES, strict=True):
        height, width, _ = image.shape
        expected = np.full((*size(height, width), 3), arguments.get("fill_value", 0))
        expected[at : at + height, at : at + width] = image
        assert_same([actual], [expected])
        assert list(roi) == [at, at, width, height]


# Each dtype's black, white, and the error of storing a value between them.
SCALES = {
    "uint8": (0, 255, ROUNDING),
    "int8": (-128, 127, ROUNDING),
    "uint16": (0, 65535, 0.51),  # float32 has only 8 bits to spare here.
    "float16": (0, 1, 2**-12 + FLOAT32_NOISE),
    "float32": (0, 1, FLOAT32_NOISE),
}


def on_scale(image, dtype):
    black, white, _ = SCALES[dtype]
    exact = black + image / 255 * (white - black)
    return (exact if white == 1 else exact.round()).astype(dtype).astype(np.float64)


@pytest.mark.parametrize("dtype", SCALES)
def test_brightness(folder, backend, dtype):
    def op(images, gain, shift):
        images = fn.cast(images, dtype, rescale=True)
        return fn.brightness(images, brightness=gain, brightness_shift=shift)

    actual, rows = with_draws(folder, op, [(0.5, 2), (-60, 60)], **backend)
    black, white, tolerance = SCALES[dtype]
    expected = [
        gain * (on_scale(image, dtype) - black) + shift / 255 * (white - black) + black
        for image, gain, shift in rows
    ]
    assert actual[0].dtype == dtype
    assert_same(actual, [e.clip(black, white) for e in expected], tolerance)


def test_brightness_fixed_changes_nothing_by_default(folder, device):
    assert_same(run(folder, fn.brightness_fixed, device=device), IMAGES)


@pytest.mark.parametrize("target", SCALES)
@pytest.mark.parametrize("source", SCALES)
def test_rescaling_casts_map_black_and_white(folder, source, target):
    def ops(images):
        return fn.cast(fn.cast(images, source, rescale=True), target, rescale=True)

    (low, high, _), (black, white, tolerance) = SCALES[source], SCALES[target]
    shares = [(on_scale(image, source) - low) / (high - low) for image in IMAGES]
    assert_same(run(folder, ops), [black + s * (white - black) for s in shares], tolerance)


@pytest.mark.parametrize("dtype", ["uint8", "int8", "uint16", "float16", "bfloat16"])
def test_casts_round_and_saturate_as_torch_does(folder, backend, dtype):
    def ops(images):  # Exact in float32: negative values, ties and values past 255.
        return fn.cast(fn.crop_mirror_normalize(images, mean=100.125, std=0.25), dtype)

    expected = [(torch.tensor(image) - 100.125) * 4 for image in IMAGES]
    if "int" in dtype:
        expected = [e.round().clamp(np.iinfo(dtype).min, np.iinfo(dtype).max) for e in expected]
    expected = [e.to(getattr(torch, dtype)).float().numpy() for e in expected]
    assert_same(run(folder, ops, **backend), expected)


def test_casting_numbers_rounds_and_saturates(folder):
    actual, rows = with_draws(folder, lambda _, x: fn.cast(x, "int8"), [(-400, 400)])
    assert actual == [np.clip(round(x), -128, 127) for _, x in rows]


@pytest.mark.parametrize("output_layout", ["NHWC", "NCHW", None])
@pytest.mark.parametrize("input_layout", ["NHWC", "NCHW"])
def test_crop_mirror_normalize(folder, backend, input_layout, output_layout):
    def op(images, mirror, y, x):
        images = fn.cast(images, "uint8", output_layout=input_layout)
        place = {"crop": (9, 14), "crop_pos_y": y, "crop_pos_x": x, "mirror": mirror}
        return fn.crop_mirror_normalize(
            images, mean=MEAN, std=STD, output_layout=output_layout, **place
        )

    actual, rows = with_draws(folder, op, [None, (0, 1), (0, 1)], **backend)
    expected = [(window(i, 9, 14, y, x)[:, :: 1 - 2 * m] - MEAN) / STD for i, m, y, x in rows]
    if (output_layout or input_layout) == "NCHW":
        expected = [e.transpose(2, 0, 1) for e in expected]
    assert actual[0].dtype == np.float32
    assert_same(actual, expected, FLOAT32_NOISE)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_output_is_float32_rounded_once(folder, backend, dtype):
    def normalized(output_dtype):
        arguments = {"mean": MEAN, "std": STD, "output_dtype": output_dtype}
        return run(folder, lambda i: fn.crop_mirror_normalize(i, **arguments), **backend)

    expected = [torch.tensor(full).to(dtype).float().numpy() for full in normalized("float32")]
    assert_same(normalized(dtype), expected)


def test_mean_and_std_from_edges(folder, backend):
    def op(images, mean, std):
        return fn.crop_mirror_normalize(images, mean=[mean, 0, mean], std=std)

    actual, rows = with_draws(folder, op, [(0, 255), (100, 200)], **backend)
    assert_same(actual, [(i - [m, 0, m]) / s for i, m, s in rows], FLOAT32_NOISE)


def test_resize_mirror_normalize_is_its_three_parts(folder, backend):
    def op(images, mirror):
        return fn.resize_mirror_normalize(images, size=(9, 14), mean=MEAN, std=STD, mirror=mirror)

    actual, rows = with_draws(folder, op, [None], **backend)
    resized = run(folder, lambda images: fn.resize(images, size=(9, 14)), **backend)
    pairs = zip(resized, rows, strict=True)
    assert_same(actual, [(r[:, :: 1 - 2 * m] - MEAN) / STD for r, (_, m) in pairs], FLOAT32_NOISE)


def test_resize_mirror_normalize_of_floats_is_the_plain_formula(tmp_path, backend):
    def ops(images):
        images = fn.cast(images, "float32", rescale=True)
        return fn.resize_mirror_normalize(images, size=(12, 16), mean=0.2, std=0.5)

    actual = run(save_images(tmp_path, [IMAGES[3]]), ops, **backend)
    assert_same(actual, [(IMAGES[3] / 255 - 0.2) * 2], FLOAT32_NOISE)


def test_shapes(folder, device):
    def graph():
        files, _ = fn.readers.file(folder)
        images = fn.decoders.image(files)
        planar = fn.crop(images, crop=(10, 0), output_layout="NCHW")
        return fn.shapes(images), fn.shapes(planar, dtype="int32"), fn.shapes(files)

    ((whole, planar, encoded),) = pipeline(graph, batch_size=len(IMAGES), device=device)
    assert (whole.numpy().dtype, planar.numpy().dtype) == (np.int64, np.int32)
    assert whole.numpy().tolist() == [list(image.shape) for image in IMAGES]
    assert planar.numpy().tolist() == [[3, min(len(i), 10), i.shape[1]] for i in IMAGES]
    assert encoded.numpy().tolist() == [[p.stat().st_size] for p in sorted(folder.iterdir())]


@pytest.mark.parametrize(
    ("arguments", "shape"),
    [
        ({}, [30, 20, 3]),
        ({"adjust_orientation": False}, [20, 30, 3]),
        ({"image_type": "GRAY"}, [30, 20, 1]),
    ],
)
def test_peek_image_shape(tmp_path, device, arguments, shape):
    exif = Image.Exif()
    exif[274] = 6  # A quarter turn.
    for extension in ("jpg", "png", "tiff", "webp"):
        save_images(tmp_path, [picture(20, 30)], extension, exif=exif)

    def graph():
        return fn.peek_image_shape(fn.readers.file(tmp_path)[0], **arguments)

    assert_same(samples(pipeline(graph, device=device)), [shape] * 4)


def test_one_hot(tmp_path, device):
    for name in "abc":
        save_images(tmp_path / name, IMAGES[:1])

    def encoded(**arguments):
        pipe = pipeline(lambda: fn.one_hot(fn.readers.file(tmp_path)[1], **arguments), 3, device)
        return np.array(samples(pipe))

    assert encoded(num_classes=3).dtype == np.float32
    assert encoded(num_classes=4).tolist() == np.eye(3, 4).tolist()
    signs = encoded(num_classes=3, dtype="int8", on_value=5, off_value=-1)
    assert signs.tolist() == (6 * np.eye(3) - 1).tolist()
    with pytest.raises(DataError, match=r"c/0000\.png.*label is 2, and num_classes is 2"):
        encoded(num_classes=2)


def test_an_edge_out_of_range_names_both_nodes(folder):
    with pytest.raises(GraphError, match=r"'crop'.*crop_pos_x.*0 to 1.*'random\.uniform'"):
        with_draws(folder, lambda images, x: fn.crop(images, crop=2, crop_pos_x=x), [(2, 3)])
