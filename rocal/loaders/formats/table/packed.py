"""Keeps a text file's cells compressed, since a program may ask for any column at any time."""

import pyarrow as pa


class PackedRows:
    """Some rows, whose columns are unpacked one at a time."""

    def __init__(self, table: pa.Table) -> None:
        self._count, sink = len(table), pa.BufferOutputStream()
        options = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
        with pa.ipc.new_stream(sink, table.schema, options=options) as writer:
            writer.write_table(table)
        self._packed = sink.getvalue().to_pybytes()

    def __len__(self) -> int:
        return self._count

    def column(self, place: int) -> pa.ChunkedArray:
        options = pa.ipc.IpcReadOptions(included_fields=[place], use_threads=False)
        return pa.ipc.open_stream(self._packed, options=options).read_all().column(0)
