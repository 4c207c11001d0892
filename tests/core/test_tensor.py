"""What a Tensor tells, and the ways to get its values out."""

import copy
import ctypes
import pickle

import numpy as np
import pytest
from support import assert_same, picture, pipeline, save_images
from support.recipes import decoding

from rocal import ArgumentError, RocalError, fn, types

HOST = (1, 0)
DENSE = np.stack([picture(7, 13, seed) for seed in range(3)])
RAGGED = [picture(5, 9), picture(8, 4), picture(1, 1)]
GAINS, SHIFTS = [0.5, 2.0, -1.0], [0.25, -100.0, 130.0]  # Exact in float32, as are the results.


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def dense(tmp_path, device):
    (batch,) = decoding(save_images(tmp_path / "dense", DENSE), device=device)
    return batch[0]


@pytest.fixture
def ragged(tmp_path, device):
    (batch,) = decoding(save_images(tmp_path / "ragged", RAGGED), device=device)
    return batch[0]


def stored_as(values, dtype):
    if np.dtype(dtype).kind != "f":
        values = np.rint(values).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    return values.astype(dtype)


def test_a_ragged_batch_gives_each_sample_at_its_own_size(ragged):
    assert len(ragged) == 3
    assert ragged.shapes.tolist() == [[5, 9, 3], [8, 4, 3], [1, 1, 3]]
    assert ragged.roi.tolist() == [[0, 0, 9, 5], [0, 0, 4, 8], [0, 0, 1, 1]]
    assert_same([*ragged, ragged[-2], ragged[np.int32(0)]], [*RAGGED, RAGGED[1], RAGGED[0]])
    assert "uint8 NHWC ragged" in repr(ragged)
    with pytest.raises(IndexError):
        ragged[3]


@pytest.mark.parametrize(
    "use", [lambda t: t.numpy(), np.asarray, np.from_dlpack, lambda t: t.copy_to(DENSE.copy())]
)
def test_a_ragged_batch_names_fn_pad(ragged, use):
    with pytest.raises(RocalError, match=r"\[5, 9, 3\] and \[8, 4, 3\].*fn.pad"):
        use(ragged)


def test_padding_makes_it_dense_and_keeps_the_roi(tmp_path, device):
    save_images(tmp_path, RAGGED)
    ((images, _),) = decoding(tmp_path, lambda x: fn.pad(x, output_layout="NCHW"), device=device)
    assert images.shapes.tolist() == [[3, 8, 9]] * 3
    planes = [images.numpy()[i, :, :h, :w] for i, (_, _, w, h) in enumerate(images.roi)]
    assert_same(planes, [image.transpose(2, 0, 1) for image in RAGGED])


def test_names_files_and_labels(tmp_path, device):
    paths = sorted(save_images(tmp_path / "chats é", RAGGED).iterdir())

    def graph():
        files, labels = fn.readers.file(tmp_path)
        return files, files.names, labels

    ((files, names, labels),) = pipeline(graph, device=device)
    assert [file.tobytes() for file in files] == [path.read_bytes() for path in paths]
    assert list(names) == names.numpy().tolist() == [f"chats é/{path.name}" for path in paths]
    assert (labels.numpy().dtype, labels.numpy().tolist()) == (np.int64, [0, 0, 0])
    assert (labels.__dlpack_device__() == HOST) == (device == "cpu")
    with pytest.raises(BufferError, match="text"):
        names.__dlpack__()
    with pytest.raises(ArgumentError, match="text"):
        names.copy_to(np.empty(3, np.uint8))


def marked_as_copy(tensor, **options):
    """dlpack.h has the flags 24 bytes into a DLManagedTensorVersioned, and IS_COPIED is 2."""
    capsule = tensor.__dlpack__(max_version=(1, 0), **options)
    signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address = signature(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor_versioned")
    return {0: False, 2: True}[ctypes.c_uint64.from_address(address + 24).value]


def test_dlpack_marks_each_copy(dense, device):
    assert [marked_as_copy(dense, copy=each) for each in (None, False, True)] == [0, 0, 1]
    assert marked_as_copy(dense, dl_device=HOST) == (device == "gpu")


def test_padding_for_dlpack_is_a_copy(tmp_path, device):
    padded = decoding(save_images(tmp_path, RAGGED), device=device).run()[0]
    assert [marked_as_copy(padded, copy=each) for each in (None, True)] == [True, True]
    with pytest.raises(BufferError, match="takes a copy"):
        padded.__dlpack__(copy=False)


def test_dlpack_refuses_a_ragged_batch_with_a_buffer_error(ragged):
    with pytest.raises(BufferError, match="differ in shape"):
        ragged.__dlpack__()


def test_copy_to_never_writes_to_a_copy_of_the_buffer(dense):
    class LendsCopies:
        def __dlpack_device__(self):
            return HOST

        def __dlpack__(self, copy=None, **options):
            if copy is False:
                raise BufferError("it takes a copy")
            return DENSE.copy().__dlpack__()

    with pytest.raises(ArgumentError, match="takes a copy"):
        dense.copy_to(LendsCopies())


def test_dlpack_options(dense, device):
    assert '"dltensor"' in repr(dense.__dlpack__())
    assert '"dltensor"' in repr(dense.__dlpack__(max_version=(0, 8)))
    assert '"dltensor_versioned"' in repr(dense.__dlpack__(max_version=(1, 3), copy=True))
    with pytest.raises(BufferError, match="device"):
        dense.__dlpack__(dl_device=(2, 99))
    assert not np.shares_memory(np.from_dlpack(dense, device="cpu", copy=True), dense.numpy())
    np.testing.assert_array_equal(np.from_dlpack(dense, device="cpu"), DENSE)
    if device == "cpu":
        assert np.shares_memory(np.from_dlpack(dense, copy=False), dense.numpy())
        assert np.shares_memory(np.asarray(dense, copy=False), dense.numpy())
    else:
        with pytest.raises(BufferError):
            dense.__dlpack__(dl_device=HOST, copy=False)
        with pytest.raises(ValueError, match="copy"):
            np.asarray(dense, copy=False)


@pytest.mark.parametrize("dtype", ["uint8", "int8", "uint16", "float16", "bfloat16", "float32"])
def test_torch_takes_every_dtype(tmp_path, torch, dtype):
    ((images, _),) = decoding(save_images(tmp_path, DENSE // 2), lambda x: fn.cast(x, dtype))
    shared = torch.from_dlpack(images)
    assert shared.dtype == getattr(torch, dtype)
    assert_same([shared.float().numpy(), images.numpy()], [DENSE // 2] * 2)


@pytest.mark.parametrize(
    ("dtype", "layout", "reverse"),
    [
        ("uint8", "NHWC", True),
        ("uint8", "NCHW", False),
        ("int8", "NCHW", True),
        ("uint16", "NHWC", False),
        ("float16", "NCHW", True),
        ("float32", "NHWC", True),
        ("float32", types.NCHW, False),
    ],
)
def test_copy_to_follows_the_formula_and_stays_inside_the_buffer(dense, dtype, layout, reverse):
    expected = stored_as((DENSE[..., ::-1] if reverse else DENSE) * GAINS + SHIFTS, dtype)
    expected = expected.transpose(0, 3, 1, 2) if layout == "NCHW" else expected
    guarded = np.full(expected.size + 17, 77, dtype)
    buffer = guarded[1:-16].reshape(expected.shape)  # Aligned to its dtype, and no further.
    assert dense.copy_to(buffer, GAINS, SHIFTS, reverse, layout) is buffer
    np.testing.assert_array_equal(buffer, expected)
    assert [guarded[0], *guarded[-16:]] == [77] * 17


def test_copy_to_from_planar_floats(tmp_path, device):
    def planar(images):
        return fn.cast(images, "float32", output_layout="NCHW")

    ((images, _),) = decoding(save_images(tmp_path, DENSE), planar, device=device)
    actual = images.copy_to(np.empty_like(DENSE), reverse_channels=True, layout="NHWC")
    np.testing.assert_array_equal(actual, DENSE[..., ::-1])


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_copy_to_torch(dense, torch, dtype):
    buffer = torch.empty(3, 3, 7, 13, dtype=getattr(torch, dtype))
    dense.copy_to(buffer, 0.75, torch.tensor(SHIFTS), layout="NCHW")
    expected = torch.from_numpy(DENSE * 0.75 + SHIFTS).permute(0, 3, 1, 2)
    assert torch.equal(buffer, expected.to(buffer.dtype))
    with pytest.raises(ArgumentError, match="cannot be written"):
        dense.copy_to(buffer.requires_grad_(), layout="NCHW")


@pytest.mark.parametrize("dtype", ["uint8", "int16", "int32", "int64", "float16", "float32"])
def test_copy_numbers(tmp_path, device, dtype):
    ((shapes, _),) = decoding(save_images(tmp_path, RAGGED), fn.shapes, device=device)
    expected = stored_as(np.array([image.shape for image in RAGGED]) * 50.5 - 60, dtype)
    np.testing.assert_array_equal(shapes.copy_to(np.empty((3, 3), dtype), 50.5, -60), expected)
    with pytest.raises(ArgumentError, match="only to images"):
        shapes.copy_to(expected, layout="NCHW")


@pytest.mark.parametrize(
    ("buffer", "options", "message"),
    [
        (np.zeros((2, 7, 13, 3), "u1"), {}, r"\(2, 7, 13, 3\).*\(3, 7, 13, 3\)"),
        (np.zeros(DENSE.size, "u1"), {}, "shape"),
        (np.zeros(DENSE.shape, "u1"), {"layout": "NCHW"}, "shape"),
        (np.zeros(DENSE.shape, "f8"), {}, "float64"),
        (np.zeros(DENSE.shape, "i4"), {}, "int32"),
        (np.zeros(DENSE.shape, ">f4"), {}, "byte order"),
        (np.zeros(DENSE.shape, "u1", order="F"), {}, "contiguous"),
        (np.zeros(DENSE.shape, "u1")[::-1], {}, "contiguous"),
        (np.frombuffer(bytes(DENSE.size), "u1").reshape(DENSE.shape), {}, "read-only"),
        (np.zeros(4 * DENSE.size + 1, "u1")[1:].view("f4").reshape(DENSE.shape), {}, "aligned"),
        (bytearray(DENSE.size), {}, "DLPack"),
        (np.zeros(DENSE.shape, "u1"), {"multiplier": [1, 2]}, "1 or 3 values"),
        (np.zeros(DENSE.shape, "u1"), {"offset": float("nan")}, "offset"),
        (np.zeros(DENSE.shape, "u1"), {"layout": "NFHWC"}, "layout"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_copy_to_refuses_and_writes_nothing(dense, buffer, options, message):
    with pytest.raises(ArgumentError, match=message):
        dense.copy_to(buffer, **options)
    assert not np.any(buffer)


def test_a_batch_can_be_copied_and_says_why_it_cannot_be_pickled(tmp_path):
    (batch,) = decoding(save_images(tmp_path, DENSE))
    same = copy.copy(batch)
    assert (same, same.epoch, same.indices.tolist()) == (batch, 0, [0, 1, 2])
    with pytest.raises(TypeError, match=r"numpy\(\)"):
        pickle.dumps(batch)
