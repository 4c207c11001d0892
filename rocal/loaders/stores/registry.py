"""Finds the store that a path is in."""

import os
from collections.abc import Callable

from rocal.errors import ArgumentError
from rocal.loaders.stores.disk import DISK
from rocal.loaders.stores.store import Store
from rocal.loaders.stores.urls import is_url, scheme_of, shown
from rocal.loaders.stores.zip import zip_in

Path = str | os.PathLike[str]

# By the scheme of their URLs. Each is given the reader's `storage_options`.
STORES: dict[str, Callable[[object], Store]] = {}


def open_store(path: str, storage_options: object = None) -> Store:
    """The store that a path is in, which is a zip file if the path names or leads into one."""
    store = open_plain_store(path, storage_options)
    return zip_in(store, path) or store


def open_plain_store(path: str, storage_options: object) -> Store:
    """As `open_store`, but a zip file is just a file. URLs go to fsspec, unless their scheme is in
    STORES."""
    if not is_url(path):
        return DISK
    if own := STORES.get(scheme_of(path)):
        return own(storage_options)
    from rocal.loaders.stores.remote.store import RemoteStore

    return RemoteStore(storage_options)


def path_argument(name: str, value: object, *, urls: bool = False) -> str:
    """Checks an argument that is a path, and expands "~". With `urls`, it may be a URL too."""
    if not isinstance(value, str | os.PathLike) or "\0" in os.fspath(value):
        raise ArgumentError(f"{name} must be a path, not {value!r}")
    if not urls and is_url(path := os.fspath(value)):
        raise ArgumentError(
            f"{name} must be a path on a file system, not the URL {shown(path)}. Copy the data to "
            "a disk, or mount the store"
        )
    return os.path.expanduser(os.fspath(value))
