"""What planning knows of encoded images: their headers."""

import contextlib
from collections.abc import Generator
from typing import Any

import numpy as np

from rocal import _native
from rocal._dtypes import Array
from rocal.backends.cpu import CpuBackend
from rocal.backends.tasks import BadSamples
from rocal.backends.waiting import Waitable
from rocal.graph.actions import Pick, Read
from rocal.graph.node import Edge, Node
from rocal.graph.rewrites import ancestry
from rocal.graph.rows import Rows
from rocal.graph.watch import wait_on_pool

_SCAN_SAMPLES = 256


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
    action = files.node.action
    assert isinstance(action, Read | Pick)
    backend, count, found = CpuBackend(0), len(action.source), []
    try:
        for start in range(0, count, _SCAN_SAMPLES):
            headers = _headers(files, backend, np.arange(start, min(start + _SCAN_SAMPLES, count)))
            readable = headers[headers["format"] != 0]
            found.append(np.stack([readable[f] for f in ("height", "width", "orientation")]))
    finally:
        backend.close()
    return np.concatenate(found, axis=1).astype(np.int64)


def _headers(files: Edge, backend: CpuBackend, samples: Array) -> Array:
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
            return rows[files].samples["header"]
        except BadSamples as bad:  # Such a sample is reported when its batch comes.
            samples = np.delete(samples, list(bad.faults))
    return np.zeros(0, _native.ENCODED_SAMPLE)["header"]


def _finish(node: Node, steps: Generator[Waitable, None, Any], backend: CpuBackend) -> Any:
    with contextlib.closing(steps):
        try:
            while True:
                wait_on_pool(node, next(steps), backend.threads)
        except StopIteration as stop:
            return stop.value
