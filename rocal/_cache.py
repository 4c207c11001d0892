"""The cache folder, which holds files that can be made again: kernels, indexes and plain copies."""

import contextlib
import ctypes
import hashlib
import os
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

_DIGEST_BYTES = 32
_CLOCK_TICK_SECONDS = 0.01  # The longest tick of the clock that Linux stamps files with.
_GROUP_AND_OTHERS = 0o077
# An earlier release let every user read these, so they are closed even if they are not used again.
_ONCE_PUBLIC = ("inflated-v1", "coco-index-v1")


class FileVersion(NamedTuple):
    """Tells whether a local file is still the one that a cache entry was made from.

    Size and modification time are not enough, since `cp -p`, rsync and reproducible builds set
    them. No program can set the other two. But `chmod` and copying change those, so a version must
    never go into a data set's fingerprint.
    """

    size: int
    mtime_ns: int
    ctime_ns: int
    inode: int

    def __str__(self) -> str:
        return "-".join(map(str, self))


def file_version(file: str | os.PathLike[str] | int) -> FileVersion:
    """The version of a path or an open descriptor. Take it before reading. Raises OSError."""
    status = os.stat(file)
    # A second write within the same tick would get the same times, so let the tick pass.
    if 0 <= (age := time.time() - status.st_ctime) < _CLOCK_TICK_SECONDS:
        time.sleep(_CLOCK_TICK_SECONDS - age)
    mtime_ns = ctypes.c_int64(status.st_mtime_ns).value  # Any date fits, as in native code.
    return FileVersion(status.st_size, mtime_ns, status.st_ctime_ns, status.st_ino)


def cache_folder() -> Path:
    import platformdirs

    return Path(
        os.environ.get("ROCAL_CACHE_DIR") or platformdirs.user_cache_dir("rocal")
    ).absolute()


def private_folder(name: str) -> Path:
    """The cache's subfolder for what is made from a user's data. Only that user can enter it.

    If another user has closed the folder of that name, this user gets one beside it. If it cannot
    be made, the error comes when it is written to.
    """
    cache = cache_folder()
    for each in _ONCE_PUBLIC:
        with contextlib.suppress(OSError):
            _close_to_others(cache / each)
    for folder in (cache / name, cache / f"{name}-user{os.geteuid()}"):
        with contextlib.suppress(OSError):
            folder.mkdir(0o700, parents=True, exist_ok=True)
            _close_to_others(folder)
        if not os.path.exists(folder) or os.access(folder, os.R_OK | os.X_OK):
            break
    return folder


def _close_to_others(folder: Path) -> None:
    status = folder.stat()
    if status.st_mode & _GROUP_AND_OTHERS and status.st_uid == os.geteuid():
        folder.chmod(0o700)
        for path in folder.iterdir():
            with contextlib.suppress(OSError):
                if path.is_file() and not path.is_symlink():
                    path.chmod(0o600)


@contextlib.contextmanager
def private_file(path: Path) -> Iterator[BinaryIO]:
    """Writes a file that only its owner can read. It appears whole, or not at all.

    Whoever has the old file open keeps it. Raises OSError.
    """
    descriptor, draft = tempfile.mkstemp(".draft", f"{path.name}.", path.parent)
    try:
        with open(descriptor, "wb") as file:
            yield file
        os.replace(draft, path)
    except BaseException:  # Or each try would leave a full disk fuller.
        Path(draft).unlink(missing_ok=True)
        raise


def entry_path(folder: Path, key: bytes) -> Path:
    return folder / hashlib.sha256(key).hexdigest()


def read_entry(path: Path) -> bytes | None:
    """An entry is a SHA-256 checksum and then its contents. None if it is missing or damaged."""
    with contextlib.suppress(OSError):
        entry = path.read_bytes()
        if hashlib.sha256(contents := entry[_DIGEST_BYTES:]).digest() == entry[:_DIGEST_BYTES]:
            return contents
    return None


def write_entry(path: Path, contents: bytes) -> None:
    """Does nothing if the folder cannot be written to."""
    with contextlib.suppress(OSError):
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        with private_file(path) as file:
            file.write(hashlib.sha256(contents).digest() + contents)
