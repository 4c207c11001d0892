"""The image ops that rocAL has gained since 2.3.0, each against its formula or OpenCV."""

import colorsys
import io

import cv2
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image
from support import assert_same, oracle, outputs, picture
from support.oracle import apply, levels, over, pictures

from rocal import DataError, GraphError, fn, types

SIZES = [(1, 1), (1, 9), (9, 1), (2, 2), (17, 33), (40, 50), (5, 70)]
LUMA = [0.299, 0.587, 0.114]


def mirrored(images):
    return fn.flip(images, horizontal=1)


def grid(image):
    return np.mgrid[: image.shape[0], : image.shape[1]]


def squares(image, side, mode="edge"):
    padded = np.pad(image, [(side // 2,) * 2] * 2 + [(0, 0)], mode)
    return sliding_window_view(padded, (side, side), (0, 1))


def gaussian(image, side, sigma, mode):
    bell = np.exp(-0.5 * ((np.arange(side) - side // 2) / sigma) ** 2)
    return (squares(image, side, mode) * np.outer(bell, bell)).sum(axis=(3, 4)) / bell.sum() ** 2


def radial_blend(image, stddev):
    y, x = grid(image) - np.reshape(image.shape[:2], (2, 1, 1)) // 2
    share = np.exp(-(y * y + x * x) / (2 * stddev**2))[..., None]
    return share * image + (1 - share) * image[:, ::-1]


def masked(image, tile, ratio, angle=0, shift=(0, 0)):
    y, x = grid(image)
    cos, sin = np.cos(angle), np.sin(angle)
    places = np.array([x * cos - y * sin - shift[0], x * sin + y * cos - shift[1]]) + 2**-7
    return image * ~(places / tile % 1 < ratio).all(axis=0)[..., None]


def erased(image, boxes, fills):
    image = image.copy()
    for (x, y, width, height), fill in zip(boxes, fills, strict=True):
        image[y : y + height, x : x + width] = fill
    return image


def patched(patch, image, window, at):
    (x, y, width, height), image = window, image.copy()
    target = image[at[1] :, at[0] :][:height, :width]
    piece = patch[y:, x:][: target.shape[0], : target.shape[1]]
    target[: piece.shape[0], : piece.shape[1]] = piece
    return image


# Each op, and what it makes of levels from 0 to 255.
FORMULAS = {
    "lut": (fn.lut, lambda a: 255 - a),
    "channel_permute": (
        lambda x: fn.channel_permute(x, permutation=[2, 0, 0]),
        lambda a: a[..., [2, 0, 0]],
    ),
    "color_cast": (
        lambda x: fn.color_cast(x, alpha=0.3, rgb=[250, 9, 70]),
        lambda a: 0.3 * a + 0.7 * np.array([250, 9, 70]),
    ),
    "color_to_greyscale": (fn.color_to_greyscale, lambda a: (a @ LUMA)[..., None]),
    "greyscale_of_bgr": (
        lambda x: fn.color_to_greyscale(x, subpixel_layout=1),
        lambda a: (a @ LUMA[::-1])[..., None],
    ),
    "magnitude": (
        lambda x: fn.magnitude(x, mirrored(x)),
        lambda a: np.hypot(a, a[:, ::-1]).clip(0, 255),
    ),
    "phase": (
        lambda x: fn.phase(x, mirrored(x)),
        lambda a: np.arctan2(a, a[:, ::-1]) * 510 / np.pi,
    ),
    "non_linear_blend": (
        lambda x: fn.non_linear_blend(x, mirrored(x), stddev=9),
        lambda a: radial_blend(a, 9),
    ),
    "gaussian_filter": (
        lambda x: fn.gaussian_filter(x, stddev=1.5, kernel_size=5),
        lambda a: gaussian(a, 5, 1.5, "edge"),
    ),
    "median_filter": (fn.median_filter, lambda a: np.median(squares(a, 3), axis=(3, 4))),
    "dilate": (lambda x: fn.dilate(x, kernel_size=5), lambda a: squares(a, 5).max(axis=(3, 4))),
    "erode": (fn.erode, lambda a: squares(a, 3).min(axis=(3, 4))),
    "grid_mask": (
        lambda x: fn.grid_mask(x, tile_width=10, grid_ratio=0.3),
        lambda a: masked(a, 10, 0.3),
    ),
    "turned_grid_mask": (
        lambda x: fn.grid_mask(x, grid_angle=0.5, translate_x=3, translate_y=7),
        lambda a: masked(a, 16, 0.5, 0.5, (3, 7)),
    ),
    "erase": (
        lambda x: fn.erase(x, anchor=[1, 0, 20, 3], shape=[3, 2, 90, 9]),
        lambda a: erased(a, [(1, 0, 3, 2), (20, 3, 90, 9)], [0, 0]),
    ),
    "crop_and_patch": (
        lambda x: fn.crop_and_patch(
            mirrored(x), x, crop_roi=[3, 1, 40, 9], patch_roi=[1, 2, 40, 9]
        ),
        lambda a: patched(a[:, ::-1], a, (3, 1, 40, 9), (1, 2)),
    ),
}


@pytest.mark.parametrize("name", FORMULAS)
def test_formulas(name, backend):
    op, formula = FORMULAS[name]
    for dtype in oracle.DTYPES if backend["device"] == "cpu" else ["uint8"]:
        images = pictures(dtype, sizes=SIZES)
        expected = [formula(levels(image)) for image in images]
        oracle.assert_close(apply(images, op, **backend), expected, 0.502, 0.003)


@pytest.mark.parametrize(
    "op",
    [
        fn.median_filter,
        lambda x: fn.median_filter(x, kernel_size=5, border_type="constant"),
        lambda x: fn.dilate(x, kernel_size=7),
        lambda x: fn.gaussian_filter(x, stddev=2),
        lambda x: fn.jpeg_compression_distortion(x, quality=30),
        fn.grid_mask,
        fn.water,
    ],
)
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_same_everywhere(op, dtype):
    oracle.assert_same_everywhere(op, pictures(dtype))


@pytest.mark.parametrize("side", [1, 3, 5, 7, 9])
@pytest.mark.parametrize("channels", [1, 3])
def test_ranks_match_opencv(side, channels):
    images, square = pictures(channels=channels), np.ones((side, side), np.uint8)
    for op, peer in [
        (fn.median_filter, lambda a: cv2.medianBlur(a, side)),
        (fn.dilate, lambda a: cv2.dilate(a, square)),
        (fn.erode, lambda a: cv2.erode(a, square)),
    ]:
        expected = [peer(np.ascontiguousarray(image)).reshape(image.shape) for image in images]
        assert_same(apply(images, lambda x, op=op: op(x, kernel_size=side)), expected)


@pytest.mark.parametrize(
    ("side", "border", "mode"), [(7, "constant", "constant"), (9, "replicate", "edge")]
)
def test_large_medians_of_bytes(backend, side, border, mode):
    """They are found by counting, and the smaller ones by ordering."""
    images, options = pictures(sizes=SIZES), {"kernel_size": side, "border_type": border}
    medians = [np.median(squares(levels(image), side, mode), axis=(3, 4)) for image in images]
    actual = apply(images, lambda x: fn.median_filter(x, **options), **backend)
    oracle.assert_close(actual, medians, 0, 0)


@pytest.mark.parametrize(
    ("border", "mode"), [(types.CONSTANT, "constant"), (types.REFLECT_NO_EDGE, "reflect")]
)
@pytest.mark.parametrize("dtype", ["uint8", "int8"])
def test_borders(border, mode, dtype):
    images, options = pictures(dtype, sizes=SIZES), {"kernel_size": 5, "border_type": border}
    medians = [np.median(squares(levels(image), 5, mode), axis=(3, 4)) for image in images]
    oracle.assert_close(apply(images, lambda x: fn.median_filter(x, **options)), medians, 0, 0)
    blurred = apply(images, lambda x: fn.gaussian_filter(x, stddev=2, **options))
    oracle.assert_close(blurred, [gaussian(levels(a), 5, 2, mode) for a in images], 0.502, 0)


@pytest.mark.parametrize("dtype", ["uint8", "int8", "uint16"])
def test_bitwise_ops(dtype, backend):
    images, white = pictures(dtype, sizes=SIZES), oracle.WHITE[dtype]
    whole = [image.astype(int) + 128 * (dtype == "int8") for image in images]
    formulas = {
        types.BITWISE_AND: np.bitwise_and,
        types.BITWISE_OR: np.bitwise_or,
        types.BITWISE_XOR: np.bitwise_xor,
        types.BITWISE_NOT: lambda a, b: ~a & white,
    }

    def ops(x):
        return *(fn.bitwise_ops(x, mirrored(x), op=op) for op in formulas), fn.bitwise_ops(
            x, op="xor"
        )

    *results, alone = outputs(over(images, ops, **backend))
    for result, formula in zip(results, formulas.values(), strict=True):
        oracle.assert_close(result, [formula(a, a[:, ::-1]) * (255 / white) for a in whole], 0, 0)
    assert not any(levels(image).any() for image in alone)


@pytest.mark.parametrize(
    ("dtype", "low", "high"),
    [("uint8", [30, 50, 9], 200), ("int8", -70, [0, 90, 127]), ("float32", 0.25, 0.75)],
)
def test_threshold(dtype, low, high, backend):
    images = pictures(dtype, sizes=SIZES)
    expected = [
        ((a >= low) & (a <= high)).all(axis=2, keepdims=True).repeat(3, 2) * 255 for a in images
    ]
    assert 0 < expected[-1].mean() < 255
    oracle.assert_close(
        apply(images, lambda x: fn.threshold(x, min=low, max=high), **backend), expected, 0, 0
    )


def test_threshold_takes_a_list_for_the_one_place_in_a_batch():
    images, low = pictures(sizes=SIZES), [20, 40, 60]
    results = apply(images, lambda x: fn.threshold(x, min=[low], max=255), batch_size=1)
    expected = [(a >= low).all(axis=2, keepdims=True).repeat(3, 2) * 255 for a in images]
    assert_same(results, expected)


@pytest.mark.parametrize("dtype", ["uint8", "int8", "float16", "float32"])
@pytest.mark.parametrize("kind", ["image", "array"])
def test_log(dtype, kind, device):
    values = [*pictures(dtype, sizes=[(30, 40)]), np.zeros((20, 30, 3), dtype)]
    if dtype == "float32":
        values[1][0, :2] = [[-3, 1e-42, 3e38], [np.inf, 1, 1e-31]]

    def graph():
        return fn.log(fn.external_source(samples=[(a,) for a in values], kinds=(kind,))[0])

    [results] = outputs(oracle.pipeline(graph, 2, device))
    for result, given in zip(results, values, strict=True):
        expected = np.log(np.abs(given + 128.0 * np.float64(dtype == "int8")).clip(2.0**-149))
        assert result.dtype == ("float16" if dtype == "float16" else "float32")
        np.testing.assert_allclose(result, expected, 1e-3 if dtype == "float16" else 1e-6, 1e-6)
    assert dtype == "int8" or results[1][-1, -1, -1] == pytest.approx(-103.28, abs=0.05)


@pytest.mark.parametrize(
    ("dtype", "channels", "layout"),
    [("uint8", 3, "NHWC"), ("int8", 1, "NHWC"), ("float32", 3, "NCHW")],
)
def test_statistics(dtype, channels, layout, backend):
    images = pictures(dtype, channels, SIZES)
    ops = fn.tensor_sum, fn.tensor_mean, fn.tensor_min, fn.tensor_max, fn.tensor_stddev

    def graph(x):
        x = fn.flip(x, vertical=1, output_layout=layout)
        about = fn.tensor_stddev(x, mean_tensor=fn.tensor_max(x))
        return *(op(x) for op in ops), about

    def rms_from_max(a, axis=None):
        return np.sqrt(((a - a.max(axis)) ** 2).mean(axis))

    results = outputs(over(images, graph, batch_size=2, **backend))
    assert [each[0].dtype for each in results[1:4]] == ["float32", dtype, dtype]
    for result, formula in zip(
        results, (np.sum, np.mean, np.min, np.max, np.std, rms_from_max), strict=True
    ):
        flat = [image.reshape(-1, channels).astype(float) for image in images]
        expected = [[*formula(a, axis=0), formula(a)][: channels + (channels > 1)] for a in flat]
        np.testing.assert_allclose(result, expected, 1e-6, 1e-6)


def test_a_statistic_can_steer_a_later_op(device):
    images = pictures(channels=1, sizes=SIZES)
    results = apply(images, lambda x: x - fn.tensor_min(x), device=device)
    assert_same(results, [image.astype("f") - image.min() for image in images])


def compressed(image, quality):
    """In float64. The tables are those that Pillow writes at a quality of 50."""
    Image.new("RGB", (8, 8)).save(file := io.BytesIO(), "JPEG", quality=50)
    scale = 50 / quality if quality < 50 else 2 - quality / 50
    tables = (np.reshape([*Image.open(file).quantization.values()], (2, 8, 8)) * scale).clip(1, 255)

    def quantised(plane, table):
        for top, left in np.ndindex(plane.shape[0] // 8, plane.shape[1] // 8):
            block = plane[8 * top :, 8 * left :][:8, :8]
            block[:] = cv2.idct(np.rint(cv2.dct(block.copy()) / table) * table)
        return plane

    height, width, channels = image.shape
    padded = np.pad(image, [(0, -height % 16), (0, -width % 16), (0, 0)], "edge")
    luma = padded @ (LUMA if channels == 3 else [1])
    planes = [quantised(luma - 128, tables[0]) + 128]
    if channels == 3:
        blue, red = (
            quantised(cv2.resize(padded[..., c] - luma, None, fx=0.5, fy=0.5) / span, tables[1])
            .repeat(2, 0)
            .repeat(2, 1)
            * span
            for c, span in [(2, 1.772), (0, 1.402)]
        )
        planes = [planes[0] + each for each in (red, -(0.299 * red + 0.114 * blue) / 0.587, blue)]
    return np.dstack(planes)[:height, :width].clip(0, 255)


@pytest.mark.parametrize(("dtype", "channels"), [("uint8", 3), ("int8", 1), ("float32", 3)])
def test_jpeg_distortion(dtype, channels, backend):
    images, qualities = pictures(dtype, channels, SIZES), [9, 75, 50, 20, 5, 90, 100]
    results = apply(
        images, lambda x, q: fn.jpeg_compression_distortion(x, quality=q), qualities, **backend
    )
    triples = zip(results, images, qualities, strict=True)
    errors = np.concatenate(
        [np.abs(levels(r) - compressed(levels(a), q)).ravel() for r, a, q in triples]
    )
    # A coefficient that is halfway between two steps may go to either, and changes its block.
    assert np.mean(errors < 0.51) > 0.95
    assert errors.max() < 4


def test_jpeg_distortion_resembles_a_real_jpeg():
    image = cv2.GaussianBlur(picture(64, 64), (5, 5), 1)
    Image.fromarray(image).save(file := io.BytesIO(), "JPEG", quality=10)
    real = np.array(Image.open(file), float)
    [ours] = apply([image], lambda x: fn.jpeg_compression_distortion(x, quality=10))
    assert np.abs(ours - real).mean() < 0.6 * np.abs(image - real).mean()


def bleached(pixel, snow, factor, dark):
    hue, lightness, saturation = colorsys.rgb_to_hls(*np.resize(pixel, 3) / 255)
    if dark and lightness <= 0.392:
        lightness *= 2.5 - 1.5 * lightness / 0.392
    is_sky = 0.514 <= hue <= 0.63 and min(saturation, lightness) >= 0.196
    if lightness <= snow / 2 + 1 / 3 and not is_sky:
        lightness = min(lightness * factor, 1)
    return np.array(colorsys.hls_to_rgb(hue, lightness, saturation)[: len(pixel)]) * 255


@pytest.mark.parametrize(("channels", "dark"), [(3, False), (3, True), (1, True)])
def test_the_newer_snow(channels, dark, backend):
    image = np.random.default_rng(0).integers(0, 256, (30, 40, channels), np.uint8)
    options = {"snow": 0.41, "brightness_coefficient": 1.7, "dark_mode": dark}
    [result] = apply([image], lambda x: fn.snow(x, **options), **backend)
    expected = np.apply_along_axis(bleached, 2, image, 0.41, 1.7, dark)
    assert np.mean(np.abs(result - expected) < 0.51) > 0.998  # A hue may lie on the sky's limit.


def read_at(image, y, x, linear=True):
    """Black where the top left tap is outside."""
    height, width = image.shape[:2]
    top, left = (np.floor(each if linear else each + 0.5).astype(int) for each in (y, x))
    inside = ((top >= 0) & (top < height) & (left >= 0) & (left < width))[..., None]
    down, across = (((a - b) * linear)[..., None] for a, b in [(y, top), (x, left)])
    (a, b), (c, d) = (
        [image[(top + k).clip(0, height - 1), (left + j).clip(0, width - 1)] for j in (0, 1)]
        for k in (0, 1)
    )
    return inside * (
        (1 - down) * ((1 - across) * a + across * b) + down * ((1 - across) * c + across * d)
    )


def assert_nearly_all_close(actual, expected):
    """A point that lies on the border of two pixels may go to either."""
    pairs = zip(actual, expected, strict=True)
    assert np.mean(np.concatenate([np.abs(a - b).ravel() for a, b in pairs]) < 0.56) > 0.998


@pytest.mark.parametrize("sign", [1, -1])
def test_warp_perspective(sign, backend):
    matrix, images = (
        np.array([[0.93, 0.11, 1.3], [-0.2, 1.07, 0.6], [0.004, -0.002, 1]]),
        pictures(sizes=SIZES),
    )

    def formula(image):
        centre_y, centre_x = np.array(image.shape[:2]) // 2
        y, x = np.mgrid[: image.shape[0], :44]
        across, down, divisor = np.tensordot(matrix, [x - centre_x, y - centre_y, 0 * x + 1], 1)
        return read_at(image, down / divisor + centre_y, across / divisor + centre_x)

    results = apply(
        images,
        lambda x: fn.warp_perspective(x, perspective=sign * matrix, dest_width=44),
        **backend,
    )
    assert_nearly_all_close(results, list(map(formula, images)))


def test_water(backend):
    options = {"amplitude_x": 3, "frequency_y": 7.2, "phase_x": -1, "phase_y": 0.4}

    def formula(image):
        y, x = grid(image)
        return read_at(image, y + 5 * np.cos(7.2 * x + 0.4), x + 3 * np.sin(0.5 * y - 1), False)

    images = pictures(sizes=SIZES)
    assert_nearly_all_close(
        apply(images, lambda x: fn.water(x, **options), **backend), list(map(formula, images))
    )


@pytest.mark.parametrize("count", [1, len(SIZES)])
@pytest.mark.parametrize("linear", [True, False])
def test_remap(count, linear, backend):
    images = pictures(sizes=SIZES)
    rows, columns = np.random.default_rng(0).uniform(-2, 30, (2, count, 6, 11)).astype("f")
    tables = {"row_remap": rows, "col_remap": columns}
    if not linear:  # As rocAL's scripts give them.
        tables = {name: each.ravel().tolist() for name, each in tables.items()}
        tables |= {"dest_width": 11, "dest_height": 6, "interpolation_type": "nearest"}
    expected = [
        read_at(a, rows[n % count], columns[n % count], linear) for n, a in enumerate(images)
    ]
    assert_same(apply(images, lambda x: fn.remap(x, **tables), **backend), expected, 0.51)


WINDOWS = np.array([[1, 2, 5, 3], [0, 0, 12, 3], [4, 1, 5, 8], [2, 0, 12, 8]])


def joined(images, lenders):
    a, b, c, d = (
        images[n][y : y + h, x : x + w] for n, (x, y, w, h) in zip(lenders, WINDOWS, strict=True)
    )
    return np.vstack([np.hstack([a, b]), np.hstack([c, d])])


def test_ricap(backend):
    images = [picture(9 + n % 3, 14 + n % 2, n) for n in range(24)]
    lenders = np.random.default_rng(0).integers(0, 3, (3, 4))
    results = apply(
        images,
        lambda x: fn.ricap(x, permutation=lenders, crop_rois=WINDOWS),
        batch_size=3,
        **backend,
    )
    assert_same(results, [joined(images, lenders[n % 3] + n // 3 * 3) for n in range(24)])


def test_ricap_names_the_image_that_is_too_small():
    images = [picture(20, 20), picture(4, 20)]
    with pytest.raises(DataError, match="at 20x4 it is too small"):
        apply(images, lambda x: fn.ricap(x, permutation=[0, 0, 1, 0], crop_rois=WINDOWS))


BOXES = [(1, 0, 3, 2), (5, 5, 2, 2), (0, 3, 9, 1)]


@pytest.mark.parametrize(
    ("counts", "fill", "taken"),
    [
        (None, [1, 2, 3], [(BOXES, [[1, 2, 3]] * 3)] * 2),
        (3, range(9), [(BOXES, np.arange(9).reshape(3, 3))] * 2),
        ([3, 3], [8, 9], [(BOXES, [8] * 3), (BOXES, [9] * 3)]),
        ([1, 2], range(6), [(BOXES[:1], [[0, 1, 2]]), (BOXES[1:], [[3, 4, 5]] * 2)]),
        ([0, 3], 7, [([], []), (BOXES, [7] * 3)]),
    ],
)
def test_the_lists_of_erase(counts, fill, taken):
    images, boxes = [picture(9, 9, n) for n in range(8)], np.array(BOXES)
    options = {"anchor": boxes[:, :2].ravel(), "shape": boxes[:, 2:], "fill_value": np.array(fill)}
    results = apply(images, lambda x: fn.erase(x, num_boxes=counts, **options), batch_size=2)
    assert_same(results, [erased(image, *taken[n % 2]) for n, image in enumerate(images)])


WARPS = {
    "warp_perspective": lambda x: fn.warp_perspective(
        x, perspective=[1, 0.2, 3, 0, 1, -2, 0.003, 0, 1], interpolation_type="nearest"
    ),
    "water": fn.water,
    "remap": lambda x: fn.remap(
        x, row_remap=[[3, 9.2]], col_remap=[[20, 7]], interpolation_type="nearest"
    ),
    "ricap": lambda x: fn.ricap(x, permutation=[1, 0, 0, 1], crop_rois=WINDOWS),
}


@pytest.mark.parametrize("name", WARPS)
def test_masks_follow_and_boxes_follow_or_are_refused(name, backend):
    masks = [np.zeros((40, 50, 1), np.uint8) for _ in range(2)]
    masks[0][8:30, 5:24], masks[1][2:9, 10:40] = 200, 100
    boxes = [np.float32([[5, 8, 24, 30]]), np.float32([[10, 2, 40, 9]])]

    def followed(kind):
        def graph():
            rows = list(zip(masks, masks, boxes, strict=True))
            images, mask, box = fn.external_source(samples=rows, kinds=("image", "image", "list"))
            moved = WARPS[name](images)
            return moved, fn.follow(moved, mask if kind == "mask" else fn.as_boxes(images, box))

        return outputs(oracle.pipeline(graph, 2, **backend))

    assert_same(*followed("mask"))
    if name != "warp_perspective":
        with pytest.raises(GraphError, match="only mask images can follow"):
            followed("boxes")
        return
    for image, [box] in zip(*followed("boxes"), strict=True):
        y, x, _ = image.nonzero()
        np.testing.assert_allclose(box, [x.min(), y.min(), x.max() + 1, y.max() + 1], atol=1.2)


@pytest.mark.parametrize(
    ("op", "message"),
    [
        (lambda x: fn.median_filter(x, kernel_size=4), "must be odd"),
        (lambda x: fn.median_filter(x, kernel_size=11), "from 1 to 9"),
        (lambda x: fn.bitwise_ops(fn.cast(x, "float32"), op="or"), "takes integers"),
        (lambda x: fn.channel_permute(x, permutation=[0, 1, 3]), "from 0 to 2"),
        (lambda x: fn.color_cast(x, rgb=[1] * 9), "for 3 samples, and a batch has 2"),
        (lambda x: fn.cache(fn.color_cast(x, rgb=[1] * 6), max_bytes=999), "cache"),
        (lambda x: fn.erase(x, anchor=[1, 2], shape=[3, 4], num_boxes=2), "adds up to 2"),
        (lambda x: fn.erase(x, anchor=[1, 2], shape=[3, 4], fill_value=[1, 2]), "not 2 numbers"),
        (lambda x: fn.crop_and_patch(x, x, crop_roi=[1] * 4, patch_roi=[2] * 4), "cannot scale"),
        (lambda x: fn.remap(x, row_remap=[1, 2], col_remap=[1, 2]), "give dest_width"),
        (lambda x: fn.remap(x, row_remap=[[1]], col_remap=[[np.nan]]), "finite"),
        (lambda x: fn.remap(x, row_remap=[[1]], col_remap=[[1]], dest_width=2), "result of 2x1"),
        (lambda x: fn.ricap(x, permutation=[0, 1, 2, 0], crop_rois=WINDOWS), "has 2, and a batch"),
        (lambda x: fn.ricap(x, permutation=[0] * 4, crop_rois=[*range(16)]), "fit together"),
    ],
)
def test_wrong_arguments(op, message):
    with pytest.raises(GraphError, match=message):
        apply([picture(20, 20), picture(20, 30)], op)
