"""rocal.presets.timm, beside timm's own create_transform."""

import random

import numpy as np
import pytest
import torch
from PIL import Image
from support import assert_same, oracle, outputs, picture, pipeline, save_images
from support.recipes import python

from rocal import DataError, GraphError, fn, presets
from rocal.plugin.pytorch import TorchLoader

pytest.importorskip("PIL", minversion="13")  # Earlier ones always resize the width first.
pytest.importorskip("timm", minversion="1.0.32")  # Earlier ones lose a centre crop's interpolation.
create_transform = pytest.importorskip("timm.data").create_transform

SIZES = [(61, 83), (90, 47), (40, 40), (17, 70), (23, 9), (129, 64)]
IMAGES = [picture(*size) for size in SIZES]
STD = (0.25, 0.25, 0.25)
LEVEL = 1 / 255 / 0.25
ONE_LEVEL = 1.001 * LEVEL


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_images(tmp_path_factory.mktemp("timm"), IMAGES)


def ours(folder, config, batch_size=6, **backend):
    def graph():
        return presets.timm(fn.readers.file(folder)[0], config)

    return outputs(pipeline(graph, batch_size, **backend))[0]


def theirs(images, config):
    random.seed(0), np.random.seed(0), torch.manual_seed(0)
    transform = create_transform(**config)
    return [transform(Image.fromarray(image)).numpy() for image in images]


@pytest.mark.parametrize("mode", ["center", "squash", "border"])
def test_each_crop_mode_on_each_back_end(folder, backend, mode):
    config = {"input_size": (3, 24, 32), "crop_mode": mode, "interpolation": "bicubic", "std": STD}
    assert_same(ours(folder, config, **backend), theirs(IMAGES, config), ONE_LEVEL)


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic", "lanczos", "box", "hamming"])
def test_random_evaluation_settings(folder, interpolation):
    rng = random.Random(interpolation)
    for _ in range(20):
        side = rng.randint(8, 50)
        config = {
            "input_size": rng.choice([side, (side, side), (3, side, rng.randint(8, 50))]),
            "crop_mode": rng.choice([None, "center", "squash", "border"]),
            "crop_pct": rng.choice([None, 0.9, 0.95, 1.0, 1.15]),
            "crop_border_pixels": rng.choice([None, 3]),
            "interpolation": interpolation,
            "mean": (0.1, 0.5, 0.9),
            "std": STD,
            **rng.choice([{}, {}, {"is_training": True, "no_aug": True}]),
        }
        assert_same(ours(folder, config), theirs(IMAGES, config), ONE_LEVEL)


@pytest.mark.parametrize("interpolation", ["box", "hamming"])
def test_the_gpu_gives_the_same_bits(folder, gpu, interpolation):
    config = {"input_size": 20, "interpolation": interpolation}
    assert_same(ours(folder, config, device=gpu), ours(folder, config))


def test_nearest(folder):
    # With odd sides on both ends of a resize, no source lies halfway between two pixels.
    config = {"input_size": 21, "crop_pct": 1, "crop_mode": "squash", "interpolation": "nearest"}
    odd = [place for place, size in enumerate(SIZES) if size[0] % 2 and size[1] % 2]
    actual, expected = ours(folder, config), theirs(IMAGES, config)
    assert_same([actual[n] for n in odd], [expected[n] for n in odd], 1e-5)


@pytest.mark.parametrize("mode", ["center", "squash", "border"])
def test_photos(data, mode):
    paths = sorted(data("imagenet-250").glob("*/*"))[::25]
    config = {"crop_mode": mode, "interpolation": "bicubic", "normalize": False}

    def graph():
        rows = [path.read_bytes() for path in paths]
        return presets.timm(fn.external_source(samples=rows), config)

    photos = [np.array(Image.open(path).convert("RGB")) for path in paths]
    actual = outputs(pipeline(graph, 10))[0]
    assert actual[0].dtype == np.uint8
    assert_same(actual, theirs(photos, config), 1)


@pytest.mark.parametrize(
    "config",
    [
        {"crop_mode": "border"},
        {"crop_pct": 1.15},
        {},
        {"is_training": True, "interpolation": "random"},
    ],
)
def test_a_loader_stacks_the_batches(folder, config):
    def graph():
        return presets.timm(fn.readers.file(folder)[0], config, input_size=(3, 16, 24))

    (images,) = next(iter(TorchLoader(pipeline(graph, 6))))
    assert images.shape == (6, 3, 16, 24)


def test_grey_models_and_other_outputs(tmp_path):
    greys = [image[..., 0] for image in IMAGES]
    config = {"input_size": (1, 16, 16), "mean": (0.5,), "std": (0.25,), "crop_mode": "border"}

    def graph():
        files = fn.readers.file(save_images(tmp_path, greys))[0]
        return presets.timm(files, config, output_dtype="float16", output_layout="NHWC")

    pipe = pipeline(graph, 6)
    actual = next(iter(pipe))[0].numpy()
    assert actual.dtype == np.float16
    assert_same(list(actual.transpose(0, 3, 1, 2)), theirs(greys, config), ONE_LEVEL + 0.001)


def trained(image, count, config, **backend):
    config = {"is_training": True, "input_size": image.shape[:2], "std": STD, **config}
    actual = oracle.apply([image] * count, lambda x: presets.timm(x, config), **backend)
    return np.array(actual), np.array(theirs([image] * count, config))


WHOLE = {"scale": (1, 1), "ratio": (1, 1), "hflip": 0, "color_jitter": None}


@pytest.mark.parametrize(
    "config",
    [
        {"hflip": 0, "color_jitter": None},
        {"scale": (0.3, 0.6), "ratio": (0.5, 1.0), "color_jitter": None},
        WHOLE | {"hflip": 0.2, "vflip": 0.7},
        WHOLE | {"color_jitter": 0.4},
        WHOLE | {"color_jitter": (0.1, 0.6, 0.3, 0.2), "color_jitter_prob": 0.5},
        WHOLE | {"grayscale_prob": 0.3, "gaussian_blur_prob": 0.6},
        WHOLE | {"auto_augment": "rand-m7-mstd0.5-inc1", "color_jitter": 0.9, "mean": (0, 1, 0)},
        WHOLE | {"re_prob": 0.7},
        WHOLE | {"re_prob": 0.7, "re_mode": "pixel", "re_count": 3},
        WHOLE | {"re_prob": 1.0, "re_mode": "rand", "re_count": 2},
    ],
    ids=lambda config: "-".join(key for key in config if config[key] != WHOLE.get(key, ())),
)
def test_training_draws_as_timm_does(config):
    image = picture(16, 16) // 2 + np.arange(0, 128, 8, dtype=np.uint8)[:, None]
    actual, expected = trained(image, 300, config)
    assert actual.shape == expected.shape
    plain = (image.transpose(2, 0, 1) / 255 - 0.45) / 0.25
    statistics = [
        lambda x: x.mean(axis=(1, 2, 3)),
        lambda x: x.std(axis=(2, 3)).mean(axis=1),
        lambda x: x.std(axis=1).mean(axis=(1, 2)),
        lambda x: x[:, 0, :4, :4].mean(axis=(1, 2)),
        lambda x: np.abs(x - plain).mean(axis=(1, 2, 3)),
        lambda x: np.abs(np.diff(x)).mean(axis=(1, 2, 3)),
    ]
    # The noise hides that timm rounds down, which would part two outcomes that are certain.
    noise = np.random.default_rng(0).normal(0, 3 * LEVEL, (2, 300))
    for statistic in statistics:
        oracle.assert_same_distribution(
            statistic(actual) + noise[0], statistic(expected) + noise[1]
        )


def test_erasing_covers_as_much_as_timm_does():
    config = WHOLE | {"re_prob": 0.8, "re_count": 4, "re_mode": "rand", "mean": (0, 0, 0)}
    both = trained(np.zeros((24, 24, 3), np.uint8), 600, config)
    oracle.assert_same_distribution(*((x[:, 0] != 0).mean(axis=(1, 2)) for x in both))
    oracle.assert_same_distribution(*([len(np.unique(each[1])) for each in x] for x in both))


def test_random_interpolation_is_bilinear_or_bicubic(backend):
    config = WHOLE | {"input_size": 30}
    image = picture(20, 20)
    both = [trained(image, 1, config | {"interpolation": k})[1][0] for k in ("bilinear", "bicubic")]
    actual, _ = trained(image, 40, config | {"interpolation": "random"}, **backend)
    found = oracle.nearest(actual, both)
    assert_same(list(actual), [both[index] for index in found], ONE_LEVEL)
    oracle.assert_frequencies(found, [1, 1])


@pytest.mark.parametrize("mode", ["center", "squash", "border"])
def test_masks_follow(mode):
    image = np.zeros((40, 70, 3), np.uint8)
    image[10:30, 25:50] = 255
    config = {"input_size": (32, 48), "crop_mode": mode, "normalize": False, "mean": (0, 0, 0)}

    def graph():
        rows = [(image, image[..., :1] // 255)]
        images, masks = fn.external_source(samples=rows, kinds={0: "image", 1: "mask"})
        images = presets.timm(images, config)
        return images, fn.follow(images, masks)

    (pixels,), (mask,) = outputs(pipeline(graph, 1))
    assert mask.sum() > 100
    assert np.sum((pixels[0] > 127) != mask.reshape(32, 48)) <= 4  # Filters round the corners.


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"crop_mode": "middle"}, "crop_mode must be one of 'center', 'squash', 'border'"),
        ({"interpolation": "random"}, "interpolation must be one of"),
        ({"crop_pc": 0.9}, "has no keyword 'crop_pc'"),
        ({"naflex": True}, "naflex=True is not supported"),
        ({"mean": (0.5, 0.5)}, "mean must have 1 or 3 values"),
        ({"crop_pct": -1}, "crop_pct must be a number"),
        ({"is_training": True, "auto_augment": "augmix-m5"}, "'augmix-m5' is not supported"),
        ({"is_training": True, "train_crop_mode": "rkrc"}, "train_crop_mode must be one of 'rrc'"),
        ({"is_training": True, "re_prob": 0.2, "normalize": False}, "re_prob needs normalize"),
        ({"is_training": True, "re_prob": 0.2, "re_mode": "x"}, "re_mode must be one of"),
        ("resnet18", "config must be a dict"),
    ],
)
def test_refusals(folder, config, message):
    with pytest.raises(GraphError, match=message) as caught:
        ours(folder, config)
    assert "test_timm_preset.py:" in str(caught.value)


def test_images_that_do_not_suit_the_model(folder):
    with pytest.raises(GraphError, match=r"takes uint8 images with 3 channels.* gives uint16"):
        oracle.apply([IMAGES[0].astype(np.uint16)], presets.timm)
    with pytest.raises(DataError, match=r"0004\.png.*crop_border_pixels=5 leaves nothing"):
        ours(folder, {"crop_border_pixels": 5})


def test_it_does_not_import_timm():
    code = "import sys, rocal; rocal.presets.timm; print({'timm', 'torch'} & set(sys.modules))"
    assert python(code).strip() == "set()"
