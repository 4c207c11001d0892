"""Compressed files cannot be read out of order, so the cache folder keeps a plain copy of each.

A copy is named for its file's path and version. It appears whole or not at all.
"""

import contextlib
import os
import time
import zlib
from collections.abc import Iterator
from pathlib import Path

from rocal import limits
from rocal._cache import cache_folder, entry_path, private_file, private_folder
from rocal.errors import DataError
from rocal.loaders.stores.disk import DISK
from rocal.runtime.file_lock import file_lock
from rocal.runtime.reading import CHUNK_BYTES, chunks_of, opened, reading

UNUSED_SECONDS = 30 * 24 * 3600

_DRAFT_SECONDS = 3600  # Untouched for so long, a draft was left by a process that was killed.
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS


def is_compressed(start: bytes) -> bool:
    """Whether a file starts with a gzip or a zlib header."""
    if start.startswith(b"\x1f\x8b\x08"):
        return True
    return len(start) > 1 and start[0] & 0x8F == 8 and int.from_bytes(start[:2]) % 31 == 0


def plain_copy(path: str, real_path: str, stamp: str) -> str:
    """`stamp` tells the file's versions apart."""
    with reading(cache_folder()):
        folder = private_folder("inflated-v1")
    stem = entry_path(folder, os.fsencode(real_path))
    copy = stem.with_suffix(f".{stamp}")
    try:
        if not DISK.is_file(str(copy)):
            with file_lock(stem):
                if not DISK.is_file(str(copy)):  # Or else another rank has made it meanwhile.
                    _remove_old(copy)
                    _write(copy, _inflated(path))
    except OSError as error:
        raise DataError.about(
            path,
            f" is compressed, and its plain copy cannot be written to {folder}: "
            f"{error.strerror}. Make room, set ROCAL_CACHE_DIR to another folder, or decompress it",
        ) from None
    with contextlib.suppress(OSError), reading(copy):
        os.utime(copy)
    return str(copy)


def _remove_old(copy: Path) -> None:
    """Removes the copies of a file's earlier versions, and whatever has long gone unused."""
    with reading(copy.parent):
        copy.parent.mkdir(0o700, parents=True, exist_ok=True)
        paths = list(copy.parent.iterdir())
    for path in paths:
        with contextlib.suppress(OSError), reading(path):
            status = path.stat()
            idle = time.time() - max(status.st_atime, status.st_mtime)
            kept_for = _DRAFT_SECONDS if path.suffix == ".draft" else UNUSED_SECONDS
            if idle > kept_for or (path.stem == copy.stem and path.suffix not in ("", copy.suffix)):
                path.unlink()


def _write(copy: Path, chunks: Iterator[bytes]) -> None:
    with private_file(copy) as file:
        for chunk in chunks:
            with reading(copy):
                file.write(chunk)
        file.flush()
        os.fsync(file.fileno())


def _inflated(path: str) -> Iterator[bytes]:
    stream, pending, total = zlib.decompressobj(_GZIP_OR_ZLIB), b"", 0
    try:
        with opened(path) as file:
            chunks = chunks_of(file)
            while pending := pending or next(chunks, b""):
                if stream.eof:  # Zeros may pad a file, and another stream may be joined to it.
                    if not (pending := pending.lstrip(b"\0")):
                        continue
                    stream = zlib.decompressobj(_GZIP_OR_ZLIB)
                chunk = stream.decompress(pending, CHUNK_BYTES)
                pending = stream.unused_data if stream.eof else stream.unconsumed_tail
                if (total := total + len(chunk)) > limits.current().inflated_bytes:
                    limit = limits.current()._describe("inflated_bytes")
                    raise DataError.about(path, f" inflates past {limit}")
                yield chunk
    except (OSError, zlib.error) as error:
        raise DataError(f"cannot decompress {path}: {getattr(error, 'strerror', error)}") from None
    if not stream.eof:
        raise DataError(f"cannot decompress {path}: the file is cut short")
