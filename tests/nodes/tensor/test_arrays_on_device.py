"""Ops on large arrays run as kernels, and give the bits that they give in NumPy."""

import itertools

import numpy as np
import pytest
from support import class_folders, outputs, pipeline
from support.annotated import given

from rocal import DataError, GraphError, fn, limits
from rocal._dtypes import NUMBER_DTYPES
from rocal.compiler import arrays

COUNT = 6


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return class_folders(tmp_path_factory.mktemp("rows"), COUNT)


def made(folder, ops, samples, **options):
    """Each output's samples, and the names of the nodes that ran as kernels."""

    def graph():
        fn.readers.file(folder)
        return ops(given(samples))

    pipe = pipeline(graph, **options)
    lines = pipe.explain().splitlines()
    return outputs(pipe), [
        line.split()[1][:-1] for line in lines if line.strip().startswith("array")
    ]


def assert_as_in_numpy(monkeypatch, folder, ops, samples, device, tolerance=0):
    found, kernels = made(folder, ops, samples, device=device)
    with monkeypatch.context() as patch:
        patch.setattr(arrays, "_gains_from_a_kernel", lambda node: False)
        expected, none = made(folder, ops, samples)
    assert kernels
    assert not none
    for a, b in zip(itertools.chain(*found), itertools.chain(*expected), strict=True):
        assert (a.dtype, a.shape) == (b.dtype, b.shape)
        if tolerance:
            np.testing.assert_allclose(a, b, tolerance, tolerance)
        else:
            np.testing.assert_array_equal(a, b)


def awkward(dtype):
    """Ends of ranges, ties, and values that round differently in two steps."""
    ends = [
        sign * 2.0**bits + off
        for bits in (7, 8, 15, 16, 24, 31, 32, 53, 63)
        for sign in (1, -1)
        for off in (-1, -0.5, 0, 1)
    ]
    floats = [0, 0.5, 1.5, 2.5, -0.5, 65519.999, 1 + 2**-11 + 2**-40, 2**-25 + 2**-60, 1e-50, 1e300]
    with np.errstate(all="ignore"):
        if np.dtype(dtype).kind == "f":
            return np.array([*ends, *floats, np.nan, np.inf, -np.inf]).astype(dtype)
        whole = np.iinfo(dtype)
        inside = [int(each) for each in ends if whole.min <= each < whole.max]
        return np.array([*inside, whole.min, whole.max, whole.max - 1, 0, 3], dtype)


@pytest.mark.parametrize("source", NUMBER_DTYPES)
def test_casts_and_arithmetic_in_every_dtype(monkeypatch, folder, device, source):
    def ops(x):
        casts = (fn.cast(x, target) for target in NUMBER_DTYPES)
        return (
            *casts,
            x + x,
            x * 3,
            2**40 - x,
            x / 3,
            0.1 * x,
            7 / x,
            fn.pad(x, align=7, fill_value=9),
        )

    samples = [np.roll(awkward(source), n)[n:] for n in range(COUNT)]
    assert_as_in_numpy(monkeypatch, folder, ops, samples, device)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_log1p(monkeypatch, folder, device, dtype):
    samples = [np.r_[awkward(dtype), np.logspace(-30, 30, 999)].astype(dtype)] * COUNT
    [found], _ = made(folder, lambda x: fn.log1p(x, output_datatype=dtype), samples, device=device)
    expected = np.log1p(np.abs(samples[0].astype(np.longdouble)))
    np.testing.assert_allclose(found[0], expected.astype(dtype), 2 * np.finfo(dtype).eps)


@pytest.mark.parametrize("seed", range(12))
def test_random_shapes(monkeypatch, folder, device, seed):
    rng = np.random.default_rng(seed)
    rank, dtype = 1 + seed % 4, rng.choice(["uint8", "int16", "float32", "float64"])
    sides = [0, 1, 2, 3, 17, 300] if rank < 3 else [1, 1, 2, 3, 19]
    shapes = rng.choice(sides[seed % 2 :], (COUNT, rank))
    samples = [rng.uniform(0, 200, shape).astype(dtype) for shape in shapes]
    order, axes = rng.permutation(rank), rng.permutation(rank)[: rng.integers(1, rank + 1)]
    anchor, size = rng.integers(-2, 3, len(axes)), rng.choice([-1, 1, 2, 20], len(axes))

    def exact(x):
        window = {"axes": axes, "anchor": anchor, "shape": size, "fill_values": 5}
        thin = fn.slice(x, axes=axes, shape=[1] * len(axes), out_of_bounds_policy="pad")
        return (
            *(
                fn.slice(x, **window, out_of_bounds_policy=each)
                for each in ("pad", "trim_to_shape")
            ),
            *(fn.transpose(x, perm=order, output_dtype="float16"), fn.pad(x, fill_value=1)),
            *(
                thin - x,
                x * fn.random.uniform(x),
                fn.copy(x / 2),
                fn.normalize(x, mean=3, stddev=7),
            ),
        )

    def measured(x):
        return (
            fn.normalize(x, axes=axes, scale=2, shift=1),
            fn.normalize(x, mean=5),
            fn.normalize(x, stddev=5),
        )

    assert_as_in_numpy(monkeypatch, folder, exact, samples, device)
    assert_as_in_numpy(monkeypatch, folder, measured, samples, device, tolerance=2e-7)


def test_a_mean_for_each_channel(monkeypatch, folder, device):
    samples = [np.arange(n * 900, dtype=np.uint16).reshape(n, 300, 3) for n in range(1, 1 + COUNT)]

    def ops(x):
        return fn.normalize(x, mean=[1, 2, 3], stddev=[4, 5, 6]), x * [1, 2, 3]

    assert_as_in_numpy(monkeypatch, folder, ops, samples, device)
    with pytest.raises(DataError, match=r"has 2 numbers, and \[1, 300, 3\] needs 3"):
        made(folder, lambda x: fn.normalize(x, mean=[1, 2]), samples)
    with pytest.raises(DataError, match=r"shapes \[1, 300, 3\] and \[2\] do not match"):
        made(folder, lambda x: x - [1, 2], samples)


def test_numbers_that_planning_needs_stay_in_numpy(folder):
    def ops(x):
        window = x * 2
        images = fn.decoders.image(fn.readers.file(folder)[0])
        return fn.slice(images, shape=window, axes=[0, 1]), fn.random.uniform() * 2, x + 1

    found, kernels = made(folder, ops, [np.array([2, 3])] * COUNT)
    assert kernels == ["add"]
    assert found[0][0].shape == (4, 6, 3)


def test_python_functions_get_what_kernels_have_made(folder, device):
    samples = [np.arange(n + 1.0) for n in range(COUNT)]

    def ops(x):
        doubled = x * 2
        return fn.python_function(doubled, function=np.cumsum) + doubled, doubled

    (sums, doubled), kernels = made(folder, ops, samples, device=device)
    assert kernels == ["multiply", "add"]
    for x, y, z in zip(samples, sums, doubled, strict=True):
        assert (y.tolist(), z.tolist()) == ((np.cumsum(2 * x) + 2 * x).tolist(), (2 * x).tolist())


def test_an_array_past_the_limit_is_refused(folder):
    limits.change(target_bytes=1000)
    try:
        with pytest.raises(
            (DataError, GraphError), match=r"cast.*shape \[200\] is past.*target_bytes"
        ):
            made(folder, lambda x: fn.cast(x, "float64"), [np.zeros(200, np.uint8)] * COUNT)
    finally:
        limits.reset()
