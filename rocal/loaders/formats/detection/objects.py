"""Collects the objects of each image into the index that COCO's table reads."""

import os
from array import array
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rocal.errors import DataError
from rocal.graph.ragged import bounds
from rocal.loaders.formats.coco.index import Category, CocoIndex


class Object(NamedTuple):
    """One annotation."""

    category: int
    box: Sequence[float]  # Left, top, width and height.
    ignored: bool = False  # VOC's `difficult`, which is treated as COCO's crowds are.
    polygon: Sequence[float] = ()  # x, y, x, y ...
    keypoints: Sequence[float] = ()  # x, y and visibility for each.


class Objects:
    """Collects the objects of one image after another.

    The numbers are kept in arrays, as there may be tens of millions.
    """

    def __init__(self) -> None:
        self.names, self.problems = list[str](), list[str]()
        self._sizes, self._counts = array("q"), array("q")
        # For each object: its category, `ignored`, and the lengths of its polygon and keypoints.
        self._facts = array("q")
        self._boxes, self._vertices, self._keypoints = array("d"), array("d"), array("d")

    def add(
        self, name: str, objects: Sequence[Object], size: Sequence[int] = (0, 0), problem: str = ""
    ) -> None:
        """An image with a `problem` is a bad sample. `size` is its height and width, if known."""
        self.names.append(name)
        self.problems.append(problem)
        self._sizes.extend(size)
        self._counts.append(len(objects))
        for category, box, ignored, polygon, keypoints in objects:
            self._facts.extend((category, ignored, len(polygon) // 2, len(keypoints)))
            self._boxes.extend(box)
            self._vertices.extend(polygon)
            self._keypoints.extend(keypoints)

    def index(self, path: str, categories: list[Category], ids: Sequence[str]) -> CocoIndex:
        if len(self.problems) > 1 and all(self.problems):
            raise DataError.about(path, f": no image's annotations can be used: {self.problems[0]}")
        classes, ignored, vertices, keypoints = np.array(self._facts).reshape(-1, 4).T
        boxes = np.array(self._boxes).reshape(-1, 4)
        faults = [each.encode(errors="backslashreplace") for each in self.problems]
        # Among polygons, a bare box would pass for an object that covers nothing.
        lacking = (vertices == 0) & vertices.any()
        problem = b"an object that has a box and no polygon"
        return CocoIndex(
            categories,
            names=np.frombuffer(os.fsencode("\0".join([*self.names, ""])), np.uint8),
            image_ids=np.array(ids, str),
            sizes=np.array(self._sizes).reshape(-1, 2),
            image_problem_starts=bounds(np.array(list(map(len, faults)), np.int64)),
            image_problems=np.frombuffer(b"".join(faults), np.uint8),
            images=np.arange(len(self._counts)).repeat(self._counts),
            classes=classes,
            boxes=boxes,
            crowds=ignored.astype(bool),
            areas=(boxes[:, 2] * boxes[:, 3]).astype(np.float32),
            keypoint_starts=bounds(keypoints),
            keypoints=np.array(self._keypoints, np.float32),
            polygon_starts=bounds((vertices > 0).astype(np.int64)),
            vertex_starts=bounds(vertices[vertices > 0]),
            vertices=np.frombuffer(self._vertices).reshape(-1, 2),
            run_starts=np.zeros(len(classes) + 1, np.int64),
            runs=np.zeros(0, np.uint32),
            problem_starts=bounds(lacking * len(problem)),
            problems=np.frombuffer(problem * int(lacking.sum()), np.uint8),
        )
