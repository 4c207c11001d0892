"""Letterboxing, random affine warps and HSV jitter, beside OpenCV and Ultralytics' rules."""

import colorsys

import cv2
import numpy as np
import pytest
from support import annotated, assert_same, outputs, picture, pipeline, run, save_images

from rocal import GraphError, fn

PICTURES = [picture(*size) for size in [(40, 64), (64, 33), (9, 13), (48, 48), (3, 70)]]


@pytest.fixture
def folder(tmp_path):
    return save_images(tmp_path, PICTURES)


def letterbox_rule(shape, size, stride=None, scale_up=True, center=True):
    """Ultralytics' rule: the picture's size, the margin before it, and the whole size.

    One ratio fits both sides in, and each is rounded half to even. A stride takes its multiples off
    the padding. If the padding is odd, the spare pixel goes after the picture.
    """
    ratio = min(size[0] / shape[0], size[1] / shape[1], float("inf") if scale_up else 1)
    inner = np.array([max(round(side * ratio), 1) for side in shape])
    padding = (size - inner) % stride if stride else size - inner
    return inner, padding // 2 if center else 0 * padding, inner + padding


def letterbox_layouts(shapes, **options):
    """The same three for each shape. No output has pixels, so none are made."""

    def graph():
        dots, sizes = fn.external_source(samples=[(picture(1, 1), shape) for shape in shapes])
        sizes = fn.slice(fn.pad(sizes, size=2), shape=[2], axes=[0])
        images = fn.letterbox(fn.resize(dots, size=sizes), **options)
        return fn.geometry(images), fn.shapes(images)

    matrices, wholes = map(np.array, outputs(pipeline(graph, 500)))
    return np.stack([matrices[:, [1, 0], [1, 0]], matrices[:, [1, 0], 2], wholes[:, :2]], axis=1)


@pytest.mark.parametrize(
    "options",
    [
        {"size": (640, 640)},
        {"size": (640, 640), "stride": 32},
        {"size": (384, 641), "stride": 32, "scale_up": False},
        {"size": (416, 320), "center": False},
    ],
)
def test_letterbox_has_ultralytics_sizes_and_offsets(options):
    shapes = np.random.default_rng(0).integers(1, 2000, (1000, 2))
    shapes[:4] = (1280, 5), (1280, 3), (1999, 1), (640, 640)  # Halves to round, and a bare line.
    expected = [letterbox_rule(shape.tolist(), **options) for shape in shapes]
    np.testing.assert_array_equal(letterbox_layouts(shapes, **options), expected)


@pytest.mark.parametrize("options", [{}, {"stride": 8, "scale_up": False}])
def test_letterbox_has_opencv_pixels(folder, backend, options):
    def expected(image):
        inner, (top, left), whole = letterbox_rule(image.shape[:2], (50, 44), **options)
        canvas = np.full((*whole, 3), 114)
        canvas[top:, left:][: inner[0], : inner[1]] = cv2.resize(image, inner[::-1].tolist())
        return canvas

    actual = run(folder, lambda x: fn.letterbox(x, size=(50, 44), **options), **backend)
    assert_same(actual, list(map(expected, PICTURES)), 1)  # OpenCV's weights have 11 bits.


@pytest.mark.parametrize(
    ("convert", "grey"),
    [
        (lambda x: fn.cast(x, "float32", rescale=True), 114 / 255),
        (lambda x: fn.cast(x, "float32"), 114),
        (lambda x: fn.cast(x, "int8", rescale=True), 114 - 128),
        (lambda x: fn.crop_mirror_normalize(x, mean=100, std=50), 14 / 50),
    ],
)
def test_the_default_fill_is_grey_in_any_units(folder, convert, grey):
    for op in (lambda x: fn.letterbox(x, size=70), lambda x: fn.random_affine(x, scale=0.5)):
        corner = run(folder, lambda x, op=op: op(convert(x)))[0][0, 0]
        np.testing.assert_allclose(corner, grey, rtol=1e-6)


def warped(folder, options, **settings):
    def graph():
        images = fn.random_affine(fn.decoders.image(fn.readers.file(folder)[0]), **options)
        return images, fn.geometry(images)

    return outputs(pipeline(graph, seed=1, **settings))


@pytest.mark.parametrize(
    "options", [{}, {"degrees": 40, "shear": 10, "size": (30, 52)}, {"perspective": 0.005}]
)
def test_random_affine_has_opencv_pixels(folder, backend, options):
    to_edges = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])
    for source, image, matrix in zip(PICTURES, *warped(folder, options, **backend), strict=True):
        assert image.shape[:2] == options.get("size", source.shape[:2])
        of_centres = np.linalg.inv(to_edges) @ matrix @ to_edges
        size, grey = image.shape[1::-1], (114,) * 3
        expected = cv2.warpPerspective(source, of_centres, size, borderValue=grey)
        # Before version 5, OpenCV rounds positions to 1/32 of a pixel. Along each axis, that is up
        # to 4 levels in noise.
        limit = 8 if cv2.getVersionMajor() < 5 else 6
        assert np.abs(image - expected.astype(int)).max() <= limit
        assert np.abs(image - expected.astype(int)).mean() < 0.5


def test_random_affine_draws_each_change_from_its_range():
    def drawn(**options):
        """Matrices from the middle of the input to the result."""

        def graph():
            images = fn.external_source(samples=[(np.zeros((2, 4, 3), np.uint8),)] * 400)[0]
            still = {"translate": 0, "scale": 1, "size": (100, 200)}
            return fn.geometry(fn.random_affine(images, **still | options))

        return outputs(pipeline(graph, 400, seed=1))[0] @ np.array(
            [[1, 0, 2], [0, 1, 1], [0, 0, 1]]
        )

    def assert_uniform(values, low, high):
        shares = (np.sort(values) - low) / (high - low)
        assert shares[0] > -1e-4
        assert shares[-1] < 1 + 1e-4
        assert np.abs(shares - np.linspace(0, 1, len(shares))).max() < 0.1

    moved = drawn(translate=0.2, scale=(0.5, 2), degrees=30)
    assert_uniform(moved[:, 0, 2], 60, 140)
    assert_uniform(moved[:, 1, 2], 30, 70)
    assert_uniform(np.hypot(moved[:, 0, 0], moved[:, 0, 1]), 0.5, 2)
    assert_uniform(np.degrees(np.arctan2(moved[:, 0, 1], moved[:, 0, 0])), -30, 30)
    sheared, tilted = drawn(shear=10), drawn(perspective=0.001)
    for axis in (0, 1):
        assert_uniform(np.degrees(np.arctan(sheared[:, axis, 1 - axis])), -10, 10)
        assert_uniform(tilted[:, 2, axis], -0.001, 0.001)
    assert abs(np.corrcoef(sheared[:, 0, 1], sheared[:, 1, 0])[0, 1]) < 0.2


def test_a_zoom_has_the_bits_of_any_other_warp(folder):
    """The CPU has a shortcut for RGB bytes, which planar images do not take."""

    def zoomed(images):
        soft = fn.random_affine(images, scale=(0.1, 4), translate=0.6, name="soft", fill_value=7.5)
        hard = fn.warp_affine(soft, matrix=[-1.3, 0, 2, 0, 0.6, 1], dest_width=75, fill_value=9)
        return fn.flip(hard, horizontal=fn.random.coin_flip(), vertical=1, output_layout="NHWC")

    for seed in range(8):
        planar = run(folder, zoomed, {"output_type": "RGB_PLANAR"}, seed=seed)
        assert_same(run(folder, zoomed, seed=seed), planar)


def test_follow_drops_the_boxes_that_ultralytics_drops():
    rng = np.random.default_rng(0)
    starts = rng.uniform(0, 600, (30, 200, 2))
    boxes = np.dstack([starts, np.minimum(starts + np.exp(rng.uniform(0, 6.5, starts.shape)), 600)])
    samples = [(picture(1, 1), each.astype(np.float32), np.arange(200)) for each in boxes]

    def graph():
        dots, corners, numbers = fn.external_source(samples=samples)
        whole = fn.resize(dots, size=(600, 600))
        images = fn.random_affine(whole, degrees=0.5, size=500)
        limits = {"min_size": 2, "min_warped_area": 0.1, "max_aspect_ratio": 100}
        return fn.geometry(images), *fn.follow(
            images, fn.as_boxes(whole, corners), numbers, **limits
        )

    alone = np.zeros(3, int)  # How many boxes each rule is the only one to drop.
    for own, matrix, moved, kept in zip(boxes, *outputs(pipeline(graph, seed=1)), strict=True):
        turn = matrix[:2, :2] / 600
        points = own[:, [[0, 1], [2, 1], [2, 3], [0, 3]]] @ turn.T + matrix[:2, 2]
        hulls = np.hstack([points.min(axis=1), points.max(axis=1)]).clip(0, 500)
        short, long = np.sort(hulls[:, 2:] - hulls[:, :2]).T
        zoomed = (own[:, 2:] - own[:, :2]).prod(axis=1) * (turn[0] ** 2).sum()
        rules = np.array([short > 2, short * long > 0.1 * zoomed, long < 100 * short])
        alone += (~rules & (rules.sum(axis=0) == 2)).sum(axis=1)
        assert kept.tolist() == np.flatnonzero(rules.all(axis=0)).tolist()
        np.testing.assert_allclose(moved, hulls[kept], atol=1e-3)
    assert alone.all()


def test_hsv_jitter_scales_s_and_v_and_turns_h(tmp_path, backend):
    image = picture(12, 21)
    image[0, :4] = (100, 75, 60), (0, 0, 0), (255, 255, 255), (90, 90, 90)
    hsv = np.array([colorsys.rgb_to_hsv(*pixel) for pixel in image.reshape(-1, 3) / 255])
    folder = save_images(tmp_path, [image] * 12)

    def jitter(images):
        return fn.hsv_jitter(images, hue=0.5, output_dtype="float32")

    draws = []
    for result in run(folder, jitter, seed=1, **backend):
        h, s, v = colorsys.rgb_to_hsv(*result[0, 0].astype(float) / 255)  # Nothing clamps this one.
        draws.append([(h - hsv[0, 0] + 0.5) % 1 - 0.5, s / hsv[0, 1] - 1, v / hsv[0, 2] - 1])
        turn, *gains = draws[-1]
        changed = np.column_stack([(hsv[:, 0] + turn) % 1, hsv[:, 1:] * np.add(gains, 1)]).clip(
            0, 1
        )
        expected = np.array([colorsys.hsv_to_rgb(*pixel) for pixel in changed]) * 255
        np.testing.assert_allclose(result.reshape(-1, 3), expected, atol=0.02)
    shares = np.array(draws) / [0.5, 0.7, 0.4]
    assert np.abs(shares).max() <= 1
    assert (shares.min(axis=0) < -0.4).all()
    assert (shares.max(axis=0) > 0.4).all()


def test_hsv_jitter_of_nothing_changes_nothing_and_grey_has_a_value(folder):
    assert_same(run(folder, lambda x: fn.hsv_jitter(x, hue=0, saturation=0, value=0)), PICTURES)
    grey = {"output_type": "GRAY"}
    as_rgb = run(
        folder, lambda x: fn.hsv_jitter(fn.grayscale(x, num_output_channels=3)), grey, seed=1
    )
    assert_same(run(folder, fn.hsv_jitter, grey, seed=1), [each[..., :1] for each in as_rgb])


def test_a_size_for_each_batch_gives_stacked_batches(tmp_path):
    root = annotated.save(tmp_path, annotated.scenes())

    def graph():
        images = fn.decoders.image(annotated.read(root)[0])
        size = fn.schedule({0: 16, 1: 24})
        return fn.letterbox(images, size=size), fn.random_affine(images, size=size)

    pipe = pipeline(graph, 8)
    for side in (16, 24):
        (batch,) = pipe
        assert [each.numpy().shape for each in batch] == [(8, side, side, 3)] * 2


@pytest.mark.parametrize(
    ("op", "options", "message"),
    [
        (fn.letterbox, {"size": 0}, "size must be a whole number"),
        (fn.letterbox, {"size": 64, "stride": 0}, "stride must be a whole number"),
        (fn.random_affine, {"scale": (0, 1)}, "scale must be a number from 0.001"),
        (fn.random_affine, {"shear": 45}, "shear must be a number from 0 to 44"),
        (fn.hsv_jitter, {"value": 2}, "value must be a number from 0 to 1"),
    ],
)
def test_wrong_arguments_are_refused(folder, op, options, message):
    with pytest.raises(GraphError, match=message):
        run(folder, lambda images: op(images, **options))
