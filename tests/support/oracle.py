"""torchvision as the oracle of the ops that have its meaning, and how far they may be from it."""

import contextlib

import numpy as np
import torch
from PIL import Image

from rocal import _native, fn
from support import assert_same, picture, pipeline, samples

# Tolerances, in levels of 255. docs/migrating-torchvision.md has the measured differences.
EXACT = 0
# Both sides work in float32, in another order.
FLOAT_NOISE = 0.002
# The same noise in a coordinate of up to 1,000 pixels, times the steepest edge.
WARP_NOISE = 0.06
# torchvision's weight for red is 0.2989, and rocal's is BT.601's 0.299. That is 0.0255 levels of
# grey, which a factor of up to 3 doubles.
GREY_WEIGHT = 0.06
# On uint8, rocal rounds to the nearest level. torchvision truncates, or rounds a near tie the other
# way.
ROUNDING = 1
# For saturation and contrast it also truncates the grey, and that error is scaled by 1 - factor.
GREY_ROUNDING = 2
# What storing a result adds to the tolerance for floats: half a step of the dtype.
STORING = {"float32": 0, "float16": 255 / 2**12, "uint16": 255 / 65535 / 2}
# The share of an image's pixels for which a nearest warp may take the neighbour of torchvision's
# pixel, as their sources lie halfway between two.
TIES = 0.05

WHITE = {"uint8": 255, "int8": 255, "uint16": 65535, "float16": 1, "float32": 1}
DTYPES = list(WHITE)
# Around the widths of vectors, of a GPU's groups and of a CPU's runs of pixels.
WIDTHS = [3, 4, 5, 7, 8, 9, 31, 32, 33, 63, 64, 65, 255, 256, 257]
SIZES = [(1, 1), (1, 9), (9, 1), (2, 2), (40, 50), *((3 + w % 4, w) for w in WIDTHS)]

torch.set_num_threads(1)


def pictures(dtype="uint8", channels=3, sizes=SIZES):
    """A ragged batch. Every other image has little contrast."""
    images = [picture(*size)[..., :channels] for size in sizes]
    images[::2] = [image // 2 + 40 for image in images[::2]]
    if dtype == "int8":
        return [(image ^ 0x80).view(np.int8) for image in images]
    return [(image * (WHITE[dtype] / 255)).astype(dtype) for image in images]


def levels(image):
    return (image.astype(float) + 128 * (image.dtype == np.int8)) * (255 / WHITE[image.dtype.name])


def reference(function, image, *arguments, **options):
    """A torchvision function's result in levels. It sees bytes as uint8, and the rest as floats."""
    given = levels(image).astype("u1") if image.itemsize == 1 else (levels(image) / 255).astype("f")
    result = function(torch.from_numpy(given).permute(2, 0, 1), *arguments, **options)
    return levels(result.permute(1, 2, 0).numpy())


def assert_close(actual, expected, for_bytes, for_floats):
    dtype = actual[0].dtype
    tolerance = for_bytes if dtype.itemsize == 1 else for_floats + STORING[dtype.name]
    assert_same([levels(image) for image in actual], expected, tolerance)


def over(images, op, *columns, **options):
    """A pipeline of `op(images, *columns)`, where each column has a value for each image."""

    def graph():
        rows = list(zip(images, *columns, strict=True))
        return op(*fn.external_source(samples=rows, kinds={0: "image"}))

    return pipeline(graph, **{"batch_size": min(len(images), 256), "seed": 5, **options})


def apply(images, op, *columns, **options):
    return samples(over(images, op, *columns, **options))


def clips(folder, op, length=3, **options):
    """A pipeline of `op(sequences)` over a folder of frames."""

    def graph():
        return op(fn.readers.sequence_reader(folder, sequence_length=length, step=length))

    return pipeline(graph, **{"seed": 5, **options})


@contextlib.contextmanager
def simd(level):
    _native.set_simd_level(level)
    try:
        yield
    finally:
        _native.set_simd_level(_native.simd_levels()[0])


def assert_same_everywhere(op, images):
    """Neither the SIMD level, the layout nor fusion with its neighbours changes a bit of `op`."""

    def planar(x):
        return fn.copy(op(fn.copy(x, output_layout="NCHW")), output_layout="NHWC")

    expected = apply(images, op)
    for level in _native.simd_levels():
        with simd(level):
            assert_same(apply(images, op), expected)
            assert_same(apply(images, planar, optimize=False), expected)

    large = [image for image in images if min(image.shape[:2]) >= 3]
    neighbours = [
        (lambda x: fn.crop(x, crop=(2, 3), crop_pos_x=1, crop_pos_y=0), lambda a: a[:2, -3:]),
        (lambda x: fn.flip(x, horizontal=1, vertical=1), lambda a: a[::-1, ::-1]),
        (lambda x: fn.pad(x, size=0, border=2), lambda a: np.pad(a, [(2, 2), (2, 2), (0, 0)])),
    ]
    alone = apply(large, op)
    for move, by_hand in neighbours:
        before = apply(large, lambda x, move=move: op(move(x)))
        assert_same(before, apply([by_hand(image) for image in large], op))
        assert_same(apply(large, lambda x, move=move: move(op(x))), [by_hand(a) for a in alone])


def nearest(results, candidates):
    """For each result, the index of the first candidate that is closest to it."""
    a, b = (np.reshape(each, (len(each), -1)).astype(float) for each in (results, candidates))
    return np.round((b * b).sum(axis=1) - 2 * a @ b.T, 3).argmin(axis=1)


def first_alike(candidates):
    """For each candidate, the index of the first that differs from it by no more than noise."""
    flat = np.reshape(candidates, (len(candidates), -1))
    squares = (flat * flat).sum(axis=1)
    distances = squares + squares[:, None] - 2 * flat @ flat.T
    return (distances < flat.shape[1] * GREY_WEIGHT**2).argmax(axis=1)


def assert_frequencies(drawn, chances):
    """Pearson's test, four standard deviations out in Wilson and Hilferty's approximation."""
    counts = np.bincount(np.asarray(drawn, int), minlength=len(chances))
    expected = len(drawn) * np.asarray(chances) / np.sum(chances)
    assert (counts > 0).tolist() == (expected > 0).tolist()
    counts, expected = counts[expected > 0], expected[expected > 0]
    free = len(counts) - 1
    limit = free * (1 - 2 / (9 * free) + 4 * (2 / (9 * free)) ** 0.5) ** 3
    assert ((counts - expected) ** 2 / expected).sum() < limit, counts


def assert_same_distribution(ours, theirs):
    """Kolmogorov and Smirnov's test, which two true samples fail once in 10,000 times."""
    points = np.concatenate([ours, theirs])
    a, b = (np.searchsorted(np.sort(each), points, "right") / len(each) for each in (ours, theirs))
    assert np.abs(a - b).max() < 2.23 * (1 / len(ours) + 1 / len(theirs)) ** 0.5


def photos(data):
    paths = sorted(data("imagenet-250").glob("*/*"))[::100]
    return [np.array(Image.open(path).convert("RGB")) for path in paths]
