"""COCO's annotations, and the folder of their images."""

import glob
import os
import re
from argparse import Namespace
from collections.abc import Iterable, Iterator
from typing import Any, Self, cast

from rocal import fn
from rocal.cli.data import Data, Edges, files_not_found
from rocal.cli.location import Location, start_of
from rocal.errors import ArgumentError, DataError
from rocal.graph.node import Edge
from rocal.graph.walk import table_of
from rocal.loaders.formats.coco.cache import load_index
from rocal.loaders.formats.coco.reader import CocoEdge
from rocal.loaders.formats.coco.table import CocoTable
from rocal.loaders.formats.files.listing import EXTENSIONS, listed_path
from rocal.loaders.formats.paths import stem_of

_GLANCE_BYTES = 1 << 18
_GLANCE_FILES = 32
_TABLE = re.compile(rb'"(images|annotations)"\s*:\s*\[\s*\{')
_ENTRY = re.compile(rb'"(file_name|image_id|coco_url)"\s*:')


class Coco(Data):
    """An annotations file and the folder of its images, for fn.readers.coco."""

    format, noun, lists_samples = "coco", "COCO annotations", True
    options = ("annotations", "root")
    at_urls = in_zips = False

    @classmethod
    def recognises(cls, location: Location, given: Namespace) -> bool:
        if given.annotations or not location.on_disk:
            return bool(given.annotations)
        return (
            bool(_find_annotations(location.path))
            if location.is_folder
            else _is_coco(location.path)
        )

    @classmethod
    def at(cls, location: Location, given: Namespace) -> Self:
        return cls(*_annotations_and_root(location.path, given.annotations, given.root))

    def declare(self, **options: Any) -> Edges:
        files, boxes, labels = fn.readers.coco(self.path, file_root=self.root, **options)
        return Edges(files, labels, files.class_names, [boxes, *masks_if_any(files)])

    def passed_over(self, taken: Iterable[str]) -> Iterator[tuple[str, str]]:
        taken = set(map(os.path.abspath, taken))
        for folder in sorted({os.path.dirname(path) for path in taken}):
            for name in next(os.walk(folder), ("", [], []))[2]:
                if name.lower().endswith(EXTENSIONS) and os.path.join(folder, name) not in taken:
                    path = os.path.relpath(os.path.join(folder, name), self.root)
                    yield os.path.join(self.root, path), "the annotations do not list it"


def masks_if_any(files: CocoEdge) -> list[Edge]:
    """The objects' masks, if the data set has any."""
    index = cast(CocoTable, table_of(files)).index
    return [files.masks] if len(index.vertices) or len(index.runs) else []


def _is_coco(path: str) -> bool:
    start = start_of(path, _GLANCE_BYTES)
    return bool(_TABLE.search(start) and _ENTRY.search(start))


def _find_annotations(folder: str) -> list[str]:
    """The annotations files in a folder.

    COCO's own folder also has captions and keypoints for the same images, so instances are
    preferred.
    """
    patterns = (os.path.join(glob.escape(folder), each, "*.json") for each in ("", "annotations"))
    files = [file for each in patterns for file in sorted(glob.glob(each))[:_GLANCE_FILES]]
    found = list(filter(_is_coco, files))
    return [file for file in found if os.path.basename(file).startswith("instances")] or found


def _annotations_and_root(path: str, annotations: str | None, root: str | None) -> tuple[str, str]:
    if not os.path.isdir(path):
        if annotations:
            raise ArgumentError(f"with --annotations DATA must be a folder, unlike {path}")
        annotations = path
        path = os.path.normpath(os.path.join(path, "../.."))
    elif not annotations:
        if len(found := _find_annotations(path)) != 1:
            held = f"has {', '.join(found)}" if found else "has no COCO annotations"
            raise ArgumentError(f"{path} {held}: name one file with --annotations")
        annotations = found[0]
    if not os.path.isfile(annotations):
        raise ArgumentError(f"there is no file {annotations}")
    return annotations, root or _images_folder(annotations, path)


def _images_folder(annotations: str, top: str) -> str:
    """Of the usual folders near the annotations, the one that has most of a sample of the
    images."""
    try:
        names = load_index(annotations).names.tobytes().decode().split("\0")[:-1]
    except DataError:  # The reader will say why.
        return top
    names = names[:: len(names) // _GLANCE_FILES + 1]
    beside = os.path.dirname(annotations) or "."
    split = stem_of(annotations).rpartition("_")[2]
    inner = (split, f"images/{split}", "images", "data", "JPEGImages", ".")
    outer = (top, beside, os.path.join(beside, ".."))
    folders = [os.path.normpath(os.path.join(at, each)) for at in outer for each in inner]
    held = {
        folder: sum(os.path.exists(os.path.join(folder, listed_path(n, folder))) for n in names)
        for folder in folders
    }
    if names and not any(held.values()):
        raise files_not_found("images", annotations, names[0])
    return max(held, key=held.__getitem__)
