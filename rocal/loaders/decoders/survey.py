"""Looks at a data set's image files outside any batch, to learn their sizes or their depth.

A bad file is passed over here. It is reported when its batch comes.
"""

import contextlib
from collections.abc import Iterator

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
    """Whether a data set's 16-bit files use all 16 bits.

    This tells a dark 16-bit image from a 12-bit one. It looks at the same evenly spaced samples in
    every run and on every rank, and stops at the first bright one. Returns None if it could read
    none of them, so that the caller asks again later.
    """
    # An iterable cannot be read out of turn, so each of its files is judged alone.
    with contextlib.suppress(GraphError):
        answer = None
        for file, header in spaced_files(files, _SURVEYED):
            if answer := bool(header["format"] and has_full_range(file, header)):
                break
        return answer
    return False


def spaced_files(files: Edge, count: int) -> Iterator[tuple[Array, np.void]]:
    """Yields the files of up to `count` evenly spaced samples, each with its header.

    It raises GraphError for a data set that can only be read in order.
    """
    samples = np.unique(np.arange(count) * len(table_of(files)) // count)
    for _, read in survey(files.node, samples, _FILES_AT_ONCE, threads=_FILES_AT_ONCE):
        for row, header in enumerate(read.samples["header"]):
            yield read[row], header
