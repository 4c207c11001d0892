"""Reads the headers of a batch's encoded images, which are all that planning knows of them."""

import numpy as np

from rocal._dtypes import Array
from rocal.graph.node import Edge
from rocal.graph.rows import Rows


def readable_headers(rows: Rows, files: Edge) -> Array:
    """The header of each row's file. It refuses the rows whose files are not whole images."""
    headers = rows[files].samples["header"]
    if not headers["format"].all():
        bad = np.flatnonzero(headers["format"] == 0)
        rows.refuse({int(row): headers["problem"][row].decode() for row in bad})
    return headers


def upright_sizes(heights: Array, widths: Array, orientations: Array | int) -> Array:
    """The sizes of images once they are turned upright. EXIF orientations 5 to 8 swap the sides."""
    sizes = np.array([heights, widths], np.int64)
    return np.where(orientations >= 5, sizes[::-1], sizes)
