"""MixUp and CutMix."""

import pickle

import numpy as np
import pytest
import torch
from support import assert_same, oracle, outputs, picture, pipeline, save_images
from support.oracle import FLOAT_NOISE, over, pictures
from torchvision.transforms import v2

from rocal import _native, fn
from rocal.backends.gpu import sub_batches
from rocal.errors import DataError, GraphError

OPS = [fn.mixup, fn.cutmix, fn.cutmix_or_mixup]


def mixed(images, op, batch_size=4, device="cpu", **arguments):
    """A sample's label is its place in the batch."""
    labels = [index % batch_size for index in range(len(images))]
    options = {"batch_size": batch_size, "device": device}
    return outputs(
        over(images, lambda x, y: op(x, y, num_classes=batch_size, **arguments), labels, **options)
    )


def shares(op, count=2000, size=(1, 1), **arguments):
    _, labels = mixed([np.zeros((*size, 1), np.uint8)] * count, op, min(count, 100), **arguments)
    return np.array([label[index % 100] for index, label in enumerate(labels)], float)


def flat(count, size=(12, 17)):
    """Image i is white in channel i % 3, so that its mean colour is its one-hot label."""
    return [np.tile(np.eye(3, dtype="f")[index % 3], (*size, 1)) for index in range(count)]


def assert_labels_match(images, labels, white=1):
    means = [image.mean(axis=(-3, -2), dtype=float) / white for image in images]
    expected = [
        np.broadcast_to(label, mean.shape) for label, mean in zip(labels, means, strict=True)
    ]
    assert_same(means, expected, 1e-6 + 0.5 / 255 * (white > 1))


@pytest.mark.parametrize("dtype", oracle.DTYPES)
@pytest.mark.parametrize("channels", [1, 3])
def test_mixup_matches_torchvision(dtype, channels):
    images = [
        np.roll(image, n, 1) for n, image in enumerate(pictures(dtype, channels, [(5, 33)] * 4))
    ]
    actual, labels = mixed(images, fn.mixup)
    batch = torch.from_numpy(np.array([oracle.levels(image) for image in images]))
    theirs = v2.MixUp(num_classes=4)
    for row, label in enumerate(labels):
        share = float(label[row])
        expected = (batch.roll(1, 0) * (1 - share) + batch * share)[row].numpy()
        oracle.assert_close([actual[row]], [expected], 0.5 + FLOAT_NOISE, FLOAT_NOISE)
        assert label.dtype == np.float32
        assert_same([label], [theirs._mixup_label(torch.arange(4), lam=share)[row]], 1e-6)


@pytest.mark.parametrize("size", oracle.SIZES[::2])
def test_cutmix_pastes_one_rectangle_from_the_same_place(size):
    images = [picture(*size) // 4 * 4 + index % 4 for index in range(8)]
    for index, (image, label) in enumerate(zip(*mixed(images, fn.cutmix), strict=True)):
        pasted = image[..., :1] != images[index][..., :1]
        assert_same([image], [np.where(pasted, images[index - 1], images[index])])
        assert (pasted == pasted.any(axis=0) & pasted.any(axis=1, keepdims=True)).all()
        assert label[(index - 1) % 4] == pytest.approx(pasted.mean(), abs=1e-6)


@pytest.mark.parametrize("op", OPS)
def test_labels_match_the_pixels(op, backend):
    def graph(x, y):
        x, y = op(fn.flip(x, horizontal=None), y, num_classes=3, probability=0.8)
        return fn.flip(x, vertical=None), y

    images, labels = outputs(
        over(flat(23), graph, [n % 3 for n in range(23)], batch_size=6, **backend)
    )
    assert_labels_match(images, labels)
    assert sum(label.max() < 1 for label in labels) > 10


def test_same_at_each_simd_level_and_layout():
    images = [picture(5, 257, seed) for seed in range(8)]
    expected, _ = mixed(images, fn.cutmix_or_mixup)

    def planar(x, y, **arguments):
        return fn.cutmix_or_mixup(fn.copy(x, output_layout="NCHW"), y, **arguments)

    for level in _native.simd_levels():
        with oracle.simd(level):
            assert_same(mixed(images, fn.cutmix_or_mixup)[0], expected)
            assert_same(mixed(images, planar)[0], [image.transpose(2, 0, 1) for image in expected])


def test_crops_flips_and_pads_after():
    images = [picture(12, 17, seed) for seed in range(8)]

    def moved(x, y, **arguments):
        x, y = fn.cutmix_or_mixup(x, y, **arguments)
        x = fn.flip(fn.crop(x, crop=(8, 9), crop_pos_x=1, crop_pos_y=0), horizontal=1)
        return fn.pad(x, border=1), y

    expected = [
        np.pad(a[:8, :-10:-1], [(1, 1), (1, 1), (0, 0)])
        for a in mixed(images, fn.cutmix_or_mixup)[0]
    ]
    assert_same(mixed(images, moved)[0], expected)


@pytest.mark.parametrize("alpha", [0.01, 0.2, 1, 8, 1e6])
def test_shares_follow_beta(alpha):
    expected = np.random.default_rng(0).beta(alpha, alpha, 20_000).astype("f")
    oracle.assert_same_distribution(shares(fn.mixup, alpha=alpha), expected)


def test_the_least_alpha_tosses_a_coin():
    drawn = shares(fn.mixup, alpha=1e-6)
    assert np.mean((drawn == 0) | (drawn == 1)) > 0.995
    oracle.assert_frequencies(drawn > 0.5, [1, 1])


def test_cutmix_areas_are_distributed_as_torchvisions():
    torch.manual_seed(0)
    theirs = v2.CutMix(alpha=0.7)
    expected = [theirs.make_params([torch.ones(1, 1, 20, 31)])["lam_adjusted"] for _ in range(1500)]
    oracle.assert_same_distribution(
        shares(fn.cutmix, size=(20, 31), alpha=0.7).round(4), np.round(expected, 4)
    )


def test_probabilities():
    def graph(x, y):
        arguments = {"cutmix_alpha": 1e6, "mixup_alpha": 1e6, "cutmix_probability": 0.25}
        return fn.cutmix_or_mixup(x, y, num_classes=3, probability=0.8, **arguments)

    images, labels = outputs(over(flat(999), graph, [n % 3 for n in range(999)], batch_size=333))
    kinds = [
        int(label.max() < 1) + (image.max() < 1)
        for image, label in zip(images, labels, strict=True)
    ]
    oracle.assert_frequencies(kinds, [0.2, 0.2, 0.6])


@pytest.mark.parametrize("op", OPS)
def test_a_batch_of_one_stays(op):
    actual, labels = mixed(pictures(), op, batch_size=1)
    assert_same(actual, pictures())
    assert_same(labels, [[1]] * len(labels), 1e-6)


def test_a_short_batch_is_mixed_with_its_filler():
    def graph(x, y):
        return fn.mixup(x, y, num_classes=3, alpha=1e6)

    images, labels = outputs(over(flat(2), graph, [0, 1], batch_size=4))
    assert_labels_match(images, labels)
    assert_same(labels, [[0.5, 0.5, 0]] * 2, 0.01)  # The filler repeats the last sample.


def test_labels_can_be_vectors_and_are_not_changed():
    def graph(x, y):
        smooth = fn.one_hot(y, num_classes=3, on_value=0.8, off_value=0.1)
        return *fn.mixup(*fn.cutmix(x, smooth)), smooth

    images, labels, given = outputs(over(flat(6), graph, [0, 1, 2] * 2))
    assert_labels_match(images, (np.array(labels) - 0.1) / 0.7)
    assert_same(given, np.tile(np.eye(3) * 0.7 + 0.1, (2, 1)), 1e-6)


def test_vectors_from_a_python_source():
    vectors = list(np.tile(np.eye(3), (2, 1)))
    assert_labels_match(
        *outputs(over(flat(6), lambda x, y: fn.mixup(x, y, num_classes=3), vectors))
    )


@pytest.fixture
def files(tmp_path):
    """Class i has images that are white in channel i."""
    for index in range(3):
        save_images(tmp_path / str(index), [(flat(3)[index] * 255).astype(np.uint8)] * 6)
    return tmp_path


def from_files(folder, **options):
    def graph():
        files, labels = fn.readers.file(folder, random_shuffle=True)
        images = fn.resize(fn.decoders.image(files), size=(9, 10))
        images, labels = fn.cutmix_or_mixup(images, labels, num_classes=3)
        return fn.resize(images, size=(18, 20), interpolation_type="nearest"), labels

    return pipeline(graph, **{"batch_size": 6, "seed": 5, **options})


def test_a_skipped_sample_is_in_no_image_or_label(files, device):
    for path in (files / "1").iterdir():
        path.write_bytes(path.read_bytes()[:60])
    images, labels = outputs(from_files(files, on_error="skip", device=device))
    assert_labels_match(images, labels, 255)
    assert not np.array(labels)[:, 1].any()


def test_partners_in_other_sub_batches(files, gpu, monkeypatch):
    expected, _ = outputs(from_files(files))
    for max_bytes in (1, 1500):
        monkeypatch.setattr(sub_batches, "MAX_BYTES", max_bytes)
        assert_same(outputs(from_files(files, device=gpu))[0], expected)


def test_pickling(files):
    pipe = from_files(files)
    assert_same(outputs(pickle.loads(pickle.dumps(pipe)))[0], outputs(pipe)[0])


def test_sequences_mix_frame_by_frame(tmp_path):
    frames = [picture(12, 16, seed) for seed in range(24)]
    save_images(tmp_path / "clip", frames)

    def op(x):
        return fn.cutmix_or_mixup(x, fn.random.coin_flip(), num_classes=2)

    actual, labels = outputs(oracle.clips(tmp_path, op))
    for frame in range(3):
        expected, expected_labels = outputs(over(frames[frame::3], op, batch_size=4))
        assert_same([clip[frame] for clip in actual], expected)
        assert_same(labels, expected_labels)

    def for_each_frame(x):
        chances = fn.random.coin_flip(x, per_frame=True)
        return fn.mixup(x, fn.random.coin_flip(), num_classes=2, probability=chances)

    with pytest.raises(GraphError, match="a number for each of 3 frames"):
        outputs(oracle.clips(tmp_path, for_each_frame))


def test_golden_draws():
    assert [shares(op, 4, (60, 80)).round(4).tolist() for op in OPS] == [
        [0.9216, 0.7127, 0.9129, 0.9566],
        [0.6494, 0.8833, 0.7221, 0.755],
        [0.278, 0.6649, 0.6893, 0.1189],
    ]


def test_wrong_input():
    with pytest.raises(
        GraphError, match=r"'mixup.images' \(test_mix.py:\d+\) needs images of one size"
    ):
        mixed(pictures(), fn.mixup)
    with pytest.raises(GraphError, match="alpha must be a number from 1e-06"):
        mixed(flat(4), fn.cutmix, alpha=0)
    with pytest.raises(GraphError, match="give num_classes"):
        outputs(over(flat(2), fn.mixup, [0, 1]))
    with pytest.raises(DataError, match="its label is 3, and num_classes is 3"):
        outputs(over(flat(2), lambda x, y: fn.mixup(x, y, num_classes=3), [0, 3]))
    with pytest.raises(DataError, match="its labels have 2 numbers, and num_classes is 3"):
        outputs(over(flat(2), lambda x, y: fn.mixup(x, y, num_classes=3), [np.ones(3), np.ones(2)]))
    with pytest.raises(GraphError, match="float vectors of a known length"):
        outputs(over(flat(2), fn.mixup, [np.ones(3), np.ones(2)]))
