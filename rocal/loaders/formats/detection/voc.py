"""fn.readers.voc, which reads data sets in PASCAL VOC's form."""

import posixpath
import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from rocal._dtypes import Array
from rocal.errors import ArgumentError, DataError
from rocal.graph.arguments import flag
from rocal.graph.node import Edge
from rocal.graph.rows import Rows
from rocal.loaders.formats.coco.index import Category
from rocal.loaders.formats.coco.labels import own_or_stated_labels
from rocal.loaders.formats.coco.reader import DetectionEdge
from rocal.loaders.formats.coco.table import CocoTable
from rocal.loaders.formats.declare import reader
from rocal.loaders.formats.detection.folder import Folder, find_split
from rocal.loaders.formats.detection.objects import Object, Objects
from rocal.loaders.formats.detection.voc_files import Annotations, parse
from rocal.loaders.formats.edges import table_as
from rocal.loaders.formats.files.listing import is_picture
from rocal.loaders.formats.files.splits import split_of
from rocal.loaders.formats.messages import a_few
from rocal.loaders.formats.paired import paired
from rocal.loaders.formats.paths import stem_of
from rocal.loaders.stores.registry import Path, open_store, path_argument

__all__ = ["voc"]

_MASKS = re.compile(r"(^|/)Segmentation(Class|Object)[^/]*/")
_NO_XML = "it has no XML file"
_CLASSES = (
    *("aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow"),
    *("diningtable", "dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa"),
    *("train", "tvmonitor"),
)


class VocTable(CocoTable):
    """A VOC data set. An image without an XML file is a bad sample only if its objects are used."""

    folder: Folder
    lacks_xml: Array  # For each image of the index: whether it has no XML file.

    def objects(self, rows: Rows) -> tuple[Array, Array]:
        rows.refuse_where(self.lacks_xml[self.images[rows.samples]], _NO_XML)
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

    `split` names a list in ImageSets/Main, or with `masks=True` in ImageSets/Segmentation, or else
    a subfolder. Without it, every XML file under `root` is a sample. `root` may be a URL with
    `storage_options`. The first result also has the edges `difficult`, `masks`, `object_masks`,
    `image_ids` and `names`, and the dict `class_names`.

    Boxes and `ltrb` are as in `fn.readers.coco`. VOC counts pixels from 1, so 1 is subtracted from
    xmin and ymin, unless `one_based` is False. `skip_difficult` leaves out the objects that are
    marked as difficult, and `skip_empty` the images that have no objects.

    Labels count from 1. PASCAL's own data sets have their usual order of classes, and others have
    the sorted order of all the names under `root`. `class_names` sets the labels instead, as it
    does for COCO. See docs/yolo-and-voc.md.
    """
    if not isinstance(split, str | None):
        raise ArgumentError(f'split must be a name such as "train", not {split!r}')
    path = path_argument("root", root, urls=True)
    folder = Folder(open_store(path, storage_options), path)
    # All splits' files are read, so that all splits get the same labels.
    files = folder.walk("Annotations" if folder.has_folder("Annotations") else "", _is_xml)
    parsed = dict(zip(files, map(parse, files, folder.read_all(files)), strict=True))
    samples = _samples(folder, files, split, flag("masks", masks))
    categories = _categories(list(parsed.values()))
    places = {each.name: place for place, each in enumerate(categories)}
    shift, skip_empty = flag("one_based", one_based), flag("skip_empty", skip_empty)
    # An image without an XML file must not pass for an empty one, and be left out in silence.
    absent = Annotations(problem=_NO_XML if skip_empty else "")
    images, objects = _Images(folder), Objects()
    for id, file in samples:
        own = parsed.get(file, absent)
        found = [
            Object(places[name], _box(corners, shift), difficult)
            for name, corners, difficult in own.objects
        ]
        objects.add(images.find(id, file, own.file_name), found, own.size, own.problem)
    labels = own_or_stated_labels(folder.root, categories, class_names)
    table = VocTable(
        folder.root,
        objects.index(folder.root, categories, [id for id, _ in samples]),
        folder.root,
        labels,
        skip_crowds=flag("skip_difficult", skip_difficult),
        skip_empty=skip_empty,
        store=folder.store,
        url=folder.to_open,
    )
    table.folder, table.lacks_xml = folder, np.array([file not in parsed for _, file in samples])
    return table


def _box(corners: Sequence[float], shift: int) -> tuple[float, ...]:
    """Left, top, width and height. `shift` is 1 if the corners count pixels from 1."""
    left, top, right, bottom = corners
    return left - shift, top - shift, right - left + shift, bottom - top + shift


def _is_xml(name: str) -> bool:
    return name.lower().endswith(".xml")


def _samples(
    folder: Folder, files: list[str], split: str | None, masks: bool
) -> list[tuple[str, str]]:
    """Each sample's id, and its XML file."""
    lists = f"ImageSets/{'Segmentation' if masks else 'Main'}"
    names = [stem_of(name) for name in folder.entries(lists, lambda name: name.endswith(".txt"))[1]]
    tops = sorted({file.partition("/")[0] for file in files if "/" in file} - {"Annotations"})
    splits = [name for name in (*names, *tops) if split_of(name) and "_" not in name]
    if split is None:
        if len(splits) > 1:
            raise DataError(f"{folder.root} has the splits {a_few(splits, 8)}: name one as `split`")
        samples = [(stem_of(file), file) for file in files]
    elif name := find_split(split, names):
        by_id = {_path_in_annotations(file): file for file in files}
        if not (ids := _ids_in(folder.lines(path := f"{lists}/{name}.txt"))):
            raise DataError.about(folder.shown(path), " lists no images")
        samples = [(id, by_id.get(id, "")) for id in ids]
    elif top := find_split(split, tops):
        samples = [(stem_of(file), file) for file in files if file.startswith(f"{top}/")]
    else:
        raise DataError(
            f"{folder.root} has no split {split!r}: neither {lists}/{split}.txt nor a folder of "
            f"that name with XML files. It has {a_few(splits, 8) or 'no splits'}"
        )
    if not samples:
        raise DataError(f"there are no XML files in {folder.root}")
    return samples


def _path_in_annotations(file: str) -> str:
    return posixpath.splitext(file.removeprefix("Annotations/"))[0]


def _ids_in(lines: list[str]) -> list[str]:
    """The ids in a split's list.

    One for a single class, such as cat_train.txt, marks the images without that class with -1.
    """
    pairs = [line.rsplit(None, 1) for line in lines]
    if all(len(pair) == 2 and pair[1] in ("-1", "0", "1") for pair in pairs):
        return [id for id, mark in pairs if mark != "-1"]
    return [posixpath.splitext(id)[0] if is_picture(id) else id for id in lines]


class _Images:
    """Finds each sample's image, in JPEGImages or wherever else it is."""

    def __init__(self, folder: Folder) -> None:
        self._top = "JPEGImages" if folder.has_folder("JPEGImages") else ""
        paths = [p for p in folder.walk(self._top, is_picture) if not _MASKS.search(p)]
        self._by_path = {posixpath.splitext(path)[0]: path for path in reversed(paths)}
        self._by_stem: dict[str, list[str]] = {}
        for path in paths:
            self._by_stem.setdefault(stem_of(path), []).append(path)

    def find(self, id: str, file: str, stated: str) -> str:
        """The image of the XML file `file`.

        Files are often renamed, so the `stated` name is tried last.
        """
        mirrored = posixpath.join(self._top, _path_in_annotations(file) or id)
        for place in (posixpath.splitext(file)[0], mirrored):
            if place in self._by_path:
                return self._by_path[place]
        split = _split_folder(file)
        for stem in (id, stem_of(stated.replace("\\", "/"))):
            found = self._by_stem.get(stem, [])
            if split:  # Another split's image of that name is another image.
                found = [path for path in found if _split_folder(path) in (split, None)]
            if len(found) == 1:
                return found[0]
        return posixpath.join(self._top, f"{id}.jpg")


def _split_folder(path: str) -> str | None:
    return next(filter(None, map(split_of, path.split("/")[:-1])), None)


def _categories(parsed: list[Annotations]) -> list[Category]:
    names = {name for each in parsed for name, _, _ in each.objects}
    is_pascal = names <= set(_CLASSES) and (not names or any(each.of_pascal for each in parsed))
    return [
        Category(id, name, [])
        for id, name in enumerate(_CLASSES if is_pascal else sorted(names), 1)
    ]
