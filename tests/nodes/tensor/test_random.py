"""A draw is a function of seed, epoch, sample and node. The literal values here never change."""

import hashlib

import numpy as np
import pytest
import torch
from support import pipeline, samples, save_images
from torchvision.transforms import RandomResizedCrop

from rocal import _native, fn

COUNT = 2000
# Kolmogorov and Smirnov's distance that 2,000 true draws exceed once in 1,000 times.
KS_LIMIT = 1.95 / COUNT**0.5


def philox(counter, key):
    """Philox4x32-10, from the paper by Salmon, Moraes, Dror and Shaw."""
    a, b, c, d = counter
    for step in range(10):
        k0, k1 = (key[0] + step * 0x9E3779B9) % 2**32, (key[1] + step * 0xBB67AE85) % 2**32
        (high0, low0), (high1, low1) = divmod(0xD2511F53 * a, 2**32), divmod(0xCD9E8D57 * c, 2**32)
        a, b, c, d = high1 ^ b ^ k0, low1, high0 ^ d ^ k1, low0
    return [a, b, c, d]


def reference_draws(key, epoch, index, block=0):
    words = philox([index % 2**32, index >> 32, epoch, block], [key % 2**32, key >> 32])
    return [(word + 0.5) / 2**32 for word in words]


@pytest.mark.parametrize(
    ("counter", "key", "answer"),
    [
        ([0] * 4, [0] * 2, [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]),
        ([2**32 - 1] * 4, [2**32 - 1] * 2, [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]),
        (
            [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344],
            [0xA4093822, 0x299F31D0],
            [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1],
        ),
    ],
)
def test_the_reference_gives_random123s_known_answers(counter, key, answer):
    assert philox(counter, key) == answer


@pytest.mark.parametrize(("key", "epoch"), [(0, 0), (2**64 - 1, 2**32 - 1), (0x123456789ABC, 7)])
def test_the_generator_is_philox(key, epoch):
    indices = [0, 1, 2**32 + 5, 2**63 - 1]
    expected = [reference_draws(key, epoch, i) + reference_draws(key, epoch, i, 1) for i in indices]
    assert _native.uniform(key, epoch, np.array(indices), 8).T.tolist() == expected


@pytest.fixture(scope="module")
def listed(tmp_path_factory):
    """`listed(graph, count)` runs `graph(images)` over images whose pixels are (y, x, 100)."""
    folder = tmp_path_factory.mktemp("random")
    save_images(folder, [np.dstack([*np.mgrid[:60, :80], np.full((60, 80), 100)]).astype("u1")])

    def make(graph, count=4, reader=None, **options):
        path = folder / f"{count}.txt"
        path.write_text("0000.png 0\n" * count)

        def whole():
            return graph(fn.decoders.image(fn.readers.file(file_list=path, **reader or {})[0]))

        return pipeline(whole, **{"batch_size": min(count, 250), "seed": 5, **options})

    return make


def test_a_draw_follows_from_seed_epoch_index_and_name(listed, device):
    pipe = listed(lambda _: fn.random.uniform(range=[0, 1], name="mine"), device=device)
    key = int.from_bytes(hashlib.blake2b(b"5\0mine\0", digest_size=8).digest(), "little")
    for epoch in range(3):
        assert samples(pipe) == [np.float32(reference_draws(key, epoch, i)[0]) for i in range(4)]


@pytest.mark.parametrize(
    ("op", "expected"),
    [
        (fn.random.coin_flip, [1, 0, 1, 0, 1, 1, 1, 1, 0, 1, 0, 1]),
        (fn.random.uniform, [0.758841, 0.335481, 0.347077, -0.989791]),
        (fn.random.normal, [-0.548479, -0.253369, 1.667863, 0.401892]),
    ],
)
def test_golden_draws(listed, device, op, expected):
    actual = samples(listed(op, len(expected), device=device))
    assert actual == pytest.approx(expected, abs=1e-6)  # The literals have six decimals.


def corners(image):
    """Where an image's first and last pixels came from: y, x, y, x."""
    return [*image[0, 0, :2].tolist(), *image[-1, -1, :2].tolist()]


def enlarged_window(images, **arguments):
    return fn.random_resized_crop(images, size=(60, 80), interpolation_type="nearest", **arguments)


GOLDEN_CORNERS = {
    "random_resized_crop": (enlarged_window, [[27, 12, 52, 31], [2, 10, 59, 67], [0, 2, 42, 55]]),
    "crop": (fn.crop, [[3, 8, 56, 66], [1, 3, 44, 74], [3, 7, 49, 72]]),
    "flip": (
        lambda i: fn.flip(i, horizontal=None, vertical=None),
        [[59, 0, 0, 79], [0, 79, 59, 0], [59, 0, 0, 79]],
    ),
    "brightness": (fn.brightness, [[25, 25, 117, 148], [19, 19, 43, 52], [25, 25, 135, 172]]),
}


@pytest.mark.parametrize("name", GOLDEN_CORNERS)
def test_golden_default_draws(listed, backend, name):
    op, expected = GOLDEN_CORNERS[name]
    assert [corners(image) for image in samples(listed(op, 3, **backend))] == expected


def ks_distance(values, cdf):
    return np.abs(cdf(np.sort(values)) - (np.arange(len(values)) + 0.5) / len(values)).max()


def test_distributions(listed):
    def graph(_):
        uniform, normal = fn.random.uniform(range=(2, 6)), fn.random.normal(mean=3, stddev=2)
        return uniform, normal, *(fn.random.coin_flip(probability=p) for p in (0.2, 0, 1))

    uniform, normal, rare, never, always = (samples(listed(graph, COUNT), i) for i in range(5))
    assert ks_distance(uniform, lambda x: (x - 2) / 4) < KS_LIMIT
    gauss = torch.distributions.Normal(3, 2)
    assert ks_distance(normal, lambda x: gauss.cdf(torch.tensor(x)).numpy()) < KS_LIMIT
    assert np.mean(rare) == pytest.approx(0.2, abs=0.03)  # 3.3 standard errors.
    assert (sum(never), sum(always)) == (0, COUNT)


def test_windows_are_distributed_as_torchvisions(listed):
    y0, x0, y1, x1 = np.array([corners(i) for i in samples(listed(enlarged_window, COUNT))]).T
    torch.manual_seed(0)
    limits = torch.empty(3, 60, 80), (0.08, 1), (3 / 4, 4 / 3)
    theirs = np.array([RandomResizedCrop.get_params(*limits) for _ in range(COUNT)]).T
    for a, b in zip((y0, x0, y1 - y0 + 1, x1 - x0 + 1), theirs, strict=True):
        gaps = np.cumsum(np.bincount(a, minlength=81) - np.bincount(b, minlength=81)) / COUNT
        assert np.abs(gaps).max() < KS_LIMIT * 2**0.5  # Both sides are samples.


def test_a_window_that_never_fits_becomes_the_largest_that_does(listed):
    pipe = listed(lambda i: enlarged_window(i, random_area=(0.9, 1), random_aspect_ratio=(4, 5)))
    assert {(y1 - y0, x0, x1) for y0, x0, y1, x1 in map(corners, samples(pipe))} == {(19, 0, 79)}


def test_default_crop_sides_span_their_range(listed):
    sides = np.array(samples(listed(lambda images: fn.shapes(fn.crop(images)), COUNT)))[:, :2]
    assert sides.min(axis=0).tolist() == [33, 44]
    assert sides.max(axis=0).tolist() == [57, 76]


def test_default_brightness_draws_gain_and_shift_apart(listed):
    pipe = listed(
        lambda i: fn.brightness(
            fn.crop(i, crop=1, crop_pos_x=0, crop_pos_y=0), output_dtype="float32"
        ),
        COUNT,
    )
    shift, of_100 = np.array([image[0, 0, ::2] for image in samples(pipe)]).T
    gain = (of_100 - shift) / 100
    assert ks_distance(gain, lambda x: (x - 0.1) / 1.85) < KS_LIMIT
    assert ks_distance(shift, lambda x: x / 25) < KS_LIMIT
    assert abs(np.corrcoef(gain, shift)[0, 1]) < 4 / COUNT**0.5  # Standard errors.


def augment(images):
    return fn.brightness(fn.flip(fn.random_resized_crop(images, size=6), horizontal=None))


def by_index(*pipes):
    return {
        int(index): image.tolist()
        for pipe in pipes
        for batch in pipe
        for index, image in zip(batch.indices, batch[0], strict=True)
    }


@pytest.mark.parametrize(
    "options",
    [
        {"num_threads": 1},
        {"num_threads": 5, "batch_size": 7},
        {"batch_size": 1, "prefetch_queue_depth": 6},
        {"reader": {"random_shuffle": True}},
    ],
    ids=str,
)
def test_how_a_pipeline_runs_changes_no_draw(listed, options):
    assert by_index(listed(augment, 20, **options)) == by_index(listed(augment, 20))


def test_shards_change_no_draw(listed):
    shards = [listed(augment, 20, {"shard_id": rank, "num_shards": 3}) for rank in range(3)]
    assert by_index(*shards) == by_index(listed(augment, 20))


def test_draws_are_fresh_for_each_sample_epoch_seed_and_node(listed):
    def graph(_):
        return fn.random.uniform(), fn.random.uniform()

    first, second = (listed(graph, COUNT, seed=seed) for seed in (1, 2))
    series = [samples(first), samples(first), samples(second), samples(listed(graph, COUNT), 1)]
    series.append(np.roll(series[0], 1))
    assert np.abs(np.corrcoef(series) - np.eye(5)).max() < 4 / COUNT**0.5  # Standard errors.


def test_adding_other_ops_changes_no_draw(listed):
    def longer(images):
        others = fn.random.coin_flip(), fn.crop(images)
        return augment(fn.brightness_fixed(images)), *others

    assert by_index(listed(longer)) == by_index(listed(augment))


def test_a_name_keeps_a_draw_when_the_same_op_is_added(listed):
    def drawn(others, name):
        def graph(_):
            return [*(fn.random.uniform() for _ in range(others)), fn.random.uniform(name=name)][-1]

        return samples(listed(graph))

    assert drawn(0, "a") == drawn(2, "a") != drawn(0, "b")
    assert drawn(0, None) != drawn(1, None)
