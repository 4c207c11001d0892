"""A field whose files lie in a store, and are read only when, and as far as, they are needed."""

from dataclasses import dataclass

from rocal.backends.base import Backend
from rocal.backends.tasks import Files
from rocal.backends.waiting import Work
from rocal.graph.actions import FileField
from rocal.graph.info import TensorInfo
from rocal.graph.open_file import OpenFile
from rocal.graph.rows import Rows
from rocal.loaders.stores.file_set import FileSet, Locate


@dataclass(frozen=True)
class StoredFiles(FileField):
    """Each sample's file is a range of one of `files`, or all of one."""

    info: TensorInfo
    files: FileSet
    locate: Locate

    def read(self, backend: Backend, rows: Rows) -> Work[Files]:
        return self.files.read(backend, rows, self.locate)

    def open(self, backend: Backend, rows: Rows) -> Work[list[OpenFile]]:
        return self.files.open(backend, rows, self.locate)
