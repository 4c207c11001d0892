"""Reads NumPy's .npy files."""

import contextlib
import os
from collections.abc import Generator, Sequence

import numpy as np

from rocal import _native
from rocal._dtypes import Array
from rocal.backends.base import Backend
from rocal.backends.cpu import CpuBackend
from rocal.backends.tasks import BadSamples
from rocal.backends.waiting import Work
from rocal.errors import ArgumentError, DataError
from rocal.graph.actions import Action, Read
from rocal.graph.arguments import integer
from rocal.graph.declare import op
from rocal.graph.info import Kind, TensorInfo
from rocal.graph.node import Edge, verifying
from rocal.graph.rows import Rows
from rocal.loaders.decoders.arrays import Arrays, alike_headers, are_alike, arrays_action
from rocal.loaders.formats.declare import reader
from rocal.loaders.formats.edges import ReaderEdge, contents, table_as
from rocal.loaders.formats.files.classes import checked_class_names, list_folders
from rocal.loaders.formats.files.listing import Listing
from rocal.loaders.formats.files.table import FileTable
from rocal.loaders.stores.disk import DiskFiles
from rocal.loaders.stores.registry import Path, path_argument
from rocal.loaders.stores.zip import check_unpacked
from rocal.runtime.scheduler import run_for
from rocal.types import Layout

__all__ = ["numpy"]

# How many headers are read at a time: when all are wanted, and when the first good one will do.
_SCAN_FILES, _PROBE_FILES = 4096, 16


class NpyTable(FileTable):
    """A data set of .npy files.

    A batch reads its headers first, and then each array straight into its place.
    """

    files: DiskFiles

    def __init__(self, listing: Listing) -> None:
        super().__init__(listing)
        self._node = verifying()
        found = (headers for headers in self._scan(_PROBE_FILES) if len(headers))
        self.first_header = next(found)[0]

    def all_shapes(self) -> Array:
        """The distinct shapes of the good files. This reads every header."""
        first = self.first_header
        shapes = [
            np.unique(headers["shape"][are_alike(headers, first), : first["rank"]], axis=0)
            for headers in self._scan(_SCAN_FILES)
        ]
        return np.unique(np.concatenate(shapes), axis=0)

    def contents(self) -> Read:
        return Read(TensorInfo.opaque(Kind.RECORDS), self._read)

    def _read(self, backend: Backend, rows: Rows) -> Work[Arrays]:
        nodes, files = [str(rows.node)], self._files(rows.samples)
        headers = np.zeros(len(rows), _native.NPY_HEADER)
        job = _native.read_npy_headers(*files, headers)
        yield from backend.run_job(job, nodes, reads=True)
        alike_headers(rows, headers, self.first_header)
        arrays, addresses = Arrays.for_headers(backend, headers)
        job = _native.read_npy_data(*files, headers, addresses, arrays.buffer)
        yield from backend.run_job(job, nodes, reads=True)
        return arrays

    def _files(self, indices: Array) -> tuple[bytes, Array, Array]:
        return self.files.native_paths(self.file_numbers(indices))

    def _scan(self, files_at_once: int) -> Generator[Array, None, None]:
        """The headers of the readable files. The others are reported when their batches come."""
        cause, readable = "", 0
        with contextlib.closing(CpuBackend(0)) as backend:
            for start in range(0, len(self), files_at_once):
                indices = np.arange(start, min(start + files_at_once, len(self)))
                headers = np.zeros(len(indices), _native.NPY_HEADER)
                job = _native.read_npy_headers(*self._files(indices), headers)
                try:
                    run_for(self._node, backend.run_job(job, [""], reads=True), backend)
                except BadSamples as bad:
                    cause = cause or min(bad.faults.items())[1].cause
                    headers = np.delete(headers, list(bad.faults))
                readable += len(headers)
                yield headers
        if not readable:
            raise DataError(f"cannot read {self.path(0)}, nor any other file: {cause}")


def _edges(dataset: Edge) -> ReaderEdge:
    layout, name = dataset.node.arguments.get("output_layout"), dataset.node.name
    return ReaderEdge(_arrays(contents(dataset), layout, name=f"{name}.arrays"), dataset)


@reader(
    "readers.numpy", _edges, hints=("file_root", "files", "class_names", "output_layout", "seed")
)
def numpy(
    file_root: Path = "",
    *,
    files: Sequence[Path] | None = None,
    class_names: Sequence[str] | None = None,
    output_layout: Layout | str | None = None,
    seed: int | None = None,
) -> NpyTable:
    """Reads one .npy file for each sample. Shapes may differ, but not dtypes or numbers of axes.

    It reads the files under `file_root`, and labels them by their folders as `fn.readers.file`
    does, or in the order of `class_names`. Or it reads the list `files`, whose relative paths start
    at `file_root`.

    With an `output_layout` of NHWC, NCHW, NFHWC or NFCHW, arrays of 1 or 3 channels are images,
    which every image op takes. `seed` seeds the shuffle in place of the pipeline's seed, and may
    differ from rank to rank. See docs/arrays.md.
    """
    root = check_unpacked(path_argument("file_root", file_root))
    files = () if files is None else files
    if not isinstance(files, list | tuple):
        raise ArgumentError(f"files must be a list of paths, not {files!r}")
    if seed is not None:
        verifying().sampling["order_seed"] = integer("seed", seed)
    classes = checked_class_names(class_names)
    if files and classes:
        raise ArgumentError("class_names is for a folder of classes, but `files` have no labels")
    if files:
        names = [path_argument("files", file) for file in files]
        check_unpacked(os.path.join(root, names[0]))
        listing = Listing(root, names, [0] * len(names))
    elif root:
        listing = list_folders(root, lambda n: n.lower().endswith(".npy"), class_names=classes)
    else:
        raise ArgumentError("give file_root, files or both")
    if not listing.names:
        raise DataError(f"there are no .npy files in {root}")
    return NpyTable(listing)


@op("readers.arrays")
def _arrays(read: Edge, output_layout: Layout | str | None = None) -> Action:
    table = table_as(NpyTable, read)
    return arrays_action(read, table.first_header, output_layout, table.all_shapes)
