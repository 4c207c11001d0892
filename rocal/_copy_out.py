"""Copies an output into the user's memory, converting it in the same pass."""

import math
from typing import Any

import numpy as np

from rocal._dlpack import HOST, Region, device_of, writable_region
from rocal._dtypes import PIXEL_DTYPES, Array, convert
from rocal.backends.base import Backend
from rocal.backends.gpu.device import gpu_of
from rocal.backends.memory import bytes_at
from rocal.backends.stage_plan import StagePlan
from rocal.backends.tasks import Images, PixelFormat, StageSpec, StepSpec
from rocal.errors import ArgumentError
from rocal.graph.arguments import flag, items, number
from rocal.graph.info import is_planar
from rocal.types import DType, Layout


def region_of(buffer: Any) -> Region:
    """The user's array, once the GPU work that they have queued on it is done."""
    if (device := device_of(buffer)) == HOST:
        return writable_region(buffer)
    gpu = gpu_of(device)
    with gpu.active():  # PyTorch lends only tensors that are on the current device.
        region = writable_region(buffer, gpu.copy_stream)
        gpu.driver.synchronize(gpu.copy_stream)
    return region


def copy_images(
    backend: Backend,
    source: Images,
    target: Region,
    layout: Layout,
    multiplier: object = 1.0,
    offset: object = 0.0,
    reverse_channels: object = False,
) -> None:
    """Images go to the top left of the target's, and are cut or padded with zeros to fit."""
    if target.dtype not in PIXEL_DTYPES:
        raise ArgumentError(
            f"images cannot be copied to {target.dtype}; use one of {', '.join(PIXEL_DTYPES)}"
        )
    channels, planar = source.format.channels, is_planar(layout)
    gains = coefficients("multiplier", multiplier, channels)
    shifts = coefficients("offset", offset, channels)
    steps = [StepSpec("reverse_channels")] if flag("reverse_channels", reverse_channels) else []
    if (gains, shifts) != ((1,) * channels, (0,) * channels):
        steps.append(StepSpec("affine", channels))
    format = PixelFormat(target.dtype, planar, channels)
    spec = StageSpec(source.format, format, tuple(steps), 3 * channels)

    corner = np.zeros_like(source.sizes)
    sizes = corner + np.array(target.shape[-2:] if planar else target.shape[-3:-1])[:, None]
    plan = StagePlan(source.sizes)
    plan.crop(corner, np.minimum(source.sizes, sizes))
    plan.pad(corner, sizes)
    images = Images.lay_out(format, sizes, is_output=True)
    if layout == Layout.NCFHW:
        images.join_planes(target.shape[2])
    images.address = target.address
    args = np.tile(np.array((0,) * channels + gains + shifts, np.float32), (sizes.shape[1], 1))
    with backend.lock:
        backend.run_now(plan.task(spec, args, source, images), target.device)


def copy_numbers(
    values: Array, target: Region, multiplier: object = 1.0, offset: object = 0.0
) -> None:
    if target.dtype == DType.BFLOAT16:
        raise ArgumentError("only images can be copied to bfloat16")
    (gain,), (shift,) = coefficients("multiplier", multiplier, 1), coefficients("offset", offset, 1)
    if (gain, shift) != (1, 0):
        values = values.astype(np.float64) * gain + shift
    values = np.ascontiguousarray(convert(values, target.dtype))
    if target.device == HOST:
        bytes_at(target.address, target.nbytes)[:] = values.reshape(-1).view(np.uint8)
    else:
        gpu_of(target.device).copy_now(target.address, values.ctypes.data, target.nbytes)


def coefficients(name: str, value: object, count: int, low: float = -math.inf) -> tuple[float, ...]:
    """A number for each of `count` channels, from as many or from one."""
    return tuple(number(name, item, low) for item in items(name, value, count))
