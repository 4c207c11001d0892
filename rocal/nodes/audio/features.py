"""Spectrograms, and the features that are made from them. docs/audio.md has examples."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from rocal._dtypes import Array
from rocal.errors import ArgumentError
from rocal.graph.actions import Compute
from rocal.graph.arguments import as_list, edge_of, flag, integer, number
from rocal.graph.array_steps import ArrayValue, HostArrays, KernelStep, Signal
from rocal.graph.declare import op
from rocal.graph.info import Axis, TensorInfo
from rocal.graph.node import Edge, or_default
from rocal.graph.rows import Rows
from rocal.nodes.audio import matrices
from rocal.nodes.support.array_steps import summary
from rocal.nodes.support.sound import (
    RATES,
    audio_action,
    float_dtype,
    spectrogram_info,
    spectrogram_sizes,
    time_axis,
    waveform_info,
    waveform_sizes,
)
from rocal.types import DType, Layout, MelScale

__all__ = ["mel_filter_bank", "mfcc", "spec_augment", "spectrogram", "to_decibels"]

_HINTS = ("bytes_per_sample_hint", "seed")
_MAX_POINTS = 2**15
_MAX_PRIME = 4096  # A prime factor p of nfft costs p operations for each point.
_MAX_FILTERS = 4096
_MAX_MASKS = 256
_WORK_BYTES_PER_POINT = 2 * 2 * 8 * 4  # Two buffers of complex float32, for kLanes frames.


@op(hints=_HINTS)
def spectrogram(
    sound: Edge,
    *,
    nfft: int | None = None,
    window_length: int | None = None,
    window_step: int = 256,
    window_fn: str | Sequence[float] = (),
    power: int = 2,
    center_windows: bool = True,
    reflect_padding: bool = True,
    layout: Layout | str = Layout.NFT,
    output_dtype: DType | str = DType.FLOAT32,
    bytes_per_sample_hint: Sequence[int] = (),
    seed: int = -1,
) -> Compute:
    """Makes the spectrogram of a mono waveform, by a short-time Fourier transform.

    `power` is 2 for the power, or 1 for the magnitude. The result is [nfft // 2 + 1, frames], or
    with `layout="NTF"` the other way round. A frame has `window_length` samples, padded with zeros
    to `nfft`. The window has 512 by default, or `nfft` if that is less. `nfft` is the window's
    length by default, and need not be a power of two.

    Frame t is centred on sample t * `window_step`, so n samples give n // window_step + 1 frames.
    Past its ends the waveform is reflected, or with `reflect_padding=False` is 0. With
    `center_windows=False`, frame t starts at that sample, and only the frames that fit are made.

    `window_fn` is "hann" or "hamming" as torch and librosa have them, "rectangular", or a list of
    weights. The default is rocAL's and DALI's: a Hann window that is shifted by half a sample.
    """
    info, signal = waveform_info(sound), sound.node.signal or Signal()
    weights = _window(window_fn, window_length, nfft)
    length, hop = len(weights), integer("window_step", window_step, 1, 2**30)
    points = integer("nfft", or_default("nfft", nfft, length), length, _MAX_POINTS)
    if (prime := matrices.largest_prime_factor(points)) > _MAX_PRIME:
        raise ArgumentError(
            f"nfft has the prime factor {prime}, and may have none over {_MAX_PRIME}"
        )
    centred = flag("center_windows", center_windows)
    reflects = flag("reflect_padding", reflect_padding)
    order = Layout._parse(layout, "layout", (Layout.NFT, Layout.NTF))
    exponent = integer("power", power, 1, 2)
    bins, roots = points // 2 + 1, matrices.roots_of_unity(points)
    margin = length // 2 if centred else 0  # How far the first frame starts before the waveform.
    work_bytes = _WORK_BYTES_PER_POINT * (points if points % 2 else points // 2)

    def frames_in(samples: Array | int) -> Array | int:
        return (samples - (0 if centred else length)) // hop + 1

    def step(rows: Rows, source: ArrayValue) -> ArrayValue:
        lengths = waveform_sizes(rows, source, mono=True)[0]
        rows.refuse_where(
            (frames := np.asarray(frames_in(lengths))) < 1,
            lambda row: f"it has {lengths[row]} samples, and a window takes {length}",
            "Pad it first, or leave center_windows on",
        )
        shapes = np.full((len(rows), 2), bins)
        shapes[:, time_axis(result)] = frames
        strides = (frames, 1) if order == Layout.NFT else (1, bins)
        sizes = lengths, frames, points, length, hop, margin, reflects, exponent
        sources = source, *(HostArrays.for_all(each, len(rows)) for each in (weights, roots))
        return KernelStep(
            DType.FLOAT32, shapes, "Spectrogram", sources, (), (*sizes, *strides), work_bytes
        )

    time = info.axes[0] if info.axes else Axis()
    if time.size is not None and frames_in(time.size) < 1:
        raise ArgumentError(f"its input has {time.size} samples, and a window takes {length}")
    frames = Axis(uniform=time.uniform) if time.size is None else Axis.of(int(frames_in(time.size)))
    dtype = float_dtype("output_dtype", output_dtype)
    axes = (Axis.of(bins), frames) if order == Layout.NFT else (frames, Axis.of(bins))
    result = replace(TensorInfo.numbers(dtype, layout=order), axes=axes, padded=info.padded)
    return audio_action([sound], step, result, signal._replace(nfft=points))


def _window(window_fn: object, length: object, nfft: object) -> Array:
    given = [] if isinstance(window_fn, str) else as_list(window_fn)
    listed = [number("window_fn", weight) for weight in given]
    usual = len(listed) or min(512 if nfft is None else integer("nfft", nfft, 1), 512)
    count = integer("window_length", or_default("window_length", length, usual), 1, _MAX_POINTS)
    if listed and len(listed) != count:
        raise ArgumentError(f"window_fn has {len(listed)} weights, and window_length is {count}")
    if not isinstance(window_fn, str):
        return np.array(listed or matrices.cosine_window(count, 0.5, offset=0.5), np.float32)
    if window_fn not in matrices.WINDOWS:
        names = ", ".join(map(repr, matrices.WINDOWS))
        raise ArgumentError(f"window_fn must be weights or one of {names}, not {window_fn!r}")
    return matrices.cosine_window(count, matrices.WINDOWS[window_fn]).astype(np.float32)


@op(hints=_HINTS)
def mel_filter_bank(
    spectra: Edge,
    *,
    nfilter: int = 128,
    sample_rate: float | None = None,
    freq_low: float = 0.0,
    freq_high: float = 0.0,
    mel_formula: MelScale | str = MelScale.SLANEY,
    normalize: bool = True,
    output_datatype: DType | str = DType.FLOAT32,
    bytes_per_sample_hint: Sequence[int] = (),
    seed: int = -1,
) -> Compute:
    """Turns a spectrogram into a mel spectrogram with `nfilter` bins.

    Each is the sum of the input's bins under a triangle. The triangles are evenly spaced in mels,
    from `freq_low` to `freq_high` hertz, where a `freq_high` of 0 means half of the rate.
    `sample_rate` is that of the waveform by default. `mel_formula` is "slaney" or "htk".
    `normalize` gives each triangle an area of 1. The defaults give librosa's and Whisper's filters.
    """
    info, signal = spectrogram_info(spectra), spectra.node.signal or Signal()
    count = integer("nfilter", nfilter, 1, _MAX_FILTERS)
    scale = MelScale._parse(mel_formula, "mel_formula")
    low, high = number("freq_low", freq_low, 0), number("freq_high", freq_high, 0)
    stated = None if sample_rate is None else number("sample_rate", sample_rate, *RATES)
    by_area = flag("normalize", normalize)
    if not (stated or signal.rate):
        raise ArgumentError(f"give sample_rate, as the rate of {spectra.node} is not known")

    def bank(rate: float, bins: int) -> Array:
        top = high or rate / 2
        if not low < top <= rate / 2:
            raise ArgumentError(
                f"the filters are to reach from {low:g} to {top:g} Hz, and a rate of {rate:g} has "
                f"0 to {rate / 2:g}"
            )
        nfft = signal.nfft or 2 * (bins - 1)
        if bins != nfft // 2 + 1 or bins < 2:
            raise ArgumentError(f"it has {bins} bins, and the filters need all of a spectrogram's")
        return matrices.mel_bank(rate, nfft, count, (low, top), scale, by_area)

    if stated and (bins := info.named_axes["F"].size):
        bank(stated, bins)
    rates = (lambda rows: stated) if stated else signal.rate
    assert rates
    return _projection(spectra, count, rates, bank, float_dtype("output_datatype", output_datatype))


@op()
def mfcc(
    spectra: Edge,
    *,
    n_mfcc: int = 20,
    normalize: bool = True,
    lifter: float = 0.0,
    output_dtype: DType | str = DType.FLOAT32,
) -> Compute:
    """The first `n_mfcc` cepstral coefficients of a mel spectrogram that is in decibels.

    Coefficient k of a frame x with n bins is the sum of x[i] * cos(pi * k * (i + 0.5) / n).
    `normalize` makes that transform orthonormal, as librosa and torchaudio do. A `lifter` L then
    multiplies it by 1 + L / 2 * sin(pi * (k + 1) / L).
    """
    count, lifting = integer("n_mfcc", n_mfcc, 1, _MAX_FILTERS), number("lifter", lifter, 0)
    orthonormal = flag("normalize", normalize)

    def transform(rate: float, bins: int) -> Array:
        if not count <= bins <= _MAX_POINTS:
            raise ArgumentError(f"it has {bins} bins, and n_mfcc is {count}")
        return matrices.cosine_transform(bins, count, orthonormal, lifting)

    if bins := spectrogram_info(spectra).named_axes["F"].size:
        transform(0, bins)
    return _projection(
        spectra, count, lambda rows: 0, transform, float_dtype("output_dtype", output_dtype)
    )


def _projection(
    spectra: Edge,
    outputs: int,
    rates: Callable[[Rows], float | Array],
    matrix_for: Callable[[float, int], Array],
    dtype: DType,
) -> Compute:
    """Multiplies each frame by the matrix for its sample's rate and number of bins."""
    info = spectrogram_info(spectra)

    def step(rows: Rows, source: ArrayValue) -> ArrayValue:
        bins, frames = spectrogram_sizes(rows, source, info)
        # A complex number holds a rate and a count of bins, so that one call finds the pairs.
        kinds, which = np.unique(
            np.broadcast_to(rates(rows), len(rows)) + 1j * bins, return_inverse=True
        )
        weights = np.zeros((len(kinds), outputs, bins.max()), np.float32)
        for place, kind in enumerate(kinds.tolist()):
            try:
                weights[place, :, : int(kind.imag)] = matrix_for(kind.real, int(kind.imag))
            except ArgumentError as error:
                rows.refuse_where(
                    which == place, str(error), "Correct the op's arguments or its input"
                )
        used = weights != 0  # The kernel sums only from a row's first such weight to its last.
        ranges = np.stack(
            [used.argmax(axis=2), bins.max() - used[..., ::-1].argmax(axis=2)], axis=2
        )
        ranges = (ranges * used.any(axis=2, keepdims=True)).astype(np.int32)
        shapes = source.shapes.copy()
        shapes[:, 1 - time_axis(info)] = outputs
        sources = source, *(HostArrays.for_all(each, len(rows)) for each in (weights, ranges))
        sizes = which, bins.max(), bins, outputs, frames, info.layout == Layout.NTF
        return KernelStep(DType.FLOAT32, shapes, "Project", sources, (), sizes)

    axes = tuple((info.named_axes | {"F": Axis.of(outputs)}).values())
    return audio_action([spectra], step, replace(info, axes=axes, dtype=dtype))


@op(hints=_HINTS)
def to_decibels(
    values: Edge,
    *,
    multiplier: float = 10.0,
    reference: float = 0.0,
    cutoff_db: float = -200.0,
    top_db: float | None = None,
    output_dtype: DType | str = DType.FLOAT32,
    bytes_per_sample_hint: Sequence[int] = (),
    seed: int = -1,
) -> Compute:
    """Converts each value to decibels: multiplier * log10(x / reference), but at least `cutoff_db`.

    Use a `multiplier` of 10 for powers and of 20 for magnitudes. A `reference` of 0 is each
    sample's own largest value, or 1 if that is not positive. With `top_db`, no result is more than
    that below the sample's largest.
    """
    info = edge_of("numbers", values).info
    info = replace(info, dtype=float_dtype("output_dtype", output_dtype), sequence_length=None)
    unit = number("reference", reference, 0, 1e38)
    span = 0 if top_db is None else number("top_db", top_db, 1e-6, 1e6)
    numbers = (
        number("multiplier", multiplier, 1e-6, 1e6),
        number("cutoff_db", cutoff_db, -1e30, 1e30),
        unit,
        span,
    )

    def step(rows: Rows, source: ArrayValue) -> ArrayValue:
        sources = [source, summary(source, with_deviation=False)] if span or not unit else [source]
        return KernelStep(
            DType.FLOAT32, source.shapes, "Decibels", sources, numbers, [source.counts]
        )

    return audio_action([values], step, info)


@op()
def spec_augment(
    spectra: Edge,
    *,
    frequency_masks: int = 2,
    frequency_width: int = 27,
    time_masks: int = 2,
    time_width: int = 100,
    time_share: float = 1.0,
    fill_value: float = 0.0,
) -> Compute:
    """SpecAugment's masks: fills random bands of a spectrogram with `fill_value`.

    There are `frequency_masks` bands of 0 to `frequency_width` bins, and `time_masks` bands of 0 to
    `time_width` frames. Each band's width is drawn first, and then its place. One in time covers at
    most `time_share` of the frames.

    The defaults are the paper's policy LD, without its time warp. Apply it before `fn.pad`, so that
    no mask falls on padding.
    """
    info = replace(spectrogram_info(spectra), dtype=DType.FLOAT32)
    counts = (
        integer("frequency_masks", frequency_masks, 0, _MAX_MASKS),
        integer("time_masks", time_masks, 0, _MAX_MASKS),
    )
    widths = (
        integer("frequency_width", frequency_width, 0, 2**30),
        integer("time_width", time_width, 0, 2**30),
    )
    share, fill = number("time_share", time_share, 0, 1), number("fill_value", fill_value)

    def bands(rows: Rows, stream: str, count: int, sizes: Array, most: Array) -> Array:
        """[rows, a start and an end for each mask]."""
        draws = rows.uniform(2 * count, stream).reshape(count, 2, len(rows))
        width = (draws[:, 0] * (most + 1)).astype(np.int64)
        start = (draws[:, 1] * (sizes - width + 1)).astype(np.int64)
        return np.stack([start.T, (start + width).T], axis=2).reshape(len(rows), 2 * count)

    def step(rows: Rows, source: ArrayValue) -> ArrayValue:
        bins, frames = spectrogram_sizes(rows, source, info)
        both = [
            bands(rows, "frequency", counts[0], bins, np.minimum(bins, widths[0])),
            bands(rows, "time", counts[1], frames, np.minimum(np.floor(share * frames), widths[1])),
        ]
        down, across = both if info.layout == Layout.NFT else both[::-1]
        sizes = source.shapes, down.shape[1] // 2, across.shape[1] // 2, down, across
        return KernelStep(DType.FLOAT32, source.shapes, "MaskBands", [source], [fill], sizes)

    return audio_action([spectra], step, info)
