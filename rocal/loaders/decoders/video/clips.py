"""Decodes a batch's clips into YUV planes, once it is known which frames each sample takes."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rocal import _native
from rocal._dlpack import CUDA
from rocal._dtypes import Array
from rocal.backends.base import Backend
from rocal.backends.memory import Buffer
from rocal.backends.tasks import BadSamples, Fault, Frames, frame_bytes
from rocal.backends.waiting import Work
from rocal.graph.rows import Rows
from rocal.loaders.decoders.video.colors import color_matrix
from rocal.loaders.decoders.video.index import VideoIndex
from rocal.loaders.decoders.video.workers import (
    FRAMES_PER_REQUEST,
    Request,
    Workers,
    check_shortages,
)
from rocal.types import Color, DecoderMode

# Small frames decode faster on the host's cores than they come back from NVDEC.
_HARDWARE_FROM_PIXELS = {
    DecoderMode.AUTO: 1280 * 720,
    DecoderMode.HARDWARE: 0,
    DecoderMode.SOFTWARE: np.inf,
}

_Offsets = dict[tuple[str, int], int]  # Where each frame goes, by its video's path and its number.


class WantedFrames(NamedTuple):
    """For each sample of a batch: its video, and which of that video's frames it takes."""

    paths: list[str]
    indexes: list[VideoIndex]
    numbers: Array  # [samples, frames].


class _Decoded(NamedTuple):
    """The frames of one try at a batch, which a try with some stand-ins does not decode again."""

    buffer: Buffer
    offsets: _Offsets
    indexes: dict[str, VideoIndex]


def _copy_known(backend: Backend, earlier: _Decoded, now: _Decoded) -> Work[_Offsets]:
    """Returns the frames that are left to decode."""
    left, copies = _Offsets(), []
    for frame, offset in now.offsets.items():
        index = now.indexes[frame[0]]
        if frame in earlier.offsets and earlier.indexes[frame[0]].digest == index.digest:
            source = earlier.buffer.address + earlier.offsets[frame]
            copies.append((now.buffer.address + offset, source, _frame_bytes(index)))
        else:
            left[frame] = offset
    if copies:
        targets, sources, sizes = np.array(copies).T.copy()
        owned = earlier.buffer, now.buffer
        yield from backend.run_job(_native.copy_bytes(targets, sources, sizes, owned), [])
    return left


def _frame_bytes(index: VideoIndex) -> int:
    return int(frame_bytes(np.array(index.size), np.array(index.chroma_shift)))


def workers_of(backend: Backend) -> Workers:
    return backend.service(Workers, lambda: Workers(backend.thread_count))


class ClipDecoder(NamedTuple):
    """Has worker processes decode frames. Each is decoded once, however many clips hold it."""

    index_folder: Callable[[str], Path]  # Of the video at a path.
    color: Color
    mode: DecoderMode

    def decode(self, backend: Backend, rows: Rows, wanted: WantedFrames) -> Work[Frames]:
        workers, node = workers_of(backend), str(rows.node)
        table, offsets, nbytes = self._lay_out(wanted)
        buffer = workers.memory.take(nbytes)
        indexes, key = dict(zip(wanted.paths, wanted.indexes, strict=True)), (rows.node, "frames")
        left = offsets
        if earlier := rows.kept.pop(key, None):
            left = yield from _copy_known(backend, earlier, _Decoded(buffer, offsets, indexes))
        requests = self._requests(backend, wanted, left, buffer)
        backend.counters["video_frames"] += len(left)
        try:
            yield workers.submit(requests)
        finally:
            for request in requests:
                request.wanted = False
        check_shortages(requests)
        failed = {
            (r.body["path"], n): r.problem for r in requests if r.problem for n in r.body["frames"]
        }
        sound = (
            {frame: at for frame, at in offsets.items() if frame not in failed}
            if failed
            else offsets
        )
        rows.kept[key] = _Decoded(buffer, sound, indexes)
        if bad := {
            row: Fault(node, problem)
            for row, path in enumerate(wanted.paths if failed else [])
            for number in wanted.numbers[row].tolist()
            if (problem := failed.get((path, number)))
        }:
            raise BadSamples(bad)
        orientations = np.repeat([index.orientation for index in wanted.indexes], table.shape[1])
        return Frames(buffer, table.reshape(-1), orientations)

    def _lay_out(self, wanted: WantedFrames) -> tuple[Array, _Offsets, int]:
        table, offsets, end = np.empty(wanted.numbers.shape, _native.YUV_FRAME), _Offsets(), 0
        for clip, path, index, numbers in zip(table, *wanted, strict=True):
            clip["size"], clip["chroma_shift"] = index.size, index.chroma_shift
            clip["matrix"] = color_matrix(index.color_space, index.full_range, self.color)
            nbytes = _frame_bytes(index)
            for number in numbers.tolist():
                if offsets.setdefault((path, number), end) == end:
                    end += nbytes
            clip["offset"] = [offsets[path, number] for number in numbers.tolist()]
        return table, offsets, end

    def _requests(
        self, backend: Backend, wanted: WantedFrames, offsets: _Offsets, buffer: Buffer
    ) -> list[Request]:
        """One for each key frame that decoding has to start at."""
        indexes = dict(zip(wanted.paths, wanted.indexes, strict=True))
        groups: dict[tuple[str, int], list[int]] = {}
        for path, number in offsets:
            groups.setdefault((path, int(indexes[path].frames["key"][number])), []).append(number)
        kind, device_id = backend.device
        least = _HARDWARE_FROM_PIXELS[self.mode] if kind == CUDA else np.inf
        requests = []
        for (path, key), group in groups.items():
            index = indexes[path]
            pixels = index.size[0] * index.size[1]
            for first in range(0, len(group), FRAMES_PER_REQUEST):
                numbers = group[first : first + FRAMES_PER_REQUEST]
                body = {
                    "folder": str(self.index_folder(path)),
                    "path": path,
                    "digest": index.digest,
                    "frames": numbers,
                    "offsets": [offsets[path, number] for number in numbers],
                    "gpu": device_id if pixels >= least else None,
                }
                packets = int(index.frames["packet"][numbers].max()) - key + 1
                requests.append(Request(body, buffer, packets * pixels))
        return requests
