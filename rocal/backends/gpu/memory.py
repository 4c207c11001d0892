"""Pools of device memory and of pinned host memory."""

from collections import deque

from rocal.backends.gpu.device import Fence, Gpu
from rocal.backends.gpu.driver import OutOfMemoryError
from rocal.backends.memory import Block, Buffer, Pool

# How many batches' memory may wait for the user's queued work before the pipeline waits too.
_MAX_WAITING = 6


class GpuPool(Pool):
    """A pool of device memory, or of pinned host memory.

    Memory that the user has let go of may still be read by kernels that they queued earlier, on any
    stream. So it is reused only once all the work that was then queued on the device is done.
    """

    _idle_limit = 8192  # Freeing waits for the whole GPU, the training step included.

    def __init__(self, gpu: Gpu, *, pinned: bool) -> None:
        super().__init__()
        self._gpu = gpu
        self._pinned = pinned
        self._let_go: deque[Block] = deque()  # Appended to from any thread, without a lock.
        self._waiting: deque[tuple[Fence | None, list[Block]]] = deque()  # The oldest first.

    def reclaim(self, batches: int = 1) -> None:
        """Makes the blocks that no queued work can read any more available again.

        It is called once for so many `batches`.
        """
        if self._let_go:
            blocks = self._take_let_go()
            self._waiting.append((Fence.after_all_work(self._gpu), blocks))
        while self._waiting:
            fence = self._waiting[0][0]
            if not (fence and fence.done()):
                if len(self._waiting) <= max(_MAX_WAITING // batches, 2):
                    return
                if fence is None:
                    return self._reclaim_all()
                fence.wait()
            self._returned.extend(self._waiting.popleft()[1])

    def trim(self) -> None:
        with self._trimming:
            self._reclaim_all()
            super().trim()

    def _queue_for(self, buffer: Buffer) -> deque[Block]:
        """This runs in a destructor, perhaps while a CUDA graph is captured, so `reclaim` and not
        this makes the fence."""
        return self._let_go if buffer.shared else self._returned

    def _can_free(self) -> bool:
        return self._gpu.usable()

    def _take_let_go(self) -> list[Block]:
        return [self._let_go.popleft() for _ in range(len(self._let_go))]

    def _reclaim_all(self) -> None:
        if self._let_go:
            self._waiting.append((None, self._take_let_go()))
        if self._waiting:
            with self._gpu.driver:
                self._gpu.driver.synchronize_all()
        while self._waiting:
            self._returned.extend(self._waiting.popleft()[1])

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
        with self._gpu.driver:
            self._gpu.driver.free(block.address, pinned=self._pinned)
