"""fn.decoders.audio.

It adds three nodes: one opens the files, one gives the samples, and one gives their rates.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from rocal._dtypes import Array
from rocal.backends.base import Backend
from rocal.backends.waiting import Work
from rocal.errors import ArgumentError
from rocal.graph.actions import Compute, Read
from rocal.graph.arguments import (
    PerSample,
    check_frames,
    flag,
    is_zero,
    number,
    per_sample,
)
from rocal.graph.array_steps import ArrayValue, OnDevice, ReadStep, Signal
from rocal.graph.declare import op, sharing, standing_for
from rocal.graph.info import TensorInfo
from rocal.graph.node import Edge
from rocal.graph.rows import Rows
from rocal.loaders.decoders.audio.sounds import Sounds, TimeRanges, libsndfile, open_sounds
from rocal.loaders.decoders.decoder import one_file_each
from rocal.loaders.decoders.reader_arguments import agree_with_reader
from rocal.loaders.decoders.video.edges import VideoEdge
from rocal.loaders.sampling.arguments import (
    SAMPLING_ARGUMENTS,
    sampling_arguments,
    take_pad_last_batch_repeated,
    take_sampling,
)
from rocal.loaders.stores.registry import Path
from rocal.nodes.support.array_steps import converted
from rocal.nodes.support.sound import RATES, float_dtype, lobes_for, resampled
from rocal.types import DecodeSize, DType

__all__ = ["audio"]

_LATEST_SECONDS = 1e9
_HINTS = (
    *("file_root", "file_list_path", "pad_last_batch_repeated", "bytes_per_sample_hint", "seed"),
    *("decode_size_policy", "max_decoded_samples", "max_decoded_channels"),
)


class AudioEdge(Edge):
    """Waveforms. `sample_rate` is a further edge, with the rate of each as float32."""

    def __init__(self, opened: Edge) -> None:
        name = opened.node.name
        super().__init__(_samples(opened, name=f"{name}.samples").node)
        self.sample_rate = _rates(opened, name=f"{name}.sample_rate")


@dataclass(frozen=True, kw_only=True)
class _OpenSounds(Read):
    """Opens each row's file, and gives a Sounds. It also holds the arguments that the two nodes
    after it need."""

    rate: float | None
    downmix: bool
    lobes: int
    dtype: DType

    def rates(self, sounds: Sounds) -> Array:
        return sounds.rates if self.rate is None else np.full(len(sounds.rates), self.rate)


@op("decoders.audio", hints=(*_HINTS, *SAMPLING_ARGUMENTS))
@sharing(sampling_arguments)
def _open(
    files: Edge,
    *,
    sample_rate: float | None = None,
    downmix: bool = False,
    start: PerSample | None = None,
    duration: PerSample | None = None,
    during: Edge | None = None,
    quality: float = 50.0,
    dtype: DType | str = DType.FLOAT32,
    file_root: Path = "",
    file_list_path: Path = "",
    pad_last_batch_repeated: bool | None = None,
    decode_size_policy: DecodeSize | str | None = None,
    max_decoded_samples: int | None = None,
    max_decoded_channels: int | None = None,
    bytes_per_sample_hint: Sequence[int] = (),
    seed: int | None = None,
    **options: Any,
) -> Read:
    """Decodes WAV, FLAC, MP3, Vorbis, Opus or AAC files, or the sound of videos.

    Each waveform is [samples, channels], of the float type `dtype`, with full scale at 1. `downmix`
    gives the mean of the channels, as [samples, 1]. With `sample_rate` the sound is resampled to
    that rate, and `quality` is as in `fn.resample`. The result has a further edge, `sample_rate`,
    with each waveform's rate.

    `start` and `duration` choose a part of each file, in seconds, and only that part is read. To
    get the sound that goes with each clip of a video, pass the result of `fn.decoders.video` as
    `during`.

    The arguments from `file_root` on are for rocAL's scripts. Those that repeat the reader's must
    agree with them. `seed` and those that size rocAL's buffers are ignored. See docs/audio.md.
    """
    take_sampling(options)
    take_pad_last_batch_repeated(pad_last_batch_repeated)
    agree_with_reader(files, file_root=file_root, file_list_path=file_list_path)
    one_file_each(files)
    libsndfile()
    time_ranges = _time_ranges(start, duration, during)
    open_files = files.node.opener()

    def read(backend: Backend, rows: Rows) -> Work[Sounds]:
        wanted = time_ranges(rows)
        opened = yield from open_files(backend, rows)
        return (yield from open_sounds(backend, rows, opened, wanted))

    keeps_rate = sample_rate is None or is_zero(sample_rate)
    return _OpenSounds(
        TensorInfo.opaque(),
        read,
        rate=None if keeps_rate else number("sample_rate", sample_rate, *RATES),
        downmix=flag("downmix", downmix),
        lobes=lobes_for(quality),
        dtype=float_dtype("dtype", dtype),
    )


def _time_ranges(start: object, duration: object, times: object) -> Callable[[Rows], TimeRanges]:
    """Checks `start`, `duration` and `during`, and returns a function that gives a batch's ranges.

    `times` is the edge with the timestamps of a clip's frames, or None.
    """
    check_frames([start, duration], None)
    first = per_sample("start", 0 if start is None else start, 0, _LATEST_SECONDS)
    length = None if duration is None else per_sample("duration", duration, 1e-6, _LATEST_SECONDS)
    if times is not None:
        if not isinstance(times, Edge) or times.node.op.op_name != "readers.timestamps":
            raise ArgumentError("during must be the result of fn.decoders.video")
        if start is not None:
            raise ArgumentError("give start or during, not both")
        if times.info.sequence_length == 1 and not length:
            raise ArgumentError("a single frame has no length, so give a duration too")

    def time_ranges(rows: Rows) -> TimeRanges:
        starts, durations = rows.pair(first(rows), length(rows) if length else 0, np.float64)
        if not isinstance(times, Edge):
            return TimeRanges(starts, durations if length else None, on_file_clock=False)
        starts, frames = rows[times].min(axis=1), rows[times].shape[1]
        if not length:  # The last frame lasts as long as the others do.
            durations = (rows[times].max(axis=1) - starts) * frames / (frames - 1)
            rows.refuse_where(
                durations <= 0, "its clip is one frame", "Give the decoder a duration"
            )
        return TimeRanges(starts, durations, on_file_clock=True)

    return time_ranges


def _open_action(opened: Edge) -> _OpenSounds:
    assert isinstance(opened.node.action, _OpenSounds)
    return opened.node.action


@op("decoders.audio_samples")
def _samples(opened: Edge) -> Compute:
    action = _open_action(opened)

    def step(rows: Rows) -> ArrayValue:
        sounds: Sounds = rows[opened]
        own_rows = rows.seen_by(opened.node)

        def window(starts: Array, lengths: Array) -> ReadStep:
            shapes = np.column_stack(
                [lengths, sounds.channels.clip(1, 1 if action.downmix else None)]
            )
            read = partial(
                sounds.decode,
                rows=own_rows,
                starts=starts,
                lengths=lengths,
                downmix=action.downmix,
            )
            return ReadStep(DType.FLOAT32, shapes, read, node=opened.node)

        sound: ArrayValue = window(np.zeros_like(sounds.lengths), sounds.lengths)
        sound.narrowed = window
        if action.rate and (sounds.rates != action.rate).any():
            sound = resampled(own_rows, sound, (sounds.rates, action.rate), action.lobes)
        return converted(sound, action.dtype)

    info = TensorInfo.numbers(action.dtype, (None, 1 if action.downmix else None)).as_list()
    signal = Signal(lambda rows: action.rates(rows[opened]))
    return Compute(info, step, on_device=OnDevice((), step, signal, required=True))


@op("decoders.audio_rates")
def _rates(opened: Edge) -> Compute:
    action, info = _open_action(opened), TensorInfo.numbers(DType.FLOAT32)
    return Compute(info, lambda rows: action.rates(rows[opened]).astype(np.float32))


@standing_for(_open)
def audio(*inputs: Any, **arguments: Any) -> AudioEdge:
    if isinstance(clips := arguments.get("during"), VideoEdge):
        arguments["during"] = clips.timestamps  # So the frames need not be decoded for the sound.
    return AudioEdge(_open(*inputs, **arguments))
