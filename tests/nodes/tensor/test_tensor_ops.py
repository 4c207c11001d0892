"""Arithmetic, normalize, transpose, slice and copy, on images and on arrays, against NumPy."""

import json
import pickle

import numpy as np
import pytest
from support import assert_same, picture, pipeline, run, samples, save_images

from rocal import DataError, GraphError, fn, types
from rocal.plugin._form import Form, form_of

PICTURES = [picture(9, 14), picture(13, 6), picture(8, 8)]
RNG = np.random.default_rng(0)
RAGGED = [RNG.normal(3, 9, (n, 7 - n, 4)).astype(np.float32) for n in (2, 3, 5)]
ALIKE = [RNG.integers(-300, 300, (3, 5, 4), np.int16) for _ in range(3)]
CLIPS = [np.stack([picture(6, 9, 4 * n + f) for f in range(4)]) for n in range(3)]


def saved(folder, arrays):
    folder.mkdir(exist_ok=True)
    for index, array in enumerate(arrays):
        np.save(folder / f"{index}.npy", array)
    return folder


def over(folder, arrays, ops, layout=None, **options):
    saved(folder, arrays)
    return pipeline(lambda: ops(fn.readers.numpy(folder, output_layout=layout)), **options)


def standard(x, axes=None):
    return (x - x.mean(axes, keepdims=True)) / x.std(axes, keepdims=True)


def padded(x, y, left, height, width, fill):
    wide = np.pad(x, [(20, 20), (20, 20), (0, 0)], constant_values=fill)
    return wide[20 + y : 20 + y + height, 20 + left : 20 + left + width]


FORMULAS = [
    lambda x: x + 2.5,
    lambda x: 1 - x / 4,
    lambda x: -x * 3 - 7,
    lambda x: np.float32(2) * x + x,
    lambda x: x - x * 0.25,
    lambda x: x * x / (x + 0.3) + 9 / (x + 0.3),
]
CASES = [(formula, formula) for formula in FORMULAS] + [
    (fn.copy, lambda x: x),
    (fn.nop, lambda x: x),
    (fn.log1p, lambda x: np.log1p(abs(x))),
    (lambda x: fn.tensor_add_tensor_float(x, fn.copy(x)), lambda x: 2 * x),
    (lambda x: fn.tensor_mul_scalar_float(x, scalar=0.5), lambda x: x / 2),
    (
        lambda x: fn.tensor_mul_scalar_float(x, scalar=1.5, output_datatype="uint8"),
        lambda x: np.rint(1.5 * x).clip(0, 255),
    ),
    (fn.normalize, standard),
    (
        lambda x: fn.normalize(x, axes=[0, 1], scale=2, shift=1),
        lambda x: 2 * standard(x, (0, 1)) + 1,
    ),
    (lambda x: fn.normalize(x, mean=5), lambda x: (x - 5) / x.std()),
    (lambda x: fn.normalize(x, stddev=[4]), lambda x: (x - x.mean()) / 4),
    (lambda x: fn.transpose(x, perm=[1, 0, 2]), lambda x: x.transpose(1, 0, 2)),
    (lambda x: fn.transpose(x, perm=[2, 0, 1]), lambda x: x.transpose(2, 0, 1)),
    (fn.transpose, np.transpose),
    (lambda x: fn.slice(x, anchor=[1, 0, 0], shape=[1, 2, -1]), lambda x: x[1:2, :2]),
    (lambda x: fn.slice(x, anchor=[1], axes=[-2]), lambda x: x[:, 1:]),
    (
        lambda x: fn.slice(
            x, anchor=[-2, 1], shape=[5, 10], axes=[0, 1], out_of_bounds_policy=types.TRIMTOSHAPE
        ),
        lambda x: x[:3, 1:11],
    ),
    (
        lambda x: fn.slice(
            x,
            anchor=[-2, 1],
            shape=[12, 7],
            axes=[0, 1],
            out_of_bounds_policy="pad",
            fill_values=[9],
        ),
        lambda x: padded(x, -2, 1, 12, 7, 9),
    ),
]


def assert_close(actual, expected):
    assert [a.shape for a in actual] == [e.shape for e in expected]
    for a, e in zip(actual, expected, strict=True):
        np.testing.assert_allclose(a, e, rtol=2e-5, atol=2e-5)  # A few float32 roundings.


@pytest.mark.parametrize(("ops", "formula"), CASES)
@pytest.mark.parametrize("kind", ["images", "int8", "ragged", "alike"])
def test_ops_match_numpy(tmp_path, kind, ops, formula):
    signed = [each.view(np.int8) for each in PICTURES]
    arrays = {"images": PICTURES, "int8": signed, "ragged": RAGGED, "alike": ALIKE}[kind]
    layout = "NHWC" if kind in ("images", "int8") else None
    fused, unfused = (
        samples(over(tmp_path, arrays, ops, layout, optimize=o)) for o in (True, False)
    )
    assert_close(fused, [formula(each.astype(np.float64)) for each in arrays])
    assert_same(fused, unfused)


def test_a_chain_on_each_back_end(tmp_path, backend):
    def ops(x):
        x = fn.normalize(fn.transpose(x, perm=[1, 0, 2]), axes=[0, 1])
        x = fn.log1p(2 / (x * x + 1) - x)
        return fn.slice(x, anchor=[-1, 2, 0], shape=[9, 9, 3], out_of_bounds_policy="pad")

    scaled = [standard(each.transpose(1, 0, 2), (0, 1)) for each in PICTURES]
    expected = [padded(np.log1p(abs(2 / (x * x + 1) - x)), -1, 2, 9, 9, 0) for x in scaled]
    assert_close(run(save_images(tmp_path, PICTURES), ops, **backend), expected)


def test_neighbours_share_one_stage(tmp_path):
    def ops(x):
        x = fn.transpose(fn.slice(fn.copy(x), anchor=[1, 1, 0]), perm=[2, 1, 0])
        return fn.log1p(fn.normalize(x / 255, mean=[1, 2, 3], stddev=2) + 1)

    pipe = over(tmp_path, PICTURES, ops, "NHWC")
    assert pipe.explain().count("\nstage") == 1
    expected = [np.log1p(abs((x[1:, 1:] / 255 - [1, 2, 3]) / 2 + 1)).T for x in PICTURES]
    assert_close(samples(pickle.loads(pickle.dumps(pipe))), expected)


def test_sequences(tmp_path):
    def ops(x):
        gain = fn.random.uniform(x, per_frame=True) + fn.random.coin_flip()
        cut = fn.slice(x, anchor=[1, 2], shape=[2, 9], axes=[0, 2], out_of_bounds_policy="pad")
        return gain, x * gain, fn.normalize(x), fn.transpose(x, perm=[0, 3, 2, 1]), cut

    gains, scaled, normal, turned, cut = map(list, next(iter(over(tmp_path, CLIPS, ops, "NFHWC"))))
    assert_close(scaled, [x * g[:, None, None, None] for x, g in zip(CLIPS, gains, strict=True)])
    assert_close(normal, [standard(x, (1, 2, 3)) for x in CLIPS])
    assert_same(turned, [x.transpose(0, 3, 2, 1) for x in CLIPS])
    assert_same(cut, [np.stack([padded(f, 0, 2, 6, 9, 0) for f in x[1:3]]) for x in CLIPS])


@pytest.mark.parametrize("layout", ["NHWC", None])
@pytest.mark.parametrize("policy", ["pad", "trim_to_shape"])
def test_windows_of_each_sample(tmp_path, layout, policy):
    windows = RNG.integers([-4, -4, 5, 5], [5, 5, 14, 14], (24, 4))
    arrays = PICTURES * 8

    def graph():
        source = [(x, [*w[:2], 0], w[2], w[3]) for x, w in zip(arrays, windows, strict=True)]
        kind = "image" if layout else "array"
        x, anchor, height, width = fn.external_source(samples=source, kinds=[kind])
        return fn.slice(x, anchor=[anchor], shape=[height, width, 3], out_of_bounds_policy=policy)

    expected = [
        padded(a, y, x, h, w, 0) if policy == "pad" else a[max(y, 0) : y + h, max(x, 0) : x + w]
        for a, (y, x, h, w) in zip(arrays, windows, strict=True)
    ]
    pipe = pipeline(graph)
    assert_same(samples(pipe), expected)


def test_boxes_follow_transpose_and_slice():
    def graph(follow):
        source = [(PICTURES[0], np.array([[2, 1, 9, 5]], np.float32))]
        images, boxes = fn.external_source(samples=source)
        boxes = fn.as_boxes(images, boxes)
        images = fn.transpose(images, perm=[1, 0, 2])
        images = fn.slice(images, anchor=[3, -2, 0], shape=[20, 20, 3], out_of_bounds_policy="pad")
        return images * 2, (fn.follow(images, boxes) if follow else boxes) / [1, 2, 1, 2]

    assert_same(samples(pipeline(lambda: graph(True)), 1), [[[3, 0, 7, 3]]])
    with pytest.raises(GraphError, match="moves pixels"):
        pipeline(lambda: graph(False)).build()


@pytest.mark.parametrize(
    ("shape", "policy", "ragged"),
    [([4, 5], "pad", False), ([4, 5], "trimtoshape", False), ([4, -1], "pad", True)],
)
def test_a_slice_of_images_is_stacked_unless_it_reaches_their_end(shape, policy, ragged):
    def graph():
        images = fn.external_source(samples=PICTURES)
        cut = fn.slice(images, anchor=[1, 1], shape=shape, axes=[0, 1], out_of_bounds_policy=policy)
        assert form_of(cut.node).ragged == ragged
        return cut

    pipeline(graph).build()


def test_dtypes_of_arithmetic_on_numbers(tmp_path, device):
    def ops(x):
        return x * 200, x / 2, x * 1.0, fn.cast(x, "float64") + 1, x.labels - 1, x + x.labels

    (batch,) = over(tmp_path, ALIKE, ops, device=device)
    assert " ".join(t.info.dtype for t in batch) == "int64 float32 float32 float64 int64 int64"
    assert_same(list(batch[0]), [x.astype(int) * 200 for x in ALIKE])
    assert all((t.__dlpack_device__()[0] == 1) == (device == "cpu") for t in batch)


def test_a_copy_has_its_own_memory(tmp_path):
    ((first, second),) = over(tmp_path, ALIKE, lambda x: (x, fn.copy(x)))
    assert not np.shares_memory(first.numpy(), second.numpy())


def test_given_statistics_and_flat_arrays(tmp_path):
    def ops(x):
        return fn.normalize(x, axes=[1], mean=list(range(12)), stddev=2), fn.normalize(x * 0 + 0.1)

    ((given, flat),) = over(tmp_path, ALIKE, ops)
    assert_close(list(given), [(x - np.arange(12).reshape(3, 1, 4)) / 2 for x in ALIKE])
    assert not flat.numpy().any()


def test_dimensions_and_forms(tmp_path):
    edges = []

    def ops(x):
        edges.extend(
            [
                fn.transpose(fn.log1p(x) * fn.random.uniform(), perm=[2, 0, 1]),
                fn.slice(fn.normalize(x), anchor=[1], axes=[0]),
                fn.slice(x, shape=[2, 2, 2]),
            ]
        )
        edges.append(fn.pad(x) + 1)
        return tuple(edges[:3])

    pipe = over(tmp_path, RAGGED, ops, batch_size=1)
    pipe.build()
    for _ in RAGGED:
        assert pipe.rocal_run() == 0
        found = [tensor.dimensions() for tensor in pipe.get_output_tensors()]
        assert found == [[1, 4, 5, 5], [1, 4, 5, 4], [1, 2, 2, 2]]
    forms = [form_of(edge.node) for edge in edges]
    ragged = Form(True, (None, None, None))
    assert forms == [ragged, ragged, Form(False, (2, 2, 2)), Form(False, (None, None, None))]


@pytest.mark.parametrize(
    ("ops", "message"),
    [
        (lambda x: fn.transpose(x, perm=[0, 2, 1]), "into NHCW"),
        (lambda x: fn.transpose(x, perm=[0, 0, 1]), "distinct axes"),
        (lambda x: fn.transpose(x, perm=[2, 0, 1], output_layout="NHWC"), "gives NCHW"),
        (lambda x: fn.normalize(x, axes=[0]), "over height and width"),
        (lambda x: fn.normalize(x, stddev=0), "stddev must be"),
        (lambda x: fn.slice(x, shape=[2, 2, 1]), "all their channels"),
        (lambda x: fn.slice(x, shape=[2, 2]), "2 numbers for 3 axes"),
        (lambda x: x + [1, 2], "1 or 3 values"),  # noqa: RUF005
        (lambda x: x / 0, "divides by 0"),
        (lambda x: x + fn.grayscale(x, num_output_channels=1), "same channels"),
        (lambda x: x.names + 1, "not text"),
        (lambda x: x.labels * "2", "must be a number"),
        (lambda x: fn.shapes(x) + [1, 2], "do not match"),  # noqa: RUF005
    ],
)
def test_wrong_graphs(tmp_path, ops, message):
    with pytest.raises(GraphError, match=message):
        over(tmp_path, PICTURES, ops, "NHWC").build()


@pytest.mark.parametrize(
    ("layout", "ops", "message"),
    [
        ("NHWC", lambda x: fn.slice(x, shape=[8, 8, 3]), "reaches outside"),
        (None, lambda x: fn.slice(x, shape=[8, 8, 3]), "reaches outside"),
        ("NHWC", lambda x: fn.slice(x, anchor=[0, 7, 0], out_of_bounds_policy="pad"), "no pixel"),
    ],
)
def test_bad_samples(tmp_path, layout, ops, message):
    with pytest.raises(DataError, match=rf"node 'slice'.*1\.npy.*{message}"):
        samples(over(tmp_path, PICTURES, ops, layout))
    (batch,) = over(tmp_path, PICTURES, ops, layout, on_error="skip")
    assert batch.valid.tolist() == [True, False, True]


def test_arrays_that_do_not_broadcast(tmp_path):
    with pytest.raises(DataError, match=r"node 'add'.*1\.npy.*\[3, 4, 4\] and \[5, 1\]"):
        samples(over(tmp_path, RAGGED, lambda x: x + np.ones((5, 1))))


@pytest.mark.parametrize("op", ["transpose", "log1p", "normalize", "copy"])
def test_rpp_golden(data, tmp_path, device, op):
    root = data("rpp-golden")
    cases = [c for c in json.loads((root / "cases.json").read_text())["cases"] if c["op"] == op]
    assert cases
    for case in cases:
        inputs, outputs = (np.load(root / case[key]) for key in ("inputs_file", "expected_file"))
        arrays = [inputs[sample["input_keys"][0]] for sample in case["samples"]]
        expected = [outputs[sample["expected_key"]] for sample in case["samples"]]

        def ops(x, case=case):
            return getattr(fn, op)(x, **case["params"])

        layout = "NHWC" if case["layout"] == "HWC" else None
        actual = samples(over(tmp_path, arrays, ops, layout, device=device))
        assert actual[0].dtype == expected[0].dtype
        assert_same(actual, expected, case["tolerance"])


def test_windows_of_jpeg_files_and_their_masks(tmp_path):
    def cut(x):
        x = fn.slice(x, anchor=[20, -3], shape=[30, 17], axes=[0, 1], out_of_bounds_policy="pad")
        return fn.transpose(x, perm=[1, 0, 2])

    def graph():
        files = fn.readers.file(tmp_path)[0]
        images = cut(fn.decoders.image(files))
        return images, fn.follow(images, fn.decoders.image(files))

    whole = run(save_images(tmp_path, [picture(40, 50), picture(64, 33)], "jpg"))
    for output in (0, 1):
        expected = [padded(x, 20, -3, 30, 17, 0).transpose(1, 0, 2) for x in whole]
        assert_same(samples(pipeline(graph), output), expected)
