"""NVIDIA's drivers, GPUs and compilers of different ages. All three are mocks."""

import sys
from types import SimpleNamespace

import pytest
from support import class_folders
from support.cli import report_of
from support.recipes import decoding

from rocal import DeviceError
from rocal.backends.gpu import device, nvrtc

cuda = pytest.importorskip("cuda.bindings.driver")
OK = cuda.CUresult.CUDA_SUCCESS
# From NVIDIA's release notes: CUDA 13 dropped the GPUs before Turing.
ARCHITECTURES = {12: ["sm_70", "sm_80"], 13: ["sm_80", "sm_110"]}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return class_folders(tmp_path_factory.mktemp("cuda"), 4)


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """Sets up a driver's version, a compute capability and NVRTC's major versions. Returns a list
    that gets the name of each call to the driver."""
    monkeypatch.setenv("ROCAL_CACHE_DIR", str(tmp_path))
    monkeypatch.setitem(sys.modules, "rocal.backends.gpu.hip", None)
    monkeypatch.setattr(device, "_opened", {})

    def set_up(version, capability, majors, nvrtc_12="12.4", **answers):
        calls, versions = [], {12: nvrtc_12, 13: "13.0"}

        def mock(name):
            def call(*arguments):
                calls.append(name)
                return answers[name](*arguments) if name in answers else (OK, 1)

            return call

        def load(major):
            found = SimpleNamespace(version=versions[major], architectures=ARCHITECTURES[major])
            found.compile = lambda architecture, source: b"code"
            return found if major in majors else None

        answers |= {
            "cuDriverGetVersion": lambda: (OK, version),
            "cuDeviceGetName": lambda *_: (OK, b"Mock\0"),
            "cuDeviceGetAttribute": lambda which, _: (OK, capability["MINOR" in which.name]),
        }
        functions = {name: mock(name) for name in dir(cuda) if name.startswith("cu")}
        monkeypatch.setattr(
            "rocal.backends.gpu.cuda.cuda", SimpleNamespace(**vars(cuda) | functions)
        )
        monkeypatch.setattr(nvrtc, "load", load)
        return calls

    return set_up


@pytest.mark.parametrize(
    ("version", "capability", "majors", "compiler"),
    [
        (13000, (8, 0), [12, 13], "nvrtc 13.0"),
        (14000, (8, 0), [12, 13], "nvrtc 13.0"),
        (13000, (8, 0), [12], "nvrtc 12.4"),
        (12040, (8, 0), [12, 13], "nvrtc 12.4"),
        (13000, (7, 0), [12, 13], "nvrtc 12.4"),
    ],
)
def test_the_newest_nvrtc_that_fits_is_used(machine, capsys, version, capability, majors, compiler):
    machine(version, capability, majors)
    assert [gpu["compiler"] for gpu in report_of(capsys, "info")["gpus"]] == [compiler]


@pytest.mark.parametrize(
    ("version", "capability", "majors", "reason", "fix"),
    [
        (13000, (7, 0), [13], "NVRTC 13.0 cannot compile for sm_70", "rocal[cuda12]"),
        (12040, (8, 0), [13], "the driver is for CUDA 12", "rocal[cuda12]"),
        (13000, (11, 0), [12], "NVRTC 13 is not installed", "rocal[cuda]"),
        (13000, (8, 0), [], "NVRTC 13 is not installed, and NVRTC 12 is not", "rocal[cuda]"),
        (11080, (8, 0), [12, 13], "the driver is for CUDA 11", "a driver for CUDA 12"),
        (13000, (3, 5), [12, 13], "NVRTC 12.4 cannot compile for sm_35", "supports this GPU"),
    ],
)
def test_auto_passes_over_a_gpu_without_a_compiler_and_info_says_why(
    machine, root, capsys, version, capability, majors, reason, fix
):
    machine(version, capability, majors)
    assert decoding(root, device="auto").explain().startswith("CPU")
    with pytest.raises(DeviceError) as refusal:
        decoding(root, device="gpu").build()
    assert reason in str(refusal.value)
    assert fix in str(refusal.value)
    report = report_of(capsys, "info")
    (missing,) = [each for each in report["missing"] if each["feature"] == "NVIDIA GPU 0"]
    assert (report["gpus"], reason in missing["reason"], fix in missing["fix"]) == ([], True, True)


@pytest.mark.parametrize("version", ["12.0", "12.3"])
def test_an_nvrtc_that_gives_wrong_pixels_is_refused(machine, root, version):
    machine(12080, (8, 0), [12, 13], version)
    assert decoding(root, device="auto").explain().startswith("CPU")
    with pytest.raises(DeviceError, match=rf"NVRTC {version} compiles wrongly.*rocal\[cuda12\]"):
        decoding(root, device="gpu").build()


def test_code_that_the_driver_refuses_means_the_cpu_but_a_full_gpu_does_not(machine, root):
    status = cuda.CUresult.CUDA_ERROR_INVALID_IMAGE
    machine(13000, (8, 0), [13], cuModuleLoadData=lambda code: (status, None))
    assert decoding(root, device="auto").explain().startswith("CPU")
    status = cuda.CUresult.CUDA_ERROR_OUT_OF_MEMORY
    with pytest.raises(DeviceError, match="OUT_OF_MEMORY"):
        decoding(root, device="auto").build()


def test_copies_need_no_compiler(machine):
    calls = machine(13000, (7, 0), [])
    device.open_gpu(0).copy_now(1, 2, 3)
    assert "cuMemcpyAsync" in calls


@pytest.mark.parametrize(("version", "has_it"), [(12040, False), (12050, True)])
def test_an_event_for_the_whole_context_needs_cuda_12_5(machine, version, has_it):
    calls = machine(version, (8, 0), [12])
    assert (device.open_gpu(0).driver.record_device_event() is not None) == has_it
    assert ("cuCtxRecordEvent" in calls) == has_it


def test_an_interrupt_on_entering_leaves_no_context_pushed(machine):
    def push(context):
        if interrupted:
            raise KeyboardInterrupt
        return (OK,)

    interrupted, calls = False, machine(13000, (8, 0), [13], cuCtxPushCurrent=push)
    driver, interrupted = device.open_gpu(0).driver, True
    with pytest.raises(KeyboardInterrupt):
        driver.__enter__()
    assert calls.count("cuCtxPushCurrent") == calls.count("cuCtxPopCurrent") == 2
