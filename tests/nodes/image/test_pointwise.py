"""Ops from the user's own source. Each distinct one is compiled, so the tests share a few."""

import pickle
import subprocess
from types import MappingProxyType

import numpy as np
import pytest
from support import assert_same, oracle, samples
from support.oracle import apply, over, pictures

from rocal import fn
from rocal.backends import compiled_steps
from rocal.backends.gpu.device import open_gpu
from rocal.errors import DeviceError, GraphError

RAMP = """
for (int c = 0; c < kChannels; ++c)  // Any C++ will do.
  pixel[c] = gain * pixel[c] + shift + (x - 2 * y) + c * (width - 3 * height);"""


def ramp(images, gain=0.5, **options):
    return fn.pointwise(images, RAMP, params={"gain": gain, "shift": 3}, **options)


def by_hand(image, gain=0.5):
    (height, width, _), (y, x, c) = image.shape, np.indices(image.shape)
    result = gain * (image.astype(float) + 128 * (image.dtype == np.int8))
    result += 3 + (x - 2 * y) + c * (width - 3 * height)
    if image.dtype.kind != "f":
        result = np.rint(result).clip(0, oracle.WHITE[image.dtype.name])
    return result - 128 * (image.dtype == np.int8)


def check(images, **options):
    gains = np.resize([0.5, 2, -1], len(images)).tolist()
    expected = [by_hand(*each).astype(images[0].dtype) for each in zip(images, gains, strict=True)]
    assert_same(apply(images, ramp, gains, **options), expected, 1e-4)


def test_places_and_parameters(device):
    check(pictures(), device=device)


@pytest.mark.parametrize("dtype", oracle.DTYPES)
@pytest.mark.parametrize("channels", [1, 3])
def test_dtypes(dtype, channels):
    check(pictures(dtype, channels))


def test_same_everywhere():
    oracle.assert_same_everywhere(ramp, pictures())


def test_fuses_with_its_neighbours(device):
    def graph(x):
        x = fn.pointwise(fn.resize(x, size=(9, 11)), "for (float& v : pixel) v *= v / 256;")
        return fn.crop_mirror_normalize(x, crop=(7, 7), mirror=1, mean=100)

    pipe = over(pictures(), graph, device=device)
    [stage] = [line for line in pipe.explain().splitlines() if line.startswith("stage")]
    assert "resize + pointwise + crop_mirror_normalize" in stage
    resized = apply(pictures(), lambda x: fn.resize(x, size=(9, 11)))
    assert_same(
        samples(pipe),
        [np.rint(image[1:8, 8:1:-1].astype(int) ** 2 / 256) - 100 for image in resized],
    )


def test_maths_functions():
    actual = apply(pictures(), lambda x: fn.pointwise(x, "for (float& v : pixel) v = sqrtf(v);"))
    assert_same(actual, [np.sqrt(image, dtype=float) for image in pictures()], 0.5)


def test_a_compile_error_names_the_node_and_the_line_and_is_not_compiled_again(device, monkeypatch):
    owner, name = (subprocess, "run") if device == "cpu" else (open_gpu(0).driver, "compile")
    original, sources = getattr(owner, name), []

    def spy(*arguments, **options):
        sources.append(str([arguments, options]))
        return original(*arguments, **options)

    monkeypatch.setattr(owner, name, spy)
    code = "pixel[0] = 1;\npixel[0] = misspelt;"
    pipe = over(
        pictures(), lambda x: fn.pointwise(x, code, name="mine"), device=device, batch_size=2
    )
    for _ in range(2):
        with pytest.raises(
            DeviceError, match=r"node 'mine' \(test_pointwise.py:\d+\)[:(]2\b.*misspelt"
        ) as raised:
            samples(pipe)
        assert raised.value.__context__ is None
    assert sum("misspelt" in source for source in sources) == 1


def test_without_a_compiler(monkeypatch, tmp_path):
    monkeypatch.setenv("CXX", str(tmp_path / "c++"))
    with pytest.raises(DeviceError, match=r"fn.pointwise needs a C\+\+ compiler.*name it in CXX"):
        apply(pictures(), lambda x: fn.pointwise(x, "pixel[0] = 2;"))


def test_another_process_takes_the_step_from_the_cache(monkeypatch):
    step = "cached", "ROCAL_STEP(cached) { pixel[0] = 0; }", 1
    compiled_steps.compile_step(*step)
    monkeypatch.delattr(subprocess, "run")
    assert compiled_steps.compile_step.__wrapped__(*step)


def test_pickling_and_state():
    def make(op=ramp):
        return over(pictures(), op, batch_size=4)

    pipe = make()
    expected = samples(pickle.loads(pickle.dumps(pipe)))
    assert_same(expected, [by_hand(image) for image in pictures()])
    next(iter(pipe))
    resumed = make()
    resumed.load_state_dict(pipe.state_dict())
    assert_same(samples(resumed), expected[4:])
    for other in (
        lambda x: ramp(x, 2),
        lambda x: fn.pointwise(x, "", params={"gain": 0.5, "shift": 3}),
    ):
        with pytest.raises(GraphError, match="another graph"):
            make(other).load_state_dict(pipe.state_dict())


@pytest.mark.parametrize(
    ("code", "params", "message"),
    [
        (print, None, "code must be a str"),
        ("", [1], "params must be a dict"),
        ("", MappingProxyType({"gain": 1}), "params must be a dict"),
        ("", {"width": 1}, "'width' cannot be the name"),
        ("", {"a b": 1}, "'a b' cannot be the name"),
        ("", {"gain": "1"}, "gain must be a number"),
    ],
)
def test_wrong_arguments(code, params, message):
    with pytest.raises(GraphError, match=message):
        apply(pictures(), lambda x: fn.pointwise(x, code, params=params))
