"""The cache folder, which holds files that can be made again: kernels, indexes and plain copies."""

import contextlib
import ctypes
import hashlib
import os
import stat
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from rocal._interrupts import reraise_interrupt

_DIGEST_BYTES = 32
_CLOCK_TICK_SECONDS = 0.01  # The longest tick of the clock that Linux stamps files with.
_GROUP_AND_OTHERS = 0o077
_WRITABLE_BY_OTHERS = stat.S_IWGRP | stat.S_IWOTH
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


@contextlib.contextmanager
def if_possible() -> Iterator[None]:
    """Leaves a block if the file system fails. An OSError from a signal handler still comes out."""
    try:
        yield
    except OSError as error:
        reraise_interrupt(error)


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
        with if_possible():
            _close_to_others(cache / each)
    for folder in _candidates(name):
        with if_possible():
            folder.mkdir(0o700, parents=True, exist_ok=True)
            _close_to_others(folder)
        if not os.path.exists(folder) or os.access(folder, os.R_OK | os.X_OK):
            break
    return folder


def _candidates(name: str) -> tuple[Path, Path]:
    cache = cache_folder()
    return cache / name, cache / f"{name}-user{os.geteuid()}"


def _close_to_others(folder: Path) -> None:
    status = folder.stat()
    if status.st_mode & _GROUP_AND_OTHERS and status.st_uid == os.geteuid():
        folder.chmod(0o700)
        for path in folder.iterdir():
            with if_possible():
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
    with if_possible():
        return _verified(path.read_bytes())
    return None


def _verified(entry: bytes) -> bytes | None:
    contents = entry[_DIGEST_BYTES:]
    return contents if hashlib.sha256(contents).digest() == entry[:_DIGEST_BYTES] else None


def write_entry(path: Path, contents: bytes) -> None:
    """Does nothing if the folder cannot be written to."""
    with if_possible():
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        with private_file(path) as file:
            file.write(hashlib.sha256(contents).digest() + contents)


class CodeEntry:
    """The cache's place for the machine code that is compiled from `key`.

    Anyone can make a checksum. So code is loaded only if no other user could have written it, and
    only under the name that it was saved with, which its contents start with.
    """

    def __init__(self, folder_name: str, key: str) -> None:
        self._digest = hashlib.sha256(key.encode()).digest()
        self.name = self._digest.hex()
        self._folder = next(filter(_make_own, _candidates(folder_name)), None)

    def load(self) -> bytes | None:
        if not self._folder:
            return None
        with if_possible(), open(self._folder / self.name, "rb", opener=_open_plainly) as file:
            if _is_own(os.fstat(file.fileno())) and (contents := _verified(file.read())):
                return contents[_DIGEST_BYTES:] if contents.startswith(self._digest) else None
        return None

    def save(self, code: bytes) -> None:
        if self._folder:
            write_entry(self._folder / self.name, self._digest + code)


def _make_own(folder: Path) -> bool:
    """Whether a folder is, or can be made, one that only this user can write to."""
    with if_possible():
        folder.mkdir(0o700, parents=True, exist_ok=True)
        if not _is_own(status := folder.stat()) and status.st_uid == os.geteuid():
            folder.chmod(0o700)  # Its files keep their modes, by which they are judged.
        return _is_own(folder.stat())
    return False


def _is_own(status: os.stat_result) -> bool:
    return status.st_uid == os.geteuid() and not status.st_mode & _WRITABLE_BY_OTHERS


def _open_plainly(path: str, flags: int) -> int:
    """Neither follows a link nor waits for a named pipe."""
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK)
