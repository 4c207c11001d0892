"""A zip file as a store. "photos.zip/train" is the folder train inside photos.zip."""

import errno
import os
import re
import unicodedata
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Container, Sequence
from functools import cached_property
from typing import NoReturn

import numpy as np

from rocal import _native, limits
from rocal._cache import file_version
from rocal._dtypes import Array
from rocal._shortage import reraise_unless_bad_sample
from rocal.errors import DataError
from rocal.loaders.stores.disk import DISK
from rocal.loaders.stores.file_set import MISSING, File, FileSet
from rocal.loaders.stores.members import Archive, FetchedMembers, LocalMembers
from rocal.loaders.stores.names import Names
from rocal.loaders.stores.store import Store, is_hidden
from rocal.loaders.stores.stream import open_stream
from rocal.loaders.stores.urls import is_url, shown, split_query

_ZIP = re.compile(r"\.zip(?=/|$)", re.IGNORECASE)
_NOTE = re.compile(r"(readme|licen[cs]e)([._].*)?", re.IGNORECASE)
_EMPTY_STEP = re.compile(r"(?:^|(?<=/))\.?/")  # As in "./a", "/a" and "a//b".
_LONGEST_HEADER = 30 + 2 * 65535  # Of a member: 30 fixed bytes, a name and extra fields.
_ENCRYPTED_FLAG, _UTF8_FLAG = 0x1, 0x800
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, OSError, EOFError, ValueError, RuntimeError)


def zip_in(store: Store, path: str) -> "ZipStore | None":
    """The zip file that a path names or goes into, if there is one."""
    place, query = split_query(path)
    for found in _ZIP.finditer(place):
        if (file := store.stat(place[: found.end()] + query)).size != MISSING:
            return ZipStore(store, file)
    return None


def check_unpacked(path: str) -> str:
    """Returns the path, for a reader that needs a real file. It must not lead into a zip file."""
    for found in _ZIP.finditer(path):
        if DISK.is_file(archive := path[: found.end()]):
            raise _must_unpack(archive)
    return path


def _must_unpack(archive: str) -> DataError:
    return DataError(f"this reader cannot read files inside {archive}: unpack it first")


class ZipStore(Store):
    """The files inside one zip file.

    Python's zipfile reads the list of members, and native threads read the members of each batch.
    """

    def __init__(self, outer: Store, file: File) -> None:
        self._outer, self._file, self._root = outer, file, shown(file.path)
        self._version = file_version(file.path) if outer is DISK else None
        try:
            self._zip = zipfile.ZipFile(open_stream(outer, file))
        except _ZIP_ERRORS as error:
            reraise_unless_bad_sample(error)
            cause = f"it is no whole zip file ({error}). Was it copied or downloaded to its end?"
            raise DataError.in_file(self._root, cause) from None
        self._infos = self._zip.infolist()
        # Of two members with one name, unpacking would leave the later.
        self._numbers = {_name_of(info): number for number, info in enumerate(self._infos)}
        self._unpacked: tuple[int, bytes] = -1, b""  # The member that `read` was last asked for.

    def enter_folder(self, path: str, *, deep: bool = False) -> str:
        """If everything lies in one top folder, the zip file's own path stands for that folder."""
        inner = self._inner(path)
        inner = self._resolved(inner, self._folders) if inner else self._top_folder
        return f"{self._root}/{inner}".rstrip("/")

    def folder_to_open(self, given: str, entered: str) -> str:
        return entered

    def list_folder(self, folder: str) -> tuple[list[str], list[str]]:
        if (inner := self._inner(folder)).partition("/")[0] == "..":
            return [], []  # Such as the folder that the zip file is in.
        if inner not in self._folders:
            held = ", ".join(sorted(self._folders[""][0])[:5]) or "no folders"
            raise DataError(f"{self._root} has no folder {inner}. It has {held}")
        folders, files = self._folders[inner]
        return list(folders), list(files)

    def is_folder(self, path: str) -> bool:
        return self._resolved(self._inner(path), self._folders) in self._folders

    def stat(self, path: str) -> File:
        if (number := self._number(self._inner(path))) < 0:
            return File(path, MISSING)
        info, outer = self._infos[number], self._version or self._file.version
        return File(path, info.file_size, f"{outer}-{info.CRC}" if outer else "")

    def read(self, file: File, offset: int, size: int) -> bytes:
        """A compressed member is unpacked whole, so the last one is kept."""
        number, unpacked = self._number(self._inner(file.path)), self._unpacked
        if unpacked[0] != number:
            if file.size > limits.current().file_bytes:
                raise OSError(errno.EFBIG, f"it is past {limits.current()._describe('file_bytes')}")
            if _method_of(info := self._infos[number]) not in _METHODS:
                cause = "it is encrypted, or compressed by another method than deflate"
                raise DataError.in_file(shown(file.path), cause)
            try:
                with self._zip.open(info) as member:  # Asking for more than it has checks its CRC.
                    unpacked = self._unpacked = number, member.read(info.file_size + 1)
            except _ZIP_ERRORS as error:
                reraise_unless_bad_sample(error)
                raise DataError.in_file(shown(file.path), f"its zip file fails: {error}") from None
        return unpacked[1][offset : offset + size]

    def open(self, files: list[File]) -> NoReturn:
        raise _must_unpack(self._root)

    def open_named(self, root: str, names: Names) -> FileSet:
        start = self._inner(root)
        members = self._members(
            [self._number(os.path.normpath(os.path.join(start, name))) for name in names]
        )
        if self._version is None:
            return FetchedMembers(self._outer.open([self._file]), members)
        path = os.path.abspath(self._file.path)
        return LocalMembers([Archive(path, path, self._version)], members)

    def close(self) -> None:
        self._outer.close()

    def _members(self, numbers: Sequence[int]) -> Array:
        """A table of _native.MEMBER, in which a number of -1 gets the size MISSING."""
        rows = [
            (0, i.header_offset, 0, i.compress_size, i.file_size, i.CRC, _method_of(i))
            for i in self._infos
        ]
        try:
            members = np.array([*rows, (0, 0, 0, 0, MISSING, 0, 0)], _native.MEMBER)
        except OverflowError:
            raise DataError.in_file(self._root, "its list of files is damaged") from None
        # A member's span is what must be read for it: its header and its data, which cannot reach
        # past the start of the next member.
        offsets = members["offset"] = members["offset"].clip(0, self._file.size)
        ends = np.append(np.unique(offsets), self._file.size)
        room = ends[np.minimum(ends.searchsorted(offsets, "right"), len(ends) - 1)] - offsets
        packed = members["packed_size"].clip(0, self._file.size)
        members["span"] = np.minimum(room, packed + _LONGEST_HEADER) * (members["size"] >= 0)
        return members[np.array(numbers, np.int64)]

    def _inner(self, path: str) -> str:
        """The path from the top of the zip file. For a place outside it, that starts with ".."."""
        if f"{path}/".startswith(f"{self._root}/"):
            inner = os.path.normpath(path.removeprefix(self._root).strip("/"))
            if inner in self._folders or inner in self._numbers:
                return inner  # It comes from a listing, so a "%" or a "?" in it is only a letter.
        # relpath starts a relative path at the working folder, and a URL must not depend on that.
        start = "/" if is_url(self._root) else ""
        inner = os.path.relpath(start + shown(path) or ".", start + self._root)
        return "" if inner == "." else inner

    def _number(self, inner: str) -> int:
        """The number of the member at a path, or -1 if there is none."""
        if (number := self._numbers.get(self._resolved(inner, self._numbers))) is not None:
            return number
        joined = unicodedata.normalize("NFC", inner)
        return self._nfc_numbers.get(self._resolved(joined, self._nfc_numbers), -1)

    @cached_property
    def _nfc_numbers(self) -> dict[str, int]:
        """The members by their names in Unicode's NFC form.

        macOS stores a letter and its accent as two characters, where a list of names has one.
        """
        return {unicodedata.normalize("NFC", name): n for name, n in self._numbers.items()}

    def _resolved(self, inner: str, known: Container[str]) -> str:
        """Puts the top folder in front of a path that is `known` only with it."""
        if inner in known or not self._top_folder:
            return inner
        return wrapped if (wrapped := f"{self._top_folder}/{inner}") in known else inner

    @cached_property
    def _top_folder(self) -> str:
        """The one folder that holds everything but a README or a licence, as after zipping a
        folder. It is empty if there is none."""
        folders, files = (
            [name for name in names if not is_hidden(name)] for names in self._folders[""]
        )
        is_alone = len(folders) == 1 and all(map(_NOTE.fullmatch, files))
        return folders[0] if is_alone else ""

    @cached_property
    def _folders(self) -> dict[str, tuple[set[str], list[str]]]:
        """Each folder's subfolders and files. A zip file need not list its folders."""
        folders = defaultdict[str, tuple[set[str], list[str]]](
            lambda: (set(), []), {"": (set(), [])}
        )
        for name in self._numbers:
            folder, _, base = name.rpartition("/")
            is_new = folder not in folders
            files = folders[folder][1]  # This adds the folder if it is new.
            if base:
                files.append(base)
            while is_new:
                folder, _, base = folder.rpartition("/")
                is_new = folder not in folders
                folders[folder][0].add(base)
        return dict(folders)


def _name_of(info: zipfile.ZipInfo) -> str:
    """As unpacking on Linux would name it. Most tools write UTF-8 without saying so."""
    name = info.filename
    if not (name.isascii() or info.flag_bits & _UTF8_FLAG):
        name = os.fsdecode(info.orig_filename.encode("cp437"))
    name = name.replace("\\", "/").replace("\0", "")
    return _EMPTY_STEP.sub("", name)


def _method_of(info: zipfile.ZipInfo) -> int:
    return _native.ENCRYPTED if info.flag_bits & _ENCRYPTED_FLAG else info.compress_type
