"""The moves that an image edge has been through, which annotations follow."""

from collections.abc import Sequence
from typing import NamedTuple

from rocal._dtypes import Array
from rocal.errors import ArgumentError, GraphError
from rocal.graph.actions import Compute, Decode, ImageAction, Load, Transform
from rocal.graph.headers import readable_headers, upright_sizes
from rocal.graph.moves import Geometric, Motion, Move, Pad, Rearrange
from rocal.graph.node import Edge, Node
from rocal.graph.rows import Rows


class History(NamedTuple):
    start: Node  # Images, or the decoder whose whole images these start as.
    decoded: bool  # Whether it is the latter.
    moves: list[tuple[Node, Geometric | Rearrange]]

    def start_sizes(self, rows: Rows) -> Array:
        action = self.start.action
        if self.decoded and isinstance(action, Decode) and action.whole:
            return action.whole(rows.seen_by(self.start))
        return rows.values[self.start]

    def motions(self, rows: Rows) -> list[Motion]:
        """The first leaves everything in place. A move gives the same whenever it is asked."""
        motions = [Motion.of(self.start_sizes(rows))]
        for node, move in self.moves:
            assert isinstance(move, Geometric)
            motions.append(move.motion(rows.seen_by(node), motions[-1].size))
        return motions


def lineage(images: Node) -> list[Node]:
    """The nodes whose pixels these are made from, back to the files if there are any."""
    action = images.action
    if isinstance(action, Transform):
        return [images, *lineage(action.images.node)]
    return [images, action.files.node] if isinstance(action, Decode) else [images]


def history(images: Node, frame: Node | None = None) -> History:
    """What happened between `frame`, by default the very start, and `images`."""
    nodes = lineage(images)
    if frame and frame not in nodes:
        raise ArgumentError(f"{images} is not made from {frame}, which the annotations are for")
    *since, start = nodes[: nodes.index(frame) + 1] if frame else nodes
    decoded = not isinstance(start.action, ImageAction)
    moves = [
        (node, move)
        for node in reversed(since)
        if isinstance(node.action, Decode | Transform)
        for move in node.action.moves
        if isinstance(move, Geometric | Rearrange)
    ]
    return History(since[-1] if decoded else start, decoded, moves)


def frame_sizes(rows: Rows, frame: Node, turned: bool = True) -> Array:
    """The sizes of images, or of those that encoded files hold."""
    if isinstance(frame.action, ImageAction):
        return rows.values[frame]
    headers = readable_headers(rows, Edge(frame))
    return upright_sizes(headers["height"], headers["width"], turned and headers["orientation"])


def check_followed(outputs: Sequence[Node]) -> None:
    """Refuses annotations that come out beside their images, but fit none of them."""
    pictures = [node for node in outputs if isinstance(node.action, Decode | Load | Transform)]
    for node in outputs:
        if not isinstance(node.action, Compute) or not node.action.annotation:
            continue
        frame = node.action.annotation.frame
        movers = [_mover(images, frame) for images in pictures if _related(images, frame)]
        if movers and all(movers):
            raise GraphError(
                f"{movers[0]} moves pixels, and the output of {node} would not match them. Pass "
                "the annotations through fn.follow(images, ...), with the images that come out"
            )


def _related(images: Node, frame: Node) -> bool:
    return lineage(images)[-1] is lineage(frame)[-1]


def _mover(images: Node, frame: Node) -> Node | None:
    """A node that moves the pixels of one and not of the other."""
    ours, theirs = (
        [pair for pair in history(node).moves if _shifts(pair[1])]
        if isinstance(node.action, ImageAction)
        else []
        for node in (images, frame)
    )
    return next((pair[0] for pair in ours + theirs if (pair in ours) != (pair in theirs)), None)


def _shifts(move: Move) -> bool:
    return move.shifts if isinstance(move, Pad) else isinstance(move, Geometric)
