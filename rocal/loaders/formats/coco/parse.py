"""Reads an annotations file into an index, a few thousand annotations at a time.

An entry that is wrong does not stop this. It is kept as a problem of its own image.
"""

from collections import defaultdict
from collections.abc import Sequence, Sized
from itertools import chain
from typing import Annotated

import msgspec
import numpy as np
from msgspec import UNSET, Meta, Raw, Struct, UnsetType

from rocal._dtypes import Array
from rocal.errors import DataError
from rocal.graph.ragged import bounds
from rocal.loaders.formats.coco.document import MALFORMED, open_document, release_before
from rocal.loaders.formats.coco.entries import Categories, Id, Images, as_id, describe, field_of
from rocal.loaders.formats.coco.index import CocoIndex
from rocal.loaders.formats.coco.segmentations import (
    Segmentation,
    box_around,
    narrowed,
    parse_segmentation,
)
from rocal.runtime.bars import progress_bar
from rocal.runtime.reading import progress

_CHUNK = 4096
_LARGEST = float(np.finfo(np.float32).max)
_Number = Annotated[float, Meta(ge=-_LARGEST, le=_LARGEST)]


class _Annotation(Struct, gc=False):
    """An entry of `annotations`."""

    image_id: Id
    category_id: Id | None = None
    bbox: list[_Number] | UnsetType | None = UNSET
    area: _Number | None = None
    iscrowd: bool | Annotated[int, Meta(ge=0, le=1)] | None = None
    keypoints: list[_Number | None] | None = None
    segmentation: Raw = Raw(b"null")


# Not strict: exporters write "640" for 640, and 0 or false for `iscrowd`.
_decode_annotation = msgspec.json.Decoder(_Annotation, strict=False).decode


class _Object(Struct, gc=False):
    """An annotation that can be used."""

    image: int
    category: int
    box: list[float]
    crowd: bool
    area: float
    keypoints: Sequence[float | None]
    segmentation: Segmentation
    problem: bytes  # What is wrong with its segmentation, if anything.


def parse(path: str) -> CocoIndex:
    document, text = open_document(path)
    annotations = document.annotations or []
    tables = _Tables(Images(document.images), Categories(document.categories or []))
    with progress_bar("Indexing", len(annotations), " annotations") as bar:
        for first in range(0, len(annotations), _CHUNK):
            progress()
            release_before(text, annotations[first])
            tables.add(chunk := annotations[first : first + _CHUNK], first)
            bar.update(len(chunk))
    if tables.unusable == len(annotations) > 1:  # Or every image would pass for empty.
        raise DataError.about(path, f": no annotation can be used, such as {tables.first_cause}")
    return tables.index()


def _as_tables(objects: list[_Object]) -> dict[str, Array]:
    """These objects' part of each of CocoIndex's arrays.

    The arrays of starts hold lengths here. `_Tables.index` turns those into starts at the end.
    """
    keypoints = [each.keypoints for each in objects]
    outlines = [each.segmentation.polygons for each in objects]
    polygons = list(chain.from_iterable(outlines))
    runs = [each.segmentation.runs for each in objects]
    problems = [each.problem for each in objects]
    return {
        "images": np.array([each.image for each in objects], "<i4"),
        "classes": np.array([each.category for each in objects], "<i4"),
        "boxes": np.array([each.box for each in objects], "<f8").reshape(-1, 4),
        "crowds": np.array([each.crowd for each in objects], bool),
        "areas": np.array([each.area for each in objects], "<f4"),
        "keypoint_starts": _lengths(keypoints),
        "keypoints": np.array(list(chain.from_iterable(keypoints)), "<f4"),  # None becomes NaN.
        "polygon_starts": _lengths(outlines),
        "vertex_starts": _lengths(polygons) // 2,
        "vertices": narrowed(np.fromiter(chain.from_iterable(polygons), float)).reshape(-1, 2),
        "run_starts": _lengths(runs),
        "runs": np.concatenate([(), *filter(len, runs)]).astype("<u4"),
        "problem_starts": _lengths(problems),
        "problems": np.frombuffer(b"".join(problems), np.uint8),
    }


def _lengths(items: Sequence[Sized]) -> Array:
    return np.array(list(map(len, items)), "<i8")


class _Tables:
    """Collects the annotations in the tables of an index."""

    def __init__(self, images: Images, categories: Categories) -> None:
        self._images, self._categories = images, categories
        self.unusable, self.first_cause = 0, ""  # Annotations that are wrong, or have no image.
        # These grow in place, where joining arrays would take twice the memory.
        self._bytes = defaultdict[str, bytearray](bytearray)

    def add(self, texts: Sequence[Raw], first: int) -> None:
        objects = []
        for place, text in enumerate(texts, first):
            try:
                if found := self._object(text, place):
                    objects.append(found)
            except MALFORMED as error:
                self._reject(text, place, error)
        for name, part in _as_tables(objects).items():
            self._bytes[name] += part.tobytes()

    def _object(self, text: Raw, place: int) -> _Object | None:
        """Parses one annotation.

        It gives None for the placeholder that some tools write for an empty image.
        """
        entry = _decode_annotation(text)
        if (image := self._images.places.find(entry.image_id)) is None:
            raise ValueError(f"no image has the id {entry.image_id!r}")
        try:
            segmentation = parse_segmentation(entry.segmentation, self._images.sizes[image])
            problem = b""
        except MALFORMED as error:
            if not entry.bbox:
                raise ValueError(f"it has no bbox, and a bad segmentation: {error}") from None
            segmentation = Segmentation()
            problem = f"{describe('annotations', text, place)}: {error}".encode()
        if len(segmentation.runs):  # They give the image's size, if its entry does not.
            self._images.sizes[image] = segmentation.size
        # Some exporters give zeros to categories that have no keypoints.
        keypoints = entry.keypoints if entry.keypoints and any(entry.keypoints) else ()
        if not (box := entry.bbox or segmentation.box() or _keypoints_box(keypoints)):
            if entry.bbox is UNSET or entry.area:
                raise ValueError("it has no bbox")
            return None
        if len(box) != 4 or box[2] < 0 or box[3] < 0:
            raise ValueError(f"its bbox, {box[:8]}, is not a left, a top, a width and a height")
        return _Object(
            image,
            self._categories.place_of(entry.category_id),
            box,
            bool(entry.iscrowd),
            min(box[2] * box[3], _LARGEST) if entry.area is None else entry.area,
            keypoints,
            segmentation,
            problem,
        )

    def _reject(self, text: Raw, place: int, error: Exception) -> None:
        """Notes a bad annotation as a problem of its image.

        One whose image is not listed does no harm, since people make subsets by deleting images.
        """
        self.unusable += 1
        image = self._images.places.find(as_id(field_of(text, "image_id")))
        if image is None and self.first_cause:
            return
        cause = f"{describe('annotations', text, place)}: {error}"
        cause = cause.replace("got `null`", "got `null`, NaN or Infinity")
        self.first_cause = self.first_cause or cause
        if image is not None:
            self._images.problems.setdefault(image, cause)

    def index(self) -> CocoIndex:
        images, tables = self._images, {}
        for name, empty in _as_tables([]).items():
            table = np.frombuffer(self._bytes[name], empty.dtype).reshape(-1, *empty.shape[1:])
            tables[name] = bounds(table) if name.endswith("_starts") else table
        faults = [images.problems.get(place, "").encode() for place in range(len(images.ids))]
        as_text = any(isinstance(id, str) for id in images.ids)
        return CocoIndex(
            self._categories.listed,
            names=np.frombuffer("\0".join([*images.names, ""]).encode(), np.uint8),
            image_ids=np.array(images.ids, str if as_text else "<i8"),
            sizes=np.array(images.sizes, "<i8").reshape(-1, 2),
            image_problem_starts=bounds(_lengths(faults)),
            image_problems=np.frombuffer(b"".join(faults), np.uint8),
            **tables,
        )


def _keypoints_box(keypoints: Sequence[float | None]) -> list[float] | None:
    """The box around the labelled keypoints, if there are any."""
    if not keypoints or len(keypoints) % 3:
        return None
    points = np.array(keypoints, float).reshape(-1, 3)
    labelled = points[(points[:, 2] > 0) & np.isfinite(points).all(axis=1), :2]
    return box_around(labelled) if len(labelled) else None
