"""Decodes every frame of every video in a data set, for `rocal check`.

It asks the video workers directly. A reader would hold all of a clip's frames, and would start
again at the key frame for each batch.
"""

import os
from contextlib import closing

import numpy as np

from rocal.backends.base import Backend
from rocal.backends.cpu import CpuBackend
from rocal.backends.waiting import Work, at_a_time
from rocal.cli.data import Data
from rocal.cli.findings import Findings
from rocal.cli.location import READ_TIMEOUT
from rocal.cli.output import progress
from rocal.graph.headers import upright_sizes
from rocal.graph.open_file import OnDisk
from rocal.graph.rows import RowIds, Rows
from rocal.loaders.decoders.video.asking import ask, workers_of
from rocal.loaders.decoders.video.index import BadVideo, VideoIndex
from rocal.loaders.decoders.video.messages import Decoding, Indexing
from rocal.loaders.decoders.video.runs import bytes_of_a_frame
from rocal.loaders.formats.video.listing import list_videos
from rocal.runtime.scheduler import Scheduler

_VIDEOS_FOR_A_WORKER = 2


def sweep_videos(data: Data, threads: int, findings: Findings) -> None:
    root, list_path = (data.root, data.path) if data.lists_samples else (data.path, "")
    videos = list_videos(root, list_path, False)
    paths = [os.path.join(videos.root, name) for name in videos.names]
    # In a flat folder each video has a label of its own, which is not worth counting.
    labelled = data.lists_samples or any("/" in name for name in videos.names)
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
            findings.decoded += 1
            findings.sizes[height, width] += 1
            findings.frames += len(index.frames)
            findings.nbytes += index.stamp[0]
            if labelled:
                findings.labels[label] += 1
        findings.samples += 1

    with closing(backend), progress("Decoding", len(paths), "video") as bar:
        at_once = _VIDEOS_FOR_A_WORKER * backend.thread_count
        for _ in Scheduler(backend, READ_TIMEOUT).each(map(decode, paths, videos.labels), at_once):
            bar.update()


def _decode_video(backend: Backend, file: OnDisk) -> Work[VideoIndex]:
    """Indexes a video without the cache, and decodes all of its frames into one frame's memory."""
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
