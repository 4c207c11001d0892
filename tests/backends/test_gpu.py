"""Finding a GPU, caching kernels, running out of memory, and sharing a real GPU with torch."""

import ctypes
import gc
import os
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from types import SimpleNamespace

import numpy as np
import pytest
from conftest import gpu_kind
from support import assert_same, class_folders, samples
from support.recipes import decoding, python, record, training

from rocal import ArgumentError, DeviceError, fn, types
from rocal._cache import cache_folder
from rocal.backends.gpu.kernels import compile_cached

# torch.cuda._sleep counts clock cycles. This is about half a second: dozens of small batches.
LONG = 10**9


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return class_folders(tmp_path_factory.mktemp("gpu"), 24)


@pytest.fixture
def torch(real_gpu):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("needs a torch that can use the GPU")
    return torch


@pytest.mark.parametrize("bindings", [True, False], ids=["no driver", "no bindings"])
def test_asking_for_an_absent_gpu_says_what_is_missing(root, bindings):
    if bindings and gpu_kind() == "real":
        pytest.skip("there is a GPU")
    code = """
        import sys
        from support.recipes import decoding
        from rocal import DeviceError
        if sys.argv[2] == "False":
            sys.modules.update(hip=None, cuda=None)
        print(decoding(sys.argv[1], device="auto").explain()[:3])
        try:
            decoding(sys.argv[1], device="gpu").build()
        except DeviceError as error:
            print(error)
    """
    auto, summary, amd, nvidia = python(code, root, bindings, ROCM_PATH=None).splitlines()
    assert (auto, summary) == ("CPU", "no GPU can be used.")
    assert "rocal[hip]" in amd or (bindings and "ROCm is missing" in amd)
    assert "rocal[cuda]" in nvidia or (bindings and "driver is missing" in nvidia)


def test_auto_takes_the_gpu_and_never_hides_a_wrong_device_id(root, gpu):
    assert all(" on gpu:0" in repr(tensor) for tensor in next(iter(decoding(root, device="auto"))))
    with pytest.raises(DeviceError, match="device_id is 99"):
        decoding(root, device="auto", device_id=99).build()


def test_a_second_process_compiles_nothing(root, gpu, tmp_path):
    code = """
        import sys
        from support.recipes import record, training
        from rocal.backends.gpu.device import open_gpu
        if sys.argv[2] == "cached":
            open_gpu(0).driver.compile = None
        print(record(training(sys.argv[1], device="gpu")))
    """
    first = python(code, root, "cold", ROCAL_CACHE_DIR=tmp_path)
    assert any(tmp_path.glob("*/*"))
    assert python(code, root, "cached", ROCAL_CACHE_DIR=tmp_path) == first


@pytest.fixture
def driver(tmp_path, monkeypatch):
    """Compiles to upper case, into an empty cache."""
    monkeypatch.setenv("ROCAL_CACHE_DIR", str(tmp_path / "cache"))
    compiled = []

    def compile(source):
        compiled.append(source)
        return source.upper().encode()

    return SimpleNamespace(compiler="1", architecture="a", compile=compile, compiled=compiled)


@pytest.mark.parametrize("field", ["compiler", "architecture"])
def test_the_cache_tells_sources_and_targets_apart(driver, field):
    assert [compile_cached(driver, source) for source in "xyx"] == [b"X", b"Y", b"X"]
    setattr(driver, field, "other")
    compile_cached(driver, "x")
    assert driver.compiled == ["x", "y", "x"]


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-1], lambda b: b[:-1] + b"?"])
def test_a_damaged_cache_entry_is_replaced(driver, damage):
    compile_cached(driver, "code")
    (entry,) = cache_folder().glob("*/*")
    entry.write_bytes(damage(entry.read_bytes()))
    assert [compile_cached(driver, "code") for _ in range(2)] == [b"CODE"] * 2
    assert len(driver.compiled) == 2


def test_an_entry_that_cannot_be_finished_leaves_no_draft(driver):
    compile_cached(driver, "code")
    (entry,) = cache_folder().glob("*/*")
    entry.unlink()
    entry.mkdir()
    assert compile_cached(driver, "code") == b"CODE"
    assert list(entry.parent.iterdir()) == [entry]


def test_a_cache_that_cannot_be_written_only_costs_time(driver):
    cache_folder().touch()  # A file in the way stops even the superuser.
    assert [compile_cached(driver, "code") for _ in range(2)] == [b"CODE"] * 2


@pytest.mark.parametrize("spare", [0, 200_000, 1_000_000])
def test_out_of_memory_is_a_device_error_and_loses_no_batch(root, emulated_gpu, spare):
    limit = ctypes.CDLL(f"{os.environ['ROCM_PATH']}/lib/libamdhip64.so").emulator_limit_memory
    limit.argtypes, limit.restype = [ctypes.c_size_t], ctypes.c_size_t
    pipe, kept = training(root, size=64, device=emulated_gpu, on_error="skip"), []
    loop = iter(pipe)
    gc.collect()  # Other pipelines must not give their memory back meanwhile.
    limit(limit(0) + spare)
    try:
        with pytest.raises(DeviceError, match=r"out of .* memory.*batch_size"):
            kept.extend(loop)
    finally:
        limit(8 << 30)
    assert record([*kept, *loop]) == record(training(root, size=64, device=emulated_gpu))


def test_torch_shares_a_batch_that_outlives_the_pipeline(root, torch):
    pipe = training(root, device="gpu")
    batch = next(iter(pipe))
    expected = [tensor.numpy() for tensor in batch]
    shared = [torch.from_dlpack(tensor) for tensor in batch]
    assert [(t.is_cuda, t.dtype) for t in shared] == [(True, torch.float32), (True, torch.int64)]
    assert torch.from_dlpack(batch[0]).data_ptr() == shared[0].data_ptr()
    copied = torch.from_dlpack(batch[0].__dlpack__(copy=True))
    assert copied.data_ptr() != shared[0].data_ptr()
    pipe.close()
    del pipe, batch
    samples(training(root, device="gpu", seed=9))
    assert_same([t.cpu().numpy() for t in (*shared, copied)], [*expected, expected[0]])


@pytest.mark.parametrize("side", [True, False], ids=["side stream", "default stream"])
def test_a_batch_is_not_refilled_before_torch_has_read_it(root, torch, side):
    expected = [batch[0].numpy() for batch in training(root, device="gpu")]
    pipe = training(root, device="gpu")
    samples(pipe)  # Fills the pools: an allocation might wait for the GPU, and hide a race.
    pipe.set_epoch(0)
    read = torch.zeros(len(expected), *expected[0].shape, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream() if side else torch.cuda.default_stream()):
        torch.cuda._sleep(LONG)
        for step, (images, _) in enumerate(pipe):
            read[step].copy_(torch.from_dlpack(images))
    del images
    samples(pipe)
    torch.cuda.synchronize()
    assert_same(list(read.cpu().numpy()), expected)


@pytest.mark.parametrize("recorded", [True, False], ids=["record_stream", "nothing said"])
def test_a_loaders_batch_may_move_to_a_side_stream(root, torch, recorded):
    from rocal.plugin.pytorch import TorchLoader

    reference, side = training(root, device="gpu"), torch.cuda.Stream()
    expected = [batch[0].numpy() for _ in range(8) for batch in reference]
    read = torch.zeros(len(expected), *expected[0].shape, device="cuda")
    torch.cuda.synchronize()
    loader = TorchLoader(training(root, device="gpu"))
    for target, (images, _) in zip(read, (b for _ in range(8) for b in loader), strict=True):
        if recorded:
            images.record_stream(side)
        with torch.cuda.stream(side):
            torch.cuda._sleep(LONG // 50)
            target.copy_(images)
    torch.cuda.synchronize()
    assert_same(list(read.cpu().numpy()), expected)


def test_a_loader_on_another_thread_leaves_a_graph_capture_alone(root, torch):
    from rocal.plugin.pytorch import TorchLoader

    reference, loader = training(root, device="gpu"), TorchLoader(training(root, device="gpu"))
    expected = [[batch[0].numpy() for batch in reference] for _ in range(4)][-1]

    def epoch():
        with torch.cuda.stream(torch.cuda.Stream()):
            return [images.cpu().numpy() for images, _ in loader]

    count, graph = torch.zeros(1, device="cuda") + 1, torch.cuda.CUDAGraph()
    with ThreadPoolExecutor(1) as thread:
        for _ in range(3):
            thread.submit(epoch).result()
        with torch.cuda.graph(graph, capture_error_mode="thread_local"):  # As torch.compile's.
            count += 1
            read = thread.submit(epoch).result()
    graph.replay()
    assert count.item() == 2
    assert_same(read, expected)


@pytest.mark.parametrize("threaded", [False, True], ids=["main thread", "background thread"])
def test_jax_may_run_ahead(root, real_gpu, threaded):
    jax = pytest.importorskip("jax")
    from rocal.plugin.jax import JaxLoader

    if jax.default_backend() != "gpu":
        pytest.skip("needs JAX for GPUs")

    @jax.jit
    def step(weights, images):
        for _ in range(20):
            weights = jax.numpy.tanh(weights @ weights)
        return weights, images + weights[0, 0]  # The weights stay 0, and the images are read last.

    reference, loader = training(root, device="gpu"), JaxLoader(training(root, device="gpu"))
    expected = [batch[0].numpy() for _ in range(8) for batch in reference]
    batches, weights, read = (b for _ in range(8) for b in loader), np.zeros((4096, 4096)), []
    with ThreadPoolExecutor(1) as thread:
        for _ in expected:
            batch = thread.submit(next, batches).result() if threaded else next(batches)
            weights, images = step(weights, batch[0])
            read.append(images)
    assert_same([np.asarray(images) for images in read], expected)


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "uint8"])
def test_copy_to_a_cuda_tensor_comes_after_its_queued_work(root, torch, device, dtype):
    images, labels = next(iter(decoding(root, lambda x: fn.crop(x, crop=(9, 11)), device=device)))
    expected = torch.from_numpy(images.numpy()).flip(3).permute(0, 3, 1, 2).float() * 0.5 + 3
    expected = (expected.round() if dtype == "uint8" else expected).to(getattr(torch, dtype))
    with torch.cuda.stream(torch.cuda.Stream()):
        buffer = torch.empty(expected.shape, dtype=expected.dtype, device="cuda")
        numbers = torch.empty(4, dtype=torch.int32, device="cuda")
        torch.cuda._sleep(LONG // 4)
        buffer.fill_(1)
        numbers.fill_(1)
        images.copy_to(buffer, 0.5, 3, reverse_channels=True, layout="NCHW")
        labels.copy_to(numbers, offset=7)
    torch.cuda.synchronize()
    assert torch.equal(buffer.cpu(), expected)
    assert numbers.tolist() == [7] * 4
    with pytest.raises(ArgumentError, match="contiguous"):
        images.copy_to(buffer.permute(0, 2, 3, 1))


def test_copy_to_pinned_memory(root, torch, device):
    images, _ = next(iter(training(root, device=device)))
    buffer = images.copy_to(torch.empty(4, 3, 16, 16, pin_memory=True))
    np.testing.assert_array_equal(buffer.numpy(), images.numpy())


def test_copy_data_to_a_reused_cuda_pointer(root, torch, device):
    expected = [batch[0].numpy() for batch in islice(training(root, device=device), 3)]
    pipe, buffer = training(root, device=device), torch.empty(4, 3, 16, 16, device="cuda")
    read = torch.zeros(3, *buffer.shape, device="cuda")
    for row in read:
        pipe.run()[0].copy_data(ctypes.c_void_p(buffer.data_ptr()), types.DEVICE_MEMORY)
        torch.cuda._sleep(LONG // 10)
        row.copy_(buffer)
    assert_same(list(read.cpu().numpy()), expected)


@pytest.mark.parametrize("options", [{}, {"tensor_layout": "NCHW", "tensor_dtype": "float16"}])
def test_the_pytorch_iterator_on_cuda(root, torch, device, options):
    from rocal.plugin.pytorch import ROCALClassificationIterator

    def epoch(where):
        iterator = ROCALClassificationIterator(
            decoding(root, device=device, **options), device=where
        )
        return [tensor for outputs, labels in iterator for tensor in (*outputs, labels)]

    for actual, expected in zip(epoch("cuda"), epoch("cpu"), strict=True):
        assert (actual.is_cuda, actual.dtype) == (True, expected.dtype)
        assert torch.equal(actual.cpu(), expected)


ROCAL_STARTS = """
import sys
from support.recipes import record, training
pipe = training(sys.argv[1], device=sys.argv[2])
batch = next(iter(pipe))
"""
TORCH_STARTS = """
import sys, torch
one = torch.ones(1, device={"cpu": "cpu", "gpu": "cuda"}[sys.argv[2]])
"""
BOTH_WORK = """
images = torch.from_dlpack(batch[0])
assert ((images * one).cpu().numpy() == batch[0].numpy()).all()
print(record(pipe))
"""


@pytest.mark.parametrize(
    "start", [ROCAL_STARTS + TORCH_STARTS, TORCH_STARTS + ROCAL_STARTS], ids=["rocal", "torch"]
)
@pytest.mark.parametrize("where", ["cpu", "gpu"])
def test_either_may_start_first(request, root, where, start):
    request.getfixturevalue("torch") if where == "gpu" else pytest.importorskip("torch")
    pipe = training(root, device=where)
    pipe.set_epoch(1)
    assert python(start + BOTH_WORK, root, where) == str(record(pipe))
