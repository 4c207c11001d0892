"""Finds a COCO data set's annotations, and the folder of their images."""

import glob
import os
import re

from rocal.cli.data import Data, Format
from rocal.errors import ArgumentError, DataError
from rocal.loaders.formats.coco.cache import load_index
from rocal.loaders.formats.files.listing import listed_path

_GLANCE_BYTES = 1 << 18
_GLANCE_FILES = 32
_TABLE = re.compile(rb'"(images|annotations)"\s*:\s*\[\s*\{')
_ENTRY = re.compile(rb'"(file_name|image_id|coco_url)"\s*:')


def start_of(path: str, count: int) -> bytes:
    """Empty unless it is a file that can be read."""
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return b""
    with open(path, "rb") as file:
        return file.read(count)


def is_coco(path: str) -> bool:
    start = start_of(path, _GLANCE_BYTES)
    return bool(_TABLE.search(start) and _ENTRY.search(start))


def find_annotations(folder: str) -> list[str]:
    """COCO's own folder also has captions and keypoints, for the same images."""
    patterns = (os.path.join(glob.escape(folder), each, "*.json") for each in ("", "annotations"))
    files = [file for each in patterns for file in sorted(glob.glob(each))[:_GLANCE_FILES]]
    found = list(filter(is_coco, files))
    return [file for file in found if os.path.basename(file).startswith("instances")] or found


def coco_data(path: str, annotations: str | None, root: str | None) -> Data:
    if not os.path.isdir(path):
        if annotations:
            raise ArgumentError(f"with --annotations DATA must be a folder, unlike {path}")
        annotations = path
        path = os.path.normpath(os.path.join(path, "../.."))
    elif not annotations:
        if len(found := find_annotations(path)) != 1:
            held = f"has {', '.join(found)}" if found else "has no COCO annotations"
            raise ArgumentError(f"{path} {held}: name one file with --annotations")
        annotations = found[0]
    if not os.path.isfile(annotations):
        raise ArgumentError(f"there is no file {annotations}")
    return Data(Format.COCO, annotations, root or _images_folder(annotations, path))


def _images_folder(annotations: str, top: str) -> str:
    """The likely place that holds most of some of the images."""
    try:
        names = load_index(annotations).names.tobytes().decode().split("\0")[:-1]
    except DataError:  # The reader will say why.
        return top
    names = names[:: len(names) // _GLANCE_FILES + 1]
    beside = os.path.dirname(annotations) or "."
    split = os.path.splitext(os.path.basename(annotations))[0].rpartition("_")[2]
    inner = (split, f"images/{split}", "images", "data", "JPEGImages", ".")
    outer = (top, beside, os.path.join(beside, ".."))
    places = [os.path.normpath(os.path.join(at, each)) for at in outer for each in inner]
    held = {
        place: sum(os.path.exists(os.path.join(place, listed_path(n, place))) for n in names)
        for place in places
    }
    if names and not any(held.values()):
        raise ArgumentError(
            f"cannot find the images of {annotations}, such as {names[0]}: give their folder as "
            "--root"
        )
    return max(held, key=held.__getitem__)
