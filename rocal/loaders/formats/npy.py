"""Reads NumPy's .npy files."""

import contextlib
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from rocal import _native
from rocal._dtypes import PIXEL_DTYPES, Array
from rocal.backends.base import Backend
from rocal.backends.cpu import CpuBackend
from rocal.backends.memory import Buffer
from rocal.backends.tasks import BadSamples, Images
from rocal.backends.waiting import Work
from rocal.errors import ArgumentError, DataError
from rocal.graph.actions import Action, Compute, Load, Read
from rocal.graph.arguments import integer
from rocal.graph.declare import op
from rocal.graph.info import UNBOUNDED, Extent, Kind, TensorInfo, pixel_format
from rocal.graph.node import Edge, verifying
from rocal.graph.ragged import Ragged
from rocal.graph.rows import Rows
from rocal.loaders.formats.declare import reader
from rocal.loaders.formats.edges import ReaderEdge, contents, table_as
from rocal.loaders.formats.files.classes import checked_class_names, list_folders
from rocal.loaders.formats.files.listing import Listing
from rocal.loaders.formats.files.table import FileTable
from rocal.loaders.stores.disk import DiskFiles
from rocal.loaders.stores.registry import Path, path_argument
from rocal.nodes.support.image_op import loaded
from rocal.nodes.support.loads import check_sizes, packed_in, usable_sizes
from rocal.runtime.scheduler import run_for
from rocal.types import DType, Layout

__all__ = ["numpy"]

_SCAN_FILES = 4096
_PROBE_FILES = 16


@dataclass(frozen=True)
class Arrays:
    """A batch's arrays, one straight after another."""

    buffer: Buffer
    shapes: Array


class NpyTable(FileTable):
    """Headers are read first, so that each array can then be read straight into its place."""

    files: DiskFiles

    def __init__(self, listing: Listing) -> None:
        super().__init__(listing)
        self._node = verifying()
        found = (headers for headers in self._scan(_PROBE_FILES) if len(headers))
        self._first = next(found)[0]
        self.rank = int(self._first["rank"])
        self.first_shape: list[int] = self._first["shape"][: self.rank].tolist()
        stored = np.dtype(self._first["type"].decode())
        self.dtype = DType.UINT8 if stored == np.bool_ else DType(stored.name)

    def all_shapes(self) -> Array:
        """The distinct shapes of the good files. This reads every header."""
        shapes = [
            np.unique(headers["shape"][self._alike(headers), : self.rank], axis=0)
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
        if unlike := np.flatnonzero(~self._alike(headers)).tolist():
            cause = f"it is {{}}, unlike the first file's {_describe(self._first)}"
            rows.refuse({row: cause.format(_describe(headers[row])) for row in unlike})
        ends = np.add.accumulate(headers["data_bytes"])
        offsets, buffer = ends - headers["data_bytes"], backend.host_memory.take(int(ends[-1]))
        job = _native.read_npy_data(*files, headers, buffer.address + offsets, buffer)
        yield from backend.run_job(job, nodes, reads=True)
        return Arrays(buffer, headers["shape"][:, : self.rank].copy())

    def _files(self, indices: Array) -> tuple[bytes, Array, Array]:
        return self.files.native_paths(self.file_numbers(indices))

    def _alike(self, headers: Array) -> Array:
        return (headers["type"] == self._first["type"]) & (headers["rank"] == self.rank)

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


def _describe(header: np.void) -> str:
    return f"{np.dtype(header['type'].decode())} {header['shape'][: header['rank']].tolist()}"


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

    The files are those under `file_root`, labelled as by `fn.readers.file`, or else `files`, whose
    relative paths start there. With an `output_layout` of NHWC, NCHW, NFHWC or NFCHW, arrays of 1
    or 3 channels are images, which every image op takes. `seed` seeds the shuffle in place of the
    pipeline's, and each rank may have its own. See docs/arrays.md.
    """
    root, files = path_argument("file_root", file_root), () if files is None else files
    if not isinstance(files, list | tuple):
        raise ArgumentError(f"files must be a list of paths, not {files!r}")
    if seed is not None:
        verifying().sampling["order_seed"] = integer("seed", seed)
    classes = checked_class_names(class_names)
    if files and classes:
        raise ArgumentError("class_names is for a folder of classes, but `files` have no labels")
    if files:
        listing = Listing(root, [path_argument("files", file) for file in files], [0] * len(files))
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
    layout = Layout._parse(output_layout, "output_layout", default=Layout.NONE)
    if images := _as_images(read, table, layout):
        return loaded(images)
    if layout != Layout.NONE and len(layout) - 1 != table.rank:
        raise ArgumentError(
            f"output_layout is {layout}, but the first file's shape is {table.first_shape}"
        )

    def flat(rows: Rows) -> Array:
        return rows[read].buffer.array().view(table.dtype.value)

    if not table.rank:
        return Compute(TensorInfo.numbers(table.dtype), flat)
    info = TensorInfo.numbers(table.dtype, (None,) * table.rank, layout)
    return Compute(
        TensorInfo.lists(table.dtype) if table.rank == 1 else info,
        lambda rows: Ragged(flat(rows), rows[read].shapes),
        largest=cache(lambda: tuple(table.all_shapes().max(axis=0).tolist())),
    )


def _as_images(read: Edge, table: NpyTable, layout: Layout) -> Load | None:
    """None if the arrays are not such as stages read."""
    if layout not in (Layout.NHWC, Layout.NCHW, Layout.NFHWC, Layout.NFCHW):
        return None
    axes = "HW" if table.rank == 2 and "F" not in layout else layout[1:]
    first = dict(zip(axes, table.first_shape, strict=False))
    channels, frames = first.get("C", 1), first.get("F")
    usable = table.dtype in PIXEL_DTYPES and channels in (1, 3) and frames != 0
    if len(axes) != table.rank or not usable:
        return None
    info = TensorInfo.images(table.dtype, layout, channels, frames=frames)
    sides = [axes.index("H"), axes.index("W")]
    fixed = [axis for axis in range(table.rank) if axis not in sides]

    def fit(shapes: Array) -> Array:
        return (shapes == table.first_shape)[:, fixed].all(axis=1)

    def evaluate(rows: Rows) -> Images:
        arrays, count = rows[read], frames or 1
        if wrong := np.flatnonzero(~fit(arrays.shapes)).tolist():
            cause = f"its shape is {{}}, and the first file's is {table.first_shape}"
            rows.refuse({row * count: cause.format(arrays.shapes[row].tolist()) for row in wrong})
        sizes = arrays.shapes[:, sides].T.repeat(count, axis=1)
        check_sizes(rows, sizes)
        return packed_in(arrays.buffer, pixel_format(info), sizes)

    @cache
    def extent(scan: bool) -> Extent:
        if not scan:
            return UNBOUNDED
        shapes = table.all_shapes()
        sizes = shapes[fit(shapes)][:, sides].T
        return Extent(sizes[:, usable_sizes(sizes)].astype(float), exact=True, scanned=True)

    return Load(info, evaluate, extent)
