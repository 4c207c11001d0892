"""Actions, which say what a node does for each batch.

An op's declaration checks its arguments and returns one of these. docs/architecture.md has a table
of them.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from rocal._dtypes import Array
from rocal.backends.base import Backend
from rocal.backends.tasks import DecodeSpec, Files, Images
from rocal.backends.waiting import Work
from rocal.graph.annotations import Annotation, Derivation
from rocal.graph.array_steps import ArrayValue, OnDevice
from rocal.graph.info import Extent, Kind, TensorInfo
from rocal.graph.moves import Move, Pair, Step, Tile
from rocal.graph.nesting import Nesting
from rocal.graph.open_file import OpenFile, in_memory
from rocal.graph.ragged import Drawing, Ragged
from rocal.graph.rows import Rows
from rocal.graph.table import Table

if TYPE_CHECKING:
    from rocal.graph.node import Edge, Node


@dataclass(frozen=True)
class Dataset:
    """A reader's action, which holds the table of its samples. It does nothing for a batch."""

    table: Table

    @cached_property
    def info(self) -> TensorInfo:
        return TensorInfo.opaque(Kind.DATASET, frames=self.table.sequence_length)


class FileField(ABC):
    """A file for each sample, which is not read until it is needed.

    An op that takes the edge sees `Files` that were read whole. But a `Read` may `open`
    them itself, so a field that has only such users is never read whole.
    """

    info: TensorInfo

    @abstractmethod
    def read(self, backend: Backend, rows: Rows) -> Work[Files]:
        """Reads each row's file whole. Raises BadSamples for those that cannot be read."""

    def wanted(self) -> Array | None:
        """A bool for each sample of the data set, if those without a file are to be left out."""
        return None

    def path(self, index: int) -> str | None:
        """For errors: a sample's file, if it is not the one that the data set names."""
        return None

    def name(self, index: int) -> str | None:
        """The same file's path from its folder."""
        return None

    def open(self, backend: Backend, rows: Rows) -> Work[list[OpenFile]]:
        """Each row's file, to be read in pieces. A field that can skip the rest overrides this."""
        files = yield from self.read(backend, rows)
        return [in_memory(files[row]) for row in range(len(rows))]

    def expect_pieces(self) -> None:  # noqa: B027
        """Says, while the graph is verified, that `open` will be called."""


class FilesInRecords(FileField):
    """Files that lie inside records, and so have usually been read with them."""

    @abstractmethod
    def evaluate(self, rows: Rows) -> Files:
        """The files whose bytes were read with their records."""


@dataclass(frozen=True)
class Read:
    """Waits for data that is not a plain file, such as records or a video's frames.

    It comes after its inputs, so what it reads may depend on their values.
    """

    info: TensorInfo
    read: Callable[[Backend, Rows], Work[Any]]
    needs_files: bool = False  # Whether its input's files are to be read whole for it.


@dataclass(frozen=True)
class Interleave:
    """Runs each branch of `fn.interleave` on its own rows. Its value is a `branches.Made`."""

    tables: Sequence[Table]  # Each branch's.
    info = TensorInfo.opaque(Kind.RECORDS)


@dataclass(frozen=True)
class Compute:
    """Works out numbers or text for each sample, while the batch is planned.

    The value is an array with a row for each sample if `info.shape` is known, and else Ragged or a
    Drawing. For the kind INTERNAL it may be anything. A node that runs `on_device` has an
    ArrayValue instead, until a later wave needs its numbers: see compiler/arrays.py.
    """

    info: TensorInfo
    evaluate: Callable[[Rows], Array | Ragged | Drawing | ArrayValue]
    _: KW_ONLY
    annotation: Annotation | None = None
    derivation: Derivation | None = None
    # If the shape varies: the largest of any sample, which reading the data set can find.
    largest: Callable[[], tuple[int, ...]] | None = None
    # The same values, for an output that no other op reads, if threads can write them quicker.
    drawing: Callable[[Rows], Drawing] | None = None
    setting: Callable[[], object] | None = None  # What it depends on that the user may change.
    same_in_batch: bool = False  # Whether the samples of any one batch have the same value.
    by_epoch: bool = False  # Whether it is a schedule, which has no meaning without epochs.
    possible: Array | None = None  # Every value that it can have, if the user has listed them.
    # If it goes by a sample's place in its batch: raises ArgumentError for a wrong batch size.
    check_batch_size: Callable[[int], None] | None = None
    on_device: OnDevice | None = None
    only_shapes_of: Sequence["Edge"] = ()  # The inputs whose numbers it never looks at.


@dataclass(frozen=True)
class Load:
    """Images that need no decoding. Only a stage reads them: see `image_op.loaded`."""

    info: TensorInfo
    evaluate: Callable[[Rows], Images]  # They lie in a buffer of the back end's host memory.
    extent: Callable[[bool], Extent]


@dataclass(frozen=True, kw_only=True)
class Returned(Load):
    """The images that a user's function made from other images, or from encoded files."""

    images: "Edge"
    in_place: bool  # Whether every pixel is where it was. If not, nothing can follow them.


@dataclass(frozen=True, kw_only=True)
class Ready(Load):
    """Images that lie on the back end's device already, because a branch has made them."""

    roi: Callable[[Rows], tuple[Array, Array] | None]  # Start and size, if they have padding.


@dataclass(frozen=True)
class LookUp:
    """Finds the samples that `fn.cache` has kept, and has the others made.

    It comes first in a batch, because it takes the place of reading the files.
    """

    images: "Edge"
    max_bytes: int
    on_device: bool  # Whether they are kept on the back end's device, even if that is a GPU.
    info = TensorInfo.opaque()


@dataclass(frozen=True, kw_only=True)
class Cached(Returned):
    """The images that a LookUp has found. They lie on the back end's device already."""


@dataclass(frozen=True)
class Decode:
    """Images that a back end decodes from encoded files, or converts from video frames."""

    info: TensorInfo
    files: "Edge"
    spec: DecodeSpec | None  # None for Frames, which only need converting.
    # The pixels to decode: (start, size, scale in eighths, orientation).
    plan: Callable[[Rows], tuple[Array, Array, Array | int, Array | int]]
    extent: Callable[[bool], Extent]  # If told True, it may read the whole data set to find out.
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

    @cached_property
    def placing_moves(self) -> tuple[Move, ...]:
        """The moves that planning must follow. It can skip the pixel steps, which may be many."""
        return tuple(move for move in self.moves if not isinstance(move, Step))

    @property
    def pair(self) -> Pair | None:
        return next((move for move in self.moves if isinstance(move, Pair)), None)

    @cached_property
    def tile(self) -> Tile | None:
        return next((move for move in self.moves if isinstance(move, Tile)), None)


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
    nesting: Nesting


@dataclass(frozen=True)
class Call:
    """Runs Python on its inputs, once they are finished and on the host."""

    info: TensorInfo
    inputs: tuple["Edge", ...]
    evaluate: Callable[[Rows, list[Array | Ragged], Backend], Any]  # Or Work for its value.
    workers: int = 0  # The processes that it runs in.
    whole_batches: bool = False  # Whether a worker takes a batch at a time, and not a sample.


ImageAction = Decode | Load | Transform | Choose
Action = Dataset | FileField | Read | Interleave | LookUp | Compute | Call | ImageAction
