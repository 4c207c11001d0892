"""An annotations file as flat arrays, and their stored form, which docs/cache.md describes."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import NamedTuple, Self

import numpy as np

from rocal._dtypes import Array

VERSION = 1
_ALIGNMENT = 8


class Category(NamedTuple):
    id: int | str
    name: str
    keypoints: list[str]


@dataclass(frozen=True)
class CocoIndex:
    """Item i of a table lies from `starts[i]` up to `starts[i + 1]` in the next one."""

    categories: list[Category]
    # For each image.
    names: Array  # UTF-8, each ending in a NUL.
    image_ids: Array  # int64, or text if any is.
    sizes: Array  # Height and width.
    # For each annotation, in the file's order.
    images: Array  # Positions in the file's lists.
    classes: Array
    boxes: Array  # As written: float64 left, top, width, height.
    crowds: Array
    areas: Array
    keypoints: Array  # [annotations, joints, 3].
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

    def pieces(self) -> Iterator[bytes | memoryview]:
        """A line of JSON, then the tables. Each is padded, so that the next is aligned."""
        tables = {field.name: getattr(self, field.name) for field in fields(self)[1:]}
        layout = {name: [table.dtype.str, table.shape] for name, table in tables.items()}
        head = json.dumps({"version": VERSION, "categories": self.categories, "tables": layout})
        yield head.ljust(_aligned(len(head) + 1) - 1).encode() + b"\n"
        for table in tables.values():
            yield table.reshape(-1).view(np.uint8).data
            yield bytes(_aligned(table.nbytes) - table.nbytes)

    @classmethod
    def of_pieces(cls, line: bytes, rest: Array) -> Self:
        """The tables are views of `rest`, the bytes after the first line."""
        head, tables, start = json.loads(line), {}, 0
        for name, (dtype, shape) in head["tables"].items():
            tables[name] = np.frombuffer(rest, dtype, math.prod(shape), start).reshape(shape)
            start += _aligned(tables[name].nbytes)
        return cls([Category(*category) for category in head["categories"]], **tables)


def _aligned(size: int) -> int:
    return size + -size % _ALIGNMENT
