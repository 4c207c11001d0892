"""Traces images back through the graph, to find the moves that their annotations must follow."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain, zip_longest
from typing import NamedTuple, Self

import numpy as np

from rocal._dtypes import Array
from rocal.errors import ArgumentError, GraphError
from rocal.graph.actions import Choose, Decode, Returned, Transform
from rocal.graph.headers import readable_headers, upright_sizes
from rocal.graph.info import UNBOUNDED, Extent
from rocal.graph.moves import (
    Blend,
    Branches,
    Fill,
    Geometric,
    Mixing,
    Motion,
    Move,
    Pad,
    Pair,
    Rearrange,
    Tile,
    Warp,
    as_for,
    resizes,
)
from rocal.graph.nesting import Nesting
from rocal.graph.node import Edge, Node
from rocal.graph.ragged import spans
from rocal.graph.rows import Rows
from rocal.graph.walk import from_data


class Fork(NamedTuple):
    """The moves of a choice between branches. Each sample took those of one branch."""

    choice: Callable[[Rows], Array]
    branches: list["Moves"]


Moves = list[tuple[Node, Geometric | Rearrange | Pair | Returned | Fork]]


class Routes(NamedTuple):
    """The paths that source pictures took into a batch's images.

    Most images show one picture, and so have one route. A mosaic has four.
    """

    motions: list[Motion]  # As in `History.motions`, but with a row for each route.
    starts: Array | None = None  # The row where each began. None if each row has just its own.
    counts: Array | None = None  # How many end in each row. They are in that order.


class History(NamedTuple):
    """The moves that some images have been through, in order, and the node where they began."""

    start: Node  # Images, or the decoder whose whole images these start as.
    decoded: bool  # Whether it is the latter.
    moves: Moves

    def start_sizes(self, rows: Rows) -> Array:
        """The size of each image before the first move."""
        action = self.start.action
        if self.decoded and isinstance(action, Decode) and action.whole:
            return action.whole(rows.seen_by(self.start))
        return rows.values[self.start]

    def motions(self, rows: Rows) -> list[Motion]:
        """A Motion for each of `each_move`, after a first one that only holds the first sizes."""
        sizes = self.start_sizes(rows)
        motions = _motions(rows, self.moves, sizes)
        for (node, move), motion in zip(self.each_move(), motions, strict=True):
            if isinstance(move, Warp) and not (finite := np.isfinite(motion.matrix)).all():
                flat = np.flatnonzero(~finite.all(axis=(1, 2)))
                cause = "its matrix has no inverse, which annotations need"
                numbers = [Edge(each) for each in node.inputs if each.info.is_numbers]
                rows.seen_by(node).refuse(
                    dict.fromkeys(flat, cause),
                    "Give the op numbers that do not flatten the image",
                    graph_at_fault=not (move.drawn or from_data(*numbers)),
                )
        return [Motion.of(sizes), *motions]

    def routes(self, rows: Rows) -> Routes:
        """As `motions`, but it also follows the moves that mix samples."""
        motions = self.motions(rows)
        if not any(motion.loans for motion in motions):
            return Routes(motions)
        # Going backwards, a route forks at each move that mixes samples.
        ends = at = np.arange(len(rows))
        taken: list[list[Array]] = []
        for motion in reversed(motions):
            if not motion.loans:
                taken.append([at])
                continue
            lenders, counts = motion.loans
            forks = counts[at]
            loans = spans((np.cumsum(counts) - counts)[at], forks)
            taken = [[each.repeat(forks) for each in places] for places in taken]
            taken.append([at.repeat(forks), loans])
            ends, at = ends.repeat(forks), lenders[loans]
        pairs = zip(motions, reversed(taken), strict=True)
        return Routes([motion.take(*places) for motion, places in pairs], at, np.bincount(ends))

    @property
    def mixers(self) -> list[Node]:
        """The nodes that give a row the objects of other rows."""
        return [node for node, move in self.each_move() if isinstance(move, Mixing)]

    def each_move(self) -> Iterator[tuple[Node, Move | Returned]]:
        """Every move with its node, including those in all the branches of a choice."""
        return _each_move(self.moves)

    def check_mapped(self, *, for_points: bool, may_mix: bool = False) -> Self:
        """Refuses a move that annotations cannot follow. Points, unlike masks, need an inverse.

        A caller that goes by `routes` or `for_mask`, and not by `motions`, passes `may_mix`.
        """
        for node, move in self.each_move():
            if reason := _obstacle(node, move, for_points=for_points):
                raise ArgumentError(reason)
        for node in self.mixers:
            if not may_mix:
                raise ArgumentError(f"only fn.follow can take annotations through {node}")
            if not any(node is each for each, _ in self.moves):
                raise ArgumentError(
                    f"annotations cannot follow {node} inside a branch, as it mixes samples. Take "
                    "it out of the branch, and give it a probability"
                )
        return self

    def is_mapped(self) -> bool:
        """Whether `motions` can say where each point goes."""
        return not self.unmapped()

    def unmapped(self) -> Node | None:
        """The first node, if any, through which no single matrix takes each point."""
        for node, move in self.each_move():
            if isinstance(move, Rearrange | Mixing) or _obstacle(node, move, for_points=True):
                return node
        return None

    def for_mask(self, fill: Fill) -> list[Move]:
        """The moves that do the same to a mask image, with `fill` where the image was filled."""
        return _for_mask(self.moves, fill)


def _obstacle(node: Node, move: Move | Returned, *, for_points: bool) -> str | None:
    """Why annotations cannot follow a move, or None if they can."""
    if isinstance(move, Returned):
        return f"annotations cannot follow {node}, unless it keeps_geometry"
    if isinstance(move, Pair) and not isinstance(move, Blend):
        return f"annotations cannot follow {node}, which mixes samples"
    if for_points and isinstance(move, Tile) and move.cuts:
        return f"only mask images can follow {node}, which cuts several images apart"
    if for_points and isinstance(move, Warp) and not move.matrix:
        return f"only mask images can follow {node}, which has no inverse map"
    return None


def _each_move(moves: Moves) -> Iterator[tuple[Node, Move | Returned]]:
    for node, move in moves:
        if isinstance(move, Fork):
            yield from chain.from_iterable(map(_each_move, move.branches))
        else:
            yield node, move


def _motions(rows: Rows, moves: Moves, sizes: Array) -> list[Motion]:
    motions: list[Motion] = []
    for node, move in moves:
        if isinstance(move, Fork):
            choice, start = move.choice(rows.seen_by(node)), sizes
            for number, branch in enumerate(move.branches):
                taken = np.broadcast_to(choice == number, len(rows))
                for own in _motions(rows, branch, start):
                    sizes = np.where(taken, own.size, sizes)
                    matrix = np.where(taken[:, None, None], own.matrix, np.eye(3))
                    motions.append(Motion(matrix, sizes, own.by_centres & taken, own.warps & taken))
        else:
            assert isinstance(move, Geometric | Blend)
            motions.append(move.motion(rows.seen_by(node), sizes))
            sizes = motions[-1].size
    return motions


def _for_mask(moves: Moves, fill: Fill) -> list[Move]:
    result: list[Move] = []
    for node, move in moves:
        if isinstance(move, Fork):
            branches = tuple(_for_mask(own, fill) for own in move.branches)
            result.append(Branches(as_for(node, move.choice), branches))
        elif isinstance(move, Geometric | Rearrange | Blend):
            result.append(move.for_mask(node, fill))
    return result


def made_from(node: Node) -> Node | None:
    """The images or the files that a node's pixels are made from. A choice's are its input."""
    action = node.action
    if isinstance(action, Transform | Choose | Returned):
        return action.images.node
    return action.files.node if isinstance(action, Decode) else None


def lineage(images: Node) -> Iterator[Node]:
    """The nodes whose pixels these are made from, back to the files if there are any.

    The nodes inside a choice's branches are left out.
    """
    node: Node | None = images
    while node:
        yield node
        node = made_from(node)


def origin(images: Node) -> Node:
    """The first node in the images' lineage: their files, or the node that loaded them."""
    *_, last = lineage(images)
    return last


def _made_since(images: Node, start: Node) -> list[Node] | None:
    """The part of their lineage that comes after `start`. None if they are not made from that."""
    nodes: list[Node] = []
    for node in lineage(images):
        if node is start:
            return nodes
        nodes.append(node)
    return None


def nesting_of(images: Node, branches: Sequence[Node]) -> Nesting:
    """How much lies inside a choice. It refuses branches that are not made from `images`."""
    inside: list[Node] = []
    for branch in branches:
        if (nodes := _made_since(branch, images)) is None:
            raise ArgumentError(f"a branch gives {branch}, which is not made from its input")
        inside += nodes
    choices = [node.action.nesting for node in inside if isinstance(node.action, Choose)]
    return Nesting.around(len(inside), choices)


def history(images: Node, drawn_on: Node | None = None) -> History:
    """The moves that lead from `drawn_on`, or by default from the very start, to `images`."""
    start = drawn_on or origin(images)
    if (since := _made_since(images, start)) is None:
        raise ArgumentError(f"{images} is not made from {drawn_on}, which the annotations are for")
    decoded = not start.info.is_images
    moves = [each for node in reversed(since) for each in _own_moves(node)]
    return History(since[-1] if decoded else start, decoded, moves)


def _own_moves(node: Node) -> Moves:
    action = node.action
    if isinstance(action, Choose):
        branches = [history(edge.node, action.images.node).moves for edge in action.branches]
        return [(node, Fork(action.choice, branches))] if any(branches) else []
    if isinstance(action, Returned):
        return [] if action.in_place else [(node, action)]
    assert isinstance(action, Decode | Transform)
    if isinstance(action, Transform) and action.in_place:
        return []
    return [
        (node, move)
        for move in action.moves
        if isinstance(move, Geometric | Rearrange) or (isinstance(move, Pair) and move.partners)
    ]


def expected_extent(images: Node, scan: bool) -> Extent:
    """The sizes that the ops are meant to give: each one's `intended` size is taken as certain.

    With `scan`, the sizes of images that no op resizes are looked up in the data set.
    """
    way = history(images)
    sized = any(resizes(move) or isinstance(move, Returned) for _, move in way.each_move())
    return _expected(way.moves, way.start.extent(scan and not sized))


def _expected(moves: Moves, extent: Extent) -> Extent:
    for _, move in moves:
        if isinstance(move, Fork):
            branches = [_expected(own, extent) for own in move.branches]
            extent = extent if all(each is extent for each in branches) else Extent.union(branches)
        elif isinstance(move, Returned):
            extent = move.extent(False)
        elif resizes(move) and extent.fixed:
            extent = move.bound(extent)
        elif resizes(move):
            extent = (None if isinstance(move, Warp) else move.intended) or move.bound(UNBOUNDED)
    return extent


def is_raw(images: Node) -> bool:
    """Whether images were first read as class ids or measurements, whatever has been done since."""
    return any(node.info.raw for node in lineage(images))


def unturned_files(nodes: Sequence[Node]) -> set[Node]:
    """The encoded files that a decoder gives as they are stored, and none turns upright."""
    turned: dict[Node, bool] = {}
    for node in nodes:
        if isinstance(node.action, Decode):
            files, turns = node.action.files.node, node.arguments.get("adjust_orientation", True)
            turned[files] = turned.get(files, False) or bool(turns)
    return {files for files, turns in turned.items() if not turns}


def image_sizes(rows: Rows, drawn_on: Node, turned: bool | None = None) -> Array:
    """The sizes of a batch's images, or of those that its encoded files hold.

    `turned` says whether the latter are turned upright. By default they are if their decoder turns
    them.
    """
    if drawn_on.info.is_images:
        return rows.values[drawn_on]
    turned = drawn_on not in rows.unturned if turned is None else turned
    headers = readable_headers(rows, Edge(drawn_on))
    return upright_sizes(headers["height"], headers["width"], turned and headers["orientation"])


def check_followed(outputs: Sequence[Node]) -> None:
    """Refuses outputs in which annotations match none of the images, as when `fn.follow` is
    missing.
    """
    pictures = [node for node in outputs if node.info.is_images]
    for node in outputs:
        if not node.annotation:
            continue
        drawn_on = node.annotation.drawn_on
        # For each output of related images: the moves that the annotation has not followed.
        missed = [moves for each in pictures if (moves := _unshared(each, drawn_on)) is not None]
        if not missed or not all(missed):
            continue
        for mover, move in missed[0]:
            if reason := _obstacle(mover, move, for_points=True):
                raise GraphError(f"the output of {node} would not match its images, and {reason}")
        raise GraphError(
            f"{missed[0][0][0]} moves pixels, and the output of {node} would not match them. Pass "
            "the annotations through fn.follow(images, ...), with the images that come out"
        )


def fits(images: Node, drawn_on: Node) -> bool:
    """Whether coordinates in the pixels of `drawn_on` are also right for `images`."""
    return _unshared(images, drawn_on) == []


def _last_shared(first: Node, second: Node) -> Node | None:
    """The latest node that both are made from. It looks no further back than it must."""
    seen = set()
    for node in filter(None, chain.from_iterable(zip_longest(lineage(first), lineage(second)))):
        if node in seen:
            return node
        seen.add(node)
    return None


def _unshared(images: Node, drawn_on: Node) -> list[tuple[Node, Move | Returned]] | None:
    """The moves that only one of the two has been through. None if they have no common source."""
    if not (start := _last_shared(images, drawn_on)):
        return None
    ours, theirs = _shifting_moves(images, start), _shifting_moves(drawn_on, start)
    shared = set(ours).intersection(theirs)
    return [pair for pair in ours + theirs if pair not in shared]


def _shifting_moves(node: Node, start: Node) -> list[tuple[Node, Move | Returned]]:
    """The moves between `start` and `node` that change where a point is. Files have had none."""
    if not node.info.is_images:
        return []
    return [(mover, move) for mover, move in history(node, start).each_move() if _shifts(move)]


def _shifts(move: Move | Returned) -> bool:
    return move.shifts if isinstance(move, Pad) else not isinstance(move, Rearrange)
