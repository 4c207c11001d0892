"""Pooled memory. A block is reused only once nothing refers to the buffer that held it."""

import ctypes
import threading
import time
from collections import deque
from dataclasses import dataclass
from typing import Any

import numpy as np

from rocal._dtypes import Array
from rocal._interrupts import destructor

_HEADROOM = 1.25  # Batches vary in size. A roomier block also serves most of the later ones.
_SMALL_BYTES, _LARGE_BYTES = 4096, 256 << 20
TAIL_BYTES = 16  # Kernels read whole words, so they may touch a little past the data.


@dataclass(eq=False, slots=True)
class Block:
    """One allocation that a pool keeps. `owner` keeps host memory alive."""

    address: int
    capacity: int
    owner: Any = None
    idle_since: int = 0


class Buffer:
    """A block on loan. It goes back to its pool with the last reference, on any thread."""

    __slots__ = ("_pool", "address", "block", "nbytes", "owner", "shared")

    def __init__(self, pool: "Pool", block: Block, nbytes: int) -> None:
        self._pool = pool
        self.block: Block | None = block  # Until the pool has it back.
        self.owner = block.owner
        self.address = block.address
        self.nbytes = nbytes
        self.shared = False  # Whether the user's own GPU work may have been given this memory.

    @destructor
    def __del__(self) -> None:
        if hasattr(self, "shared"):  # Ctrl-C can cut __init__ short.
            self._pool.release(self)

    def array(self) -> Array:
        """The bytes of a host buffer. The array keeps the buffer on loan."""
        return np.asarray(self)

    @property
    def __array_interface__(self) -> dict[str, object]:
        return {"version": 3, "typestr": "|u1", "shape": (self.nbytes,), "data": (self.address, 0)}


def buffer_behind(array: Array) -> Buffer | None:
    """The host buffer that starts where an array does, if it is a plain view of one."""
    if not array.flags.c_contiguous:
        return None
    owner: object = array
    while isinstance(owner, np.ndarray):
        owner = owner.base
    return owner if isinstance(owner, Buffer) and owner.address == array.ctypes.data else None


def bytes_at(address: int, nbytes: int) -> Array:
    """Host memory that someone else keeps alive."""
    return np.frombuffer(memoryview((ctypes.c_char * nbytes).from_address(address)), np.uint8)


class Pool:
    """A pool of pageable host memory. Subclasses pool other kinds."""

    _idle_limit = 512  # A block that this many requests have passed over is freed.

    def __init__(self) -> None:
        self.nbytes = 0
        self.taken = 0  # The sum of all requests so far, in bytes.
        self.allocating_seconds = 0.0
        self._returned: deque[Block] = deque()  # Appended to from any thread, without a lock.
        self._idle: list[Block] = []
        self._requests = 0
        self._closed = False
        self._trimming = threading.RLock()  # After close(), any thread may trim.

    def take(self, nbytes: int) -> Buffer:
        needed = nbytes + TAIL_BYTES
        self.taken += nbytes
        block = None if self._closed else self._reuse(needed)
        if block is None:
            block = self._grow(needed, self._capacity_for(needed))
        return Buffer(self, block, nbytes)

    def take_exactly(self, nbytes: int) -> Buffer:
        """A new block with no room to spare, for memory that is kept until the pool is closed."""
        return Buffer(self, self._grow(nbytes + TAIL_BYTES, nbytes + TAIL_BYTES), nbytes)

    def release(self, buffer: Buffer) -> None:
        """Takes a buffer's block back, once only."""
        queue = self._queue_for(buffer)
        block, buffer.block = buffer.block, None
        if block:
            queue.append(block)
        if self._closed and self._can_free():
            self.trim()

    def trim(self) -> None:
        """Frees every block that is not on loan."""
        with self._trimming:
            self._collect()
            while self._idle:
                self._discard(self._idle.pop())

    def close(self) -> None:
        """From now on, blocks are freed as they come back."""
        self._closed = True
        self.trim()

    def _queue_for(self, buffer: Buffer) -> deque[Block]:
        return self._returned

    def _can_free(self) -> bool:
        return True

    def _collect(self) -> None:
        while self._returned:
            block = self._returned.popleft()
            block.idle_since = self._requests
            self._idle.append(block)

    def _reuse(self, needed: int) -> Block | None:
        self._requests += 1
        self._collect()
        if self._idle and self._requests - self._idle[0].idle_since > self._idle_limit:
            self._discard(self._idle.pop(0))
        largest = 2 * needed + _SMALL_BYTES
        for place, block in enumerate(reversed(self._idle), 1):
            if needed <= block.capacity <= largest:  # The newest that fits, so surplus ones age.
                return self._idle.pop(-place)
        return None

    def _grow(self, needed: int, capacity: int) -> Block:
        started = time.perf_counter()
        self._discard_outgrown(needed)
        block = self._allocate(capacity)
        self.nbytes += block.capacity
        self.allocating_seconds += time.perf_counter() - started
        return block

    def _discard_outgrown(self, needed: int) -> None:
        """A large block that is a little too small would only lie idle beside its successor."""
        for block in self._idle if needed >= _LARGE_BYTES else ():
            if needed * 3 // 4 <= block.capacity < needed:
                self._idle.remove(block)
                return self._discard(block)

    def _discard(self, block: Block) -> None:
        self.nbytes -= block.capacity
        self._free(block)

    def _capacity_for(self, needed: int) -> int:
        return max(int(needed * _HEADROOM), _SMALL_BYTES)

    def _allocate(self, capacity: int) -> Block:
        alignment = 64  # A cache line, and what JAX needs to share memory.
        try:
            memory = np.empty(capacity + alignment, np.uint8)
        except MemoryError:
            self.trim()
            memory = np.empty(capacity + alignment, np.uint8)
        address = memory.ctypes.data
        return Block(address + -address % alignment, capacity, memory)

    def _free(self, block: Block) -> None:
        block.owner = None
