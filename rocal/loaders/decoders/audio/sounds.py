"""A batch's audio files: first their headers, and then the samples that later ops turn out to need.

libsndfile tells a file's length from its header and seeks exactly, so its files are decoded last,
and only in a window. FFmpeg can do neither for lossy files, so they are decoded at once.
"""

import os
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, TypeVar

import numpy as np

from rocal import _native, limits
from rocal._dtypes import Array
from rocal._extras import import_extra
from rocal.backends.arrays import starts_of
from rocal.backends.base import Backend
from rocal.backends.memory import Buffer
from rocal.backends.tasks import BadSamples
from rocal.backends.waiting import Work, at_a_time
from rocal.graph.open_file import Elsewhere, OnDisk, OpenFile, Piece, in_memory
from rocal.graph.rows import Rows
from rocal.loaders.decoders.video.asking import LEAST_BYTES, SHORT_BYTES, ask, read_pieces
from rocal.loaders.decoders.video.index import BadVideo
from rocal.loaders.decoders.video.messages import AudioDecoding, Reply
from rocal.types import DType

# In the order of Library in csrc/cpu/codecs/libsndfile.h.
_FUNCTIONS = ("open_virtual", "seek", "readf_float", "error", "strerror", "close")
_VALUE_BYTES = np.dtype(DType.FLOAT32).itemsize
_FILES_AT_ONCE = 64

T = TypeVar("T")
Place = tuple[bytes, int, int]  # As a SoundPlace of csrc/cpu/formats/sound_file.h.


@cache
def libsndfile() -> list[int]:
    """The addresses of its functions, in the copy that the package soundfile has loaded."""
    soundfile = import_extra("soundfile", "audio")
    found = (soundfile._ffi.addressof(soundfile._snd, f"sf_{name}") for name in _FUNCTIONS)
    return [int(soundfile._ffi.cast("uintptr_t", each)) for each in found]


class TimeRanges(NamedTuple):
    """The part of each file that the decoder was asked for, in seconds. See AudioDecoding."""

    starts: Array
    durations: Array | None
    on_file_clock: bool

    def of_row(self, row: int) -> AudioDecoding:
        duration = None if self.durations is None else float(self.durations[row])
        return AudioDecoding(float(self.starts[row]), duration, self.on_file_clock)


class _Decoded(NamedTuple):
    """The windows that were decoded before a bad file ended a try at the batch."""

    windows: Array  # Each row's sample, start and length.
    addresses: Array
    buffer: Buffer


@dataclass
class Sounds:
    """For each row: where its file lies, and which of its samples the decoder gives."""

    places: list[Place]
    headers: Array  # [N, 3]: a length, channels and a rate.
    is_decoded: Array  # Whether the place has float32 samples, and not a file.
    starts: Array
    lengths: Array
    owners: list[object]  # They keep the memory that places point to.

    @property
    def channels(self) -> Array:
        return self.headers[:, 1]

    @property
    def rates(self) -> Array:
        return self.headers[:, 2]

    def decode(
        self, backend: Backend, rows: Rows, starts: Array, lengths: Array, downmix: bool
    ) -> Work[Array]:
        """Decodes a window of each row, and returns them end to end.

        `starts` and `lengths` are in samples, and count from the start of the decoder's own range.
        """
        channels = np.ones_like(lengths) if downmix else self.channels
        rows.refuse_where(
            lengths * channels > limits.current().audio_samples,
            lambda row: f"its sound is past {limits.current()._describe('audio_samples')}",
            "Cut it with fn.audio_crop, or give the decoder a duration",
        )
        sizes = lengths * channels * _VALUE_BYTES
        buffer = backend.host_memory.take(int(sizes.sum()))
        addresses = buffer.address + starts_of(sizes)
        table = np.c_[self.headers, self.is_decoded, self.starts + starts, lengths, addresses]
        now = _Decoded(np.c_[rows.sample_ids, self.starts + starts, lengths], addresses, buffer)
        places, earlier = list(self.places), rows.kept.pop((rows.node, _Decoded), None)
        # The windows that an earlier try at this batch decoded are copied, and not decoded again.
        for row in np.flatnonzero((earlier.windows == now.windows).all(axis=1)) if earlier else ():
            places[row] = b"", int(earlier.addresses[row]), 0
            table[row, :5] = lengths[row], channels[row], 0, True, 0
        owned = self.owners, buffer, earlier
        job = _native.decode_sounds(libsndfile(), places, table, downmix, owned)
        try:
            yield from backend.run_job(job, [str(rows.node)])
        except BadSamples as bad:
            now.windows[list(bad.faults)] = -1
            rows.kept[rows.node, _Decoded] = now
            raise
        return buffer.array().view(np.float32)


def open_sounds(
    backend: Backend, rows: Rows, files: list[OpenFile], time_ranges: TimeRanges
) -> Work[Sounds]:
    """Reads the headers of a batch's files, and has workers decode those that need FFmpeg."""
    elsewhere = {row: file for row, file in enumerate(files) if isinstance(file, Elsewhere)}
    fetched = yield from _for_each(
        rows, {n: _fetch(backend, rows, f) for n, f in elsewhere.items()}
    )
    places = [
        _on_disk(f) if isinstance(f, OnDisk) else _in_memory(fetched[n].data)
        for n, f in enumerate(files)
    ]
    headers, owners = np.zeros((len(files), 3), np.int64), list[object](fetched.values())
    job = _native.read_sound_headers(libsndfile(), places, headers, owners)
    yield from backend.run_job(job, [str(rows.node)], reads=True)
    is_decoded = headers[:, 0] == 0  # libsndfile gives no length for a file that is FFmpeg's.

    def decode_in_worker(row: int) -> Work[tuple[Reply, bytes]]:
        if (key := (rows.node, row, rows.sample_ids[row])) not in rows.kept:
            file = files[row]
            if isinstance(file, Elsewhere) and len(fetched[row].data) == file.size:
                file = in_memory(fetched[row].data)._replace(name=file.name)
            rows.kept[key] = yield from ask(backend, rows, file, time_ranges.of_row(row))
        return rows.kept[key]

    by_ffmpeg = np.flatnonzero(is_decoded).tolist()
    replies = yield from _for_each(rows, {row: decode_in_worker(row) for row in by_ffmpeg})
    for row, (reply, attached) in replies.items():
        (rate, channels), samples = reply.sound, np.frombuffer(attached, np.float32)
        headers[row], places[row] = (len(samples) // channels, channels, rate), _in_memory(samples)
        owners.append(samples)
    starts, lengths = _windows(headers, is_decoded, time_ranges)
    rows.refuse_where(
        (lengths < 1) & (time_ranges.starts > 0),
        lambda row: f"it has no sound from {time_ranges.starts[row]:g} s on",
        "Check start and duration",
    )
    rows.refuse_where(lengths < 1, "it has no samples")
    return Sounds(places, headers, is_decoded, starts, lengths, owners)


def _fetch(backend: Backend, rows: Rows, file: Elsewhere) -> Work[Piece]:
    """Fetches a whole file. Of a long file for FFmpeg it fetches only the start, because the worker
    asks for what else it needs."""
    if not file.size:
        raise BadVideo("the file is empty")
    nbytes = file.size if file.size <= SHORT_BYTES else LEAST_BYTES
    [piece] = yield from read_pieces(backend, rows, file, np.array([[0, nbytes]]))
    if nbytes < file.size and _native.suits_libsndfile(piece.data):
        [piece] = yield from read_pieces(backend, rows, file, np.array([[0, file.size]]))
    return piece


def _on_disk(file: OnDisk) -> Place:
    return os.fsencode(file.path), file.offset, -1 if file.size is None else file.size


def _in_memory(data: Array) -> Place:
    return b"", data.ctypes.data, data.nbytes


def _for_each(rows: Rows, works: dict[int, Work[T]]) -> Work[dict[int, T]]:
    """Runs the work of several rows at once, and then refuses the rows whose files are bad."""
    results, causes = dict[int, T](), dict[int, str]()

    def run_one(row: int) -> Work[None]:
        try:
            results[row] = yield from works[row]
        except BadVideo as bad:
            causes[row] = str(bad)

    yield from at_a_time(map(run_one, works), _FILES_AT_ONCE)
    if causes:
        rows.refuse(causes)
    return results


def _windows(headers: Array, is_decoded: Array, time_ranges: TimeRanges) -> tuple[Array, Array]:
    """Each row's start and length, in samples. What FFmpeg decoded is cut to its range already."""
    whole, rates = headers[:, 0], headers[:, 2]
    starts = np.rint(time_ranges.starts * rates).astype(np.int64)
    lengths = whole - starts
    if time_ranges.durations is not None:
        wanted = np.rint(time_ranges.durations * rates).astype(np.int64)
        lengths = wanted if time_ranges.on_file_clock else np.minimum(wanted, lengths)
    return np.where(is_decoded, 0, starts), np.where(is_decoded, whole, lengths)
