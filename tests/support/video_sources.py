"""The same videos behind each kind of file field, and a short way to decode them."""

import gzip
import zipfile

import numpy as np

from rocal import fn
from support import outputs, pipeline
from support.record_files import delimited, framed, tar_bytes, write_tar

LOCAL = ["files", "tar", "tar.gz", "tfrecord", "parquet", "paths", "zip", "deflated", "python"]
REMOTE = ["urls", "remote tar", "remote zip"]


def field(kind, paths, folder, url=None):
    """Stores the videos in `folder`, which `url` serves. Returns a function that gives their
    edge."""
    contents = [path.read_bytes() for path in paths]
    names = [f"{number:03}{path.suffix}" for number, path in enumerate(paths)]
    root = url if kind in REMOTE else folder
    if kind.endswith(("tar", "tar.gz")):
        members = [
            member
            for n, data in enumerate(contents)
            for member in [(f"{n}.cls", b"%d" % n), (f"{n}.video", data), (f"{n}.txt", b"after")]
        ]
        if kind == "tar.gz":
            (folder / "a.tar.gz").write_bytes(gzip.compress(tar_bytes(members), 1))
            return lambda: fn.readers.webdataset(folder / "a.tar.gz")["video"]
        write_tar(folder / "a.tar", members)
        return lambda: fn.readers.webdataset(f"{root}/a.tar")["video"]
    if kind == "tfrecord":
        records = (_example("video", data) for data in contents)
        (folder / "a.tfrecord").write_bytes(b"".join(framed(each, _crc32c) for each in records))
        return lambda: fn.readers.tfrecord(folder / "a.tfrecord")["video"]
    if kind == "parquet":
        import pyarrow as pa
        import pyarrow.parquet as pq

        pq.write_table(pa.table({"video": contents}), folder / "a.parquet")
        return lambda: fn.readers.table(folder / "a.parquet")["video"]
    if kind == "python":
        return lambda: fn.external_source(samples=[(data,) for data in contents])[0]
    if kind in ("zip", "deflated", "remote zip"):
        method = zipfile.ZIP_DEFLATED if kind == "deflated" else zipfile.ZIP_STORED
        with zipfile.ZipFile(folder / "a.zip", "w", method) as archive:
            for name, data in zip(names, contents, strict=True):
                archive.writestr(name, data)
        return lambda: fn.readers.file(f"{root}/a.zip", file_filters="0*")[0]
    for name, data in zip(names, contents, strict=True):
        (folder / name).write_bytes(data)
    if kind == "files":
        return lambda: fn.readers.file(folder, file_filters="0*")[0]
    return lambda: fn.readers.table({"video": [f"{root}/{name}" for name in names]})["video"]


def _example(key, data):
    return delimited(
        1, delimited(1, delimited(1, key.encode()) + delimited(2, delimited(1, delimited(1, data))))
    )


def _crc32c(data):
    from rocal import _native

    return _native.crc32c(data, False)


def clips_of(files, *arguments, pipe=None, **decoder):
    """One epoch of clips, frame numbers and padding. `files()` gives the field."""

    def graph():
        clips = fn.decoders.video(files(), *arguments, **decoder)
        return clips, clips.frame_numbers, clips.padded

    return outputs(pipeline(graph, **{"num_threads": 2} | (pipe or {})))


def table_of(path, **columns):
    """A table whose rows all name one video, or each their own. A column of lists is a vector."""
    import pyarrow as pa

    def column(values):
        values = np.asarray(values)
        if values.ndim == 1:
            return values
        return pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1])

    count = len(next(iter(columns.values())))
    paths = [*map(str, path)] if isinstance(path, list) else [str(path)] * count
    return fn.readers.table(pa.table({"video": paths} | {k: column(v) for k, v in columns.items()}))
