"""TrivialAugment and RandAugment. A result's op is found by comparing it with all that could be."""

import numpy as np
import pytest
from support import assert_same, oracle, picture, samples, save_images
from support.oracle import GREY_ROUNDING, GREY_WEIGHT, apply, pictures, reference
from torchvision.transforms import v2

from rocal import fn
from rocal.errors import GraphError

WARPS = ("ShearX", "ShearY", "TranslateX", "TranslateY", "Rotate")
IMAGE = picture(37, 45) // 4 * 3 + picture(37, 45, seed=1) // 8 + 9


def outcomes(policy, image, magnitudes):
    """All that torchvision's policy can make of an image in one turn: ops, results and chances."""
    found = []
    for name, (strengths, signed) in policy._AUGMENTATION_SPACE.items():
        strengths = strengths(policy.num_magnitude_bins, *image.shape[:2])
        # Its float32 steps give 15.999999 for a translation by 16, which it then truncates.
        values = [0.0] if strengths is None else [round(float(strengths[m]), 5) for m in magnitudes]
        given = np.rint(image * 255) / 255 if name == "Equalize" and image.itemsize > 1 else image
        values += [-value for value in values] * signed
        for value in values:
            arguments = name, value, policy.interpolation, policy._fill
            result = reference(policy._apply_image_or_video_transform, given, *arguments)
            found.append((name, result, 1 / len(values)))
    return zip(*found, strict=True)


def check(policy, image, magnitudes, op, count, **options):
    names, candidates, chances = outcomes(policy, image, magnitudes)
    actual = oracle.levels(np.array(apply([image] * count, op, **options)))
    found = oracle.nearest(actual, candidates)
    tolerance = GREY_ROUNDING if image.itemsize == 1 else GREY_WEIGHT
    ties = policy.interpolation == v2.InterpolationMode.NEAREST
    for result, index in zip(actual, found, strict=True):
        wrong = np.mean(np.abs(result - candidates[index]) > tolerance)
        assert wrong <= oracle.TIES * (ties and names[index] in WARPS), names[index]
    # Outcomes that look the same count as one.
    alike = oracle.first_alike(candidates)
    return alike[found], np.bincount(alike, chances)


def torchvision_options(linear):
    return {
        "interpolation": v2.InterpolationMode.BILINEAR if linear else v2.InterpolationMode.NEAREST
    }


@pytest.mark.parametrize(("linear", "dtype"), [(False, "uint8"), (True, "float32")])
def test_trivial_augment(linear, dtype):
    image = IMAGE if dtype == "uint8" else (IMAGE / 255).astype(dtype)
    policy = v2.TrivialAugmentWide(5, **torchvision_options(linear))
    options = {"interpolation_type": "linear"} if linear else {}

    def op(x):
        return fn.trivial_augment(x, num_magnitude_bins=5, **options)

    oracle.assert_frequencies(*check(policy, image, range(5), op, 1500))


def test_trivial_augment_has_31_magnitudes():
    policy = v2.TrivialAugmentWide(**torchvision_options(True))
    image = ((IMAGE[:11, :35] + 0.25) / 255).astype("f")  # No value is on a threshold.
    found, _ = check(
        policy, image, range(31), lambda x: fn.trivial_augment(x, interpolation_type="linear"), 1500
    )
    assert len(set(found)) > 400


@pytest.mark.parametrize(("magnitude", "channels"), [(9, 3), (17, 1), (30, 3)])
@pytest.mark.parametrize("linear", [False, True])
def test_rand_augment(magnitude, channels, linear):
    # Given a fill, torchvision darkens the pixels that a linear warp blends with it.
    fill = 0 if linear else [200, 30, 99][:channels]
    policy = v2.RandAugment(fill=fill or None, **torchvision_options(linear))
    options = {"fill_value": fill, "interpolation_type": "linear" if linear else "nearest"}

    def op(x):
        return fn.rand_augment(x, num_ops=1, magnitude=magnitude, **options)

    oracle.assert_frequencies(*check(policy, IMAGE[..., :channels], [magnitude], op, 400))


@pytest.mark.parametrize("size", [(1, 1), (2, 9), (5, 1)])
def test_tiny_images(size):
    policy = v2.RandAugment(**torchvision_options(True))
    image = ((picture(*size) // 2 + 50.25) / 255).astype("f")
    check(
        policy,
        image,
        [9],
        lambda x: fn.rand_augment(x, num_ops=1, interpolation_type="linear"),
        100,
    )


def test_rand_augment_takes_independent_ops_in_turn():
    image = ((IMAGE[:13, :15] + 0.23) / 255).astype("f")
    policy = v2.RandAugment(**torchvision_options(True))
    _, firsts, chances = outcomes(policy, image, [9])
    seconds = [list(outcomes(policy, (first / 255).astype("f"), [9]))[1] for first in firsts]
    candidates = np.concatenate(seconds)
    actual = (
        np.array(apply([image] * 2000, lambda x: fn.rand_augment(x, interpolation_type="linear")))
        * 255
    )
    found = oracle.nearest(actual, candidates)
    # Posterize, solarize and equalize have jumps, which make much of the first op's noise.
    assert np.mean(np.abs(actual - candidates[found]).max(axis=(1, 2, 3)) < 3 * GREY_WEIGHT) > 0.9
    expected = np.random.default_rng(0).choice(
        len(candidates), 20_000, p=np.outer(chances, chances).ravel() / 14**2
    )
    alike = oracle.first_alike(candidates)
    oracle.assert_same_distribution(alike[found], alike[expected])


def test_magnitudes_for_each_sample():
    magnitudes = [3, 25] * 20
    actual = apply([IMAGE] * 40, lambda x, m: fn.rand_augment(x, magnitude=m), magnitudes)
    for first in (0, 1):
        expected = apply(
            [IMAGE] * 40, lambda x, m=magnitudes[first]: fn.rand_augment(x, magnitude=m)
        )
        assert_same(actual[first::2], expected[first::2])


def test_no_ops_change_nothing():
    assert_same(apply(pictures(), lambda x: fn.rand_augment(x, num_ops=0)), pictures())


@pytest.mark.parametrize("op", [fn.trivial_augment, fn.rand_augment])
def test_same_everywhere(op):
    oracle.assert_same_everywhere(op, pictures() * 3)


@pytest.mark.parametrize("dtype", ["int8", "uint16", "float16"])
def test_other_dtypes(dtype):
    actual = apply(pictures(dtype) * 5, fn.trivial_augment)
    expected = apply(pictures("uint8" if dtype == "int8" else "float32") * 5, fn.trivial_augment)
    errors = [
        np.abs(oracle.levels(a) - oracle.levels(e)).ravel()
        for a, e in zip(actual, expected, strict=True)
    ]
    # Floats that differ in their last bits may fall on either side of a jump.
    assert np.quantile(np.concatenate(errors), 1 if dtype == "int8" else 0.995) <= (dtype != "int8")


def test_gpu_gives_the_same_bits(gpu):
    images = pictures() * 5
    assert_same(apply(images, fn.trivial_augment, device=gpu), apply(images, fn.trivial_augment))


def test_frames_share_their_op(tmp_path):
    frames = [picture(12, 16, seed) for seed in range(60)]
    save_images(tmp_path / "clip", frames)
    actual = samples(oracle.clips(tmp_path, fn.rand_augment))
    for frame in range(3):
        assert_same([clip[frame] for clip in actual], apply(frames[frame::3], fn.rand_augment))


def test_golden_draws():
    ramp = (np.arange(40 * 40 * 3).reshape(40, 40, 3) % 199).astype(np.uint8)
    sums = [
        [int(image.sum()) for image in apply([ramp] * 6, op)]
        for op in (fn.trivial_augment, fn.rand_augment)
    ]
    assert sums == [
        [421313, 715367, 457422, 359052, 473100, 396492],
        [451797, 600831, 393820, 635744, 413931, 563497],
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"magnitude": 31}, "magnitude must be a number from 0 to 30"),
        ({"num_magnitude_bins": 1}, "num_magnitude_bins must be"),
        ({"num_ops": -1}, "num_ops must be"),
        ({"interpolation_type": "lanczos"}, "interpolation_type"),
    ],
)
def test_wrong_arguments(arguments, message):
    with pytest.raises(GraphError, match=message):
        apply([IMAGE], lambda x: fn.rand_augment(x, **arguments))
