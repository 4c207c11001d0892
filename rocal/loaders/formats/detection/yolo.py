"""fn.readers.yolo, which reads data sets in Ultralytics' form."""

import contextlib
import posixpath
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rocal._dtypes import Array
from rocal.errors import ArgumentError, DataError
from rocal.graph.arguments import flag
from rocal.graph.node import Edge
from rocal.graph.ragged import Ragged, bounds, owners
from rocal.graph.rows import Rows
from rocal.loaders.formats.coco.index import Category
from rocal.loaders.formats.coco.keypoints import Keypoints
from rocal.loaders.formats.coco.labels import own_or_stated_labels
from rocal.loaders.formats.coco.masks import CocoMasks
from rocal.loaders.formats.coco.reader import detection_edges
from rocal.loaders.formats.coco.segmentations import narrowed
from rocal.loaders.formats.coco.table import CocoTable, items_of
from rocal.loaders.formats.declare import reader
from rocal.loaders.formats.detection.folder import Folder, as_text
from rocal.loaders.formats.detection.objects import Objects
from rocal.loaders.formats.detection.yolo_files import (
    Description,
    describe,
    label_path,
    list_images,
    parse_labels,
)
from rocal.loaders.formats.files.splits import split_of
from rocal.loaders.formats.paths import folder_of, stem_of
from rocal.loaders.stores.registry import Path, open_store, path_argument
from rocal.loaders.stores.urls import shown

__all__ = ["yolo"]

_YAML = (".yaml", ".yml")


class YoloTable(CocoTable):
    """A YOLO data set.

    Its coordinates are fractions, which each batch multiplies by its images' sizes.
    """

    flip_order: tuple[int, ...] = ()

    def stored_boxes(self, rows: Rows, files: Edge) -> Ragged:
        boxes = super().stored_boxes(rows, files)
        return boxes.with_items(boxes.items * np.tile(self._sides(rows, files, boxes.counts), 2))

    def areas(self, rows: Rows, files: Edge) -> Ragged:
        areas = super().areas(rows, files)
        pixels = self._sides(rows, files, areas.counts).prod(axis=1)
        return areas.with_items((areas.items * pixels).astype(np.float32))

    def keypoints(self, rows: Rows, files: Edge, keypoints: Keypoints) -> Ragged:
        points = super().keypoints(rows, files, keypoints)
        points.items[..., :2] *= self._sides(rows, files, points.counts)[:, None]
        return points

    def mirrored_order(self, keypoints: Keypoints) -> tuple[int, ...]:
        return self.flip_order

    def polygons(self, rows: Rows, files: Edge) -> Ragged:
        vertices = super().polygons(rows, files)
        vertices.items[:, 2:] *= self._sides(rows, files, vertices.counts)
        return vertices

    def masks(self, rows: Rows, files: Edge) -> CocoMasks:
        """The masks get an index of their own, which has only this batch's polygons, in pixels."""
        masks = super().masks(rows, files)
        polygons, polygon_counts = items_of(self.index.polygon_starts, masks.annotations)
        vertices, vertex_counts = items_of(self.index.vertex_starts, polygons)
        mask_of_vertex = owners(polygon_counts)[owners(vertex_counts)]
        sides = self._sides(rows, files, masks.counts)[mask_of_vertex]
        index = replace(
            self.index,
            polygon_starts=bounds(polygon_counts),
            vertex_starts=bounds(vertex_counts),
            vertices=narrowed((self.index.vertices[vertices] * sides).reshape(-1)).reshape(-1, 2),
        )
        return replace(masks, index=index, annotations=np.arange(len(polygon_counts)))

    def _sides(self, rows: Rows, files: Edge, counts: Array) -> Array:
        """The width and the height of each item's image."""
        return self.sizes(rows, files)[::-1].T.repeat(counts, axis=0)


@reader("readers.yolo", detection_edges, hints=("data", "split", "class_names", "storage_options"))
def yolo(
    data: Path,
    split: str = "train",
    *,
    ltrb: bool = True,
    class_names: Sequence[str] | Mapping[int, str] | None = None,
    skip_empty: bool = False,
    storage_options: Mapping[str, Any] | None = None,
) -> YoloTable:
    """Reads one `split` of a data set in Ultralytics' form. Returns the files, boxes and labels.

    `data` is its data.yaml, or the folder or zip file that has one. It may be a URL with
    `storage_options`. The edges and `ltrb` are those of `fn.readers.coco`, and coordinates are in
    pixels. If the labels are polygons there are `masks` and `polygons`, and if data.yaml has
    `kpt_shape` there are `keypoints`.

    Labels are the files' own class numbers, from 0, unless `class_names` sets others as it does for
    COCO. An image without a label file has no objects, and `skip_empty` leaves out the images that
    have none. See docs/yolo-and-voc.md.
    """
    if not isinstance(split, str):
        raise ArgumentError(f'split must be a name such as "train", not {split!r}')
    folder, name = _find_description(path_argument("data", data, urls=True), storage_options)
    description = describe(folder, name)
    joints = [str(joint) for joint in range(description.joints)]
    categories = [Category(*each, joints) for each in description.names.items()]
    images = list_images(folder, description, split)
    objects = _read_objects(folder, description, images, may_lack_labels=split_of(split) == "test")
    ids = [stem_of(image) for image in images]
    labels = own_or_stated_labels(description.path, categories, class_names)
    table = YoloTable(
        description.path,
        objects.index(description.path, categories, ids),
        folder.root,
        labels,
        skip_empty=flag("skip_empty", skip_empty),
        store=folder.store,
        url=folder.to_open,
    )
    table.flip_order = description.mirrored_order
    return table


def _find_description(path: str, storage_options: object) -> tuple[Folder, str]:
    """The folder that holds the data set's YAML file, and that file's name."""
    store = open_store(path, storage_options)
    if shown(path).lower().endswith(_YAML):
        return Folder(store, folder_of(path) or "."), posixpath.basename(shown(path))
    folder = Folder(store, path)
    names = store.entries(folder.root, lambda name: name.lower().endswith(_YAML))[1]
    if "data.yaml" not in names and len(names) != 1:
        held = f"It has {', '.join(names)}: name one" if names else "It has no YAML file"
        raise DataError(f"there is no data.yaml in {folder.root}. {held}")
    return folder, "data.yaml" if "data.yaml" in names else names[0]


def _read_objects(
    folder: Folder, description: Description, images: list[str], may_lack_labels: bool
) -> Objects:
    paths = [label_path(image) for image in images]
    places = {posixpath.dirname(path) for path in paths}
    there = {posixpath.join(p, name) for p in places for name in folder.entries(p, _is_text)[1]}
    # A list of images may store a letter and its accent apart, or joined, unlike the folder.
    for place, path in enumerate(paths):
        if path not in there and not path.isascii():
            paths[place] = joined = unicodedata.normalize("NFC", path)
            if folder.has_file(joined):
                there.add(joined)
    if there.isdisjoint(paths) and not may_lack_labels:
        raise DataError.about(
            description.path,
            f": none of its images has a label file. That of {images[0]} would be "
            f"{folder.shown(paths[0])}",
        )
    objects = Objects()
    categories = {number: place for place, number in enumerate(description.names)}
    with contextlib.closing(folder.read_all([path for path in paths if path in there])) as contents:
        for image, path in zip(images, paths, strict=True):
            try:
                data = next(contents) if path in there else b""
                if isinstance(data, str):  # It is why the file cannot be read.
                    raise ValueError(data)
                objects.add(image, parse_labels(as_text(data), description, categories))
            except ValueError as error:
                objects.add(image, [], problem=f"{path}: {error}")
    return objects


def _is_text(name: str) -> bool:
    return name.endswith(".txt")
