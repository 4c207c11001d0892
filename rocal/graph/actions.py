"""What a verified node does. An op is a function from its arguments to one of these."""

from collections.abc import Callable, Generator, Mapping
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

from rocal._dtypes import Array
from rocal.backends.base import Backend
from rocal.backends.tasks import DecodeSpec, Files, Images
from rocal.backends.waiting import Waitable
from rocal.graph.annotations import Annotation, Derivation
from rocal.graph.info import Extent, Kind, TensorInfo
from rocal.graph.moves import Move, Pair
from rocal.graph.ragged import Drawing, Ragged
from rocal.graph.rows import Rows

if TYPE_CHECKING:
    from rocal.graph.node import Edge, Node


class Source(Protocol):
    """A data set whose samples can be read by index, in any order."""

    root: str  # The folder or file that the user named. If empty, a decoder may set it.

    def __len__(self) -> int: ...

    def path(self, index: int, frame: int = 0) -> str:
        """The file that holds a sample, or one of its frames."""

    def name(self, index: int) -> str:
        """Its path from the data set's root."""

    def base_name(self, index: int) -> str:
        """What rocAL calls it."""

    def fingerprint(self) -> str: ...

    def read(
        self, backend: Backend, rows: Rows, kept: dict[Any, Any]
    ) -> Generator[Waitable, None, Any]:
        """Reads a batch, or raises BadSamples. `kept` lasts for every attempt at the same batch."""


@dataclass(frozen=True)
class Dataset:
    """Declares the samples. It does nothing for a batch."""

    source: Source
    sampling: Mapping[str, Any]  # The sampler's arguments that the user gave.
    sequence_length: int | None = None
    # Whether the user's own code makes the samples, and so may make others after an epoch.
    mutable: bool = False
    shards_itself: bool = False  # Whether that code is the only place to share them among ranks.
    gives_files: bool = False  # Whether reading gives a file for each sample, rather than records.

    @cached_property
    def info(self) -> TensorInfo:
        return TensorInfo.opaque(Kind.DATASET, frames=self.sequence_length)


@dataclass(frozen=True)
class Read:
    """Yields Files, Frames, or records that only the reader's own nodes look into."""

    info: TensorInfo
    source: Source


@dataclass(frozen=True)
class Pick:
    """Takes the encoded files in one field of the records that a Read yields."""

    info: TensorInfo
    source: Source
    evaluate: Callable[[Rows], Files]


@dataclass(frozen=True)
class Compute:
    """Works out numbers or text for each sample, while the batch is planned.

    The value is an array with a row for each sample if `info.shape` is known, and else Ragged or a
    Drawing. For the kind INTERNAL it may be anything.
    """

    info: TensorInfo
    evaluate: Callable[[Rows], Array | Ragged | Drawing]
    _: KW_ONLY
    annotation: Annotation | None = None
    derivation: Derivation | None = None
    # If the shape varies: the largest of any sample, which reading the data set can find.
    largest: Callable[[], tuple[int, ...]] | None = None
    setting: Callable[[], object] | None = None  # What it depends on that the user may change.


@dataclass(frozen=True)
class Load:
    """Images that need no decoding. Only a stage reads them: see `image_op.loaded`."""

    info: TensorInfo
    evaluate: Callable[[Rows], Images]  # They lie in a buffer of the back end's host memory.
    extent: Callable[[bool], Extent]
    sampling: Mapping[str, Any] = field(default_factory=dict)  # As in Decode.


@dataclass(frozen=True, kw_only=True)
class Returned(Load):
    """The images that a user's function made from other images, or from encoded files."""

    images: "Edge"
    in_place: bool  # Whether every pixel is where it was. If not, nothing can follow them.


@dataclass(frozen=True)
class Decode:
    """Images that a back end decodes from encoded files, or converts from video frames."""

    info: TensorInfo
    files: "Edge"
    spec: DecodeSpec | None  # None for Frames, which only need converting.
    # The pixels to decode: (start, size, scale in eighths, orientation).
    plan: Callable[[Rows], tuple[Array, Array, Array | int, Array | int]]
    extent: Callable[[bool], Extent]  # If told True, it may read the whole data set to find out.
    sampling: Mapping[str, Any]  # rocAL's decoders take the sampler's arguments too.
    # For annotations: the size of the whole images, and the moves that the plan amounts to.
    whole: Callable[[Rows], Array] | None = None
    moves: tuple[Move, ...] = ()


@dataclass(frozen=True)
class Transform:
    """Images made from other images by a list of moves. Neighbours are fused into one stage."""

    info: TensorInfo
    images: "Edge"
    moves: tuple[Move, ...]  # They fit one stage.
    extent: Callable[[bool], Extent]
    follows: "Node | None" = None  # For a mask: the images that it was moved to match.
    in_place: bool = False  # Whether annotations stay as they are, whatever its moves.

    @property
    def pair(self) -> Pair | None:
        return next((move for move in self.moves if isinstance(move, Pair)), None)


@dataclass(frozen=True)
class Choose:
    """Picks one branch's image for each sample, without copying it.

    Only a stage reads it: see `image_op.chosen`. A branch makes only the images that are picked.
    """

    info: TensorInfo
    images: "Edge"  # What the branches were made from.
    branches: tuple["Edge", ...]
    choice: Callable[[Rows], Array]
    extent: Callable[[bool], Extent]


@dataclass(frozen=True)
class Call:
    """Runs Python on its inputs, once they are finished and on the host."""

    info: TensorInfo
    inputs: tuple["Edge", ...]
    evaluate: Callable[[Rows, list[Array | Ragged], Backend], Any]


ImageAction = Decode | Load | Transform | Choose
Action = Dataset | Read | Pick | Compute | Call | ImageAction
