"""NVIDIA's run-time compiler, in the version that suits the driver and the GPU.

CUDA 12's and CUDA 13's may both be installed. cuda-bindings would load one without asking what the
driver can run, so rocal loads the library itself.
"""

import ctypes
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import byref
from functools import cache
from pathlib import Path

from rocal._interrupts import reraise_interrupt
from rocal.backends.gpu.driver import NoGpuError
from rocal.errors import DeviceError

# The folder of each major version's wheel, the newest first.
WHEEL_FOLDERS = {13: "nvidia/cu13/lib", 12: "nvidia/cuda_nvrtc/lib"}
# Before 12.4, a sum of products of bytes may have its constants cut to 16 bits. That gives JPEG
# files a wrong green, and could do the like to any op.
_MISCOMPILING = ("12.0", "12.1", "12.2", "12.3")

# Without the last, NVRTC takes a generic lambda in a kernel for host code.
_OPTIONS = b"--std=c++17", b"--fmad=false", b"--device-as-default-execution-space"


class Nvrtc:
    """One loaded copy of NVRTC."""

    def __init__(self, library: ctypes.CDLL) -> None:
        self._library = library
        major, minor, count = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
        self._call("Version", byref(major), byref(minor))
        self.version = f"{major.value}.{minor.value}"
        self._call("GetNumSupportedArchs", byref(count))
        self._call("GetSupportedArchs", numbers := (ctypes.c_int * count.value)())
        self.architectures = [f"sm_{number}" for number in numbers]

    def compile(self, architecture: str, source: str) -> bytes:
        """Machine code, which any driver of this major version or a later one can load."""
        options = [f"--gpu-architecture={architecture}".encode(), *_OPTIONS]
        program = ctypes.c_void_p()
        self._call("CreateProgram", byref(program), source.encode(), b"rocal.cu", 0, None, None)
        try:
            array = (ctypes.c_char_p * len(options))(*options)
            with _keeping_locale():
                status = self._library.nvrtcCompileProgram(program, len(options), array)
            if status:
                log = self._result(program, "ProgramLog")[:-1].decode(errors="replace")
                raise DeviceError(f"NVRTC cannot compile a kernel:\n{log}")
            return self._result(program, "CUBIN")
        finally:
            self._library.nvrtcDestroyProgram(byref(program))

    def _result(self, program: ctypes.c_void_p, name: str) -> bytes:
        size = ctypes.c_size_t()
        self._call(f"Get{name}Size", program, byref(size))
        self._call(f"Get{name}", program, result := ctypes.create_string_buffer(size.value))
        return result.raw

    def _call(self, name: str, *arguments: object) -> None:
        if status := getattr(self._library, f"nvrtc{name}")(*arguments):
            raise DeviceError(f"NVRTC: nvrtc{name} failed with status {status}")


@contextmanager
def _keeping_locale() -> Iterator[None]:
    """NVRTC 12.4 may leave its thread in the C locale, where open() would read text as ASCII."""
    use_locale = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(
        ("uselocale", ctypes.CDLL(None))
    )
    before = use_locale(None)
    try:
        yield
    finally:
        use_locale(before)


@cache
def load(major: int) -> Nvrtc | None:
    """Loads NVRTC from a wheel, such as the one that PyTorch brings, or else from the system."""
    name = f"libnvrtc.so.{major}"
    folders = (Path(entry, WHEEL_FOLDERS[major]).absolute() for entry in sys.path)
    try:
        if folder := next((each for each in folders if (each / name).exists()), None):
            # NVRTC opens this by its bare name, and some versions do not look beside themselves.
            for builtins in folder.glob(f"libnvrtc-builtins.so.{major}.*"):
                ctypes.CDLL(str(builtins))
        return Nvrtc(ctypes.CDLL(str(folder / name) if folder else name))
    except OSError as error:
        reraise_interrupt(error)
        return None


def choose(driver_major: int, architecture: str) -> Nvrtc:
    """The newest NVRTC that knows the architecture, and whose code the driver can load."""
    majors = [major for major in WHEEL_FOLDERS if major <= driver_major]
    reasons, wanted = [], []
    for major in majors:
        if not (found := load(major)):
            wanted.append(major)
            reasons.append(f"NVRTC {major} is not installed")
        elif found.version in _MISCOMPILING:
            wanted.append(major)
            reasons.append(f"NVRTC {found.version} compiles wrongly, so 12.4 or later is needed")
        elif architecture in found.architectures:
            return found
        else:
            reasons.append(f"NVRTC {found.version} cannot compile for {architecture}")
    if len(majors) < len(WHEEL_FOLDERS):
        reasons.insert(0, f"the driver is for CUDA {driver_major}")
    if not majors:
        fix = f"install a driver for CUDA {min(WHEEL_FOLDERS)} or later"
    elif wanted:
        extra = "cuda12" if wanted == [12] else "cuda"
        fix = f"pip install 'rocal[{extra}]'"
    else:
        fix = "install an NVRTC that supports this GPU"
    raise NoGpuError(", and ".join(reasons), fix=fix)
