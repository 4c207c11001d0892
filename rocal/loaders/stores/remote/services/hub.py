"""Repositories on the Hugging Face Hub, which allows few calls to its API and many downloads."""

import asyncio
import posixpath
from collections import Counter
from collections.abc import AsyncGenerator, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from rocal.loaders.stores.file_set import File
from rocal.loaders.stores.remote.services.service import ADDRESS_MARK, Page, Service, check_status
from rocal.loaders.stores.remote.services.web import Web

T = TypeVar("T")

_MAX_SIBLINGS = 4  # Once so many folders in one have been listed, one call lists all the rest.


class _Commit:
    """A repository at the commit that a revision stood for when it was first asked about."""

    def __init__(self, api: Any, repo_type: str, repo_id: str, revision: str) -> None:
        self._api = api
        self._where = {"repo_type": repo_type, "repo_id": repo_id}
        self._where["revision"] = api.repo_info(
            **self._where, revision=revision, expand=["sha"]
        ).sha
        self._folders: dict[str, dict[str, Any]] = {}  # The API's entries, by folder and name.
        self._subfolders_listed = Counter[str]()

    def entries(self, folder: str) -> dict[str, Any]:
        if folder not in self._folders:
            self._subfolders_listed[above := posixpath.dirname(folder)] += 1
            deep = self._subfolders_listed[above] == _MAX_SIBLINGS + 1
            found: dict[str, dict[str, Any]] = {folder: {}}
            for entry in self._api.list_repo_tree(
                path_in_repo=above if deep else folder, recursive=deep, **self._where
            ):
                inside, name = posixpath.split(entry.path)
                found.setdefault(inside, {})[name] = entry
            self._folders |= found
        return self._folders[folder]

    def described(self, url: str, entry: Any) -> File:
        """Its version is a hash of its contents, so a commit to other files leaves it cached."""
        from huggingface_hub import hf_hub_url

        address = hf_hub_url(filename=entry.path, endpoint=self._api.endpoint, **self._where)
        return File(url, entry.size, f"{entry.blob_id}{ADDRESS_MARK}{address}")


class Hub(Service):
    """Lists each folder once, and downloads from that commit with no further call to the API."""

    timeouts_for_a_page = 30  # A whole folder is one.

    def __init__(self, kind: Any, options: dict[str, Any]) -> None:
        from huggingface_hub import HfApi
        from huggingface_hub.utils import build_hf_headers

        self._files = kind(**options)
        self._api = HfApi(endpoint=self._files.endpoint, token=self._files.token)
        headers = build_hf_headers(token=self._files.token)
        # The Hub's own client takes a proxy from the environment too.
        self._web = Web({"headers": headers, "client_kwargs": {"trust_env": True}})
        self._commits: dict[tuple[str, str, str], _Commit] = {}
        self._thread = ThreadPoolExecutor(1)  # So that files in one folder share its listing.

    async def stat(self, url: str) -> File:
        return await self._call(self._stat, url)

    async def page(self, folder: str, token: str | None) -> Page:
        return await self._call(self._page, folder)

    def read(self, stored: File, start: int, end: int) -> AsyncGenerator[bytes, None]:
        address = stored.version.partition(ADDRESS_MARK)[2]
        return self._web.download(address, stored.size, None, start, end)

    async def _call(self, function: Callable[[str], T], url: str) -> T:
        from huggingface_hub.errors import HfHubHTTPError

        try:
            return await asyncio.wrap_future(self._thread.submit(function, url))
        except HfHubHTTPError as error:
            check_status(error.response.status_code, error.response.headers)
            raise

    def _stat(self, url: str) -> File:
        commit, path = self._locate(url)
        folder, name = posixpath.split(path)
        if not _is_file(entry := commit.entries(folder).get(name) if path else None):
            raise FileNotFoundError
        return commit.described(url, entry)

    def _page(self, folder: str) -> Page:
        commit, path = self._locate(folder)
        page = Page([], {})
        for name, entry in commit.entries(path).items():
            if _is_file(entry):
                page.files[name] = commit.described(f"{folder}/{name}", entry)
            else:
                page.folders.append(name)
        return page

    def _locate(self, url: str) -> tuple[_Commit, str]:
        place = self._files.resolve_path(url)
        if (key := (place.repo_type, place.repo_id, place.revision)) not in self._commits:
            self._commits[key] = _Commit(self._api, *key)
        return self._commits[key], place.path_in_repo


def _is_file(entry: object) -> bool:
    return hasattr(entry, "blob_id")
