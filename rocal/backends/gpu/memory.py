"""Pools of device memory and of pinned host memory."""

from rocal.backends.gpu.device import Fence, Gpu
from rocal.backends.gpu.driver import OutOfMemoryError
from rocal.backends.memory import Block, Pool


class GpuPool(Pool):
    _idle_limit = 8192  # Freeing waits for the whole GPU, the training step included.

    def __init__(self, gpu: Gpu, *, pinned: bool) -> None:
        super().__init__()
        self._gpu = gpu
        self._pinned = pinned

    def release(self, block: Block, streams: set[int]) -> None:
        if (streams or self._closed) and not self._gpu.usable():
            return
        if streams:  # The user has let go, but kernels that they queued may not have run yet.
            with self._gpu.driver:
                block.readers += [Fence(self._gpu, stream) for stream in streams]
        super().release(block, streams)

    def _allocate(self, capacity: int) -> Block:
        for _ in range(2):
            try:
                return Block(self._gpu.driver.allocate(capacity, pinned=self._pinned), capacity)
            except OutOfMemoryError:
                self.trim()
        raise OutOfMemoryError(
            f"out of {'pinned host' if self._pinned else 'GPU'} memory: {capacity >> 20} MiB more "
            f"are needed beside the {self.nbytes >> 20} MiB that this pipeline and its batches "
            "hold. Lower batch_size or prefetch_queue_depth, or keep fewer batches"
        )

    def _free(self, block: Block) -> None:
        driver = self._gpu.driver
        with driver:
            for reader in block.readers:
                driver.wait_for_event(self._gpu.copy_stream, reader.event)
                driver.synchronize(self._gpu.copy_stream)
            driver.free(block.address, pinned=self._pinned)
