"""Fusion, the device and the SIMD level never change a result."""

import random

import pytest
from support import assert_same, picture, pipeline, run, samples, save_images

from rocal import _native, fn

DTYPES = ["uint8", "int8", "uint16", "float16", "bfloat16", "float32"]
FILTERS = ["nearest", "linear", "cubic", "lanczos", "gaussian", "triangular"]
SIZES = [(1, 1), (2, 67), (45, 3), (33, 50), (64, 48), (20, 400)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    images = [picture(*size) for size in SIZES]
    return save_images(tmp_path_factory.mktemp("fusion"), images, "jpg", quality=90)


def random_op(rng, images):
    def side():
        return rng.choice([1, 3, 8, 21, 40])

    stored = {
        "output_dtype": rng.choice([None] * 6 + DTYPES),
        "output_layout": rng.choice([None, None, "NHWC", "NCHW"]),
    }
    toss, share = fn.random.coin_flip(), fn.random.uniform(range=[0, 1])
    filter = {"interpolation_type": rng.choice(FILTERS)}
    statistics = {"mean": 3.5, "std": 0.9, "mirror": toss}
    op, arguments = rng.choice(
        [
            (fn.resize, {"size": (side(), rng.choice([side(), 300])), **filter}),
            (fn.resize, {"resize_longer": side(), **filter}),
            (fn.random_resized_crop, {"size": (side(), side()), **filter}),
            (fn.crop, {"crop": (side(), side()), "crop_pos_x": share}),
            (fn.crop, {}),
            (fn.flip, {"horizontal": toss, "vertical": None}),
            (fn.brightness, {}),
            (fn.pad, {"border": (1, 2), "align": 4, "fill_value": 7.5}),
            (fn.crop_mirror_normalize, {"crop": (side(), side()), **statistics}),
            (fn.resize_mirror_normalize, {"size": (side(), side()), **statistics}),
            (fn.cast, {"dtype": rng.choice(DTYPES), "rescale": rng.random() < 0.5}),
        ]
    )
    return op(images, **arguments, **({} if op is fn.cast else stored))


def random_graph_results(folder, seed, **options):
    """Mostly a chain of ops, with the odd branch."""

    def graph():
        rng = random.Random(seed)
        files, _ = fn.readers.file(folder)
        edges = [fn.decoders.image(files, output_type=rng.choice(["RGB", "RGB", "GRAY"]))]
        for _ in range(rng.randint(2, 5)):
            edges.append(random_op(rng, edges[-1] if rng.random() < 0.8 else rng.choice(edges)))
        return edges[-1], edges[-1] if rng.random() < 0.6 else rng.choice(edges)

    pipe = pipeline(graph, batch_size=len(SIZES), seed=seed, **options)
    results = [sample for batch in pipe for tensor in batch for sample in tensor]
    pipe.close()
    return results


@pytest.mark.parametrize("seed", range(150))
def test_fused_equals_unfused_on_the_cpu(folder, seed):
    unfused = random_graph_results(folder, seed, optimize=False)
    assert_same(random_graph_results(folder, seed), unfused)


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize("seed", range(20))
def test_gpu_equals_cpu(folder, gpu, seed, optimize):
    on_gpu = random_graph_results(folder, seed, device=gpu, optimize=optimize)
    assert_same(on_gpu, random_graph_results(folder, seed))


@pytest.mark.parametrize("level", _native.simd_levels()[1:])
def test_simd_levels_agree(folder, level):
    expected = [random_graph_results(folder, seed) for seed in range(30)]
    _native.set_simd_level(level)
    try:
        for seed, results in enumerate(expected):
            assert_same(random_graph_results(folder, seed), results)
    finally:
        _native.set_simd_level(_native.simd_levels()[0])


@pytest.mark.parametrize("filter", FILTERS)
def test_crop_after_resize_keeps_the_taps(tmp_path, device, filter):
    """The decoder is narrowed to the taps of the kept pixels, also beside an edge."""
    save_images(tmp_path, [picture(200, 300, seed) for seed in range(8)], "jpg")

    def ops(images):
        images = fn.resize(images, size=(70, 90), interpolation_type=filter)
        near_edge = fn.random.uniform(range=[0, 0.05])
        return fn.crop(images, crop=(2, 3), crop_pos_x=near_edge, crop_pos_y=1)

    assert_same(run(tmp_path, ops, device=device), run(tmp_path, ops, optimize=False))


def test_branches_share_one_windowed_decode(tmp_path, device):
    save_images(tmp_path, [picture(90, 120, seed) for seed in range(4)], "jpg")

    def graph():
        images = fn.decoders.image(fn.readers.file(tmp_path)[0])
        return tuple(fn.random_resized_crop(images, size=16) for _ in range(2))

    assert pipeline(graph).explain().count("decode ") == 1
    for view in range(2):
        unfused = samples(pipeline(graph, optimize=False), view)
        assert_same(samples(pipeline(graph, device=device), view), unfused)
