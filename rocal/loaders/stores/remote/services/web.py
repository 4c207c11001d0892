"""HTTP and HTTPS."""

from collections.abc import AsyncGenerator
from typing import Any
from urllib.parse import quote

from rocal.loaders.stores.file_set import File
from rocal.loaders.stores.remote.cache import BLOCK_BYTES
from rocal.loaders.stores.remote.services.service import (
    READ_BYTES,
    Changed,
    Page,
    Refused,
    Service,
    check_status,
)

_URL_SYNTAX = "%/:?&=@+,;~!$'()*[]"


class Web(Service):
    """Asks for byte ranges through the aiohttp session of fsspec's HTTP file system."""

    def __init__(self, options: dict[str, Any]) -> None:
        from aiohttp import ClientRequest
        from fsspec.implementations.http import HTTPFileSystem

        class Request(ClientRequest):  # type: ignore[misc]
            """Also sees the URLs that a server redirects to, which may hold spaces."""

            def __init__(self, method: str, url: Any, **arguments: Any) -> None:
                super().__init__(method, _exact(str(url.with_fragment(None))), **arguments)

        session = {"requote_redirect_url": False, "request_class": Request}
        session |= options.get("client_kwargs") or {}
        self._files = HTTPFileSystem(**options | {"asynchronous": True, "client_kwargs": session})

    async def stat(self, url: str) -> File:
        async with await self._get(url, 0, 1) as reply:  # A URL that is signed for GET bars HEAD.
            if reply.status == 416:
                return File(url, 0)
            check_status(reply.status, reply.headers)
            if reply.status == 206:
                await reply.content.read(1)  # So that the connection is used again.
            return File(url, _whole_size(reply), _version(reply))

    async def page(self, folder: str, token: str | None) -> Page:
        raise Refused("HTTP has no listings. Name the files, in a list file or with braces")

    def read(self, stored: File, start: int, end: int) -> AsyncGenerator[bytes, None]:
        tag = stored.version.partition("\n")[0]  # See Client.with_strong_version.
        return self.download(stored.path, stored.size, tag, start, end)

    async def download(
        self, url: str, size: int, version: str | None, start: int, end: int
    ) -> AsyncGenerator[bytes, None]:
        """As `read`. `version` is None if the URL itself names one."""
        async with await self._get(url, start, end) as reply:
            check_status(reply.status, reply.headers)
            if _whole_size(reply) != size or version not in (None, _version(reply)):
                raise Changed
            if reply.status == 200 and size <= BLOCK_BYTES:  # All of it comes, but it is small.
                await reply.content.readexactly(start)
            elif not reply.headers.get("Content-Range", "bytes 0-").startswith(f"bytes {start}-"):
                raise Refused("the server does not serve byte ranges")
            while start < end and (data := await reply.content.read(min(end - start, READ_BYTES))):
                start += len(data)
                yield data

    async def _get(self, url: str, start: int, end: int) -> Any:
        options = dict(self._files.kwargs)
        ranged = {"Range": f"bytes={start}-{end - 1}", "Accept-Encoding": "identity"}
        options["headers"] = {**options.get("headers", {}), **ranged}
        session = await self._files.set_session()
        return await session.get(_exact(url), **options)


def _exact(url: str) -> Any:
    """Escapes only what cannot be sent. Escapes stay as they are, since a signature covers them."""
    from yarl import URL

    return URL(quote(url, _URL_SYNTAX, errors="surrogateescape"), encoded=True)


def _whole_size(reply: Any) -> int:
    headers = reply.headers
    whole = headers.get("Content-Range", "").rpartition("/")[2]
    size = whole if reply.status == 206 else headers.get("Content-Length", "")
    if not size.isdigit() or headers.get("Content-Encoding", "identity") != "identity":
        raise Refused("the server does not tell its size")
    return int(size)


def _version(reply: Any) -> str:
    return reply.headers.get("ETag") or reply.headers.get("Last-Modified", "")
