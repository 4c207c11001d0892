"""fn.decoders.numpy, which reads .npy files that another reader has found."""

import numpy as np

from rocal import _native
from rocal._dtypes import Array
from rocal.backends.base import Backend
from rocal.backends.tasks import Files
from rocal.backends.waiting import Work
from rocal.errors import DataError
from rocal.graph.actions import Action, Read
from rocal.graph.declare import op
from rocal.graph.info import Kind, TensorInfo
from rocal.graph.node import Edge, part
from rocal.graph.rows import Rows
from rocal.graph.walk import table_of
from rocal.loaders.decoders.arrays import Arrays, alike_headers, arrays_action
from rocal.loaders.decoders.decoder import one_file_each
from rocal.runtime.survey import survey
from rocal.types import Layout

__all__ = ["numpy"]

_PROBED_FILES = 16


@op("decoders.numpy")
def numpy(files: Edge, *, output_layout: Layout | str | None = None) -> Action:
    """Reads the array in each .npy file, such as a WebDataset's "npy" members.

    The arrays' shapes may differ, but their dtype and their number of axes may not. `output_layout`
    names the axes, as in `fn.readers.numpy`.
    """
    first = _first_header(one_file_each(files))

    def read(backend: Backend, rows: Rows) -> Work[Arrays]:
        spans, headers, problems = _parse_headers(rows[files])
        if problems:
            rows.refuse(problems)
        alike_headers(rows, headers, first)
        arrays, addresses = Arrays.for_headers(backend, headers)
        job = _native.copy_npy_data(spans, headers, addresses, (arrays.buffer, rows[files]))
        yield from backend.run_job(job, [str(rows.node)], reads=True)
        return arrays

    return arrays_action(
        part(Read(TensorInfo.opaque(Kind.RECORDS), read, needs_files=True)), first, output_layout
    )


def _parse_headers(files: Files) -> tuple[Array, Array, dict[int, str]]:
    """Each file's address and size, its header, and by row why a header is unreadable."""
    spans = np.c_[files.buffer.address + files.samples["offset"], files.samples["size"]]
    headers = np.zeros(len(spans), _native.NPY_HEADER)
    return spans, headers, _native.parse_npy_headers(spans, headers)


def _first_header(files: Edge) -> np.void:
    """The first readable header among a few evenly spaced files. It decides the edge's type."""
    table, cause = table_of(files), "it cannot be read"
    samples = np.unique(np.linspace(0, len(table) - 1, _PROBED_FILES).astype(np.int64))
    for _, read in survey(files.node, samples, batch_size=1):
        _, headers, problems = _parse_headers(read)
        if not problems:
            return headers[0]
        cause = problems[0]
    raise DataError(f"cannot read {table.path(0)}, nor the others that were tried: {cause}")
