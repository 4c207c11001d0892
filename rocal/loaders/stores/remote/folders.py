"""Lists folders in an object store, as `listing.entries_of` lists those on a disk."""

from rocal.errors import DataError
from rocal.loaders.formats.files.listing import Wanted, is_hidden
from rocal.loaders.stores.remote.remote import Remote
from rocal.loaders.stores.remote.services import Page
from rocal.loaders.stores.remote.settings import Object
from rocal.loaders.stores.urls import shown, with_user_of


class RemoteFolders:
    """The folders in and around one URL. Its methods take URLs as they are `shown`."""

    def __init__(self, remote: Remote, root: str) -> None:
        self._remote, self._url = remote, root.rstrip("/")
        self.root = shown(self._url)
        self._pages: dict[str, Page] = {}
        self._has_tree = False

    def fetch_tree(self) -> None:
        """Lists all that is under the root, many folders at a time."""
        for path, page in self._remote.run("walk", self._url).items():
            self._pages[f"{self.root}/{path}" if path else self.root] = page
        self._has_tree = True

    def entries(self, folder: str, wanted: Wanted) -> tuple[list[str], list[str]]:
        if folder not in self._pages:
            if self._has_tree and folder.startswith(f"{self.root}/"):
                raise DataError(f"cannot list {folder}: it lies too deep")
            self._pages[folder] = self._remote.run("walk", with_user_of(self._url, folder), 1)[""]
        page = self._pages[folder]
        folders = sorted({name for name in page.folders if not is_hidden(name)})
        return folders, sorted(name for name in page.files if not is_hidden(name) and wanted(name))

    def file(self, url: str) -> Object:
        """One that `entries` has listed."""
        folder, _, name = url.rpartition("/")
        return self._pages[folder].files[name]
