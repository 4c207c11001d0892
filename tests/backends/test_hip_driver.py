"""Which HIP runtime is loaded, and what rocal leaves behind in it. The GPU is the emulated one."""

import os
import shutil
from pathlib import Path

import pytest
from support import class_folders
from support.recipes import python, record, training

from rocal import DeviceError
from rocal.backends.gpu.device import open_gpu
from rocal.backends.gpu.driver import NoGpuError, OutOfMemoryError

pytestmark = pytest.mark.usefixtures("emulated_gpu")


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return class_folders(tmp_path_factory.mktemp("hip"), 8)


@pytest.fixture
def hip():
    from hip import hip

    open_gpu(0)
    return hip


@pytest.mark.parametrize(
    ("package", "suffix", "load_first"),
    [
        ("torch", "", True),
        ("torch", "", False),
        ("_rocm_sdk_core", ".7", False),
        ("another_framework", ".7", True),
    ],
)
def test_a_frameworks_runtime_is_the_only_one(root, tmp_path, package, suffix, load_first):
    """Whether the framework is imported before the pipeline is built or after."""
    (bundled := tmp_path / package / "lib").mkdir(parents=True)
    names = [f"libamdhip64.so{suffix}", f"libhiprtc.so{suffix}"]
    for name in names:
        shutil.copy(Path(os.environ["ROCM_PATH"], "lib", name.removesuffix(suffix)), bundled / name)
    (bundled.parent / "__init__.py").write_text(
        f"import ctypes; ctypes.CDLL({str(bundled / names[0])!r})"
    )
    code = f"""
        import sys
        sys.path.insert(0, sys.argv[2])
        {f"import {package}" if load_first else ""}
        from support.recipes import record, training
        print(record(training(sys.argv[1], device="gpu")))
        import {package}
        mapped = {{line.split()[-1] for line in open("/proc/self/maps")}}
        print(*sorted(path for path in mapped if "libamdhip" in path or "libhiprtc" in path))
    """
    batches, libraries = python(code, root, tmp_path).splitlines()
    assert libraries.split() == [str(bundled / name) for name in names]
    assert batches == str(record(training(root, device="cpu")))


def test_kernels_are_keyed_by_the_runtimes_version(hip, monkeypatch):
    from rocal.backends.gpu.hip import HipDriver

    def compiler(version):
        monkeypatch.setattr(hip, "hipRuntimeGetVersion", lambda: (0, version))
        return HipDriver(0).compiler

    # The first is what ROCm 6.3.3 reports.
    assert [compiler(60342134), compiler(70253211)] == ["hiprtc 6.3.42134", "hiprtc 7.2.53211"]
    with pytest.raises(NoGpuError, match=r"HIP 5\.7\.31921 is too old"):
        compiler(50731921)


def test_the_properties_call_of_older_hip_python(hip, monkeypatch):
    """`make test-lowest` runs every test with the real one."""
    from rocal.backends.gpu.hip import HipDriver

    def fill_in(properties, device_id):
        properties.name, properties.gcnArchName = b"MI300X\0", b"gfx942\0"
        return (0,)

    monkeypatch.setattr(hip, "hipDeviceProp_t", type("Properties", (), {}))
    monkeypatch.setattr(hip, "hipGetDeviceProperties", fill_in)
    driver = HipDriver(0)
    assert (driver.name, driver.architecture) == ("MI300X", "gfx942")


@pytest.mark.parametrize("pinned", [False, True])
def test_running_out_of_memory_leaves_no_error_for_pytorch_to_find(hip, pinned):
    assert hip.hipHostMalloc(1 << 50, 0)[0] == hip.hipGetLastError()[0] != 0
    with open_gpu(0).active(), pytest.raises(OutOfMemoryError):
        open_gpu(0).driver.allocate(1 << 50, pinned=pinned)
    assert hip.hipGetLastError()[0] == 0


def test_a_gpu_that_hiprtc_cannot_compile_for_is_not_taken(root, monkeypatch, tmp_path):
    def refuse(source):
        raise DeviceError("hipRTC cannot compile a kernel:\nunknown target")

    monkeypatch.setenv("ROCAL_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr("rocal.backends.gpu.device._opened", {})
    monkeypatch.setattr(open_gpu(0).driver, "architecture", "gfx9999")
    monkeypatch.setattr(open_gpu(0).driver, "compile", refuse)
    assert training(root, device="auto").explain().startswith("CPU")
    with pytest.raises(DeviceError, match=r"(?s)gfx9999.*unknown target"):
        training(root, device="gpu").build()


def test_copy_to_a_gpu_that_is_not_the_current_one(root):
    code = """
        import sys
        import numpy as np
        from hip import hip
        from rocal._dlpack import ROCM, Region
        from rocal.types import DType
        from support.recipes import training

        class OnSecondGpu:
            '''As a torch.Tensor, it is lent only while its own device is the current one.'''
            def __init__(self, shape):
                self.values = np.zeros(shape, np.float32)
            def __dlpack_device__(self):
                return ROCM, 1
            def __dlpack__(self, **options):
                if hip.hipGetDevice()[1] != 1:
                    raise BufferError("Can't export tensors on a different device index")
                address, shape = self.values.ctypes.data, self.values.shape
                return Region(address, shape, DType.FLOAT32, (ROCM, 1)).capsule(True)

        for options in ({"device": "cpu"}, {"device_id": 0}, {"device_id": 1}):
            for tensor in next(iter(training(sys.argv[1], **{"device": "gpu"} | options))):
                buffer = tensor.copy_to(OnSecondGpu(tensor.numpy().shape), offset=1)
                print(np.array_equal(buffer.values, tensor.numpy() + 1), hip.hipGetDevice()[1])
    """
    assert python(code, root, EMULATED_GPUS=2).splitlines() == ["True 0"] * 6


def test_an_interrupt_on_entering_restores_the_current_device(hip, monkeypatch):
    chosen = []

    def set_device(number):
        chosen.append(number)
        if len(chosen) == 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(hip, "hipGetDevice", lambda: (0, 3))
    monkeypatch.setattr(hip, "hipSetDevice", set_device)
    with pytest.raises(KeyboardInterrupt):
        open_gpu(0).driver.__enter__()
    assert chosen == [0, 3]
