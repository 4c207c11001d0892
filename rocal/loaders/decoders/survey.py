"""Looks at a data set's image files outside any batch. Bad ones wait for their batch to come."""

import contextlib

import numpy as np

from rocal._dtypes import Array
from rocal.errors import DataError, GraphError
from rocal.graph.headers import upright_sizes
from rocal.graph.node import Edge
from rocal.graph.walk import table_of
from rocal.loaders.decoders.images.decode import has_full_range
from rocal.runtime.survey import survey

_SURVEYED = 32  # The samples that decide whether a data set uses all 16 bits.
_FILES_AT_ONCE = 4


def scan_sizes(files: Edge, turned: bool) -> Array:
    """The size of every readable image, upright if `turned`. This reads the whole data set."""
    table, found = table_of(files), [np.zeros((2, 0), np.int64)]
    for _, read in survey(files.node, range(len(table))):
        headers = read.samples["header"][read.samples["header"]["format"] != 0]
        orientations = headers["orientation"] if turned else 1
        found.append(upright_sizes(headers["height"], headers["width"], orientations))
    if not (sizes := np.hstack(found)).size:
        raise DataError(f"none of the files in {table.root} is a readable image")
    return sizes


def any_has_full_range(files: Edge) -> bool | None:
    """Whether a data set's 16-bit files use all 16 bits, which tells a dark one from a 12-bit one.

    It looks at the same evenly spaced samples in every run and on every rank, and stops at the
    first bright one. None if it could read none of them, which may pass.
    """
    # An iterable cannot be read out of turn, so each of its files is judged alone.
    with contextlib.suppress(GraphError):
        samples = np.unique(np.arange(_SURVEYED) * len(table_of(files)) // _SURVEYED)
        files_read = 0
        for _, read in survey(files.node, samples, _FILES_AT_ONCE, threads=_FILES_AT_ONCE):
            headers = read.samples["header"]
            files_read += len(headers)
            readable = headers["format"].nonzero()[0].tolist()
            if any(has_full_range(read[row], headers[row]) for row in readable):
                return True
        return False if files_read else None
    return False
