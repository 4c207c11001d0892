"""What the ops on audio share.

A waveform is [samples, channels], or just [samples]. A spectrogram is [bins, frames], unless its
layout is NTF. Kernels work in float32.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from rocal._dtypes import Array
from rocal.errors import ArgumentError
from rocal.graph.actions import Compute
from rocal.graph.arguments import edge_of, number
from rocal.graph.array_steps import ArrayValue, KernelStep, OnDevice, Signal
from rocal.graph.info import Kind, TensorInfo
from rocal.graph.node import Edge, settle
from rocal.graph.rows import Rows
from rocal.nodes.support.array_steps import converted
from rocal.nodes.support.numbers import source_of
from rocal.types import DType, Layout

RATES = 1.0, 2.0**24  # The lowest and the highest, in samples a second.
_MAX_CHANNELS = 1024
_MAX_RATIO = 1024  # Of one rate to the other.
_PHASES = 256  # Between two samples, for a filter that has the input's whole bandwidth.
_LANES = 8
_TO_MONO = "Decode it with downmix=True, or take one channel with fn.slice"


def audio_action(
    sources: Sequence[Edge],
    step: Callable[..., ArrayValue],
    info: TensorInfo,
    signal: Signal | None = None,
) -> Compute:
    """The action for an op on audio, which always runs as kernels.

    `step` takes the rows and each source as float32. Its result is converted to `info.dtype`.
    Unless there is a new `signal`, the result has that of the first source.
    """

    def plan(rows: Rows) -> ArrayValue:
        values = (converted(source_of(rows, edge), DType.FLOAT32) for edge in sources)
        return converted(step(rows, *values), info.dtype)

    way = OnDevice(sources, plan, signal or sources[0].node.signal or Signal(), required=True)
    return Compute(info, plan, on_device=way)


def float_dtype(name: str, value: object) -> DType:
    allowed = DType.FLOAT32, DType.FLOAT16, DType.FLOAT64
    return settle(name, DType._parse(value, name, allowed, DType.FLOAT32), DType.FLOAT32)


def waveform_info(edge: object, name: str = "its input") -> TensorInfo:
    """The info of an op's input, which must be a waveform."""
    if isinstance(edge, Edge) and edge.info.kind == Kind.FILE:
        raise ArgumentError(f"{name} is encoded files. Decode them with fn.decoders.audio")
    edge = edge_of("numbers", edge, name)
    if edge.info.rank not in (None, 1, 2) or edge.info.layout != Layout.NONE:
        raise ArgumentError(f"{name} must be a waveform, but {edge.node} gives {edge.info}")
    return replace(edge.info, sequence_length=None)


def spectrogram_info(edge: object) -> TensorInfo:
    """The info of an op's input, which must be a spectrogram. Its layout is NFT or NTF."""
    edge = edge_of("numbers", edge)
    info, signal = edge.info, edge.node.signal
    is_waveform = signal is not None and signal.nfft is None and info.layout == Layout.NONE
    if info.rank not in (None, 2) or is_waveform:
        raise ArgumentError(f"its input must be a spectrogram, but {edge.node} gives {info}")
    if info.axes is None:
        info = TensorInfo.numbers(info.dtype, (None, None))
    layout = Layout.NTF if info.layout == Layout.NTF else Layout.NFT
    return replace(info, kind=Kind.ARRAY, layout=layout)


def time_axis(info: TensorInfo) -> int:
    return int(info.layout == Layout.NFT)


def waveform_sizes(rows: Rows, sound: ArrayValue, *, mono: bool = False) -> tuple[Array, Array]:
    """Each waveform's length and number of channels. It refuses arrays that are not waveforms."""
    shapes = sound.shapes
    if shapes.shape[1] not in (1, 2):
        cause = f"it has {shapes.shape[1]} axes, and a waveform has one or two"
        rows.refuse_where(np.ones(len(shapes), bool), cause, "Give the op a waveform")
    lengths, channels = shapes[:, 0], shapes[:, 1:].prod(axis=1)

    def shape(row: int) -> str:
        return f"as [samples, channels] its shape is {shapes[row].tolist()}"

    rows.refuse_where(channels > _MAX_CHANNELS, shape, "Swap its axes with fn.transpose")
    rows.refuse_where(lengths * channels == 0, shape, "Leave out the waveforms that are empty")
    if mono:
        rows.refuse_where(channels > 1, lambda row: f"it has {channels[row]} channels", _TO_MONO)
    return lengths, channels


def spectrogram_sizes(rows: Rows, source: ArrayValue, info: TensorInfo) -> tuple[Array, Array]:
    """Each spectrogram's number of bins, and of frames."""
    if (rank := source.shapes.shape[1]) != 2:
        cause = f"it has {rank} axes, and a spectrogram has two"
        rows.refuse_where(np.ones(len(rows), bool), cause, "Give the op a spectrogram")
    return source.shapes[:, 1 - time_axis(info)], source.shapes[:, time_axis(info)]


def lobes_for(quality: object) -> int:
    """The resampling filter's lobes on each side, by the rule that rocAL and DALI have."""
    level = number("quality", quality, 0, 100)
    return round(0.007 * level**2 - 0.09 * level + 3)


def resampled(
    rows: Rows, sound: ArrayValue, rates: tuple[float | Array, float | Array], lobes: int
) -> KernelStep:
    """Resamples waveforms from the first of `rates` to the second."""
    lengths, channels = waveform_sizes(rows, sound)
    old, new = (np.broadcast_to(np.asarray(each, np.float64), len(lengths)) for each in rates)
    rows.refuse_where(
        np.maximum(old / new, new / old) > _MAX_RATIO,
        lambda row: f"its rate is {old[row]:g}, and {new[row]:g} is over {_MAX_RATIO} times off",
        "Correct the rate, which is in samples a second",
    )
    bandwidth = np.minimum(new / old, 1)
    taps = np.ceil(2 * lobes / bandwidth / _LANES).astype(np.int64) * _LANES
    phases = np.where(old == new, 1, np.ceil(_PHASES * bandwidth).astype(np.int64))
    table_shapes = np.column_stack([phases + 1, taps])
    table_sizes = lobes, phases, taps
    table = KernelStep(DType.FLOAT32, table_shapes, "ResamplingTaps", (), [bandwidth], table_sizes)

    def part(starts: Array, counts: Array, source: ArrayValue, first: Array | int) -> KernelStep:
        shapes = np.column_stack([counts, sound.shapes[:, 1:]])
        sizes = phases, taps, channels, first, source.shapes[:, 0], starts, counts
        return KernelStep(DType.FLOAT32, shapes, "Resample", [source, table], (old, new), sizes)

    def narrowed(starts: Array, counts: Array) -> KernelStep:
        if not sound.narrowed:
            return part(starts, counts, sound, 0)
        first, last = ((each * old / new).astype(np.int64) for each in (starts, starts + counts))
        first, end = (first - taps // 2).clip(0, lengths), (last + 1 + taps // 2).clip(0, lengths)
        return part(starts, counts, sound.narrowed(first, end - first), first)

    whole = part(0 * lengths, np.ceil(lengths * new / old).astype(np.int64), sound, 0)
    whole.narrowed = narrowed
    return whole
