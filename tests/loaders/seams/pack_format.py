"""A format with one file field: many files end to end in one, each after its label and size."""

import struct

import numpy as np

from rocal import DataError
from rocal.graph.info import TensorInfo
from rocal.graph.table import Table
from rocal.loaders.formats.declare import reader
from rocal.loaders.formats.edges import labelled_files
from rocal.loaders.stores.field import StoredFiles
from rocal.loaders.stores.file_set import MISSING, Locations
from rocal.loaders.stores.registry import open_store, path_argument

HEADER = struct.Struct("<qq")


def packed(files, labels):
    pairs = zip(files, labels, strict=True)
    return b"".join(HEADER.pack(label, len(file)) + file for file, label in pairs)


class PackTable(Table):
    """Finds where each file lies by stepping from header to header."""

    def __init__(self, store, path):
        if (file := store.stat(path)).size == MISSING:
            raise DataError.in_file(path, "there is no such file")
        self.root, self._files, found, offset = path, store.open([file]), [], 0
        while offset < file.size:
            label, size = HEADER.unpack(store.read(file, offset, HEADER.size))
            found.append((label, offset + HEADER.size, size))
            offset += HEADER.size + size
        self.labels, self._offsets, self._sizes = np.array(found).T.copy()

    def __len__(self):
        return len(self.labels)

    def name(self, index):
        return f"file {index}"

    def contents(self):
        return StoredFiles(TensorInfo.files(), self._files, self._locate)

    def _locate(self, samples):
        return Locations(np.zeros_like(samples), self._offsets[samples], self._sizes[samples])


@reader("readers.pack", labelled_files, hints=["path", "storage_options"])
def pack(path, *, storage_options=None):
    """Reads a pack of files. Returns the files and their labels."""
    path = path_argument("path", path, urls=True)
    return PackTable(open_store(path, storage_options), path)
