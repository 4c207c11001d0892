"""Ops that add noise. Each op's `seed` picks other noise from the same distribution."""

import numpy as np

from rocal.graph.arguments import PerSample, per_sample
from rocal.graph.moves import Move
from rocal.graph.node import Edge
from rocal.nodes.support.image_op import image_op, noise_draws, placed_step
from rocal.nodes.support.levels import white_of

__all__ = ["gaussian_noise", "shot_noise", "snp_noise"]

_FAINTEST = 1e-12  # A factor that keeps the photons' count finite, and changes no float32.


@image_op()
def snp_noise(
    images: Edge,
    *,
    p_noise: PerSample | None = 0.0,
    p_salt: PerSample | None = 0.0,
    noise_val: PerSample | None = 0.0,
    salt_val: PerSample | None = 0.0,
    seed: int = 0,
) -> list[Move]:
    """Adds salt and pepper noise, which sets random pixels to one of two values.

    Each pixel is hit, in all its channels, with probability `p_noise`. As in rocAL, it then becomes
    `noise_val` with probability `p_salt`, and else `salt_val`. Both run from 0 for black to 1 for
    white, whatever the dtype. The defaults change nothing.

    None draws `salt_val` from 0 to 0.5, and the others from 0.1 to 1. Another `seed` hits other
    pixels.
    """
    hit = per_sample("p_noise", p_noise, 0, 1, drawn=(0.1, 1))
    first = per_sample("p_salt", p_salt, 0, 1, drawn=(0.1, 1))
    values = (
        per_sample("noise_val", noise_val, 0, 1, drawn=(0.1, 1)),
        per_sample("salt_val", salt_val, 0, 1, drawn=(0, 0.5)),
    )
    levels = (value.then(lambda share: share * white_of(images)) for value in values)
    return [placed_step("salt_and_pepper", noise_draws(seed), hit, first, *levels)]


@image_op()
def gaussian_noise(
    images: Edge, *, mean: PerSample = 0.0, stddev: PerSample = 0.1, seed: int = 0
) -> list[Move]:
    """Adds Gaussian noise, which is stronger where the image is brighter.

    With x running from 0 for black to 1 for white, a value becomes x + sqrt(x) * n, clamped. Each
    value has its own n, from a normal distribution with that `mean` and `stddev`. As in rocAL, the
    square root keeps black pixels black. Another `seed` gives other noise.
    """
    normal = per_sample("mean", mean), per_sample("stddev", stddev, 0)
    return [placed_step("gaussian_noise", noise_draws(seed), *normal, white_of(images))]


@image_op()
def shot_noise(images: Edge, *, noise_factor: PerSample = 0.1, seed: int = 0) -> list[Move]:
    """Adds the Poisson noise of a camera's sensor. A larger `noise_factor` gives more.

    With x on the scale of 0 to 255, a value becomes noise_factor * Poisson(x / noise_factor),
    clamped. So the variance is noise_factor * x, and the default is faint. Another `seed` gives
    other noise.
    """
    white, factor = white_of(images), per_sample("noise_factor", noise_factor, 0, 1e6)
    photon = factor.then(lambda levels: np.maximum(levels, _FAINTEST) * (white / 255))
    return [placed_step("shot_noise", noise_draws(seed), photon, white)]
