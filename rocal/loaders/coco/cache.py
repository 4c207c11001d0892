"""Keeps a large annotations file's index in a file that every rank maps into memory."""

import contextlib
import fcntl
import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from rocal._cache import cache_folder, entry_path
from rocal.errors import DataError
from rocal.loaders.coco.index import VERSION, CocoIndex

_WORTH_CACHING = 2**20  # Bytes. A smaller file is parsed in milliseconds.
_DIGEST_BYTES = 32


def load_index(path: str) -> CocoIndex:
    try:
        status = os.stat(path)
    except OSError as error:
        raise DataError(f"cannot read {path}: {error.strerror}") from None
    if status.st_size < _WORTH_CACHING:
        return _parse(path)
    stamp = np.array([status.st_size, status.st_mtime_ns, status.st_ctime_ns], "<i8").tobytes()
    entry = entry_path(
        cache_folder() / f"coco-index-v{VERSION}", os.fsencode(os.path.realpath(path))
    )
    if index := read_index(entry, stamp):
        return index
    with _one_at_a_time(entry):
        if not (index := read_index(entry, stamp)):
            write_index(entry, stamp, index := _parse(path))
    return read_index(entry, stamp) or index


def _parse(path: str) -> CocoIndex:
    from rocal.loaders.coco.parse import parse  # It imports msgspec.

    return parse(path)


@contextlib.contextmanager
def _one_at_a_time(entry: Path) -> Iterator[None]:
    """Of the ranks that start together, one parses and the others wait, if locks can be had."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):
            entry.parent.mkdir(parents=True, exist_ok=True)
            lock = stack.enter_context(entry.with_suffix(".lock").open("ab"))
            fcntl.flock(lock, fcntl.LOCK_EX)
            stack.callback(fcntl.flock, lock, fcntl.LOCK_UN)  # A forked child may keep it open.
        yield


def read_index(entry: Path, stamp: bytes) -> CocoIndex | None:
    """None if the entry is missing, damaged, or made from a file with another stamp."""
    with contextlib.suppress(OSError), entry.open("rb") as file:
        digest = file.read(_DIGEST_BYTES)
        if file.read(len(stamp)) != stamp:
            return None
        line, start = file.readline(), file.tell()
        file.seek(_DIGEST_BYTES)
        if hashlib.file_digest(file, "sha256").digest() == digest:
            return CocoIndex.of_pieces(line, np.memmap(file, mode="r", offset=start))
    return None


def write_index(entry: Path, stamp: bytes, index: CocoIndex) -> None:
    """Does nothing if the folder cannot be written to."""
    draft, digest = entry.with_suffix(f".{os.urandom(8).hex()}"), hashlib.sha256()
    try:
        with contextlib.suppress(OSError):
            with draft.open("xb") as file:
                file.seek(_DIGEST_BYTES)
                for piece in (stamp, *index.pieces()):
                    digest.update(piece)
                    file.write(piece)
                file.seek(0)
                file.write(digest.digest())
            draft.replace(entry)  # Those who have mapped the old entry keep it.
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
