"""Opens a back end with this process's share of the machine."""

from rocal.backends import open_backend
from rocal.backends.base import Backend
from rocal.backends.threads import usable_cores
from rocal.core.ranks import count_local_ranks, own_gpu
from rocal.types import Device


def open_own_backend(device: Device, device_id: int | None, num_threads: int) -> Backend:
    """By default a rank takes its own GPU, and an equal part of the cores."""
    if device_id is None:
        device_id = 0 if device == Device.CPU else own_gpu()
    return open_backend(device, device_id, num_threads or usable_cores(ranks=count_local_ranks()))
