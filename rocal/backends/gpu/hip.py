"""AMD GPUs, through hip-python and hipRTC."""

import ctypes
import threading
from typing import Any

from hip import hip, hiprtc

from rocal import _native
from rocal._dlpack import ROCM
from rocal._interrupts import reraise_interrupt
from rocal.backends.gpu.driver import Driver, NoGpuError, OutOfMemoryError
from rocal.backends.gpu.rocm import runtime_in_use, use_one_runtime
from rocal.errors import DeviceError

_NON_BLOCKING = 1  # hipStreamNonBlocking.


def _status(result: Any) -> Any:
    return result[0] if isinstance(result, tuple) else result


def _check(result: Any) -> Any:
    """Each call returns its status, then its results."""
    if status := _status(result):
        hip.hipGetLastError()  # Clears it, or PyTorch's next check would take it for its own.
        out_of_memory = status is hip.hipError_t.hipErrorOutOfMemory
        raise (OutOfMemoryError if out_of_memory else DeviceError)(f"HIP: {status.name}")
    return result[-1] if isinstance(result, tuple) else None


def compile_for(architecture: str, source: str) -> bytes:
    use_one_runtime()
    program = _check(hiprtc.hiprtcCreateProgram(source.encode(), b"rocal.hip", 0, [], []))
    try:
        options = [f"--offload-arch={architecture}".encode(), b"-std=c++17", b"-ffp-contract=off"]
        if _status(hiprtc.hiprtcCompileProgram(program, len(options), options)):
            log = bytearray(_check(hiprtc.hiprtcGetProgramLogSize(program)))
            _check(hiprtc.hiprtcGetProgramLog(program, log))
            raise DeviceError(f"hipRTC cannot compile a kernel:\n{log.decode(errors='replace')}")
        code = bytearray(_check(hiprtc.hiprtcGetCodeSize(program)))
        _check(hiprtc.hiprtcGetCode(program, code))
        return bytes(code)
    finally:
        hiprtc.hiprtcDestroyProgram(program.createRef())


def count_gpus() -> int:
    try:
        use_one_runtime()
        return _check(hip.hipGetDeviceCount())
    except (RuntimeError, OSError, DeviceError) as error:
        reraise_interrupt(error)
        raise NoGpuError("ROCm is missing or finds no GPU", error) from None


class HipDriver(Driver):
    """Drives one AMD GPU through the HIP runtime, and compiles for it with hipRTC."""

    dlpack_type = ROCM

    def __init__(self, device_id: int) -> None:
        count = count_gpus()
        major, rest = divmod(_check(hip.hipRuntimeGetVersion()), 10_000_000)
        self._version = "{}.{}.{}".format(major, *divmod(rest, 100_000))
        if major < 6:  # Its device properties have another layout.
            raise NoGpuError(f"HIP {self._version} is too old")
        try:
            hiprtc.hiprtcVersion()
        except (RuntimeError, OSError) as error:
            reraise_interrupt(error)
            raise NoGpuError("hipRTC is missing", error) from None
        if device_id >= count:
            raise DeviceError(f"device_id is {device_id}, but there are {count} AMD GPUs")
        properties = _properties(device_id)
        self.name = _text(properties.name)
        self.architecture = _text(properties.gcnArchName)
        self._device_id = device_id
        self._thread = threading.local()  # Each thread has its own current device to restore.

    @property
    def compiler(self) -> str:
        """hipRTC calls itself 9.0 in every release, so this is the runtime that it came with."""
        return f"hiprtc {self._version}"

    def __enter__(self) -> None:
        earlier, current = vars(self._thread).setdefault("earlier", []), _check(hip.hipGetDevice())
        try:
            earlier.append(current)
            _check(hip.hipSetDevice(self._device_id))
        except BaseException:  # An interrupt too must leave the caller's device as it was.
            self.__exit__()
            raise

    def __exit__(self, *error: object) -> None:
        hip.hipSetDevice(self._thread.earlier.pop())

    def free_bytes(self) -> int:
        _check(result := hip.hipMemGetInfo())
        return result[1]

    def allocate(self, nbytes: int, *, pinned: bool) -> int:
        return int(_check(hip.hipHostMalloc(nbytes, 0) if pinned else hip.hipMalloc(nbytes)))

    def free(self, address: int, *, pinned: bool) -> None:
        _check(hip.hipHostFree(address) if pinned else hip.hipFree(address))

    def copy(self, target: int, source: int, nbytes: int, stream: int) -> None:
        kind = hip.hipMemcpyKind.hipMemcpyDefault
        _check(hip.hipMemcpyAsync(target, source, nbytes, kind, stream))

    def create_stream(self) -> int:
        highest = _check(hip.hipDeviceGetStreamPriorityRange())
        return int(_check(hip.hipStreamCreateWithPriority(_NON_BLOCKING, highest)))

    def destroy_stream(self, stream: int) -> None:
        _check(hip.hipStreamDestroy(stream))

    def synchronize(self, stream: int) -> None:
        _check(hip.hipStreamSynchronize(stream))

    def synchronize_all(self) -> None:
        _check(hip.hipDeviceSynchronize())

    def record_device_event(self) -> None:
        """An event on HIP's default stream would miss the non-blocking ones, such as PyTorch's."""

    def event_passed(self, event: int) -> bool:
        result = hip.hipEventQuery(event)
        if _status(result) is hip.hipError_t.hipErrorNotReady:
            return False
        _check(result)
        return True

    def wait_for_event(self, event: int) -> None:
        _check(hip.hipEventSynchronize(event))

    def destroy_event(self, event: int) -> None:
        hip.hipEventDestroy(event)

    def compile(self, source: str) -> bytes:
        return compile_for(self.architecture, source)

    def load(self, code: bytes) -> int:
        return int(_check(hip.hipModuleLoadData(code)))

    def function(self, module: int, name: str) -> int:
        return int(_check(hip.hipModuleGetFunction(module, name.encode())))

    def for_native_code(self) -> _native.GpuDriver:
        return _native.GpuDriver(ctypes.CDLL(runtime_in_use())._handle, True, self._device_id)


def _properties(device_id: int) -> Any:
    try:
        return _check(hip.hipGetDeviceProperties(device_id))
    except TypeError:  # Up to ROCm 7.2, hip-python fills in a struct that it is given.
        _check(hip.hipGetDeviceProperties(properties := hip.hipDeviceProp_t(), device_id))
        return properties


def _text(field: bytes | str) -> str:
    return field if isinstance(field, str) else field.split(b"\0")[0].decode()
