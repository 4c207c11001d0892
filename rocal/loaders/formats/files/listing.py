"""Finds a data set's files and labels in its folders."""

import os
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from rocal._dtypes import Array
from rocal.errors import DataError
from rocal.loaders.formats.files.classes import Folders, found_classes, some, stated_classes
from rocal.loaders.stores.disk import DISK
from rocal.loaders.stores.names import Names
from rocal.loaders.stores.store import Entries, Wanted
from rocal.loaders.stores.urls import shown
from rocal.runtime.reading import reading

EXTENSIONS = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".jif", ".pjpeg", ".mpo", ".png", ".apng", ".bmp"),
    *(".gif", ".webp", ".tif", ".tiff", ".btf", ".tf8", ".ppm", ".pgm", ".pbm", ".pnm"),
    *(".avif", ".jp2", ".j2k", ".j2c", ".jpc", ".jpf", ".jpx", ".tga"),
)
# Pictures that no decoder reads. They are listed all the same, so that each is a bad sample.
UNREADABLE_EXTENSIONS = (
    *(".heic", ".heif", ".hif", ".jxl", ".jxr", ".wdp", ".bpg", ".psd", ".exr", ".dcm"),
    *(".pcx", ".qoi", ".dds", ".sgi", ".ras", ".dib"),
    *(".cr2", ".cr3", ".crw", ".nef", ".nrw", ".arw"),
    *(".dng", ".orf", ".rw2", ".raf", ".pef", ".srw"),
)
_PICTURES = EXTENSIONS + UNREADABLE_EXTENSIONS
# Files beside the class folders are strays, such as a cover, if there is only one. So are this
# many, if there are also three samples for each.
_MOST_STRAYS = 5


class PackedListing(NamedTuple):
    """A Listing without a Python object for each file, which can take gigabytes."""

    root: str
    names: Names
    labels: Array
    class_names: list[str]
    label_doubt: str = ""


@dataclass
class Listing:
    """A data set's files and their labels."""

    root: str
    names: list[str] = field(default_factory=list)  # Relative to the root, or absolute.
    labels: list[int] = field(default_factory=list)
    class_names: list[str] = field(default_factory=list)
    # Why the labels are probably wrong. A table keeps this under the same name, and it is raised
    # only if the program uses the labels or the classes' names: see edges.py.
    label_doubt: str = ""

    def packed(self) -> PackedListing:
        names, labels = Names.of(self.names), np.array(self.labels, np.int64)
        return PackedListing(self.root, names, labels, self.class_names, self.label_doubt)


def is_picture(name: str) -> bool:
    return name.lower().endswith(_PICTURES)


def list_folders(
    root: str,
    is_sample: Wanted,
    entries: Entries = DISK.entries,
    *,
    class_names: Sequence[str] | None = None,
    filters: Wanted | None = None,
) -> Listing:
    """Classes and samples come in the order of torchvision's ImageFolder.

    `is_sample` knows the reader's kind of file by its name. `filters`, if given, chooses in its
    place, by the path from the root. An empty `class_names` asks for the root's own files alone.
    """
    tree = _Tree(root, entries, is_sample, filters)
    folders, loose = tree.entries("")
    listing, counts = Listing(root), dict[str, int]()
    filled: dict[str, set[str]] = {}
    for folder in folders if class_names is None or class_names else ():
        for path, names in sorted(tree.walk(folder)):
            if names:
                listing.names += [f"{path}/{name}" for name in names]
                counts[folder] = counts.get(folder, 0) + len(names)
                filled.setdefault(folder, set()).update(path.split("/")[1:2])
    if not filled:
        if loose and class_names:
            raise DataError(f"class_names is given, but no sample in {root} is in a class folder")
        return Listing(root, loose, [0] * len(loose))
    if len(loose) > max(1, min(_MOST_STRAYS, len(listing.names) // 3)):
        raise DataError(
            f"{root} has samples in folders ({some(list(filled))}), and {len(loose):,} beside them "
            f"that would be left out ({some(loose)}). Move those into class folders, or out of "
            "it. To read those alone, pass class_names=[]"
        )
    if class_names is None:
        classes = found_classes(root, folders, filled, Folders(tree.inside, tree.hold_samples))
    else:
        classes = stated_classes(root, filled, class_names)
    listing.class_names, listing.label_doubt = classes
    labels = {name: label for label, name in enumerate(classes.names)}
    for folder, count in counts.items():
        listing.labels += [labels[folder]] * count
    return listing


@dataclass
class _Tree:
    """The folders and samples under a root. See `list_folders` for the fields."""

    root: str
    list_one: Entries
    is_sample: Wanted
    filters: Wanted | None

    def entries(self, path: str) -> tuple[list[str], list[str]]:
        """The subfolders and samples of the folder at this path from the root."""
        whole = os.path.join(self.root, path) if path else self.root
        if filters := self.filters:
            prefix = f"{path}/" if path else ""
            return self.list_one(whole, lambda name: filters(prefix + name))
        folders, files = self.list_one(whole, self.is_sample)
        return folders, _without_originals(files)

    def walk(
        self, path: str, parents: frozenset[str] = frozenset()
    ) -> Iterator[tuple[str, list[str]]]:
        with reading(whole := os.path.join(self.root, path)):
            folder = os.path.realpath(whole)
            if folder in parents or folder == os.path.realpath(self.root):
                raise DataError(f"{whole} is a link to a folder that contains it")
        folders, files = self.entries(path)
        yield path, files
        for name in folders:
            yield from self.walk(f"{path}/{name}", parents | {folder})

    def inside(self, folder: str) -> list[str]:
        return self.list_one(folder, lambda name: False)[0]

    def hold_samples(self, folder: str) -> bool:
        """A class stays a class though the filters take none of its samples."""
        above, name = os.path.split(folder)
        return any(
            files
            for filters in {None, self.filters}
            for _, files in replace(self, root=above, filters=filters).walk(name)
        )


def _without_originals(files: list[str]) -> list[str]:
    """A camera's IMG_1.CR2 or a phone's IMG_1.HEIC is no further sample beside IMG_1.JPG."""
    if not (originals := {name for name in files if name.lower().endswith(UNREADABLE_EXTENSIONS)}):
        return files
    stems = {name.rpartition(".")[0] for name in files if name not in originals}
    return [
        name
        for name in files
        if name not in originals or stems.isdisjoint([name, name.rpartition(".")[0]])
    ]


def listed_path(name: str, root: str) -> str:
    """As `path_of`, for a name that may still have quotes around it."""
    return path_of(name[1:-1] if len(name) > 2 and name[0] == name[-1] == '"' else name, root)


def path_of(name: str, root: str) -> str:
    """The file that a name in a list or in annotations stands for."""
    if ":/" in name:  # A URL cannot be read here, and its secrets must not become a sample's name.
        return shown(name)
    # Windows writes backslashes, and macOS may write a letter and its accent apart.
    if (usual := unicodedata.normalize("NFC", name.replace("\\", "/"))) == name:
        return name
    for spelling in (name, usual):
        with reading(path := os.path.join(root, spelling)):
            if os.path.lexists(path):
                return spelling
    return name.replace("\\", "/")
