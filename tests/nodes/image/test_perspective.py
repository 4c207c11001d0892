"""Perspective warps."""

import numpy as np
import pytest
import torch
from support import assert_same, oracle
from support.oracle import ROUNDING, WARP_NOISE, apply, pictures, reference
from torchvision.transforms import v2

from rocal import fn


def corners(image, rng):
    """The corners, and each of them moved by up to a fifth of the image."""
    size = np.array(image.shape[1::-1])
    starts = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * size
    return starts, starts + rng.uniform(-0.2, 0.2, (4, 2)) * size


def both(images, linear=True, fill=0, **options):
    rng = np.random.default_rng(0)
    points = [corners(image, rng) for image in images]
    kind = "linear" if linear else "nearest"

    def op(x, *numbers):
        starts, ends = list(numbers[:8]), list(numbers[8:])
        return fn.perspective(
            x, start_points=starts, end_points=ends, interpolation_type=kind, fill_value=fill
        )

    mode = v2.InterpolationMode.BILINEAR if linear else v2.InterpolationMode.NEAREST
    theirs = fill if images[0].itemsize == 1 else fill / oracle.WHITE[images[0].dtype.name]
    expected = [
        reference(
            v2.functional.perspective, image, starts.tolist(), ends.tolist(), mode, theirs or None
        )
        for image, (starts, ends) in zip(images, points, strict=True)
    ]
    return apply(images, op, *np.reshape(points, (-1, 16)).T.tolist(), **options), expected


@pytest.mark.parametrize("dtype", oracle.DTYPES)
@pytest.mark.parametrize("channels", [1, 3])
def test_matches_torchvision(dtype, channels):
    oracle.assert_close(*both(pictures(dtype, channels)), ROUNDING, WARP_NOISE)


def test_on_the_gpu(gpu):
    oracle.assert_close(*both(pictures(), device=gpu), ROUNDING, WARP_NOISE)


def test_on_photos(data):
    oracle.assert_close(*both(oracle.photos(data)), ROUNDING, WARP_NOISE)


def test_nearest_with_a_fill():
    for actual, expected in zip(*both(pictures(), linear=False, fill=77), strict=True):
        assert np.mean(actual != expected) <= oracle.TIES


def test_same_everywhere():
    oracle.assert_same_everywhere(fn.random_perspective, pictures())


def test_random_warps_are_distributed_as_torchvisions():
    """Compares the area and the centre of what is left of a white image."""
    torch.manual_seed(0)
    warp = v2.RandomPerspective(0.7, p=1)
    theirs = np.array([warp(torch.ones(1, 15, 22))[0].numpy() for _ in range(600)])
    white = [np.ones((15, 22, 1), "f")] * 2000
    ours = np.squeeze(
        apply(white, lambda x: fn.random_perspective(x, distortion_scale=0.7, probability=1))
    )
    for weights in (1, *np.mgrid[-7:8, -10.5:11]):
        oracle.assert_same_distribution(
            *((each * weights).sum(axis=(1, 2)) for each in (ours, theirs))
        )


def test_probability():
    actual = apply(
        [np.ones((40, 40, 1), np.uint8)] * 1000, lambda x: fn.random_perspective(x, probability=0.2)
    )
    oracle.assert_frequencies([image.all() for image in actual], [1, 4])


def test_no_distortion_changes_nothing():
    actual = apply(
        pictures(), lambda x: fn.random_perspective(x, distortion_scale=0, probability=1)
    )
    assert_same(actual, pictures())


def test_golden_draws():
    actual = apply([np.ones((60, 80, 1), np.uint8)] * 5, fn.random_perspective)
    assert [int(image.sum()) for image in actual] == [1785, 2256, 4800, 2701, 4800]
