"""Cubic warps, beside Pillow's bicubic transform, which rounds down where rocal rounds."""

import numpy as np
import pytest
from PIL import Image
from support import assert_same, oracle, picture, run
from support.image_files import save_tiffs
from support.oracle import ROUNDING, WARP_NOISE, apply, pictures

from rocal import GraphError, fn

SIZES = [(1, 1), (1, 9), (9, 1), (3, 4), (4, 4), (5, 33), (40, 50), (21, 65)]


def by_pillow(image, method, coefficients, fill=0, size=None):
    """One channel at a time, as that is how Pillow takes floats."""
    size, fills = size or image.shape[1::-1], np.broadcast_to(fill, image.shape[2]).tolist()
    channels = (Image.fromarray(image[..., c]) for c in range(image.shape[2]))
    return np.dstack(
        [
            each.transform(size, method, tuple(coefficients), Image.BICUBIC, fillcolor=own)
            for each, own in zip(channels, fills, strict=True)
        ]
    )


def affine_by_pillow(image, matrix, **options):
    """rocal counts from the centre of the middle pixel, and Pillow from the top left corner."""
    matrix, origin = np.reshape(matrix, (2, 3)).copy(), np.array(image.shape[1::-1]) // 2 + 0.5
    matrix[:, 2] += origin - matrix[:, :2] @ origin
    return by_pillow(image, Image.AFFINE, matrix.ravel(), **options)


@pytest.mark.parametrize("channels", [1, 3])
def test_random_matrices(backend, channels):
    images, fill = pictures("uint8", channels, SIZES * 3), [200, 30, 99][:channels]
    noise = np.random.default_rng(1).normal(0, [0.4, 0.4, 2] * 2, (len(images), 6))
    matrices = (noise + np.eye(2, 3).ravel()).astype(np.float32)

    def op(x, *matrix):
        return fn.warp_affine(x, matrix=matrix, interpolation_type="cubic", fill_value=fill)

    actual = apply(images, op, *matrices.T, **backend)
    pairs = zip(images, matrices.astype(float), strict=True)
    assert_same(actual, [affine_by_pillow(*pair, fill=fill) for pair in pairs], ROUNDING)
    assert_same(actual, apply(images, op, *matrices.T))


@pytest.mark.parametrize("channels", [3, 5])
def test_floats_with_any_channels_and_a_new_size(tmp_path, device, channels):
    images = [np.dstack([picture(*size)] * 2)[..., :channels].astype("f") for size in SIZES]
    matrix = [0.83, 0.31, -1.27, -0.23, 1.11, 0.63]
    options = {"dest_width": 30, "dest_height": 11, "fill_value": 7, "matrix": matrix}

    def op(x):
        return fn.warp_affine(x, interpolation_type="bicubic", **options)

    folder, decode = save_tiffs(tmp_path, images), {"output_type": "UNCHANGED"}
    actual = run(folder, op, decode, device=device)
    expected = [affine_by_pillow(image, matrix, fill=7, size=(30, 11)) for image in images]
    assert_same(actual, expected, WARP_NOISE)
    assert_same(actual, run(folder, op, decode))


def test_rotate():
    images = [picture(31, 45), picture(9, 9)]  # With odd sides, both turn about the same point.
    actual = apply(images, lambda x: fn.rotate(x, angle=23, interpolation_type=Image.Resampling(3)))
    expected = [np.array(Image.fromarray(image).rotate(23, Image.BICUBIC)) for image in images]
    assert_same(actual, expected, ROUNDING)


def test_perspective():
    from torchvision.transforms import v2

    image, starts = picture(40, 50), [[0, 0], [49, 0], [49, 39], [0, 39]]
    ends = [[3.3, 5.1], [44.2, 1.7], [47.9, 36.4], [6.1, 31.3]]
    points = {"start_points": starts, "end_points": ends}
    actual = apply([image], lambda x: fn.perspective(x, interpolation_type="cubic", **points))
    expected = v2.functional.perspective(Image.fromarray(image), starts, ends, Image.BICUBIC)
    assert_same(actual, [np.array(expected)], ROUNDING)


@pytest.mark.parametrize("dtype", ["uint8", "int8", "uint16", "float16"])
def test_a_warp_that_moves_nothing_changes_nothing(dtype):
    images = pictures(dtype, sizes=SIZES)
    assert_same(apply(images, lambda x: fn.rotate(x, angle=0, interpolation_type="cubic")), images)


def test_the_same_bits_everywhere():
    def op(x):
        return fn.rotate(x, angle=-37, interpolation_type="cubic", fill_value=[1.5, 2, 300])

    oracle.assert_same_everywhere(op, pictures(sizes=SIZES))


def test_class_ids_are_not_blended():
    def op(x):
        return fn.rotate(fn.cast(x, "int64"), angle=5, interpolation_type="cubic")

    with pytest.raises(GraphError, match="which interpolation would mix"):
        apply([picture(4, 4)], op)
