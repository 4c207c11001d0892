"""A GPU's video engines, which decode runs of frames straight into its memory."""

import os
from collections.abc import Hashable

import numpy as np

from rocal import _native
from rocal.backends.base import Backend
from rocal.backends.memory import Buffer
from rocal.backends.probe import JobLabel
from rocal.backends.waiting import Work
from rocal.errors import DeviceError
from rocal.graph.open_file import OnDisk
from rocal.graph.rows import Rows
from rocal.loaders.decoders.video.asking import ranges_of, read_pieces
from rocal.loaders.decoders.video.index import VideoIndex
from rocal.loaders.decoders.video.library import Video

# By the name of FFmpeg's decoder. Their standards fix every bit of a picture.
_CODECS = {"h264": "h264", "hevc": "hevc", "vp9": "vp9", "libdav1d": "av1"}
_PIXEL_FORMATS = ("yuv420p", "yuvj420p", "yuv420p10le")
_NO_VERSION = (0, 0, 0, 0)
_MAX_REFUSALS = 1 << 16  # That are remembered.


def engines_of(backend: Backend) -> "Engines":
    return backend.service(Engines, lambda: Engines(backend))


class Engines:
    """One back end's video engines. Each run has a native thread, which feeds a decoder and mostly
    sleeps."""

    def __init__(self, backend: Backend) -> None:
        self._native = backend.open_video_engine()
        self.lanes = self._native.useful_sessions() if self._native else 0  # Runs at once.
        self._threads = backend.start_threads(self.lanes, backend.threads)
        self._refused: set[Hashable] = set()  # Codings, and the digests of single videos.

    def can_decode(self, index: VideoIndex) -> bool:
        is_usual = index.codec in _CODECS and index.pixel_format in _PIXEL_FORMATS
        if not (self._native and is_usual and index.access == "direct") or index.interlaced:
            return False
        return not self._refused or self._refused.isdisjoint([_coding(index), index.digest])

    def decode(
        self, backend: Backend, rows: Rows, video: Video, memory: Buffer, offsets: dict[int, int]
    ) -> Work[float | None]:
        """Returns the seconds that it took, or None if software must decode the frames instead."""
        assert self._native
        (file, index), numbers = video, list(offsets)
        run = index.run_for(numbers)
        stored = index.packets[run]
        packets = np.c_[stored["offset"], stored["size"], np.zeros(len(stored), np.int64)]
        targets = [memory.address + offset for offset in offsets.values()]
        packets[index.frames["packet"][numbers] - run.start, 2] = targets
        path, version, pieces = "", index.stamp or _NO_VERSION, []
        if isinstance(file, OnDisk):
            path = file.path
            packets[:, 0] += file.offset
        else:
            pieces = yield from read_pieces(backend, rows, file, ranges := ranges_of(stored))
            shifts = np.array([each.data.ctypes.data - each.offset for each in pieces])
            packets[:, 0] += shifts[ranges[:, 0].searchsorted(packets[:, 0], "right") - 1]
        codec, *numbers = _coding(index)
        coding = _native.VideoCoding(getattr(_native.VideoCodec, codec), *numbers)
        extradata, owned = bytes.fromhex(index.extradata), (memory, pieces)
        job = self._native.job(coding, extradata, os.fsencode(path), version, packets, owned)
        yield from backend.wait_for(job, JobLabel(False, ["decode video"], True), self._threads)
        made, kept = self._native.decoders()
        backend.counters.update(video_decoders_made=made, video_decoders=kept)
        return None if self._has_failed(job, index) else job.thread_seconds()

    def _has_failed(self, job: _native.Job, index: VideoIndex) -> bool:
        try:
            causes = [cause for _, _, cause in job.failures().values()]
        except _native.GpuError as error:
            raise DeviceError(str(error)) from None
        except RuntimeError:  # There is no descriptor for the file. A worker has its own.
            return True
        if causes and len(self._refused) < _MAX_REFUSALS:
            is_coding = _native.UNSUPPORTED_CODING in causes
            self._refused.add(_coding(index) if is_coding else index.digest)
        return bool(causes)

    def close(self) -> None:
        self._threads.close()
        if self._native:
            self._native.close()


def _coding(index: VideoIndex) -> tuple[str, int, int, int]:
    return _CODECS[index.codec], index.size[0], index.size[1], index.bits
