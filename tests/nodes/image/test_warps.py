"""Rotations, affine warps and lenses, against OpenCV and their formulas."""

import cv2
import numpy as np
import pytest
from support import assert_same, picture, run, save_images
from support.any_dtype import (
    DTYPES,
    FORMATS,
    IMAGES,
    NOISE,
    ROUNDING,
    assert_uniform,
    check,
    copies,
    each,
    levels,
)

from rocal import GraphError, fn

PICTURES = [*IMAGES, picture(45, 60), picture(51, 37)]
MATRIX = [0.9, 0.3, 2.25, -0.2, 1.1, -1.5]
POSITION_NOISE = 0.01  # In levels: float32 positions, at edges 255 levels high.


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_images(tmp_path_factory.mktemp("warps"), PICTURES)


def turn(degrees):
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return [cos, -sin, 0, sin, cos, 0]


def sources(image, matrix, size=(0, 0)):
    """The x and the y that each pixel reads."""
    height, width = image.shape[:2]
    v, u = np.mgrid[: size[0] or height, : size[1] or width]
    u, v = u - width // 2, v - height // 2
    x, y = (matrix[n] * u + matrix[n + 1] * v + matrix[n + 2] for n in (0, 3))
    return x + width // 2, y + height // 2


def bilinear(image, x, y):
    """With zeros outside."""
    across, down = (
        (1 - abs(place[..., None] - np.arange(side))).clip(0)
        for place, side in [(x, image.shape[1]), (y, len(image))]
    )
    return np.einsum("uvi,uvj,ijc->uvc", down, across, image, optimize=True)


def assert_warped(actual, image, x, y, linear, fill, tolerance):
    """Leaves out the positions that float32 may round to either side of a step."""
    height, width = image.shape[:2]
    if linear:
        clear = (abs(x * y * (x - width) * (y - height)) > 1e-6) | ((x == 0) & (y == 0))
    else:
        clear = (abs(x % 1 - 0.5) > 1e-4) & (abs(y % 1 - 0.5) > 1e-4)
        x, y = np.rint(x), np.rint(y)
    inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    read = bilinear(image, x.clip(0, width - 1), y.clip(0, height - 1))
    assert actual.shape == read.shape
    assert_same([actual[clear]], [np.where(inside[..., None], read, fill)[clear]], tolerance)


@pytest.mark.parametrize("kind", ["linear", "nearest"])
@pytest.mark.parametrize(("dtype", "colour"), FORMATS)
def test_rotate(folder, dtype, kind, colour):
    angles, white = [50, -20, 200.5, 3, 721], 1 if "float" in dtype else 255

    def op(x):
        fill = white * 257 if dtype == "uint16" else white
        return fn.rotate(x, angle=each(angles), interpolation_type=kind, fill_value=fill)

    for index, (image, actual) in enumerate(zip(*levels(folder, op, dtype, colour), strict=True)):
        x, y = sources(image, turn(angles[index % 5]))
        assert_warped(actual, image, x, y, kind == "linear", 255, ROUNDING[dtype] + POSITION_NOISE)


@pytest.mark.parametrize("size", [(0, 0), (70, 9), (0, 33), (1, 0)])
@pytest.mark.parametrize("edges", [False, True])
def test_warp_affine(folder, size, edges):
    def op(x):
        matrix = [each([entry]) for entry in MATRIX] if edges else np.reshape(MATRIX, (2, 3))
        dest = {"dest_height": size[0], "dest_width": size[1]}
        return fn.warp_affine(x, matrix=matrix, fill_value=(9, 80, 200), **dest)

    for image, actual in zip(*levels(folder, op), strict=True):
        x, y = sources(image, MATRIX, size)
        assert_warped(actual, image, x, y, True, (9, 80, 200), 0.5 + POSITION_NOISE)


def test_rotate_matches_opencv(folder, backend):
    results = run(folder, lambda x: fn.rotate(x, angle=33), **backend)
    for image, actual in zip(PICTURES[-2:], results[-2:], strict=True):
        height, width = image.shape[:2]
        matrix = cv2.getRotationMatrix2D((width // 2, height // 2), 33, 1)
        expected, covered = (
            cv2.warpAffine(own.astype(np.float32), matrix, (width, height))
            for own in (image, np.ones((height, width)))
        )
        # OpenCV may round positions to 1 / 32 of a pixel, and fades the border.
        inside = cv2.erode(covered, None) > 0.9999
        assert_same([actual[inside]], [expected[inside]], 5)
        assert abs(actual - expected)[inside].mean() < 0.5


@pytest.mark.parametrize("kind", ["linear", "nearest"])
def test_quarter_turns_are_exact(kind):
    image = picture(33, 33)
    results = copies(
        image, lambda x: fn.rotate(x, angle=each(range(-90, 450, 90)), interpolation_type=kind), 6
    )
    assert_same(results, [np.rot90(image, turns) for turns in range(-1, 5)], NOISE)


@pytest.mark.parametrize(
    "op",
    [
        lambda x: fn.rotate(x, angle=0),
        lambda x: fn.warp_affine(x, matrix=[1, 0, 0, 0, 1, 0]),
        fn.lens_correction,
        lambda x: fn.lens_correction(x, camera_matrix=[53.7, 20.3, 49.1, 11.9]),
        lambda x: fn.lens_correction(x, strength=0, zoom=1),
    ],
)
def test_the_identity_keeps_the_outermost_pixels(folder, op):
    assert_same(run(folder, op), PICTURES)


def test_rotate_draws_from_0_to_180_degrees():
    ramps = np.dstack([*np.mgrid[:5, :5], np.zeros((5, 5))]).astype(np.uint8)
    down, across, _ = np.array(copies(ramps, fn.rotate))[:, 2, 3].T - 2
    assert_uniform(np.degrees(np.arctan2(down, across)), 0, 180, slack=0.01)


@pytest.mark.parametrize("dtype", DTYPES)
def test_fish_eye(folder, dtype):
    for image, actual in zip(*levels(folder, fn.fish_eye, dtype), strict=True):
        size = np.reshape(image.shape[:2], (2, 1, 1))
        place = 2 * np.indices(image.shape[:2]) / size - 1
        radius = np.hypot(*place)
        read = (radius + 1 - np.sqrt((1 - radius**2).clip(0))) / 2
        exact = (place * read / np.maximum(radius, 1e-30) + 1) * size / 2
        y, x = np.clip(exact, 0, size - 1).astype(int)
        expected = np.where((radius <= 1)[..., None], image[y, x], 0)
        # Rounding may decide the rim, and positions on a pixel's edge, except on the axes.
        clear = ((abs(exact - np.rint(exact)) > 1e-4) | (place == 0)).all(axis=0)
        clear = clear & (abs(radius - 1) > 1e-6) | (abs(place).sum(axis=0) == 1) & (radius == 1)
        assert_same([actual[clear]], [expected[clear]])


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("k1", [-0.3, 0.4])
def test_lens_correction_matches_opencv(folder, dtype, k1):
    camera, coeffs = (
        np.array([[50, 0, 28.3], [0, 55, 21.6], [0, 0, 1]]),
        [k1, 0.1, 0.02, -0.01, 0.04],
    )

    def op(x):
        given = [each([coeffs[0]]), *coeffs[1:]]
        return fn.lens_correction(x, camera_matrix=[50, 28.3, 55, 21.6], distortion_coeffs=given)

    def formula(image, _):
        size = image.shape[1::-1]
        maps = cv2.initUndistortRectifyMap(camera, np.array(coeffs), None, camera, size, cv2.CV_32F)
        expected = bilinear(image, *maps)
        undistorted = cv2.undistort(image, camera, np.array(coeffs))
        assert_same([expected], [undistorted], 8)  # It rounds positions to 1 / 32 of a pixel.
        return expected

    check(folder, op, formula, dtype, slack=POSITION_NOISE)


@pytest.mark.parametrize(("strength", "zoom"), [(1.5, 1), (0, 0.5), (4, 1.3)])
def test_lens_correction_by_strength_and_zoom(folder, strength, zoom):
    def formula(image, _):
        centre = (np.reshape(image.shape[:2], (2, 1, 1)) - 1) / 2
        place = np.indices(image.shape[:2]) - centre
        bent = np.maximum(strength * np.hypot(*place) / (np.hypot(*image.shape[:2]) / 2), 1e-9)
        y, x = centre + place * zoom * np.arctan(bent) / bent
        return bilinear(image, x, y)

    def op(x):
        return fn.lens_correction(x, strength=strength, zoom=zoom)

    check(folder, op, formula, "float32", slack=POSITION_NOISE)


@pytest.mark.parametrize(
    ("op", "arguments", "message"),
    [
        (fn.rotate, {"interpolation_type": "lanczos"}, "interpolation_type"),
        (fn.rotate, {"dest_width": -1}, "dest_width must be a whole number"),
        (fn.rotate, {"dest_width": 2**20, "dest_height": 2**20}, "pixels"),
        (fn.rotate, {"fill_value": (1, 2)}, "1 or 3 values"),
        (fn.warp_affine, {"matrix": [1, 0, 0, 1]}, "6 numbers, not 4"),
        (fn.lens_correction, {"camera_matrix": [0, 1, 1, 1]}, "cannot be 0"),
        (fn.lens_correction, {"distortion_coeffs": [0] * 5, "zoom": 2}, "not both"),
    ],
)
def test_wrong_arguments(folder, op, arguments, message):
    with pytest.raises(GraphError, match=message):
        run(folder, lambda x: op(x, **arguments))
