"""Makes a pipeline's later video readers take the frames that the first one takes."""

from typing import NamedTuple

import numpy as np

from rocal._dtypes import Array
from rocal.graph.node import Node
from rocal.graph.rows import Rows
from rocal.loaders.decoders.video.rule import ClipRule
from rocal.loaders.decoders.video.timeline import Timeline

# Two recordings of one scene may stop a little apart: by this share of their time, and a frame.
_MAX_DIFFERENCE = 0.1


class ChosenFrames(NamedTuple):
    """The frames that one reader has chosen for each clip of a batch."""

    node: Node
    rule: ClipRule
    frame_rate: float | None
    timelines: list[Timeline]
    positions: Array  # [samples, frames].


def positions_in_step(rows: Rows, first: ChosenFrames, own: ChosenFrames) -> Array:
    """The positions that `own` takes in order to match `first`, which samples in the same way.

    Videos with as many frames are matched frame for frame, and others by time. A clip of another
    length, stride or frame rate only starts at the same time.
    """
    rule, positions, causes = own.rule, own.positions.copy(), {}
    alike = rule == first.rule and own.frame_rate == first.frame_rate
    if not (alike if rule.covers_all else rule.draws):
        return positions  # Nothing is drawn, and the user has said where clips lie.
    for row, (theirs, ours) in enumerate(zip(first.timelines, own.timelines, strict=True)):
        taken, count = first.positions[row], len(ours.numbers)
        if count != len(theirs.numbers):
            if _differ_in_duration(theirs, ours):
                causes[row] = (
                    f"it lasts {ours.times[-1]:.2f} s and its video in {first.node} lasts "
                    f"{theirs.times[-1]:.2f} s, so they cannot give the same frames. If they need "
                    "not, give this reader independent_clips=True"
                )
            taken = ours.nearest(theirs.times[taken])
        if alike:
            positions[row] = taken
        else:
            start = min(taken[0], max(count - rule.span, 0))
            positions[row] = np.minimum(start + np.arange(rule.length) * rule.stride, count - 1)
    if causes:
        rows.seen_by(own.node).refuse(causes)
    return positions


def _differ_in_duration(one: Timeline, other: Timeline) -> bool:
    shorter, longer = sorted([one.times[-1], other.times[-1]])
    frame = longer / max(min(len(one.times), len(other.times)) - 1, 1)
    return bool(longer - shorter > _MAX_DIFFERENCE * longer + frame)
