"""fn.decoders.numpy."""

import numpy as np

from rocal import _native
from rocal._dtypes import Array
from rocal.backends.base import Backend
from rocal.backends.tasks import Files
from rocal.backends.waiting import Work
from rocal.errors import ArgumentError, DataError
from rocal.graph.actions import Action, Read
from rocal.graph.arguments import edge_of
from rocal.graph.declare import op
from rocal.graph.info import Kind, TensorInfo
from rocal.graph.node import Edge, part
from rocal.graph.rows import Rows
from rocal.graph.walk import table_of
from rocal.loaders.decoders.arrays import Arrays, alike_headers, arrays_action
from rocal.runtime.survey import survey
from rocal.types import Layout

__all__ = ["numpy"]

_PROBED_FILES = 16


@op("decoders.numpy")
def numpy(files: Edge, *, output_layout: Layout | str | None = None) -> Action:
    """Reads the array in each of some .npy files, such as a WebDataset's "npy" members.

    Shapes may differ, but not dtypes or numbers of axes. `output_layout` is as in
    `fn.readers.numpy`.
    """
    first = _first_header(edge_of("encoded files", files))

    def read(backend: Backend, rows: Rows) -> Work[Arrays]:
        spans, headers, problems = _parsed(rows[files])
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


def _parsed(files: Files) -> tuple[Array, Array, dict[int, str]]:
    spans = np.c_[files.buffer.address + files.samples["offset"], files.samples["size"]]
    headers = np.zeros(len(spans), _native.NPY_HEADER)
    return spans, headers, _native.parse_npy_headers(spans, headers)


def _first_header(files: Edge) -> np.void:
    table, cause = table_of(files), "it cannot be read"
    if files.info.sequence_length:
        raise ArgumentError(f"it takes one file for each sample, unlike {files.node}")
    samples = np.unique(np.linspace(0, len(table) - 1, _PROBED_FILES).astype(np.int64))
    for _, read in survey(files.node, samples, batch_size=1):
        _, headers, problems = _parsed(read)
        if not problems:
            return headers[0]
        cause = problems[0]
    raise DataError(f"cannot read {table.path(0)}, nor the others that were tried: {cause}")
