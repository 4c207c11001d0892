"""What planning knows of encoded images: their headers."""

import numpy as np

from rocal._dtypes import Array
from rocal.graph.node import Edge
from rocal.graph.rows import Rows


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
