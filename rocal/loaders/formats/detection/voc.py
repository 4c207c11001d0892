"""fn.readers.voc."""

import math
import posixpath
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np

from rocal import _native
from rocal._dtypes import Array
from rocal.errors import ArgumentError, DataError
from rocal.graph.arguments import flag
from rocal.graph.node import Edge
from rocal.graph.rows import Rows
from rocal.loaders.formats.coco.index import Category
from rocal.loaders.formats.coco.labels import raw_labels, stated_labels
from rocal.loaders.formats.coco.reader import DetectionEdge
from rocal.loaders.formats.coco.table import CocoTable
from rocal.loaders.formats.declare import reader
from rocal.loaders.formats.detection.folder import Folder
from rocal.loaders.formats.detection.objects import Object, Objects
from rocal.loaders.formats.edges import table_as
from rocal.loaders.formats.files.classes import some
from rocal.loaders.formats.files.listing import is_picture
from rocal.loaders.formats.files.splits import split_of
from rocal.loaders.formats.paired import paired
from rocal.loaders.stores.registry import Path, open_store, path_argument

__all__ = ["voc"]

_CLASSES = (
    *("aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow"),
    *("diningtable", "dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa"),
    *("train", "tvmonitor"),
)
_SIDES = ("xmin", "ymin", "xmax", "ymax")


class _Annotations(NamedTuple):
    """What one XML file says."""

    objects: list[tuple[str, list[float], bool]] = []  # noqa: RUF012
    size: tuple[int, int] = (0, 0)
    file_name: str = ""
    of_pascal: bool = False  # Whether it is one of the challenge's own.
    problem: str = ""


class VocTable(CocoTable):
    """An image that has only masks is bad just for a program that uses its objects."""

    folder: Folder
    lacking: Array  # For each image of the index: whether it has no XML file.

    def objects(self, rows: Rows) -> tuple[Array, Array]:
        rows.refuse_where(self.lacking[self.images[rows.samples]], "it has no XML file")
        return super().objects(rows)


class VocEdge(DetectionEdge):
    """The encoded images. `difficult` has a 0 or a 1 for each object."""

    def __init__(self, dataset: Edge) -> None:
        super().__init__(dataset)
        self.difficult = self.crowds

    @cached_property
    def masks(self) -> Edge:
        """The files in SegmentationClass, for `fn.decoders.mask`."""
        return self._paired("SegmentationClass", "masks")

    @cached_property
    def object_masks(self) -> Edge:
        """The files in SegmentationObject, whose values number the objects from 1."""
        return self._paired("SegmentationObject", "object_masks")

    def _paired(self, folder: str, name: str) -> Edge:
        root, reader = table_as(VocTable, self).folder.with_secrets(folder), self._dataset.node
        options = reader.arguments.get("storage_options")
        return paired(self, root, storage_options=options, name=f"{reader.name}.{name}")


def _edges(dataset: Edge) -> tuple[VocEdge, Edge, Edge]:
    files = VocEdge(dataset)
    return files, files.boxes, files.labels


@reader("readers.voc", _edges, hints=("root", "split", "masks", "class_names", "storage_options"))
def voc(
    root: Path,
    split: str | None = None,
    *,
    masks: bool = False,
    ltrb: bool = True,
    one_based: bool = True,
    class_names: Sequence[str] | Mapping[int, str] | None = None,
    skip_difficult: bool = False,
    skip_empty: bool = False,
    storage_options: Mapping[str, Any] | None = None,
) -> VocTable:
    """Reads a data set in PASCAL VOC's form. Returns the files, boxes and labels.

    `split` names a list in ImageSets/Main, or with `masks` in ImageSets/Segmentation, or else a
    subfolder. Without it, every XML file under `root` is a sample. The first result also has the
    edges `difficult`, `masks`, `object_masks`, `image_ids` and `names`, and the dict `class_names`.

    Boxes are as in `fn.readers.coco`. VOC counts pixels from 1, so xmin and ymin lose 1, unless
    `one_based` is False. Labels count from 1: in VOC's own order, or else in the sorted order of
    all the names under `root`, or as `class_names` states. See docs/yolo-and-voc.md.
    """
    if not isinstance(split, str | None):
        raise ArgumentError(f'split must be a name such as "train", not {split!r}')
    path = path_argument("root", root, urls=True)
    folder = Folder(open_store(path, storage_options), path)
    # All splits' files are read, so that all splits get the same labels.
    files = folder.walk("Annotations" if folder.has_folder("Annotations") else "", _is_xml)
    parsed = dict(zip(files, map(_parse, files, folder.read_all(files)), strict=True))
    samples = _samples(folder, files, split, flag("masks", masks))
    categories = _categories(list(parsed.values()))
    places, shift = (
        {each.name: n for n, each in enumerate(categories)},
        flag("one_based", one_based),
    )
    images, objects = _Images(folder), Objects()
    for id, file in samples:
        own = parsed.get(file, _Annotations())
        found = [
            Object(
                places[name], (x - shift, y - shift, right - x + shift, bottom - y + shift), hard
            )
            for name, (x, y, right, bottom), hard in own.objects
        ]
        objects.add(images.find(id, file, own.file_name), found, own.size, own.problem)
    labels = (
        raw_labels(categories)
        if class_names is None
        else stated_labels(folder.root, categories, class_names)
    )
    table = VocTable(
        folder.root,
        objects.index(folder.root, categories, [id for id, _ in samples]),
        folder.root,
        labels,
        skip_crowds=flag("skip_difficult", skip_difficult),
        skip_empty=flag("skip_empty", skip_empty),
        store=folder.store,
        url=folder.to_open,
    )
    table.folder, table.lacking = folder, np.array([file not in parsed for _, file in samples])
    return table


def _is_xml(name: str) -> bool:
    return name.lower().endswith(".xml")


def _stem(path: str) -> str:
    return posixpath.splitext(posixpath.basename(path))[0]


def _samples(
    folder: Folder, files: list[str], split: str | None, masks: bool
) -> list[tuple[str, str]]:
    """Each sample's id, and its XML file."""
    lists = f"ImageSets/{'Segmentation' if masks else 'Main'}"
    names = [_stem(name) for name in folder.entries(lists, lambda name: name.endswith(".txt"))[1]]
    if split is not None and split in names:
        lines = folder.text(f"{lists}/{split}.txt").splitlines()
        by_id = {posixpath.splitext(file.removeprefix("Annotations/"))[0]: file for file in files}
        samples = [(id, by_id.get(id, "")) for id in _ids_in(lines)]
    else:
        tops = sorted({file.partition("/")[0] for file in files if "/" in file} - {"Annotations"})
        splits = [name for name in (*names, *tops) if split_of(name) and "_" not in name]
        alike = [top for top in tops if top == split] or [
            t for t in tops if split and split_of(split) and split_of(t) == split_of(split)
        ]
        if split is not None and len(alike) != 1:
            raise DataError(
                f"{folder.root} has no split {split!r}. It has {some(splits, 8) or 'none'}"
            )
        if split is None and len(splits) > 1:
            raise DataError(f"{folder.root} has the splits {some(splits, 8)}: name one as `split`")
        samples = [
            (_stem(file), file) for file in files if not split or file.startswith(f"{alike[0]}/")
        ]
    if not samples:
        raise DataError(f"there are no XML files or listed images in {folder.root}")
    return samples


def _ids_in(lines: list[str]) -> list[str]:
    """A list for one class, such as cat_train.txt, marks the images without it with -1."""
    pairs = [line.strip().rsplit(None, 1) for line in lines if line.strip()]
    if all(len(pair) == 2 and pair[1] in ("-1", "0", "1") for pair in pairs):
        return [id for id, mark in pairs if mark != "-1"]
    ids = (line.strip().replace("\\", "/") for line in lines if line.strip())
    return [posixpath.splitext(id)[0] if is_picture(id) else id for id in ids]


class _Images:
    """Finds each sample's image, in JPEGImages or wherever else it is."""

    def __init__(self, folder: Folder) -> None:
        self._top = "JPEGImages" if folder.has_folder("JPEGImages") else ""
        paths = [p for p in folder.walk(self._top, is_picture) if not p.startswith("Segmentation")]
        self._by_path = {posixpath.splitext(path)[0]: path for path in reversed(paths)}
        self._by_stem: dict[str, list[str]] = {}
        for path in paths:
            self._by_stem.setdefault(_stem(path), []).append(path)

    def find(self, id: str, file: str, stated: str) -> str:
        """Files are often renamed, so the name in the XML comes last."""
        for place in (posixpath.splitext(file)[0], posixpath.join(self._top, id)):
            if place in self._by_path:
                return self._by_path[place]
        split = split_of(file.partition("/")[0])
        for stem in (id, _stem(stated.replace("\\", "/"))):
            found = self._by_stem.get(stem, [])
            found = (
                [p for p in found if split_of(p.partition("/")[0]) == split] if found[1:] else found
            )
            if len(found) == 1:
                return found[0]
        return posixpath.join(self._top, f"{id}.jpg")


def _categories(parsed: list[_Annotations]) -> list[Category]:
    names = {name for each in parsed for name, _, _ in each.objects}
    is_pascal = names <= set(_CLASSES) and (not names or any(each.of_pascal for each in parsed))
    return [
        Category(id, name, [])
        for id, name in enumerate(_CLASSES if is_pascal else sorted(names), 1)
    ]


def _parse(path: str, contents: bytes | str) -> _Annotations:
    try:
        if isinstance(contents, str):
            raise ValueError(contents)
        top = ElementTree.fromstring(contents.lstrip())
        if top.tag != "annotation":
            raise ValueError(f"it starts with <{top.tag}>, and not <annotation>")
        height, width = (int(_number(top, f"size/{side}", 0)) for side in ("height", "width"))
        return _Annotations(
            [_object(each) for each in top.iterfind("object")],
            (height, width)
            if 0 < min(height, width) <= max(height, width) <= _native.MAX_SIDE
            else (0, 0),
            top.findtext("filename", "").strip(),
            "VOC20" in top.findtext("source/database", "") + top.findtext("folder", ""),
        )
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        return _Annotations(problem=f"{path}: {error}")


def _object(element: ElementTree.Element) -> tuple[str, list[float], bool]:
    if not (name := element.findtext("name", "").strip()):
        raise ValueError("an object has no <name>")
    box = [_number(element, f"bndbox/{side}") for side in _SIDES]
    if box[2] < box[0] or box[3] < box[1]:
        raise ValueError(f"the box of a {name}, {box}, ends before it starts")
    return name, box, element.findtext("difficult", "").strip().lower() in ("1", "true")


def _number(element: ElementTree.Element, path: str, default: float | None = None) -> float:
    if not (text := element.findtext(path, "").strip()) and default is not None:
        return default
    try:
        if math.isfinite(value := float(text)):
            return value
    except ValueError:
        pass
    raise ValueError(f"<{path}> must be a number, not {text[:40]!r}")
