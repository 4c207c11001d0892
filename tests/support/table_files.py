"""Tables in every form that fn.readers.table takes, and a short way to read their columns."""

import contextlib
import csv
import gzip
import io
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from rocal import fn
from support import picture, pipeline

TEXT_FORMS = ("csv", "tsv", "csv.gz", "jsonl", "json")
BINARY_FORMS = ("parquet", "arrow", "stream.arrow", "pyarrow", "pandas", "dict", "datasets")


def pixels(number):
    return picture(8 + number % 5, 9, seed=number)


def png(number):
    Image.fromarray(pixels(number)).save(file := io.BytesIO(), "png")
    return file.getvalue()


def stored_as(form, columns, folder, stem="rows"):
    """A path, or a table in memory. `columns` is a dict of lists."""
    table, path = pa.table(columns), folder / f"{stem}.{form}"
    if form in ("csv", "tsv", "csv.gz"):
        with (gzip.open if form == "csv.gz" else open)(path, "wt", newline="") as file:
            writer = csv.writer(file, delimiter="\t" if form == "tsv" else ",")
            writer.writerows([columns, *zip(*columns.values(), strict=True)])
    elif form == "jsonl":
        path.write_text("".join(f"{json.dumps(row)}\n" for row in table.to_pylist()))
    elif form == "json":
        path.write_text(json.dumps(table.to_pylist(), indent=1))
    elif form == "parquet":
        pq.write_table(table, path, row_group_size=5)
    elif form.endswith("arrow") and form != "pyarrow":
        with (pa.ipc.new_file if form == "arrow" else pa.ipc.new_stream)(path, table.schema) as out:
            out.write_table(table, max_chunksize=5)
    else:
        return _in_memory(form, table, columns)
    return path


def _in_memory(form, table, columns):
    if form == "datasets":
        return pytest.importorskip("datasets").Dataset(table)
    if form == "pandas":
        return table.to_pandas()
    return columns if form == "dict" else pa.Table.from_batches(table.to_batches(5))


def values_of(pipe):
    """One epoch of each output, as lists of Python values. It closes the pipeline."""
    with contextlib.closing(pipe):
        batches = [
            [[np.asarray(each).tolist() for each in tensor] for tensor in batch] for batch in pipe
        ]
    return [[value for part in parts for value in part] for parts in zip(*batches, strict=True)]


def table_pipeline(data, graph, settings=None, **arguments):
    """`graph(rows)` returns the outputs. `settings` are the pipeline's."""
    settings = {"num_threads": 1, **(settings or {})}
    return pipeline(lambda: graph(fn.readers.table(data, **arguments)), **settings)


def read_columns(data, names=None, **arguments):
    """Some columns, or all of them, as a dict of lists."""
    found = []

    def graph(rows):
        found.extend(names or rows)
        return tuple(rows[name] for name in found)

    values = values_of(table_pipeline(data, graph, {"batch_size": 16}, **arguments))
    return dict(zip(found, values, strict=True))
