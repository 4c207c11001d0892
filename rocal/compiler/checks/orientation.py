"""Some tools annotate a photo as it is shown, and others as it is stored.

The two differ if its EXIF data turns it. A size that comes with the annotations shows which was
used for a quarter turn. Nothing shows it for a half turn, a mirror or a square photo, so there the
decoder's `adjust_orientation` must say.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from rocal._dtypes import Array
from rocal.graph.actions import Decode
from rocal.graph.geometry import made_from, origin
from rocal.graph.headers import upright_sizes
from rocal.graph.node import Node
from rocal.graph.rows import Rows
from rocal.graph.walk import table_of

_FIRST_QUARTER_TURN = 5  # Orientations from here on swap width and height.


def checks(nodes: Sequence[Node]) -> Iterator["OrientationCheck"]:
    starts = _starts(nodes)
    drawn_on = {node.annotation.drawn_on for node in nodes if node.annotation}
    annotated = {origin(starts.get(node, node)) for node in drawn_on}
    followers = [node for node in nodes if node.follows]
    raw = [node for node in nodes if node.info.raw]
    masks = list(dict.fromkeys(starts[node] for node in (*followers, *raw)))
    for node in nodes:
        action = node.action
        if not isinstance(action, Decode) or not action.spec or action.info.sequence_length:
            continue
        if "adjust_orientation" not in node.arguments and node not in masks:
            others = [each for each in masks if origin(each) is not action.files.node]
            if others or action.files.node in annotated:
                yield OrientationCheck(node, action.files.node in annotated, others)


@dataclass(frozen=True)
class OrientationCheck:
    """Refuses turned photos that may not fit their annotations, if `adjust_orientation` is
    unset."""

    decoder: Node
    annotated: bool
    masks: list[Node]  # The first image node of each.

    def __call__(self, rows: Rows) -> None:
        action = self.decoder.action
        assert isinstance(action, Decode)
        headers = rows[action.files].samples["header"]
        turns = headers["orientation"]
        if (turns <= 1).all():
            return
        told_by_size = (turns >= _FIRST_QUARTER_TURN) & (headers["height"] != headers["width"])
        unclear = np.zeros(len(turns), bool)
        if self.annotated:
            # Such a table refuses a photo that does not have the size that it was annotated at.
            has_size = table_of(action.files).states_sizes(rows)
            unclear |= ~(told_by_size & has_size)
        upright = upright_sizes(headers["height"], headers["width"], turns)
        for mask in self.masks:
            if (sizes := rows.values[mask]).shape == upright.shape:  # Or it is a sequence.
                fits = told_by_size & (sizes == upright).all(axis=0)
                unclear |= ~fits & (_turns_of(rows, mask) != turns)
        rows.seen_by(self.decoder).refuse_where(
            unclear & (turns > 1),
            lambda row: (
                f"its EXIF orientation is {turns[row]}, and nothing shows whether its annotations "
                "were made before or after turning it"
            ),
            "Give the decoder adjust_orientation=True if they fit the photo as it is shown, or "
            "False if they fit it as it is stored",
        )


def _turns_of(rows: Rows, mask: Node) -> Array | int:
    """A mask whose own file has the photo's orientation was made on the same pixels."""
    action = mask.action
    return action.plan(rows.seen_by(mask))[3] if isinstance(action, Decode) else 1


def _starts(nodes: Sequence[Node]) -> dict[Node, Node]:
    """For each node of images: the first images of its lineage."""
    starts: dict[Node, Node] = {}
    for node in nodes:
        if node.info.is_images:
            starts[node] = starts.get(made_from(node) or node, node)
    return starts
