"""JaxLoader."""

import os
import subprocess
import sys

import numpy as np
import pytest
from support import assert_same, picture, pipeline, samples, save_images
from support.plugin_data import BOXES, detections

from rocal import ArgumentError, DataError, fn

IMAGES = [picture(10, 12 + index, index) for index in range(5)]


@pytest.fixture
def jax():
    return pytest.importorskip("jax")


@pytest.fixture
def make(jax, tmp_path):
    from rocal.plugin.jax import JaxLoader

    def build(ops=lambda x: fn.resize(x, size=(6, 8)), first_label=0, on="cpu", **options):
        save_images(tmp_path, IMAGES)
        listing = tmp_path / "list.txt"
        listing.write_text("".join(f"{i:04}.png {first_label + i}\n" for i in range(5)))

        def graph():
            files, labels = fn.readers.file(tmp_path, file_list=listing)
            return ops(fn.decoders.image(files)), labels, files.names

        return JaxLoader(pipeline(graph, 2, on), **options)

    return build


@pytest.mark.parametrize("dtype", ["uint8", "bfloat16", "float32"])
def test_kept_batches_hold_the_pipelines_values(jax, make, device, dtype):
    loader = make(lambda x: fn.cast(fn.resize(x, size=(6, 8)), dtype=dtype), on=device)
    batches = list(loader)
    images, labels, names = batches[1]
    assert isinstance(images, jax.Array)
    assert (images.dtype, labels.dtype, labels.tolist()) == (dtype, "int32", [2, 3])
    assert names == ["0002.png", "0003.png"]
    expected = samples(loader.pipeline)
    assert_same([x for batch in batches for x in np.asarray(batch[0])], expected)


def test_host_arrays_share_memory_and_are_not_tied_to_a_device(jax, make):
    if jax.default_backend() != "cpu":
        pytest.skip("JAX would move them to its GPU")
    loader = make()
    batch = next(iter(loader.pipeline))
    images = loader._convert(batch)[0]
    assert images.unsafe_buffer_pointer() == batch[0].numpy().ctypes.data
    assert not images.committed


def test_ragged_outputs_names_and_valid(jax, make, device):
    batches = list(make(lambda x: x, on=device, names=["x", "y", "name"], valid=True))
    assert_same([np.asarray(x) for batch in batches for x in batch["x"]], IMAGES)
    assert isinstance(batches[2]["x"][0], jax.Array)
    assert batches[2]["valid"].tolist() == [True]


def test_boxes_are_lists_even_when_empty(jax, device):
    from rocal.plugin.jax import JaxLoader

    loader = JaxLoader(detections(device=device))
    assert_same([np.asarray(each) for (boxes,) in loader for each in boxes], BOXES)


def test_large_labels_never_wrap(jax, make):
    with pytest.raises(DataError, match=f"{2**31} does not fit in int32.*jax_enable_x64"):
        next(iter(make(first_label=2**31 - 1)))
    with jax.enable_x64():
        assert next(iter(make(first_label=2**31 - 1)))[1].tolist() == [2**31 - 1, 2**31]


def test_a_wrong_device_is_refused(make):
    with pytest.raises(ArgumentError, match=r"jax\.Device"):
        make(device="cpu")


def test_importing_jax_first_and_sharding_over_two_devices(jax, tmp_path):
    """The other tests import rocal first."""
    code = f"""
import jax, rocal
from rocal import fn
from rocal.plugin.jax import JaxLoader

@rocal.pipeline_def(batch_size=4, device="cpu")
def graph(ops):
    return ops(fn.decoders.image(fn.readers.file({str(save_images(tmp_path, IMAGES))!r})[0]))

devices = jax.devices()
rows = jax.NamedSharding(jax.sharding.Mesh(devices, "rows"), jax.P("rows"))
expected = next(iter(graph(fn.pad)))[0].numpy()
images, valid = next(iter(JaxLoader(graph(fn.pad), valid=True, device=rows)))
assert images.sharding == valid.sharding == rows
assert (images.addressable_shards[1].data == expected[2:]).all()
assert next(iter(JaxLoader(graph(fn.copy), device=devices[1])))[0][0].device == devices[1]
try:
    next(iter(JaxLoader(graph(fn.copy), device=rows)))
except rocal.ArgumentError as error:
    print(error)
"""
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "2", "JAX_PLATFORMS": "cpu"}
    output = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert "cannot be sharded" in output
