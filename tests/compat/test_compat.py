"""rocAL's pointer-and-getter calls, used as its scripts use them."""

import ctypes
import importlib
import subprocess
import sys
import sysconfig

import numpy as np
import pytest
from PIL import Image
from support import assert_same, picture

import rocal.fn as fn
import rocal.types as types
from rocal import ArgumentError, DataError, GraphError, RocalError
from rocal.backends.gpu.device import open_gpu
from rocal.pipeline import Pipeline

SIZES = [(6, 9), (8, 5), (4, 4), (7, 11), (10, 3)]
IMAGES = [picture(*size) for size in SIZES]
PADDED = np.stack([np.pad(x, [(0, 10 - len(x)), (0, 11 - x.shape[1]), (0, 0)]) for x in IMAGES])
NAMES = ["a/1.png", "a/22.png", "b/1.png", "b/333.png", "c/1.png"]
BATCHES = [[0, 1], [2, 3], [4, 4]]


@pytest.fixture
def script(tmp_path):
    for name, image in zip(NAMES, IMAGES, strict=True):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.fromarray(image).save(tmp_path / name)

    def build(device="cpu", ops=lambda images: images, classes=0, decoder=None, **options):
        pipe = Pipeline(batch_size=2, num_threads=1, rocal_cpu=device == "cpu", **options)
        with pipe:
            jpegs, labels = fn.readers.file(file_root=str(tmp_path))
            images = fn.decoders.image(jpegs, file_root=str(tmp_path), **(decoder or {}))
            if classes:
                _ = fn.one_hot(labels, num_classes=classes)
            pipe.set_outputs(ops(images))
        return pipe.build()

    return build


def labels_of_an_epoch(pipe):
    labels = []
    while pipe.rocal_run() == types.OK:
        labels += pipe.get_image_labels().tolist()
    return labels


def test_modules_and_constants():
    for name in ("readers", "decoders", "random", "fn.readers", "noise", "reductions"):
        assert importlib.import_module(f"rocal.{name}").__doc__
    assert types.OK == 0
    assert types.data_type_function(types.FLOAT16) == "FLOAT16"
    assert types.data_type_function(types.FLOAT) == "FLOAT"


def test_an_epoch_by_hand(script, device):
    pipe = script(device)
    with pytest.raises(RocalError, match="rocal_run"):
        pipe.get_image_labels()
    assert pipe.get_last_batch_padded_size() == 1
    for remaining, labels in [(6, [0, 0]), (4, [1, 1]), (2, [2, 2])]:
        assert (pipe.get_remaining_images(), pipe.is_empty()) == (remaining, False)
        assert pipe.rocal_run() == 0
        assert pipe.get_image_labels().tolist() == labels  # Though base names repeat.
        assert pipe.get_image_labels().dtype == np.int32
    assert (pipe.get_remaining_images(), pipe.is_empty()) == (0, True)
    assert pipe.rocal_run() != 0
    assert pipe.run() is None
    pipe.rocal_reset_loaders()
    pipe.rocal_reset_loaders()
    assert (pipe.state_dict()["epoch"], len(labels_of_an_epoch(pipe))) == (1, 6)
    pipe.rocal_release()
    pipe.rocal_release()


@pytest.mark.parametrize(
    ("decoder", "labels"),
    [
        ({"last_batch_policy": types.LAST_BATCH_DROP}, [0, 0, 1, 1]),
        ({"last_batch_policy": types.LAST_BATCH_PARTIAL}, [0, 0, 1, 1, 2, 2]),
        ({"pad_last_batch": False}, [0, 0, 1, 1, 2, 0]),
        ({"shard_id": 1, "num_shards": 2}, [1, 1, 2, 2]),
        ({"shard_size": 4}, [0, 0, 1, 1]),
    ],
    ids=str,
)
def test_the_decoder_takes_the_sampling_and_reset_rewinds(script, decoder, labels):
    pipe = script(decoder=decoder)
    pipe.run()
    pipe.rocal_reset_loaders()
    assert labels_of_an_epoch(pipe) == labels


def test_getters(script):
    pipe = script(ops=lambda images: fn.resize(images, resize_width=8, resize_height=2))
    pipe.run()
    lengths, sizes, roi_sizes = (np.zeros(count, np.int32) for count in (2, 4, 4))
    assert pipe.get_image_name(pipe.get_image_name_length(lengths)) == b"1.png22.png"
    pipe.get_img_sizes(sizes)
    pipe.get_roi_img_sizes(roi_sizes)
    assert [*lengths, *sizes, *roi_sizes] == [5, 6, 9, 6, 5, 8, 8, 2, 8, 2]
    with pytest.raises(ArgumentError, match="at least 4"):
        pipe.get_img_sizes(lengths)


@pytest.mark.parametrize(
    "array", [np.zeros(4, np.uint8), np.zeros(4, bool), np.frombuffer(bytes(16), np.int32), [0] * 4]
)
def test_getters_refuse_an_array_that_cannot_hold_the_result(script, array):
    pipe = script()
    pipe.run()
    with pytest.raises(ArgumentError, match="int32"):
        pipe.get_img_sizes(array)


def test_the_attributes_that_scripts_read(script, device):
    pipe = script(device, mean=[1, 2, 3], std=[2, 4, 8])
    assert (pipe._multiplier, pipe._offset) == ([0.5, 0.25, 0.125], [-0.5, -0.5, -0.375])
    assert (pipe._batch_size, pipe._device_id) == (2, 0)
    memory = types.HOST_MEMORY if device == "cpu" else types.DEVICE_MEMORY
    assert pipe._output_memory_type == memory
    with pytest.raises(GraphError, match="crop_mirror_normalize"):
        iter(pipe)  # It would otherwise ignore mean and std.


@pytest.mark.parametrize(("given", "kept"), [(3, 3), (None, 0), (-1, 0)])
def test_a_cpu_pipeline_remembers_which_gpu_to_copy_to(script, given, kept):
    assert script(device_id=given)._device_id == kept


def test_dimensions_never_change_and_padding_is_zero(script, device):
    pipe = script(device)
    for rows in BATCHES:
        (tensor,) = pipe.run()
        assert (tensor.dimensions(), tensor.max_shape()) == ([2, 10, 11, 3], [11, 10])
        assert (tensor.batch_size(), tensor.layout(), tensor.dtype()) == (2, "NHWC", "uint8")
        roi = np.zeros(2 * 2 * tensor.roi_dims_size(), np.int32)
        tensor.copy_roi(roi)
        assert roi.reshape(2, 4).tolist() == [[0, 0, *SIZES[row][::-1]] for row in rows]
        array, guarded = np.ones_like(PADDED[rows]), np.full((3, 10, 11, 3), 7, np.uint8)
        tensor.copy_data(array)
        tensor.copy_data(ctypes.c_void_p(guarded.ctypes.data), types.HOST_MEMORY)
        shared = np.from_dlpack(tensor, device="cpu")
        each = np.stack([tensor.at(0), tensor.at(1)])
        assert_same([array, guarded[:2], shared, each], [PADDED[rows]] * 4)
        assert (guarded[2] == 7).all()
        assert "dltensor" in repr(tensor.__dlpack__(0))


@pytest.mark.parametrize(
    "ops",
    [
        lambda images: fn.resize(images, resize_shorter=7),
        lambda images: fn.resize(images, resize_width=6),
        lambda images: fn.pad(fn.crop(images), border=1),
        lambda images: fn.crop_mirror_normalize(images, crop=(3, 3), output_layout=types.NCHW),
    ],
)
def test_dimensions_bound_every_batch(script, ops):
    tensors = [outputs[0] for outputs in iter(script(ops=ops).run, None)]
    (dimensions,) = {tuple(tensor.dimensions()) for tensor in tensors}
    assert all((tensor.shapes <= dimensions[1:]).all() for tensor in tensors)


@pytest.mark.parametrize(
    "target", [np.zeros((2, 10, 10, 3), np.uint8), np.zeros((2, 10, 11, 3), np.float32), None, 0]
)
def test_copy_data_checks_what_it_can(script, target):
    with pytest.raises(ArgumentError, match=r"needs uint8 \[2, 10, 11, 3\]|an address"):
        script().run()[0].copy_data(target)


def test_a_device_address_is_written_after_the_default_stream_has_read_it(script, gpu, device):
    """Scripts reuse one buffer, while their last training step may still be queued."""
    pipe, card = script(device), open_gpu(0)
    seen = np.zeros_like(PADDED[:4]).reshape(2, -1)
    with card.active():
        address = card.driver.allocate(seen[0].nbytes, pinned=False)
        for row in seen:
            pipe.run()[0].copy_data(address)
            card.driver.copy(row.ctypes.data, address, row.nbytes, 0)
        card.driver.synchronize(0)
        card.driver.free(address, pinned=False)
    np.testing.assert_array_equal(seen.ravel(), PADDED[:4].ravel())


@pytest.mark.parametrize("window", [(0, 0), (5, 7)])
def test_copy_to_external_tensor(script, device, window):
    class External:
        array = np.ones((2, 3, window[0] or 10, window[1] or 11), np.float16)

        def data_ptr(self):
            return self.array.ctypes.data

    pipe = script(device, output_memory_type=types.HOST_MEMORY)
    pipe.run()
    gains, shifts = [0.5, 1, 2], [1, 2, 3]
    pipe.copyToExternalTensor(External(), gains, shifts, True, types.NCHW, types.FLOAT16, *window)
    expected = np.zeros((2, 10, 11, 3))
    for row, (height, width) in enumerate(SIZES[:2]):
        expected[row, :height, :width] = IMAGES[row][..., ::-1] * gains + shifts
    expected = expected[:, : window[0] or None, : window[1] or None].transpose(0, 3, 1, 2)
    np.testing.assert_array_equal(External.array, expected)


@pytest.mark.parametrize("where", [types.CPU, types.HOST_MEMORY, types.PINNED_MEMORY, 0])
def test_one_hot_sets_the_column_of_the_label(script, where):
    pipe, encoded = script(classes=3), np.full(6, 9, np.int32)
    for label in range(3):
        pipe.run()
        pipe.get_one_hot_encoded_labels(encoded.ctypes.data, where)
        assert encoded.tolist() == np.eye(3)[label].tolist() * 2
    with pytest.raises(ArgumentError, match="dest_device_type"):
        pipe.get_one_hot_encoded_labels(encoded.ctypes.data, "cuda")


def test_one_hot_refuses_a_label_without_a_column(script):
    pipe = script(classes=1)
    pipe.run()
    pipe.run()
    with pytest.raises(DataError, match=r"b/1.png: its label is 1"):
        pipe.get_one_hot_encoded_labels(np.zeros(2, np.int32), types.CPU)


def test_normalising_gives_floats_and_older_spellings_work(script):
    def ops(images):
        images = fn.centre_crop(images, crop=(2, 2))
        return fn.crop_mirror_normalize(images, mean=[128], std=[2], image_type=types.RGB)

    (tensor,) = script(ops=ops).run()
    assert tensor.dtype() == "float32"
    assert_same([tensor.at(0)], [(IMAGES[0][2:4, 4:6] - 128.0) / 2])


def test_seed_governs_shuffling_and_decoder_crops(script, tmp_path):
    def crops(seed):
        with Pipeline(5, seed=seed, rocal_cpu=True) as pipe:
            jpegs, _ = fn.readers.file(file_root=tmp_path)
            pipe.set_outputs(fn.decoders.image_random_crop(jpegs, random_shuffle=True))
        return pipe.run()[0].shapes.tolist(), pipe.get_image_name(0)

    assert crops(1) == crops(1)
    assert all(one != other for one, other in zip(crops(1), crops(2), strict=True))


@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
def test_tensor_lists_windows_and_from_dlpack(script, device, layout):
    def arranged(images):
        return np.ascontiguousarray(images if layout == "NHWC" else np.moveaxis(images, 3, 1))

    tensors = script(device, lambda images: fn.copy(images, output_layout=layout)).run()
    (tensor,) = tensors
    assert_same(tensors.at(0), arranged(PADDED[:2]))
    window = np.ones_like(arranged(PADDED[:2, 1:8, 2:6]))
    tensor.copy_data(ctypes.c_void_p(window.ctypes.data), 2, 1, 4, 7)
    assert_same(window, arranged(PADDED[:2, 1:8, 2:6]))
    for wrong in [(8, 0, 4, 1), (0, 10, 1, 1), (-1, 0, 1, 1), (0, 0)]:
        with pytest.raises(ArgumentError, match=r"roi_|offset|four numbers"):
            tensor.copy_data(window, *wrong)
    assert type(tensor).from_dlpack(arranged(PADDED[2:4]), layout, tensor) is tensor
    assert_same(tensor.numpy(), arranged(PADDED[2:4]))
    with pytest.raises(ArgumentError, match="the tensor is"):
        type(tensor).from_dlpack(window, layout, tensor)


def test_a_window_of_matrices(tmp_path):
    values, window = np.arange(20, dtype=np.float32).reshape(4, 5), np.zeros((1, 2, 3), np.float32)
    np.save(tmp_path / "a.npy", values)
    with Pipeline(1, rocal_cpu=True) as pipe:
        pipe.set_outputs(fn.readers.numpy(file_root=tmp_path))
    pipe.run()[0].copy_data(window, 1, 2, 3, 2)
    assert_same(window, [values[2:, 1:4]])


def test_timing_and_the_calls_that_do_nothing(script):
    pipe = script()
    pipe.run()
    assert pipe.timing_info().transfer_time == 0
    pipe.run().at(0)
    timing = pipe.timing_info()
    assert min(timing.load_time, timing.decode_time, timing.process_time, timing.transfer_time) > 0
    assert pipe.get_handle() is pipe
    with pytest.raises(NotImplementedError, match="pipeline_def"):
        pipe.define_graph()


def test_missing_names_say_so():
    for module, name, feature in [
        (fn, "roi_random_crop", "ops on volumes"),
        (fn.readers, "hdf5", "HDF5 reader"),
        (importlib.import_module("rocal.readers"), "coco_yolo", "such name"),
    ]:
        with pytest.raises(AttributeError, match=f"{name} is missing.*no {feature}"):
            getattr(module, name)
    with pytest.raises(AttributeError, match="no attribute 'resise'"):
        fn.resise  # noqa: B018


def test_rocal_pybind_imports_and_gives_way_to_amds(tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, "rocal_pybind", raising=False)
    with pytest.raises(AttributeError, match="C bindings"):
        importlib.import_module("rocal_pybind").rocalCreate  # noqa: B018
    del sys.modules["rocal_pybind"]
    source = """#include <Python.h>
    static PyModuleDef module = {PyModuleDef_HEAD_INIT, "rocal_pybind", "An extension", -1};
    PyMODINIT_FUNC PyInit_rocal_pybind(void) { return PyModule_Create(&module); }"""
    options = ["-shared", "-fPIC", f"-I{sysconfig.get_path('include')}", "-xc", "-"]
    options += ["-undefined", "dynamic_lookup"] * (sys.platform == "darwin")
    command = ["cc", *options, "-o", tmp_path / "rocal_pybind.so"]
    subprocess.run(command, input=source, text=True, check=True)
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path)])
    assert importlib.import_module("rocal_pybind").__doc__ == "An extension"
    del sys.modules["rocal_pybind"]
