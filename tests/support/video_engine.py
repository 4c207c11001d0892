"""A stand-in for a GPU's video engine, for the emulated GPU, whose memory is the host's.

It takes packets through rocal's Bitstream, as the real one does. Then PyAV decodes them, and the
frames are laid out as NVDEC gives them.
"""

import os
from pathlib import Path

import av
import numpy as np

from rocal import _native
from rocal.backends.gpu.backend import GpuBackend
from rocal.backends.memory import bytes_at


class FakeEngine:
    def __init__(self, monkeypatch):
        self.packets = self.skipped = 0
        monkeypatch.setattr(GpuBackend, "open_video_engine", lambda _: self)
        monkeypatch.setattr(_native, "VideoCoding", lambda *coding: coding)

    def useful_sessions(self):
        return 2

    def decoders(self):
        return 0, 0

    def close(self):
        pass

    def job(self, coding, extradata, path, version, packets, owned):
        try:
            frames = dict(self._decode(coding[0], extradata, os.fsdecode(path), packets.tolist()))
        except (av.FFmpegError, RuntimeError):
            return _failing_job()
        if frames.keys() != set(packets[:, 2].tolist()) - {0}:
            return _failing_job()
        copies = [(target, data.ctypes.data, data.nbytes) for target, data in frames.items()]
        return _native.copy_bytes(*np.array(copies).T.copy(), (owned, frames))

    def _decode(self, codec, extradata, path, packets):
        stream = _native.Bitstream(codec, extradata)
        context = av.CodecContext.create(codec.name.replace("av1", "libdav1d"), "r")
        context.thread_count, frames = 1, []
        file = Path(path).read_bytes() if path else None
        for number, (offset, size, target) in enumerate(packets):
            data = file[offset : offset + size] if file else bytes_at(offset, size).tobytes()
            self.packets += 1
            if not target and stream.can_skip(data):
                self.skipped += 1
                continue
            packet = av.Packet(len(converted := stream.convert(data)))
            packet.update(converted)
            packet.pts = number
            frames += context.decode(packet)
        for frame in frames + context.decode(None):
            if target := packets[frame.pts][2]:
                yield target, _semi_planar(frame)


def _semi_planar(frame):
    bits = frame.format.components[0].bits
    dtype = "u1" if bits == 8 else "<u2"
    luma, *chroma = (
        np.frombuffer(p, dtype).reshape(p.height, -1)[:, : p.width] for p in frame.planes
    )
    return np.concatenate([luma.ravel(), np.stack(chroma, -1).ravel()]) << (-bits % 8)


def _failing_job():
    samples, arena = np.zeros(1, _native.ENCODED_SAMPLE), _native.Arena(0, 0)
    name, first = np.frombuffer(b"no such file\0", np.uint8), np.zeros(1, np.int64)
    return _native.read_files(b"/", name, first, first, arena, samples, None)
