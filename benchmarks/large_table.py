"""Measures the start-up and memory of fn.readers.table, with `where` and a weighted sampler.

Each row has a path as long as ImageNet's, a class name and a fold. The paths repeat a thousand
small JPEG files. Each table is read in a new process, whose time to the first batch includes
importing rocal.
"""

import argparse
import multiprocessing
import re
import tempfile
import time
from pathlib import Path

from large_list import BATCH_SIZE, CLASSES, write_images

FORMATS = ("csv", "parquet")
FOLDS = 5
ROWS_AT_ONCE = 500_000


def write_table(path: Path, names: list[str], count: int) -> None:
    """Parquet gets no dictionary for the paths, since real ones do not repeat."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.csv
    import pyarrow.parquet

    rng, paths = np.random.default_rng(0), pa.array(names)
    classes = pa.array(name.split("/")[1] for name in names)
    schema = pa.schema({"image": pa.string(), "label": pa.string(), "fold": pa.int64()})
    if path.suffix == ".csv":
        options = pyarrow.csv.WriteOptions(quoting_style="none")
        writer = pyarrow.csv.CSVWriter(path, schema, write_options=options)
    else:
        writer = pyarrow.parquet.ParquetWriter(path, schema, use_dictionary=["label", "fold"])
    with writer:
        for start in range(0, count, ROWS_AT_ONCE):
            labels, folds = rng.integers([CLASSES, FOLDS], size=(ROWS_AT_ONCE, 2))[
                : count - start
            ].T
            writer.write(pa.table([paths.take(labels), classes.take(labels), folds], schema=schema))


def measure(path: Path, count: int) -> str:
    started = time.perf_counter()
    import numpy as np

    from rocal import Pipeline, fn, samplers

    sampler = samplers.Weighted(np.random.default_rng(0).random(count))
    with Pipeline(BATCH_SIZE, device="cpu") as pipe:
        rows = fn.readers.table(path, where=lambda columns: columns["fold"] != 0, sampler=sampler)
        pipe.set_outputs(fn.decoders.image(rows["image"]), fn.class_ids(rows["label"]))
    next(iter(pipe))
    ready, busy = time.perf_counter(), time.process_time()
    pipe.state_dict()  # The first one hashes the columns.
    saved = time.perf_counter()
    peak = int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024
    return (
        f"{ready - started:.1f} s ({busy:.1f} s of CPU) | {peak / 1e6:,.0f} MB | "
        f"{saved - ready:.2f} s"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000_000, 10_000_000])
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=FORMATS)
    args = parser.parse_args()
    print("| Rows | Format | First batch | Peak RSS | First `state_dict()` |")
    print("|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        names = write_images(Path(scratch))
        for count in args.rows:
            for format in args.formats:
                write_table(path := Path(scratch, f"rows.{format}"), names, count)
                with multiprocessing.get_context("spawn").Pool(1) as process:
                    result = process.apply(measure, (path, count))
                print(f"| {count:,} | {format} | {result} |", flush=True)


if __name__ == "__main__":
    main()
