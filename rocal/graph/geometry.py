"""The moves that an image edge has been through, which annotations follow."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple, Self

import numpy as np

from rocal._dtypes import Array
from rocal.errors import ArgumentError, GraphError
from rocal.graph.actions import Choose, Compute, Decode, ImageAction, Returned, Transform
from rocal.graph.headers import readable_headers, upright_sizes
from rocal.graph.moves import (
    Branches,
    Fill,
    Geometric,
    Motion,
    Move,
    Pad,
    Pair,
    Rearrange,
    Warp,
    as_for,
)
from rocal.graph.node import Edge, Node
from rocal.graph.rows import Rows


class Fork(NamedTuple):
    """Each row took the moves of one branch."""

    choice: Callable[[Rows], Array]
    branches: list["Moves"]


Moves = list[tuple[Node, Geometric | Rearrange | Pair | Returned | Fork]]


class History(NamedTuple):
    start: Node  # Images, or the decoder whose whole images these start as.
    decoded: bool  # Whether it is the latter.
    moves: Moves

    def start_sizes(self, rows: Rows) -> Array:
        action = self.start.action
        if self.decoded and isinstance(action, Decode) and action.whole:
            return action.whole(rows.seen_by(self.start))
        return rows.values[self.start]

    def motions(self, rows: Rows) -> list[Motion]:
        """The first leaves everything in place. One follows for each of `each_move`."""
        sizes = self.start_sizes(rows)
        motions = _motions(rows, self.moves, sizes)
        for (node, move), motion in zip(self.each_move(), motions, strict=True):
            if isinstance(move, Warp) and not (finite := np.isfinite(motion.matrix)).all():
                flat = np.flatnonzero(~finite.all(axis=(1, 2)))
                cause = "its matrix has no inverse, which annotations need"
                rows.seen_by(node).refuse(dict.fromkeys(flat, cause))
        return [Motion.of(sizes), *motions]

    def each_move(self) -> Iterator[tuple[Node, Move | Returned]]:
        return _each_move(self.moves)

    def check_mapped(self, *, for_points: bool) -> Self:
        """A mask image can follow any warp. Points need its inverse."""
        for node, move in self.each_move():
            if reason := _obstacle(node, move, for_points=for_points):
                raise ArgumentError(reason)
        return self

    def is_mapped(self) -> bool:
        """Whether `motions` can say where each point goes."""
        return not any(
            isinstance(move, Rearrange) or _obstacle(node, move, for_points=True)
            for node, move in self.each_move()
        )

    def for_mask(self, fill: Fill) -> list[Move]:
        return _for_mask(self.moves, fill)


def _obstacle(node: Node, move: Move | Returned, *, for_points: bool) -> str | None:
    if isinstance(move, Returned):
        return f"annotations cannot follow {node}, unless it keeps_geometry"
    if isinstance(move, Pair):
        return f"annotations cannot follow {node}, which mixes samples"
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
    """A move gives the same whenever it is asked."""
    motions: list[Motion] = []
    for node, move in moves:
        if isinstance(move, Fork):
            choice, start = move.choice(rows.seen_by(node)), sizes
            for number, branch in enumerate(move.branches):
                taken = np.broadcast_to(choice == number, len(rows))
                for own in _motions(rows, branch, start):
                    sizes = np.where(taken, own.size, sizes)
                    matrix = np.where(taken[:, None, None], own.matrix, np.eye(3))
                    motions.append(Motion(matrix, sizes, own.by_centres & taken))
        else:
            assert isinstance(move, Geometric)
            motions.append(move.motion(rows.seen_by(node), sizes))
            sizes = motions[-1].size
    return motions


def _for_mask(moves: Moves, fill: Fill) -> list[Move]:
    return [
        Branches(as_for(node, move.choice), tuple(_for_mask(own, fill) for own in move.branches))
        if isinstance(move, Fork)
        else move.for_mask(node, fill)
        for node, move in moves
        if not isinstance(move, Pair | Returned)
    ]


def lineage(images: Node) -> list[Node]:
    """The nodes whose pixels these are made from, back to the files if there are any.

    The nodes inside a choice's branches are left out.
    """
    nodes = [images]
    while isinstance(action := nodes[-1].action, Transform | Choose | Returned):
        nodes.append(action.images.node)
    return [*nodes, action.files.node] if isinstance(action, Decode) else nodes


def history(images: Node, frame: Node | None = None) -> History:
    """What happened between `frame`, by default the very start, and `images`."""
    nodes = lineage(images)
    if frame and frame not in nodes:
        raise ArgumentError(f"{images} is not made from {frame}, which the annotations are for")
    *since, start = nodes[: nodes.index(frame) + 1] if frame else nodes
    decoded = not isinstance(start.action, ImageAction)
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


def is_raw(images: Node) -> bool:
    """Whether they were read as class ids or measurements, whatever has become of them since."""
    return any(isinstance(n.action, ImageAction) and n.action.info.raw for n in lineage(images))


def unturned_files(nodes: Sequence[Node]) -> set[Node]:
    """The encoded files that a decoder gives as they are stored, and none turns upright."""
    turned: dict[Node, bool] = {}
    for node in nodes:
        if isinstance(node.action, Decode):
            files, turns = node.action.files.node, node.arguments.get("adjust_orientation", True)
            turned[files] = turned.get(files, False) or bool(turns)
    return {files for files, turns in turned.items() if not turns}


def image_sizes(rows: Rows, frame: Node, turned: bool | None = None) -> Array:
    """The sizes of images, or of those that encoded files hold. By default those are turned
    upright if their decoder turns them."""
    if isinstance(frame.action, ImageAction):
        return rows.values[frame]
    turned = frame not in rows.unturned if turned is None else turned
    headers = readable_headers(rows, Edge(frame))
    return upright_sizes(headers["height"], headers["width"], turned and headers["orientation"])


def check_followed(outputs: Sequence[Node]) -> None:
    """Refuses annotations that come out beside their images, but fit none of them."""
    pictures = [node for node in outputs if isinstance(node.action, ImageAction)]
    for node in outputs:
        if not isinstance(node.action, Compute) or not node.action.annotation:
            continue
        frame = node.action.annotation.drawn_on
        missed = [_unshared(images, frame) for images in pictures if _related(images, frame)]
        if not missed or not all(missed):
            continue
        for mover, move in missed[0]:
            if reason := _obstacle(mover, move, for_points=True):
                raise GraphError(f"the output of {node} would not match its images, and {reason}")
        raise GraphError(
            f"{missed[0][0][0]} moves pixels, and the output of {node} would not match them. Pass "
            "the annotations through fn.follow(images, ...), with the images that come out"
        )


def fits(images: Node, frame: Node) -> bool:
    """Whether what is stated in the pixels of `frame` is in place on `images`."""
    return _related(images, frame) and not _unshared(images, frame)


def _related(images: Node, frame: Node) -> bool:
    return lineage(images)[-1] is lineage(frame)[-1]


def _unshared(images: Node, frame: Node) -> list[tuple[Node, Move | Returned]]:
    """What moves the pixels of one and not of the other."""
    ours, theirs = (
        [pair for pair in history(node).each_move() if _shifts(pair[1])]
        if isinstance(node.action, ImageAction)
        else []
        for node in (images, frame)
    )
    return [pair for pair in ours + theirs if (pair in ours) != (pair in theirs)]


def _shifts(move: Move | Returned) -> bool:
    return move.shifts if isinstance(move, Pad) else not isinstance(move, Rearrange)
