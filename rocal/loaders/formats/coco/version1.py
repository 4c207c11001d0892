"""Converts an index in the first stored format to the present one."""

import numpy as np

from rocal._dtypes import Array
from rocal.graph.ragged import bounds
from rocal.loaders.formats.coco.index import Category, CocoIndex
from rocal.runtime.reading import chunks_of, opened

_KEYPOINTS = b'"keypoints"'


def converted(categories: list[Category], tables: dict[str, Array]) -> CocoIndex:
    """Version 1 had no images with problems, and rows of one length for the keypoints."""
    rows = tables["keypoints"].reshape(len(tables["classes"]), 3 * tables["keypoints"].shape[1])
    named = np.array([len(category.keypoints) for category in categories], "<i8")
    lengths = 3 * named[tables["classes"]] * rows.any(axis=1)
    changed = {
        "image_problem_starts": np.zeros(len(tables["sizes"]) + 1, "<i8"),
        "image_problems": np.zeros(0, np.uint8),
        "keypoint_starts": bounds(lengths),
        "keypoints": rows[np.arange(rows.shape[1]) < lengths[:, None]],
    }
    return CocoIndex(categories, **tables | changed)


def is_complete(index: CocoIndex, path: str) -> bool:
    """Whether a converted index is surely what parsing the file would give now.

    Version 1 misread flat polygons and lists of points, and left out keypoints without names.
    """
    if len(index.problems) or (np.diff(index.vertex_starts) == 1).any():
        return False
    return any(category.keypoints for category in index.categories) or not _has_keypoints(path)


def _has_keypoints(path: str) -> bool:
    with opened(path) as file:
        tail = b""
        for chunk in chunks_of(file):
            if _KEYPOINTS in tail + chunk:
                return True
            tail = chunk[-len(_KEYPOINTS) :]
    return False
