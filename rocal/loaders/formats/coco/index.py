"""An annotations file as flat arrays. docs/stored-formats.md describes how they are stored."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np

from rocal._dtypes import Array

VERSION = 2
_ALIGNMENT = 8


class Category(NamedTuple):
    """An entry of the file's `categories`."""

    id: int | str
    name: str
    keypoints: list[str]


@dataclass(frozen=True)
class CocoIndex:
    """All that an annotations file says, in arrays that can be mapped from a file.

    Lists of any length lie end to end in one array, and an array of starts says where each begins.
    So annotation i has the keypoints `keypoints[keypoint_starts[i] : keypoint_starts[i + 1]]`.
    Polygons take two such steps: `polygon_starts` leads into `vertex_starts`, and that into
    `vertices`.
    """

    categories: list[Category]
    # For each image.
    names: Array  # UTF-8, each ending in a NUL.
    image_ids: Array  # int64, or text if any is.
    sizes: Array  # Height and width. Zeros if the file gives none.
    image_problem_starts: Array
    image_problems: Array  # UTF-8: what is wrong with the image's entry, or with an annotation.
    # For each annotation that can be used, in the file's order.
    images: Array  # The position of its image among the file's images.
    classes: Array  # The position of its category in `categories`.
    boxes: Array  # As written: float64 left, top, width, height.
    crowds: Array
    areas: Array
    keypoint_starts: Array
    keypoints: Array  # The numbers as written, with NaN for null. There are none if all are 0.
    polygon_starts: Array
    vertex_starts: Array  # For each polygon.
    vertices: Array  # x, y.
    run_starts: Array
    runs: Array  # The lengths of runs of 0 and 1 in turn, down each column.
    problem_starts: Array
    problems: Array  # UTF-8: why a segmentation cannot be used. Boxes do not depend on that.

    def problem(self, annotation: int) -> str:
        start, end = self.problem_starts[annotation : annotation + 2]
        return self.problems[start:end].tobytes().decode()

    def image_problem(self, image: int) -> str:
        start, end = self.image_problem_starts[image : image + 2]
        return self.image_problems[start:end].tobytes().decode()

    def pieces(self) -> Iterator[bytes | memoryview]:
        """The stored form: a line of JSON, then the tables.

        Each is padded, so that the next is aligned.
        """
        tables = {field.name: getattr(self, field.name) for field in fields(self)[1:]}
        layout = {name: [table.dtype.str, table.shape] for name, table in tables.items()}
        head = json.dumps({"version": VERSION, "categories": self.categories, "tables": layout})
        yield head.ljust(_aligned(len(head) + 1) - 1).encode() + b"\n"
        for table in tables.values():
            yield table.reshape(-1).view(np.uint8).data
            yield bytes(_aligned(table.nbytes) - table.nbytes)


def stored_parts(line: bytes, rest: Array) -> tuple[int, list[Category], dict[str, Array]]:
    """The format's version, the categories and the tables, from what `pieces` gave.

    The tables are views of `rest`, the bytes after the first line.
    """
    head, tables, start = json.loads(line), {}, 0
    for name, (dtype, shape) in head["tables"].items():
        tables[name] = np.frombuffer(rest, dtype, math.prod(shape), start).reshape(shape)
        start += _aligned(tables[name].nbytes)
    return head["version"], [Category(*category) for category in head["categories"]], tables


def _aligned(size: int) -> int:
    return size + -size % _ALIGNMENT
