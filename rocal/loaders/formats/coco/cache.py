"""Keeps a large annotations file's index in a file that every rank maps into memory."""

import contextlib
import hashlib
import os
from pathlib import Path

import numpy as np

from rocal._cache import (
    FileVersion,
    cache_folder,
    entry_path,
    file_version,
    private_file,
    private_folder,
)
from rocal.errors import DataError
from rocal.loaders.formats.coco import parse, version1
from rocal.loaders.formats.coco.index import VERSION, CocoIndex, stored_parts
from rocal.loaders.formats.messages import as_data_errors
from rocal.runtime.file_lock import PATIENCE_SECONDS, file_lock
from rocal.runtime.reading import CHUNK_BYTES, chunks_of, progress, reading

_WORTH_CACHING = 2**20  # Bytes. A smaller file is parsed in milliseconds.
_DIGEST_BYTES = 32
_SLOWEST_PASS = 50e6  # Bytes a second. The parser's first pass cannot tell of its progress.


def load_index(path: str) -> CocoIndex:
    """The index of an annotations file.

    Only one of the ranks that start together parses the file.
    """
    version = _version_of(path)
    if version.size < _WORTH_CACHING:
        return _parse(path, version)
    with reading(path):
        key = os.fsencode(os.path.realpath(path))
    with reading(cache_folder()):
        entry = entry_path(private_folder(f"coco-index-v{VERSION}"), key)
    stamp = _stamp(*version)
    if index := read_index(entry, stamp):
        return index
    with file_lock(entry.with_suffix(".lock"), PATIENCE_SECONDS + version.size / _SLOWEST_PASS):
        if not (index := read_index(entry, stamp)):
            index = _from_version_1(path, key, version) or _parse(path, version)
            write_index(entry, stamp, index)
    return read_index(entry, stamp) or index


def _version_of(path: str) -> FileVersion:
    with as_data_errors(path), reading(path):
        return file_version(path)


def _stamp(*numbers: int) -> bytes:
    """A file's version as bytes. A time may be negative, and an inode may need all 64 bits."""
    return np.array([number % 2**64 for number in numbers], "<u8").tobytes()


def _parse(path: str, version: FileVersion) -> CocoIndex:
    try:
        index = parse.parse(path)
    except DataError:  # A file that is being replaced may look malformed.
        _check_unchanged(path, version)
        raise
    _check_unchanged(path, version)
    return index


def _check_unchanged(path: str, version: FileVersion) -> None:
    if _version_of(path) != version:
        raise DataError.about(path, " changed while it was read. Build the pipeline again")


def _from_version_1(path: str, key: bytes, version: FileVersion) -> CocoIndex | None:
    entry = entry_path(cache_folder() / "coco-index-v1", key)
    index = read_index(entry, _stamp(version.size, version.mtime_ns, version.ctime_ns))
    with contextlib.suppress(OSError):
        if index and version1.is_complete(index, path):
            return index
    return None


def read_index(entry: Path, stamp: bytes) -> CocoIndex | None:
    """None if the entry is missing, damaged, or made from a file with another stamp."""
    with contextlib.suppress(OSError), reading(entry), entry.open("rb") as file:
        digest = file.read(_DIGEST_BYTES)
        if file.read(len(stamp)) != stamp:
            return None
        line, start = file.readline(), file.tell()
        file.seek(_DIGEST_BYTES)
        found = hashlib.sha256()
        for chunk in chunks_of(file):
            found.update(chunk)
        if found.digest() == digest:
            mapped = np.memmap(file, mode="r", offset=start)
            version, categories, tables = stored_parts(line, mapped)
            if version == 1:
                return version1.converted(categories, tables)
            return CocoIndex(categories, **tables)
    return None


def write_index(entry: Path, stamp: bytes, index: CocoIndex) -> None:
    """Does nothing if the folder cannot be written to."""
    digest = hashlib.sha256()
    with contextlib.suppress(OSError), reading(entry), private_file(entry) as file:
        file.seek(_DIGEST_BYTES)
        for piece in (stamp, *index.pieces()):
            digest.update(piece)
            for start in range(0, len(piece), CHUNK_BYTES):
                file.write(piece[start : start + CHUNK_BYTES])
                progress()
        file.seek(0)
        file.write(digest.digest())
