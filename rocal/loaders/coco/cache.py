"""Keeps a large annotations file's index in a file that every rank maps into memory."""

import contextlib
import hashlib
import os
from pathlib import Path

import numpy as np

from rocal._cache import cache_folder, entry_path
from rocal.errors import DataError
from rocal.graph.watch import CHUNK_BYTES, chunks_of, progress, reading
from rocal.loaders.coco.index import VERSION, CocoIndex
from rocal.loaders.turns import one_at_a_time

_WORTH_CACHING = 2**20  # Bytes. A smaller file is parsed in milliseconds.
_DIGEST_BYTES = 32


def load_index(path: str) -> CocoIndex:
    try:
        with reading(path):
            status, real_path = os.stat(path), os.path.realpath(path)
    except OSError as error:
        raise DataError(f"cannot read {path}: {error.strerror}") from None
    if status.st_size < _WORTH_CACHING:
        return _parse(path)
    stamp = np.array([status.st_size, status.st_mtime_ns, status.st_ctime_ns], "<i8").tobytes()
    entry = entry_path(cache_folder() / f"coco-index-v{VERSION}", os.fsencode(real_path))
    if index := read_index(entry, stamp):
        return index
    with one_at_a_time(entry.with_suffix(".lock")):
        if not (index := read_index(entry, stamp)):
            write_index(entry, stamp, index := _parse(path))
    return read_index(entry, stamp) or index


def _parse(path: str) -> CocoIndex:
    from rocal.loaders.coco.parse import parse  # It imports msgspec.

    return parse(path)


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
            return CocoIndex.of_pieces(line, np.memmap(file, mode="r", offset=start))
    return None


def write_index(entry: Path, stamp: bytes, index: CocoIndex) -> None:
    """Does nothing if the folder cannot be written to."""
    draft, digest = entry.with_suffix(f".{os.urandom(8).hex()}"), hashlib.sha256()
    try:
        with contextlib.suppress(OSError), reading(entry):
            with draft.open("xb") as file:
                file.seek(_DIGEST_BYTES)
                for piece in (stamp, *index.pieces()):
                    digest.update(piece)
                    for start in range(0, len(piece), CHUNK_BYTES):
                        file.write(piece[start : start + CHUNK_BYTES])
                        progress()
                file.seek(0)
                file.write(digest.digest())
            draft.replace(entry)  # Those who have mapped the old entry keep it.
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
