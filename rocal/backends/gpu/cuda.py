"""NVIDIA GPUs, through cuda-bindings and NVRTC."""

import ctypes
from functools import cached_property
from typing import Any

from cuda.bindings import driver as cuda

from rocal import _native
from rocal._dlpack import CUDA
from rocal._interrupts import reraise_interrupt
from rocal.backends.gpu import nvrtc
from rocal.backends.gpu.driver import Driver, NoGpuError, OutOfMemoryError
from rocal.errors import DeviceError

_NOT_READY = cuda.CUresult.CUDA_ERROR_NOT_READY
# Every other call here is in the drivers for CUDA 12.0. Versions are 1000 * major + 10 * minor.
_HAS_CONTEXT_EVENTS = 12050


def _check(result: tuple[Any, ...]) -> Any:
    """Each call returns its status, then its results."""
    if result[0]:
        out_of_memory = result[0] is cuda.CUresult.CUDA_ERROR_OUT_OF_MEMORY
        raise (OutOfMemoryError if out_of_memory else DeviceError)(f"CUDA: {result[0].name}")
    return result[-1]


def count_gpus() -> int:
    try:
        _check(cuda.cuInit(0))
    except (RuntimeError, OSError, DeviceError) as error:
        reraise_interrupt(error)
        raise NoGpuError("the driver is missing or finds no GPU", _brief(error)) from None
    return _check(cuda.cuDeviceGetCount())


class CudaDriver(Driver):
    """Drives one NVIDIA GPU through the CUDA driver API, and compiles for it with NVRTC."""

    dlpack_type = CUDA

    def __init__(self, device_id: int) -> None:
        count = count_gpus()
        if device_id >= count:
            raise DeviceError(f"device_id is {device_id}, but there are {count} NVIDIA GPUs")
        device = _check(cuda.cuDeviceGet(device_id))
        self.name = _check(cuda.cuDeviceGetName(256, device)).split(b"\0")[0].decode()
        attributes = cuda.CUdevice_attribute
        major, minor = (
            _check(cuda.cuDeviceGetAttribute(attribute, device))
            for attribute in (
                attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
            )
        )
        self.architecture = f"sm_{major}{minor}"
        self._version = _check(cuda.cuDriverGetVersion())
        # The primary context is the one that torch, JAX and TensorFlow use, whoever comes first.
        self._context = _check(cuda.cuDevicePrimaryCtxRetain(device))

    @property
    def compiler(self) -> str:
        return f"nvrtc {self._nvrtc.version}"

    @cached_property
    def _nvrtc(self) -> nvrtc.Nvrtc:
        return nvrtc.choose(self._version // 1000, self.architecture)

    def __enter__(self) -> None:
        try:
            _check(cuda.cuCtxPushCurrent(self._context))
        except DeviceError:
            raise
        except BaseException:  # An interrupt, which Python delivers once the call is done.
            cuda.cuCtxPopCurrent()
            raise

    def __exit__(self, *error: object) -> None:
        cuda.cuCtxPopCurrent()

    def free_bytes(self) -> int:
        _check(result := cuda.cuMemGetInfo())
        return result[1]

    def allocate(self, nbytes: int, *, pinned: bool) -> int:
        return int(_check(cuda.cuMemHostAlloc(nbytes, 0) if pinned else cuda.cuMemAlloc(nbytes)))

    def free(self, address: int, *, pinned: bool) -> None:
        _check(cuda.cuMemFreeHost(address) if pinned else cuda.cuMemFree(address))

    def copy(self, target: int, source: int, nbytes: int, stream: int) -> None:
        _check(cuda.cuMemcpyAsync(target, source, nbytes, stream))

    def create_stream(self) -> int:
        highest = _check(cuda.cuCtxGetStreamPriorityRange())
        flags = cuda.CUstream_flags.CU_STREAM_NON_BLOCKING
        return int(_check(cuda.cuStreamCreateWithPriority(flags, highest)))

    def destroy_stream(self, stream: int) -> None:
        _check(cuda.cuStreamDestroy(stream))

    def synchronize(self, stream: int) -> None:
        _check(cuda.cuStreamSynchronize(stream))

    def synchronize_all(self) -> None:
        _check(cuda.cuCtxSynchronize())

    def record_device_event(self) -> int | None:
        if self._version < _HAS_CONTEXT_EVENTS:
            return None
        event = _check(cuda.cuEventCreate(cuda.CUevent_flags.CU_EVENT_DISABLE_TIMING))
        _check(cuda.cuCtxRecordEvent(self._context, event))
        return int(event)

    def event_passed(self, event: int) -> bool:
        result = cuda.cuEventQuery(event)
        if result[0] is _NOT_READY:
            return False
        _check(result)
        return True

    def wait_for_event(self, event: int) -> None:
        _check(cuda.cuEventSynchronize(event))

    def destroy_event(self, event: int) -> None:
        cuda.cuEventDestroy(event)

    def compile(self, source: str) -> bytes:
        return self._nvrtc.compile(self.architecture, source)

    def load(self, code: bytes) -> int:
        return int(_check(cuda.cuModuleLoadData(code)))

    def function(self, module: int, name: str) -> int:
        return int(_check(cuda.cuModuleGetFunction(module, name.encode())))

    def for_native_code(self) -> _native.GpuDriver:
        return _native.GpuDriver(ctypes.CDLL("libcuda.so.1")._handle, False, int(self._context))


def _brief(error: Exception) -> str:
    return str(error).partition("\n")[0][:120]
