"""Decodes every sample of a data set once. Unlike a pipeline, it has no stand-ins for bad ones."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from rocal import fn
from rocal.backends.cpu import CpuBackend
from rocal.backends.tasks import frame_bytes
from rocal.backends.waiting import Work
from rocal.cli.data import READ_TIMEOUT, VIDEO_FORMATS, Data, Format
from rocal.cli.output import progress
from rocal.compiler.program import Program
from rocal.errors import DataError, RocalError
from rocal.graph.headers import upright_sizes
from rocal.loaders.decoders.video.clips import workers_of
from rocal.loaders.decoders.video.index import BadVideo, VideoIndex, stored_index
from rocal.loaders.decoders.video.workers import (
    FRAMES_PER_REQUEST,
    Request,
    Workers,
    check_shortages,
)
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
    # Of the sound samples:
    labels: Counter[int] = field(default_factory=Counter)
    sizes: Counter[tuple[int, int]] = field(default_factory=Counter)  # Height and width.
    frames: int = 0
    nbytes: int = 0

    def blame(self, path: str, error: DataError) -> None:
        """Notes a file that stopped its reader."""
        cause = error.cause if error.path == shown(path) else error.problem
        self.damaged.append((shown(path), cause))


def check_all(data: Data, threads: int) -> Findings:
    findings = Findings()
    if data.shards:
        _sweep_shards(data, threads, findings)
        return findings
    try:
        (_sweep_videos if data.format in VIDEO_FORMATS else _sweep_files)(data, threads, findings)
    except DataError as error:
        # Only a list or annotations can be at fault.
        if not os.path.isfile(data.path) or is_url(data.root):
            raise
        findings.blame(data.path, error)
    return findings


def _sweep_shards(data: Data, threads: int, findings: Findings) -> None:
    """One by one, as a shard that cannot be indexed stops a reader."""
    findings.files = iter(data.shards)
    with progress("Decoding", len(data.shards), "shard", unit_scale=True) as bar:
        for shard in data.shards:
            try:
                program = _program(replace(data, shards=[shard]), findings)
            except DataError as error:
                if error.passing:
                    raise
                findings.blame(shard, error)
                findings.failed_shards[shard] = True
                bar.update()
                continue
            damaged = len(findings.damaged)
            _sweep_images(program, threads, findings, bar, 1 / len(program.table))
            if len(findings.damaged) > damaged:
                findings.failed_shards[shard] = False


def _sweep_files(data: Data, threads: int, findings: Findings) -> None:
    program = _program(data, findings)
    count = len(program.table)
    findings.files = map(program.table.path, range(count))
    with progress("Decoding", count, "image") as bar:
        _sweep_images(program, threads, findings, bar, 1)


def _program(data: Data, findings: Findings) -> Program:
    """Unoptimised, it decodes whole images, though it keeps only a pixel of each."""
    with Pipeline(1, optimize=False, distributed=False, read_timeout=READ_TIMEOUT) as pipe:
        edges = data.declare()
        images = fn.decoders.image(edges.samples, significant_bits=16)
        checked = [fn.crop(images, crop=(1, 1))]
        checked += [fn.shapes(edge) for edge in (edges.boxes, edges.masks) if edge is not None]
        labels = [] if edges.labels is None else [edges.labels]
        pipe.set_outputs(fn.shapes(images), fn.shapes(edges.samples), *checked, *labels)
    findings.class_names = edges.class_names
    return pipe.engine.program


def _sweep_images(
    program: Program, threads: int, findings: Findings, bar: Any, worth: float
) -> None:
    """Each sample moves the bar by `worth`."""
    with closing(CpuBackend(threads)) as backend:
        samples, step = range(len(program.table)), _FILES_FOR_A_THREAD * backend.thread_count
        for result in sweep(program, backend, samples, step, _BATCHES_AT_ONCE):
            findings.damaged += [(each.path, each.cause) for each in result.bad]
            for outputs in filter(None, result.batches):
                shapes, nbytes, last = (np.asarray(outputs[place].data) for place in (0, 1, -1))
                findings.sizes.update(map(tuple, shapes[:, :2].tolist()))
                findings.nbytes += int(nbytes.sum())
                if last.ndim == 1 and not outputs[-1].images:
                    findings.labels.update(last.tolist())
            findings.samples += (count := len(result.rows.samples) + len(result.bad))
            bar.update(min(count * worth, bar.total - bar.n))


def _sweep_videos(data: Data, threads: int, findings: Findings) -> None:
    """A reader would hold a clip's frames, and start again at the key frame for each batch."""
    listed = data.format == Format.VIDEO_LIST
    videos = list_videos(*((data.root, data.path) if listed else (data.path, "")), False)
    paths = [os.path.join(videos.root, name) for name in videos.names]
    # In a flat folder each video has a label of its own.
    labelled = listed or any("/" in name for name in videos.names)
    findings.class_names, findings.files = dict(enumerate(videos.class_names)), iter(paths)
    backend = CpuBackend(threads)
    workers = workers_of(backend)

    def decode(path: str, label: int) -> Work[None]:
        try:
            with TemporaryDirectory(prefix="rocal-", ignore_cleanup_errors=True) as folder:
                index = yield from _decode_video(workers, folder, os.path.abspath(path))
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


def _decode_video(workers: Workers, folder: str, path: str) -> Work[VideoIndex]:
    """Indexes it afresh in `folder`, and has every frame decoded over the one before."""

    def served(requests: list[Request]) -> Work[None]:
        yield workers.submit(requests)
        check_shortages(requests)
        if problem := next((request.problem for request in requests if request.problem), None):
            raise BadVideo(problem)

    about = {"folder": folder, "path": path}
    yield from served([Request(about)])
    if not (index := stored_index(Path(folder), path)):
        raise RocalError(f"cannot keep the index of {path} in {folder}: is it full?")
    frame = workers.memory.take(int(frame_bytes(*np.array([index.size, index.chroma_shift]))))
    keys, requests = index.frames["key"], []
    for group in np.split(np.arange(len(keys)), np.flatnonzero(np.diff(keys)) + 1):
        for first in range(0, len(group), FRAMES_PER_REQUEST):
            numbers = group[first : first + FRAMES_PER_REQUEST].tolist()
            wanted = {"frames": numbers, "offsets": [0] * len(numbers), "digest": index.digest}
            cost = len(numbers) * index.size[0] * index.size[1]
            requests.append(Request({**about, **wanted, "gpu": None}, frame, cost))
    yield from served(requests)
    return index
