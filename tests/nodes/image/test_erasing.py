"""Random erasing."""

import numpy as np
import pytest
import torch
from support import assert_same, oracle, samples, save_images
from support.oracle import apply, pictures
from torchvision.transforms import v2

from rocal import fn
from rocal.errors import GraphError


def box_of(erased):
    """Top, left, height and width."""
    ys, xs = np.nonzero(erased)
    box = [ys.min(), xs.min(), np.ptp(ys) + 1, np.ptp(xs) + 1] if len(ys) else [0, 0, 0, 0]
    assert box[2] * box[3] == len(ys)
    return [int(number) for number in box]


def boxes(sizes, **arguments):
    blank = [np.ones((*size, 1), np.uint8) for size in sizes]
    return [
        box_of(each[..., 0] == 0)
        for each in apply(blank, lambda x: fn.random_erasing(x, **arguments))
    ]


@pytest.mark.parametrize(
    ("size", "arguments"),
    [((40, 60), {}), ((9, 70), {}), ((30, 30), {"scale": (0.5, 1), "ratio": (1, 4)})],
)
def test_boxes_are_distributed_as_torchvisions(size, arguments):
    torch.manual_seed(0)
    eraser = v2.RandomErasing(p=1, **arguments)
    theirs = np.array([box_of(eraser(torch.ones(1, *size))[0].numpy() == 0) for _ in range(400)])
    ours = np.array(boxes([size] * 2000, probability=1, **arguments))
    for column in range(4):
        oracle.assert_same_distribution(ours[:, column], theirs[:, column])


def test_probability():
    oracle.assert_frequencies(
        [box[2] > 0 for box in boxes([(20, 20)] * 1000, probability=0.2)], [4, 1]
    )


@pytest.mark.parametrize("dtype", oracle.DTYPES)
@pytest.mark.parametrize("channels", [1, 3])
def test_only_the_box_changes(dtype, channels):
    images, value = pictures(dtype, channels), [1, 0, 1][:channels]
    chances = [index % 4 > 0 for index in range(len(images))]
    actual = apply(images, lambda x, p: fn.random_erasing(x, probability=p, value=value), chances)
    for image, chance, (y, x, h, w) in zip(
        images, chances, boxes(oracle.SIZES, probability=1), strict=True
    ):
        image[y : y + h * chance, x : x + w] = np.array(value) - 128 * (dtype == "int8")
    assert_same(actual, images)


def noise(images):
    return fn.random_erasing(images, probability=1, value="random")


def test_noise_is_standard_normal_and_independent():
    first, second, *_ = results = apply([np.full((90, 90, 3), 99, "f")] * 8, noise)
    values = np.concatenate([image[image[..., 0] != 99] for image in results])
    oracle.assert_same_distribution(values.ravel(), np.random.default_rng(0).normal(size=50_000))
    neighbours = np.hstack([values[1:], values[:-1]])
    assert np.abs(np.corrcoef(neighbours.T) - np.eye(6)).max() < 4 / len(values) ** 0.5
    assert not ((first == second) & (first != 99)).any()


@pytest.mark.parametrize("op", [fn.random_erasing, noise])
def test_same_everywhere(op):
    oracle.assert_same_everywhere(op, pictures("float32"))


def test_gpu_gives_the_same_bits(gpu):
    def ops(x):
        return fn.random_erasing(noise(fn.crop_mirror_normalize(x, mean=99, std=50, mirror=None)))

    assert_same(apply(pictures(), ops, device=gpu), apply(pictures(), ops, optimize=False))


def test_frames_share_their_box(tmp_path):
    save_images(tmp_path / "clip", [np.ones((20, 30, 3), np.uint8)] * 12)
    actual = samples(oracle.clips(tmp_path, lambda x: fn.random_erasing(x, probability=1)))
    found = [[box_of(frame[..., 0] == 0) for frame in clip] for clip in actual]
    assert found == [[box] * 3 for box in boxes([(20, 30)] * 4, probability=1)]


def test_golden_draws():
    image = apply([np.full((60, 80, 3), 99, "f")], noise)[0]
    actual = [boxes([(60, 80)] * 4), image[image != 99][:3].astype(float).round(3).tolist()]
    assert actual == [
        [[33, 3, 9, 30], [26, 34, 16, 14], [14, 20, 46, 20], [0, 0, 0, 0]],
        [-1.691, -1.168, 1.489],
    ]


@pytest.mark.parametrize(
    "arguments", [{"scale": (0, 2)}, {"ratio": (3, 1)}, {"value": "noise"}, {"value": [1, 2]}]
)
def test_wrong_arguments(arguments):
    with pytest.raises(GraphError, match=f"{next(iter(arguments))} must"):
        apply(pictures(), lambda x: fn.random_erasing(x, **arguments))
