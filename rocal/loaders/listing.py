"""Finds a data set's files and labels, in folders or in a list file."""

import codecs
import errno
import io
import os
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import compress
from typing import NamedTuple

import numpy as np

from rocal import _native
from rocal._dtypes import Array
from rocal.errors import DataError
from rocal.graph.watch import opened, progress, reading

EXTENSIONS = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".webp", ".tif", ".tiff"),
    *(".ppm", ".pgm", ".pbm", ".pnm"),
)

_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "lost+found")  # From zip, Synology and ext4.
_BLOCK_CHARACTERS = 2**16  # Few enough to stay in the processor's cache.


class PackedListing(NamedTuple):
    """Has no Python object for each file, which would take gigabytes for the largest data sets."""

    root: str
    names: Array  # Bytes, with a NUL after each name.
    labels: Array
    class_names: list[str]


Entries = Callable[[str, Callable[[str], bool]], tuple[list[str], list[str]]]  # As `entries_of`.


@dataclass
class Listing:
    root: str
    names: list[str] = field(default_factory=list)  # Relative to the root, or absolute.
    labels: list[int] = field(default_factory=list)
    class_names: list[str] = field(default_factory=list)

    def packed(self) -> PackedListing:
        names = np.frombuffer(os.fsencode("\0".join([*self.names, ""])), np.uint8)
        return PackedListing(self.root, names, np.array(self.labels, np.int64), self.class_names)


def list_folders(
    root: str, wanted: Callable[[str], bool], entries: Entries | None = None
) -> Listing:
    """Classes and samples come in the order of torchvision's ImageFolder."""
    entries = entries or entries_of
    folders, loose = entries(root, wanted)
    listing = Listing(root, class_names=folders)
    for label, folder in enumerate(folders):
        for path, names in sorted(_walk(root, folder, wanted, entries, frozenset())):
            listing.names += [f"{path}/{name}" for name in names]
            listing.labels += [label] * len(names)
    if not listing.names:
        return Listing(root, loose, [0] * len(loose))
    if loose:
        warnings.warn(
            f"files in {root} that are outside every class folder are left out: {_some(loose)}",
            stacklevel=1,
        )
    if empty := sorted(set(range(len(folders))) - set(listing.labels)):
        warnings.warn(
            f"folders in {root} that hold no samples still take a label: "
            + _some([folders[label] for label in empty]),
            stacklevel=1,
        )
    return listing


def _some(names: list[str]) -> str:
    return names[0] + f" and {len(names) - 1} more" * (len(names) > 1)


def is_hidden(name: str) -> bool:
    """Such files and folders belong to other programs."""
    return name.startswith(".") or name in _SYSTEM_FOLDERS


def is_file(path: str) -> bool:
    with reading(path):
        return os.path.isfile(path)


def entries_of(folder: str, wanted: Callable[[str], bool]) -> tuple[list[str], list[str]]:
    """Sorted subfolders and wanted files."""
    folders, files = [], []
    try:
        with reading(folder), os.scandir(folder) as entries:
            for entry in entries:
                progress()
                if is_hidden(entry.name):
                    continue
                if _is_folder(entry):
                    folders.append(entry.name)
                elif wanted(entry.name):
                    files.append(entry.name)
    except OSError as error:
        raise DataError(f"cannot list {error.filename or folder}: {error.strerror}") from None
    return sorted(folders), sorted(files)


def _is_folder(entry: os.DirEntry[str]) -> bool:
    """A link that leads to itself is a file that cannot be read, as is one that leads nowhere."""
    try:
        return entry.is_dir()
    except OSError as error:
        if error.errno == errno.ELOOP:
            return False
        raise


def _walk(
    root: str, path: str, wanted: Callable[[str], bool], entries: Entries, parents: frozenset[str]
) -> Iterator[tuple[str, list[str]]]:
    with reading(whole := os.path.join(root, path)):
        folder = os.path.realpath(whole)
        if folder in parents or folder == os.path.realpath(root):
            raise DataError(f"{whole} is a link to a folder that contains it")
    folders, files = entries(whole, wanted)
    yield path, files
    for name in folders:
        yield from _walk(root, f"{path}/{name}", wanted, entries, parents | {folder})


def read_list(path: str, root: str, wanted: Callable[[str], bool] | None) -> PackedListing:
    """Each line is a path, white space and a whole-number label."""
    all_names, all_labels = bytearray(), bytearray()  # These grow in place, unlike arrays.
    root_has_backslashes = cache(partial(_may_hold_backslashes, root))
    for names, labels in _split_blocks(path):
        if "\\" in names and "/" not in names and not root_has_backslashes():
            names = names.replace("\\", "/")  # As listed_path would, after a look for each file.
        if wanted or '"' in names or "\\" in names:
            paths = [listed_path(name, root) for name in names.split("\0")[:-1]]
            if wanted:
                keep = list(map(wanted, paths))
                paths, labels = list(compress(paths, keep)), labels[keep]
            names = "\0".join([*paths, ""])
        try:
            all_names += os.fsencode(names)
        except UnicodeError:
            raise DataError(
                f"this locale cannot spell a name in {path}: set PYTHONUTF8=1"
            ) from None
        all_labels += labels.data
    return PackedListing(
        root, np.frombuffer(all_names, np.uint8), np.frombuffer(all_labels, np.int64), []
    )


def _split_blocks(path: str) -> Iterator[tuple[str, Array]]:
    """The NUL-terminated paths and the labels of each block of lines."""
    lines_before = 0
    for block in _read_blocks(path):
        names, labels, good_lines, complete = _native.split_list_lines(block)
        if not complete:
            line = block.split("\n")[good_lines].removeprefix("\ufeff")
            raise DataError(
                f"{path}, line {lines_before + good_lines + 1}: expected a path, a space and a "
                f"whole-number label, not {line.strip()[:200]!r}"
            )
        lines_before += good_lines
        yield names, labels


def _may_hold_backslashes(folder: str) -> bool:
    try:
        with reading(folder or "."), os.scandir(folder or ".") as entries:
            for entry in entries:
                if "\\" in entry.name:
                    return True
                progress()
        return False
    except OSError:
        return True


def listed_path(name: str, root: str) -> str:
    if len(name) > 2 and name[0] == name[-1] == '"':
        name = name[1:-1]
    if "\\" in name:
        with reading(path := os.path.join(root, name)):
            if not os.path.lexists(path):  # Written on Windows.
                name = name.replace("\\", "/")
    return name


def read_lines(path: str) -> Iterator[str]:
    for block in _read_blocks(path):
        for line in io.StringIO(block):
            yield line.removeprefix("\ufeff")  # Joined files have a byte order mark each.


def _next_block(path: str, text: io.TextIOBase) -> str:
    with reading(path):
        return text.read(_BLOCK_CHARACTERS) + text.readline()


def _read_blocks(path: str) -> Iterator[str]:
    """Whole lines, whose ends have all become line feeds."""
    try:
        with opened(path) as file:  # Only once, as it may be a pipe.
            with reading(path):
                utf16 = file.peek(2)[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
            # Bytes that are not UTF-8 are kept as they are: file names need not be.
            encoding, errors = ("utf-16", "strict") if utf16 else ("utf-8", "surrogateescape")
            with io.TextIOWrapper(file, encoding, errors) as text:
                while block := _next_block(path, text):
                    yield block
    except (OSError, UnicodeError) as error:
        raise DataError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None
