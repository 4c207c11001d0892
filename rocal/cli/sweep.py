"""Decodes every sample of a data set once. Unlike a pipeline, it has no stand-ins for bad ones."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from rocal import fn
from rocal.backends.base import Backend
from rocal.backends.cpu import CpuBackend
from rocal.backends.waiting import Work, at_a_time
from rocal.cli.data import Data
from rocal.cli.formats.shards import Shards
from rocal.cli.output import progress
from rocal.cli.place import READ_TIMEOUT
from rocal.compiler.program import Program
from rocal.errors import DataError
from rocal.graph.headers import upright_sizes
from rocal.graph.open_file import OnDisk
from rocal.graph.rows import RowIds, Rows
from rocal.loaders.decoders.video.asking import ask, workers_of
from rocal.loaders.decoders.video.index import BadVideo, VideoIndex
from rocal.loaders.decoders.video.messages import Decoding, Indexing
from rocal.loaders.decoders.video.runs import bytes_of_a_frame
from rocal.loaders.formats.video.listing import list_videos
from rocal.loaders.stores.urls import is_url, shown
from rocal.pipeline import Pipeline
from rocal.runtime.evaluate import sweep
from rocal.runtime.scheduler import Scheduler

# Only encoded files are held for a batch. Each thread has room for one decoded image.
_FILES_FOR_A_THREAD, _BATCHES_AT_ONCE = 4, 3
_VIDEOS_FOR_A_WORKER = 2


@dataclass
class Findings:
    """What decoding a whole data set has shown."""

    samples: int = 0
    damaged: list[tuple[str, str]] = field(default_factory=list)  # Paths and reasons.
    # The shards that have damage, and for each whether it stopped the reader.
    failed_shards: dict[str, bool] = field(default_factory=dict)
    class_names: dict[int, str] = field(default_factory=dict)
    files: Iterator[str] | None = None  # Those that the reader takes, unless it cannot tell.
    has_objects: bool = False  # Whether the labels are those of objects.
    # Of the sound samples:
    labels: Counter[int] = field(default_factory=Counter)
    sizes: Counter[tuple[int, int]] = field(default_factory=Counter)  # Height and width.
    shapes: Counter[tuple[int, ...]] = field(
        default_factory=Counter
    )  # Of those that are no images.
    frames: int = 0
    nbytes: int = 0

    def blame(self, path: str, error: DataError) -> None:
        """Notes a file that stopped its reader."""
        cause = error.cause if error.path == shown(path) else error.problem
        self.damaged.append((shown(path), cause))


def check_all(data: Data, threads: int) -> Findings:
    findings = Findings()
    if isinstance(data, Shards):
        _sweep_shards(data, threads, findings)
        return findings
    try:
        (_sweep_videos if data.is_video else _sweep_files)(data, threads, findings)
    except DataError as error:
        # Only a list, a table or annotations can be at fault.
        if not (data.has_index and os.path.isfile(data.path)) or is_url(data.root):
            raise
        findings.blame(data.path, error)
    return findings


def _sweep_shards(data: Shards, threads: int, findings: Findings) -> None:
    """One by one, as a shard that cannot be indexed stops a reader."""
    findings.files = iter(data.shards)
    with progress("Decoding", len(data.shards), "shard", unit_scale=True) as bar:
        for shard in data.shards:
            try:
                checker = _checker(replace(data, shards=[shard]), findings)
            except DataError as error:
                if error.passing:
                    raise
                findings.blame(shard, error)
                findings.failed_shards[shard] = True
                bar.update()
                continue
            damaged = len(findings.damaged)
            _sweep_samples(checker, threads, findings, bar, 1 / len(checker.program.table))
            if len(findings.damaged) > damaged:
                findings.failed_shards[shard] = False


def _sweep_files(data: Data, threads: int, findings: Findings) -> None:
    checker = _checker(data, findings)
    table = checker.program.table
    findings.files = map(table.path, range(len(table)))
    with progress("Decoding", len(table), "sample") as bar:
        _sweep_samples(checker, threads, findings, bar, 1)


class _Checker(NamedTuple):
    """A program that reads all of each sample. Its outputs start with the shapes of the samples,
    as they are decoded and as they are stored, and end with their labels, if they have any."""

    program: Program
    labelled: bool
    size_axes: list[int]  # Those of the height and the width. Empty unless the samples are images.
    item_bytes: int  # As they are stored.


def _checker(data: Data, findings: Findings) -> _Checker:
    """Unoptimised, it decodes whole images and masks, though it keeps only a pixel of each."""
    with Pipeline(1, optimize=False, distributed=False, read_timeout=READ_TIMEOUT) as pipe:
        edges = data.declare()
        samples = edges.decoded()
        info, checked = samples.info, [fn.shapes(each) for each in edges.annotations]
        if info.is_images:
            checked.append(pixel := fn.crop(samples, crop=(1, 1)))
            checked += [] if edges.mask is None else [fn.follow(pixel, edges.mask)]
        checked += [] if edges.labels is None else [edges.labels]
        pipe.set_outputs(fn.shapes(samples), fn.shapes(edges.samples), *checked)
    findings.class_names, findings.has_objects = edges.class_names, bool(edges.annotations)
    return _Checker(
        pipe.engine.program,
        edges.labels is not None,
        [str(info.layout).index(side) - 1 for side in "HW"] if info.is_images else [],
        1 if edges.encoded else np.dtype(str(info.dtype)).itemsize,
    )


def _sweep_samples(
    checker: _Checker, threads: int, findings: Findings, bar: Any, worth: float
) -> None:
    """Each sample moves the bar by `worth`."""
    program = checker.program
    with closing(CpuBackend(threads)) as backend:
        samples, step = range(len(program.table)), _FILES_FOR_A_THREAD * backend.thread_count
        for result in sweep(program, backend, samples, step, _BATCHES_AT_ONCE):
            findings.damaged += [(each.path, each.cause) for each in result.bad]
            for outputs in filter(None, result.batches):
                count = len(result.rows.samples)
                shapes, stored = (np.asarray(each.data).reshape(count, -1) for each in outputs[:2])
                if checker.size_axes:
                    findings.sizes.update(map(tuple, shapes[:, checker.size_axes].tolist()))
                else:
                    findings.shapes.update(map(tuple, shapes.tolist()))
                findings.nbytes += int(stored.prod(axis=1).sum()) * checker.item_bytes
                if checker.labelled:
                    findings.labels.update(np.asarray(outputs[-1].data).ravel().tolist())
            findings.samples += (count := len(result.rows.samples) + len(result.bad))
            bar.update(min(count * worth, bar.total - bar.n))


def _sweep_videos(data: Data, threads: int, findings: Findings) -> None:
    """A reader would hold a clip's frames, and start again at the key frame for each batch."""
    listed = data.has_index
    videos = list_videos(*((data.root, data.path) if listed else (data.path, "")), False)
    paths = [os.path.join(videos.root, name) for name in videos.names]
    # In a flat folder each video has a label of its own.
    labelled = listed or any("/" in name for name in videos.names)
    findings.class_names, findings.files = dict(enumerate(videos.class_names)), iter(paths)
    backend = CpuBackend(threads)

    def decode(path: str, label: int) -> Work[None]:
        try:
            index = yield from _decode_video(backend, OnDisk(os.path.abspath(path)))
        except BadVideo as bad:
            findings.damaged.append((path, str(bad)))
        else:
            stored = np.array(index.size)
            height, width = upright_sizes(stored[0], stored[1], index.orientation).tolist()
            findings.sizes[height, width] += 1
            findings.frames += len(index.frames)
            findings.nbytes += index.stamp[0]
            findings.labels.update([label] if labelled else [])
        findings.samples += 1

    with closing(backend), progress("Decoding", len(paths), "video") as bar:
        at_once = _VIDEOS_FOR_A_WORKER * backend.thread_count
        for _ in Scheduler(backend, READ_TIMEOUT).each(map(decode, paths, videos.labels), at_once):
            bar.update()


def _decode_video(backend: Backend, file: OnDisk) -> Work[VideoIndex]:
    """Indexes it afresh, and has every frame decoded over the one before."""
    rows = Rows(0, 0, RowIds(np.zeros(1, np.int64)))
    _, stored = yield from ask(backend, rows, file, Indexing(None))
    index = VideoIndex.from_bytes(stored)
    frame = workers_of(backend).memory.take(bytes_of_a_frame(index, precise=False))
    keys = index.frames["key"]
    runs = np.split(np.arange(len(keys)), np.flatnonzero(np.diff(keys)) + 1)
    tasks = (Decoding(index, dict.fromkeys(numbers.tolist(), 0)) for numbers in runs)
    yield from at_a_time(
        (ask(backend, rows, file, task, frame) for task in tasks), backend.thread_count
    )
    return index
