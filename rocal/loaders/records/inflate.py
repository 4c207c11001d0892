"""Compressed files cannot be read out of order, so the cache folder keeps a plain copy of each.

A copy is named for its file's path, size and time of change. It appears whole or not at all.
"""

import contextlib
import fcntl
import os
import time
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

from rocal import limits
from rocal._cache import cache_folder, entry_path
from rocal.errors import DataError

UNUSED_SECONDS = 30 * 24 * 3600

_DRAFT_SECONDS = 3600  # Untouched for so long, a draft was left by a process that was killed.
_CHUNK_BYTES = 1 << 20
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS
_LOCK_POLL_SECONDS = 0.05


def is_compressed(start: bytes) -> bool:
    """Whether a file starts with a gzip or a zlib header."""
    if start.startswith(b"\x1f\x8b\x08"):
        return True
    return len(start) > 1 and start[0] & 0x8F == 8 and int.from_bytes(start[:2]) % 31 == 0


def plain_copy(path: str, stamp: str, check: Callable[[], None]) -> str:
    """`stamp` tells the file's versions apart. `check()` raises if the work is to stop."""
    folder = cache_folder() / "inflated-v1"
    stem = entry_path(folder, os.fsencode(os.path.realpath(path)))
    copy = stem.with_suffix(f".{stamp}")
    try:
        if not copy.exists():
            folder.mkdir(parents=True, exist_ok=True)
            with locked(stem, check):
                if not copy.exists():  # Or else another rank has made it meanwhile.
                    _remove_old(copy)
                    _write(copy, _inflated(path), check)
    except OSError as error:
        raise DataError(
            f"{path} is compressed, and its plain copy cannot be written to {folder}: "
            f"{error.strerror}. Make room, set ROCAL_CACHE_DIR to another folder, or decompress it"
        ) from None
    with contextlib.suppress(OSError):
        os.utime(copy)
    return str(copy)


@contextlib.contextmanager
def locked(path: Path, check: Callable[[], None]) -> Iterator[None]:
    """Only saves work: without locks, as on some network file systems, each rank makes a draft."""
    with path.open("wb") as file:
        while True:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                check()
                time.sleep(_LOCK_POLL_SECONDS)
                continue
            except OSError:
                pass
            break
        yield


def _remove_old(copy: Path) -> None:
    """Removes the copies of a file's earlier versions, and whatever has long gone unused."""
    for path in copy.parent.iterdir():
        with contextlib.suppress(OSError):
            status = path.stat()
            idle = time.time() - max(status.st_atime, status.st_mtime)
            kept_for = _DRAFT_SECONDS if path.suffix == ".draft" else UNUSED_SECONDS
            if idle > kept_for or (path.stem == copy.stem and path.suffix not in ("", copy.suffix)):
                path.unlink()


def _write(copy: Path, chunks: Iterator[bytes], check: Callable[[], None]) -> None:
    draft = copy.with_name(f"{copy.name}.{os.urandom(8).hex()}.draft")
    try:
        with draft.open("wb") as file:
            for chunk in chunks:
                check()
                file.write(chunk)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, copy)
    finally:
        draft.unlink(missing_ok=True)


def _inflated(path: str) -> Iterator[bytes]:
    stream, pending, total = zlib.decompressobj(_GZIP_OR_ZLIB), b"", 0
    try:
        with open(path, "rb") as file:
            while pending := pending or file.read(_CHUNK_BYTES):
                if stream.eof:  # Zeros may pad a file, and another stream may be joined to it.
                    if not (pending := pending.lstrip(b"\0")):
                        continue
                    stream = zlib.decompressobj(_GZIP_OR_ZLIB)
                chunk = stream.decompress(pending, _CHUNK_BYTES)
                pending = stream.unused_data if stream.eof else stream.unconsumed_tail
                if (total := total + len(chunk)) > limits.current().inflated_bytes:
                    limit = limits.current()._describe("inflated_bytes")
                    raise DataError(f"{path} inflates past {limit}")
                yield chunk
    except (OSError, zlib.error) as error:
        raise DataError(f"cannot decompress {path}: {getattr(error, 'strerror', error)}") from None
    if not stream.eof:
        raise DataError(f"cannot decompress {path}: the file is cut short")
