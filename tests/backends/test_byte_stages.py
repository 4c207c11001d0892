"""The CPU's stages from bytes to bytes, which skip the floats, against NumPy and torch."""

import numpy as np
import pytest
import torch
from support import assert_same, oracle

from rocal import _native, fn

# An image's last pixel is read a byte at a time, and the others as words.
SIZES = [(1, 1), (1, 2), (2, 1), (1, 4), (1, 5), (3, 3), (5, 16), (7, 33)]
NEAREST = {"interpolation_type": "nearest"}
FILL = 77

# What may follow a gather in its stage. Only the last needs a table that is more than a mask.
AFTERWARDS = [
    (lambda x: x, lambda a: a),
    (lambda x: fn.flip(x, horizontal=1, vertical=1), lambda a: a[::-1, ::-1]),
    (lambda x: fn.crop(x, crop=(1, 2), crop_pos_x=1, crop_pos_y=1), lambda a: a[-1:, -2:]),
    (fn.invert, lambda a: 255 - a),
    (
        lambda x: fn.solarize(fn.flip(x, horizontal=1), threshold=100),
        lambda a: np.where(a >= 100, 255 - a, a)[:, ::-1],
    ),
]


@pytest.fixture(params=_native.simd_levels())
def level(request):
    with oracle.simd(request.param):
        yield


def noise(sizes, channels):
    rng = np.random.default_rng(0)
    return [rng.integers(0, 256, (*size, channels), np.uint8) for size in sizes]


def resized(image, size):
    planar = torch.from_numpy(image.copy()).permute(2, 0, 1)[None].double()
    result = torch.nn.functional.interpolate(planar, size, mode="nearest-exact")
    return result[0].permute(1, 2, 0).numpy()


def shifted(image):
    """A pixel up and to the left, which keeps the last pixel and brings in the fill."""
    return np.pad(image[1:, 1:], [(0, 1), (0, 1), (0, 0)], constant_values=FILL)


GATHERS = {
    "enlarge": (lambda x: fn.resize(x, size=(9, 37), **NEAREST), lambda a: resized(a, (9, 37))),
    "shrink": (lambda x: fn.resize(x, size=(1, 1), **NEAREST), lambda a: resized(a, (1, 1))),
    "half turn": (
        lambda x: fn.warp_affine(x, matrix=[-1, 0, 0, 0, -1, 0], fill_value=FILL, **NEAREST),
        # It turns about the pixel at (height // 2, width // 2).
        lambda a: np.pad(
            a[::-1, ::-1], [(1 - n % 2, 0) for n in a.shape[:2]] + [(0, 0)], constant_values=FILL
        )[: a.shape[0], : a.shape[1]],
    ),
    "shift": (
        lambda x: fn.warp_affine(x, matrix=[1, 0, 1, 0, 1, 1], fill_value=FILL, **NEAREST),
        shifted,
    ),
}


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("name", GATHERS)
def test_nearest_gathers(level, name, channels):
    images, (gather, by_hand) = noise(SIZES, channels), GATHERS[name]
    for op, then in AFTERWARDS:
        actual = oracle.apply(images, lambda x, op=op: op(gather(x)))
        assert_same(actual, [then(by_hand(image)) for image in images])
    corners = oracle.apply(
        images, lambda x: gather(fn.crop(x, crop=(3, 5), crop_pos_x=1, crop_pos_y=1))
    )
    assert_same(corners, [by_hand(image[-3:, -5:]) for image in images])


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
def test_cutmix_after_a_crop_and_a_flip(level, layout, channels):
    # The two lowest bits of a value tell which image of its batch it is from.
    images = [a // 4 * 4 + n % 4 for n, a in enumerate(noise([(12, 41)] * 32, channels))]

    def graph(x, y):
        x = fn.crop(x, crop=(9, 35), crop_pos_x=1, crop_pos_y=0, output_layout=layout)
        return fn.cutmix(fn.flip(x, horizontal=1, vertical=1), y, num_classes=4)

    moved = np.array(images)[:, 8::-1, :-36:-1].reshape(8, 4, 9, 35, channels)
    pipe = oracle.over(images, graph, [0, 1, 2, 3] * 8, batch_size=4)
    reached = np.zeros((9, 35), bool)
    for (mixed, labels), own in zip(pipe, moved, strict=True):
        mixed = mixed.numpy().transpose(0, 2, 3, 1) if layout == "NCHW" else mixed.numpy()
        for row, image in enumerate(mixed):
            pasted = image[..., :1] % 4 != row
            assert_same([image], [np.where(pasted, own[row - 1], own[row])])
            assert (pasted == pasted.any(axis=0) & pasted.any(axis=1, keepdims=True)).all()
            assert labels[row][row - 1] == pytest.approx(pasted.mean(), abs=1e-6)
            reached |= pasted[..., 0]
    assert all(side.any() for side in (reached[0], reached[-1], reached[:, 0], reached[:, -1]))


def in_floats(op):
    """Two more steps, which cancel, keep a stage from taking a shortcut."""
    return lambda *inputs: fn.invert(fn.invert(op(*inputs)))


# Around the 32 and 64 values that the loops take at a time, with odd and even centres.
LOOP_SIZES = [
    (1, 1),
    (2, 2),
    (3, 11),
    (4, 21),
    (5, 22),
    (6, 32),
    (3, 63),
    (4, 64),
    (7, 65),
    (2, 131),
]
ONE_LOOP_OPS = {
    "blend": lambda x: fn.blend(x, fn.invert(x)),
    "vignette": lambda x: fn.vignette(x, vignette=None),
    "blur": fn.blur,
    "wide blur": lambda x: fn.blur(x, window_size=26),
    "gaussian_blur": lambda x: fn.gaussian_blur(x, kernel_size=(5, 9), sigma=2.0),
}


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("name", ONE_LOOP_OPS)
def test_loops_on_bytes_give_the_bits_of_the_steps(level, name, channels):
    images, op = noise(LOOP_SIZES, channels), ONE_LOOP_OPS[name]
    for graph in (
        op,
        lambda x: op(fn.copy(x, output_layout="NCHW")),
        lambda x: op(fn.flip(x, horizontal=1, vertical=1)),
        lambda x: op(fn.resize(x, size=(5, 40), **NEAREST)),
        lambda x: fn.flip(op(x), horizontal=0, vertical=1),
        lambda x: fn.crop(op(fn.resize(x, size=(9, 50), **NEAREST)), crop=(5, 41)),
    ):
        assert_same(oracle.apply(images, graph), oracle.apply(images, in_floats(graph)))
        assert_same(oracle.apply(images, graph, optimize=False), oracle.apply(images, graph))


def test_the_default_blur_divides_every_sum_exactly(level):
    sums = np.arange(9 * 255 + 1)
    squares = ((sums[:, None] + np.arange(9)) // 9).astype(np.uint8).reshape(-1, 3, 1)
    (blurred,) = oracle.apply([squares], fn.blur)
    np.testing.assert_array_equal(blurred[1::3, 1, 0], sums // 9)


@pytest.mark.parametrize("channels", [1, 3])
def test_a_warp_that_is_remembered_picks_the_same_pixels(level, channels):
    """One thread meets each size several times in a row, and then one that differs a little."""
    sizes = [size for size in [(9, 12), (12, 9), (9, 13), (9, 12)] for _ in range(4)]
    images = noise(sizes, channels)
    # Floats are never picked as bytes, so nothing is remembered for them.
    expected = oracle.apply([image.astype("f") for image in images], fn.fish_eye)
    for op, then in AFTERWARDS:
        actual = oracle.apply(images, lambda x, op=op: op(fn.fish_eye(x)), num_threads=1)
        assert_same(actual, [then(image.astype("u1")) for image in expected])
