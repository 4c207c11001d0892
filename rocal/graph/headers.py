"""What planning knows of encoded images: their headers."""

import contextlib
from collections.abc import Generator, Iterator
from typing import Any

import numpy as np

from rocal._dtypes import Array
from rocal.backends.cpu import CpuBackend
from rocal.backends.tasks import BadSamples, Files
from rocal.backends.waiting import Waitable
from rocal.graph.actions import Pick, Read
from rocal.graph.node import Edge, Node
from rocal.graph.rows import Rows
from rocal.graph.walk import ancestry
from rocal.runtime.watch import wait_on_pool

_SCAN_SAMPLES = 256
_FILES_AT_ONCE = 4


def readable_headers(rows: Rows, files: Edge) -> Array:
    """Refuses the rows whose files are not whole images."""
    headers = rows[files].samples["header"]
    if not headers["format"].all():
        bad = np.flatnonzero(headers["format"] == 0)
        rows.refuse({int(row): headers["problem"][row].decode() for row in bad})
    return headers


def upright_sizes(heights: Array, widths: Array, orientations: Array | int) -> Array:
    """Orientations 5 to 8 swap rows and columns."""
    sizes = np.array([heights, widths], np.int64)
    return np.where(orientations >= 5, sizes[::-1], sizes)


def scan_headers(files: Edge) -> Array:
    """The height, width and orientation of every readable image. This reads the whole data set."""
    count, found = _sample_count(files), [np.zeros((3, 0), np.int64)]
    with contextlib.closing(CpuBackend(0)) as backend:
        for start in range(0, count, _SCAN_SAMPLES):
            read = _read(files, backend, np.arange(start, min(start + _SCAN_SAMPLES, count)))
            if read is not None:
                readable = read.samples["header"][read.samples["header"]["format"] != 0]
                found.append(np.stack([readable[f] for f in ("height", "width", "orientation")]))
            del read  # The next read can then have its buffer.
    return np.concatenate(found, axis=1).astype(np.int64)


def sample_files(files: Edge, most: int) -> Iterator[tuple[Array, np.void]]:
    """The bytes and header of each readable image among `most` evenly spaced samples."""
    count = _sample_count(files)
    samples = np.unique(np.arange(most) * count // most)
    with contextlib.closing(CpuBackend(_FILES_AT_ONCE)) as backend:
        for start in range(0, len(samples), _FILES_AT_ONCE):
            read = _read(files, backend, samples[start : start + _FILES_AT_ONCE])
            if read is not None:
                headers = read.samples["header"]
                yield from (
                    (read[int(row)], headers[row]) for row in headers["format"].nonzero()[0]
                )


def _sample_count(files: Edge) -> int:
    action = files.node.action
    assert isinstance(action, Read | Pick)
    return len(action.source)


def _read(files: Edge, backend: CpuBackend, samples: Array) -> Files | None:
    """The files of those samples that can be read, if there are any."""
    while len(samples):
        rows = Rows(0, 0, samples)
        try:
            for node in ancestry(files.node):
                rows.turn_to(node)
                if isinstance(node.action, Read):
                    rows.values[node] = _finish(
                        node, node.action.source.read(backend, rows, {}), backend
                    )
                elif isinstance(node.action, Pick):
                    rows.values[node] = node.action.evaluate(rows)
            return rows[files]
        except BadSamples as bad:  # Such a sample is reported when its batch comes.
            samples = np.delete(samples, list(bad.faults))
    return None


def _finish(node: Node, steps: Generator[Waitable, None, Any], backend: CpuBackend) -> Any:
    with contextlib.closing(steps):
        try:
            while True:
                wait_on_pool(node, next(steps), backend.threads)
        except StopIteration as stop:
            return stop.value
