"""rocAL's windows, against slices and OpenCV."""

import cv2
import numpy as np
import pytest
from support import assert_same, picture, run, save_images, window
from support.any_dtype import FORMATS, IMAGES, assert_uniform, check, copies, each

from rocal import GraphError, fn, types

PICTURES = [*IMAGES, picture(45, 60), picture(80, 37)]
RESIZE = {"resize_width": 17, "resize_height": 10, "interpolation_type": types.LINEAR_INTERPOLATION}
# Each pixel's red is its row, and its green is its column.
PLACES = np.dstack([*np.mgrid[:120, :120], np.zeros((120, 120))]).astype(np.uint8)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_images(tmp_path_factory.mktemp("windows"), PICTURES)


def resized(image):
    return cv2.resize(np.ascontiguousarray(image), (17, 10)).reshape(10, 17, -1)


def by_area(image, share, ratio, y, x):
    height, width = image.shape[:2]
    down, across = (max(round((share * height * width * r) ** 0.5), 1) for r in (1 / ratio, ratio))
    if down <= height and across <= width:
        return window(image, down, across, y, x)
    return window(image, max(round(width / ratio), 1), max(round(height * ratio), 1), 0.5, 0.5)


@pytest.mark.parametrize(("dtype", "colour"), FORMATS)
class TestWindows:
    def test_resize_crop(self, folder, dtype, colour):
        def op(x):
            place = {"x_drift": each([0.25, 1, 0]), "y_drift": 0.75}
            return fn.resize_crop(x, crop_area_factor=0.4, crop_aspect_ratio=1.5, **place, **RESIZE)

        def formula(x, index):
            return resized(by_area(x, 0.4, 1.5, 0.75, [0.25, 1, 0][index % 3]))

        check(folder, op, formula, dtype, colour)

    def test_resize_crop_mirror(self, folder, dtype, colour):
        def op(x):
            return fn.resize_crop_mirror(x, crop_w=30, crop_h=6, mirror=each([0, 1]), **RESIZE)

        check(folder, op, lambda x, n: resized(x[:6, :30])[:, :: (-1) ** n], dtype, colour)


@pytest.mark.parametrize(
    ("arguments", "cut"),
    [
        ({}, lambda x: x),
        ({"roi_w": 20, "roi_h": 5}, lambda x: window(x, 5, 20, 0.5, 0.5)),
        ({"roi_w": 20, "roi_pos_x": 1.0, "roi_pos_y": 7}, lambda x: x[:, -20:]),
        ({"roi_w": 4, "roi_h": 6, "roi_pos_x": 0, "roi_pos_y": 9.0}, lambda x: x[:15][-6:, :4]),
    ],
)
@pytest.mark.parametrize("edges", [False, True])
def test_roi_resize(folder, arguments, cut, edges):
    def op(x):
        given = {key: each([value]) if edges else value for key, value in arguments.items()}
        return fn.roi_resize(x, **given, **RESIZE)

    check(folder, op, lambda x, _: resized(cut(x)))


@pytest.mark.parametrize("spelling", ["crop_pos", "crop_pox"])
@pytest.mark.parametrize(("share", "ratio"), [(0.3, 0.5), (1, 1), (1e-9, 1), (0.5, 1e6)])
def test_random_crop_with_nothing_left_to_draw(folder, spelling, share, ratio):
    def op(x):
        place = {f"{spelling}_x": 0.25, f"{spelling}_y": 1}
        return fn.random_crop(x, crop_area_factor=share, crop_aspect_ratio=ratio, **place)

    assert_same(run(folder, op), [by_area(x, share, ratio, 1, 0.25) for x in PICTURES])


def drawn_windows(op, image=PLACES):
    """Tops, lefts, heights and widths."""
    results = np.rint([[x[0, 0, :2], x[-1, -1, :2]] for x in copies(image, op, 300)])
    return *results[:, 0].T, *(results[:, 1] - results[:, 0] + 1).T


def test_random_crop_draws_uniformly():
    top, left, height, width = drawn_windows(
        lambda x: fn.random_crop(x, crop_area_factor=[0.2, 0.5], crop_aspect_ratio=[0.6, 1.5])
    )
    draws = height * width / 120**2, width / height, top / (120 - height), left / (120 - width)
    for values, limits in zip(draws, [(0.2, 0.5), (0.6, 1.5), (0, 1), (0, 1)], strict=True):
        assert_uniform(values, *limits, slack=0.02)  # Windows are whole pixels.
    assert abs(np.corrcoef(draws) - np.eye(4)).max() < 0.25


@pytest.mark.parametrize(
    "op", [fn.random_crop, lambda x: fn.resize_crop(x, size=(120, 120), interpolation_type=0)]
)
def test_default_windows(op):
    _, _, height, width = drawn_windows(op)
    shares, ratios = height * width / 120**2, width / height
    assert 0.075 < shares.min() < 0.12 < 0.9 < shares.max() <= 1
    assert 0.73 < ratios.min() < 0.8 < 1.28 < ratios.max() < 1.37


def test_a_window_that_never_fits_is_the_largest_in_the_middle():
    def op(x):
        return fn.random_crop(x, crop_area_factor=[0.9, 1], crop_aspect_ratio=[1, 2])

    top, left, height, width = drawn_windows(op, PLACES[:10])
    assert (set(top), set(height)) == ({0}, {10})
    assert 15 < width.min() <= width.max() == 20
    assert abs(2 * left + width - 120).max() <= 1


def test_resize_crop_mirror_mirrors_only_if_asked():
    def mirrored(**mirror):
        results = copies(PLACES[:2, :2], lambda x: fn.resize_crop_mirror(x, size=(2, 2), **mirror))
        return np.mean([x[0, 0, 1] for x in results])

    assert mirrored() == 0
    assert 0.4 < mirrored(mirror=None) < 0.6


@pytest.mark.parametrize("op", [fn.resize_crop, fn.roi_resize, fn.resize_crop_mirror])
def test_the_size_is_that_of_resize(folder, op):
    assert {min(x.shape[:2]) for x in run(folder, lambda x: op(x, resize_shorter=6))} == {6}
    with pytest.raises(GraphError, match="give resize_width"):
        run(folder, op)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"crop_pos_x": 0, "crop_pox_x": 0}, "not both"),
        ({"crop_area_factor": [0.9, 0.1]}, r"\[lower, upper\]"),
        ({"crop_area_factor": 1.5}, "crop_area_factor must be a number"),
        ({"num_attempts": 0}, "num_attempts"),
    ],
)
def test_wrong_arguments(folder, arguments, message):
    with pytest.raises(GraphError, match=message):
        run(folder, lambda x: fn.random_crop(x, **arguments))
