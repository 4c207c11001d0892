"""The tasks that make arrays other than images, and where those lie."""

from dataclasses import dataclass, field

import numpy as np

from rocal._dtypes import Array
from rocal.backends.memory import Buffer

MAX_SOURCES = 4  # As in csrc/ops/arrays/call.h.
ALIGNMENT = 64


@dataclass(eq=False)
class Arrays:
    """Where a batch of arrays lies: in host memory, in buffers on the device, or else in scratch
    memory that the back end supplies."""

    offsets: Array  # In bytes, from the start of `host` or of the scratch memory. Or addresses.
    sample_bytes: Array
    host: Array | None = None
    buffers: list[Buffer] = field(default_factory=list)  # One for each batch of a group.

    @property
    def is_output(self) -> bool:
        """Whether they outlive the wave."""
        return self.host is not None or bool(self.buffers)


@dataclass(slots=True)
class ArrayTask:
    """Runs a kernel of csrc/ops/array_kernels.h on a batch."""

    name: str  # Its node's.
    kernel: str
    table: Array  # int64, with a row for each sample. The back end fills in the offsets.
    sources: tuple[Arrays, ...]
    target: Arrays
    work_bytes: int

    @property
    def operands(self) -> tuple[Arrays, ...]:
        """In the order of the table's offsets."""
        return self.target, *self.sources


def aligned(nbytes: int) -> int:
    return nbytes + -nbytes % ALIGNMENT


def starts_of(sizes: Array) -> Array:
    return np.add.accumulate(sizes) - sizes
