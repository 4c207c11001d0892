"""gaussian_noise, shot_noise and spatter, against the distributions that they state."""

import math

import numpy as np
import pytest
from support import assert_same, bands, oracle
from support.oracle import apply, pictures

from rocal import fn


def flat(level, channels=3, dtype="float32"):
    return np.full((100, 150, channels), level, dtype)


@pytest.mark.parametrize("channels", [3, 5])
def test_gaussian_noise(channels, backend):
    images = [flat(level, channels) for level in (0.36, 0.36, 0, 1)]
    first, second, black, white = bands.apply(
        images, lambda x, _: fn.gaussian_noise(x, mean=0.05, stddev=0.1), **backend
    )
    expected = 0.36 + 0.6 * np.random.default_rng(0).normal(0.05, 0.1, first.size)
    oracle.assert_same_distribution(first.ravel(), expected)
    others = [second[1:, 1:, 0], first[1:, 1:, -1], first[:-1, 1:, 0], first[1:, :-1, 0]]
    for other in others:
        assert abs(np.corrcoef(first[1:, 1:, 0].ravel(), other.ravel())[0, 1]) < 0.04
    assert (black.max(), white.max()) == (0, 1)


def test_shot_noise_counts_photons(backend):
    means, factor = [0.3, 3.9, 4.1, 9, 60], 2
    images = [flat(mean * factor / 255) for mean in means]
    results = apply(images, lambda x: fn.shot_noise(x, noise_factor=factor), **backend)
    for result, mean in zip(results, means, strict=True):
        counts = result.ravel() * (255 / factor)
        assert np.abs(counts - np.rint(counts)).max() < 1e-4
        chances = [math.exp(k * math.log(mean) - mean - math.lgamma(k + 1)) for k in range(129)]
        found = np.bincount(np.rint(counts).astype(int), minlength=129) / counts.size
        assert np.abs(found.cumsum() - np.cumsum(chances)).max() < 2.23 / counts.size**0.5


@pytest.mark.parametrize("dtype", oracle.DTYPES)
def test_no_noise_changes_nothing(dtype):
    images = pictures(dtype)
    assert_same(apply(images, lambda x: fn.gaussian_noise(x, stddev=0)), images)
    assert_same(apply(images, lambda x: fn.shot_noise(x, noise_factor=0)), images, 1e-6)


def test_spatter_blends_towards_its_colour(backend):
    images, colour = [flat(255, dtype="uint8")] * 12, np.array([5, 105, 205])
    results = np.array(
        apply(images, lambda x: fn.spatter(x, red=5, green=105, blue=205), **backend)
    )
    opacity = (255.0 - results[..., :1]) / 250
    assert_same(results, 255 + opacity * (colour - 255), 1)
    assert (opacity.min(), opacity.max()) == (0, 1)
    assert opacity.mean() == pytest.approx(1 / 7, abs=0.03)
    assert (results[0] != results[1]).any()


@pytest.mark.parametrize(
    "op", [fn.gaussian_noise, lambda x: fn.shot_noise(x, noise_factor=30), fn.spatter]
)
def test_same_everywhere(op):
    oracle.assert_same_everywhere(op, pictures(sizes=oracle.SIZES[4:]))
