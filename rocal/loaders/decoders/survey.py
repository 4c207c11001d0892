"""Looks at a data set's image files outside any batch. Bad ones wait for their batch to come."""

import contextlib
from collections.abc import Iterator

import numpy as np

from rocal._dtypes import Array
from rocal.backends.cpu import CpuBackend
from rocal.backends.tasks import Files
from rocal.compiler.program import Program
from rocal.graph.node import Edge
from rocal.graph.walk import ancestry, table_of
from rocal.runtime.evaluate import sweep

_SCAN_SAMPLES = 256
_FILES_AT_ONCE = 4


def scan_headers(files: Edge) -> Array:
    """The height, width and orientation of every readable image. This reads the whole data set."""
    found = [np.zeros((3, 0), np.int64)]
    for read in _read(files, range(len(table_of(files))), _SCAN_SAMPLES, threads=0):
        readable = read.samples["header"][read.samples["header"]["format"] != 0]
        found.append(np.stack([readable[field] for field in ("height", "width", "orientation")]))
    return np.concatenate(found, axis=1).astype(np.int64)


def sample_files(files: Edge, most: int) -> Iterator[tuple[Array, np.void]]:
    """The bytes and header of each readable image among `most` evenly spaced samples."""
    samples = np.unique(np.arange(most) * len(table_of(files)) // most)
    for read in _read(files, samples, _FILES_AT_ONCE, threads=_FILES_AT_ONCE):
        headers = read.samples["header"]
        yield from ((read[int(row)], headers[row]) for row in headers["format"].nonzero()[0])


def _read(files: Edge, samples: Array | range, batch_size: int, threads: int) -> Iterator[Files]:
    program = Program(ancestry(files.node), [], optimize=False)
    with contextlib.closing(CpuBackend(threads)) as backend:
        for result in sweep(program, backend, samples, batch_size):
            if len(result.rows.samples):
                yield result.rows[files]
