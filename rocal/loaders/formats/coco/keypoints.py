"""Each object's keypoints, and which of them change places in a mirror."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from rocal._dtypes import Array
from rocal.graph.ragged import spans
from rocal.loaders.formats.coco.index import CocoIndex

MAX_JOINTS = 1024  # Every object in a batch has room for as many as the category with the most.

# As in left_eye, RightHip, l_knee, ankle.R and LShoulder.
_SIDE = re.compile(r"(?i:left|right)|(?<![A-Za-z])[lrLR](?![a-z])")
# Stricter, for a name that has no opposite: "upright" and "RIB" name no side.
_SURE_SIDE = re.compile(
    r"(?<![A-Za-z])(?:(?i:left|right)|[lrLR](?![A-Za-z])|[LR](?=[A-Z][a-z]))|Left|Right"
)
_OTHER = {"left": "right", "right": "left", "l": "r", "r": "l"}
# Numbered points along these have no sides, unlike ear_1 and ear_2, or face-0 to face-67.
_MIDLINE = re.compile("spine|tail|neck|back|body|torso|thorax|abdomen|nose|cent|mid")


def mirrored_order(names: Sequence[str]) -> list[int]:
    """The order of the keypoints in a mirrored image: [0, 2, 1] for nose, left_eye and right_eye.

    It is empty if the names do not say which keypoints change places.
    """
    places = {name.lower(): place for place, name in enumerate(names)}
    order, unsided = [], set()
    for place, name in enumerate(names):
        opposite = _SIDE.sub(lambda side: _OTHER[side[0].lower()], name).lower()
        if opposite != name.lower() and opposite in places and len(name) > 1:
            order.append(places[opposite])
        elif _SURE_SIDE.search(name):
            return []
        else:
            order.append(place)
            unsided.add(name.lower())
    stems = Counter(re.sub(r"\d+", "", name) for name in unsided)
    numbered = any(count > 1 and not _MIDLINE.search(stem) for stem, count in stems.items())
    unmoved = list(range(len(names)))
    return [] if numbered or order == unmoved or sorted(order) != unmoved else order


class Keypoints:
    """Gives every object of a data set the same number of keypoints, filled up with zeros."""

    def __init__(self, index: CocoIndex) -> None:
        self._index = index
        lengths = np.diff(index.keypoint_starts)
        # A category that names no keypoints has as many as most of its objects.
        self._counts = np.array([len(each.keypoints) for each in index.categories], np.int64)
        unnamed = (lengths > 0) & (lengths % 3 == 0) & (self._counts[index.classes] == 0)
        pairs = zip(index.classes[unnamed].tolist(), lengths[unnamed].tolist(), strict=True)
        for (category, length), _ in reversed(Counter(pairs).most_common()):
            self._counts[category] = length // 3
        self.joints = int(self._counts.max(initial=0))

    def mirrored_order(self) -> tuple[int, ...]:
        """The mirrored order of all categories. It is empty if they differ, or if one has none."""
        orders = set()
        for category, count in zip(self._index.categories, self._counts.tolist(), strict=True):
            if count:
                if not (order := mirrored_order(category.keypoints)):
                    return ()
                orders.add((*order, *range(count, self.joints)))
        return orders.pop() if len(orders) == 1 else ()

    def of(self, annotations: Array) -> tuple[Array, dict[int, str]]:
        """These objects' keypoints as [objects, joints, 3], and their problems by position."""
        index = self._index
        starts = index.keypoint_starts[annotations]
        lengths = index.keypoint_starts[annotations + 1] - starts
        counts = self._counts[index.classes[annotations]]
        wrong = np.flatnonzero((lengths > 0) & (lengths != 3 * counts))
        problems = {
            place: f"they are {lengths[place]} numbers, and its category has {counts[place]} "
            "keypoints of 3 numbers each"
            for place in wrong.tolist()
        }
        lengths[wrong] = 0
        flat = np.zeros((len(annotations), 3 * self.joints), np.float32)
        flat[np.arange(flat.shape[1]) < lengths[:, None]] = index.keypoints[spans(starts, lengths)]
        points = flat.reshape(len(annotations), self.joints, 3)
        if (missing := np.isnan(points).any(axis=2)).any():
            unlabelled = (points[..., 2] == 0) | np.isnan(points[..., :2]).all(axis=2)
            for place in np.flatnonzero((missing & ~unlabelled).any(axis=1)).tolist():
                problems[place] = "a labelled one has a null or NaN among its numbers"
            points[missing] = 0
        return points, problems
