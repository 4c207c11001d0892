"""Moves: the few things that a stage can do to images. Every image op is a short list of them.

A geometric move states its coordinate map once, as a function of the batch's rows and of its
input's sizes. Both the pixels and the annotations go by that. Sizes and positions are int64 [2, N],
with the vertical numbers in the first row.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeGuard

import numpy as np

from rocal._dtypes import Array
from rocal.backends.stage_plan import Cells
from rocal.graph.info import Extent
from rocal.graph.rows import Rows

if TYPE_CHECKING:
    from rocal.graph.node import Edge, Node

PerRow = Callable[[Rows], float | Array]
# From what is known of the input's sizes to what is known of the result's. A move that has one may
# also have an `intended` size: what it is meant to give every image, though it cannot promise to.
# For example, a crop to 224x224 leaves a smaller image as it is. See `geometry.expected_extent`.
Bound = Callable[[Extent], Extent]
Fill = tuple[PerRow | float, ...]  # For each channel.


# For a Tile of four quarters: whether each lies below the point where they meet, and whether to its
# right. The shape is [2, 1, 4].
PAST_CENTRE = np.array([[[False, False, True, True]], [[False, True, False, True]]])

_IDENTITY = np.eye(3)[None]


class Columns(NamedTuple):
    """Several of a kernel's arguments that are worked out together."""

    width: int
    values: Callable[[Rows], Array]  # [width, rows], or [width, 1] for all of them.


Arg = float | PerRow | Columns


class Loans(NamedTuple):
    """Says which rows' pictures each row shows, after a move that mixes samples.

    A row that shows another's picture has a loan of it, and the other is the lender. A row's own
    picture counts as a loan too.
    """

    lenders: Array  # The rows that lend theirs to the first row, then those of the second...
    counts: Array  # How many each row has, which is at least one.


class Motion(NamedTuple):
    """Where a move takes each point. Pixel (0, 0) is the square from (0, 0) to (1, 1)."""

    matrix: Array  # [N, 3, 3], to be applied to the column (x, y, 1).
    size: Array  # Of the result.
    by_centres: bool | Array = False  # As in Crop.
    warps: bool | Array = False  # Whether it is a Warp's.
    loans: Loans | None = None  # With these, there is a matrix for each loan and not for each row.

    @classmethod
    def of(cls, size: Array, scale: Array | None = None, shift: Array | None = None) -> Self:
        """The motion that scales and then shifts, and gives images of `size`."""
        matrix = _IDENTITY.repeat((size if shift is None else shift).shape[1], axis=0)
        if scale is not None:
            matrix[:, 1, 1], matrix[:, 0, 0] = scale
        if shift is not None:
            matrix[:, 1, 2], matrix[:, 0, 2] = shift
        return cls(matrix, size)

    def take(self, rows: Array, matrices: Array | None = None) -> "Motion":
        """The motion of some rows only. If it has loans, `matrices` says which loan of each row."""
        flags = self.by_centres, self.warps
        by_centres, warps = (f[rows] if isinstance(f, np.ndarray) else f for f in flags)
        matrix = self.matrix.take(rows if matrices is None else matrices, axis=0)
        return Motion(matrix, self.size.take(rows, axis=1), by_centres, warps)

    @property
    def mirrors(self) -> Array:
        """Whether each matrix swaps left and right."""
        return np.linalg.det(self.matrix) < 0

    def apply(self, points: Array, samples: Array) -> Array:
        """Moves `points`, which are [objects, points, 2] of x and y. `samples` has each object's
        row.
        """
        matrix = self.matrix[samples]
        moved = points @ matrix[:, :, :2].swapaxes(1, 2) + matrix[:, None, :, 2]
        return moved[..., :2] / moved[..., 2:]


def as_for(node: "Node", function: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps a function of the rows, so that it gets `node`'s draws whichever node calls it.

    That is how a mask gets the same random crop as its image.
    """
    return lambda rows, *sizes: function(rows.seen_by(node), *sizes)


@dataclass(frozen=True, eq=False)
class Crop:
    """Keeps a window of each image."""

    window: Callable[[Rows, Array], tuple[Array, Array]]  # Its start and size, inside the input.
    bound: Bound
    by_centres: bool = False  # Whether it drops the boxes whose centres it leaves out.
    drawn: bool = False  # Whether its node draws the window at random.
    intended: Extent | None = None

    def motion(self, rows: Rows, sizes: Array) -> Motion:
        start, size = self.window(rows, sizes)
        return Motion.of(size, shift=-start)._replace(by_centres=self.by_centres)

    def for_mask(self, node: "Node", fill: Fill) -> Self:
        """The move that does to a mask image what this one does in `node`."""
        return replace(self, window=as_for(node, self.window))


@dataclass(frozen=True, eq=False)
class Resample:
    """Resizes each image with a filter."""

    size: Callable[[Rows, Array], Array]
    bound: Bound
    filter: str  # One of csrc/ops/taps.h.
    antialias: bool
    intended: Extent | None = None
    # Whether it is the first of two that belong together. Its `bound` is then that of the pair.
    interim: bool = False
    drawn: bool = False  # Whether its node may draw the size at random.

    @property
    def overshoots(self) -> bool:
        """Whether this is one of Pillow's filters that can give values past black and white."""
        return self.antialias and self.filter in ("cubic", "lanczos")

    def motion(self, rows: Rows, sizes: Array) -> Motion:
        size = self.size(rows, sizes)
        return Motion.of(size, scale=size / sizes)

    def for_mask(self, node: "Node", fill: Fill) -> Self:
        return replace(self, size=as_for(node, self.size), filter="nearest", antialias=False)


@dataclass(frozen=True, eq=False)
class Flip:
    """Mirrors each image along either axis, or both."""

    vertical: PerRow
    horizontal: PerRow

    def flipped(self, rows: Rows) -> Array:
        return rows.pair(self.vertical(rows), self.horizontal(rows), np.bool_)

    def motion(self, rows: Rows, sizes: Array) -> Motion:
        flipped = self.flipped(rows)
        return Motion.of(sizes, scale=1 - 2 * flipped, shift=sizes * flipped)

    def for_mask(self, node: "Node", fill: Fill) -> "Flip":
        return Flip(as_for(node, self.vertical), as_for(node, self.horizontal))


def _from_edges(matrices: Array) -> Array:
    """Matrices that first move the origin from a pixel's corner to its centre."""
    return (matrices.reshape(-1, 3) @ [[1, 0, -0.5], [0, 1, -0.5], [0, 0, 1]]).reshape(-1, 3, 3)


@dataclass(frozen=True, eq=False)
class Warp:
    """Takes each pixel from where a coordinate map says, as a rotation or a lens does."""

    map: str  # A function in csrc/ops/gathers.h.
    args: tuple[Arg, ...]
    fill: Fill
    filter: str  # "nearest", "triangle" or "cubic".
    edges: str = "hard"
    resizes: bool = False
    size: Callable[[Rows, Array], Array] = lambda rows, sizes: sizes
    bound: Bound = lambda extent: extent
    # If the map is projective: [N, 3, 3], from a pixel's x, y and 1 to its source's.
    matrix: Callable[[Rows], Array] | None = None
    drawn: bool = False  # Whether its node draws the map at random, to suit each image's size.

    def motion(self, rows: Rows, sizes: Array) -> Motion:
        assert self.matrix
        matrix = _from_edges(self.matrix(rows))
        try:
            inverse = np.linalg.inv(matrix)
        except np.linalg.LinAlgError:
            matrix[np.linalg.det(matrix) == 0] = np.nan  # History refuses the rows that take it.
            inverse = np.linalg.inv(matrix)
        return Motion(_from_edges(inverse), self.size(rows, sizes), warps=True)

    def reach(self, rows: Rows, sizes: Array) -> tuple[Array, Array]:
        """The start and the end of a window of the input that holds all that it reads."""
        if not self.matrix or (matrix := self.matrix(rows))[:, 2, :2].any():
            return np.zeros_like(sizes), sizes
        y_and_x = matrix[:, 1::-1] / matrix[:, 2:, 2:]
        sides = y_and_x[..., :2] * self.size(rows, sizes)[::-1].T[:, None]
        # The slack is for the filter's taps, and for the kernels' float32.
        slack = 3 + 1e-6 * (np.abs(sides).sum(axis=2) + np.abs(y_and_x[..., 2]))
        start = y_and_x[..., 2] + np.minimum(sides, 0).sum(axis=2) - slack
        end = y_and_x[..., 2] + np.maximum(sides, 0).sum(axis=2) + slack
        start, end = np.fmin(np.fmax(start.T, 0), sizes), np.fmax(np.fmin(end.T, sizes), 0)
        return start.astype(np.int64), end.astype(np.int64)

    def for_mask(self, node: "Node", fill: Fill) -> Self:
        def borrowed(arg: Arg) -> Arg:
            if isinstance(arg, Columns):
                return arg._replace(values=as_for(node, arg.values))
            return as_for(node, arg) if callable(arg) else arg

        args = tuple(map(borrowed, self.args))
        size, matrix = as_for(node, self.size), self.matrix and as_for(node, self.matrix)
        return replace(self, args=args, fill=fill, filter="nearest", size=size, matrix=matrix)


@dataclass(frozen=True, eq=False, kw_only=True)
class Remap(Warp):
    """A Warp that looks each pixel's source up in a second image."""

    table: "Edge"  # float32 images of the result's size, whose two channels are y and x.


@dataclass(frozen=True, eq=False)
class Neighbours:
    """Makes each pixel from those around it, as a blur does."""

    gather: str  # "convolve", "least", "greatest", "median" or "jpeg".
    # What lies outside, if the edges are hard. A convolution's weights follow: down, then across.
    args: tuple[Arg, ...]
    taps: tuple[int, int] = (1, 1)  # Both odd.
    edges: str = "hard"


@dataclass(frozen=True, eq=False)
class Measure:
    """Gives the steps after it the statistics of the images, for the samples that want them."""

    summarises: PerRow | float
    equalizes: PerRow | float
    black: float
    white: float


@dataclass(frozen=True, eq=False)
class Pair:
    """Gives the steps after it a second image of the same size."""

    other: "Edge | None" = None  # None is the stage's own input.
    partners: Callable[[Rows], Array] | None = None  # Which of them, if not the row's own.


@dataclass(frozen=True, eq=False, kw_only=True)
class Blend(Pair):
    """A Pair whose steps blend each image with its partner's. It shows the objects of both."""

    share: Callable[[Rows], Array]  # Each image's own.

    def motion(self, rows: Rows, sizes: Array) -> Motion:
        assert self.partners
        share = self.share(rows)
        shown = np.column_stack([share > 0, share < 1])
        lenders = np.column_stack([np.arange(len(rows)), self.partners(rows)])[shown]
        motion = Motion.of(sizes, shift=np.zeros((2, len(lenders))))
        return motion._replace(loans=Loans(lenders, shown.sum(axis=1)))

    def for_mask(self, node: "Node", fill: Fill) -> "Tile":
        """Class ids cannot be blended, so each row takes the mask of the image that shows more."""

        def cells(rows: Rows, sizes: Array) -> Cells:
            assert self.partners
            lenders = np.where(self.share(rows) < 0.5, self.partners(rows), np.arange(len(rows)))
            return Cells(lenders, np.zeros_like(sizes), sizes, np.zeros_like(sizes), sizes)

        return Tile(as_for(node, cells), lambda extent: extent, fill)


@dataclass(frozen=True, eq=False)
class Step:
    """A function of one pixel, such as a change of brightness."""

    name: str  # A function in csrc/ops/steps, or in `code`.
    args: tuple[Arg, ...] = ()
    when: PerRow | None = None  # Rows with a 0 pass it over.
    placed: bool = False  # Whether it looks at where a pixel is.
    code: str = ""
    keeps_scale: bool = False  # For a linear step: whether it changes the picture, not the units.


@dataclass(frozen=True, eq=False)
class Channels:
    """Stores the first channel of three, or one channel three times."""

    count: int


@dataclass(frozen=True, eq=False)
class Pad:
    """Puts each image in a larger one, and fills the rest."""

    place: Callable[[Rows, Array], tuple[Array, Array]]  # Where the input starts, and the new size.
    bound: Bound
    fill: Fill
    shifts: bool = False  # Whether the input may start anywhere but at the top left.
    intended: Extent | None = None

    def motion(self, rows: Rows, sizes: Array) -> Motion:
        margin, size = self.place(rows, sizes)
        return Motion.of(size, shift=margin)

    def for_mask(self, node: "Node", fill: Fill) -> Self:
        return replace(self, place=as_for(node, self.place), fill=fill)


@dataclass(frozen=True, eq=False)
class Tile:
    """Divides each result into cells, each of which shows an image of its batch, as in a mosaic."""

    cells: Callable[[Rows, Array], Cells]
    bound: Bound
    fill: Fill  # For what the images leave of their cells.
    intended: Extent | None = None
    # Whether an image may reach past its cell into another, where it is cut off.
    cuts: bool = False

    def motion(self, rows: Rows, sizes: Array) -> Motion:
        cells = self.cells(rows, sizes)
        used = cells.size.all(axis=0)
        loans = Loans(cells.lenders[used], used.reshape(len(rows), -1).sum(axis=1))
        return Motion.of(cells.whole, shift=cells.shift[:, used])._replace(loans=loans)

    def for_mask(self, node: "Node", fill: Fill) -> Self:
        return replace(self, cells=as_for(node, self.cells), fill=fill)


@dataclass(frozen=True, eq=False)
class Rearrange:
    """Reorders, repeats or drops the frames of each sequence."""

    order: tuple[int, ...]  # The input frame that each frame of a sequence is.
    input_length: int

    def images(self, sequences: int) -> Array:
        """The input image that each image of a batch of so many sequences is."""
        return (np.arange(sequences)[:, None] * self.input_length + self.order).reshape(-1)

    def for_mask(self, node: "Node", fill: Fill) -> Self:
        return self


@dataclass(frozen=True, eq=False)
class Branches:
    """Each row takes the moves of one branch. It becomes a stage for each: see actions.Choose."""

    choice: Callable[[Rows], Array]
    moves: tuple[Sequence["Move"], ...]


Gather = Resample | Warp | Neighbours
Geometric = Crop | Resample | Warp | Flip | Pad | Tile
Mixing = Tile | Blend  # These give a row the objects of other rows.
Move = Geometric | Neighbours | Measure | Pair | Step | Channels | Rearrange | Branches


def resizes(move: object) -> TypeGuard[Crop | Resample | Warp | Pad | Tile]:
    """Whether a move can change the size of an image."""
    if isinstance(move, Warp):
        return move.resizes
    return isinstance(move, Crop | Resample | Pad | Tile)


class MoveRun:
    """Collects the moves of one stage, and says whether more of them fit into it."""

    def __init__(self) -> None:
        self.moves: list[Move] = []
        # All that `_may_follow` asks of a move is its class, and whether a step is placed.
        self._one_of_each: dict[tuple[type, bool], Move] = {}

    def admits(self, moves: Iterable[Move]) -> bool:
        """Whether some moves, which fit one stage themselves, may come next."""
        examples = self._one_of_each.values()
        return all(_may_follow(earlier, later) for later in moves for earlier in examples)

    def extend(self, moves: Iterable[Move]) -> None:
        for move in moves:
            self.moves.append(move)
            self._one_of_each[type(move), isinstance(move, Step) and move.placed] = move

    @property
    def pads(self) -> bool:
        return (Pad, False) in self._one_of_each or (Tile, False) in self._one_of_each


def _may_follow(earlier: Move, later: Move) -> bool:
    """Whether `later` may come after `earlier` in one stage. docs/architecture.md has the rules."""
    if isinstance(earlier, Pad | Tile | Channels):  # These are part of the store.
        return False
    if isinstance(later, Tile):  # It reads the finished images of other rows.
        return False
    if isinstance(later, Gather | Measure):  # These read the source.
        return isinstance(earlier, Crop | Rearrange)
    if isinstance(earlier, Pair | Remap) or (isinstance(earlier, Step) and earlier.placed):
        return isinstance(later, Step | Pad | Channels)
    return not (isinstance(earlier, Measure) and isinstance(later, Crop))
