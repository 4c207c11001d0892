"""What an op on large arrays plans: the steps that will make its result on the pipeline's device.

Planning knows only the shapes. A step names a kernel of csrc/ops/array_kernels.h and its sources,
which may be other steps. Nothing is made until a result is wanted: see runtime/array_plan.py.
"""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from rocal._dtypes import Array
from rocal.backends.base import Backend
from rocal.backends.waiting import Work
from rocal.graph.rows import Rows
from rocal.types import DType

if TYPE_CHECKING:
    from rocal.graph.node import Edge, Node


@dataclass(eq=False)
class ArrayValue:
    """An array for each sample of a batch."""

    dtype: DType
    shapes: Array  # int64 [N, axes].
    _: KW_ONLY
    # If a part is cheaper to make than the whole: takes a start and a length along the first axis
    # for each sample, and gives that part. It has the bits that the whole has there.
    narrowed: Callable[[Array, Array], "ArrayValue"] | None = None
    node: "Node | None" = None  # Whose result it is, if any.

    @property
    def counts(self) -> Array:
        """The numbers in each array."""
        return self.shapes.prod(axis=1)


@dataclass(eq=False)
class HostArrays(ArrayValue):
    """Arrays that planning has, one after another."""

    flat: Array
    shared: bool = False  # Whether `flat` is one array, which every sample has.

    @classmethod
    def for_all(cls, array: Array, samples: int) -> Self:
        shapes = np.empty((samples, array.ndim), np.int64)
        shapes[:] = array.shape
        return cls(DType(array.dtype.name), shapes, array.reshape(-1), shared=True)


@dataclass(eq=False)
class ImageArrays(ArrayValue):
    """Images that an earlier wave has made."""

    images: "Node"


@dataclass(eq=False)
class ReadStep(ArrayValue):
    """Arrays that the host's threads will make, as when they decode audio."""

    read: Callable[[Backend], Work[Array]]  # Gives them one after another.


@dataclass(eq=False)
class KernelStep(ArrayValue):
    """Arrays that a kernel will make.

    `numbers` and then `sizes` are the fields of the kernel's struct. Each is one value for all, or
    an array with a value or a row of them for each sample.
    """

    kernel: str
    sources: Sequence[ArrayValue]
    numbers: Sequence[float | Array] = ()
    sizes: Sequence[int | Array] = ()
    work_bytes: int = 0  # The memory that it needs for one tile.


class Signal(NamedTuple):
    """What is known of audio, such as its rate, so that later ops need not be told again."""

    rate: Callable[[Rows], float | Array] | None = None  # The waveform's samples a second.
    nfft: int | None = None  # For a spectrogram.


class OnDevice(NamedTuple):
    """How an op's result is made from arrays that planning never sees."""

    sources: Sequence["Edge"]
    step: Callable[[Rows], ArrayValue]
    signal: Signal | None = None
    required: bool = False  # Whether the op has no other way.

    @property
    def images(self) -> list["Node"]:
        """The sources that are images. These are finished, and packed, a wave before."""
        return [edge.node for edge in self.sources if edge.info.is_images]
