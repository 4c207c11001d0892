"""Files that can be made again: compiled kernels and video indexes.

An entry is a SHA-256 checksum and then its contents.
"""

import contextlib
import hashlib
import os
import tempfile
from pathlib import Path

_DIGEST_BYTES = 32


def cache_folder() -> Path:
    if folder := os.environ.get("ROCAL_CACHE_DIR"):
        return Path(folder).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "rocal"


def entry_path(folder: Path, key: bytes) -> Path:
    return folder / hashlib.sha256(key).hexdigest()


def read_entry(path: Path) -> bytes | None:
    """None if the entry is missing or damaged."""
    with contextlib.suppress(OSError):
        entry = path.read_bytes()
        if hashlib.sha256(contents := entry[_DIGEST_BYTES:]).digest() == entry[:_DIGEST_BYTES]:
            return contents
    return None


def write_entry(path: Path, contents: bytes) -> None:
    """Does nothing if the folder cannot be written to."""
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        descriptor, draft = tempfile.mkstemp(dir=path.parent)
        try:
            with open(descriptor, "wb") as file:
                file.write(hashlib.sha256(contents).digest() + contents)
            os.replace(draft, path)  # Ranks that start together never see half an entry.
        except BaseException:  # Or each try would leave a full disk fuller.
            Path(draft).unlink(missing_ok=True)
            raise
