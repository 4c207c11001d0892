"""A GPU as the whole process shares it: its driver and its loaded kernels."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property
from importlib import import_module
from typing import NamedTuple, Self

from rocal import _native
from rocal._dlpack import CUDA, ROCM
from rocal._interrupts import destructor
from rocal.backends.gpu.driver import Driver, NoGpuError, OutOfMemoryError
from rocal.backends.gpu.kernels import Module
from rocal.errors import DeviceError

_EMPTY_KERNEL = 'extern "C" __global__ void empty() {}'


class Vendor(NamedTuple):
    """A maker of GPUs, and the Python package through which rocal drives them.

    Its methods raise ImportError without the package, and NoGpuError without a GPU.
    """

    name: str
    extra: str  # Of rocal's, which installs the package. The driver's module has the same name.
    package: str
    driver_class: str

    def count_gpus(self) -> int:
        return import_module(f"{__package__}.{self.extra}").count_gpus()

    def driver(self, device_id: int) -> Driver:
        return getattr(import_module(f"{__package__}.{self.extra}"), self.driver_class)(device_id)


VENDORS = (
    Vendor("AMD", "hip", "hip-python", "HipDriver"),
    Vendor("NVIDIA", "cuda", "cuda-bindings", "CudaDriver"),
)


class Gpu:
    """One open GPU. All pipelines in the process share it, and the kernels loaded on it."""

    def __init__(self, driver: Driver, device_id: int) -> None:
        self.driver = driver
        self.device = (driver.dlpack_type, device_id)
        self.stages: dict[object, _native.GpuStage] = {}  # By their specs.
        self._process = os.getpid()
        self._modules: dict[object, Module] = {}
        with driver:
            self.copy_stream = driver.create_stream()  # For work that the user waits for.

    @cached_property
    def native(self) -> _native.GpuDriver:
        return self.driver.for_native_code()

    def usable(self, _is_finalizing: Callable[[], bool] = sys.is_finalizing) -> bool:
        """False in a forked child and at exit, where destructors must leave the driver alone."""
        return not _is_finalizing() and os.getpid() == self._process

    def active(self) -> Driver:
        if os.getpid() != self._process:
            raise DeviceError(
                "a GPU cannot be used in a process that was forked after it was opened. Start "
                'the process with "spawn", or fork before any GPU pipeline is built'
            )
        return self.driver

    def module(self, key: object, source: Callable[[], str]) -> Module:
        if (module := self._modules.get(key)) is None:
            module = self._modules[key] = Module(self.driver, source())
        return module

    def check_compiler(self) -> None:
        """Raises NoGpuError unless a kernel compiles and loads. Copies need no compiler."""
        driver = self.active()
        try:
            with driver:
                self.module(_EMPTY_KERNEL, lambda: _EMPTY_KERNEL)
        except OutOfMemoryError:
            raise
        except DeviceError as error:
            name = f"{driver.name} ({driver.architecture})"
            reason, fix = (
                (error.summary, error.fix) if isinstance(error, NoGpuError) else (str(error), "")
            )
            raise NoGpuError(f"kernels cannot be made for {name}: {reason}", fix=fix) from None

    def copy_now(self, target: int, source: int, nbytes: int) -> None:
        with self.active():
            self.driver.copy(target, source, nbytes, self.copy_stream)
            self.driver.synchronize(self.copy_stream)


class Fence:
    """Passes when some work that was queued before it is done."""

    __slots__ = ("_gpu", "event")

    def __init__(self, gpu: Gpu, event: int) -> None:
        self._gpu, self.event = gpu, event

    @classmethod
    def after_all_work(cls, gpu: Gpu) -> Self | None:
        """For every stream of the process. None if the vendor has no such event."""
        event = gpu.driver.record_device_event()
        return None if event is None else cls(gpu, event)

    def done(self) -> bool:
        return self._gpu.driver.event_passed(self.event)

    def wait(self) -> None:
        self._gpu.driver.wait_for_event(self.event)

    @destructor
    def __del__(self) -> None:
        if getattr(self, "event", 0) and self._gpu.usable():  # Ctrl-C can cut __init__ short.
            event, self.event = self.event, 0
            self._gpu.driver.destroy_event(event)


_opened: dict[int, Gpu] = {}


def open_gpu(device_id: int) -> Gpu:
    if device_id not in _opened:
        _opened[device_id] = Gpu(_find_driver(device_id), device_id)
    _opened[device_id].active()
    return _opened[device_id]


def gpu_of(device: tuple[int, int]) -> Gpu:
    """The GPU that DLPack calls `device`."""
    if device[0] not in (CUDA, ROCM) or (gpu := open_gpu(device[1])).device != device:
        raise DeviceError(f"rocal cannot write to memory of DLPack device type {device[0]}")
    return gpu


@cache
def count_gpus() -> int:
    """Those that this process can see. It opens none of them."""
    for vendor in VENDORS:
        with suppress(ImportError, NoGpuError):
            return vendor.count_gpus()
    return 0


def _find_driver(device_id: int) -> Driver:
    missing = []
    for vendor in VENDORS:
        try:
            return vendor.driver(device_id)
        except ImportError:
            fix = f"install rocal[{vendor.extra}]"
            missing.append(f"{vendor.name}: {vendor.package} is not installed; {fix}")
        except NoGpuError as error:
            missing.append(f"{vendor.name}: {error}")
    raise NoGpuError("no GPU can be used.\n  " + "\n  ".join(missing))
