"""The windows and matrices that spectral features are made with."""

from functools import lru_cache

import numpy as np

from rocal._dtypes import Array
from rocal.types import MelScale

# Slaney's scale is linear below 1,000 Hz, which is 15 mels, and has 27 more mels up to 6,400 Hz.
_LINEAR_HERTZ, _LINEAR_MELS, _MELS_PER_LOG = 1000, 15, 27 / np.log(6.4)

# As torch and librosa make them for a spectrogram: one period of a cosine, without its last point.
WINDOWS = {"hann": 0.5, "hamming": 0.54, "rectangular": 1.0}


def cosine_window(length: int, mean: float, offset: float = 0.0) -> Array:
    return mean - (1 - mean) * np.cos(2 * np.pi * (np.arange(length) + offset) / length)


def roots_of_unity(count: int) -> Array:
    return np.exp(-2j * np.pi * np.arange(count) / count).astype(np.complex64).view(np.float32)


def largest_prime_factor(number: int) -> int:
    factor = 2
    while factor * factor <= number:
        if number % factor:
            factor += 1
        else:
            number //= factor
    return number


@lru_cache(maxsize=64)
def mel_bank(
    rate: float, nfft: int, count: int, band: tuple[float, float], scale: MelScale, normalize: bool
) -> Array:
    """[count, bins]: triangles whose corners are evenly spaced in mels."""
    bottom, top = _mels(np.array(band), scale)
    corners = _hertz(np.linspace(bottom, top, count + 2), scale)[:, None]
    low, middle, high = corners[:-2], corners[1:-1], corners[2:]
    bins = np.arange(nfft // 2 + 1) * rate / nfft
    weights = np.minimum((bins - low) / (middle - low), (high - bins) / (high - middle)).clip(0)
    return (weights * 2 / (high - low) if normalize else weights).astype(np.float32)


@lru_cache(maxsize=64)
def cosine_transform(inputs: int, outputs: int, normalize: bool, lifter: float) -> Array:
    """[outputs, inputs]: the first rows of the DCT-II."""
    orders = np.arange(outputs)[:, None]
    weights = np.cos(np.pi * orders * (np.arange(inputs) + 0.5) / inputs)
    if normalize:
        weights *= np.sqrt(np.where(orders, 2, 1) / inputs)
    if lifter:
        weights *= 1 + lifter / 2 * np.sin(np.pi * (orders + 1) / lifter)
    return weights.astype(np.float32)


def _mels(hertz: Array, scale: MelScale) -> Array:
    if scale == MelScale.HTK:
        return 1127 * np.log1p(hertz / 700)
    above = np.log(np.maximum(hertz / _LINEAR_HERTZ, 1)) * _MELS_PER_LOG
    return np.minimum(hertz / _LINEAR_HERTZ, 1) * _LINEAR_MELS + above


def _hertz(mels: Array, scale: MelScale) -> Array:
    if scale == MelScale.HTK:
        return 700 * np.expm1(mels / 1127)
    above = np.exp(np.maximum(mels - _LINEAR_MELS, 0) / _MELS_PER_LOG)
    return np.minimum(mels / _LINEAR_MELS, 1) * _LINEAR_HERTZ * above
