"""Runs a batch's tasks on CPU threads or on a GPU. Internal."""

from rocal.backends.base import Backend
from rocal.backends.cpu import CpuBackend
from rocal.backends.gpu.backend import GpuBackend
from rocal.backends.gpu.device import open_gpu
from rocal.backends.gpu.driver import NoGpuError
from rocal.types import Device


def open_backend(device: Device, device_id: int, threads: int) -> Backend:
    if device == Device.CPU:
        return CpuBackend(threads)
    try:
        gpu = open_gpu(device_id)
        gpu.check_compiler()
    except NoGpuError:
        if device == Device.GPU:
            raise
        return CpuBackend(threads)
    return GpuBackend(gpu, threads)
