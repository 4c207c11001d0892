"""Reads an annotations file into an index, a few thousand annotations at a time."""

import codecs
import mmap
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta, Raw, Struct

from rocal import _native
from rocal._dtypes import Array
from rocal.errors import DataError
from rocal.graph.watch import chunks_of, opened, progress
from rocal.loaders.coco.index import Category, CocoIndex

_CHUNK = 4096
_MAX_JOINTS = 1024  # Every annotation has room for as many as the category with the most.
_LARGEST = float(np.finfo(np.float32).max)

_Id = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)] | Annotated[str, Meta(max_length=256)]
_Side = Annotated[int, Meta(ge=1, le=_native.MAX_SIDE)]
_Number = Annotated[float, Meta(ge=-_LARGEST, le=_LARGEST)]
_Length = Annotated[float, Meta(ge=0, le=_LARGEST)]
_Coordinate = Annotated[float, Meta(ge=-_native.MAX_COORDINATE, le=_native.MAX_COORDINATE)]


class _Image(Struct, gc=False):
    id: _Id
    file_name: str
    height: _Side
    width: _Side


class _Category(Struct):
    id: _Id
    name: str = ""
    keypoints: Annotated[list[str], Meta(max_length=_MAX_JOINTS)] | None = None


class _File(Struct):
    images: list[_Image]
    annotations: list[Raw] | None = None
    categories: list[_Category] | None = None


class _Annotation(Struct, gc=False):
    image_id: _Id
    category_id: _Id
    bbox: tuple[_Number, _Number, _Length, _Length]
    area: _Number | None = None
    iscrowd: bool | Annotated[int, Meta(ge=0, le=1)] | None = None
    keypoints: list[_Number] | None = None
    segmentation: Raw = Raw(b"null")


class _Runs(Struct):
    size: tuple[int, int]
    counts: list[Annotated[int, Meta(ge=0, le=_native.MAX_PIXELS)]] | str


class _Named(Struct):
    id: Any = None


# Not strict: exporters write 640.0 or "640" for 640, and 0 or false for `iscrowd`.
_decode_file = msgspec.json.Decoder(_File, strict=False).decode
_decode_annotation = msgspec.json.Decoder(_Annotation, strict=False).decode
_decode_segmentation = msgspec.json.Decoder(
    list[list[_Coordinate]] | _Runs | None, strict=False
).decode
_MALFORMED = (msgspec.DecodeError, ValueError, RecursionError)


def parse(path: str) -> CocoIndex:
    try:
        with opened(path) as file:
            for _ in chunks_of(file):  # The parser holds the GIL, so it must not wait for storage.
                pass
            text = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        start = len(codecs.BOM_UTF8) if text[:3] == codecs.BOM_UTF8 else 0
        contents = _decode_file(memoryview(text)[start:])
    except OSError as error:
        raise DataError(f"cannot read {path}: {error.strerror}") from None
    except _MALFORMED as error:
        raise DataError(f"{path} is not a COCO annotations file: {error}") from None
    try:
        tables, annotations = _Tables(contents), contents.annotations or []
        for first in range(0, len(annotations), _CHUNK):
            progress()
            text.madvise(mmap.MADV_DONTNEED)  # Or the whole text stays in this process's memory.
            tables.add(annotations[first : first + _CHUNK], first)
        return tables.index()
    except ValueError as error:
        raise DataError(f"{path}: {error}") from None


class _Column:
    """An array that grows in place, where joining its pieces would take twice the memory."""

    def __init__(self, dtype: str, *item_shape: int) -> None:
        self._dtype, self._item_shape = dtype, item_shape
        self._bytes, self._count = bytearray(), 0

    def extend(self, items: Any) -> None:
        self._bytes += np.asarray(items, self._dtype).tobytes()
        self._count += len(items)

    def array(self) -> Array:
        return np.frombuffer(self._bytes, self._dtype).reshape(self._count, *self._item_shape)


class _Starts(_Column):
    """It is given each item's length."""

    def __init__(self) -> None:
        super().__init__("<i8")

    def array(self) -> Array:
        return np.concatenate([[0], super().array().cumsum()]).astype("<i8")


class _Tables:
    def __init__(self, contents: _File) -> None:
        self._images = contents.images
        for image in self._images:
            if "\0" in image.file_name or not image.file_name:
                raise ValueError(f"image {image.id!r} has the file_name {image.file_name!r}")
            if image.height * image.width > _native.MAX_PIXELS:
                raise ValueError(f"image {image.id!r} has over {_native.MAX_PIXELS} pixels")
        self._categories = [
            Category(c.id, c.name, c.keypoints or []) for c in contents.categories or []
        ]
        self._image_places = _places("images", (image.id for image in self._images))
        self._class_places = _places("categories", (c.id for c in self._categories))
        self._joints = max((len(c.keypoints) for c in self._categories), default=0)
        self._columns = {
            "images": _Column("<i4"),
            "classes": _Column("<i4"),
            "boxes": _Column("<f8", 4),
            "crowds": _Column("?"),
            "areas": _Column("<f4"),
            "keypoints": _Column("<f4", self._joints, 3),
            "polygon_starts": _Starts(),
            "vertex_starts": _Starts(),
            "vertices": _Column("<f4", 2),
            "run_starts": _Starts(),
            "runs": _Column("<u4"),
            "problem_starts": _Starts(),
            "problems": _Column("u1"),
        }

    def add(self, texts: Sequence[Raw], first: int) -> None:
        entries, segmentations = [], []
        for place, text in enumerate(texts, first):
            try:
                entries.append(entry := self._checked(_decode_annotation(text)))
            except _MALFORMED as error:
                raise ValueError(f"{_describe(text, place)}: {error}") from None
            image = self._images[self._image_places[entry.image_id]]
            try:
                segmentations.append((*_segmentation(entry.segmentation, image), b""))
            except _MALFORMED as error:
                segmentations.append(([], (), f"{_describe(text, place)}: {error}".encode()))
        outlines, runs, problems = zip(*segmentations, strict=True)
        polygons = list(chain.from_iterable(outlines))
        keypoints = np.zeros((len(entries), self._joints * 3), np.float32)
        for row, entry in enumerate(entries if self._joints else ()):
            keypoints[row, : len(entry.keypoints or ())] = entry.keypoints or ()
        pieces = {
            "images": [self._image_places[e.image_id] for e in entries],
            "classes": [self._class_places[e.category_id] for e in entries],
            "boxes": [e.bbox for e in entries],
            "crowds": [e.iscrowd or False for e in entries],
            "areas": [
                min(e.bbox[2] * e.bbox[3], _LARGEST) if e.area is None else e.area for e in entries
            ],
            "keypoints": keypoints,
            "polygon_starts": list(map(len, outlines)),
            "vertex_starts": [len(polygon) // 2 for polygon in polygons],
            "vertices": _narrowed(np.fromiter(chain.from_iterable(polygons), float)).reshape(-1, 2),
            "run_starts": list(map(len, runs)),
            "runs": np.concatenate([(), *filter(len, runs)]),
            "problem_starts": list(map(len, problems)),
            "problems": bytearray().join(problems),
        }
        for name, column in self._columns.items():
            column.extend(pieces[name])

    def _checked(self, entry: _Annotation) -> _Annotation:
        if entry.image_id not in self._image_places:
            raise ValueError(f"no image has the id {entry.image_id!r}")
        if entry.category_id not in self._class_places:
            raise ValueError(f"no category has the id {entry.category_id!r}")
        if not (self._joints and entry.keypoints and any(entry.keypoints)):
            entry.keypoints = None  # Some exporters give zeros to categories that have none.
        else:
            names = self._categories[self._class_places[entry.category_id]].keypoints
            if len(entry.keypoints) != 3 * len(names):
                raise ValueError(
                    f"its keypoints are {len(entry.keypoints)} numbers, and its category names "
                    f"{len(names)} keypoints of 3 numbers each"
                )
        return entry

    def index(self) -> CocoIndex:
        images = self._images
        ids = [image.id for image in images]
        return CocoIndex(
            self._categories,
            names=np.frombuffer("".join(f"{i.file_name}\0" for i in images).encode(), np.uint8),
            image_ids=np.array(ids, str if any(isinstance(id, str) for id in ids) else "<i8"),
            sizes=np.array([(i.height, i.width) for i in images], "<i8").reshape(-1, 2),
            **{name: column.array() for name, column in self._columns.items()},
        )


def _places(kind: str, ids: Iterable[int | str]) -> dict[int | str, int]:
    places: dict[int | str, int] = {}
    for place, id in enumerate(ids):
        if places.setdefault(id, place) != place:
            raise ValueError(f"two {kind} have the id {id!r}")
    return places


def _describe(text: Raw, place: int) -> str:
    try:
        id = msgspec.json.decode(text, type=_Named).id
    except _MALFORMED:
        id = None
    return f"annotations[{place}]" + ("" if id is None else f" (id {id!r:.100})")


def _segmentation(text: Raw, image: _Image) -> tuple[list[list[float]], Sequence[int] | Array]:
    """Polygons, or runs."""
    value = _decode_segmentation(text)
    if not isinstance(value, _Runs):
        for polygon in value or ():
            if len(polygon) % 2:
                raise ValueError(f"a polygon has {len(polygon)} numbers, which is not x, y pairs")
        return list(filter(None, value or ())), ()
    if value.size != (image.height, image.width):
        raise ValueError(
            f"its size is {list(value.size)}, and its image's is {[image.height, image.width]}"
        )
    counts = value.counts
    runs = _native.unpack_runs(counts) if isinstance(counts, str) else np.array(counts, np.int64)
    if runs.sum() != image.height * image.width:
        raise ValueError(f"its runs cover {runs.sum()} pixels of {image.height * image.width}")
    return [], runs


def _narrowed(coordinates: Array) -> Array:
    """As float32 that round to the same points of the grid that polygons are drawn on.

    A number such as 100.1 lies midway between two, so the nearest float32 may change a mask.
    """

    def snapped(values: Array) -> Array:
        return np.trunc(values.astype(np.float64) * _native.POLYGON_GRID + 0.5)

    narrow = coordinates.astype(np.float32)
    error = (snapped(coordinates) - snapped(narrow)).astype(np.float32)
    wrong = np.flatnonzero(error)
    narrow[wrong] = np.nextafter(narrow[wrong], error[wrong] * np.inf)
    return narrow
