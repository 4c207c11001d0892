"""What a verified node does. An op is a function from its arguments to one of these."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from rocal._dtypes import Array
from rocal.backends.base import Backend, Steps
from rocal.backends.tasks import DecodeSpec, Files
from rocal.graph.info import Extent, TensorInfo
from rocal.graph.moves import Move
from rocal.graph.rows import Rows

if TYPE_CHECKING:
    from rocal.graph.node import Edge


class Source(Protocol):
    """A data set whose samples can be read by index, in any order."""

    @property
    def labels(self) -> Array: ...

    def __len__(self) -> int: ...

    def path(self, index: int) -> str:
        """What errors call a sample."""

    def fingerprint(self) -> str: ...

    def prepare(self, backend: Backend, rows: int) -> Files:
        """Room for a batch."""

    def read(self, backend: Backend, files: Files, indices: Array, node: str) -> Steps:
        """Reads those of the samples that `files` does not hold yet. May raise BadSamples."""


@dataclass(frozen=True)
class Dataset:
    """Declares the samples. It does nothing for a batch."""

    source: Source
    sampling: Mapping[str, Any]  # The sampler's arguments that the user gave.
    info: None = None


@dataclass(frozen=True)
class Read:
    """Yields Files."""

    info: TensorInfo
    source: Source


@dataclass(frozen=True)
class Compute:
    """Works out an array with a row for each sample, while the batch is planned."""

    info: TensorInfo
    evaluate: Callable[[Rows], Array]


@dataclass(frozen=True)
class Decode:
    info: TensorInfo
    files: "Edge"
    spec: DecodeSpec
    # The pixels to decode: (start, size, scale in eighths, orientation).
    plan: Callable[[Rows], tuple[Array, Array, Array | int, Array | int]]
    extent: Callable[[bool], Extent]  # If told True, it may read the whole data set to find out.
    sampling: Mapping[str, Any]  # rocAL's decoders take the sampler's arguments too.


@dataclass(frozen=True)
class Transform:
    info: TensorInfo
    images: "Edge"
    moves: tuple[Move, ...]  # They fit one stage.
    extent: Callable[[bool], Extent]


Action = Dataset | Read | Compute | Decode | Transform
