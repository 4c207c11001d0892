"""A field whose files lie in a store, and are read only when, and as far as, they are needed."""

import copy
from dataclasses import dataclass

from rocal._dtypes import Array
from rocal.backends.base import Backend
from rocal.backends.tasks import Files
from rocal.backends.waiting import Work
from rocal.graph.actions import FileField
from rocal.graph.info import TensorInfo
from rocal.graph.rows import Rows
from rocal.loaders.stores.file_set import FileSet, Locate, Locations


@dataclass(frozen=True)
class StoredFiles(FileField):
    """Each sample's file is a range of one of `files`, or all of one."""

    info: TensorInfo
    files: FileSet
    locate: Locate

    def read(self, backend: Backend, rows: Rows) -> Work[Files]:
        return self.files.read(backend, rows, self.locate)

    def read_ranges(self, backend: Backend, rows: Rows, starts: Array, sizes: Array) -> Work[Files]:
        if not self.files.has_ranges:
            return super().read_ranges(backend, rows, starts, sizes)
        whole = self.locate(rows.samples)
        ends = self.files.sizes[whole.files] if whole.sizes is None else whole.sizes
        self._check_ranges(rows, starts, sizes, ends)
        # These ranges serve one try at one batch, so nothing is kept or read ahead.
        once = copy.copy(rows)
        once.kept, once.coming = {}, tuple
        parts = Locations(whole.files, whole.offsets + starts, sizes)
        return self.files.read(backend, once, lambda samples: parts)
