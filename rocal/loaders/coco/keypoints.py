"""Which keypoints change places in a mirror."""

import re
from collections.abc import Sequence

# As in left_eye, RightHip, l_knee, ankle.R and LShoulder.
_SIDE = re.compile(r"(?i:left|right)|(?<![A-Za-z])[lrLR](?![a-z])")
_OTHER = {"left": "right", "right": "left", "l": "r", "r": "l"}


def mirrored_order(names: Sequence[str]) -> list[int]:
    """For each name: the place of the one that differs only in its side, or else its own."""
    places = {name.lower(): place for place, name in enumerate(names)}
    order = list(range(len(names)))
    for place, name in enumerate(names):
        opposite = _SIDE.sub(lambda side: _OTHER[side[0].lower()], name).lower()
        if opposite != name.lower():
            order[place] = places.get(opposite, place)
    return order
