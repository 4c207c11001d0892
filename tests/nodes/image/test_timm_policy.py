"""timm's RandAugment strings. A result's op is found by comparing it with all that could be."""

import random
from unittest import mock

import numpy as np
import pytest
from PIL import Image
from support import assert_same, oracle, outputs, picture, pipeline
from support.oracle import apply

from rocal import GraphError, fn

timm = pytest.importorskip("timm.data.auto_augment")

IMAGE = picture(23, 31) // 4 * 3 + picture(23, 31, seed=1) // 8 + 9
FILTERS = {"nearest": Image.NEAREST, "bilinear": Image.BILINEAR, "bicubic": Image.BICUBIC}
# Pillow rounds down. For these it first rounds the grey or the smoothed image too.
TOLERANCES = {"Color": 2, "Contrast": 2, "Sharpness": 2}
TOLERANCES |= dict.fromkeys(["Equalize", "Invert", "Posterize", "Solarize", "SolarizeAdd"], 0)


def outcomes(config, image, filters, fill):
    """Names, results and chances, for one layer with a fixed magnitude."""
    source = Image.fromarray(image.squeeze())
    found = []
    for filter in filters:
        hparams = {"interpolation": FILTERS[filter], "img_mean": fill}
        policy = timm.rand_augment_transform(config, hparams)
        weights = np.ones(15) / 15 if policy.choice_weights is None else policy.choice_weights
        for op, weight in zip(policy.ops, weights, strict=True):
            chance, op.prob = op.prob, 1
            found.append(("Skipped", image, weight * (1 - chance)))
            for draw in (0, 1):  # The sign.
                with mock.patch("random.random", return_value=draw):
                    result = np.atleast_3d(op(source))
                found.append((op.name.removesuffix("Increasing"), result, weight * chance / 2))
    return zip(*found, strict=True)


def check(config, image=IMAGE, filter=None, fill=None, count=1500, **backend):
    filters = [filter] if filter else ["bilinear", "bicubic"]
    names, candidates, chances = outcomes(config, image, filters, fill or (128,) * image.shape[2])
    options = {"config": config, "interpolation_type": filter, "fill_value": fill}
    actual = apply([image] * count, lambda x: fn.rand_augment(x, **options), **backend)
    found = oracle.nearest(actual, candidates)
    for result, index in zip(actual, found, strict=True):
        wrong = np.abs(result.astype(int) - candidates[index]) > TOLERANCES.get(names[index], 1)
        assert wrong.mean() <= oracle.TIES * (filter == "nearest"), names[index]
    alike = oracle.first_alike(np.array(candidates, float))
    return {names[index] for index in found}, alike[found], np.bincount(alike, chances)


@pytest.mark.parametrize(
    "config",
    ["rand-m9-n1-inc1", "rand-m3-n1-p0.8", "rand-m7-n1-inc0-p1", "rand-m14-mmax13-n1-inc1"],
)
def test_each_op_and_its_chance(config):
    names, *frequencies = check(config)
    assert len(names - {"Skipped"}) >= 14  # Past 10, Solarize and Invert are the same.
    oracle.assert_frequencies(*frequencies)


def test_weighted_ops():
    _, found, chances = check("rand-m7-n1-p1-tweights", filter="bicubic", count=4000)
    oracle.assert_frequencies(found, chances)


@pytest.mark.parametrize(("filter", "channels"), [("nearest", 3), ("bilinear", 1), ("bicubic", 1)])
def test_interpolation_fill_and_grey(filter, channels):
    fill = (200, 30, 99)[:channels]
    names, _, _ = check("rand-m7-n1-p1", IMAGE[..., :channels], filter, fill, count=200)
    assert names >= {"Rotate", "ShearX", "ShearY", "TranslateXRel", "TranslateYRel"}


def test_every_back_end_gives_the_same_bits(backend):
    def op(x):
        return fn.rand_augment(x, config="rand-m9-mstd0.5-inc1-p1")

    images = [IMAGE, picture(5, 9), picture(1, 1)] * 30
    assert_same(apply(images, op, **backend), apply(images, op))


def test_floats_get_what_bytes_get():
    def op(x):
        return fn.rand_augment(x, config="rand-m7-n1-p1-inc1", interpolation_type="linear")

    # Posterize cuts floats into 256 equal parts, not 255, so its levels are up to 1 lower.
    floats = apply([(IMAGE / 255).astype("f")] * 100, op)
    assert_same([255 * each for each in floats], apply([IMAGE] * 100, op), 1)


@pytest.mark.parametrize(
    "config",
    ["rand", "rand-m5-mstd3-n1-p1-inc1", "rand-m8-mstd101-n1-p1-inc1", "rand-m6-n9-p1-tweights"],
)
def test_layers_and_magnitudes_are_drawn_as_in_timm(config):
    random.seed(0), np.random.seed(0)
    image, policy = IMAGE[:12, :12], timm.rand_augment_transform(config)
    expected = np.array([policy(Image.fromarray(image)) for _ in range(600)], float)
    actual = np.array(apply([image] * 600, lambda x: fn.rand_augment(x, config=config)), float)
    noise = np.random.default_rng(0).normal(0, 2, (2, 600))  # It hides that Pillow rounds down.
    changes = (np.abs(x - image).mean(axis=(1, 2, 3)) for x in (actual, expected))
    oracle.assert_same_distribution(*(a + b for a, b in zip(changes, noise, strict=True)))


@pytest.mark.parametrize(
    ("config", "middle", "spread"), [("m5-mstd1", 5, 1), ("m6-mstd101", 3, 1.73)]
)
def test_the_spread_of_magnitudes(config, middle, spread):
    """SolarizeAdd alone makes black grey, by 11 levels for each step of magnitude."""

    def op(x):
        return fn.rand_augment(x, config=f"rand-{config}-n1-p1", fill_value=0)

    levels = np.array(apply([np.zeros((1, 1, 1), np.uint8)] * 6000, op)).ravel()
    magnitudes = (levels[(levels > 0) & (levels < 255)] + 0.5) / 11
    assert magnitudes.mean() == pytest.approx(middle, abs=0.3)
    assert magnitudes.std() == pytest.approx(spread, rel=0.15)


def test_masks_follow():
    image = np.zeros((30, 40, 1), np.uint8)
    image[8:22, 10:30] = 255

    def graph():
        rows = [(image, image // 255)] * 100
        images, masks = fn.external_source(samples=rows, kinds={0: "image", 1: "mask"})
        images = fn.rand_augment(images, config="rand-m9-n1-p1-inc1", fill_value=0)
        return images, fn.follow(images, masks)

    pairs = [(i.squeeze(), m.squeeze()) for i, m in zip(*outputs(pipeline(graph, 50)), strict=True)]
    moved = [(pixels, mask) for pixels, mask in pairs if (mask != image[..., 0] // 255).any()]
    assert 20 < len(moved) < 50
    assert all(np.mean((pixels > 127) != mask) < 0.005 for pixels, mask in moved)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"config": "original"}, "one of timm's RandAugment strings"),
        ({"config": 9}, "one of timm's RandAugment strings"),
        ({"config": "rand-m9-w0"}, "cannot have 'w0'"),
        ({"config": "rand-t3a"}, "cannot have 't3a'"),
        ({"config": "rand-m9-m8"}, "cannot have 'm8'"),
        ({"config": "rand-m9.5"}, "m must be a whole number"),
        ({"config": "rand-p1.5"}, "p must be a number from 0 to 1"),
        ({"config": "rand-n16-tweights"}, "n must be a whole number from 0 to 15"),
        ({"config": "rand", "num_ops": 2}, "give config, or num_ops"),
        ({"config": "rand", "interpolation_type": "lanczos"}, "interpolation_type must be one of"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(GraphError, match=message):
        apply([IMAGE], lambda x: fn.rand_augment(x, **options))


def test_no_layers_leave_a_mask_as_it_is():
    mask = IMAGE[..., :1]

    def graph():
        [masks] = fn.external_source(samples=[(mask,)], kinds={0: "mask"})
        return fn.rand_augment(masks, config="rand-n0")

    [[result]] = outputs(pipeline(graph, 1))
    assert_same([result.squeeze()], [mask.squeeze()])
