"""A store whose files are in a dict, at URLs such as dict://photos/cats/1.jpg."""

import zlib

from rocal.loaders.stores.file_set import MISSING, File
from rocal.loaders.stores.registry import STORES
from rocal.loaders.stores.store import Store


class DictStore(Store):
    """`storage_options={"files": {url: bytes}}` gives it its files. It counts the bytes read."""

    bytes_read = 0

    def __init__(self, storage_options):
        self._files = storage_options["files"]

    def list_folder(self, folder):
        start = f"{folder}/"
        inside = [url.removeprefix(start) for url in self._files if url.startswith(start)]
        folders = [path.partition("/")[0] for path in inside if "/" in path]
        return folders, [path for path in inside if "/" not in path]

    def stat(self, path):
        if path not in self._files:
            return File(path, MISSING)
        return File(path, len(self._files[path]), version=str(zlib.crc32(self._files[path])))

    def read(self, file, offset, size):
        DictStore.bytes_read += size
        return self._files[file.path][offset : offset + size]


STORES["dict"] = DictStore
