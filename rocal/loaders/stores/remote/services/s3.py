"""Amazon S3, and the servers that speak its protocol."""

from collections.abc import AsyncGenerator
from typing import Any

from rocal.loaders.stores.file_set import File
from rocal.loaders.stores.remote.services.service import (
    READ_BYTES,
    Changed,
    Page,
    Refused,
    Service,
    check_status,
)


class S3(Service):
    """Asks through the botocore client of s3fs, whose replies have the object's ETag."""

    def __init__(self, kind: Any, options: dict[str, Any]) -> None:
        config = {
            "max_pool_connections": self.requests_in_flight,
            "retries": {"total_max_attempts": 1},
        }
        config |= options.get("config_kwargs") or {}
        self._files = kind(**options | {"asynchronous": True, "config_kwargs": config})
        self._common = self._files.s3_additional_kwargs | self._files.req_kw  # Such as who pays.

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

    async def read(self, stored: File, start: int, end: int) -> AsyncGenerator[bytes, None]:
        reply = await self._call("get_object", stored.path, Range=f"bytes={start}-{end - 1}")
        try:
            if reply.get("ETag", "").strip('"') != stored.version:
                raise Changed
            if reply["ContentLength"] != end - start:
                raise Refused("the server does not serve byte ranges")
            while data := await reply["Body"].read(READ_BYTES):
                yield data
        finally:
            reply["Body"].close()

    async def _call(self, method: str, url: str, key: str = "Key", **arguments: Any) -> Any:
        from botocore.exceptions import ClientError, NoCredentialsError, ParamValidationError

        bucket, _, arguments[key] = url.partition("://")[2].partition("/")
        if key == "Key" and "?versionId=" in url:  # As s3fs spells it.
            arguments[key], _, arguments["VersionId"] = arguments[key].rpartition("?versionId=")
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
            reply = error.response.get("ResponseMetadata", {})
            check_status(reply.get("HTTPStatusCode", 0), reply.get("HTTPHeaders", {}))
            raise
