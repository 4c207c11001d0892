"""Single requests to each kind of service that holds objects, with no retries.

fsspec's own reads do not say which version they read. S3 and HTTP do in their replies, so those are
asked through their file system's client. Any other store is asked again after each read.
"""

import asyncio
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, Protocol
from urllib.parse import quote

from rocal.loaders.stores.file_set import File
from rocal.loaders.stores.remote.settings import REQUESTS_IN_FLIGHT
from rocal.loaders.stores.urls import is_web, scheme_of

_VERSION_KEYS = ("generation", "etag", "ETag", "mtime", "last_modified", "updated", "created")
_URL_SYNTAX = "%/:?&=@+,;~!$'()*[]"


class Refused(Exception):
    """Asking again would not help."""


class Changed(Refused):
    """The object is no longer the version that was asked for."""

    def __init__(self) -> None:
        super().__init__("it has changed since the pipeline was built")


class Page(NamedTuple):
    """Part of a folder. `token` asks for the next, if there is one."""

    folders: list[str]
    files: dict[str, File]
    token: str | None = None


class Service(Protocol):
    """Asks one kind of server."""

    timeouts_for_a_page: int

    async def stat(self, url: str) -> File:
        """Raises FileNotFoundError unless it is a file."""

    async def page(self, folder: str, token: str | None) -> Page: ...

    async def read(self, stored: File, start: int, end: int) -> bytes: ...


def open_service(url: str, options: dict[str, Any]) -> Service:
    try:
        import fsspec

        kind = fsspec.get_filesystem_class(scheme := scheme_of(url))
    except ImportError as error:
        raise Refused(f"{error}. URLs need `pip install 'rocal[remote]'`") from None
    if is_web(url):
        return _Web(kind, options)
    return _S3(kind, options) if scheme in ("s3", "s3a") else _Other(kind(**options))


def _check_status(status: int) -> None:
    if status in (404, 410):
        raise FileNotFoundError
    if status in (412, 416):
        raise Changed
    if status >= 300:
        passing = status >= 500 or status in (408, 429)
        raise (ConnectionError if passing else Refused)(f"the server answered with status {status}")


class _Web:
    """HTTP and HTTPS."""

    timeouts_for_a_page = 1

    def __init__(self, kind: Any, options: dict[str, Any]) -> None:
        self._files = kind(**options | {"asynchronous": True, "encoded": True})

    async def _get(self, url: str, start: int, end: int) -> Any:
        options = dict(self._files.kwargs)
        ranged = {"Range": f"bytes={start}-{end - 1}", "Accept-Encoding": "identity"}
        options["headers"] = {**options.get("headers", {}), **ranged}
        session = await self._files.set_session()
        # Escapes stay exactly as they are, since a signature covers them.
        exact = self._files.encode_url(quote(url, _URL_SYNTAX, errors="surrogateescape"))
        return await session.get(exact, **options)

    @staticmethod
    def _described(url: str, reply: Any) -> File:
        headers = reply.headers
        whole = headers.get("Content-Range", "").rpartition("/")[2]
        size = whole if reply.status == 206 else headers.get("Content-Length", "")
        if not size.isdigit() or headers.get("Content-Encoding", "identity") != "identity":
            raise Refused("the server does not tell its size")
        return File(url, int(size), headers.get("ETag") or headers.get("Last-Modified", ""))

    async def stat(self, url: str) -> File:
        async with await self._get(url, 0, 1) as reply:  # A URL that is signed for GET bars HEAD.
            if reply.status == 416:
                return File(url, 0)
            _check_status(reply.status)
            if reply.status == 206:
                await reply.content.read(1)  # So that the connection is used again.
            return self._described(url, reply)

    async def page(self, folder: str, token: str | None) -> Page:
        raise Refused("HTTP has no listings. Name the files, in a list file or with braces")

    async def read(self, stored: File, start: int, end: int) -> bytes:
        async with await self._get(stored.path, start, end) as reply:
            _check_status(reply.status)
            tag = stored.version.partition("\n")[0]  # See Client.with_firm_version.
            if self._described(stored.path, reply) != stored._replace(version=tag):
                raise Changed
            sent = reply.headers.get("Content-Range", "bytes 0-")
            if not sent.startswith(f"bytes {start}-"):
                raise Refused("the server does not serve byte ranges")
            return await reply.content.readexactly(end - start)


class _S3:
    """Amazon S3, and the servers that speak its protocol."""

    timeouts_for_a_page = 1

    def __init__(self, kind: Any, options: dict[str, Any]) -> None:
        config = {"max_pool_connections": REQUESTS_IN_FLIGHT, "retries": {"total_max_attempts": 1}}
        config |= options.get("config_kwargs") or {}
        self._files = kind(**options | {"asynchronous": True, "config_kwargs": config})
        self._common = self._files.s3_additional_kwargs | self._files.req_kw  # Such as who pays.

    async def _call(self, method: str, url: str, key: str = "Key", **arguments: Any) -> Any:
        from botocore.exceptions import ClientError, NoCredentialsError, ParamValidationError

        bucket, _, arguments[key] = url.partition("://")[2].partition("/")
        try:
            await self._files.set_session()
            client = await self._files.get_s3(bucket)
            operation = client.meta.method_to_api_mapping[method]
            known = client.meta.service_model.operation_model(operation).input_shape.members
            common = {name: value for name, value in self._common.items() if name in known}
            return await getattr(client, method)(**common | arguments, Bucket=bucket)
        except (NoCredentialsError, ParamValidationError) as error:
            raise Refused(str(error)) from None
        except ClientError as error:
            _check_status(error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0))
            raise

    async def stat(self, url: str) -> File:
        if url.endswith("/") or url.count("/") < 3:
            raise FileNotFoundError
        reply = await self._call("head_object", url)
        if "directory" in reply.get("ContentType", ""):
            raise FileNotFoundError
        return File(url, reply["ContentLength"], reply.get("ETag", "").strip('"'))

    async def page(self, folder: str, token: str | None) -> Page:
        more = {"ContinuationToken": token} if token else {}
        reply = await self._call("list_objects_v2", f"{folder}/", "Prefix", Delimiter="/", **more)
        folders = [each["Prefix"][:-1].split("/")[-1] for each in reply.get("CommonPrefixes", [])]
        files = {
            name: File(f"{folder}/{name}", each["Size"], each.get("ETag", "").strip('"'))
            for each in reply.get("Contents", [])
            if (name := each["Key"].rpartition("/")[2])  # Consoles mark a folder with "folder/".
        }
        return Page(folders, files, reply.get("NextContinuationToken"))

    async def read(self, stored: File, start: int, end: int) -> bytes:
        reply = await self._call("get_object", stored.path, Range=f"bytes={start}-{end - 1}")
        try:
            if reply.get("ETag", "").strip('"') != stored.version:
                raise Changed
            if reply["ContentLength"] != end - start:
                raise Refused("the server does not serve byte ranges")
            return await reply["Body"].read()
        finally:
            reply["Body"].close()


class _Other:
    """Any other file system that fsspec knows."""

    timeouts_for_a_page = 30  # A whole folder is one.

    def __init__(self, files: Any) -> None:
        self._files = files
        self._threads = ThreadPoolExecutor(REQUESTS_IN_FLIGHT)

    async def _call(self, method: str, url: str, **arguments: Any) -> Any:
        def call() -> Any:
            self._files.invalidate_cache()
            return getattr(self._files, method)(url, **arguments)

        return await asyncio.wrap_future(self._threads.submit(call))

    @staticmethod
    def _described(url: str, info: Mapping[str, Any]) -> File:
        version = next((info[key] for key in _VERSION_KEYS if info.get(key)), "")
        if "ino" in info:  # A local file, whose size and time alone do not show a rebuild.
            version = f"{version}-{info.get('created')}-{info['ino']}"
        return File(url, info["size"], str(version))

    async def stat(self, url: str) -> File:
        if (info := await self._call("info", url))["type"] == "directory":
            raise FileNotFoundError
        return self._described(url, info)

    async def page(self, folder: str, token: str | None) -> Page:
        from fsspec.core import strip_protocol

        page, own = Page([], {}), strip_protocol(folder).rstrip("/")
        for info in await self._call("ls", folder, detail=True):
            if (path := info["name"].rstrip("/")) == own:
                continue
            name = path.rpartition("/")[2]
            if info["type"] == "directory":
                page.folders.append(name)
            else:
                page.files[name] = self._described(f"{folder}/{name}", info)
        return page

    async def read(self, stored: File, start: int, end: int) -> bytes:
        data = await self._call("cat_file", stored.path, start=start, end=end)
        if await self.stat(stored.path) != stored:
            raise Changed
        return data
