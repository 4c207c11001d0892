"""Reads a list of files and labels.

It makes no Python object for a line, as there may be millions.
"""

import os
import re
import unicodedata
from collections.abc import Iterator
from functools import cache, partial
from itertools import compress

import numpy as np

from rocal import _native
from rocal._dtypes import Array
from rocal.errors import DataError
from rocal.loaders.formats.files.list_rows import ListReader
from rocal.loaders.formats.files.listing import Listing, path_of
from rocal.loaders.stores.names import Names
from rocal.loaders.stores.store import Wanted
from rocal.loaders.stores.urls import is_url
from rocal.runtime.reading import progress, reading

_NOT_UTF8 = re.compile("[\udc80-\udcff]")


def read_list(path: str, root: str, wanted: Wanted | None) -> Listing:
    """Lists the samples whose paths are `wanted`, or all of them.

    list_rows.py has the lines' rules.
    """
    all_names, all_labels = bytearray(), bytearray()  # These grow in place, unlike arrays.
    root_has_backslashes = cache(partial(_may_hold_backslashes, root))
    encoding_is_checked = is_url(root)
    for names, labels in _split_blocks(ListReader(path, root)):
        if "\\" in names and "/" not in names and not root_has_backslashes():
            names = names.replace("\\", "/")  # `path_of` would look for each file first.
        if wanted or _may_need_respelling(names):
            paths = [path_of(name, root) for name in names.split("\0")[:-1]]
            if wanted:
                keep = list(map(wanted, paths))
                paths, labels = list(compress(paths, keep)), labels[keep]
            names = "\0".join([*paths, ""])
        if not encoding_is_checked and not names.isascii() and _NOT_UTF8.search(names):
            _check_some_exist(path, root, list(filter(_NOT_UTF8.search, names.split("\0"))))
            encoding_is_checked = True
        try:
            all_names += os.fsencode(names)
        except UnicodeError:
            raise DataError(
                f"this locale cannot spell a name in {path}: set PYTHONUTF8=1"
            ) from None
        all_labels += labels.data
    packed = Names(np.frombuffer(all_names, np.uint8))
    return Listing(root, packed, np.frombuffer(all_labels, np.int64))


def _split_blocks(reader: ListReader) -> Iterator[tuple[str, Array]]:
    """The NUL-terminated paths and the labels of each block of lines."""
    for block in reader.blocks():
        names, labels, lines, all_plain = _native.split_list_lines(block, reader.separator)
        if all_plain:
            reader.lines_read += lines
        else:
            rows = list(reader.rows_in(block))
            names = "".join(f"{row.path}\0" for row in rows)
            labels = np.array([row.label for row in rows], np.int64)
        yield names, labels


def _may_need_respelling(names: str) -> bool:
    """Whether `path_of` could change any of the names.

    It looks for ":" first, as that is quicker.
    """
    has_url = ":" in names and ":/" in names
    return has_url or "\\" in names or not unicodedata.is_normalized("NFC", names)


def _check_some_exist(path: str, root: str, names: list[str]) -> None:
    """Refuses a list in the wrong encoding, whose files would all seem to be missing."""
    for name in names:
        with reading(file := os.path.join(root, name)):
            if os.path.lexists(file):
                return
    raise DataError.about(
        path,
        f" is not UTF-8 text, and there is no file {os.fsencode(names[0])!r}. "
        "Save the list as UTF-8",
    )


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
