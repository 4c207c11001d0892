"""A data set's files: which names are samples, where they are, and what a listed name means."""

import os
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from rocal._dtypes import Array
from rocal.errors import DataError
from rocal.loaders.stores.names import Names
from rocal.loaders.stores.store import Entries, Store, Wanted
from rocal.loaders.stores.urls import shown
from rocal.runtime.bars import counting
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
USUAL_VIDEO_EXTENSIONS = (
    *(".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".ts", ".mts", ".m2ts"),
    *(".flv", ".wmv", ".ogv", ".3gp", ".mxf", ".ivf", ".y4m"),
)
# Beside a usual video of the same name, one of these is its preview or its original.
_OTHER_VIDEOS = (
    *(".gif", ".3g2", ".f4v", ".qt", ".divx", ".asf", ".mpe", ".m2v", ".m2t", ".vob", ".nut"),
    *(".h264", ".264", ".h265", ".265", ".hevc"),
    *(".rm", ".rmvb", ".dv", ".mjpeg", ".mjpg"),  # These are not read: each is a bad sample.
)
VIDEO_EXTENSIONS = USUAL_VIDEO_EXTENSIONS + _OTHER_VIDEOS
AUDIO_EXTENSIONS = (
    *(".wav", ".wave", ".flac", ".mp3", ".ogg", ".oga", ".opus", ".m4a", ".aac", ".aif", ".aiff"),
    *(".aifc", ".au", ".caf", ".w64", ".rf64", ".sph", ".wma", ".mka", ".weba", ".amr", ".ac3"),
    ".wv",
)


@dataclass
class Listing:
    """A data set's files and their labels."""

    root: str
    # Relative to the root, or absolute. Millions of them take gigabytes, unless they are arrays.
    names: list[str] | Names
    labels: list[int] | Array
    class_names: list[str] = field(default_factory=list)
    # Why the labels are probably wrong. A table keeps this under the same name, and it is raised
    # only if the program uses the labels or the classes' names: see edges.py.
    label_doubt: str = ""

    def name_classes(self, class_names: list[str] | None, list_path: str) -> None:
        """Gives names to a list file's labels, which are numbers already and do not change."""
        if class_names and (largest := np.max(self.labels)) >= len(class_names):
            raise DataError.about(
                list_path,
                f" has the label {largest}, but class_names has only {len(class_names)} names",
            )
        self.class_names = class_names or []


def is_picture(name: str) -> bool:
    return name.lower().endswith(_PICTURES)


def is_video(name: str) -> bool:
    return name.lower().endswith(VIDEO_EXTENSIONS)


def is_audio(name: str) -> bool:
    return name.lower().endswith(AUDIO_EXTENSIONS)


@dataclass
class Tree:
    """The folders and samples under a root, on a disk or in an object store."""

    root: str
    list_one: Entries
    is_sample: Wanted  # Tells by a file's name whether it is of the kind that the reader takes.
    filters: Wanted | None  # If given, this decides instead, by the file's path from the root.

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
        """Yields the path and the samples of this folder, and of each folder below it."""
        with reading(whole := os.path.join(self.root, path)):
            folder = os.path.realpath(whole)
            if folder in parents or folder == os.path.realpath(self.root):
                raise DataError(f"{whole} is a link to a folder that contains it")
        folders, files = self.entries(path)
        yield path, files
        for name in folders:
            yield from self.walk(f"{path}/{name}", parents | {folder})

    def subfolders(self, folder: str) -> list[str]:
        return self.list_one(folder, lambda name: False)[0]

    def holds_samples(self, folder: str) -> bool:
        """Whether a folder has samples at any depth, counting those that the filters leave out."""
        above, name = os.path.split(folder)
        return any(
            files
            for filters in {None, self.filters}
            for _, files in replace(self, root=above, filters=filters).walk(name)
        )


def walk_files(store: Store, root: str, wanted: Wanted) -> Iterator[str]:
    """Yields the wanted files under `root`, at any depth, as paths from `root`."""
    tree = Tree(root, store.entries, wanted, None)
    folders, files = tree.entries("")
    yield from files
    for folder in counting(folders, "Listing", "folder"):
        yield from (f"{path}/{name}" for path, names in tree.walk(folder) for name in names)


def _without_originals(files: list[str]) -> list[str]:
    """Leaves out a camera's IMG_1.CR2 or a phone's IMG_1.HEIC if there is an IMG_1.JPG too."""
    if not (originals := {name for name in files if name.lower().endswith(UNREADABLE_EXTENSIONS)}):
        return files
    stems = {name.rpartition(".")[0] for name in files if name not in originals}
    return [
        name
        for name in files
        if name not in originals or stems.isdisjoint([name, name.rpartition(".")[0]])
    ]


def unquoted(name: str) -> str:
    return name[1:-1] if len(name) > 2 and name[0] == name[-1] == '"' else name


def listed_path(name: str, root: str) -> str:
    """As `path_of`, for a name that may still have quotes around it."""
    return path_of(unquoted(name), root)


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
