"""Any file system that fsspec knows. It is asked for an object's version after each read."""

import asyncio
import errno
import ftplib
import os
import threading
import time
from collections.abc import AsyncGenerator, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from rocal.loaders.stores.file_set import MISSING, File
from rocal.loaders.stores.remote.services.service import Changed, Page, Refused, Service

T = TypeVar("T")

_VERSION_KEYS = (
    *("generation", "etag", "ETag", "mtime", "last_modified", "updated", "created"),
    *("modify", "modificationTime"),  # FTP's and WebHDFS's.
)
_MAX_LOGINS = 8  # To one host. By default OpenSSH begins to drop connections at ten.
_LEAST_PART_BYTES, _MAX_PART_BYTES = 32 << 10, 16 << 20
_QUICK_SECONDS = 1  # After a part that took no longer, the next is twice the size.


class Generic(Service):
    """Calls a file system on threads. Each has its own, as FTP cannot share a connection."""

    timeouts_for_a_page = 30  # A whole folder is one.

    def __init__(self, kind: Any, origin: str, options: dict[str, Any]) -> None:
        in_url = kind._get_kwargs_from_urls(f"{origin}/")  # What fsspec.url_to_fs takes from it.
        for name in in_url.keys() & options.keys():
            if in_url[name] != options[name]:
                raise Refused(f"the URL and storage_options each give another {name}")
        self._kind, self._options = kind, options | in_url | {"skip_instance_cache": True}
        if "host" in self._options:
            self.requests_in_flight = _MAX_LOGINS
        # An asynchronous file system does its work on one loop, and so can be shared.
        self._shared = kind(**self._options) if kind.async_impl else None
        self._own = threading.local()
        # A call that has timed out keeps its thread for as long as the library waits.
        self._threads = ThreadPoolExecutor(2 * self.requests_in_flight)
        self._part_bytes = _MAX_PART_BYTES

    async def stat(self, url: str) -> File:
        if (info := await self._call(lambda files: files.info(url)))["type"] == "directory":
            raise FileNotFoundError
        return _described(url, info)

    async def page(self, folder: str, token: str | None) -> Page:
        return await self._call(lambda files: _listed(files, folder))

    async def read(self, stored: File, start: int, end: int) -> AsyncGenerator[bytes, None]:
        while start < end and (data := await self._read_part(stored, start, end)):
            if await self.stat(stored.path) != stored:
                raise Changed
            start += len(data)
            yield data

    async def _read_part(self, stored: File, start: int, end: int) -> bytes:
        """A call shows no progress until it ends, so after a timeout the parts are smaller."""
        count, began = min(end - start, self._part_bytes), time.monotonic()
        try:
            data = await self._call(
                lambda files: files.cat_file(stored.path, start=start, end=start + count)
            )
        except asyncio.CancelledError:
            self._part_bytes = max(count // 4, _LEAST_PART_BYTES)
            raise
        if count == self._part_bytes and time.monotonic() - began < _QUICK_SECONDS:
            self._part_bytes = min(2 * count, _MAX_PART_BYTES)
        return data

    async def _call(self, function: Callable[[Any], T]) -> T:
        def call() -> T:
            files = self._shared or vars(self._own).pop("files", None)
            try:
                files = files or self._kind(**self._options)
            except ftplib.error_perm as error:
                raise Refused(str(error)) from None
            files.invalidate_cache()
            result = function(files)
            self._own.files = files  # After a failure, its connection may be of no more use.
            return result

        return await asyncio.wrap_future(self._threads.submit(call))


def _listed(files: Any, folder: str) -> Page:
    own = files._strip_protocol(folder).rstrip("/")
    page = Page(
        [], {}, real_path=os.path.realpath(own) if getattr(files, "local_file", False) else ""
    )
    for info in files.ls(folder, detail=True):
        if (path := info["name"].rstrip("/")) == own:
            continue
        name = path.rpartition("/")[2]
        if info.get("islink") or info["type"] == "link":
            info = _followed(files, f"{folder}/{name}")
        if info["type"] == "directory":
            page.folders.append(name)
        else:
            page.files[name] = _described(f"{folder}/{name}", info)
    return page


def _followed(files: Any, link: str) -> Mapping[str, Any]:
    """A listing describes a link itself. One that leads nowhere is a file that is missing."""
    try:
        return files.info(link)
    except OSError as error:
        if not isinstance(error, FileNotFoundError) and error.errno != errno.ELOOP:
            raise
        return {"type": "file", "size": MISSING}


def _described(url: str, info: Mapping[str, Any]) -> File:
    version = next((info[key] for key in _VERSION_KEYS if info.get(key)), "")
    if "ino" in info:  # A local file, whose size and time alone do not show a rebuild.
        version = f"{version}-{info.get('created')}-{info['ino']}"
    return File(url, info["size"], str(version))
