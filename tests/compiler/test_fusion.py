"""Fusion, threads, the SIMD level and the device never change a bit of a result.

ROCAL_TEST_GRAPHS sets how many random graphs are tried on the CPU. A real GPU gets half.
"""

import os

import numpy as np
import pytest
from catalog import OPS, takes_images
from support import assert_same, picture, pipeline, run, samples, save_images
from support.random_graphs import FILTERS, RandomGraph, results, write_data

from rocal import _native, fn
from rocal.backends.gpu import sub_batches

GRAPHS = 250
SEEDS = range(int(os.environ.get("ROCAL_TEST_GRAPHS", GRAPHS)))
GROUPS = 10


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return write_data(tmp_path_factory.mktemp("fusion"))


def assert_same_bits(actual, expected, case):
    """Any NaN stands for any other: processors differ in the bits of those that they make."""
    assert [(a.shape, a.dtype) for a in actual] == [(e.shape, e.dtype) for e in expected], case
    for index, (a, e) in enumerate(zip(actual, expected, strict=True)):
        bits = f"u{a.itemsize}"
        wrong = (a.view(bits) != e.view(bits)) & ~(np.isnan(a) & np.isnan(e))
        assert not wrong.any(), f"{case}, array {index}: {a[wrong][:4]} for {e[wrong][:4]}"


def test_every_image_op_is_drawn(root):
    graphs = [RandomGraph(root, seed) for seed in range(GRAPHS)]
    for graph in graphs:
        pipeline(graph).close()
    drawn = {name for graph in graphs for name in graph.drawn}
    assert drawn | {"cache"} == set(filter(takes_images, OPS))  # test_caching.py draws that.


@pytest.mark.parametrize("group", range(GROUPS))
def test_the_cpu_has_one_result(root, group):
    best, *levels = _native.simd_levels()
    for seed in SEEDS[group::GROUPS]:
        expected = results(root, seed)
        assert_same_bits(results(root, seed, optimize=False), expected, f"seed {seed}, unfused")
        assert_same_bits(results(root, seed, num_threads=3), expected, f"seed {seed}, 3 threads")
        try:
            for level in levels:
                _native.set_simd_level(level)
                assert_same_bits(results(root, seed), expected, f"seed {seed}, {level}")
        finally:
            _native.set_simd_level(best)


def assert_gpu_equals_cpu(root, seed, monkeypatch, **options):
    expected = results(root, seed)
    for max_bytes in (sub_batches.MAX_BYTES, 20_000, 1):
        with monkeypatch.context() as patch:
            patch.setattr(sub_batches, "MAX_BYTES", max_bytes)
            actual = results(root, seed, device="gpu", **options)
        assert_same_bits(actual, expected, f"seed {seed}, in sub-batches of {max_bytes} bytes")


@pytest.mark.parametrize("seed", range(4))
def test_gpu_equals_cpu(root, gpu, monkeypatch, seed):
    assert_gpu_equals_cpu(root, seed, monkeypatch)


@pytest.mark.parametrize("seed", SEEDS[4 : len(SEEDS) // 2])
def test_real_gpu_equals_cpu(root, real_gpu, monkeypatch, seed):
    assert_gpu_equals_cpu(root, seed, monkeypatch, optimize=seed % 4 > 0)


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


def test_a_cast_after_a_pad_sees_the_rounded_fill(tmp_path):
    save_images(tmp_path, [picture(2, 2)])
    [image] = run(tmp_path, lambda x: fn.cast(fn.pad(x, border=1, fill_value=7.75), "float32"))
    assert image[0, 0].tolist() == [8, 8, 8]
