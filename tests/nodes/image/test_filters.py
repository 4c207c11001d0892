"""Gaussian blur and sharpness."""

import numpy as np
import pytest
from support import oracle
from support.oracle import FLOAT_NOISE, ROUNDING, apply, pictures, reference
from torchvision.transforms.v2 import functional as tv

from rocal import fn
from rocal.errors import GraphError


def blurred(image, height, width, sigma):
    """torchvision cannot reflect an image that is smaller than the kernel, so NumPy does that."""
    down, across = height // 2, width // 2
    if down < image.shape[0] and across < image.shape[1]:
        return reference(tv.gaussian_blur, image, [width, height], sigma)
    padded = np.pad(image, [(down, down), (across, across), (0, 0)], "reflect")
    return blurred(padded, height, width, sigma)[down:, across:][: image.shape[0], : image.shape[1]]


def check_blur(images, size, **options):
    sigmas = np.resize([0.1, 0.7, 2.0, 9.0, 1.3], len(images)).tolist()
    actual = apply(
        images, lambda x, s: fn.gaussian_blur(x, kernel_size=size, sigma=s), sigmas, **options
    )
    expected = [blurred(image, *size, sigma) for image, sigma in zip(images, sigmas, strict=True)]
    oracle.assert_close(actual, expected, ROUNDING, FLOAT_NOISE)


def check_sharpness(images, **options):
    factors = np.resize([0.0, 0.4, 1.0, 1.99, 3.0], len(images)).tolist()
    actual = apply(images, lambda x, f: fn.sharpness(x, sharpness_factor=f), factors, **options)
    expected = [reference(tv.adjust_sharpness, *each) for each in zip(images, factors, strict=True)]
    oracle.assert_close(actual, expected, ROUNDING, FLOAT_NOISE)


@pytest.mark.parametrize("dtype", oracle.DTYPES)
@pytest.mark.parametrize("channels", [1, 3])
def test_match_torchvision(dtype, channels):
    check_blur(pictures(dtype, channels), (5, 9))
    check_sharpness(pictures(dtype, channels))


@pytest.mark.parametrize("size", [(1, 1), (3, 3), (1, 7), (23, 23), (127, 3), (1, 127)])
def test_kernel_sizes(size):
    check_blur(pictures("float32"), size)


def test_on_the_gpu(gpu):
    check_blur(pictures(), (5, 9), device=gpu)
    check_sharpness(pictures(), device=gpu)


def test_on_photos(data):
    check_blur(oracle.photos(data), (5, 9))
    check_sharpness(oracle.photos(data))


@pytest.mark.parametrize("op", [lambda x: fn.gaussian_blur(x, kernel_size=7), fn.sharpness])
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_same_everywhere(op, dtype):
    oracle.assert_same_everywhere(op, pictures(dtype))


def drawn_sigmas(count, **arguments):
    dot = np.array([0, 0, 1, 0, 0], "f").reshape(1, 5, 1)
    rows = np.squeeze(
        apply([dot] * count, lambda x: fn.gaussian_blur(x, kernel_size=3, **arguments))
    )
    return (2 * np.log(rows[:, 2] / rows[:, 1])) ** -0.5


def test_sigma_is_uniform():
    oracle.assert_same_distribution(drawn_sigmas(1000, sigma=(0.5, 3)), np.linspace(0.5, 3, 10_000))


def test_golden_draws():
    dot = np.pad([[[100]]], [(1, 1), (1, 1), (0, 0)]).astype(np.uint8)
    sharpened = apply([dot] * 3, lambda x: fn.sharpness(x, sharpness_factor=(0, 2)))
    actual = [
        # A sigma below 0.2 leaves no trace to measure, so these are drawn 1 higher.
        drawn_sigmas(3, sigma=(1.1, 3)).astype(float).round(3).tolist(),
        [int(each[1, 1, 0]) for each in sharpened],
    ]
    assert actual == [pytest.approx([2.574, 1.151, 2.205], abs=0.0015), [115, 92, 74]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"kernel_size": (3, 4)}, "kernel_size must be odd"),
        ({"kernel_size": 129}, "from 1 to 127"),
        ({"kernel_size": 3, "sigma": 0}, "sigma must be a number of at least"),
    ],
)
def test_wrong_arguments(arguments, message):
    with pytest.raises(GraphError, match=message):
        apply(pictures(), lambda x: fn.gaussian_blur(x, **arguments))
