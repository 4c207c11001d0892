"""One batch's work on one stream, and the memory that it needs until the work is done."""

from typing import Self

import numpy as np

from rocal._dtypes import Array
from rocal.backends.gpu.device import Fence, Gpu
from rocal.backends.memory import Buffer, Pool
from rocal.backends.probe import Probe
from rocal.backends.tasks import PixelTask


class Queue:
    """Queues work on a stream, and holds the buffers that the work uses.

    Leaving the `with` block waits for the stream, so no buffer is reused while it is in use.
    """

    def __init__(
        self, gpu: Gpu, stream: int, device_memory: Pool, pinned_memory: Pool, probe: Probe
    ) -> None:
        self.gpu = gpu
        self.stream = stream
        self._device_memory = device_memory
        self._pinned_memory = pinned_memory
        self._probe = probe
        self._held: list[Buffer] = []
        self._fence: Fence | None = None

    def __enter__(self) -> Self:
        self.gpu.busy.add(self)  # Keeps the buffers on loan if Ctrl-C cuts the wait below short.
        return self

    def __exit__(self, error_type: object, *error: object) -> None:
        if (error_type or self._fence is None) and self.gpu.usable():
            self.gpu.driver.synchronize(self.stream)
        self.release()
        self.gpu.busy.discard(self)

    def release(self) -> None:
        """Call this only when the stream has finished."""
        self._held.clear()

    def fence(self) -> Fence:
        """Whoever has waited for the last fence may leave the block without blocking."""
        self._fence = Fence.after(self.gpu, self.stream)
        return self._fence

    def lap(self, work: PixelTask | str | None = None) -> None:
        """For a trace: what is queued from now until the next lap is `work`."""
        if self._probe.listener:
            self._probe.listener.lap(self.stream, work)

    def device(self, nbytes: int) -> Buffer:
        self._held.append(buffer := self._device_memory.take(nbytes))
        return buffer

    def pinned(self, nbytes: int) -> Buffer:
        self._held.append(buffer := self._pinned_memory.take(nbytes))
        return buffer

    def copy(self, target: int, source: int, nbytes: int) -> None:
        self.gpu.driver.copy(target, source, nbytes, self.stream)

    def upload(self, *arrays: Array) -> Buffer:
        """Copies contiguous arrays to the device, one straight after the other."""
        nbytes = sum(array.nbytes for array in arrays)
        staging = self._pinned_memory.take(nbytes)
        np.concatenate([array.reshape(-1).view(np.uint8) for array in arrays], out=staging.array())
        return self.upload_pinned(staging, nbytes)

    def upload_pinned(self, source: Buffer, nbytes: int) -> Buffer:
        """Copies the start of a buffer of pinned memory to the device."""
        self._held.append(source)
        buffer = self.device(nbytes)
        if nbytes:
            self.copy(buffer.address, source.address, nbytes)
        return buffer
