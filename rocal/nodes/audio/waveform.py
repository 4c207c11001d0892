"""Ops on waveforms. docs/audio.md has examples."""

from dataclasses import replace
from typing import Any

import numpy as np

from rocal._dtypes import Array
from rocal.errors import ArgumentError
from rocal.graph.actions import Compute
from rocal.graph.arguments import (
    PerSample,
    check_frames,
    edge_of,
    integer,
    number,
    per_sample,
    per_sample_or_range,
)
from rocal.graph.array_steps import ArrayValue, HostArrays, KernelStep, Signal
from rocal.graph.declare import op, standing_for
from rocal.graph.info import Axis, TensorInfo
from rocal.graph.node import Edge
from rocal.graph.rows import Rows
from rocal.nodes.support.array_steps import TEAM_SUMS_BYTES, arithmetic, summary, window_of
from rocal.nodes.support.sound import (
    RATES,
    audio_action,
    float_dtype,
    lobes_for,
    resampled,
    time_axis,
    waveform_info,
    waveform_sizes,
)
from rocal.types import AudioBorder, DType, Layout

__all__ = [
    "add_noise",
    "audio_crop",
    "audio_lengths",
    "gain",
    "nonsilent_region",
    "preemphasis_filter",
    "resample",
]

_MAX_DECIBELS = 200
_LONGEST = 2**30
# Which of a waveform's samples stands before its start. For the kernel, -1 means silence.
_SAMPLE_BEFORE = {AudioBorder.ZERO: -1, AudioBorder.CLAMP: 0, AudioBorder.REFLECT: 1}

Decibels = PerSample | tuple[float, float] | list[float]


@op(hints=("resample_hint",))
def resample(
    sound: Edge,
    *,
    resample_rate: PerSample,
    input_rate: PerSample | None = None,
    quality: float = 50.0,
    output_datatype: DType | str = DType.FLOAT32,
    resample_hint: float = -1,
) -> Compute:
    """Changes a waveform's rate to `resample_rate`, in samples a second, without aliasing.

    n samples become ceil(n * resample_rate / input_rate). `input_rate` is known if the waveform
    comes from `fn.decoders.audio`. The filter is a sinc under a Hann window, whose cut-off is half
    of the lower rate. It has 16 lobes a side at a `quality` of 50, 3 at 0 and 64 at 100.
    """
    info, signal = waveform_info(sound), sound.node.signal
    check_frames([resample_rate, input_rate], None)
    new, lobes = per_sample("resample_rate", resample_rate, *RATES), lobes_for(quality)
    old = signal.rate if signal else None
    if input_rate is not None:
        old = per_sample("input_rate", input_rate, *RATES)
    if not old:
        raise ArgumentError(f"give input_rate, as the rate of {sound.node} is not known")
    axes = info.axes and (Axis(), *info.axes[1:])
    dtype = float_dtype("output_datatype", output_datatype)
    info = replace(info, dtype=dtype, axes=axes, padded=False)

    def step(rows: Rows, source: ArrayValue) -> ArrayValue:
        return resampled(rows, source, (old(rows), new(rows)), lobes)

    return audio_action([sound], step, info.as_list(), Signal(new))


@op()
def preemphasis_filter(
    sound: Edge,
    *,
    border: AudioBorder | str = AudioBorder.CLAMP,
    preemph_coeff: PerSample = 0.97,
    output_dtype: DType | str = DType.FLOAT32,
) -> Compute:
    """Lifts the high frequencies of each channel: y[t] = x[t] - preemph_coeff * x[t - 1].

    `border` says what comes before the first sample: x[0] for CLAMP, x[1] for REFLECT, and 0 for
    ZERO.
    """
    info = replace(waveform_info(sound), dtype=float_dtype("output_dtype", output_dtype))
    check_frames([preemph_coeff], None)
    coefficient = per_sample("preemph_coeff", preemph_coeff)
    before = _SAMPLE_BEFORE[AudioBorder._parse(border, "border")]

    def step(rows: Rows, source: ArrayValue) -> ArrayValue:
        lengths, channels = waveform_sizes(rows, source)
        sizes = source.counts, channels, np.minimum(before, lengths - 1)
        numbers = [coefficient(rows)]
        return KernelStep(DType.FLOAT32, source.shapes, "Preemphasis", [source], numbers, sizes)

    return audio_action([sound], step, info)


@op()
def gain(sound: Edge, *, gain_db: Decibels) -> Compute:
    """Multiplies a waveform by 10 ** (gain_db / 20). Nothing is clipped.

    `gain_db` is a number, an edge, or a [lower, upper] range to draw from for each sample.
    """
    info = replace(waveform_info(sound), dtype=DType.FLOAT32)
    check_frames([gain_db], None)
    decibels = per_sample_or_range("gain_db", gain_db, -_MAX_DECIBELS, _MAX_DECIBELS)

    def step(rows: Rows, source: ArrayValue) -> ArrayValue:
        factors = np.full(len(rows), 10 ** (np.asarray(decibels(rows), np.float64) / 20))
        each = HostArrays(DType.FLOAT64, np.empty((len(rows), 0), np.int64), factors)
        return arithmetic("*", [source, each], DType.FLOAT32, DType.FLOAT32)

    return audio_action([sound], step, info)


@op()
def add_noise(sound: Edge, noise: Edge | None = None, *, snr_db: Decibels) -> Compute:
    """Adds noise whose mean power is `snr_db` decibels below that of the waveform.

    `snr_db` is a number, an edge, or a [lower, upper] range to draw from for each sample. The noise
    is white and Gaussian, unless `noise` is a second waveform. That is repeated or cut to the
    first's length, and must have its rate, and its channels or one.
    """
    info = replace(waveform_info(sound), dtype=DType.FLOAT32)
    check_frames([snr_db], None)
    decibels = per_sample_or_range("snr_db", snr_db, -_MAX_DECIBELS, _MAX_DECIBELS)
    sources = [sound] if noise is None else [sound, noise]
    if noise is not None:
        waveform_info(noise, "noise")
    rates = [each.rate for edge in sources if (each := edge.node.signal) and each.rate]

    def repeated(rows: Rows, source: ArrayValue, channels: Array, other: ArrayValue) -> ArrayValue:
        own_lengths, own_channels = waveform_sizes(rows, other)
        rows.refuse_where(
            (own_channels != 1) & (own_channels != channels),
            lambda row: f"it has {channels[row]} channels, and its noise has {own_channels[row]}",
            "Decode the noise with downmix=True",
        )
        if len(rates) == 2:
            first, second = rows.pair(rates[0](rows), rates[1](rows), np.float64)
            rows.refuse_where(
                first != second,
                lambda row: f"its rate is {first[row]:g}, and that of its noise is {second[row]:g}",
                "Decode both with one sample_rate",
            )
        sizes = source.counts, channels, own_lengths, own_channels
        return KernelStep(DType.FLOAT32, source.shapes, "Repeat", [other], (), sizes)

    def step(rows: Rows, source: ArrayValue, other: ArrayValue | None = None) -> ArrayValue:
        shapes, sizes, channels = source.shapes, [source.counts], waveform_sizes(rows, source)[1]
        if other:
            other = repeated(rows, source, channels, other)
        else:
            other = KernelStep(DType.FLOAT32, shapes, "WhiteNoise", (), [*rows.uniform(2)], sizes)
        level = 10 ** (np.asarray(decibels(rows), np.float64) / -20)
        parts = source, other, summary(source), summary(other)
        return KernelStep(DType.FLOAT32, shapes, "AddNoise", parts, [level], sizes)

    return audio_action(sources, step, info)


@op()
def audio_crop(sound: Edge, length: int, *, position: PerSample | None = None) -> Compute:
    """Cuts `length` samples from a waveform, or as many frames from a spectrogram.

    The start is random, unless `position` says where it is: from 0 for the very start to 1 for the
    very end. A shorter input is kept whole, and followed by zeros. Of a WAV or FLAC file,
    only what the window needs is read.
    """
    info, wanted = edge_of("numbers", sound).info, integer("length", length, 1, _LONGEST)
    check_frames([position], None)
    share, axis = per_sample("position", position, 0, 1, drawn=(0, 1)), time_axis(info)
    if info.rank == 0:
        raise ArgumentError(f"its input must be a waveform, but {sound.node} gives {info}")

    def step(rows: Rows, source: ArrayValue) -> ArrayValue:
        shapes, starts = source.shapes.copy(), np.zeros_like(source.shapes)
        lengths = waveform_sizes(rows, source)[0] if info.layout == Layout.NONE else shapes[:, axis]
        spare, shares = (lengths - wanted).clip(0), np.asarray(share(rows), np.float64)
        starts[:, axis] = shares * (spare + 1) if position is None else np.rint(shares * spare)
        shapes[:, axis] = wanted
        return window_of(source, starts, shapes, DType.FLOAT32)

    sides = info.sides and [wanted if n == axis else side for n, side in enumerate(info.sides)]
    return audio_action([sound], step, TensorInfo.numbers(DType.FLOAT32, sides, info.layout))


@op()
def audio_lengths(sound: Edge) -> Compute:
    """Counts the samples in each waveform, or the frames in each spectrogram, as int64.

    Call it before `fn.pad`, to tell a model where the padding starts.
    """
    info = edge_of("numbers", sound).info
    if info.rank == 0:
        raise ArgumentError(f"its input must be a waveform, but {sound.node} gives {info}")

    def evaluate(rows: Rows) -> Array:
        if info.shape:
            return np.full(len(rows), info.shape[time_axis(info)])
        return rows[sound].shapes[:, time_axis(info)].copy()

    return Compute(TensorInfo.numbers(DType.INT64), evaluate, only_shapes_of=[sound])


@op("nonsilent_region", hints=("reset_interval",))
def _region(
    sound: Edge,
    *,
    cutoff_db: PerSample = -60.0,
    reference_power: float = 0.0,
    window_length: int = 2048,
    reset_interval: int = 8192,
) -> Compute:
    """Finds the part of a mono waveform between its leading and its trailing silence.

    Returns its start and its length in samples, each as int32 [1], for `fn.slice`. The power at a
    time is the mean square of the `window_length` samples that end there. A window is loud enough
    if its power, in decibels relative to `reference_power`, is at least `cutoff_db`. A
    `reference_power` of 0 means the waveform's peak power. The region covers every window that is
    loud enough. If none is, both results are 0.
    """
    waveform_info(sound)
    check_frames([cutoff_db], None)
    cutoff = per_sample("cutoff_db", cutoff_db, -2 * _MAX_DECIBELS, _MAX_DECIBELS)
    reference = number("reference_power", reference_power, 0)
    window = integer("window_length", window_length, 1, _LONGEST)

    def step(rows: Rows, source: ArrayValue) -> ArrayValue:
        sizes = waveform_sizes(rows, source, mono=True)[0], window
        numbers = 10 ** (np.asarray(cutoff(rows), np.float64) / 10), reference
        shapes = np.full((len(rows), 1), 2)
        return KernelStep(
            DType.INT32, shapes, "NonsilentRegion", [source], numbers, sizes, TEAM_SUMS_BYTES
        )

    return audio_action([sound], step, TensorInfo.numbers(DType.INT32, (2,)))


@op("nonsilent_region.part")
def _part_of_region(region: Edge, place: int) -> Compute:
    info = TensorInfo.numbers(DType.INT32, (1,))
    return Compute(info, lambda rows: rows[region][:, place : place + 1].copy())


@standing_for(_region)
def nonsilent_region(*inputs: Any, **arguments: Any) -> tuple[Edge, Edge]:
    region = _region(*inputs, **arguments)
    name = region.node.name
    return (
        _part_of_region(region, 0, name=f"{name}.begin"),
        _part_of_region(region, 1, name=f"{name}.length"),
    )
