"""Reads NumPy's .npy files."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from rocal import _native
from rocal._dtypes import PIXEL_DTYPES, Array
from rocal.backends.base import Backend
from rocal.backends.memory import Buffer
from rocal.backends.tasks import Images
from rocal.backends.threads import usable_cores
from rocal.backends.waiting import Waitable
from rocal.errors import ArgumentError, DataError
from rocal.graph.actions import Action, Compute, Dataset, Load
from rocal.graph.arguments import integer
from rocal.graph.declare import op, sharing
from rocal.graph.info import UNBOUNDED, Extent, TensorInfo, pixel_format
from rocal.graph.node import Edge, verifying
from rocal.graph.ragged import Ragged
from rocal.graph.rows import Rows
from rocal.loaders.formats.edges import Path, ReaderEdge, contents, path_argument, source_of, stated
from rocal.loaders.formats.files.classes import checked_class_names
from rocal.loaders.formats.files.listing import Listing, list_folders
from rocal.loaders.formats.files.table import FileSource
from rocal.loaders.sampling.sampler import SAMPLING_ARGUMENTS, given_sampling
from rocal.nodes.support.image_op import loaded
from rocal.nodes.support.loads import check_sizes, packed_in, usable_sizes
from rocal.runtime.watch import wait_on_pool, watched
from rocal.types import DType, LastBatch, Layout

__all__ = ["numpy"]

_SCAN_FILES = 4096
_PROBE_FILES = 16


@dataclass(frozen=True)
class Arrays:
    """A batch's arrays, one straight after another."""

    buffer: Buffer
    shapes: Array


class NpySource(FileSource):
    """Headers are read first, so that each array can then be read straight into its place."""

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

    def read(  # type: ignore[override]
        self, backend: Backend, rows: Rows, kept: dict[Any, Any]
    ) -> Generator[Waitable, None, Arrays]:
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
        return self._prefix, self._names, self._starts[indices]

    def _alike(self, headers: Array) -> Array:
        return (headers["type"] == self._first["type"]) & (headers["rank"] == self.rank)

    def _scan(self, files_at_once: int) -> Generator[Array, None, None]:
        """The headers of the readable files. The others are reported when their batches come."""
        threads, cause, readable = _native.ThreadPool(usable_cores()), "", 0
        try:
            for start in range(0, len(self), files_at_once):
                indices = np.arange(start, min(start + files_at_once, len(self)))
                headers = np.zeros(len(indices), _native.NPY_HEADER)
                job = _native.read_npy_headers(*self._files(indices), headers)
                threads.submit(job, False)
                wait_on_pool(self._node, job, threads)
                failures = job.failures()
                if not start and 0 in failures:
                    cause = failures[0][2]
                readable += len(indices) - len(failures)
                yield np.delete(headers, list(failures))
        finally:
            job.cancel()
            threads.close()
        if not readable:
            raise DataError(f"cannot read {self.path(0)}, nor any other file: {cause}")


def _describe(header: np.void) -> str:
    return f"{np.dtype(header['type'].decode())} {header['shape'][: header['rank']].tolist()}"


def numpy(
    file_root: Path = "",
    *,
    files: Sequence[Path] | None = None,
    class_names: Sequence[str] | None = None,
    output_layout: Layout | str | None = None,
    random_shuffle: bool | None = None,
    shuffle_seed: int | None = None,
    shard_id: int | None = None,
    num_shards: int | None = None,
    last_batch_policy: LastBatch | str | None = None,
    pad_last_batch: bool | None = None,
    stick_to_shard: bool | None = None,
    shard_size: int | None = None,
    seed: int | None = None,
    name: str | None = None,
) -> ReaderEdge:
    """Reads one .npy file for each sample. Shapes may differ, but not dtypes or numbers of axes.

    The files are those under `file_root`, labelled as by `fn.readers.file`, or else `files`, whose
    relative paths start there. With an `output_layout` of NHWC, NCHW, NFHWC or NFCHW, arrays of 1
    or 3 channels are images, which every image op takes. `seed` seeds the shuffle in place of the
    pipeline's, and each rank may have its own. See docs/arrays.md.
    """
    dataset = _npy_dataset(**stated(locals()))
    read = contents(dataset, name=f"{dataset.node.name}.read")
    return ReaderEdge(_arrays(read, output_layout, name=f"{dataset.node.name}.arrays"), dataset)


@op(
    "readers.numpy",
    hints=("file_root", "files", "class_names", "output_layout", "seed", *SAMPLING_ARGUMENTS),
)
@sharing(numpy)
@watched
def _npy_dataset(file_root: Path, files: object = (), **options: Any) -> Dataset:
    root, sampling = path_argument("file_root", file_root), given_sampling(options)
    if not isinstance(files, list | tuple):
        raise ArgumentError(f"files must be a list of paths, not {files!r}")
    if options.get("seed") is not None:
        sampling["order_seed"] = integer("seed", options["seed"])
    class_names = checked_class_names(options.get("class_names"))
    if files and class_names:
        raise ArgumentError("class_names is for a folder of classes, but `files` have no labels")
    if files:
        listing = Listing(root, [path_argument("files", file) for file in files], [0] * len(files))
    elif root:
        listing = list_folders(
            root, lambda name: name.lower().endswith(".npy"), class_names=class_names
        )
    else:
        raise ArgumentError("give file_root, files or both")
    if not listing.names:
        raise DataError(f"there are no .npy files in {root}")
    return Dataset(NpySource(listing), sampling)


@op("readers.arrays")
def _arrays(read: Edge, output_layout: Layout | str | None = None) -> Action:
    source = source_of(read)
    assert isinstance(source, NpySource)
    layout = Layout._parse(output_layout, "output_layout", default=Layout.NONE)
    if images := _as_images(read, source, layout):
        return loaded(images)
    if layout != Layout.NONE and len(layout) - 1 != source.rank:
        raise ArgumentError(
            f"output_layout is {layout}, but the first file's shape is {source.first_shape}"
        )

    def flat(rows: Rows) -> Array:
        return rows[read].buffer.array().view(source.dtype.value)

    if not source.rank:
        return Compute(TensorInfo.numbers(source.dtype), flat)
    info = TensorInfo.numbers(source.dtype, (None,) * source.rank, layout)
    return Compute(
        TensorInfo.lists(source.dtype) if source.rank == 1 else info,
        lambda rows: Ragged(flat(rows), rows[read].shapes),
        largest=cache(lambda: tuple(source.all_shapes().max(axis=0).tolist())),
    )


def _as_images(read: Edge, source: NpySource, layout: Layout) -> Load | None:
    """None if the arrays are not such as stages read."""
    if layout not in (Layout.NHWC, Layout.NCHW, Layout.NFHWC, Layout.NFCHW):
        return None
    axes = "HW" if source.rank == 2 and "F" not in layout else layout[1:]
    first = dict(zip(axes, source.first_shape, strict=False))
    channels, frames = first.get("C", 1), first.get("F")
    usable = source.dtype in PIXEL_DTYPES and channels in (1, 3) and frames != 0
    if len(axes) != source.rank or not usable:
        return None
    info = TensorInfo.images(source.dtype, layout, channels, frames=frames)
    sides = [axes.index("H"), axes.index("W")]
    fixed = [axis for axis in range(source.rank) if axis not in sides]

    def fit(shapes: Array) -> Array:
        return (shapes == source.first_shape)[:, fixed].all(axis=1)

    def evaluate(rows: Rows) -> Images:
        arrays, count = rows[read], frames or 1
        if wrong := np.flatnonzero(~fit(arrays.shapes)).tolist():
            cause = f"its shape is {{}}, and the first file's is {source.first_shape}"
            rows.refuse({row * count: cause.format(arrays.shapes[row].tolist()) for row in wrong})
        sizes = arrays.shapes[:, sides].T.repeat(count, axis=1)
        check_sizes(rows, sizes)
        return packed_in(arrays.buffer, pixel_format(info), sizes)

    @cache
    def extent(scan: bool) -> Extent:
        if not scan:
            return UNBOUNDED
        shapes = source.all_shapes()
        sizes = shapes[fit(shapes)][:, sides].T
        return Extent(sizes[:, usable_sizes(sizes)].astype(float), exact=True, scanned=True)

    return Load(info, evaluate, extent)
